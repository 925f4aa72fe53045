#pragma once

#include "adapters/drivers/failure.hpp"
#include "core/units.hpp"
#include "io/toml/table.hpp"

#include <cmath>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

/// Sensors and actuators on any driver. Every device has a thread of its own, so that nothing here waits for
/// hardware, but for `Points::wait` and `Points::stop`.
///
///     Points points{root, {.cycle = cycle}};
///     Input outlet = points.input(rack.table("points"), "outlet_c", "r1");
///     Output valve = points.output(rack.table("points"), "valve_pct", "r1");
///     points.exchange(); points.wait(now + 2s);                        // the first readings
///     each cycle: outlet.latest(now); valve.write(pct); points.exchange();
///     valve.leave(safe_pct, "safe"); points.stop(now + 5s);
namespace precool::drivers {

class Point;

struct Sample {
    std::optional<double> raw;
    std::optional<double> value;    ///< This is raw × scale + offset. Only a survey gives one that is stale.
    std::optional<Seconds> age;     ///< This counts from the measurement, as far as its source tells.
    std::optional<Failure> failure; ///< This is also set for a reading that is too old, or has yet to come.
    bool undated = false;           ///< Its age matters, and its source has not told it.
};

/// One sensor, or the sum of several.
class Input {
  public:
    explicit Input(std::vector<std::shared_ptr<Point>> parts) : parts_{std::move(parts)} {}

    /// A single failed exchange is bridged with the reading before it. A lasting fault shows within three cycles, so
    /// callers need no delay of their own. A sum fails if any part does, and is as old as its oldest part.
    [[nodiscard]] Sample latest(Instant now) const;

  private:
    std::vector<std::shared_ptr<Point>> parts_;
};

struct OutputState {
    std::optional<Failure> failure;   ///< This is bridged and timed like a reading's.
    std::optional<double> site_value; ///< This is what a setting that is put back on exit would be without us.
    std::optional<double> least;      ///< The site or a profile gives these two.
    std::optional<double> most;
    double lowest = -HUGE_VAL; ///< The output can go this far, within the device's own limits too.
    double highest = HUGE_VAL;
    bool guarded = false; ///< The equipment is still cooled if we die.
};

/// An output that never gets an order is never touched. Each reason goes to the audit log.
class Output {
  public:
    explicit Output(std::shared_ptr<Point> point) : point_{std::move(point)} {}

    /// Has later exchanges hold this value. Unless it is urgent, a small change may wait for up to a minute.
    void write(double value, std::string_view reason = {}, bool urgent = true) const;

    /// Gives a unit's own setting back to the site, and keeps watching it. `usual` serves if that was never read.
    void rest(double usual, std::string_view reason) const;

    /// Writes what the point is to have on exit, by default `safe`, and restores any mode. The device is then left
    /// alone until the next `write`.
    void leave(double safe, std::string_view reason) const;

    /// As `leave`, but an output that this run has not written gets back only what a crash has left changed.
    void hand_back(double safe, std::string_view reason) const;

    [[nodiscard]] OutputState state(Instant now) const;

  private:
    std::shared_ptr<Point> point_;
};

/// One point, as found by `Points::survey`.
struct Survey {
    std::string rack;
    std::string key;
    std::string address;
    bool output = false;
    bool guarded = false;
    Sample sample; ///< This has neither value nor failure for an output that cannot be read.
};

struct Options {
    Seconds cycle{1};                ///< `exchange` will be called this often.
    std::filesystem::path state_dir; ///< If this is empty, nothing is audited or kept over a restart.
};

class Points {
  public:
    /// `root` is the whole configuration file, for its [[device]] tables.
    Points(const config::Table& root, const Options& options);
    Points(const Points&) = delete;
    Points& operator=(const Points&) = delete;
    ~Points();

    /// The point that `key` of `table` describes; `rack` is for logs. Throws config::Error. Reads profiles and
    /// passwords, but touches no device and starts no thread. Add all points before the first exchange.
    Input input(const config::Table& table, std::string_view key, std::string_view rack);
    Output output(const config::Table& table, std::string_view key, std::string_view rack);

    /// Where a rack's points are, in a form that is good only for comparing.
    [[nodiscard]] std::string wiring(std::string_view rack) const;

    /// Throws config::Error for a [[device]] that no point names. Call it before `refuse_unknown_keys`.
    void refuse_unused_devices() const;

    /// Has each query count its series anew. Call it before the first exchange, once any earlier points have stopped.
    void forget_series();

    /// Reads every point, outputs too, and changes nothing. Call it in place of any exchange. A device that is still
    /// busy at the deadline shows its last reading.
    std::vector<Survey> survey(Instant deadline);

    /// Has every device write and read whatever is due. Call it once a cycle: when the caller hangs,
    /// the writes stop, and so the devices' own watchdogs fire.
    void exchange();

    /// Waits for the exchange to end. False if some device is still busy at the deadline.
    bool wait(Instant deadline);

    /// Carries out the last orders, restores the modes that writing changed, and ends the threads. False if some
    /// output may not have its value.
    bool stop(Instant deadline);

  private:
    struct State;
    std::unique_ptr<State> state_;
};

} // namespace precool::drivers

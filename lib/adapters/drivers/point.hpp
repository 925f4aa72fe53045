#pragma once

#include "adapters/drivers/audit.hpp"
#include "adapters/drivers/cadence.hpp"
#include "adapters/drivers/habits.hpp"
#include "adapters/drivers/points.hpp"
#include "adapters/drivers/writer.hpp"

#include <algorithm>
#include <mutex>

namespace precool::drivers {

/// How a point's exchanges have gone lately, and whether that amounts to a fault.
class Health {
  public:
    struct Pace {
        Seconds cycle;
        Seconds poll; ///< This is zero for a point that is read in every cycle.
        Seconds timeout;
        Instant link_progress;
    };

    /// The first attempt is due from now on.
    void expect(Instant now) { since_ = since_.value_or(now); }
    void succeeded(Instant now);
    void failed(Failure failure);

    [[nodiscard]] std::optional<Failure> verdict(Instant now, const Pace& pace, const std::string& address) const;
    [[nodiscard]] const std::optional<Failure>& last_failure() const { return failure_; }
    [[nodiscard]] bool bridging() const { return failure_ && can_bridge_; }
    [[nodiscard]] Seconds age(Instant now) const { return std::max(now - since_.value_or(now), Seconds{0}); }

  private:
    std::optional<Instant> since_; ///< The last success came then, or the first was due then.
    std::optional<Failure> failure_;
    bool can_bridge_ = false; ///< The attempt before the failed one went well.
    bool worked_ = false;
};

/// Where the control thread and a device's thread meet.
class Point {
  public:
    /// Throws config::Error.
    Point(const Description& description, Wiring wiring, Seconds cycle, std::shared_ptr<Found> found,
          std::shared_ptr<Habits> habits);

    /// These run on the device's thread. `write` gives false while a last value has yet to show.
    void read();
    bool write(Audit& audit, bool last);
    void restore_mode(Audit& audit);

    /// These run on the control thread.
    [[nodiscard]] Sample sample(Instant now) const;
    void order(Order order);
    [[nodiscard]] OutputState state(Instant now) const;
    /// Says why the output may lack its last value, if it may.
    [[nodiscard]] std::optional<std::string> unfinished(bool thread_ended) const;

    [[nodiscard]] const std::string& rack() const { return rack_; }
    [[nodiscard]] const std::string& key() const { return key_; }
    [[nodiscard]] bool is_output() const { return writer_.has_value(); }
    [[nodiscard]] const Binding& binding() const { return wiring_.binding; }

  private:
    [[nodiscard]] double scaled(double raw) const { return raw * binding().scale + binding().offset; }
    [[nodiscard]] std::optional<Failure> verdict(Instant now) const;
    std::optional<Seconds> follow_habit(const Raw& raw, Instant began);
    void audit_write(Audit& audit, const Order& order, const std::optional<Failure>& failure, bool ended);

    std::string rack_;
    std::string key_;
    Wiring wiring_;
    Seconds cycle_;
    Seconds poll_;
    std::vector<double> not_available_;

    mutable std::mutex mutex_; ///< This guards the next eight.
    Health health_;
    std::optional<Seconds> max_age_;
    Allowed allowed_;
    std::optional<Raw> raw_;
    Order order_;
    int tries_left_ = 0; ///< This counts down while the output is being left.
    std::optional<double> site_value_;
    bool guarded_ = false;

    /// The device's thread alone uses these.
    std::optional<Writer> writer_;
    std::optional<Cadence> cadence_;
    std::shared_ptr<Habits> habits_;
    Instant next_read_;
    std::optional<AuditEntry> audited_;
    bool warned_ = false;
};

} // namespace precool::drivers

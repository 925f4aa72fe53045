#pragma once

#include "adapters/drivers/points.hpp"
#include "cooling/rack.hpp"

namespace precool::controller {

/// The points of one rack: `[rack.points]`.
class RackPoints {
  public:
    /// Throws config::Error.
    RackPoints(drivers::Points& points, const config::Table& rack, const std::string& name, cooling::Mode mode);

    /// Logs the cause of each new failure.
    cooling::Readings read(Instant now);
    /// Writes what the mode allows, and nothing when observing.
    void write(const cooling::Output& output);
    /// The last write, after which the heartbeat stands still.
    void leave(const cooling::Output& output) const;

  private:
    void note(std::size_t slot, std::string_view key, const std::optional<drivers::Failure>& failure);

    std::string name_;
    std::array<std::optional<drivers::Input>, cooling::all_sensors.size()> inputs_;
    std::optional<drivers::Output> opening_;
    std::optional<drivers::Output> flow_;
    std::optional<drivers::Output> advice_;
    std::optional<drivers::Output> heartbeat_;
    unsigned beats_{0};
    std::bitset<cooling::all_sensors.size() + 1> failing_;
};

/// Every point of controller.toml.
class Hardware {
  public:
    /// Throws config::Error. Touches no device.
    Hardware(const config::Table& root, const cooling::Settings& settings, const drivers::Options& options);

    drivers::Points points;
    std::vector<RackPoints> racks;
    std::vector<std::optional<drivers::Input>> dew_points; ///< By loop.
};

/// For a file that cannot be used whole: writes the safe output wherever the file still tells how.
void leave_safe_despite_errors(const config::Table& root) noexcept;

} // namespace precool::controller

#pragma once

#include "core/units.hpp"

#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace precool::cooling {

enum class Mode { control, observe, advise };
enum class Kind { rear_door, cold_plate, in_row, air };

/// These are the words of controller.toml and of the API, in the order of the enumerators.
inline constexpr std::array<std::string_view, 3> mode_names{"control", "observe", "advise"};
inline constexpr std::array<std::string_view, 4> kind_names{"rear-door", "cold-plate", "in-row", "air"};
inline std::string_view name_of(Mode mode) { return mode_names[static_cast<std::size_t>(mode)]; }
inline std::string_view name_of(Kind kind) { return kind_names[static_cast<std::size_t>(kind)]; }

enum class Characteristic { equal_percentage, linear };

/// A point gives the flow per kilowatt that holds the set point at one supply temperature.
struct CurvePoint {
    Celsius supply;
    double lpm_per_kw{};

    bool operator==(const CurvePoint&) const = default;
};

/// An actuator is a valve, a pump or fans. An opening is a share of full travel or speed, from 0 to 1.
struct ActuatorSettings {
    Seconds stroke{90};
    Seconds closing{0}; ///< A full closing takes at least this long, where that is longer than the stroke.
    Seconds dead_time{5};
    Characteristic characteristic{Characteristic::equal_percentage};
    double rangeability{50};
    double authority{1}; ///< The open valve takes this share of its branch's pressure drop.
    double least_opening{0};
    double dead_band{0.03}; ///< This is a share of the present flow.
    bool is_valve{true};

    bool operator==(const ActuatorSettings&) const = default;
};

/// The response says how fast heat reaches the outlet and its sensor.
struct Response {
    Seconds heat_lag{15};
    Seconds sensor_lag{20};
    Seconds coolant_lag{4}; ///< The exchanger lags this much at design load and flow, and more at less flow.
    double pipe_l{0};       ///< This much coolant lies between the outlet and its sensor.

    bool operator==(const Response&) const = default;
};

/// A supply temperature may be set anywhere in this range.
struct SupplyRange {
    Celsius coldest;
    Celsius warmest;

    bool operator==(const SupplyRange&) const = default;
};

/// In advise mode, a unit's own loop is steered by one of these levers.
struct OwnLoopSettings {
    enum class Lever { least_opening, setpoint };

    Lever lever{Lever::least_opening};
    std::optional<double> bound;      ///< The least opening stays at or below this, and the set point at or above it.
    std::optional<double> gain_per_k; ///< The site may know the loop's gain, as a share of the valve's travel,
    std::optional<Seconds> reset;     ///< and its integral time.

    bool operator==(const OwnLoopSettings&) const = default;
};

/// One [[rack]] table describes one actuator and the outlet that it cools.
struct RackSettings {
    std::string name;
    Kind kind{Kind::rear_door};
    std::vector<std::string> cools; ///< An in-row cooler lists its racks here.
    Celsius setpoint{31.1};
    Celsius limit{33};
    Watts idle;
    std::optional<Watts> design; ///< The curve was taken at this load.
    std::optional<Watts> rating;
    std::optional<int> servers;
    LitresPerMinute min_flow{3};
    LitresPerMinute max_flow{63};
    LitresPerMinute standing_flow;
    LitresPerMinute low_flow;
    std::optional<LitresPerMinute> safe_flow;
    std::optional<LitresPerMinute> silent_flow;
    std::optional<double> leak_opening;
    std::optional<Seconds> lead;
    Seconds revert_after{300};
    Seconds stuck_after{120};
    std::vector<CurvePoint> curve; ///< The curve is never empty, and is sorted by rising supply temperature.
    bool read_only{false};         ///< Something else controls it; we only report what it can take.
    bool learns{true};
    std::optional<SupplyRange> supply_range;
    std::optional<OwnLoopSettings> own_loop;
    ActuatorSettings actuator;
    Response response;

    bool operator==(const RackSettings&) const = default;

    /// Gives the names of the racks that it cools.
    [[nodiscard]] std::vector<std::string> served() const { return cools.empty() ? std::vector{name} : cools; }
};

/// A loop may ask its unit or its building for a supply temperature.
struct SupplySettings {
    SupplyRange range;
    Seconds ramp{300}; ///< The supply takes this long from one end of the range to the other.
    Seconds dead_time{10};

    bool operator==(const SupplySettings&) const = default;
};

/// A loop's racks share a coolant distribution unit.
struct LoopSettings {
    std::string name;
    std::vector<std::size_t> racks; ///< These are indices into `Settings::racks`.
    std::optional<Watts> capacity;
    std::optional<LitresPerMinute> max_flow;
    std::optional<double> ramp_lpm_per_s;
    Celsius dew_point{15};
    double dew_margin_k{2};
    std::optional<SupplySettings> supply;
};

/// A workstation is one machine with its own pump and radiator. Duties are in per cent.
struct WorkstationSettings {
    std::string name;
    Watts idle;
    Watts design{1500};      ///< This load needs full fans to hold the difference.
    double difference_k{10}; ///< The fans hold the coolant this far above the room.
    Celsius limit{50};
    LitresPerMinute low_flow{1.5};
    LitresPerMinute min_flow{2}; ///< The least duty gives this flow. This and the next serve only to report a target.
    LitresPerMinute max_flow{4.5};
    double least_pump{20};
    Celsius pump_from{32}; ///< The pump leaves its least duty here,
    Celsius pump_full{42}; ///< and is at full speed here.
    double least_fan{20};
    double fan_pct_per_k{50};
    Seconds fan_reset{30};
    Seconds lead{3};
    Seconds revert_after{300};

    bool operator==(const WorkstationSettings&) const = default;
};

struct Settings {
    Mode mode{Mode::control};
    Seconds silent_after{600}; ///< This is zero where no scheduler is expected.
    std::vector<RackSettings> racks;
    std::vector<LoopSettings> loops;
    std::vector<WorkstationSettings> workstations;
};

} // namespace precool::cooling

#pragma once

#include "core/units.hpp"

#include <fmt/core.h>

/// The stub, a scenario and a replay all write this table, with a row for each second of each rack.
namespace precool::sim {

constexpr std::string_view seconds_header = "time_s,rack,power_w,flow_lpm,outlet_c";

inline std::string seconds_row(Seconds time, std::string_view rack, Watts power, LitresPerMinute flow, Celsius outlet) {
    return fmt::format("{:.0f},{},{:.0f},{:.2f},{:.2f}", time.count(), rack, power.value, flow.value, outlet.value);
}

} // namespace precool::sim

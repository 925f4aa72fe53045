#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>

namespace precool::cli {

/// Gives words such as "45 s", "20 min" or "3.5 h".
inline std::string span_of(double seconds) {
    if (seconds < 120) return fmt::format("{:.0f} s", seconds);
    return seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

/// Gives digits such as "12,500".
inline std::string whole(double value) {
    const long long rounded = std::llround(value);
    const long long thousands = rounded / 1000;
    return thousands == 0 ? std::to_string(rounded)
                          : fmt::format("{},{:03}", whole(static_cast<double>(thousands)), rounded % 1000);
}

/// Gives words such as "1 rack" and "2 racks".
inline std::string counted(std::size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", whole(static_cast<double>(count)), noun, count == 1 ? "" : "s");
}

} // namespace precool::cli

#include "moments.hpp"

#include "core/text.hpp"

#include <fmt/chrono.h>

#include <cmath>
#include <ctime>

namespace precool::cli {

std::optional<std::int64_t> read_moment(const std::string& text, std::string_view option, std::string_view examples) {
    if (text.empty()) return std::nullopt;
    for (const char* format :
         {"%Y-%m-%dT%H:%M:%S", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M", "%Y-%m-%d %H:%M", "%Y-%m-%d"}) {
        std::tm parts{.tm_isdst = -1};
        const char* rest = strptime(text.c_str(), format, &parts);
        if (rest == nullptr || parts.tm_year < 70 || (*rest != 0 && std::string_view{rest} != "Z")) continue;
        const int day = parts.tm_mday;
        const std::int64_t time = *rest == 0 ? std::mktime(&parts) : timegm(&parts);
        if (parts.tm_mday == day) return time;
    }
    if (const auto seconds = parse_number(text); seconds && *seconds >= 1e8 && *seconds <= 1e10)
        return std::llround(*seconds);
    throw std::runtime_error{fmt::format("{}: \"{}\" is not a time; write {}", option, text, examples)};
}

std::string write_moment(std::int64_t time) {
    return fmt::format("{:%Y-%m-%d %H:%M}", fmt::localtime(static_cast<std::time_t>(time)));
}

} // namespace precool::cli

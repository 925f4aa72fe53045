#pragma once

#include <cstdint>
#include <optional>
#include <string>

/// The dates and times that commands take and print.
namespace precool::cli {

/// Reads a date in local time, or seconds since 1970. It gives nothing for empty text.
std::optional<std::int64_t>
read_moment(const std::string& text, std::string_view option,
            std::string_view examples = "2026-03-31, 2026-03-31T14:00 or seconds since 1970");
std::string write_moment(std::int64_t time);

} // namespace precool::cli

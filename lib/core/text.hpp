#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace precool {

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);

/// The pieces between separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The finite number that the whole text spells, blanks aside.
std::optional<double> parse_number(std::string_view text);

/// Text that is safe on a terminal or in a log line: control characters appear as \xNN.
std::string printable(std::string_view text);

/// Whether the text can stand unescaped in a URL, a metric label and a file name.
bool is_plain_name(std::string_view text);

/// The candidate that `word` is most likely a misspelling of, if any is near.
std::optional<std::string> nearest_word(std::string_view word, const std::vector<std::string>& candidates);

} // namespace precool

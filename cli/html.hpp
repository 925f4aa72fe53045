#pragma once

#include "sim/policies.hpp"

#include <optional>
#include <string>
#include <vector>

/// The parts of the self-contained pages that commands write.
namespace precool::cli::html {

/// The colours are from Okabe and Ito's palette for colour-blind readers.
const char* colour_of(sim::Policy policy);

/// Gives valid UTF-8 that stays text in an element or an attribute.
std::string escaped(std::string_view text);

struct Line {
    std::string label; ///< A line with a label is listed under the caption.
    const char* colour;
    std::vector<double> values; ///< These are evenly spaced.
};

/// Each mark is a share of the plot's width with its label.
using TimeAxis = std::vector<std::pair<double, std::string>>;
TimeAxis axis_in_seconds(std::size_t seconds);
TimeAxis axis_in_dates(double from, double until);

/// The limit is dashed. A plot without one begins at zero.
std::string plot(std::string_view caption, const std::vector<Line>& lines, const TimeAxis& axis,
                 std::optional<double> limit = {});

/// The first row is the header. The cells are plain text.
std::string table(const std::vector<std::vector<std::string>>& rows);
std::string list(const std::vector<std::string>& items);

std::string page(std::string_view title, std::string_view body);

} // namespace precool::cli::html

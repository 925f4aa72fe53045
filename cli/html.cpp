#include "html.hpp"

#include "core/text.hpp"
#include "io/http/json.hpp"

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace precool::cli::html {
namespace {

constexpr double plot_width = 860;
constexpr double plot_height = 200;
constexpr double plot_left = 60;
constexpr double plot_top = 10;

constexpr std::string_view style = R"(
body { font: 15px/1.45 system-ui, sans-serif; max-width: 60em; margin: 2em auto; padding: 0 1em; color: #222; background: #fff }
h1 { font-size: 1.6em; margin-bottom: .2em } h2 { font-size: 1.2em; margin: 1.6em 0 .4em; break-after: avoid }
h3 { font-size: 1em; margin: 1em 0 .2em; break-after: avoid } li { margin: .25em 0 } li, p { overflow-wrap: anywhere }
table { border-collapse: collapse; width: 100% } table, figure, .verdict { break-inside: avoid }
th, td { padding: .3em .7em; text-align: right; border-bottom: 1px solid #ddd; font-variant-numeric: tabular-nums }
th { vertical-align: bottom; border-color: #888 } tr > :first-child { text-align: left; padding-left: 0; overflow-wrap: break-word }
figure { margin: 1em 0 } figcaption { font-weight: 600 } figcaption span { font-weight: 400; margin-left: 1em; white-space: nowrap }
figcaption i { font-style: normal } text { font-size: 13px; fill: #555 } .aside, details { color: #555; font-size: .92em }
.verdict { border: 1px solid #888; border-left: .5em solid #888; padding: .2em 1.2em; margin: 1.2em 0 }
.verdict h2 { margin-top: .7em; font-size: 1.3em } .gains { border-color: #0072b2 }
@media print { body { font-size: 10pt; margin: 0; max-width: none } details { display: none } }
)";

/// 1, 2 or 5 times a power of ten, to cut a range into about six parts.
double tick_for(double range) {
    const double power = std::pow(10, std::floor(std::log10(range / 6)));
    for (const double factor : {1, 2, 5})
        if (range / (factor * power) <= 8) return factor * power;
    return 10 * power;
}

} // namespace

const char* colour_of(sim::Policy policy) {
    constexpr std::array colours{"#d55e00", "#e69f00", "#009e73", "#cc79a7", "#0072b2"};
    return colours[static_cast<std::size_t>(policy)];
}

std::string escaped(std::string_view text) {
    std::string result;
    for (const char c : http::parse_json(http::dump_json(printable(text))).get<std::string>())
        result += c == '<' || c == '>' || c == '&' || c == '"' ? fmt::format("&#{};", int{c}) : std::string{c};
    return result;
}

TimeAxis axis_in_seconds(std::size_t seconds) {
    TimeAxis axis;
    const auto step = static_cast<std::size_t>(std::max(1.0, tick_for(static_cast<double>(seconds))));
    for (std::size_t second = 0; second <= seconds; second += step)
        axis.emplace_back(static_cast<double>(second) / static_cast<double>(seconds), fmt::format("{} s", second));
    return axis;
}

TimeAxis axis_in_dates(double from, double until) {
    constexpr double day = 86'400;
    double step = 60 * day;
    for (const double shorter :
         {30 * day, 14 * day, 7 * day, 4 * day, 2 * day, day, day / 2, day / 4, 7200.0, 3600.0, 1200.0, 300.0, 60.0})
        if ((until - from) / shorter <= 8) step = shorter;
    const auto local = [](double time) { return fmt::localtime(static_cast<std::time_t>(time)); };
    const auto zone = static_cast<double>(local(from).tm_gmtoff);
    const double grain = std::min(step, day);
    const double first = std::ceil((from + zone) / grain) * grain - zone;
    TimeAxis axis;
    for (int mark = 0; first + mark * step <= until; ++mark) {
        const double time = first + mark * step;
        // Noon has the right date even if the clocks have changed.
        axis.emplace_back((time - from) / (until - from), step < day ? fmt::format("{:%a %H:%M}", local(time))
                                                                     : fmt::format("{:%d %b}", local(time + day / 2)));
    }
    return axis;
}

std::string plot(std::string_view caption, const std::vector<Line>& lines, const TimeAxis& axis,
                 std::optional<double> limit) {
    double low = limit.value_or(0);
    double high = low + 1;
    std::string legend;
    for (const Line& line : lines) {
        low = std::min(low, std::ranges::min(line.values));
        high = std::max(high, std::ranges::max(line.values));
        if (!line.label.empty())
            legend += fmt::format(R"( <span><i style="color:{}">■</i> {}</span>)", line.colour, escaped(line.label));
    }
    const double tick = tick_for(high - low);
    const auto first_tick = static_cast<int>(std::floor(low / tick));
    const auto last_tick = static_cast<int>(std::ceil(high / tick));
    const std::size_t count = lines.front().values.size();
    const auto y = [&](double value) {
        return plot_top + plot_height * (last_tick - value / tick) / (last_tick - first_tick);
    };

    std::string svg =
        fmt::format(R"(<figure><figcaption>{0}{1}</figcaption><svg role="img" aria-label="{0}" viewBox="0 0 {2} {3}">)",
                    escaped(caption), legend, plot_left + plot_width + 36, plot_top + plot_height + 26);
    for (int mark = first_tick; mark <= last_tick; ++mark)
        svg += fmt::format(
            R"(<path d="M{} {:.1f}h{}" stroke="#ddd"/><text x="{}" y="{:.1f}" text-anchor="end">{:g}</text>)",
            plot_left, y(mark * tick), plot_width, plot_left - 6, y(mark * tick) + 4, mark * tick);
    for (const auto& [share, label] : axis)
        svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", plot_left + plot_width * share,
                           plot_top + plot_height + 20, escaped(label));

    // A long run is thinned by its largest values, so that no peak is lost.
    const std::size_t stride = count / 1200 + 1;
    for (const Line& line : lines) {
        svg += fmt::format(R"(<polyline fill="none" stroke-width="1.6" stroke-linejoin="round" stroke="{}" points=")",
                           line.colour);
        for (std::size_t at = 0; at < count; at += stride)
            svg += fmt::format("{:.1f},{:.1f} ",
                               plot_left + plot_width * static_cast<double>(at) / static_cast<double>(count),
                               y(std::ranges::max(std::span{line.values}.subspan(at, std::min(stride, count - at)))));
        svg += R"("/>)";
    }
    if (limit)
        svg += fmt::format(R"(<path d="M{} {:.1f}h{}" stroke="#000" stroke-dasharray="6 4"/>)", plot_left, y(*limit),
                           plot_width);
    return svg + "</svg></figure>\n";
}

std::string table(const std::vector<std::vector<std::string>>& rows) {
    std::string text = "<table>\n";
    for (const auto& row : rows) {
        text += "<tr>";
        for (const std::string& cell : row)
            text += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", escaped(cell));
        text += "</tr>\n";
    }
    return text + "</table>\n";
}

std::string list(const std::vector<std::string>& items) {
    std::string text = "<ul>\n";
    for (const std::string& item : items) text += fmt::format("<li>{}</li>\n", escaped(item));
    return text + "</ul>\n";
}

std::string page(std::string_view title, std::string_view body) {
    return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head><body><h1>{0}</h1>
{2}</body></html>
)",
                       escaped(title), style, body);
}

} // namespace precool::cli::html

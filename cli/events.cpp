#include "events.hpp"

#include "commands.hpp"
#include "core/text.hpp"
#include "daemon_link.hpp"
#include "moments.hpp"

#include <fmt/chrono.h>

#include <ctime>

namespace precool::cli {
namespace {

using http::Json;

/// Reads a span such as "36h" as that long ago, and anything else as a local date and time.
double parse_time(const std::string& text, std::string_view option) {
    const std::map<char, double> units{{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86'400}, {'w', 604'800}};
    const auto count = text.empty() ? std::nullopt : parse_number(std::string_view{text}.substr(0, text.size() - 1));
    if (count >= 0 && units.contains(text.back()))
        return static_cast<double>(std::time(nullptr)) - *count * units.at(text.back());
    if (text == "0") return 0;
    return static_cast<double>(read_moment(text, option, "36h, 7d or 2026-03-31T14:00").value_or(0));
}

} // namespace

std::vector<Option> Selection::options() {
    return {
        {.name = "--rack", .help = "Only this rack", .target = &rack},
        {.name = "--since", .help = "Such as 36h, 7d or 2026-03-31T14:00 (default " + since + ")", .target = &since},
        {.name = "--until", .help = "Likewise (default: now)", .target = &until},
        {.name = "--json", .help = "Print JSON", .target = &as_json}};
}

Json Selection::call(const char* name) const {
    Json json{{"call", name}, {"since", parse_time(since, "--since")}, {"limit", limit}};
    if (!until.empty()) json["until"] = parse_time(until, "--until");
    if (!rack.empty()) json["rack"] = rack;
    return json;
}

void print_event(const Json& event, bool names_job) {
    const Json& job = event.at("job");
    const Json& handle = event.at("handle");
    const std::string name = handle.is_string() ? printable(handle.get<std::string>()) : job.dump();
    const Json& rack = event.at("rack");
    fmt::print("{:%F %T}  {}{}{}\n", fmt::localtime(static_cast<std::time_t>(event.at("time").get<double>())),
               names_job && job.is_number() ? fmt::format("job {}: ", name) : "",
               rack.is_string() ? fmt::format("rack {}: ", printable(rack.get<std::string>())) : "",
               printable(event.at("text").get<std::string>()));
}

Command events_command(const std::string& config) {
    const auto selection = std::make_shared<Selection>(Selection{.since = "24h"});
    auto options = selection->options();
    options.push_back(
        {.name = "--limit", .help = "The newest N, up to 100000 (default 1000)", .target = &selection->limit});
    return {.name = "events",
            .help = "Lists announcements, holds, fences and alarms",
            .options = options,
            .run = [&config, selection] {
                const Json reply = call_daemon(config, selection->call("events"));
                if (selection->as_json) fmt::print("{}\n", http::dump_json(reply, 2));
                if (!selection->as_json)
                    for (const Json& event : reply.at("events")) print_event(event, true);
                if (std::cmp_greater_equal(reply.at("events").size(), selection->limit))
                    fmt::print(stderr, "These are the newest {}; raise --limit or use --until for more.\n",
                               selection->limit);
                return 0;
            }};
}

} // namespace precool::cli

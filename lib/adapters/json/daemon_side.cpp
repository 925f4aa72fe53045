#include "adapters/json/daemon_side.hpp"

#include "adapters/json/fields.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace precool::json {
namespace {

constexpr std::size_t longest_word = 200;
constexpr std::size_t most_alarms = 16;
constexpr std::size_t longest_alarm = 60;
constexpr std::size_t most_requests = 4096;
constexpr std::size_t most_stairs = 64;

template <class T> T amount(const Json& object, const char* key) {
    const auto value = reading<T>(object, key);
    if (!value || *value < T{0}) throw std::runtime_error{fmt::format("its reply has no sensible {}", key)};
    return *value;
}

std::string word(const Json& object, const char* key) {
    const auto found = object.find(key);
    return found != object.end() && found->is_string() ? found->get<std::string>().substr(0, longest_word) : "";
}

std::vector<std::string> words(const Json& object, const char* key, std::size_t most, std::size_t longest) {
    std::vector<std::string> result;
    for (const Json& item : list(object, key)) {
        if (result.size() == most) break;
        result.push_back((item.is_string() ? item.get<std::string>() : http::dump_json(item)).substr(0, longest));
    }
    return result;
}

Json parsed(std::string_view text) {
    try {
        return http::parse_json(text);
    } catch (const http::Problem&) {
        throw std::runtime_error{"its reply is not JSON"};
    }
}

protocol::RackReport read_report(const Json& rack) {
    protocol::RackReport report{
        .name = word(rack, "name"),
        .loop = word(rack, "loop"),
        .mode = word(rack, "mode"),
        .capacity = amount<Watts>(rack, "capacity_w"),
        .ceiling = reading<Watts>(rack, "ceiling_w"),
        .load = reading<Watts>(rack, "load_w").value_or(Watts{0}),
        .power = reading<Watts>(rack, "power_w"),
        .lead = std::clamp(reading<Seconds>(rack, "lead_s").value_or(Seconds{60}), Seconds{0}, Seconds{600}),
        .lapse = reading<Seconds>(rack, "revert_after_s"),
        .outlet = reading<Celsius>(rack, "outlet_c"),
        .supply = reading<Celsius>(rack, "supply_c"),
        .limit = reading<Celsius>(rack, "limit_c"),
        .flow = reading<LitresPerMinute>(rack, "flow_lpm"),
        .target_flow = reading<LitresPerMinute>(rack, "target_flow_lpm"),
        .stands_by = rack.contains("standby_flow_lpm"),
        .over_limit = reading<Seconds>(rack, "over_limit_s"),
        .idle = reading<Watts>(rack, "idle_w"),
        .alarms = words(rack, "alarms", most_alarms, longest_alarm),
        .requests = words(rack, "requests", most_requests, longest_word),
        .requests_are_cut = list(rack, "requests").size() > most_requests};
    if (list(rack, "alarms").size() > most_alarms) report.alarms.emplace_back("and more");
    return report;
}

/// A staircase that makes no sense is as good as none, and the job is then held.
std::vector<protocol::Allowance> read_ramp(const Json& body) {
    std::vector<protocol::Allowance> ramp;
    for (const Json& stair : list(body, "ramp")) {
        const auto in = reading<Seconds>(stair, "in_s");
        const auto rack = reading<Watts>(stair, "rack_w");
        if (!in || !rack || ramp.size() == most_stairs || (!ramp.empty() && *in < ramp.back().in)) return {};
        ramp.push_back({.in = *in, .rack = *rack});
    }
    return ramp;
}

} // namespace

std::string request_text(const protocol::Request& request) {
    Json body{{"id", request.id}, {"start_in_s", request.start_in.count()}, {"started", request.started}};
    if (request.rack) body["rack_w"] = request.rack->value;
    for (const auto& [node, watts] : request.nodes) body["nodes"][node] = watts.value;
    if (request.standby) body["standby"] = true;
    return http::dump_json(body);
}

protocol::Answer read_answer(std::string_view text) {
    const Json body = parsed(text);
    const auto fits = body.find("fits");
    return {.ready_in = amount<Seconds>(body, "ready_in_s"),
            .standby_flow = reading<LitresPerMinute>(body, "standby_flow_lpm"),
            .steady_flow = reading<LitresPerMinute>(body, "steady_flow_lpm").value_or(LitresPerMinute{0}),
            .fits = fits == body.end() || *fits != false,
            .ramp = read_ramp(body)};
}

protocol::Reports read_reports(std::string_view text) {
    const Json body = parsed(text);
    protocol::Reports reports;
    const auto or_set_aside = [&](const Json& item, const auto& read) {
        try {
            read();
        } catch (const std::runtime_error& error) {
            reports.nonsense.push_back({.name = word(item, "name"), .why = error.what()});
        }
    };
    for (const Json& loop : list(body, "loops"))
        if (loop.contains("capacity_w") && !loop["capacity_w"].is_null())
            or_set_aside(loop, [&] {
                reports.loops.push_back({.name = word(loop, "name"),
                                         .capacity = amount<Watts>(loop, "capacity_w"),
                                         .ceiling = reading<Watts>(loop, "ceiling_w")});
            });
    for (const Json& rack : list(body, "racks"))
        or_set_aside(rack, [&] { reports.racks.push_back(read_report(rack)); });
    return reports;
}

} // namespace precool::json

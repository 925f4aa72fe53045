#include "adapters/json/memory.hpp"

#include "adapters/json/fields.hpp"

namespace precool::json {
namespace {

using scheduling::Memory;

constexpr int memory_format = 1;

template <class Tag> Json or_null(std::optional<Quantity<Tag>> figure) {
    return figure && std::isfinite(figure->value) ? Json(figure->value) : Json(nullptr);
}

Json onsets_json(const Memory::Onsets& onsets) {
    Json json = Json::object();
    for (const auto& [fault, since] : onsets) json[fault] = since.count();
    return json;
}

Memory::Onsets onsets_in(const Json& json) {
    Memory::Onsets onsets;
    for (const auto& [fault, since] : json.items()) onsets[fault] = Seconds{since.get<double>()};
    return onsets;
}

Json condition_json(const std::string& rack, const Memory::Condition& condition) {
    Json json{{"rack", rack}, {"faults", onsets_json(condition.faults)}};
    if (const auto& seen = condition.sighting)
        json["seen"] = {{"at", seen->at.count()}, {"load_w", seen->load.value}, {"outlet_c", or_null(seen->outlet)}};
    if (const auto& heat = condition.overheating)
        json["overheating"] = {{"last_over_at", heat->last_over_at.count()},
                               {"over_s", heat->time_over.count()},
                               {"peak_c", or_null(heat->peak)},
                               {"limit_c", or_null(heat->limit)}};
    return json;
}

Memory::Condition condition_in(const Json& json) {
    Memory::Condition condition{.faults = onsets_in(json.at("faults"))};
    if (const auto seen = json.find("seen"); seen != json.end())
        condition.sighting = Memory::Sighting{.at = Seconds{seen->at("at").get<double>()},
                                              .load = Watts{seen->at("load_w").get<double>()},
                                              .outlet = reading<Celsius>(*seen, "outlet_c")};
    if (const auto heat = json.find("overheating"); heat != json.end())
        condition.overheating = Memory::Overheating{.last_over_at = Seconds{heat->at("last_over_at").get<double>()},
                                                    .time_over = Seconds{heat->at("over_s").get<double>()},
                                                    .peak = reading<Celsius>(*heat, "peak_c"),
                                                    .limit = reading<Celsius>(*heat, "limit_c")};
    return condition;
}

Memory memory_in(const Json& body) {
    if (body.at("format") != memory_format) throw std::runtime_error{"it is of a later release"};
    Memory memory{.has_marked_slurm = body.at("has_marked_slurm")};
    for (const auto& [name, rack] : body.at("racks").items())
        memory.racks[name] = {.capacity = Watts{rack.at("capacity_w").get<double>()},
                              .unexplained = Watts{rack.at("unexplained_w").get<double>()},
                              .lasted = Watts{rack.value("lasted_w", 0.0)},
                              .recent_peak_capacity = reading<Watts>(rack, "peak_capacity_w"),
                              .alarms = rack.at("alarms"),
                              .loop = rack.at("loop"),
                              .loop_capacity = reading<Watts>(rack, "loop_capacity_w"),
                              .loop_peak_capacity = reading<Watts>(rack, "loop_peak_capacity_w"),
                              .foreign_load = Watts{rack.at("foreign_load_w").get<double>()},
                              .carried = reading<Watts>(rack, "carried_w")};
    for (const auto& [name, watts] : body.at("assumed_w").items()) memory.assumed[name] = Watts{watts.get<double>()};
    for (const Json& hint : body.at("hints"))
        memory.hints[hint.at("job")] = {.restart = hint.at("restart"),
                                        .submitted = hint.at("submitted"),
                                        .watts = Watts{hint.at("watts").get<double>()}};
    for (const Json& answers : list(body, "answers"))
        memory.answers[answers.at("budget")] = {.unexplained = reading<Watts>(answers, "unexplained_w"),
                                                .lasted = Watts{answers.value("lasted_w", 0.0)},
                                                .capacity = reading<Watts>(answers, "capacity_w"),
                                                .recent_peak_capacity = reading<Watts>(answers, "peak_capacity_w")};
    for (const Json& reduction : list(body, "reductions"))
        memory.reductions.push_back({.name = reduction.at("name"),
                                     .capacity = Watts{reduction.at("capacity_w").get<double>()},
                                     .from = Seconds{reduction.at("from").get<double>()},
                                     .until = Seconds{reduction.at("until").get<double>()}});
    for (const Json& held : list(body, "held"))
        memory.held[held.at("job")] = {.restart = held.at("restart"), .owed = Seconds{held.at("owed_s").get<double>()}};
    for (const Json& job : list(body, "no_requeue")) memory.no_requeue.insert(job.get<std::string>());
    for (const Json& debt : list(body, "debts"))
        memory.debts[debt.at("job")] = {.restart = debt.at("restart"),
                                        .lost = Seconds{debt.at("lost_s").get<double>()},
                                        .owed = Seconds{debt.at("owed_s").get<double>()},
                                        .speed = debt.at("speed"),
                                        .at = Seconds{debt.at("at").get<double>()}};
    for (const Json& floor : list(body, "floors"))
        memory.floors.push_back(
            {.budget = floor.at("budget"), .command = floor.at("command"), .jobs = floor.at("jobs")});
    for (const Json& condition : list(body, "conditions"))
        memory.conditions[condition.at("rack")] = condition_in(condition);
    for (const Json& load : list(body, "load_faults"))
        memory.load_faults[load.at("budget")] = onsets_in(load.at("faults"));
    for (const Json& count : list(body, "series")) memory.series[count.at("query")] = count.at("most");
    for (const Json& leeway : list(body, "leeways"))
        memory.leeways[leeway.at("rack")] = Watts{leeway.at("watts").get<double>()};
    for (const Json& cap : list(body, "caps"))
        memory.capped_since[cap.at("job")] = Seconds{cap.at("since").get<double>()};
    memory.lost_to_caps = Seconds{body.value("lost_to_caps_s", 0.0)};
    memory.lost_to_caps_by_gpus = Seconds{body.value("lost_to_caps_gpu_s", 0.0)};
    return memory;
}

} // namespace

std::string memory_text(const Memory& memory) {
    Json body{{"format", memory_format},
              {"has_marked_slurm", memory.has_marked_slurm},
              {"racks", Json::object()},
              {"assumed_w", Json::object()},
              {"hints", Json::array()}};
    for (const auto& [name, rack] : memory.racks)
        body["racks"][name] = {{"capacity_w", rack.capacity.value},
                               {"unexplained_w", rack.unexplained.value},
                               {"lasted_w", rack.lasted.value},
                               {"peak_capacity_w", or_null(rack.recent_peak_capacity)},
                               {"alarms", rack.alarms},
                               {"loop", rack.loop},
                               {"loop_capacity_w", or_null(rack.loop_capacity)},
                               {"loop_peak_capacity_w", or_null(rack.loop_peak_capacity)},
                               {"foreign_load_w", rack.foreign_load.value},
                               {"carried_w", or_null(rack.carried)}};
    for (const auto& [name, watts] : memory.assumed) body["assumed_w"][name] = watts.value;
    for (const auto& [job, hint] : memory.hints)
        body["hints"].push_back(
            {{"job", job}, {"restart", hint.restart}, {"submitted", hint.submitted}, {"watts", hint.watts.value}});
    for (const auto& [budget, answers] : memory.answers)
        body["answers"].push_back({{"budget", budget},
                                   {"unexplained_w", or_null(answers.unexplained)},
                                   {"lasted_w", answers.lasted.value},
                                   {"capacity_w", or_null(answers.capacity)},
                                   {"peak_capacity_w", or_null(answers.recent_peak_capacity)}});
    for (const auto& [name, capacity, from, until] : memory.reductions)
        body["reductions"].push_back(
            {{"name", name}, {"capacity_w", capacity.value}, {"from", from.count()}, {"until", until.count()}});
    for (const auto& [job, held] : memory.held)
        body["held"].push_back({{"job", job}, {"restart", held.restart}, {"owed_s", held.owed.count()}});
    for (const std::string& job : memory.no_requeue) body["no_requeue"].push_back(job);
    for (const auto& [job, debt] : memory.debts)
        body["debts"].push_back({{"job", job},
                                 {"restart", debt.restart},
                                 {"lost_s", debt.lost.count()},
                                 {"owed_s", debt.owed.count()},
                                 {"speed", debt.speed},
                                 {"at", debt.at.count()}});
    for (const auto& [budget, command, jobs] : memory.floors)
        body["floors"].push_back({{"budget", budget}, {"command", command}, {"jobs", jobs}});
    for (const auto& [rack, condition] : memory.conditions)
        body["conditions"].push_back(condition_json(rack, condition));
    for (const auto& [budget, faults] : memory.load_faults)
        body["load_faults"].push_back({{"budget", budget}, {"faults", onsets_json(faults)}});
    for (const auto& [query, most] : memory.series) body["series"].push_back({{"query", query}, {"most", most}});
    for (const auto& [rack, watts] : memory.leeways)
        body["leeways"].push_back({{"rack", rack}, {"watts", watts.value}});
    for (const auto& [job, since] : memory.capped_since)
        body["caps"].push_back({{"job", job}, {"since", since.count()}});
    body["lost_to_caps_s"] = memory.lost_to_caps.count();
    body["lost_to_caps_gpu_s"] = memory.lost_to_caps_by_gpus.count();
    return http::dump_json(body) + "\n";
}

Memory read_memory(std::string_view text) {
    try {
        return memory_in(Json::parse(text));
    } catch (const Json::exception&) {
        throw std::runtime_error{"it is damaged"};
    }
}

} // namespace precool::json

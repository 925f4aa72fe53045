#include "adapters/settings/cooling_config.hpp"
#include "adapters/settings/plant_config.hpp"
#include "adapters/settings/policy.hpp"
#include "adapters/settings/service_config.hpp"
#include "core/text.hpp"
#include "history_files.hpp"
#include "moments.hpp"
#include "replay.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace precool::cli {
namespace {

using config::Table;
using replay::Shaping;
using replay::Study;
using replay::Task;

constexpr std::size_t most_racks = 2000;

/// Gives the nodes from `first` on the names that they have in Slurm, so that jobs find the nodes that they ran on.
void name_nodes(const Table& table, Site& site, NodeId first) {
    const std::vector<std::string> names = expand_node_list(table.text("nodes"));
    if (names.size() != site.nodes.size() - first)
        table.fail("nodes", fmt::format("names {} nodes, and count times servers is {}; list them all, as Slurm does",
                                        names.size(), site.nodes.size() - first));
    for (NodeId id = first; id < site.nodes.size(); ++id) site.node_ids.erase(site.nodes[id].name);
    for (NodeId id = first; id < site.nodes.size(); ++id) {
        site.nodes[id].name = names[id - first];
        if (!site.node_ids.emplace(names[id - first], id).second)
            table.fail("nodes", fmt::format("{} is listed twice; list each node once", printable(names[id - first])));
    }
}

/// A [[rack]] with a `count` stands for that many, and its loop takes them all.
void read_site(const Table& root, Study& study) {
    const cooling::Settings settings = controller::read_cooling_settings(root);
    if (settings.mode != cooling::Mode::control) root.fail("mode", "a replay is of control; remove the key");
    study.cooling.silent_after = settings.silent_after;
    std::vector<std::vector<std::size_t>> copies;
    for (const Table& table : root.tables("rack")) {
        cooling::RackSettings rack = settings.racks[copies.size()];
        if (!rack.cools.empty())
            table.fail("cools", "a replay needs a cooler for each rack; describe them as one rack");
        const sim::PlantSettings plant = controller::read_plant(table.table("plant"), rack);
        const replay::Boards boards{.count = static_cast<int>(table.integer("gpus_per_server", {1, 128}, 8)),
                                    .watts = Watts{table.number("gpu_w", {1, 20'000})}};
        const std::int64_t count = table.integer("count", {1, most_racks}, 1);
        const std::string name = rack.name;
        const auto first_node = static_cast<NodeId>(study.site.nodes.size());
        copies.emplace_back();
        for (std::int64_t copy = 1; copy <= count; ++copy) {
            if (study.plants.size() == most_racks)
                table.fail("count", fmt::format("over {} racks in all; replay a part of the site", most_racks));
            rack.name = table.has("count") ? name + std::to_string(copy) : name;
            if (std::ranges::count(study.cooling.racks, rack.name, &cooling::RackSettings::name) > 0)
                table.fail("name", fmt::format("there are two racks named {}; rename one", rack.name));
            copies.back().push_back(study.plants.size());
            study.add_rack(rack, plant, boards);
        }
        if (table.has("nodes")) name_nodes(table, study.site, first_node);
        table.ignore("points");
    }
    for (cooling::LoopSettings loop : settings.loops) {
        for (const std::size_t rack : std::exchange(loop.racks, {}))
            loop.racks.insert(loop.racks.end(), copies[rack].begin(), copies[rack].end());
        study.cooling.loops.push_back(std::move(loop));
    }
    for (const Table& loop : root.tables("loop")) loop.ignore("points");
    controller::ignore_service_keys(root);
}

Shaping read_shaping(const Table& trace, const Study& study) {
    Shaping shaping{.shape =
                        static_cast<Shaping::Shape>(trace.choice("shape", {"as-is", "gpu-as-node", "node-as-rack"}, 0)),
                    .gpus_per_node = study.boards.front().count,
                    .nodes_per_rack = static_cast<int>(study.site.racks.front().nodes.size()),
                    .every = static_cast<std::size_t>(trace.integer("every", {1, 1e6}, 1)),
                    .speed_up = trace.number("speed_up", {0.01, 100}, 1),
                    .seed = study.seed};
    if (const auto longest = trace.optional_number("longest_run_s", {1, 1e9})) shaping.longest_run = Seconds{*longest};
    shaping.least_draw = trace.number("least_draw_pct", {0, 200}, 100 * shaping.least_draw) / 100;
    shaping.most_draw = trace.number("most_draw_pct", {0, 200}, 100 * shaping.most_draw) / 100;
    if (shaping.least_draw > shaping.most_draw) trace.fail("least_draw_pct", "is above most_draw_pct; lower it");
    return shaping;
}

Energy read_energy(const Table& table) {
    const Energy usual;
    return {.pump_kpa = table.number("pump_kpa", {1, 2000}, usual.pump_kpa),
            .pump_efficiency = table.number("pump_efficiency_pct", {1, 100}, 100 * usual.pump_efficiency) / 100,
            .chiller_cop = table.number("chiller_cop", {1, 100}, usual.chiller_cop),
            .chiller_per_k = table.number("chiller_pct_per_k", {0, 10}, 100 * usual.chiller_per_k) / 100};
}

std::vector<replay::Ramp> read_ramps(const std::filesystem::path& file) {
    history::Sheet sheet{history::Sheet::read_file(file), file};
    const auto id = sheet.column({"jobid"});
    const auto name = sheet.column({"name"});
    const auto time = sheet.column({"ssinceinitstart"});
    const auto watts = sheet.column({"nodewatts"});
    if (!id || !time || !watts) sheet.fail("ramps need the columns job_id, name, s_since_init_start and node_watts");
    const auto number = [&](history::Sheet::Column column, double most) {
        const auto value = parse_number(sheet.text(column));
        if (!value || std::abs(*value) > most) sheet.fail(column, fmt::format("write a number of at most {:g}", most));
        return *value;
    };
    std::map<std::pair<std::string, std::string>, std::vector<std::pair<Seconds, Watts>>> runs;
    while (sheet.next_row())
        runs[{std::string{sheet.text(id)}, std::string{sheet.text(name)}}].emplace_back(number(time, 3600),
                                                                                        number(watts, 200'000));
    std::vector<replay::Ramp> ramps;
    for (auto& [run, readings] : runs) {
        std::ranges::sort(readings);
        if (auto ramp = replay::ramp_from(run.second, readings)) ramps.push_back(std::move(*ramp));
    }
    if (ramps.empty()) throw history::ReadError{fmt::format("{}: no run's power rises", printable(file.string()))};
    return ramps;
}

/// Gives the job's nodes if the site names them all.
std::vector<NodeId> recorded_nodes(const Study& study, const history::Row& row, const Task& task) {
    std::vector<NodeId> nodes;
    for (const std::string& name : expand_node_list(row.node_list)) {
        const auto found = study.site.node_ids.find(name);
        if (found == study.site.node_ids.end() || study.boards_of(found->second).count < task.gpus) return {};
        nodes.push_back(found->second);
    }
    return std::cmp_equal(nodes.size(), task.nodes) ? nodes : std::vector<NodeId>{};
}

std::vector<Task> tasks_of(Recorded& recorded, const Study& study, const std::vector<std::string>& partitions) {
    std::vector<Task> tasks;
    for (const RecordedRun& run : recorded.runs) {
        if (!partitions.empty() && std::ranges::count(partitions, run.row->partition) == 0) {
            recorded.left_out.add("in another partition", *run.row);
        } else if (run.row->job.gpus <= 0) {
            recorded.left_out.add("no GPUs", *run.row);
        } else {
            for (Task& task : run.tasks()) {
                task.recorded = recorded_nodes(study, *run.row, task);
                tasks.push_back(std::move(task));
            }
        }
    }
    return tasks;
}

void leave_out(Replay& replay, const std::string& cause, const auto& applies) {
    std::erase_if(replay.study.tasks, [&](const Task& task) {
        if (!applies(task)) return false;
        replay.left_out.add(cause, {.id = task.id, .name = task.name});
        return true;
    });
}

bool is_oversize(const Study& study, const Task& task) {
    int nodes = 0;
    for (NodeId node = 0; node < study.boards.size() && nodes < task.nodes; ++node)
        nodes += study.boards_of(node).count >= task.gpus ? 1 : 0;
    return nodes < task.nodes;
}

} // namespace

Replay read_replay(const Table& root, const std::string& trace_file, const AskedWindow& window) {
    Replay result{.energy = read_energy(root.table("energy"))};
    Study& study = result.study;
    study.seed = static_cast<std::uint64_t>(root.integer("seed", {0, 1e15}, 1));
    read_site(root, study);
    config::read_policy(root, study.site, study.history);

    const Table trace = root.table("trace");
    Shaping shaping = read_shaping(trace, study);
    std::optional<std::int64_t> from;
    if (trace.has("from")) from = trace.integer("from", {1, 1e11});
    if (!window.from.empty()) from = read_moment(window.from, "--from");
    std::optional<std::int64_t> until = read_moment(window.until, "--until");
    const std::int64_t duration = trace.integer("duration_s", {1, longest_replay_s}, 0);
    if (from && !until && duration > 0) until = *from + duration;
    study.epilog = Seconds{trace.integer("epilog_s", {0, 3600}, std::lround(study.epilog.count()))};
    study.has_agents = trace.flag("agents", false);
    const std::vector<std::string> partitions = trace.texts("partitions");
    const std::string time_format = trace.text("time_format", "");
    const std::filesystem::path ramps = trace.path("ramps", "");
    const std::string own_file = trace.path("file", "");
    root.refuse_unknown_keys();

    const std::string& file = trace_file.empty() ? own_file : trace_file;
    if (file.empty()) trace.fail("file", "is missing; name a trace or sacct output here, or with --trace");
    if (!ramps.empty()) study.ramps = read_ramps(ramps);
    const history::JobFile jobs = read_job_file(file, time_format);
    // A trace is whole from its first job on, and the times of one that is sped up are no longer those of its file.
    const bool is_listing = jobs.source == history::Source::sacct && shaping.speed_up == 1;
    Recorded recorded = is_listing ? read_recorded(jobs, file, from, until) : read_runs(jobs, file, until);
    std::vector<Task> tasks = tasks_of(recorded, study, partitions);
    result.file_name = std::filesystem::path{file}.filename();
    result.left_out = std::move(recorded.left_out);
    result.notes = std::move(recorded.notes);
    if (tasks.empty())
        throw std::runtime_error{fmt::format("{}: no job with GPUs; sacct names them in AllocTRES, where "
                                             "AccountingStorageTRES has gres/gpu",
                                             printable(file))};
    if (is_listing) from = recorded.window.from;
    study.from = shaping.from = from ? Instant{Seconds{*from}} : std::ranges::min(tasks, {}, &Task::submit).submit;
    if (shaping.every > 1) result.notes.push_back(fmt::format("Only one job in {} is replayed.", shaping.every));
    study.tasks = replay::shape(std::move(tasks), shaping, study.ramps);
    // Only jobs that would still be running are carried in, and not the backlog of all the weeks before.
    leave_out(result, LeftOut::outside_period,
              [&](const Task& task) { return task.submit + task.run < study.from - replay::run_in; });
    if (study.tasks.empty()) trace.fail("from", "is after the trace's last job; lower it, or remove it");
    leave_out(result, "more nodes, or GPUs on a node, than the site has",
              [&](const Task& task) { return is_oversize(study, task); });
    if (study.tasks.empty())
        root.fail("rack", "none of the trace's jobs fits; check count, servers and gpus_per_server");

    const Seconds arrivals = study.tasks.back().submit - study.from;
    if (duration > 0 && !until)
        study.duration = Seconds{duration};
    else if (is_listing || until)
        study.duration = Instant{Seconds{is_listing ? recorded.window.until : *until}} - study.from;
    else if (arrivals >= Seconds{0})
        study.duration = arrivals + Seconds{600};
    if (study.duration <= Seconds{0})
        trace.fail("from", "is after the trace's last job or --until; lower it, or remove it");
    if (study.duration.count() > longest_replay_s)
        trace.fail("duration_s", "the trace spans more than a year; choose a part with --from and --until");
    leave_out(result, LeftOut::outside_period, [&](const Task& task) { return task.submit >= study.until(); });
    if (study.tasks.empty()) trace.fail("from", "the replay would end before the first job; raise it, or remove it");
    result.left_out.tell();
    for (const std::string& note : result.notes) fmt::print(stderr, "note: {}\n", printable(note));
    result.measured_tasks = static_cast<std::size_t>(
        std::ranges::count_if(study.tasks, [](const Task& task) { return task.measured.has_value(); }));
    return result;
}

} // namespace precool::cli

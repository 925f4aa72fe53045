#include "replay.hpp"

#include "core/text.hpp"
#include "history_files.hpp"
#include "html.hpp"
#include "output_files.hpp"
#include "sim/replay/rivals.hpp"
#include "sim/replay/track.hpp"
#include "sim/seconds_csv.hpp"
#include "simulate.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace precool::cli {
namespace {

using replay::Result;
using replay::Study;
using sim::Policy;

/// A week of seconds is too much to keep in memory.
class CsvFile {
  public:
    CsvFile(std::string path, std::string_view header) : path_{std::move(path)} {
        if (path_.empty()) return;
        file_.open(path_);
        add(header);
    }
    [[nodiscard]] bool is_wanted() const { return !path_.empty(); }
    void add(std::string_view line) {
        file_ << line << '\n';
        check();
    }
    void close() {
        if (!is_wanted()) return;
        file_.close();
        check();
    }

  private:
    void check() const {
        if (!file_) throw std::system_error{errno, std::generic_category(), fmt::format("cannot write {}", path_)};
    }

    std::string path_;
    std::ofstream file_;
};

/// Follows what the chillers save while loops move their supply. Each rack's heat counts at its own supply.
class ChillerMeter {
  public:
    void add_second(const Replay& replay, sim::Testbed& testbed) {
        for (std::size_t rack = 0; rack < replay.study.plants.size(); ++rack) {
            const Celsius warmer = testbed.plant(rack).settings().supply - replay.study.plants[rack].supply;
            joules_ += testbed.load(rack).value;
            weighted_joules_ += testbed.load(rack).value * std::pow(1 - replay.energy.chiller_per_k, warmer.value);
        }
    }
    /// Gives the energy as a share of that at the site's usual supply.
    [[nodiscard]] double share() const { return joules_ > 0 ? weighted_joules_ / joules_ : 1; }

  private:
    double joules_ = 0;
    double weighted_joules_ = 0;
};

struct Entry {
    Policy policy;
    Result result;
    std::optional<replay::Rival> rival;
    std::optional<double> warmer_k; ///< than the site's supply, at precool's litres
    ChillerMeter chillers;
    std::optional<replay::HallTracks> tracks;
};

/// A rival hears of no job, so its flows must serve at the warmest supply that its loop may ask for.
replay::Rival tune_for_warmest(const Study& study, const replay::Timeline& timeline, Policy policy) {
    Study warm = study;
    for (const cooling::LoopSettings& loop : study.cooling.loops)
        if (loop.supply)
            for (const std::size_t rack : loop.racks) warm.plants[rack].supply = loop.supply->range.warmest;
    replay::Rival rival = replay::tune(warm, timeline, policy);
    rival.plants = study.plants;
    return rival;
}

void record(replay::Observer& observer, const Study& study, CsvFile& seconds, CsvFile& jobs) {
    if (seconds.is_wanted())
        observer.second = [&](Seconds time, sim::Testbed& testbed) {
            for (std::size_t rack = 0; rack < study.plants.size(); ++rack)
                seconds.add(sim::seconds_row(time, study.site.racks[rack].name, testbed.load(rack),
                                             testbed.plant(rack).flow(), testbed.plant(rack).outlet()));
        };
    if (jobs.is_wanted())
        observer.launch = [&](const replay::Launch& launch) {
            const replay::Task& task = study.tasks[launch.task];
            jobs.add(fmt::format("{},{},{},{:.0f},{:.0f},{:.0f}", history::csv_cell(task.id),
                                 study.site.racks[study.site.nodes[launch.nodes.front()].rack].name,
                                 task.nodes * task.gpus, (task.submit - study.from).count(),
                                 (launch.at - study.from).count(), (launch.at - launch.allocated_at).count()));
        };
}

std::string describe_rival_tuning(const Entry& entry) {
    if (!entry.rival) return "";
    const auto range = [](const auto& items, const auto& value) {
        const auto [least, most] = std::ranges::minmax(items, {}, value);
        const std::string low = fmt::format("{:.1f}", value(least));
        const std::string high = fmt::format("{:.1f}", value(most));
        return low == high ? low : low + " to " + high;
    };
    const sim::Driver& driver = entry.rival->driver;
    if (!driver.pi.empty())
        return range(driver.pi, [](const sim::PiGains& gains) { return 100 * gains.travel_per_k; }) + " %/K";
    if (!driver.fixed_flow.empty())
        return range(driver.fixed_flow, [](LitresPerMinute flow) { return flow.value; }) + " l/min";
    const auto standing = [](const cooling::RackSettings& rack) { return rack.standing_flow.value; };
    return "standing " + range(entry.rival->settings.racks, standing) + " l/min";
}

std::vector<std::string> row_of(const Replay& replay, const Entry& entry, bool with_supply) {
    const Energy& energy = replay.energy;
    const auto& [cooled, served, ideal_litres, heat_kwh, bound_loads] = entry.result;
    const double pump_kwh = energy.pump_kwh(cooled.litres);
    const double chiller_kwh = heat_kwh / energy.chiller_cop * entry.chillers.share() *
                               std::pow(1 - energy.chiller_per_k, entry.warmer_k.value_or(0));
    std::vector<std::string> row{
        std::string{name_of(entry.policy)},
        fmt::format("{:.1f}", cooled.peak.value),
        fmt::format("{:.0f}", cooled.over_limit.count()),
        fmt::format("{:.0f}", cooled.kelvin_seconds_over),
        fmt::format("{:.0f}", cooled.litres),
        fmt::format("{:.2f}", 100 * (cooled.litres / ideal_litres - 1)),
        fmt::format("{}", served.held),
        fmt::format("{:.2f}", served.held_gpu_s / 3600),
        fmt::format("{:.4f}", 100 * served.held_gpu_s / std::max(served.busy_gpu_s, 1.0)),
        fmt::format("{:.1f}", served.wait.count() / static_cast<double>(std::max<std::size_t>(served.started, 1))),
        fmt::format("{:.0f}", pump_kwh),
        with_supply && !entry.warmer_k ? "-" : fmt::format("{:.0f}", chiller_kwh)};
    if (replay.study.has_agents) row.push_back(fmt::format("{:.2f}", served.slowed_gpu_s / 3600));
    if (with_supply)
        row.push_back(entry.warmer_k ? fmt::format("{:.1f}", replay.study.plants.front().supply.value + *entry.warmer_k)
                                     : "none");
    row.push_back(describe_rival_tuning(entry));
    return row;
}

std::vector<std::vector<std::string>> table_of(const Replay& replay, const std::vector<Entry>& entries,
                                               bool with_supply) {
    std::vector<std::vector<std::string>> rows{{"policy", "peak_c", "over_limit_s", "over_k_s", "litres", "excess_pct",
                                                "held_jobs", "held_gpu_h", "held_pct", "wait_s", "pump_kwh",
                                                "chiller_kwh"}};
    if (replay.study.has_agents) rows.back().emplace_back("slowed_gpu_h");
    if (with_supply) rows.back().emplace_back("supply_c");
    rows.back().emplace_back("tuning");
    for (const Entry& entry : entries) rows.push_back(row_of(replay, entry, with_supply));
    return rows;
}

/// Gives the lines that go under the table.
std::string legend_of(const Replay& replay, const std::vector<Entry>& entries, bool with_supply) {
    const Study& study = replay.study;
    const replay::Served& served = entries.back().result.served;
    double gpus = 0;
    for (NodeId node = 0; node < study.site.nodes.size(); ++node) gpus += study.boards_of(node).count;
    std::string legend = fmt::format(
        "Simulated: {} racks for {:.1f} h, {} jobs started, GPUs {:.0f} % busy. The trace gives the power of {} of "
        "its {} jobs.\n"
        "excess_pct is water above the flow that just holds the set point. held_pct is of GPU time. wait_s is the "
        "mean.\n"
        "Assumed: pumps of {:g} % at {:g} kPa; chillers of COP {:g}, which use {:g} % less for each kelvin warmer.\n",
        study.plants.size(), study.duration.count() / 3600, served.started,
        100 * served.busy_gpu_s / gpus / study.duration.count(), replay.measured_tasks, study.tasks.size(),
        100 * replay.energy.pump_efficiency, replay.energy.pump_kpa, replay.energy.chiller_cop,
        100 * replay.energy.chiller_per_k);
    if (with_supply)
        legend += "supply_c is the warmest that stays within the limit on no more litres than precool; chiller_kwh is "
                  "at that supply.\n";
    return legend;
}

/// The last entry is precool's, whose water the rivals may use.
void try_other_supplies(const Study& study, const replay::Timeline& timeline, std::vector<Entry>& entries) {
    for (Entry& entry : entries) {
        if (!entry.rival) continue;
        Progress progress{fmt::format("Trying other supplies for {}", name_of(entry.policy))};
        entry.warmer_k = replay::warmest_safe_offset(study, timeline, entry.policy, *entry.rival, entry.result,
                                                     entries.back().result.cooled.litres,
                                                     {.progress = [&](double share) { progress.show(share); }});
    }
}

std::string replay_page(const Replay& replay, const std::vector<Entry>& entries, bool with_supply) {
    const auto lines = [&](replay::Track replay::HallTracks::* track) {
        std::vector<html::Line> all;
        all.reserve(entries.size());
        for (const Entry& entry : entries)
            all.push_back({.label = std::string{name_of(entry.policy)},
                           .colour = html::colour_of(entry.policy),
                           .values = (*entry.tracks.*track).values});
        return all;
    };
    const double from = replay.study.from.time_since_epoch().count();
    const html::TimeAxis axis = html::axis_in_dates(from, from + replay.study.duration.count());
    // With a dozen columns, the table fits a page only on its side.
    const auto rows = table_of(replay, entries, with_supply);
    std::vector<std::vector<std::string>> turned(rows.front().size());
    for (const auto& row : rows)
        for (std::size_t column = 0; column < row.size(); ++column) turned[column].push_back(row[column]);
    const std::string legend = legend_of(replay, entries, with_supply);
    std::vector<std::string> notes;
    for (const std::string_view line : split(trim(legend), '\n')) notes.emplace_back(line);
    notes.insert(notes.end(), replay.notes.begin(), replay.notes.end());
    return html::page(
        "Replay of " + replay.file_name,
        html::table(turned) + html::list(notes) +
            html::plot("Hottest outlet, K above its limit", lines(&replay::HallTracks::over_limit_k), axis, 0) +
            html::plot("Flow of all racks, l/min", lines(&replay::HallTracks::flow_lpm), axis) +
            html::plot("Power of all racks, kW", lines(&replay::HallTracks::power_kw), axis) +
            replay.left_out.as_html());
}

} // namespace

void run_replay(const Replay& replay, const std::vector<Policy>& policies, const ReplayOutput& output) {
    const Study& study = replay.study;
    CsvFile seconds{output.csv, sim::seconds_header};
    CsvFile jobs{output.jobs_csv, "job_id,rack,gpus,submit_s,start_s,held_s"};
    if (!output.report.empty()) write_output(output.report, "");
    std::optional<replay::Timeline> timeline;
    std::vector<Entry> entries;
    const bool supply_moves =
        std::ranges::any_of(study.cooling.loops, [](const auto& loop) { return loop.supply.has_value(); });
    for (const Policy policy : policies) {
        Progress progress{fmt::format("Replaying {}", name_of(policy))};
        replay::Observer observer{.progress = [&](double share) { progress.show(share); }};
        if (policy == policies.back()) record(observer, study, seconds, jobs);
        Entry& entry = entries.emplace_back(Entry{.policy = policy});
        if (!output.report.empty()) entry.tracks.emplace(study.duration);
        if (supply_moves || entry.tracks)
            observer.second = [&, record_second = observer.second](Seconds time, sim::Testbed& testbed) {
                if (supply_moves) entry.chillers.add_second(replay, testbed);
                if (entry.tracks) entry.tracks->see(time, study, testbed);
                if (record_second) record_second(time, testbed);
            };
        if (policy == Policy::precool) {
            entry.result = replay::run_precool(study, observer);
            if (entry.result.cooled.over_limit == Seconds{0}) entry.warmer_k = 0;
            continue;
        }
        if (!timeline) timeline = replay::unhindered(study, observer);
        entry.rival =
            supply_moves ? tune_for_warmest(study, *timeline, policy) : replay::tune(study, *timeline, policy);
        entry.result = replay::run_rival(study, *timeline, *entry.rival, observer);
    }
    seconds.close();
    jobs.close();

    const bool with_supply = !supply_moves && entries.size() > 1 && entries.back().policy == Policy::precool;
    if (with_supply) try_other_supplies(study, *timeline, entries);
    print_table(table_of(replay, entries, with_supply));
    fmt::print("\n{}", legend_of(replay, entries, with_supply));
    if (!output.report.empty()) write_output(output.report, replay_page(replay, entries, with_supply));
}

} // namespace precool::cli

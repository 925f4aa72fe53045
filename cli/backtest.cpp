#include "estimates/backtest.hpp"
#include "commands.hpp"
#include "history_files.hpp"
#include "output_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <memory>

namespace precool::cli {
namespace {

struct BacktestArguments {
    std::string trace;
    double nameplate_w = 0;
    std::optional<double> idle_w;
    double risk_pct = estimates::Settings{}.risk * 100;
    std::string predictions;
    std::string time_format;
};

void check_split(const BacktestArguments& given) {
    if (given.nameplate_w < history::least_node_draw.value || given.nameplate_w > history::most_node_draw.value)
        throw std::invalid_argument{"--nameplate-w is the most that one node draws; give it in watts, 50 to 200000"};
    if (given.idle_w && (*given.idle_w < 0 || *given.idle_w >= given.nameplate_w))
        throw std::invalid_argument{"--idle-w must be at least 0 and below --nameplate-w"};
    if (given.risk_pct < 0.1 || given.risk_pct > 25) throw std::invalid_argument{"--risk-pct must be from 0.1 to 25"};
    spare_inputs({given.trace}, {given.predictions});
}

estimates::Hardware hardware_of(const BacktestArguments& given) {
    const Watts idle{given.idle_w.value_or(0)};
    const Watts added = Watts{given.nameplate_w} - idle;
    // An unknown idle draw is taken as none for a job that grows, and as a large one for a job that shrinks.
    return {.idle = idle, .nameplate = added, .ceiling = added, .unscaled = given.idle_w ? Watts{0} : added * 0.3};
}

int backtest(const BacktestArguments& given) {
    check_split(given);
    const history::JobFile file = read_job_file(given.trace, given.time_format);
    std::vector<const history::Row*> rows;
    for (const auto& row : file.rows)
        if (row.flaw != history::Flaw::not_started) rows.push_back(&row);
    std::ranges::stable_sort(rows, {}, [](const history::Row* row) { return row->job.start; });

    const estimates::Hardware hardware = hardware_of(given);
    estimates::Model model{given.risk_pct / 100};
    estimates::Replay replay{model};
    estimates::Baselines baselines;
    constexpr std::array methods{"precool", "nameplate", "mean of the last 3 similar",
                                 "90th percentile of the last 20"};
    std::array<estimates::Score, methods.size()> scores;
    std::string predictions = "job_id,node_w\n";
    std::size_t brief = 0;
    {
        Progress progress{"Replaying"};
        for (std::size_t done = 0; const history::Row* row : rows) {
            if (++done % 4096 == 0) progress.show(static_cast<double>(done) / static_cast<double>(rows.size()));
            // A job at or below the idle draw has still been measured.
            const Watts added = row->mean ? std::max(*row->mean - hardware.idle, Watts{1}) : Watts{0};
            const estimates::Run run{.job = row->job, .end = row->end, .added = added, .outcome = row->outcome};
            const auto simple = baselines.start(run, hardware.nameplate);
            const std::array estimates{replay.start(run, hardware).added, hardware.nameplate, simple.mean_of_3,
                                       simple.ninetieth_of_20};
            predictions += fmt::format("{},{:.2f}\n", history::csv_cell(row->id), (hardware.idle + estimates[0]).value);

            const std::int64_t seconds = row->end - row->job.start;
            if (row->mean && seconds < estimates::shortest_run_s) ++brief;
            if (!row->mean || seconds < estimates::shortest_run_s) continue;
            for (std::size_t i = 0; i < methods.size(); ++i)
                scores[i].add(hardware.idle + estimates[i], *row->mean,
                              static_cast<double>(seconds) * row->job.nodes / 3600);
        }
    }
    if (!given.predictions.empty()) write_output(given.predictions, predictions);

    fmt::print("{:>9} jobs scored\n", scores[0].jobs());
    if (brief > 0) fmt::print("{:>9} skipped: ran for under {} s\n", brief, estimates::shortest_run_s);
    fmt::print("{}", describe_unusable(file));
    if (scores[0].jobs() == 0)
        throw std::runtime_error{fmt::format("{}: nothing to score; that takes jobs of {} s or more with "
                                             "node_watts_mean or ConsumedEnergyRaw",
                                             given.trace, estimates::shortest_run_s)};
    fmt::print("\n{:<32}{:>30}{:>17}\n", "", "underestimated by over 10 %", "mean");
    fmt::print("{:<32}{:>15}{:>15}{:>17}\n", "method", "jobs", "node-hours", "over-provision");
    for (std::size_t i = 0; i < methods.size(); ++i)
        fmt::print("{:<32}{:>13.1f} %{:>13.1f} %{:>15.1f} %\n", methods[i], scores[i].jobs_under_pct(),
                   scores[i].node_hours_under_pct(), scores[i].over_pct());
    return 0;
}

} // namespace

Command backtest_command() {
    const auto given = std::make_shared<BacktestArguments>();
    return {
        .name = "backtest",
        .help = "Replays past jobs in time order and scores the power estimates",
        .options =
            {
                {"TRACE", "A trace, or the output of sacct --parsable2", &given->trace, true},
                {"--nameplate-w", "The most that one node draws", &given->nameplate_w, true},
                {"--predictions", "Writes job_id,node_w to this CSV file", &given->predictions},
                {"--idle-w", "What an idle node draws; it matters where jobs differ in GPU count", &given->idle_w},
                {"--risk-pct", "As risk_pct in precool.toml; 5 unless given", &given->risk_pct},
                {"--time-format", time_format_help, &given->time_format},
            },
        .run = [given] { return backtest(*given); },
    };
}

} // namespace precool::cli

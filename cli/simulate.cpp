#include "simulate.hpp"

#include "commands.hpp"
#include "core/text.hpp"
#include "output_files.hpp"
#include "replay.hpp"
#include "sim/seconds_csv.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace precool::cli {
namespace {

using sim::Policy;

struct SimulateArguments {
    std::string scenario;
    std::string policy;
    std::string csv;
    std::string report;
    std::string trace;
    std::string jobs_csv;
    AskedWindow window;
};

std::vector<Policy> chosen_policies(const std::string& name) {
    if (name.empty()) return {sim::all_policies.begin(), sim::all_policies.end()};
    if (const auto policy = sim::policy_named(lower(name))) return {*policy};
    std::vector<std::string_view> names;
    std::ranges::transform(sim::all_policies, std::back_inserter(names), [](Policy policy) { return name_of(policy); });
    throw std::runtime_error{fmt::format("there is no policy {}; use {}", name, fmt::join(names, ", "))};
}

/// Of the first rack.
std::string describe_tuning(const sim::Contender& contender, Policy policy) {
    const sim::Driver& driver = contender.driver;
    if (!driver.pi.empty())
        return fmt::format("{:.2g} %/K, reset {:g} s", 100 * driver.pi[0].travel_per_k, driver.pi[0].reset.count());
    if (!driver.fixed_flow.empty()) return fmt::format("{:.1f} l/min", driver.fixed_flow[0].value);
    if (policy == Policy::measured_power)
        return fmt::format("standing {:.1f} l/min", contender.scenario.settings.racks[0].standing_flow.value);
    return "";
}

std::string csv_of(const sim::Scenario& scenario, const sim::Outcome& outcome) {
    std::string text = std::string{sim::seconds_header} + '\n';
    for (std::size_t second = 0; second < outcome.samples.front().size(); ++second) {
        for (std::size_t rack = 0; rack < outcome.samples.size(); ++rack) {
            const sim::Sample& sample = outcome.samples[rack][second];
            text += sim::seconds_row(Seconds{second}, scenario.settings.racks[rack].name, sample.power, sample.flow,
                                     sample.outlet) +
                    '\n';
        }
    }
    return text;
}

int simulate(const SimulateArguments& arguments) {
    const std::vector<Policy> policies = chosen_policies(arguments.policy);
    const config::Table root = config::Table::load(arguments.scenario);
    const std::vector outputs{arguments.csv, arguments.jobs_csv, arguments.report};
    spare_inputs({arguments.scenario}, outputs);
    if (root.has("trace") || !arguments.trace.empty()) {
        const config::Table trace = root.table("trace");
        spare_inputs({arguments.trace, trace.path("file", ""), trace.path("ramps", "")}, outputs);
        run_replay(read_replay(root, arguments.trace, arguments.window), policies,
                   {.csv = arguments.csv, .jobs_csv = arguments.jobs_csv, .report = arguments.report});
        return 0;
    }
    if (!arguments.jobs_csv.empty()) throw std::runtime_error{"--jobs-csv is for a replay; add --trace"};
    if (!arguments.window.from.empty() || !arguments.window.until.empty())
        throw std::runtime_error{"--from and --until are for a replay; add --trace"};
    const sim::Scenario scenario = read_scenario(root);
    const auto record = arguments.csv.empty() && arguments.report.empty() ? sim::Record::totals : sim::Record::samples;
    std::vector<PolicyResult> results;
    for (const Policy policy : policies) {
        const sim::Contender contender = sim::prepare(scenario, policy);
        results.push_back({.policy = policy,
                           .outcome = sim::run(contender.scenario, contender.driver, record),
                           .tuning = describe_tuning(contender, policy)});
    }
    // Where all run, precool comes last: its water is the others' budget, and its run is the CSV.
    const sim::Outcome& last = results.back().outcome;
    const bool compared = results.size() > 1;
    if (compared) {
        const Celsius coldest = std::max(Celsius{1}, scenario.plants.front().supply - Celsius{10});
        for (PolicyResult& result : results)
            result.warmest_supply = sim::warmest_safe_supply(scenario, result.policy, last.litres, coldest);
    }

    print_table(tabulate(results, compared));
    fmt::print("\nSimulated, over {:g} s.{}\n", scenario.duration.count(),
               compared ? " supply_c is the warmest that stays within the limit on no more litres than precool." : "");
    if (!arguments.csv.empty()) write_output(arguments.csv, csv_of(scenario, last));
    if (!arguments.report.empty()) {
        const std::string title = std::filesystem::path{arguments.scenario}.filename();
        write_output(arguments.report, html_report(title, scenario, results, compared));
    }
    return 0;
}

} // namespace

void print_table(const std::vector<std::vector<std::string>>& rows) {
    std::vector<std::size_t> widths(rows.front().size());
    for (const auto& row : rows)
        for (std::size_t column = 0; column < row.size(); ++column)
            widths[column] = std::max(widths[column], row[column].size());
    for (const auto& row : rows) {
        std::string line = fmt::format("{:<{}}", row.front(), widths.front());
        for (std::size_t column = 1; column + 1 < row.size(); ++column)
            line += fmt::format("  {:>{}}", row[column], widths[column]);
        fmt::print("{}\n", trim(line + "  " + row.back()));
    }
}

std::vector<std::vector<std::string>> tabulate(const std::vector<PolicyResult>& results, bool with_supply) {
    std::vector<std::vector<std::string>> rows{{"policy", "peak_c", "over_limit_s", "litres", "strokes", "held_s"}};
    if (with_supply) rows.back().emplace_back("supply_c");
    rows.back().emplace_back("tuning");
    for (const PolicyResult& result : results) {
        const sim::Outcome& outcome = result.outcome;
        rows.push_back({std::string{name_of(result.policy)}, fmt::format("{:.1f}", outcome.peak.value),
                        fmt::format("{:.0f}", outcome.over_limit.count()), fmt::format("{:.0f}", outcome.litres),
                        fmt::format("{:.2f}", outcome.strokes), fmt::format("{:.0f}", outcome.held.count())});
        if (with_supply)
            rows.back().push_back(result.warmest_supply ? fmt::format("{:.1f}", result.warmest_supply->value) : "none");
        rows.back().push_back(result.tuning);
    }
    return rows;
}

Command simulate_command() {
    const auto arguments = std::make_shared<SimulateArguments>();
    return {
        .name = "simulate",
        .help = "Runs the real control code, and its rivals, on simulated racks",
        .options = {{.name = "SCENARIO",
                     .help = "A TOML file of racks and jobs",
                     .target = &arguments->scenario,
                     .required = true},
                    {.name = "--policy",
                     .help = "reactive, tuned-pi, measured-power, always-open or precool; default: compare all",
                     .target = &arguments->policy},
                    {.name = "--csv",
                     .help = "Write each second of the chosen policy, or of precool, to this file",
                     .target = &arguments->csv},
                    {.name = "--report",
                     .help = "Write the table and plots to this HTML file",
                     .target = &arguments->report},
                    {.name = "--trace",
                     .help = "Replay this trace, or output of sacct --parsable2, on the scenario's racks",
                     .target = &arguments->trace},
                    {.name = "--from", .help = from_help, .target = &arguments->window.from},
                    {.name = "--until", .help = until_help, .target = &arguments->window.until},
                    {.name = "--jobs-csv",
                     .help = "Write each replayed job's start and hold to this file",
                     .target = &arguments->jobs_csv}},
        .run = [arguments] { return simulate(*arguments); },
    };
}

} // namespace precool::cli

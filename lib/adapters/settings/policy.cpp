#include "adapters/settings/policy.hpp"

#include <fmt/core.h>

#include <cmath>
#include <set>

namespace precool::config {
namespace {

void read_placement(const Table& table, PlacementSettings& settings) {
    settings.features = table.flag("features", settings.features);
    settings.weights = table.flag("weights", settings.weights);
    settings.fence = table.flag("fence", settings.fence);
    settings.admission = table.flag("admission", settings.admission);
    settings.patience = table.seconds("patience_s", {.least = 0, .most = 86'400}, settings.patience);
    settings.keep_capacity = table.seconds("keep_capacity_s", {.least = 0, .most = 86'400}, settings.keep_capacity);
    settings.run_oversize = table.choice("oversize", {"run", "wait"}, 0) == 0;
    if (!table.has("feature_steps_kw")) return;
    std::set<int> steps;
    for (const double step : table.numbers("feature_steps_kw", {.least = 1, .most = 5000})) {
        if (step != std::floor(step))
            table.fail("feature_steps_kw", fmt::format("{} is not a whole number; round it", step));
        steps.insert(static_cast<int>(step));
    }
    if (steps.size() > 32) table.fail("feature_steps_kw", "over 32 steps; list fewer");
    settings.feature_steps_kw.assign(steps.begin(), steps.end());
}

void read_lead(const Table& table, LeadSettings& settings) {
    settings.forecast = table.flag("forecast", settings.forecast);
    settings.bridge = table.flag("bridge", settings.bridge);
    settings.credit_warm_up = table.flag("credit_warm_up", settings.credit_warm_up);
    settings.standby_budget = LitresPerMinute{
        table.number("standby_budget_lpm", {.least = 0, .most = 100'000}, settings.standby_budget.value)};
}

std::map<std::string, int> read_priorities(const Table& table) {
    std::map<std::string, int> priorities;
    for (const std::string& name : table.keys())
        priorities[name] = static_cast<int>(table.integer(name, {.least = -1'000'000, .most = 1'000'000}));
    return priorities;
}

void read_caps(const Table& table, CapSettings& settings) {
    settings.protect = table.flag("protect", settings.protect);
    settings.ramp = table.flag("ramp", settings.ramp);
    settings.least_speed =
        table.number("least_speed_pct", {.least = 10, .most = 100}, settings.least_speed * 100) / 100;
    if (settings.least_speed < 1 && !settings.protect)
        table.fail("least_speed_pct",
                   "below 100 it starts jobs that only caps make fit; set protect = true, or remove it");
    settings.keep = table.seconds("keep_s", {.least = 1, .most = 86'400}, settings.keep);
    settings.qos_priority = read_priorities(table.table("qos_priority"));
    settings.partition_priority = read_priorities(table.table("partition_priority"));
    settings.floor_command = table.texts("floor_command");
    if (!settings.floor_command.empty() && !settings.floor_command.front().starts_with('/'))
        table.fail("floor_command",
                   R"(begin with the program's whole path, as in ["/usr/local/sbin/evacuate", "--now"])");
}

void read_history(const Table& table, estimates::Settings& settings) {
    settings.learn = table.flag("learn", settings.learn);
    settings.risk = table.number("risk_pct", {.least = 0.1, .most = 25}, settings.risk * 100) / 100;
    settings.settle = table.seconds("settle_s", {.least = 0, .most = 1e7}, settings.settle);
    settings.keep_jobs = table.integer("keep_jobs", {.least = 1, .most = 1e7}, settings.keep_jobs);
    if (const auto days = table.optional_number("keep_days", {.least = 1, .most = 36'500}))
        settings.keep_for = Seconds{*days * 86'400};
}

} // namespace

void read_policy(const Table& root, Site& site, estimates::Settings& history) {
    site.max_hold = root.seconds("max_hold_s", {.least = 0, .most = 3600}, site.max_hold);
    site.min_hold = Watts{root.number("min_hold_w", {.least = 0, .most = 5'000'000}, site.min_hold.value)};
    read_placement(root.table("placement"), site.placement);
    read_lead(root.table("lead"), site.lead);
    read_caps(root.table("caps"), site.caps);
    read_history(root.table("history"), history);
}

} // namespace precool::config

#include "adapters/settings/cooling_config.hpp"
#include "adapters/settings/plant_config.hpp"
#include "adapters/settings/service_config.hpp"
#include "core/text.hpp"
#include "simulate.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace precool::cli {
namespace {

constexpr config::Range any_time{0, 86'400};
constexpr config::Range any_load{0, 1e7};

std::vector<std::string> rack_names(const cooling::Settings& settings) {
    std::vector<std::string> names;
    for (const cooling::RackSettings& rack : settings.racks)
        std::ranges::move(rack.served(), std::back_inserter(names));
    return names;
}

/// A job with no `racks` runs on every rack.
void read_job(const config::Table& table, sim::Scenario& scenario) {
    sim::Job job{.start = Seconds{table.number("start_s", any_time)},
                 .duration = Seconds{table.number("duration_s", {1, 1e9}, 1e9)},
                 .load = Watts{table.number("rack_w", any_load)},
                 .notice = Seconds{table.number("notice_s", any_time, 90)},
                 .hold = table.flag("hold", false),
                 .cancelled = table.flag("cancelled", false)};
    if (job.start >= scenario.duration)
        table.fail("start_s",
                   fmt::format("is after the scenario's end at {:g} s; raise duration_s at the top of the file",
                               scenario.duration.count()));
    job.announced = Watts{table.number("announced_w", any_load, job.load.value)};
    for (const config::Table& pause : table.tables("pauses"))
        job.pauses.push_back({.after = Seconds{pause.number("after_s", any_time)},
                              .length = Seconds{pause.number("duration_s", any_time)}});

    const std::vector<std::string> known = rack_names(scenario.settings);
    for (const std::string& name : table.has("racks") ? table.texts("racks") : known) {
        if (std::ranges::count(known, name) == 0)
            table.fail("racks", fmt::format("there is no rack {}; use {}", printable(name), fmt::join(known, ", ")));
        job.rack = name;
        scenario.jobs.push_back(job);
    }
}

} // namespace

sim::Scenario read_scenario(const config::Table& root) {
    sim::Scenario scenario{.settings = controller::read_cooling_settings(root),
                           .duration = Seconds{root.number("duration_s", {1, 86'400}, 1080)},
                           .seed = static_cast<std::uint64_t>(root.integer("seed", {0, 1e15}, 1)),
                           .substeps = static_cast<int>(std::lround(1 / root.number("step_s", {0.01, 1}, 1))),
                           .calibrate = root.flag("calibrate", false)};
    for (const config::Table& rack : root.tables("rack")) {
        scenario.plants.push_back(
            controller::read_plant(rack.table("plant"), scenario.settings.racks[scenario.plants.size()]));
        rack.ignore("points");
    }
    scenario.cdus = controller::read_cdus(root, scenario.settings);
    for (const config::Table& job : root.tables("job")) read_job(job, scenario);
    if (scenario.jobs.empty()) root.fail("job", "is missing; add a [[job]] table with start_s and rack_w");

    // A site's own controller.toml becomes a scenario when jobs are added to it.
    for (const config::Table& loop : root.tables("loop")) loop.ignore("points");
    controller::ignore_service_keys(root);
    if (root.has("workstation")) root.fail("workstation", "only racks can be simulated here; see examples/workstation");
    root.refuse_unknown_keys();
    for (const config::Table& rack : root.tables("rack"))
        if (rack.has("supply") || rack.flag("read_only", false))
            rack.fail(rack.has("supply") ? "supply" : "read_only",
                      "the policies compared here all move a valve, a pump or fans; try it on precool-controller-stub");
    return scenario;
}

} // namespace precool::cli

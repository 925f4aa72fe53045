#pragma once

#include "catch.hpp"
#include "support/trials.hpp"

#include <algorithm>

namespace precool::test {

constexpr Watts idle{4800};
constexpr Watts job{33600};

/// The worked example's rack, with noise and backlash.
inline sim::Scenario reference() {
    sim::Scenario scenario = sim::worked_example();
    scenario.plants[0].noise_k = 0.05;
    scenario.plants[0].backlash = 0.005;
    return scenario;
}

inline sim::Scenario with_stroke(double stroke_s, sim::Scenario scenario = reference()) {
    scenario.settings.racks[0].actuator.stroke = scenario.plants[0].actuator.stroke = Seconds{stroke_s};
    return scenario;
}

/// Copies of the reference rack on one loop, with no jobs.
inline sim::Scenario shared_loop(std::size_t racks, double max_flow_lpm, double stroke_s = 90) {
    sim::Scenario scenario = with_stroke(stroke_s);
    scenario.jobs.clear();
    scenario.settings.racks.resize(racks, scenario.settings.racks[0]);
    scenario.plants.resize(racks, scenario.plants[0]);
    scenario.settings.loops = {{.name = "cdu1", .max_flow = LitresPerMinute{max_flow_lpm}, .ramp_lpm_per_s = 3}};
    for (std::size_t rack = 0; rack < racks; ++rack) {
        scenario.settings.racks[rack].name = "r" + std::to_string(rack + 1);
        scenario.settings.loops[0].racks.push_back(rack);
    }
    return scenario;
}

/// A testbed that a test drives by hand, with the scheduler in touch.
struct Bench : sim::Testbed {
    explicit Bench(const sim::Scenario& scenario = reference())
        : Testbed{scenario.settings, scenario.plants, scenario.seed, Instant{}} {}

    /// Returns the first rack's peak outlet.
    double run(int seconds) {
        double peak = 0;
        for (int second = 0; second < seconds; ++second) {
            controller().heard_from_scheduler(now());
            advance();
            peak = std::max(peak, plant(0).outlet().value);
        }
        return peak;
    }

    cooling::Answer post(cooling::Request request, std::size_t rack = 0) {
        return controller().request({.rack = rack}, std::move(request), now());
    }
    cooling::Unit& rack(std::size_t index = 0) { return controller().rack(index); }
    double target(std::size_t index = 0) { return rack(index).granted().value; }
    double flow(std::size_t index = 0) { return plant(index).flow().value; }
    cooling::Headroom status(std::size_t index = 0) { return controller().status({.rack = index}); }
    bool alarm(const std::string& name) { return std::ranges::count(rack().alarms(), name) > 0; }
};

struct Start {
    int hold_s{};
    double peak{};
};

/// Holds a job until every rack is ready, runs it on all of them, and lets them idle again.
inline Start run_job(Bench& bench, Watts load, double announced_share = 1) {
    const std::size_t racks = bench.controller().rack_count();
    const auto post = [&](bool started) {
        Seconds wait{0};
        for (std::size_t rack = 0; rack < racks; ++rack)
            wait = std::max(wait,
                            bench.post({.id = "a", .rack = load * announced_share, .started = started}, rack).ready_in);
        return wait;
    };
    Start start;
    for (; post(false) > Seconds{0} && start.hold_s < 400; ++start.hold_s) bench.run(1);
    for (std::size_t rack = 0; rack < racks; ++rack) bench.set_load(rack, load);
    for (int renewal = 0; renewal < 3; ++renewal) {
        post(true);
        start.peak = std::max(start.peak, bench.run(200));
    }
    for (std::size_t rack = 0; rack < racks; ++rack) {
        bench.set_load(rack, bench.rack(rack).settings().idle);
        bench.controller().withdraw({.rack = rack}, "a", bench.now());
    }
    bench.run(700);
    return start;
}

} // namespace precool::test

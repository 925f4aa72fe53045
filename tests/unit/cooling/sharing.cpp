#include "bench.hpp"

using namespace precool;
using namespace precool::test;
using namespace std::chrono_literals;
using cooling::Sensor;

namespace {

sim::Scenario with_supply_loop() {
    sim::Scenario scenario = shared_loop(2, 420);
    scenario.settings.loops[0].supply = {.range = {.coldest = Celsius{24}, .warmest = Celsius{29}}};
    return scenario;
}

} // namespace

TEST_CASE("Eight racks announced at once stay within their loop's limits, and none overshoots") {
    sim::Scenario scenario = shared_loop(8, 420, GENERATE(30, 60, 90, 150));
    scenario.seed = GENERATE(range(1U, 6U));
    const Seconds notice{GENERATE(0, 90, 180)};
    for (const cooling::RackSettings& rack : scenario.settings.racks)
        scenario.jobs.push_back({.rack = rack.name, .start = 200s, .load = job, .notice = notice, .hold = true});
    const sim::Outcome outcome = sim::run(scenario, {}, sim::Record::samples);
    CAPTURE(scenario.plants[0].actuator.stroke.count(), scenario.seed, notice.count());

    std::vector<double> totals(outcome.samples[0].size());
    double steepest = 0;
    for (std::size_t second = 0; second < totals.size(); ++second) {
        for (const auto& rack : outcome.samples) totals[second] += rack[second].flow.value;
        if (second > 0) steepest = std::max(steepest, totals[second] - totals[second - 1]);
    }
    CHECK(std::ranges::max(totals) <= 420);
    CHECK(steepest <= 3);
    CHECK(outcome.peak.value < 33);
    for (std::size_t rack = 1; rack < 8; ++rack) CHECK(outcome.holds[rack] >= outcome.holds[rack - 1] - 3s);
    // The ramp alone takes 124 s to give all eight their flow.
    CHECK(outcome.holds.back() <= (notice == 180s ? 0s : 125s));
}

TEST_CASE("Racks open earliest start first, and ready_in_s says so") {
    Bench bench{shared_loop(8, 420)};
    std::vector<Seconds> waits;
    for (std::size_t rack = 8; rack-- > 0;)
        waits.push_back(
            bench.post({.id = "a", .start_in = Seconds{20 - static_cast<double>(rack)}, .rack = job}, rack).ready_in);
    CHECK(std::ranges::is_sorted(waits));
    CHECK(waits.front() < 30s);
    CHECK(waits.back() > 100s);
    bench.run(70);
    CHECK(bench.flow(7) > 35);
    CHECK(bench.flow(0) < 15);
}

TEST_CASE("A hot rack outranks a pre-cool, and a pre-cool a standby") {
    Bench bench{shared_loop(3, 70)};
    bench.post({.id = "s", .rack = job, .standby = true}, 2);
    bench.run(60);
    CHECK(bench.flow(2) > 13);
    CHECK(bench.post({.id = "a", .rack = Watts{40'000}}, 1).fits);
    bench.run(120);
    CHECK(bench.flow(1) > 55);
    CHECK(bench.flow(2) < 6);

    bench.set_load(0, job);
    for (int second = 0; second < 170; ++second) {
        bench.run(1);
        REQUIRE(bench.flow(0) + bench.flow(1) + bench.flow(2) <= 70);
    }
    CHECK(bench.plant(0).outlet().value < 33);
}

TEST_CASE("What the loop's other racks need is not this rack's capacity") {
    Bench bench{shared_loop(2, 60)};
    CHECK(bench.post({.id = "a", .rack = job}, 0).fits);
    CHECK(bench.status(1).capacity.value == Approx(24'000).margin(1500));
    CHECK_FALSE(bench.post({.id = "b", .rack = job}, 1).fits);
}

TEST_CASE("The safe outputs together fit the loop") {
    Bench bench{shared_loop(8, 420)};
    bench.tamper = [](std::size_t, cooling::Readings& readings) {
        readings[cooling::Sensor::supply].quality = cooling::Quality::lost;
    };
    bench.run(100);
    for (std::size_t rack = 0; rack < 8; ++rack) {
        CHECK(bench.flow(rack) == Approx(52.5).margin(0.6));
        CHECK(bench.rack(rack).safe_output().flow.value == Approx(52.5));
    }
}

TEST_CASE("The warmest supply carries the load, and stays above the dew point") {
    Bench bench{shared_loop(2, 420)};
    const auto warmest = [&] { return bench.controller().loop_status(0).warmest_supply; };
    const Celsius at_idle = warmest();
    bench.post({.id = "a", .start_in = 600s, .rack = Watts{45'000}});
    CHECK(warmest() < at_idle - Celsius{3});
    bench.plant(0).set_supply(warmest());
    CHECK(bench.plant(0).steady_outlet(Watts{45'000}, LitresPerMinute{63}).value == Approx(32.6).margin(0.4));

    bench.post({.id = "a", .start_in = 600s, .rack = Watts{500'000}});
    CHECK(warmest().value == 17);
    bench.controller().set_dew_point(0, cooling::Reading::of(19));
    CHECK(warmest().value == 21);

    const auto [last, floor] = GENERATE(std::pair{19.0, 21.0}, std::pair{5.0, 17.0});
    bench.controller().set_dew_point(0, cooling::Reading::of(last));
    bench.controller().set_dew_point(0, {.quality = cooling::Quality::lost});
    CHECK(warmest().value == floor);
}

TEST_CASE("A loop's supply runs warm while it idles, and is lowered ahead of a job") {
    Bench bench{with_supply_loop()};
    const auto supply = [&] { return bench.plant(0).settings().supply.value; };
    const Watts capacity = bench.status().capacity;
    bench.run(3600);
    const double warm = supply();
    CHECK(warm > 27);
    CHECK(bench.status().capacity.value == Approx(capacity.value).epsilon(0.01));
    SECTION("that is announced") {
        bench.post({.id = "a", .start_in = 320s, .rack = job});
        bench.run(320);
        CHECK(supply() < warm - 1.5);
        CHECK(bench.post({.id = "a", .rack = job}).ready_in == 0s);
    }
    SECTION("that comes with no notice, and is held") {
        const Start start = run_job(bench, job);
        CHECK(start.peak < 33);
        CHECK(start.hold_s < 120);
    }
    SECTION("or when a sensor is lost") {
        bench.tamper = [](std::size_t, cooling::Readings& r) { r[Sensor::outlet].quality = cooling::Quality::lost; };
        bench.run(1);
        CHECK(bench.controller().supply_setpoint(0)->value == 24);
    }
    SECTION("but never to the dew point") {
        bench.controller().set_dew_point(0, cooling::Reading::of(24.5));
        bench.post({.id = "a", .rack = Watts{60'000}});
        bench.run(300);
        CHECK(bench.controller().supply_setpoint(0)->value == 26.5);
        CHECK(bench.status().capacity < capacity * 0.8);
    }
}

TEST_CASE("A supply that ignores its set point raises an alarm, and only its real temperature counts") {
    Bench bench{with_supply_loop()};
    const Watts capacity = bench.status().capacity;
    bench.tamper = [](std::size_t, cooling::Readings& readings) { readings[Sensor::supply].value = 29.5; };
    bench.run(200);
    CHECK(bench.alarm("supply-not-following"));
    CHECK(bench.status().capacity < capacity / 2);
    CHECK_FALSE(bench.post({.id = "a", .rack = job}).fits);
}

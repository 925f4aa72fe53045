#include "bench.hpp"

using namespace precool;
using namespace precool::test;
using namespace std::chrono_literals;
using cooling::Quality;
using cooling::Reading;
using cooling::Readings;
using cooling::Sensor;
using State = cooling::StepTest::State;

namespace {

sim::Scenario metered() {
    sim::Scenario scenario = reference();
    scenario.plants[0].flow_meter = scenario.plants[0].power_meter = true;
    return scenario;
}

} // namespace

TEST_CASE("A failed sensor gives its alarm and full flow, and clears by itself") {
    const auto sensor = GENERATE(table<Sensor, std::string>(
        {{Sensor::outlet, "outlet"}, {Sensor::supply, "supply"}, {Sensor::flow, "flow"}, {Sensor::power, "power"}}));
    const auto failure = GENERATE(table<Reading, std::string>({{{.quality = Quality::lost}, "-lost"},
                                                               {{.quality = Quality::stale}, "-stale"},
                                                               {Reading::of(-127), "-out-of-range"},
                                                               {Reading::of(1e9), "-out-of-range"},
                                                               {Reading::of(NAN), "-out-of-range"}}));
    Bench bench{metered()};
    const Watts healthy = bench.status().capacity;
    bench.tamper = [&](std::size_t, Readings& readings) { readings[std::get<0>(sensor)] = std::get<0>(failure); };
    bench.run(1);
    CHECK(bench.rack().alarms() == std::vector{std::get<1>(sensor) + std::get<1>(failure)});
    CHECK(bench.rack().output().opening == 1);
    CHECK(bench.status().capacity < healthy * 0.9);
    bench.run(100);
    bench.tamper = {};
    CHECK(bench.run(600) < 32);
    CHECK(bench.rack().alarms().empty());
    CHECK(bench.flow() < 5);
}

TEST_CASE("Start-up gives the safe output, and the loop comes down from it without overshoot") {
    const sim::Scenario scenario = reference();
    const Watts load{GENERATE(4800.0, 15'000.0, 33'600.0)};
    sim::Plant plant{scenario.plants[0], 1};
    const LitresPerMinute steady = plant.flow_to_hold(load, Celsius{31.1}, LitresPerMinute{3});
    plant.settle(load, GENERATE(false, true) ? steady : LitresPerMinute{63});
    cooling::Controller controller{scenario.settings, Instant{}};
    for (int second = 0; second < 590; ++second) {
        controller.tick(std::array{plant.read()}, Instant{Seconds{second}});
        if (second < 3) REQUIRE(controller.rack(0).output().opening == 1);
        plant.command(controller.rack(0).output().opening);
        plant.advance(load, 1s);
        REQUIRE(plant.outlet().value < 32);
    }
    CHECK(plant.flow().value == Approx(steady.value).epsilon(0.1));
}

TEST_CASE("A stuck outlet sensor is found, wherever it sticks") {
    const double stuck_at = GENERATE(28.0, 31.1, 32.0);
    Bench bench;
    bench.tamper = [&](std::size_t, Readings& readings) { readings[Sensor::outlet].value = stuck_at; };
    // Only a reading that makes the loop open the valve gives itself away before the probe.
    bench.run(stuck_at > 31.5 ? 400 : 2100);
    CHECK(bench.alarm("outlet-stuck"));
    CHECK(bench.rack().output().opening == 1);
    bench.tamper = {};
    bench.run(1);
    CHECK_FALSE(bench.alarm("outlet-stuck"));
}

TEST_CASE("A coarse sensor on a steady rack is not taken for a stuck one") {
    Bench bench{sim::worked_example()};
    const double resolution = GENERATE(0.1, 0.5);
    bench.tamper = [&](std::size_t, Readings& readings) {
        readings[Sensor::outlet].value = std::round(readings[Sensor::outlet].value / resolution) * resolution;
    };
    bench.set_load(0, Watts{GENERATE(4800.0, 20'000.0)});
    bench.run(900);
    for (int second = 0; second < 4 * 3600; ++second) {
        bench.run(1);
        if (!bench.rack().alarms().empty()) FAIL(bench.rack().alarms().front());
    }
}

TEST_CASE("A stuck valve is found by a flow meter or a position sensor, and capacity follows the flow that is left") {
    sim::Scenario scenario = reference();
    const bool by_meter = scenario.plants[0].flow_meter = GENERATE(true, false);
    Bench bench{scenario};
    if (!by_meter)
        bench.tamper = [&](std::size_t, Readings& readings) {
            readings[Sensor::position] = Reading::of(100 * bench.plant(0).opening());
        };
    bench.plant(0).set_stuck(true);
    bench.post({.id = "a", .rack = job});
    bench.run(40);
    CHECK(bench.alarm("valve-stuck"));
    CHECK(bench.rack().output().opening == 1);
    CHECK(bench.status().capacity.value < 5000);
    const auto answer = bench.post({.id = "a", .rack = job});
    CHECK_FALSE(answer.fits);
    CHECK(answer.ready_in == 0s);

    bench.plant(0).set_stuck(false);
    bench.run(100);
    CHECK(bench.rack().alarms().empty());
    CHECK(bench.post({.id = "a", .rack = job}).fits);
}

TEST_CASE("No readings, requests or clock steps make an output that is not a number") {
    std::mt19937 random{1};
    const auto up_to = [&](double most) {
        return random() % 8 == 0 ? 0 : std::uniform_real_distribution{0.0, most}(random);
    };
    const auto rarely = [&] { return random() % 25 == 0; };
    for (int trial = 0; trial < 150; ++trial) {
        cooling::Settings settings = shared_loop(2, 70).settings;
        settings.mode = static_cast<cooling::Mode>(trial % 3);
        settings.racks[0].idle = Watts{up_to(9000)};
        settings.racks[0].leak_opening = up_to(1);
        Instant now{};
        cooling::Controller controller{settings, now};
        std::array<Readings, 2> readings;
        for (int cycle = 0; cycle < 200; ++cycle) {
            now += Seconds{rarely() ? up_to(500) : 1};
            constexpr std::array most{60.0, 45.0, 70.0, 2e5, 100.0, 1.1};
            for (std::size_t sensor = 0; sensor < most.size(); ++sensor)
                if (cycle == 0 || rarely())
                    readings[0].sensors[sensor] = {std::floor(up_to(most[sensor])),
                                                   rarely() ? Quality::lost : Quality::good};
            controller.tick(readings, now);
            const auto answer = controller.request(
                {}, {.id = "a", .start_in = Seconds{up_to(100)}, .rack = Watts{up_to(1e5)}, .standby = rarely()}, now);
            const double opening = controller.rack(0).output().opening;
            const double figures =
                answer.ready_in.count() + answer.target_flow.value + controller.status({}).capacity.value;
            if (!std::isfinite(figures + opening) || opening < 0 || opening > 1)
                FAIL("trial " << trial << ", cycle " << cycle);
        }
    }
}

TEST_CASE("Healthy valves of any speed raise no alarm") {
    Bench bench{with_stroke(GENERATE(2, 30, 90, 150), metered())};
    for (int second = 0; second < 2400; ++second) {
        if (second % 800 == 0) bench.post({.id = "a", .start_in = 110s, .rack = job});
        if (second % 800 == 110) bench.set_load(0, job);
        if (second % 800 == 400) bench.set_load(0, idle);
        bench.run(1);
        if (!bench.rack().alarms().empty()) FAIL(bench.rack().alarms().front());
    }
}

TEST_CASE("Low flow gives its alarm and the safe output") {
    Bench bench{metered()};
    bench.plant(0).set_pressure(0.1);
    bench.run(120);
    CHECK(bench.alarm("low-flow"));
    CHECK(bench.rack().output().opening == 1);
    CHECK(bench.status().capacity.value < 7000);
    bench.plant(0).set_pressure(1);
    bench.run(5);
    CHECK(bench.rack().alarms().empty());
}

TEST_CASE("An outlet over its limit gives full flow and no spare capacity") {
    Bench bench;
    bench.set_load(0, job);
    bench.run(40);
    CHECK(bench.alarm("over-temperature"));
    CHECK(bench.rack().output().opening == 1);
    CHECK(bench.status().load >= bench.status().capacity);
    bench.run(100);
    CHECK(bench.run(600) < 33);
    CHECK(bench.rack().report(0, Instant{}).over_limit.value().count() == Approx(70).margin(20));
}

TEST_CASE("A leak means no capacity and the site's own output, whatever else is wrong") {
    sim::Scenario scenario = reference();
    const bool chosen = GENERATE(true, false);
    if (chosen) scenario.settings.racks[0].leak_opening = 0;
    Bench bench{scenario};
    const double before = bench.rack().output().opening;
    Reading detector = Reading::of(1);
    bench.tamper = [&](std::size_t, Readings& readings) { readings[Sensor::leak] = detector; };
    bench.set_load(0, job);
    bench.run(100);
    detector.quality = Quality::lost;
    bench.run(10);
    CHECK(bench.alarm("leak"));
    CHECK(bench.status().capacity.value == 0);
    CHECK_FALSE(bench.post({.id = "a", .rack = job}).fits);
    CHECK(bench.rack().output().opening == (chosen ? 0 : before));
    CHECK(bench.rack().safe_output().opening == (chosen ? 0 : before));
    detector = Reading::of(0);
    bench.run(600);
    CHECK(bench.plant(0).outlet().value < 32);
}

TEST_CASE("A leak stops a valve that is opening, and the flow does not rise after a change of settings") {
    sim::Scenario scenario = reference();
    Bench bench{scenario};
    bench.post({.id = "a", .rack = job});
    bench.run(20);
    bench.tamper = [](std::size_t, Readings& readings) { readings[Sensor::leak] = Reading::of(1); };
    // The valve obeys a dead time late.
    bench.run(7);
    const double flow = bench.flow();
    CHECK(flow < 12);
    scenario.settings.racks[0].lead = 70s;
    cooling::Controller reloaded{scenario.settings, bench.now()};
    reloaded.take_over(bench.controller(), {}, bench.now());
    bench.controller() = reloaded;
    bench.set_load(0, job);
    bench.run(200);
    CHECK(bench.flow() == Approx(flow));
}

TEST_CASE("Calibration measures the response at any load, within the limit") {
    const auto calibrated = [](double dead_s, double sensor_lag_s, Watts load) {
        sim::Scenario scenario = reference();
        scenario.plants[0].actuator.dead_time = Seconds{dead_s};
        scenario.plants[0].sensor_lag = Seconds{sensor_lag_s};
        Bench bench{scenario};
        bench.set_load(0, load);
        bench.run(1200);
        REQUIRE(bench.rack().start_calibration(bench.now()) == std::nullopt);
        CHECK(bench.run(600) < 33);
        INFO(bench.rack().calibration()->reason());
        REQUIRE(bench.rack().calibration()->state() == State::done);
        return bench.rack().tuning();
    };
    const Watts load{GENERATE(4800.0, 20'000.0, 33'600.0)};
    CAPTURE(load.value);
    const cooling::Tuning quick = calibrated(2, 10, load);
    const cooling::Tuning slow = calibrated(17, 30, load);
    CHECK((slow.dead_time - quick.dead_time).count() == Approx(17).margin(7));
    CHECK(slow.lag > quick.lag + 8s);
    CHECK(slow.lead > quick.lead + 8s);
    CHECK(slow.gains.reset > quick.gains.reset + 20s);
    CHECK(quick.lead.count() == Approx(62).margin(8));
}

TEST_CASE("A calibrated rack allows for a valve that is slower to answer than it was told") {
    sim::Scenario scenario = reference();
    scenario.plants[0].actuator.dead_time = 15s;
    scenario.jobs[0].notice = 0s;
    scenario.jobs[0].hold = true;
    CHECK(sim::run(scenario, {}).peak.value > 33);
    scenario.calibrate = true;
    CHECK(sim::run(scenario, {}).peak.value < 33);
}

TEST_CASE("Calibration gives way, and stores nothing from a spoilt test") {
    Bench bench;
    REQUIRE(bench.rack().start_calibration(bench.now()) == std::nullopt);
    bench.run(160);
    SECTION("to a job") {
        bench.post({.id = "a", .rack = job});
        CHECK(bench.target() > 49);
    }
    SECTION("to heat that nobody announced") { bench.set_load(0, job); }
    SECTION("to an alarm") {
        bench.tamper = [](std::size_t, Readings& readings) { readings[Sensor::supply].quality = Quality::lost; };
    }
    bench.run(400);
    CHECK(bench.rack().calibration()->state() == State::failed);
    CHECK_FALSE(bench.rack().estimator().measured_tuning());
}

TEST_CASE("Calibration fails on a valve that does not move") {
    Bench bench;
    bench.plant(0).set_stuck(true);
    CHECK(bench.calibrate() == 0);
    CHECK_THAT(bench.rack().calibration()->reason(), ContainsSubstring("check the valve"));
}

TEST_CASE("Steady running proposes the plant's real curve") {
    sim::Scenario scenario = metered();
    scenario.plants[0].ua_w_per_k = 3800;
    Bench bench{scenario};
    CHECK(bench.rack().estimator().proposed_curve().empty());
    bench.set_load(0, job);
    bench.run(3600);
    const double real = bench.plant(0).flow_to_hold(job, Celsius{31.1}, LitresPerMinute{3}).value / 33.6;
    REQUIRE(real < 1.35);
    REQUIRE(bench.rack().estimator().proposed_curve().size() == 1);
    CHECK(bench.rack().estimator().proposed_curve()[0].lpm_per_kw == Approx(real).epsilon(0.03));
}

TEST_CASE("Drift raises an alarm, lowers capacity and survives a restart") {
    sim::Scenario scenario = reference();
    // With no flow meter, a weak pump looks like fouling: it takes more opening to carry the same heat.
    scenario.plants[0].flow_meter = GENERATE(true, false);
    scenario.plants[0].power_meter = !scenario.plants[0].flow_meter;
    Bench bench{scenario};
    bench.set_load(0, Watts{25'000});
    bench.run(2 * 3600);
    CHECK_FALSE(bench.alarm("drift"));
    const Watts healthy = bench.status().capacity;
    bench.plant(0).set_pressure(0.7);
    bench.run(3 * 3600);
    CHECK(bench.alarm("drift"));
    CHECK(bench.status().capacity < healthy * 0.88);

    Bench restarted{scenario};
    restarted.rack().restore(bench.rack().findings());
    restarted.run(1);
    CHECK(restarted.alarm("drift"));
}

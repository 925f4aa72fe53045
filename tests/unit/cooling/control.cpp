#include "bench.hpp"

using namespace precool;
using namespace precool::test;
using namespace std::chrono_literals;

TEST_CASE("The worked example aims at 50 l/min from 60 s ahead") {
    Bench bench;
    const auto answer = bench.post({.id = "a", .start_in = 90s, .rack = job});
    CHECK(answer.fits);
    CHECK(answer.target_flow.value == Approx(50.4).margin(0.8));
    CHECK(bench.status().load == job);
    bench.run(30);
    CHECK(bench.target() < 5);
    bench.run(1);
    CHECK(bench.target() == Approx(50.4).margin(0.8));
}

TEST_CASE("The target follows the curve at the present supply temperature") {
    const auto [supply, lpm] =
        GENERATE(table<double, double>({{16, 16}, {20, 16}, {22, 23}, {24, 30}, {25, 38.4}, {32, 63}}));
    sim::Scenario scenario = sim::worked_example();
    scenario.plants[0].supply = Celsius{supply};
    CHECK(Bench{scenario}.post({.id = "a", .rack = Watts{20'000}}).target_flow.value == Approx(lpm).margin(0.1));
}

TEST_CASE("Capacity is near the plant's own, and not above it") {
    sim::Scenario scenario = sim::worked_example();
    scenario.plants[0].supply = Celsius{GENERATE(20.0, 22.0, 24.0, 26.0)};
    Bench bench{scenario};
    const Watts capacity = bench.status().capacity;
    CHECK(bench.plant(0).steady_outlet(capacity, LitresPerMinute{63}) <= Celsius{33});
    CHECK(bench.plant(0).steady_outlet(capacity * 1.15, LitresPerMinute{63}) > Celsius{33});
    CHECK(bench.status().load == idle);
}

TEST_CASE("A load beyond capacity gets full flow and the time to reach it") {
    sim::Scenario scenario = reference();
    const bool rated = GENERATE(false, true);
    if (rated) scenario.settings.racks[0].rating = Watts{20'000};
    Bench bench{scenario};
    const auto answer = bench.post({.id = "a", .rack = Watts{rated ? 21'000.0 : 80'000.0}});
    CHECK_FALSE(answer.fits);
    CHECK(answer.target_flow.value == 63);
    CHECK(answer.ready_in.count() == Approx(64).margin(2));
    CHECK(bench.status().load >= bench.status().capacity);
    bench.run(66);
    CHECK(bench.flow() == Approx(63));
    CHECK(bench.post({.id = "a", .rack = Watts{80'000}}).ready_in == 0s);
}

TEST_CASE("Totals never add") {
    Bench bench;
    SECTION("the largest rack figure counts, until it is withdrawn") {
        bench.post({.id = "a", .rack = job});
        CHECK(bench.post({.id = "b", .rack = Watts{20'000}}).target_flow.value > 49);
        bench.controller().withdraw({}, "a", bench.now());
        CHECK(bench.status().load.value == 20'000);
    }
    SECTION("servers sum, each at its largest, with the unnamed ones idle") {
        bench.post({.id = "a", .nodes = {{"gpu01", Watts{4200}}, {"gpu02", Watts{2000}}}});
        bench.post({.id = "b", .nodes = {{"gpu02", Watts{3000}}}});
        CHECK(bench.status().load.value == Approx(4200 + 3000 + 6 * 600));
    }
    SECTION("all of idle is added where the number of servers is unknown") {
        sim::Scenario scenario = reference();
        scenario.settings.racks[0].servers.reset();
        Bench unknown{scenario};
        unknown.post({.id = "a", .nodes = {{"gpu01", Watts{4200}}}});
        CHECK(unknown.status().load.value == 9000);
    }
    SECTION("the same id replaces its request") {
        bench.post({.id = "a", .rack = job});
        bench.post({.id = "a", .rack = Watts{10'000}});
        CHECK(bench.status().load.value == 10'000);
    }
}

TEST_CASE("A start that never comes reverts") {
    Bench bench;
    bench.post({.id = "a", .start_in = 90s, .rack = job});
    bench.run(390);
    CHECK(bench.flow() > 48);
    CHECK(bench.run(400) < 32);
    CHECK(bench.rack().requests(0).size() == 0);
    CHECK(bench.flow() < 5);
}

TEST_CASE("A start that keeps slipping holds the flow up for revert_after_s, until the job is really there") {
    Bench bench;
    const Seconds slipped_to{GENERATE(30, 90)};
    bench.post({.id = "a", .start_in = 30s, .rack = job});
    for (int time = 10; time <= 600; time += 10) {
        bench.run(10);
        bench.post({.id = "a", .start_in = slipped_to, .rack = job});
        CHECK((bench.target() > 49) == (time < 300));
    }
    CHECK(bench.post({.id = "a", .rack = job}).ready_in > 0s);
    CHECK(bench.target() > 49);
}

TEST_CASE("A start that moves far off lets the flow go, and raises it again in time") {
    Bench bench;
    bench.post({.id = "a", .start_in = 30s, .rack = job});
    bench.run(60);
    bench.post({.id = "a", .start_in = 1000s, .rack = job});
    bench.run(900);
    CHECK(bench.flow() < 5);
    bench.run(45);
    CHECK(bench.target() > 49);
}

TEST_CASE("ready_in_s is enough, and little more than enough") {
    const double stroke = GENERATE(30, 60, 90, 150);
    const Watts load{GENERATE(12'000.0, 20'000.0, 33'600.0, 45'000.0)};
    CAPTURE(stroke, load.value);
    const auto peak_after = [&](int wait_s) {
        Bench bench{with_stroke(stroke)};
        bench.post({.id = "a", .rack = load});
        bench.run(wait_s);
        bench.set_load(0, load);
        bench.post({.id = "a", .rack = load, .started = true});
        return bench.run(280);
    };
    const auto wait_s = static_cast<int>(Bench{with_stroke(stroke)}.post({.id = "a", .rack = load}).ready_in.count());
    CHECK(peak_after(wait_s) < 33);
    const int too_short = wait_s - 4 - static_cast<int>(stroke / 10);
    if (too_short >= 0) CHECK(peak_after(too_short) > 33);
}

TEST_CASE("A rack that needs no wait says so at once") {
    SECTION("for a small load") { CHECK(Bench{}.post({.id = "a", .rack = Watts{7000}}).ready_in == 0s); }
    SECTION("with its valve already open") {
        sim::Scenario scenario = reference();
        scenario.settings.racks[0].min_flow = LitresPerMinute{60};
        CHECK(Bench{scenario}.post({.id = "a", .rack = job}).ready_in == 0s);
    }
    SECTION("straight after a job of the same size") {
        Bench bench;
        bench.set_load(0, job);
        bench.run(900);
        CHECK(bench.post({.id = "next", .rack = job}).ready_in == 0s);
    }
}

TEST_CASE("A standby keeps just the flow from which the job can start at once") {
    Bench bench{with_stroke(GENERATE(30, 90, 150))};
    const cooling::Request standby{.id = "s", .rack = job, .standby = true};
    const double flow = bench.post(standby).target_flow.value;
    CHECK(flow < 20);
    CHECK(bench.status().load == idle);
    bench.run(200);
    for (int poll = 0; poll < 100; ++poll) {
        bench.run(3);
        REQUIRE(bench.post(standby).ready_in == 0s);
    }
    CHECK(bench.flow() == Approx(flow).epsilon(0.07));
    CHECK(bench.post({.id = "a", .rack = job, .started = true}).ready_in == 0s);
    bench.set_load(0, job);
    CHECK(bench.run(280) < 33);
}

TEST_CASE("Hand-over waits for the heat, and makes no bump") {
    sim::Scenario scenario = reference();
    if (GENERATE(false, true)) {
        scenario.plants[0].server_lag = 40s;
        scenario.plants[0].slow_share = 0.3;
    }
    scenario.jobs[0].hold = GENERATE(false, true);
    if (scenario.jobs[0].hold) scenario.jobs[0].notice = 0s;
    const sim::Outcome outcome = sim::run(scenario, {}, sim::Record::samples);
    for (const sim::Sample& sample : std::span{outcome.samples[0]}.subspan(260)) REQUIRE(sample.outlet.value < 31.7);
    CHECK(outcome.samples[0].back().outlet.value == Approx(31.1).margin(0.3));
}

TEST_CASE("A job that draws less than announced comes down to the flow that would hold the limit") {
    sim::Scenario scenario = reference();
    scenario.jobs[0].announced = job;
    scenario.jobs[0].load = Watts{GENERATE(5000.0, 22'000.0)};
    CHECK(sim::run(scenario, {}, sim::Record::samples).samples[0].back().flow.value == Approx(36.5).margin(1.5));
}

TEST_CASE("Pauses to idle stay below the limit") {
    sim::Scenario scenario = with_stroke(GENERATE(30, 90, 150));
    scenario.duration = 1800s;
    scenario.plants[0].power_meter = GENERATE(false, true);
    scenario.jobs[0].pauses = {{.after = 400s, .length = Seconds{GENERATE(10, 20, 40, 60, 120, 300, 600)}}};
    CHECK(sim::run(scenario, {}).peak.value < 33);
}

TEST_CASE("No request takes the flow below what the outlet needs") {
    Bench bench;
    bench.set_load(0, job);
    bench.run(900);
    bench.post({.id = "wrong", .rack = Watts{0}, .started = true});
    CHECK(bench.run(250) < 31.5);
    bench.controller().withdraw({}, "wrong", bench.now());
    CHECK(bench.run(250) < 31.5);
}

TEST_CASE("The loop does not wind up at either stop") {
    Bench bench;
    bench.set_load(0, Watts{60'000});
    bench.run(3600);
    bench.set_load(0, Watts{15'000});
    bench.run(60);
    CHECK(bench.run(400) < 32);
    CHECK(bench.plant(0).outlet().value == Approx(31.1).margin(0.4));

    bench.set_load(0, Watts{0});
    bench.run(3600);
    bench.set_load(0, Watts{7000});
    CHECK(bench.run(600) < 33);
}

TEST_CASE("A flow meter corrects a valve that passes less than its characteristic says") {
    sim::Scenario scenario = reference();
    scenario.plants[0].flow_meter = true;
    Bench bench{scenario};
    bench.plant(0).set_pressure(0.85);
    bench.post({.id = "a", .rack = job});
    bench.run(200);
    CHECK(bench.flow() == Approx(50.4).epsilon(0.05));
    CHECK(bench.rack().alarms().empty());
}

TEST_CASE("A power meter alone opens the valve at full speed, and with a standing flow holds the limit") {
    sim::Scenario scenario = reference();
    scenario.plants[0].power_meter = true;
    Bench fastest{scenario};
    fastest.set_load(0, job);
    fastest.run(5);
    fastest.post({.id = "as soon as the meter knows", .rack = Watts{1e6}});
    CHECK(sim::run(scenario, {.hears_scheduler = false}).peak.value == Approx(fastest.run(200)).margin(0.1));

    scenario.settings.racks[0].standing_flow = LitresPerMinute{16};
    CHECK(sim::run(scenario, {.hears_scheduler = false}).peak.value < 33);
}

TEST_CASE("A scheduler that falls silent raises the standing flow until it is heard again") {
    Bench bench;
    for (int second = 0; second < 700; ++second) bench.advance();
    CHECK(bench.alarm("scheduler-silent"));
    CHECK(bench.flow() == Approx(14).margin(1.5));
    bench.run(400);
    CHECK_FALSE(bench.alarm("scheduler-silent"));
    CHECK(bench.flow() < 5);
}

TEST_CASE("Advising a door's own loop holds the limit; observing changes nothing and holds no job") {
    sim::Scenario scenario = reference();
    scenario.jobs[0].hold = true;
    scenario.settings.mode = cooling::Mode::advise;
    CHECK(sim::run(scenario, {}).peak.value < 33);
    scenario.jobs[0].notice = 0s;
    CHECK(sim::run(scenario, {}).peak.value < 33);

    scenario.settings.mode = cooling::Mode::observe;
    const sim::Outcome observed = sim::run(scenario, {});
    CHECK(observed.held == 0s);
    CHECK(observed.peak.value > 41);
}

TEST_CASE("A pump slows no faster than its closing time, and never below its least speed") {
    sim::Scenario scenario = reference();
    scenario.plants[0].actuator = scenario.settings.racks[0].actuator = {
        .stroke = 5s, .closing = 50s, .characteristic = cooling::Characteristic::linear, .least_opening = 0.2};
    Bench bench{scenario};
    bench.post({.id = "a", .rack = Watts{1e6}});
    bench.run(60);
    bench.controller().withdraw({}, "a", bench.now());
    for (int second = 0; second < 300; ++second) {
        const double before = bench.rack().output().opening;
        bench.run(1);
        REQUIRE(bench.rack().output().opening >= std::max(0.2, before - 0.0201));
    }
    CHECK(bench.rack().output().opening == Approx(0.2));
}

TEST_CASE("The racks of an in-row cooler add up") {
    sim::Scenario scenario = reference();
    scenario.settings.racks[0].cools = {"a", "b"};
    Bench bench{scenario};
    cooling::Controller& controller = bench.controller();
    const cooling::RackIndex a = controller.find("a").value();
    const cooling::RackIndex b = controller.find("b").value();
    controller.request(a, {.id = "1", .rack = Watts{10'000}}, bench.now());
    CHECK(controller.status(b).load.value == 2400);
    CHECK(controller.request(b, {.id = "1", .rack = Watts{20'000}}, bench.now()).target_flow.value ==
          Approx(45).margin(1));
    CHECK(controller.status(a).load.value == 10'000);
    CHECK(controller.status(a).capacity.value == Approx(Bench{}.status().capacity.value / 2));
}

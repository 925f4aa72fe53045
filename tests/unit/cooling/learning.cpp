#include "bench.hpp"
#include "cooling/serving.hpp"
#include "support/dice.hpp"
#include "support/unknown_plants.hpp"

#include <utility>

using namespace precool;
using namespace precool::test;
using namespace std::chrono_literals;
using cooling::Reading;
using cooling::Sensor;

namespace {

constexpr Watts plate_job{80'000};

/// This is examples/scenarios/cold-plate.toml, with a power meter and no job.
sim::Scenario plates() {
    const cooling::RackSettings rack{.name = "r1",
                                     .kind = cooling::Kind::cold_plate,
                                     .setpoint = Celsius{42},
                                     .limit = Celsius{45},
                                     .idle = Watts{12'000},
                                     .design = plate_job,
                                     .min_flow = LitresPerMinute{12},
                                     .max_flow = LitresPerMinute{150},
                                     .curve = {{Celsius{27}, 0.96}, {Celsius{32}, 1.44}},
                                     .response = {.heat_lag = 8s, .sensor_lag = 8s, .coolant_lag = 12s}};
    sim::Scenario scenario{.settings = {.racks = {rack}}, .plants = {sim::plant_for(rack)}};
    scenario.plants[0].noise_k = 0.05;
    scenario.plants[0].backlash = 0.005;
    scenario.plants[0].power_meter = true;
    return scenario;
}

double found(Bench& bench, std::string_view key) {
    const std::vector<cooling::Comparison> all = bench.rack().estimator().comparisons();
    return std::ranges::find(all, key, &cooling::Comparison::key)->found.value();
}

} // namespace

TEST_CASE("A slow valve, light servers and a pipe are found from jobs alone, and the slow valve is named") {
    sim::Scenario scenario = plates();
    sim::PlantSettings& plant = scenario.plants[0];
    plant.actuator.stroke = 150s;
    plant.actuator.authority = 0.5;
    plant.server_lag = 3s;
    plant.pipe_l = 20;
    plant.flow_meter = plant.position_sensor = GENERATE(true, false);
    Bench bench{scenario};
    run_job(bench, plate_job);
    for (int count = 0; count < 4; ++count) CHECK(run_job(bench, plate_job).peak < 45);
    CHECK(found(bench, "stroke_s") == Approx(150).epsilon(0.15));
    CHECK(found(bench, "authority") == Approx(0.5).margin(0.15));
    CHECK(found(bench, "heat_lag_s") == Approx(3).margin(2));
    CHECK(found(bench, "pipe_l") == Approx(20).epsilon(0.3));
    CHECK(bench.rack().alarms() == std::vector<std::string>{"mismatch-stroke_s"});

    SECTION("what was found survives a restart, and correcting the key clears the alarm and keeps the rest") {
        scenario.settings.racks[0].actuator.stroke = 150s;
        Bench restarted{scenario};
        restarted.rack().restore(bench.rack().findings());
        CHECK(run_job(restarted, plate_job).peak < 45);
        CHECK(restarted.rack().alarms().empty());
        CHECK(found(restarted, "pipe_l") == Approx(20).epsilon(0.3));
    }
    SECTION("a rack that may not learn ignores what was found, and overheats") {
        scenario.settings.racks[0].learns = false;
        Bench stubborn{scenario};
        stubborn.rack().restore(bench.rack().findings());
        CHECK(run_job(stubborn, plate_job).peak > 45);
        CHECK(stubborn.rack().estimator().fits() == 0);
    }
}

TEST_CASE("Heavy servers shorten the hold") {
    sim::Scenario scenario = reference();
    scenario.plants[0].server_lag = scenario.plants[0].fan_lag = 50s;
    scenario.plants[0].power_meter = GENERATE(true, false);
    Bench bench{scenario};
    const int first_hold_s = run_job(bench, job).hold_s;
    Start last;
    for (int count = 0; count < 5; ++count) {
        last = run_job(bench, job);
        CHECK(last.peak < 33);
    }
    CHECK(last.hold_s < first_hold_s - 10);
}

TEST_CASE("A load that has just overheated the rack no longer fits") {
    sim::Scenario scenario = plates();
    for (cooling::CurvePoint& point : scenario.settings.racks[0].curve) point.lpm_per_kw *= 0.7;
    scenario.plants[0].power_meter = GENERATE(true, false);
    Bench bench{scenario};
    const Watts too_much{150'000};
    REQUIRE(bench.post({.id = "a", .rack = too_much}).fits);
    REQUIRE(run_job(bench, too_much).peak > 45);
    CHECK_FALSE(bench.post({.id = "a", .rack = too_much}).fits);
    const double truth_w = 150 * 69.5 * 13;
    CHECK(bench.status().capacity.value == Approx(truth_w * 0.95).margin(truth_w * 0.07));
}

TEST_CASE("Jobs that announce too little raise the next hold, and honest ones lower it again") {
    Bench bench{plates()};
    run_job(bench, plate_job, 0.6);
    for (int count = 0; count < 3; ++count) CHECK(run_job(bench, plate_job, 0.6).peak < 45);
    const int wary_s = run_job(bench, Watts{60'000}).hold_s;
    for (int count = 0; count < 12; ++count) run_job(bench, Watts{60'000});
    CHECK(run_job(bench, Watts{60'000}).hold_s < wary_s - 8);
}

TEST_CASE("Without a power meter, jobs that draw less than they announce never raise the capacity much") {
    Bench bench;
    const Watts stated = bench.status().capacity;
    for (int count = 0; count < 6; ++count) run_job(bench, job * 0.6, 1 / 0.6);
    CHECK(bench.rack().estimator().fits() > 0);
    CHECK(bench.status().capacity < stated * 1.05);
    CHECK(run_job(bench, job).peak < 33);
}

TEST_CASE("Without a power meter, starts that were cooled well ahead do not make the servers seem heavy") {
    sim::Scenario scenario = reference();
    scenario.plants[0].server_lag = scenario.plants[0].fan_lag = 30s;
    scenario.plants[0].pipe_l = 5;
    Bench bench{scenario};
    bench.post({.id = "a", .start_in = 120s, .rack = job});
    bench.run(120);
    bench.post({.id = "a", .rack = job, .started = true});
    bench.set_load(0, job * 0.85);
    bench.run(290);
    REQUIRE(bench.rack().model().learned);
    REQUIRE(found(bench, "heat_lag_s") > 20);
    CHECK(bench.rack().model().heat_lag <= 15s);
}

TEST_CASE("A valve that a flow meter shows to be bent makes the first job wait longer") {
    sim::Scenario scenario = reference();
    scenario.settings.racks[0].actuator.characteristic = cooling::Characteristic::linear;
    scenario.plants[0].actuator.stroke = 110s;
    scenario.plants[0].server_lag = scenario.plants[0].fan_lag = 8s;
    scenario.plants[0].flow_meter = true;
    Bench bench{scenario};
    bench.run(1200);
    CHECK(run_job(bench, job).peak < 33);
}

TEST_CASE("Idle plates that a bent valve starves get flow, though no heat reaches their sensor") {
    // These sites have a long pipe, no flow meter, and a valve that is wrongly said to be linear.
    sim::UnknownSite site = unknown_site(sim::Family::cold_plates, GENERATE(10'109U, 10'898U, 10'924U));
    REQUIRE((site.sheet.linear && !site.plants[0].flow_meter));
    site.jobs.resize(3);
    const sim::TrialResult result = fly(site, make_pilot, sim::Steady::skipped);
    CAPTURE(site.seed);
    CHECK(result.jobs[0].peak.value < 60);
    CHECK(result.jobs[1].peak.value < 45);
    CHECK(result.jobs[2].peak.value < 45);
}

TEST_CASE("A valve that really is linear idles on little water, at once or after its first jobs") {
    sim::Scenario scenario = plates();
    scenario.settings.racks[0].actuator.characteristic = scenario.plants[0].actuator.characteristic =
        cooling::Characteristic::linear;
    scenario.plants[0].power_meter = GENERATE(true, false);
    const bool long_pipe = GENERATE(false, true);
    scenario.plants[0].pipe_l = long_pipe ? 30 : 0;
    Bench bench{scenario};
    // A lost sensor opens the valve and chills the rack, as a start of the controller does.
    bench.tamper = [](std::size_t, cooling::Readings& r) { r[Sensor::outlet].quality = cooling::Quality::lost; };
    bench.run(200);
    bench.tamper = [](std::size_t, cooling::Readings&) {};
    bench.run(1500);
    CAPTURE(long_pipe, scenario.plants[0].power_meter);
    if (!long_pipe) CHECK(bench.flow() < 22);
    run_job(bench, plate_job);
    for (int count = 0; count < 3; ++count) CHECK(run_job(bench, plate_job).peak < 45);
    // Idling takes 17 l/min, and a valve that was still taken for bent would pass 61. Behind the pipe it closes slowly.
    CHECK(bench.flow() < (long_pipe ? 27 : 22));
    CHECK(found(bench, "rangeability") < 2);
    CHECK(bench.rack().alarms().empty());
}

TEST_CASE("Correcting the curve keeps the pipe and the capacity that were found") {
    sim::Scenario scenario = plates();
    scenario.plants[0].pipe_l = 20;
    const std::vector<cooling::CurvePoint> right = scenario.settings.racks[0].curve;
    for (cooling::CurvePoint& point : scenario.settings.racks[0].curve) point.lpm_per_kw *= 0.7;
    Bench bench{scenario};
    for (int count = 0; count < 4; ++count) run_job(bench, plate_job);
    REQUIRE(bench.alarm("mismatch-curve"));
    scenario.settings.racks[0].curve = right;
    Bench restarted{scenario};
    restarted.rack().restore(bench.rack().findings());
    restarted.run(1);
    CHECK(restarted.rack().alarms().empty());
    CHECK(found(restarted, "pipe_l") == Approx(found(bench, "pipe_l")).epsilon(0.01));
    CHECK(restarted.status().capacity.value == Approx(bench.status().capacity.value).epsilon(0.02));

    SECTION("but a key that moves away from what was found starts again") {
        scenario.settings.racks[0].actuator.stroke = 40s;
        Bench refitted{scenario};
        refitted.rack().restore(bench.rack().findings());
        CHECK(found(refitted, "stroke_s") == Approx(40));
    }
}

TEST_CASE("A metered job leaves the pre-cool state once") {
    Bench bench{plates()};
    int ends = 0;
    bool precooling = false;
    bench.tamper = [&](std::size_t, cooling::Readings&) {
        const bool before = std::exchange(precooling, bench.rack().output().reason == cooling::Reason::precool);
        ends += before && !precooling ? 1 : 0;
    };
    for (int count = 0; count < 6; ++count) run_job(bench, plate_job);
    CHECK(ends == 6);
}

TEST_CASE("A settled belief outlasts long rests, and one job under a fault that raises no alarm") {
    sim::Scenario scenario = plates();
    scenario.plants[0].actuator.stroke = 140s;
    Bench bench{scenario};
    for (int count = 0; count < 2; ++count) run_job(bench, Watts{60'000});
    bench.plant(0).set_stuck(true);
    REQUIRE(run_job(bench, Watts{30'000}).peak > 50);
    CHECK(bench.rack().model().margin > 1.2);
    // With no position sensor and no flow meter, the freed valve is where we reckon it only after a stroke.
    bench.plant(0).set_stuck(false);
    bench.run(140);
    for (int count = 0; count < 26; ++count) {
        CAPTURE(count);
        CHECK(run_job(bench, Watts{62'000 + 700.0 * count}).peak < 45);
        CHECK(found(bench, "stroke_s") == Approx(140).epsilon(0.15));
        if (count >= 10) CHECK(bench.rack().model().margin < 1.05);
    }
}

TEST_CASE("Nothing is learned while a sensor is in doubt or the rack leaks") {
    Bench bench{plates()};
    const Sensor sensor = GENERATE(Sensor::supply, Sensor::leak);
    int cycle = 0;
    bench.tamper = [&](std::size_t, cooling::Readings& readings) {
        readings[Sensor::leak] = Reading::of(0);
        if (++cycle % 100 == 0) readings[sensor] = Reading::of(850);
    };
    run_job(bench, plate_job);
    CHECK(bench.rack().estimator().fits() == 0);
}

TEST_CASE("Eight servers that arrive one by one are held as long as their heat together needs") {
    const int spacing_s = GENERATE(1, 3, 5, 8, 12, 20);
    Bench bench;
    const auto load_of = [](int servers) { return idle + (job - idle) * servers / 8; };
    int started = 0;
    double peak = 0;
    for (int second = 0; second < 280; ++second) {
        for (int server = started; server < 8 && server * spacing_s <= second; ++server) {
            cooling::Request request{.id = std::to_string(server), .rack = load_of(server + 1)};
            request.started = bench.post(request).ready_in == 0s && server == started;
            if (!request.started) continue;
            bench.post(request);
            bench.set_load(0, load_of(++started));
            CHECK(second - server * spacing_s <= 60);
        }
        peak = std::max(peak, bench.run(1));
    }
    CAPTURE(spacing_s);
    CHECK(started == 8);
    CHECK(peak < 33);
}

TEST_CASE("A job that climbs the offered ramp stays within the limit") {
    Bench bench{with_stroke(GENERATE(30, 90, 150))};
    const cooling::Answer answer = bench.post({.id = "a", .rack = job});
    REQUIRE(answer.ramp.size() >= 2);
    CHECK(answer.ramp.front().in == 0s);
    CHECK(answer.ramp.front().rack > idle * 1.5);
    CHECK(answer.ramp.back().rack.value == Approx(job.value));
    CHECK(answer.ramp.back().in < answer.ready_in * 1.3 + 5s);
    auto next = answer.ramp.begin();
    for (int second = 0; second < 280; ++second) {
        for (; next != answer.ramp.end() && next->in.count() <= second; ++next) bench.set_load(0, next->rack);
        REQUIRE(bench.run(1) < 33);
    }
    CHECK(bench.post({.id = "a", .rack = job}).ramp.empty());
}

TEST_CASE("A valve that hunts is calmed, even with no job to learn from") {
    sim::Scenario scenario = plates();
    scenario.plants[0].power_meter = GENERATE(true, false);
    SECTION("behind a long pipe") { scenario.plants[0].pipe_l = 30; }
    SECTION("with the wrong characteristic") {
        scenario.settings.racks[0].actuator.characteristic = cooling::Characteristic::linear;
    }
    const Watts load{GENERATE(12'000.0, 24'000.0, 50'000.0, 80'000.0)};
    CAPTURE(load.value, scenario.plants[0].power_meter);
    const sim::Steadiness steady = sim::steadiness(scenario, load, 2h);
    CHECK(steady.swing_k < 0.5);
    CHECK(steady.strokes_per_hour < 2);
}

TEST_CASE("Small jobs that come and go are not taken for hunting") {
    Bench bench;
    for (int turn = 0; turn < 60; ++turn) {
        const Watts load{turn % 2 == 0 ? 30'000.0 : 31'600.0};
        bench.post({.id = "a", .rack = load, .started = true});
        bench.set_load(0, load);
        bench.run(60);
    }
    CHECK(bench.rack().findings().lessons.back_off == 1);
}

TEST_CASE("A valve that has hunted holds no small job") {
    Bench bench;
    bench.rack().restore(cooling::Findings{.lessons = {.back_off = 2}});
    for (int step = 0; step < 50; ++step) {
        const Watts load{5000.0 + 500 * step};
        REQUIRE(bench.post({.id = "b", .rack = load}).ready_in == 0s);
        bench.post({.id = "a", .rack = load, .started = true});
        bench.set_load(0, load);
        bench.run(100);
    }
}

TEST_CASE("Racks on a sluggish CDU learn to start earlier, and call no droop a drift") {
    sim::Scenario scenario = plates();
    scenario.plants[0].flow_meter = true;
    scenario.settings.racks.resize(4, scenario.settings.racks[0]);
    scenario.plants.resize(4, scenario.plants[0]);
    scenario.settings.loops = {{.name = "cdu", .racks = {0, 1, 2, 3}}};
    for (std::size_t rack = 1; rack < 4; ++rack) scenario.settings.racks[rack].name += std::to_string(rack);
    Bench alone{scenario};
    Bench bench{scenario};
    bench.add_cdu(0, {.losses = 3, .pump_reset = 120s, .band_k = 3.5, .design = plate_job * 4});
    bench.tamper = [&](std::size_t, cooling::Readings&) {
        if (bench.rack().sensors().has(cooling::Alarm::drift)) FAIL("drift");
    };
    Start last;
    Start last_alone;
    for (int count = 0; count < 4; ++count) {
        last = run_job(bench, plate_job);
        last_alone = run_job(alone, plate_job);
        if (count > 0) CHECK(last.peak < 45);
    }
    CHECK(last.hold_s > last_alone.hold_s + 5);
    CHECK(report_of(bench.controller(), {}, bench.now()).lead >
          report_of(alone.controller(), {}, alone.now()).lead + 5s);
    CHECK(bench.status().capacity > alone.status().capacity * 0.92);
}

TEST_CASE("Random plants that differ from their data sheets stay within the limit from the second job on") {
    int jobs = 0;
    int over = 0;
    for (std::uint64_t seed = 1; seed <= 12; ++seed) {
        const sim::UnknownSite site = unknown_site(seed % 2 == 0 ? sim::Family::doors : sim::Family::cold_plates, seed);
        const sim::TrialResult result = fly(site, make_pilot, sim::Steady::measured);
        CAPTURE(seed);
        for (const sim::JobResult& one : std::span{result.jobs}.subspan(1)) {
            ++jobs;
            over += one.peak.value > site.sheet.limit_c ? 1 : 0;
        }
        CHECK(result.jobs.back().most_capacity_ratio < 1.05);
        CHECK(result.swing_k < 0.5);
    }
    CHECK(over <= jobs / 100);
}

TEST_CASE("Cold plates that hunt while they idle are calmed before their first job") {
    int within = 0;
    for (std::uint64_t seed = 1; seed <= 60; ++seed) {
        sim::UnknownSite site = unknown_site(sim::Family::cold_plates, seed);
        site.jobs.resize(1);
        within += fly(site, make_pilot, sim::Steady::skipped).jobs[0].peak.value <= site.sheet.limit_c ? 1 : 0;
    }
    CHECK(within >= 45);
}

TEST_CASE("A load that wanders where no request shows it is not taken for hunting") {
    Bench bench;
    lab::Dice dice{1};
    for (int turn = 0; turn < 600; ++turn) {
        bench.set_load(0, Watts{dice.from(20, 26) * 1000.0});
        bench.run(dice.from(30, 400));
    }
    CHECK(bench.rack().findings().lessons.back_off == 1);
}

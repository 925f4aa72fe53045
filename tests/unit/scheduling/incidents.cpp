#include "scheduling/incidents.hpp"

#include "capped.hpp"
#include "catch.hpp"
#include "support/rig.hpp"

#include <fmt/ranges.h>

using namespace precool;
using namespace precool::lab;
using namespace std::chrono_literals;

namespace {

using Lines = std::vector<std::string>;

std::vector<Incident> incidents_in(Rig& rig) {
    const Coordinator& daemon = *rig.world.daemon();
    return incidents_of(daemon.site(), daemon.budgets(), daemon.faults(), daemon.ledger(), rig.now);
}

Lines headlines(Rig& rig) {
    Lines lines;
    for (const Incident& it : incidents_in(rig))
        lines.push_back(
            fmt::format("{} at {} [{}]: {}", it.name(), it.place, fmt::join(it.racks, " "), fmt::join(it.faults, " ")));
    return lines;
}

Lines texts_of(const Rig& rig, Event::Kind kind, JobId job = 0) {
    Lines texts;
    for (const Event& event : rig.events)
        if (event.kind == kind && event.job == job) texts.push_back(event.text);
    return texts;
}

JobId start_on(Rig& rig, NodeId node, double run_s = 3000) {
    sim::JobRecord record = job_of(1, 8, run_s, 3600);
    record.job.shape.required = {node};
    const JobId job = rig.submit(record);
    REQUIRE(rig.starts_within(job, 120s));
    rig.run(5s);
    return job;
}

/// The first rack has this outlet, under a limit of 33 °C.
struct Outlet {
    explicit Outlet(Rig& owner, bool keeps_total = true) : rig{&owner} {
        owner.controllers.amend = [this, keeps_total](protocol::RackReport& report) {
            if (report.name != "r0") return;
            report.outlet = now;
            report.limit = Celsius{33};
            if (keeps_total) report.over_limit = total;
        };
    }

    void stay_at(double celsius, int seconds) {
        now = Celsius{celsius};
        for (int i = 0; i < seconds; ++i) {
            total += Seconds{celsius > 33 ? 1 : 0};
            rig->run(1s);
        }
    }

    Rig* rig;
    Celsius now{30};
    Seconds total{500};
};

} // namespace

TEST_CASE("An overheating is recorded once, with its peak and length, though it wavers and the daemon restarts") {
    Rig rig{{}};
    Outlet outlet{rig, GENERATE(true, false)};
    rig.start();
    rig.run(20s);
    outlet.stay_at(34, 40);
    outlet.stay_at(32.9, 15);
    outlet.stay_at(36.2, 20);
    rig.controllers.racks[1].alarms = {"drift"}; // This is news, which is stored at once.
    outlet.stay_at(34, 6);
    rig.start();
    outlet.stay_at(34, 34);
    CHECK(rig.count(Event::Kind::over_limit) == 0);
    CHECK(rig.world.daemon()->faults().unrecorded_time_over().count() == Approx(100).margin(8));
    outlet.stay_at(31, 60);

    REQUIRE(rig.count(Event::Kind::over_limit) == 1);
    const Event& event = *std::ranges::find(rig.events, Event::Kind::over_limit, &Event::kind);
    CHECK(event.value == Approx(100).margin(8));
    CHECK(event.text == fmt::format("an overheating has ended: the outlet was over its limit of 33.0 °C for {:.0f} s, "
                                    "with a peak of 36.2 °C",
                                    event.value));
    CHECK(rig.world.daemon()->faults().unrecorded_time_over() == 0s);
}

TEST_CASE("Just the jobs that ran through an overheating are told of it") {
    Rig rig{{}};
    rig.controllers.racks[0].capacity = Watts{20'000};
    Outlet outlet{rig};
    rig.start();
    rig.run(40s);
    const JobId before = start_on(rig, 0, 1);
    const JobId throughout = start_on(rig, 1);
    const JobId elsewhere = start_on(rig, 4);
    const JobId ends_midway = start_on(rig, 2, 40);
    outlet.stay_at(35, 80);
    CHECK_THAT(rig.why(throughout),
               ContainsSubstring("Rack r0 is overheating") && ContainsSubstring("peak of 35.0 °C"));
    CHECK_THAT(rig.why(elsewhere), !ContainsSubstring("overheating"));
    outlet.stay_at(31, 10);
    const JobId after = start_on(rig, 3);
    REQUIRE(rig.count(Event::Kind::over_limit) == 0);
    outlet.stay_at(31, 60);

    CHECK(texts_of(rig, Event::Kind::exposed, throughout) ==
          Lines{"it ran through an overheating: the outlet was over its limit of 33.0 °C for 80 s, with a peak of "
                "35.0 °C"});
    CHECK(texts_of(rig, Event::Kind::exposed, ends_midway).size() == 1);
    for (const JobId spared : {before, elsewhere, after}) CHECK(texts_of(rig, Event::Kind::exposed, spared).empty());
}

TEST_CASE("A leak is one incident with its jobs, keeps its age over silence and a restart, and is told to a job once") {
    Rig rig{{}};
    rig.start();
    const JobId job = start_on(rig, 0);
    start_on(rig, 4);
    CHECK(headlines(rig).empty());
    for (const Lines& alarms : {Lines{"leak"}, Lines{}, Lines{"low-flow", "leak"}}) {
        rig.controllers.racks[0].alarms = alarms;
        rig.controllers.racks[0].capacity = Watts{0};
        rig.run(100s);
    }
    REQUIRE(headlines(rig) == Lines{"leak at rack r0 [0]: leak low-flow over-capacity"});
    CHECK(incidents_in(rig)[0].jobs == std::set{job});
    CHECK(texts_of(rig, Event::Kind::exposed, job) == Lines{"it ran while the rack had a leak"});
    CHECK_THAT(rig.why(job), ContainsSubstring("Rack r0 has had a leak for"));

    rig.world.weather.silent = {0};
    rig.run(50s);
    rig.start();
    rig.run(50s);
    REQUIRE(headlines(rig) == Lines{"leak at rack r0 [0]: leak low-flow over-capacity",
                                    "controller-silent at controller controller.example [0]: controller-silent"});
    CHECK(incidents_in(rig)[0].age.count() == Approx(200).margin(8));
    CHECK(incidents_in(rig)[1].age.count() == Approx(100).margin(8));
    CHECK(rig.world.daemon()->faults().last_report(0, rig.now)->age.count() == Approx(100).margin(8));
}

TEST_CASE("A dead controller is one incident, however many racks it has") {
    Rig rig{{.site = site_of(6, 2)}};
    const bool has_reported = GENERATE(true, false);
    if (has_reported) {
        rig.start();
        rig.run(10s);
    }
    rig.world.weather.silent = {0, 1, 2, 3, 4, 5};
    rig.start();
    rig.run(200s);
    CHECK(headlines(rig) == Lines{std::string{has_reported ? "controller-silent" : "never-reported"} +
                                  " at controller controller.example [0 1 2 3 4 5]: controller-silent"});
}

TEST_CASE("A loop's failed pump is one incident, which keeps its age when a rack goes on to overheat") {
    Rig rig{{.site = site_of(4, 2)}};
    auto& racks = rig.controllers.racks;
    racks[0].loop = racks[1].loop = racks[2].loop = "cdu1";
    rig.controllers.loops["cdu1"] = Watts{50'000};
    rig.start();
    racks[1].alarms = {"low-flow"};
    rig.run(10s);
    CHECK(headlines(rig) == Lines{"cooling-failed at rack r1 [1]: low-flow"});
    racks[0].alarms = racks[2].alarms = racks[3].alarms = {"low-flow"};
    rig.run(190s);
    racks[2].alarms = {"low-flow", "over-temperature"};
    rig.run(10s);
    REQUIRE(headlines(rig) == Lines{"overheating at loop cdu1 [0 1 2]: over-temperature low-flow",
                                    "cooling-failed at rack r3 [3]: low-flow"});
    CHECK(incidents_in(rig)[0].age.count() == Approx(210).margin(8));
}

TEST_CASE("An old warning does not age a new critical fault, and an alarm that we do not know is critical") {
    Rig rig{{}};
    rig.start();
    rig.controllers.racks[0].alarms = {"drift"};
    rig.run(300s);
    CHECK(headlines(rig) == Lines{"needs-service at rack r0 [0]: drift"});
    rig.controllers.racks[0].alarms = {"drift", "E17"};
    rig.run(10s);
    REQUIRE(headlines(rig) == Lines{"alarm at rack r0 [0]: E17 drift"});
    CHECK(is_critical(incidents_in(rig)[0].cause));
    CHECK(incidents_in(rig)[0].age <= 10s);
}

TEST_CASE("An overloaded feed is one incident, with just the jobs on its nodes") {
    Rig rig{{}};
    rig.site.feeds.push_back({.name = "a", .nodes = {0, 1, 4, 5}, .capacity = Watts{20'000}});
    rig.start();
    const JobId on_it = start_on(rig, 0);
    start_on(rig, 2);
    const Seconds time = rig.now.time_since_epoch();
    rig.world.daemon()->handle(
        Memory::Reduction{.name = "a", .capacity = Watts{4000}, .from = time, .until = time + 60s}, rig.now);
    rig.run(30s);
    REQUIRE(headlines(rig) == Lines{"over-capacity at budget a [0 1]: over-capacity"});
    CHECK(incidents_in(rig)[0].jobs == std::set{on_it});
    rig.run(60s);
    CHECK(headlines(rig).empty());
}

TEST_CASE("Caps that hold a rack are a warning, and caps that cannot are critical and list its jobs") {
    Rig rig{{.site = site_of(2, 2)}};
    rig.add_agents(std::vector(4, sim::Gpus{}), false);
    rig.start();
    const std::set jobs{start_on(rig, 0), start_on(rig, 1)};
    start_on(rig, 2);
    rig.controllers.racks[0].capacity = Watts{6000};
    rig.run(30s);
    REQUIRE(headlines(rig) == Lines{"capped at rack r0 [0]: capped over-capacity"});
    CHECK(!is_critical(incidents_in(rig)[0].cause));

    rig.controllers.racks[0].capacity = Watts{2000};
    rig.run(60s);
    REQUIRE(headlines(rig) == Lines{"caps-exhausted at rack r0 [0]: caps-exhausted over-capacity"});
    CHECK(is_critical(incidents_in(rig)[0].cause));
    CHECK(incidents_in(rig)[0].jobs == jobs);

    rig.controllers.racks[0].capacity = Watts{10'000};
    rig.run(300s);
    CHECK(headlines(rig).empty());
}

TEST_CASE("An incident of caps keeps its age over a restart, and ends if the new daemon needs no caps") {
    Capped rig;
    rig.run_on({0});
    rig.run_on({1});
    rig.lower(GENERATE(6000, 2000), 300s);
    const Lines before = headlines(rig);
    REQUIRE(before.size() == 1);
    const auto ages = [&] { return rig.world.daemon()->faults().of(0, rig.now); };
    const std::vector<Fault> earlier = ages();
    rig.start();
    for (int second = 0; second < 60; ++second) {
        rig.run(1s);
        REQUIRE(headlines(rig) == before);
    }
    for (std::size_t index = 0; index < earlier.size(); ++index)
        CHECK(ages().at(index).age.count() == Approx(earlier[index].age.count() + 60).margin(2));

    rig.controllers.racks[0].capacity = Watts{9000};
    rig.start();
    rig.run(60s);
    CHECK(headlines(rig).empty());
}

TEST_CASE("No job is named for suspending while it is held, since Slurm would then never launch it or not stop it") {
    Capped rig{{}, false, {.holds_on_nodes = GENERATE(false, true)}};
    const JobId running = rig.run_on({0});
    rig.controllers.lead = 100s;
    const JobId held = rig.run_on({1});
    rig.controllers.racks[0].alarms = {"leak"};
    rig.lower(0, 20s);
    REQUIRE_FALSE(rig.record(held).launched_at);
    CHECK(incidents_in(rig).at(0).jobs == std::set{running});
    REQUIRE(rig.floors.size() == 1);
    CHECK(rig.floors[0].jobs == std::vector{running});

    rig.run(200s);
    CHECK(incidents_in(rig).at(0).jobs == std::set{running, held});
    REQUIRE(rig.floors.size() == 2);
    CHECK(rig.floors[1].jobs == std::vector{running, held});
}

TEST_CASE("An overheating ends when the outlet stays just under its limit, though the controller keeps its alarm") {
    Rig rig{{}};
    Outlet outlet{rig};
    rig.start();
    rig.run(20s);
    outlet.stay_at(34, 20);
    REQUIRE(headlines(rig).size() == 1);
    outlet.stay_at(32.7, 1);
    rig.controllers.racks[0].alarms = {"over-temperature"};
    rig.run(40s);
    CHECK(headlines(rig).empty());
}

#include "capped.hpp"
#include "support/failures.hpp"

#include <algorithm>

using namespace precool;
using namespace precool::lab;
using namespace std::chrono_literals;

TEST_CASE("A rack is capped to a fallen capacity within seconds, and lifted slowly when that is back") {
    Capped rig;
    const JobId job = rig.run_on({0, 1});
    rig.run(100s);
    CHECK(rig.agents->capped().empty());
    rig.lower(6000, 2s);
    rig.stays_at(6000, 200s);
    CHECK_THAT(rig.why(job), Catch::Contains("capped for 20") && Catch::Contains("to 296 of 450 W each") &&
                                 Catch::Contains("rack r0 can carry only 6000 W"));
    rig.controllers.racks[0].capacity = Watts{9000};
    for (int second = 0; second < 30; ++second) {
        const double before = rig.limit(0);
        rig.run(1s);
        CHECK(rig.limit(0) - before <= 10);
    }
    CHECK(rig.agents->capped().empty());
    CHECK(rig.count(Event::Kind::capped) == 1);
    CHECK(rig.count(Event::Kind::uncapped) == 1);
    CHECK(rig.count(Event::Kind::floor) == 0);
}

TEST_CASE("A light job gives up what it does not use, and is not slowed") {
    Capped rig{{}, true};
    const JobId light = rig.run_on({0}, "light");
    rig.run_on({1});
    rig.lower(7000, 20s);
    // Both are still booked at their nameplate, but what they draw fits.
    CHECK(rig.agents->capped().empty());
    rig.lower(5000);
    rig.stays_at(5000, 200s);
    CHECK(rig.record(light).slowed == 0s);
    CHECK(rig.record(light).job.limit == 3001s);
}

TEST_CASE("A job has one cap in all its racks, and its neighbour there gets what that frees") {
    Capped rig;
    rig.run_on({0, 1, 2});
    rig.run_on({3});
    rig.controllers.racks[1].capacity = Watts{7000};
    rig.lower(5200, 10s);
    CHECK(rig.limit(2) == rig.limit(0));
    CHECK(rig.limit(0) == Approx(246).margin(2));
    CHECK(rig.limit(3) == 450);
}

TEST_CASE("A job of a lower priority is capped first") {
    Capped rig{{.least_draw = Watts{GENERATE(0.0, 160.0)}}};
    rig.site.caps.qos_priority["urgent"] = 1;
    rig.run_on({0}, "", "urgent");
    rig.run_on({1});
    rig.lower(6500);
    CHECK(rig.limit(0) == 450);
    rig.stays_at(6500, 10s);
    rig.lower(5000, 2s);
    CHECK(rig.limit(1) == 130);
    // Boards are feared to overshoot so low a limit, until two readings have shown what they draw there.
    for (int second = 0; second < 6; ++second, rig.run(1s)) CHECK(rig.drawn() == Approx(4800).margin(200));
    rig.stays_at(5000, 10s);
}

TEST_CASE("The loop closes on what is measured") {
    SECTION("a board that overshoots a low limit is made up for by the others") {
        Capped rig;
        rig.add_agents({{.least_draw = Watts{300}}, {}, {}, {}});
        rig.run_on({0});
        rig.run_on({1});
        rig.lower(5000, 40s);
        rig.stays_at(5000, 60s);
    }
    SECTION("load that only the meter shows is made room for") {
        Capped rig;
        rig.run_on({0, 1});
        rig.controllers.racks[0].foreign = Watts{2000};
        rig.run(5s);
        rig.stays_at(7000, 100s);
    }
    SECTION("a meter that sticks drives the caps nowhere") {
        Capped rig;
        rig.run_on({0, 1});
        rig.controllers.racks[0].stuck_meter = Watts{8400};
        rig.lower(6000);
        rig.stays_at(6000, 100s);
    }
    SECTION("a limit that another program resets, and a killed agent, cause no swing") {
        Capped rig;
        rig.run_on({0, 1});
        rig.lower(6000, 30s);
        rig.referee.excuse(rig.now);
        rig.agents->reset_limits(0);
        rig.run(3s);
        rig.stays_at(6000, 30s);
        rig.agents->kill(1);
        rig.stays_at(6000, 30s);
        rig.agents->start(1, rig.now);
        rig.stays_at(6000, 30s);
    }
}

TEST_CASE("Caps enforce loops, feeds and planned reductions too") {
    Capped rig;
    rig.add_feed("a", {1, 2}, Watts{9000});
    rig.controllers.racks[0].loop = rig.controllers.racks[1].loop = "cdu";
    rig.controllers.loops["cdu"] = Watts{18'000};
    rig.run_on({0, 1});
    rig.run_on({2, 3});
    SECTION("a loop") {
        rig.controllers.loops["cdu"] = Watts{12'000};
        rig.run(3s);
    }
    SECTION("a feed") {
        rig.feeds[0].allowed = Watts{6000};
        rig.run(3s);
    }
    SECTION("a reduction, from its first second") {
        rig.reduce("budget a", Watts{6000}, 60s, 600s);
        rig.run(50s);
        CHECK(rig.agents->capped().empty());
        rig.run(10s);
    }
    rig.stays_at(6000, 60s);
    CHECK(rig.drawn(1) == rig.drawn(0));
}

TEST_CASE("One doubtful sensor slows no cool rack") {
    Capped rig;
    auto& rack = rig.controllers.racks[0];
    rack.outlet = Celsius{31};
    rig.run_on({0, 1});
    rack.alarms = {"supply-lost"};
    rig.lower(6000, 100s);
    CHECK(rig.agents->capped().empty());
    SECTION("but two do") { rack.alarms.emplace_back("flow-lost"); }
    SECTION("and so does one beside any failure of the cooling") {
        rack.alarms.emplace_back(
            GENERATE("low-flow", "valve-stuck", "output-failed", "pump-stopped", "supply-not-following"));
    }
    SECTION("and so does one in a rack that gets hot") { rack.outlet = Celsius{33.1}; }
    rig.run(3s);
    CHECK(rig.drawn() <= 6000);
    // A rack that caps have cooled does not get its excuse back.
    rack.outlet = Celsius{31};
    rig.stays_at(6000, 60s);
}

TEST_CASE("Caps use the room that a cool outlet shows, but pass no figure of the site's") {
    Capped rig;
    auto& rack = rig.controllers.racks[0];
    // The rack carries 7,000 W with its outlet 0.3 K under the limit, and its controller makes that 5,000 W.
    double carried = 20'000;
    std::optional<Watts> ceiling{10'000};
    rig.controllers.amend = [&, heat = 0.0](protocol::RackReport& report) mutable {
        if (report.name != "r0") return;
        heat += (rig.drawn() - heat) / 30;
        report.supply = Celsius{23};
        if (rack.alarms.empty()) report.outlet = Celsius{23 + 9.7 * heat / carried};
        report.ceiling = ceiling;
    };
    const auto fail = [&] {
        rig.start();
        rig.run(5s);
        rig.run_on({0, 1});
        rig.run(100s);
        rig.referee.excuse(rig.now + 1h);
        carried = 7000;
        rig.lower(5000, 2s);
        rig.stays_at(5000, 290s);
        rig.run(400s);
    };
    SECTION("as far as the outlet allows, while placement keeps to the report") {
        fail();
        rig.stays_at(7000, 100s);
        CHECK(rig.world.daemon()->caps().protection().found_capacity(0).value().value == Approx(7000).epsilon(0.01));
        CHECK(rig.world.daemon()->budgets().budgets()[0].capacity == Watts{5000});
        SECTION("also under a new daemon") {
            rig.start();
            rig.stays_at(7000, 100s);
        }
        SECTION("until the capacity falls again") {
            rig.lower(4500, 2s);
            rig.stays_at(4500, 290s);
        }
        SECTION("until the outlet cannot be read") {
            rack.alarms = {"outlet-lost", "flow-lost"};
            rig.run(2s);
            rig.stays_at(5000, 60s);
        }
        SECTION("until the rack carries less, unseen by its controller") {
            carried = 6000;
            rig.run(200s);
            rig.stays_at(6000, 60s);
        }
        SECTION("within a reduction") {
            rig.reduce("rack r0", Watts{6000}, 0s, 600s);
            rig.run(2s);
            rig.stays_at(6000, 200s);
        }
    }
    SECTION("not where the controller gives no ceiling") {
        ceiling.reset();
        fail();
        rig.stays_at(5000, 10s);
    }
    SECTION("up to the ceiling, the rack's capacity_w, a feed or a loop") {
        SECTION("ceiling") { ceiling = Watts{6000}; }
        SECTION("capacity_w") { rig.site.racks[0].capacity = Watts{6000}; }
        SECTION("feed") { rig.add_feed("a", {0, 1}, Watts{6000}); }
        SECTION("loop") { rig.controllers.loops[rack.loop = "cdu"] = Watts{6000}; }
        SECTION("what it carried before the fall") { rack.capacity = Watts{6000}; }
        fail();
        rig.stays_at(6000, 10s);
    }
}

TEST_CASE("A spike of the outlet's reading slows nothing") {
    Capped rig;
    rig.run_on({0, 1});
    rig.controllers.racks[0].outlet = Celsius{60};
    rig.run(10s);
    rig.controllers.racks[0].outlet = Celsius{31};
    rig.run(30s);
    CHECK(rig.count(Event::Kind::capped) == 0);
}

TEST_CASE("A capped run lowers no estimate") {
    Capped rig{{}, true};
    rig.controllers.racks[0].capacity = Watts{3500};
    rig.site.placement.fence = rig.site.placement.admission = false;
    rig.referee.excuse(rig.now + 24h);
    rig.start();
    rig.run(5s);
    for (int run = 0; run < 8; ++run) {
        const JobId job = rig.run_on({0}, "train", "", 200);
        rig.referee.excuse(rig.now + 24h);
        rig.run(180s);
        REQUIRE(rig.limit(0) < 300);
        REQUIRE(rig.world.daemon()->ledger().find(job)->estimates[0].added == Watts{3600});
        while (!rig.fates.contains(job)) rig.run(10s);
    }
}

TEST_CASE("Below the least limit, GPUs go to the floor and the site is told of the jobs once") {
    Capped rig;
    const std::vector jobs{rig.run_on({0}), rig.run_on({1})};
    rig.run_on({2});
    rig.controllers.racks[0].alarms = {"leak"};
    rig.lower(0, 300s);
    CHECK(rig.limit(0) == 130);
    CHECK(rig.limit(2) == 450);
    REQUIRE(rig.floors.size() == 1);
    CHECK(rig.floors[0].budget == "r0");
    CHECK(rig.floors[0].jobs == jobs);
    CHECK_THAT(std::ranges::find(rig.events, Event::Kind::floor, &Event::kind)->text, Catch::EndsWith("jobs are 1, 2"));
    CHECK(rig.fates.empty());
}

TEST_CASE("A new daemon runs the site's program again only if there is something new for it") {
    Capped rig;
    rig.run_on({0});
    rig.run_on({1});
    rig.lower(2000, 20s);
    REQUIRE(rig.floors.size() == 1);
    std::size_t runs = 2;
    SECTION("nothing has changed") {
        rig.start();
        rig.run(1s);
        rig.start();
        runs = 1;
    }
    SECTION("the program is another") {
        rig.site.caps.floor_command = {"/bin/echo"};
        rig.start();
    }
    SECTION("the overload ends and comes again") {
        rig.start();
        rig.lower(9000, 60s);
        rig.lower(2000);
    }
    rig.run(100s);
    CHECK(rig.floors.size() == runs);
    CHECK(rig.world.daemon()->caps().protection().is_at_floor(0));
}

TEST_CASE("A loop's overload stays its own when another loop appears") {
    Capped rig;
    rig.controllers.racks[1].loop = "second";
    rig.run_on({2});
    rig.controllers.loops = {{"first", Watts{20'000}}, {"second", Watts{2000}}};
    rig.run(100s);
    REQUIRE(rig.floors.size() == 1);
    rig.controllers.racks[0].loop = "first";
    rig.run(100s);
    CHECK(rig.floors.size() == 1);
    CHECK(rig.count(Event::Kind::floor) == 1);
}

TEST_CASE("A loop's overload stays its own over a restart, when another controller's loop has its name") {
    Capped rig;
    rig.site.controllers = {{"http://a.example", {0}}, {"http://b.example", {1}}};
    rig.site.racks[1].controller = 1;
    rig.controllers.racks[0].loop = rig.controllers.racks[1].loop = "cdu";
    rig.controllers.loops["cdu"] = Watts{20'000};
    rig.run_on({2});
    rig.controllers.loops["cdu"] = Watts{2000};
    rig.run(100s);
    REQUIRE(rig.floors.size() == 1);
    rig.start();
    rig.run(100s);
    CHECK(rig.floors.size() == 1);
    CHECK(rig.count(Event::Kind::floor) == 1);
}

TEST_CASE("A new daemon keeps the cap of a young job in a hot rack that is not ready for it") {
    Capped rig;
    auto& rack = rig.controllers.racks[0];
    rig.run_on({0, 1});
    rack.outlet = Celsius{33.1};
    rig.lower(6000, 20s);
    REQUIRE(rig.world.daemon()->memory().racks.at("r0").carried.has_value());
    rig.controllers.lead = 300s;
    rig.start();
    rig.run(2s);
    rack.outlet = Celsius{32.7};
    for (int second = 0; second < 90; ++second, rig.run(1s)) {
        REQUIRE(rig.limit(0) > 250);
        REQUIRE(rig.limit(0) < 300);
    }
    CHECK(rig.count(Event::Kind::floor) == 0);
}

TEST_CASE("An observer only says what it would cap") {
    Capped rig;
    rig.site.observe = true;
    const JobId job = rig.run_on({0, 1});
    rig.lower(0, 60s);
    CHECK(rig.agents->capped().empty());
    CHECK(rig.floors.empty());
    CHECK(rig.world.daemon()->caps().capped_jobs().empty());
    CHECK_THAT(rig.why(job), Catch::Contains("would have been capped"));
}

TEST_CASE("A pause lifts a rack's caps at once, and a dead daemon's lapse") {
    Capped rig;
    rig.site.caps.keep = 60s;
    rig.run_on({0, 1});
    rig.lower(6000);
    SECTION("a pause") {
        rig.referee.paused = {0};
        rig.world.daemon()->handle(Pause{.rack = 0}, rig.now);
        rig.run(1s);
    }
    SECTION("a dead daemon") {
        rig.world.kill_daemon();
        rig.stays_at(6000, 55s);
        rig.run(10s);
    }
    CHECK(rig.agents->capped().empty());
}

TEST_CASE("A rack that is resumed goes straight back to its caps") {
    Capped rig;
    rig.run_on({0, 1});
    rig.lower(3700, 30s);
    const double before = rig.limit(0);
    rig.referee.paused = {0};
    rig.world.daemon()->handle(Pause{.rack = 0}, rig.now);
    rig.run(30s);
    rig.referee.paused.clear();
    rig.world.daemon()->handle(Pause{.rack = 0, .paused = false}, rig.now);
    for (int second = 0; second < 20; ++second, rig.run(1s)) CHECK(rig.limit(0) >= before - 3);
    CHECK(rig.limit(0) <= before + 3);
}

TEST_CASE("The components of a heterogeneous job share one cap") {
    Capped rig;
    rig.start();
    std::vector parts{job_of(2, 8, 600, 900), job_of(1, 8, 600, 900)};
    parts[0].job.shape.required = {0, 1};
    parts[1].job.shape.required = {2};
    REQUIRE(rig.starts_within(rig.submit_heterogeneous(parts), 120s));
    rig.run(10s);
    rig.lower(6000);
    CHECK(rig.limit(0) == 296);
    CHECK(rig.limit(2) == 296);
    rig.lower(9000, 30s);
    CHECK(rig.agents->capped().empty());
}

TEST_CASE("An agent that stops calling is missed within seconds") {
    Capped rig;
    const JobId job = rig.run_on({0});
    rig.run_on({1});
    rig.lower(7000, 30s);
    const auto missing = [&] {
        return rig.world.daemon()->agents().health(rig.world.daemon()->cluster(), rig.now).missing;
    };
    CHECK(missing().empty());
    rig.agents->kill(1);
    SECTION("when it is killed, so that its cap stays and the others must do more") {
        rig.run(8s);
        rig.lower(6000, 2s);
        rig.stays_at(6000, 30s);
    }
    SECTION("when it takes its leave, so that its cap lifts") {
        rig.agents->reset_limits(1);
        rig.world.daemon()->handle(protocol::AgentCall{.report = {.node = rig.site.nodes[1].name, .leaves = true}},
                                   rig.now);
        rig.run(2s);
        rig.stays_at(7000, 60s);
        CHECK_THAT(rig.why(job), ContainsSubstring("no agent caps node " + rig.site.nodes[1].name));
    }
    CHECK(missing() == std::vector<NodeId>{1});
    CHECK(rig.floors.empty());
}

TEST_CASE("On a simulated plant, caps bring a rack back under its limit and lose no job") {
    double mean_speed = 0;
    for (std::uint64_t seed = 1; seed <= 8; ++seed) {
        const FailureResult result = run_failure(seed, {.at_limit = true});
        INFO(seed << ": " << result.kind);
        CHECK(result.lost_jobs == 0);
        CHECK(result.floors == 0);
        CHECK(result.last_over <= 120s);
        mean_speed += result.speed / 8;
        const FailureResult milder = run_failure(seed, {});
        CHECK(milder.lost_jobs == 0);
        CHECK(milder.last_over <= 120s);
        CHECK(milder.speed >= 0.75);
    }
    CHECK(mean_speed >= 0.75);
    CHECK(run_failure(1, {.at_limit = true}, false).last_over == 900s);
}

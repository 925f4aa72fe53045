#include "catch.hpp"
#include "support/rig.hpp"
#include "support/script.hpp"

using namespace precool;
using namespace precool::lab;
using namespace std::chrono_literals;
using Stage = Request::Stage;
using Fate = sim::Scheduler::Fate;

TEST_CASE("A job waits for the slowest of its racks, and no longer than max_hold") {
    Script script;
    script.active = {running(1, {0, 4}, 8, script.now)};
    const auto calls = script.run();
    REQUIRE(calls.size() == 2);
    CHECK(calls[0].request.id == "lab-1-0");
    CHECK(calls[0].request.rack.value == 2400 + 3600);
    script.answer(calls[0], {});
    CHECK_FALSE(script.may_go({.job = 1}));

    SECTION("it goes when that rack is ready") {
        script.answer(calls[1], {.ready_in = 5s});
        CHECK_FALSE(script.may_go({.job = 1}));
        script.step(5, 0);
        CHECK(script.may_go({.job = 1}));
    }
    SECTION("it goes when that rack cannot be told") {
        script.coordinator.handle(Answered{.call = calls[1], .error = "refused"}, script.now);
        CHECK(script.may_go({.job = 1}));
    }
    SECTION("it goes at max_hold") {
        script.now += 119.9s;
        CHECK_FALSE(script.may_go({.job = 1}));
        script.now += 0.2s;
        CHECK(script.may_go({.job = 1}));
    }
}

TEST_CASE("A hint that comes after the racks were found ready holds the job again") {
    Script script;
    script.active = {running(1, {0}, 8, script.now)};
    script.active[0].name = "light";
    script.step(0, 0);
    script.step(0, 0);
    CHECK_FALSE(script.may_go({.job = 1, .hint = Watts{4000}}));
    CHECK(script.coordinator.ledger().load(0).value == 1800 + 4000);

    SECTION("and the next daemon still knows it") {
        Script next{site_of(2, 4), script.coordinator.memory()};
        next.active = script.active;
        next.run();
        CHECK(next.coordinator.ledger().load(0).value == 1800 + 4000);
    }
}

TEST_CASE("A hint claims no more than the job's own share of the node can draw") {
    Script script;
    const double gpus_each = GENERATE(0, 1);
    script.active = {running(1, {0, 1, 2}, gpus_each, script.now)};
    script.may_go({.job = 1, .hint = Watts{1e9}});
    CHECK(script.coordinator.ledger().load(0).value == 2400 + 3 * 450 * gpus_each);
}

TEST_CASE("A started request counts running jobs, and a held one counts them all") {
    Script script;
    script.active = {running(1, {0}, 8, script.now)};
    script.step(0, 0);
    script.step(0, 0);
    script.active.push_back(running(2, {1}, 8, script.now));
    script.step(1, 20);
    const auto wanted = script.coordinator.requests().link(0).wanted();
    REQUIRE(wanted.size() == 2);
    CHECK((wanted[0]->stage == Stage::started && wanted[0]->rack.value == 6000));
    CHECK((wanted[1]->stage == Stage::held && wanted[1]->rack.value == 9600));
}

TEST_CASE("One call is in flight for each id, and a request is renewed before it lapses") {
    Script script;
    script.report.lapse = 8s;
    script.active = {running(1, {0}, 8, script.now)};
    const auto first = script.run();
    SECTION("a withdrawal waits for the post before it") {
        script.active.clear();
        CHECK(script.step(10, 0).empty());
        script.answer(first.at(0), {});
        CHECK(script.step(0, 0).at(0).withdraw);
    }
    SECTION("a short lapse brings renewals forward") {
        script.answer(first.at(0), {});
        script.step(0, 0);
        CHECK(script.step(1.9, 0).empty());
        CHECK(script.step(0.2, 0).size() == 1);
    }
}

TEST_CASE("Our leftovers are withdrawn, other clusters' requests are not") {
    Script script{site_of(1, 4)};
    script.run();
    script.report.requests = {"lab-9-0", "lab-2-9-0", "labs-9-0", "by-hand"};
    const auto calls = script.step(2, 0);
    REQUIRE(calls.size() == 1);
    CHECK((calls[0].withdraw && calls[0].request.id == "lab-9-0"));
}

TEST_CASE("Of jobs that overload a budget in one pass, those over the line are held until there is room") {
    Site site = site_of(1, 4);
    site.placement.admission = GENERATE(true, false);
    Script script{site};
    script.report.capacity = Watts{10'080};
    script.run();
    for (JobId id = 1; id <= 3; ++id) script.active.push_back(running(id, {id - 1}, 8, script.now));
    for (int i = 0; i < 3; ++i) script.step(1, 0);
    CHECK(script.may_go({.job = 1}));
    CHECK(script.may_go({.job = 2}));
    CHECK(script.may_go({.job = 3}) == !site.placement.admission);

    SECTION("room comes") { script.active.erase(script.active.begin()); }
    SECTION("max_hold is over") { script.now += 120s; }
    for (int i = 0; i < 3; ++i) script.step(1, 0);
    CHECK(script.may_go({.job = 3}));
}

TEST_CASE("A job whose rack loses its capacity during the hold waits for room, and is not told that all is ready") {
    Rig rig{{.rules = {.holds_on_nodes = GENERATE(false, true)}}};
    rig.controllers.lead = 30s;
    rig.start();
    sim::JobRecord record = job_of(1, 8, 590, 600);
    record.job.shape.required = {0};
    const JobId job = rig.submit(record);
    REQUIRE(rig.starts_within(job, 60s));
    const auto is_launched = [&] { return rig.slurm.scheduler.records().at(job).launched_at.has_value(); };
    rig.run(10s);
    rig.controllers.racks[0].capacity = Watts{0};
    rig.controllers.racks[0].alarms = {"leak"};
    rig.run(60s);
    CHECK_FALSE(is_launched());
    CHECK_THAT(rig.why(job), Catch::Contains("over capacity"));
    const bool mends = GENERATE(false, true);
    if (mends) rig.controllers.racks[0] = rig.controllers.racks[1];
    rig.run(mends ? 40s : 55s);
    CHECK(is_launched());
    CHECK(rig.count(Event::Kind::overload) == (mends ? 0 : 1));
    CHECK(rig.count(Event::Kind::precooled) == (mends ? 1 : 0));
    rig.run(700s);
    CHECK(rig.fates.at(job) == Fate::completed);
}

TEST_CASE("A batch job is not held in slurmctld where that could cost its launch") {
    Site site = site_of(1, 4);
    site.slurm.may_hold_batch_in_slurmctld = false;
    Script script{site};
    script.active = {running(1, {0}, 8, script.now), running(2, {1}, 8, script.now)};
    script.active[1].batch = false;
    CHECK(script.may_go({.job = 1}));
    CHECK_FALSE(script.may_go({.job = 1, .on_node = true}));
    CHECK_FALSE(script.may_go({.job = 2}));
}

TEST_CASE("A hold on the node is given back, so a job that would just have met its limit completes") {
    Rig rig{{.rules = {.holds_on_nodes = true}}};
    rig.controllers.lead = GENERATE(20s, 100s);
    rig.start();
    const JobId job = rig.submit(job_of(1, 8, 58, 60));
    rig.run(200s);
    CHECK(rig.fates.at(job) == Fate::completed);
    CHECK(rig.count(Event::Kind::extended) == 1);
}

TEST_CASE("A hold during which the daemon dies is given back by the next, and only once") {
    Rig rig{{.rules = {.holds_on_nodes = true}}};
    rig.controllers.lead = 40s;
    rig.start();
    const JobId job = rig.submit(job_of(1, 8, 298, 300));
    rig.run(10s);
    rig.world.kill_daemon();
    rig.run(GENERATE(5s, 60s));
    rig.start();
    rig.run(100s);
    rig.start();
    rig.run(20s);
    CHECK(rig.slurm.scheduler.records().at(job).job.limit < 350s);
    rig.run(300s);
    CHECK(rig.fates.at(job) == Fate::completed);
}

TEST_CASE("A job that began while the daemon was away runs on, whatever it overloads") {
    Rig rig{{.site = site_of(1, 4)}};
    const JobId job = rig.submit(job_of(4, 8, 100));
    rig.run(2s);
    rig.start();
    rig.run(110s);
    CHECK(rig.fates.at(job) == Fate::completed);
}

TEST_CASE("In observe mode nothing is sent, held or written") {
    Site site = site_of(1, 4);
    site.observe = true;
    Script script{site};
    script.report = {.capacity = Watts{5000}, .requests = {"lab-9-0"}};
    script.active = {running(1, {0, 1}, 8, script.now)};
    CHECK(script.step(0, 0).empty());
    CHECK(script.step(2, 0).empty());
    CHECK(script.may_go({.job = 1}));
    CHECK(script.writes.empty());
}

TEST_CASE("A daemon beside a backup slurmctld tells the racks nothing, and its polls are passive") {
    Site site = site_of(1, 4);
    site.slurm.has_backup = true;
    Script script{site};
    script.is_in_control = false;
    script.report.capacity = Watts{5000};
    script.active = {running(1, {0}, 8, script.now)};
    for (int i = 0; i < 3; ++i) CHECK(script.step(1, 0).empty());
    CHECK(script.writes.empty());
    REQUIRE(script.polls.size() > 1);
    CHECK(std::ranges::all_of(script.polls, &Poll::passive));

    script.is_in_control = true;
    CHECK_FALSE(script.step(1, 0).empty());
    script.step(1, 0);
    CHECK_FALSE(script.polls.back().passive);
}

TEST_CASE("A new daemon soon caps a job that had only just started") {
    Rig rig{{.site = site_of(1, 2)}};
    rig.add_agents(std::vector(2, sim::Gpus{}));
    rig.start();
    rig.run(10s);
    REQUIRE(rig.starts_within(rig.submit(job_of(2, 8, 500)), 5s));
    rig.run(1s);
    rig.controllers.racks[0].requests.clear();
    rig.controllers.racks[0].capacity = Watts{6000};
    rig.controllers.lead = 300s;
    rig.start();
    rig.run(7s);
    CHECK(rig.referee.draw(0, false).value <= 6000);
}

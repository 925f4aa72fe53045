#include "catch.hpp"
#include "support/rig.hpp"

#include <algorithm>

using namespace precool;
using namespace precool::lab;
using namespace std::chrono_literals;

namespace {

/// Two racks of two nodes have no controller. Their feed carries three busy nodes, and not four.
struct Fed : Rig {
    explicit Fed(Watts capacity = Watts{14'000}) : Rig{{.site = site_of(2, 2)}} {
        site.controllers.clear();
        for (SiteRack& rack : site.racks) {
            rack.controller.reset();
            rack.capacity = Watts{20'000};
        }
        add_feed("a", {0, 1, 2, 3}, capacity);
    }

    [[nodiscard]] double load() const { return (referee.draw_of(site.feeds[0].nodes, true) + feeds[0].foreign).value; }
    const Budget& feed() { return world.daemon()->budgets().budgets()[2]; }

    double peak_over(Seconds time) {
        double peak = 0;
        for (const Instant end = now + time; now < end; peak = std::max(peak, load())) run(1s);
        return peak;
    }

    double peak_under_a_full_queue() {
        for (int i = 0; i < 12; ++i) submit(job_of(1, 8, 20));
        return peak_over(60s);
    }
};

} // namespace

TEST_CASE("A feed across two racks is used as far as it can carry") {
    Fed rig;
    rig.start();
    rig.run(40s);
    SECTION("by jobs alone") {
        CHECK(rig.peak_under_a_full_queue() == 13'200);
        CHECK_THAT(rig.why(12), ContainsSubstring("waits for power") && ContainsSubstring("budget a"));
    }
    SECTION("beside foreign load") {
        rig.feeds[0].foreign = Watts{3000};
        rig.run(5s);
        CHECK(rig.peak_under_a_full_queue() == 12'600);
    }
    SECTION("when its capacity_query gives less") {
        rig.feeds[0].allowed = Watts{7000};
        rig.run(5s);
        CHECK(rig.peak_under_a_full_queue() == 6000);
    }
    SECTION("and no further when its capacity_query gives more than capacity_w") {
        rig.feeds[0].allowed = Watts{1e6};
        rig.run(60s);
        CHECK(rig.peak_under_a_full_queue() == 13'200);
    }
}

TEST_CASE("A wide job is seated clear of the nodes where two feeds cross") {
    // The first third of the nodes is on both feeds, and each feed carries a third of them at work.
    const auto third = GENERATE(NodeId{1}, NodeId{6});
    Rig rig{{.site = site_of(1, 3 * third)}};
    rig.controllers.racks[0].capacity = Watts{1e6};
    for (const NodeId feed : {1U, 2U}) {
        std::vector<NodeId> nodes;
        for (NodeId node = 0; node < 3 * third; ++node)
            if (node / third == 0 || node / third == feed) nodes.push_back(node);
        rig.add_feed(feed == 1 ? "a" : "b", nodes, Watts{4800} * third);
    }
    rig.start();
    rig.run(40s);
    CHECK(rig.starts_within(rig.submit(job_of(2 * static_cast<int>(third), 8)), 120s));
    CHECK(rig.count(Event::Kind::oversize) == 0);
    for (const SiteFeed& feed : rig.site.feeds) CHECK(rig.referee.draw_of(feed.nodes, true) == feed.capacity);
}

TEST_CASE("A site with no controller is told nothing of cooling") {
    Fed rig;
    rig.start();
    rig.run(40s);
    for (int i = 0; i < 3; ++i) rig.submit(job_of(1, 8, 110, 120));
    const JobId wide = rig.submit(job_of(3, 8));
    const JobId oversize = rig.submit(job_of(4, 8));
    for (int i = 0; i < 100; ++i) {
        rig.run(1s);
        for (const JobId job : {wide, oversize})
            REQUIRE_THAT(rig.why(job), !ContainsSubstring("cooling") && !ContainsSubstring("told to expect"));
    }
    CHECK(rig.count(Event::Kind::forecast) == 0);
}

TEST_CASE("An answer that is missing, stale or absurd never raises what is spare") {
    Fed rig;
    rig.feeds[0] = {.allowed = Watts{11'000}, .foreign = Watts{3000}};
    rig.start();
    rig.run(10s);
    const auto healthy = rig.world.prometheus;
    const int fault = GENERATE(0, 1, 2, 3);
    rig.world.prometheus = [&](const Query& query) {
        const bool is_power = query.kind == Query::Kind::power;
        if (fault == 0) return Queried{.query = query, .watts = Watts{is_power ? 2400 : 1e5}, .age = 151s};
        if (fault == 1 && is_power) return Queried{.query = query, .watts = Watts{-65'535}};
        if (fault == 3 && is_power) return Queried{.query = query, .watts = Watts{0}};
        return Queried{.query = query, .error = "the query matches no series"};
    };
    if (GENERATE(false, true)) rig.start();
    rig.run(700s);
    CHECK(rig.peak_under_a_full_queue() == 9000);
    CHECK(rig.count(Event::Kind::silent) == 2);

    rig.world.prometheus = healthy;
    rig.feeds[0] = {.allowed = Watts{14'000}};
    rig.run(400s);
    CHECK(rig.peak_under_a_full_queue() == 13'200);
    CHECK(rig.count(Event::Kind::answering) == 2);
}

TEST_CASE("A sum that has lost one of its meters is not believed after a restart either") {
    Fed rig;
    int series = 2;
    rig.world.prometheus = [&, healthy = rig.world.prometheus](const Query& query) {
        Queried answer = healthy(query);
        if (query.kind == Query::Kind::power) answer.series = series;
        return answer;
    };
    rig.start();
    rig.run(10s);
    series = 1;
    rig.start();
    rig.run(10s);
    CHECK_THAT(rig.world.daemon()->budgets().queries().trouble(static_cast<BudgetId>(rig.site.racks.size())),
               Catch::Contains("1 of the 2 series"));
}

TEST_CASE("A job whose end the meter has shown hides no new foreign load") {
    Fed rig;
    rig.start();
    rig.run(40s);
    const JobId job = rig.submit(job_of(1, 8, 8));
    while (!rig.fates.contains(job)) rig.run(1s);
    rig.run(4s);
    rig.feeds[0].foreign = Watts{5000};
    rig.run(3s);
    CHECK(rig.feed().unexplained.value == 5000);
}

TEST_CASE("A job that the meter shows before Slurm has told of it is not taken for foreign load") {
    Fed rig;
    const Watts foreign{GENERATE(0.0, 700.0)};
    rig.feeds[0].foreign = foreign;
    rig.world.has_hooks = false;
    rig.site.poll = Seconds{GENERATE(2.0, 8.0)};
    rig.start();
    rig.run(Seconds{GENERATE(40.0, 41.0, 42.0, 43.0)});
    rig.submit(job_of(1, 8, 500));
    SECTION("the daemon goes on") {}
    SECTION("it is killed just then") {
        for (int i = 0; i < 10 && rig.feed().unexplained == foreign; ++i) rig.run(1s);
        rig.start();
    }
    rig.run(45s);
    CHECK(rig.feed().unexplained.value == foreign.value);
    CHECK(rig.peak_under_a_full_queue() == 13'200 + foreign.value);
}

TEST_CASE("Foreign load that has lasted is kept over a restart, while a job that draws little hides it") {
    Fed rig;
    rig.feeds[0].foreign = Watts{3000};
    rig.start();
    rig.run(30s);
    rig.submit(job_of(1, 8, 500));
    rig.run(2s);
    rig.world.prometheus = [](const Query& query) {
        return Queried{.query = query, .watts = Watts{query.kind == Query::Kind::power ? 6000.0 : 14'000.0}};
    };
    rig.start();
    rig.run(60s);
    CHECK(rig.feed().unexplained.value == 3000);
}

TEST_CASE("A job that only its feed cannot carry is told so") {
    Fed rig;
    rig.site.placement.run_oversize = false;
    rig.start();
    rig.run(40s);
    const JobId job = rig.submit(job_of(4, 8));
    rig.run(40s);
    CHECK_THAT(rig.why(job), ContainsSubstring("needs more than budget a has"));
}

TEST_CASE("A meter that is scraped once a minute neither invents foreign load nor loses it") {
    Fed rig;
    const Watts foreign{GENERATE(0.0, 3000.0)};
    rig.feeds[0].foreign = foreign;
    Queried sample;
    Instant sampled_at = Instant::min();
    rig.world.prometheus = [&, fresh = rig.world.prometheus](const Query& query) {
        if (query.kind == Query::Kind::capacity) return fresh(query);
        if (rig.now - 60s >= sampled_at) sample = fresh(query), sampled_at = rig.now;
        sample.age = rig.now - sampled_at;
        return sample;
    };
    rig.start();
    rig.run(50s);
    for (int i = 0; i < 12; ++i) rig.submit(job_of(1, 8, 35 + i * 13));
    for (int i = 0; i < 900; ++i) {
        rig.run(1s);
        REQUIRE(rig.feed().unexplained.value == foreign.value);
    }
    CHECK(rig.fates.size() == 12);
}

TEST_CASE("A rack takes its power and capacity from queries too, and its foreign load reaches a feed with no meter") {
    Fed rig;
    rig.site.feeds[0].queries = {};
    rig.site.racks[0].queries = {.power = "watts", .capacity = "allowed_watts"};
    rig.world.prometheus = [](const Query& query) {
        return Queried{.query = query, .watts = Watts{query.kind == Query::Kind::power ? 6200.0 : 9000.0}};
    };
    rig.start();
    rig.run(5s);
    CHECK(rig.fence() == "xx.x");
}

TEST_CASE("A reduction lowers a feed at once, outlasts a restart, and ends by itself or when it is cleared") {
    Fed rig;
    rig.start();
    rig.run(40s);
    rig.reduce("budget a", Watts{6500}, 0s, 300s);
    rig.reduce("budget a", Watts{10'000}, 0s, 300s);
    rig.run(3s);
    if (GENERATE(false, true)) rig.start();
    CHECK(rig.peak_under_a_full_queue() == 6000);
    CHECK_THAT(rig.why(12), ContainsSubstring("6500 W, to which it is lowered for another 4 min"));
    if (GENERATE(false, true)) {
        rig.run(240s);
    } else {
        rig.world.daemon()->handle(ClearReductions{"a"}, rig.now);
        rig.referee.forget_reductions();
    }
    CHECK(rig.peak_under_a_full_queue() == 13'200);
    CHECK(rig.world.daemon()->memory().reductions.empty());
}

TEST_CASE("Jobs that would run into a reduction are kept out, and shorter ones get through") {
    // The second feed would need no fence at all, but for the reduction.
    const auto [capacity, full] = GENERATE(std::pair{14'000.0, 13'200.0}, std::pair{20'000.0, 16'800.0});
    Fed rig{Watts{capacity}};
    rig.start();
    rig.run(40s);
    rig.reduce("budget a", Watts{6500}, 900s, 600s);
    rig.run(3s);
    if (GENERATE(false, true)) rig.start();
    for (int i = 0; i < 4; ++i) rig.submit(job_of(1, 8, 1700, 1800));
    for (int i = 0; i < 60; ++i) rig.submit(job_of(1, 8, 115, 120));
    CHECK(rig.peak_over(100s) == full);
    CHECK(rig.started.contains(1));
    rig.run(500s);
    CHECK(rig.peak_over(250s) == full);
    rig.run(46s);
    CHECK_THAT(rig.why(2), ContainsSubstring("when budget a is lowered to 6500 W"));
    CHECK(rig.peak_over(600s) == 6000);
    CHECK_FALSE(rig.started.contains(2));
    CHECK(rig.starts_within(2, 60s));
}

TEST_CASE("A long job that fits a coming reduction starts, whichever nodes it needs") {
    Fed rig;
    rig.start();
    rig.run(40s);
    rig.reduce("budget a", Watts{10'000}, 86'400s, 600s);
    rig.run(30s);
    sim::JobRecord record = job_of(2, 8, 600);
    record.job.limit.reset();
    record.job.shape.required =
        GENERATE(std::vector<NodeId>{0, 1}, std::vector<NodeId>{2, 3}, std::vector<NodeId>{0, 3});
    CHECK(rig.starts_within(rig.submit(record), 60s));
    record.job.shape = job_of(1, 8).job.shape;
    CHECK_FALSE(rig.starts_within(rig.submit(record), 300s));
}

TEST_CASE("Each of two reductions keeps out only the jobs that would run into it") {
    Fed rig{Watts{20'000}};
    rig.start();
    rig.run(40s);
    rig.reduce("budget a", Watts{10'000}, 1000s, 300s);
    rig.reduce("budget a", Watts{6500}, 5000s, 300s);
    rig.run(30s);
    for (const double limit : {6000, 6000, 3000, 3000, 600}) rig.submit(job_of(1, 8, 590, limit));
    rig.run(120s);
    std::vector<JobId> started;
    std::ranges::transform(rig.started, std::back_inserter(started), [](const auto& entry) { return entry.first; });
    CHECK(started == std::vector<JobId>{1, 3, 5});
}

TEST_CASE("A rack's meter that falls to zero does not free what foreign load had taken") {
    Rig rig{{}};
    rig.controllers.racks[0].foreign = Watts{3000};
    rig.start();
    rig.run(40s);
    rig.controllers.racks[0].foreign = Watts{0} - rig.site.idle_load(0);
    rig.referee.excuse(rig.now + 400s);
    rig.run(400s);
    CHECK(rig.world.daemon()->budgets().budgets()[0].unexplained.value == 3000);
}

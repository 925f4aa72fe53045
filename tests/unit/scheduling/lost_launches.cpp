#include "scheduling/lost_launches.hpp"

#include "catch.hpp"
#include "support/lab.hpp"

using namespace precool;
using namespace precool::lab;
using namespace std::chrono_literals;
using scheduling::LostLaunches;

namespace {

struct Resumed {
    Resumed() { job().suspended_after = 5s; }

    Job& job() { return listing.active.front(); }
    std::vector<slurm::RelaunchJob> poll(Seconds later = 1s) { return launches.see(listing, now += later); }

    Instant now{1000s};
    Site site = site_of(1, 4);
    Events events;
    LostLaunches launches{site, events};
    slurm::Jobs listing{.active = {lab::running(7, {0}, 8, now)}};
};

} // namespace

TEST_CASE_METHOD(Resumed, "Slurm is asked once about a batch job that was suspended early") {
    const auto calls = poll();
    REQUIRE(calls.size() == 1);
    CHECK(calls[0].id == 7);
    const bool was_lost = GENERATE(false, true);
    launches.see_answer(calls[0], {.has_requeued = was_lost}, now);
    CHECK(events.size() == (was_lost ? 1 : 0));
    CHECK(poll(3600s).empty());
    ++job().restart;
    CHECK(poll().size() == 1);
}

TEST_CASE_METHOD(Resumed, "A relaunch that fails is reported, and tried again") {
    launches.see_answer(poll().at(0), {.error = "cannot requeue"}, now);
    CHECK(events.at(0).text == "cannot requeue");
    CHECK(poll().empty());
    CHECK(poll(30s).size() == 1);
}

TEST_CASE_METHOD(Resumed, "A heterogeneous job is asked about once, by its first component") {
    job().het_id = 6;
    listing.active.push_back(listing.active.front());
    listing.active.back().id = 8;
    const auto calls = poll();
    REQUIRE(calls.size() == 1);
    CHECK(calls[0].id == 6);
}

TEST_CASE_METHOD(Resumed, "No job is relaunched whose launch a hold cannot have cost") {
    SECTION("it was never suspended") { job().suspended_after.reset(); }
    SECTION("it was suspended long after any hold") { job().suspended_after = site.max_hold + 11s; }
    SECTION("it is still suspended") { job().state = Job::State::suspended; }
    SECTION("Slurm is still to launch it") { job().state = Job::State::configuring; }
    SECTION("it has no script") { job().batch = false; }
    SECTION("it is in no rack") { job().shares.clear(); }
    SECTION("the plugin holds batch jobs") { site.slurm.may_hold_batch_in_slurmctld = false; }
    SECTION("precool only observes") { site.observe = true; }
    CHECK(poll().empty());
}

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
    template <class Call = slurm::RelaunchJob> std::vector<Call> poll(Seconds later = 1s) {
        launches.see(listing, now += later);
        std::vector<Call> calls;
        for (const slurm::Call& call : launches.take_calls(now)) calls.push_back(std::get<Call>(call));
        return calls;
    }
    [[nodiscard]] Memory memory() const {
        Memory stored;
        launches.remember(stored);
        return stored;
    }

    Instant now{1000s};
    Site site = site_of(1, 4);
    Events events;
    LostLaunches launches{site, {}, events};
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

TEST_CASE_METHOD(Resumed, "--no-requeue is remembered before it is lifted, and until Slurm has taken it back") {
    job().may_requeue = false;
    CHECK(poll().empty());
    CHECK(launches.take_news());
    CHECK(memory().no_requeue == std::set<std::string>{"7"});
    const slurm::RelaunchJob call = poll(2s).at(0);
    CHECK(call.no_requeue == std::vector<std::string>{"7"});

    SECTION("by this daemon") {
        launches.see_answer(call, {.has_requeued = true}, now);
        listing.active.clear();
        launches.see_answer(poll<slurm::ForbidRequeue>().at(0), {.error = "slurmctld is down"}, now);
        CHECK(memory().no_requeue.size() == 1);
        launches.see_answer(poll<slurm::ForbidRequeue>(30s).at(0), {}, now);
    }
    SECTION("by the next one, which also finishes the relaunch") {
        launches = LostLaunches{site, memory(), events};
        job().may_requeue = true;
        launches.see_answer(poll<slurm::ForbidRequeue>().at(0), {}, now);
        CHECK(poll(2s).at(0).no_requeue == call.no_requeue);
        listing.active.clear();
    }
    SECTION("a job that had been launched never lost it") { launches.see_answer(call, {}, now); }
    CHECK(poll().empty());
    CHECK(memory().no_requeue.empty());
}

TEST_CASE_METHOD(Resumed, "No job is relaunched whose launch a hold cannot have cost") {
    SECTION("it was never suspended") { job().suspended_after.reset(); }
    SECTION("it was suspended long after any hold") { job().suspended_after = 901s; }
    SECTION("it is still suspended") { job().state = Job::State::suspended; }
    SECTION("Slurm is still to launch it") { job().state = Job::State::configuring; }
    SECTION("it has no script") { job().batch = false; }
    SECTION("it is in no rack") { job().shares.clear(); }
    SECTION("the plugin holds batch jobs") { site.slurm.may_hold_batch_in_slurmctld = false; }
    SECTION("precool only observes") { site.observe = true; }
    CHECK(poll().empty());
}

// When a job that has its nodes may start.

#include "scheduling/coordinator.hpp"

#include <fmt/core.h>

#include <cmath>

namespace precool::scheduling {
namespace {

using Action = Verdict::Action;
using Kind = Event::Kind;

// A job that no hook has asked about in this time is running.
constexpr Seconds hook_comes_within{10};
constexpr Seconds victim_remembered{120};

} // namespace

void Coordinator::begin_hold(const Booking& booking, Instant now) {
    const Job& job = booking.job;
    // Slurm's start time is in whole seconds.
    const Instant allocated_at = job.start ? std::min(now, *job.start + Seconds{1}) : now;
    holds_[job.id] = {.allocated_at = allocated_at, .credit = estimator_.warm_up(job)};
    holding_.insert(job.id);
    if (now - allocated_at < hook_comes_within) standby_.saw_start(booking, now);
    if (!site_.observe) return;
    for (const auto& [rack, added] : booking.racks) {
        const auto& report = capacities_.report(rack);
        const Seconds wait = report && added >= site_.min_hold ? std::min(report->lead, site_.max_hold) : Seconds{0};
        events_.push_back(job_event(Kind::observed, job,
                                    fmt::format("would announce {:.0f} W and hold the job at most {:.0f} s",
                                                ledger_.load(rack).value, wait.count()),
                                    rack, wait.count()));
    }
}

Coordinator::Readiness Coordinator::readiness(const Booking& booking) const {
    const std::string id = request_id(site_, booking.job.id, booking.job.restart);
    Readiness racks;
    for (const auto& [rack, added] : booking.racks) {
        if (!is_told(rack) || added < site_.min_hold || added <= Watts{0}) continue;
        racks.matter = true;
        const Rack& state = racks_[rack];
        const std::string& silence = capacities_.trouble(rack);
        const Answer* answer = state.link.answer(id);
        // Holding a job cannot open a valve that is out of reach.
        if (state.link.is_failing(id) || (answer == nullptr && !silence.empty())) {
            racks.trouble =
                fmt::format("the controller of rack {} cannot be told: {}", site_.racks[rack].name,
                            state.link.is_failing(id) && !state.call_trouble.empty() ? state.call_trouble : silence);
        } else if (answer == nullptr) {
            racks.are_awaited = true;
        } else if (answer->ready_in > racks.ready_in) {
            racks.ready_in = answer->ready_in;
            racks.slowest = rack;
        }
    }
    return racks;
}

void Coordinator::judge_wait(const Booking& booking, Hold& hold, Instant now) const {
    const Readiness racks = readiness(booking);
    const Seconds powering_up = std::max(hold.nodes_up_at.value_or(now) - now, Seconds{0});
    const Seconds wait = racks.ready_in - hold.credit - powering_up;
    const Seconds left = hold.allocated_at + site_.max_hold - now;
    const bool is_ready = !racks.are_awaited && wait <= Seconds{0};
    const auto let_go = [&](Kind outcome, std::string reason) {
        hold.outcome = outcome;
        hold.verdict = {.action = Action::go, .reason = std::move(reason)};
    };
    if (!racks.matter)
        return let_go(Kind::unheld, site_.observe ? "precool only observes" : "it adds no heat worth waiting for");
    if (is_ready || left <= Seconds{0}) {
        if (!racks.trouble.empty()) return let_go(Kind::unready, racks.trouble);
        if (is_ready) return let_go(Kind::precooled, "its racks are ready");
        return let_go(Kind::unready,
                      fmt::format("max_hold_s = {:g} is over, though a rack is not ready", site_.max_hold.count()));
    }
    if (wait > Seconds{0})
        hold.verdict = {.action = Action::wait,
                        .ready_in = std::min(wait, left),
                        .reason = fmt::format("rack {} is opening its coolant valve", site_.racks[racks.slowest].name)};
}

void Coordinator::judge_hold(const Booking& booking, Hold& hold, Instant now) {
    follow_power_up(booking, hold, now);
    if (hold.verdict.action == Action::wait) judge_wait(booking, hold, now);
    if (hold.verdict.action != Action::go || hold.nodes_up_at) return;
    holding_.erase(booking.job.id);
    if (booking.job.state == Job::State::configuring || booking.started) return;
    Booking started = booking;
    started.started = true;
    book(std::move(started));
}

bool Coordinator::has_preempted(const Job& job, Instant now) const {
    return std::ranges::any_of(job.shares, [&](const Share& share) {
        const auto left = departures_.find(share.node);
        if (left != departures_.end() && now - left->second->at < victim_remembered &&
            can_preempt(cluster_, job, left->second->job))
            return true;
        return std::ranges::any_of(ledger_.tenants(share.node),
                                   [&](const Tenant& tenant) { return can_preempt(cluster_, job, tenant.job()); });
    });
}

/// How far each of the booking's racks, or its loop, is over capacity. A hook waits for this, so it weighs no others.
std::map<RackId, Watts> Coordinator::excess_of(const Booking& booking, const Counted& counted, Instant now) const {
    const auto loop_of = [&](RackId rack) { return racks_[rack].paused ? "" : capacities_.loop_of(rack, now); };
    std::map<std::string_view, Watts> loop_loads;
    for (const auto& [rack, added] : booking.racks)
        if (!loop_of(rack).empty()) loop_loads[loop_of(rack)];
    for (RackId rack = 0; !loop_loads.empty() && rack < racks_.size(); ++rack)
        if (const auto loop = loop_loads.find(loop_of(rack)); loop != loop_loads.end())
            loop->second += ledger_.load(rack, counted);

    std::map<RackId, Watts> excess;
    for (const auto& [rack, added] : booking.racks) {
        if (racks_[rack].paused) continue;
        Watts& over = excess[rack] = ledger_.load(rack, counted) - capacities_.limit(rack, now).capacity;
        if (!loop_of(rack).empty()) over = std::max(over, loop_loads[loop_of(rack)] - capacities_.loop_capacity(rack));
    }
    return excess;
}

/// The last word on overload. Jobs that got their nodes in one pass are judged in the order that their hooks come.
void Coordinator::check_admission(const Booking& booking, Hold& hold, Instant now) {
    const Job& job = booking.job;
    const Counted admitted = [&](const Booking& other) {
        const Hold& its = holds_.at(other.job.id);
        return its.verdict.action != Action::requeue && (its.first_asked || now - its.allocated_at > hook_comes_within);
    };
    for (const auto& [rack, over] : excess_of(booking, admitted, now)) {
        if (booking.racks.at(rack) <= Watts{0} || over <= Budget::rounding) continue;
        const std::string excess = fmt::format("it takes the rack or its loop {:.0f} W over capacity", over.value);
        const bool may_go_back = site_.placement.admission && !site_.observe && job.batch && job.requeueable &&
                                 job.restart == 0 && job.reservation.empty() &&
                                 now - hold.allocated_at < hook_comes_within && !turns_.was_let_in(job.id) &&
                                 !has_preempted(job, now);
        events_.push_back(
            job_event(may_go_back ? Kind::requeued : Kind::overload, job,
                      excess + (may_go_back ? ", and goes back to the queue once" : ", and runs all the same"), rack));
        if (may_go_back) hold.verdict = {.action = Action::requeue, .reason = excess};
        return;
    }
}

Verdict Coordinator::admit(JobId id, std::optional<std::uint32_t> restart, std::optional<Watts> hint, bool waits,
                           Instant now) {
    const Booking* booking = ledger_.find(id);
    if (booking == nullptr || restart > booking->job.restart) return {.action = Action::look_up};
    if (restart && *restart < booking->job.restart) return {.action = Action::go, .reason = "that run is over"};
    Hold& hold = holds_.at(id);

    if (hint && !booking->hint) {
        Booking hinted = *booking;
        hinted.hint = hint;
        const auto before = booking->racks;
        book(std::move(hinted));
        revise(id);
        booking = ledger_.find(id);
        // The job may have been seen, and found its racks ready, before its hook brought the hint.
        if (!hold.is_final && booking->racks != before) {
            hold.verdict = {.action = Action::wait};
            holding_.insert(id);
            Booking held = *booking;
            held.started = false;
            book(std::move(held));
            booking = ledger_.find(id);
        }
    }
    if (!waits) return {.action = Action::go, .reason = "announced"};
    if (!hold.first_asked) {
        hold.first_asked = now;
        check_admission(*booking, hold, now);
    }

    const Verdict& verdict = hold.verdict;
    if (verdict.action == Action::wait && verdict.ready_in > Seconds{0} && !std::exchange(hold.told_of_wait, true))
        events_.push_back(
            job_event(Kind::held, booking->job,
                      fmt::format("held for about {:.0f} s: {}", std::ceil(verdict.ready_in.count()), verdict.reason)));
    if (verdict.action == Action::go && !std::exchange(hold.is_final, true)) {
        const double held = (now - *hold.first_asked).count();
        const bool waited = hold.told_of_wait || held >= 1;
        const std::string credit =
            hold.credit > Seconds{0} ? fmt::format(", given a warm-up of {:.0f} s", hold.credit.count()) : "";
        events_.push_back(
            job_event(hold.outcome, booking->job,
                      fmt::format("{}: {}{}", waited ? fmt::format("released after {:.1f} s", held) : "not held",
                                  verdict.reason, hold.outcome == Kind::precooled ? credit : ""),
                      {}, waited ? held : 0));
    }
    return verdict;
}

void Coordinator::requeue_failed(JobId id, const std::string& why) {
    const Booking* booking = ledger_.find(id);
    if (booking == nullptr) return;
    events_.push_back(job_event(Kind::overload, booking->job, "could not be requeued, and runs all the same: " + why));
    holds_.at(id).verdict = {.action = Action::wait};
    holding_.insert(id);
}

} // namespace precool::scheduling

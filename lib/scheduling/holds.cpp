#include "scheduling/holds.hpp"

#include "scheduling/admission.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace precool::scheduling {
namespace {

using Kind = Event::Kind;

constexpr Seconds hook_comes_within{10}; // A job that no hook has asked about in this time is running.
constexpr Seconds last_job_shows_for{3}; // An agent's reading may be of the job that had the GPUs before.
constexpr Seconds time_to_extend{30};
constexpr Seconds answer_within{2};
constexpr Seconds look_up_within{3.5}; // A hook gives up on us after 4 s.

} // namespace

bool Holds::begin(const View& view, const Booking& booking, bool oversize) {
    const Job& job = booking.job;
    // Slurm's start time is in whole seconds.
    const Instant allocated_at = job.start ? std::min(view.now, *job.start + Seconds{1}) : view.now;
    holds_[job.id] = {.restart = job.restart,
                      .allocated_at = allocated_at,
                      .ends_by = allocated_at + site_->max_hold,
                      .credit = view.estimator.warm_up(job),
                      .is_oversize = oversize};
    holding_.insert(job.id);
    if (const auto earlier = recalled_.extract(job.id);
        earlier && earlier.mapped().restart == job.restart && !site_->observe) {
        holds_[job.id].owed = earlier.mapped().owed;
        owing_.insert(job.id);
    }
    if (site_->observe) observe(view, booking);
    return view.now - allocated_at < hook_comes_within;
}

void Holds::observe(const View& view, const Booking& booking) {
    for (const auto& [rack, added] : booking.racks) {
        const auto& report = budgets_->report(rack);
        const Seconds wait = report && added >= site_->min_hold ? std::min(report->lead, site_->max_hold) : Seconds{0};
        events_->push_back(job_event(Kind::observed, booking.job,
                                     fmt::format("would announce {:.0f} W and hold the job at most {:.0f} s",
                                                 view.ledger.load(rack).value, wait.count()),
                                     rack, wait.count()));
    }
}

void Holds::end(JobId id) {
    holds_.erase(id);
    holding_.erase(id);
    owing_.erase(id);
}

const Booking* Holds::booking_for(const Waiter& waiter, const Ledger& ledger) {
    const Booking* booking = ledger.find(waiter.call.job);
    return booking != nullptr && waiter.call.restart.value_or(booking->job.restart) == booking->job.restart ? booking
                                                                                                            : nullptr;
}

std::vector<std::pair<JobId, Watts>> Holds::hints(const Ledger& ledger) const {
    std::vector<std::pair<JobId, Watts>> hints;
    for (const Waiter& waiter : waiters_)
        if (const Booking* booking = waiter.call.hint ? booking_for(waiter, ledger) : nullptr;
            booking != nullptr && !booking->hint)
            hints.emplace_back(waiter.call.job, *waiter.call.hint);
    return hints;
}

void Holds::reconsider(JobId id) {
    Hold& hold = holds_.at(id);
    if (hold.is_final) return;
    hold.verdict = {};
    holding_.insert(id);
    errands_.held.emplace_back(id, true);
}

void Holds::see_gpus(const View& view, NodeId node) {
    for (const Tenant& tenant : view.ledger.tenants(node)) {
        if (!tenant.booking->is_held) continue;
        Hold& hold = holds_.at(tenant.job().id);
        if (hold.first_asked || view.now - hold.allocated_at < last_job_shows_for) continue;
        const auto works_for_it = [&](const Board& board) {
            return part_of(board, tenant, view.ledger) == 1 &&
                   (board.is_pinned || (board.can_cap && board.draw > board.least));
        };
        if (std::ranges::none_of(gpus_->of(node, view.now), works_for_it)) continue;
        hold.outcome = Kind::unheld;
        hold.verdict = {.wait = false, .reason = "it runs already"};
    }
}

void Holds::looked_up(const std::set<JobId>& jobs, Instant asked_at, const std::string& error, const Ledger& ledger) {
    std::erase_if(waiters_, [&](const Waiter& waiter) {
        // Only a query that began after a hook came can speak of its job.
        const JobId id = waiter.call.job;
        if (!jobs.contains(id) || waiter.came_at > asked_at || booking_for(waiter, ledger) != nullptr) return false;
        if (!error.empty())
            events_->push_back({.kind = Kind::unready, .job = id, .text = "goes on without pre-cooling: " + error});
        return reply(waiter, {.wait = false, .reason = error.empty() ? "it has no node in any rack" : error});
    });
}

void Holds::announced(const Booking& booking, const RackCall& call, const Answer& answer) {
    const Request& sent = call.request;
    Hold& hold = holds_.at(sent.job);
    if (sent.stage == Request::Stage::started && hold.announced) return;
    hold.announced = hold.announced || sent.stage != Request::Stage::started;
    events_->push_back(
        job_event(Kind::announced, booking.job,
                  fmt::format("announced {:.0f} W; ready in {:.0f} s{}", sent.rack.value,
                              std::ceil(answer.ready_in.count()), answer.fits ? "" : "; that is more than it can cool"),
                  call.rack, sent.rack.value));
}

Holds::Readiness Holds::readiness(const Booking& booking) const {
    const std::string id = request_id(*site_, booking.job.id, booking.job.restart);
    Readiness racks;
    for (const auto& [rack, added] : booking.racks) {
        if (!requests_->is_told(rack) || added < site_->min_hold || added <= Watts{0}) continue;
        racks.matter = true;
        const Link& link = requests_->link(rack);
        const std::string& silence = budgets_->trouble(rack);
        const Answer* answer = link.answer(id);
        // Holding a job cannot open a valve that is out of reach.
        if (link.is_failing(id) || (answer == nullptr && !silence.empty())) {
            const std::string& refusal = requests_->trouble(rack);
            racks.trouble = fmt::format("the controller of rack {} cannot be told: {}", site_->racks[rack].name,
                                        link.is_failing(id) && !refusal.empty() ? refusal : silence);
        } else if (answer == nullptr) {
            racks.are_awaited = true;
        } else if (answer->ready_in > racks.ready_in) {
            racks.ready_in = answer->ready_in;
            racks.slowest = rack;
        }
    }
    return racks;
}

/// Jobs that got their nodes in one scheduler pass are judged in the order that their hooks come.
std::string Holds::excess_of(const View& real, JobId job) const {
    const View view = fill_->of(real);
    const Booking& booking = *view.ledger.find(job);
    const Counted admitted = [&](const Booking& other) {
        const Hold& its = holds_.at(other.job.id);
        return &other == &booking ||
               (its.excess.empty() && (its.first_asked || view.now - its.allocated_at > hook_comes_within));
    };
    return scheduling::excess_of(view, *budgets_, booking, admitted);
}

/// The fence leaves this nothing to find, unless it was off or a capacity has just fallen.
void Holds::check_admission(const View& view, const Booking& booking, Hold& hold) {
    const std::string excess = excess_of(view, booking.job.id);
    if (excess.empty()) return;
    hold.may_overload = !site_->placement.admission || site_->observe || hold.is_oversize ||
                        !booking.job.reservation.empty() || is_paused(*budgets_, booking);
    if (hold.may_overload)
        return events_->push_back(job_event(Kind::overload, booking.job, excess + ", and runs all the same"));
    hold.excess = excess;
    reconsider(booking.job.id);
}

void Holds::judge_wait(const Booking& booking, Hold& hold, Instant now) const {
    const Readiness racks = readiness(booking);
    const Seconds powering_up = std::max(hold.nodes_up_at.value_or(now) - now, Seconds{0});
    const Seconds wait = racks.ready_in - hold.credit - powering_up;
    const Seconds left = hold.ends_by - now;
    const bool is_ready = !racks.are_awaited && wait <= Seconds{0};
    const auto go = [&](Kind outcome, std::string reason) {
        hold.outcome = outcome;
        hold.verdict = {.wait = false, .reason = std::move(reason)};
    };
    if (!hold.excess.empty() && left > Seconds{0}) {
        hold.verdict = {.ready_in = left, .reason = hold.excess};
        return;
    }
    if (!racks.matter)
        return go(Kind::unheld, site_->observe                  ? "precool only observes"
                                : is_paused(*budgets_, booking) ? "its racks are paused"
                                                                : "it adds no heat worth waiting for");
    if (is_ready || left <= Seconds{0}) {
        if (!racks.trouble.empty()) return go(Kind::unready, racks.trouble);
        if (!hold.excess.empty()) return go(Kind::unready, "it may be held no longer, though there is no room for it");
        if (is_ready) return go(Kind::precooled, "its racks are ready");
        if (site_->max_hold <= Seconds{0}) return go(Kind::unready, "max_hold_s is 0, so no job waits for its racks");
        if (hold.ends_by < hold.allocated_at + site_->max_hold)
            return go(Kind::unready, "its time limit is too short for a longer hold, though a rack is not ready");
        return go(Kind::unready,
                  fmt::format("max_hold_s = {:g} is over, though a rack is not ready", site_->max_hold.count()));
    }
    if (wait > Seconds{0})
        hold.verdict = {.ready_in = std::min(wait, left),
                        .reason =
                            fmt::format("rack {} is opening its coolant valve", site_->racks[racks.slowest].name)};
}

void Holds::try_ramp(const View& view, const Booking& booking, Hold& hold) {
    if (!site_->caps.ramp || !gpus_->could_cap() || !hold.excess.empty() || hold.nodes_up_at) return;
    const Readiness racks = readiness(booking);
    if (racks.are_awaited || !racks.trouble.empty()) return;
    const std::string id = request_id(*site_, booking.job.id, booking.job.restart);
    std::map<RackId, std::vector<protocol::Allowance>> staircases;
    for (const auto& [rack, added] : booking.racks)
        if (const Answer* answer = requests_->link(rack).answer(id);
            answer != nullptr && added >= site_->min_hold && answer->ready_in > hold.credit)
            staircases[rack] = answer->ramp;
    auto ramp = plan_ramp(view, *gpus_, booking, staircases, hold.credit);
    if (!ramp || ramp->empty()) return;
    errands_.ramps[booking.job.id] = std::move(*ramp);
    hold.outcome = Kind::precooled;
    hold.verdict = {.wait = false, .reason = "it starts under a cap that rises as its racks' valves open"};
}

/// Nodes that are powering up give lead time for free. The quickest power-up yet seen says how much.
void Holds::follow_power_up(const View& view, const Booking& booking, Hold& hold) {
    const bool is_asleep = booking.job.state == Job::State::configuring &&
                           std::ranges::any_of(booking.job.shares, [&](const Share& share) {
                               return view.cluster.nodes[share.node].asleep;
                           });
    std::optional<Instant> up_at;
    if (is_asleep) up_at = hold.allocated_at + quickest_power_up_.value_or(Seconds{0});
    if (!is_asleep && hold.nodes_up_at)
        quickest_power_up_ = std::min(quickest_power_up_.value_or(Seconds::max()), view.now - hold.allocated_at);
    if (std::exchange(hold.nodes_up_at, up_at) == up_at) return;
    for (const auto& [rack, added] : booking.racks) errands_.racks.insert(rack);
}

void Holds::judge(const View& view, const Booking& booking, Hold& hold) {
    follow_power_up(view, booking, hold);
    // Slurm would end a job whose limit ran out in a hold on its node, before the time could be given back.
    if (const auto end = hold.first_asked_on_node && booking.job.state == Job::State::running ? latest_end(booking.job)
                                                                                              : std::nullopt)
        hold.ends_by = std::min(hold.ends_by, *end - time_to_extend);
    if (!hold.excess.empty()) hold.excess = excess_of(view, booking.job.id);
    if (hold.verdict.wait) {
        judge_wait(booking, hold, view.now);
        // A capacity may have fallen during the hold, and a rack that can do no more reports no further wait.
        if (!hold.verdict.wait && hold.told_of_wait && hold.excess.empty() && !hold.may_overload) {
            check_admission(view, booking, hold);
            if (!hold.excess.empty()) judge_wait(booking, hold, view.now);
        }
    }
    if (hold.verdict.wait) try_ramp(view, booking, hold);
    if (hold.verdict.wait) return;
    if (!hold.excess.empty())
        events_->push_back(
            job_event(Kind::overload, booking.job, std::exchange(hold.excess, {}) + ", and runs all the same"));
    if (hold.nodes_up_at) return;
    holding_.erase(booking.job.id);
    errands_.held.emplace_back(booking.job.id, false);
}

/// Slurm never launches a batch job that is suspended while PrologSlurmctld runs, nor from 25.11 one whose prolog meets
/// a reconfigure.
bool Holds::may_hold(const Waiter& waiter, const Job& job) const {
    return waiter.call.waits && (waiter.call.on_node || !job.batch || site_->slurm.may_hold_batch_in_slurmctld);
}

void Holds::advance(const View& view) {
    for (const Waiter& waiter : waiters_) {
        const Booking* booking = booking_for(waiter, view.ledger);
        if (booking == nullptr || !may_hold(waiter, booking->job)) continue;
        Hold& hold = holds_.at(booking->job.id);
        if (waiter.call.on_node && !hold.first_asked_on_node && !hold.is_final)
            hold.first_asked_on_node = waiter.came_at;
        if (hold.first_asked) continue;
        check_admission(view, *booking, hold);
        hold.first_asked = waiter.came_at;
    }
    for (auto next = holding_.begin(); next != holding_.end();) {
        const JobId id = *next++;
        judge(view, *view.ledger.find(id), holds_.at(id));
    }
    std::erase_if(waiters_, [&](Waiter& waiter) { return answer(view, waiter); });
    give_time_back(view.ledger);
}

bool Holds::answer(const View& view, Waiter& waiter) {
    const protocol::HookCall& call = waiter.call;
    const Seconds waited = view.now - waiter.came_at;
    const Booking* booking = view.ledger.find(call.job);
    if (booking != nullptr && call.restart && *call.restart < booking->job.restart)
        return reply(waiter, {.wait = false, .reason = "that run is over"});
    if (booking_for(waiter, view.ledger) == nullptr) {
        if (!std::exchange(waiter.is_looked_up, true)) errands_.look_ups.insert(call.job);
        if (waited < look_up_within) return false;
        const std::string why = "slurmctld did not describe it in time";
        events_->push_back({.kind = Kind::unready, .job = call.job, .text = "goes on without pre-cooling: " + why});
        return reply(waiter, {.wait = false, .reason = why});
    }
    waiter.is_looked_up = false; // The job may yet be cancelled.
    if (!may_hold(waiter, booking->job)) return reply(waiter, {.wait = false, .reason = "announced"});

    Hold& hold = holds_.at(call.job);
    const Verdict& verdict = hold.verdict;
    const bool knows_wait = verdict.wait && verdict.ready_in > Seconds{0};
    if (knows_wait && !std::exchange(hold.told_of_wait, true)) {
        const std::string text =
            fmt::format("held for about {:.0f} s: {}", std::ceil(verdict.ready_in.count()), verdict.reason);
        events_->push_back(job_event(Kind::held, booking->job, text));
        if (!booking->job.batch)
            errands_.calls.emplace_back(
                slurm::Notify{.id = call.job, .text = fmt::format("precool: job {} is {}", call.job, text)});
    }
    if (knows_wait && !owing_.contains(call.job)) owe(booking->job, hold, view.now + verdict.ready_in);
    if (!verdict.wait && !std::exchange(hold.is_final, true)) let_go(*booking, hold, view.now);
    if (verdict.wait && !(call.is_first && knows_wait) && waited < answer_within) return false;
    return reply(waiter, verdict);
}

bool Holds::reply(const Waiter& waiter, const Verdict& verdict) {
    errands_.replies.push_back(
        {.ticket = waiter.call.ticket, .wait = verdict.wait, .ready_in = verdict.ready_in, .reason = verdict.reason});
    // The job is about to start, which its racks should hear soon.
    errands_.poll_soon = errands_.poll_soon || !verdict.wait;
    return true;
}

void Holds::let_go(const Booking& booking, Hold& hold, Instant now) {
    const double held = (now - *hold.first_asked).count();
    const bool waited = hold.told_of_wait || held >= 1;
    const std::string credit =
        hold.credit > Seconds{0} ? fmt::format(", given a warm-up of {:.0f} s", hold.credit.count()) : "";
    events_->push_back(
        job_event(hold.outcome, booking.job,
                  fmt::format("{}: {}{}", waited ? fmt::format("released after {:.1f} s", held) : "not held",
                              hold.verdict.reason, hold.outcome == Kind::precooled ? credit : ""),
                  {}, waited ? held : 0));
    if (!waited) return;
    owe(booking.job, hold, now);
    if (hold.owed > Seconds{0}) owing_.insert(booking.job.id);
}

void Holds::owe(const Job& job, Hold& hold, Instant until) {
    if (!hold.first_asked_on_node || !job.limit || site_->observe) return;
    // The hold may have begun under an earlier daemon, so a batch job is owed all its time so far.
    const Instant from = job.batch ? std::min(*hold.first_asked_on_node, hold.allocated_at) : *hold.first_asked_on_node;
    const Seconds lost = std::min(until - from, site_->max_hold + hook_comes_within);
    const Seconds owed = std::max(Seconds{0}, Seconds{std::ceil(lost.count())} - hold.paid);
    errands_.has_news = errands_.has_news || owed > hold.owed;
    hold.owed = owed;
}

/// Slurm moves only the end of a job that is running, so a suspended one is paid when it resumes.
void Holds::give_time_back(const Ledger& ledger) {
    std::erase_if(owing_, [&](JobId id) {
        const Job& job = ledger.find(id)->job;
        if (job.state != Job::State::running) return false;
        Hold& hold = holds_.at(id);
        errands_.calls.emplace_back(slurm::ExtendJob{.id = id, .restart = job.restart, .by = hold.owed});
        hold.paid += std::exchange(hold.owed, Seconds{0});
        errands_.has_news = true;
        return true;
    });
}

void Holds::remember(Memory& memory) const {
    memory.held = recalled_;
    for (const auto& [id, hold] : holds_)
        if (hold.owed > Seconds{0}) memory.held[id] = {.restart = hold.restart, .owed = hold.owed};
}

Instant Holds::next_due(Instant now) const {
    Instant due = Instant::max();
    for (const Waiter& waiter : waiters_)
        due = std::min(due, waiter.came_at + (now - waiter.came_at < answer_within ? answer_within : look_up_within));
    for (const JobId id : holding_)
        if (const Hold& hold = holds_.at(id); hold.verdict.wait) due = std::min(due, hold.ends_by);
    return due;
}

Arrival Holds::arrival_of(JobId id) const {
    const Hold& hold = holds_.at(id);
    return {.credit = hold.credit, .nodes_up_at = hold.nodes_up_at};
}

std::optional<std::string> Holds::explain(JobId id) const {
    const Verdict& verdict = holds_.at(id).verdict;
    if (!verdict.wait || verdict.ready_in <= Seconds{0}) return std::nullopt;
    return fmt::format("It is held for cooling, about {:.0f} s more: {}.", std::ceil(verdict.ready_in.count()),
                       verdict.reason);
}

} // namespace precool::scheduling

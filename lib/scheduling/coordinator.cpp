#include "scheduling/coordinator.hpp"

#include "scheduling/node_update.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace precool::scheduling {
namespace {

// News is stored at once, but no more often than this. Figures that have only improved can wait.
constexpr Seconds least_between_memories{1};
constexpr Seconds most_between_memories{600};

// No later report may come to repeat news of a budget, so this many of those are stored without any wait.
constexpr int urgent_memories_at_once = 8;

} // namespace

Coordinator::Coordinator(Setup setup, Instant now)
    : site_{std::move(setup.site)}, measurements_{site_, setup.history, events_},
      jobs_{site_, setup.evidence != nullptr ? setup.evidence : &measurements_.history(now),
            std::move(setup.memory.hints), events_},
      budgets_{site_, jobs_.estimator(), setup.memory, events_, now},
      faults_{site_, budgets_, setup.memory, setup.clock_offset, events_}, requests_{site_, budgets_, events_},
      caps_{site_, budgets_, setup.memory, events_}, fill_{site_},
      holds_{site_, budgets_, requests_, caps_.gpus(), fill_, events_}, launches_{site_, setup.memory, events_},
      agents_{site_, events_}, forecaster_{events_}, placer_{site_, budgets_, events_}, slurm_{site_},
      clock_offset_{setup.clock_offset}, has_marked_slurm_{setup.memory.has_marked_slurm || !site_.observe} {
    holds_.recall(std::move(setup.memory.held));
    cluster_.nodes.resize(site_.nodes.size());
    cluster_.fenced.resize(site_.nodes.size());
    budgets_.see_time_of_day(now.time_since_epoch() + setup.clock_offset, now);
}

View Coordinator::view(Instant now) const {
    return {.site = site_,
            .cluster = cluster_,
            .estimator = jobs_.estimator(),
            .ledger = jobs_.ledger(),
            .queue = jobs_.queue().front,
            .now = now};
}

void Coordinator::handle(Input input, Instant now) {
    std::visit([this, now](auto& one) { this->take(one, now); }, input);
    caps_.stir();
}

void Coordinator::take(slurm::Result& result, Instant now) {
    const SlurmSync::Outcome outcome = slurm_.finish(result, now);
    measurements_.see_time_of_day(result.since_1970, now);
    budgets_.see_time_of_day(result.since_1970, now);
    clock_offset_ = result.since_1970 - now.time_since_epoch();
    // While another daemon acts, requests with our ids are that one's.
    if (!slurm_.is_acting()) {
        jobs_.doubt();
        faults_.forget_loads();
    }
    if (result.cluster) {
        cluster_ = std::move(*result.cluster);
        cluster_.mark_fenced(now);
        measurements_.see_cluster(cluster_);
        if (jobs_.see_hardware(cluster_.nodes)) budgets_.see_hardware(now);
        pass_on_hardware(now);
        forecaster_.see_cluster(site_, cluster_);
        placer_.see_cluster();
    }
    if (result.jobs) {
        const auto outcomes = std::move(result.jobs->ended);
        launches_.see(*result.jobs, now);
        jobs_.see(std::move(*result.jobs));
        pass_on_job_changes(now);
        if (jobs_.is_current()) holds_.forget_ended();
        measurements_.see_outcomes(outcomes);
        budgets_.queries().see_listing(budgets_.budgets(), ledger(), now);
    }
    if (outcome.wants_placement) budgets_.see_listing(ledger(), now);
    if (!outcome.looked_up.empty()) holds_.looked_up(outcome.looked_up, outcome.asked_at, result.error, ledger());
    if (outcome.errand) see_errand(*outcome.errand, result, now);
    if (outcome.wants_placement) place(now);
}

void Coordinator::see_errand(const slurm::Call& call, const slurm::Result& result, Instant now) {
    if (const auto* extension = std::get_if<slurm::ExtendJob>(&call)) see_extension(*extension, result.error, now);
    if (const auto* relaunch = std::get_if<slurm::RelaunchJob>(&call)) launches_.see_answer(*relaunch, result, now);
    if (const auto* ban = std::get_if<slurm::ForbidRequeue>(&call)) launches_.see_answer(*ban, result, now);
}

void Coordinator::see_extension(const slurm::ExtendJob& extension, const std::string& error, Instant now) {
    const Booking* booking = ledger().find(extension.id);
    if (booking == nullptr || booking->job.restart != extension.restart) return;
    if (!error.empty() && extension.is_for_cap) caps_.refused(extension, now);
    const double by = extension.by.count();
    const std::string moved = extension.is_for_cap
                                  ? fmt::format("its end is moved by {:.0f} s, to make up for its caps", by)
                                  : fmt::format("its end is moved by the {:.0f} s that it was held", by);
    events_.push_back(
        job_event(Event::Kind::extended, booking->job, error.empty() ? moved : error, {}, error.empty() ? by : 0));
}

void Coordinator::take(const protocol::AgentCall& call, Instant now) {
    const auto node = site_.node_ids.find(call.report.node);
    // Orders from a ledger that lacks Slurm's jobs would end their measuring.
    if (node == site_.node_ids.end() || !jobs_.is_current()) return agents_.refuse(call.ticket);
    for (const Tenant& tenant : caps_.see(view(now), node->second, call.report))
        measurements_.see_slowed(tenant, caps_.is_ramping(tenant.job().id), now);
    holds_.see_gpus(view(now), node->second);
    measurements_.see_agent(node->second, call.report, cluster_, ledger(), now);
    agents_.hear(node->second, call, now);
}

void Coordinator::take(Polled& polled, Instant now) {
    requests_.polled(polled.poll);
    if (polled.error.empty())
        pass_on_reports(polled, now);
    else
        budgets_.miss(polled.poll.controller, polled.error, now);
    for (const RackId rack : site_.controllers[polled.poll.controller].racks) faults_.see_rack(rack, ledger(), now);
}

void Coordinator::pass_on_reports(Polled& polled, Instant now) {
    const Poll& poll = polled.poll;
    const auto posted = [&](RackId rack, const protocol::RackReport& report) {
        return requests_.posted(rack, report, poll.asked_at);
    };
    const auto believed =
        budgets_.see(poll.controller, std::move(polled.reports), jobs_.is_current() ? &ledger() : nullptr, posted, now);
    // Until Slurm has been read, a request of ours may belong to a running job. One who only observes owns none.
    if (!jobs_.is_current()) return;
    for (const RackId rack : believed) {
        const protocol::RackReport& report = *budgets_.report(rack);
        if (report.idle) measurements_.see_rack_idle(rack, *report.idle);
        if (report.power) measurements_.see_meter(rack, *report.power, cluster_, ledger(), now);
    }
    pass_on_hardware(now);
    if (site_.observe) return;
    for (const RackId rack : believed) requests_.compare(rack, *budgets_.report(rack), poll.asked_at);
}

void Coordinator::take(const Answered& answered, Instant now) {
    const RackCall& call = answered.call;
    if (!answered.error.empty()) return requests_.failed(call, answered.error, now);
    if (!call.withdraw && call.request.stage == Request::Stage::standby)
        forecaster_.see_quote(call, ledger().load(call.rack), answered.answer, now);
    if (!requests_.answered(call, answered.answer, now)) return;
    if (const Booking* booking = ledger().find(call.request.job)) holds_.announced(*booking, call, answered.answer);
}

void Coordinator::take(Memory::Reduction& reduction, Instant now) {
    budgets_.reduce(std::move(reduction), now);
    slurm_.poll_soon();
}

void Coordinator::take(const ClearReductions& clear, Instant /*now*/) {
    budgets_.clear_reductions(clear.name);
    slurm_.poll_soon();
}

void Coordinator::take(const Assume& assume, Instant now) {
    budgets_.assume(assume.rack, assume.capacity, now);
    faults_.see_rack(assume.rack, ledger(), now);
}

void Coordinator::take(const Pause& pause, Instant /*now*/) {
    budgets_.set_paused(pause.rack, pause.paused);
    requests_.touch(pause.rack);
    agents_.touch(pause.rack);
    slurm_.poll_soon();
}

/// Measurements may have corrected some nodes' watts, on which every booking there rests.
void Coordinator::pass_on_hardware(Instant now) {
    const std::set<RackId> racks = measurements_.take_changed_racks();
    if (racks.empty()) return;
    jobs_.see_watts(racks, cluster_.nodes);
    budgets_.see_hardware(now);
    for (const RackId rack : racks) {
        requests_.touch(rack);
        agents_.touch(rack);
        budgets_.see_booked(rack, ledger().load(rack), now);
    }
}

void Coordinator::pass_on_job_changes(Instant now) {
    const JobTracker::Changes changes = jobs_.take_changes();
    for (const Booking& booking : changes.ended) {
        holds_.end(booking.job.id);
        caps_.end(booking.job);
        faults_.see_end(booking);
        forecaster_.see_end(booking.job, now);
        measurements_.see_end(booking, now);
    }
    for (const JobId id : changes.began) {
        const Booking& booking = *ledger().find(id);
        if (holds_.begin(view(now), booking, placer_.let_in_oversize(booking.job))) forecaster_.see_start(booking, now);
    }
    for (const RackId rack : changes.racks) {
        fill_.touch(rack);
        requests_.touch(rack);
        agents_.touch(rack);
        budgets_.see_booked(rack, ledger().load(rack), now);
    }
    fill_.catch_up(ledger());
    has_news_ = has_news_ || changes.hints;
}

void Coordinator::pass_on_errands(Instant now) {
    Holds::Errands errands = holds_.take_errands();
    for (auto& [id, ramp] : errands.ramps) caps_.start_ramp(*ledger().find(id), std::move(ramp), now);
    for (const auto& [id, is_held] : errands.held) {
        jobs_.set_held(id, is_held);
        if (const Booking* booking = is_held ? nullptr : ledger().find(id)) caps_.see_start(view(now), *booking);
    }
    for (const RackId rack : errands.racks) requests_.touch(rack);
    for (const JobId id : errands.look_ups) slurm_.look_up(id, now);
    for (slurm::Call& call : errands.calls) slurm_.send(std::move(call));
    if (errands.poll_soon) slurm_.poll_soon();
    has_news_ = has_news_ || errands.has_news;
    std::ranges::move(errands.replies, std::back_inserter(actions_));
    pass_on_job_changes(now);
    if (slurm_.is_acting()) requests_.restate(view(now), [&](JobId id) { return holds_.arrival_of(id); });
}

void Coordinator::pass_on_caps(Instant now) {
    for (const NodeId node : agents_.take_overdue(now)) caps_.lose(node);
    if (!jobs_.is_current()) return caps_.rest();
    PowerCaps::Errands errands = caps_.advance(view(now), now.time_since_epoch() + clock_offset_);
    for (const RackId rack : errands.racks) agents_.touch(rack);
    agents_.hurry(errands.watched);
    for (const Tenant& tenant : errands.slowed) measurements_.see_slowed(tenant, false, now);
    for (const slurm::ExtendJob& extension : errands.extensions) slurm_.send(extension);
    for (const auto& [rack, carried] : errands.carried) budgets_.see_carried(rack, carried, now);
    if (!site_.caps.floor_command.empty()) std::ranges::move(errands.floors, std::back_inserter(actions_));
    has_news_ = has_news_ || errands.has_news;
}

void Coordinator::place(Instant now) {
    std::ranges::move(measurements_.advance(cluster_, ledger(), now), std::back_inserter(actions_));
    pass_on_hardware(now);
    // A pass may have run out since the cluster was read.
    if (!cluster_.barriers.empty()) cluster_.mark_fenced(now);
    const View present = view(now);
    faults_.see_loads(fill_.of(present).ledger, caps_, now);
    requests_.set_outlooks(forecaster_.look_ahead(present, budgets_, requests_));
    // Until each controller has answered or failed, an earlier daemon's fence is all that is known of its racks.
    if (budgets_.is_awaiting()) return slurm_.leave_as_it_is(now);
    fill_.review(present, caps_.gpus(), budgets_);
    const Placement placement = placer_.place(fill_.of(present), requests_.expected_loads());
    if (!site_.observe) return void(slurm_.carry_out(present, placement));

    // An observer changes nothing, but it takes back what this same daemon left behind when it was in control.
    if (!has_marked_slurm_) return slurm_.leave_as_it_is(now);
    has_marked_slurm_ = slurm_.carry_out(present, {.updates = plan_release(site_, cluster_)});
    has_news_ = has_news_ || !has_marked_slurm_;
}

std::vector<Action> Coordinator::take_actions(Instant now) {
    for (const JobId id : measurements_.take_changed_jobs(now)) jobs_.revise(id);
    // A job may have been seen, and found its racks ready, before its hook brought the hint.
    for (const auto& [id, hint] : holds_.hints(ledger()))
        if (jobs_.see_hint(id, hint)) holds_.reconsider(id);
    pass_on_errands(now);
    holds_.advance(view(now));
    pass_on_errands(now);
    pass_on_caps(now);
    if (slurm_.is_acting())
        for (slurm::Call& call : launches_.take_calls(now)) slurm_.send(std::move(call));

    if (auto call = slurm_.take_call(now)) actions_.emplace_back(std::move(*call));
    if (slurm_.is_acting()) std::ranges::move(requests_.take_calls(now), std::back_inserter(actions_));
    std::ranges::move(budgets_.queries().take_due(jobs_.is_current(), now), std::back_inserter(actions_));
    // A controller keeps more water flowing while it hears of no scheduler, and a daemon that is blind is none.
    const bool is_passive = !slurm_.is_acting() || !slurm_.health().trouble.empty();
    std::ranges::move(requests_.take_polls(is_passive, now), std::back_inserter(actions_));
    const auto add_caps = [this](NodeId node, protocol::AgentOrders& orders) { caps_.amend(node, orders); };
    std::ranges::move(agents_.take_answers(cluster_, ledger(), add_caps, now), std::back_inserter(actions_));
    remember(now);
    for (Event& event : events_)
        if (slurm_.is_acting() || event.job == 0) actions_.emplace_back(std::move(event));
    events_.clear();
    return std::exchange(actions_, {});
}

void Coordinator::remember(Instant now) {
    const bool has_budget_news = budgets_.take_news();
    has_news_ = launches_.take_news() || has_news_ || has_budget_news;
    if (has_budget_news && urgent_until_ < now + least_between_memories * urgent_memories_at_once)
        urgent_until_ = std::max(urgent_until_, now) + least_between_memories;
    else if (now - (has_news_ ? least_between_memories : most_between_memories) < remembered_at_)
        return;
    actions_.emplace_back(memory());
    remembered_at_ = now;
    has_news_ = false;
}

Memory Coordinator::memory() const {
    Memory memory{.hints = jobs_.hints(), .has_marked_slurm = has_marked_slurm_};
    budgets_.remember(memory);
    holds_.remember(memory);
    launches_.remember(memory);
    caps_.remember(memory);
    faults_.remember(memory);
    return memory;
}

Instant Coordinator::next_due(Instant now) const {
    return std::min({slurm_.next_due(), requests_.next_poll(), budgets_.queries().next_due(jobs_.is_current()),
                     slurm_.is_acting() ? requests_.next_call() : Instant::max(), holds_.next_due(now),
                     agents_.next_due(), caps_.next_due(), measurements_.next_due(),
                     has_news_ ? remembered_at_ + least_between_memories : Instant::max()});
}

std::optional<std::string> Coordinator::explain(JobId id, std::optional<std::uint32_t> uid, Instant now) const {
    const Job* job = jobs_.find(id);
    if (job == nullptr) {
        const auto& behind = jobs_.queue().behind;
        const auto far = std::ranges::find(behind, id, &QueueCut::Behind::id);
        if (far == behind.end() || uid.value_or(far->uid) != far->uid) return std::nullopt;
        return fmt::format("It waits behind {} or more jobs of its partition.", QueueCut::depth);
    }
    if (uid.value_or(job->uid) != job->uid) return std::nullopt;
    if (const Booking* booking = ledger().find(id)) {
        const auto drawn = measurements_.history().so_far(id, job->restart);
        return holds_.explain(id).value_or(fmt::format("It has its nodes, and is booked from {}.{}{}",
                                                       booking->estimates.front().basis, caps_.explain(id, now),
                                                       drawn ? " So far: " + drawn->describe() + "." : "")) +
               faults_.explain(*booking, now);
    }
    return placer_.explain(fill_.of(view(now)), *job) +
           (forecaster_.expects(id) ? " Its racks have been told to expect it." : "");
}

} // namespace precool::scheduling

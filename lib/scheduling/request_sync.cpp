#include "scheduling/request_sync.hpp"

#include <algorithm>

namespace precool::scheduling {
namespace {

constexpr double most_polls_per_s = 500;

} // namespace

RequestSync::RequestSync(const Site& site, const BudgetTracker& budgets, Events& events)
    : site_{&site}, budgets_{&budgets}, events_{&events}, troubles_(site.racks.size()),
      calls_due_(site.racks.size(), Instant::max()), polls_due_(site.controllers.size(), Instant::min()),
      poll_period_{std::max(site.poll, Seconds{static_cast<double>(site.controllers.size()) / most_polls_per_s})},
      is_staggered_(site.controllers.size()) {
    for (RackId rack = 0; rack < site.racks.size(); ++rack) links_.emplace_back(rack);
}

bool RequestSync::is_told(RackId rack) const {
    return site_->racks[rack].controller && !site_->observe && !budgets_->is_paused(rack);
}

void RequestSync::set_outlooks(std::map<RackId, Outlook> outlooks) {
    for (const auto& [rack, outlook] : outlooks_)
        if (!outlooks.contains(rack)) touch(rack);
    for (const auto& [rack, outlook] : outlooks)
        if (const auto known = outlooks_.find(rack); known == outlooks_.end() || known->second != outlook) touch(rack);
    outlooks_ = std::move(outlooks);
}

void RequestSync::restate(const View& view, const std::function<Arrival(JobId)>& arrival_of) {
    static const Outlook nothing;
    for (const RackId rack : changed_) {
        const auto found = outlooks_.find(rack);
        const Outlook& outlook = found != outlooks_.end() ? found->second : nothing;
        links_[rack].want(is_told(rack)
                              ? requests_for(view, rack, budgets_->budgets()[rack].nameplate, outlook, arrival_of)
                              : std::vector<Request>{});
        reschedule(rack);
    }
    changed_.clear();
}

void RequestSync::reschedule(RackId rack) {
    calls_due_[rack] = links_[rack].next_due();
    next_call_ = std::min(next_call_, calls_due_[rack]);
}

std::vector<RackCall> RequestSync::take_calls(Instant now) {
    std::vector<RackCall> calls;
    if (now < next_call_) return calls;
    Instant next = Instant::max();
    for (RackId rack = 0; rack < calls_due_.size(); ++rack) {
        if (calls_due_[rack] <= now) {
            links_[rack].collect(now, calls);
            calls_due_[rack] = links_[rack].next_due();
        }
        next = std::min(next, calls_due_[rack]);
    }
    next_call_ = next;
    return calls;
}

std::vector<Poll> RequestSync::take_polls(bool passive, Instant now) {
    std::vector<Poll> polls;
    if (now < next_poll_) return polls;
    next_poll_ = Instant::max();
    for (ControllerId id = 0; id < polls_due_.size(); ++id) {
        if (polls_due_[id] <= now) {
            const bool tells =
                std::ranges::any_of(site_->controllers[id].racks, [&](RackId rack) { return is_told(rack); });
            polls.push_back({.controller = id, .passive = passive || !tells, .asked_at = now});
            polls_due_[id] = Instant::max();
        }
        next_poll_ = std::min(next_poll_, polls_due_[id]);
    }
    return polls;
}

void RequestSync::polled(const Poll& poll) {
    // After the first round, each controller has its own tenth of the period.
    const double stagger = is_staggered_[poll.controller] ? 0 : static_cast<double>(poll.controller % 10) / 10;
    is_staggered_[poll.controller] = true;
    polls_due_[poll.controller] = poll.asked_at + poll_period_ * (1 + stagger);
    next_poll_ = std::min(next_poll_, polls_due_[poll.controller]);
}

bool RequestSync::answered(const RackCall& call, const Answer& answer, Instant now) {
    troubles_[call.rack].clear();
    const bool is_news = links_[call.rack].answered(call, answer, now);
    reschedule(call.rack);
    return is_news;
}

void RequestSync::failed(const RackCall& call, const std::string& why, Instant now) {
    links_[call.rack].failed(call, now);
    reschedule(call.rack);
    if (std::exchange(troubles_[call.rack], why).empty() && budgets_->trouble(call.rack).empty())
        events_->push_back(
            {.kind = Event::Kind::silent, .rack = call.rack, .text = "its controller takes no request: " + why});
}

void RequestSync::compare(RackId rack, const protocol::RackReport& report, Instant asked_at) {
    // A list that was cut short would make us post everything again in every poll.
    if (report.requests_are_cut) return;
    std::vector<std::string> ours = report.requests;
    std::erase_if(ours, [&](const std::string& id) { return !is_our_request(*site_, id); });
    links_[rack].compare(ours, asked_at, report.lapse);
    reschedule(rack);
}

Watts RequestSync::posted(RackId rack, const protocol::RackReport& report, Instant asked_at) const {
    // The load may be that of an earlier daemon's request, or of the daemon that acts in our place.
    const bool is_inherited = std::ranges::any_of(report.requests, [&](const std::string& id) {
        return links_[rack].last_answer(id) == nullptr && is_our_request(*site_, id);
    });
    return is_inherited ? no_limit : links_[rack].most_posted_since(asked_at);
}

std::map<RackId, Watts> RequestSync::expected_loads() const {
    std::map<RackId, Watts> loads;
    for (const auto& [rack, outlook] : outlooks_) {
        if (outlook.forecasts.empty()) continue;
        for (const Request* wanted : links_[rack].wanted()) {
            const auto is_it = [&](const Forecast& forecast) {
                return forecast.is_firm && forecast.job == wanted->job;
            };
            if (std::ranges::any_of(outlook.forecasts, is_it)) loads[rack] = std::max(loads[rack], wanted->rack);
        }
    }
    return loads;
}

} // namespace precool::scheduling

// Lead time that costs no hold: forecasts, bridges, nodes that are powering up, and racks that stand by.

#include "scheduling/coordinator.hpp"

#include <fmt/core.h>

namespace precool::scheduling {
namespace {

using Kind = Event::Kind;

/// How long before a start a rack hears of it: a little more than its lead time, and 30 to 120 s where that allows.
Seconds notice_for(const std::optional<RackReport>& report) {
    const Seconds lead = report ? report->lead : Seconds{60};
    return std::max(std::clamp(lead + Seconds{15}, Seconds{30}, Seconds{120}), lead + Seconds{5});
}

} // namespace

void Coordinator::look_ahead(Instant now) {
    std::map<RackId, Outlook> outlooks;
    std::set<JobId> foreseen;
    for (const Forecast& forecast : forecaster_.forecast(view(now))) {
        for (const auto& [node, added] : forecast.added) {
            const RackId rack = site_.nodes[node].rack;
            if (added <= Watts{0} || forecast.start - now > notice_for(capacities_.report(rack))) continue;
            auto& forecasts = outlooks[rack].forecasts;
            if (forecasts.empty() || forecasts.back().job != forecast.job) {
                forecasts.push_back({.job = forecast.job,
                                     .restart = forecast.restart,
                                     .start = forecast.start,
                                     .replaces = forecast.replaces,
                                     .is_firm = forecast.is_firm});
                foreseen.insert(forecast.job);
                if (!forecast_jobs_.contains(forecast.job))
                    events_.push_back(
                        {.kind = Kind::forecast,
                         .job = forecast.job,
                         .uid = forecast.uid,
                         .rack = rack,
                         .text = fmt::format("expected in {:.0f} s", std::max(0.0, (forecast.start - now).count()))});
            }
            forecasts.back().added.emplace_back(node, added);
        }
    }
    forecast_jobs_ = std::move(foreseen);

    // A controller that does not know standby requests would take one for a job, and open all the way.
    const auto stands_by = [&](RackId rack) {
        const auto& report = capacities_.report(rack);
        return is_told(rack) && report && report->stands_by;
    };
    for (const auto& [rack, step] : standby_.choose(view(now), forecaster_.next_in_line(), stands_by))
        outlooks[rack].standby_step = step;

    for (RackId rack = 0; rack < racks_.size(); ++rack) {
        const auto found = outlooks.find(rack);
        Outlook outlook = found != outlooks.end() ? std::move(found->second) : Outlook{};
        if (outlook == racks_[rack].outlook) continue;
        racks_[rack].outlook = std::move(outlook);
        changed_racks_.insert(rack);
    }
}

/// Nodes that are powering up give lead time for free. The quickest power-up yet seen says how much.
void Coordinator::follow_power_up(const Booking& booking, Hold& hold, Instant now) {
    const bool is_asleep =
        booking.job.state == Job::State::configuring &&
        std::ranges::any_of(booking.job.shares, [&](const Share& share) { return cluster_.nodes[share.node].asleep; });
    std::optional<Instant> up_at;
    if (is_asleep) up_at = hold.allocated_at + quickest_power_up_.value_or(Seconds{0});
    if (!is_asleep && hold.nodes_up_at)
        quickest_power_up_ = std::min(quickest_power_up_.value_or(Seconds::max()), now - hold.allocated_at);
    if (std::exchange(hold.nodes_up_at, up_at) == up_at) return;
    for (const auto& [rack, added] : booking.racks) changed_racks_.insert(rack);
}

} // namespace precool::scheduling

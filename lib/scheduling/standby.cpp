#include "scheduling/standby.hpp"

#include <algorithm>
#include <tuple>

namespace precool::scheduling {
namespace {

constexpr Seconds burst_lasts{30};
constexpr std::size_t bursts_kept = 200;
constexpr Seconds idle_for_good{86'400}; // after this long with no start, no water is spent on the next

/// What could still start on the node, at nameplate.
Watts free_watts(const View& view, NodeId node) {
    const NodeState& state = view.cluster.nodes[node];
    if (!state.known || !state.up || state.asleep || view.cluster.fenced[node]) return Watts{0};
    Watts free = view.estimator.ceiling(node);
    int cpus = state.cpus;
    for (const auto& tenant : view.ledger.tenants(node)) {
        free -= tenant.estimate().nameplate;
        cpus -= tenant.share().cpus;
    }
    return cpus > 0 ? std::max(free, Watts{0}) : Watts{0};
}

} // namespace

void Standby::saw_start(const Booking& booking, Instant now) {
    if (bursts_.empty() || now - bursts_.back().began > burst_lasts) bursts_.push_back({.began = now});
    for (const auto& [rack, added] : booking.racks) bursts_.back().added += added;
    if (bursts_.size() > bursts_kept) bursts_.pop_front();
    largest_ = std::ranges::max(bursts_, {}, &Burst::added).added;
}

std::map<RackId, Watts> Standby::choose(const View& view, const std::optional<Forecast>& next_in_line,
                                        const Cost& cost) const {
    std::map<RackId, Watts> chosen;
    LitresPerMinute budget = view.site.lead.standby_budget;
    if (budget <= LitresPerMinute{0}) return chosen;
    // A rack whose cost is unknown is tried, and is the last until its controller has named the cost.
    const auto afford = [&](RackId rack, Watts step) {
        const auto flow = cost(rack);
        if (flow && *flow > budget) return false;
        chosen[rack] = step;
        budget -= flow.value_or(budget);
        return flow.has_value();
    };

    if (next_in_line) {
        std::map<RackId, Watts> steps;
        const Counted stays = [&](const Booking& booking) {
            return std::ranges::count(next_in_line->replaces, booking.job.id) == 0;
        };
        for (const auto& [node, added] : next_in_line->added)
            steps[view.rack_of(node)] += added + view.ledger.added(node, stays) - view.ledger.added(node);
        for (const auto& [rack, step] : steps)
            if (step >= view.site.min_hold && view.site.racks[rack].has_controller && !afford(rack, step))
                return chosen;
    }
    if (bursts_.empty() || view.now - bursts_.back().began > idle_for_good) return chosen;

    std::vector<std::tuple<std::uint32_t, RackId, Watts>> order;
    for (RackId rack = 0; rack < view.site.racks.size(); ++rack) {
        Watts free;
        std::uint32_t weight = std::numeric_limits<std::uint32_t>::max();
        for (const NodeId node : view.site.racks[rack].nodes) {
            const Watts watts = free_watts(view, node);
            free += watts;
            if (watts > Watts{0}) weight = std::min(weight, view.cluster.nodes[node].weight);
        }
        if (free >= view.site.min_hold && view.site.racks[rack].has_controller) order.emplace_back(weight, rack, free);
    }
    std::ranges::sort(order);
    // A job passes over racks that are too full for it, so only a rack that could take all of it uses it up.
    Watts uncovered = largest_;
    for (const auto& [weight, rack, free] : order) {
        if (uncovered < view.site.min_hold) break;
        if (!chosen.contains(rack) && !afford(rack, std::min(free, uncovered))) break;
        if (free >= uncovered || view.ledger.jobs_in(rack).empty()) uncovered -= free;
    }
    return chosen;
}

} // namespace precool::scheduling

#include "scheduling/placer.hpp"

#include "scheduling/node_update.hpp"
#include "scheduling/why.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace precool::scheduling {

Placement Placer::place(const View& view, const std::map<RackId, Watts>& expected) {
    const Budgets& budgets = budgets_->budgets();
    bool is_ample = true;
    for (BudgetId id = 0; id < budgets.size() && is_ample; ++id) is_ample = budgets[id].is_ample(view.now);
    bool has_unknown = false;
    for (RackId rack = 0; rack < view.site.racks.size() && !has_unknown; ++rack)
        has_unknown = budgets_->is_unknown(rack);
    // Without features, a site that can cool all of its nodes has nothing to be told, whatever its jobs do.
    const bool is_quiet = is_ample && !has_unknown && !view.site.placement.features;
    if (is_quiet && is_settled_) return {};

    Placement placement;
    if (is_ample || !view.site.placement.fence) {
        line_.clear();
    } else {
        Draft draft{view, *budgets_};
        // An observer cannot learn from Slurm how its offers would have fared.
        if (!view.site.observe) line_.serve(draft);
        placement = std::move(draft).finish();
    }
    std::vector<bool> closed(view.site.nodes.size());
    for (const auto* nodes : {&placement.fence, &placement.core_fence})
        for (const NodeId node : *nodes) closed[node] = true;
    for (const Pass& pass : placement.passes)
        for (const NodeId node : pass.nodes) closed[node] = true;
    tell_fence(view, closed);

    std::vector<Watts> shown = spare(view, expected);
    for (RackId rack = 0; rack < shown.size(); ++rack)
        shown[rack] = shown_spare_[rack].see(shown[rack], no_limit, view.now);
    placement.updates = plan_node_updates(view, *budgets_, shown, closed);
    is_settled_ = is_quiet && placement.updates.empty();
    return placement;
}

std::vector<Watts> Placer::spare(const View& view, const std::map<RackId, Watts>& expected) const {
    Account account = booked_account(idle_account(view.site, budgets_->budgets(), view.now), view.site, view.ledger);
    for (const auto& [rack, load] : expected) {
        const auto& nodes = view.site.racks[rack].nodes;
        const Watts more = std::max(Watts{0}, load - view.ledger.load(rack));
        for (const NodeId node : nodes) account.charge(node, more / static_cast<double>(nodes.size()));
    }
    std::vector<Watts> spare(view.site.racks.size(), no_limit);
    for (NodeId node = 0; node < view.site.nodes.size(); ++node) {
        Watts& least = spare[view.rack_of(node)];
        least = std::min(least, std::max(Watts{0}, account.left(node)));
    }
    return spare;
}

void Placer::tell_fence(const View& view, const std::vector<bool>& closed) {
    for (RackId rack = 0; rack < told_fenced_.size(); ++rack) {
        const auto& nodes = view.site.racks[rack].nodes;
        const auto count =
            static_cast<std::size_t>(std::ranges::count_if(nodes, [&](NodeId node) { return closed[node]; }));
        if (std::exchange(told_fenced_[rack], count) == count) continue;
        events_->push_back(
            {.kind = Event::Kind::fence,
             .rack = rack,
             .text = fmt::format("{} {} of {} nodes, at {:.0f} W booked of {:.0f} W",
                                 view.site.observe ? "would fence" : "fences", count, nodes.size(),
                                 view.ledger.load(rack).value, budgets_->budgets()[rack].capacity_at(view.now).value),
             .value = static_cast<double>(count)});
    }
}

std::string Placer::explain(const View& view, const Job& job) const {
    return why_it_waits(view, *budgets_, job, line_.standing_of(job));
}

} // namespace precool::scheduling

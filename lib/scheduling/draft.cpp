#include "scheduling/draft.hpp"

#include "cluster/constraint.hpp"
#include "scheduling/reductions.hpp"

#include <algorithm>
#include <array>

namespace precool::scheduling {
namespace {

bool has_waiting_job(const View& view, const Reservation& reservation) {
    return std::ranges::any_of(view.queue, [&](const Job& job) {
        return !job.reservation.empty() && lists_feature(job.reservation, reservation.name);
    });
}

} // namespace

Draft::Draft(const View& present, const BudgetTracker& tracker)
    : view{present}, budgets{tracker.budgets()}, nodes(view.site.nodes.size()), reserved{reserved_nodes(view)},
      floor{idle_account(view.site, budgets, view.now)}, booked{booked_account(floor, view.site, view.ledger)},
      left{booked} {
    for (NodeId id = 0; id < nodes.size(); ++id) {
        const NodeState& state = view.cluster.nodes[id];
        // Slurm cannot delete a dynamic node that is in a reservation, and such a node is drained or down by then.
        const bool is_gone = !state.known || (state.dynamic && !state.up);
        if (!is_gone && !tracker.is_paused(view.rack_of(id))) continue;
        if (state.known && state.up) keep_open(id);
        nodes[id].mark = Mark::open;
        nodes[id].closing = Closing::never;
    }
    see_reservations();
    keep_clear_of_reductions(*this);
}

/// No fence stops the jobs of the site's reservations, so their nodes are charged first. They are still closed where
/// that does not fit, or the queue would rush in at the moment that the reservation ends.
void Draft::see_reservations() {
    using Kind = Reservation::Kind;
    for (const Reservation& reservation : view.cluster.reservations) {
        if (reservation.end <= view.now) continue;
        const Kind kind = reservation.kind;
        const bool is_near = reservation.start <= view.now + yield_ahead && kind != Kind::floating;
        const bool takes_jobs =
            is_near && kind != Kind::cores && (kind != Kind::maintenance || has_waiting_job(view, reservation));
        for (const NodeId id : reservation.nodes) {
            Node& node = nodes[id];
            if (kind != Kind::cores) node.room_until = std::min(node.room_until, reservation.start);
            if (node.closing == Closing::never) continue;
            if (is_near && (kind == Kind::ordinary || kind == Kind::cores)) node.closing = Closing::by_cores;
            if (takes_jobs && view.cluster.nodes[id].up) keep_open(id);
        }
    }
}

bool Draft::try_to_open(NodeId id) {
    Node& node = nodes[id];
    if (node.mark != Mark::undecided) return node.mark == Mark::open;
    // A node that can add no heat need not wait for other jobs' claims, but a leak closes it like any other.
    const bool is_cold = view.estimator.node_nameplate(id) <= Watts{0};
    if (is_cold ? booked.fits(id, Watts{0}) : left.take(id, cost_to_open(id))) node.mark = Mark::open;
    return node.mark == Mark::open;
}

void Draft::keep_open(NodeId id) {
    if (std::exchange(nodes[id].is_kept, true)) return;
    floor.charge(id, view.estimator.node_nameplate(id));
    if (try_to_open(id)) return;
    nodes[id].mark = Mark::closed;
    left.charge(id, cost_to_open(id));
}

Placement Draft::finish() && {
    // Idle nodes come first, then those with GPUs free, then full ones, and last those that no job can have. Among
    // equals, an open node stays open.
    std::array<std::vector<NodeId>, 8> ranks;
    for (NodeId id = 0; id < nodes.size(); ++id) {
        if (nodes[id].mark != Mark::undecided) continue;
        const Ledger::Use& use = view.ledger.use(id);
        const std::size_t rank = reserved[id] || !view.cluster.nodes[id].up ? 3
                                 : use.cpus == 0                            ? 0
                                 : use.gpus < view.estimator.gpu_count(id)  ? 1
                                                                            : 2;
        ranks.at(rank * 2 + (view.cluster.fenced[id] ? 1 : 0)).push_back(id);
    }
    for (const auto& rank : ranks)
        for (const NodeId id : rank) try_to_open(id);

    for (NodeId id = 0; id < nodes.size(); ++id) {
        const Node& node = nodes[id];
        if (node.closing != Closing::whole) placement.yielded.push_back(id);
        if (node.mark == Mark::open || node.is_in_pass) continue;
        (node.closing == Closing::whole ? placement.fence : placement.core_fence).push_back(id);
    }
    for (Gate& gate : placement.gates) std::erase_if(gate.nodes, [&](NodeId id) { return nodes[id].is_in_pass; });
    std::erase_if(placement.gates, [](const Gate& gate) { return gate.nodes.empty(); });
    return std::move(placement);
}

} // namespace precool::scheduling

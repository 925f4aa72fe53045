#include "scheduling/gpu_boards.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

namespace precool::scheduling {
namespace {

// These are shares of a board's top limit. A reading trails a limit that is being lifted by about the first.
constexpr double pinned_within = 0.08;
constexpr double steady_within = 0.003;
constexpr double agrees_within = 0.02;

constexpr Seconds reading_trails{2};
constexpr Seconds demand_fades_in{3}; // Training dips between its steps, which frees no watts.

void see_limits(Board& board, const protocol::GpuReport& gpu, Instant now) {
    const protocol::GpuLimits& limits = gpu.limits;
    board.can_cap = gpu.can_cap && gpu.found && limits.least && *gpu.found > Watts{0};
    board.top = gpu.found.value_or(limits.requested.value_or(limits.enforced.value_or(Watts{0})));
    board.most = std::max(limits.most.value_or(board.top), board.top);
    board.least = std::min(limits.least.value_or(board.top), board.top);
    board.limit = std::min({board.top, limits.requested.value_or(board.top), limits.enforced.value_or(board.top)});
    board.is_capped = limits.requested && *limits.requested < board.top - Watts{1};
    if (std::abs((board.limit - board.steady_limit).value) <= board.top.value * steady_within) return;
    board.steady_limit = board.limit;
    board.steady_since = now;
}

void see_draw(Board& board, std::optional<Watts> draw, Seconds since_last, bool is_first, Instant now) {
    board.draw = draw;
    if (!draw) board.kept_limit = no_limit;
    board.is_pinned = draw && board.is_capped && *draw >= board.limit - board.top * pinned_within;
    if (!board.is_pinned) {
        const Watts faded =
            board.demand + (draw.value_or(Watts{0}) - board.demand) * std::min(1.0, since_last / demand_fades_in);
        board.demand = draw ? std::max(*draw, faded) : Watts{0};
        board.offset = std::max(board.offset, Watts{0});
        if (board.is_capped) return;
        board.offset = board.last_offset = Watts{0};
        board.offset_at = no_limit;
        return;
    }
    // A board that has grown into its cap does not show how much more it would take.
    if (*draw > board.demand * 1.03) board.demand = std::max(board.top, *draw);
    const Watts offset = *draw - board.limit;
    // A cap that is on a board when it is first heard of is an earlier daemon's, and has had time to take effect.
    if (is_first) {
        board.offset = board.last_offset = std::max(offset, Watts{0});
        board.offset_at = board.limit;
    }
    if (now - board.steady_since < reading_trails) return;
    // One high reading may be from the moment in which another program had reset the limit.
    const Watts earlier = std::exchange(board.last_offset, offset);
    board.offset = std::min(offset, earlier);
    if (offset <= earlier + board.top * agrees_within) board.offset_at = board.limit;
    if (offset <= board.top * steady_within)
        board.kept_limit = std::min(board.kept_limit, board.limit);
    else if (board.offset > board.top * agrees_within)
        board.kept_limit = no_limit;
}

} // namespace

void GpuBoards::see(NodeId id, const protocol::AgentReport& report, Instant now) {
    Node& node = nodes_[id];
    const Seconds since_last = now - std::exchange(node.heard_at, now).value_or(now);
    const std::size_t known = node.boards.size();
    abandoned_.erase(id);
    refusing_.erase(id);
    // The readings of an agent that leaves are from under the caps that it is about to lift.
    node.boards.resize(report.leaves ? 0 : report.gpus.size());
    for (std::size_t number = 0; number < node.boards.size(); ++number) {
        const protocol::GpuReport& gpu = report.gpus[number];
        Board& board = node.boards[number];
        board.indices = 0;
        board.is_stuck = false;
        for (const unsigned index : gpu.indices) board.indices |= index < 64 ? 1ULL << index : 0;
        see_limits(board, gpu, now);
        see_draw(board, gpu.draw, since_last, number >= known, now);
        board.could_cap = board.could_cap || board.can_cap;
        could_cap_ = could_cap_ || board.can_cap;
        if (board.refuses()) refusing_.insert(id);
    }
}

void GpuBoards::lose(NodeId id) {
    for (Board& board : nodes_[id].boards) {
        board.is_stuck = true;
        // Nobody can tell any more whether a job draws less than the cap.
        board.is_pinned = board.is_capped;
        if (board.is_capped) abandoned_.insert(id);
    }
}

std::span<const Board> GpuBoards::of(NodeId node, Instant now) const {
    const auto& [boards, heard_at] = nodes_[node];
    return heard_at && now - *heard_at < forgotten_after ? std::span{boards} : std::span<const Board>{};
}

Watts host_watts(const View& view, const Tenant& tenant) {
    const NodeId node = tenant.share().node;
    const Watts whole = view.estimator.node_nameplate(node);
    if (whole <= Watts{0}) return Watts{0};
    return std::min(tenant.estimate().added, view.site.nodes[node].host * (tenant.estimate().nameplate / whole));
}

double part_of(const Board& board, const Tenant& tenant, const Ledger& ledger) {
    const int own = std::popcount(board.indices & tenant.share().gpu_indices);
    if (own == 0) return 0;
    int all = 0;
    for (const Tenant& other : ledger.tenants(tenant.share().node))
        all += std::popcount(board.indices & other.share().gpu_indices);
    return static_cast<double>(own) / all;
}

Watts booked_per_board(const View& view, const Tenant& tenant, std::span<const Board> boards) {
    double count = 0;
    for (const Board& board : boards) count += part_of(board, tenant, view.ledger);
    return count > 0 ? (tenant.estimate().added - host_watts(view, tenant)) / count : Watts{0};
}

} // namespace precool::scheduling

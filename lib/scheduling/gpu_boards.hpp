#pragma once

#include "budget/budgets.hpp"
#include "protocol/agent.hpp"
#include "scheduling/fit.hpp"

#include <span>

namespace precool::scheduling {

/// This is what a node's agent has told of one board, and what follows from that.
struct Board {
    std::uint64_t indices = 0; ///< This has a bit for each of Slurm's GPUs on the board.
    bool can_cap = false;
    bool could_cap = false; ///< It could be capped at some time, so it refuses if it is in use and cannot be now.
    bool is_capped = false; ///< A limit of ours is on it.
    bool is_pinned = false; ///< It draws about as much as that limit lets it.
    bool is_stuck = false;  ///< Its agent has stopped calling, so its limit stays as it is.
    Watts least;
    Watts top;  ///< This is the site's own limit.
    Watts most; ///< The board would take a limit this high.
    Watts limit;
    std::optional<Watts> draw;
    Watts demand;                ///< It would draw this with no cap.
    Watts offset;                ///< While it is pinned it draws this much more than its limit, or less.
    Watts offset_at = no_limit;  ///< That was measured under this limit.
    Watts kept_limit = no_limit; ///< Under its present work, it has been seen not to overshoot a limit this low.

    Watts last_offset;
    Watts steady_limit; ///< The limit has been about this since `steady_since`.
    Instant steady_since;

    [[nodiscard]] bool refuses() const { return could_cap && !can_cap && draw; }
};

/// Keeps the boards of every node that has an agent.
class GpuBoards {
  public:
    /// An agent that has been silent for this long tells nothing of its boards.
    static constexpr Seconds forgotten_after = protocol::longest_agent_wait * 2;

    explicit GpuBoards(std::size_t node_count) : nodes_(node_count) {}

    void see(NodeId id, const protocol::AgentReport& report, Instant now);

    /// The node's agent is overdue. That holds until its next report.
    void lose(NodeId id);

    /// The agents of these nodes were lost with caps in force, which nothing lifts until they are back.
    [[nodiscard]] const std::set<NodeId>& abandoned() const { return abandoned_; }
    [[nodiscard]] const std::set<NodeId>& refusing() const { return refusing_; }
    [[nodiscard]] std::span<const Board> last_of(NodeId node) const { return nodes_[node].boards; }

    /// Gives none for a node whose agent is silent or blind.
    [[nodiscard]] std::span<const Board> of(NodeId node, Instant now) const;
    [[nodiscard]] bool was_ever_heard(NodeId node) const { return nodes_[node].heard_at.has_value(); }

    /// Says whether any agent has ever been able to set a limit. Until then, caps cost nothing.
    [[nodiscard]] bool could_cap() const { return could_cap_; }

  private:
    struct Node {
        std::vector<Board> boards;
        std::optional<Instant> heard_at;
    };

    std::vector<Node> nodes_;
    std::set<NodeId> abandoned_;
    std::set<NodeId> refusing_; ///< A board of each of these nodes refuses its limit.
    bool could_cap_ = false;
};

/// Gives the part of a tenant's booking that its node draws beside the GPUs, which no cap lowers.
Watts host_watts(const View& view, const Tenant& tenant);

/// Gives the part of a board that is the tenant's, from 0 to 1.
double part_of(const Board& board, const Tenant& tenant, const Ledger& ledger);

/// Gives what the tenant is booked to draw on each whole board of its own. It is zero if it has none of these.
Watts booked_per_board(const View& view, const Tenant& tenant, std::span<const Board> boards);

} // namespace precool::scheduling

#pragma once

#include "scheduling/budget.hpp"
#include "scheduling/event.hpp"
#include "scheduling/fit.hpp"

namespace precool::scheduling {

/// A fence while it is being drawn.
struct Draft {
    enum class Mark : std::uint8_t { undecided, open, closed };

    std::vector<Mark> marks;    ///< by node; those that may not be fenced start as open
    std::vector<bool> reserved; ///< by the site
    Budget now;                 ///< with booked loads and open nodes charged
    Budget drained;             ///< as if every job had ended
    Budget at_best;             ///< the same, at each rack's best capacity
};

/// A fence that is blind to the queue starves wide and pinned jobs. So the first job in each partition, once it has
/// waited its patience, gets a turn: others are held back until it fits, and then nodes are opened at its own estimate.
class Turns {
  public:
    /// Opens, closes and charges what the turns call for.
    void claim(const View& view, Draft& draft, Events& events);

    /// Forgets all turns, for when nothing is fenced.
    void clear() { waiting_.clear(); }

    /// Whether nodes were opened for this job, so that its start is no accident.
    [[nodiscard]] bool was_let_in(JobId job) const { return let_in_.contains(job); }

    /// In words, for `precool why`; empty if it has no turn.
    [[nodiscard]] std::string state_of(JobId job) const;

    struct Waiting {
        Instant first_since;
        Instant rests_until = Instant::min();
        std::optional<Instant> opened_at;
        std::vector<NodeId> nodes;  ///< of its turn; empty outside one
        std::vector<NodeId> missed; ///< of a turn that it did not take
        int misses = 0;
        bool oversize = false;
    };

  private:
    std::map<JobId, Waiting> waiting_;
    std::map<JobId, Instant> let_in_;
};

/// Whether only a lack of nodes, and so perhaps the fence, keeps the job waiting.
bool waits_for_open_nodes(const Job& job);

} // namespace precool::scheduling

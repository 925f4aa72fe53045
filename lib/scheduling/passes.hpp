#pragma once

#include "scheduling/seating.hpp"

namespace precool::scheduling {

/// An array's tasks and a heterogeneous job's components wait as one, under the id that they share.
inline JobId family_of(const Job& job) { return job.array_id != 0 ? job.array_id : job.leader(); }

/// Says whether only a lack of nodes or licences, and so perhaps the fence, keeps the job waiting.
inline bool waits_for_open_nodes(const Job& job) {
    return (job.shape.waits == JobShape::Waits::for_nodes || job.shape.waits == JobShape::Waits::for_licences) &&
           job.reservation.empty();
}

/// Tells how long Slurm may take to start a job that could start. Only backfill starts a heterogeneous one, and may
/// need two cycles.
inline Seconds time_to_start(const Site& site, const Job& job) {
    return site.slurm.backfill_every * (job.het_id != 0 ? 2 : 1) + Seconds{10};
}

/// A preemptor's victims may have a grace time, and a licence is free only when its holder ends.
constexpr Seconds long_offer{600};

/// Keeps the passes that have been given, until their jobs start or fail to.
class Passes {
  public:
    /// Slurm did not start a job in its pass.
    struct Refusal {
        JobId family = 0;
        bool had_tenants = false;
        std::vector<NodeId> nodes;
    };

    /// Drops the passes that are used, refused or no longer safe, and charges the draft for the others.
    std::vector<Refusal> review(Draft& draft);

    /// Closes and charges the seats, and gives the pass as soon as they are known to be closed in Slurm too.
    void give(Draft& draft, const Applicant& applicant, std::uint32_t task, const Seating& seating);

    /// Adds a job on one node to a pass that its user has just been given, if there is room and watts.
    bool join(Draft& draft, const Applicant& applicant, std::uint32_t task);

    /// Lists the passes in the draft's placement.
    void write(Draft& draft) const;

    void clear() { passes_.clear(); }
    [[nodiscard]] std::size_t size() const { return passes_.size(); }
    [[nodiscard]] bool has(JobId family, std::uint32_t task) const { return find(family, task) != nullptr; }
    [[nodiscard]] bool is_oversize(JobId family, std::uint32_t task) const;

  private:
    struct Member {
        JobId family = 0;
        std::uint32_t task = 0;
        std::vector<std::string> handles;
    };

    struct Given {
        std::string name;
        std::uint32_t uid = 0;
        std::vector<Member> members;
        std::map<NodeId, Watts> totals;      ///< Each node adds this much, once the pass's jobs have started on it.
        std::map<NodeId, std::size_t> parts; ///< Each node is meant for this component of the job.
        std::vector<NodeId> seats;
        std::map<BudgetId, Watts> allowance;
        std::vector<NodeId> leaky; ///< These nodes could be closed only by cores when it was given.
        Watts peaks;               ///< The budgets' recent peaks then added up to this.
        Instant given_at;
        Instant ready_at; ///< Since this time, nothing on its nodes has kept Slurm from starting its jobs.
        Seconds lasts{0};
        bool had_tenants = false;
    };

    [[nodiscard]] const Given* find(JobId family, std::uint32_t task) const;
    static bool still_fits(const Draft& draft, const Given& pass);
    static Member member_for(const Applicant& applicant, std::uint32_t task);
    std::string new_name(const Cluster& cluster);

    std::vector<Given> passes_;
    std::uint64_t serial_ = 0;
};

} // namespace precool::scheduling

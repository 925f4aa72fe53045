#pragma once

#include "scheduling/lost_time.hpp"
#include "scheduling/protection.hpp"
#include "scheduling/ramp.hpp"

namespace precool::scheduling {

/// Keeps each job's cap, which is the lower of its ramp and of what `Protection` asks. A cap falls at once and is
/// lifted slowly.
class PowerCaps {
  public:
    /// This is what the caps need of the other pieces.
    struct Errands {
        std::set<RackId> racks;      ///< The orders of these racks' agents have changed.
        std::vector<NodeId> watched; ///< These nodes' agents should report often.
        std::vector<Tenant> slowed;  ///< A cap that a lost agent has left slows these.
        std::vector<slurm::ExtendJob> extensions;
        std::vector<Floor> floors;
        std::map<RackId, std::optional<Watts>> carried;
        bool has_news = false; ///< The memory should be stored.
    };

    /// This is a job's cap, as people are told of it.
    struct Standing {
        JobId job = 0;
        Watts cap;
        Watts top;
        Seconds age{0};
        bool is_ramp = false;
        std::string why;
        Seconds lost{0};  ///< This goes by the worst published curve.
        double speed = 1; ///< This goes by the curve of the job's own GPUs, as placement does.
    };

    /// All but `memory` must outlive it.
    PowerCaps(const Site& site, const BudgetTracker& tracker, const Memory& memory, Events& events);
    PowerCaps(const PowerCaps&) = delete;
    PowerCaps& operator=(const PowerCaps&) = delete;

    /// Takes an agent's report, and gives the node's tenants that a cap slows.
    std::vector<Tenant> see(const View& view, NodeId node, const protocol::AgentReport& report);

    /// Tell it of each agent that is overdue.
    void lose(NodeId node);

    /// Tell it of each job that is held no longer.
    void see_start(const View& view, const Booking& booking);
    void start_ramp(const Booking& booking, Ramp ramp, Instant now);
    void end(const Job& job);
    void refused(const slurm::ExtendJob& extension, Instant now) { lost_time_.refused(extension, now); }

    /// The agents keep their caps when the daemon stops, and these make up for that beforehand.
    [[nodiscard]] std::vector<slurm::ExtendJob> parting_payments(const View& view) const;
    void paid(const slurm::ExtendJob& payment) { lost_time_.paid(payment); }

    /// Must follow anything that may have changed a budget or a booking.
    void stir() { is_stirred_ = true; }

    /// Call it only while the ledger holds Slurm's jobs, and otherwise `rest`. `time_of_day` counts from 1970.
    Errands advance(const View& view, Seconds time_of_day);
    void rest() { acts_since_.reset(); }
    [[nodiscard]] Instant next_due() const;

    /// Says that some agents may have yet to find this daemon, so that it cannot tell which caps are needed.
    [[nodiscard]] bool awaits_agents(Instant now) const;

    /// Puts the caps into a node's orders.
    void amend(NodeId node, protocol::AgentOrders& orders) const;

    [[nodiscard]] bool is_ramping(JobId id) const { return caps_.contains(id) && !caps_.at(id).protecting; }
    [[nodiscard]] std::optional<Standing> standing_of(JobId id, Instant now) const;
    [[nodiscard]] std::vector<JobId> capped_jobs() const;

    /// Gives sentences for a user, each after a space. It is empty for a job with no cap.
    [[nodiscard]] std::string explain(JobId id, Instant now) const;

    void remember(Memory& memory) const;

    [[nodiscard]] const GpuBoards& gpus() const { return gpus_; }
    [[nodiscard]] const Protection& protection() const { return protection_; }
    [[nodiscard]] const LostTime& lost_time() const { return lost_time_; }

  private:
    struct Cap {
        Instant since;
        Ramp ramp;
        Seconds ramp_lasts{0};
        std::optional<Watts> protecting;
        std::optional<Protection::Target> target;
        std::optional<Watts> ordered;
        Watts top;
        std::string gpu_type;
        std::optional<std::pair<Watts, NodeId>> left; ///< The lost agent of this node has left this limit on its GPUs.
        bool is_told = false;
        bool told_of_refusal = false;

        [[nodiscard]] bool is_left() const { return left && left->first < ordered.value_or(no_limit); }
        [[nodiscard]] std::optional<Watts> in_force() const { return is_left() ? left->first : ordered; }
    };

    void tell_of_refusals(const View& view, NodeId node);
    void see_left_caps(const View& view, Errands& errands);
    void follow(const View& view, const Booking& booking, Cap& cap, double least_slack,
                std::optional<Seconds> lifts_for);
    void tell(const Job& job, Cap& cap, Instant now);
    [[nodiscard]] std::string reason_for(const Cap& cap) const;

    const Site* site_;
    const BudgetTracker* tracker_;
    Events* events_;
    GpuBoards gpus_;
    Protection protection_;
    LostTime lost_time_;
    std::map<JobId, Cap> caps_;
    std::map<JobId, Seconds> recalled_; ///< An earlier daemon's caps began at these times, which count from 1970.
    Seconds clock_offset_{0};
    std::optional<Instant> acts_since_;
    Instant advanced_at_ = Instant::min();
    Instant stored_at_ = Instant::min();
    bool is_stirred_ = false;
    bool is_urgent_ = false; ///< A job is about to start under a cap.
};

} // namespace precool::scheduling

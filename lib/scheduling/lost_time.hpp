#pragma once

#include "cluster/slurm_calls.hpp"
#include "scheduling/event.hpp"
#include "scheduling/gpu_boards.hpp"
#include "scheduling/memory.hpp"

namespace precool::scheduling {

/// Counts the time that caps take from each job, by the limits that its boards really had, and gives that time back.
///
/// Nobody knows a job's own speed under a limit, so it goes by the worst published curve and errs in the job's favour.
class LostTime {
  public:
    struct Loss {
        Seconds lost{0};
        double speed = 1;
    };

    /// `events` must outlive it. It goes on from the debts and totals that an earlier daemon left.
    LostTime(Events& events, const Memory& memory)
        : events_{&events}, recalled_{memory.debts}, total_{memory.lost_to_caps},
          total_by_gpus_{memory.lost_to_caps_by_gpus} {}

    /// Takes a node's boards as just reported, and gives the tenants that a cap slows.
    std::vector<Tenant> see(const View& view, NodeId node, std::span<const Board> boards);

    /// Call it about once a second while it `is_busy`. `time_of_day` counts from 1970.
    std::vector<slurm::ExtendJob> advance(const View& view, Seconds time_of_day);
    void refused(const slurm::ExtendJob& extension, Instant now);
    void end(const Job& job);

    /// Gives what each job is owed and would still lose, if nobody paid it while its caps lasted for so long.
    [[nodiscard]] std::vector<slurm::ExtendJob> parting_payments(const View& view,
                                                                 const std::function<Seconds(JobId)>& caps_last) const;
    void paid(const slurm::ExtendJob& payment) { debts_.at(payment.id).owed -= payment.by; }

    [[nodiscard]] bool is_busy() const { return !debts_.empty() || !recalled_.empty(); }
    [[nodiscard]] Loss loss_of(JobId id) const;
    [[nodiscard]] Seconds total() const { return total_; }
    [[nodiscard]] Seconds total_by_gpus() const { return total_by_gpus_; }
    void remember(Memory& memory) const;

  private:
    struct Debt {
        std::uint32_t restart = 0;
        Instant counted_at;
        std::map<NodeId, std::pair<double, Instant>> speeds; ///< Each slowed node reported its speed at that time.
        double speed = 1;
        Seconds lost{0};
        Seconds owed{0};
        Instant rests_until = Instant::min();
        int refusals = 0;
        bool told_of_reservation = false;
    };

    void note(const Job& job, NodeId node, double speed, Instant now);
    void recall(const View& view, Seconds time_of_day);
    void add(const Job& job, Debt& debt, Seconds lost);
    void count(const View& view, const Job& job, Debt& debt);
    Seconds payable(const View& view, const Job& job, Debt& debt);
    void tell(const Job& job, const Debt& debt);

    Events* events_;
    std::map<JobId, Memory::Debt> recalled_;
    std::map<JobId, Debt> debts_;
    Seconds time_of_day_{0};
    Seconds total_;
    Seconds total_by_gpus_;
};

} // namespace precool::scheduling

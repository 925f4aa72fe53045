#pragma once

#include "cluster/slurm_calls.hpp"
#include "scheduling/event.hpp"

#include <map>

namespace precool::scheduling {

/// Finds the batch jobs that may have been suspended while PrologSlurmctld held them. Slurm never launches such a job,
/// and would keep it on its nodes until its time limit.
///
/// It goes by Slurm's listing alone, so it also finds a job that an earlier daemon held.
class LostLaunches {
  public:
    /// `site` and `events` must outlive it.
    LostLaunches(const Site& site, Events& events) : site_{&site}, events_{&events} {}

    /// Gives each suspect once it has been resumed, and again later if Slurm could not be asked.
    std::vector<slurm::RelaunchJob> see(const slurm::Jobs& jobs, Instant now);

    void see_answer(const slurm::RelaunchJob& call, const slurm::Result& result, Instant now);

  private:
    struct Suspect {
        Job job;
        Instant ask_at;
    };

    [[nodiscard]] bool is_suspect(const Job& job) const;

    const Site* site_;
    Events* events_;
    std::map<std::pair<JobId, std::uint32_t>, Suspect> suspects_; ///< These go by the id and restart of their call.
};

} // namespace precool::scheduling

#pragma once

#include "cluster/slurm_calls.hpp"
#include "scheduling/event.hpp"
#include "scheduling/memory.hpp"

#include <map>
#include <utility>

namespace precool::scheduling {

/// Finds the batch jobs that may have been suspended while PrologSlurmctld held them. Slurm never launches such a job,
/// and would keep it on its nodes until its time limit.
///
/// It goes by Slurm's listing alone, so it also finds a job that an earlier daemon held.
class LostLaunches {
  public:
    /// `site` and `events` must outlive it.
    LostLaunches(const Site& site, const Memory& memory, Events& events);

    void see(const slurm::Jobs& jobs, Instant now);

    /// Asks about each suspect once it has been resumed, and again later if Slurm could not be asked.
    std::vector<slurm::Call> take_calls(Instant now);

    void see_answer(const slurm::RelaunchJob& call, const slurm::Result& result, Instant now);
    void see_answer(const slurm::ForbidRequeue& call, const slurm::Result& result, Instant now);

    /// A job's --no-requeue is lifted for a moment, so the next daemon must know to put it back.
    void remember(Memory& memory) const;
    bool take_news() { return std::exchange(has_news_, false); }

  private:
    struct Suspect {
        Job job;
        slurm::RelaunchJob call;
        Instant ask_at;
    };

    Suspect suspect_of(const Job& job, const slurm::Jobs& jobs, Instant now);

    const Site* site_;
    Events* events_;
    std::map<std::pair<JobId, std::uint32_t>, Suspect> suspects_; ///< These go by the id and restart of their call.
    std::map<std::string, Instant> forbid_at_;                    ///< These jobs are owed their --no-requeue.
    bool has_news_ = false;
};

} // namespace precool::scheduling

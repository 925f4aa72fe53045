#include "scheduling/lost_launches.hpp"

#include <set>

namespace precool::scheduling {
namespace {

constexpr Seconds hook_outlasts_hold_by{10};
constexpr Seconds ask_again_after{30};

} // namespace

bool LostLaunches::is_suspect(const Job& job) const {
    return job.batch && job.state == Job::State::running && !job.shares.empty() && job.suspended_after &&
           *job.suspended_after <= site_->max_hold + hook_outlasts_hold_by;
}

std::vector<slurm::RelaunchJob> LostLaunches::see(const slurm::Jobs& jobs, Instant now) {
    std::vector<slurm::RelaunchJob> calls;
    if (!jobs.is_whole || site_->observe || !site_->slurm.may_hold_batch_in_slurmctld) return calls;
    std::set<std::pair<JobId, std::uint32_t>> present;
    for (const Job& job : jobs.active) {
        if (!is_suspect(job)) continue;
        // A heterogeneous job has one script, which its first component runs.
        const slurm::RelaunchJob call{.id = job.het_id != 0 ? job.het_id : job.id, .restart = job.restart};
        present.emplace(call.id, call.restart);
        Suspect& suspect = suspects_.try_emplace({call.id, call.restart}, Suspect{job, now}).first->second;
        if (now < suspect.ask_at) continue;
        suspect.ask_at = Instant::max();
        calls.push_back(call);
    }
    std::erase_if(suspects_, [&](const auto& entry) { return !present.contains(entry.first); });
    return calls;
}

void LostLaunches::see_answer(const slurm::RelaunchJob& call, const slurm::Result& result, Instant now) {
    const auto suspect = suspects_.find({call.id, call.restart});
    if (suspect == suspects_.end()) return;
    if (!result.error.empty()) suspect->second.ask_at = now + ask_again_after;
    if (result.error.empty() && !result.has_requeued) return;
    events_->push_back(job_event(Event::Kind::relaunched, suspect->second.job,
                                 result.has_requeued ? "is back in the queue: it was suspended in its hold, and Slurm "
                                                       "would never have launched its script"
                                                     : result.error));
}

} // namespace precool::scheduling

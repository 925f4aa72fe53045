#include "scheduling/lost_launches.hpp"

#include <set>
#include <span>

namespace precool::scheduling {
namespace {

// This is far beyond any hold, since a lost job may be suspended again before a daemon sees it. A job that has run for
// longer has too much to lose, and is never in question.
constexpr Seconds suspended_within{900};
constexpr Seconds memory_stored_within{2};
constexpr Seconds ask_again_after{30};

bool may_be_lost(const Job& job) {
    return job.batch && job.state == Job::State::running && !job.shares.empty() && job.suspended_after &&
           *job.suspended_after <= suspended_within;
}

} // namespace

LostLaunches::LostLaunches(const Site& site, const Memory& memory, Events& events) : site_{&site}, events_{&events} {
    for (const std::string& job : memory.no_requeue) forbid_at_[job] = Instant::min();
}

void LostLaunches::see(const slurm::Jobs& jobs, Instant now) {
    if (!jobs.is_whole || site_->observe || !site_->slurm.may_hold_batch_in_slurmctld) return;
    std::set<std::pair<JobId, std::uint32_t>> present;
    for (const Job& job : jobs.active) {
        if (!may_be_lost(job)) continue;
        const auto run = *present.emplace(job.leader(), job.restart).first;
        if (!suspects_.contains(run)) suspects_.emplace(run, suspect_of(job, jobs, now));
    }
    std::erase_if(suspects_, [&](const auto& entry) { return !present.contains(entry.first); });
}

LostLaunches::Suspect LostLaunches::suspect_of(const Job& job, const slurm::Jobs& jobs, Instant now) {
    slurm::RelaunchJob call{.id = job.leader(), .restart = job.restart};
    for (const Job& part : job.het_id != 0 ? std::span{jobs.active} : std::span{&job, 1})
        if (part.leader() == call.id && (!part.may_requeue || forbid_at_.contains(part.handle())))
            call.no_requeue.push_back(part.handle());
    has_news_ = has_news_ || !call.no_requeue.empty();
    return {.job = job, .call = call, .ask_at = call.no_requeue.empty() ? now : now + memory_stored_within};
}

std::vector<slurm::Call> LostLaunches::take_calls(Instant now) {
    std::vector<slurm::Call> calls;
    if (site_->observe) return calls;
    for (auto& [job, due] : forbid_at_) {
        if (now < due) continue;
        due = Instant::max();
        calls.emplace_back(slurm::ForbidRequeue{job});
    }
    for (auto& [run, suspect] : suspects_) {
        if (now < suspect.ask_at) continue;
        suspect.ask_at = Instant::max();
        calls.emplace_back(suspect.call);
    }
    return calls;
}

void LostLaunches::see_answer(const slurm::RelaunchJob& call, const slurm::Result& result, Instant now) {
    const bool is_untouched = result.error.empty() && !result.has_requeued;
    if (!is_untouched)
        for (const std::string& job : call.no_requeue) forbid_at_[job] = now;
    const auto found = suspects_.find({call.id, call.restart});
    if (found == suspects_.end()) return;
    Suspect& suspect = found->second;
    if (result.error.empty())
        suspect.call.no_requeue.clear();
    else
        suspect.ask_at = now + ask_again_after;
    has_news_ = has_news_ || !call.no_requeue.empty();
    if (is_untouched) return;
    events_->push_back(job_event(Event::Kind::relaunched, suspect.job,
                                 result.has_requeued ? "requeued: it was suspended before its launch, so Slurm would "
                                                       "never have run its script"
                                                     : result.error));
}

void LostLaunches::see_answer(const slurm::ForbidRequeue& call, const slurm::Result& result, Instant now) {
    if (!result.error.empty()) return void(forbid_at_[call.job] = now + ask_again_after);
    forbid_at_.erase(call.job);
    has_news_ = true;
}

void LostLaunches::remember(Memory& memory) const {
    for (const auto& [job, due] : forbid_at_) memory.no_requeue.insert(job);
    for (const auto& [run, suspect] : suspects_)
        memory.no_requeue.insert(suspect.call.no_requeue.begin(), suspect.call.no_requeue.end());
}

} // namespace precool::scheduling

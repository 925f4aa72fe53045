#include "scheduling/slurm_sync.hpp"

#include <algorithm>
#include <utility>

namespace precool::scheduling {
namespace {

constexpr Seconds least_between_polls{0.25};
constexpr double most_busy = 0.2;         // A slow slurmctld is asked less often.
constexpr Seconds most_between_polls{15}; // The fence must still be renewed.
constexpr Seconds read_afresh_every{30};  // "Nothing has changed" goes by the wall clock, which may be set back.
constexpr Seconds retry_nodes_after{10};
constexpr Seconds slow_failure{2};
constexpr int single_look_ups_per_poll = 2;
constexpr int surveys_per_poll = 3;

template <class Kind> bool is(const slurm::Call& call) { return std::holds_alternative<Kind>(call); }

} // namespace

void SlurmSync::look_up(JobId job, Instant now) {
    look_ups_.insert(job);
    // A job has just started, so the fence must follow; but first its hook should have the machine.
    poll_at_ = std::min(poll_at_, std::max(rested_at_, now + Seconds{0.05}));
}

SlurmSync::Flight SlurmSync::next_look_up() {
    if (!has_read_cluster_) return {.call = slurm::ReadCluster{.afresh = true}, .purpose = Purpose::look_up};
    // One scheduler pass can start hundreds of jobs, whose hooks trickle in. A single read of them all serves those.
    if (single_look_ups_ + static_cast<int>(look_ups_.size()) > single_look_ups_per_poll)
        return {.call = slurm::ReadJobs{.afresh = true},
                .purpose = Purpose::look_up,
                .looks_up = std::exchange(look_ups_, {})};
    ++single_look_ups_;
    const JobId id = look_ups_.extract(look_ups_.begin()).value();
    return {.call = slurm::ReadJob{id}, .purpose = Purpose::look_up, .looks_up = {id}};
}

std::optional<slurm::Call> SlurmSync::take_call(Instant now) {
    if (flight_) return std::nullopt;
    if (!is_polling_ && now >= poll_at_) begin_poll(now);
    // Under a storm of hooks, a poll that is long overdue goes first, or the fence would lapse.
    const bool is_overdue = !steps_.empty() && now - polled_at_ > most_between_polls;
    // A job's time limit does not wait for anything.
    const bool is_urgent = !errands_.empty() && is<slurm::ExtendJob>(errands_.front());
    if (!look_ups_.empty() && !is_overdue && !is_urgent) {
        flight_ = next_look_up();
    } else if (is_urgent || (!errands_.empty() && !is_overdue)) {
        flight_ = {.call = std::move(errands_.front()), .purpose = Purpose::errand};
        errands_.pop_front();
    } else if (!steps_.empty()) {
        flight_ = {.call = std::move(steps_.front())};
        steps_.pop_front();
    } else {
        return std::nullopt;
    }
    flight_->began = now;
    const slurm::Call& call = flight_->call;
    if (is<slurm::ReadCluster>(call)) health_.reads += 3;
    if (is<slurm::ReadJobs>(call) || is<slurm::ReadJob>(call)) ++health_.reads;
    if (is_write(call) && !is<slurm::Notify>(call)) ++health_.writes;
    return call;
}

void SlurmSync::begin_poll(Instant now) {
    is_polling_ = true;
    ++health_.polls_begun;
    polled_at_ = now;
    poll_at_ = Instant::max();
    surveys_ = single_look_ups_ = 0;
    refused_.clear();
    if (now - read_afresh_every > read_afresh_at_) reads_afresh_ = true;
    if (reads_afresh_) read_afresh_at_ = now;
    if (site_->slurm.has_backup) steps_.emplace_back(slurm::AskControl{});
    survey();
}

void SlurmSync::survey() {
    const bool afresh = std::exchange(reads_afresh_, false);
    steps_.emplace_back(slurm::ReadCluster{afresh});
    steps_.emplace_back(slurm::ReadJobs{afresh});
    ++surveys_;
}

void SlurmSync::end_poll(Instant now) {
    const bool is_wanted_soon = poll_at_ != Instant::max();
    const Seconds rest =
        std::min((now - polled_at_) * (1 / most_busy - 1), health_.trouble.empty() ? most_between_polls : site_->poll);
    rested_at_ = now + std::max(rest, least_between_polls);
    poll_at_ = is_wanted_soon ? rested_at_ : std::max(rested_at_, polled_at_ + site_->poll);
    if (!refused_.empty() || now >= update_nodes_at_) health_.write_trouble = refused_;
    steps_.clear();
    is_polling_ = is_checking_ = false;
    health_.polls_ended = health_.polls_begun;
}

SlurmSync::Outcome SlurmSync::finish(const slurm::Result& result, Instant now) {
    Flight flight = std::move(flight_.value());
    flight_.reset();
    has_read_cluster_ = has_read_cluster_ || result.cluster;
    Outcome outcome{.looked_up = std::move(flight.looks_up), .asked_at = flight.began};
    if (flight.purpose == Purpose::look_up) {
        if (!result.error.empty() && is<slurm::ReadCluster>(flight.call))
            outcome.looked_up = std::exchange(look_ups_, {});
    } else if (flight.purpose == Purpose::errand) {
        outcome.errand = std::move(flight.call);
    } else if (is_write(flight.call)) {
        finish_write(flight, result, now);
    } else {
        finish_read(flight, result, outcome, now);
    }
    return outcome;
}

void SlurmSync::finish_read(const Flight& flight, const slurm::Result& result, Outcome& outcome, Instant now) {
    if (!result.error.empty() || !result.is_in_control) {
        health_.trouble = result.error;
        is_acting_ = is_acting_ && result.is_in_control;
        reads_afresh_ = true;
        return end_poll(now);
    }
    if (is_checking_) return end_poll(now);
    if (!is<slurm::ReadJobs>(flight.call)) return;
    health_.trouble.clear();
    is_acting_ = outcome.wants_placement = true;
}

void SlurmSync::finish_write(const Flight& flight, const slurm::Result& result, Instant now) {
    const slurm::Call& call = flight.call;
    const auto* creation = std::get_if<slurm::CreateBarrier>(&call);
    if (result.error.empty()) {
        if (creation != nullptr) order_.created(creation->barrier, now);
        return;
    }
    const auto* setting = std::get_if<slurm::SetPass>(&call);
    // A job that has started or gone meanwhile cannot be updated, which is no trouble.
    if (setting == nullptr) refused_ = result.error;
    if (const auto* removal = std::get_if<slurm::RemoveBarrier>(&call)) order_.kept(removal->name, now);
    if (is<slurm::UpdateNodes>(call)) {
        // Features and weights are only advice, and must never keep the fence from being written.
        update_nodes_at_ = now + retry_nodes_after;
        if (now - flight.began > slow_failure) std::erase_if(steps_, is<slurm::UpdateNodes>);
        return;
    }
    const bool is_harmless = is<slurm::ReleaseJob>(call) || (setting != nullptr && !setting->pass.empty());
    if (is_harmless) return;
    // Whatever would open nodes may rest on the write that failed. Renewals do not.
    std::erase_if(steps_, [](const slurm::Call& step) {
        const auto* update = std::get_if<slurm::UpdateBarrier>(&step);
        return is_write(step) && !is<slurm::UpdateNodes>(step) && (update == nullptr || update->moves);
    });
}

bool SlurmSync::carry_out(const View& view, const Placement& placement) {
    Writes writes = order_.plan(*site_, view.cluster, view.queue, placement, view.now);
    const bool needs_writes = !writes.calls.empty();
    if (view.now < update_nodes_at_) std::erase_if(writes.calls, is<slurm::UpdateNodes>);
    if (writes.calls.empty()) {
        end_poll(view.now);
        return needs_writes;
    }
    steps_.insert(steps_.end(), std::make_move_iterator(writes.calls.begin()),
                  std::make_move_iterator(writes.calls.end()));
    if (writes.is_halfway && surveys_ < surveys_per_poll) {
        survey();
    } else {
        is_checking_ = true;
        steps_.emplace_back(slurm::ReadCluster{});
    }
    return true;
}

Instant SlurmSync::next_due() const {
    if (flight_) return Instant::max();
    return look_ups_.empty() && errands_.empty() && steps_.empty() ? poll_at_ : Instant::min();
}

} // namespace precool::scheduling

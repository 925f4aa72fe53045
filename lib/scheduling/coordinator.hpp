#pragma once

#include "scheduling/agents.hpp"
#include "scheduling/fault_tracker.hpp"
#include "scheduling/forecaster.hpp"
#include "scheduling/holds.hpp"
#include "scheduling/job_tracker.hpp"
#include "scheduling/lost_launches.hpp"
#include "scheduling/measurements.hpp"
#include "scheduling/placer.hpp"
#include "scheduling/power_caps.hpp"
#include "scheduling/slurm_sync.hpp"

namespace precool::scheduling {

/// A controller has replied to a poll, or with an `error` has not.
struct Polled {
    Poll poll;
    protocol::Reports reports;
    std::string error;
};

/// A controller has answered a request, or with an `error` has not.
struct Answered {
    RackCall call;
    Answer answer;
    std::string error;
};

/// A paused rack is told nothing, holds no job and is not fenced. It stays in its budgets.
struct Pause {
    RackId rack = 0;
    bool paused = true;
};

/// An administrator gives a silent rack's capacity, or takes that back.
struct Assume {
    RackId rack = 0;
    std::optional<Watts> capacity;
};

/// An administrator takes back all reductions of this name. A `Memory::Reduction` adds one.
struct ClearReductions {
    std::string name;
};

/// Slurm has accepted one of the payments with which a daemon parts.
struct Paid {
    slurm::ExtendJob payment;
};

using Input = std::variant<slurm::Result, protocol::HookCall, protocol::HookEnd, protocol::AgentCall, Polled, Answered,
                           Pause, Assume, Queried, Memory::Reduction, ClearReductions, Paid>;

/// A `Memory` and a `Finished` run are to be stored.
using Action = std::variant<slurm::Call, RackCall, Poll, Query, protocol::HookReply, protocol::AgentAnswer, Event,
                            Memory, estimates::Finished, Floor>;

/// This one machine makes all of the daemon's decisions. It takes inputs and gives actions, and does no input or output
/// of its own, so precoold, the replay and the fault tests all run it by the same two lines:
///
///     for (Input& input : world.wait_until(coordinator.next_due(now))) coordinator.handle(std::move(input), now);
///     for (Action& action : coordinator.take_actions(now)) world.start(std::move(action));
///
/// It only passes values between its pieces. Each Slurm call, rack call, poll and query must come back as one input.
class Coordinator {
  public:
    struct Setup {
        Site site;
        estimates::Settings history;
        Memory memory;                      ///< An earlier daemon left this.
        const Evidence* evidence = nullptr; ///< This stands in for the job history, and must outlive the coordinator.
        Seconds clock_offset{0};            ///< The time since 1970 is ahead of `now` by this much.
    };

    Coordinator(Setup setup, Instant now);
    Coordinator(const Coordinator&) = delete;
    Coordinator& operator=(const Coordinator&) = delete;

    void handle(Input input, Instant now);

    /// Call it after any inputs, and at `next_due`.
    std::vector<Action> take_actions(Instant now);
    [[nodiscard]] Instant next_due(Instant now) const;

    /// Gives the job history to whatever feeds it. The jobs that it says have changed are estimated again.
    estimates::JobHistory& history(Instant now) { return measurements_.history(now); }

    /// Estimates every job again, as after the history has been replaced.
    void revise_all() { jobs_.revise_all(); }

    /// Tells what the present state means for a job. It gives nothing for a job that neither waits nor runs, or is not
    /// of the user given.
    [[nodiscard]] std::optional<std::string> explain(JobId id, std::optional<std::uint32_t> uid, Instant now) const;

    /// Gives what each rack's tightest budget can take beside running, held and expected jobs.
    [[nodiscard]] std::vector<Watts> spare(Instant now) const {
        return placer_.spare(fill_.of(view(now)), requests_.expected_loads());
    }

    /// A daemon that stops for good asks Slurm for these, once it takes no more actions.
    [[nodiscard]] std::vector<slurm::ExtendJob> parting_payments(Instant now) const {
        return caps_.parting_payments(view(now));
    }

    [[nodiscard]] Memory memory() const;
    [[nodiscard]] const Site& site() const { return site_; }
    [[nodiscard]] const Cluster& cluster() const { return cluster_; }
    [[nodiscard]] const JobTracker& jobs() const { return jobs_; }
    [[nodiscard]] const Ledger& ledger() const { return jobs_.ledger(); }
    [[nodiscard]] const BudgetTracker& budgets() const { return budgets_; }
    [[nodiscard]] const FaultTracker& faults() const { return faults_; }
    [[nodiscard]] const RequestSync& requests() const { return requests_; }
    [[nodiscard]] const Holds& holds() const { return holds_; }
    [[nodiscard]] const PowerCaps& caps() const { return caps_; }
    [[nodiscard]] const Agents& agents() const { return agents_; }
    [[nodiscard]] const estimates::Nameplates& nameplates() const { return measurements_.nameplates(); }
    [[nodiscard]] const SlurmSync& slurm() const { return slurm_; }

  private:
    void take(slurm::Result& result, Instant now);
    void take(const protocol::HookCall& call, Instant now) { holds_.hear(call, now); }
    void take(const protocol::HookEnd& /*end*/, Instant /*now*/) { slurm_.poll_soon(); }
    void take(const protocol::AgentCall& call, Instant now);
    void take(Polled& polled, Instant now);
    void take(const Answered& answered, Instant now);
    void take(const Pause& pause, Instant now);
    void take(const Assume& assume, Instant now);
    void take(const Queried& answer, Instant now) {
        budgets_.see(answer, jobs_.is_current() ? &ledger() : nullptr, now);
    }
    void take(Memory::Reduction& reduction, Instant now);
    void take(const ClearReductions& clear, Instant now);
    void take(const Paid& paid, Instant /*now*/) { caps_.paid(paid.payment); }

    [[nodiscard]] View view(Instant now) const;
    void pass_on_reports(Polled& polled, Instant now);
    void pass_on_hardware(Instant now);
    void pass_on_job_changes(Instant now);
    void pass_on_errands(Instant now);
    void pass_on_caps(Instant now);
    void see_errand(const slurm::Call& call, const slurm::Result& result, Instant now);
    void see_extension(const slurm::ExtendJob& extension, const std::string& error, Instant now);
    void place(Instant now);
    void remember(Instant now);

    Site site_;
    Events events_;
    Cluster cluster_;
    Measurements measurements_;
    JobTracker jobs_;
    BudgetTracker budgets_;
    FaultTracker faults_;
    RequestSync requests_;
    PowerCaps caps_;
    Fill fill_;
    Holds holds_;
    LostLaunches launches_;
    Agents agents_;
    Forecaster forecaster_;
    Placer placer_;
    SlurmSync slurm_;

    std::vector<Action> actions_;
    Instant remembered_at_ = Instant::min();
    Instant urgent_until_ = Instant::min(); ///< The allowance of urgent memories is whole again at this time.
    Seconds clock_offset_;                  ///< The time since 1970 is ahead of `now` by this much.
    bool has_news_ = false;
    bool has_marked_slurm_;
};

} // namespace precool::scheduling

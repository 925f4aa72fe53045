#pragma once

#include "cluster/slurm_calls.hpp"
#include "protocol/hook.hpp"
#include "scheduling/fill.hpp"
#include "scheduling/memory.hpp"
#include "scheduling/ramp.hpp"
#include "scheduling/request_sync.hpp"

namespace precool::scheduling {

/// Decides when a job that has its nodes may start, and answers the hooks that hold it.
///
/// A hold ends by `max_hold`, and whatever part of it counted against the job's time limit is given back. Where it can,
/// it lets the job start under a ramp instead.
class Holds {
  public:
    /// This is what the holds need of the other pieces.
    struct Errands {
        std::vector<protocol::HookReply> replies;
        std::vector<std::pair<JobId, bool>> held; ///< These jobs are held again, or held no longer.
        std::set<RackId> racks;                   ///< The arrivals in these racks have changed.
        std::map<JobId, Ramp> ramps;
        std::set<JobId> look_ups;
        std::vector<slurm::Call> calls;
        bool poll_soon = false;
        bool has_news = false; ///< The next daemon must know of it.
    };

    /// All of these must outlive it.
    Holds(const Site& site, const BudgetTracker& budgets, const RequestSync& requests, const GpuBoards& gpus,
          const Fill& fill, Events& events)
        : site_{&site}, budgets_{&budgets}, requests_{&requests}, gpus_{&gpus}, fill_{&fill}, events_{&events} {}

    /// Says whether the job has only just been given its nodes. One that a turn let in `oversize` skips the last check.
    bool begin(const View& view, const Booking& booking, bool oversize);
    void end(JobId id);

    void hear(const protocol::HookCall& call, Instant now) { waiters_.push_back({.call = call, .came_at = now}); }

    /// Gives the users' hints that waiting hooks have brought for booked jobs.
    [[nodiscard]] std::vector<std::pair<JobId, Watts>> hints(const Ledger& ledger) const;

    /// Holds a job again whose watts have changed, unless a hook has already been told to go.
    void reconsider(JobId id);

    /// A new daemon holds each young job that it finds. This lets go of one whose GPUs show that it runs already.
    void see_gpus(const View& view, NodeId node);

    /// Lets the hooks go whose job Slurm did not describe when it was asked at `asked_at`.
    void looked_up(const std::set<JobId>& jobs, Instant asked_at, const std::string& error, const Ledger& ledger);

    /// Notes that a controller has first heard of a job's request.
    void announced(const Booking& booking, const RackCall& call, const Answer& answer);

    /// Ends the holds that are over, and answers the hooks that can be answered.
    void advance(const View& view);

    /// A hook waits out the time that it was last told if the daemon dies, so the next daemon must give that back.
    void remember(Memory& memory) const;
    void forget_ended() { recalled_.clear(); }
    void recall(std::map<JobId, Memory::Held> held) { recalled_ = std::move(held); }

    Errands take_errands() { return std::exchange(errands_, {}); }
    [[nodiscard]] Instant next_due(Instant now) const;

    [[nodiscard]] Arrival arrival_of(JobId id) const;
    [[nodiscard]] std::size_t count() const { return holding_.size(); }

    /// Tells why the job is held, and gives nothing if it is not.
    [[nodiscard]] std::optional<std::string> explain(JobId id) const;

  private:
    struct Verdict {
        bool wait = true;
        Seconds ready_in{0};
        std::string reason;
    };

    struct Hold {
        std::uint32_t restart = 0;
        Instant allocated_at;
        Instant ends_by;
        Seconds credit{0};
        std::optional<Instant> first_asked;         ///< A hook that holds the job first asked at this time.
        std::optional<Instant> first_asked_on_node; ///< From this time on, the hold used up the job's own time.
        std::optional<Instant> nodes_up_at;
        Verdict verdict;
        Event::Kind outcome = Event::Kind::unheld;
        std::string excess; ///< This says which budget the job would overload, while it is held for that.
        Seconds owed{0};    ///< While the hold lasts, this is what it is expected to cost.
        Seconds paid{0};
        bool is_oversize = false;
        bool may_overload = false; ///< It has been found to overload a budget, and admission does not apply to it.
        bool told_of_wait = false;
        bool is_final = false; ///< A hook has been told to go.
        bool announced = false;
    };

    struct Waiter {
        protocol::HookCall call;
        Instant came_at;
        bool is_looked_up = false;
    };

    /// This is what a job's racks have answered so far.
    struct Readiness {
        bool matter = false; ///< The job heats at least one of them enough to wait for it.
        bool are_awaited = false;
        Seconds ready_in{0};
        RackId slowest = 0;
        std::string trouble;
    };

    [[nodiscard]] Readiness readiness(const Booking& booking) const;
    [[nodiscard]] std::string excess_of(const View& real, JobId job) const;
    void observe(const View& view, const Booking& booking);
    void check_admission(const View& view, const Booking& booking, Hold& hold);
    void judge(const View& view, const Booking& booking, Hold& hold);
    void judge_wait(const Booking& booking, Hold& hold, Instant now) const;
    void try_ramp(const View& view, const Booking& booking, Hold& hold);
    void follow_power_up(const View& view, const Booking& booking, Hold& hold);
    static const Booking* booking_for(const Waiter& waiter, const Ledger& ledger);
    [[nodiscard]] bool may_hold(const Waiter& waiter, const Job& job) const;
    bool answer(const View& view, Waiter& waiter);
    bool reply(const Waiter& waiter, const Verdict& verdict);
    void let_go(const Booking& booking, Hold& hold, Instant now);
    void owe(const Job& job, Hold& hold, Instant until);
    void give_time_back(const Ledger& ledger);

    const Site* site_;
    const BudgetTracker* budgets_;
    const RequestSync* requests_;
    const GpuBoards* gpus_;
    const Fill* fill_;
    Events* events_;
    std::unordered_map<JobId, Hold> holds_;
    std::set<JobId> holding_;
    std::set<JobId> owing_;
    std::map<JobId, Memory::Held> recalled_;
    std::vector<Waiter> waiters_;
    std::optional<Seconds> quickest_power_up_;
    Errands errands_;
};

} // namespace precool::scheduling

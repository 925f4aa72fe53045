#pragma once

#include "budget/budgets.hpp"
#include "budget/smoothing.hpp"
#include "protocol/controller.hpp"
#include "scheduling/event.hpp"
#include "scheduling/ledger.hpp"
#include "scheduling/memory.hpp"
#include "scheduling/queries.hpp"
#include "scheduling/reduction_plan.hpp"

namespace precool::scheduling {

/// Turns the site's settings, the controllers' reports, Prometheus's answers and their silences into budgets.
///
/// Only a report, or an administrator, can raise a capacity or take a rack out of a loop. A silence can only lower one.
class BudgetTracker {
  public:
    /// This is what the controller may have counted as load on our account when it made a report.
    using Posted = std::function<Watts(RackId, const protocol::RackReport&)>;

    /// All but `memory` must outlive the tracker.
    BudgetTracker(const Site& site, const Estimator& estimator, const Memory& memory, Events& events, Instant now);

    /// `ledger` is null while it is not known to hold Slurm's jobs. Gives the racks whose reports were believed.
    std::vector<RackId> see(ControllerId controller, protocol::Reports reports, const Ledger* ledger,
                            const Posted& posted, Instant now);
    void miss(ControllerId controller, const std::string& why, Instant now);

    void see(const Queried& answer, const Ledger* ledger, Instant now);

    /// Answers go to `see`, and all else straight to this.
    Queries& queries() { return queries_; }
    [[nodiscard]] const Queries& queries() const { return queries_; }

    /// These pass on to the plan of reductions, and bring the budgets up to date with it.
    void reduce(Memory::Reduction reduction, Instant now);
    void clear_reductions(const std::string& name);
    [[nodiscard]] const std::vector<Memory::Reduction>& reductions() const { return plan_.reductions(); }
    void see_time_of_day(Seconds since_1970, Instant now);

    /// Tell it of each change of a rack's booked load.
    void see_booked(RackId rack, Watts booked, Instant now) { racks_[rack].unexplained.see_booked(booked, now); }

    /// Tell it of each listing of the jobs, because one that is missing there may have ended before the last report.
    void see_listing(const Ledger& ledger, Instant now);

    /// Must follow any change of the nodes' nameplates.
    void see_hardware(Instant now);

    /// Takes an administrator's word for a silent rack's capacity, until its controller reports again.
    void assume(RackId id, std::optional<Watts> capacity, Instant now);

    /// Takes what a rack's temperature has shown that it carries, whatever its controller reports.
    void see_carried(RackId id, std::optional<Watts> carried, Instant now);

    void set_paused(RackId rack, bool paused);

    [[nodiscard]] const Budgets& budgets() const { return budgets_; }

    /// Gives the last report since this daemon started, however old.
    [[nodiscard]] const std::optional<protocol::RackReport>& report(RackId rack) const { return racks_[rack].report; }

    /// Gives the ceiling of the rack's loop, as of that report.
    [[nodiscard]] std::optional<Watts> loop_ceiling(RackId rack) const { return racks_[rack].loop_ceiling; }

    /// Gives the last alarms that any daemon was told of.
    [[nodiscard]] std::vector<std::string> alarms(RackId rack) const;

    /// Tells why the controller gives no report. It is empty while the controller does.
    [[nodiscard]] const std::string& trouble(RackId rack) const { return racks_[rack].trouble; }

    [[nodiscard]] bool is_paused(RackId rack) const { return racks_[rack].paused; }
    [[nodiscard]] bool has_reported(RackId rack) const { return racks_[rack].known.has_value(); }
    [[nodiscard]] bool is_assumed(RackId rack) const { return racks_[rack].assumed.has_value(); }

    /// Says that the rack has never reported and has no capacity in the file, so that its nameplate stands in.
    [[nodiscard]] bool is_unknown(RackId id) const;

    /// Says that some first poll or query, of which nothing is remembered, has yet to succeed or fail.
    [[nodiscard]] bool is_awaiting() const { return awaited_ > 0 || queries_.is_awaiting(); }

    void remember(Memory& memory) const;

    /// Says whether something has got worse, or otherwise must not be forgotten, since the last call.
    bool take_news() { return std::exchange(has_news_, false); }

  private:
    struct Rack {
        std::optional<protocol::RackReport> report;
        std::optional<Memory::Rack> known;
        std::optional<Watts> assumed;
        std::optional<BudgetId> loop;
        std::optional<Watts> loop_ceiling;
        Instant heard_at;
        std::string trouble;
        std::set<std::string> nonsense; ///< These kinds have been told of, and have not cleared since.
        bool paused = false;
        bool awaited = false;
        StoredSpare stored_spare;
        Instant quiet_at; ///< Its allowance of events is whole again at this time.
        Steady capacity{Seconds{30}};
        Steady loop_capacity{Seconds{30}};
        Steady foreign_slack{Seconds{30}};
        RecentPeak peak{Seconds{86'400}};
        RecentPeak loop_peak{Seconds{86'400}};
        Unexplained unexplained;
        std::optional<Watts> unchecked_reading;
        Watts excess; ///< The last report showed this much more than was booked at that moment.
    };

    /// This is what one reply says of a loop.
    struct Loop {
        std::optional<Watts> capacity;
        std::optional<Watts> ceiling;
        Watts foreign_load;
        bool has_alarm = false;
        bool is_nonsense = false;
    };

    [[nodiscard]] std::map<std::string, Loop> loops_in(ControllerId controller, const protocol::Reports& reports) const;
    [[nodiscard]] std::optional<RackId> rack_at(ControllerId controller, const std::string& name) const;
    std::set<std::string> set_aside(RackId rack, protocol::RackReport& report, const Loop& loop) const;
    void believe(RackId id, protocol::RackReport report, const Loop& loop, std::optional<Watts> booked, Watts posted,
                 Instant now);
    void tell_changes(RackId id, const protocol::RackReport& report, Instant now);
    void tell_nonsense(RackId id, std::set<std::string> kinds, Instant now);
    void miss_rack(RackId id, const std::string& why, Instant now);
    void tell(Event event, Instant now);
    void regroup(Instant now);
    void refigure(RackId id, Instant now);
    void refigure_with_loop(RackId id, Instant now);
    void refigure_loop(BudgetId loop);
    void refigure_feeds();
    void set_figures(BudgetId id, Watts capacity, Watts peak, Watts unexplained);

    const Site* site_;
    const Estimator* estimator_;
    Events* events_;
    std::vector<Rack> racks_;
    std::unordered_map<std::string, RackId> rack_ids_;
    Queries queries_;
    ReductionPlan plan_;
    Budgets budgets_;
    std::vector<std::vector<RackId>> feed_racks_; ///< Each feed has nodes in these racks.
    std::map<BudgetId, std::vector<RackId>> loop_racks_;
    std::vector<RackId> unchecked_;
    std::size_t awaited_ = 0;
    bool has_news_ = false;
};

/// Gives an account of what each budget can take beside its idle nodes and whatever else no job explains.
Account idle_account(const Site& site, const Budgets& budgets, Instant time);

/// Gives what is left of such an account beside the booked jobs.
Account booked_account(Account idle, const Site& site, const Ledger& ledger);

} // namespace precool::scheduling

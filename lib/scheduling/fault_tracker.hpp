#pragma once

#include "scheduling/budget_tracker.hpp"
#include "scheduling/power_caps.hpp"

namespace precool::scheduling {

/// A fault is a controller's alarm, or one of the conditions below, which the daemon sees for itself.
struct Fault {
    static constexpr const char* leak = "leak";
    static constexpr const char* over_temperature = "over-temperature";
    static constexpr const char* controller_silent = "controller-silent";
    static constexpr const char* over_capacity = "over-capacity";
    static constexpr const char* capped = "capped";
    static constexpr const char* caps_exhausted = "caps-exhausted";

    std::string name;
    Seconds age{0};
};

/// Knows which faults each budget has and since when, and tells jobs of a leak or an overheating that they run through.
/// It only keeps the record: no decision rests on it.
class FaultTracker {
  public:
    /// `site`, `budgets` and `events` must outlive it. The time since 1970 is `clock_offset` ahead of our own clock.
    FaultTracker(const Site& site, const BudgetTracker& budgets, const Memory& memory, Seconds clock_offset,
                 Events& events);

    /// Call it whenever the budgets have heard of the rack's report or silence, or of an assumed capacity.
    void see_rack(RackId id, const Ledger& ledger, Instant now);

    /// Compares every budget's load with its capacity. The ledger must be the one by which placement goes.
    void see_loads(const Ledger& ledger, const PowerCaps& caps, Instant now);

    /// A daemon that stands by does not know the jobs, and so cannot judge a load.
    void forget_loads() {
        loads_.clear();
        recalled_.clear();
    }

    void see_end(const Booking& booking);

    [[nodiscard]] std::vector<Fault> of(BudgetId budget, Instant now) const;

    struct LastReport {
        Seconds age;
        Watts load;
        std::optional<Celsius> outlet;
    };
    /// Gives what any daemon last heard of the rack.
    [[nodiscard]] std::optional<LastReport> last_report(RackId rack, Instant now) const;

    /// Sums the time over the limit in overheatings that still last, and so have no event yet.
    [[nodiscard]] Seconds unrecorded_time_over() const;

    /// Tells of a leak or an overheating in the job's racks now. Each sentence begins with a space.
    [[nodiscard]] std::string explain(const Booking& booking, Instant now) const;

    void remember(Memory& memory) const;

  private:
    struct Rack {
        Memory::Condition known;
        std::optional<Seconds> total_over; ///< The controller's last report gave this running total.
        std::set<JobId> told_of_leak;
    };

    void see_report(Rack& rack, const protocol::RackReport& report, Instant now) const;
    void end_overheating(RackId id, const Ledger& ledger);
    void tell_of_overheating(RackId id, const Booking& booking);
    void tell_of_leak(RackId id, const Ledger& ledger);
    [[nodiscard]] std::optional<std::string> fault_of_caps(BudgetId id, bool is_over, const Protection& protection);
    [[nodiscard]] Seconds since_1970(Instant now) const { return now.time_since_epoch() + clock_offset_; }
    [[nodiscard]] Seconds age_of(Seconds time, Instant now) const {
        return std::max(Seconds{0}, since_1970(now) - time);
    }

    const Site* site_;
    const BudgetTracker* budgets_;
    Events* events_;
    Seconds clock_offset_;
    std::vector<Rack> racks_;
    std::map<std::string, Memory::Onsets> loads_;    ///< These go by `Budget::key`, since a loop's number may change.
    std::map<std::string, Memory::Onsets> recalled_; ///< An earlier daemon saw these, and ours has yet to judge them.
};

} // namespace precool::scheduling

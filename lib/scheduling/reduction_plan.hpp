#pragma once

#include "budget/budgets.hpp"
#include "scheduling/event.hpp"
#include "scheduling/memory.hpp"

namespace precool::scheduling {

/// Holds the reductions that an administrator has ordered. They go by the time of day, and budgets by our own clock.
class ReductionPlan {
  public:
    /// `events` must outlive it.
    ReductionPlan(const Memory& memory, Events& events) : events_{&events}, reductions_{memory.reductions} {}

    /// Where several reductions overlap, the lowest counts.
    void add(Memory::Reduction reduction, Instant now);

    /// Says whether the budget had any.
    [[nodiscard]] bool clear(const std::string& name);

    /// Forgets the reductions that have ended. Says whether the budgets must be told anew.
    [[nodiscard]] bool see_time_of_day(Seconds since_1970, Instant now);

    void apply_to(Budgets& budgets) const;
    [[nodiscard]] const std::vector<Memory::Reduction>& reductions() const { return reductions_; }

  private:
    Events* events_;
    std::vector<Memory::Reduction> reductions_;
    Seconds clock_offset_{0}; ///< The time since 1970 is ahead of our own clock by this much.
};

} // namespace precool::scheduling

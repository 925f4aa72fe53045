#include "scheduling/reduction_plan.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace precool::scheduling {

void ReductionPlan::add(Memory::Reduction reduction, Instant now) {
    const Seconds wait = std::max(Seconds{0}, reduction.from - clock_offset_ - now.time_since_epoch());
    events_->push_back(
        {.kind = Event::Kind::reduced,
         .text = fmt::format("{} is lowered to {:.0f} W in {:.0f} s, for {:.0f} s", reduction.name,
                             reduction.capacity.value, wait.count(), (reduction.until - reduction.from).count()),
         .value = reduction.capacity.value});
    reductions_.push_back(std::move(reduction));
}

bool ReductionPlan::clear(const std::string& name) {
    if (std::erase_if(reductions_, [&](const Memory::Reduction& it) { return it.name == name; }) == 0) return false;
    events_->push_back({.kind = Event::Kind::reduced, .text = fmt::format("the reductions of {} are cleared", name)});
    return true;
}

bool ReductionPlan::see_time_of_day(Seconds since_1970, Instant now) {
    const auto ended = std::erase_if(reductions_, [&](const Memory::Reduction& it) { return it.until <= since_1970; });
    // The two clocks are never read at quite the same moment, and that must not move any gate.
    const Seconds offset = since_1970 - now.time_since_epoch();
    const bool has_stepped = std::chrono::abs(offset - clock_offset_) > Seconds{1};
    if (has_stepped) clock_offset_ = offset;
    return has_stepped || ended > 0;
}

void ReductionPlan::apply_to(Budgets& budgets) const {
    for (BudgetId id = 0; id < budgets.size(); ++id) {
        Budget& budget = budgets[id];
        budget.reductions.clear();
        for (const auto& [name, capacity, from, until] : reductions_)
            if (name == budget.name)
                budget.reductions.push_back({.capacity = capacity,
                                             .from = Instant{from - clock_offset_},
                                             .until = Instant{until - clock_offset_}});
    }
}

} // namespace precool::scheduling

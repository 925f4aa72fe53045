#include "budget/budgets.hpp"

#include <algorithm>
#include <numeric>

namespace precool {

Watts Budget::reduced(Watts least, Instant time) const {
    for (const Reduction& reduction : reductions)
        if (reduction.from <= time && time < reduction.until) least = std::min(least, reduction.capacity);
    return least;
}

bool Budget::is_ample(Instant time) const {
    Watts least = capacity;
    for (const Reduction& reduction : reductions)
        if (time < reduction.until) least = std::min(least, reduction.capacity);
    return nameplate + unexplained <= least + Account::rounding;
}

std::string Budget::title() const {
    return (kind == Kind::rack ? "rack " : kind == Kind::loop ? "loop " : "budget ") + name;
}

Budgets::Budgets(std::vector<Budget> budgets, std::size_t node_count)
    : budgets_{std::move(budgets)}, first_(node_count + 1) {
    for (const Budget& budget : budgets_)
        for (const std::uint32_t node : budget.nodes) ++first_[node + 1];
    std::partial_sum(first_.begin(), first_.end(), first_.begin());
    members_.resize(first_.back());
    std::vector<std::uint32_t> next = first_;
    for (BudgetId id = 0; id < size(); ++id)
        for (const std::uint32_t node : budgets_[id].nodes) members_[next[node]++] = id;
}

} // namespace precool

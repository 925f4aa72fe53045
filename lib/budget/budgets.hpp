#pragma once

#include "core/units.hpp"

#include <cstdint>
#include <limits>
#include <span>
#include <string>
#include <vector>

namespace precool {

constexpr Watts no_limit{std::numeric_limits<double>::infinity()};

/// This is an index into `Budgets`. A rack's budget has the rack's own number. The feeds follow, then the loops.
using BudgetId = std::uint32_t;

/// A capacity that is lowered for a while.
struct Reduction {
    Watts capacity;
    Instant from;
    Instant until;
};

/// A budget is a set of nodes that share a bound in watts.
struct Budget {
    enum class Kind : std::uint8_t { rack, loop, feed };

    Kind kind = Kind::rack;
    std::string name;
    std::string controller; ///< A loop has its controller's URL here, since another's loop may have its name.
    std::vector<std::uint32_t> nodes;
    Watts capacity = no_limit;             ///< This is before any reduction.
    Watts stated_capacity = no_limit;      ///< This is also before what a hot rack has shown that it carries.
    Watts recent_peak_capacity = no_limit; ///< It could carry this much lately, when it had no fault.
    Watts fixed;                           ///< Switches and the like draw this, whatever the jobs do.
    Watts nameplate;                       ///< Its nodes and switches can draw this much at most.
    Watts unexplained;                     ///< A meter or a controller shows this much more than is booked.
    std::vector<Reduction> reductions;

    /// Gives what the reductions leave of a capacity at this time.
    [[nodiscard]] Watts reduced(Watts least, Instant time) const;
    [[nodiscard]] Watts capacity_at(Instant time) const { return reduced(capacity, time); }

    /// Says that it can carry whatever its nodes could draw from this time on, and so needs no fence.
    [[nodiscard]] bool is_ample(Instant time) const;

    /// Gives words such as "rack r1".
    [[nodiscard]] std::string title() const;

    /// Tells it from every other budget, also when loops are numbered anew.
    [[nodiscard]] std::string key() const { return controller.empty() ? title() : title() + " of " + controller; }
};

/// Every budget of a site. A node belongs to any number of them, and they need not nest.
class Budgets {
  public:
    Budgets() = default;
    Budgets(std::vector<Budget> budgets, std::size_t node_count);

    [[nodiscard]] BudgetId size() const { return static_cast<BudgetId>(budgets_.size()); }
    [[nodiscard]] const Budget& operator[](BudgetId id) const { return budgets_[id]; }

    /// A budget's figures may be changed through this, but not its nodes.
    Budget& operator[](BudgetId id) { return budgets_[id]; }

    [[nodiscard]] std::span<const BudgetId> of(std::uint32_t node) const {
        return {members_.data() + first_[node], members_.data() + first_[node + 1]};
    }

  private:
    std::vector<Budget> budgets_;
    std::vector<BudgetId> members_;    ///< This holds each node's budgets, one node after another.
    std::vector<std::uint32_t> first_; ///< Each node's part of `members_` begins here.
};

/// An account tells how many watts each budget can still take.
class Account {
  public:
    static constexpr Watts rounding{0.01};

    /// It begins with `initial(id)` for each budget. `budgets` must outlive it.
    Account(const Budgets& budgets, const auto& initial) : budgets_{&budgets} {
        left_.reserve(budgets.size());
        for (BudgetId id = 0; id < budgets.size(); ++id) left_.push_back(initial(id));
    }

    [[nodiscard]] const Budgets& budgets() const { return *budgets_; }
    [[nodiscard]] Watts left_in(BudgetId budget) const { return left_[budget]; }
    [[nodiscard]] bool is_overdrawn(BudgetId budget) const { return left_[budget] + rounding < Watts{0}; }

    /// Gives the one of the node's budgets that has least left.
    [[nodiscard]] BudgetId tightest(std::uint32_t node) const {
        BudgetId least = budgets_->of(node).front();
        for (const BudgetId id : budgets_->of(node).subspan(1))
            if (left_[id] < left_[least]) least = id;
        return least;
    }

    [[nodiscard]] Watts left(std::uint32_t node) const { return left_[tightest(node)]; }
    [[nodiscard]] bool fits(std::uint32_t node, Watts watts) const { return watts <= left(node) + rounding; }

    /// Charges all of the node's budgets, whether or not that fits.
    void charge(std::uint32_t node, Watts watts) {
        for (const BudgetId id : budgets_->of(node)) left_[id] -= watts;
    }

    /// Charges them only if that fits.
    bool take(std::uint32_t node, Watts watts) {
        if (!fits(node, watts)) return false;
        charge(node, watts);
        return true;
    }

  private:
    const Budgets* budgets_;
    std::vector<Watts> left_;
};

} // namespace precool

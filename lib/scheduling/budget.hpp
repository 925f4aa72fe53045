#pragma once

#include "scheduling/capacity.hpp"

#include <algorithm>

namespace precool::scheduling {

/// The watts that each rack, and the loop it is on, can still take.
class Budget {
  public:
    static constexpr Watts rounding{0.01};

    /// Starts with nothing charged. `limits` must outlive it.
    explicit Budget(const Limits& limits, Watts Limits::Rack::* figure = &Limits::Rack::capacity)
        : limits_{&limits}, loops_{limits.loops} {
        for (const auto& rack : limits.racks) racks_.push_back(rack.*figure);
    }

    [[nodiscard]] Watts left(RackId rack) const {
        const auto& loop = limits_->racks[rack].loop;
        return loop ? std::min(racks_[rack], loops_[*loop]) : racks_[rack];
    }

    /// Whether or not it fits.
    void charge(RackId rack, Watts watts) {
        racks_[rack] -= watts;
        if (const auto& loop = limits_->racks[rack].loop) loops_[*loop] -= watts;
    }

    [[nodiscard]] bool fits(RackId rack, Watts watts) const { return watts <= left(rack) + rounding; }

    /// Charges it if it fits.
    bool take(RackId rack, Watts watts) {
        if (!fits(rack, watts)) return false;
        charge(rack, watts);
        return true;
    }

  private:
    const Limits* limits_;
    std::vector<Watts> racks_;
    std::vector<Watts> loops_;
};

} // namespace precool::scheduling

#pragma once

#include "cooling/readiness.hpp"

#include <array>
#include <span>
#include <vector>

namespace precool::cooling {

/// Why a rack wants flow, most pressing first.
enum class Need {
    least,   ///< Its minimum flow.
    rescue,  ///< The safe output, or more for an outlet over its limit.
    protect, ///< What holds the limit at the load that is running.
    loop,    ///< What the temperature loop wants.
    precool,
    standby,
};
inline constexpr std::array all_needs{Need::least, Need::rescue,  Need::protect,
                                      Need::loop,  Need::precool, Need::standby};

/// A flow for each need. They do not add: the rack wants the largest.
struct Demand {
    std::array<LitresPerMinute, all_needs.size()> flows;

    LitresPerMinute& operator[](Need need) { return flows[static_cast<std::size_t>(need)]; }
    LitresPerMinute operator[](Need need) const { return flows[static_cast<std::size_t>(need)]; }
    LitresPerMinute wanted() const;
};

/// One rack's part in a shared loop.
struct Claim {
    std::size_t rack{};
    const Actuator* actuator{};
    Demand demand;
    Instant turn;
    LitresPerMinute flow;    ///< Where it is.
    LitresPerMinute granted; ///< Where it may go.
    LitresPerMinute next;    ///< Where it may go within this step.
};

/// Puts the claims in order of start and sets `granted`. Each need gets what the more pressing ones leave.
/// Pre-cools are served earliest start first, and other needs share a shortage in proportion.
void share_flow(std::span<Claim> claims, const LoopSettings& loop);

/// Sets `next` so that the loop's flow stays within its budget and rises no faster than its ramp limit.
/// Returns false if no rack need be held back.
bool share_ramp(std::span<Claim> claims, const LoopSettings& loop, Seconds step);

/// The flow that one rack will get, second by second, if every claim stays as it is.
FlowPlan plan_shared_opening(std::vector<Claim> claims, const LoopSettings& loop, std::size_t rack);

} // namespace precool::cooling

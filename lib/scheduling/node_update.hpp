#pragma once

#include "scheduling/capacity.hpp"
#include "scheduling/fit.hpp"

/// Spare capacity as node features and weights. What is ours can be told from the site's by its form alone, so nothing
/// has to be remembered, and whatever an administrator sets is simply the new base.
namespace precool::scheduling {

/// One write to Slurm.
struct NodeUpdate {
    std::vector<NodeId> nodes;
    std::optional<std::pair<std::string, std::string>> features; ///< available and active
    std::optional<std::uint32_t> weight;
};

/// A tight rack's nodes weigh 3,0L0,000,000 more than the site says, for a level L of 1 to 4.
std::uint32_t site_weight(std::uint32_t weight);

/// The writes, grouped by value, that make Slurm show `spare`, which is by rack. `closed` nodes take no job.
std::vector<NodeUpdate> plan_node_updates(const View& view, const Limits& limits, const std::vector<Watts>& spare,
                                          const std::vector<bool>& closed);

/// The writes that leave only the site's own features and weights.
std::vector<NodeUpdate> plan_release(const std::vector<NodeState>& nodes);

} // namespace precool::scheduling

#pragma once

#include "scheduling/forecast.hpp"

#include <deque>

namespace precool::scheduling {

/// Picks the racks that keep enough flow for a job to start at once: those whose nodes Slurm hands out next.
class Standby {
  public:
    /// Learns the size of jobs from each that gets nodes.
    void saw_start(const Booking& booking, Instant now);

    /// What standing by costs a rack above the flow that it needs anyway; nothing while that is unknown.
    using Cost = std::function<std::optional<LitresPerMinute>(RackId)>;

    /// The step in load that each chosen rack is to be ready for, within the site's water budget.
    [[nodiscard]] std::map<RackId, Watts> choose(const View& view, const std::optional<Forecast>& next_in_line,
                                                 const Cost& cost) const;

  private:
    /// Jobs that start closer together than a valve can move are one step.
    struct Burst {
        Instant began;
        Watts added;
    };

    std::deque<Burst> bursts_;
    Watts largest_;
};

} // namespace precool::scheduling

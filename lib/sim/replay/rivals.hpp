#pragma once

#include "sim/policies.hpp"
#include "sim/replay/replay.hpp"

namespace precool::replay {

/// Tunes a scheduler-blind policy rack by rack, with hindsight: on the steepest rises in that rack's own timeline.
Rival tune(const Study& study, const Timeline& timeline, sim::Policy policy);

/// How much warmer than the site's, to a tenth of a kelvin, the supply can be for a rival that is to stay within the
/// limit on no more than `litres`. It is negative where the supply must be colder, and nothing where 10 K colder will
/// not do. The steepest rises suggest a figure, and only one that a whole run confirms is given.
std::optional<double> warmest_safe_offset(const Study& study, const Timeline& timeline, sim::Policy policy,
                                          const Rival& tuned, const Result& as_tuned, double litres,
                                          const Observer& observer = {});

} // namespace precool::replay

#pragma once

#include "core/units.hpp"

/// These facts hold for every power meter, whether a controller or Prometheus reads it.
namespace precool {

/// A meter may still show a job for this long after its end.
constexpr Seconds meter_lag{10};

/// Nodes that are switched on draw more than this share of their idle watts.
constexpr double least_of_idle = 0.02;

/// A real overload must still be believed, and a meter may also serve machines that Slurm does not know. So only a
/// figure above this is taken for a fault.
constexpr Watts most_believable(Watts rating) { return rating * 3 + Watts{10'000}; }

/// A meter with no load may read a little below zero.
constexpr bool is_believable(Watts reading, Watts rating) {
    return reading >= Watts{-1000} && reading <= most_believable(rating);
}

} // namespace precool

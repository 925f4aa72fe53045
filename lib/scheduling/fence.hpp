#pragma once

#include "scheduling/turn.hpp"

namespace precool::scheduling {

/// How far ahead the fence's end is set. It lapses within this time if the daemon dies.
constexpr Seconds fence_lasts{90};

/// The nodes on which no job may start, such that whatever starts on the others keeps every rack and loop within
/// its capacity: an open node is charged its nameplate, busy or idle, and a fenced one its booked load.
std::vector<bool> draw_fence(const View& view, const Limits& limits, Turns& turns, Events& events);

/// The next safe state on the way from `present` to `wanted`. Nodes close first; only when none is left to close, and
/// so the jobs have been read since the last one did, may others open.
std::vector<bool> step_towards(const std::vector<bool>& present, const std::vector<bool>& wanted);

} // namespace precool::scheduling

#pragma once

#include "spank.hpp"

namespace precool::plugin {

/// Why libprecool cannot be loaded, or null.
const char* library_trouble();

/// Calls a function of libprecool for the job, in a child process, so that not even a crash can drain the node.
/// Only for the root-side job prolog and epilog, whose environment is Slurm's.
void call_libprecool(const char* function, spank_t spank, int argc, char** argv);

} // namespace precool::plugin

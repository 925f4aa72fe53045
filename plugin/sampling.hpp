#pragma once

#include "spank.hpp"

/// For the root-side job prolog and epilog. Neither call waits for the sampler, and neither can fail the job.
namespace precool::plugin {

/// Starts precool-sampler outside the job, unless plugstack.conf says sampler=off.
void start_sampler(spank_t spank, int argc, char** argv);

/// Tells the job's sampler to let go of the GPUs, report and exit.
void stop_sampler(spank_t spank);

} // namespace precool::plugin

#pragma once

#include "spank.hpp"

/// The option --precool-watts=W of sbatch, salloc and srun.
namespace precool::plugin {

/// The name under which both prologs find the hint.
constexpr const char* hint_in_prolog = "SPANK_PRECOOL_WATTS";

void offer_hint_option(spank_t spank);
void pass_on_hint(spank_t spank);

} // namespace precool::plugin

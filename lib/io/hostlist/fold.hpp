#pragma once

#include <string>
#include <vector>

namespace precool {

/// Writes the names as Slurm would, such as gpu[01-08], through Slurm's own functions. They need no slurm.conf.
std::string fold_hosts(const std::vector<std::string>& names);

} // namespace precool

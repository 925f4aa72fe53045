#pragma once

#include "adapters/config/table.hpp"
#include "scheduling/learning/run.hpp"
#include "scheduling/site.hpp"

namespace precool::config {

/// The keys that precool.toml shares with a replay's scenario: holds, [placement], [lead] and [history].
void read_policy(const Table& root, scheduling::Site& site, learning::Settings& history);

} // namespace precool::config

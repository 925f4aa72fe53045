#pragma once

#include "adapters/process/arguments.hpp"

#include <span>
#include <string>

/// The subcommands of `precool`. Each gets the variable that --config fills, to read when it runs.
namespace precool::cli {

Command backtest_command();
Command history_command(const std::string& config);
Command points_command(const std::string& config);
Command run_precooled_command(const std::string& config, std::span<char*> argv);

} // namespace precool::cli

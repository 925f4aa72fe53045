#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// These read Slurm's host list syntax, such as gpu[01-08]. They do without libslurm, so that the agent outlives an
/// upgrade of Slurm and the controller needs none.
namespace precool {

constexpr std::size_t most_hosts = 200'000;

/// Gives the numbers that stand between a pair of brackets, each as wide as the first of its range. Throws
/// std::invalid_argument with a clause such as "counts downwards".
std::vector<std::string> expand_numbers(std::string_view ranges, std::size_t most);

/// Gives the names in order, or nothing if the list cannot be read or has over `most_hosts`.
std::optional<std::vector<std::string>> expand_hosts(std::string_view list);

} // namespace precool

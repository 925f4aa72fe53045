#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

/// The small files in which programs keep their state and their secrets.
namespace precool {

/// Throws std::runtime_error with a clause such as "it is too large", for a message that names the file.
std::string read_file(const std::filesystem::path& file, std::size_t largest = 256U << 20U);

enum class Outlasts : std::uint8_t { crash, power_cut };

/// Replaces the file in one step, by way of FILE.new, so that a crash or a full disk leaves the old one whole. Throws
/// std::runtime_error, which names the file.
void replace_file(const std::filesystem::path& file, std::string_view text, mode_t mode,
                  Outlasts outlasts = Outlasts::power_cut);

/// Moves a file that cannot be read out of the way, so that it is never overwritten. Gives its new name.
std::string set_aside(const std::filesystem::path& file);

/// Gives the complaint and its fix if every user may read or write the file.
std::optional<std::string> exposure_of(const std::filesystem::path& secret);

} // namespace precool

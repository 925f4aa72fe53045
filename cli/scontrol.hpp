#pragma once

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>

namespace precool::cli {

/// What `scontrol show TOPIC` prints; nothing if it fails. For topics whose API differs in every Slurm release.
inline std::optional<std::string> scontrol_show(const char* topic, const std::filesystem::path& slurm_conf) {
    setenv("SLURM_CONF", slurm_conf.c_str(), 1);
    const std::string command = std::string{"scontrol show "} + topic + " 2>/dev/null";
    std::FILE* pipe = popen(command.c_str(), "re"); // NOLINT(bugprone-command-processor): the topic is a literal
    if (pipe == nullptr) return std::nullopt;
    std::string text;
    std::array<char, 4096> block{};
    while (const std::size_t size = std::fread(block.data(), 1, block.size(), pipe)) text.append(block.data(), size);
    return pclose(pipe) == 0 ? std::optional{text} : std::nullopt;
}

} // namespace precool::cli

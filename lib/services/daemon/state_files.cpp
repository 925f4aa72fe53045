#include "services/daemon/state_files.hpp"

#include "adapters/json/memory.hpp"
#include "io/process/files.hpp"
#include "io/process/log.hpp"

#include <cstdio>
#include <sstream>

namespace precool::daemon {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view paused_header = "precool paused racks, format 1";

/// A folder that cannot be searched holds no file, and the journal reports that.
bool is_there(const fs::path& file) {
    std::error_code unsearchable;
    return fs::exists(file, unsearchable);
}

} // namespace

std::set<std::string> read_paused(const fs::path& state_dir) {
    const fs::path file = state_dir / "paused";
    if (!is_there(file)) return {};
    // To go on without the file would put precool back in charge of racks that someone has taken away from it.
    std::istringstream stream;
    try {
        stream.str(read_file(file));
    } catch (const std::runtime_error& error) {
        throw std::runtime_error{fmt::format("{}: {}; let this user read it, or delete it to resume all racks",
                                             file.string(), error.what())};
    }
    std::set<std::string> names;
    std::string line;
    if (std::getline(stream, line) && line != paused_header)
        throw std::runtime_error{
            fmt::format("{}:1: expected \"{}\"; run the release that wrote the file, or delete it to resume all racks",
                        file.string(), paused_header)};
    while (std::getline(stream, line)) names.insert(line);
    return names;
}

void write_paused(const fs::path& state_dir, const std::set<std::string>& racks) {
    std::string text = std::string{paused_header} + '\n';
    for (const auto& name : racks) text += name + '\n';
    replace_file(state_dir / "paused", text, 0644);
}

scheduling::Memory read_memory(const fs::path& state_dir) {
    const fs::path file = state_dir / "memory.json";
    if (!is_there(file)) return {};
    try {
        return json::read_memory(read_file(file));
    } catch (const std::runtime_error& error) {
        const std::string aside = set_aside(file);
        log::error("{} is moved to {}, as {}. A rack that is silent now counts as never heard from", file.string(),
                   aside, error.what());
        return {};
    }
}

void write_memory(const fs::path& state_dir, const scheduling::Memory& memory) {
    replace_file(state_dir / "memory.json", json::memory_text(memory), 0644);
}

} // namespace precool::daemon

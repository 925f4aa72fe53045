#include "services/agent/limit_file.hpp"

#include "io/process/files.hpp"
#include "io/process/log.hpp"

#include <unistd.h>

#include <cstring>
#include <fstream>
#include <iomanip>
#include <optional>
#include <sstream>

namespace precool::agent {
namespace {

constexpr std::string_view heading = "precool GPU limits, format ";
constexpr std::string_view this_format = "1";

std::string this_boot() {
    std::string id;
    std::ifstream{"/proc/sys/kernel/random/boot_id"} >> id;
    return id;
}

std::optional<LimitRecord> record_in(std::istream& stream) {
    LimitRecord record;
    std::string word;
    std::string id;
    double until = 0;
    if (!(stream >> word >> std::quoted(id)) || word != "boot") return std::nullopt;
    if (id != this_boot()) return record;
    if (!(stream >> word >> until) || word != "until") return std::nullopt;
    record.until = Instant{Seconds{until}};
    for (Watts watts, own; stream >> word;) {
        if (word == "end") return record;
        if (!(stream >> std::quoted(id) >> watts.value)) break;
        if (word == "cap")
            record.caps[id] = watts;
        else if (word == "found" && stream >> own.value && own > Watts{0} && own <= watts)
            record.changed[id] = {.first = watts, .own = own};
        else
            break;
    }
    return std::nullopt;
}

} // namespace

LimitRecord read_limit_file(const std::filesystem::path& file) {
    std::ifstream stream{file};
    if (!stream && errno == ENOENT) return {};
    if (!stream) throw std::runtime_error{fmt::format("cannot read {}: {}", file.string(), std::strerror(errno))};
    if (std::string line; std::getline(stream, line) && line.starts_with(heading)) {
        if (line.substr(heading.size()) != this_format)
            throw std::runtime_error{
                fmt::format("{} is from a later release; run that release's precool-agent --restore", file.string())};
        if (const auto record = record_in(stream)) return *record;
    }
    const std::string aside = set_aside(file);
    log::error("{} is damaged, and is moved to {}. Unless the node has rebooted since, a GPU may keep an old cap; "
               "compare the limits that precool-agent --print shows with the site's",
               file.string(), aside);
    return {};
}

void write_limit_file(const std::filesystem::path& file, const LimitRecord& record) {
    if (record.empty()) {
        if (unlink(file.c_str()) == 0 || errno == ENOENT) return;
        throw std::runtime_error{fmt::format("cannot remove {}: {}", file.string(), std::strerror(errno))};
    }

    std::ostringstream lines;
    lines << std::setprecision(12) << heading << this_format << "\nboot " << std::quoted(this_boot()) << "\nuntil "
          << record.until.time_since_epoch().count() << '\n';
    for (const auto& [id, found] : record.changed)
        lines << "found " << std::quoted(id) << ' ' << found.first.value << ' ' << found.own.value << '\n';
    for (const auto& [id, cap] : record.caps) lines << "cap " << std::quoted(id) << ' ' << cap.value << '\n';
    // Whatever loses the page cache loses the limits too, so a cap need not wait for the disk.
    replace_file(file, lines.str() + "end\n", 0600, Outlasts::crash);
}

} // namespace precool::agent

#include "adapters/drivers/found.hpp"

#include "adapters/drivers/state_file.hpp"
#include "io/process/files.hpp"
#include "io/process/log.hpp"

namespace precool::drivers {
namespace {

namespace fs = std::filesystem;
using http::Json;

constexpr int format_version = 1;

} // namespace

void Found::load() {
    const std::string trouble = load_state(file_, format_version, [&](const Json& body) {
        const std::scoped_lock lock{mutex_};
        for (const auto& [address, entry] : body.at("outputs").items())
            entries_[address] = {.changed = entry.at("changed").get<bool>(),
                                 .raw = entry.at("raw").is_null() ? std::nullopt
                                                                  : std::optional{entry.at("raw").get<double>()},
                                 .mode = entry.at("mode").get<std::string>()};
    });
    if (!trouble.empty()) log::error("{}, so check the units' set points and modes by hand", trouble);
}

Found::Entry Found::at(const std::string& address) const {
    const std::scoped_lock lock{mutex_};
    const auto found = entries_.find(address);
    return found == entries_.end() ? Entry{} : found->second;
}

std::vector<std::string> Found::addresses() const {
    const std::scoped_lock lock{mutex_};
    std::vector<std::string> result;
    result.reserve(entries_.size());
    for (const auto& [address, entry] : entries_) result.push_back(address);
    return result;
}

std::string Found::put(const std::string& address, const Entry& entry) {
    if (at(address) == entry && !failing_) return {};
    {
        const std::scoped_lock lock{mutex_};
        entries_[address] = entry;
        if (entry == Entry{}) entries_.erase(address);
    }
    if (file_.empty()) return {};
    const std::scoped_lock lock{saving_};
    try {
        save();
        failing_ = false;
        return {};
    } catch (const std::exception& error) {
        std::string trouble = fmt::format("{}; check state_dir", error.what());
        if (!failing_.exchange(true)) log::error("{}", trouble);
        return trouble;
    }
}

void Found::save() const {
    Json outputs = Json::object();
    {
        const std::scoped_lock lock{mutex_};
        for (const auto& [address, entry] : entries_)
            outputs[address] = {{"changed", entry.changed}, {"raw", http::or_null(entry.raw)}, {"mode", entry.mode}};
    }
    fs::create_directories(file_.parent_path());
    replace_file(file_, http::dump_json({{"version", format_version}, {"outputs", outputs}}, 1) + '\n', 0640);
}

} // namespace precool::drivers

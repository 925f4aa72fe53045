#include "services/controller/store.hpp"

#include "io/process/files.hpp"
#include "io/process/log.hpp"
#include "services/controller/store_formats.hpp"

#include <cmath>
#include <utility>

namespace precool::controller {
namespace {

namespace fs = std::filesystem;

constexpr Seconds sweep_every{600};
constexpr Seconds retry_every{5};

fs::path file_of(const fs::path& directory, const cooling::Unit& rack, const char* suffix = ".json") {
    return directory / (rack.settings().name + suffix);
}

} // namespace

Store::Store(fs::path directory, cooling::Controller& controller, Instant now)
    : directory_{std::move(directory)}, last_sweep_{now}, last_retry_{now} {
    for (std::size_t index = 0; index < controller.rack_count(); ++index) {
        cooling::Unit& rack = controller.rack(index);
        const fs::path path = file_of(directory_, rack);
        try {
            if (fs::exists(path)) rack.restore(read_findings(path));
        } catch (const std::exception& error) {
            log::warn("{}: {}; set aside as {}, so calibrate {} again", path.string(), error.what(),
                      fs::path{set_aside(path)}.filename().string(), rack.settings().name);
        }
        std::optional<cooling::Leak> leak;
        std::error_code unreachable;
        if (const fs::path marker = file_of(directory_, rack, ".leak"); fs::exists(marker, unreachable))
            rack.restore(leak.emplace(read_leak(marker)));
        saved_.push_back({.text = to_text(rack.findings()),
                          .tuning = rack.estimator().measured_tuning(),
                          .fits = rack.estimator().fits(),
                          .leak = leak});
    }
    for (std::size_t loop = 0; loop < controller.loop_count(); ++loop) {
        dew_points_.push_back(read_dew_point(directory_ / (controller.loop_settings(loop).name + ".dew")));
        if (dew_points_.back()) controller.restore_dew_point(loop, *dew_points_.back());
    }
}

/// The stored figure is never below the reading, and follows it down only in steps, so that noise causes no writes.
void Store::add_dew_points(const cooling::Controller& controller, std::vector<File>& files) {
    for (std::size_t loop = 0; loop < dew_points_.size(); ++loop) {
        const cooling::LoopSettings& settings = controller.loop_settings(loop);
        const std::optional<Celsius> last = controller.last_dew_point(loop);
        std::optional<Celsius>& stored = dew_points_[loop];
        const bool risen = last && *last > stored.value_or(settings.dew_point);
        const bool fallen = stored && (!last || *last < *stored - Celsius{1.5});
        if (!risen && !fallen) continue;
        stored = last && *last > settings.dew_point ? std::optional{Celsius{std::ceil(last->value)}} : std::nullopt;
        files.push_back(
            {.rack = settings.racks.front(), .path = directory_ / (settings.name + ".dew"), .text = to_text(stored)});
    }
}

std::vector<Store::File> Store::due(const cooling::Controller& controller, Instant now, bool ending) {
    const bool sweep = ending || now - last_sweep_ >= sweep_every;
    if (sweep) last_sweep_ = now;
    std::vector<File> files;
    // These come first, so that a newer text for the same file wins.
    if (ending || now - last_retry_ >= retry_every) {
        last_retry_ = now;
        for (const auto& [path, unsaved] : unsaved_) files.push_back(unsaved.file);
    }
    add_dew_points(controller, files);
    for (std::size_t index = 0; index < saved_.size(); ++index) {
        const cooling::Unit& rack = controller.rack(index);
        if (std::exchange(saved_[index].leak, rack.leak()) != rack.leak() || (sweep && rack.leak()))
            files.push_back({.rack = index, .path = file_of(directory_, rack, ".leak"), .text = to_text(rack.leak())});
        const bool refitted = std::exchange(saved_[index].fits, rack.estimator().fits()) != rack.estimator().fits();
        if (!sweep && !refitted && saved_[index].tuning == rack.estimator().measured_tuning()) continue;
        saved_[index].tuning = rack.estimator().measured_tuning();
        if (std::string text = to_text(rack.findings()); text != saved_[index].text)
            files.push_back({.rack = index, .path = file_of(directory_, rack), .text = std::move(text)});
    }
    return files;
}

void Store::write(const std::vector<File>& files) {
    for (const File& file : files) {
        try {
            if (file.text.empty()) {
                fs::remove(file.path);
            } else {
                fs::create_directories(directory_);
                replace_file(file.path, file.text, 0644);
            }
            if (file.path.extension() == ".json") saved_[file.rack].text = file.text;
            unsaved_.erase(file.path);
        } catch (const std::exception& error) {
            const std::string problem = fmt::format("{}; check state_dir", error.what());
            if (unsaved_.insert_or_assign(file.path, Unsaved{file, problem}).second) log::warn("{}", problem);
        }
    }
}

std::optional<cooling::PointFault> Store::fault_of(std::size_t rack) const {
    for (const auto& [path, unsaved] : unsaved_)
        if (unsaved.file.rack == rack)
            return cooling::PointFault{.point = "state_dir", .alarm = "state-not-saved", .detail = unsaved.problem};
    return std::nullopt;
}

} // namespace precool::controller

#include "adapters/drivers/habits.hpp"

#include "adapters/drivers/state_file.hpp"
#include "io/process/files.hpp"
#include "io/process/log.hpp"

namespace precool::drivers {
namespace {

constexpr int habits_format = 1;

/// A period wavers from one repeat to the next, and a single series cannot go missing unseen.
bool is_alike(const Habits::Habit& kept, const Habits::Habit& habit) {
    const Seconds period = habit.period.value_or(Seconds{0});
    return std::max(habit.series, 1) == std::max(kept.series, 1) &&
           std::chrono::abs(period - kept.period.value_or(Seconds{0})) <= period / 4;
}

} // namespace

void Habits::load() {
    const std::string trouble = load_state(file_, habits_format, [&](const http::Json& body) {
        const std::scoped_lock lock{mutex_};
        for (const auto& [address, entry] : body.at("inputs").items()) {
            Habit& habit = habits_[address] = {.series = entry.at("series").get<int>()};
            if (entry.contains("period_s")) habit.period = Seconds{entry.at("period_s").get<double>()};
        }
    });
    if (!trouble.empty()) log::warn("{}, so each input's pace is learned anew", trouble);
}

void Habits::forget_series() {
    load();
    const std::scoped_lock lock{mutex_};
    if (habits_.empty()) return;
    std::erase_if(habits_, [](const auto& entry) { return !entry.second.period; });
    for (auto& [address, habit] : habits_) habit.series = 0;
    save();
}

Habits::Habit Habits::at(const std::string& address) const {
    const std::scoped_lock lock{mutex_};
    const auto found = habits_.find(address);
    return found == habits_.end() ? Habit{} : found->second;
}

void Habits::put(const std::string& address, const Habit& habit) {
    if (is_alike(at(address), habit)) return;
    const std::scoped_lock lock{mutex_};
    habits_[address] = habit;
    save();
}

void Habits::save() const {
    if (file_.empty()) return;
    http::Json inputs = http::Json::object();
    for (const auto& [name, kept] : habits_) {
        inputs[name] = {{"series", kept.series}};
        if (kept.period) inputs[name]["period_s"] = kept.period->count();
    }
    try {
        replace_file(file_, http::dump_json({{"version", habits_format}, {"inputs", inputs}}, 1) + '\n', 0640,
                     Outlasts::crash);
    } catch (const std::runtime_error& error) {
        log::warn("{}; check state_dir", error.what());
    }
}

} // namespace precool::drivers

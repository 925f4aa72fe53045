#include "hardware.hpp"

#include "adapters/process/log.hpp"
#include "adapters/process/service.hpp"
#include "cooling/controller.hpp"
#include "cooling_config.hpp"

#include <cmath>

namespace precool::controller {
namespace {

using cooling::Mode;
using cooling::Quality;

/// In the order of `cooling::Sensor`.
constexpr std::array input_keys{"outlet_c", "supply_c", "flow_lpm", "power_w", "position_pct", "leak"};
constexpr std::array opening_keys{"valve_pct", "pump_pct", "fan_pct"};

/// Fits a signed 16-bit register.
constexpr unsigned heartbeat_wraps_at = 30'000;

/// Errors are the caller's to report, and the other racks must still be served.
void attempt(const auto& action) {
    try {
        action();
    } catch (const std::exception& error) {
        log::debug("no safe output: {}", error.what());
    }
}

} // namespace

RackPoints::RackPoints(drivers::Points& points, const config::Table& rack, const std::string& name, Mode mode)
    : name_{name} {
    const config::Table table = rack.table("points");
    if (!table.has("outlet_c"))
        table.fail("outlet_c",
                   R"(is missing from [rack.points]; add outlet_c = { driver = "file", path = "outlet" } or the like)");
    for (std::size_t sensor = 0; sensor < input_keys.size(); ++sensor)
        if (table.has(input_keys[sensor])) inputs_[sensor] = points.input(table, input_keys[sensor], name);

    // The outputs of other modes are checked too, so that a change of mode holds no surprise.
    const auto output = [&](const char* key, Mode used_in) -> std::optional<drivers::Output> {
        if (!table.has(key)) return std::nullopt;
        const drivers::Output point = points.output(table, key, name);
        return mode == used_in ? std::optional{point} : std::nullopt;
    };
    flow_ = output("flow_setpoint_lpm", Mode::control);
    for (const char* key : opening_keys) {
        if (!table.has(key)) continue;
        if (opening_ || flow_) table.fail(key, "is the rack's second output; keep one");
        opening_ = output(key, Mode::control);
    }
    advice_ = output("min_flow_lpm", Mode::advise);
    heartbeat_ = output("heartbeat", Mode::advise);
    if (mode == Mode::control && !opening_ && !flow_)
        table.fail("valve_pct", "the rack has no output; add valve_pct, pump_pct, fan_pct or flow_setpoint_lpm");
    if (mode == Mode::advise && !advice_)
        table.fail("min_flow_lpm", "is missing from [rack.points]; advise mode needs a point for its minimum flow");
}

void RackPoints::note(std::size_t slot, std::string_view key, const std::optional<drivers::Failure>& failure) {
    if (failure && !failing_.test(slot)) log::warn("{}: {}: {}", name_, key, failure->detail);
    failing_.set(slot, failure.has_value());
}

cooling::Readings RackPoints::read(Instant now) {
    cooling::Readings readings;
    for (std::size_t sensor = 0; sensor < inputs_.size(); ++sensor) {
        if (!inputs_[sensor]) continue;
        const drivers::Sample sample = inputs_[sensor]->latest(now);
        note(sensor, input_keys[sensor], sample.failure);
        if (sample.value)
            readings.sensors[sensor] = cooling::Reading::of(*sample.value);
        else
            readings.sensors[sensor].quality =
                sample.failure->fault == drivers::Fault::timeout ? Quality::stale : Quality::lost;
    }
    std::optional<drivers::Failure> failure;
    for (const auto* output : {&opening_, &flow_, &advice_, &heartbeat_})
        if (*output && !failure) failure = (*output)->failure(now);
    note(inputs_.size(), "output", failure);
    readings.output_failed = failure.has_value();
    return readings;
}

void RackPoints::write(const cooling::Output& output) {
    leave(output);
    beats_ = beats_ % heartbeat_wraps_at + 1;
    if (heartbeat_) heartbeat_->write(beats_);
}

void RackPoints::leave(const cooling::Output& output) const {
    const std::string_view reason = name_of(output.reason);
    const auto hundredths = [](double value) { return std::round(100 * value) / 100; };
    if (opening_) opening_->write(hundredths(100 * output.opening), reason);
    if (flow_) flow_->write(hundredths(output.flow.value), reason);
    if (advice_) advice_->write(hundredths(output.flow.value), reason);
}

Hardware::Hardware(const config::Table& root, const cooling::Settings& settings, const drivers::Options& options)
    : points{root, options} {
    for (const config::Table& table : root.tables("rack")) {
        racks.emplace_back(points, table, settings.racks[racks.size()].name, settings.mode);
        // So that one file serves the stub too.
        table.ignore("plant");
    }
    for (const config::Table& loop : root.tables("loop")) {
        const config::Table table = loop.table("points");
        dew_points.emplace_back();
        if (table.has("dew_point_c")) dew_points.back() = points.input(table, "dew_point_c", loop.name("name"));
    }
}

void leave_safe_despite_errors(const config::Table& root) noexcept {
    attempt([&] {
        const auto mode = read_mode(root);
        std::optional<cooling::Controller> controller;
        attempt([&] { controller.emplace(read_cooling_settings(root), service::now()); });
        drivers::Points points{root, {}};
        std::size_t index = 0;
        for (const config::Table& rack : root.tables("rack")) {
            attempt([&] {
                // A rack may have been shut off for a leak, and we are in no state to look.
                if (rack.has("leak_pct")) return;
                const RackPoints own{points, rack, rack.name("name"), mode};
                if (controller) return own.leave(controller->rack(index).safe_output());
                if (rack.has("safe_flow_lpm") || root.has("loop")) return;
                const LitresPerMinute full{rack.number("max_flow_lpm", {0.01, 1e7})};
                own.leave({.opening = 1, .flow = full, .reason = cooling::Reason::safe});
            });
            ++index;
        }
        points.exchange();
        points.stop(service::now() + Seconds{5});
    });
}

} // namespace precool::controller

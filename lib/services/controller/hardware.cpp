#include "services/controller/hardware.hpp"

#include "adapters/settings/cooling_config.hpp"
#include "adapters/settings/service_config.hpp"
#include "cooling/controller.hpp"
#include "io/process/log.hpp"
#include "io/process/service.hpp"
#include "services/controller/state_claim.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace precool::controller {
namespace {

using cooling::Mode;
using cooling::Reason;

/// In the order of `cooling::Sensor`.
constexpr std::array input_keys{"outlet_c",     "supply_c", "flow_lpm", "power_w",
                                "position_pct", "leak",     "enable",   "capacity_w"};
constexpr std::array workstation_keys{"coolant_c", "ambient_c", "flow_lpm", "pump_rpm", "power_w"};
constexpr std::array fan_keys{"fan_pct", "fan2_pct", "fan3_pct", "fan4_pct"};

/// Fits a signed 16-bit register.
constexpr unsigned heartbeat_wraps_at = 30'000;

double hundredths(double value) { return std::round(100 * value) / 100; }

/// Rounding up keeps clear of the dew point, and spares the device a write in every cycle.
double tenths_above(Celsius supply) { return std::ceil(10 * supply.value - 1e-6) / 10; }

/// Errors are the caller's to report, and the other racks must still be served.
void attempt(const auto& action) {
    try {
        action();
    } catch (const std::exception& error) {
        log::debug("no safe output: {}", error.what());
    }
}

} // namespace

RackPoints::RackPoints(drivers::Points& points, const config::Table& rack, const std::string& name, Mode mode) {
    if (rack.flag("read_only", false)) mode = Mode::observe;
    const config::Table table = rack.table("points");
    for (std::size_t sensor = 0; sensor < input_keys.size(); ++sensor)
        if (sensor == 0 || table.has(input_keys[sensor]))
            inputs_[sensor].emplace(points, table, input_keys[sensor], name);

    // The outputs of other modes are checked too, so that a change of mode holds no surprise.
    const auto take = [&](const char* key, Mode used_in, Takes takes) {
        if (!table.has(key)) return false;
        const WatchedOutput point{points, table, key, name};
        if (mode != used_in) {
            point.hand_back(0, "left changed by an earlier run");
            return true;
        }
        if (output_) table.fail(key, "is the rack's second output; keep one");
        output_ = point;
        takes_ = takes;
        return true;
    };
    for (const char* key : {"valve_pct", "pump_pct", "fan_pct"}) take(key, Mode::control, Takes::opening);
    take("flow_setpoint_lpm", Mode::control, Takes::flow);
    take("min_flow_lpm", Mode::advise, Takes::least_flow);
    take("min_valve_pct", Mode::advise, Takes::least_opening);
    take("outlet_setpoint_c", Mode::advise, Takes::setpoint);
    const bool sets_supply = mode == Mode::advise ? take("supply_setpoint_c", mode, Takes::advised_supply)
                                                  : take("supply_setpoint_c", Mode::control, Takes::supply);
    if (takes_ == Takes::setpoint) usual_ = rack.number("setpoint_c", {}, cooling::RackSettings{}.setpoint.value);
    if (takes_ == Takes::advised_supply) usual_ = rack.peek_number("supply.max_c").value_or(0);
    if (sets_supply != rack.has("supply") || (sets_supply && !table.has("supply_c")))
        table.fail("supply_setpoint_c", "goes together with a supply_c point and with the rack's "
                                        "supply = { min_c = 18, max_c = 28 }; give all three");
    if (table.has("heartbeat")) heartbeat_.emplace(points, table, "heartbeat", name);
    if (mode != Mode::advise) heartbeat_.reset();

    for (const char* key : {"min_valve_pct", "outlet_setpoint_c", "min_flow_lpm"})
        if (mode == Mode::control && !output_ && table.has(key))
            table.fail(key, R"(is an output of advise mode; add mode = "advise" at the top of the file, or give the )"
                            "rack an output for control mode, such as valve_pct");
    if (mode == Mode::control && !output_)
        table.fail("valve_pct", "the rack has no output; add valve_pct, pump_pct, fan_pct, flow_setpoint_lpm or "
                                "supply_setpoint_c, or set read_only = true");
    if (mode == Mode::advise && !output_)
        table.fail("min_valve_pct", "the rack has no setting to steer; advise mode needs min_valve_pct, "
                                    "outlet_setpoint_c, supply_setpoint_c or min_flow_lpm in [rack.points]");
}

cooling::Readings RackPoints::read(Instant now) {
    cooling::Readings readings;
    for (std::size_t sensor = 0; sensor < inputs_.size(); ++sensor)
        if (inputs_[sensor]) readings.sensors[sensor] = inputs_[sensor]->read(now, readings.faults);
    readings.outlet_undated = inputs_.front()->undated();
    if (output_) {
        const drivers::OutputState state = output_->watch(now, readings.faults);
        readings.output_failed = state.failure.has_value();
        readings.unguarded = !state.guarded;
        readings.paced = true;
        readings.own_setting = {.site_value = state.site_value,
                                .bound = takes_ == Takes::setpoint ? state.least : state.most};
        note_limits(state, readings);
    }
    if (heartbeat_ && heartbeat_->watch(now, readings.faults).failure) readings.output_failed = true;
    return readings;
}

void RackPoints::note_limits(const drivers::OutputState& state, cooling::Readings& readings) const {
    switch (takes_) {
    case Takes::opening: readings.output_limit.opening = state.highest / 100; break;
    case Takes::flow: readings.output_limit.flow = LitresPerMinute{state.highest}; break;
    case Takes::supply:
    case Takes::advised_supply: readings.output_limit.supply = Celsius{state.lowest}; break;
    case Takes::least_opening: readings.own_setting.reach = state.highest; break;
    case Takes::setpoint: readings.own_setting.reach = state.lowest; break;
    case Takes::least_flow: break; // The unit's own loop is free to give more.
    }
}

double RackPoints::value_of(const cooling::Output& output) const {
    if (takes_ >= Takes::least_opening) return hundredths(output.advice.value_or(usual_));
    return hundredths(takes_ == Takes::opening  ? 100 * output.opening
                      : takes_ == Takes::supply ? output.supply.value
                                                : output.flow.value);
}

/// Feedback's small corrections can wait, but a flow that the scheduler counts on cannot.
bool RackPoints::is_urgent(const cooling::Output& output) {
    const Reason why = output.reason;
    const bool is_promise = why == Reason::precool || why == Reason::holding || why == Reason::standing;
    const bool urgent = is_promise ? output.opening > promised_opening_ + 0.005 : why != Reason::loop;
    promised_opening_ = urgent ? output.opening : std::min(promised_opening_, output.opening);
    return urgent;
}

void RackPoints::advise(const cooling::Output& output) {
    const bool precooling = output.reason == Reason::precool;
    const bool urgent = !std::exchange(was_precooling_, precooling) && precooling;
    if (output.advice) return output_->write(value_of(output), name_of(output.reason), urgent);
    output_->rest(usual_, "handed back");
}

void RackPoints::write(const cooling::Output& output) {
    if (output.reason == Reason::disabled) {
        leave(output);
        if (heartbeat_) heartbeat_->hand_back(beats_, name_of(output.reason));
        return;
    }
    if (takes_ >= Takes::least_opening)
        advise(output);
    else if (output_ && !output.untouched)
        output_->write(value_of(output), name_of(output.reason), is_urgent(output));
    beats_ = beats_ % heartbeat_wraps_at + 1;
    if (heartbeat_) heartbeat_->write(beats_);
}

void RackPoints::leave(const cooling::Output& output) const {
    if (takes_ >= Takes::least_opening && output.reason != Reason::disabled)
        return output_->leave(usual_, "handed back");
    if (!output_ || (output.untouched && takes_ < Takes::least_opening)) return;
    if (output.reason == Reason::disabled) return output_->hand_back(value_of(output), name_of(output.reason));
    // An exit value might open what a leak has shut.
    if (output.reason == Reason::leak) return output_->write(value_of(output), name_of(output.reason));
    output_->leave(value_of(output), name_of(output.reason));
}

WorkstationPoints::WorkstationPoints(drivers::Points& points, const config::Table& workstation, Mode mode) {
    const std::string name = workstation.name("name");
    const config::Table table = workstation.table("points");
    // Coolant and ambient, and the first fan, are required.
    for (std::size_t input = 0; input < inputs_.size(); ++input)
        if (input < 2 || table.has(workstation_keys[input]))
            inputs_[input].emplace(points, table, workstation_keys[input], name);
    pump_.emplace(points, table, "pump_pct", name);
    for (const char* key : fan_keys)
        if (fans_.empty() || table.has(key)) fans_.emplace_back(points, table, key, name);
    if (mode == Mode::control) return;
    pump_->hand_back(0, "left changed by an earlier run");
    for (const WatchedOutput& fan : fans_) fan.hand_back(0, "left changed by an earlier run");
    pump_.reset();
    fans_.clear();
}

cooling::WorkstationReadings WorkstationPoints::read(Instant now) {
    cooling::WorkstationReadings readings;
    const auto take = [&]<class T>(std::size_t input, std::optional<T>& value, const char* alarm) {
        const cooling::Reading reading =
            inputs_[input] ? inputs_[input]->read(now, readings.faults) : cooling::Reading{};
        if (reading.good()) value = T{reading.value};
        if (reading.failed()) readings.failures.emplace_back(alarm);
    };
    take(0, readings.coolant, "coolant-lost");
    take(1, readings.ambient, "ambient-lost");
    take(2, readings.flow, "flow-lost");
    take(3, readings.pump_rpm, "pump-lost");
    take(4, readings.power, "power-lost");
    bool output_failed = pump_ && pump_->watch(now, readings.faults).failure;
    for (WatchedOutput& fan : fans_) output_failed = fan.watch(now, readings.faults).failure || output_failed;
    if (output_failed) readings.failures.emplace_back("output-failed");
    return readings;
}

void WorkstationPoints::write(const cooling::Duties& duties, std::string_view reason) const {
    if (pump_) pump_->write(hundredths(duties.pump), reason, duties.pump >= 100);
    for (const WatchedOutput& fan : fans_) fan.write(hundredths(duties.fan), reason, duties.fan >= 100);
}

void WorkstationPoints::leave() const {
    const cooling::Duties safe;
    if (pump_) pump_->leave(safe.pump, "safe");
    for (const WatchedOutput& fan : fans_) fan.leave(safe.fan, "safe");
}

LoopPoints::LoopPoints(drivers::Points& points, const config::Table& loop, Mode mode) : advises_{mode == Mode::advise} {
    const config::Table table = loop.table("points");
    if (table.has("dew_point_c")) dew_point_.emplace(points, table, "dew_point_c", loop.name("name"));
    if (table.has("supply_setpoint_c") != loop.has("supply"))
        table.fail("supply_setpoint_c", "goes together with the loop's supply = { min_c = 24, max_c = 28 }; give both");
    if (loop.has("supply")) supply_.emplace(points, table, "supply_setpoint_c", loop.name("name"));
    if (mode != Mode::observe || !supply_) return;
    supply_->hand_back(0, "left changed by an earlier run");
    supply_.reset();
}

std::vector<cooling::PointFault> LoopPoints::read(cooling::Controller& controller, std::size_t loop, Instant now) {
    std::vector<cooling::PointFault> faults;
    if (supply_) {
        const drivers::OutputState state = supply_->watch(now, faults);
        controller.set_supply_failed(loop, state.failure.has_value());
        controller.set_supply_limit(loop, Celsius{state.lowest});
        site_value_ = state.site_value;
    }
    cooling::Reading dew_point = dew_point_ ? dew_point_->read(now, faults) : cooling::Reading{};
    if (dew_point.good() && std::abs(dew_point.value) > 40) dew_point.quality = cooling::Quality::out_of_range;
    controller.set_dew_point(loop, dew_point);
    if (dew_point.failed())
        faults.push_back({.point = "dew_point_c",
                          .alarm = "dew-point-lost",
                          .detail = fmt::format("loop {} has no reading from -40 to 40, so the higher of the last one "
                                                "and its dew_point_c counts",
                                                controller.loop_settings(loop).name)});
    return faults;
}

void LoopPoints::write(Celsius supply) const {
    if (!supply_) return;
    // Advice may only add cooling.
    if (advises_ && site_value_ && tenths_above(supply) >= *site_value_)
        return supply_->rest(*site_value_, "handed back");
    supply_->write(tenths_above(supply), "loop");
}

void LoopPoints::leave(Celsius safe) const {
    if (supply_) supply_->leave(tenths_above(safe), "safe");
}

Hardware::Hardware(const config::Table& root, const cooling::Settings& settings, const drivers::Options& options)
    : points{root, options} {
    const std::vector<config::Table> rack_tables = root.tables("rack");
    for (const config::Table& table : rack_tables) {
        racks.emplace_back(points, table, settings.racks[racks.size()].name, settings.mode);
        // So that one file serves the stub too.
        table.ignore("plant");
    }
    for (const config::Table& table : root.tables("workstation"))
        workstations.emplace_back(points, table, settings.mode);
    for (const config::Table& loop : root.tables("loop")) {
        loops.emplace_back(points, loop, settings.mode);
        loop.ignore("plant");
        const cooling::LoopSettings& own = settings.loops[loops.size() - 1];
        for (const std::size_t rack : own.racks)
            if (own.supply && !rack_tables[rack].table("points").has("supply_c"))
                loop.fail("supply",
                          fmt::format("needs a supply_c point on each rack; add one to {}", settings.racks[rack].name));
    }
    points.refuse_unused_devices();
}

void leave_safe_despite_errors(const config::Table& root) noexcept {
    attempt([&] {
        const auto mode = read_mode(root);
        std::optional<cooling::Controller> controller;
        attempt([&] { controller.emplace(read_cooling_settings(root), service::now()); });
        drivers::Options options;
        attempt([&] { options.state_dir = read_state_dir(root); });
        std::optional<StateClaim> claim;
        std::error_code unknown;
        if (std::filesystem::exists(options.state_dir, unknown) && claim.emplace(options.state_dir).held_by_another())
            return;
        drivers::Points points{root, options};
        std::size_t index = 0;
        for (const config::Table& rack : root.tables("rack")) {
            attempt([&] {
                // A rack may have been shut off for a leak or taken from us, and we are in no state to look.
                const config::Table wired = rack.table("points");
                if (rack.has("leak_pct") || wired.has("leak") || wired.has("enable")) return;
                const RackPoints own{points, rack, rack.name("name"), mode};
                if (controller) return own.leave(controller->rack(index).safe_output());
                if (rack.has("safe_flow_lpm") || rack.has("supply") || root.has("loop")) return;
                const LitresPerMinute full{rack.number("max_flow_lpm", {0.01, 1e7})};
                own.leave({.opening = 1, .flow = full, .reason = Reason::safe});
            });
            ++index;
        }
        for (std::size_t loop = 0; controller && loop < controller->loop_count(); ++loop)
            attempt([&] {
                // With no reading of a measured dew point, a colder supply might condense.
                const config::Table table = root.tables("loop")[loop];
                if (!table.table("points").has("dew_point_c"))
                    LoopPoints{points, table, mode}.leave(controller->coldest_supply(loop));
            });
        for (const config::Table& workstation : root.tables("workstation"))
            attempt([&] { WorkstationPoints{points, workstation, mode}.leave(); });
        points.stop(service::now() + Seconds{5});
    });
}

} // namespace precool::controller

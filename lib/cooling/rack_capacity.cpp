// A rack's load, the flow that a load needs, and the load that a flow can carry.

#include "cooling/rack.hpp"

#include <algorithm>

namespace precool::cooling {
namespace {

/// The share of the way from set point to limit that plans leave unused, for the dead band and the model's error.
constexpr double reserve = 0.1;

} // namespace

Celsius Rack::ceiling() const { return settings_.limit - (settings_.limit - settings_.setpoint) * reserve; }

Watts Rack::measured_load() const {
    const Reading& power = alarms_.readings()[Sensor::power];
    return Watts{power.good() ? power.value : 0};
}

Watts Rack::running_load() const { return std::max({settings_.idle, measured_load(), outlook_.running}); }

Watts Rack::load() const { return std::max({settings_.idle, measured_load(), outlook_.expected}); }

Watts Rack::member_load(std::size_t member) const {
    // One meter cannot tell which of an in-row cooler's racks draws what nobody announced.
    return member_loads_[member] +
           (load() - std::max(settings_.idle, outlook_.expected)) / static_cast<double>(members());
}

Watts Rack::load_with(std::size_t member, Watts load) const {
    Watts total = std::max(load, settings_.idle / static_cast<double>(members()));
    for (std::size_t other = 0; other < members(); ++other)
        if (other != member) total += member_loads_[other];
    return total;
}

bool Rack::responds() const {
    return mode_ != Mode::observe && !alarms_.has(Alarm::leak) && !alarms_.has(Alarm::valve_stuck) &&
           !alarms_.has(Alarm::low_flow) && !alarms_.has(Alarm::output_failed);
}

LitresPerMinute Rack::sure_flow() const {
    const std::optional<LitresPerMinute> measured = metered_flow();
    if (mode_ == Mode::advise) return std::max(measured.value_or(LitresPerMinute{}), actuator_.sure_flow());
    if (responds()) return actuator_.sure_flow();
    if (measured) return *measured;
    // No supply temperature makes up for coolant that does not flow.
    if (supply_scale_ && alarms_.has(Alarm::low_flow)) return {};
    if (const std::optional<double> seen = alarms_.seen_opening()) return actuator_.flow_at(std::max(0.0, *seen));
    return alarms_.has(Alarm::output_failed) ? settings_.min_flow : actuator_.sure_flow();
}

LitresPerMinute Rack::available_flow() const {
    if (alarms_.has(Alarm::leak)) return {};
    if (!responds() && mode_ != Mode::observe) return sure_flow();
    return settings_.max_flow * wear_.experience().full_flow_share;
}

Watts Rack::capacity(LitresPerMinute flow) const {
    // With a sensor in doubt nothing would notice an overshoot, so the margin above the set point is not for sale.
    Watts capacity = exchanger_.load_for(flow, alarms_.in_doubt() && !starting_ ? settings_.setpoint : ceiling());
    if (alarms_.has(Alarm::over_temperature)) capacity = std::min(capacity, running_load());
    return std::min({capacity, settings_.rating.value_or(capacity), device_rating_.value_or(capacity)});
}

LitresPerMinute Rack::target_flow(Watts load) const {
    if (settings_.rating && load > *settings_.rating) return settings_.max_flow;
    return std::clamp(std::max(exchanger_.curve_flow(load), holding_flow(load)), settings_.min_flow,
                      settings_.max_flow);
}

LitresPerMinute Rack::holding_flow(Watts load, Celsius supply) const {
    return curve_.at(supply, wear_.factor()).flow_for(load, ceiling());
}

Step Rack::step_to(Watts load) const {
    // Where another loop moves the valve, the heat cannot be told from our own flow.
    Watts heat = mode_ == Mode::control && loop_running_ ? loop_.heat() : settings_.idle;
    // If the valve is as far shut as it may be after a start, it is also less heat that makes this outlet.
    if (sure_flow() < actuator_.flow()) heat = std::min(heat, exchanger_.load_for(sure_flow(), loop_.filtered()));
    // A step test's dead time includes up to half the sensor's lag, which delays no coolant.
    const Seconds dead_time =
        std::max(settings_.actuator.dead_time, tuning().dead_time - settings_.response.sensor_lag / 2);
    return {
        .exchanger = exchanger_,
        .heat_lag = settings_.response.heat_lag,
        .dead_time = dead_time + Seconds{1}, // and the cycle that a request waits for
        .outlet = std::min(loop_.present(), ceiling()),
        .ceiling = ceiling(),
        .from = std::min(load, heat),
        .to = load,
    };
}

LitresPerMinute Rack::standby_flow(Watts load) const {
    Step step = step_to(load);
    step.from = std::min(load, running_load());
    step.outlet = settings_.setpoint;
    const LitresPerMinute target = target_flow(load);
    const LitresPerMinute least = least_standing_flow(step, actuator_, settings_.min_flow, target);
    if (least <= settings_.min_flow) return least;
    // Room for the dead band and the sensor's noise, so that the answer from there is always "no wait".
    return std::min(target, least * (1.05 + settings_.actuator.dead_band));
}

LitresPerMinute Rack::steady_flow() const {
    const Watts heat = measured_load() > Watts{0} ? measured_load() : running_load();
    return std::min(settings_.max_flow, std::max({settings_.min_flow, settings_.standing_flow,
                                                  exchanger_.flow_for(heat, settings_.setpoint)}));
}

} // namespace precool::cooling

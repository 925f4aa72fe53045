// Calibrations and overrides: the two orders that may lower the flow, and so end as soon as the rack needs more.

#include "cooling/rack.hpp"

#include <algorithm>
#include <cmath>

namespace precool::cooling {

std::optional<std::string> Rack::start_calibration(Instant now) {
    if (mode_ != Mode::control) return "only a controller in control mode may move the valve";
    if (test_ && test_->state() == StepTest::State::running) return "a calibration is already running";
    if (starting_ || alarms_.in_doubt() || alarms_.has(Alarm::leak) || alarms_.has(Alarm::over_temperature))
        return "the rack is starting or has an alarm; clear it first";
    if (override_) return "the output is overridden; clear that first";
    if (hand_over_.is_step(outlook_.due) || hand_over_.is_step(measured_load()))
        return "a job is starting on the rack; try again once its load is steady";
    if (loop_.filtered() > (settings_.setpoint + settings_.limit) / 2)
        return "the outlet is too near its limit; try again at a lower load";
    test_.emplace(settings_, std::max(actuator_.flow(), settings_.max_flow / 50), available_flow(), now);
    test_load_ = running_load();
    return std::nullopt;
}

void Rack::stop_calibration(std::string reason) {
    if (test_ && test_->state() == StepTest::State::running) test_->fail(std::move(reason));
}

void Rack::follow_calibration(Instant now) {
    if (!test_ || test_->state() != StepTest::State::running) return;
    if (alarms_.in_doubt() || alarms_.has(Alarm::leak)) return test_->fail("an alarm was raised");
    if (mode_ != Mode::control) return test_->fail("the rack was disabled");
    if (alarms_.has(Alarm::over_temperature) ||
        loop_.present() > settings_.limit - (settings_.limit - settings_.setpoint) / 4)
        return test_->fail("the outlet came near its limit");
    if (std::max(outlook_.due, running_load()) > test_load_ * 1.1 || running_load() < test_load_ * 0.9)
        return test_->fail("the load changed");
    test_->observe(Celsius{alarms_.readings()[Sensor::outlet].value}, actuator_.flow(), now);
    if (test_->state() != StepTest::State::done) return;

    const LitresPerMinute design_flow = curve_.at(curve_.design_supply()).curve_flow(curve_.design_load());
    const double travel = actuator_.opening_for(design_flow) - actuator_.opening_for(settings_.min_flow);
    measured_ = test_->tuning(defaults_, settings_.actuator.stroke * travel);
    wear_.rebase();
}

bool Rack::needs_rescue() const {
    return starting_ || alarms_.in_doubt() || alarms_.has(Alarm::leak) || alarms_.has(Alarm::over_temperature) ||
           loop_.present() > (settings_.setpoint + settings_.limit) / 2; // the valve needs the rest to reopen
}

std::optional<std::string> Rack::start_override(Override order) {
    if (mode_ != Mode::control) return "the rack is read-only or disabled, so its output is not ours to set";
    if (needs_rescue()) return "the rack is starting, has an alarm or is near its limit; clear that first";
    order.opening = std::max(order.opening, settings_.actuator.least_opening);
    // A slow valve could not come back in time from much less.
    const Watts load = std::max(running_load(), outlook_.due);
    const Watts heat = std::max(load, loop_.heat()); // what nobody announced shows only in the outlet
    const double least = actuator_.opening_for(holding_flow(heat));
    if (heat > settings_.idle + curve_.design_load() / 10 && order.opening < least)
        return "the rack's load needs at least " + std::to_string(static_cast<int>(std::ceil(100 * least))) + " %";
    stop_calibration("the output was overridden");
    override_ = order;
    override_load_ = load;
    return std::nullopt;
}

void Rack::follow_override(Instant now) {
    if (!override_) return;
    const Watts load = std::max(running_load(), outlook_.due);
    const bool outgrown = load > override_load_ * 1.02 && holding_flow(load) > actuator_.flow_at(override_->opening);
    if (now >= override_->until || mode_ != Mode::control || needs_rescue() || outgrown) override_.reset();
}

} // namespace precool::cooling

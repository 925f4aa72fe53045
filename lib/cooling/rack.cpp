#include "cooling/rack.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace precool::cooling {
namespace {

/// Long enough for every device to be read and the safe output to be written.
constexpr Seconds start_up{3};

/// The share of the way from set point to limit that plans leave unused, for the dead band and the model's error.
constexpr double reserve = 0.1;

bool is_near(Watts a, Watts b) { return std::abs((a - b).value) <= 0.02 * b.value; }

std::optional<SupplyScale> supply_scale_of(const RackSettings& rack) {
    return rack.supply_range ? std::optional{SupplyScale{rack, *rack.supply_range}} : std::nullopt;
}

} // namespace

std::string_view name_of(Reason reason) {
    constexpr std::array names{"starting",    "disabled", "leak",    "safe",     "too-hot", "override",
                               "calibrating", "precool",  "holding", "standing", "loop"};
    return names[static_cast<std::size_t>(reason)];
}

Rack::Rack(RackSettings settings, Mode mode, Instant now)
    : settings_{std::move(settings)}, enabled_mode_{settings_.read_only ? Mode::observe : mode}, mode_{enabled_mode_},
      supply_scale_{supply_scale_of(settings_)}, curve_{settings_}, defaults_{default_tuning(settings_, curve_)},
      actuator_{settings_.actuator, settings_.max_flow, settings_.min_flow, safe_flow()},
      alarms_{settings_, mode_ == Mode::control}, loop_{settings_}, hand_over_{settings_}, started_at_{now},
      exchanger_{curve_.at(curve_.warmest_supply())}, granted_{safe_flow()}, output_{safe_output()} {
    const std::size_t count = std::max<std::size_t>(1, settings_.cools.size());
    const Watts idle_each = settings_.idle / static_cast<double>(count);
    requests_.assign(count, Requests{idle_each, settings_.servers, settings_.revert_after});
    member_loads_.assign(count, idle_each);
    output_.reason = Reason::starting;
}

void Rack::settle(const Readings& readings, LitresPerMinute flow, Instant now) {
    actuator_.command(actuator_.opening_for(flow));
    actuator_.locate(actuator_.commanded());
    starting_ = false;
    located_ = true;
    sense(readings, Seconds{0}, now);
}

void Rack::sense(const Readings& readings, Seconds step, Instant now) {
    actuator_.advance(step);
    starting_ = starting_ && now < started_at_ + start_up;
    const bool was_stuck = alarms_.has(Alarm::valve_stuck);

    alarms_.check(readings, actuator_, exchanger_, now);
    if (const Reading& rating = alarms_.readings()[Sensor::capacity]; rating.good())
        device_rating_ = Watts{rating.value};
    follow_enable(now);
    follow_supply();
    follow_actuator(was_stuck, step);

    // Servers stay warm for a while after their power falls.
    recent_power_ += (measured_load() - recent_power_) * lag_share(step, settings_.response.heat_lag);
    recent_power_ = std::max(recent_power_, measured_load());

    const Reading& reading = alarms_.readings()[Sensor::outlet];
    if (reading.good()) {
        const Celsius outlet{reading.value};
        const LitresPerMinute flow = actuator_.flow();
        if (outlet > settings_.limit) over_limit_ += step;
        if (!loop_running_) loop_.reset(exchanger_, outlet, flow);
        loop_.observe(exchanger_, outlet, flow, tuning().gains, step);
        if (hand_over_.observe(running_load(), loop_, step)) loop_.take_over(flow);
        if (alarms_.readings()[Sensor::power].good() && !alarms_.in_doubt() && mode_ == Mode::control && !supply_scale_)
            wear_.observe_load(curve_.at(exchanger_.supply), curve_.design_load(), measured_load(), loop_.filtered(),
                               flow, step);
    }
    loop_running_ = reading.good() && !starting_;
    alarms_.set(Alarm::drift, wear_.drifting());
    follow_calibration(now);
}

void Rack::follow_enable(Instant now) {
    const Mode mode = alarms_.has(Alarm::disabled) ? Mode::observe : enabled_mode_;
    if (std::exchange(mode_, mode) == mode || mode != enabled_mode_) return;
    // Someone else has had the actuator, so begin afresh.
    actuator_ = Actuator{settings_.actuator, settings_.max_flow, settings_.min_flow, safe_flow()};
    located_ = false;
    starting_ = true;
    started_at_ = now;
}

std::optional<LitresPerMinute> Rack::metered_flow() const {
    const Reading& flow = alarms_.readings()[Sensor::flow];
    if (!flow.good() || supply_scale_) return std::nullopt;
    return LitresPerMinute{std::max(0.0, flow.value)};
}

void Rack::follow_supply() {
    if (supply_scale_) {
        exchanger_ = curve_.at(settings_.supply_range->coldest);
        return;
    }
    const Reading& reading = alarms_.readings()[Sensor::supply];
    // The last digit of a sensor flickers, and every floor would flicker with it.
    constexpr double flicker_k = 0.1;
    if (reading.good() && (!supply_ || std::abs(reading.value - supply_->value) > flicker_k))
        supply_ = Celsius{reading.value};
    const Celsius assumed = std::max(supply_.value_or(Celsius{}), curve_.warmest_supply());
    exchanger_ = curve_.at(reading.good() ? *supply_ : assumed, wear_.factor());
}

void Rack::follow_actuator(bool was_stuck, Seconds step) {
    const std::optional<double> seen = alarms_.seen_opening();
    if (!seen || mode_ != Mode::control) return;
    if (!located_ || (was_stuck && !alarms_.has(Alarm::valve_stuck))) actuator_.locate(*seen);
    located_ = true;
    actuator_.seen_at(*seen);

    const std::optional<LitresPerMinute> flow = metered_flow();
    if (!flow || !actuator_.at_rest() || alarms_.in_doubt()) return;
    const double share = flow_share(settings_.actuator, actuator_.position());
    if (share <= 0) return;
    const double trim = std::clamp(flow->value / (share * settings_.max_flow.value), 0.5, 1.5);
    actuator_.set_trim(std::lerp(actuator_.trim(), trim, lag_share(step, Seconds{15})));
    wear_.observe_flow(share, trim, step);
}

void Rack::gather_requests(Seconds lead, Seconds horizon, Instant now) {
    const Watts idle_each = settings_.idle / static_cast<double>(members());
    outlook_ = {};
    bool any_standby = false;
    for (std::size_t member = 0; member < members(); ++member) {
        const Outlook& own = requests_[member].outlook(lead, horizon, now);
        member_loads_[member] = std::max(idle_each, own.expected);
        for (const auto load : {&Outlook::expected, &Outlook::soon, &Outlook::due, &Outlook::running})
            outlook_.*load += std::max(idle_each, own.*load);
        outlook_.standby += std::max({idle_each, own.running, own.standby});
        any_standby = any_standby || own.standby.value > 0;
        outlook_.turn = std::min(outlook_.turn, own.turn);
    }
    if (!any_standby) outlook_.standby = {};
}

void Rack::plan(Seconds queueing, Seconds horizon, bool scheduler_silent, Instant now) {
    gather_requests(tuning().lead + queueing, tuning().lead + horizon, now);
    alarms_.set(Alarm::scheduler_silent, scheduler_silent);

    demand_ = {};
    follow_override(now);
    if (override_) {
        demand_[Need::loop] = std::min(actuator_.flow_at(override_->opening), settings_.max_flow);
        demand_[Need::least] = std::min(demand_[Need::loop], settings_.min_flow);
        return;
    }
    if (alarms_.has(Alarm::leak)) {
        demand_[Need::least] = safe_output().flow;
        return;
    }
    demand_[Need::least] = settings_.min_flow;
    if (starting_ || alarms_.in_doubt()) demand_[Need::rescue] = safe_flow();
    if (alarms_.has(Alarm::over_temperature)) demand_[Need::rescue] = settings_.max_flow;

    // A started job keeps its floor through a pause, for it comes back without warning.
    const Watts protected_load = std::max(outlook_.running, recent_power_);
    if (protected_load > settings_.idle * 1.02) demand_[Need::protect] = holding_flow(protected_load);
    if (loop_running_ && mode_ != Mode::advise)
        demand_[Need::loop] = std::max(loop_.demand(exchanger_, tuning().gains), holding_flow(loop_.heat()) * 0.9);
    if (test_ && test_->state() == StepTest::State::running) demand_[Need::loop] = test_->flow(now);

    if (hand_over_.is_step(outlook_.due))
        demand_[Need::precool] = target_flow(outlook_.due);
    else if (outlook_.due > outlook_.running)
        demand_[Need::precool] = holding_flow(outlook_.due);
    if (hand_over_.is_step(measured_load()))
        demand_[Need::loop] = std::max(demand_[Need::loop], exchanger_.flow_for(measured_load(), settings_.setpoint));
    demand_[Need::standby] = standing_flow(scheduler_silent);
    if (alarms_.wants_probe(now)) demand_[Need::standby] = settings_.max_flow;

    for (LitresPerMinute& flow : demand_.flows) flow = std::min(flow, settings_.max_flow);
}

LitresPerMinute Rack::standing_flow(bool scheduler_silent) {
    LitresPerMinute flow = settings_.standing_flow;
    Watts load = outlook_.standby;
    if (scheduler_silent && settings_.silent_flow)
        flow = std::max(flow, *settings_.silent_flow);
    else if (scheduler_silent)
        load = std::max(load, curve_.design_load());
    if (load <= running_load()) return flow;

    if (standby_.to != load || standby_.supply != exchanger_.supply || !is_near(standby_.from, running_load()))
        standby_ = {.from = running_load(), .to = load, .supply = exchanger_.supply, .flow = standby_flow(load)};
    return std::max(flow, standby_.flow);
}

Reason Rack::reason() const {
    if (alarms_.has(Alarm::disabled)) return Reason::disabled;
    if (alarms_.has(Alarm::leak)) return Reason::leak;
    if (starting_) return Reason::starting;
    if (alarms_.in_doubt()) return Reason::safe;
    if (alarms_.has(Alarm::over_temperature)) return Reason::too_hot;
    if (override_) return Reason::overridden;
    if (test_ && test_->state() == StepTest::State::running) return Reason::calibrating;
    const LitresPerMinute wanted = demand_.wanted();
    if (demand_[Need::precool] >= wanted) return Reason::precool;
    if (demand_[Need::protect] >= wanted) return Reason::holding;
    return demand_[Need::standby] >= wanted ? Reason::standing : Reason::loop;
}

void Rack::drive(LitresPerMinute next, bool queued, Seconds step) {
    const Reason why = reason();
    if (why == Reason::leak || why == Reason::disabled) {
        output_ = safe_output();
        actuator_.command(output_.opening);
        return;
    }
    if (why == Reason::starting || why == Reason::safe) {
        // The safe outputs fit the loop together, so they need not queue.

        actuator_.command(std::max(safe_output().opening, actuator_.opening_for(next)));

    } else if (why == Reason::overridden) {
        actuator_.command(next >= demand_.wanted() * 0.999 ? override_->opening : actuator_.opening_for(next));
    } else if (next >= settings_.max_flow * 0.999 && why == Reason::too_hot) {
        actuator_.command(1);
    } else if (queued && (next < granted_ || actuator_.commanded() > actuator_.position())) {
        // The dead band would swallow a queue's small steps, or let an earlier command run on.
        actuator_.command(actuator_.opening_for(next));
    } else {
        actuator_.steer(next, step);
    }
    const LitresPerMinute flow = std::min(actuator_.flow_at(actuator_.commanded()), settings_.max_flow);
    output_ = output_of(actuator_.commanded(), flow, why);
}

Output Rack::output_of(double opening, LitresPerMinute flow, Reason why) const {
    return {.opening = opening,
            .flow = flow,
            .reason = why,
            .supply = supply_scale_ ? supply_scale_->supply_for(flow) : Celsius{}};
}

Output Rack::safe_output() const {
    const bool leaking = alarms_.has(Alarm::leak);
    const Reason why = alarms_.has(Alarm::disabled) ? Reason::disabled : leaking ? Reason::leak : Reason::safe;
    if (const auto& opening = settings_.leak_opening; leaking && opening)
        return output_of(*opening, settings_.max_flow * flow_share(settings_.actuator, *opening), why);
    return output_of(safe_flow() >= settings_.max_flow ? 1 : actuator_.opening_for(safe_flow()), safe_flow(), why);
}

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

void Rack::inherit(const Rack& earlier, Instant now) {
    if (earlier.settings_.cools == settings_.cools)
        for (std::size_t member = 0; member < members(); ++member)
            for (Request& request : earlier.requests_[member].list(now))
                requests_[member].put(std::move(request), tuning().lead, now);
    over_limit_ = earlier.over_limit_;
    alarms_.inherit(earlier.alarms_);
}

void Rack::restore(Learned learned) {
    measured_ = learned.tuning;
    wear_.restore(std::move(learned.experience));
}

} // namespace precool::cooling

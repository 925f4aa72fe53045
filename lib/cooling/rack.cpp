// A rack's cycle: sense, plan, drive. What it can carry is in rack_capacity.cpp, and what people order of it in
// rack_orders.cpp.

#include "cooling/rack.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace precool::cooling {
namespace {

/// Long enough for every device to be read and the safe output to be written.
constexpr Seconds start_up{3};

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

#include "cooling/controller.hpp"

#include <algorithm>
#include <cmath>

namespace precool::cooling {
namespace {

/// Racks with no safe flow of their own divide what the others leave of the loop, by their size.
void share_safe_flows(const LoopSettings& loop, std::vector<RackSettings>& racks) {
    if (!loop.max_flow) return;
    LitresPerMinute left = *loop.max_flow;
    LitresPerMinute asked;
    for (const std::size_t index : loop.racks) {
        left -= racks[index].safe_flow.value_or(racks[index].min_flow);
        if (!racks[index].safe_flow) asked += racks[index].max_flow - racks[index].min_flow;
    }
    if (asked <= left) return;
    for (const std::size_t index : loop.racks) {
        RackSettings& rack = racks[index];
        if (!rack.safe_flow) rack.safe_flow = rack.min_flow + (rack.max_flow - rack.min_flow) * (left / asked);
    }
}

/// Gives the flow that a unit has yet to gain for the jobs that it knows to be near.
LitresPerMinute rise_to_come(const Unit& unit) {
    if (unit.loads().requested().soon <= unit.loads().requested().running) return {};
    return std::max(LitresPerMinute{},
                    unit.model().target_flow(unit.loads().requested().soon) - unit.actuator().flow());
}

} // namespace

Controller::Controller(Settings settings, Instant now)
    : mode_{settings.mode}, silent_after_{settings.silent_after}, loop_of_(settings.racks.size()), last_tick_{now},
      last_heard_{now} {
    for (LoopSettings& loop : settings.loops) {
        share_safe_flows(loop, settings.racks);
        for (const std::size_t index : loop.racks) loop_of_[index] = loops_.size();
        Loop& added = loops_.emplace_back(Loop{.settings = std::move(loop)});
        if (added.settings.supply && mode_ != Mode::observe) added.supply.emplace(*added.settings.supply);
    }
    units_.reserve(settings.racks.size());
    for (RackSettings& rack : settings.racks) {
        const std::vector<std::string> names = rack.served();
        for (std::size_t member = 0; member < names.size(); ++member) {
            addresses_.push_back({.rack = units_.size(), .member = member});
            names_.emplace(names[member], addresses_.back());
        }
        units_.emplace_back(std::move(rack), mode_, now);
    }
    for (WorkstationSettings& workstation : settings.workstations) {
        addresses_.push_back({.rack = units_.size() + workstations_.size()});
        names_.emplace(workstation.name, addresses_.back());
        workstations_.emplace_back(std::move(workstation), now);
    }
}

std::set<std::string> Controller::take_over(const Controller& earlier, const std::set<std::string>& rewired,
                                            Instant now) {
    last_heard_ = earlier.last_heard_;
    last_tick_ = earlier.last_tick_;
    std::set<std::string> undisturbed;
    const auto carry = [&](auto& ours, const auto& theirs) {
        for (auto& own : ours) {
            const std::string name = own.settings().name;
            const auto found = std::ranges::find(theirs, name, [](const auto& other) { return other.settings().name; });
            if (found == theirs.end()) continue;
            if (mode_ == earlier.mode_ && own.settings() == found->settings() && !rewired.contains(name)) {
                own = *found;
                undisturbed.insert(name);
            } else {
                own.inherit(*found, now);
            }
        }
    };
    carry(units_, earlier.units_);
    carry(workstations_, earlier.workstations_);
    for (Loop& loop : loops_)
        for (const Loop& before : earlier.loops_)
            if (before.settings.name == loop.settings.name) loop.last_dew_point = before.last_dew_point;
    return undisturbed;
}

bool Controller::scheduler_silent(Instant now) const {
    return silent_after_ > Seconds{0} && now - last_heard_ > silent_after_;
}

void Controller::tick(std::span<const Readings> readings, Instant now) {
    const Seconds step = now - last_tick_;
    last_tick_ = now;
    for (std::size_t loop = 0; loop < loops_.size(); ++loop) surround(loop);
    for (std::size_t index = 0; index < units_.size(); ++index) {
        Unit& unit = units_[index];
        unit.sense(readings[index], step, now);
        if (loop_of_[index]) continue;
        unit.plan(Seconds{0}, Seconds{0}, scheduler_silent(now), now);
        const LitresPerMinute wanted = unit.demand().wanted();
        unit.grant(wanted);
        unit.drive(wanted, false, step);
    }
    for (Loop& loop : loops_) {
        plan(loop, now);
        // After a late cycle, the next one is still likely to be on time.
        const bool queued = share_ramp(loop.claims, loop.settings, std::min(step, usual_step_ * 1.02));
        for (const Claim& claim : loop.claims) units_[claim.rack].drive(claim.next, queued, step);
    }
    for (std::size_t loop = 0; loop < loops_.size(); ++loop)
        if (loops_[loop].supply) advance_supply(loop, step, now);
    usual_step_ = step;
}

void Controller::surround(std::size_t loop) {
    const std::vector<std::size_t>& members = loops_[loop].settings.racks;
    LitresPerMinute full;
    Watts design;
    for (const std::size_t index : members) {
        full += units_[index].settings().max_flow;
        design += units_[index].model().design_load;
    }
    Surroundings shared;
    for (const std::size_t index : members) {
        const Unit& unit = units_[index];
        shared.open += unit.actuator().flow() / full;
        shared.due += std::max(unit.actuator().flow(), unit.granted()) / full;
        shared.load += unit.loads().running() / design;
        shared.load_due += std::max(unit.loads().running(), unit.loads().requested().due) / design;
    }
    if (const auto& supply = loops_[loop].supply) {
        shared.supply_asked = supply->expected();
        shared.supply_ignored = supply->ignored();
        if (!supply->ignored()) shared.coldest = coldest_supply(loop);
    }
    for (const std::size_t index : members) units_[index].surround(shared);
}

void Controller::set_dew_point(std::size_t loop, const Reading& reading) {
    loops_[loop].dew_point = reading;
    if (!reading.failed())
        loops_[loop].last_dew_point = reading.good() ? std::optional{Celsius{reading.value}} : std::nullopt;
}

Celsius Controller::coldest_dry_supply(std::size_t loop) const {
    const Loop& own = loops_[loop];
    const Celsius last = own.last_dew_point.value_or(own.settings.dew_point);
    return (own.dew_point.good() ? last : std::max(last, own.settings.dew_point)) + Celsius{own.settings.dew_margin_k};
}

Celsius Controller::coldest_supply(std::size_t loop) const {
    const LoopSettings& settings = loops_[loop].settings;
    const Celsius dry = coldest_dry_supply(loop);
    return settings.supply ? std::max({dry, settings.supply->range.coldest, loops_[loop].lowest_supply}) : dry;
}

std::optional<Celsius> Controller::supply_setpoint(std::size_t loop) const {
    return loops_[loop].supply ? std::optional{loops_[loop].supply->setpoint()} : std::nullopt;
}

Seconds Controller::supply_lead(std::size_t rack) const {
    if (!loop_of_[rack] || !loops_[*loop_of_[rack]].supply) return {};
    const SupplySettings& supply = *loops_[*loop_of_[rack]].settings.supply;
    return supply.dead_time + supply.ramp;
}

void Controller::advance_supply(std::size_t loop, Seconds step, Instant now) {
    std::optional<Celsius> measured;
    bool alarmed = false;
    for (const std::size_t index : loops_[loop].settings.racks) {
        const SensorCheck& sensors = units_[index].sensors();
        if (const Reading& supply = sensors.readings()[Sensor::supply]; supply.good())
            measured = std::max(measured.value_or(Celsius{}), Celsius{supply.value});
        alarmed = alarmed || sensors.in_doubt() || sensors.has(Alarm::over_temperature) || sensors.has(Alarm::disabled);
    }
    if (alarmed)
        loops_[loop].supply->aim(coldest_supply(loop), coldest_supply(loop));
    else if (now >= loops_[loop].supply_aimed_at + Seconds{10})
        aim_supply(loop, now);
    loops_[loop].supply->advance(measured, step);
}

void Controller::aim_supply(std::size_t loop, Instant now) {
    // A job that comes with no notice can be held for about this long.
    constexpr Seconds longest_hold{90};
    Loop& own = loops_[loop];
    own.supply_aimed_at = now;
    std::vector<Duty> known;
    std::vector<Duty> possible;
    for (const std::size_t index : own.settings.racks) {
        const Unit& unit = units_[index];
        const LoadTracker& loads = unit.loads();
        const Watts design =
            std::min(unit.model().design_load, unit.settings().rating.value_or(unit.model().design_load));
        const Watts announced = loads.likely(std::max(loads.requested().soon, loads.requested().standby));
        Watts load = std::max({loads.running(), announced, scheduler_silent(now) ? design : Watts{}});
        if (!unit.sensors().readings()[Sensor::power].good()) load = std::max(load, unit.sensed_heat() * 0.9);
        // The second half of the way from set point to limit is left for loads that nobody foresaw.
        known.push_back({&unit, load * unit.model().margin, (unit.settings().setpoint + unit.settings().limit) / 2});
        possible.push_back({&unit, design, unit.model().planning_limit});
    }
    const Celsius coldest = coldest_supply(loop);
    const Celsius within_reach = warmest_supply(possible, {}, coldest) + own.supply->fall_within(longest_hold);
    own.supply->aim(std::min(warmest_supply(known, own.settings, coldest), within_reach), coldest);
}

Seconds Controller::wait_for_supply(std::size_t rack, const Step& step) const {
    const std::optional<SupplyLoop>& supply = loops_[*loop_of_[rack]].supply;
    if (!supply || supply->ignored() || !units_[rack].responds()) return {};
    const Celsius excess = step.exchanger.outlet(step.to, available_flow(rack)) - step.planning_limit;
    const Celsius present = step.exchanger.supply;
    // A supply that has already reached its set point will get no colder.
    const Celsius reachable = present - (supply->expected() - supply->setpoint());
    const Celsius needed = std::max(present - excess, std::min(reachable, supply->setpoint() + Celsius{0.3}));
    return Seconds{std::ceil(supply->time_to_cool(present, needed).count())};
}

void Controller::plan(Loop& loop, Instant now) {
    LitresPerMinute rise;
    LitresPerMinute full;
    for (const std::size_t index : loop.settings.racks) {
        rise += rise_to_come(units_[index]);
        full += units_[index].settings().max_flow;
    }
    const auto time_for = [&](LitresPerMinute flow) {
        return Seconds{loop.settings.ramp_lpm_per_s ? flow.value / *loop.settings.ramp_lpm_per_s : 0};
    };
    loop.claims.clear();
    for (const std::size_t index : loop.settings.racks) {
        Unit& unit = units_[index];
        // The pump droops by the size of the whole loop's step, so a unit that opens alone need not start early.
        const Seconds crowded = unit.model().crowded_lead - unit.tuning().lead;
        const Seconds queueing = time_for(rise - rise_to_come(unit)) + crowded * std::min(1.0, rise / full / 0.6);
        unit.plan(queueing, time_for(full) + std::max(crowded, supply_lead(index)), scheduler_silent(now), now);
        loop.claims.push_back({.rack = index,
                               .actuator = &unit.actuator(),
                               .demand = unit.demand(),
                               .queued_at = unit.loads().requested().queued_at,
                               .flow = unit.actuator().flow()});
    }
    share_flow(loop.claims, loop.settings);
    for (const Claim& claim : loop.claims) units_[claim.rack].grant(claim.granted);
}

void Controller::replan(std::size_t rack, Instant now) {
    last_heard_ = now;
    if (const auto& loop = loop_of_[rack]) {
        plan(loops_[*loop], now);
        // The next cycle aims the supply again, so that a flood of requests costs one search.
        loops_[*loop].supply_aimed_at = Instant::min();
        return;
    }
    units_[rack].plan(Seconds{0}, Seconds{0}, false, now);
    units_[rack].grant(units_[rack].demand().wanted());
}

Answer Controller::request(RackIndex address, Request request, Instant now) {
    if (unit_at(address) == nullptr) {
        Answer answer = workstations_[address.rack - units_.size()].request(std::move(request), now);
        if (mode_ != Mode::control) answer.ready_in = {};
        return answer;
    }
    Unit& unit = units_[address.rack];
    Requests& requests = unit.requests(address.member);
    const std::string id = request.id;
    const bool standby = request.standby;
    const bool started = request.started;
    const Seconds start_in = request.start_in;
    requests.put(std::move(request), unit.tuning().lead, now);
    replan(address.rack, now);

    const Watts step_load = unit.load_with(address.member, requests.load_by_start_of(id));
    const Watts load = standby ? step_load : unit.loads().load();
    const Watts likely = unit.loads().likely(step_load);
    if (const auto& loop = loop_of_[address.rack]; loop && !standby) {
        surround(*loop);
        unit.foresee();
        if (loops_[*loop].supply && start_in == Seconds{0} && !started) aim_supply(*loop, now);
    }
    const FlowPlan flows = unit.model().droop.apply(
        plan_for(address.rack, unit.model().target_flow(likely), standby ? now : requests.queued_at(id)));
    const Step step = unit.step_to(step_load);
    Answer answer{
        .ready_in = unit.responds() ? least_wait(step, flows) : Seconds{0},
        .target_flow = standby ? unit.standby_flow(load)
                               : unit.model().target_flow(
                                     unit.loads().likely(std::max(step_load, unit.loads().requested().expected))),
        .fits = load <= unit.capacity(available_flow(address.rack)),
    };
    if (const auto& index = loop_of_[address.rack]) {
        const Loop& loop = loops_[*index];
        Watts total = load - unit.loads().load();
        for (const std::size_t member : loop.settings.racks) total += units_[member].loads().load();
        // Droop and a warm supply pass, so they make a job wait and have no say in whether it fits.
        const LitresPerMinute needed = unit.model().exchanger.flow_for(step_load, unit.model().planning_limit);
        answer.fits = answer.fits && total <= loop.settings.capacity.value_or(total) &&
                      (!unit.responds() || loop.supply || flows.back() >= needed * 0.96);
        answer.ready_in = std::max(answer.ready_in, wait_for_supply(address.rack, step));
    }
    if (!standby && unit.responds() && load > unit.capacity(unit.available_flow())) {
        answer.target_flow = unit.settings().max_flow;
        if (step_load >= load) answer.ready_in = std::max(time_to_arrive(step, flows), answer.ready_in);
    }
    if (unit.own_loop() && unit.responds()) {
        // The plan above has the valve at full speed, which a unit's own loop may never ask of it. So that plan counts
        // only while a shared loop holds us back.
        const LitresPerMinute target = unit.model().target_flow(likely);
        const bool rationed = loop_of_[address.rack] && unit.output().flow < target * 0.9;
        const Seconds others = loop_of_[address.rack] ? wait_for_supply(address.rack, step) : Seconds{0};
        answer.ready_in =
            std::max(rationed ? answer.ready_in : others, unit.own_loop()->wait_for(step, unit.actuator(), target));
    }
    if (answer.fits && answer.ready_in > Seconds{0} && start_in == Seconds{0} && !standby && !started &&
        !unit.own_loop() && flows.back() >= step.exchanger.flow_for(step.to, step.planning_limit)) {
        answer.ramp = staircase(step, flows, answer.ready_in);
        // The step is of the whole unit, with the model's margin, while a cap is one rack's own.
        const Watts others = step_load - requests.load_by_start_of(id);
        for (protocol::Allowance& stair : answer.ramp)
            stair.rack = std::max(Watts{}, std::min(stair.rack / unit.model().margin, step_load) - others);
    }
    return answer;
}

void Controller::withdraw(RackIndex address, std::string_view id, Instant now) {
    if (unit_at(address) == nullptr) return workstations_[address.rack - units_.size()].withdraw(id, now);
    units_[address.rack].requests(address.member).withdraw(id);
    replan(address.rack, now);
}

FlowPlan Controller::plan_for(std::size_t rack, LitresPerMinute target, Instant queued_at) const {
    const Unit& own = units_[rack];
    if (!own.responds()) return {own.sure_flow()};
    if (own.actuator().within_dead_band(own.sure_flow(), target)) return {own.sure_flow()};
    if (!loop_of_[rack]) return plan_opening(own.actuator(), own.sure_flow(), target);

    const Loop& loop = loops_[*loop_of_[rack]];
    std::vector<Claim> claims = loop.claims;
    for (Claim& claim : claims) {
        const Unit& other = units_[claim.rack];
        claim.actuator = &other.actuator();
        LitresPerMinute& precool = claim.demand[FlowReason::precool];
        if (claim.rack == rack) {
            precool = std::max(precool, target);
            claim.queued_at = std::min(claim.queued_at, queued_at);
            claim.flow = own.sure_flow();
        } else if (other.loads().requested().soon > other.loads().requested().due && other.responds()) {
            precool = std::max(precool, other.model().target_flow(other.loads().requested().soon));
        }
    }
    return plan_shared_opening(std::move(claims), loop.settings, rack);
}

std::optional<RackIndex> Controller::find(std::string_view name) const {
    const auto found = names_.find(name);
    return found == names_.end() ? std::nullopt : std::optional{found->second};
}

LitresPerMinute Controller::available_flow(std::size_t rack) const {
    const LitresPerMinute own = units_[rack].available_flow();
    if (!loop_of_[rack]) return own;
    const LoopSettings& loop = loops_[*loop_of_[rack]].settings;
    if (!loop.max_flow) return own;
    LitresPerMinute left = *loop.max_flow;
    for (const std::size_t index : loop.racks) {
        if (index == rack) continue;
        const Unit& other = units_[index];
        left -= std::max({other.demand()[FlowReason::least], other.demand()[FlowReason::rescue],
                          std::min(other.model().holding_flow(other.loads().load()), other.available_flow())});
    }
    return std::min(own, std::max(left, units_[rack].settings().min_flow));
}

Cooler& Controller::cooler(RackIndex address) {
    if (unit_at(address) != nullptr) return units_[address.rack];
    return workstations_[address.rack - units_.size()];
}

const Cooler& Controller::cooler(RackIndex address) const {
    if (unit_at(address) != nullptr) return units_[address.rack];
    return workstations_[address.rack - units_.size()];
}

Headroom Controller::status(RackIndex address) const {
    if (unit_at(address) == nullptr) {
        const Workstation& own = workstations_[address.rack - units_.size()];
        return {.name = own.name(), .capacity = own.capacity(), .load = own.load()};
    }
    const Unit& unit = units_[address.rack];
    const RackSettings& settings = unit.settings();
    const LitresPerMinute flow = available_flow(address.rack);
    const auto members = static_cast<double>(unit.loads().members());
    Headroom status{
        .name = settings.cools.empty() ? settings.name : settings.cools[address.member],
        .capacity = unit.capacity(flow) / members,
        .ceiling = unit.ceiling(flow) / members,
        .load = unit.loads().member_load(address.member),
    };
    if (loop_of_[address.rack]) status.loop = loops_[*loop_of_[address.rack]].settings.name;
    return status;
}

LoopStatus Controller::loop_status(std::size_t loop) const {
    const LoopSettings& settings = loops_[loop].settings;
    LoopStatus status{.name = settings.name};
    std::vector<Duty> duties;
    for (const std::size_t index : settings.racks) {
        const Unit& unit = units_[index];
        status.capacity += unit.capacity(unit.available_flow());
        status.ceiling += unit.ceiling(unit.available_flow());
        status.load += unit.loads().load();
        status.target_flow += unit.granted();
        duties.push_back({&unit, unit.loads().load(), unit.model().planning_limit});
    }
    status.capacity = settings.capacity.value_or(status.capacity);
    status.ceiling = settings.capacity.value_or(status.ceiling);

    status.warmest_supply = warmest_supply(duties, settings, coldest_dry_supply(loop));
    status.supply_setpoint = supply_setpoint(loop);
    return status;
}

} // namespace precool::cooling

#include "scheduling/fault_tracker.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace precool::scheduling {
namespace {

// An outlet that wavers about its limit is one overheating, which ends when it has stayed below for this long.
constexpr Seconds calm_after{30};

// Where a controller keeps no total of its own, a longer gap between two reports is not counted as time over the limit.
constexpr Seconds longest_counted_gap{10};

/// Faults that were there before keep their onsets, and new ones begin at `time`.
Memory::Onsets carried_on(const Memory::Onsets& before, const std::vector<std::string>& faults, Seconds time) {
    Memory::Onsets onsets;
    for (const std::string& fault : faults) {
        const auto known = before.find(fault);
        onsets[fault] = known != before.end() ? known->second : time;
    }
    return onsets;
}

std::string account_of(const Memory::Overheating& heat) {
    std::string text = fmt::format("the outlet was over its limit{} for {:.0f} s",
                                   heat.limit ? fmt::format(" of {:.1f} °C", heat.limit->value) : "",
                                   std::max(1.0, std::round(heat.time_over.count())));
    // The peak may have come between two reports.
    if (heat.peak > heat.limit) text += fmt::format(", with a peak of {:.1f} °C", heat.peak->value);
    return text;
}

} // namespace

FaultTracker::FaultTracker(const Site& site, const BudgetTracker& budgets, const Memory& memory, Seconds clock_offset,
                           Events& events)
    : site_{&site}, budgets_{&budgets}, events_{&events}, clock_offset_{clock_offset}, racks_(site.racks.size()),
      loads_{memory.load_faults}, recalled_{memory.load_faults} {
    for (RackId id = 0; id < racks_.size(); ++id)
        if (const auto known = memory.conditions.find(site.racks[id].name);
            known != memory.conditions.end() && site.racks[id].controller)
            racks_[id].known = known->second;
}

void FaultTracker::see_rack(RackId id, const Ledger& ledger, Instant now) {
    Memory::Condition& known = racks_[id].known;
    const auto& report = budgets_->report(id);
    const bool is_silent = !budgets_->trouble(id).empty();
    if (report && !is_silent) see_report(racks_[id], *report, now);
    // Silence does not end an overheating, but an administrator's word does.
    if (known.overheating &&
        (is_silent ? budgets_->is_assumed(id) : age_of(known.overheating->last_over_at, now) >= calm_after))
        end_overheating(id, ledger);

    std::vector<std::string> faults = budgets_->alarms(id);
    // A controller keeps its alarm until the outlet is well below the limit, and caps hold it only just below.
    if (report && report->outlet && report->limit) std::erase(faults, Fault::over_temperature);
    if (is_silent) faults.emplace_back(Fault::controller_silent);
    if (known.overheating) faults.emplace_back(Fault::over_temperature);
    known.faults = carried_on(known.faults, faults, since_1970(now));
    if (known.faults.contains(Fault::leak)) tell_of_leak(id, ledger);
}

void FaultTracker::see_report(Rack& rack, const protocol::RackReport& report, Instant now) const {
    const Seconds gap = rack.known.sighting ? age_of(rack.known.sighting->at, now) : Seconds{0};
    rack.known.sighting = Memory::Sighting{.at = since_1970(now), .load = report.load, .outlet = report.outlet};
    const bool is_over = report.limit && report.outlet > report.limit;
    const std::optional<Seconds> total = std::exchange(rack.total_over, report.over_limit);
    Seconds time_over = is_over ? std::min(gap, longest_counted_gap) : Seconds{0};
    // The total begins again when the controller restarts.
    if (total && report.over_limit >= total) time_over = *report.over_limit - *total;
    if (!is_over && time_over <= Seconds{0}) return;

    if (!rack.known.overheating) rack.known.overheating = Memory::Overheating{};
    Memory::Overheating& heat = *rack.known.overheating;
    heat.last_over_at = since_1970(now);
    heat.time_over += time_over;
    heat.peak = std::max(heat.peak, report.outlet);
    heat.limit = report.limit;
}

void FaultTracker::end_overheating(RackId id, const Ledger& ledger) {
    auto& heat = racks_[id].known.overheating;
    events_->push_back({.kind = Event::Kind::over_limit,
                        .rack = id,
                        .text = "an overheating has ended: " + account_of(*heat),
                        .value = heat->time_over.count()});
    for (const JobId job : ledger.jobs_in(id)) tell_of_overheating(id, *ledger.find(job));
    heat.reset();
}

void FaultTracker::tell_of_overheating(RackId id, const Booking& booking) {
    const auto& heat = racks_[id].known.overheating;
    if (!heat || !booking.started || (booking.job.start && since_1970(*booking.job.start) > heat->last_over_at)) return;
    events_->push_back(
        job_event(Event::Kind::exposed, booking.job, "it ran through an overheating: " + account_of(*heat), id));
}

/// Each job is told once, so that a detector that flickers cannot fill the log.
void FaultTracker::tell_of_leak(RackId id, const Ledger& ledger) {
    for (const JobId job : ledger.jobs_in(id))
        if (const Booking& booking = *ledger.find(job); booking.started && racks_[id].told_of_leak.insert(job).second)
            events_->push_back(job_event(Event::Kind::exposed, booking.job, "it ran while the rack had a leak", id));
}

void FaultTracker::see_end(const Booking& booking) {
    for (const auto& [rack, added] : booking.racks) {
        tell_of_overheating(rack, booking);
        racks_[rack].told_of_leak.erase(booking.job.id);
    }
}

std::optional<std::string> FaultTracker::fault_of_caps(BudgetId id, bool is_over, const Protection& protection) {
    // An observer caps nothing.
    if (site_->observe || !site_->caps.protect) return std::nullopt;
    if (protection.is_at_floor(id) || protection.is_protected(id)) recalled_.erase(budgets_->budgets()[id].key());
    if (protection.is_at_floor(id)) return Fault::caps_exhausted;
    // A budget that placement has filled with capped jobs is as the site wants it.
    if (protection.is_protected(id) && (is_over || site_->caps.least_speed >= 1)) return Fault::capped;
    // The agents keep an earlier daemon's caps, so a restart must not end their incident and page for it anew.
    const auto earlier = recalled_.empty() ? recalled_.end() : recalled_.find(budgets_->budgets()[id].key());
    for (const char* fault : {Fault::caps_exhausted, Fault::capped})
        if (earlier != recalled_.end() && earlier->second.contains(fault)) return fault;
    return std::nullopt;
}

void FaultTracker::see_loads(const Ledger& ledger, const PowerCaps& caps, Instant now) {
    const Protection& protection = caps.protection();
    if (!caps.awaits_agents(now)) recalled_.clear();
    std::map<std::string, Memory::Onsets> loads;
    for (BudgetId id = 0; id < budgets_->budgets().size(); ++id) {
        const Budget& budget = budgets_->budgets()[id];
        std::vector<std::string> faults;
        const Watts capacity = std::max(budget.capacity_at(now), protection.found_capacity(id).value_or(Watts{0}));
        const bool is_over = ledger.load(budget) + budget.unexplained > capacity + Watts{1};
        if (is_over) faults.emplace_back(Fault::over_capacity);
        if (auto fault = fault_of_caps(id, is_over, protection)) faults.push_back(std::move(*fault));
        if (faults.empty()) continue;
        const std::string key = budget.key();
        loads[key] = carried_on(loads_[key], faults, since_1970(now));
    }
    loads_ = std::move(loads);
}

std::vector<Fault> FaultTracker::of(BudgetId budget, Instant now) const {
    std::vector<Fault> faults;
    const auto add = [&](const Memory::Onsets& onsets) {
        for (const auto& [name, since] : onsets) faults.push_back({.name = name, .age = age_of(since, now)});
    };
    if (budget < racks_.size()) add(racks_[budget].known.faults);
    if (const auto load = loads_.find(budgets_->budgets()[budget].key()); load != loads_.end()) add(load->second);
    return faults;
}

std::optional<FaultTracker::LastReport> FaultTracker::last_report(RackId rack, Instant now) const {
    const auto& seen = racks_[rack].known.sighting;
    if (!seen) return std::nullopt;
    return LastReport{.age = age_of(seen->at, now), .load = seen->load, .outlet = seen->outlet};
}

Seconds FaultTracker::unrecorded_time_over() const {
    Seconds sum{0};
    for (const Rack& rack : racks_)
        if (rack.known.overheating) sum += rack.known.overheating->time_over;
    return sum;
}

std::string FaultTracker::explain(const Booking& booking, Instant now) const {
    std::string text;
    for (const auto& [id, added] : booking.racks) {
        const Memory::Condition& known = racks_[id].known;
        const std::string& name = site_->racks[id].name;
        if (const auto leak = known.faults.find(Fault::leak); leak != known.faults.end())
            text += fmt::format(" Rack {} has had a leak for {:.0f} s.", name, age_of(leak->second, now).count());
        if (known.overheating)
            text += fmt::format(" Rack {} is overheating: so far {}.", name, account_of(*known.overheating));
    }
    return text;
}

void FaultTracker::remember(Memory& memory) const {
    memory.load_faults = loads_;
    for (RackId id = 0; id < racks_.size(); ++id)
        if (site_->racks[id].controller) memory.conditions[site_->racks[id].name] = racks_[id].known;
}

} // namespace precool::scheduling

#include "scheduling/capacity.hpp"

#include <algorithm>
#include <utility>

namespace precool::scheduling {

Watts Steady::see(Watts reading, Instant now) {
    if (reading <= value_ || (large_rise_ && reading > value_ * (1 + *large_rise_))) {
        risen_at_.reset();
        return value_ = reading;
    }
    least_since_rise_ = risen_at_ ? std::min(least_since_rise_, reading) : reading;
    if (!risen_at_) risen_at_ = now;
    if (now - *risen_at_ >= patience_) {
        value_ = least_since_rise_;
        risen_at_.reset();
    }
    return value_;
}

Watts RecentPeak::see(Watts reading, Instant now) {
    if (now >= turns_at_) {
        previous_ = std::exchange(current_, Watts{0});
        turns_at_ = now + period_;
    }
    current_ = std::max(current_, reading);
    return value();
}

Capacities::Capacities(const Site& site) : site_{&site}, racks_(site.racks.size()) {}

void Capacities::see(RackId rack, RackReport report, std::optional<Watts> booked, Watts posted, Instant now) {
    constexpr Watts rounding{1};
    constexpr Seconds first_alarm_may_last{3600};
    Rack& state = racks_[rack];
    const Watts capacity = std::min(report.capacity, site_->racks[rack].capacity.value_or(no_limit));
    const Watts real =
        std::max(report.power.value_or(Watts{0}), report.load > posted + rounding ? report.load : Watts{0});
    const Watts unexplained = booked ? std::max(Watts{0}, real - state.booked.see(*booked, now)) : Watts{0};
    state.available.see(std::max(Watts{0}, capacity - unexplained), now);
    state.loop.see(report.loop_capacity, now);
    state.best.see(capacity, now);
    const Instant known_at = report.alarms.empty() ? now : now + first_alarm_may_last;
    state.best_known_at = std::min(state.best_known_at.value_or(known_at), known_at);
    state.report = std::move(report);
    state.heard_at = now;
    state.trouble.clear();
}

bool Capacities::miss(RackId rack, std::string why, Instant now) {
    if (!racks_[rack].heard_at) racks_[rack].heard_at = now;
    return std::exchange(racks_[rack].trouble, std::move(why)).empty();
}

bool Capacities::is_fresh(const Rack& rack, Instant now) const {
    return rack.report && (rack.trouble.empty() || now - *rack.heard_at <= site_->placement.keep_capacity);
}

Limits::Rack Capacities::limit(RackId rack, Instant now) const {
    const SiteRack& site = site_->racks[rack];
    const Rack& state = racks_[rack];
    const Watts rated = site.capacity.value_or(no_limit);
    if (!site.has_controller) return {.capacity = rated, .best = rated};
    const Watts best = state.best_known_at && now >= *state.best_known_at ? state.best.value() : rated;
    if (is_fresh(state, now)) return {.capacity = state.available.value(), .best = best};
    const Watts fallback = site.fallback_capacity.value_or(best);
    const bool awaited = !state.heard_at;
    const bool is_unknown = !state.report && !site.fallback_capacity;
    return {.capacity = fallback,
            .best = std::max(best, fallback),
            .awaited = awaited,
            .keeps_fence = awaited || (is_unknown && now - *state.heard_at <= site_->placement.keep_capacity)};
}

std::string_view Capacities::loop_of(RackId rack, Instant now) const {
    return is_fresh(racks_[rack], now) ? racks_[rack].report->loop : std::string_view{};
}

Limits Capacities::limits(Instant now) const {
    Limits limits;
    limits.racks.reserve(racks_.size());
    std::map<std::string_view, std::size_t> loops;
    for (RackId rack = 0; rack < racks_.size(); ++rack) {
        auto& entry = limits.racks.emplace_back(limit(rack, now));
        const std::string_view name = loop_of(rack, now);
        if (name.empty()) continue;
        const auto [loop, is_new] = loops.try_emplace(name, limits.loops.size());
        if (is_new) limits.loops.push_back(loop_capacity(rack));
        entry.loop = loop->second;
    }
    return limits;
}

} // namespace precool::scheduling

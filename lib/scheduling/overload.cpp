#include "scheduling/overload.hpp"

#include "scheduling/incidents.hpp"

#include <algorithm>
#include <cmath>

namespace precool::scheduling {
namespace {

// With no outlet reading a controller plans for its set point and not for its limit, which costs up to this factor.
constexpr double blind_margin = 1.3;

// These are the lags of the reference plant. On others the loop is only slower, or overshoots for a while.
constexpr Seconds servers_lag{15};
constexpr Seconds sensor_trails{20};
constexpr Seconds trend_lag{5};

constexpr Seconds hot_for{15};      // A spike is over by then, and the controller has had its chance.
constexpr Seconds cools_within{20}; // A rack that will be back within its limit by then needs no cap.
constexpr Celsius below_limit{0.3}; // The loop aims this far under the limit, which is more than a sensor's noise.
constexpr Celsius least_span{3};    // An outlet that is near the supply says little of the capacity.
constexpr Celsius usual_span{10};   // The limit is taken to be this far above a supply that is not measured.
constexpr Seconds rises_fully_in{600};
constexpr Seconds forgets_all_in{900}; // Only load can show that the cooling is back, so the finding fades without it.

constexpr double clear_difference = 0.05; // A report or an outlet that differs by less tells nothing new.
constexpr Seconds fall_shows_in{30};      // The outlet takes this long to tell anything of a new failure.
constexpr Seconds fall_settles_in{300};   // Until then, slow heat can make a rack seem to carry more than it does.
constexpr Seconds leeway_rises_fully_in{400};

enum class Doubt : std::uint8_t { none, one_sensor, the_outlet, real_trouble };

Doubt doubt_about(const BudgetTracker& tracker, RackId rack) {
    int sensors = 0;
    bool is_blind = false;
    for (const std::string& alarm : tracker.alarms(rack)) {
        if (cause_of(alarm) <= Incident::Cause::cooling_failed) return Doubt::real_trouble;
        if (!alarm.ends_with("-lost") && !alarm.ends_with("-stale") && !alarm.ends_with("-out-of-range") &&
            alarm != "outlet-stuck")
            continue;
        ++sensors;
        is_blind = is_blind || alarm.starts_with("outlet-");
    }
    if (const auto* report = believed_outlet(tracker, rack)) {
        if (*report->outlet > *report->limit) return Doubt::real_trouble;
        // No coolant leaves a rack colder than it came.
        sensors += report->supply > *report->outlet + Celsius{1} ? 1 : 0;
    }
    if (sensors == 0) return Doubt::none;
    if (sensors > 1 || !tracker.trouble(rack).empty()) return Doubt::real_trouble;
    return is_blind ? Doubt::the_outlet : Doubt::one_sensor;
}

double lagged_part(Seconds step, Seconds lag) { return 1 - std::exp(-step / lag); }

} // namespace

const protocol::RackReport* believed_outlet(const BudgetTracker& tracker, RackId rack) {
    const auto& report = tracker.report(rack);
    const bool is_believed = report && report->outlet && report->limit && tracker.trouble(rack).empty() &&
                             std::ranges::count(report->alarms, "outlet-stuck") == 0;
    return is_believed ? &*report : nullptr;
}

Watts capacity_to_enforce(const Site& site, const BudgetTracker& tracker, BudgetId id, std::optional<Watts>& trusted) {
    const Budget& budget = tracker.budgets()[id];
    if (budget.kind == Budget::Kind::feed) return budget.stated_capacity;
    Doubt doubt = Doubt::none;
    std::optional<RackId> last;
    for (const NodeId node : budget.nodes)
        if (const RackId rack = site.nodes[node].rack; std::exchange(last, rack) != rack)
            doubt = std::max(doubt, doubt_about(tracker, rack));
    if (doubt == Doubt::none || doubt == Doubt::real_trouble) return *(trusted = budget.stated_capacity);
    const Watts excused =
        std::min({trusted.value_or(budget.recent_peak_capacity), tracker.queries().figures(id).capacity,
                  doubt == Doubt::the_outlet ? budget.stated_capacity * blind_margin : no_limit});
    return std::max(budget.stated_capacity, excused);
}

Watts MeterBias::see(const Reading& reading, Watts counted, Watts gpus, Instant now) {
    counts_.push_back({.at = now, .counted = counted, .gpus = gpus});
    while (counts_.front().at < now - reading.age - meter_lag) counts_.pop_front();
    // A meter that shows less than the GPUs alone draw does not measure these nodes.
    if (reading.watts < std::ranges::min(counts_, {}, &Count::gpus).gpus * 0.9) return bias_ = Watts{0};
    if (std::exchange(last_reading_, reading.watts) != reading.watts) counted_at_change_ = counted;

    // The reading is of some moment in the window, so the bias moves only as far as every moment bears out.
    const auto [least, most] = std::ranges::minmax(counts_, {}, &Count::counted);
    Watts at_least = proven_.see(reading.watts - most.counted, no_limit, now);
    Watts at_most = Watts{0} - disproven_.see(least.counted - reading.watts, no_limit, now);
    // A meter that has not moved with the load may be stuck, and following it would drive the caps to either end.
    if (std::abs((counted - counted_at_change_).value) > counted.value * 0.03) {
        at_least = std::min(at_least, std::max(bias_, Watts{0}));
        at_most = std::max(at_most, std::min(bias_, Watts{0}));
    }
    return bias_ = std::min(std::max(bias_, at_least), at_most);
}

void HeatWatch::see(const protocol::RackReport* report, const Load& load, Instant now) {
    // The outlet still shows the load that an earlier daemon allowed, whatever is drawn at this moment.
    const Watts earlier = std::max(load.drawn, carried_.value_or(Watts{0}));
    if (!lags_) lags_ = {.at = now, .released = earlier, .sensed = earlier};
    const Seconds step = now - std::exchange(lags_->at, now);
    lags_->released += (load.drawn - lags_->released) * lagged_part(step, servers_lag);
    lags_->sensed += (lags_->released - lags_->sensed) * lagged_part(step, sensor_trails);
    const bool binds = !carried_ || load.wanted > *carried_;
    if (!binds) *carried_ += load.nameplate * (step / forgets_all_in);
    if (report == nullptr) {
        hot_since_.reset();
        shown_.reset();
    } else {
        const Celsius outlet = *report->outlet;
        const Celsius limit = *report->limit;
        const Celsius trailing = lags_->trailing_outlet.value_or(outlet);
        lags_->trailing_outlet = trailing + (outlet - trailing) * lagged_part(step, trend_lag);
        // Noise takes the reading of a rack that is just over its limit to either side.
        if (outlet > limit) hot_since_ = hot_since_.value_or(now);
        if (outlet < limit - below_limit / 2) hot_since_.reset();
        const bool stays_hot = hot_since_ && now - *hot_since_ >= hot_for &&
                               outlet + (outlet - trailing) * (cools_within / trend_lag) > limit;

        // At a fixed flow, the outlet's rise above the supply is in proportion to the heat.
        const Celsius supply = report->supply.value_or(limit - usual_span);
        const Celsius span = std::max(outlet - supply, least_span);
        const auto load_for = [&](Celsius reading) {
            return lags_->sensed * std::max(0.0, 1 + (limit - below_limit - reading) / span);
        };
        // A supply that has just warmed has yet to show in the outlet.
        const Celsius sensed = std::min(supply, lags_->sensed_supply.value_or(supply));
        lags_->sensed_supply = sensed + (supply - sensed) * lagged_part(step, sensor_trails);
        shown_ = load_for((outlet > limit ? outlet : *lags_->trailing_outlet) + supply - *lags_->sensed_supply);
        if (!carried_ && !stays_hot) return;

        const Watts found = load_for(outlet);
        // The controller takes flow away from a rack that has cooled, and must have time to bring it back.
        const Watts most = carried_ ? *carried_ + load.nameplate * (step / rises_fully_in) : no_limit;
        carried_ = binds || outlet > limit ? std::min(found, most) : std::max(*carried_, found);
    }
    if (carried_ > load.nameplate && !hot_since_) carried_.reset();
}

Watts ceiling_of(const Site& site, const BudgetTracker& tracker, RackId rack) {
    const auto* report = believed_outlet(tracker, rack);
    if (report == nullptr || std::ranges::count(report->alarms, "leak") > 0) return Watts{0};
    return std::min({report->ceiling.value_or(Watts{0}), site.racks[rack].capacity.value_or(no_limit),
                     tracker.queries().figures(rack).capacity, tracker.budgets()[rack].recent_peak_capacity});
}

void Leeway::see(const Figures& figures, Instant now) {
    const auto& [capacity, ceiling, shown, least, load] = figures;
    const Seconds step = capacity_ ? now - seen_at_ : Seconds{0};
    const std::optional<Watts> before = std::exchange(capacity_, capacity);
    seen_at_ = now;
    // A sudden fall is believed at once, and the outlet must then disprove it afresh.
    if (!before) fell_at_ = now;
    if (before && capacity < *before * (1 - clear_difference)) {
        watts_ = Watts{0};
        fell_at_ = now;
    }
    const Watts most = std::min(ceiling, shown.value_or(Watts{0}));
    Watts level = std::max(capacity, std::min(capacity, before.value_or(capacity)) + watts_);
    const bool is_disproved = watts_ > Watts{0} || most > capacity * (1 + clear_difference);
    // A rack that is cool at its least limits needs no alarm, and allowing for that lifts no cap.
    if (is_disproved && now >= fell_at_ + fall_shows_in) level = std::max(level, least * 1.01);
    // Only a load that is near the level says whether more would do.
    if (is_disproved && now >= fell_at_ + fall_settles_in &&
        std::min(load.wanted, load.drawn) > level * (1 - clear_difference))
        level += load.nameplate * (step / leeway_rises_fully_in);
    watts_ = std::max(Watts{0}, std::min(level, most) - capacity);
}

} // namespace precool::scheduling

#include "scheduling/budget_tracker.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <tuple>

namespace precool::scheduling {
namespace {

using Kind = Event::Kind;
using protocol::RackReport;

constexpr double large_rise = 0.1;
constexpr Watts largest_capacity{5'000'000};

// A rack may cause this many events at once, and then one in each pause, so that no controller can fill the log.
constexpr int events_at_once = 20;
constexpr Seconds event_pause{30};

/// A mismatch only says that the controller's file is wrong, and may stand for years.
bool has_fault(const RackReport& report) {
    return std::ranges::any_of(report.alarms, [](const std::string& alarm) { return !alarm.starts_with("mismatch-"); });
}

/// A meter that is lost, or reads next to nothing, does not show that the load which it once found has gone.
bool has_dead_meter(const RackReport& report, Watts idle) {
    if (report.power) return *report.power < idle * least_of_idle;
    return std::ranges::any_of(report.alarms, [](const std::string& alarm) { return alarm.starts_with("power-"); });
}

} // namespace

Account idle_account(const Site& site, const Budgets& budgets, Instant time) {
    Account account{budgets, [&](BudgetId id) {
                        return budgets[id].capacity_at(time) - budgets[id].fixed - budgets[id].unexplained;
                    }};
    for (NodeId node = 0; node < site.nodes.size(); ++node) account.charge(node, site.nodes[node].idle);
    return account;
}

Account booked_account(Account idle, const Site& site, const Ledger& ledger) {
    for (NodeId node = 0; node < site.nodes.size(); ++node) idle.charge(node, ledger.use(node).added);
    return idle;
}

BudgetTracker::BudgetTracker(const Site& site, const Estimator& estimator, const Memory& memory, Events& events,
                             Instant now)
    : site_{&site}, estimator_{&estimator}, events_{&events}, racks_(site.racks.size()),
      queries_{site, memory, events, now}, plan_{memory, events} {
    for (RackId id = 0; id < racks_.size(); ++id) {
        Rack& rack = racks_[id];
        const std::string& name = site.racks[id].name;
        rack_ids_[name] = id;
        rack.heard_at = rack.quiet_at = now;
        if (!site.racks[id].controller) continue;
        if (const auto assumed = memory.assumed.find(name); assumed != memory.assumed.end())
            rack.assumed = assumed->second;
        const auto known = memory.racks.find(name);
        rack.awaited = known == memory.racks.end();
        awaited_ += rack.awaited ? 1 : 0;
        if (rack.awaited) continue;
        rack.known = known->second;
        if (!site.caps.protect) rack.known->carried.reset();
        rack.unexplained.recall(rack.known->lasted, now);
        rack.peak.see(rack.known->recent_peak_capacity.value_or(Watts{0}), now);
        rack.loop_peak.see(rack.known->loop_peak_capacity.value_or(Watts{0}), now);
    }
    regroup(now);
}

std::optional<RackId> BudgetTracker::rack_at(ControllerId controller, const std::string& name) const {
    const auto found = rack_ids_.find(name);
    const auto its_own = found != rack_ids_.end() ? site_->racks[found->second].controller : std::nullopt;
    if (!its_own || site_->controllers[*its_own].url != site_->controllers[controller].url) return std::nullopt;
    return found->second;
}

std::map<std::string, BudgetTracker::Loop> BudgetTracker::loops_in(ControllerId controller,
                                                                   const protocol::Reports& reports) const {
    std::map<std::string, Loop> loops;
    for (const auto& loop : reports.loops) loops[loop.name] = {.capacity = loop.capacity, .ceiling = loop.ceiling};
    for (const RackReport& rack : reports.racks) {
        if (rack.loop.empty()) continue;
        Loop& loop = loops[rack.loop];
        loop.has_alarm = loop.has_alarm || has_fault(rack);
        if (!loop.capacity && !loop.is_nonsense)
            loop.is_nonsense = std::ranges::count(reports.nonsense, rack.loop, &protocol::Nonsense::name) > 0;
        // A rack of ours that is polled with another token is charged by its own bookings.
        if (rack_at(controller, rack.name)) continue;
        const Watts load = std::max(rack.load, rack.power.value_or(Watts{0}));
        if (load > most_believable(loop.capacity.value_or(no_limit)))
            loop.is_nonsense = true;
        else
            loop.foreign_load += std::max(load, Watts{0});
    }
    return loops;
}

/// Takes the figures that cannot be true out of a report, and names them.
std::set<std::string> BudgetTracker::set_aside(RackId rack, RackReport& report, const Loop& loop) const {
    const Watts peak = racks_[rack].known ? racks_[rack].known->recent_peak_capacity.value_or(Watts{0}) : Watts{0};
    const Watts rating = std::max({budgets_[rack].nameplate, report.capacity, peak});
    std::set<std::string> kinds;
    if (report.power && !is_believable(*report.power, rating)) {
        kinds.insert("power_w is far beyond what the rack could draw");
        report.power.reset();
    }
    if (report.load > most_believable(rating) || report.load < Watts{0}) {
        kinds.insert("load_w is far beyond what the rack could draw");
        report.load = Watts{0};
    }
    if (report.requests_are_cut) kinds.insert("it lists more requests than a rack could have");
    if (loop.is_nonsense) kinds.insert("the figures of its loop cannot be true");
    return kinds;
}

std::vector<RackId> BudgetTracker::see(ControllerId controller, protocol::Reports reports, const Ledger* ledger,
                                       const Posted& posted, Instant now) {
    const auto loops = loops_in(controller, reports);
    std::vector<RackId> believed;
    bool regroups = false;
    for (RackReport& report : reports.racks) {
        const auto id = rack_at(controller, report.name);
        if (!id || site_->racks[*id].controller != controller) continue;
        if (report.capacity > largest_capacity) {
            reports.nonsense.push_back({.name = report.name, .why = "its reply has no sensible capacity_w"});
            continue;
        }
        const Loop loop = report.loop.empty() ? Loop{} : loops.at(report.loop);
        tell_nonsense(*id, set_aside(*id, report, loop), now);
        tell_changes(*id, report, now);
        regroups = regroups || report.loop != (racks_[*id].known ? racks_[*id].known->loop : "");
        const Watts ours = posted(*id, report);
        believe(*id, std::move(report), loop, ledger != nullptr ? std::optional{ledger->load(*id)} : std::nullopt, ours,
                now);
        believed.push_back(*id);
    }
    std::ranges::sort(believed);
    for (const RackId id : site_->controllers[controller].racks) {
        if (std::ranges::binary_search(believed, id)) continue;
        const auto nonsense = std::ranges::find(reports.nonsense, site_->racks[id].name, &protocol::Nonsense::name);
        if (nonsense != reports.nonsense.end()) tell_nonsense(id, {nonsense->why}, now);
        miss_rack(id, nonsense != reports.nonsense.end() ? nonsense->why : "it has no rack of this name", now);
    }
    if (regroups) regroup(now);
    std::set<BudgetId> touched;
    for (const RackId id : believed) {
        refigure(id, now);
        if (racks_[id].loop) touched.insert(*racks_[id].loop);
    }
    for (const BudgetId loop : touched) refigure_loop(loop);
    refigure_feeds();
    return believed;
}

void BudgetTracker::see(const Queried& answer, const Ledger* ledger, Instant now) {
    const BudgetId id = answer.query.budget;
    has_news_ = queries_.see(answer, budgets_[id], ledger, now) || has_news_;
    if (id < racks_.size()) refigure_with_loop(id, now);
    refigure_feeds();
}

void BudgetTracker::reduce(Memory::Reduction reduction, Instant now) {
    plan_.add(std::move(reduction), now);
    plan_.apply_to(budgets_);
    has_news_ = true;
}

void BudgetTracker::clear_reductions(const std::string& name) {
    if (!plan_.clear(name)) return;
    plan_.apply_to(budgets_);
    has_news_ = true;
}

void BudgetTracker::see_time_of_day(Seconds since_1970, Instant now) {
    if (plan_.see_time_of_day(since_1970, now)) plan_.apply_to(budgets_);
}

void BudgetTracker::believe(RackId id, RackReport report, const Loop& loop, std::optional<Watts> booked, Watts posted,
                            Instant now) {
    Rack& rack = racks_[id];
    const bool is_first = !rack.known;
    Memory::Rack& known = is_first ? rack.known.emplace() : *rack.known;
    has_news_ = has_news_ || is_first || rack.assumed || known.alarms != report.alarms || known.loop != report.loop;
    known.alarms = report.alarms;
    // A daemon that missed a higher peak would take ordinary jobs for oversize.
    const auto see_peak = [&](std::optional<Watts>& kept, Watts peak) {
        if (peak > std::exchange(kept, peak).value_or(Watts{0}) * 1.01) has_news_ = true;
    };
    known.capacity = rack.capacity.see(report.capacity, known.capacity * large_rise, now);
    // The peak stands still during a fault, so that no fault can make an ordinary job look oversize.
    if (!has_fault(report)) see_peak(known.recent_peak_capacity, rack.peak.see(known.capacity, now));
    if (booked) {
        const Watts announced = report.load > posted + Watts{1} ? report.load : Watts{0};
        const Watts real = std::max(report.power.value_or(Watts{0}), announced);
        rack.excess = real - *booked;
        if (real > Watts{0} && !std::exchange(rack.unchecked_reading, real)) unchecked_.push_back(id);
        const Watts idle = site_->idle_load(id);
        const Watts found = rack.unexplained.see(real, *booked, idle, known.capacity * large_rise, now);
        known.unexplained = has_dead_meter(report, idle) ? std::max(known.unexplained, found) : found;
        if (rack.unexplained.remember(known.lasted, known.capacity)) has_news_ = true;
    }

    if (std::exchange(known.loop, report.loop) != report.loop) {
        known.loop_capacity = known.loop_peak_capacity = std::nullopt;
        rack.loop_capacity = Steady{Seconds{30}};
    }
    if (!loop.is_nonsense) {
        const Watts rise = known.loop_capacity.value_or(Watts{0}) * large_rise;
        known.foreign_load = Watts{0} - rack.foreign_slack.see(Watts{0} - loop.foreign_load, rise, now);
        known.loop_capacity =
            loop.capacity ? std::optional{rack.loop_capacity.see(*loop.capacity, rise, now)} : std::nullopt;
        if (known.loop_capacity && !loop.has_alarm)
            see_peak(known.loop_peak_capacity, rack.loop_peak.see(*known.loop_capacity, now));
    }

    const Watts spare =
        std::min(known.capacity - known.unexplained, known.loop_capacity.value_or(no_limit) - known.foreign_load);
    has_news_ = rack.stored_spare.see(spare, known.capacity, has_news_);
    rack.report = std::move(report);
    rack.loop_ceiling = loop.ceiling;
    rack.assumed.reset();
    rack.heard_at = now;
    rack.trouble.clear();
    if (std::exchange(rack.awaited, false)) --awaited_;
}

void BudgetTracker::tell_changes(RackId id, const RackReport& report, Instant now) {
    const Rack& rack = racks_[id];
    if (!rack.trouble.empty()) tell({.kind = Kind::answering, .rack = id, .text = "its controller answers again"}, now);
    if (report.alarms != (rack.report ? rack.report->alarms : std::vector<std::string>{}))
        tell({.kind = Kind::alarm,
              .rack = id,
              .text =
                  report.alarms.empty() ? "alarms cleared" : fmt::format("alarms: {}", fmt::join(report.alarms, ", "))},
             now);
}

void BudgetTracker::tell_nonsense(RackId id, std::set<std::string> kinds, Instant now) {
    for (const std::string& kind : kinds)
        if (!racks_[id].nonsense.contains(kind))
            tell({.kind = Kind::nonsense, .rack = id, .text = "set aside from its controller's reply: " + kind}, now);
    racks_[id].nonsense = std::move(kinds);
}

void BudgetTracker::tell(Event event, Instant now) {
    Instant& quiet_at = racks_[*event.rack].quiet_at;
    quiet_at = std::max(quiet_at, now);
    if (quiet_at - now > event_pause * events_at_once) return;
    quiet_at += event_pause;
    events_->push_back(std::move(event));
}

void BudgetTracker::miss(ControllerId controller, const std::string& why, Instant now) {
    for (const RackId rack : site_->controllers[controller].racks) miss_rack(rack, why, now);
    refigure_feeds();
}

void BudgetTracker::miss_rack(RackId id, const std::string& why, Instant now) {
    Rack& rack = racks_[id];
    if (std::exchange(rack.trouble, why).empty()) {
        tell({.kind = Kind::silent, .rack = id, .text = "no report from its controller: " + why}, now);
        has_news_ = true;
    }
    // No later report will show whether the last excess was only a job that had just ended.
    if (rack.known) rack.known->unexplained = std::max(rack.known->unexplained, rack.excess);
    if (std::exchange(rack.awaited, false)) --awaited_;
    refigure_with_loop(id, now);
}

void BudgetTracker::see_listing(const Ledger& ledger, Instant now) {
    for (const RackId id : std::exchange(unchecked_, {})) {
        Rack& rack = racks_[id];
        const Watts excess = *std::exchange(rack.unchecked_reading, std::nullopt) - ledger.load(id);
        if (const Watts lasting = rack.unexplained.see_checked(excess, now); lasting > rack.known->unexplained) {
            rack.known->unexplained = lasting;
            refigure_with_loop(id, now);
        }
        rack.excess = std::max(rack.excess, excess);
        if (!rack.trouble.empty()) miss_rack(id, std::string{rack.trouble}, now);
    }
    refigure_feeds();
}

void BudgetTracker::see_hardware(Instant now) {
    for (BudgetId id = 0; id < budgets_.size(); ++id) {
        Budget& budget = budgets_[id];
        budget.nameplate = budget.fixed;
        for (const NodeId node : budget.nodes)
            budget.nameplate += site_->nodes[node].idle + estimator_->node_nameplate(node);
    }
    for (RackId rack = 0; rack < racks_.size(); ++rack) refigure(rack, now);
}

void BudgetTracker::assume(RackId id, std::optional<Watts> capacity, Instant now) {
    Rack& rack = racks_[id];
    rack.assumed = capacity;
    events_->push_back(
        {.kind = Kind::assumed,
         .rack = id,
         .text = capacity ? fmt::format("taken to carry {:.0f} W until its controller reports", capacity->value)
                          : "its last report counts again",
         .value = capacity.value_or(Watts{0}).value});
    has_news_ = true;
    refigure_with_loop(id, now);
    refigure_feeds();
}

void BudgetTracker::see_carried(RackId id, std::optional<Watts> carried, Instant now) {
    std::optional<Memory::Rack>& known = racks_[id].known;
    if (!known) return;
    // The figure moves every second, and the fence need not follow that.
    const bool is_alike =
        carried && known->carried && std::abs((*carried - *known->carried).value) < carried->value * 0.02;
    if (is_alike || std::exchange(known->carried, carried) == carried) return;
    has_news_ = true;
    refigure(id, now);
}

void BudgetTracker::set_paused(RackId rack, bool paused) {
    if (std::exchange(racks_[rack].paused, paused) == paused) return;
    events_->push_back({.kind = Kind::paused, .rack = rack, .text = paused ? "paused" : "resumed"});
}

bool BudgetTracker::is_unknown(RackId id) const {
    const SiteRack& rack = site_->racks[id];
    return !racks_[id].known && !racks_[id].assumed && !rack.capacity && !rack.fallback_capacity;
}

std::vector<std::string> BudgetTracker::alarms(RackId rack) const {
    return racks_[rack].known ? racks_[rack].known->alarms : std::vector<std::string>{};
}

void BudgetTracker::regroup(Instant now) {
    std::vector<Budget> budgets;
    budgets.reserve(racks_.size());
    for (const SiteRack& rack : site_->racks)
        budgets.push_back({.name = rack.name, .nodes = rack.nodes, .fixed = rack.other});
    feed_racks_.clear();
    for (const SiteFeed& feed : site_->feeds) {
        budgets.push_back({.kind = Budget::Kind::feed,
                           .name = feed.name,
                           .nodes = feed.nodes,
                           .fixed = feed.other + site_->other_load_within(feed.nodes)});
        std::set<RackId> racks;
        for (const NodeId node : feed.nodes) racks.insert(site_->nodes[node].rack);
        feed_racks_.emplace_back(racks.begin(), racks.end());
    }
    std::map<std::string, BudgetId> loops;
    loop_racks_.clear();
    for (RackId id = 0; id < racks_.size(); ++id) {
        Rack& rack = racks_[id];
        const SiteRack& own = site_->racks[id];
        rack.loop.reset();
        if (!rack.known || rack.known->loop.empty()) continue;
        Budget named{.kind = Budget::Kind::loop,
                     .name = rack.known->loop,
                     .controller = site_->controllers[*own.controller].url};
        const auto [loop, is_new] = loops.try_emplace(named.key(), static_cast<BudgetId>(budgets.size()));
        if (is_new) budgets.push_back(std::move(named));
        Budget& shared = budgets[*(rack.loop = loop->second)];
        shared.nodes.insert(shared.nodes.end(), own.nodes.begin(), own.nodes.end());
        shared.fixed += own.other;
        loop_racks_[*rack.loop].push_back(id);
    }
    budgets_ = Budgets{std::move(budgets), site_->nodes.size()};
    see_hardware(now);
    for (const auto& [loop, racks] : loop_racks_) refigure_loop(loop);
    refigure_feeds();
    plan_.apply_to(budgets_);
}

void BudgetTracker::refigure(RackId id, Instant now) {
    const SiteRack& own = site_->racks[id];
    const Rack& rack = racks_[id];
    const Watts rated = own.capacity.value_or(no_limit);
    if (rack.assumed) {
        const Watts peak = rack.known ? rack.known->recent_peak_capacity.value_or(Watts{0}) : Watts{0};
        return set_figures(id, std::min(*rack.assumed, rated), std::min(std::max(peak, *rack.assumed), rated),
                           Watts{0});
    }
    if (!rack.known) {
        const Watts best = own.capacity.value_or(budgets_[id].nameplate);
        return set_figures(id, own.controller ? std::min(own.fallback_capacity.value_or(best), rated) : best, best,
                           Watts{0});
    }
    Watts capacity = std::min(rack.known->capacity, rated);
    if (!rack.trouble.empty() && now - rack.heard_at > site_->placement.keep_capacity)
        capacity = std::min(capacity, own.fallback_capacity.value_or(no_limit));
    const Watts peak = std::min(rack.known->recent_peak_capacity.value_or(no_limit), rated);
    set_figures(id, capacity, std::max(peak, capacity), rack.known->unexplained);
    budgets_[id].capacity = std::min(budgets_[id].capacity, rack.known->carried.value_or(no_limit));
}

void BudgetTracker::refigure_with_loop(RackId id, Instant now) {
    refigure(id, now);
    if (const auto loop = racks_[id].loop) refigure_loop(*loop);
}

/// The racks of a loop may be polled one by one. The latest word on the loop counts, or else the least that is
/// remembered.
void BudgetTracker::refigure_loop(BudgetId loop) {
    const auto& members = loop_racks_.at(loop);
    const auto spare = [&](RackId id) {
        return racks_[id].known->loop_capacity.value_or(no_limit) - racks_[id].known->foreign_load;
    };
    const RackId speaker = std::ranges::max(members, {}, [&](RackId id) {
        return std::tuple{racks_[id].report.has_value(), racks_[id].heard_at, Watts{0} - spare(id)};
    });
    const Memory::Rack& word = *racks_[speaker].known;
    Watts unexplained = word.foreign_load;
    for (const RackId rack : members) unexplained += budgets_[rack].unexplained;
    const Watts capacity = word.loop_capacity.value_or(no_limit);
    set_figures(loop, capacity, std::max(capacity, word.loop_peak_capacity.value_or(no_limit)), unexplained);
}

/// While a feed has no reading of its own, whatever its racks' meters leave unexplained may be on it.
void BudgetTracker::refigure_feeds() {
    for (std::size_t feed = 0; feed < feed_racks_.size(); ++feed) {
        const auto id = static_cast<BudgetId>(racks_.size() + feed);
        Watts unexplained;
        if (!queries_.figures(id).power)
            for (const RackId rack : feed_racks_[feed]) unexplained += budgets_[rack].unexplained;
        set_figures(id, site_->feeds[feed].capacity, site_->feeds[feed].capacity, unexplained);
    }
}

/// Prometheus's answers can only make these figures worse.
void BudgetTracker::set_figures(BudgetId id, Watts capacity, Watts peak, Watts unexplained) {
    Budget& budget = budgets_[id];
    const Queries::Figures answered = queries_.figures(id);
    budget.capacity = std::min(capacity, answered.capacity);
    budget.stated_capacity = budget.capacity;
    budget.recent_peak_capacity = std::max(budget.capacity, std::min(peak, answered.recent_peak_capacity));
    budget.unexplained = std::max(unexplained, answered.unexplained);
}

void BudgetTracker::remember(Memory& memory) const {
    queries_.remember(memory);
    memory.reductions = plan_.reductions();
    for (RackId id = 0; id < racks_.size(); ++id) {
        if (racks_[id].known) memory.racks[site_->racks[id].name] = *racks_[id].known;
        if (racks_[id].assumed) memory.assumed[site_->racks[id].name] = *racks_[id].assumed;
    }
}

} // namespace precool::scheduling

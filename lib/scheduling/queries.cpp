#include "scheduling/queries.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace precool::scheduling {
namespace {

constexpr double large_change = 0.1;
constexpr double most_queries_per_s = 50;

const SiteFeed* feed_of(const Site& site, BudgetId id) {
    return id < site.racks.size() ? nullptr : &site.feeds.at(id - site.racks.size());
}

std::string budget_title(const Site& site, BudgetId id) {
    const SiteFeed* feed = feed_of(site, id);
    return feed != nullptr ? "budget " + feed->name : "rack " + site.racks[id].name;
}

Watts rating_of(const Site& site, BudgetId id) {
    const SiteFeed* feed = feed_of(site, id);
    return feed != nullptr ? feed->capacity : site.racks[id].capacity.value_or(no_limit);
}

} // namespace

std::vector<Query> queries_of(const Site& site) {
    std::vector<Query> queries;
    for (BudgetId id = 0; id < site.racks.size() + site.feeds.size(); ++id) {
        const SiteFeed* feed = feed_of(site, id);
        const auto& [power, capacity] = feed != nullptr ? feed->queries : site.racks[id].queries;
        if (!power.empty()) queries.push_back({.budget = id, .kind = Query::Kind::power, .text = power});
        if (!capacity.empty()) queries.push_back({.budget = id, .kind = Query::Kind::capacity, .text = capacity});
    }
    return queries;
}

std::string title_of(const Site& site, const Query& query) {
    return fmt::format("the {}_query of {}", query.kind == Query::Kind::power ? "power" : "capacity",
                       budget_title(site, query.budget));
}

std::string fault_of(const Site& site, const Queried& answer, Watts nameplate) {
    if (!answer.error.empty()) return answer.error;
    if (answer.age > site.prometheus.max_age)
        return fmt::format("its samples are older than max_age_s, {:g} s", site.prometheus.max_age.count());
    if (answer.query.kind == Query::Kind::capacity) return {};
    const Watts rating = rating_of(site, answer.query.budget);
    if (!is_believable(answer.watts, std::max(nameplate, rating < no_limit ? rating : Watts{0})))
        return fmt::format("{:g} W cannot be true", answer.watts.value);
    return {};
}

Queries::Queries(const Site& site, const Memory& memory, Events& events, Instant now) : site_{&site}, events_{&events} {
    const std::vector<Query> queries = queries_of(site);
    period_ = std::max(site.prometheus.every, Seconds{static_cast<double>(queries.size()) / most_queries_per_s});
    for (const Query& query : queries) {
        Watch& watch = watches_[query.budget];
        const auto found = memory.answers.find(budget_title(site, query.budget));
        const Memory::Answers known = found != memory.answers.end() ? found->second : Memory::Answers{};
        const bool is_power = query.kind == Query::Kind::power;
        watch.asking[query.kind] = {.query = query,
                                    .is_awaited = !(is_power ? known.unexplained : known.capacity),
                                    .census =
                                        Census{memory.series.contains(query.text) ? memory.series.at(query.text) : 0}};
        if (is_power) {
            watch.known.unexplained = known.unexplained;
            watch.excess = known.unexplained.value_or(Watts{0});
            watch.known.lasted = known.lasted;
            watch.listed_excess = watch.confirmed = std::min(watch.excess, known.lasted);
            watch.unexplained.recall(known.lasted, now);
        } else {
            watch.known.capacity = known.capacity;
            // A first answer may come during a curtailment, which must not make an ordinary job look oversize.
            watch.known.recent_peak_capacity =
                watch.peak.see(known.recent_peak_capacity.value_or(rating_of(site, query.budget)), now);
        }
    }
}

std::vector<Query> Queries::take_due(bool knows_jobs, Instant now) {
    std::vector<Query> due;
    for (auto& [id, watch] : watches_)
        for (auto& [kind, asking] : watch.asking) {
            if (asking.due > now || (kind == Query::Kind::power && !knows_jobs)) continue;
            asking.due = Instant::max();
            due.push_back(asking.query);
        }
    return due;
}

Instant Queries::next_due(bool knows_jobs) const {
    Instant next = Instant::max();
    for (const auto& [id, watch] : watches_)
        for (const auto& [kind, asking] : watch.asking)
            if (kind != Query::Kind::power || knows_jobs) next = std::min(next, asking.due);
    return next;
}

void Queries::see_listing(const Budgets& budgets, const Ledger& ledger, Instant now) {
    for (auto& [id, watch] : watches_) {
        if (!watch.asking.contains(Query::Kind::power)) continue;
        note_booked(watch, ledger.load(budgets[id]), now);
        watch.confirmed = std::min(watch.excess, std::exchange(watch.listed_excess, watch.excess));
    }
}

/// A meter may show a job before Slurm has told of it, so a new booking explains an excess that is just as new.
void Queries::note_booked(Watch& watch, Watts load, Instant now) const {
    auto& booked = watch.booked;
    const Watts rise = booked.empty() ? Watts{0} : load - booked.rbegin()->second;
    if (rise > Watts{0}) watch.excess = std::max(watch.confirmed, watch.excess - rise);
    if (booked.empty() || rise != Watts{0}) booked[now] = load;
    while (booked.size() > 1 && std::next(booked.begin())->first < now - site_->prometheus.max_age - meter_lag)
        booked.erase(booked.begin());
}

/// A meter that has shown jobs, and then their end, no longer lags behind them. Their watts must then not hide new
/// load.
void Queries::forget_ended_jobs(Watch& watch, Watts reading, Instant read_at) {
    const auto after = watch.booked.upper_bound(read_at);
    watch.highest = watch.booked.size() > 1 ? std::max(watch.highest, reading) : reading;
    if (after == watch.booked.begin()) return;
    const auto then = std::prev(after);
    const auto is_less = [](const auto& a, const auto& b) { return a.second < b.second; };
    const Watts ended = std::max_element(watch.booked.begin(), after, is_less)->second - then->second;
    if (ended <= Watts{0} || watch.highest - reading < ended / 2 || reading > then->second + watch.excess + ended / 10)
        return;
    watch.booked.erase(watch.booked.begin(), then);
    watch.highest = reading;
}

/// A dead meter often reads zero, as does one that gives kilowatts. Nodes that are powered down may truly draw so
/// little, so the reading is doubted only where it would cancel other load, or where a job runs.
bool Queries::is_too_low(const Watch& watch, Watts reading, const Budget& budget, const Ledger& ledger) {
    const bool is_busy = watch.known.unexplained > Watts{0} ||
                         std::ranges::any_of(budget.nodes, [&](NodeId node) { return ledger.use(node).cpus > 0; });
    return is_busy && reading < ledger.idle_load(budget) * least_of_idle;
}

/// The samples were taken at some time since the oldest, when other jobs may have run. So the excess rises only if it
/// is there beside the most that was booked since then, and falls only if it is gone beside the least.
void Queries::see_power(Watch& watch, const Queried& answer, const Budget& budget, const Ledger& ledger,
                        Instant now) const {
    note_booked(watch, ledger.load(budget), now);
    forget_ended_jobs(watch, answer.watts, now - answer.age);
    auto first = watch.booked.upper_bound(now - answer.age - meter_lag);
    if (first != watch.booked.begin()) --first;
    const auto [least, most] = std::minmax_element(first, watch.booked.end(),
                                                   [](const auto& a, const auto& b) { return a.second < b.second; });
    // A meter may also show a job's end before Slurm has told of it, so a fall takes two readings.
    const Watts higher = std::max(answer.watts, watch.power.value_or(answer.watts));
    watch.excess = std::max(Watts{0}, std::clamp(watch.excess, answer.watts - most->second, higher - least->second));
    watch.confirmed = std::min(watch.confirmed, watch.excess);
    watch.power = answer.watts;
    watch.power_age = answer.age;
    watch.power_read_at = now - answer.age;
    watch.known.unexplained =
        watch.unexplained.see_excess(watch.excess, watch.confirmed, answer.watts - ledger.idle_load(budget),
                                     std::min(budget.capacity, budget.nameplate) * large_change, now);
}

bool Queries::see(const Queried& answer, const Budget& budget, const Ledger* ledger, Instant now) {
    Watch& watch = watches_.at(answer.query.budget);
    Asking& asking = watch.asking.at(answer.query.kind);
    Memory::Answers& known = watch.known;
    const bool is_power = answer.query.kind == Query::Kind::power;
    asking.due = now + period_;
    if (is_power && ledger == nullptr) {
        watch.power.reset();
        return false;
    }
    asking.is_awaited = false;
    std::string trouble = fault_of(*site_, answer, budget.nameplate);
    const Watts rating = rating_of(*site_, answer.query.budget);
    const int most_series = asking.census.most();
    if (trouble.empty()) {
        trouble = asking.census.shortfall(answer.series);
        // A sum of supplies that has lost one is right to fall.
        if (!is_power && std::clamp(answer.watts, Watts{0}, rating) <= known.capacity.value_or(rating)) trouble.clear();
    }
    if (trouble.empty() && is_power && is_too_low(watch, answer.watts, budget, *ledger))
        trouble = fmt::format("{:g} W is too little to be true", answer.watts.value);
    set_trouble(asking, std::move(trouble));
    if (is_power && !asking.trouble.empty()) watch.power.reset();
    if (!asking.trouble.empty()) return false;

    if (is_power) {
        see_power(watch, answer, budget, *ledger, now);
    } else {
        // A query that subtracts other load from an allowance may rightly fall below zero.
        known.capacity = watch.capacity.see(std::clamp(answer.watts, Watts{0}, rating),
                                            known.capacity.value_or(Watts{0}) * large_change, now);
        known.recent_peak_capacity = watch.peak.see(*known.capacity, now);
    }
    const Watts capacity = known.capacity.value_or(rating < no_limit ? rating : budget.nameplate);
    const Watts spare = capacity - known.unexplained.value_or(Watts{0});
    const bool is_news = watch.stored_spare.see(spare, capacity, asking.census.most() > most_series);
    return watch.unexplained.remember(known.lasted, capacity) || is_news;
}

void Queries::set_trouble(Asking& asking, std::string trouble) {
    const Query& query = asking.query;
    if (asking.trouble.empty() != trouble.empty())
        events_->push_back(
            {.kind = trouble.empty() ? Event::Kind::answering : Event::Kind::silent,
             .rack = query.budget < site_->racks.size() ? std::optional{query.budget} : std::nullopt,
             .text = title_of(*site_, query) +
                     (trouble.empty() ? " answers again" : " gives no figure, so the last one stands: " + trouble)});
    asking.trouble = std::move(trouble);
}

Queries::Figures Queries::figures(BudgetId budget) const {
    const auto found = watches_.find(budget);
    if (found == watches_.end()) return {};
    const Memory::Answers& known = found->second.known;
    return {.power = found->second.power,
            .power_age = found->second.power_age,
            .unexplained = known.unexplained.value_or(Watts{0}),
            .capacity = known.capacity.value_or(no_limit),
            .recent_peak_capacity = known.recent_peak_capacity.value_or(no_limit),
            .power_read_at = found->second.power_read_at};
}

std::string Queries::trouble(BudgetId budget) const {
    if (const auto found = watches_.find(budget); found != watches_.end())
        for (const auto& [kind, asking] : found->second.asking)
            if (!asking.trouble.empty()) return title_of(*site_, asking.query) + " gives no figure: " + asking.trouble;
    return {};
}

bool Queries::is_awaiting() const {
    return std::ranges::any_of(watches_, [](const auto& watch) {
        return std::ranges::any_of(watch.second.asking, [](const auto& asking) { return asking.second.is_awaited; });
    });
}

void Queries::remember(Memory& memory) const {
    for (const auto& [id, watch] : watches_) {
        memory.answers[budget_title(*site_, id)] = watch.known;
        for (const auto& [kind, asking] : watch.asking)
            if (asking.census.most() > 1) memory.series[asking.query.text] = asking.census.most();
    }
}

} // namespace precool::scheduling

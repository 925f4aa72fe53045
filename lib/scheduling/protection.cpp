#include "scheduling/protection.hpp"

#include "scheduling/speed.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

namespace precool::scheduling {
namespace {

constexpr double usual_margin = 0.01;     // Boards and meters wander by this share of a capacity.
constexpr double least_slack = 0.05;      // This share of that margin is kept even where nothing wanders.
constexpr Seconds caps_land_in{3};        // Caps for a planned reduction are set this much before it.
constexpr Seconds new_for{90};            // Training takes up to a minute or so to draw its power.
constexpr Seconds floor_lasts{2};         // One wrong report must not run the site's program.
constexpr Seconds unsure_floor_lasts{60}; // The loop on temperature has settled by then, and a late agent has called.
constexpr Seconds floor_clears_in{30};
constexpr std::size_t most_listed_jobs = 200;

Watts due_capacity(const Budget& budget, Watts capacity, Instant now) {
    return std::min(budget.reduced(capacity, now), budget.reduced(capacity, now + caps_land_in));
}

std::pair<int, int> priority_of(const View& view, const Job& job) {
    const CapSettings& settings = view.site.caps;
    const auto qos = settings.qos_priority.find(job.qos);
    const auto partition = settings.partition_priority.find(job.partition);
    return {qos != settings.qos_priority.end()               ? qos->second
            : partition != settings.partition_priority.end() ? partition->second
                                                             : 0,
            tier_of(view.cluster, job)};
}

void rank(const View& view, const std::vector<const Job*>& jobs, std::vector<Claim>& claims) {
    std::vector<std::pair<int, int>> priorities(jobs.size());
    std::ranges::transform(jobs, priorities.begin(), [&](const Job* job) { return priority_of(view, *job); });
    const std::set<std::pair<int, int>, std::greater<>> order{priorities.begin(), priorities.end()};
    for (std::size_t index = 0; index < jobs.size(); ++index) {
        claims[index].rank = static_cast<int>(std::distance(order.begin(), order.find(priorities[index])));
        const std::vector<Gres>& gres = view.cluster.nodes[jobs[index]->shares.front().node].gres;
        claims[index].kept = share_for_speed(gres.empty() ? "" : gres.front().type, view.site.caps.least_speed);
    }
}

std::vector<JobId> jobs_under(const View& view, const Budget& budget) {
    std::set<JobId> all;
    for (const NodeId node : budget.nodes)
        for (const Tenant& tenant : view.ledger.tenants(node))
            if (tenant.booking->may_be_suspended()) all.insert(tenant.job().id);
    return {all.begin(), all.end()};
}

} // namespace

Protection::Protection(const Site& site, const BudgetTracker& tracker, const GpuBoards& gpus, const Memory& memory,
                       Events& events)
    : site_{&site}, tracker_{&tracker}, gpus_{&gpus}, events_{&events} {
    for (RackId rack = 0; site.caps.protect && rack < site.racks.size(); ++rack) {
        if (const auto known = memory.racks.find(site.racks[rack].name);
            known != memory.racks.end() && known->second.carried)
            watches_[rack].heat = HeatWatch{known->second.carried};
        if (const auto known = memory.leeways.find(site.racks[rack].name); known != memory.leeways.end())
            watches_[rack].leeway = Leeway{known->second};
    }
    if (site.caps.protect && !site.observe) recalled_ = memory.floors;
}

/// Loops are numbered anew when a rack joins or leaves one, and each watch must stay with its own loop.
void Protection::follow_loops() {
    const Budgets& budgets = tracker_->budgets();
    const auto first_loop = static_cast<BudgetId>(site_->racks.size() + site_->feeds.size());
    std::vector<Watch> strayed;
    for (auto entry = watches_.lower_bound(first_loop); entry != watches_.end();)
        if (entry->first < budgets.size() && budgets[entry->first].key() == entry->second.key)
            ++entry;
        else
            strayed.push_back(std::move(watches_.extract(entry++).mapped()));
    for (const Watch& watch : strayed)
        for (BudgetId id = first_loop; id < budgets.size(); ++id)
            if (budgets[id].key() == watch.key && watches_.try_emplace(id, watch).second) break;
}

/// A floor goes on from an earlier daemon, unless the site's program is another.
void Protection::recall_floors() {
    const Budgets& budgets = tracker_->budgets();
    for (const Memory::Floor& floor : std::exchange(recalled_, {}))
        for (BudgetId id = 0; id < budgets.size(); ++id) {
            if (budgets[id].key() != floor.budget || floor.command != site_->caps.floor_command) continue;
            watches_[id].is_at_floor = true;
            watches_[id].floor = floor;
        }
}

void Protection::remember(Memory& memory) const {
    memory.floors = recalled_;
    for (const auto& [id, watch] : watches_) {
        if (watch.floor) memory.floors.push_back(*watch.floor);
        if (watch.leeway.watts() > Watts{0}) memory.leeways[site_->racks[id].name] = watch.leeway.watts();
    }
}

std::optional<Watts> Protection::found_capacity(BudgetId id) const {
    return watches_.contains(id) && !site_->observe ? watches_.at(id).found_capacity : std::nullopt;
}

std::optional<Watts> Protection::drawn(BudgetId id) const {
    return is_protected(id) && !site_->observe ? std::optional{watches_.at(id).drawn} : std::nullopt;
}

bool Protection::is_overbooked(const View& view, const Budget& budget) const {
    const Watts capacity = due_capacity(budget, budget.capacity, view.now) + Account::rounding;
    Watts load = budget.fixed + budget.unexplained;
    for (const NodeId node : budget.nodes) {
        const Ledger::Use& use = view.ledger.use(node);
        Watts measured;
        for (const Board& board : use.cpus > 0 ? gpus_->of(node, view.now) : std::span<const Board>{})
            measured += board.demand;
        load += site_->nodes[node].idle + std::max(use.added, measured);
    }
    return load > capacity;
}

bool Protection::is_at_risk(const View& view, BudgetId id) const {
    if (id < site_->racks.size()) {
        if (tracker_->is_paused(id) || view.ledger.jobs_in(id).empty()) return false;
        if (const auto* report = believed_outlet(*tracker_, id); report != nullptr && *report->outlet > *report->limit)
            return true;
    }
    return is_overbooked(view, tracker_->budgets()[id]);
}

bool Protection::see_start(const View& view, const Booking& booking) {
    const Budgets& budgets = tracker_->budgets();
    std::set<BudgetId> own;
    for (const Share& share : booking.job.shares)
        own.insert(budgets.of(share.node).begin(), budgets.of(share.node).end());
    if (std::ranges::none_of(
            own, [&](BudgetId id) { return !budgets[id].is_ample(view.now) && is_overbooked(view, budgets[id]); }))
        return false;
    newcomers_[booking.job.id] = view.now + new_for;
    return true;
}

void Protection::survey_node(const View& view, NodeId node, Survey& survey, Claims& claims) const {
    survey.add_fixed(site_->nodes[node].idle, site_->nodes[node].idle);
    const std::span<const Board> boards = gpus_->of(node, view.now);
    for (const Tenant& tenant : view.ledger.tenants(node)) {
        const std::uint64_t own = tenant.share().gpu_indices;
        // Only the agent can tell a new daemon that a job which counts as held is running.
        survey.lacks_agent = survey.lacks_agent || (own != 0 && !gpus_->was_ever_heard(node));
        if (tenant.booking->is_held) continue;
        if (std::ranges::any_of(boards, [&](const Board& board) { return (board.indices & own) != 0; })) {
            survey_boards(view, tenant, boards, survey, claims);
            continue;
        }
        const Job::State state = tenant.job().state;
        if (state == Job::State::suspended || state == Job::State::preempted) continue;
        survey.add_fixed(tenant.estimate().added, tenant.estimate().added);
        if (own != 0) survey.blind_node = node;
    }
}

void Protection::survey_boards(const View& view, const Tenant& tenant, std::span<const Board> boards, Survey& survey,
                               Claims& claims) const {
    survey.add_fixed(host_watts(view, tenant), host_watts(view, tenant));
    const Watts booked = booked_per_board(view, tenant, boards);
    const bool is_new = newcomers_.contains(tenant.job().id);
    for (const Board& board : boards) {
        const double part = part_of(board, tenant, view.ledger);
        if (part == 0) continue;
        const Watts demand = board.draw && !is_new ? board.demand : std::max(board.demand, booked);
        survey.gpus += board.draw.value_or(Watts{0}) * part;
        const Watts drawn = board.draw.value_or(board.is_capped ? std::min(booked, board.limit) : booked) * part;
        if (!board.can_cap || tracker_->is_paused(view.rack_of(tenant.share().node))) {
            survey.add_fixed(drawn, demand * part);
            continue;
        }
        survey.drawn += drawn;
        survey.wanted += demand * part;
        survey.has_stuck_board = survey.has_stuck_board || board.is_stuck;
        // The components of a heterogeneous job wait for each other, so they make one claim.
        const JobId whole = tenant.job().leader();
        const auto [place, is_first] = claims.places.try_emplace(whole, claims.claims.size());
        if (is_first) {
            claims.claims.emplace_back();
            claims.jobs.push_back(&tenant.job());
        }
        claims.claims[place->second].top = std::max(claims.claims[place->second].top, board.top);
        survey.appetites.push_back({.claim = place->second,
                                    .part = part,
                                    .least = board.is_stuck ? board.limit : board.least,
                                    .demand = demand,
                                    .offset = board.offset,
                                    .offset_at = std::min(board.offset_at, board.kept_limit)});
    }
}

Protection::Survey Protection::survey_of(const View& view, BudgetId id, Watch& watch, Claims& claims,
                                         Verdict& verdict) const {
    const Budget& budget = tracker_->budgets()[id];
    Survey survey{.drawn = budget.fixed, .rest = budget.fixed};
    for (const NodeId node : budget.nodes) {
        survey_node(view, node, survey, claims);
        if (view.ledger.use(node).gpus > 0) verdict.watched.push_back(node);
    }
    const Queries::Figures answered = tracker_->queries().figures(id);
    std::optional<MeterBias::Reading> meter;
    if (answered.power) meter = {.watts = *answered.power, .age = answered.power_age};
    if (id < site_->racks.size() && tracker_->trouble(id).empty())
        if (const auto& report = tracker_->report(id); report && report->power) meter = {.watts = *report->power};
    const Watts bias = meter ? watch.bias.see(*meter, survey.drawn, survey.gpus, view.now) : budget.unexplained;
    if (meter) survey.metered = meter->watts;
    watch.drawn = survey.drawn += bias;
    survey.rest += bias;
    survey.wanted += survey.rest;
    survey.least = survey.rest + least_draw(survey.appetites);
    return survey;
}

Watts Protection::capacity_of(BudgetId id, Watch& watch, const Survey& survey, Verdict& verdict, Instant now) const {
    const Budget& budget = tracker_->budgets()[id];
    const HeatWatch::Load load{.drawn = survey.drawn,
                               .wanted = survey.appetites.empty() ? Watts{0} : survey.wanted,
                               .nameplate = budget.nameplate + budget.unexplained};
    watch.found_capacity.reset();
    if (budget.kind == Budget::Kind::rack) {
        const bool was_found = watch.heat.carried().has_value();
        if (tracker_->is_paused(id) || tracker_->is_assumed(id) || (survey.appetites.empty() && !was_found))
            watch.heat = HeatWatch{};
        else
            watch.heat.see(believed_outlet(*tracker_, id), load, now);
        if (was_found || watch.heat.carried()) verdict.carried[id] = watch.heat.carried();
        if (tracker_->is_paused(id)) {
            watch.leeway = Leeway{};
            return no_limit;
        }
    }
    const Watts capacity = capacity_to_enforce(*site_, *tracker_, id, watch.trusted);
    // What an earlier daemon found stands until the first poll has succeeded or failed.
    if (budget.kind == Budget::Kind::rack &&
        (tracker_->report(id) || !tracker_->trouble(id).empty() || !site_->racks[id].controller)) {
        watch.ceiling = ceiling_of(*site_, *tracker_, id);
        watch.leeway.see({.capacity = capacity,
                          .ceiling = watch.ceiling,
                          .shown = watch.heat.shown(),
                          .least = survey.least,
                          .load = load},
                         now);
    }
    const Watts leeway = budget.kind == Budget::Kind::loop ? leeway_of(id, watch, capacity) : watch.leeway.watts();
    const Watts due = due_capacity(budget, std::min(capacity + leeway, watch.heat.carried().value_or(no_limit)), now);
    if (due != due_capacity(budget, capacity, now)) watch.found_capacity = due;
    return due;
}

/// A loop gains what its racks gain, as far as its own ceiling allows. They are judged before it.
Watts Protection::leeway_of(BudgetId id, Watch& watch, Watts capacity) const {
    std::set<RackId> racks;
    for (const NodeId node : tracker_->budgets()[id].nodes) racks.insert(site_->nodes[node].rack);
    Watts sum;
    watch.ceiling = no_limit;
    for (const RackId rack : racks) {
        watch.ceiling = std::min(watch.ceiling, tracker_->loop_ceiling(rack).value_or(Watts{0}));
        if (const auto own = watches_.find(rack); own != watches_.end()) sum += own->second.leeway.watts();
    }
    return watch.ceiling > capacity ? std::min(sum, watch.ceiling - capacity) : Watts{0};
}

/// Where placement fills, caps are the normal state and their margin costs work all day. There it shrinks to twice what
/// the load has lately been above the aim, as far as the limits alone vouch for the draw.
double Protection::slack_of(Watch& watch, const Survey& survey, Watts capacity, Instant now) const {
    const Watts usual = capacity * usual_margin;
    if (site_->caps.least_speed >= 1 || usual <= Watts{0} || capacity == no_limit) return 1;
    const Watts above = watch.is_protected && watch.aim ? std::max(survey.drawn, survey.metered) - *watch.aim : usual;
    watch.aim = capacity - usual;
    return std::clamp(watch.wander.see(above, now) * 2 / usual, least_slack, 1.0);
}

Protection::Verdict Protection::judge(const View& view, bool awaits_agents) {
    std::erase_if(newcomers_, [&](const auto& entry) { return entry.second <= view.now; });
    const Budgets& budgets = tracker_->budgets();
    follow_loops();
    recall_floors();
    Verdict verdict;
    Claims claims;
    std::vector<Room> rooms;
    std::vector<Target> bounds;
    for (BudgetId id = 0; id < budgets.size(); ++id) {
        const bool is_risky = is_at_risk(view, id);
        if (!is_risky && !watches_.contains(id)) continue;
        Watch& watch = watches_[id];
        if (watch.key.empty()) watch.key = budgets[id].key();
        Survey survey = survey_of(view, id, watch, claims, verdict);
        if (awaits_agents && survey.lacks_agent) {
            // What the agents have yet to tell would be put down to the meter.
            watch.bias = {};
            verdict.is_whole = false;
            continue;
        }
        const Watts capacity = capacity_of(id, watch, survey, verdict, view.now);
        const double slack = slack_of(watch, survey, capacity, view.now);
        const bool is_over =
            survey.wanted > (watch.is_protected ? capacity * (1 - usual_margin) : capacity + Account::rounding);
        set_protected(id, watch, is_over && !survey.appetites.empty(), survey.wanted, capacity);
        Room room{.watts = capacity * (1 - usual_margin) - survey.rest,
                  .sure_watts = capacity * (1 - usual_margin * slack) - survey.rest,
                  .appetites = std::move(survey.appetites)};
        follow_floor(view, id, watch, watch.is_protected ? survey.least - capacity : Watts{0},
                     survey.has_stuck_board || due_capacity(budgets[id], watch.ceiling, view.now) >= survey.least,
                     verdict);
        if (watch.is_protected) {
            rooms.push_back(std::move(room));
            bounds.push_back({.budget = id, .capacity = capacity, .slack = slack, .blind_node = survey.blind_node});
            verdict.least_slack = std::min(verdict.least_slack, slack);
        } else if (!is_risky && !watch.is_at_floor && watch.heat.is_over()) {
            watches_.erase(id);
        }
    }
    rank(view, claims.jobs, claims.claims);
    const std::vector<Grant> grants = share_out(claims.claims, rooms);
    for (std::size_t index = 0; index < grants.size(); ++index) {
        const auto& [share, room, is_sure] = grants[index];
        if (share >= 1) continue;
        Target target = bounds[room];
        target.cap = claims.claims[index].top * share;
        if (is_sure)
            watches_.at(target.budget).aim = target.capacity * (1 - usual_margin * target.slack);
        else
            target.slack = 1;
        for (const Job* job : view.ledger.components_of(*claims.jobs[index]))
            if (std::ranges::any_of(job->shares, [](const Share& it) { return it.gpu_indices != 0; }))
                verdict.targets[job->id] = target;
    }
    return verdict;
}

void Protection::set_protected(BudgetId id, Watch& watch, bool is_protected, Watts wanted, Watts capacity) {
    if (std::exchange(watch.is_protected, is_protected) == is_protected) return;
    if (!is_protected) return tell(Event::Kind::protect, id, "needs no caps any more", 0);
    tell(Event::Kind::protect, id,
         fmt::format("{} {:.0f} W and its jobs would draw {:.0f} W, so their GPUs {} capped",
                     watch.heat.carried() ? "stays over its temperature limit; it carries about" : "can carry",
                     capacity.value, wanted.value, site_->observe ? "would be" : "are"),
         capacity.value);
}

void Protection::follow_floor(const View& view, BudgetId id, Watch& watch, Watts excess, bool is_unsure,
                              Verdict& verdict) {
    const Budget& budget = tracker_->budgets()[id];
    const bool is_short = excess > Watts{0};
    if (is_short && watch.floor && !std::ranges::includes(watch.floor->jobs, jobs_under(view, budget)))
        call_site(view, id, watch, excess, verdict);
    if (is_short == watch.is_at_floor) return watch.changes_at.reset();
    const bool may_pass = (is_unsure || watch.heat.carried()) && std::ranges::count(tracker_->alarms(id), "leak") == 0;
    const Seconds patience = !is_short  ? (watch.is_protected ? floor_clears_in : Seconds{0})
                             : may_pass ? unsure_floor_lasts
                                        : floor_lasts;
    watch.changes_at = std::min(watch.changes_at.value_or(Instant::max()), view.now + patience);
    if (view.now < *watch.changes_at) return;
    watch.changes_at.reset();
    watch.is_at_floor = is_short;
    watch.floor.reset();
    verdict.has_news = true;
    if (!is_short) return tell(Event::Kind::floor, id, "is no longer overloaded at the least limits", 0);
    call_site(view, id, watch, excess, verdict);
}

void Protection::call_site(const View& view, BudgetId id, Watch& watch, Watts excess, Verdict& verdict) {
    const Budget& budget = tracker_->budgets()[id];
    const std::vector<JobId> all = jobs_under(view, budget);
    tell(Event::Kind::floor, id,
         fmt::format("is at least {:.0f} W over capacity even with its GPUs at their least limits; its jobs are {}{}",
                     excess.value, fmt::join(std::span{all}.first(std::min(all.size(), most_listed_jobs)), ", "),
                     all.size() > most_listed_jobs ? " and more" : ""),
         static_cast<double>(all.size()));
    if (site_->observe) return;
    verdict.has_news = true;
    verdict.floors.push_back({.budget = budget.name, .jobs = all});
    watch.floor = Memory::Floor{.budget = budget.key(), .command = site_->caps.floor_command, .jobs = all};
}

void Protection::tell(Event::Kind kind, BudgetId id, const std::string& text, double value) {
    const bool is_rack = id < site_->racks.size();
    events_->push_back({.kind = kind,
                        .rack = is_rack ? std::optional{id} : std::nullopt,
                        .text = is_rack ? text : tracker_->budgets()[id].title() + " " + text,
                        .value = value});
}

} // namespace precool::scheduling

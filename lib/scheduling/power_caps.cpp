#include "scheduling/power_caps.hpp"

#include "scheduling/admission.hpp"
#include "scheduling/speed.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace precool::scheduling {
namespace {

constexpr Seconds caps_every{1};
constexpr Seconds least_between_caps{0.5};
constexpr Seconds agents_return_in{40}; // An agent that has lost its daemon tries again within 30 s.
constexpr Seconds debts_stored_every{20};
constexpr Seconds ramp_outlasts{30}; // An agent must not drop a ramp between two routine answers.

// These are shares of a board's top limit. Smaller changes are noise, and would only keep the agents busy.
constexpr double lift_per_s = 0.02;
constexpr double least_lift = 0.006;
constexpr double least_fall = 0.003;

} // namespace

PowerCaps::PowerCaps(const Site& site, const BudgetTracker& tracker, const Memory& memory, Events& events)
    : site_{&site}, tracker_{&tracker}, events_{&events}, gpus_{site.nodes.size()},
      protection_{site, tracker, gpus_, memory, events}, lost_time_{events, memory}, recalled_{memory.capped_since} {}

std::vector<Tenant> PowerCaps::see(const View& view, NodeId node, const protocol::AgentReport& report) {
    const bool is_stranger = gpus_.of(node, view.now).empty();
    gpus_.see(node, report, view.now);
    const std::span<const Board> boards = gpus_.of(node, view.now);
    // The caps of an earlier daemon stand until this one knows better.
    for (const Board& board : is_stranger && !site_->observe ? boards : std::span<const Board>{})
        for (const Tenant& tenant : view.ledger.tenants(node)) {
            if (!board.is_capped || (board.indices & tenant.share().gpu_indices) == 0) continue;
            caps_.try_emplace(
                tenant.job().id,
                Cap{.since = view.now, .protecting = board.limit, .ordered = board.limit, .top = board.top});
        }
    if (gpus_.refusing().contains(node)) tell_of_refusals(view, node);
    return lost_time_.see(view, node, boards);
}

void PowerCaps::tell_of_refusals(const View& view, NodeId node) {
    for (const Tenant& tenant : view.ledger.tenants(node)) {
        const auto cap = caps_.find(tenant.job().id);
        const auto refuses = [&](const Board& board) {
            return board.refuses() && (board.indices & tenant.share().gpu_indices) != 0;
        };
        if (cap == caps_.end() || std::ranges::none_of(gpus_.last_of(node), refuses) ||
            std::exchange(cap->second.told_of_refusal, true))
            continue;
        events_->push_back(
            job_event(Event::Kind::agent, tenant.job(),
                      fmt::format("a GPU of {} refuses its cap, and draws what it will", site_->nodes[node].name)));
    }
}

void PowerCaps::lose(NodeId node) {
    gpus_.lose(node);
    stir();
}

/// A lost agent's limits slow whichever job has those boards, now or later.
void PowerCaps::see_left_caps(const View& view, Errands& errands) {
    for (auto& [id, cap] : caps_) cap.left.reset();
    for (const NodeId node : gpus_.abandoned())
        for (const Tenant& tenant : lost_time_.see(view, node, gpus_.last_of(node))) {
            errands.slowed.push_back(tenant);
            Cap& cap = caps_.try_emplace(tenant.job().id, Cap{.since = view.now}).first->second;
            for (const Board& board : gpus_.last_of(node)) {
                if (!board.is_capped || (board.indices & tenant.share().gpu_indices) == 0) continue;
                cap.top = std::max(cap.top, board.top);
                if (!cap.left || board.limit < cap.left->first) cap.left = {board.limit, node};
            }
        }
}

void PowerCaps::see_start(const View& view, const Booking& booking) {
    // A new daemon lets go of every job that it finds, however long that has run.
    const bool is_young = view.now - booking.job.start.value_or(view.now) < site_->max_hold + Seconds{10};
    if (site_->caps.protect && gpus_.could_cap() && is_young && protection_.see_start(view, booking)) is_urgent_ = true;
}

void PowerCaps::start_ramp(const Booking& booking, Ramp ramp, Instant now) {
    Cap& cap = caps_.try_emplace(booking.job.id, Cap{.since = now}).first->second;
    cap.ramp_lasts = std::chrono::ceil<std::chrono::seconds>(ramp.rbegin()->first - now);
    cap.ramp = std::move(ramp);
    is_urgent_ = true;
}

void PowerCaps::end(const Job& job) {
    caps_.erase(job.id);
    lost_time_.end(job);
}

/// Moves the cap towards its target. It may rise by what `lifts_for` allows, and with none it only falls.
void PowerCaps::follow(const View& view, const Booking& booking, Cap& cap, double least_slack,
                       std::optional<Seconds> lifts_for) {
    if (const auto& gres = view.cluster.nodes[booking.job.shares.front().node].gres; !gres.empty())
        cap.gpu_type = gres.front().type;
    std::optional<Watts> least;
    for (const Share& share : booking.job.shares)
        for (const Board& board : gpus_.of(share.node, view.now)) {
            if ((board.indices & share.gpu_indices) == 0) continue;
            least = std::min(least.value_or(board.least), board.least);
            cap.top = std::max(cap.top, board.top);
        }
    const Watts aim = cap.target ? std::max(cap.target->cap, least.value_or(Watts{0})) : no_limit;
    const Watts present = cap.protecting.value_or(no_limit);
    if (aim < present - cap.top * (least_fall * least_slack) || (aim < present && aim == least))
        cap.protecting = Watts{std::floor(aim.value)};
    else if (cap.protecting && lifts_for &&
             aim > present + cap.top * (least_lift * (cap.target ? cap.target->slack : 1)))
        cap.protecting =
            Watts{std::floor(std::min(aim, present + cap.top * (lift_per_s * lifts_for->count()) + Watts{1}).value)};

    const bool is_paused = scheduling::is_paused(*tracker_, booking);
    if (is_paused || cap.protecting >= cap.top) cap.protecting.reset();
    cap.ramp.erase(cap.ramp.begin(), is_paused ? cap.ramp.end() : cap.ramp.upper_bound(view.now));
    cap.ordered = cap.protecting;
    if (!cap.ramp.empty()) cap.ordered = std::min(cap.ramp.begin()->second, cap.protecting.value_or(no_limit));
}

PowerCaps::Errands PowerCaps::advance(const View& view, Seconds time_of_day) {
    acts_since_ = acts_since_.value_or(view.now);
    if (view.now < next_due()) return {};
    const Seconds step =
        std::min(view.now - std::max(std::exchange(advanced_at_, view.now), *acts_since_), caps_every * 2);
    is_stirred_ = is_urgent_ = false;
    clock_offset_ = time_of_day - view.now.time_since_epoch();

    Protection::Verdict verdict{.is_whole = !tracker_->is_awaiting()};
    if (site_->caps.protect && verdict.is_whole) verdict = protection_.judge(view, awaits_agents(view.now));
    Errands errands{.watched = std::move(verdict.watched),
                    .floors = std::move(verdict.floors),
                    .carried = std::move(verdict.carried)};
    for (const auto& [id, target] : verdict.targets) caps_.try_emplace(id, Cap{.since = view.now});
    see_left_caps(view, errands);
    for (auto entry = caps_.begin(); entry != caps_.end();) {
        const Booking& booking = *view.ledger.find(entry->first);
        Cap& cap = entry->second;
        if (const auto earlier = recalled_.extract(entry->first))
            cap.since = std::min(
                cap.since, std::max(Instant{earlier.mapped() - clock_offset_}, booking.job.start.value_or(cap.since)));
        const auto target = verdict.targets.find(entry->first);
        cap.target = target != verdict.targets.end() ? std::optional{target->second} : std::nullopt;
        const auto before = cap.ordered;
        follow(view, booking, cap, verdict.least_slack, verdict.is_whole ? std::optional{step} : std::nullopt);
        if (cap.ordered != before)
            for (const auto& [rack, added] : booking.racks) errands.racks.insert(rack);
        for (const Share& share : booking.job.shares) errands.watched.push_back(share.node);
        tell(booking.job, cap, view.now);
        entry = cap.in_force() ? std::next(entry) : caps_.erase(entry);
    }
    if (!awaits_agents(view.now)) recalled_.clear();

    const bool had_debts = lost_time_.is_busy();
    errands.extensions = lost_time_.advance(view, time_of_day);
    // A debt that has been settled must not be found again by the next daemon, and a new one must.
    errands.has_news = had_debts && (!errands.extensions.empty() || !lost_time_.is_busy() ||
                                     view.now - debts_stored_every > stored_at_);
    if (errands.has_news) stored_at_ = lost_time_.is_busy() ? view.now : Instant::min();
    errands.has_news = errands.has_news || verdict.has_news;
    return errands;
}

std::vector<slurm::ExtendJob> PowerCaps::parting_payments(const View& view) const {
    return lost_time_.parting_payments(view, [&](JobId id) {
        const auto cap = caps_.find(id);
        const bool only_ramps = cap != caps_.end() && !cap->second.protecting && !cap->second.left;
        return only_ramps ? cap->second.ramp_lasts + ramp_outlasts : site_->caps.keep;
    });
}

bool PowerCaps::awaits_agents(Instant now) const { return !acts_since_ || now - *acts_since_ < agents_return_in; }

Instant PowerCaps::next_due() const {
    if (!acts_since_) return Instant::max();
    if (is_urgent_) return Instant::min();
    if (is_stirred_ && gpus_.could_cap()) return advanced_at_ + least_between_caps;
    return !caps_.empty() || protection_.is_watching() || lost_time_.is_busy() ? advanced_at_ + caps_every
                                                                               : Instant::max();
}

void PowerCaps::remember(Memory& memory) const {
    lost_time_.remember(memory);
    protection_.remember(memory);
    memory.capped_since = recalled_;
    for (const auto& [id, cap] : caps_)
        if (advanced_at_ != Instant::min())
            memory.capped_since.try_emplace(id, cap.since.time_since_epoch() + clock_offset_);
}

void PowerCaps::amend(NodeId node, protocol::AgentOrders& orders) const {
    orders.keep = site_->caps.keep;
    if (caps_.empty() || site_->observe || tracker_->is_paused(site_->nodes[node].rack)) return;
    // A ramp that its daemon has left is to end about when it would have.
    std::optional<Seconds> needed;
    for (protocol::JobOrder& order : orders.jobs) {
        const auto found = caps_.find(order.job);
        if (found == caps_.end() || !found->second.ordered) continue;
        const Cap& cap = found->second;
        order.cap = cap.ordered;
        needed = std::max(needed.value_or(Seconds{0}), cap.protecting ? orders.keep : cap.ramp_lasts + ramp_outlasts);
    }
    orders.keep = std::min(orders.keep, needed.value_or(orders.keep));
}

std::string PowerCaps::reason_for(const Cap& cap) const {
    if (cap.is_left())
        return fmt::format("the agent of node {} has stopped answering and left this cap behind",
                           site_->nodes[cap.left->second].name);
    if (cap.ordered != cap.protecting) return "its racks' valves are still opening";
    if (!cap.target || cap.target->budget >= tracker_->budgets().size()) return "an earlier cap is being lifted";
    const BudgetId id = cap.target->budget;
    const std::string title = tracker_->budgets()[id].title();
    if (protection_.is_at_floor(id)) return title + " is overloaded even at the least limits";
    const auto blind = cap.target->blind_node;
    return fmt::format("{} can carry only {:.0f} W{}", title, cap.target->capacity.value,
                       blind ? fmt::format(", and no agent caps node {}", site_->nodes[*blind].name) : "");
}

void PowerCaps::tell(const Job& job, Cap& cap, Instant now) {
    if (cap.in_force() && (cap.target || !cap.ramp.empty() || cap.is_left()) && !std::exchange(cap.is_told, true))
        events_->push_back(job_event(Event::Kind::capped, job,
                                     fmt::format("its GPUs {} capped to {:.0f} of {:.0f} W, because {}",
                                                 site_->observe ? "would be" : "are", cap.in_force()->value,
                                                 cap.top.value, reason_for(cap)),
                                     {}, cap.in_force()->value));
    if (!cap.in_force() && now > cap.since)
        events_->push_back(job_event(Event::Kind::uncapped, job,
                                     fmt::format("its cap {} lifted after {:.0f} s", site_->observe ? "would be" : "is",
                                                 (now - cap.since).count()),
                                     {}, (now - cap.since).count()));
}

std::optional<PowerCaps::Standing> PowerCaps::standing_of(JobId id, Instant now) const {
    const auto found = caps_.find(id);
    if (found == caps_.end() || !found->second.in_force()) return std::nullopt;
    const Cap& cap = found->second;
    // Time is given back by the worst curve, but the user is told the speed of the job's own GPUs at the same share.
    const LostTime::Loss loss = lost_time_.loss_of(id);
    return Standing{.job = id,
                    .cap = *cap.in_force(),
                    .top = cap.top,
                    .age = now - cap.since,
                    .is_ramp = !cap.is_left() && cap.ordered != cap.protecting,
                    .why = reason_for(cap),
                    .lost = loss.lost,
                    .speed = loss.speed < 1 ? speed_at_share(cap.gpu_type, share_for_speed("", loss.speed)) : 1};
}

std::vector<JobId> PowerCaps::capped_jobs() const {
    std::vector<JobId> ids;
    for (const auto& [id, cap] : caps_)
        if (cap.in_force() && !site_->observe) ids.push_back(id);
    return ids;
}

std::string PowerCaps::explain(JobId id, Instant now) const {
    const auto standing = standing_of(id, now);
    if (!standing) return "";
    std::string text = fmt::format(" Its GPUs {} capped for {:.0f} s, now to {:.0f} of {:.0f} W each, because {}.",
                                   site_->observe ? "would have been" : "have been", standing->age.count(),
                                   standing->cap.value, standing->top.value, standing->why);
    if (standing->is_ramp)
        text += fmt::format(" That ends in {:.0f} s.", std::ceil((caps_.at(id).ramp.rbegin()->first - now).count()));
    if (site_->observe) return text;
    if (standing->speed >= 1) return text + " It draws less than that, and is not slowed.";
    return text + fmt::format(" It runs at about {:.0f} % of its speed, and has lost up to {:.0f} s, by which any "
                              "time limit is extended.",
                              100 * standing->speed, std::ceil(standing->lost.count()));
}

} // namespace precool::scheduling

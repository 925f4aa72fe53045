#include "scheduling/lost_time.hpp"

#include "cluster/constraint.hpp"
#include "scheduling/speed.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace precool::scheduling {
namespace {

// A job whose end is far off is paid in large sums, so that a site-wide failure does not flood slurmctld.
constexpr Seconds least_sum{60};
constexpr double of_time_left = 0.1;

// A job that is near its end is paid ahead, since it goes on losing time while the call is on its way.
constexpr Seconds near_its_end{120};
constexpr Seconds paid_ahead{15};

constexpr Seconds tries_again_after{5};

/// Gives the site's reservation that first keeps the job from running longer, or null.
const Reservation* next_reservation(const View& view, const Job& job, Instant end) {
    const Reservation* next = nullptr;
    for (const Reservation& reservation : view.cluster.reservations) {
        if (reservation.kind == Reservation::Kind::floating || reservation.end <= end ||
            lists_feature(job.reservation, reservation.name) || (next != nullptr && next->start <= reservation.start))
            continue;
        const auto is_on_it = [&](const Share& share) { return std::ranges::count(reservation.nodes, share.node) > 0; };
        if (std::ranges::any_of(job.shares, is_on_it)) next = &reservation;
    }
    return next;
}

/// Cuts the sum to the whole seconds that are left before that reservation, if there is one.
Seconds short_of(const Reservation* next, Instant end, Seconds sum) {
    return next == nullptr ? sum : std::min<Seconds>(sum, std::chrono::floor<std::chrono::seconds>(next->start - end));
}

/// A board that would run below its highest limit anyway may already be on the steep part of its curve.
double least_speed_of(const Board& board, Watts booked) {
    const Watts demand = std::max({board.demand, std::min(booked, board.top), board.limit, Watts{1}});
    const Watts most = std::max(board.most, demand);
    return std::min(worst_speed(board.limit / demand), worst_speed(board.limit / most) / worst_speed(demand / most));
}

} // namespace

std::vector<Tenant> LostTime::see(const View& view, NodeId node, std::span<const Board> boards) {
    std::vector<Tenant> slowed;
    if (debts_.empty() && std::ranges::none_of(boards, &Board::is_pinned)) return slowed;
    for (const Tenant& tenant : view.ledger.tenants(node)) {
        double speed = 1;
        const Watts booked = booked_per_board(view, tenant, boards);
        for (const Board& board : boards)
            if (board.is_pinned && tenant.booking->started && (board.indices & tenant.share().gpu_indices) != 0)
                speed = std::min(speed, least_speed_of(board, booked));
        if (speed < 1) slowed.push_back(tenant);
        // The components of a heterogeneous job wait for each other, and each has a time limit of its own.
        for (const Job* part : view.ledger.components_of(tenant.job())) note(*part, node, speed, view.now);
    }
    return slowed;
}

void LostTime::note(const Job& job, NodeId node, double speed, Instant now) {
    if (speed < 1)
        debts_.try_emplace(job.id, Debt{.restart = job.restart, .counted_at = now}).first->second.speeds[node] = {speed,
                                                                                                                  now};
    else if (const auto debt = debts_.find(job.id); debt != debts_.end())
        debt->second.speeds.erase(node);
}

/// The agents have kept their caps while no daemon ran, for `keep` at the most.
void LostTime::recall(const View& view, Seconds time_of_day) {
    for (const auto& [id, earlier] : std::exchange(recalled_, {})) {
        const Booking* booking = view.ledger.find(id);
        if (booking == nullptr || booking->job.restart != earlier.restart) continue;
        const Seconds since = std::clamp(time_of_day - earlier.at, Seconds{0}, view.site.caps.keep + least_sum);
        Debt& debt = debts_.try_emplace(id, Debt{.restart = earlier.restart, .counted_at = view.now}).first->second;
        debt.lost += earlier.lost;
        debt.owed += earlier.owed;
        add(booking->job, debt, since * (1 - earlier.speed));
        // The earlier speed stands until the agents have found this daemon.
        if (earlier.speed < 1)
            debt.speeds.try_emplace(booking->job.shares.front().node, std::pair{earlier.speed, view.now});
    }
}

void LostTime::count(const View& view, const Job& job, Debt& debt) {
    // An earlier daemon's figure for a node whose agent never calls cannot stand for good.
    std::erase_if(debt.speeds, [&](const auto& entry) {
        return view.now - entry.second.second > view.site.caps.keep + GpuBoards::forgotten_after;
    });
    double speed = 1;
    for (const auto& [node, reported] : debt.speeds) speed = std::min(speed, reported.first);
    const Seconds step = view.now - std::exchange(debt.counted_at, view.now);
    add(job, debt, step * (1 - std::min(speed, std::exchange(debt.speed, speed))));
}

void LostTime::add(const Job& job, Debt& debt, Seconds lost) {
    debt.lost += lost;
    debt.owed += lost;
    total_ += lost;
    for (const Share& share : job.shares) total_by_gpus_ += lost * count_of(share.gres);
}

Seconds LostTime::payable(const View& view, const Job& job, Debt& debt) {
    if (!job.limit) debt.owed = Seconds{0};
    const auto end = latest_end(job);
    // An observer writes nothing, so the debt stands until the daemon is in control again.
    if (!end || job.state != Job::State::running || view.site.observe || view.now < debt.rests_until) return Seconds{0};
    const Seconds left = *end - view.now;
    const bool is_urgent = debt.speed < 1 && left < near_its_end;
    const Seconds due_from = is_urgent        ? -paid_ahead / 3
                             : debt.speed < 1 ? std::max(least_sum, left * of_time_left)
                                              : Seconds{0};
    if (debt.owed <= due_from) return Seconds{0};
    const Seconds sum = std::chrono::ceil<std::chrono::seconds>(debt.owed + (is_urgent ? paid_ahead : Seconds{0}));
    const Reservation* next = next_reservation(view, job, *end);
    const Seconds paid = short_of(next, *end, sum);
    if (next != nullptr && paid < sum && !std::exchange(debt.told_of_reservation, true))
        events_->push_back(job_event(Event::Kind::extended, job,
                                     fmt::format("its end cannot move past the start of reservation {}", next->name)));
    return paid;
}

std::vector<slurm::ExtendJob> LostTime::advance(const View& view, Seconds time_of_day) {
    time_of_day_ = time_of_day;
    recall(view, time_of_day);
    std::vector<slurm::ExtendJob> extensions;
    for (auto entry = debts_.begin(); entry != debts_.end();) {
        Debt& debt = entry->second;
        const Job& job = view.ledger.find(entry->first)->job;
        count(view, job, debt);
        if (const Seconds sum = payable(view, job, debt); sum > Seconds{0}) {
            extensions.push_back({.id = job.id, .restart = job.restart, .by = sum, .is_for_cap = true});
            debt.owed -= sum;
            // By then the ledger shows the new end, which the next sum must not pass a reservation from.
            debt.rests_until = view.now + std::max(tries_again_after, view.site.poll * 2);
        }
        const bool is_settled = debt.speed >= 1 && debt.owed <= Seconds{0} && view.now >= debt.rests_until;
        if (is_settled) tell(job, debt);
        entry = is_settled ? debts_.erase(entry) : std::next(entry);
    }
    return extensions;
}

std::vector<slurm::ExtendJob> LostTime::parting_payments(const View& view,
                                                         const std::function<Seconds(JobId)>& caps_last) const {
    std::vector<slurm::ExtendJob> payments;
    for (const auto& [id, debt] : debts_) {
        const Job& job = view.ledger.find(id)->job;
        const auto end = latest_end(job);
        if (!end || job.state != Job::State::running) continue;
        const Seconds work_left = std::max(Seconds{0}, *end - view.now + debt.owed);
        const Seconds capped_for = std::min(caps_last(id), work_left / std::max(debt.speed, 0.01));
        const Seconds due = std::chrono::ceil<std::chrono::seconds>(debt.owed + capped_for * (1 - debt.speed));
        const Seconds sum = short_of(next_reservation(view, job, *end), *end, due);
        if (sum > Seconds{0}) payments.push_back({.id = id, .restart = job.restart, .by = sum, .is_for_cap = true});
    }
    return payments;
}

void LostTime::refused(const slurm::ExtendJob& extension, Instant now) {
    Debt& debt = debts_.try_emplace(extension.id, Debt{.restart = extension.restart, .counted_at = now}).first->second;
    debt.owed += extension.by;
    debt.rests_until = now + std::min(tries_again_after * ++debt.refusals, least_sum);
}

void LostTime::end(const Job& job) {
    if (const auto debt = debts_.extract(job.id)) tell(job, debt.mapped());
}

void LostTime::tell(const Job& job, const Debt& debt) {
    if (debt.lost < Seconds{0.5}) return;
    events_->push_back(job_event(Event::Kind::slowed, job,
                                 fmt::format("caps have cost it up to {:.0f} s", debt.lost.count()), {},
                                 debt.lost.count()));
}

LostTime::Loss LostTime::loss_of(JobId id) const {
    const auto debt = debts_.find(id);
    return debt != debts_.end() ? Loss{.lost = debt->second.lost, .speed = debt->second.speed} : Loss{};
}

void LostTime::remember(Memory& memory) const {
    memory.lost_to_caps = total_;
    memory.lost_to_caps_by_gpus = total_by_gpus_;
    memory.debts = recalled_;
    for (const auto& [id, debt] : debts_)
        memory.debts[id] = {
            .restart = debt.restart, .lost = debt.lost, .owed = debt.owed, .speed = debt.speed, .at = time_of_day_};
}

} // namespace precool::scheduling

// The coordinator's bookings, and what it tells the racks. Holds are in coordinator_holds.cpp, and placement in
// coordinator_placement.cpp.

#include "scheduling/coordinator.hpp"

#include <fmt/ranges.h>

#include <cmath>

namespace precool::scheduling {
namespace {

using Kind = Event::Kind;
using Stage = Announcement::Stage;

Event estimate_event(const Site& site, const Booking& booking) {
    Watts added;
    Watts least = no_limit;
    Watts most;
    std::size_t hottest = 0;
    for (std::size_t i = 0; i < booking.estimates.size(); ++i) {
        const Watts whole = site.nodes[booking.job.shares[i].node].idle + booking.estimates[i].added;
        if (whole > most) hottest = i;
        added += booking.estimates[i].added;
        least = std::min(least, whole);
        most = std::max(most, whole);
    }
    const std::size_t nodes = booking.estimates.size();
    const std::string range =
        least == most ? fmt::format("{:.0f}", most.value) : fmt::format("{:.0f} to {:.0f}", least.value, most.value);
    return job_event(Kind::estimated, booking.job,
                     fmt::format("estimated {} W a node on {} node{}, from {}", range, nodes, nodes == 1 ? "" : "s",
                                 booking.estimates[hottest].basis),
                     {}, added.value);
}

} // namespace

Coordinator::Coordinator(Site site, const Evidence* evidence)
    : site_{std::move(site)}, estimator_{site_, evidence}, ledger_{site_, estimator_}, capacities_{site_} {
    cluster_.nodes.resize(site_.nodes.size());
    cluster_.fenced.resize(site_.nodes.size());
    for (RackId rack = 0; rack < site_.racks.size(); ++rack)
        racks_.push_back({.link = Link{rack, site_.renews_started}});
}

View Coordinator::view(Instant now) const {
    return {
        .site = site_, .cluster = cluster_, .estimator = estimator_, .ledger = ledger_, .queue = *queue_, .now = now};
}

bool Coordinator::is_told(RackId rack) const {
    return site_.racks[rack].has_controller && !site_.observe && !racks_[rack].paused;
}

void Coordinator::see_cluster(Cluster cluster) {
    cluster_ = std::move(cluster);
    standby_.see_weights(site_, cluster_.nodes);
    if (!estimator_.see_hardware(cluster_.nodes)) return;
    for (const auto& [id, hold] : holds_) revise(id);
}

void Coordinator::estimate(Booking& booking) const {
    booking.estimates.clear();
    for (const auto& share : booking.job.shares)
        booking.estimates.push_back(estimator_.estimate(booking.job, share, booking.hint));
}

void Coordinator::book(Booking booking) {
    if (const Booking* earlier = ledger_.find(booking.job.id))
        for (const auto& [rack, added] : earlier->racks) changed_racks_.insert(rack);
    for (const auto& [rack, added] : ledger_.book(std::move(booking)).racks) changed_racks_.insert(rack);
}

void Coordinator::revise(JobId id) {
    const Booking* known = ledger_.find(id);
    if (known == nullptr) return;
    Booking booking = *known;
    estimate(booking);
    const Event before = estimate_event(site_, *known);
    const Event after = estimate_event(site_, booking);
    const bool is_notable = std::abs(after.value - before.value) > 0.1 * before.value;
    if (is_notable) events_.push_back(after);
    book(std::move(booking));
}

void Coordinator::see_job(const Job& job, Instant now) {
    if (job.state == Job::State::pending || job.shares.empty()) return see_end(job.id, now);
    const Booking* known = ledger_.find(job.id);
    // Ids survive a requeue and are recycled.
    if (known != nullptr && (known->job.restart != job.restart || known->job.submitted != job.submitted)) {
        see_end(job.id, now);
        known = nullptr;
    }
    if (known == nullptr) {
        Booking booking{.job = job};
        estimate(booking);
        events_.push_back(estimate_event(site_, booking));
        book(std::move(booking));
        return begin_hold(*ledger_.find(job.id), now);
    }
    const Job& was = known->job;
    const bool clock_moved = job.start && was.start && std::chrono::abs(*job.start - *was.start) > Seconds{2};
    if (was.state == job.state && was.shares == job.shares && was.limit == job.limit && !clock_moved) return;
    Booking booking = *known;
    booking.job = job;
    if (was.shares != job.shares) estimate(booking);
    booking.started = booking.started || (!holding_.contains(job.id) && job.state != Job::State::configuring);
    book(std::move(booking));
}

void Coordinator::see_end(JobId id, Instant now) {
    const Booking* booking = ledger_.find(id);
    if (booking == nullptr) return;
    const Job& job = booking->job;
    for (const auto& [rack, added] : booking->racks) changed_racks_.insert(rack);
    if (job.preemptible) {
        const auto departure = std::make_shared<const Departure>(Departure{.job = job, .at = now});
        for (const auto& share : job.shares) departures_[share.node] = departure;
    }
    events_.push_back(job_event(Kind::ended, job,
                                holding_.contains(id) ? "left its nodes while held; its request is withdrawn"
                                                      : "left its nodes; its request is withdrawn"));
    forecaster_.vacated(job, now);
    ended_.push_back(*booking);
    holds_.erase(id);
    holding_.erase(id);
    ledger_.release(id);
}

void Coordinator::see_jobs(const std::vector<Job>& jobs, Instant now) {
    std::vector<JobId> present;
    present.reserve(jobs.size());
    for (const Job& job : jobs) present.push_back(job.id);
    std::ranges::sort(present);
    std::vector<JobId> gone;
    for (const auto& [id, booking] : ledger_.bookings())
        if (!std::ranges::binary_search(present, id)) gone.push_back(id);
    for (const JobId id : gone) see_end(id, now);
    for (const Job& job : jobs) see_job(job, now);
    has_seen_jobs_ = true;
}

void Coordinator::see_report(RackId rack, RackReport report, Instant asked_at, Instant now) {
    Link& link = racks_[rack].link;
    const auto& last = capacities_.report(rack);
    if (!capacities_.trouble(rack).empty())
        events_.push_back({.kind = Kind::answering, .rack = rack, .text = "its controller answers again"});
    if (report.alarms != (last ? last->alarms : std::vector<std::string>{}))
        events_.push_back({.kind = Kind::alarm,
                           .rack = rack,
                           .text = report.alarms.empty() ? "alarms cleared"
                                                         : fmt::format("alarms: {}", fmt::join(report.alarms, ", "))});
    if (last && last->over_limit && report.over_limit > last->over_limit) {
        const double seconds = (*report.over_limit - *last->over_limit).count();
        events_.push_back({.kind = Kind::over_limit, .rack = rack, .text = "outlet over its limit", .value = seconds});
    }

    // The load may be that of an earlier daemon's request, or of jobs that we have yet to read.
    const bool is_inherited = std::ranges::any_of(report.requests, [&](const std::string& id) {
        return is_our_request(site_, id) && link.last_answer(id) == nullptr;
    });
    const Watts posted = is_inherited ? no_limit : link.most_posted_since(asked_at);
    const std::optional<Watts> booked = has_seen_jobs_ ? std::optional{ledger_.load(rack)} : std::nullopt;
    // Until Slurm has been read, a request of ours may belong to a running job. One who only observes owns none.
    if (has_seen_jobs_ && !site_.observe) {
        std::vector<std::string> ours = report.requests;
        std::erase_if(ours, [&](const std::string& id) { return !is_our_request(site_, id); });
        link.compare(ours, asked_at, report.lapse);
    }
    capacities_.see(rack, std::move(report), booked, posted, now);
}

void Coordinator::miss_report(RackId rack, const std::string& why, Instant now) {
    if (capacities_.miss(rack, why, now))
        events_.push_back({.kind = Kind::silent, .rack = rack, .text = "no report from its controller: " + why});
}

void Coordinator::answered(const RackCall& call, const Answer& answer, Instant now) {
    Rack& rack = racks_[call.rack];
    rack.call_trouble.clear();
    if (!call.withdraw && call.announcement.stage == Stage::standby)
        standby_.quoted(call.rack, call.announcement.rack, ledger_.load(call.rack), answer, now);
    if (rack.link.answered(call, answer, now)) report_announced(call, answer);
}

void Coordinator::report_announced(const RackCall& call, const Answer& answer) {
    const Announcement& sent = call.announcement;
    const Booking* booking = ledger_.find(sent.job);
    if (booking == nullptr || (sent.stage == Stage::started && holds_.at(sent.job).announced)) return;
    if (sent.stage != Stage::started) holds_.at(sent.job).announced = true;
    events_.push_back(
        job_event(Kind::announced, booking->job,
                  fmt::format("announced {:.0f} W; ready in {:.0f} s{}", sent.rack.value,
                              std::ceil(answer.ready_in.count()), answer.fits ? "" : "; that is more than it can cool"),
                  call.rack, sent.rack.value));
}

void Coordinator::failed(const RackCall& call, const std::string& why, Instant now) {
    Rack& rack = racks_[call.rack];
    rack.link.failed(call, now);
    if (std::exchange(rack.call_trouble, why).empty() && capacities_.trouble(call.rack).empty())
        events_.push_back({.kind = Kind::silent, .rack = call.rack, .text = "its controller takes no request: " + why});
}

void Coordinator::set_paused(RackId rack, bool paused) {
    if (std::exchange(racks_[rack].paused, paused) == paused) return;
    changed_racks_.insert(rack);
    events_.push_back({.kind = Kind::paused, .rack = rack, .text = paused ? "paused" : "resumed"});
}

std::vector<RackCall> Coordinator::advance(Instant now) {
    const auto arrival_of = [&](JobId id) {
        const Hold& hold = holds_.at(id);
        return Arrival{.credit = hold.credit, .nodes_up_at = hold.nodes_up_at};
    };
    const auto restate = [&] {
        for (const RackId rack : std::exchange(changed_racks_, {}))
            racks_[rack].link.want(is_told(rack) ? announcements_for(view(now), rack, racks_[rack].outlook, arrival_of)
                                                 : std::vector<Announcement>{});
    };
    restate();
    for (const JobId id : std::set{holding_}) judge_hold(*ledger_.find(id), holds_.at(id), now);
    restate();

    std::vector<RackCall> calls;
    for (Rack& rack : racks_) rack.link.collect(now, calls);
    return calls;
}

Instant Coordinator::next_due() const {
    if (!changed_racks_.empty()) return Instant::min();
    Instant due = Instant::max();
    for (const Rack& rack : racks_) due = std::min(due, rack.link.next_due());
    for (const JobId id : holding_)
        if (const Hold& hold = holds_.at(id); hold.verdict.action == Verdict::Action::wait)
            due = std::min(due, hold.allocated_at + site_.max_hold);
    return due;
}

} // namespace precool::scheduling

#include "scheduling/ledger.hpp"

#include <algorithm>

namespace precool::scheduling {
namespace {

// Slurm starts the preemptor first and suspends its victim a moment later.
constexpr Seconds suspension_lag{5};

} // namespace

Ledger::Ledger(const Site& site, const Estimator& estimator)
    : site_{&site}, estimator_{&estimator}, tenants_(site.nodes.size()), uses_(site.nodes.size()),
      jobs_in_(site.racks.size()) {}

const Booking& Ledger::book(Booking booking) {
    const JobId id = booking.job.id;
    release(id);
    Booking& kept = bookings_.emplace(id, std::move(booking)).first->second;
    index_[id] = &kept;
    kept.racks.clear();
    for (std::size_t i = 0; i < kept.job.shares.size(); ++i) {
        const NodeId node = kept.job.shares[i].node;
        const RackId rack = site_->nodes[node].rack;
        tenants_[node].push_back({.booking = &kept, .index = i});
        recount(node);
        jobs_in_[rack].insert(id);
        kept.racks[rack] += kept.estimates[i].added;
    }
    return kept;
}

void Ledger::release(JobId id) {
    const auto found = bookings_.find(id);
    if (found == bookings_.end()) return;
    for (const auto& share : found->second.job.shares) {
        std::erase_if(tenants_[share.node], [&](const Tenant& tenant) { return tenant.booking == &found->second; });
        recount(share.node);
        jobs_in_[site_->nodes[share.node].rack].erase(id);
    }
    index_.erase(id);
    bookings_.erase(found);
}

void Ledger::amend(JobId id, const std::function<void(Booking&)>& change) {
    Booking& booking = *index_.at(id);
    change(booking);
    for (const Share& share : booking.job.shares) recount(share.node);
}

void Ledger::recount_all() {
    for (NodeId node = 0; node < uses_.size(); ++node) recount(node);
}

const Booking* Ledger::find(JobId id) const {
    const auto found = index_.find(id);
    return found != index_.end() ? found->second : nullptr;
}

void Ledger::recount(NodeId node) {
    Use& use = uses_[node] = {.added = add_up(node, {})};
    for (const auto& tenant : tenants_[node]) {
        use.nameplate += tenant.estimate().nameplate;
        const Instant end = latest_end(tenant.job()).value_or(Instant::max());
        use.first_end = std::min(use.first_end, end);
        use.last_end = std::max(use.last_end, end);
        use.has_preemptible = use.has_preemptible || tenant.job().preemptible;
        use.gpus += count_of(tenant.share().gres);
        use.cpus += std::max(tenant.share().cpus, 1);
        use.memory_mb += tenant.share().memory_mb;
    }
}

std::vector<const Job*> Ledger::components_of(const Job& job) const {
    if (job.het_id == 0) return {&job};
    std::vector<const Job*> components;
    for (JobId id = job.het_id;; ++id) {
        const Booking* part = find(id);
        if (part != nullptr && part->job.het_id == job.het_id)
            components.push_back(&part->job);
        else if (id > job.id)
            return components;
    }
}

Watts Ledger::added(NodeId node, const Counted& counted) const {
    return counted ? add_up(node, counted) : uses_[node].added;
}

Watts Ledger::add_up(NodeId node, const Counted& counted) const {
    Instant preempted_at = Instant::max();
    for (const auto& tenant : tenants_[node])
        if (tenant.job().state == Job::State::preempted)
            preempted_at = std::min(preempted_at, tenant.job().suspended_at);

    Watts victims;
    Watts preemptors;
    Watts others;
    Watts most = estimator_->node_nameplate(node);
    for (const auto& tenant : tenants_[node]) {
        if (counted && !counted(*tenant.booking)) continue;
        const Job& job = tenant.job();
        const bool came_after = job.start && *job.start + suspension_lag >= preempted_at;
        (job.state == Job::State::preempted ? victims : came_after ? preemptors : others) += tenant.estimate().added;
        most = std::max(most, tenant.estimate().added);
    }
    return std::min(most, others + std::max(victims, preemptors));
}

Watts Ledger::load(RackId rack, const Counted& counted) const {
    Watts sum = site_->idle_load(rack);
    for (const NodeId node : site_->racks[rack].nodes) sum += added(node, counted);
    return sum;
}

Watts Ledger::load(const Budget& budget) const {
    Watts sum = idle_load(budget);
    for (const NodeId node : budget.nodes) sum += added(node);
    return sum;
}

Watts Ledger::idle_load(const Budget& budget) const {
    Watts sum = budget.fixed;
    for (const NodeId node : budget.nodes) sum += site_->nodes[node].idle;
    return sum;
}

std::optional<Instant> latest_end(const Job& job) {
    const bool clock_runs = job.state == Job::State::running || job.state == Job::State::configuring;
    if (!clock_runs || !job.start || !job.limit) return std::nullopt;
    return *job.start + *job.limit;
}

} // namespace precool::scheduling

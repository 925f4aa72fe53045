#include "sim/slurm/node_agents.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

namespace precool::sim {
namespace {

constexpr Seconds reads_every{2};
constexpr Seconds calls_again_after{3};

// Each pair is a limit as a share of the unlimited draw, and the speed there. The daemon has curves of its own.
using SpeedCurve = std::array<std::pair<double, double>, 7>;
constexpr SpeedCurve h100_speeds{
    {{0, 0}, {0.286, 0.32}, {0.429, 0.59}, {0.571, 0.82}, {0.714, 0.92}, {0.857, 0.97}, {1, 1}}};
constexpr SpeedCurve a40_speeds{{{0, 0}, {0.33, 0.23}, {0.42, 0.4}, {0.5, 0.6}, {0.58, 0.72}, {0.67, 0.83}, {1, 1}}};

double speed_at(const SpeedCurve& curve, double share) {
    for (std::size_t high = 1; high < curve.size(); ++high)
        if (const auto& [from, speed] = curve.at(high - 1); share < curve.at(high).first)
            return std::lerp(speed, curve.at(high).second, (share - from) / (curve.at(high).first - from));
    return 1;
}

void for_each_gpu(const Share& share, const auto& visit) {
    for (std::uint64_t left = share.gpu_indices; left != 0; left &= left - 1)
        visit(static_cast<unsigned>(std::countr_zero(left)));
}

} // namespace

double Gpus::speed(Watts limit, Watts demand) const {
    const SpeedCurve& curve = is_steep ? a40_speeds : h100_speeds;
    const Watts full = most.value_or(demand);
    return limit < demand ? speed_at(curve, limit / full) / speed_at(curve, demand / full) : 1;
}

NodeAgents::NodeAgents(const Site& site, Slurmctld& slurm, const std::vector<Gpus>& gpus, Demand demand)
    : site_{&site}, slurm_{&slurm}, demand_{std::move(demand)} {
    for (NodeId id = 0; id < gpus.size(); ++id) {
        const auto count =
            static_cast<unsigned>(std::min(64.0, count_of(slurm.scheduler.nodes().cluster.nodes[id].gres)));
        Node& node = nodes_.emplace_back(Node{.gpus = gpus[id], .limits = std::vector(count, gpus[id].top)});
        for (unsigned index = 0; index < count; ++index)
            node.readings.push_back({.indices = {index},
                                     .limits = {.least = node.gpus.least, .most = node.gpus.most},
                                     .found = node.gpus.top,
                                     .can_cap = node.gpus.can_cap});
        std::vector<unsigned> devices(count);
        std::iota(devices.begin(), devices.end(), 0U);
        node.meters.map(std::move(devices));
        calls_.emplace(node.calls_at, id);
    }
}

Watts NodeAgents::draw_of(const JobRecord& record, NodeId id, unsigned index, Instant now) const {
    const Node& node = nodes_[id];
    const Watts demand = record.launched_at ? demand_(record, id, now) : Watts{0};
    return node.limits[index] < node.gpus.top ? std::min(demand, std::max(node.limits[index], node.gpus.least_draw))
                                              : demand;
}

bool NodeAgents::could_fall(const Share& share) const {
    const Node& node = nodes_[share.node];
    bool could = false;
    for_each_gpu(share, [&](unsigned index) { could = could || node.limits[index] > node.gpus.least; });
    return could && node.gpus.can_cap;
}

Watts NodeAgents::saved(const JobRecord& record, const Share& share, Instant now) const {
    Watts sum;
    if (record.launched_at && capped_.contains(share.node))
        for_each_gpu(share, [&](unsigned index) {
            sum += demand_(record, share.node, now) - draw_of(record, share.node, index, now);
        });
    return sum;
}

double NodeAgents::speed(const JobRecord& record, Instant now) const {
    double speed = 1;
    for (const Share& share : record.job.shares) {
        if (!record.launched_at || !capped_.contains(share.node)) continue;
        const Node& node = nodes_[share.node];
        const Watts demand = std::min(demand_(record, share.node, now), node.gpus.top);
        for_each_gpu(share,
                     [&](unsigned index) { speed = std::min(speed, node.gpus.speed(node.limits[index], demand)); });
    }
    return speed;
}

void NodeAgents::work(Instant now) {
    const Seconds step = now - std::exchange(worked_at_, now).value_or(now);
    std::set<JobId> jobs;
    for (const NodeId id : capped_)
        for (const JobId job : slurm_->scheduler.nodes().jobs_on(id)) jobs.insert(job);
    for (const JobId id : jobs) {
        const JobRecord& record = slurm_->scheduler.records().at(id);
        const Seconds lost = step * (1 - speed(record, now));
        if (lost <= Seconds{0}) continue;
        slurm_->scheduler.slow(id, lost);
        if (slowed) slowed(record, lost);
    }
    for (const NodeId id : std::set{watched_}) {
        Node& node = nodes_[id];
        if (now - reads_every < node.read_at) continue;
        if (now - node.answered_at > node.keep)
            for (Ordered& job : node.jobs) job.order.cap.reset();
        read(id, now);
        set_limits(id);
        if (node.ticket != 0 && node.meters.has_risen()) plan_call(id, now);
        const auto is_young = [&](const Ordered& job) { return now - job.since < watched_closely; };
        const auto has_cap = [](const Ordered& job) { return job.order.cap.has_value(); };
        if (std::ranges::none_of(node.jobs, is_young) && std::ranges::none_of(node.jobs, has_cap)) watched_.erase(id);
    }
}

void NodeAgents::read(NodeId id, Instant now) {
    Node& node = nodes_[id];
    node.read_at = now;
    for (protocol::GpuReport& reading : node.readings) reading.draw.reset();
    const auto& records = slurm_->scheduler.records();
    for (const Ordered& job : node.jobs) {
        const auto record = records.find(job.order.job);
        const bool runs = record != records.end() && record->second.job.restart == job.order.restart;
        for (const unsigned index : job.order.indices)
            node.readings[index].draw = runs ? draw_of(record->second, id, index, now) : Watts{0};
    }
    std::vector<estimates::BoardReading> boards;
    boards.reserve(node.readings.size());
    for (unsigned index = 0; index < node.readings.size(); ++index)
        boards.push_back({.device = index, .draw = node.readings[index].draw});
    node.meters.add(now, boards);
}

void NodeAgents::set_limits(NodeId id) {
    Node& node = nodes_[id];
    std::ranges::fill(node.limits, node.gpus.top);
    capped_.erase(id);
    for (const Ordered& job : node.jobs) {
        if (!node.gpus.can_cap || job.order.cap.value_or(node.gpus.top) >= node.gpus.top) continue;
        for (const unsigned index : job.order.indices) node.limits[index] = std::max(*job.order.cap, node.gpus.least);
        capped_.insert(id);
    }
}

void NodeAgents::follow(NodeId id, const protocol::AgentOrders& orders, Instant now) {
    Node& node = nodes_[id];
    const std::vector<Ordered> earlier = std::exchange(node.jobs, {});
    for (const protocol::JobOrder& order : orders.jobs) {
        const auto known = std::ranges::find_if(earlier, [&](const Ordered& job) {
            return job.order.job == order.job && job.order.restart == order.restart;
        });
        node.jobs.push_back({.order = order, .since = known != earlier.end() ? known->since : now});
    }
    node.meters.follow(orders.jobs, now);
    set_limits(id);
    watched_.insert(id);
}

/// As with a real driver, a report may show a new limit beside a draw from before it.
protocol::AgentReport NodeAgents::report_of(NodeId id, Instant now) {
    Node& node = nodes_[id];
    if (now - reads_every >= node.read_at) read(id, now);
    protocol::AgentReport report{.node = site_->nodes[id].name,
                                 .nonce = std::to_string(calls_made_),
                                 .has = node.label,
                                 .wait = node.meters.may_wait(now),
                                 .gpus = node.readings,
                                 .jobs = node.meters.report()};
    for (unsigned index = 0; index < report.gpus.size(); ++index)
        report.gpus[index].limits.requested = node.limits[index];
    return report;
}

void NodeAgents::plan_call(NodeId id, Instant at) {
    Node& node = nodes_[id];
    calls_.erase({node.calls_at, id});
    node.ticket = 0;
    if (node.is_alive) calls_.emplace(node.calls_at = at, id);
}

std::vector<protocol::AgentCall> NodeAgents::take_calls(Instant now) {
    std::vector<protocol::AgentCall> calls;
    while (!calls_.empty() && calls_.begin()->first <= now) {
        const NodeId id = calls_.extract(calls_.begin()).value().second;
        nodes_[id].ticket = ++calls_made_ * nodes_.size() + id;
        calls.push_back({.ticket = nodes_[id].ticket, .report = report_of(id, now)});
    }
    return calls;
}

void NodeAgents::hear(protocol::AgentAnswer answer, Instant now) {
    const auto id = static_cast<NodeId>(answer.ticket % nodes_.size());
    Node& node = nodes_[id];
    if (node.ticket != answer.ticket) return;
    plan_call(id, answer.reply ? now : now + calls_again_after);
    if (!answer.reply) return;
    node.meters.drop_reported();
    const bool has_lapsed = now - std::exchange(node.answered_at, now) > node.keep;
    node.keep = answer.reply->orders.keep;
    if (std::exchange(node.label, answer.reply->label) != answer.reply->label || has_lapsed)
        follow(id, answer.reply->orders, now);
}

void NodeAgents::lose_calls(Instant now) {
    for (NodeId id = 0; id < nodes_.size(); ++id)
        if (nodes_[id].ticket != 0) plan_call(id, now + calls_again_after);
}

void NodeAgents::kill(NodeId node) {
    nodes_[node].is_alive = false;
    plan_call(node, Instant::max());
    watched_.erase(node);
}

void NodeAgents::start(NodeId node, Instant now) {
    nodes_[node].is_alive = true;
    nodes_[node].label.clear();
    plan_call(node, now);
    watched_.insert(node);
}

void NodeAgents::reset_limits(NodeId node) {
    std::ranges::fill(nodes_[node].limits, nodes_[node].gpus.top);
    capped_.erase(node);
}

} // namespace precool::sim

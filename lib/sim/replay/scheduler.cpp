#include "sim/replay/scheduler.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

namespace precool::replay {

Scheduler::Scheduler(const Study& study)
    : study_{&study}, tenants_(study.site.nodes.size()), weights_(tenants_.size(), 1), fenced_(tenants_.size()),
      planned_(tenants_.size()), order_(tenants_.size()) {
    std::iota(order_.begin(), order_.end(), 0);
    for (const NodeId node : order_) free_gpus_.push_back(study.boards_of(node).count);
}

Scheduler::Changes Scheduler::advance(Instant now) {
    Changes changes;
    for (; !ends_.empty() && ends_.begin()->first <= now; ends_.erase(ends_.begin())) {
        changes.ended.push_back(ends_.begin()->second);
        vacate(changes.ended.back(), now);
    }
    for (; !epilogs_.empty() && epilogs_.begin()->first <= now; epilogs_.erase(epilogs_.begin())) {
        const auto [node, gpus] = epilogs_.begin()->second;
        free_gpus_[node] += gpus;
        pass_is_due_ = pass_is_due_ || !queue_.empty();
    }
    for (; next_task_ < study_->tasks.size() && study_->tasks[next_task_].submit <= now; ++next_task_) {
        queue_.insert(next_task_);
        pass_is_due_ = true;
    }
    changes.any = pass_is_due_ || !changes.ended.empty();
    if (std::exchange(pass_is_due_, false)) schedule(now, changes);
    return changes;
}

void Scheduler::skip_to(Instant time) {
    for (;;) {
        Instant next = next_task_ < study_->tasks.size() ? study_->tasks[next_task_].submit : time;
        if (!ends_.empty()) next = std::min(next, ends_.begin()->first);
        if (!epilogs_.empty()) next = std::min(next, epilogs_.begin()->first);
        if (next >= time) return;
        for (const TaskId task : advance(next).allocated) launch(task, next);
    }
}

void Scheduler::schedule(Instant now, Changes& changes) {
    if (plan_)
        for (const NodeId node : plan_->nodes) planned_[node] = false;
    plan_.reset();
    // Nodes only fill up during a pass, so a shape that has failed would fail again.
    std::set<std::tuple<int, int, bool>> failed;
    std::size_t passed_over = 0;
    for (auto waiting = queue_.begin(); waiting != queue_.end() && passed_over < depth;) {
        const Task& task = study_->tasks[*waiting];
        const bool backfills =
            !plan_ || (task.limit && plan_->start < Instant::max() && now + *task.limit <= plan_->start);
        const std::tuple shape{task.nodes, task.gpus, backfills};
        std::vector<NodeId> nodes = failed.contains(shape) ? std::vector<NodeId>{} : free_nodes(task, backfills);
        if (nodes.empty()) {
            if (failed.insert(shape).second && !plan_) make_plan(*waiting, now);
            ++passed_over;
            ++waiting;
            continue;
        }
        for (const NodeId node : nodes) {
            free_gpus_[node] -= task.gpus;
            tenants_[node].push_back(*waiting);
        }
        allocations_[*waiting] = {.nodes = std::move(nodes), .at = now};
        changes.allocated.push_back(*waiting);
        waiting = queue_.erase(waiting);
    }
}

std::vector<NodeId> Scheduler::free_nodes(const Task& task, bool may_use_planned) const {
    std::vector<NodeId> nodes;
    for (const NodeId node : order_) {
        if (free_gpus_[node] < task.gpus || fenced_[node] || (planned_[node] && !may_use_planned)) continue;
        nodes.push_back(node);
        if (std::cmp_equal(nodes.size(), task.nodes)) return nodes;
    }
    return {};
}

Instant Scheduler::free_at(NodeId node, int gpus, Instant now) const {
    std::vector<std::pair<Instant, int>> ends;
    int free = study_->boards_of(node).count;
    for (const TaskId id : tenants_[node]) {
        const Task& task = study_->tasks[id];
        free -= task.gpus;
        if (task.limit) ends.emplace_back(allocations_.at(id).launched.value_or(now) + *task.limit, task.gpus);
    }
    std::ranges::sort(ends);
    Instant at = now;
    for (auto end = ends.begin(); free < gpus && end != ends.end(); ++end) {
        at = end->first;
        free += end->second;
    }
    return free >= gpus ? at : Instant::max();
}

void Scheduler::make_plan(TaskId id, Instant now) {
    const Task& task = study_->tasks[id];
    std::vector<std::tuple<Instant, int, NodeId>> soonest;
    for (const NodeId node : order_)
        if (!fenced_[node] && study_->boards_of(node).count >= task.gpus)
            soonest.emplace_back(free_at(node, task.gpus, now), std::max(0, task.gpus - free_gpus_[node]), node);
    if (std::cmp_less(soonest.size(), task.nodes)) return;
    std::ranges::partial_sort(soonest, soonest.begin() + task.nodes);
    soonest.resize(static_cast<std::size_t>(task.nodes));
    plan_ = {.task = id, .start = std::get<Instant>(soonest.back())};
    for (const auto& [at, missing, node] : soonest) {
        plan_->nodes.push_back(node);
        planned_[node] = true;
    }
}

void Scheduler::vacate(TaskId task, Instant now) {
    for (const NodeId node : allocations_.at(task).nodes) {
        std::erase(tenants_[node], task);
        epilogs_.emplace(now + study_->epilog, std::pair{node, study_->tasks[task].gpus});
    }
    allocations_.erase(task);
}

void Scheduler::launch(TaskId task, Instant now) {
    allocations_.at(task).launched = now;
    ends_.emplace(now + study_->tasks[task].run, task);
}

void Scheduler::requeue(TaskId task, Instant now) {
    vacate(task, now);
    queue_.insert(task);
}

void Scheduler::set_fence(std::vector<bool> fenced) {
    pass_is_due_ = pass_is_due_ || fenced != fenced_;
    fenced_ = std::move(fenced);
}

void Scheduler::set_weight(const std::vector<NodeId>& nodes, std::uint32_t weight) {
    for (const NodeId node : nodes) weights_[node] = weight;
    std::ranges::sort(order_, {}, [&](NodeId node) { return std::pair{weights_[node], node}; });
}

} // namespace precool::replay

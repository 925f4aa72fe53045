#pragma once

#include "sim/replay/study.hpp"

#include <map>
#include <set>

namespace precool::replay {

using TaskId = std::size_t; ///< index into Study::tasks

/// A simple model of Slurm. Jobs are served in the order of their submission, on the open nodes of lowest weight and
/// then lowest number that have the GPUs free. The first job that must wait keeps the nodes that will be free soonest,
/// and later jobs may use those only if their time limit ends before then.
class Scheduler {
  public:
    struct Allocation {
        std::vector<NodeId> nodes;
        Instant at;
        std::optional<Instant> launched;
    };
    struct Plan {
        TaskId task;
        Instant start; ///< the largest instant, behind a job with no time limit
        std::vector<NodeId> nodes;
    };
    struct Changes {
        std::vector<TaskId> ended;
        std::vector<TaskId> allocated; ///< each awaits `launch` or `requeue`
        bool any = false;              ///< also of the queue
    };

    /// Slurm's default_queue_depth.
    static constexpr std::size_t depth = 100;

    /// `study` must outlive it.
    explicit Scheduler(const Study& study);

    Changes advance(Instant now);
    /// Runs up to a time with no job held.
    void skip_to(Instant time);

    void launch(TaskId task, Instant now);
    void requeue(TaskId task, Instant now);
    void set_fence(std::vector<bool> fenced);
    void set_weight(const std::vector<NodeId>& nodes, std::uint32_t weight);

    [[nodiscard]] const std::map<TaskId, Allocation>& allocations() const { return allocations_; }
    [[nodiscard]] const std::set<TaskId>& queue() const { return queue_; }
    [[nodiscard]] const std::optional<Plan>& plan() const { return plan_; }

  private:
    void schedule(Instant now, Changes& changes);
    [[nodiscard]] std::vector<NodeId> free_nodes(const Task& task, bool may_use_planned) const;
    void make_plan(TaskId id, Instant now);
    [[nodiscard]] Instant free_at(NodeId node, int gpus, Instant now) const;
    void vacate(TaskId task, Instant now);

    const Study* study_;
    TaskId next_task_ = 0;
    std::set<TaskId> queue_;
    std::map<TaskId, Allocation> allocations_;
    std::multimap<Instant, TaskId> ends_;
    std::multimap<Instant, std::pair<NodeId, int>> epilogs_; ///< GPUs about to come free
    std::optional<Plan> plan_;
    bool pass_is_due_ = false;

    // By node.
    std::vector<int> free_gpus_;
    std::vector<std::vector<TaskId>> tenants_;
    std::vector<std::uint32_t> weights_;
    std::vector<bool> fenced_;
    std::vector<bool> planned_;
    std::vector<NodeId> order_;
};

} // namespace precool::replay

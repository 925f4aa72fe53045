#pragma once

#include "scheduling/job.hpp"

#include <map>

namespace precool::scheduling {

/// Sorts the waiting jobs, in Slurm's order, into those that can bear on a decision and those that are too far back.
/// Fifty thousand whole records take 30 MB, and the daemon has two queues while it reads one.
class QueueCut {
  public:
    struct Behind {
        JobId id;
        std::uint32_t uid;
    };

    static constexpr std::size_t depth = 1000;

    void add(Job job) {
        const Demand& demand = job.demand;
        const bool may_jump = !demand.planned.empty() || demand.waits == Demand::Waits::for_its_time ||
                              demand.waits == Demand::Waits::for_other_jobs;
        if (may_jump || ++kept_[{job.partition, job.reservation, demand.waits}] <= depth)
            front.push_back(std::move(job));
        else
            behind.push_back({.id = job.id, .uid = job.uid});
    }

    Queue front;
    std::vector<Behind> behind;

  private:
    std::map<std::tuple<std::string, std::string, Demand::Waits>, std::size_t> kept_;
};

} // namespace precool::scheduling

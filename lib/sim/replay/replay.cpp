#include "sim/replay/replay.hpp"

#include "sim/replay/daemon.hpp"

#include <algorithm>

namespace precool::replay {
namespace {

constexpr Seconds step{1};

/// The scheduler and the heat of its jobs, from the beginning of the run-in.
class Workload {
  public:
    Workload(const Study& study, const Observer& observer)
        : scheduler{study}, heat{study}, study_{&study}, observer_{&observer} {
        scheduler.skip_to(study.from - run_in);
        for (const auto& [id, allocation] : scheduler.allocations()) launched(id);
        heat.advance(study.from - run_in);
    }

    Scheduler::Changes advance(Instant now) {
        Scheduler::Changes changes = scheduler.advance(now);
        for (const TaskId id : changes.ended) heat.end(id);
        return changes;
    }

    void launched(TaskId id) {
        const Task& task = study_->tasks[id];
        const Scheduler::Allocation& allocation = scheduler.allocations().at(id);
        const Instant launch = *allocation.launched;
        heat.launch(id, allocation);
        const double gpus = task.nodes * task.gpus;
        const Seconds scored = std::min(launch + task.run, study_->until()) - std::max(launch, study_->from);
        served.busy_gpu_s += gpus * std::max(0.0, scored.count());
        if (launch < study_->from) return;
        const Seconds hold = launch - allocation.at;
        ++served.started;
        served.held += hold > Seconds{0} ? 1 : 0;
        served.held_gpu_s += gpus * hold.count();
        served.longest_hold = std::max(served.longest_hold, hold);
        served.wait += launch - task.submit;
        if (observer_->launch) observer_->launch(id, allocation);
    }

    Scheduler scheduler;
    Heat heat;
    Served served;

  private:
    const Study* study_;
    const Observer* observer_;
};

std::vector<Watts> first_loads(const std::vector<Loads>& loads) {
    std::vector<Watts> first(loads.size());
    std::ranges::transform(loads, first.begin(), [](const Loads& rack) { return rack.front().power; });
    return first;
}

/// `set_loads` is called at the beginning of each second.
Cooled cool(const Study& study, Hall& hall, const Observer& observer, const auto& set_loads) {
    std::size_t seconds = 0;
    for (Instant now = study.from - run_in; now < study.until(); now += step) {
        set_loads(now);
        if (now == study.from) hall.begin_scoring();
        if (observer.second && now >= study.from) observer.second(now - study.from, hall.testbed());
        if (observer.progress && seconds++ % 512 == 0)
            observer.progress(std::max(0.0, (now - study.from) / study.duration));
        hall.advance();
    }
    return hall.score();
}

Result result_of(const Study& study, const std::vector<sim::PlantSettings>& plants, const std::vector<Loads>& loads,
                 const Cooled& cooled, const Served& served) {
    Result result{.cooled = cooled, .served = served};
    for (std::size_t index = 0; index < loads.size(); ++index) {
        const cooling::RackSettings& rack = study.cooling.racks[index];
        const Usage usage = usage_of(loads[index], study.from, study.until());
        result.ideal_litres += ideal_litres(usage, plants[index], rack.setpoint, rack.min_flow);
        for (const auto& [power, time] : usage) result.heat_kwh += power.value * time.count() / 3.6e6;
    }
    return result;
}

} // namespace

Result run_precool(const Study& study, const Observer& observer) {
    const Instant begin = study.from - run_in;
    Workload workload{study, observer};
    const std::vector<Loads>& loads = workload.heat.loads();
    Hall hall{study.cooling, study.plants, {}, first_loads(loads), study.seed, begin};
    Daemon daemon{study, workload.scheduler, hall.testbed().controller(), begin};
    const Cooled cooled = cool(study, hall, observer, [&](Instant now) {
        for (const TaskId id : daemon.advance(workload.advance(now), now)) workload.launched(id);
        workload.heat.advance(now);
        for (std::size_t rack = 0; rack < loads.size(); ++rack) hall.testbed().set_load(rack, loads[rack].back().power);
    });
    return result_of(study, study.plants, loads, cooled, workload.served);
}

Timeline unhindered(const Study& study, const Observer& observer) {
    Workload workload{study, observer};
    for (Instant now = study.from - run_in; now < study.until(); now += step) {
        for (const TaskId id : workload.advance(now).allocated) {
            workload.scheduler.launch(id, now);
            workload.launched(id);
        }
        workload.heat.advance(now);
    }
    return {.loads = workload.heat.loads(), .served = workload.served};
}

Result run_rival(const Study& study, const Timeline& timeline, const Rival& rival, const Observer& observer) {
    Hall hall{rival.settings, rival.plants, rival.driver, first_loads(timeline.loads), study.seed, study.from - run_in};
    std::vector<std::size_t> next(timeline.loads.size());
    const Cooled cooled = cool(study, hall, observer, [&](Instant now) {
        for (std::size_t rack = 0; rack < next.size(); ++rack)
            for (const Loads& loads = timeline.loads[rack]; next[rack] < loads.size() && loads[next[rack]].from <= now;)
                hall.testbed().set_load(rack, loads[next[rack]++].power);
    });
    return result_of(study, rival.plants, timeline.loads, cooled, timeline.served);
}

} // namespace precool::replay

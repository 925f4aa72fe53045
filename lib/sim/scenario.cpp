#include "sim/scenario.hpp"

#include <algorithm>

namespace precool::sim {
namespace {

/// Plays the scheduler for one job: announce, hold, start, renew, withdraw.
class JobRun {
  public:
    JobRun(const Job& job, std::size_t number, const cooling::Controller& controller)
        : job_{&job}, id_{std::to_string(number)}, address_{controller.find(job.rack).value()} {}

    void advance(Testbed& testbed, Seconds time, bool tells) {
        if (ended_ || time < job_->start - job_->notice) return;
        if (started_ && time >= *started_ + job_->duration) {
            if (tells) testbed.controller().withdraw(address_, id_, testbed.now());
            ended_ = true;
            return;
        }
        if (tells && !last_post_) post(testbed, time);
        if (job_->cancelled || time < job_->start) return;
        if (!started_) {
            if (tells && job_->hold && post(testbed, time).ready_in > Seconds{0}) return;
            started_ = time;
            if (tells) post(testbed, time);
        }
        if (tells && time - *last_post_ >= testbed.controller().rack(address_.rack).settings().revert_after / 3)
            post(testbed, time);
    }

    Watts load(Seconds time) const {
        if (!started_ || ended_) return {};
        const Seconds age = time - *started_;
        const auto covers = [&](const Pause& pause) { return age >= pause.after && age < pause.after + pause.length; };
        return std::ranges::any_of(job_->pauses, covers) ? Watts{} : job_->load;
    }

    Seconds held(Seconds end) const {
        return job_->cancelled ? Seconds{0} : std::max(Seconds{0}, started_.value_or(end) - job_->start);
    }
    cooling::RackIndex address() const { return address_; }

  private:
    cooling::Answer post(Testbed& testbed, Seconds time) {
        last_post_ = time;
        return testbed.controller().request(address_,
                                            {.id = id_,
                                             .start_in = std::max(Seconds{0}, job_->start - time),
                                             .rack = job_->announced.value_or(job_->load),
                                             .started = started_.has_value()},
                                            testbed.now());
    }

    const Job* job_;
    std::string id_;
    cooling::RackIndex address_;
    std::optional<Seconds> last_post_;
    std::optional<Seconds> started_;
    bool ended_{false};
};

Watts load_on(const cooling::Unit& rack, std::size_t index, std::span<const JobRun> jobs, Seconds time) {
    Watts total;
    for (std::size_t member = 0; member < rack.loads().members(); ++member) {
        Watts load = rack.settings().idle / static_cast<double>(rack.loads().members());
        for (const JobRun& job : jobs)
            if (job.address().rack == index && job.address().member == member) load = std::max(load, job.load(time));
        total += load;
    }
    return total;
}

} // namespace

Outcome run(const Scenario& scenario, const Driver& driver, Record record) {
    Testbed testbed{scenario.settings, scenario.plants, scenario.seed, Instant{}};
    cooling::Controller& controller = testbed.controller();
    const std::size_t racks = scenario.plants.size();
    for (std::size_t rack = 0; rack < driver.pi.size(); ++rack) testbed.use_pi(rack, driver.pi[rack]);
    for (std::size_t rack = 0; rack < driver.fixed_flow.size(); ++rack)
        testbed.use_fixed_flow(rack, driver.fixed_flow[rack]);
    for (std::size_t loop = 0; loop < scenario.cdus.size(); ++loop)
        if (scenario.cdus[loop]) testbed.add_cdu(loop, *scenario.cdus[loop]);
    Outcome outcome;
    if (scenario.calibrate && driver.pi.empty() && driver.fixed_flow.empty()) outcome.calibrated = testbed.calibrate();

    std::vector<JobRun> jobs;
    jobs.reserve(scenario.jobs.size());
    for (const Job& job : scenario.jobs) jobs.emplace_back(job, jobs.size(), controller);

    const auto count_wear = [&](double sign) {
        for (std::size_t rack = 0; rack < racks; ++rack) {
            outcome.litres += sign * testbed.plant(rack).litres();
            outcome.strokes += sign * testbed.plant(rack).strokes();
        }
    };
    count_wear(-1);
    if (record == Record::samples) outcome.samples.resize(racks);
    constexpr Seconds step{1};
    for (Seconds time{0}; time < scenario.duration; time += step) {
        controller.heard_from_scheduler(testbed.now());
        for (JobRun& job : jobs) job.advance(testbed, time, driver.hears_scheduler);
        for (std::size_t index = 0; index < racks; ++index) {
            const cooling::Unit& rack = controller.rack(index);
            const Plant& plant = testbed.plant(index);
            testbed.set_load(index, load_on(rack, index, jobs, time));
            outcome.peak = std::max(outcome.peak, plant.outlet());
            if (const double excess = (plant.outlet() - rack.settings().limit).value; excess > 0) {
                outcome.over_limit += step;
                outcome.kelvin_seconds_over += excess * step.count();
            }
            if (record == Record::samples)
                outcome.samples[index].push_back({.power = testbed.load(index),
                                                  .flow = plant.flow(),
                                                  .target_flow = rack.granted(),
                                                  .outlet = plant.outlet()});
        }
        testbed.advance(step, scenario.substeps);
    }
    count_wear(1);
    for (const JobRun& job : jobs) outcome.held += outcome.holds.emplace_back(job.held(scenario.duration));
    return outcome;
}

Watts peak_load(const Scenario& scenario, std::size_t rack) {
    const cooling::RackSettings& settings = scenario.settings.racks[rack];
    const std::vector<std::string> names = settings.served();
    Watts peak = settings.idle;
    for (const Job& starting : scenario.jobs) {
        Watts total;
        for (const std::string& name : names) {
            Watts load = settings.idle / static_cast<double>(names.size());
            for (const Job& job : scenario.jobs)
                if (job.rack == name && !job.cancelled && job.start <= starting.start &&
                    starting.start < job.start + job.duration)
                    load = std::max(load, job.load);
            total += load;
        }
        peak = std::max(peak, total);
    }
    return peak;
}

} // namespace precool::sim

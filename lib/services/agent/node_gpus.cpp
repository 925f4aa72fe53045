#include "services/agent/node_gpus.hpp"

#include "io/process/log.hpp"
#include "services/agent/gpu_order.hpp"

#include <algorithm>

namespace precool::agent {
namespace {

constexpr Seconds read_within{15};
constexpr Seconds shortest_rest{5};
constexpr Seconds longest_rest{300};
constexpr Seconds restore_again_after{61};
constexpr Seconds first_call_within{5}; // Caps that ran out while no agent ran may well still be wanted.
constexpr Seconds least_meter_gap{0.5};
constexpr int most_failed_rounds = 3;

} // namespace

void NodeGpus::follow(protocol::AgentOrders orders, Instant until, Instant now) {
    const bool is_same = std::exchange(orders_end_, until) && orders == orders_;
    limits_->cap(limits_->record().caps, until);
    if (is_same) return;
    orders_ = std::move(orders);
    take_orders(now);
}

void NodeGpus::forget_jobs(Instant now) {
    orders_end_.reset();
    if (!std::exchange(orders_, {}).jobs.empty()) take_orders(now);
}

void NodeGpus::take_orders(Instant now) {
    jobs_.follow(orders_.jobs, now);
    // A new job or cap is a reason to try a failed driver again at once.
    if (!probe_) due_ = now;
    if (!has_surveyed_) return;
    map_orders();
    aim(true, now);
}

Instant NodeGpus::caps_end() const {
    const LimitRecord& record = limits_->record();
    return record.caps.empty() ? Instant::max() : std::max(record.until, started_ + first_call_within);
}

Instant NodeGpus::next_due() const { return std::min(caps_end(), probe_ || wants_probe() ? due_ : Instant::max()); }

void NodeGpus::advance(bool is_readable, Instant now) {
    if (now >= caps_end()) {
        log::warn("no daemon has answered for keep_s, so the caps lift");
        orders_end_.reset();
        limits_->lift();
    }
    if (probe_ && is_readable) {
        std::visit([&](auto&& news) { see(std::forward<decltype(news)>(news), now); }, probe_->receive());
    } else if (probe_ && now >= due_) {
        see(Probe::Failure{"the GPU driver does not answer"}, now);
    } else if (!probe_ && wants_probe() && now >= due_) {
        try {
            probe_.emplace(places_);
            due_ = now + Probe::open_within;
        } catch (const std::runtime_error& error) {
            see(Probe::Failure{error.what()}, now);
        }
    }
}

void NodeGpus::see(Probe::Survey survey, Instant now) {
    has_news_ = has_news_ || devices_.empty();
    has_surveyed_ = true;
    devices_ = std::move(survey.devices);
    watched_ = 0;
    due_ = Instant::max();
    map_orders();
    aim(true, now);
}

/// Finds the boards behind Slurm's indices, for the jobs' meters and for their caps.
void NodeGpus::map_orders() {
    try {
        order_ = slurm_order(devices_, *slurm_, node_, orders_.gpu_types);
        why_no_order_.clear();
    } catch (const std::runtime_error& error) {
        order_.clear();
        why_no_order_ = error.what();
    }
    std::vector<unsigned> meters;
    meters.reserve(order_.size());
    for (const unsigned device : order_) meters.push_back(devices_[device].meter);

    std::map<std::string, Watts> caps;
    bool is_clear = true;
    for (const protocol::JobOrder& job : orders_.jobs) {
        if (!job.cap) continue;
        is_clear = why_no_order_.empty();
        for (const unsigned index : job.indices) {
            if (index >= meters.size() || devices_[meters[index]].id.empty()) continue;
            Watts& cap = caps.try_emplace(devices_[meters[index]].id.str(), *job.cap).first->second;
            cap = std::min(cap, *job.cap);
        }
    }
    // While the daemon wants caps and their boards are unclear, the old ones are the safer guess.
    if (orders_end_ && is_clear) limits_->cap(std::move(caps), *orders_end_);
    jobs_.map(std::move(meters));
}

/// Points the probe at the devices that have a job or a cap, or ends it.
void NodeGpus::aim(bool reads_now, Instant now) {
    const std::uint64_t devices = jobs_.devices() | limits_->devices(devices_, now);
    if (devices == 0 && !why_no_order_.empty()) {
        if (watched_ || orders_.jobs.empty()) see(Probe::Failure{why_no_order_}, now);
    } else if (devices == 0 && orders_.jobs.empty()) {
        probe_.reset();
        watched_.reset();
        readings_.clear();
        due_ = now + restore_again_after;
        // Whatever went wrong under the last job, the survey has worked.
        set_problem("");
    } else if (watched_ && watched_ != devices) {
        watched_ = devices;
        probe_->watch(devices, !limits_->record().empty());
        due_ = devices != 0 ? now + Probe::open_within : Instant::max();
    } else if (watched_ && reads_now) {
        probe_->watch(devices, !limits_->record().empty());
    }
}

void NodeGpus::see(Probe::Round round, Instant now) {
    const bool had_limits = !limits_->record().empty();
    for (gpus::Reading& reading : round.readings) {
        gpus::Device& device = devices_.at(reading.device);
        if (reading.id.empty()) reading.id = device.id;
        if (reading.id.str() != device.id.str()) return see(Probe::Failure{"the driver's GPUs have changed"}, now);
        if (!reading.draw && !reading.limits.requested) continue;
        has_new_limits_ = has_new_limits_ || (had_limits && reading.limits.requested != device.limits.requested);
        device.limits = reading.limits;
    }
    // Each command brings a round of its own, and such a burst would crowd the older readings out of a meter.
    if (round.at - metered_at_ >= least_meter_gap) {
        metered_at_ = round.at;
        std::vector<estimates::BoardReading> boards;
        boards.reserve(round.readings.size());
        for (const gpus::Reading& reading : round.readings)
            boards.push_back({.device = reading.device,
                              .draw = reading.draw,
                              .slowed_by_heat = reading.slowed_by_heat,
                              .slowed_by_power = reading.slowed_by_power});
        jobs_.add(round.at, boards);
    }
    readings_ = std::move(round.readings);
    if (watched_ != 0U && round.is_current) due_ = now + read_within;
    rest_ = Seconds{0};
    const auto failed = std::ranges::find_if(readings_, [](const gpus::Reading& reading) { return !reading.draw; });
    failed_rounds_ = failed != readings_.end() ? failed_rounds_ + 1 : 0;
    if (failed_rounds_ == 0) set_problem(why_no_order_);
    if (failed_rounds_ >= most_failed_rounds)
        set_problem(fmt::format("the driver's GPU {}: {}", failed->device, failed->problem.str()));

    if (!had_limits || !round.is_current) return;
    if (const auto settings = limits_->see(readings_, now); !settings.empty()) {
        probe_->set(settings);
        // The daemon hears of another program's limit when it has been put right.
        has_new_limits_ = false;
    } else {
        aim(limits_->record().empty(), now);
    }
}

void NodeGpus::see(const Probe::Failure& failure, Instant now) {
    probe_.reset();
    watched_.reset();
    readings_.clear();
    rest_ = std::clamp(rest_ * 2, shortest_rest, longest_rest);
    due_ = now + rest_;
    set_problem(failure.why);
}

void NodeGpus::set_problem(std::string problem) {
    if (problem == problem_) return;
    if (problem.empty())
        log::info("GPUs are measured again");
    else
        log::warn("GPUs are not measured: {}", problem);
    problem_ = std::move(problem);
    has_news_ = true;
}

protocol::AgentReport NodeGpus::report(Instant now) {
    has_news_ = has_new_limits_ = false;
    protocol::AgentReport report{.wait = jobs_.may_wait(now), .problem = problem_, .jobs = jobs_.report()};
    if (!limits_->record().caps.empty()) report.wait = std::min(report.wait, capped_wait);
    for (unsigned number = 0; number < devices_.size(); ++number) {
        const gpus::Device& device = devices_[number];
        protocol::GpuReport gpu{.id = device.id.str(), .name = device.name.str(), .limits = device.limits};
        for (unsigned index = 0; index < order_.size(); ++index)
            if (devices_[order_[index]].meter == number) gpu.indices.push_back(index);
        // A second die goes with its first, and a GPU that Slurm does not have is none of ours.
        if (gpu.indices.empty()) continue;
        if (const auto read = std::ranges::find(readings_, number, &gpus::Reading::device); read != readings_.end()) {
            gpu.draw = read->draw;
            gpu.slowed_by_heat = read->slowed_by_heat;
            gpu.slowed_by_power = read->slowed_by_power;
        }
        gpu.can_cap = device.is_settable && (problem_.empty() || gpu.draw);
        limits_->describe(gpu, now);
        report.gpus.push_back(std::move(gpu));
    }
    return report;
}

} // namespace precool::agent

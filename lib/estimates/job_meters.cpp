#include "estimates/job_meters.hpp"

#include <algorithm>

namespace precool::estimates {
namespace {

constexpr double notable_rise = 1.05; // The daemon books this much above a peak that it has been told.
constexpr Seconds first_minute{60};
constexpr Seconds first_minute_wait{5};
constexpr Seconds longest_gap{5}; // A GPU is not taken to have been slowed all through a gap in its readings.

} // namespace

void JobMeters::follow(const std::vector<protocol::JobOrder>& orders, Instant now) {
    for (Job& job : jobs_) job.has_ended = true;
    for (const auto& order : orders) {
        const auto known = std::ranges::find_if(
            jobs_, [&](const Job& job) { return job.order.job == order.job && job.order.restart == order.restart; });
        Job& job = known != jobs_.end()
                       ? *known
                       : jobs_.emplace_back(Job{.since = now, .draw = {.job = order.job, .restart = order.restart}});
        job.order = order;
        job.has_ended = false;
    }
}

std::map<unsigned, double> JobMeters::weights_of(const Job& job) const {
    std::map<unsigned, double> weights;
    for (const unsigned index : job.order.indices) {
        if (job.has_ended || index >= meters_.size()) return {};
        weights[meters_[index]] += job.order.weight;
    }
    return weights;
}

std::uint64_t JobMeters::devices() const {
    std::uint64_t bits = 0;
    for (const Job& job : jobs_)
        for (const auto& [device, weight] : weights_of(job)) bits |= device < 64 ? 1ULL << device : 0;
    return bits;
}

void JobMeters::add(Instant at, std::span<const BoardReading> readings) {
    std::map<unsigned, double> totals;
    for (const Job& job : jobs_)
        for (const auto& [device, weight] : weights_of(job)) totals[device] += weight;
    for (Job& job : jobs_) {
        const auto weights = weights_of(job);
        Watts sum;
        bool hot = false;
        bool limited = false;
        std::size_t read = 0;
        for (const BoardReading& reading : readings) {
            const auto own = weights.find(reading.device);
            if (own == weights.end() || !reading.draw) continue;
            sum += *reading.draw * (own->second / totals[reading.device]);
            job.draw.shared = job.draw.shared || own->second < totals[reading.device];
            hot = hot || reading.slowed_by_heat;
            limited = limited || reading.slowed_by_power;
            ++read;
        }
        // The sum of only some of a job's GPUs would pass for a low draw.
        if (read == 0 || read < weights.size() || at <= job.read_at.value_or(job.since)) continue;
        const Seconds step = std::min(at - job.read_at.value_or(at), longest_gap);
        if (hot) job.draw.slowed_by_heat += step;
        if (limited) job.draw.slowed_by_power += step;
        job.read_at = at;
        job.meter.add(at - job.since, sum);
        const auto drawn = job.meter.draw();
        if (!drawn) continue;
        job.draw.watched = drawn->watched;
        job.draw.mean = drawn->mean;
        job.draw.peak = drawn->peak;
        job.draw.recent = drawn->recent;
        job.draw.warm_up = drawn->warm_up;
    }
}

bool JobMeters::has_risen() const {
    return std::ranges::any_of(jobs_, [](const Job& job) { return job.draw.peak > job.reported_peak * notable_rise; });
}

Seconds JobMeters::may_wait(Instant now) const {
    Seconds wait = protocol::longest_agent_wait;
    for (const Job& job : jobs_) {
        if (job.has_ended) return Seconds{0};
        if (now - job.since < first_minute) wait = first_minute_wait;
    }
    return wait;
}

std::vector<protocol::JobDraw> JobMeters::report() {
    std::vector<protocol::JobDraw> draws;
    for (Job& job : jobs_) {
        job.draw.last = job.has_ended;
        job.reported_peak = job.draw.peak;
        draws.push_back(job.draw);
    }
    return draws;
}

void JobMeters::drop_reported() {
    std::erase_if(jobs_, [](const Job& job) { return job.draw.last; });
}

} // namespace precool::estimates

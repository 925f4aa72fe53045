#pragma once

#include "estimates/meter.hpp"
#include "protocol/agent.hpp"

#include <map>
#include <span>

namespace precool::estimates {

struct BoardReading {
    unsigned device = 0;
    std::optional<Watts> draw;
    bool slowed_by_heat = false;
    bool slowed_by_power = false;
};

/// Turns the readings of a node's boards into what each of its jobs has drawn. The agent and its simulation share it.
class JobMeters {
  public:
    /// A job that these orders lack has ended, and stays until its last report is answered.
    void follow(const std::vector<protocol::JobOrder>& orders, Instant now);

    /// `meters` gives, for each of Slurm's indices, the device that reads for it. It is empty while that is unknown.
    void map(std::vector<unsigned> meters) { meters_ = std::move(meters); }

    /// Has a bit for each device that a running job needs read.
    [[nodiscard]] std::uint64_t devices() const;

    void add(Instant at, std::span<const BoardReading> readings);

    /// More heat than the daemon knows of cannot wait for the next report.
    [[nodiscard]] bool has_risen() const;

    /// How long the next report may wait if nothing happens.
    [[nodiscard]] Seconds may_wait(Instant now) const;

    std::vector<protocol::JobDraw> report();

    /// The daemon has answered the latest report.
    void drop_reported();

  private:
    struct Job {
        protocol::JobOrder order;
        Instant since;
        Meter meter;
        std::optional<Instant> read_at;
        protocol::JobDraw draw;
        Watts reported_peak;
        bool has_ended = false;
    };

    /// The job's weight on each device that reads for it.
    [[nodiscard]] std::map<unsigned, double> weights_of(const Job& job) const;

    std::vector<unsigned> meters_;
    std::vector<Job> jobs_;
};

} // namespace precool::estimates

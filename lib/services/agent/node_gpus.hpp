#pragma once

#include "client/slurm_conf.hpp"
#include "estimates/job_meters.hpp"
#include "services/agent/limit_keeper.hpp"
#include "services/agent/probe.hpp"

namespace precool::agent {

/// Keeps a probe on the GPUs that have a job or a cap, and none while the node has neither.
class NodeGpus {
  public:
    /// While a board is capped, the daemon steers by reports that are this far apart.
    static constexpr Seconds capped_wait{2};

    /// `slurm` and `limits` must outlive it. It surveys the GPUs once at first, so that the daemon learns their limits.
    NodeGpus(gpus::Places places, const client::SlurmConf& slurm, std::string node, LimitKeeper& limits, Instant now)
        : places_{std::move(places)}, slurm_{&slurm}, node_{std::move(node)}, limits_{&limits}, started_{now} {}

    /// The caps lift at `until`, unless this is called again before.
    void follow(protocol::AgentOrders orders, Instant until, Instant now);

    /// Stops measuring, and leaves the caps to run out.
    void forget_jobs(Instant now);

    /// Call `advance` when this is readable, or at `next_due`. It is -1 while there is no probe.
    [[nodiscard]] int descriptor() const { return probe_ ? probe_->descriptor() : -1; }
    [[nodiscard]] Instant next_due() const;
    void advance(bool is_readable, Instant now);

    /// Whether the daemon should hear of something before the open call ends.
    [[nodiscard]] bool has_news() const { return has_news_ || has_new_limits_ || jobs_.has_risen(); }

    /// A job may be waiting for the daemon to hear this.
    [[nodiscard]] bool has_new_limits() const { return has_new_limits_; }

    /// Fills in all but who sends it.
    protocol::AgentReport report(Instant now);
    void see_answered() { jobs_.drop_reported(); }

  private:
    [[nodiscard]] bool wants_probe() const {
        return !orders_.jobs.empty() || !has_surveyed_ || !limits_->record().empty();
    }
    [[nodiscard]] Instant caps_end() const;
    void see(Probe::Survey survey, Instant now);
    void see(Probe::Round round, Instant now);
    void see(const Probe::Failure& failure, Instant now);
    void take_orders(Instant now);
    void map_orders();
    void aim(bool reads_now, Instant now);
    void set_problem(std::string problem);

    gpus::Places places_;
    const client::SlurmConf* slurm_;
    std::string node_;
    LimitKeeper* limits_;
    Instant started_;
    protocol::AgentOrders orders_;
    std::optional<Instant> orders_end_; ///< This is unset while the orders are not a daemon's word on the caps.
    estimates::JobMeters jobs_;
    Instant metered_at_;

    std::optional<Probe> probe_;
    std::optional<std::uint64_t> watched_; ///< This is unset until the present probe has sent its survey.
    Instant due_;                          ///< The probe counts as hung then or, where there is none, is tried again.
    Seconds rest_{0};
    bool has_surveyed_ = false;

    std::vector<gpus::Device> devices_;
    std::vector<unsigned> order_;
    std::string why_no_order_;
    std::vector<gpus::Reading> readings_;
    int failed_rounds_ = 0;
    std::string problem_;
    bool has_news_ = false;
    bool has_new_limits_ = false;
};

} // namespace precool::agent

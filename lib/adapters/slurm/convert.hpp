#pragma once

#include "adapters/slurm/api.hpp"
#include "scheduling/job.hpp"

namespace precool::slurm {

/// Turns Slurm's records into ours, at one moment.
class Converter {
  public:
    /// Both must outlive the converter.
    Converter(const scheduling::Site& site, const std::vector<std::optional<scheduling::NodeId>>& node_at);

    /// Slurm's wall-clock time on the monotonic clock.
    [[nodiscard]] Instant instant(std::time_t time) const;

    /// Each node of a list of index ranges, in order; nothing for one that is in no rack.
    [[nodiscard]] std::vector<std::optional<scheduling::NodeId>> all_nodes(const std::int32_t* ranges) const;
    [[nodiscard]] std::vector<scheduling::NodeId> nodes(const std::int32_t* ranges) const;

    /// Nothing for a job that has ended.
    [[nodiscard]] std::optional<scheduling::Job> job(const slurm_job_info_t& record) const;

  private:
    [[nodiscard]] scheduling::Demand demand(const slurm_job_info_t& record) const;

    const scheduling::Site* site_;
    const std::vector<std::optional<scheduling::NodeId>>* node_at_;
    Seconds offset_;
};

scheduling::NodeState node_state(const node_info_t& record);

} // namespace precool::slurm

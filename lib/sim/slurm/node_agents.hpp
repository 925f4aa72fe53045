#pragma once

#include "estimates/job_meters.hpp"
#include "protocol/agent.hpp"
#include "sim/slurm/slurmctld.hpp"

#include <functional>

namespace precool::sim {

/// These are the GPUs of one simulated node.
struct Gpus {
    Watts top{450};
    Watts least{130};
    Watts least_draw;      ///< A busy board draws this much under any lower limit, as an H200 does.
    bool is_steep = false; ///< It loses speed as an A40 does, and otherwise as an H100. Both curves are others'.
    bool can_cap = true;
    std::optional<Watts> most; ///< The site has lowered the limit from this, at which the curve reaches full speed.

    /// Gives the speed of a board that would draw `demand` with no limit.
    [[nodiscard]] double speed(Watts limit, Watts demand) const;
};

/// Simulates each node's GPUs and its agent, which measures jobs and sets limits as precool-agent does. A job runs at
/// the pace of its slowest GPU.
class NodeAgents {
  public:
    /// Gives what one of a launched job's GPUs on this node would draw with no limit.
    using Demand = std::function<Watts(const JobRecord&, NodeId, Instant)>;

    /// `site` and `slurm` must outlive it. `gpus` is indexed by node.
    NodeAgents(const Site& site, Slurmctld& slurm, const std::vector<Gpus>& gpus, Demand demand);

    /// Slows the jobs for the time since the last call, takes readings, and lifts the caps that have lapsed.
    void work(Instant now);

    std::vector<protocol::AgentCall> take_calls(Instant now);
    void hear(protocol::AgentAnswer answer, Instant now);
    void lose_calls(Instant now);

    /// An agent that is killed leaves its limits in force, and takes them up again when it is started.
    void kill(NodeId node);
    void start(NodeId node, Instant now);

    /// Another program puts the node's limits back to their top. The agent finds that at its next reading.
    void reset_limits(NodeId node);

    [[nodiscard]] bool is_alive(NodeId node) const { return nodes_[node].is_alive; }
    [[nodiscard]] Watts limit(NodeId node, unsigned index = 0) const { return nodes_[node].limits[index]; }
    [[nodiscard]] const std::set<NodeId>& capped() const { return capped_; }

    /// Says whether any of the share's boards could be given a lower limit.
    [[nodiscard]] bool could_fall(const Share& share) const;

    /// Gives the watts that limits take off a job's share.
    [[nodiscard]] Watts saved(const JobRecord& record, const Share& share, Instant now) const;
    [[nodiscard]] double speed(const JobRecord& record, Instant now) const;

    /// A job is read every two seconds for this long, and later only for each report. That speeds up a long replay.
    Seconds watched_closely = Seconds::max();

    /// This is told of the time that a job has just lost.
    std::function<void(const JobRecord&, Seconds)> slowed;

  private:
    struct Ordered {
        protocol::JobOrder order;
        Instant since;
    };

    struct Node {
        Gpus gpus;
        std::vector<Watts> limits;
        std::vector<protocol::GpuReport> readings;
        std::vector<Ordered> jobs;
        estimates::JobMeters meters;
        std::string label;
        Seconds keep{0};
        bool is_alive = true;
        std::uint64_t ticket = 0; ///< This is 0 while no call is open.
        Instant calls_at = Instant::min();
        Instant answered_at;
        Instant read_at = Instant::min();
    };

    [[nodiscard]] Watts draw_of(const JobRecord& record, NodeId id, unsigned index, Instant now) const;
    void read(NodeId id, Instant now);
    void set_limits(NodeId id);
    void follow(NodeId id, const protocol::AgentOrders& orders, Instant now);
    protocol::AgentReport report_of(NodeId id, Instant now);
    void plan_call(NodeId id, Instant at);

    const Site* site_;
    Slurmctld* slurm_;
    Demand demand_;
    std::vector<Node> nodes_;
    std::set<NodeId> capped_;
    std::set<NodeId> watched_;
    std::set<std::pair<Instant, NodeId>> calls_;
    std::uint64_t calls_made_ = 0;
    std::optional<Instant> worked_at_;
};

} // namespace precool::sim

#pragma once

#include "cluster/queue.hpp"

#include <variant>

/// These are all the calls that precool makes to slurmctld. The real adapter and the simulated Slurm both serve them.
namespace precool::slurm {

/// Asks whether the slurmctld beside this daemon is the one in control.
struct AskControl {};

/// Reads nodes, partitions and reservations. Unless it reads `afresh`, Slurm may answer that nothing has changed.
struct ReadCluster {
    bool afresh = false;
};

struct ReadJobs {
    bool afresh = false;
};

struct ReadJob {
    JobId id = 0;
};

struct UpdateNodes {
    std::vector<NodeId> nodes;
    std::vector<std::string> strays;
    std::optional<std::pair<std::string, std::string>> features; ///< These are the available and the active ones.
    std::optional<std::uint32_t> weight;
};

struct CreateBarrier {
    Barrier barrier;
};

/// Sets the barrier's end and its lease and, if it `moves`, its nodes.
struct UpdateBarrier {
    Barrier barrier;
    bool moves = false;
};

/// A pass that a running job has used cannot be deleted, and is ended instead.
struct RemoveBarrier {
    std::string name;
};

/// Points a waiting job at a pass. An empty name takes its pass away.
struct SetPass {
    std::string job;
    std::string pass;
};

struct ReleaseJob {
    std::string job;
};

/// Moves a running job's end later.
struct ExtendJob {
    JobId id = 0;
    std::uint32_t restart = 0;
    Seconds by{0};
    bool is_for_cap = false; ///< A cap took this time, and not a hold.
};

/// Puts a running batch job back in the queue if Slurm has not launched its script and never will.
struct RelaunchJob {
    JobId id = 0;
    std::uint32_t restart = 0;
    /// For that, these parts of it lose their --no-requeue, which guards only against a second run of the script.
    std::vector<std::string> no_requeue;
};

/// Gives a job its --no-requeue back.
struct ForbidRequeue {
    std::string job;
};

/// Shows a line to the srun or salloc that waits for the job.
struct Notify {
    JobId id = 0;
    std::string text;
};

using Call = std::variant<AskControl, ReadCluster, ReadJobs, ReadJob, UpdateNodes, CreateBarrier, UpdateBarrier,
                          RemoveBarrier, SetPass, ReleaseJob, ExtendJob, RelaunchJob, ForbidRequeue, Notify>;

inline bool is_write(const Call& call) {
    return !std::holds_alternative<AskControl>(call) && !std::holds_alternative<ReadCluster>(call) &&
           !std::holds_alternative<ReadJobs>(call) && !std::holds_alternative<ReadJob>(call);
}

struct Jobs {
    /// A whole listing has every job that holds nodes. Any other speaks only of the jobs that it names.
    bool is_whole = true;
    std::vector<Job> active;                   ///< A job whose nodes are all outside the racks has no shares.
    std::vector<JobId> inactive;               ///< These jobs hold no nodes.
    std::vector<std::pair<JobId, bool>> ended; ///< The flag says that the job ran to its end or its time limit.
    std::optional<QueueCut> queue;
};

/// Each call gets exactly one result. A read that found nothing changed leaves its field empty.
struct Result {
    std::string error;
    bool is_in_control = true;
    bool has_requeued = false; ///< The job of a RelaunchJob had not been launched.
    std::optional<Cluster> cluster;
    std::optional<Jobs> jobs;
    Seconds since_1970{0}; ///< This is the time of day at which the call ended.
};

} // namespace precool::slurm

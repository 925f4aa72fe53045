#pragma once

#include "cluster/site.hpp"

#include <cmath>
#include <memory>

/// These structs hold what Slurm says of jobs and nodes. Nodes that are in no rack are left out.
namespace precool {

using JobId = std::uint32_t;

/// A share is a job's part of one node.
struct Share {
    NodeId node = 0;
    std::vector<Gres> gres;
    int cpus = 0;
    std::uint64_t gpu_indices = 0; ///< This has a bit for each GPU that the job has, or has shards of.
    std::int64_t memory_mb = 0;

    bool operator==(const Share&) const = default;
};

/// A shape is what a waiting job asks of Slurm.
struct JobShape {
    enum class Waits : std::uint8_t { for_nodes, for_its_time, for_other_jobs, for_licences, for_something_else };

    Waits waits = Waits::for_nodes;
    int nodes = 1;
    int cpus = 1;    ///< This counts all of its nodes together.
    double gpus = 0; ///< So does this, where the job asked for GPUs that way.
    std::vector<Gres> per_node;
    std::string gpu_type;
    std::int64_t memory_mb = 0; ///< It needs this much on each node, or else for each CPU.
    bool memory_is_per_cpu = false;
    bool exclusive = false;
    bool contiguous = false;
    int copies = 1;                   ///< The waiting tasks of an array share one record.
    std::vector<std::uint32_t> tasks; ///< These are the first few of those tasks.
    std::string constraint;
    std::vector<NodeId> required;
    std::vector<NodeId> excluded;
    Instant eligible_at;
    std::vector<JobId> after;    ///< It waits for the end of these jobs.
    std::vector<NodeId> planned; ///< Backfill plans to start it on these nodes, at Job::start.
    bool is_stranded = false;    ///< Slurm has found no suitable node within its reach, and holds it as BadConstraints.

    /// Gives what the job takes of each node, if it is spread evenly over so many.
    [[nodiscard]] std::vector<Gres> gres_on_each(std::size_t count) const {
        std::vector<Gres> gres = per_node;
        if (gpus > 0 && count_of(gres) == 0)
            gres.push_back({.type = gpu_type, .count = std::ceil(gpus / static_cast<double>(count))});
        return gres;
    }
};

struct Job {
    enum class State : std::uint8_t {
        pending,
        configuring, ///< It has its nodes, but the prolog runs or they are powering up.
        running,
        suspended, ///< It was suspended by hand, and may resume beside whatever runs then.
        preempted, ///< It was suspended in favour of another job, after which it resumes.
    };

    JobId id = 0;
    std::uint32_t restart = 0;
    JobId array_id = 0; ///< This is 0 outside an array.
    std::uint32_t array_task = 0;
    JobId het_id = 0; ///< This is the first component of a heterogeneous job, and 0 outside one.
    std::uint32_t het_offset = 0;
    State state = State::pending;
    std::uint32_t uid = 0;
    std::string user;
    std::string account;
    std::string name;
    std::string partition; ///< A waiting job may list several, with commas.
    std::string qos;
    std::string reservation; ///< This names one of the site's reservations.
    std::string pass;        ///< This names one of ours.
    std::string licences;
    std::uint32_t priority = 0;
    bool batch = true;
    bool preemptible = false;
    bool may_requeue = true;

    std::int64_t submitted = 0;   ///< This counts seconds since 1970.
    std::optional<Instant> start; ///< The job got its nodes at this time or, while it waits, is expected to.
    std::optional<Seconds> limit;
    Instant suspended_at;
    std::optional<Seconds> suspended_after; ///< It had used this much of its time when it was last suspended.

    std::vector<Share> shares; ///< This is empty while the job waits.
    JobShape shape;            ///< This is set only while the job waits.

    /// Gives the first component of a heterogeneous job, which runs its script, and any other job's own id.
    [[nodiscard]] JobId leader() const { return het_id != 0 ? het_id : id; }

    /// Gives the name by which scontrol would update this job alone. Unlike the id, it stays the same when Slurm splits
    /// a task off an array's record.
    [[nodiscard]] std::string handle() const {
        if (array_id != 0) return handle_of_task(array_task);
        return het_id != 0 ? std::to_string(het_id) + "+" + std::to_string(het_offset) : std::to_string(id);
    }
    [[nodiscard]] std::string handle_of_task(std::uint32_t task) const {
        return std::to_string(array_id) + "_" + std::to_string(task);
    }
};

struct NodeState {
    bool known = false;      ///< Slurm has a node of this name.
    bool up = true;          ///< It is neither down nor drained.
    bool asleep = false;     ///< It is powered down, or still powering up.
    bool completing = false; ///< A job that has ended still occupies it.
    bool dynamic = false;    ///< It can be deleted at run time, but not while it is in a reservation.
    std::vector<Gres> gres;
    int cpus = 1;
    int cores = 1;
    std::int64_t memory_mb = 0;
    std::size_t kind = 0;     ///< Nodes of one kind have the same hardware, also in what we do not model.
    std::size_t position = 0; ///< Slurm's --contiguous goes by this place in its table.
    std::string features;
    std::string active_features;
    std::uint32_t weight = 1;
    std::optional<Watts> power; ///< This is known where Slurm's energy plugin reads the whole node.
};

/// A node that Slurm has, and no rack lists.
struct StrayNode {
    std::string name;
    NodeState state;
};

struct Partition {
    std::string name;
    std::vector<NodeId> nodes;
    int unmapped_nodes = 0;
    int tier = 0;
};

/// One of the site's own reservations.
struct Reservation {
    enum class Kind : std::uint8_t {
        ordinary,    ///< Slurm rejects its jobs if a reservation of ours covers its nodes.
        overlapping, ///< Its jobs pass through our reservations.
        maintenance, ///< Likewise, but it seldom has any jobs.
        cores,       ///< It shares its nodes with other jobs, and a reservation of whole nodes gets its own rejected.
        floating,    ///< It never begins, and only keeps long jobs away.
    };

    std::string name;
    std::vector<NodeId> nodes;
    Instant start;
    Instant end;
    Kind kind = Kind::ordinary;
};

/// One of our reservations.
struct Barrier {
    enum class Kind : std::uint8_t {
        fence,      ///< It keeps every job off its nodes.
        core_fence, ///< It does the same by reserving all their cores, which spares the jobs of the site's cores.
        gate,       ///< It floats ahead in time, and so admits only jobs that end before its start.
        pass,       ///< It admits only the jobs that we have pointed at it.
    };

    Kind kind = Kind::fence;
    std::string name;
    std::vector<NodeId> nodes; ///< These are in rising order.
    bool has_strays = false;   ///< It also holds nodes that are in no rack.
    Instant start;
    Instant end;
    std::optional<Seconds> lease; ///< Slurm deletes it once it is this old.
    std::uint32_t uid = 0;        ///< This user owns the pass.
};

/// The names of our reservations begin with these. The fence is simply called "precool".
constexpr std::string_view fence_name = "precool";
constexpr std::string_view spare_fence_prefix = "precool-fence-";
constexpr std::string_view core_fence_prefix = "precool-cores-";
constexpr std::string_view gate_prefix = "precool-gate-";
constexpr std::string_view pass_prefix = "precool-pass-";

/// Gives nothing for a reservation of the site's.
inline std::optional<Barrier::Kind> barrier_kind(std::string_view name) {
    if (name == fence_name || name.starts_with(spare_fence_prefix)) return Barrier::Kind::fence;
    if (name.starts_with(core_fence_prefix)) return Barrier::Kind::core_fence;
    if (name.starts_with(gate_prefix)) return Barrier::Kind::gate;
    if (name.starts_with(pass_prefix)) return Barrier::Kind::pass;
    return std::nullopt;
}

struct Cluster {
    std::vector<NodeState> nodes; ///< This is indexed by NodeId.
    std::vector<StrayNode> strays;
    std::vector<Partition> partitions;
    std::vector<Reservation> reservations;
    std::vector<Barrier> barriers;
    std::vector<bool> fenced; ///< This says for each node whether a fence or a pass keeps ordinary jobs off it.

    /// Works out `fenced` from the barriers that are in force.
    void mark_fenced(Instant now) {
        fenced.assign(nodes.size(), false);
        for (const Barrier& barrier : barriers)
            if (barrier.kind != Barrier::Kind::gate && barrier.start <= now + Seconds{2} && barrier.end > now)
                for (const NodeId node : barrier.nodes) fenced[node] = true;
    }
};

/// The waiting jobs stand in Slurm's order, with the first in line first.
using Queue = std::vector<Job>;

} // namespace precool

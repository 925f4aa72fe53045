#pragma once

#include "budget/budgets.hpp"
#include "estimates/estimator.hpp"

#include <functional>
#include <map>
#include <set>

namespace precool::scheduling {

using estimates::Estimate;
using estimates::Estimator;
using estimates::Evidence;

/// A booking is one run of a job that holds nodes.
struct Booking {
    Job job;
    std::vector<Estimate> estimates; ///< There is one for each of the job's shares.
    std::optional<Watts> hint;
    std::map<RackId, Watts> racks; ///< The ledger fills in what the job adds to each.
    bool is_held = true;
    bool started = false; ///< It is no longer held, and Slurm has launched it, so its heat may come at any moment.

    /// A batch job that is suspended in PrologSlurmctld is never launched, and one that is suspended in a prolog on its
    /// node runs all the same. So no list of jobs that the site may want to suspend can name a job before its start.
    [[nodiscard]] bool may_be_suspended() const { return started; }
};

/// A tenant is a booking's part of one node.
struct Tenant {
    const Booking* booking;
    std::size_t index;

    [[nodiscard]] const Job& job() const { return booking->job; }
    [[nodiscard]] const Share& share() const { return booking->job.shares[index]; }
    [[nodiscard]] const Estimate& estimate() const { return booking->estimates[index]; }
};

/// Chooses the bookings that a figure counts. An empty function counts them all.
using Counted = std::function<bool(const Booking&)>;

/// The ledger holds the booked load of every node and rack.
class Ledger {
  public:
    /// Both must outlive the ledger.
    Ledger(const Site& site, const Estimator& estimator);

    /// Replaces the job's earlier booking, if any.
    const Booking& book(Booking booking);
    void release(JobId id);

    /// Changes a booking in place. The change must leave its shares and estimates alone.
    void amend(JobId id, const std::function<void(Booking&)>& change);

    /// Must follow any change of the nodes' nameplates.
    void recount_all();

    [[nodiscard]] const Booking* find(JobId id) const;
    [[nodiscard]] const std::map<JobId, Booking>& bookings() const { return bookings_; }
    [[nodiscard]] const std::vector<Tenant>& tenants(NodeId node) const { return tenants_[node]; }
    [[nodiscard]] const std::set<JobId>& jobs_in(RackId rack) const { return jobs_in_[rack]; }

    /// Gives the booked components of a heterogeneous job, and any other job by itself.
    [[nodiscard]] std::vector<const Job*> components_of(const Job& job) const;

    /// This is what all of a node's tenants take together.
    struct Use {
        Watts added;
        Watts nameplate;
        double gpus = 0;
        int cpus = 0; ///< Each tenant counts for at least 1.
        std::int64_t memory_mb = 0;
        Instant first_end = Instant::max(); ///< The ends go by the tenants' time limits.
        Instant last_end;
        bool has_preemptible = false;
    };
    [[nodiscard]] const Use& use(NodeId node) const { return uses_[node]; }

    /// Gives the watts above the node's idle draw. A preempted job and those that displaced it never run together, so
    /// only the larger side counts.
    [[nodiscard]] Watts added(NodeId node, const Counted& counted = {}) const;

    /// Gives the whole rack's draw, idle nodes and switches included.
    [[nodiscard]] Watts load(RackId rack, const Counted& counted = {}) const;

    /// These give a budget's draw with its running and held jobs, and without any.
    [[nodiscard]] Watts load(const Budget& budget) const;
    [[nodiscard]] Watts idle_load(const Budget& budget) const;

  private:
    [[nodiscard]] Watts add_up(NodeId node, const Counted& counted) const;
    void recount(NodeId node);

    const Site* site_;
    const Estimator* estimator_;
    std::map<JobId, Booking> bookings_;
    std::unordered_map<JobId, Booking*> index_; ///< Each pass looks up every job of the queue.
    std::vector<std::vector<Tenant>> tenants_;
    std::vector<Use> uses_;
    std::vector<std::set<JobId>> jobs_in_;
};

/// Tells when a job with nodes will have reached its time limit.
std::optional<Instant> latest_end(const Job& job);

} // namespace precool::scheduling

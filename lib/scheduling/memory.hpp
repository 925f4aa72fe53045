#pragma once

#include "cluster/job.hpp"

#include <map>
#include <set>

namespace precool::scheduling {

/// A daemon passes this on to the next, because neither Slurm nor a silent controller could tell it again.
struct Memory {
    struct Rack {
        Watts capacity;
        Watts unexplained;
        Watts lasted; ///< This much of the unexplained load has been seen to last.
        std::optional<Watts> recent_peak_capacity;
        std::vector<std::string> alarms;
        std::string loop;
        std::optional<Watts> loop_capacity;
        std::optional<Watts> loop_peak_capacity;
        Watts foreign_load;           ///< Racks that are not ours put this on the loop.
        std::optional<Watts> carried; ///< Its temperature under caps has shown that it carries only this much.
    };

    /// Prometheus last gave these for a rack or a feed.
    struct Answers {
        std::optional<Watts> unexplained;
        Watts lasted; ///< This much of the unexplained load has been seen to last.
        std::optional<Watts> capacity;
        std::optional<Watts> recent_peak_capacity;
    };

    /// An administrator has lowered each rack, loop or feed of this name. The times count from 1970.
    struct Reduction {
        std::string name;
        Watts capacity;
        Seconds from{0};
        Seconds until{0};
    };

    /// Each fault began at its time. This time and those below count from 1970.
    using Onsets = std::map<std::string, Seconds>;

    /// A rack's controller last reported these figures.
    struct Sighting {
        Seconds at{0};
        Watts load;
        std::optional<Celsius> outlet;
    };

    /// An overheating that has not ended has been like this so far.
    struct Overheating {
        Seconds last_over_at{0};
        Seconds time_over{0};
        std::optional<Celsius> peak;
        std::optional<Celsius> limit;
    };

    struct Condition {
        Onsets faults;
        std::optional<Sighting> sighting;
        std::optional<Overheating> overheating;
    };

    struct Hint {
        std::uint32_t restart = 0;
        std::int64_t submitted = 0;
        Watts watts;
    };

    /// Caps have taken time from a running job.
    struct Debt {
        std::uint32_t restart = 0;
        Seconds lost{0};
        Seconds owed{0}; ///< This part has not been given back.
        double speed = 1;
        Seconds at{0}; ///< This is the time of these figures, counted from 1970.
    };

    /// A hold on a job's nodes is using up its time limit, or has done so.
    struct Held {
        std::uint32_t restart = 0;
        Seconds owed{0};
    };

    /// The site's program has been run for a budget that is still overloaded at the least limits.
    struct Floor {
        std::string budget; ///< This is its key.
        std::vector<std::string> command;
        std::vector<JobId> jobs; ///< These are in ascending order.
    };

    std::map<std::string, Rack> racks;    ///< These are the last reports, by the rack's name.
    std::map<std::string, Watts> assumed; ///< An administrator gave these capacities for silent racks.
    std::map<JobId, Hint> hints;
    bool has_marked_slurm = false;          ///< Slurm may hold features, weights or reservations of ours.
    std::map<std::string, Answers> answers; ///< These go by the budget's title.
    std::vector<Reduction> reductions;
    std::map<std::string, int> series; ///< Each query has selected this many series at most.
    std::map<JobId, Debt> debts;
    std::map<std::string, Condition> conditions; ///< These go by the rack's name.
    std::map<std::string, Onsets> load_faults;
    std::map<JobId, Held> held;
    std::set<std::string> no_requeue; ///< These jobs may have lost their --no-requeue to a relaunch.
    std::vector<Floor> floors;
    std::map<std::string, Watts> leeways;  ///< These racks' outlets have shown that they carry so much more.
    std::map<JobId, Seconds> capped_since; ///< These times count from 1970.
    Seconds lost_to_caps{0};
    Seconds lost_to_caps_by_gpus{0};
};

} // namespace precool::scheduling

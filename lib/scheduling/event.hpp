#pragma once

#include "cluster/job.hpp"

#include <array>

namespace precool::scheduling {

/// An event is a decision or a change of state with its reason, for the log and for `precool why`, `events` and
/// `report`.
struct Event {
    enum class Kind : std::uint8_t {
        estimated, ///< `value` is the watts that the job adds.
        announced, ///< `value` is the rack's watts.
        observed,  ///< The job would have been announced. `value` is the longest that it would have waited.
        held,
        precooled, ///< `value` is the seconds held.
        unready,   ///< The job was let go before its racks were ready. `value` is the seconds held.
        unheld,    ///< The job had no reason to wait.
        extended,  ///< `value` is the seconds by which the job's end was moved.
        overload,
        ended,
        forecast,
        turn,
        oversize,
        fence,
        silent,
        answering,
        nonsense,
        alarm,
        over_limit, ///< An overheating has ended. `value` is the seconds over.
        exposed,    ///< The job ran through a leak or an overheating.
        measured,   ///< `value` is the estimate over the measured draw.
        paused,
        reduced,    ///< `value` is the capacity to which an administrator has lowered a budget.
        assumed,    ///< `value` is the capacity that an administrator gave.
        agent,      ///< A node's agent cannot measure or cap its GPUs, or can measure them again.
        protect,    ///< A budget begins or ends being held to its capacity by caps. `value` is that capacity.
        capped,     ///< `value` is the watts for each GPU.
        uncapped,   ///< `value` is the seconds for which the job was capped.
        slowed,     ///< `value` is the seconds that caps have cost the job at the most.
        floor,      ///< Caps cannot help a budget. `value` is the number of its jobs, and 0 when that is over.
        relaunched, ///< The job is requeued because Slurm lost its launch, or Slurm refused that.
    };

    /// These are stored, and stand in the order of the kinds.
    static constexpr std::array<std::string_view, 31> names{
        "estimated", "announced", "observed",   "held",     "precooled", "unready", "unheld",    "extended",
        "overload",  "ended",     "forecast",   "turn",     "oversize",  "fence",   "silent",    "answering",
        "nonsense",  "alarm",     "over_limit", "exposed",  "measured",  "paused",  "reduced",   "assumed",
        "agent",     "protect",   "capped",     "uncapped", "slowed",    "floor",   "relaunched"};

    Kind kind = Kind::estimated;
    JobId job = 0; ///< This is 0 where the event concerns no job.
    std::uint32_t uid = 0;
    std::optional<RackId> rack;
    std::string text;
    double value = 0;
    double gpus = 0;
    std::string handle; ///< This is set where squeue does not show the job by its id, as in 42_7 or 42+1.
};

using Events = std::vector<Event>;

inline std::string_view name_of(Event::Kind kind) { return Event::names.at(static_cast<std::size_t>(kind)); }

inline Event job_event(Event::Kind kind, const Job& job, std::string text, std::optional<RackId> rack = {},
                       double value = 0) {
    double gpus = 0;
    for (const auto& share : job.shares) gpus += count_of(share.gres);
    return {.kind = kind,
            .job = job.id,
            .uid = job.uid,
            .rack = rack,
            .text = std::move(text),
            .value = value,
            .gpus = gpus,
            .handle = job.array_id != 0 || job.het_id != 0 ? job.handle() : ""};
}

} // namespace precool::scheduling

#pragma once

#include "core/address.hpp"
#include "core/units.hpp"

#include <cstdint>
#include <optional>
#include <string>

/// These are the calls between Slurm's hooks and the daemon.
namespace precool::protocol {

constexpr Seconds hold_margin{5};    // A hook waits this much beyond a hold, which the daemon should be the one to end.
constexpr Seconds longest_hold{400}; // srun gives up at about 450 s.

/// A daemon listens here unless the site says otherwise.
inline Address usual_daemon(std::string host = "127.0.0.1") { return {.host = std::move(host), .port = 6830}; }

/// A hook tells of a job that has been given nodes. It gets one reply, within four seconds.
struct HookCall {
    std::uint64_t ticket = 0; ///< The reply repeats this.
    std::uint32_t job = 0;
    std::optional<std::uint32_t> restart;
    std::optional<Watts> hint;
    bool waits = true;     ///< A hook that does not wait is answered as soon as the job is booked.
    bool on_node = false;  ///< The hook is the plugin, so the job's time limit is already running.
    bool is_first = false; ///< It is answered as soon as the wait is known, which it sees out even if the daemon dies.
};

/// A hook that is told to wait asks again.
struct HookReply {
    std::uint64_t ticket = 0;
    bool wait = false;
    Seconds ready_in{0};
    std::string reason;
};

/// An epilog says that some job has ended. The daemon believes only Slurm, and so merely looks sooner.
struct HookEnd {};

} // namespace precool::protocol

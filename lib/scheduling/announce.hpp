#pragma once

#include "scheduling/forecast.hpp"
#include "scheduling/link.hpp"

namespace precool::scheduling {

/// "lab-42-0" is run 0 of job 42 on cluster lab. A forecast has the id of the run that it foresees.
std::string request_id(const Site& site, JobId job, std::uint32_t restart);
std::string standby_id(const Site& site);

/// Other clusters and people may use the same controller.
bool is_our_request(const Site& site, std::string_view id);

/// An outlook is what is to come in one rack, besides the ledger's jobs.
struct Outlook {
    std::vector<Forecast> forecasts; ///< Each has only this rack's nodes.
    std::optional<Watts> standby_step;

    bool operator==(const Outlook&) const = default;
};

/// This is how a booking that has not started stands.
struct Arrival {
    Seconds credit{0};
    std::optional<Instant> nodes_up_at; ///< This is set while its nodes are powering up.
};

/// Gives all that the rack's controller should know. Each total counts every job that runs or is due by its start.
std::vector<Request> requests_for(const View& view, RackId rack, Watts nameplate, const Outlook& outlook,
                                  const std::function<Arrival(JobId)>& arrival_of);

} // namespace precool::scheduling

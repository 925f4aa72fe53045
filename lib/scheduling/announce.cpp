#include "scheduling/announce.hpp"

#include "core/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace precool::scheduling {
namespace {

using Stage = Request::Stage;

/// Each node's whole draw at one moment.
using Draws = std::map<NodeId, Watts>;

Draws draws_of(const View& view, RackId rack, const Counted& counted) {
    Draws draws;
    for (const NodeId node : view.site.racks[rack].nodes)
        draws[node] = view.site.nodes[node].idle + view.ledger.added(node, counted);
    return draws;
}

Watts total_of(const View& view, RackId rack, const Draws& draws) {
    Watts total = view.site.racks[rack].other;
    for (const auto& [node, watts] : draws) total += watts;
    return total;
}

Request foresee(const View& view, RackId rack, const Forecast& forecast, const std::vector<Forecast>& all) {
    std::set<JobId> gone;
    for (const auto& other : all)
        if (other.start <= forecast.start) gone.insert(other.replaces.begin(), other.replaces.end());
    Draws draws = draws_of(view, rack, [&](const Booking& booking) { return !gone.contains(booking.job.id); });
    for (const auto& other : all) {
        if (other.start > forecast.start) continue;
        for (const auto& [node, added] : other.added)
            draws[node] =
                std::min(draws[node] + added, view.site.nodes[node].idle + view.estimator.node_nameplate(node));
    }
    Draws own;
    for (const auto& [node, added] : forecast.added) own[node] = draws[node];
    return {.id = request_id(view.site, forecast.job, forecast.restart),
            .job = forecast.job,
            .stage = Stage::expected,
            .start = forecast.start,
            .nodes = {own.begin(), own.end()},
            .rack = total_of(view, rack, draws)};
}

} // namespace

std::string request_id(const Site& site, JobId job, std::uint32_t restart) {
    return fmt::format("{}-{}-{}", site.cluster, job, restart);
}

std::string standby_id(const Site& site) { return site.cluster + "-standby"; }

bool is_our_request(const Site& site, std::string_view id) {
    if (id == standby_id(site)) return true;
    if (!id.starts_with(site.cluster + "-")) return false;
    const auto parts = split(id.substr(site.cluster.size() + 1), '-');
    return parts.size() == 2 && std::ranges::all_of(parts, [](std::string_view part) {
               return !part.empty() && part.find_first_not_of("0123456789") == std::string_view::npos;
           });
}

std::vector<Request> requests_for(const View& view, RackId rack, Watts nameplate, const Outlook& outlook,
                                  const std::function<Arrival(JobId)>& arrival_of) {
    const Draws running = draws_of(view, rack, [](const Booking& booking) { return booking.started; });
    const Draws booked = draws_of(view, rack, {});
    const Watts running_total = total_of(view, rack, running);
    const Watts booked_total = total_of(view, rack, booked);

    std::vector<Request> wanted;
    for (const JobId id : view.ledger.jobs_in(rack)) {
        const Booking& booking = *view.ledger.find(id);
        if (booking.racks.at(rack) <= Watts{0}) continue;
        Request request{.id = request_id(view.site, id, booking.job.restart),
                        .job = id,
                        .stage = booking.started ? Stage::started : Stage::held,
                        .rack = booking.started ? running_total : booked_total};
        for (const auto& share : booking.job.shares)
            if (view.rack_of(share.node) == rack)
                request.nodes.emplace_back(share.node, (booking.started ? running : booked).at(share.node));
        const Arrival arrival = booking.started ? Arrival{} : arrival_of(id);
        request.credit = arrival.credit;
        if (arrival.nodes_up_at) {
            request.stage = Stage::expected;
            request.start = *arrival.nodes_up_at;
        }
        wanted.push_back(std::move(request));
    }
    for (const auto& forecast : outlook.forecasts)
        if (view.ledger.find(forecast.job) == nullptr)
            wanted.push_back(foresee(view, rack, forecast, outlook.forecasts));
    if (outlook.standby_step)
        wanted.push_back({.id = standby_id(view.site),
                          .stage = Stage::standby,
                          .rack = std::min(nameplate, booked_total + *outlook.standby_step)});
    return wanted;
}

} // namespace precool::scheduling

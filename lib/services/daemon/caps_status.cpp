#include "services/daemon/caps_status.hpp"

#include <cmath>

namespace precool::daemon {

http::Json cap_of(const scheduling::Coordinator& coordinator, JobId job, Instant now) {
    const auto standing = coordinator.caps().standing_of(job, now);
    if (!standing || coordinator.site().observe) return nullptr;
    return {{"job", job},
            {"cap_w", standing->cap.value},
            {"of_w", standing->top.value},
            {"for_s", std::round(standing->age.count())},
            {"speed_pct", std::round(100 * standing->speed)},
            {"lost_s", std::round(standing->lost.count())},
            {"kind", standing->is_ramp ? "ramp" : "protect"},
            {"why", standing->why}};
}

void add_caps(http::Json& status, const scheduling::Coordinator& coordinator, bool names_jobs, Instant now) {
    using http::Json;
    constexpr std::size_t most_listed = 200;
    const scheduling::PowerCaps& caps = coordinator.caps();
    const Budgets& budgets = coordinator.budgets().budgets();
    Json& racks = status["racks"];
    const bool acts = !coordinator.site().observe;
    Json floors = Json::array();
    for (BudgetId id = 0; id < budgets.size(); ++id) {
        Json& entry = id < racks.size() ? racks[id] : status["budgets"][id - racks.size()];
        const bool is_at_floor = acts && caps.protection().is_at_floor(id);
        entry.update({{"protected", acts && caps.protection().is_protected(id)}, {"at_floor", is_at_floor}});
        if (id < racks.size()) entry.update({{"capped_jobs", 0}, {"cap_w", nullptr}});
        // Bookings are what the jobs would draw with no caps.
        if (const auto drawn = caps.protection().drawn(id)) entry["load_w"] = std::round(drawn->value);
        if (const auto found = caps.protection().found_capacity(id);
            found && entry.value("capacity_is", "reported") == "reported")
            entry.update({{"reported_capacity_w", entry["capacity_w"]},
                          {"capacity_w", std::round(found->value)},
                          {"capacity_is", "measured"}});
        if (is_at_floor) floors.push_back(budgets[id].title());
    }

    const std::vector<JobId> capped = caps.capped_jobs();
    Json list = Json::array();
    std::size_t slowed = 0;
    double gpus = 0;
    for (const JobId id : capped) {
        const scheduling::Booking& booking = *coordinator.ledger().find(id);
        Json cap = cap_of(coordinator, id, now);
        slowed += caps.lost_time().loss_of(id).speed < 1 ? 1 : 0;
        for (const Share& share : booking.job.shares) gpus += count_of(share.gres);
        for (const auto& [rack, added] : booking.racks) {
            Json& entry = racks[rack];
            entry["capped_jobs"] = entry["capped_jobs"].get<int>() + 1;
            if (entry["cap_w"].is_null() || cap["cap_w"] < entry["cap_w"]) entry["cap_w"] = cap["cap_w"];
        }
        if (!names_jobs) cap.erase("job");
        if (list.size() < most_listed) list.push_back(std::move(cap));
    }
    for (const auto& [key, nodes] :
         {std::pair{"left_caps", &caps.gpus().abandoned()}, {"refusing", &caps.gpus().refusing()}}) {
        Json& names = status["agents"][key] = Json::array();
        for (const NodeId node : *nodes) names.push_back(coordinator.site().nodes[node].name);
    }
    status["caps"] = {{"jobs", capped.size()},
                      {"slowed_jobs", slowed},
                      {"gpus", gpus},
                      {"lost_s", caps.lost_time().total().count()},
                      {"lost_gpu_s", caps.lost_time().total_by_gpus().count()},
                      {"floors", std::move(floors)},
                      {"list", std::move(list)}};
}

} // namespace precool::daemon

// The status is what the daemon knows, as JSON. The page, /metrics and `precool status` are all made from it.

#include "scheduling/incidents.hpp"
#include "services/daemon/caps_status.hpp"
#include "services/daemon/routes.hpp"

namespace precool::daemon {
namespace {

using namespace scheduling;
using http::Json;

template <class Tag> Json figure(std::optional<Quantity<Tag>> quantity) {
    return quantity && std::isfinite(quantity->value) ? Json(std::round(quantity->value * 100) / 100) : Json(nullptr);
}

Json coming_starts(const SiteDaemon& daemon, const Coordinator& coordinator, RackId rack, Instant now) {
    using Stage = Request::Stage;
    Json coming = Json::array();
    for (const Request* wanted : coordinator.requests().link(rack).wanted()) {
        if (wanted->stage == Stage::started) continue;
        Json entry{{"stage", wanted->stage == Stage::held       ? "held"
                             : wanted->stage == Stage::expected ? "expected"
                                                                : "standby"},
                   {"rack_w", std::round(wanted->rack.value)}};
        if (wanted->stage == Stage::expected)
            entry["start_in_s"] = std::round(std::max(0.0, (wanted->start - now).count()));
        if (wanted->job != 0 && daemon.shows_jobs()) entry["job"] = wanted->job;
        const Job* job = daemon.shows_jobs() ? coordinator.jobs().find(wanted->job) : nullptr;
        if (job != nullptr) entry["handle"] = job->handle();
        if (job != nullptr && daemon.config.show_names) entry.update({{"name", job->name}, {"user", job->user}});
        coming.push_back(std::move(entry));
    }
    return coming;
}

/// Gives null where there is no query.
Json queries_up(const BudgetTracker& budgets, BudgetId id) {
    return budgets.queries().has(id) ? Json(budgets.queries().trouble(id).empty()) : Json(nullptr);
}

Json reductions_of(const Budgets& budgets, Instant now) {
    Json list = Json::array();
    for (BudgetId id = 0; id < budgets.size(); ++id)
        for (const auto& [capacity, from, until] : budgets[id].reductions)
            if (until > now)
                list.push_back({{"name", budgets[id].name},
                                {"capacity_w", capacity.value},
                                {"begins_in_s", std::round(std::max(0.0, (from - now).count()))},
                                {"ends_in_s", std::round((until - now).count())}});
    return list;
}

Json query_troubles(const BudgetTracker& budgets) {
    Json list = Json::array();
    for (BudgetId id = 0; id < budgets.budgets().size(); ++id)
        if (const std::string trouble = budgets.queries().trouble(id); !trouble.empty()) list.push_back(trouble);
    return list;
}

Json faults_of(const Coordinator& coordinator, BudgetId id, Instant now) {
    std::vector<Fault> faults = coordinator.faults().of(id, now);
    std::ranges::stable_sort(faults, {}, [](const Fault& fault) { return cause_of(fault.name); });
    Json list = Json::array();
    for (const Fault& fault : faults)
        list.push_back({{"name", fault.name},
                        {"age_s", std::round(fault.age.count())},
                        {"critical", is_critical(cause_of(fault.name))}});
    return list;
}

Json age_of_power(const Queries::Figures& answered, Instant now) {
    return answered.power ? Json(std::round((now - answered.power_read_at).count())) : Json(nullptr);
}

Json incidents_for(const SiteDaemon& daemon, const Coordinator& coordinator, Instant now) {
    const Site& site = coordinator.site();
    const Ledger& ledger = coordinator.ledger();
    Json list = Json::array();
    for (const Incident& incident : incidents_of(site, coordinator.budgets(), coordinator.faults(), ledger, now)) {
        Json racks = Json::array();
        for (const RackId rack : incident.racks) racks.push_back(site.racks[rack].name);
        Json jobs = Json::array();
        for (const JobId job : incident.jobs) jobs.push_back(ledger.find(job)->job.handle());
        const bool knows_jobs = coordinator.jobs().is_current();
        list.push_back({{"cause", incident.name()},
                        {"critical", is_critical(incident.cause)},
                        {"at", incident.place},
                        {"age_s", std::round(incident.age.count())},
                        {"racks", std::move(racks)},
                        {"faults", incident.faults},
                        {"jobs", knows_jobs ? Json(jobs.size()) : Json(nullptr)},
                        {"job_ids", knows_jobs && daemon.shows_jobs() ? jobs : Json(nullptr)}});
    }
    return list;
}

const char* source_of_capacity(const BudgetTracker& budgets, RackId silent) {
    if (budgets.is_assumed(silent)) return "assumed";
    if (budgets.is_unknown(silent)) return "unknown";
    return budgets.has_reported(silent) ? "last reported" : "configured";
}

Json racks_of(const SiteDaemon& daemon, const Coordinator& coordinator, Instant now) {
    const BudgetTracker& budgets = coordinator.budgets();
    const std::vector<Watts> spare = coordinator.spare(now);
    Json racks = Json::array();
    for (RackId id = 0; id < spare.size(); ++id) {
        const SiteRack& rack = coordinator.site().racks[id];
        const std::string& trouble = budgets.trouble(id);
        const auto& last = budgets.report(id);
        const bool answers = last && trouble.empty();
        const protocol::RackReport report = answers ? *last : protocol::RackReport{};
        const Watts booked = coordinator.ledger().load(id);
        const Queries::Figures answered = budgets.queries().figures(id);
        const auto seen = coordinator.faults().last_report(id, now);
        // Silence is no reason to think that a load has gone.
        const Watts load = std::max({booked, seen ? seen->load : Watts{0}, answered.power.value_or(Watts{0})});
        const Budget& budget = budgets.budgets()[id];
        const Watts reported = std::min({report.capacity, rack.capacity.value_or(no_limit), answered.capacity});
        const Watts capacity = budget.reduced(answers ? reported : budget.capacity, now);
        Watts full = rack.other;
        NodeWatts configured{.idle = rack.other};
        for (const NodeId node : rack.nodes) {
            const NodeWatts& own = coordinator.nameplates().unmeasured(node);
            configured = {.idle = configured.idle + own.idle,
                          .host = configured.host + own.host,
                          .gpus = configured.gpus + own.gpus};
            full += coordinator.nameplates().full(node);
        }
        racks.push_back(
            {{"name", rack.name},
             {"capacity_w", figure(std::optional{capacity})},
             {"load_w", figure(std::optional{load})},
             {"booked_w", figure(std::optional{booked})},
             {"spare_w", figure(std::optional{spare[id]})},
             {"power_w", figure(report.power ? report.power : answered.power)},
             {"power_age_s", report.power && seen ? Json(std::round(seen->age.count())) : age_of_power(answered, now)},
             {"last_report", seen ? Json{{"age_s", std::round(seen->age.count())},
                                         {"load_w", figure(std::optional{seen->load})},
                                         {"outlet_c", figure(seen->outlet)}}
                                  : Json(nullptr)},
             {"idle_w", figure(std::optional{coordinator.site().idle_load(id)})},
             {"full_w", figure(std::optional{full})},
             {"configured_idle_w", figure(std::optional{configured.idle})},
             {"configured_full_w", figure(std::optional{configured.full()})},
             {"controller_idle_w", figure(report.idle)},
             {"flow_lpm", figure(report.flow)},
             {"target_flow_lpm", figure(report.target_flow)},
             {"outlet_c", figure(report.outlet)},
             {"supply_c", figure(report.supply)},
             {"limit_c", figure(report.limit)},
             {"unexplained_w", figure(std::optional{budgets.budgets()[id].unexplained})},
             {"alarms", budgets.alarms(id)},
             {"faults", faults_of(coordinator, id, now)},
             {"capacity_is", answers ? "reported" : source_of_capacity(budgets, id)},
             {"controller", !rack.controller ? "none"
                            : answers        ? report.mode
                                             : "silent"},
             {"trouble", trouble.empty() ? Json(nullptr) : Json(trouble)},
             {"queries_up", queries_up(budgets, id)},
             {"paused", budgets.is_paused(id)},
             {"jobs", coordinator.ledger().jobs_in(id).size()},
             {"nodes", rack.nodes.size()},
             {"fenced_nodes",
              std::ranges::count_if(rack.nodes, [&](NodeId node) { return coordinator.cluster().fenced[node]; })},
             {"coming", coming_starts(daemon, coordinator, id, now)}});
    }
    return racks;
}

/// Lists the budgets that are not racks.
Json shared_budgets(const Coordinator& coordinator, Instant now) {
    const Budgets& budgets = coordinator.budgets().budgets();
    const Site& site = coordinator.site();
    Json list = Json::array();
    for (auto id = static_cast<BudgetId>(site.racks.size()); id < budgets.size(); ++id) {
        const Budget& budget = budgets[id];
        const Watts booked = coordinator.ledger().load(budget);
        const Queries::Figures answered = coordinator.budgets().queries().figures(id);
        const Watts idle = coordinator.ledger().idle_load(budget);
        std::set<std::string> racks;
        for (const NodeId node : budget.nodes) racks.insert(site.racks[site.nodes[node].rack].name);
        list.push_back({{"name", budget.name},
                        {"kind", budget.kind == Budget::Kind::loop ? "loop" : "budget"},
                        {"racks", racks},
                        {"nodes", budget.nodes.size()},
                        {"power_w", figure(answered.power)},
                        {"power_age_s", age_of_power(answered, now)},
                        {"faults", faults_of(coordinator, id, now)},
                        {"queries_up", queries_up(coordinator.budgets(), id)},
                        {"capacity_w", figure(std::optional{budget.capacity_at(now)})},
                        {"booked_w", figure(std::optional{booked})},
                        {"idle_w", figure(std::optional{idle})},
                        {"unexplained_w", figure(std::optional{budget.unexplained})},
                        {"spare_w", figure(std::optional{
                                        std::max(Watts{0}, budget.capacity_at(now) - booked - budget.unexplained)})}});
    }
    return list;
}

Json agents_of(const Coordinator& coordinator, Instant now) {
    const Agents::Health health = coordinator.agents().health(coordinator.cluster(), now);
    Json agents{{"up", health.up}, {"missing", Json::array()}, {"problems", Json::object()}};
    for (const NodeId node : health.missing) agents["missing"].push_back(coordinator.site().nodes[node].name);
    for (const auto& [node, problem] : health.problems)
        agents["problems"][coordinator.site().nodes[node].name] = problem;
    return agents;
}

} // namespace

Json status_of(const SiteDaemon& daemon) {
    const SlurmSync::Health slurm = daemon.engine.slurm_health();
    Json status = daemon.engine.inspect([&](const Coordinator& coordinator, Instant now) {
        Json own{{"racks", racks_of(daemon, coordinator, now)},
                 {"budgets", shared_budgets(coordinator, now)},
                 {"incidents", incidents_for(daemon, coordinator, now)},
                 {"agents", agents_of(coordinator, now)},
                 {"jobs", coordinator.ledger().bookings().size()},
                 {"reductions", reductions_of(coordinator.budgets().budgets(), now)},
                 {"troubles", query_troubles(coordinator.budgets())},
                 {"held_jobs", coordinator.holds().count()}};
        add_caps(own, coordinator, daemon.shows_jobs(), now);
        return own;
    });
    const Tally tally = daemon.engine.tally();
    const auto hooks = daemon.hooks();
    Json troubles = status["troubles"];
    for (const std::string& trouble : {slurm.trouble, slurm.write_trouble, tally.memory_trouble,
                                       daemon.journal.trouble(), daemon.learning.health().trouble})
        if (!trouble.empty()) troubles.push_back(trouble);
    status.update({{"version", PRECOOL_VERSION},
                   {"cluster", daemon.config.site.cluster},
                   {"mode", daemon.config.site.observe ? "observe" : "control"},
                   {"acting", daemon.engine.is_acting()},
                   {"troubles", troubles},
                   {"jobs_ended", tally.events.contains(Event::Kind::ended) ? tally.events.at(Event::Kind::ended) : 0},
                   {"held_s", tally.held_s},
                   {"held_gpu_s", tally.held_gpu_s},
                   {"hook_versions", hooks.versions},
                   {"silent_plugins", hooks.silent}});
    return status;
}

} // namespace precool::daemon

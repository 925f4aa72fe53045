#include "scheduling/incidents.hpp"

#include <algorithm>

namespace precool::scheduling {
namespace {

using Cause = Incident::Cause;

/// A symptom is a fault of a rack, or of a loop or a feed that the rack is on.
struct Symptom {
    Cause cause;
    Fault fault;
    BudgetId budget;
};

/// Gives the worst first and, among equals, that of the widest budget, which explains the others.
std::vector<Symptom> symptoms_of(const Budgets& budgets, const std::set<BudgetId>& ids,
                                 const std::vector<std::vector<Fault>>& faults) {
    std::vector<Symptom> symptoms;
    for (const BudgetId id : ids)
        for (const Fault& fault : faults[id]) symptoms.push_back({cause_of(fault.name), fault, id});
    std::ranges::stable_sort(symptoms, {}, [&](const Symptom& symptom) {
        return std::pair{symptom.cause, -std::ssize(budgets[symptom.budget].nodes)};
    });
    return symptoms;
}

std::string controller_place(const Site& site, RackId rack) {
    const std::string& url = site.controllers[*site.racks[rack].controller].url;
    const auto scheme = url.find("://");
    return "controller " + url.substr(scheme == std::string::npos ? 0 : scheme + 3);
}

/// Names what the rack has in common with others that may have this symptom for the same reason: a failed pump starves
/// a whole loop, and a dead gateway blinds a whole controller.
std::string shared_place(const Site& site, const Budgets& budgets, const std::set<BudgetId>& ids,
                         const Symptom& symptom) {
    const Budget& budget = budgets[symptom.budget];
    if (budget.kind != Budget::Kind::rack || symptom.cause == Cause::leak) return budget.title();
    if (symptom.cause == Cause::alarm || symptom.cause == Cause::needs_service)
        return controller_place(site, symptom.budget);
    const auto loop = std::ranges::find(ids, Budget::Kind::loop, [&](BudgetId id) { return budgets[id].kind; });
    return loop != ids.end() ? budgets[*loop].title() : budget.title();
}

/// When a loop's cooling fails, some of its racks overheat, some run out of caps, and its idle ones do neither.
Cause kin_of(Cause cause) {
    return cause == Cause::overheating || cause == Cause::caps_exhausted ? Cause::cooling_failed : cause;
}

void add_rack(Incident& incident, RackId rack, Cause cause, const std::vector<Symptom>& symptoms) {
    incident.cause = std::min(incident.cause, cause);
    incident.racks.insert(rack);
    for (const Symptom& symptom : symptoms) {
        if (std::ranges::count(incident.faults, symptom.fault.name) == 0) incident.faults.push_back(symptom.fault.name);
        // An incident that gets worse keeps its age, so that its new alert need not wait.
        if (symptom.cause == cause || is_critical(symptom.cause))
            incident.age = std::max(incident.age, symptom.fault.age);
    }
}

void add_jobs(Incident& incident, const Site& site, const Budgets& budgets, const Ledger& ledger, RackId rack,
              BudgetId budget) {
    for (const NodeId node : site.racks[rack].nodes)
        if (std::ranges::count(budgets.of(node), budget) > 0)
            for (const Tenant& tenant : ledger.tenants(node))
                if (tenant.booking->may_be_suspended()) incident.jobs.insert(tenant.job().id);
}

} // namespace

Cause cause_of(std::string_view fault) {
    static const std::map<std::string_view, Cause> known{{Fault::leak, Cause::leak},
                                                         {Fault::caps_exhausted, Cause::caps_exhausted},
                                                         {Fault::over_temperature, Cause::overheating},
                                                         {"low-flow", Cause::cooling_failed},
                                                         {"valve-stuck", Cause::cooling_failed},
                                                         {"pump-stopped", Cause::cooling_failed},
                                                         {"output-failed", Cause::cooling_failed},
                                                         {"supply-not-following", Cause::cooling_failed},
                                                         {Fault::controller_silent, Cause::controller_silent},
                                                         {Fault::capped, Cause::capped},
                                                         {Fault::over_capacity, Cause::over_capacity},
                                                         {"drift", Cause::needs_service},
                                                         {"disabled", Cause::needs_service},
                                                         {"state-not-saved", Cause::needs_service},
                                                         {"steering-ignored", Cause::needs_service},
                                                         {"scheduler-silent", Cause::needs_service}};
    if (fault.starts_with("mismatch-")) return Cause::needs_service;
    const auto found = known.find(fault);
    return found != known.end() ? found->second : Cause::alarm;
}

std::vector<Incident> incidents_of(const Site& site, const BudgetTracker& tracker, const FaultTracker& faults,
                                   const Ledger& ledger, Instant now) {
    const Budgets& budgets = tracker.budgets();
    std::vector<std::vector<Fault>> faults_by_budget;
    faults_by_budget.reserve(budgets.size());
    for (BudgetId id = 0; id < budgets.size(); ++id) faults_by_budget.push_back(faults.of(id, now));

    std::map<std::pair<std::string, Cause>, Incident> groups;
    for (RackId rack = 0; rack < site.racks.size(); ++rack) {
        std::set<BudgetId> ids{rack};
        for (const NodeId node : site.racks[rack].nodes) ids.insert(budgets.of(node).begin(), budgets.of(node).end());
        std::vector<Symptom> symptoms = symptoms_of(budgets, ids, faults_by_budget);

        if (const auto silence = std::ranges::find(symptoms, Cause::controller_silent, &Symptom::cause);
            silence != symptoms.end()) {
            Incident& incident = groups[{controller_place(site, rack), Cause::controller_silent}];
            incident.place = controller_place(site, rack);
            add_rack(incident, rack, tracker.is_unknown(rack) ? Cause::never_reported : silence->cause, {*silence});
            add_jobs(incident, site, budgets, ledger, rack, rack);
            symptoms.erase(silence);
            // What its last report raised still stands, but its warnings can wait until it answers.
            if (!symptoms.empty() && !is_critical(symptoms.front().cause)) continue;
        }
        if (symptoms.empty()) continue;

        const Symptom& worst = symptoms.front();
        const std::string shared = shared_place(site, budgets, ids, worst);
        Incident& incident = groups[{shared, kin_of(worst.cause)}];
        incident.place = incident.racks.empty() ? budgets[worst.budget].title() : shared;
        add_rack(incident, rack, worst.cause, symptoms);
        add_jobs(incident, site, budgets, ledger, rack, worst.budget);
    }

    std::vector<Incident> incidents;
    for (auto& [key, incident] : groups) {
        std::ranges::stable_sort(incident.faults, {}, cause_of);
        incidents.push_back(std::move(incident));
    }
    std::ranges::stable_sort(incidents, {}, [](const Incident& it) { return std::pair{it.cause, -it.age}; });
    return incidents;
}

} // namespace precool::scheduling

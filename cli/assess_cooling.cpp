#include "adapters/settings/cooling_config.hpp"
#include "adapters/settings/plant_config.hpp"
#include "adapters/settings/service_config.hpp"
#include "assess.hpp"
#include "budget/budgets.hpp"
#include "sim/replay/coolers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace precool::cli {
namespace {

using Causes = std::map<std::string, std::vector<std::string>>;

std::optional<RackId> rack_named(const Site& site, const std::string& name) {
    const auto found = std::ranges::find(site.racks, name, &SiteRack::name);
    return found != site.racks.end() ? std::optional{static_cast<RackId>(found - site.racks.begin())} : std::nullopt;
}

/// Gives the reason why the replay has no model of this cooler, if there is one.
std::string obstacle_of(const cooling::RackSettings& rack, const Site& site) {
    if (!rack.cools.empty()) return "it serves several racks";
    if (!rack_named(site, rack.name)) return "precool.toml has no rack of that name";
    if (rack.kind == cooling::Kind::air) return "it moves no water";
    if (rack.read_only) return "it is read-only";
    return rack.supply_range ? "it sets only a supply temperature" : "";
}

/// Every loop bounds its racks, whether or not their coolers are simulated.
void add_loop_budget(Site& site, const cooling::LoopSettings& loop, const cooling::Settings& settings) {
    SiteFeed feed{.name = loop.name, .capacity = loop.capacity.value_or(no_limit)};
    for (const std::size_t index : loop.racks) {
        const cooling::RackSettings& rack = settings.racks[index];
        for (const std::string& name : rack.served())
            if (const auto id = rack_named(site, name))
                feed.nodes.insert(feed.nodes.end(), site.racks[*id].nodes.begin(), site.racks[*id].nodes.end());
    }
    std::ranges::sort(feed.nodes);
    if (loop.capacity && !feed.nodes.empty()) site.feeds.push_back(std::move(feed));
}

void read_coolers(replay::Study& study, const std::string& file, Causes& passed_over) {
    const config::Table root = config::Table::load(file);
    const cooling::Settings settings = controller::read_cooling_settings(root);
    std::vector<std::optional<std::size_t>> places;
    for (const config::Table& table : root.tables("rack")) {
        cooling::RackSettings rack = settings.racks[places.size()];
        places.emplace_back();
        table.ignore("points");
        if (std::ranges::count(study.cooling.racks, rack.name, &cooling::RackSettings::name) > 0)
            table.fail("name", fmt::format("an earlier --cooling file also has rack {}; give it once", rack.name));
        const auto id = rack_named(study.site, rack.name);
        if (id) rack.idle = study.site.idle_load(*id);
        if (id && rack.rating)
            study.site.racks[*id].capacity = std::min(*rack.rating, study.site.racks[*id].capacity.value_or(no_limit));
        rack.own_loop.reset();
        auto plant =
            table.has("plant") ? controller::read_plant(table.table("plant"), rack) : replay::plant_true_to(rack);
        std::string obstacle = obstacle_of(rack, study.site);
        if (obstacle.empty() && !plant) obstacle = "no simulated coil bears out its curve; give it a plant table";
        if (!obstacle.empty()) {
            passed_over[obstacle].push_back(rack.name);
            continue;
        }
        plant->power_meter = true;
        places.back() = study.plants.size();
        study.plants.push_back(*plant);
        study.cooling.racks.push_back(std::move(rack));
    }
    for (cooling::LoopSettings loop : settings.loops) {
        add_loop_budget(study.site, loop, settings);
        loop.supply.reset();
        for (const std::size_t index : std::exchange(loop.racks, {}))
            if (places[index]) loop.racks.push_back(*places[index]);
        if (!loop.racks.empty()) study.cooling.loops.push_back(std::move(loop));
    }
    for (const config::Table& loop : root.tables("loop"))
        for (const char* key : {"points", "plant"}) loop.ignore(key);
    controller::ignore_service_keys(root);
    root.ignore("workstation");
    root.refuse_unknown_keys();
}

/// The replay wants the racks with a cooler first, in the coolers' order, and one simulated controller serves them all.
void connect_racks(replay::Study& study) {
    Site& site = study.site;
    std::vector<SiteRack> racks;
    racks.reserve(site.racks.size());
    for (const cooling::RackSettings& cooler : study.cooling.racks)
        racks.push_back(std::exchange(site.racks[*rack_named(site, cooler.name)], {}));
    std::ranges::copy_if(site.racks, std::back_inserter(racks), [](const SiteRack& it) { return !it.name.empty(); });
    site.racks = std::move(racks);
    site.controllers.assign(study.plants.empty() ? 0 : 1, {.url = "simulated"});
    for (RackId id = 0; id < site.racks.size(); ++id) {
        SiteRack& rack = site.racks[id];
        for (const NodeId node : rack.nodes) site.nodes[node].rack = id;
        rack.queries = {};
        rack.controller.reset();
        if (id >= study.plants.size()) continue;
        rack.controller = 0;
        site.controllers.front().racks.push_back(id);
    }
    for (SiteFeed& feed : site.feeds) feed.queries = {};
    site.observe = false;
}

replay::Bound bound_of(const Site& site, std::string title, std::vector<NodeId> nodes, Watts other, Watts capacity) {
    other += site.other_load_within(nodes);
    for (const NodeId node : nodes) other += site.nodes[node].idle;
    return {.title = std::move(title), .nodes = std::move(nodes), .idle = other, .capacity = capacity};
}

void list_bounds(Subject& subject, std::size_t budgets) {
    replay::Study& study = subject.study;
    Site& site = study.site;
    std::vector<NodeId> all(site.nodes.size());
    std::iota(all.begin(), all.end(), 0);
    study.bounds = {bound_of(site, "the site", all, {}, no_limit)};
    for (RackId id = 0; id < site.racks.size(); ++id) {
        SiteRack& rack = site.racks[id];
        Watts capacity = rack.capacity.value_or(no_limit);
        if (id < study.plants.size())
            capacity = std::min(capacity, replay::carried_by(study.plants[id], study.cooling.racks[id]));
        if (capacity < no_limit) {
            study.bounds.push_back(bound_of(site, "rack " + rack.name, rack.nodes, {}, capacity));
        } else {
            subject.unbounded_racks.push_back(rack.name);
            rack.capacity = Watts{5e6};
        }
    }
    for (std::size_t index = 0; index < site.feeds.size(); ++index) {
        const SiteFeed& feed = site.feeds[index];
        study.bounds.push_back(
            bound_of(site, (index < budgets ? "budget " : "loop ") + feed.name, feed.nodes, feed.other, feed.capacity));
    }
}

} // namespace

void gather_cooling(Subject& subject, const std::vector<std::string>& files) {
    replay::Study& study = subject.study;
    const std::size_t budgets = study.site.feeds.size();
    Causes passed_over;
    for (const std::string& file : files) read_coolers(study, file, passed_over);
    connect_racks(study);
    list_bounds(subject, budgets);
    if (study.bounds.size() == 1)
        throw std::runtime_error{"nothing tells what any rack can carry; give each [[rack]] in precool.toml its "
                                 "capacity_w, or add --cooling controller.toml"};
    for (const replay::Bound& bound : study.bounds)
        if (bound.capacity > Watts{0} && bound.capacity < bound.idle)
            throw std::runtime_error{fmt::format("{} can carry {:.0f} W, but draws {:.0f} W when idle; give capacity_w "
                                                 "in watts, or correct its nodes' idle watts",
                                                 bound.title, bound.capacity.value, bound.idle.value)};
    for (const auto& [cause, names] : passed_over)
        subject.assumptions.push_back(
            fmt::format("The cooler is not simulated for {}, because {}.", some_of(names), cause));
    if (!subject.unbounded_racks.empty())
        subject.assumptions.push_back(
            fmt::format("No capacity is known for the racks {}, so they are taken to carry any load.",
                        some_of(subject.unbounded_racks)));
}

} // namespace precool::cli

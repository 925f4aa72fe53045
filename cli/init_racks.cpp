// Which nodes share a rack, from whatever the site has written down.

#include "adapters/history/sheet.hpp"
#include "core/text.hpp"
#include "init.hpp"
#include "io/hostlist/expand.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <set>

namespace precool::cli {
namespace {

using slurm::NodeSummary;

/// "Row A / 01" becomes Row-A-01.
std::string plain_name(std::string_view label) {
    std::string name;
    for (const char c : label) {
        if (std::isalnum(static_cast<unsigned char>(c)) != 0 || (!name.empty() && (c == '_' || c == '.')))
            name += c;
        else if (!name.empty() && name.back() != '-')
            name += '-';
    }
    if (name.ends_with('-')) name.pop_back();
    return name;
}

/// Gathers nodes into racks. Names match in any letter case.
class Grouping {
  public:
    explicit Grouping(Nodes nodes) {
        for (const auto& node : nodes) nodes_.emplace(lower(node.name), &node);
    }

    /// Also by its full domain name.
    [[nodiscard]] const NodeSummary* find(std::string_view name) const {
        auto found = nodes_.find(lower(name));
        if (found == nodes_.end()) found = nodes_.find(lower(name.substr(0, name.find('.'))));
        return found != nodes_.end() ? found->second : nullptr;
    }

    /// Gives the node's rack, which is an earlier one if it was placed before.
    DraftRack& place(const NodeSummary& node, const std::string& rack) {
        if (const auto earlier = rack_of_.find(&node); earlier != rack_of_.end()) return racks_[earlier->second];
        const auto [entry, is_new] = index_.try_emplace(lower(rack), racks_.size());
        if (is_new) racks_.push_back({.name = rack});
        rack_of_[&node] = entry->second;
        racks_[entry->second].nodes.push_back(&node);
        return racks_[entry->second];
    }

    RackMap finish(std::string source) && {
        for (DraftRack& rack : racks_) std::ranges::sort(rack.nodes); // into Slurm's order
        return {.source = std::move(source), .racks = std::move(racks_)};
    }

  private:
    std::map<std::string, const NodeSummary*> nodes_;
    std::map<std::string, std::size_t> index_;
    std::map<const NodeSummary*, std::size_t> rack_of_;
    std::vector<DraftRack> racks_;
};

history::Sheet::Column rack_column(const history::Sheet& sheet) {
    return sheet.column({"rack", "rackname", "rackid", "cabinet"});
}

history::Sheet::Column node_column(const history::Sheet& sheet) {
    return sheet.column({"nodes", "node", "nodename", "nodelist", "hostname", "host", "hosts", "device", "name"});
}

constexpr history::Sheet::Kind inventory{
    .is_header = [](const history::Sheet& sheet) { return rack_column(sheet) && node_column(sheet); },
    .lack = "found no header; give one column the title rack, and another the title nodes"};

/// The row's site and room. Only in an export that has a site does "Location" mean a room and not a slot.
std::string place_of(const history::Sheet& sheet) {
    const auto site = sheet.column({"site", "building"});
    const auto room = site ? sheet.column({"location", "hall", "room"}) : sheet.column({"hall", "room"});
    return plain_name(fmt::format("{} {}", sheet.text(site), sheet.text(room)));
}

/// The labels, in lower case, that racks in several places have.
std::set<std::string> reused_labels(history::Sheet&& sheet, const Grouping& grouping) {
    std::map<std::string, std::string> places;
    std::set<std::string> reused;
    while (sheet.next_row()) {
        const auto names = expand_hosts(std::string{sheet.text(node_column(sheet))});
        const std::string place = lower(place_of(sheet));
        const auto is_known = [&](const std::string& name) { return grouping.find(name) != nullptr; };
        if (place.empty() || !names || std::ranges::none_of(*names, is_known)) continue;
        const std::string label = lower(sheet.text(rack_column(sheet)));
        if (!label.empty() && places.try_emplace(label, place).first->second != place) reused.insert(label);
    }
    return reused;
}

void take_controller(const history::Sheet& sheet, std::string_view controller, DraftRack& rack) {
    if (controller.empty()) return;
    if (!rack.controller.empty() && rack.controller != controller)
        sheet.fail(fmt::format("rack {} already has the controller {}; keep one", rack.name, rack.controller));
    rack.controller = controller;
}

/// The value of KEY=VALUE on a line of scontrol's output.
std::string value_of(std::string_view line, std::string_view key) {
    for (const auto word : split(line, ' '))
        if (word.starts_with(key)) return std::string{word.substr(key.size())};
    return "";
}

bool names_a_rack(const std::string& feature, const std::string& prefix) {
    if (!prefix.empty()) return feature.starts_with(prefix);
    const bool is_numbered = feature.size() > 1 && feature.find_first_not_of("0123456789", 1) == std::string::npos;
    return (feature.starts_with("rack") && feature != "rack") || (feature.starts_with('r') && is_numbered);
}

} // namespace

RackMap racks_from_inventory(const std::filesystem::path& file, Nodes nodes) {
    const std::string text = history::Sheet::read_file(file);
    history::Sheet sheet{text, file, inventory};
    const auto racks = rack_column(sheet);
    const auto hosts = node_column(sheet);
    const auto controllers = sheet.column({"controller", "controllerurl"});
    Grouping grouping{nodes};
    const auto reused = reused_labels({text, file, inventory}, grouping);
    std::map<std::string, std::string> labels;
    std::size_t strangers = 0;
    std::string first_stranger;
    while (sheet.next_row()) {
        const std::string list{sheet.text(hosts)};
        if (list.empty()) continue;
        if (!sheet.text(sheet.header().size()).empty())
            sheet.fail("more cells than the header has; put quotes around a list of nodes");
        const auto names = expand_hosts(list);
        if (!names) sheet.fail(hosts, "is not a list of nodes; write it as Slurm does, such as gpu[01-08]");
        const std::string label = lower(sheet.text(racks));
        if (reused.contains(label) && place_of(sheet).empty())
            sheet.fail(racks, "is the name of racks in several places; fill in this row's site and room");
        const std::string name = (reused.contains(label) ? place_of(sheet) + "-" : "") + plain_name(sheet.text(racks));
        for (const auto& host : *names) {
            const NodeSummary* node = grouping.find(host);
            if (node == nullptr) {
                if (strangers++ == 0) first_stranger = host;
                continue;
            }
            if (!is_plain_name(name))
                sheet.fail(fmt::format("{} has no rack with a short name of letters or digits; fill in the "
                                       "cell, also where cells were merged",
                                       host));
            if (const auto& other = labels.try_emplace(lower(name), label).first->second; other != label)
                sheet.fail(
                    fmt::format(R"("{}" and "{}" would both be named {}; spell one rack one way)", other, label, name));
            DraftRack& rack = grouping.place(*node, name);
            if (lower(rack.name) != lower(name))
                sheet.fail(fmt::format("{} is already in rack {}; list it in one rack only", host, rack.name));
            take_controller(sheet, sheet.value(controllers), rack);
        }
    }
    RackMap map = std::move(grouping).finish("the inventory");
    if (!reused.empty())
        map.notes.push_back(fmt::format("Racks in different places share names such as {}, so the draft puts the "
                                        "place before each.",
                                        *reused.begin()));
    if (strangers > 0)
        map.notes.push_back(fmt::format("Slurm has no node for {} of the inventory's names, such as {}. Count what "
                                        "switches and the like draw in other_w.",
                                        strangers, first_stranger));
    return map;
}

RackMap racks_from_topology(std::string_view topology, Nodes nodes) {
    Grouping grouping{nodes};
    for (const auto line : split(topology, '\n')) {
        const std::string name = plain_name(value_of(line, "SwitchName=") + value_of(line, "BlockName="));
        if (name.empty() || !value_of(line, "Switches=").empty()) continue;
        for (const auto& host : expand_hosts(value_of(line, "Nodes=")).value_or(std::vector<std::string>{}))
            if (const NodeSummary* node = grouping.find(host)) grouping.place(*node, name);
    }
    RackMap map = std::move(grouping).finish("Slurm's topology");
    map.notes.emplace_back("The topology describes the network: check that each leaf switch is one rack.");
    return map;
}

RackMap racks_from_features(std::string_view prefix, Nodes nodes) {
    Grouping grouping{nodes};
    for (const auto& node : nodes) {
        for (const auto feature : split(node.features, ',')) {
            if (!names_a_rack(lower(feature), lower(prefix))) continue;
            const std::string name = plain_name(feature);
            if (const DraftRack& rack = grouping.place(node, name); lower(rack.name) != lower(name))
                throw std::runtime_error{fmt::format("{} has both {} and {}; say which features name racks with "
                                                     "--rack-feature PREFIX, or give --inventory",
                                                     node.name, rack.name, name)};
        }
    }
    return std::move(grouping).finish("node features");
}

bool may_be_server_model(std::string_view feature) {
    return feature.size() > 3 && feature.find_first_not_of("0123456789", 1) == std::string_view::npos;
}

RackMap racks_by_kind(Nodes nodes) {
    Grouping grouping{nodes};
    for (const auto& node : nodes) grouping.place(node, has_gpus(node) ? "r1" : "cpu");
    RackMap map = std::move(grouping).finish("the list of nodes");
    map.notes.emplace_back("Nothing in Slurm names racks, so any GPU nodes are in r1, and any others in cpu. Split "
                           "them, or give --inventory.");
    return map;
}

NodeWatts watts_of(const DraftRack& rack) {
    NodeWatts sum;
    for (const auto* node : rack.nodes) {
        const NodeWatts watts =
            Boards{}.node_watts(node->gres, has_gpus(*node) ? StatedWatts{} : StatedWatts{.host = cpu_node_host});
        sum = {.idle = sum.idle + watts.idle, .host = sum.host + watts.host, .gpus = sum.gpus + watts.gpus};
    }
    return sum;
}

} // namespace precool::cli

#pragma once

#include "cluster/boards.hpp"
#include "core/units.hpp"

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

/// What the administrator says of the racks, and how precool is to treat them.
namespace precool {

using NodeId = std::uint32_t;       ///< This is an index into Site::nodes.
using RackId = std::uint32_t;       ///< This is an index into Site::racks.
using ControllerId = std::uint32_t; ///< This is an index into Site::controllers.

struct SiteNode {
    std::string name;
    RackId rack = 0;
    Watts idle;
    Watts host; ///< CPUs, fans and supplies add this much at full load.
    /// With this, `estimates::Nameplates` keeps the node's watts up to date. Without it they are fixed.
    std::optional<StatedWatts> stated;
    double gpu_scale = 1; ///< Its GPUs can draw this many times what `Site::boards` says.
    Watts excess;         ///< Nodes like this one have been measured to draw this much beyond all the above.
    Watts idle_shift;     ///< Measurements have moved `idle` by this much.
    bool is_host_measured = false;
};

/// Each of these is PromQL that gives one number in watts, or is empty.
struct SiteQueries {
    std::string power;
    std::string capacity;
};

struct SiteRack {
    std::string name;
    std::vector<NodeId> nodes;
    Watts other;
    std::optional<ControllerId> controller;
    std::optional<Watts> capacity;          ///< This bounds whatever a controller reports.
    std::optional<Watts> fallback_capacity; ///< This bounds the last report once the controller has long been silent.
    SiteQueries queries;
};

/// A feed is a [[budget]]: any nodes that share a bound, such as those of a PDU, a busway or the whole site.
struct SiteFeed {
    std::string name;
    std::vector<NodeId> nodes;
    Watts capacity;
    Watts other; ///< This comes on top of the `other` of each rack that lies wholly within it.
    SiteQueries queries;
};

struct PrometheusSettings {
    Seconds every{2};
    Seconds max_age{150}; ///< Prometheus scrapes once a minute unless told otherwise.
};

/// One poll reaches these racks. A controller that has a token for each rack is therefore listed once for each.
struct SiteController {
    std::string url;
    std::vector<RackId> racks;
};

/// These follow from slurm.conf.
struct SlurmSettings {
    bool has_backup = false; ///< Another daemon stands beside another slurmctld.
    bool preempts_by_qos = false;
    bool may_hold_batch_in_slurmctld = true;
    bool features_are_fixed = false; ///< Under a node_features plugin, a feature of ours could never come off again.
    bool reads_node_power = true;    ///< Slurm's energy plugin, if there is one, reads whole nodes.
    Seconds backfill_every{30};
    Seconds backfill_window{86'400};
    /// These are the cool_* features that slurm.conf itself gives to each node, which must outlast precool.
    std::unordered_map<std::string, std::string> declared_features;
};

struct PlacementSettings {
    bool features = true;
    bool weights = true;
    bool fence = true;
    bool admission = true;
    std::vector<int> feature_steps_kw{10, 20, 30, 40, 50, 60, 70, 80, 90, 100};
    Seconds patience{30};
    Seconds keep_capacity{300};
    bool run_oversize = true;
};

struct LeadSettings {
    bool forecast = true;
    bool bridge = true;
    bool credit_warm_up = true;
    LitresPerMinute standby_budget{20};
};

struct CapSettings {
    bool protect = true;
    bool ramp = true;
    double least_speed = 1; ///< Below 1, placement may fill a budget with jobs that are capped down to this speed.
    Seconds keep{900};
    std::map<std::string, int>
        qos_priority; ///< Jobs of a lower priority are capped first. The QOS outranks the partition.
    std::map<std::string, int> partition_priority;
    std::vector<std::string> floor_command;
};

struct Site {
    std::string cluster = "cluster";
    std::vector<SiteNode> nodes;
    std::vector<SiteRack> racks;
    std::vector<SiteFeed> feeds;
    std::vector<SiteController> controllers;
    std::unordered_map<std::string, NodeId> node_ids;
    Boards boards;

    bool observe = false;
    Seconds max_hold{120};
    Watts min_hold{200}; ///< A job that adds less than this to a rack does not wait for it.
    Seconds poll{1};
    SlurmSettings slurm;
    PlacementSettings placement;
    LeadSettings lead;
    CapSettings caps;
    PrometheusSettings prometheus;

    NodeId add_node(SiteNode node) {
        const auto id = static_cast<NodeId>(nodes.size());
        racks.at(node.rack).nodes.push_back(id);
        node_ids.emplace(node.name, id);
        nodes.push_back(std::move(node));
        return id;
    }

    /// Gives the rack a controller of its own.
    void add_controller(RackId rack, std::string url) {
        racks.at(rack).controller = static_cast<ControllerId>(controllers.size());
        controllers.push_back({.url = std::move(url), .racks = {rack}});
    }

    [[nodiscard]] Watts idle_load(RackId rack) const {
        Watts sum = racks[rack].other;
        for (const NodeId node : racks[rack].nodes) sum += nodes[node].idle;
        return sum;
    }

    /// Gives the other load of each rack that lies wholly among these nodes, since their budget must carry that too.
    [[nodiscard]] Watts other_load_within(const std::vector<NodeId>& some) const {
        std::unordered_map<RackId, std::size_t> counts;
        Watts sum;
        for (const NodeId node : some)
            if (const RackId rack = nodes[node].rack; ++counts[rack] == racks[rack].nodes.size())
                sum += racks[rack].other;
        return sum;
    }
};

} // namespace precool

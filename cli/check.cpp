#include "check.hpp"

#include "adapters/slurm/reader.hpp"
#include "client/call.hpp"
#include "client/settings.hpp"
#include "cluster/constraint.hpp"
#include "commands.hpp"
#include "core/text.hpp"
#include "io/hostlist/fold.hpp"
#include "scontrol.hpp"
#include "services/daemon/controller_calls.hpp"
#include "services/daemon/prometheus_calls.hpp"
#include "services/daemon/slurm_settings.hpp"
#include "words.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <filesystem>
#include <future>
#include <set>

namespace precool::cli {
namespace {

using namespace scheduling;

void check_nodes(const config::SiteConfig& config, const client::SlurmConf& slurm_conf, Findings& findings) {
    const Site& site = config.site;
    slurm::initialise(slurm_conf.file());
    slurm::Reader reader{site};
    try {
        reader.refresh_cluster();
    } catch (const std::runtime_error& error) {
        return findings.bad(error.what(), "start slurmctld, or correct slurm_conf; `scontrol ping` must work here");
    }
    const int before = findings.problems();
    std::vector<std::string> unknown;
    std::map<std::string, std::vector<std::string>> unpriced;
    for (NodeId id = 0; id < site.nodes.size(); ++id) {
        const NodeState& node = reader.cluster().nodes[id];
        if (!node.known) unknown.push_back(site.nodes[id].name);
        for (const Gres& gres : node.gres)
            if (gres.kind == Gres::Kind::gpu && !site.boards.knows(gres.type) &&
                site.nodes[id].stated->server == nullptr)
                unpriced[gres.type].push_back(site.nodes[id].name);
    }
    std::vector<std::string> unmapped;
    for (const auto& node : reader.unmapped_nodes())
        if (count_of(node.gres) > 0) unmapped.push_back(node.name);

    if (!unknown.empty())
        findings.bad("Slurm has no nodes " + fold_hosts(unknown),
                     slurm_conf.get("suspendprogram").empty()
                         ? "correct their rack's `nodes`"
                         : "correct their rack's `nodes`; or, if they are cloud nodes that are powered down, add "
                           "`cloud` to PrivateData, without which Slurm hides them and no fence covers them");
    if (!unmapped.empty())
        findings.bad("GPU nodes in no rack: " + fold_hosts(unmapped),
                     "add them to a [[rack]]; one with no controller takes a fixed capacity_w");
    for (const auto& [type, nodes] : unpriced)
        findings.bad(fmt::format("the GPUs of {} are of {}, so {:.0f} W is assumed", fold_hosts(nodes),
                                 type.empty() ? "no type" : "the unknown type " + type,
                                 site.boards.watts_of(type).value),
                     fmt::format("add [gpu.\"{}\"] with watts = the most that one of them adds",
                                 type.empty() ? "default" : type));
    if (findings.problems() == before) Findings::good("Slurm knows every node, and every GPU has its watts");
}

std::string fix_for(const http::Reply& reply) {
    if (reply.status == 401 || reply.status == 403)
        return "its token is refused: make token_file here the same as the controller's";
    if (reply.ok()) return "give the rack the same name here and in controller.toml";
    return "start the controller, or correct its URL and ca_file";
}

void check_controllers(const config::SiteConfig& config, Findings& findings) {
    std::vector<std::promise<http::Reply>> replies(config.controllers.size());
    http::Client client;
    for (ControllerId i = 0; i < replies.size(); ++i)
        client.send(daemon::http_call(config, Poll{.controller = i, .passive = true}),
                    [&replies, i](http::Reply reply) { replies[i].set_value(std::move(reply)); });

    const int before = findings.problems();
    for (std::size_t i = 0; i < replies.size(); ++i) {
        const config::Controller& controller = config.controllers[i];
        const http::Reply reply = replies[i].get_future().get();
        const Polled polled = daemon::input_for(Poll{}, reply);
        for (const RackId rack : config.site.controllers[i].racks) {
            const auto& [racks, loops, nonsense] = polled.reports;
            const auto report = std::ranges::find(racks, config.site.racks[rack].name, &protocol::RackReport::name);
            const auto aside = std::ranges::find(nonsense, config.site.racks[rack].name, &protocol::Nonsense::name);
            const std::string trouble = !polled.error.empty()     ? polled.error
                                        : aside != nonsense.end() ? aside->why
                                                                  : "it has no rack of this name";
            const std::string where = fmt::format("rack {} at {}", config.site.racks[rack].name, controller.url);
            if (report == racks.end())
                findings.bad(fmt::format("{}: {}", where, trouble), fix_for(reply));
            else if (!report->alarms.empty())
                findings.bad(fmt::format("{} has alarms: {}", where, fmt::join(report->alarms, ", ")),
                             "see the controller's log");
            else if (report->capacity <= config.site.idle_load(rack))
                findings.bad(where + " cannot cool more than its idle draw",
                             "check its supply temperature, curve and node_idle_w");
            else if (report->mode == "observe")
                Findings::note(where + " only observes");
        }
    }
    if (findings.problems() == before && !replies.empty())
        Findings::good("every rack's controller answers and takes its token");
}

/// The file alone says too little of what nodes draw, so the daemon judges whether a reading could be true.
void check_queries(const config::SiteConfig& config, Findings& findings) {
    const Site& site = config.site;
    const std::vector<Query> queries = queries_of(site);
    std::vector<std::promise<Queried>> answers(queries.size());
    http::Client client;
    for (std::size_t i = 0; i < queries.size(); ++i)
        daemon::ask_prometheus(client, config, queries[i],
                               [&answers, i](Queried answer) { answers[i].set_value(std::move(answer)); });

    const int before = findings.problems();
    for (std::promise<Queried>& promise : answers) {
        const Queried answer = promise.get_future().get();
        const auto& [id, kind, text] = answer.query;
        const std::string title = title_of(site, answer.query);
        const std::size_t nodes =
            id < site.racks.size() ? site.racks[id].nodes.size() : site.feeds[id - site.racks.size()].nodes.size();
        // Even the controller of a node that is switched off draws this much.
        const Watts least = Watts{10} * static_cast<double>(nodes);
        if (const std::string fault = fault_of(site, answer, no_limit); !fault.empty())
            findings.bad(fmt::format("{} gives no figure: {}", title, fault),
                         fmt::format("try {} at {}; it must give one fresh number", text, config.prometheus.url));
        else if (answer.watts < least && (kind == Query::Kind::power || answer.watts > Watts{0}))
            findings.bad(fmt::format("{} gives {:g} W for {}", title, answer.watts.value, counted(nodes, "node")),
                         "it must give watts; multiply kilowatts by 1000");
    }
    if (findings.problems() == before && !queries.empty()) Findings::good("Prometheus answers every query");
}

/// This is a rack or a budget, as far as the file tells.
struct Stated {
    std::string title;
    std::set<NodeId> nodes;
    Watts other;
    std::optional<Watts> capacity;
    std::string meter;
};

std::vector<Stated> stated_budgets(const Site& site) {
    std::vector<Stated> all;
    const auto add = [&](const std::string& kind, const auto& it, Watts own_other) {
        all.push_back({.title = kind + it.name,
                       .nodes = {it.nodes.begin(), it.nodes.end()},
                       .other = own_other + site.other_load_within(it.nodes),
                       .capacity = it.capacity,
                       .meter = it.queries.power});
    };
    for (const SiteRack& rack : site.racks) add("rack ", rack, Watts{0});
    for (const SiteFeed& feed : site.feeds) add("budget ", feed, feed.other);
    return all;
}

/// A range repeats its mistake for each of its racks, and that is told once.
std::string first_of(const std::vector<std::string>& titles) {
    return titles.size() == 1 ? titles.front() : fmt::format("{} (and {} more)", titles.front(), titles.size() - 1);
}

void check_capacities(const Site& site, Findings& findings) {
    std::map<std::pair<Watts, Watts>, std::vector<std::string>> too_small;
    for (const Stated& budget : stated_budgets(site)) {
        Watts idle = budget.other;
        for (const NodeId node : budget.nodes) idle += site.nodes[node].idle;
        if (budget.capacity == Watts{0})
            Findings::note(budget.title + " has a capacity of 0, so it takes no job");
        else if (budget.capacity && *budget.capacity <= idle)
            too_small[{*budget.capacity, idle}].push_back(budget.title);
    }
    for (const auto& [watts, titles] : too_small)
        findings.bad(fmt::format("{} cannot carry more than its idle draw of {:.0f} W, with capacity_w = {:.0f}",
                                 first_of(titles), watts.second.value, watts.first.value),
                     "give capacity_w in watts, or correct node_idle_w");
}

void check_meters(const Site& site, Findings& findings) {
    const std::vector<Stated> budgets = stated_budgets(site);
    std::map<std::string_view, const Stated*> first_readers;
    std::map<std::string, std::vector<std::string>> later_readers;
    for (const Stated& budget : budgets) {
        if (budget.meter.empty()) continue;
        const Stated& first = *first_readers.try_emplace(trim(budget.meter), &budget).first->second;
        if (first.nodes != budget.nodes) later_readers[first.title].push_back(budget.title);
    }
    for (const auto& [first, titles] : later_readers)
        findings.bad(fmt::format("{} has the power_query of {}, but other nodes", first_of(titles), first),
                     "give each its own meter, or give this one to a [[budget]] of all their nodes");
}

void check_floor_command(const std::vector<std::string>& command, Findings& findings) {
    if (command.empty()) return;
    const std::string& program = command.front();
    if (std::error_code hidden;
        !std::filesystem::is_regular_file(program, hidden) || access(program.c_str(), X_OK) != 0)
        findings.bad(fmt::format("floor_command {} cannot be run, so nothing acts when caps are not enough", program),
                     "correct the path under [caps], or make the program executable");
}

void check_priorities(const CapSettings& caps, const client::SlurmConf& slurm, Findings& findings) {
    const auto report_unknown = [&](const char* key, const auto& priorities, const std::optional<std::string>& listing,
                                    const char* before, char after) {
        for (const auto& [name, priority] : priorities)
            if (listing && ("\n" + *listing).find(fmt::format("\n{}={}{}", before, name, after)) == std::string::npos)
                findings.bad(
                    fmt::format("{} names {}, which Slurm does not have, so no job gets that priority", key, name),
                    "correct the name under [caps]");
    };
    if (!caps.partition_priority.empty())
        report_unknown("partition_priority", caps.partition_priority,
                       scontrol_show("partitions", slurm.file(), "--all"), "PartitionName", '\n');
    if (!caps.qos_priority.empty())
        report_unknown("qos_priority", caps.qos_priority, scontrol_show("assoc_mgr", slurm.file(), "flags=qos"), "QOS",
                       '(');
}

/// Says whether MUNGE works on this host.
bool check_munge(const client::SlurmConf& slurm, Findings& findings) {
    try {
        client::unseal(client::seal("check", slurm.munge_socket()), slurm.munge_socket());
    } catch (const std::runtime_error& error) {
        if (slurm.uses_munge())
            findings.bad(error.what(), "start munged");
        else
            findings.bad(fmt::format("with AuthType={} no MUNGE runs here, so every hook goes on without precool ({})",
                                     slurm.get("authtype"), error.what()),
                         "install MUNGE and precool-node on the slurmctld hosts and all nodes, and there run "
                         "systemctl enable --now precool-munged");
        return false;
    }
    if (!slurm.uses_munge())
        Findings::note("Slurm does without MUNGE, but precool needs precool-munged on every node too");
    return true;
}

void check_placement(const config::SiteConfig& config, const client::SlurmConf& slurm, Findings& findings) {
    const Site& site = config.site;
    if (site.placement.fence && !lower(slurm.get("schedulertype", "sched/backfill")).ends_with("backfill"))
        findings.bad("without backfill's plans, a job that needs particular fenced nodes may wait for good",
                     "set SchedulerType=sched/backfill, or fence = false under [placement]");
    if (site.slurm.features_are_fixed)
        Findings::note("under NodeFeaturesPlugins a feature could never come off again, so precool sets none");
    if (!site.placement.features || site.placement.feature_steps_kw.empty() || site.controllers.empty()) return;
    std::vector<std::string> undeclared;
    for (const SiteNode& node : site.nodes)
        if (!site.slurm.declared_features.contains(node.name)) undeclared.push_back(node.name);
    std::vector<std::string> features;
    features.reserve(site.placement.feature_steps_kw.size());
    for (const int step : site.placement.feature_steps_kw) features.push_back(cooling_feature(step));
    if (!undeclared.empty())
        Findings::note(
            fmt::format("while precoold is stopped, Slurm rejects a job that asks for -C {}; to have it accepted, "
                        "add {} to the Features of {} in slurm.conf",
                        features.front(), fmt::join(features, ","), fold_hosts(undeclared)));
}

void check(const std::string& file, bool offline, Findings& findings) {
    client::refuse_controllers_file(file);
    auto config = config::load_site_config(file, config::Tokens::read);
    if (config.site.racks.empty())
        return findings.bad(config.file.string() + " has no rack", "add a [[rack]], or run precool init");
    Findings::good(fmt::format("{}: {}, {}{}", config.file.string(), counted(config.site.racks.size(), "rack"),
                               counted(config.site.nodes.size(), "node"),
                               config.site.feeds.empty() ? "" : ", " + counted(config.site.feeds.size(), "budget")));
    check_capacities(config.site, findings);
    check_meters(config.site, findings);
    if (offline) return;
    check_floor_command(config.site.caps.floor_command, findings);
    const client::SlurmConf slurm_conf{config.slurm_conf};
    config = daemon::with_slurm_settings(std::move(config), slurm_conf, daemon::hazards_of(slurm_conf));
    check_placement(config, slurm_conf, findings);
    const bool has_munge = check_munge(slurm_conf, findings);
    const Installed installed = check_hooks(config, slurm_conf, findings);
    check_nodes(config, slurm_conf, findings);
    check_priorities(config.site.caps, slurm_conf, findings);
    check_controllers(config, findings);
    check_queries(config, findings);
    if (has_munge) check_daemon(config, installed, findings);
}

} // namespace

void Findings::good(std::string_view what) { fmt::print("ok       {}\n", printable(what)); }

void Findings::note(std::string_view what) { fmt::print("note     {}\n", printable(what)); }

void Findings::bad(std::string_view what, std::string_view fix) {
    ++problems_;
    told_.emplace(what);
    fmt::print("PROBLEM  {}\n         fix: {}\n", printable(what), printable(fix));
}

Command check_command(const std::string& config) {
    const auto offline = std::make_shared<bool>();
    return {.name = "check",
            .help = "Checks the configuration against Slurm, the controllers and the daemon",
            .options = {{.name = "--offline",
                         .help = "Read only precool.toml and its token files",
                         .target = offline.get()}},
            .run = [&config, offline] {
                Findings findings;
                check(config, *offline, findings);
                const int problems = findings.problems();
                fmt::print("{}\n", problems == 0 ? "All is well."
                                                 : counted(static_cast<std::size_t>(problems), "problem") + ".");
                return problems == 0 ? 0 : 1;
            }};
}

} // namespace precool::cli

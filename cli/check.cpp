#include "check.hpp"

#include "adapters/slurm/reader.hpp"
#include "client/settings.hpp"
#include "cluster/constraint.hpp"
#include "commands.hpp"
#include "core/text.hpp"
#include "daemon_link.hpp"
#include "io/hostlist/fold.hpp"
#include "scontrol.hpp"
#include "services/daemon/controller_calls.hpp"
#include "services/daemon/prometheus_calls.hpp"
#include "services/daemon/slurm_settings.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cmath>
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
    const auto add = [&](const std::string& kind, const auto& it) {
        all.push_back({.title = kind + it.name,
                       .nodes = {it.nodes.begin(), it.nodes.end()},
                       .other = it.other,
                       .capacity = it.capacity,
                       .meter = it.queries.power});
    };
    for (const SiteRack& rack : site.racks) add("rack ", rack);
    for (const SiteFeed& feed : site.feeds) add("budget ", feed);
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

/// As far as the daemon's status shows its configuration.
void check_is_current(const config::SiteConfig& config, const http::Json& status, Findings& findings) {
    const auto is_same = [](const SiteRack& rack, const http::Json& shown) {
        return shown.at("name") == rack.name && shown.at("nodes") == rack.nodes.size();
    };
    const auto& racks = status.at("racks").get_ref<const http::Json::array_t&>();
    if ((status.at("mode") == "observe") != config.site.observe ||
        !std::ranges::equal(config.site.racks, racks, is_same))
        findings.bad("precoold runs with other racks or another mode than the file's", "systemctl reload precoold");
    std::vector<std::pair<std::string, std::size_t>> feeds;
    for (const http::Json& budget : status.at("budgets"))
        if (budget.at("kind") == "budget") feeds.emplace_back(budget.at("name"), budget.at("nodes"));
    if (!std::ranges::equal(config.site.feeds, feeds, {},
                            [](const SiteFeed& feed) { return std::pair{feed.name, feed.nodes.size()}; }))
        findings.bad("precoold runs with other budgets than the file's", "systemctl reload precoold");
    if (const auto count = status.value("reductions", http::Json::array()).size(); count > 0)
        Findings::note(fmt::format("reductions planned or in force: {}; precool status lists them", count));
    const auto paused = std::ranges::count_if(racks, [](const http::Json& rack) { return rack.at("paused") == true; });
    if (paused > 0) Findings::note(fmt::format("racks paused: {}; precool resume ends that", paused));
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

/// Compares the file's watts with those that have been measured, and with the controller's.
void check_watts(const http::Json& rack, Findings& findings) {
    const auto differs = [&](const char* key, const char* from, double share) {
        return rack.at(key).is_number() &&
               std::abs(rack.at(key).get<double>() - rack.at(from).get<double>()) > share * rack.at(from).get<double>();
    };
    const auto watts = [&](const char* key) { return std::lround(rack.at(key).get<double>()); };
    const std::string name = rack.at("name");
    if (differs("idle_w", "configured_idle_w", 0.05))
        Findings::note(
            fmt::format("rack {}: it idles at {} W, and precool.toml gives {} W; correct node_idle_w or other_w", name,
                        watts("idle_w"), watts("configured_idle_w")));
    // The daemon makes up for a figure that is too low, but only once it has been overrun, and not over a restart.
    if (differs("full_w", "configured_full_w", 0.03) && watts("full_w") > watts("configured_full_w"))
        findings.bad(fmt::format("rack {}: its nodes can draw {} W as measured, and precool.toml gives {} W", name,
                                 watts("full_w"), watts("configured_full_w")),
                     "raise their host_w or their GPUs' watts, or leave both out");
    if (differs("controller_idle_w", "configured_idle_w", 0.1))
        Findings::note(
            fmt::format("rack {}: its controller's idle_w is {} W, and precool.toml's idle watts come to {} W", name,
                        watts("controller_idle_w"), watts("configured_idle_w")));
}

/// A meter has the last word. Bookings stand in where there is none.
void check_load(const std::string& kind, const http::Json& budget, Findings& findings) {
    const auto watts = [&](const char* key) {
        return budget.contains(key) && budget.at(key).is_number() ? std::optional{budget.at(key).get<double>()}
                                                                  : std::nullopt;
    };
    const auto capacity = watts("capacity_w");
    if (!capacity) return;
    const auto power = watts("power_w");
    const double booked = watts("booked_w").value_or(0) + watts("unexplained_w").value_or(0);
    const std::string title = kind + " " + budget.at("name").get<std::string>();
    const double load = power.value_or(booked);
    // Bookings are what the jobs would draw with no caps.
    // A capacity that temperatures show moves every second, and the meter trails it.
    const bool fits = power.value_or(0) <= *capacity + 1 || budget.value("capacity_is", "") == "measured";
    if (budget.value("protected", false) && !budget.value("at_floor", false) && fits)
        Findings::note(fmt::format("{} is held within {:.0f} W by caps on its jobs' GPUs", title, *capacity));
    else if (load > *capacity + 1)
        findings.bad(fmt::format("{} is overloaded: {:.0f} W are {}, and it can carry {:.0f} W", title, load,
                                 power ? "measured" : "booked", *capacity),
                     "end some of its jobs or its other load, or correct its capacity; precool status shows both");
    else if (booked > *capacity + 1)
        Findings::note(fmt::format("{} is booked at {:.0f} W of {:.0f} W, though its meter shows {:.0f} W for now",
                                   title, booked, *capacity, load));
}

void check_agents(const http::Json& agents, Findings& findings) {
    std::map<std::string, std::vector<std::string>> troubled;
    for (const auto& [node, problem] : agents.at("problems").items()) troubled[problem].push_back(node);
    for (const auto& [problem, nodes] : troubled)
        findings.bad(fmt::format("the GPUs of {} are not measured: {}", fold_hosts(nodes), problem),
                     "try precool-agent --print there");
    if (const auto left = agents.value("left_caps", std::vector<std::string>{}); !left.empty())
        findings.bad(fmt::format("caps are left on {}, where the agent has stopped answering", fold_hosts(left)),
                     "start precool-agent there; or run precool-agent --restore there, and reload precoold");
    if (const auto missing = agents.at("missing").get<std::vector<std::string>>(); !missing.empty())
        Findings::note(fmt::format("there is no agent on {}, so GPUs are not measured there; start precool-agent",
                                   fold_hosts(missing)));
    else if (troubled.empty())
        Findings::good("every GPU node that is up has an agent");
}

void check_daemon(const config::SiteConfig& config, Installed installed, Findings& findings) {
    http::Json status;
    try {
        status = daemon_status(config.daemons);
        call_daemon(config.file, {{"call", "events"}, {"limit", 1}});
    } catch (const std::runtime_error& error) {
        return findings.bad(error.what(), "start precoold (systemctl enable --now precoold)");
    }
    Findings::good(fmt::format("precoold {} answers, in mode {}", status.at("version").get<std::string>(),
                               status.at("mode").get<std::string>()));
    check_is_current(config, status, findings);
    for (const http::Json& rack : status.at("racks")) check_watts(rack, findings);
    check_agents(status.at("agents"), findings);
    for (const http::Json& rack : status.at("racks")) check_load("rack", rack, findings);
    for (const http::Json& budget : status.at("budgets")) check_load(budget.at("kind"), budget, findings);
    for (const std::string trouble : status.at("troubles"))
        if (!findings.has_told(trouble)) findings.bad("precoold: " + trouble, "see its log");
    std::map<std::string, std::vector<std::string>> other_releases;
    for (const auto& [node, version] : status.at("hook_versions").items())
        if (version != status.at("version")) other_releases[version].push_back(node.empty() ? "slurmctld" : node);
    for (const auto& [version, nodes] : other_releases)
        Findings::note(fmt::format("the hooks on {} are release {}", fold_hosts(nodes), version));
    // After a mere reconfigure, 22.05 shows a first PrologSlurmctld but never runs it.
    if (installed.prolog_and_epilog && status.value("jobs_ended", 0) > 0 && !status.at("hook_versions").contains(""))
        findings.bad("the slurmctld hooks are silent, though jobs have run",
                     "restart slurmctld; if that does not help, journalctl -t precool-prolog has the cause");
    if (const auto silent = status.at("silent_plugins").get<std::vector<std::string>>();
        installed.plugin && !silent.empty())
        findings.bad(fmt::format("the plugin is silent on {}, though jobs have run there", fold_hosts(silent)),
                     "restart slurmd there, with the plugin for its Slurm release installed; its log has the cause");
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
    config = daemon::with_slurm_settings(std::move(config), slurm_conf);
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

std::string counted(std::size_t count, std::string_view noun) {
    return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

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

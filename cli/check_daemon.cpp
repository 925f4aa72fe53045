// This part of precool check judges what the running daemon says of itself.

#include "check.hpp"
#include "daemon_link.hpp"
#include "io/hostlist/fold.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace precool::cli {
namespace {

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
    if (const auto count = status.at("reductions").size(); count > 0)
        Findings::note(fmt::format("reductions planned or in force: {}; precool status lists them", count));
    const auto paused = std::ranges::count_if(racks, [](const http::Json& rack) { return rack.at("paused") == true; });
    if (paused > 0) Findings::note(fmt::format("racks paused: {}; precool resume ends that", paused));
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
    if (const auto left = agents.at("left_caps").get<std::vector<std::string>>(); !left.empty())
        findings.bad(fmt::format("caps are left on {}, where the agent has stopped answering", fold_hosts(left)),
                     "start precool-agent there; or run precool-agent --restore there, and reload precoold");
    if (const auto refusing = agents.at("refusing").get<std::vector<std::string>>(); !refusing.empty())
        findings.bad(fmt::format("GPUs of {} refuse their caps", fold_hosts(refusing)),
                     "journalctl -u precool-agent there has the driver's reason");
    if (const auto missing = agents.at("missing").get<std::vector<std::string>>(); !missing.empty())
        Findings::note(fmt::format("there is no agent on {}, so GPUs are not measured there; start precool-agent",
                                   fold_hosts(missing)));
    else if (troubled.empty())
        Findings::good("every GPU node that is up has an agent");
}

} // namespace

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
    if (installed.prolog_and_epilog && status.at("jobs_ended") > 0 && !status.at("hook_versions").contains(""))
        findings.bad("the slurmctld hooks are silent, though jobs have run",
                     "restart slurmctld; if that does not help, journalctl -t precool-prolog has the cause");
    if (const auto silent = status.at("silent_plugins").get<std::vector<std::string>>();
        installed.plugin && !silent.empty())
        findings.bad(fmt::format("the plugin is silent on {}, though jobs have run there", fold_hosts(silent)),
                     "restart slurmd there, with the plugin for its Slurm release installed; its log has the cause");
}

} // namespace precool::cli

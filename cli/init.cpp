// precool init: a first configuration, from the live cluster.

#include "init.hpp"

#include "adapters/settings/site_config.hpp"
#include "check.hpp"
#include "cluster/constraint.hpp"
#include "commands.hpp"
#include "core/locate.hpp"
#include "core/owned.hpp"
#include "core/text.hpp"
#include "io/hostlist/fold.hpp"
#include "io/process/host.hpp"
#include "scontrol.hpp"
#include "words.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <set>

namespace precool::cli {
namespace {

namespace fs = std::filesystem;

void tell(std::string_view line) { fmt::print(stderr, "{}\n", printable(line)); }

std::string shell_word(std::string_view text) {
    std::string quoted;
    for (const char c : text) quoted += c == '\'' ? std::string{R"('\'')"} : std::string{c};
    return "'" + quoted + "'";
}

/// Leaves a file that is already there alone. Says whether it made one.
bool create(const fs::path& file, std::string_view text, mode_t mode) {
    const int descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor < 0 && errno == EEXIST) return false;
    const Owned<std::FILE, std::fclose> stream{descriptor < 0 ? nullptr : fdopen(descriptor, "w")};
    if (stream && std::fwrite(text.data(), 1, text.size(), stream.get()) == text.size() &&
        std::fflush(stream.get()) == 0)
        return true;
    const std::string cause = std::strerror(errno);
    if (descriptor >= 0) unlink(file.c_str());
    throw std::runtime_error{fmt::format("cannot write {}: {}", file.string(), cause)};
}

/// For SlurmUser, as whom precoold runs, and for the group of a controller on this host.
void create_secret(const fs::path& file, std::string_view secret, const client::SlurmConf& slurm) {
    const group* controllers = geteuid() == 0 ? getgrnam("precool") : nullptr;
    const gid_t gid = controllers != nullptr ? controllers->gr_gid : getegid();
    if (!create(file, fmt::format("{}\n", secret), controllers != nullptr ? 0640 : 0600)) return;
    const auto owner = uid_of(slurm.get("slurmuser", "root"));
    if (!owner || chown(file.c_str(), *owner, gid) != 0) tell(fmt::format("Let SlurmUser read {}.", file.string()));
}

std::string new_token() {
    std::array<unsigned char, 32> secret{};
    if (getentropy(secret.data(), secret.size()) != 0) throw std::runtime_error{"the system gives no random bytes"};
    return fmt::format("{:02x}", fmt::join(secret, ""));
}

RackMap find_racks(const InitArguments& arguments, const client::SlurmConf& slurm, Nodes nodes) {
    if (!arguments.inventory.empty()) return racks_from_inventory(arguments.inventory, nodes);
    RackMap map = racks_from_features(arguments.rack_feature, nodes);
    const auto model = std::ranges::find_if(map.racks, may_be_server_model, &DraftRack::name);
    if (!arguments.rack_feature.empty() || (!map.racks.empty() && model == map.racks.end())) return map;
    const std::string doubt = model == map.racks.end() ? "" : model->name;
    RackMap leaves = racks_from_topology(scontrol_show("topology", slurm.file()).value_or(""), nodes);
    if (!leaves.racks.empty()) map = std::move(leaves);
    if (!doubt.empty())
        map.notes.push_back(fmt::format("Features such as {} may be server models. If they name racks, give "
                                        "--rack-feature r; if they do not, check the racks or give --inventory.",
                                        doubt));
    return map.racks.empty() ? racks_by_kind(nodes) : map;
}

/// slurm.conf names this script, which no package owns: a PrologSlurmctld that is missing fails every job.
std::string hook_script(const std::string& hook, const fs::path& config) {
    return fmt::format(R"(#!/bin/sh
# slurmctld runs this. It outlives precool's removal, and then runs only the site's own programs.
program={0}
[ -x "$program" ] && exec "$program" --config {1}
status=0
for own in {2}/*; do
    case $own in *~ | *.bak | *.dpkg-* | *.rpm*) continue ;; esac
    [ -f "$own" ] && [ -x "$own" ] || continue
    "$own" || {3}
done
exit $status
)",
                       shell_word(PRECOOL_SBIN_DIR "/precool-" + hook), shell_word(config.string()),
                       shell_word((config.parent_path() / (hook + ".d")).string()),
                       hook == "prolog" ? "exit" : "status=$?");
}

/// Gives the hook's line for slurm.conf, as a comment where it must replace a line of the site's.
std::string install_hook(const std::string& hook, const std::string& key, const fs::path& config,
                         const client::SlurmConf& slurm) {
    const fs::path script = config.parent_path() / hook;
    const fs::path chain = config.parent_path() / (hook + ".d");
    fs::create_directories(chain);
    create(script, hook_script(hook, config), 0755);
    const auto present = slurm.all(lower(key));
    std::string line = fmt::format("{}={}\n", key, script.string());
    if (present.empty()) return line;
    int order = 0;
    for (const fs::path program : present) {
        if (leads_to(program, "precool-" + hook)) continue;
        const fs::path link = chain / fmt::format("{:02}-{}", ++order, program.filename().string());
        if (!fs::is_symlink(link)) fs::create_symlink(program, link);
    }
    if (order == 0) return "";
    tell(fmt::format("slurm.conf has its own {}, now linked into {} so that it still runs. Replace its line by: {}",
                     key, chain.string(), trim(line)));
    return fmt::format("# In place of the present {}:\n# {}", key, line);
}

/// Slurm gives up on a launch that the plugin holds for longer than this setting allows.
std::string launch_timeout_lines(const client::SlurmConf& slurm) {
    const double needed = std::ceil(slurm.prolog_time_for(longest_hold(slurm), true).count());
    const std::string present = slurm.get("batchstarttimeout");
    if (parse_number(present) >= needed) return "";
    return fmt::format("# So that the plugin can hold a job on its nodes{}BatchStartTimeout={:g}\n",
                       present.empty() ? ":\n" : ", in place of the present BatchStartTimeout:\n# ", needed);
}

/// These are comments, because slurm.conf may have only one line for each node.
std::string feature_lines(const RackMap& map, const Site& site, const client::SlurmConf& slurm) {
    if (lower(slurm.get("nodefeaturesplugins", "none")) != "none") return "";
    std::map<std::string, std::vector<std::string>> nodes_by_features;
    for (const DraftRack& rack : map.racks) {
        for (const auto* node : rack.nodes) {
            std::vector<std::string> features;
            for (const auto feature : split(node->features, ','))
                if (!feature.empty() && !cooling_promised(feature)) features.emplace_back(feature);
            for (const int step : site.placement.feature_steps_kw) features.push_back(cooling_feature(step));
            nodes_by_features[fmt::format("{}", fmt::join(features, ","))].push_back(node->name);
        }
    }
    std::string text =
        "# So that Slurm never rejects -C cool_10kw and the like, set Features on the nodes' own lines:\n";
    for (const auto& [features, nodes] : nodes_by_features)
        text += fmt::format("# NodeName={} Features={}\n", fold_hosts(nodes), printable(features));
    return text;
}

void note_unplaced(RackMap& map, Nodes nodes) {
    std::set<const slurm::NodeSummary*> placed;
    for (const DraftRack& rack : map.racks) placed.insert(rack.nodes.begin(), rack.nodes.end());
    for (const bool with_gpus : {true, false}) {
        std::vector<std::string> left;
        for (const auto& node : nodes)
            if (has_gpus(node) == with_gpus && !placed.contains(&node)) left.push_back(node.name);
        if (!left.empty())
            map.notes.push_back(
                fmt::format("These {} nodes are in no rack yet: {}", with_gpus ? "GPU" : "CPU", fold_hosts(left)));
    }
}

void refuse_contradictions(const InitArguments& arguments) {
    if (!arguments.inventory.empty() && !arguments.rack_feature.empty())
        throw std::runtime_error{"give --inventory or --rack-feature, not both"};
    std::vector<std::string_view> given;
    if (arguments.simulate) given.emplace_back("--simulate");
    if (!arguments.controller.empty()) given.emplace_back("--controller");
    if (!arguments.profile.empty()) given.emplace_back("--profile");
    if (!arguments.meters.empty()) given.emplace_back("--meters");
    if (given.size() > 1) throw std::runtime_error{fmt::format("give {} or {}, not both", given[0], given[1])};
    if (!arguments.device_host.empty() && arguments.profile.empty())
        throw std::runtime_error{"--device-host goes with --profile"};
}

RackMap survey_racks(const InitArguments& arguments, const client::SlurmConf& slurm, Nodes nodes) {
    if (nodes.empty()) throw std::runtime_error{"Slurm has no nodes; add them to slurm.conf first"};
    RackMap map = find_racks(arguments, slurm, nodes);
    if (map.racks.empty())
        throw std::runtime_error{fmt::format(
            "no GPU node has a rack in {}, nor has any other; sinfo -N -o '%N %G %f' lists the nodes", map.source)};
    note_unplaced(map, nodes);
    if (!slurm.get("resumeprogram").empty() && !slurm.lists("privatedata", "cloud"))
        map.notes.emplace_back("Without PrivateData=cloud, Slurm 22.05 hides cloud nodes that are powered down. Set "
                               "it and draft again if any are missing.");
    return map;
}

void tell_next_steps(const InitArguments& arguments, const config::SiteConfig& draft, const client::SlurmConf& slurm) {
    const bool has_controllers = !draft.controllers.empty();
    if (const std::string user = slurm.get("slurmuser", "root"); user != "slurm")
        tell(fmt::format("precoold must run as SlurmUser: set User={} with systemctl edit precoold.", user));
    if (!arguments.profile.empty())
        tell("Correct the host and the guesses in controller.toml, try it with precool points, and start "
             "precool-controller. It writes nothing to the hardware.");
    else if (!arguments.simulate && has_controllers)
        tell("Correct each rack's controller, and copy the rack's token to it.");
    if (!arguments.meters.empty()) tell("Give each rack its capacity_w and power_query, and add your budgets.");
    if (!draft.listen.is_loopback())
        tell("Let compute and login nodes reach port 6830 here. precool why then needs no file on them.");
    if (has_controllers && slurm::loses_held_batch_jobs())
        tell("With this Slurm, batch jobs wait for their racks only where the plugin is.");
    if (!slurm.uses_munge())
        tell("This Slurm needs no MUNGE, but precool does: enable precool-munged here and on every node.");
    tell(has_controllers
             ? "Add the printed lines to slurm.conf, restart slurmctld, start precoold, and then run precool check."
             : "Start precoold, and then run precool check. slurm.conf needs no change.");
}

int init(const std::string& given, const InitArguments& arguments) {
    refuse_contradictions(arguments);
    const fs::path file = fs::absolute(locate(given, "precool.toml"));
    const fs::path folder = file.parent_path();
    const bool has_second = arguments.simulate || !arguments.profile.empty();
    const fs::path second = folder / (arguments.simulate ? "stub.toml" : "controller.toml");
    for (const fs::path& taken : {file, has_second ? second : file})
        if (fs::exists(taken))
            throw std::runtime_error{taken.string() + " exists; move it away, or draft elsewhere with --config FILE"};

    const client::SlurmConf slurm_conf{arguments.slurm_conf};
    slurm::initialise(slurm_conf.file());
    const Site no_racks;
    slurm::Reader reader{no_racks};
    reader.refresh_cluster();
    const Nodes nodes = reader.unmapped_nodes();
    RackMap map = survey_racks(arguments, slurm_conf, nodes);
    const std::string text = site_file(map, nodes, slurm_conf, arguments);
    const auto draft = config::read_site_config(config::Table::parse(text, "the draft"), config::Tokens::leave);
    const ControllerDraft controller = arguments.profile.empty()
                                           ? ControllerDraft{.text = stub_file(map)}
                                           : draft_controller(map, arguments.profile, arguments.device_host);

    umask(022); // slurmctld's user must be able to read and run these, whatever root's habit
    fs::create_directories(folder);
    for (const DraftRack& rack : map.racks)
        if (has_controller(rack, arguments)) create_secret(folder / token_of(rack, arguments), new_token(), slurm_conf);
    if (has_second) create(second, controller.text, 0644);
    if (controller.needs_community) {
        create_secret(folder / "community", "public", slurm_conf);
        map.notes.push_back(fmt::format("Put the devices' SNMP community into {}.", (folder / "community").string()));
    }
    // Hooks are there to hold a job for its controller. Budgets alone need none.
    std::string lines;
    if (!draft.controllers.empty()) {
        lines = install_hook("prolog", "PrologSlurmctld", file, slurm_conf);
        lines += install_hook("epilog", "EpilogSlurmctld", file, slurm_conf);
        lines += launch_timeout_lines(slurm_conf) + feature_lines(map, draft.site, slurm_conf);
    }
    create(file, text, 0644);

    tell(fmt::format("Wrote {}{}: {} from {}{}.", file.string(), has_second ? " and " + second.string() : "",
                     counted(map.racks.size(), "rack"), map.source,
                     draft.controllers.empty() ? "" : ", with tokens and hooks in the same folder"));
    for (const auto& note : map.notes) tell(note);
    tell_next_steps(arguments, draft, slurm_conf);
    // All of stdout is valid in slurm.conf, so it may be appended there.
    fmt::print("\n{0}# For plugstack.conf, if the nodes are to have the plugin; then restart slurmd on each:\n"
               "# optional {1} daemons={2}\n"
               "# For /etc/default/precool-agent on each GPU node:\n# PRECOOL_AGENT_OPTIONS=--daemons {2}\n",
               lines.empty() ? "" : "# precool, for slurm.conf:\n" + lines, PRECOOL_PLUGIN,
               fmt::join(daemon_addresses(slurm_conf), ","));
    return 0;
}

} // namespace

Command init_command(const std::string& config) {
    const auto given = std::make_shared<InitArguments>();
    std::vector<Option> options{
        {"--inventory", "A CSV file with the columns rack and nodes, and perhaps controller", &given->inventory},
        {"--rack-feature", "Node features that begin with this name the racks", &given->rack_feature},
        {"--controller", "The controllers' URL, in which {rack} stands for the rack's name", &given->controller},
        {"--profile", "Also draft controller.toml, for cooling units of this profile; it writes nothing",
         &given->profile},
        {"--device-host", "The units' address, in which {rack} or {n} stands for the rack's name or number",
         &given->device_host},
        {"--meters", "Draft a site with no controller, whose meters the Prometheus at this URL has", &given->meters},
        {"--simulate", "Also write stub.toml, and use its simulated racks", &given->simulate},
        {"--slurm-conf", "Where slurm.conf is not in its usual place", &given->slurm_conf}};
    return {.name = "init",
            .help = "Drafts precool.toml, tokens and hooks from the live cluster, and prints the lines for Slurm",
            .options = std::move(options),
            .run = [&config, given] { return init(config, *given); }};
}

} // namespace precool::cli

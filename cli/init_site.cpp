// precool init drafts the text of precool.toml here.

#include "client/settings.hpp"
#include "init.hpp"
#include "io/hostlist/fold.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <set>

namespace precool::cli {
namespace {

std::string gpu_tables(Nodes nodes, std::vector<std::string>& notes) {
    std::set<std::string> types;
    for (const auto& node : nodes)
        for (const auto& gres : node.gres)
            if (gres.kind == Gres::Kind::gpu) types.insert(gres.type);
    if (types.empty()) return "";
    const Boards boards;
    std::string text = "\n# The most that one GPU of each GRES type adds to an idle node.\n";
    for (const auto& type : types) {
        const std::string name = toml_text(type.empty() ? "default" : type);
        const bool is_known = boards.knows(type);
        text += fmt::format("[gpu.{}]\nwatts = {:.0f} # {}\n", name, boards.watts_of(type).value,
                            is_known ? "from the built-in table" : "A GUESS: see nvidia-smi -q -d POWER");
        if (!is_known) notes.push_back(fmt::format("The watts of [gpu.{}] are a guess: correct them.", name));
    }
    return text;
}

std::string controller_of(const DraftRack& rack, const InitArguments& arguments) {
    if (arguments.simulate) return fmt::format("http://{}", stub_address);
    std::string url = !rack.controller.empty()        ? rack.controller
                      : !arguments.controller.empty() ? arguments.controller
                      : !arguments.profile.empty()    ? fmt::format("http://{}", controller_address)
                                                      : "https://{rack}.cooling.example:6831";
    constexpr std::string_view blank = "{rack}";
    if (const auto at = url.find(blank); at != std::string::npos) url.replace(at, blank.size(), rack.name);
    return url;
}

std::string rack_table(const DraftRack& rack, const InitArguments& arguments) {
    std::vector<std::string> names;
    names.reserve(rack.nodes.size());
    for (const auto* node : rack.nodes) names.push_back(node->name);
    const NodeWatts watts = watts_of(rack);
    const std::string text =
        fmt::format("\n[[rack]]\nname = {}\nnodes = {} # booked at {:.0f} W idle and {:.0f} W busy in all\n",
                    toml_text(rack.name), toml_text(fold_hosts(names)), watts.idle.value, watts.full().value);
    if (!has_controller(rack, arguments))
        return text + fmt::format("capacity_w = {:.0f} # A GUESS: give what its PDUs may carry\n",
                                  std::ceil(watts.full().value));
    return text + fmt::format("controller = {}\ntoken_file = {}\n", toml_text(controller_of(rack, arguments)),
                              toml_text(token_of(rack, arguments)));
}

/// Without this table, a job on a node with no GPU would be booked at nothing.
std::string cpu_node_table(RackMap& map) {
    std::vector<std::string> names;
    for (const DraftRack& rack : map.racks)
        for (const auto* node : rack.nodes)
            if (!has_gpus(*node)) names.push_back(node->name);
    if (names.empty()) return "";
    map.notes.push_back(fmt::format("The watts of {}, which have no GPU, are a guess: correct their [[node]] table.",
                                    fold_hosts(names)));
    return fmt::format("\n[[node]]\nnodes = {}\nhost_w = {:.0f} # A GUESS: what a full load adds to an idle node\n",
                       toml_text(fold_hosts(names)), cpu_node_host.value);
}

std::string meter_tables(const std::string& url) {
    return fmt::format(R"toml(
[prometheus]
url = {}

[placement]
oversize = "wait" # A job that no budget could carry must not trip a breaker.

# Give the racks their meters, and add a budget for each busway or feed that nodes share.
# [defaults.rack]
# power_query = 'pdu_watts{{rack="{{rack}}"}}'
#
# [[budget]]
# name = "feed-a"
# nodes = "gpu[01-16]"
# capacity_w = 90000
# power_query = "feed_a_watts"
)toml",
                       toml_text(url));
}

} // namespace

std::string token_of(const DraftRack& rack, const InitArguments& arguments) {
    if (arguments.simulate) return "stub.token";
    return !arguments.profile.empty() && rack.controller.empty() ? "controller.token" : rack.name + ".token";
}

bool has_controller(const DraftRack& rack, const InitArguments& arguments) {
    return arguments.meters.empty() || !rack.controller.empty();
}

std::vector<std::string> daemon_addresses(const client::SlurmConf& slurm) {
    std::vector<std::string> addresses;
    for (const Address& address : client::daemons_beside(slurm)) addresses.push_back(address.text());
    return addresses;
}

Seconds longest_hold(const client::SlurmConf& slurm) {
    constexpr Seconds usual{120};
    return std::min(slurm.hook_may_take(false).value_or(usual), usual);
}

std::string site_file(RackMap& map, Nodes nodes, const client::SlurmConf& slurm, const InitArguments& arguments) {
    const auto daemons = daemon_addresses(slurm);
    const auto first = Address::parse(daemons.front());
    const bool is_one_host = daemons.size() == 1 && first && first->is_loopback();
    std::string text = fmt::format(
        R"(# Drafted by precool init, with racks from {}. precool check tests it.

# "observe" logs what would be done and changes nothing; "control" does it.
mode = "{}"

# Hooks, /metrics and the status page. Agents, the plugin and precool why on other hosts need "0.0.0.0:6830".
listen = "{}"
daemons = ["{}"]
state_dir = "/var/lib/precool"
slurm_conf = {}

# The longest that a job waits for its racks.
max_hold_s = {:g}
)",
        map.source, arguments.simulate ? "control" : "observe", is_one_host ? daemons.front() : "0.0.0.0:6830",
        fmt::join(daemons, R"(", ")"), toml_text(std::filesystem::absolute(slurm.file()).string()),
        longest_hold(slurm).count());
    if (!arguments.meters.empty()) text += meter_tables(arguments.meters);
    text += gpu_tables(nodes, map.notes) + cpu_node_table(map);
    text += "\n# To correct a rack's watts, give server, or node_idle_w and host_w; and other_w for its switches.";
    for (const DraftRack& rack : map.racks) text += rack_table(rack, arguments);
    return text;
}

} // namespace precool::cli

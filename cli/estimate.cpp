#include "adapters/settings/site_config.hpp"
#include "commands.hpp"
#include "core/locate.hpp"
#include "core/text.hpp"
#include "io/hostlist/fold.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace precool::cli {
namespace {

/// With no configuration at all, the built-in table will do.
Site site_to_price_for(const std::string& config) {
    if (does_without(config, "precool.toml")) return {};
    return config::load_site_config(config, config::Tokens::leave).site;
}

/// These nodes have the same watts in precool.toml, and so cost the same with the same GPUs.
struct AlikeNodes {
    StatedWatts stated;
    std::vector<std::string> names;
    NodeWatts watts;
};

/// Gives at least one group, also for a site with no nodes.
std::vector<AlikeNodes> price_nodes(const Site& site, const std::vector<Gres>& gres) {
    std::vector<AlikeNodes> groups;
    for (const SiteNode& node : site.nodes) {
        auto group = std::ranges::find(groups, node.stated.value(), &AlikeNodes::stated);
        if (group == groups.end()) group = groups.insert(group, {.stated = node.stated.value()});
        group->names.push_back(node.name);
    }
    if (groups.empty()) groups.emplace_back();
    for (AlikeNodes& group : groups) group.watts = site.boards.node_watts(gres, group.stated);
    return groups;
}

void tell_assumptions(const Boards& boards, const std::vector<Gres>& gres, bool presets_give_type) {
    const auto note = [](const std::string& text) { fmt::print(stderr, "precool: {}\n", printable(text)); };
    if (gres.empty()) note("this names no GPU; write one as gpu:2, gpu:a100:2 or gres/gpu=2");
    if (count_of(gres) == 0 && count_of(gres, Gres::Kind::shard) > 0)
        note("with no node to tell how many shards make a board, each is priced as a whole one");
    const auto is_known = [&](const Gres& entry) { return boards.knows(entry.type); };
    if (presets_give_type && std::ranges::none_of(gres, is_known)) return;
    for (const auto& entry : gres)
        if (!entry.type.empty() && !is_known(entry))
            note(fmt::format("the type {0} is unknown, so {1:.0f} W is assumed; add [gpu.\"{0}\"] with its watts",
                             entry.type, boards.watts_of(entry.type).value));
    if (std::ranges::count(gres, "", &Gres::type) > 0 && !boards.knows(""))
        note(fmt::format("no GPU type is named, so {:.0f} W is assumed; [gpu.default] sets that",
                         boards.watts_of("").value));
}

int print_estimate(const Site& site, const std::vector<Gres>& gres, bool as_json) {
    const auto groups = price_nodes(site, gres);
    const auto has_preset = [](const AlikeNodes& group) { return group.stated.server != nullptr; };
    tell_assumptions(site.boards, gres, std::ranges::all_of(groups, has_preset));
    Watts most_added;
    Watts most_whole;
    for (const AlikeNodes& group : groups) {
        most_added = std::max(most_added, group.watts.gpus);
        most_whole = std::max(most_whole, group.watts.full());
    }
    const double gpus = count_of(gres);
    if (as_json) {
        fmt::print("{{\"gpus\": {:.0f}, \"gpu_w\": {:.0f}, \"node_w\": {:.0f}}}\n", gpus, most_added.value,
                   most_whole.value);
        return 0;
    }
    fmt::print("{:.0f} GPU{}, adding at most {:.0f} W to the idle node\n", gpus, gpus == 1 ? "" : "s",
               most_added.value);
    for (const AlikeNodes& group : groups)
        fmt::print("A node {}with just these is booked at {:.0f} W busy and {:.0f} W idle\n",
                   groups.size() > 1 ? "of " + printable(fold_hosts(group.names)) + " " : "", group.watts.full().value,
                   group.watts.idle.value);
    return 0;
}

} // namespace

Command estimate_command(const std::string& config) {
    const auto text = std::make_shared<std::string>();
    const auto as_json = std::make_shared<bool>();
    return {.name = "estimate",
            .help = "Prices one node's GRES or TRES string at nameplate watts",
            .options = {{.name = "--gres",
                         .help = "Such as gpu:h100:2 or cpu=4,gres/gpu=2",
                         .target = text.get(),
                         .required = true},
                        {.name = "--json", .help = "Print JSON", .target = as_json.get()}},
            .run = [&config, text, as_json] {
                return print_estimate(site_to_price_for(config), parse_gres(*text), *as_json);
            }};
}

} // namespace precool::cli

#include "adapters/settings/site_config.hpp"

#include "adapters/settings/policy.hpp"
#include "core/locate.hpp"
#include "core/text.hpp"
#include "io/hostlist/expand.hpp"
#include "io/http/token.hpp"
#include "io/toml/hosts.hpp"
#include "protocol/hook.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace precool::config {
namespace {

constexpr Range node_watts{.least = 0, .most = 200'000};
constexpr Range rack_watts{.least = 0, .most = 5'000'000};
constexpr Range feed_watts{.least = 0, .most = 1e9};

std::optional<Watts> optional_watts(const Table& table, std::string_view key) {
    const auto value = table.optional_number(key, rack_watts);
    return value ? std::optional{Watts{*value}} : std::nullopt;
}

Address address(const Table& table, std::string_view key, const std::string& text) {
    const auto parsed = Address::parse(text);
    if (!parsed)
        table.fail(key, fmt::format("\"{}\" is not an address; write HOST:PORT, such as 127.0.0.1:6830", text));
    check_host(table, key, parsed->host);
    return *parsed;
}

std::vector<std::string> all_node_names(const Table& table) {
    std::string list = table.has("nodes") ? "" : table.text("nodes");
    for (const auto& part : table.texts("nodes")) list += part + ",";
    const auto names = expand_hosts(list);
    if (!names || names->empty())
        table.fail("nodes", fmt::format("not a list of 1 to {} nodes; write it as Slurm does, such as \"gpu[01-08]\"",
                                        most_hosts));
    return *names;
}

std::vector<std::string> node_names(const Table& table) {
    return table.share("nodes", [&] { return all_node_names(table); });
}

/// Lays the table's keys over what was said of a node before. A preset replaces all of that.
StatedWatts stated_watts(const Table& table, std::string_view idle_key, StatedWatts stated) {
    if (table.has("server")) {
        std::vector<std::string> names;
        for (const Server& server : servers()) names.push_back(server.name);
        stated = {.server = &servers()[table.choice("server", names)]};
    }
    // A table's own preset is more particular than default watts.
    const bool has_own_preset = table.has("server") && !table.is_default("server");
    const auto take = [&](std::string_view key, std::optional<Watts>& watts) {
        const auto given = table.optional_number(key, node_watts);
        if (given && !(has_own_preset && table.is_default(key))) watts = Watts{*given};
    };
    take(idle_key, stated.idle);
    take("host_w", stated.host);
    return stated;
}

Controller read_controller(const Table& table, Tokens tokens) {
    Controller controller{.url = table.text("controller")};
    while (controller.url.ends_with('/')) controller.url.pop_back();
    const bool web = controller.url.starts_with("http://") || controller.url.starts_with("https://");
    if (!web || controller.url.find_first_of(" @?#") != std::string::npos)
        table.fail("controller", "not a plain URL; write it as \"https://r1.cooling.example:6831\"");
    check_url(table, "controller");
    if (table.has("token_file") && tokens == Tokens::read)
        controller.token = http::read_tokens(table, "token_file").front();
    controller.ca_file = table.path("ca_file", "");
    return controller;
}

void read_prometheus(const Table& root, Tokens tokens, SiteConfig& config) {
    if (!root.has("prometheus")) return;
    const Table table = root.table("prometheus");
    Prometheus& server = config.prometheus;
    server.url = table.text("url");
    const bool is_plain = server.url.starts_with("http://");
    if ((!is_plain && !server.url.starts_with("https://")) || server.url.find_first_of(" @?#") != std::string::npos)
        table.fail("url", R"(give the server's base URL, with no password, such as "http://127.0.0.1:9090")");
    check_url(table, "url");
    if (!table.flag("allow_plain_http", false) && is_plain && table.has("token_file"))
        table.fail("url", "plain HTTP shows the token to the network; use https://, or add allow_plain_http = true");
    if (table.has("token_file") && tokens == Tokens::read)
        server.token = http::read_tokens(table, "token_file").front();
    server.ca_file = table.path("ca_file", "");
    server.timeout = table.seconds("timeout_s", {.least = 0.1, .most = 30}, server.timeout);
    PrometheusSettings& settings = config.site.prometheus;
    settings.every = table.seconds("poll_s", {.least = 0.1, .most = 300}, settings.every);
    settings.max_age = table.seconds("max_age_s", {.least = 1, .most = 3600}, settings.max_age);
}

/// `meters` gathers the queries for power of the earlier tables of this kind.
SiteQueries read_queries(const Table& table, const SiteConfig& config, std::set<std::string>& meters) {
    const auto read = [&](std::string_view key) {
        if (!table.has(key)) return std::string{};
        std::string query = table.text(key);
        if (trim(query).empty()) table.fail(key, "empty; give PromQL that yields one number, in watts");
        if (config.prometheus.url.empty())
            table.fail(key, R"(there is no server to ask; add [prometheus] with url = "http://127.0.0.1:9090")");
        return query;
    };
    SiteQueries queries{.power = read("power_query"), .capacity = read("capacity_query")};
    if (!queries.power.empty() && !meters.insert(queries.power).second && table.is_shared("power_query"))
        table.fail("power_query", "several would read this one meter; put {n} in the query, or give the meter to one "
                                  "[[budget]] of all their nodes");
    return queries;
}

constexpr std::string_view lacks_controller =
    "missing; give the controller's URL or, for a rack with none, only capacity_w";

void read_racks(const Table& root, Tokens tokens, SiteConfig& config) {
    Site& site = config.site;
    std::set<std::string> names;
    std::set<std::string> meters;
    std::map<std::string, std::size_t> racks_at;
    std::map<std::tuple<std::string, std::string, std::string>, ControllerId> controllers;
    for (const Table& table : root.tables("rack")) {
        const auto id = static_cast<RackId>(site.racks.size());
        site.racks.push_back({.name = table.name("name"),
                              .other = Watts{table.number("other_w", rack_watts, 0)},
                              .capacity = optional_watts(table, "capacity_w"),
                              .fallback_capacity = optional_watts(table, "fallback_capacity_w"),
                              .queries = read_queries(table, config, meters)});
        if (!names.insert(site.racks[id].name).second)
            table.fail("name", fmt::format("there is already a rack {}; rename one of them", site.racks[id].name));

        const StatedWatts stated = stated_watts(table, "node_idle_w", {});
        for (auto& name : node_names(table)) {
            if (const auto taken = site.node_ids.find(name); taken != site.node_ids.end())
                table.fail("nodes", fmt::format("{} is already in rack {}; list each node in one rack only", name,
                                                site.racks[site.nodes[taken->second].rack].name));
            if (site.nodes.size() == most_hosts)
                table.fail("nodes", fmt::format("over {} nodes in all; correct the lists", most_hosts));
            site.add_node({.name = std::move(name), .rack = id, .stated = stated});
        }

        if (!table.has("controller")) {
            if (table.has("token_file") || table.has("ca_file")) table.fail("controller", lacks_controller);
            continue;
        }
        Controller controller = read_controller(table, tokens);
        const auto [known, is_new] =
            controllers.try_emplace({controller.url, controller.token, controller.ca_file}, config.controllers.size());
        if (is_new) {
            site.controllers.push_back({.url = lower(controller.url)});
            config.controllers.push_back(std::move(controller));
        }
        site.racks[id].controller = known->second;
        site.controllers[known->second].racks.push_back(id);
        ++racks_at[config.controllers[known->second].url];
    }
    for (Controller& controller : config.controllers) controller.racks_at_url = racks_at[controller.url];
}

NodeId node_named(const Table& table, const Site& site, const std::string& name) {
    const auto id = site.node_ids.find(name);
    if (id == site.node_ids.end())
        table.fail("nodes", fmt::format("{} is in no rack; add it to the nodes of its [[rack]]", name));
    return id->second;
}

void read_nodes(const Table& root, Site& site) {
    for (const Table& table : root.tables("node")) {
        for (const auto& name : node_names(table)) {
            auto& stated = site.nodes[node_named(table, site, name)].stated;
            stated = stated_watts(table, "idle_w", *stated);
        }
    }
    // These hold until Slurm has told each node's GPUs.
    for (SiteNode& node : site.nodes) {
        const NodeWatts watts = site.boards.node_watts({}, *node.stated);
        node.idle = watts.idle;
        node.host = watts.host;
    }
}

void read_feeds(const Table& root, SiteConfig& config) {
    Site& site = config.site;
    std::set<std::string> names;
    std::set<std::string> meters;
    for (const SiteRack& rack : site.racks) names.insert(rack.name);
    for (const Table& table : root.tables("budget")) {
        SiteFeed feed{.name = table.name("name"),
                      .capacity = Watts{table.number("capacity_w", feed_watts)},
                      .other = Watts{table.number("other_w", feed_watts, 0)},
                      .queries = read_queries(table, config, meters)};
        if (!names.insert(feed.name).second)
            table.fail("name", fmt::format("there is already a rack or budget {}; rename one of them", feed.name));
        std::set<NodeId> nodes;
        for (const auto& name : node_names(table)) {
            if (!nodes.insert(node_named(table, site, name)).second)
                table.fail("nodes", fmt::format("{} is listed twice; list each node once", name));
        }
        feed.nodes = {nodes.begin(), nodes.end()};
        site.feeds.push_back(std::move(feed));
    }
}

} // namespace

SiteConfig read_site_config(const Table& root, Tokens tokens) {
    SiteConfig config{.file = root.file()};
    config.listen = address(root, "listen", root.text("listen", protocol::usual_daemon().text()));
    for (const auto& text : root.texts("daemons")) config.daemons.push_back(address(root, "daemons", text));
    if (config.daemons.empty()) config.daemons.push_back(config.listen.for_local_caller());
    config.state_dir = root.path("state_dir", "/var/lib/precool");
    config.slurm_conf = root.path("slurm_conf", "");
    if (root.has("slurmctld_index"))
        config.slurmctld_index = static_cast<int>(root.integer("slurmctld_index", {.least = 0, .most = 15}));
    config.site.poll = root.seconds("poll_s", {.least = 0.1, .most = 15}, config.site.poll);
    config.controller_timeout =
        root.seconds("controller_timeout_s", {.least = 0.1, .most = 30}, config.controller_timeout);
    config.keep_events = Seconds{root.number("keep_events_days", {.least = 1, .most = 3650}, 90) * 86'400};
    config.show_names = root.flag("show_names", config.show_names);

    Site& site = config.site;
    site.observe = root.choice("mode", {"control", "observe"}, 0) == 1;

    const Table gpus = root.table("gpu");
    for (const auto& type : gpus.keys()) {
        const Table board = gpus.table(type);
        if (const auto inner = board.keys(); inner.size() == 1 && inner[0] != "watts" && board.is_table(inner[0]))
            gpus.fail(type, fmt::format("a type with a dot needs quotes; write [gpu.\"{}.{}\"]", type, inner[0]));
        site.boards.set(type, Watts{board.number("watts", {.least = 1, .most = 20'000})});
    }
    read_prometheus(root, tokens, config);
    read_racks(root, tokens, config);
    read_feeds(root, config);
    read_nodes(root, site);
    read_policy(root, site, config.history);
    if (root.table("placement").has("weights")) config.weights = site.placement.weights;
    root.refuse_unknown_keys();
    // This comes last, because the usual cause is a mistyped key, whose own line says more.
    for (const Table& rack : root.tables("rack"))
        if (!rack.has("controller") && !rack.has("capacity_w")) rack.fail("controller", lacks_controller);
    return config;
}

SiteConfig load_site_config(std::string_view given, Tokens tokens) {
    return read_site_config(Table::load(locate(given, "precool.toml")), tokens);
}

} // namespace precool::config

#include "client/settings.hpp"

#include "client/plugstack.hpp"
#include "core/locate.hpp"
#include "core/text.hpp"
#include "protocol/hook.hpp"

// Some of its assertions fail on bad input, such as "[[[", just before it would report the error.
#define TOML_ASSERT(condition) static_cast<void>(0)
#include <toml++/toml.h>

#include <algorithm>

namespace precool::client {
namespace {

Address address(std::string_view text, const std::string& where) {
    const auto parsed = Address::parse(text);
    if (!parsed) throw std::runtime_error{where + ": \"" + std::string{text} + "\" is not HOST:PORT"};
    return parsed->for_local_caller();
}

Settings with_socket(std::vector<Address> addresses, const std::filesystem::path& slurm_conf,
                     std::optional<Seconds> max_hold) {
    SlurmConf slurm{slurm_conf};
    Daemons daemons{.addresses = std::move(addresses), .munge_socket = slurm.munge_socket()};
    return {.daemons = std::move(daemons), .slurm = std::move(slurm), .max_hold = max_hold};
}

/// A login node has no precool.toml, but Slurm's own files say where the daemons are.
Settings from_slurm(const std::filesystem::path& absent, std::string_view slurm_conf) {
    std::optional<SlurmConf> slurm;
    try {
        slurm.emplace(slurm_conf);
    } catch (const std::runtime_error&) {
        throw std::runtime_error{"there is no " + absent.string() +
                                 ", and no slurm.conf to tell where precoold is; give --config, or set SLURM_CONF"};
    }
    const auto plugin = plugin_line(*slurm);
    std::vector<Address> addresses;
    if (plugin && !plugin->daemons.empty())
        for (const auto text : split(plugin->daemons, ',')) addresses.push_back(address(text, "plugstack.conf"));
    return with_socket(addresses.empty() ? daemons_beside(*slurm) : addresses, slurm->file(), std::nullopt);
}

/// Every rack of precool.toml has nodes, and none of controller.toml has.
void refuse_controllers(const toml::table& root, const std::filesystem::path& file) {
    const auto* racks = root["rack"].as_array();
    const auto some_rack_has = [&](std::string_view key) {
        return root["defaults"]["rack"][key] ||
               (racks != nullptr && std::ranges::any_of(*racks, [&](const toml::node& rack) {
                    return rack.is_table() && rack.as_table()->contains(key);
                }));
    };
    if (!some_rack_has("nodes") && (some_rack_has("curve") || root.contains("workstation")))
        throw std::runtime_error{file.string() + " is a controller's file, and this command needs precool.toml. Beside "
                                                 "a controller, precool points shows its readings"};
}

} // namespace

std::vector<Address> daemons_beside(const SlurmConf& slurm) {
    std::vector<Address> addresses;
    for (std::string host : slurm.all("slurmctldhost")) {
        // SlurmctldHost is NAME or NAME(ADDRESS).
        if (const auto open = host.find('('); open != std::string::npos)
            host = host.substr(open + 1, host.size() - open - 2);
        addresses.push_back(protocol::usual_daemon(host));
    }
    if (addresses.empty()) addresses.push_back(protocol::usual_daemon());
    return addresses;
}

void refuse_controllers_file(std::string_view config) {
    const auto file = locate(config, "precool.toml");
    try {
        refuse_controllers(toml::parse_file(file.string()), file);
    } catch (const toml::parse_error&) {
        return; // Whoever reads the file next says what is wrong with it.
    }
}

Settings find_settings(std::string_view config, std::string_view daemons, std::string_view slurm_conf) {
    std::vector<Address> addresses;
    if (!daemons.empty()) {
        for (const auto text : split(daemons, ',')) addresses.push_back(address(text, "the list of daemons"));
        return with_socket(addresses, slurm_conf, std::nullopt);
    }

    const auto file = locate(config, "precool.toml");
    if (does_without(config, "precool.toml")) return from_slurm(file, slurm_conf);
    toml::table root;
    try {
        root = toml::parse_file(file.string());
    } catch (const toml::parse_error& error) {
        throw std::runtime_error{file.string() + ":" + std::to_string(error.source().begin.line) + ": " +
                                 std::string{error.description()} + "; precool check says more"};
    }
    refuse_controllers(root, file);
    if (const auto* listed = root["daemons"].as_array())
        for (const auto& item : *listed) addresses.push_back(address(item.value_or(""), file.string() + ": daemons"));
    if (addresses.empty())
        addresses.push_back(
            address(root["daemons"].value_or(root["listen"].value_or(protocol::usual_daemon().text())), file.string()));
    const auto in_file = root["slurm_conf"].value<std::string>();
    const std::filesystem::path chosen = in_file && slurm_conf.empty() ? file.parent_path() / *in_file : slurm_conf;
    return with_socket(addresses, chosen, Seconds{root["max_hold_s"].value_or(120.0)});
}

} // namespace precool::client

#include "services/daemon/slurm_settings.hpp"

#include "adapters/slurm/reader.hpp"
#include "client/plugstack.hpp"
#include "cluster/constraint.hpp"
#include "core/text.hpp"
#include "io/hostlist/expand.hpp"
#include "io/process/host.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace precool::daemon {
namespace {

using client::SlurmConf;

bool mentions(std::string_view text, std::string_view word) { return lower(text).find(word) != std::string::npos; }

std::optional<double> scheduler_parameter(const SlurmConf& slurm, std::string_view name) {
    const std::string all = lower(slurm.get("schedulerparameters"));
    for (const auto option : split(all, ','))
        if (option.starts_with(name)) return parse_number(option.substr(name.size()));
    return std::nullopt;
}

bool has_topology(const SlurmConf& slurm) {
    const std::string plugin = lower(slurm.get("topologyplugin", "topology/none"));
    std::error_code hidden;
    return !(plugin.ends_with("none") || plugin.ends_with("default") || plugin.ends_with("flat")) ||
           std::filesystem::exists(slurm.file().parent_path() / "topology.yaml", hidden);
}

std::unordered_map<std::string, std::string> declared_features(const std::vector<SlurmConf::Line>& lines) {
    std::unordered_map<std::string, std::string> declared;
    std::string by_default;
    for (const SlurmConf::Line& line : lines) {
        if (!line.contains("nodename")) continue;
        const auto own = line.contains("features") ? line.find("features") : line.find("feature");
        const std::string features = own != line.end() ? own->second : by_default;
        if (lower(line.at("nodename")) == "default") {
            by_default = features;
            continue;
        }
        std::string ours;
        for (const auto feature : split(features, ','))
            if (cooling_promised(feature)) ours.append(feature).append(",");
        if (ours.empty()) continue;
        for (const auto& node : expand_hosts(line.at("nodename")).value_or(std::vector<std::string>{}))
            declared[node] = ours;
    }
    return declared;
}

bool may_suspend(const std::vector<SlurmConf::Line>& lines) {
    return std::ranges::any_of(lines, [](const SlurmConf::Line& line) {
        const auto mode = line.find("preemptmode");
        return mode != line.end() && (mentions(mode->second, "suspend") || mentions(mode->second, "gang"));
    });
}

} // namespace

Hazards hazards_of(const SlurmConf& slurm, const Hazards& before) {
    return {.may_hold_batch_in_slurmctld = !client::plugin_line(slurm) && !slurm::loses_held_batch_jobs() &&
                                           !may_suspend(slurm.lines_beside(slurm.file().filename())),
            .jobs_are_private = before.jobs_are_private || slurm.lists("privatedata", "jobs")};
}

config::SiteConfig with_slurm_settings(config::SiteConfig config, const SlurmConf& slurm, const Hazards& hazards) {
    const auto lines = slurm.lines_beside(slurm.file().filename());
    const std::string energy = slurm.get("acctgatherenergytype");
    const std::string feature_plugins = lower(slurm.get("nodefeaturesplugins"));
    Site& site = config.site;
    site.cluster = lower(slurm.get("clustername", "cluster"));
    site.slurm = {.has_backup = slurm.all("slurmctldhost").size() > 1 && config.daemons.size() > 1,
                  .preempts_by_qos = lower(slurm.get("preempttype")).ends_with("qos"),
                  .may_hold_batch_in_slurmctld = hazards.may_hold_batch_in_slurmctld,
                  .features_are_fixed = !feature_plugins.empty() && feature_plugins != "none",
                  // rapl reads only processors and memory, and the other two only GPUs.
                  .reads_node_power =
                      !mentions(energy, "rapl") && !mentions(energy, "gpu") && !mentions(energy, "rsmi"),
                  .backfill_every = Seconds{std::max(1.0, scheduler_parameter(slurm, "bf_interval=").value_or(30))},
                  .backfill_window = Seconds{60 * scheduler_parameter(slurm, "bf_window=").value_or(1440)},
                  .declared_features = declared_features(lines)};
    // Weights take precedence over the topology plugin's choice of nodes.
    site.placement.weights = config.weights.value_or(!has_topology(slurm));
    site.placement.features = site.placement.features && !site.slurm.features_are_fixed;
    return config;
}

int slurmctld_index(const config::SiteConfig& config, const SlurmConf& slurm) {
    const auto hosts = slurm.all("slurmctldhost");
    if (hosts.size() < 2 || config.daemons.size() < 2) return 0;
    if (config.slurmctld_index && std::cmp_less(*config.slurmctld_index, hosts.size())) return *config.slurmctld_index;
    const std::string host = host_name();
    const auto short_name = [](std::string_view name) { return lower(name.substr(0, name.find_first_of(".("))); };
    for (std::size_t i = 0; i < hosts.size() && !config.slurmctld_index; ++i)
        if (short_name(hosts[i]) == short_name(host)) return static_cast<int>(i);
    throw std::runtime_error{fmt::format(
        "{}: slurmctld_index: this host, {}, is none of the {} SlurmctldHost lines, so both daemons would act; set "
        "slurmctld_index to 0 beside the first slurmctld and to 1 beside the second",
        config.file.string(), host, hosts.size())};
}

} // namespace precool::daemon

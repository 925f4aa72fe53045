#pragma once

#include "adapters/settings/site_config.hpp"
#include "client/slurm_conf.hpp"

namespace precool::daemon {

/// A daemon that went by an old reading of these would cost jobs their launch, or show private ones.
struct Hazards {
    bool may_hold_batch_in_slurmctld = false;
    bool jobs_are_private = false;

    bool operator==(const Hazards&) const = default;
};

/// Jobs that were private `before` stay so, since Slurm may not yet have read a file that makes them public.
Hazards hazards_of(const client::SlurmConf& slurm, const Hazards& before = {});

/// Adds what Slurm's own files say to the site's settings.
config::SiteConfig with_slurm_settings(config::SiteConfig config, const client::SlurmConf& slurm,
                                       const Hazards& hazards);

/// Tells which SlurmctldHost this daemon stands beside. Throws std::runtime_error if two daemons could then both act.
int slurmctld_index(const config::SiteConfig& config, const client::SlurmConf& slurm);

} // namespace precool::daemon

#pragma once

#include "cluster/slurm_calls.hpp"

/// These are all the changes that precool makes in Slurm. Each throws std::runtime_error on failure.
namespace precool::slurm {

void write(const Site& site, const UpdateNodes& update);
void write(const Site& site, const Cluster& cluster, const CreateBarrier& creation);
void write(const Site& site, const UpdateBarrier& update);
void write(const RemoveBarrier& removal);
void write(const SetPass& setting);
void write(const ReleaseJob& release);
void write(const ExtendJob& extension);
void write(const ForbidRequeue& ban);
void write(const Notify& notice);

/// Says whether the job had to be requeued.
bool write(const RelaunchJob& relaunch);

} // namespace precool::slurm

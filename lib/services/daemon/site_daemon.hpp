#pragma once

#include "adapters/slurm/session.hpp"
#include "client/slurm_conf.hpp"
#include "services/daemon/engine.hpp"
#include "services/daemon/learning.hpp"
#include "services/daemon/slurm_settings.hpp"

namespace precool::daemon {

/// This is everything that is built from one reading of the configuration. A reload makes a new one beside the old, so
/// whatever can fail happens in the constructor, and nothing is changed in Slurm or the racks before `start`.
class SiteDaemon {
  public:
    /// It carries on from an `earlier` daemon of the same process, if there is one, and else from the state files.
    /// `is_ordered` says that an administrator has asked for this reload.
    SiteDaemon(config::SiteConfig site_config, client::SlurmConf slurm_conf, const SiteDaemon* earlier = nullptr,
               bool is_ordered = false);
    SiteDaemon(const SiteDaemon&) = delete;
    SiteDaemon& operator=(const SiteDaemon&) = delete;
    ~SiteDaemon() { engine.stop(); }

    /// Root, SlurmUser, SlurmdUser and the daemon's own user may speak for Slurm, and see every job.
    [[nodiscard]] bool is_trusted(std::uint32_t uid) const { return trusted_.contains(uid); }
    [[nodiscard]] bool jobs_are_private() const { return hazards.jobs_are_private; }

    /// Says whether anyone who reaches the port may see the ids of jobs.
    [[nodiscard]] bool shows_jobs() const { return config.show_names || !jobs_are_private(); }

    /// An empty name means every rack. It throws std::invalid_argument for a name that no rack has.
    [[nodiscard]] std::vector<RackId> racks_named(const std::string& name) const;

    /// An empty name means every rack. These three throw std::invalid_argument.
    void set_paused(const std::string& rack, bool paused);

    /// Pauses every rack until `set_paused` resumes it or the process ends.
    void release();
    void assume(const std::string& rack, std::optional<Watts> capacity);

    /// These two return once the change is on the disk, and throw std::invalid_argument.
    void reduce(const std::string& name, Watts capacity, Seconds wait, Seconds length);
    void clear_reductions(const std::string& name);

    /// Stops the engine, and moves the end of each job that would lose time to the caps that the agents keep.
    void part();

    /// Notes the release of a hook that has called: on that node or, with an empty name, beside slurmctld.
    void heard_from(const std::string& node, const std::string& version);

    struct Hooks {
        std::map<std::string, std::string> versions;
        std::set<std::string> silent; ///< These nodes have finished a job with no word from their plugin.
    };
    [[nodiscard]] Hooks hooks() const;

    const client::SlurmConf slurm;
    const Hazards hazards;
    const config::SiteConfig config;
    journal::Journal journal;

  private:
    void change_reductions(const std::string& name, scheduling::Input change);
    slurm::Result serve_slurm(const slurm::Call& call);

    std::set<std::uint32_t> trusted_;
    slurm::Session session_;
    mutable std::mutex mutex_;
    std::set<std::string> paused_;
    std::set<std::string> released_;
    std::map<std::string, std::string> hook_versions_;
    std::map<JobId, NodeId> launched_; ///< These batch jobs run on one node, where their plugin must have run too.
    std::set<NodeId> used_nodes_;

  public:
    // These have threads that use the members above.
    Engine engine;
    Learning learning{config, engine};
    Lane queries; ///< The journal is searched here, so that no report can keep a hook waiting.
    Lane replies; ///< Replies to agents are sealed here, so that nobody waits for munged under the lock.
};

} // namespace precool::daemon

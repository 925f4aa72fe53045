#include "services/daemon/site_daemon.hpp"

#include "core/text.hpp"
#include "io/process/host.hpp"
#include "io/process/log.hpp"
#include "io/process/service.hpp"
#include "services/daemon/slurm_settings.hpp"
#include "services/daemon/state_files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

namespace precool::daemon {
namespace {

using namespace scheduling;

/// To anyone else, a slurmctld that keeps jobs private lists none, and every rack would seem idle.
void require_sight_of_jobs(const client::SlurmConf& slurm) {
    if (!slurm.lists("privatedata", "jobs") || geteuid() == 0) return;
    const std::string name = slurm.get("slurmuser", "root");
    if (uid_of(name) == geteuid()) return;
    throw std::runtime_error{fmt::format("{}: PrivateData hides jobs from this user; run precoold as SlurmUser, {}",
                                         slurm.file().string(), name)};
}

config::SiteConfig prepared(config::SiteConfig config, const client::SlurmConf& slurm, const Hazards& hazards) {
    require_sight_of_jobs(slurm);
    std::error_code ignored;
    std::filesystem::create_directories(config.state_dir, ignored); // The journal reports a failure.
    return with_slurm_settings(std::move(config), slurm, hazards);
}

std::set<std::uint32_t> trusted_users(const client::SlurmConf& slurm) {
    std::set<std::uint32_t> uids{0, geteuid()};
    for (const char* key : {"slurmuser", "slurmduser"})
        if (const auto uid = uid_of(slurm.get(key, "root"))) uids.insert(*uid);
    return uids;
}

Memory memory_of(const SiteDaemon* earlier, bool is_ordered, const std::filesystem::path& state_dir) {
    if (earlier == nullptr) return read_memory(state_dir);
    Memory memory =
        earlier->engine.inspect([](const Coordinator& coordinator, Instant) { return coordinator.memory(); });
    // Only an administrator's own reload says that a meter which has gone is gone for good.
    if (is_ordered) memory.series.clear();
    return memory;
}

} // namespace

SiteDaemon::SiteDaemon(config::SiteConfig site_config, client::SlurmConf slurm_conf, const SiteDaemon* earlier,
                       bool is_ordered)
    : slurm{std::move(slurm_conf)},
      hazards{hazards_of(slurm, earlier != nullptr && !is_ordered ? earlier->hazards : Hazards{})},
      config{prepared(std::move(site_config), slurm, hazards)},
      journal{config.state_dir / "events.db", config.keep_events}, trusted_{trusted_users(slurm)},
      session_{config.site, slurmctld_index(config, slurm)}, paused_{read_paused(config.state_dir)},
      engine{config,
             memory_of(earlier, is_ordered, config.state_dir),
             journal,
             {.serve_slurm = [this](const slurm::Call& call) { return serve_slurm(call); },
              .store_run = [this](const estimates::Finished& run) { learning.store(run); }}} {
    bool is_all_released = false;
    if (earlier != nullptr) {
        const std::scoped_lock lock{earlier->mutex_};
        released_ = earlier->released_;
        is_all_released = !released_.empty() && released_.size() == earlier->config.site.racks.size();
        hook_versions_ = earlier->hook_versions_;
    }
    std::set<std::string> released;
    for (RackId rack = 0; rack < config.site.racks.size(); ++rack) {
        const std::string& name = config.site.racks[rack].name;
        if (is_all_released || released_.contains(name)) released.insert(name);
        if (paused_.contains(name) || released.contains(name)) engine.post(Pause{.rack = rack});
    }
    released_ = std::move(released);
}

slurm::Result SiteDaemon::serve_slurm(const slurm::Call& call) {
    learning.follow_hardware();
    slurm::Result result = session_.serve(call);
    if (!result.jobs || !result.jobs->is_whole) return result;
    const std::scoped_lock lock{mutex_};
    for (const auto& [id, completed] : result.jobs->ended)
        if (const auto job = launched_.find(id); job != launched_.end() && completed) used_nodes_.insert(job->second);
    launched_.clear();
    for (const Job& job : result.jobs->active)
        if (job.batch && job.shares.size() == 1) launched_[job.id] = job.shares.front().node;
    return result;
}

void SiteDaemon::part() {
    // systemd waits only so long for a stop, and a dead slurmctld takes many seconds over each call.
    const Instant deadline = service::now() + Seconds{20};
    engine.stop();
    const auto payments =
        engine.inspect([](const Coordinator& coordinator, Instant now) { return coordinator.parting_payments(now); });
    for (const slurm::ExtendJob& payment : payments) {
        if (service::now() > deadline) break;
        if (const std::string error = session_.serve(payment).error; !error.empty()) {
            log::warn("{}", error);
            continue;
        }
        engine.post(Paid{payment});
        engine.tell(engine.inspect([&](const Coordinator& coordinator, Instant) {
            const double by = payment.by.count();
            return job_event(
                Event::Kind::extended, coordinator.ledger().find(payment.id)->job,
                fmt::format("its end is moved by {:.0f} s, for the caps that stay while the daemon is stopped", by), {},
                by);
        }));
    }
    if (!payments.empty()) engine.store_now();
}

std::vector<RackId> SiteDaemon::racks_named(const std::string& name) const {
    std::vector<RackId> racks;
    for (RackId id = 0; id < config.site.racks.size(); ++id)
        if (name.empty() || config.site.racks[id].name == name) racks.push_back(id);
    if (!racks.empty() || name.empty()) return racks;
    std::vector<std::string> names;
    names.reserve(config.site.racks.size());
    for (const SiteRack& rack : config.site.racks) names.push_back(rack.name);
    const auto meant = nearest_word(name, names);
    throw std::invalid_argument{fmt::format("there is no rack {}; {}", name,
                                            meant ? "did you mean " + *meant + "?" : "precool status lists them")};
}

void SiteDaemon::set_paused(const std::string& rack, bool paused) {
    const std::scoped_lock lock{mutex_};
    for (const RackId id : racks_named(rack)) {
        const std::string& name = config.site.racks[id].name;
        engine.post(Pause{.rack = id, .paused = paused});
        if (paused) paused_.insert(name);
        if (!paused) paused_.erase(name);
        if (!paused) released_.erase(name);
    }
    try {
        write_paused(config.state_dir, paused_);
    } catch (const std::runtime_error& error) {
        throw std::invalid_argument{fmt::format("done, but it will not outlast a restart: {}", error.what())};
    }
}

void SiteDaemon::release() {
    const std::scoped_lock lock{mutex_};
    for (const RackId id : racks_named("")) {
        engine.post(Pause{.rack = id});
        released_.insert(config.site.racks[id].name);
    }
}

void SiteDaemon::assume(const std::string& rack, std::optional<Watts> capacity) {
    if (rack.empty()) throw std::invalid_argument{"name a rack; precool status lists them"};
    const RackId id = racks_named(rack).front();
    engine.update([&](Coordinator& coordinator, Instant now) {
        if (capacity && coordinator.budgets().trouble(id).empty())
            throw std::invalid_argument{
                fmt::format("rack {} is not silent, so its controller or capacity_w has the last word", rack)};
        coordinator.handle(Assume{.rack = id, .capacity = capacity}, now);
    });
}

void SiteDaemon::reduce(const std::string& name, Watts capacity, Seconds wait, Seconds length) {
    constexpr Seconds year{366 * 86'400};
    if (!(capacity >= Watts{0} && capacity <= Watts{1e9})) throw std::invalid_argument{"--watts: not from 0 to 1e9"};
    if (!(wait >= Seconds{0} && wait <= year)) throw std::invalid_argument{"--in-s: not from 0 to a year"};
    if (!(length > Seconds{0} && length <= year)) throw std::invalid_argument{"--for-s: not above 0 and up to a year"};
    const Seconds from = std::chrono::system_clock::now().time_since_epoch() + wait;
    change_reductions(name,
                      Memory::Reduction{.name = name, .capacity = capacity, .from = from, .until = from + length});
}

void SiteDaemon::clear_reductions(const std::string& name) { change_reductions(name, ClearReductions{name}); }

void SiteDaemon::change_reductions(const std::string& name, Input change) {
    constexpr std::size_t most_reductions = 1000;
    std::uint64_t polls = 0;
    engine.update([&](Coordinator& coordinator, Instant now) {
        const Budgets& budgets = coordinator.budgets().budgets();
        const auto& reductions = coordinator.budgets().reductions();
        bool is_known = std::ranges::count(reductions, name, &Memory::Reduction::name) > 0;
        for (BudgetId id = 0; id < budgets.size(); ++id) is_known = is_known || budgets[id].name == name;
        if (!is_known)
            throw std::invalid_argument{
                fmt::format("there is no rack, loop or budget {}; precool status lists them", name)};
        if (reductions.size() >= most_reductions && std::holds_alternative<Memory::Reduction>(change))
            throw std::invalid_argument{fmt::format("there are {} reductions already; clear some", most_reductions)};
        coordinator.handle(std::move(change), now);
        polls = coordinator.slurm().health().polls_begun;
    });
    if (const std::string trouble = engine.store_now(); !trouble.empty())
        throw std::invalid_argument{"done, but it will not outlast a restart: " + trouble};
    // A job that is submitted as soon as the command returns must already meet the gate. The caller waits for 5 s.
    const auto gives_up_at = std::chrono::steady_clock::now() + Seconds{4};
    const auto is_written = [&](const Coordinator& coordinator, Instant now) {
        return coordinator.slurm().health().polls_ended > polls || now > gives_up_at;
    };
    while (!engine.inspect(is_written)) std::this_thread::sleep_for(std::chrono::milliseconds{50});
}

void SiteDaemon::heard_from(const std::string& node, const std::string& version) {
    const std::scoped_lock lock{mutex_};
    if (node.empty() || config.site.node_ids.contains(node)) hook_versions_[node] = version.substr(0, 32);
}

SiteDaemon::Hooks SiteDaemon::hooks() const {
    const std::scoped_lock lock{mutex_};
    Hooks hooks{.versions = hook_versions_};
    for (const NodeId node : used_nodes_)
        if (!hook_versions_.contains(config.site.nodes[node].name)) hooks.silent.insert(config.site.nodes[node].name);
    return hooks;
}

} // namespace precool::daemon

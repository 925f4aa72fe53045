#include "adapters/slurm/writer.hpp"

#include "adapters/slurm/api.hpp"
#include "io/hostlist/fold.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

namespace precool::slurm {
namespace {

using Kind = Barrier::Kind;

std::string host_list(const Site& site, const std::vector<NodeId>& nodes, std::vector<std::string> names = {}) {
    names.reserve(names.size() + nodes.size());
    for (const NodeId node : nodes) names.push_back(site.nodes[node].name);
    return fold_hosts(names);
}

Seconds from_now(Instant instant) { return instant - std::chrono::steady_clock::now(); }

std::time_t time_of(Instant instant) { return std::time(nullptr) + std::lround(from_now(instant).count()); }

std::string title_of(const std::string& name) { return name == fence_name ? "the fence" : "the reservation " + name; }

resv_desc_msg_t reservation_named(std::string& name) {
    resv_desc_msg_t message;
    slurm_init_resv_desc_msg(&message);
    message.name = name.data();
    return message;
}

std::uint64_t flags_of(Kind kind) {
    // Without FLEX, a job would be killed at the end of its pass. With OVERLAP too, it would pass every reservation.
    if (kind == Kind::pass) return RESERVE_FLAG_IGN_JOBS | RESERVE_FLAG_FLEX | RESERVE_FLAG_NO_HOLD_JOBS;
    return RESERVE_FLAG_IGN_JOBS | RESERVE_FLAG_OVERLAP | RESERVE_FLAG_PURGE_COMP |
           (kind == Kind::gate ? RESERVE_FLAG_TIME_FLOAT : 0);
}

bool try_update_job(std::string job, const auto& fill) {
    job_desc_msg_t message;
    slurm_init_job_desc_msg(&message);
    message.job_id_str = job.data();
    fill(message);
    job_array_resp_msg_t* raw = nullptr;
    if (slurm_update_job2(&message, &raw) != SLURM_SUCCESS) return false;
    const Owned<job_array_resp_msg_t, slurm_free_job_array_resp> response{raw};
    return true;
}

void update_job(const std::string& job, const std::string& action, const auto& fill) {
    if (!try_update_job(job, fill)) fail(action);
}

/// Says that every part of that run is still running, and past its prolog.
bool is_running(const RelaunchJob& run, const std::string& action) {
    const JobTable table = load_job(run.id, SHOW_ALL | SHOW_LOCAL, action);
    return std::ranges::all_of(std::span{table->job_array, table->record_count}, [&](const slurm_job_info_t& record) {
        const std::uint32_t state = record.job_state & (JOB_STATE_BASE | JOB_CONFIGURING | JOB_COMPLETING);
        return (record.job_id != run.id && record.het_job_id != run.id) ||
               (state == JOB_RUNNING && record.restart_cnt == run.restart);
    });
}

/// slurmctld makes a job's batch step as it launches the script, and keeps that step until the job has ended.
bool has_step(JobId id, const std::string& action) {
    job_step_info_response_msg_t* raw = nullptr;
    if (load_steps(id, &raw) != SLURM_SUCCESS) fail(action);
    const Owned<job_step_info_response_msg_t, slurm_free_job_step_info_response_msg> table{raw};
    return std::ranges::any_of(std::span{table->job_steps, table->job_step_count}, [&](const job_step_info_t& step) {
        return step.step_id.job_id == id && step.step_id.step_id != SLURM_EXTERN_CONT;
    });
}

} // namespace

void write(const Site& site, const UpdateNodes& update) {
    std::string names = host_list(site, update.nodes, update.strays);
    auto features = update.features;
    update_node_msg_t message;
    slurm_init_update_node_msg(&message);
    message.node_names = names.data();
    if (features) {
        message.features = features->first.data();
        message.features_act = features->second.data();
    }
    if (update.weight) message.weight = *update.weight;
    if (slurm_update_node(&message) != SLURM_SUCCESS) fail("update nodes " + names);
}

void write(const Site& site, const Cluster& cluster, const CreateBarrier& creation) {
    const Barrier& barrier = creation.barrier;
    std::string name = barrier.name;
    std::string users = barrier.kind == Kind::pass ? std::to_string(barrier.uid) : "root";
    std::string nodes = host_list(site, barrier.nodes);
    resv_desc_msg_t message = reservation_named(name);
    message.users = users.data();
    message.node_list = nodes.data();
    message.flags = flags_of(barrier.kind);
    if (barrier.lease) message.purge_comp_time = static_cast<std::uint32_t>(barrier.lease->count());
    if (barrier.kind == Kind::gate) {
        message.start_time = time_of(barrier.start);
        message.duration = static_cast<std::uint32_t>((barrier.end - barrier.start).count() / 60);
    } else {
        // A pass is ended by moving its end to the present, which must lie after its start.
        message.start_time = std::time(nullptr) - (barrier.kind == Kind::pass ? 1 : 0);
        message.end_time = time_of(barrier.end);
    }
    std::vector<std::uint32_t> cores;
    if (barrier.kind == Kind::core_fence) {
        std::vector<NodeId> in_order = barrier.nodes;
        std::ranges::sort(in_order, {}, [&](NodeId node) { return cluster.nodes[node].position; });
        for (const NodeId node : in_order) cores.push_back(static_cast<std::uint32_t>(cluster.nodes[node].cores));
        cores.push_back(0);
#if SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(23, 11, 0)
        message.core_cnt = std::accumulate(cores.begin(), cores.end(), 0U);
#else
        message.core_cnt = cores.data();
#endif
    }
    if (!ReservationName{slurm_create_reservation(&message)}) fail("create " + title_of(barrier.name));
}

void write(const Site& site, const UpdateBarrier& update) {
    const Barrier& barrier = update.barrier;
    std::string name = barrier.name;
    std::string nodes = update.moves ? host_list(site, barrier.nodes) : "";
    resv_desc_msg_t message = reservation_named(name);
    if (update.moves) message.node_list = nodes.data();
    if (barrier.kind != Kind::gate) message.end_time = time_of(barrier.end);
    if (barrier.lease) message.purge_comp_time = static_cast<std::uint32_t>(std::ceil(barrier.lease->count()));
    if (slurm_update_reservation(&message) != SLURM_SUCCESS) fail("update " + title_of(barrier.name));
}

void write(const RemoveBarrier& removal) {
    std::string name = removal.name;
    reservation_name_msg_t message{.name = name.data()};
    if (slurm_delete_reservation(&message) == SLURM_SUCCESS || errno == ESLURM_RESERVATION_INVALID) return;
    if (errno != ESLURM_RESERVATION_BUSY || barrier_kind(name) != Kind::pass) fail("remove " + title_of(name));
    resv_desc_msg_t ending = reservation_named(name);
    ending.end_time = std::time(nullptr);
    if (slurm_update_reservation(&ending) != SLURM_SUCCESS) fail("end " + title_of(name));
}

void write(const SetPass& setting) {
    std::string pass = setting.pass;
    update_job(setting.job, "set the reservation of job " + setting.job,
               [&](job_desc_msg_t& message) { message.reservation = pass.data(); });
}

void write(const ReleaseJob& release) {
    update_job(release.job, "release job " + release.job, [](job_desc_msg_t& message) { message.priority = INFINITE; });
}

void write(const ExtendJob& extension) {
    const std::string action =
        std::string{"give the job back the time that it was "} + (extension.is_for_cap ? "slowed" : "held");
    // An administrator may have moved the end since the last poll.
    const JobTable table = load_job(extension.id, SHOW_ALL | SHOW_LOCAL, action);
    const std::span records{table->job_array, table->record_count};
    const auto record = std::ranges::find(records, extension.id, &slurm_job_info_t::job_id);
    if (record == records.end() || record->restart_cnt != extension.restart ||
        (record->job_state & JOB_STATE_BASE) > JOB_SUSPENDED)
        return;
    // The plain id of an array or a heterogeneous job would name all of its records.
    const Job job{.id = record->job_id,
                  .array_id = record->array_job_id,
                  .array_task = record->array_task_id,
                  .het_id = record->het_job_id,
                  .het_offset = record->het_job_offset};
    update_job(job.handle(), action, [&](job_desc_msg_t& message) {
        message.end_time = record->end_time + std::lround(extension.by.count());
        // When a job is resumed, Slurm works out its end afresh from a limit in whole minutes, which must cover it.
        const std::time_t run_s = record->suspend_time != 0
                                      ? message.end_time - record->suspend_time + record->pre_sus_time
                                      : message.end_time - record->start_time;
        const auto minutes = static_cast<std::uint32_t>((run_s + 59) / 60);
        if (minutes > record->time_limit) message.time_limit = minutes;
    });
}

void write(const Notify& notice) {
    std::string text = notice.text;
    if (slurm_notify_job(job_argument(notice.id), text.data()) != SLURM_SUCCESS) fail("send the job a message");
}

bool write(const RelaunchJob& relaunch) {
    const std::string looking = "see whether the job, which was suspended early, has been launched";
    // The listing showed this run past its prolog, so Slurm had launched it by then if it ever will. A job that has
    // since ended has no step either, so its state is read last.
    if (has_step(relaunch.id, looking) || !is_running(relaunch, looking)) return false;
    const std::string action = "requeue the job, which was suspended before its launch and which Slurm will never run";
    for (const std::string& part : relaunch.no_requeue)
        update_job(part, action, [](job_desc_msg_t& message) { message.requeue = 1; });
    // With this flag, a job that has been cancelled meanwhile stays so.
    if (slurm_requeue(job_argument(relaunch.id), JOB_RUNNING) != SLURM_SUCCESS) fail(action);
    return true;
}

void write(const ForbidRequeue& ban) {
    const auto forbid = [](job_desc_msg_t& message) { message.requeue = 0; };
    if (!try_update_job(ban.job, forbid) && errno != ESLURM_INVALID_JOB_ID && errno != ESLURM_ALREADY_DONE)
        fail("set Requeue=0 again on job " + ban.job);
}

} // namespace precool::slurm

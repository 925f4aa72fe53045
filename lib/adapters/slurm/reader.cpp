#include "adapters/slurm/reader.hpp"

#include "adapters/slurm/convert.hpp"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

namespace precool::slurm {
namespace {

constexpr int plans_per_partition = 200;
constexpr std::uint16_t with_gpus = SHOW_ALL | SHOW_DETAIL | SHOW_LOCAL;

/// Runs a query with the time of its last answer. Null means that nothing has changed.
template <class Message, auto release> Owned<Message, release> load(std::time_t& last, const char* action, auto query) {
    // Once the clock has been set back, every change would seem older than the last answer.
    if (last > std::time(nullptr)) last = 0;
    Message* raw = nullptr;
    if (query(last, &raw) != SLURM_SUCCESS) {
        if (errno == SLURM_NO_CHANGE_IN_DATA) return nullptr;
        fail(action);
    }
    if (raw == nullptr) return nullptr;
    last = raw->last_update;
    return Owned<Message, release>{raw};
}

} // namespace

void initialise(const std::filesystem::path& slurm_conf) { slurm_init(slurm_conf.c_str()); }

bool controller_answers(int index) { return slurm_ping(index) == SLURM_SUCCESS; }

bool loses_held_batch_jobs() { return SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(25, 11, 0); }

JobId array_task_job(JobId array, std::uint32_t task) {
    const JobTable table = load_job(array, SHOW_ALL, "find the array");
    const std::span records{table->job_array, table->record_count};
    const auto record = std::ranges::find(records, task, &slurm_job_info_t::array_task_id);
    if (record != records.end()) return record->job_id;
    // Tasks that still wait share the array's own record.
    if (std::ranges::any_of(records, [](const auto& other) { return other.array_task_str != nullptr; })) return array;
    throw std::runtime_error{"Slurm no longer has that task"};
}

Reader::Reader(const Site& site) : site_{&site} {}

void Reader::forget() { nodes_read_ = partitions_read_ = reservations_read_ = jobs_read_ = 0; }

bool Reader::refresh_nodes() {
    const auto table =
        load<node_info_msg_t, slurm_free_node_info_msg>(nodes_read_, "list the nodes", [](auto since, auto out) {
            return slurm_load_node(since, out, SHOW_ALL | SHOW_LOCAL);
        });
    if (!table) return false;
    std::vector<std::optional<NodeId>> node_at;
    cluster_.nodes.assign(site_->nodes.size(), {});
    cluster_.strays.clear();
    unmapped_.clear();
    for (const node_info_t& record : std::span{table->node_array, table->record_count}) {
        const auto id = site_->node_ids.find(text_of(record.name));
        node_at.push_back(id != site_->node_ids.end() ? std::optional{id->second} : std::nullopt);
        if (record.name == nullptr) continue;
        NodeState state = node_state(record);
        state.position = node_at.size();
        if (!node_at.back()) cluster_.strays.push_back({.name = record.name, .state = state});
        if (node_at.back())
            cluster_.nodes[id->second] = std::move(state);
        else
            unmapped_.push_back(
                {.name = record.name, .gres = std::move(state.gres), .features = std::move(state.features)});
    }
    // The other tables name nodes by their place in this one.
    if (node_at != node_at_) partitions_read_ = reservations_read_ = jobs_read_ = 0;
    node_at_ = std::move(node_at);
    return true;
}

bool Reader::refresh_partitions() {
    const auto table = load<partition_info_msg_t, slurm_free_partition_info_msg>(
        partitions_read_, "list the partitions",
        [](auto since, auto out) { return slurm_load_partitions(since, out, SHOW_ALL | SHOW_LOCAL); });
    if (!table) return false;
    const Converter convert{*site_, node_at_};
    cluster_.partitions.clear();
    for (const partition_info_t& record : std::span{table->partition_array, table->record_count}) {
        auto nodes = convert.nodes(record.node_inx);
        const int unmapped = static_cast<int>(record.total_nodes) - static_cast<int>(nodes.size());
        cluster_.partitions.push_back({.name = text_of(record.name),
                                       .nodes = std::move(nodes),
                                       .unmapped_nodes = std::max(0, unmapped),
                                       .tier = record.priority_tier});
    }
    return true;
}

bool Reader::refresh_reservations() {
    const auto table = load<reserve_info_msg_t, slurm_free_reservation_info_msg>(
        reservations_read_, "list the reservations", slurm_load_reservations);
    if (!table) return false;
    const Converter convert{*site_, node_at_};
    cluster_.reservations.clear();
    cluster_.barriers.clear();
    for (const reserve_info_t& record : std::span{table->reservation_array, table->record_count})
        convert.add(record, cluster_);
    return true;
}

bool Reader::refresh_cluster() {
    // After a step of the clock, every time that was read before is wrong.
    if (std::exchange(clock_offset_, clock_offset()) != clock_offset()) forget();
    const std::array changes{refresh_nodes(), refresh_partitions(), refresh_reservations()};
    cluster_.mark_fenced(std::chrono::steady_clock::now());
    return std::ranges::count(changes, true) > 0;
}

std::optional<Jobs> Reader::jobs() {
    const auto table = load<job_info_msg_t, slurm_free_job_info_msg>(
        jobs_read_, "list the jobs", [](auto since, auto out) { return slurm_load_jobs(since, out, with_gpus); });
    if (!table) return std::nullopt;
    const Converter convert{*site_, node_at_};
    const std::span records{table->job_array, table->record_count};

    // Slurm's own order: the partition's tier, then priority, then age.
    std::map<std::string_view, int> tiers;
    for (const auto& partition : cluster_.partitions) tiers[partition.name] = partition.tier;
    std::vector<std::tuple<int, std::int64_t, std::uint32_t, const slurm_job_info_t*>> order;
    order.reserve(records.size());
    for (const slurm_job_info_t& record : records) {
        const int tier = record.partition != nullptr ? tiers[record.partition] : 0;
        order.emplace_back(-tier, -std::int64_t{record.priority}, record.job_id, &record);
    }
    std::ranges::sort(order);

    Jobs jobs{.queue = QueueCut{}};
    std::map<std::string_view, int> plans;
    for (const auto& [tier, priority, id, record] : order) {
        const bool has_plan = record->sched_nodes != nullptr && record->partition != nullptr &&
                              (record->job_state & JOB_STATE_BASE) == JOB_PENDING;
        auto job = convert.job(*record, has_plan && ++plans[record->partition] <= plans_per_partition);
        const std::uint32_t state = record->job_state & JOB_STATE_BASE;
        if (!job) jobs.ended.emplace_back(id, state == JOB_COMPLETE || state == JOB_TIMEOUT);
        if (!job) continue;
        job->user = user_names_.of(job->uid);
        if (job->state == Job::State::pending)
            jobs.queue->add(std::move(*job));
        else
            jobs.active.push_back(std::move(*job));
    }
    return jobs;
}

std::optional<Job> Reader::job(JobId id) {
    job_info_msg_t* raw = nullptr;
    if (slurm_load_job(&raw, job_argument(id), with_gpus) != SLURM_SUCCESS) {
        if (errno == ESLURM_INVALID_JOB_ID) return std::nullopt;
        fail("look up the job");
    }
    const JobTable table{raw};
    // The id of an array or a heterogeneous job brings all of its records.
    const std::span records{table->job_array, table->record_count};
    const auto record = std::ranges::find(records, id, &slurm_job_info_t::job_id);
    auto job = record != records.end() ? Converter{*site_, node_at_}.job(*record) : std::nullopt;
    if (job) job->user = user_names_.of(job->uid);
    return job;
}

} // namespace precool::slurm

#include "adapters/slurm/convert.hpp"

#include "cluster/constraint.hpp"
#include "core/text.hpp"
#include "io/hostlist/expand.hpp"

#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>
#include <utility>

namespace precool::slurm {
namespace {

using Waits = JobShape::Waits;

constexpr Seconds plans_read_within{600};

/// One job's odd GRES string must not hide all the others. It counts as one GPU.
std::vector<Gres> gres_of(const char* text) {
    if (text == nullptr) return {};
    try {
        return parse_gres(text);
    } catch (const std::invalid_argument&) {
        return {{.count = 1}};
    }
}

/// Reads a text such as "gpu:a100:3(IDX:0,2-3),nic:1(IDX:1)". Later releases give shards as "shard:2(2/4,0/4)".
std::uint64_t gpu_indices(std::string_view detail) {
    std::uint64_t bits = 0;
    for (const auto entry : split(detail, ')')) {
        const auto open = entry.rfind('(');
        if (open == std::string_view::npos) continue;
        const auto name = split(entry.substr(0, open), ',').back();
        if (const auto kind = split(name, ':').front(); kind != "gpu" && kind != "shard" && kind != "mps") continue;
        if (!entry.substr(open).starts_with("(IDX:")) {
            const auto boards = split(entry.substr(open + 1), ',');
            for (std::size_t index = 0; index < std::min<std::size_t>(boards.size(), 64); ++index)
                if (parse_number(split(boards[index], '/').front()) > 0) bits |= 1ULL << index;
            continue;
        }
        for (const auto range : split(entry.substr(open + 5), ',')) {
            const auto ends = split(range, '-');
            for (unsigned index = 0; index < 64; ++index)
                if (index >= parse_number(ends.front()) && index <= parse_number(ends.back())) bits |= 1ULL << index;
        }
    }
    return bits;
}

Waits waits_of(const slurm_job_info_t& record, bool has_pass) {
    if (record.state_reason == FAIL_BAD_CONSTRAINTS && cooling_asked(text_of(record.features)) > Watts{0})
        return Waits::for_nodes;
    if (record.priority == 0) return Waits::for_something_else;
    if (record.state_reason == WAIT_DEPENDENCY) return Waits::for_other_jobs;
    switch (record.state_reason) {
    case WAIT_TIME: return Waits::for_its_time;
    case WAIT_RESERVATION: return record.resv_name != nullptr && !has_pass ? Waits::for_its_time : Waits::for_nodes;
    case WAIT_LICENSES: return Waits::for_licences;
    case WAIT_NO_REASON:
    case WAIT_PRIORITY:
    case WAIT_RESOURCES:
    case WAIT_NODE_NOT_AVAIL:
        if (record.dependency != nullptr && *record.dependency != 0) return Waits::for_other_jobs;
        return record.eligible_time > std::time(nullptr) ? Waits::for_its_time : Waits::for_nodes;
    default: return Waits::for_something_else;
    }
}

/// Gives the jobs in "afterany:12(unfulfilled),afterok:13(unfulfilled)", and none if another kind is there too.
std::vector<JobId> awaited_ends(const std::string& dependency) {
    std::vector<JobId> ids;
    for (const auto entry : split(dependency, ',')) {
        const auto fields = split(entry.substr(0, entry.find('(')), ':');
        const auto id = parse_number(fields.back());
        const bool waits_for_end =
            fields.front() == "afterany" || fields.front() == "afterok" || fields.front() == "afternotok";
        if (!waits_for_end || !id) return {};
        ids.push_back(static_cast<JobId>(*id));
    }
    return ids;
}

/// Reads the waiting tasks of an array from a list such as "0-9,20-40:2%4", where four may run together.
void read_tasks(const std::string& list, JobShape& shape) {
    constexpr std::size_t most_listed = 32;
    const auto sides = split(list, '%');
    double count = 0;
    for (const auto entry : split(sides.front(), ',')) {
        const auto stride = split(entry, ':');
        const auto ends = split(stride.front(), '-');
        // Slurm cuts a long list short with dots.
        const auto first = parse_number(ends.front());
        if (!first || entry.ends_with('.')) break;
        const double step = std::max(1.0, stride.size() > 1 ? parse_number(stride.back()).value_or(1) : 1);
        const double tasks = std::floor((parse_number(ends.back()).value_or(*first) - *first) / step) + 1;
        for (int i = 0; i < tasks && shape.tasks.size() < most_listed; ++i)
            shape.tasks.push_back(static_cast<std::uint32_t>(*first + i * step));
        count += tasks;
    }
    if (sides.size() > 1) count = std::min(count, parse_number(sides.back()).value_or(count));
    shape.copies = static_cast<int>(std::clamp(count, 1.0, 1e6));
}

/// Gives the megabytes that the job asks for, and says whether that is for each CPU.
std::pair<std::int64_t, bool> memory_of(const slurm_job_info_t& record) {
    if (record.pn_min_memory >= NO_VAL64) return {0, false};
    return {static_cast<std::int64_t>(record.pn_min_memory & ~MEM_PER_CPU), (record.pn_min_memory & MEM_PER_CPU) != 0};
}

bool is_pass(const char* reservation) { return text_of(reservation).starts_with(pass_prefix); }

Reservation::Kind kind_of(const reserve_info_t& record) {
    using Kind = Reservation::Kind;
    if ((record.flags & RESERVE_FLAG_TIME_FLOAT) != 0) return Kind::floating;
    if (record.core_spec_cnt > 0) return Kind::cores;
    if ((record.flags & RESERVE_FLAG_MAINT) != 0) return Kind::maintenance;
    return (record.flags & RESERVE_FLAG_OVERLAP) != 0 ? Kind::overlapping : Kind::ordinary;
}

int count_or(std::uint32_t count, int fallback) {
    return count == 0 || count >= NO_VAL ? fallback : static_cast<int>(count);
}

} // namespace

Seconds clock_offset() {
    thread_local Seconds kept{0};
    const Seconds offset = Seconds{std::chrono::system_clock::now().time_since_epoch()} -
                           Seconds{std::chrono::steady_clock::now().time_since_epoch()};
    if (std::chrono::abs(offset - kept) > Seconds{0.5}) kept = offset;
    return kept;
}

Converter::Converter(const Site& site, const std::vector<std::optional<NodeId>>& node_at)
    : site_{&site}, node_at_{&node_at}, offset_{clock_offset()} {}

Instant Converter::instant(std::time_t time) const { return Instant{Seconds{time} - offset_}; }

std::vector<std::optional<NodeId>> Converter::all_nodes(const std::int32_t* ranges) const {
    std::vector<std::optional<NodeId>> result;
    for (; ranges != nullptr && ranges[0] >= 0; ranges += 2)
        for (std::int32_t index = ranges[0]; index <= ranges[1]; ++index)
            result.push_back(std::cmp_less(index, node_at_->size()) ? (*node_at_)[index] : std::nullopt);
    return result;
}

std::vector<NodeId> Converter::nodes(const std::int32_t* ranges) const {
    std::vector<NodeId> result;
    for (const auto node : all_nodes(ranges))
        if (node) result.push_back(*node);
    return result;
}

JobShape Converter::shape(const slurm_job_info_t& record) const {
    JobShape shape{.waits = waits_of(record, is_pass(record.resv_name)),
                   .nodes = count_or(record.num_nodes, 1),
                   .cpus = count_or(record.num_cpus, 1),
                   .per_node = gres_of(record.tres_per_node),
                   .exclusive = record.shared == JOB_SHARED_NONE,
                   .contiguous = record.contiguous == 1,
                   .constraint = text_of(record.features),
                   .required = nodes(record.req_node_inx),
                   .excluded = nodes(record.exc_node_inx),
                   .eligible_at = instant(record.eligible_time),
                   .is_stranded = record.state_reason == FAIL_BAD_CONSTRAINTS &&
                                  (is_pass(record.resv_name) ||
                                   (record.priority == 0 && cooling_asked(text_of(record.features)) <= Watts{0}))};
    std::tie(shape.memory_mb, shape.memory_is_per_cpu) = memory_of(record);
    const auto ask = [&](const char* tres, int times) {
        for (const auto& gres : gres_of(tres)) {
            if (gres.kind != Gres::Kind::gpu) continue;
            shape.gpus = std::max(shape.gpus, gres.count * times);
            shape.gpu_type = gres.type;
        }
    };
    ask(record.tres_per_job, 1);
    ask(record.tres_per_task, count_or(record.num_tasks, shape.nodes));
    ask(record.tres_per_socket, shape.nodes * (record.sockets_per_node == NO_VAL16 ? 1 : record.sockets_per_node));
    if (record.array_task_str != nullptr) read_tasks(record.array_task_str, shape);
    if (shape.waits == Waits::for_other_jobs) shape.after = awaited_ends(text_of(record.dependency));
    return shape;
}

std::optional<Job> Converter::job(const slurm_job_info_t& record, bool wants_plan) const {
    const std::uint32_t state = record.job_state & JOB_STATE_BASE;
    if (state > JOB_SUSPENDED || (record.job_state & JOB_REVOKED) != 0) return std::nullopt;
    const bool has_pass = is_pass(record.resv_name);
    Job job{.id = record.job_id,
            .restart = record.restart_cnt,
            .array_id = record.array_job_id,
            .array_task = record.array_task_id < NO_VAL ? record.array_task_id : 0,
            .het_id = record.het_job_id,
            .het_offset = record.het_job_id != 0 ? record.het_job_offset : 0,
            .uid = record.user_id,
            .account = text_of(record.account),
            .name = text_of(record.name),
            .partition = text_of(record.partition),
            .qos = text_of(record.qos),
            .reservation = has_pass ? "" : text_of(record.resv_name),
            .pass = has_pass ? text_of(record.resv_name) : "",
            .licences = text_of(record.licenses),
            .priority = record.priority,
            .batch = record.batch_flag != 0,
            .preemptible = record.preemptable_time != 0,
            .may_requeue = record.requeue != 0,
            .submitted = record.submit_time,
            .suspended_at = instant(record.suspend_time)};
    if (record.start_time != 0) job.start = instant(record.start_time);
    if (record.time_limit < NO_VAL) job.limit = Seconds{60.0 * record.time_limit};
    if (state == JOB_PENDING) {
        job.shape = shape(record);
        if (!job.shape.tasks.empty()) job.array_task = job.shape.tasks.front();
        if (record.sched_nodes != nullptr &&
            (wants_plan || Seconds{record.start_time - std::time(nullptr)} < plans_read_within))
            for (const auto& name : expand_hosts(record.sched_nodes).value_or(std::vector<std::string>{}))
                if (const auto id = site_->node_ids.find(name); id != site_->node_ids.end())
                    job.shape.planned.push_back(id->second);
        return job;
    }

    job.state = (record.job_state & JOB_CONFIGURING) != 0 ? Job::State::configuring : Job::State::running;
    // Only `scontrol suspend` zeroes the priority.
    if (state == JOB_SUSPENDED) job.state = record.priority == 0 ? Job::State::suspended : Job::State::preempted;
    if (record.suspend_time != 0) job.suspended_after = Seconds{record.pre_sus_time};
    if (job.limit && state == JOB_RUNNING) job.limit = Seconds{record.end_time - record.start_time};
    const auto granted = all_nodes(record.node_inx);
    // Not every release tells the CPUs node by node.
    const int cpus = static_cast<int>(std::ceil(record.num_cpus / std::max(1.0, static_cast<double>(granted.size()))));
    // A backup slurmctld that has just taken over may grant "gpu:0" to a job that asked for some (seen on 22.05).
    // Nothing need keep that job from using them, so it is booked by its request.
    std::vector<Gres> asked;
    const auto names_none = [](const char* detail) { return gres_of(detail).empty(); };
    if (std::ranges::all_of(std::span{record.gres_detail_str, record.gres_detail_cnt}, names_none)) {
        const JobShape request = shape(record);
        asked = request.gres_on_each(request.nodes);
    }
    const auto [memory, is_per_cpu] = memory_of(record);
    for (std::size_t i = 0; i < granted.size(); ++i) {
        if (!granted[i]) continue;
        const char* detail = i < record.gres_detail_cnt ? record.gres_detail_str[i] : nullptr;
        job.shares.push_back({.node = *granted[i],
                              .gres = asked.empty() ? gres_of(detail) : asked,
                              .cpus = cpus,
                              .gpu_indices = gpu_indices(text_of(detail)),
                              .memory_mb = is_per_cpu ? memory * cpus : memory});
    }
    return job;
}

void Converter::add(const reserve_info_t& record, Cluster& cluster) const {
    std::string name = text_of(record.name);
    std::vector<NodeId> held = nodes(record.node_inx);
    const auto kind = barrier_kind(name);
    if (!kind)
        return cluster.reservations.push_back({.name = std::move(name),
                                               .nodes = std::move(held),
                                               .start = instant(record.start_time),
                                               .end = instant(record.end_time),
                                               .kind = kind_of(record)});
    std::ranges::sort(held);
    const bool has_strays = record.node_cnt > held.size();
    const bool has_lease = (record.flags & RESERVE_FLAG_PURGE_COMP) != 0;
    cluster.barriers.push_back({.kind = *kind,
                                .name = std::move(name),
                                .nodes = std::move(held),
                                .has_strays = has_strays,
                                .start = instant(record.start_time),
                                .end = instant(record.end_time),
                                .lease = has_lease ? std::optional{Seconds{record.purge_comp_time}} : std::nullopt});
}

NodeState node_state(const node_info_t& record) {
    const auto is = [&](std::uint64_t flags) { return (record.node_state & flags) != 0; };
    const std::uint32_t base = record.node_state & NODE_STATE_BASE;
    NodeState node{.known = true,
                   .up =
                       base != NODE_STATE_DOWN && base != NODE_STATE_FUTURE && !is(NODE_STATE_DRAIN | NODE_STATE_FAIL),
                   .asleep = is(NODE_STATE_POWERED_DOWN | NODE_STATE_POWERING_UP),
                   .completing = is(NODE_STATE_COMPLETING),
                   .dynamic = is(NODE_STATE_DYNAMIC_NORM),
                   .gres = gres_of(record.gres),
                   .cpus = record.cpus,
                   .cores = record.sockets * record.cores - record.core_spec_cnt,
                   .memory_mb = static_cast<std::int64_t>(record.real_memory - record.mem_spec_limit),
                   .features = text_of(record.features),
                   .active_features = text_of(record.features_act),
                   .weight = record.weight};
    node.kind = std::hash<std::string_view>{}(record.gres != nullptr ? record.gres : "");
    for (const std::uint64_t figure : std::initializer_list<std::uint64_t>{
             record.cpus, record.sockets, record.cores, record.threads, record.real_memory, record.tmp_disk})
        node.kind = node.kind * 1'000'003 + figure;
    if (record.energy != nullptr && record.energy->current_watts > 0 && record.energy->current_watts < NO_VAL)
        node.power = Watts{static_cast<double>(record.energy->current_watts)};
    return node;
}

} // namespace precool::slurm

#include "adapters/slurm/session.hpp"

#include "adapters/slurm/writer.hpp"
#include "scheduling/node_update.hpp"
#include "scheduling/writes.hpp"

#include <algorithm>
#include <stdexcept>

namespace precool::slurm {
namespace {

// NOLINTNEXTLINE(misc-multiple-inheritance): this is the usual way to visit a variant with lambdas.
template <class... Cases> struct Overloaded : Cases... {
    using Cases::operator()...;
};
template <class... Cases> Overloaded(Cases...) -> Overloaded<Cases...>;

/// The first SlurmctldHost that answers is the one in control.
bool is_in_control(int index) {
    for (int earlier = 0; earlier < index; ++earlier)
        if (controller_answers(earlier)) return false;
    return controller_answers(index);
}

} // namespace

Result Session::serve(const Call& call) {
    Result result;
    try {
        serve(call, result);
    } catch (const std::runtime_error& error) {
        result = {.error = error.what()};
        reader_.forget();
    }
    result.since_1970 = std::chrono::system_clock::now().time_since_epoch();
    return result;
}

void Session::serve(const Call& call, Result& result) {
    // Slurm tells of changes by the second, and would not show one made in the same second as the last answer.
    if (is_write(call)) reader_.forget_reservations();
    std::visit(Overloaded{
                   [&](const AskControl&) { result.is_in_control = is_in_control(index_); },
                   [&](const ReadCluster& read) {
                       if (read.afresh) reader_.forget();
                       if (reader_.refresh_cluster()) result.cluster = reader_.cluster();
                   },
                   [&](const ReadJobs& read) {
                       if (read.afresh) reader_.forget_jobs();
                       result.jobs = reader_.jobs();
                   },
                   [&](const ReadJob& read) {
                       auto job = reader_.job(read.id);
                       result.jobs = Jobs{.is_whole = false};
                       if (job && job->state != Job::State::pending) result.jobs->active.push_back(std::move(*job));
                   },
                   [&](const UpdateNodes& update) { write(*site_, update); },
                   [&](const CreateBarrier& creation) { write(*site_, reader_.cluster(), creation); },
                   [&](const UpdateBarrier& update) { write(*site_, update); },
                   [&](const RelaunchJob& relaunch) { result.has_requeued = write(relaunch); },
                   [](const auto& other) { write(other); },
               },
               call);
}

void release(const Site& site) {
    Session session{site, 0};
    scheduling::WriteOrder order;
    std::string failure;
    const auto ask = [&](const Call& call) {
        Result result = session.serve(call);
        if (!result.error.empty() && !is_write(call)) throw std::runtime_error{result.error};
        if (!result.error.empty() && !std::holds_alternative<SetPass>(call)) failure = result.error;
        return result;
    };
    for (int round = 0; round < 3; ++round) {
        const Cluster cluster = ask(ReadCluster{.afresh = true}).cluster.value();
        const bool has_passes = std::ranges::count(cluster.barriers, Barrier::Kind::pass, &Barrier::kind) > 0;
        const Queue queue = has_passes && round < 2 ? ask(ReadJobs{.afresh = true}).jobs.value().queue->front : Queue{};
        const auto writes = order.plan(site, cluster, queue, {.updates = scheduling::plan_release(site, cluster)},
                                       std::chrono::steady_clock::now());
        for (const Call& call : writes.calls) ask(call);
        if (!writes.is_halfway) break;
    }
    if (!failure.empty()) throw std::runtime_error{failure};
}

} // namespace precool::slurm

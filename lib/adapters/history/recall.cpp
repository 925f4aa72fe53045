#include "adapters/history/recall.hpp"

#include "scheduling/learning/replay.hpp"

#include <algorithm>
#include <set>

namespace precool::history {
namespace {

/// The first name of gpu[01-08],gpu12 is gpu01.
std::string first_host(std::string_view list) {
    std::string name;
    bool bracketed = false;
    bool skipping = false;
    for (const char c : list) {
        if (c == ',' && !bracketed) break;
        if (c == '[' || c == ']') {
            bracketed = c == '[';
            skipping = false;
        } else if (bracketed && (c == ',' || c == '-')) {
            skipping = true;
        } else if (!skipping) {
            name += c;
        }
    }
    return name;
}

} // namespace

Surroundings::Surroundings(const scheduling::Site& site, std::vector<std::string> gpu_types)
    : site_{&site}, gpu_types_{std::move(gpu_types)} {
    gpu_types_.resize(site.nodes.size());
    std::set<std::string> types(gpu_types_.begin(), gpu_types_.end());
    types.erase("");
    if (types.size() == 1) only_gpu_type_ = *types.begin();
    // The lowest idle draw puts the most down to the job.
    if (!site.nodes.empty()) unknown_node_ = std::ranges::min(site.nodes, {}, &scheduling::SiteNode::idle);
}

std::optional<scheduling::NodeId> Surroundings::node_of(const Record& record) const {
    const auto found = site_->node_ids.find(first_host(record.node_list));
    return found != site_->node_ids.end() ? std::optional{found->second} : std::nullopt;
}

void Surroundings::interpret(const Record& record, learning::Run& run) const {
    const auto node = node_of(record);
    const Watts idle = record.idle.value_or(node ? site_->nodes[*node].idle : unknown_node_.idle);
    run.job = record.job;
    if (run.job.gpus > 0 && run.job.gpu_type.empty()) run.job.gpu_type = node ? gpu_types_[*node] : only_gpu_type_;
    run.end = record.end;
    run.added = std::max(record.mean.value_or(Watts{0}), record.peak.value_or(Watts{0})) - idle;
    run.warm_up = record.warm_up;
    run.outcome = record.outcome;
}

learning::Hardware Surroundings::hardware(const Record& record, const learning::Profile& job) const {
    const auto id = node_of(record);
    const auto& node = id ? site_->nodes[*id] : unknown_node_;
    return {.idle = record.idle.value_or(node.idle),
            .nameplate = site_->boards.watts_of(job.gpu_type) * job.gpus + node.host};
}

learning::Model recall(const Store& store, const Surroundings& surroundings, double risk) {
    constexpr std::size_t predicted_again = 30'000; // the score of earlier forecasts would have faded
    learning::Model model{risk};
    learning::Replay replay{model};
    learning::Run run;
    std::size_t left = store.size();
    store.each([&](const Record& record) {
        surroundings.interpret(record, run);
        if (left > predicted_again) {
            --left;
            return model.learn_old(run);
        }
        replay.start(run, surroundings.hardware(record, run.job));
    });
    replay.finish();
    return model;
}

} // namespace precool::history

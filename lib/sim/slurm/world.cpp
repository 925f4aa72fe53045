#include "sim/slurm/world.hpp"

#include <stdexcept>

namespace precool::sim {
namespace {

using namespace scheduling;

constexpr Seconds call_timeout{4};
constexpr Seconds hook_retries_after{0.5};
constexpr Seconds next_step{0.001};
constexpr int most_rounds = 10'000;

} // namespace

void World::start_daemon(Coordinator::Setup setup, Instant now) {
    kill_daemon();
    max_hold_ = setup.site.max_hold;
    setup.memory = memory_;
    daemon_ = std::make_unique<Coordinator>(std::move(setup), now);
    memory_ = daemon_->memory();
    daemon_started_at_ = now;
    is_stirred_ = true;
}

void World::kill_daemon() {
    daemon_.reset();
    ++life_;
    tickets_.clear();
    if (agents != nullptr) agents->lose_calls(now_);
    for (auto& [id, hook] : hooks_) hook.ticket.reset();
}

// The standard fixes this engine's output, but not that of its distributions.
bool World::chance(double probability) {
    return probability > 0 && static_cast<double>(random_() % 10'000) < probability * 10'000;
}

Seconds World::delay() { return Seconds{chance(weather.loss) ? static_cast<double>(random_() % 80) / 10 : 0}; }

void World::later(Seconds wait, std::function<void()> task) { agenda_.emplace(now_ + wait, std::move(task)); }

void World::give(Input input) {
    if (const auto* polled = std::get_if<Polled>(&input); polled != nullptr && watchers.polled)
        watchers.polled(*polled);
    if (const auto* queried = std::get_if<Queried>(&input); queried != nullptr && watchers.queried)
        watchers.queried(*queried);
    daemon_->handle(std::move(input), now_);
    is_stirred_ = true;
}

void World::report(protocol::AgentReport report, Instant now) {
    now_ = now;
    if (daemon_) give(protocol::AgentCall{.ticket = ++last_ticket_, .report = std::move(report)});
}

void World::advance(Instant now) {
    now_ = now;
    if (agents != nullptr) agents->work(now);
    const Scheduler::Changes changes = slurm_->advance(now);
    for (const Scheduler::Ended& ended : changes.ended) {
        hooks_.erase(ended.record.job.id);
        if (watchers.ended) watchers.ended(ended);
        if (daemon_ && has_hooks && !chance(weather.loss)) give(protocol::HookEnd{});
    }
    for (const JobId id : changes.allocated) {
        const JobRecord& record = slurm_->scheduler.records().at(id);
        if (watchers.allocated) watchers.allocated(record);
        if (!has_hooks || chance(weather.loss / 2))
            launch(id);
        else
            hooks_[id] = {.restart = record.job.restart, .began = now, .asks_at = now + delay(), .ready_at = now};
    }
    // The daemon answers a hook within its timeout, however long a step of the simulation is.
    if (!tickets_.empty()) settle();
    run_hooks();
    run_agents();
    settle();
}

void World::run_agents() {
    if (agents == nullptr) return;
    for (protocol::AgentCall& call : agents->take_calls(now_)) {
        if (daemon_ && !chance(weather.loss / 2))
            give(std::move(call));
        else
            agents->hear({.ticket = call.ticket}, now_);
    }
}

void World::start(protocol::AgentAnswer& answer) {
    if (agents == nullptr) return;
    if (chance(weather.loss / 2)) answer.reply.reset();
    agents->hear(std::move(answer), now_);
    // An agent calls again at once, which is too soon to wait for the next step.
    later(Seconds{0}, [this] { run_agents(); });
}

void World::settle() {
    for (int round = 0;; ++round) {
        while (!agenda_.empty() && agenda_.begin()->first <= now_) agenda_.extract(agenda_.begin()).mapped()();
        if (!daemon_ || (!std::exchange(is_stirred_, false) && daemon_->next_due(now_) > now_)) return;
        if (round == most_rounds) throw std::logic_error{"the coordinator never comes to rest"};
        const std::uint64_t life = life_;
        for (Action& action : daemon_->take_actions(now_)) {
            if (watchers.action) watchers.action(action);
            // A watcher may have killed the daemon, to see what that does at this very step.
            if (life == life_) std::visit([this](auto& one) { this->start(one); }, action);
        }
    }
}

void World::run_hooks() {
    for (auto next = hooks_.begin(); next != hooks_.end();) {
        auto& [id, hook] = *next++;
        if (now_ < hook.asks_at) continue;
        const bool is_unanswered = hook.ticket && now_ - hook.asks_at > call_timeout;
        // If the daemon goes away during a hold, the valve is still moving, and the hook sees that out.
        if (now_ - hook.began >= max_hold_ + protocol::hold_margin ||
            ((!daemon_ || is_unanswered) && now_ >= hook.ready_at)) {
            launch(id);
        } else if (daemon_ && (!hook.ticket || is_unanswered)) {
            tickets_[*(hook.ticket = ++last_ticket_)] = id;
            hook.asks_at = now_;
            const auto hint = hints_.find(id);
            protocol::HookCall call{.ticket = last_ticket_,
                                    .job = id,
                                    .restart = hook.restart,
                                    .hint = hint != hints_.end() ? std::optional{hint->second} : std::nullopt,
                                    .on_node = slurm_->scheduler.rules().holds_on_nodes,
                                    .is_first = std::exchange(hook.is_first, false)};
            give(call);
            // Another node's hook, or that of an earlier run, may call long afterwards.
            call.ticket = 0;
            call.waits = false;
            if (chance(weather.loss)) later(delay() * 3, [this, call] { daemon_ ? give(call) : void(); });
        }
    }
}

void World::launch(JobId id) {
    hooks_.erase(id);
    slurm_->scheduler.launch(id, now_);
    if (watchers.launched) watchers.launched(slurm_->scheduler.records().at(id));
}

void World::start(const protocol::HookReply& reply) {
    const auto asked = tickets_.extract(reply.ticket);
    const auto hook = asked ? hooks_.find(asked.mapped()) : hooks_.end();
    if (hook == hooks_.end() || hook->second.ticket != reply.ticket) return;
    if (!reply.wait) return launch(hook->first);
    hook->second.ticket.reset();
    hook->second.ready_at = now_ + reply.ready_in;
    hook->second.asks_at += hook_retries_after;
    // A hook asks again within half a second, which is too soon to wait for the next step.
    later(Seconds{0}, [this] { run_hooks(); });
}

void World::start(slurm::Call& call) {
    const auto serve = [this](const slurm::Call& served) {
        const bool is_refused = weather.refuses && weather.refuses(served);
        const bool fails = is_refused || chance(weather.slurm_failure);
        // A call that timed out may have been carried out all the same.
        if (!fails || (!is_refused && is_write(served) && chance(0.5))) {
            slurm::Result result = slurm_->serve(served, now_);
            if (!fails) return result;
        }
        return slurm::Result{.error = "Slurm refused the call, or did not answer",
                             .since_1970 = now_.time_since_epoch()};
    };
    if (!chance(weather.slurm_delay)) return give(serve(call));
    later(next_step, [this, serve, call = std::move(call), life = life_] {
        if (life == life_) give(serve(call));
    });
}

/// The call may arrive never, once or twice. The daemon hears back exactly once, if only by its timeout.
void World::exchange(ControllerId controller, Seconds takes, const std::function<Input()>& serve, Input failure) {
    const auto finish = [this, life = life_, is_done = std::make_shared<bool>()](Input input) {
        if (!std::exchange(*is_done, true) && life == life_) give(std::move(input));
    };
    const bool is_silent = weather.silent.contains(controller);
    for (auto copies = is_silent ? 0 : chance(weather.loss) ? random_() % 3 : 1; copies > 0; --copies)
        later(takes + delay(), [this, serve, finish] {
            Input input = serve();
            const Seconds back = delay();
            if (chance(weather.loss / 2)) return;
            if (back == Seconds{0}) return finish(std::move(input));
            later(back, [finish, input = std::move(input)] { finish(input); });
        });
    if (is_silent || weather.loss > 0)
        later(takes + call_timeout, [finish, failure = std::move(failure)] { finish(failure); });
}

void World::start(RackCall& call) {
    if (weather.loss == 0 && weather.silent.empty()) {
        const Answer answer = controllers_->call(call, now_);
        return give(Answered{.call = std::move(call), .answer = answer});
    }
    exchange(
        *daemon_->site().racks[call.rack].controller, Seconds{0},
        [this, call] { return Answered{.call = call, .answer = controllers_->call(call, now_)}; },
        Answered{.call = call, .error = "no answer in time"});
}

void World::start(const Query& query) {
    const Queried failure{.query = query, .error = "no answer in time"};
    exchange(
        prometheus_id, Seconds{0}, [this, failure] { return prometheus ? prometheus(failure.query) : failure; },
        failure);
}

void World::start(const Poll& poll) {
    exchange(
        poll.controller, now_ > daemon_started_at_ ? weather.polls_take : Seconds{0},
        [this, poll] { return Polled{.poll = poll, .reports = controllers_->poll(poll, now_)}; },
        Polled{.poll = poll, .error = "no answer in time"});
}

} // namespace precool::sim

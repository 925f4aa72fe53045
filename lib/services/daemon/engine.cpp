#include "services/daemon/engine.hpp"

#include "io/process/child.hpp"
#include "io/process/log.hpp"
#include "io/process/service.hpp"
#include "services/daemon/controller_calls.hpp"
#include "services/daemon/prometheus_calls.hpp"
#include "services/daemon/state_files.hpp"

namespace precool::daemon {
namespace {

using namespace scheduling;
using Kind = Event::Kind;

// The fence has lapsed by then, and a new daemon may do better.
constexpr Seconds stuck_after{120};

constexpr Seconds floor_command_takes{30};

log::Level level_of(Kind kind) {
    switch (kind) {
    case Kind::floor: return log::Level::error;
    case Kind::protect:
    case Kind::unready:
    case Kind::relaunched:
    case Kind::overload:
    case Kind::oversize:
    case Kind::silent:
    case Kind::nonsense:
    case Kind::agent:
    case Kind::over_limit:
    case Kind::alarm: return log::Level::warn;
    case Kind::fence: return log::Level::debug;
    default: return log::Level::info;
    }
}

} // namespace

Engine::Engine(const config::SiteConfig& config, Memory memory, journal::Journal& journal, Outlets outlets)
    : config_{&config}, journal_{&journal}, outlets_{std::move(outlets)},
      coordinator_{
          {.site = config.site,
           .history = config.history,
           .memory = std::move(memory),
           .clock_offset = std::chrono::system_clock::now().time_since_epoch() - service::now().time_since_epoch()},
          service::now()} {}

void Engine::start() {
    // That we may mark Slurm is on the disk before we do.
    store_now();
    thread_ = std::thread{[this] { run(); }};
}

void Engine::stop() {
    if (!thread_.joinable()) return;
    update([this](Coordinator&, Instant) { is_stopping_ = true; });
    thread_.join();
    update([this](Coordinator& coordinator, Instant) {
        for (const auto& [ticket, answer] : std::exchange(hooks_, {}))
            answer({.wait = true, .ready_in = Seconds{2}, .reason = "the daemon is reloading or stopping"});
        agents_.clear();
        unstored_ = coordinator.memory();
    });
    slurm_worker_.stop();
    disk_.stop();
    store_memory();
}

void Engine::run() {
    std::unique_lock lock{mutex_};
    while (!is_stopping_) {
        is_stirred_ = false;
        const Instant now = service::now();
        for (Action& action : coordinator_.take_actions(now)) std::visit([&](auto& one) { act(one, now); }, action);
        const Instant due = std::clamp(coordinator_.next_due(now), now + Seconds{0.001}, now + Seconds{1});
        wake_.wait_until(lock, due, [this] { return is_stirred_; });
    }
}

void Engine::post(Input input) {
    update([&](Coordinator& coordinator, Instant now) { coordinator.handle(std::move(input), now); });
}

void Engine::tell(const Event& event) {
    update([&](Coordinator&, Instant now) { act(event, now); });
}

void Engine::admit(protocol::HookCall call, std::function<void(const protocol::HookReply&)> answer) {
    update([&](Coordinator& coordinator, Instant now) {
        call.ticket = ++last_ticket_;
        hooks_[call.ticket] = std::move(answer);
        coordinator.handle(call, now);
    });
}

void Engine::hear(protocol::AgentReport report, std::function<void(protocol::AgentReply)> answer) {
    update([&](Coordinator& coordinator, Instant now) {
        agents_[++last_ticket_] = std::move(answer);
        coordinator.handle(protocol::AgentCall{.ticket = last_ticket_, .report = std::move(report)}, now);
    });
}

void Engine::act(slurm::Call& call, Instant now) {
    slurm_called_at_ = now;
    slurm_worker_.add([this, call = std::move(call)] { take_result(call, outlets_.serve_slurm(call)); });
}

void Engine::take_result(const slurm::Call& call, slurm::Result result) {
    if (!result.error.empty()) log::debug("{}", result.error);
    update([&](Coordinator& coordinator, Instant now) {
        slurm_called_at_.reset();
        const SlurmSync& slurm = coordinator.slurm();
        const SlurmSync::Health before = slurm.health();
        const bool was_acting = slurm.is_acting();
        coordinator.handle(std::move(result), now);
        if (std::holds_alternative<slurm::ReadJobs>(call)) tally_.planning = service::now() - now;

        const SlurmSync::Health& health = slurm.health();
        if (slurm.is_acting() != was_acting)
            log::info("the slurmctld beside this daemon is {}",
                      was_acting ? "not in control; standing by" : "in control; acting");
        if (health.trouble != before.trouble && health.trouble.empty()) log::info("slurmctld answers again");
        if (health.trouble != before.trouble && !health.trouble.empty())
            log::warn("{}; the ledger stays as it is", health.trouble);
        if (health.write_trouble != before.write_trouble && !health.write_trouble.empty())
            log::warn("{}", health.write_trouble);
    });
}

void Engine::act(RackCall& call, Instant now) {
    http::Call request = http_call(*config_, call, now);
    client_.send(std::move(request),
                 [this, call = std::move(call)](const http::Reply& reply) { post(input_for(call, reply)); });
}

void Engine::act(const Query& query, Instant /*now*/) {
    ask_prometheus(client_, *config_, query, [this](Queried answer) { post(std::move(answer)); });
}

void Engine::act(const Poll& poll, Instant /*now*/) {
    client_.send(http_call(*config_, poll), [this, poll](const http::Reply& reply) { post(input_for(poll, reply)); });
}

void Engine::act(const protocol::HookReply& reply, Instant /*now*/) { hooks_.extract(reply.ticket).mapped()(reply); }

void Engine::act(protocol::AgentAnswer& answer, Instant /*now*/) {
    const auto call = agents_.extract(answer.ticket);
    if (answer.reply) call.mapped()(std::move(*answer.reply));
}

void Engine::act(const Event& event, Instant /*now*/) {
    const std::string rack = event.rack ? config_->site.racks[*event.rack].name : "";
    const std::string job = event.job != 0 ? fmt::format("job {}: ", event.job) : "";
    log::write(level_of(event.kind), fmt::format("{}{}{}", job, event.rack ? "rack " + rack + ": " : "", event.text));
    journal_->add({.time = Seconds{std::chrono::system_clock::now().time_since_epoch()}.count(),
                   .kind = std::string{name_of(event.kind)},
                   .job = event.job,
                   .uid = event.uid,
                   .rack = rack,
                   .text = event.text,
                   .value = event.value,
                   .gpus = event.gpus,
                   .handle = event.handle});
    ++tally_.events[event.kind];
    if (event.kind == Kind::precooled || event.kind == Kind::unready) {
        tally_.held_s += event.value;
        tally_.held_gpu_s += event.value * event.gpus;
    }
}

void Engine::act(const Floor& floor, Instant /*now*/) {
    child::Program program{.arguments = config_->site.caps.floor_command, .timeout = floor_command_takes};
    program.arguments.push_back(floor.budget);
    for (const JobId job : floor.jobs) program.arguments.push_back(std::to_string(job));
    floor_commands_.add([program = std::move(program), budget = floor.budget] {
        if (const child::Outcome outcome = child::run(program); outcome.ok())
            log::info("floor_command has run for {}", budget);
        else
            log::error("floor_command has failed for {}: {}", budget, outcome.problem);
    });
}

void Engine::act(Memory& memory, Instant /*now*/) {
    if (!std::exchange(unstored_, std::move(memory))) disk_.add([this] { store_memory(); });
}

std::string Engine::store_now() {
    update([this](const Coordinator& coordinator, Instant) { unstored_ = coordinator.memory(); });
    store_memory();
    return tally().memory_trouble;
}

void Engine::store_memory() {
    const std::scoped_lock writing{disk_mutex_};
    std::unique_lock lock{mutex_};
    const std::optional<Memory> memory = std::exchange(unstored_, std::nullopt);
    if (!memory) return;
    lock.unlock();
    std::string trouble;
    try {
        write_memory(config_->state_dir, *memory);
    } catch (const std::runtime_error& error) {
        trouble = fmt::format("{}. A restart would forget reductions and the racks' last reports", error.what());
    }
    lock.lock();
    if (std::exchange(tally_.memory_trouble, trouble) != trouble && !trouble.empty()) log::error("{}", trouble);
}

bool Engine::is_acting() const {
    return inspect([](const Coordinator& coordinator, Instant) { return coordinator.slurm().is_acting(); });
}

SlurmSync::Health Engine::slurm_health() const {
    return inspect([](const Coordinator& coordinator, Instant) { return coordinator.slurm().health(); });
}

Tally Engine::tally() const {
    const std::scoped_lock lock{mutex_};
    return tally_;
}

bool Engine::is_stuck() const {
    return inspect(
        [this](const Coordinator&, Instant now) { return now - slurm_called_at_.value_or(now) > stuck_after; });
}

} // namespace precool::daemon

#pragma once

#include "adapters/events/journal.hpp"
#include "adapters/settings/site_config.hpp"
#include "io/http/client.hpp"
#include "scheduling/coordinator.hpp"
#include "services/daemon/lane.hpp"

namespace precool::daemon {

/// These figures count from the engine's start, for /metrics.
struct Tally {
    std::map<scheduling::Event::Kind, std::uint64_t> events;
    double held_s = 0;
    double held_gpu_s = 0;
    Seconds planning{0}; ///< The last planning pass took this long.
    std::string memory_trouble;
};

/// The engine is the coordinator's real world: a clock, threads and sockets. It decides nothing, and never waits for
/// Slurm, a controller or the disk while it has the lock.
class Engine {
  public:
    struct Outlets {
        std::function<slurm::Result(const slurm::Call&)> serve_slurm; ///< This runs on a thread of its own.
        std::function<void(const estimates::Finished&)> store_run;    ///< This runs under the lock.
    };

    /// `config` and `journal` must outlive the engine. It takes inputs at once, but acts only after `start`.
    Engine(const config::SiteConfig& config, scheduling::Memory memory, journal::Journal& journal, Outlets outlets);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine() { stop(); }

    void start();

    /// Waits for the call to Slurm that is under way, stores the memory, and tells waiting hooks to ask again.
    void stop();

    void post(scheduling::Input input);

    /// Logs and stores an event that has come about after `stop`.
    void tell(const scheduling::Event& event);

    /// Waits until the memory is on the disk. Gives the reason if it is not.
    std::string store_now();

    /// `answer` is called once, under the lock.
    void admit(protocol::HookCall call, std::function<void(const protocol::HookReply&)> answer);

    /// `answer` is called at most once, under the lock. It is dropped uncalled where the call is to fail.
    void hear(protocol::AgentReport report, std::function<void(protocol::AgentReply)> answer);

    /// Calls `change(coordinator, now)` under the lock, and then acts on what follows from it.
    template <class Change> auto update(Change&& change) {
        const std::scoped_lock lock{mutex_};
        is_stirred_ = true;
        wake_.notify_one();
        return std::forward<Change>(change)(coordinator_, Instant{std::chrono::steady_clock::now()});
    }

    /// Calls `read(coordinator, now)` under the lock.
    template <class Read> auto inspect(Read&& read) const {
        const std::scoped_lock lock{mutex_};
        return std::forward<Read>(read)(coordinator_, Instant{std::chrono::steady_clock::now()});
    }

    [[nodiscard]] bool is_acting() const;
    [[nodiscard]] scheduling::SlurmSync::Health slurm_health() const;
    [[nodiscard]] Tally tally() const;

    /// Says that one call to Slurm has lasted far beyond any of Slurm's timeouts.
    [[nodiscard]] bool is_stuck() const;

  private:
    void run();
    void act(slurm::Call& call, Instant now);
    void act(scheduling::RackCall& call, Instant now);
    void act(const scheduling::Query& query, Instant now);
    void act(const scheduling::Poll& poll, Instant now);
    void act(const protocol::HookReply& reply, Instant now);
    void act(protocol::AgentAnswer& answer, Instant now);
    void act(const scheduling::Event& event, Instant now);
    void act(scheduling::Memory& memory, Instant now);
    void act(const estimates::Finished& run, Instant /*now*/) const { outlets_.store_run(run); }
    void act(const scheduling::Floor& floor, Instant now);
    void take_result(const slurm::Call& call, slurm::Result result);
    void store_memory();

    const config::SiteConfig* config_;
    journal::Journal* journal_;
    Outlets outlets_;
    std::mutex disk_mutex_; ///< Whoever writes the memory takes this first.
    mutable std::mutex mutex_;
    std::condition_variable wake_;
    scheduling::Coordinator coordinator_;
    std::map<std::uint64_t, std::function<void(const protocol::HookReply&)>> hooks_;
    std::map<std::uint64_t, std::function<void(protocol::AgentReply)>> agents_;
    std::uint64_t last_ticket_ = 0;
    std::optional<scheduling::Memory> unstored_;
    std::optional<Instant> slurm_called_at_;
    Tally tally_;
    bool is_stirred_ = false;
    bool is_stopping_ = false;

    // These call back into the members above, and so must be destroyed first.
    Lane slurm_worker_;
    Lane disk_;
    Lane floor_commands_;
    http::Client client_;
    std::thread thread_;
};

} // namespace precool::daemon

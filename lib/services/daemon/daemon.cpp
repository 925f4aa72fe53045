#include "services/daemon/daemon.hpp"

#include "io/process/log.hpp"
#include "io/process/service.hpp"
#include "services/daemon/page.hpp"
#include "services/daemon/routes.hpp"

#include <malloc.h>

namespace precool::daemon {
namespace {

constexpr Seconds looks_at_slurm_every{3};

/// Holds the daemon of the present configuration, which a reload replaces under the running server.
class Current {
  public:
    explicit Current(std::string config_file) : config_file_{std::move(config_file)} {
        config_ = config::load_site_config(config_file_, config::Tokens::read);
        slurm_conf_ = client::SlurmConf{config_.slurm_conf}.file();
        slurm::initialise(slurm_conf_);
    }

    [[nodiscard]] Address listen() const { return config_.listen; }

    /// This must wait until the port is ours, because a second daemon started by mistake must change nothing.
    void start() {
        auto daemon = std::make_shared<SiteDaemon>(config_, client::SlurmConf{slurm_conf_});
        followed_hazards_ = daemon->hazards;
        daemon->engine.start();
        replace(std::move(daemon));
    }

    void serve(const http::Request& request, const http::Respond& respond) {
        using Path = std::vector<std::string>;
        const auto daemon = present();
        if (!daemon) throw http::Problem{503, "the daemon is starting or stopping"};
        const bool reads = request.method == "GET" || request.method == "HEAD";
        if (request.method == "POST" && request.path == Path{"v1", "call"})
            return serve_call(*daemon, request, respond);
        if (reads && request.path == Path{"v1", "status"}) return respond(http::json_response(status_of(*daemon)));
        if (reads && request.path == Path{"metrics"}) return respond(metrics_response(*daemon));
        if (auto page = reads ? page_.serve(*daemon, request.path) : std::nullopt) return respond(std::move(*page));
        throw http::Problem{404, "there is no such page; try /, /metrics or /v1/status"};
    }

    void reload() { rebuild(true); }

    /// Nobody thinks of precool when changing slurm.conf. precool.toml is not read again, since it may be half edited.
    void follow_slurm(Instant now) {
        if (now - looks_at_slurm_every < looked_at_slurm_) return;
        looked_at_slurm_ = now;
        std::optional<Hazards> hazards;
        try {
            hazards = hazards_of(client::SlurmConf{slurm_conf_}, followed_hazards_);
        } catch (const std::runtime_error& error) {
            log::debug("{}", error.what());
        }
        // One reading may be of a file that is being written.
        if (std::exchange(last_hazards_, hazards) != hazards || !hazards) return;
        if (std::exchange(followed_hazards_, *hazards) == *hazards) return;
        log::info("PreemptMode, PrivateData or the plugin's line has changed in Slurm's files");
        rebuild(false);
    }

    /// Requests to the racks are left to lapse, since their jobs are still running.
    void stop(bool releases) {
        auto daemon = replace(nullptr);
        const Site site = daemon->config.site;
        const bool has_acted = daemon->engine.is_acting() && !site.observe;
        if (releases && has_acted) daemon->part();
        retire(std::move(daemon));
        try {
            if (releases && has_acted) slurm::release(site);
        } catch (const std::runtime_error& error) {
            log::warn("{}; the fence lapses by itself, and precool release removes the features", error.what());
        }
    }

    /// Says whether the daemon is well. It does not return while the engine is stuck.
    bool look_after() {
        const auto daemon = present();
        page_.record(*daemon);
        return !daemon->engine.is_stuck();
    }

  private:
    void rebuild(bool is_ordered) {
        std::shared_ptr<SiteDaemon> next;
        try {
            auto config = is_ordered ? config::load_site_config(config_file_, config::Tokens::read) : config_;
            client::SlurmConf slurm_conf{config.slurm_conf};
            if (config.listen != listen() || slurm_conf.file() != slurm_conf_)
                throw std::runtime_error{"a change of listen or slurm_conf needs a restart"};
            next = std::make_shared<SiteDaemon>(config, std::move(slurm_conf), present().get(), is_ordered);
            config_ = std::move(config);
        } catch (const std::exception& error) {
            return log::error("the old configuration stays: {}", error.what());
        }
        followed_hazards_ = next->hazards;
        // The new daemon keeps the hooks' calls from here on, and acts once the old one's last write is done.
        retire(replace(next));
        next->engine.start();
        log::info("configuration reloaded");
    }

    std::shared_ptr<SiteDaemon> present() {
        const std::scoped_lock lock{mutex_};
        return daemon_;
    }

    std::shared_ptr<SiteDaemon> replace(std::shared_ptr<SiteDaemon> next) {
        const std::scoped_lock lock{mutex_};
        return std::exchange(daemon_, std::move(next));
    }

    /// A server thread that let go of the daemon last would have to wait for its threads, and keep hooks waiting.
    static void retire(std::shared_ptr<SiteDaemon> daemon) {
        daemon->engine.stop();
        while (daemon.use_count() > 1) std::this_thread::yield();
        daemon.reset();
    }

    std::string config_file_;
    config::SiteConfig config_;
    std::filesystem::path slurm_conf_;
    Hazards followed_hazards_;
    std::optional<Hazards> last_hazards_;
    Instant looked_at_slurm_ = Instant::min();
    Page page_;
    std::mutex mutex_;
    std::shared_ptr<SiteDaemon> daemon_;
};

} // namespace

int run(const std::string& config_file) {
    service::begin();
    // Slurm's tables take tens of megabytes. Left to itself, glibc keeps them when freed, and from other threads.
    mallopt(M_ARENA_MAX, 1);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
    Current current{config_file};
    // One scheduler pass can start thousands of hooks on slurmctld's host, and each keeps a connection while it waits.
    // To send a late answer, libmicrohttpd walks all the open calls of its thread, so agents are spread over many.
    const http::Server server{
        {.listen = current.listen(),
         .threads = 16,
         .most_connections = 16'384,
         .most_connections_per_peer = 8192,
         .largest_body = 64U << 10U,
         .idle_timeout = std::chrono::seconds{10}},
        [&](const http::Request& request, const http::Respond& respond) { current.serve(request, respond); }};
    current.start();
    log::info("precoold " PRECOOL_VERSION " listening on {}", server.address().text());
    service::notify_ready();
    auto signal = service::Signal::none;
    for (; !service::ends(signal); signal = service::wait_until(service::now() + Seconds{2})) {
        if (signal == service::Signal::reload) current.reload();
        current.follow_slurm(service::now());
        if (current.look_after()) service::notify_alive();
    }
    // With the fence gone for even a moment, one scheduler pass would fill every rack from the queue.
    current.stop(signal != service::Signal::restart);
    log::info("stopped");
    return 0;
}

} // namespace precool::daemon

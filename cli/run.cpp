#include "commands.hpp"
#include "cooling/settings.hpp"
#include "core/locate.hpp"
#include "core/text.hpp"
#include "io/process/service.hpp"
#include "local_controller.hpp"

#include <fmt/core.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <random>

namespace precool::cli {
namespace {

struct RunArguments {
    double watts = 0;
    std::string rack;
    double max_hold_s = 120;
    std::vector<std::string> command;
};

/// The load, as told to the controller. No trouble with that may keep the command from running.
class Announcement {
  public:
    Announcement(const RunArguments& arguments, const std::string& config)
        : watts_{arguments.watts}, id_{fmt::format("run-{}-{:x}", getpid(), std::random_device{}())} {
        attempt([&] {
            const auto root = config::Table::load(locate(config, "controller.toml"));
            std::vector<config::Table> racks = root.tables("rack");
            for (const auto& workstation : root.tables("workstation")) racks.push_back(workstation);
            if (arguments.rack.empty() && racks.size() != 1)
                throw std::runtime_error{"the controller has several racks; say which with --rack"};
            for (const auto& rack : racks)
                renewal_ = std::min(
                    renewal_, rack.seconds("revert_after_s", {.least = 1}, cooling::RackSettings{}.revert_after) / 3);
            rack_.emplace(root, arguments.rack.empty() ? racks.front().name("name") : arguments.rack,
                          LocalRack::As::scheduler, Seconds{2});
        });
    }
    Announcement(const Announcement&) = delete;
    Announcement& operator=(const Announcement&) = delete;
    ~Announcement() {
        if (rack_) attempt([&] { rack_->call("DELETE", "precool/" + id_); });
    }

    /// Gives the wait that the controller asks for.
    Seconds post(bool started) {
        Seconds wait{0};
        if (!rack_) return wait;
        attempt([&] {
            const http::Json reply = rack_->call(
                "POST", "precool", {{"id", id_}, {"start_in_s", 0}, {"rack_w", watts_}, {"started", started}});
            wait = Seconds{reply.at("ready_in_s").get<double>()};
            if (reply.at("fits") == false) warn(fmt::format("{:g} W is more than the cooling can carry", watts_));
        });
        return wait;
    }

    [[nodiscard]] Seconds renewal() const { return renewal_; }

  private:
    void attempt(const auto& action) {
        try {
            action();
        } catch (const std::exception& error) {
            warn(fmt::format("no pre-cooling: {}", error.what()));
        }
    }

    void warn(const std::string& message) {
        if (!std::exchange(warned_, true)) fmt::print(stderr, "precool: {}\n", printable(message));
    }

    double watts_;
    std::string id_;
    Seconds renewal_{10}; ///< Also how soon a restarted controller hears of the load again.
    std::optional<LocalRack> rack_;
    bool warned_ = false;
};

/// Takes signals in turn with the rest of the work. Make it before any thread.
class Signals {
  public:
    Signals() {
        std::signal(SIGCHLD, SIG_DFL); // If it were ignored, the exit status would be lost.
        sigemptyset(&awaited_);
        for (const int number : {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGPIPE}) {
            struct sigaction action{};
            sigaction(number, nullptr, &action);
            if (action.sa_handler != SIG_IGN) sigaddset(&awaited_, number); // A signal that nohup ignores stays so.
        }
        pthread_sigmask(SIG_BLOCK, &awaited_, &before_);
    }

    /// `si_signo` is 0 if none came.
    [[nodiscard]] siginfo_t wait(Seconds longest) const {
        const auto nanoseconds = std::chrono::ceil<std::chrono::nanoseconds>(std::max(longest, Seconds{0})).count();
        const timespec timeout{.tv_sec = nanoseconds / 1'000'000'000, .tv_nsec = nanoseconds % 1'000'000'000};
        siginfo_t info{};
        return sigtimedwait(&awaited_, &info, &timeout) > 0 && info.si_signo != SIGPIPE ? info : siginfo_t{};
    }

    void restore() const { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  private:
    sigset_t awaited_{};
    sigset_t before_{};
};

pid_t start(std::vector<std::string> command, const Signals& signals) {
    std::vector<char*> argv(command.size() + 1);
    std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
    const std::string complaint = "precool: " + printable(command.front());
    const pid_t child = fork();
    if (child < 0) throw std::system_error{errno, std::generic_category(), "cannot start the command"};
    if (child > 0) return child;
    signals.restore();
    execvp(argv[0], argv.data());
    const int status = errno == ENOENT ? 127 : 126; // A shell gives these too.
    perror(complaint.c_str());
    _exit(status);
}

int run(const RunArguments& arguments, const std::string& config) {
    if (arguments.watts <= 0 || arguments.watts > 1e7) throw std::runtime_error{"--watts must be above 0, up to 1e7"};
    if (arguments.max_hold_s < 0) throw std::runtime_error{"--max-hold-s must be 0 or more"};
    const Signals signals;
    Announcement announcement{arguments, config};

    const Instant latest = service::now() + Seconds{arguments.max_hold_s};
    while (service::now() < latest && announcement.post(false) > Seconds{0})
        if (const int number = signals.wait(std::min(Seconds{1}, latest - service::now())).si_signo;
            number != 0 && number != SIGCHLD)
            return 128 + number;

    const pid_t child = start(arguments.command, signals);
    announcement.post(true);
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        const siginfo_t signal = signals.wait(announcement.renewal());
        if (signal.si_signo == 0) announcement.post(true);
        // A terminal's Ctrl-C has reached the command already, and many programs take a second one badly.
        const bool from_keyboard = signal.si_code == SI_KERNEL && signal.si_signo != SIGHUP;
        if (signal.si_signo != 0 && signal.si_signo != SIGCHLD && !from_keyboard) kill(child, signal.si_signo);
    }
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

} // namespace

Command run_precooled_command(const std::string& config, std::span<char*> argv) {
    const auto arguments = std::make_shared<RunArguments>();
    return {
        .name = "run",
        .help = "Pre-cools, then runs a command, with no scheduler (reads controller.toml)",
        .options = {{.name = "--watts",
                     .help = "The whole machine's draw while it runs",
                     .target = &arguments->watts,
                     .required = true},
                    {.name = "--rack", .help = "Where the controller has several", .target = &arguments->rack},
                    {.name = "--max-hold-s", .help = "The longest wait (120)", .target = &arguments->max_hold_s},
                    {.name = "COMMAND", .help = "After --", .target = &arguments->command, .required = true}},
        .run =
            [arguments, &config, argv] {
                // The parser would take a word such as [a,b] for a list, so the command is copied from the source.
                const auto mark = std::ranges::find(argv, std::string_view{"--"});
                if (argv.end() - mark < 2) throw std::runtime_error{"put -- before the command"};
                arguments->command.assign(mark + 1, argv.end());
                return run(*arguments, config);
            },
    };
}

} // namespace precool::cli

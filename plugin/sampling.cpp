#include "sampling.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>

namespace precool::plugin {
namespace {

using Path = std::array<char, PATH_MAX>;

const char* variable(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

/// An abstract address leaves no file behind. One machine may serve several nodes, and several clusters.
sockaddr_un address_of(std::uint32_t job) {
    unsigned long long place = 0;
    for (const char* text : {variable("SLURM_CONF"), variable("SLURMD_NODENAME")})
        for (; *text != '\0'; ++text) place = place * 1'099'511'628'211U + static_cast<unsigned char>(*text);
    sockaddr_un address{.sun_family = AF_UNIX};
    std::snprintf(&address.sun_path[1], sizeof address.sun_path - 1, "precool-sampler/%llx/%u", place, job);
    return address;
}

/// Where it is installed, or where it was built.
bool find_sampler(Path& path) {
    static const char anchor = 0;
    Dl_info self{};
    Path folder{};
    if (dladdr(&anchor, &self) == 0 || realpath(self.dli_fname, folder.data()) == nullptr) return false;
    *std::strrchr(folder.data(), '/') = '\0';
    for (const char* neighbour : {"precool", "sampler"}) {
        std::snprintf(path.data(), path.size(), "%.4000s/../%s/precool-sampler", folder.data(), neighbour);
        if (access(path.data(), X_OK) == 0) return true;
    }
    return false;
}

/// Slurm kills the prolog's process group and may read its pipes to their end, so the sampler keeps neither.
[[noreturn]] void become_sampler(const char* program, std::uint32_t job, int argc, char** argv) {
    const int on = 1;
    const int from_epilog = socket(AF_UNIX, SOCK_DGRAM, 0);
    const sockaddr_un address = address_of(job);
    setsockopt(from_epilog, SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
    if (bind(from_epilog, reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0)
        slurm_info("precool: job %u's sampler will hear of its end only from the daemon: bind: %m", job);
    if (setsid() < 0 || fork() != 0) _exit(0);

    dup2(from_epilog, STDIN_FILENO);
    const int nowhere = open("/dev/null", O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);

    std::array<char, 32> job_word{};
    std::array<char, 512> node_word{};
    std::snprintf(job_word.data(), job_word.size(), "job=%u", job);
    std::snprintf(node_word.data(), node_word.size(), "node=%s", variable("SLURMD_NODENAME"));
    std::array<const char*, 32> words{program, job_word.data(), node_word.data()};
    for (int i = 0; i < argc && i < 28; ++i) words[3 + i] = argv[i];
    execv(program, const_cast<char* const*>(words.data()));
    _exit(1);
}

} // namespace

void start_sampler(spank_t spank, int argc, char** argv) {
    const char* program = argument(argc, argv, "sampler");
    if (program != nullptr && std::strcmp(program, "off") == 0) return;
    std::uint32_t job = 0;
    if (spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS) return;
    Path found{};
    if (program == nullptr && find_sampler(found)) program = found.data();
    if (program == nullptr || access(program, X_OK) != 0)
        return slurm_error("precool: job %u is not measured: no precool-sampler; give sampler=PATH or sampler=off",
                           job);

    const pid_t child = fork();
    if (child < 0) return slurm_error("precool: job %u is not measured: fork: %m", job);
    if (child == 0) become_sampler(program, job, argc, argv);
    while (waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
    } // it only forks again
}

void stop_sampler(spank_t spank) {
    std::uint32_t job = 0;
    if (spank_get_item(spank, S_JOB_ID, &job) != ESPANK_SUCCESS) return;
    const int to_sampler = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    const sockaddr_un address = address_of(job);
    sendto(to_sampler, "", 0, MSG_DONTWAIT | MSG_NOSIGNAL, reinterpret_cast<const sockaddr*>(&address), sizeof address);
    close(to_sampler);
}

} // namespace precool::plugin

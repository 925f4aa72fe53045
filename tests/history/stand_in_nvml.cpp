// Stands in for NVIDIA's library. Beside it, a folder named after the node holds a file for each GPU, named 0, 1, …,
// with its watts, or "hang", "crash" or "lost". A file named "open" is there from nvmlInit to nvmlShutdown.
// Each reading adds a byte to a file such as 0.reads, if there is one.
// Preloaded into slurmd, it also shows the file "power" in that folder to Slurm's pm_counters plugin.

#include <dlfcn.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace {

constexpr int gpu_is_lost = 15;

const std::filesystem::path& folder() {
    static const auto path = [] {
        Dl_info self{};
        dladdr(&gpu_is_lost, &self);
        const char* node = std::getenv("SLURMD_NODENAME");
        return std::filesystem::path{self.dli_fname}.parent_path() / (node != nullptr ? node : "node");
    }();
    return path;
}

} // namespace

// NOLINTBEGIN(readability-identifier-naming): NVML's names
#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() { return std::ofstream{folder() / "open"} ? 0 : 9; }
int nvmlShutdown() { return unlink((folder() / "open").c_str()); }

int nvmlDeviceGetCount_v2(unsigned* count) {
    for (*count = 0; exists(folder() / std::to_string(*count));) ++*count;
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
    *device = reinterpret_cast<void*>(std::uintptr_t{index} + 1); // NOLINT(performance-no-int-to-ptr)
    return 0;
}

int nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) {
    const std::string file = folder() / std::to_string(reinterpret_cast<std::uintptr_t>(device) - 1);
    std::string word;
    std::ifstream{file} >> word;
    std::fstream{file + ".reads", std::ios::in | std::ios::out | std::ios::ate} << '.';
    if (word == "crash") raise(SIGKILL);
    if (word == "hang") pause();
    *milliwatts = static_cast<unsigned>(std::strtod(word.c_str(), nullptr) * 1000);
    return *milliwatts > 0 ? 0 : gpu_is_lost;
}

// The label keeps large-file support from renaming it to fopen64.
FILE* open_file(const char* path, const char* mode) asm("fopen");
FILE* open_file(const char* path, const char* mode) {
    const auto real = reinterpret_cast<decltype(&fopen)>(dlsym(RTLD_NEXT, "fopen"));
    return std::string_view{path}.starts_with("/sys/cray/") ? real((folder() / "power").c_str(), mode)
                                                            : real(path, mode);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

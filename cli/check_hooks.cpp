#include "check.hpp"
#include "core/owned.hpp"
#include "core/text.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <glob.h>
#include <slurm/slurm.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

namespace precool::cli {
namespace {

namespace fs = std::filesystem;

constexpr Seconds margin{3}; // the hooks keep this clear of Slurm's timeouts

/// Whether the program is ours, or a short script that names it.
bool leads_to(const fs::path& program, std::string_view ours) {
    std::error_code unreadable;
    if (fs::weakly_canonical(program, unreadable).filename() == ours) return true;
    std::string start(16'384, '\0');
    std::ifstream{program}.read(start.data(), static_cast<std::streamsize>(start.size()));
    return start.starts_with("#!") && start.find(ours) != std::string::npos;
}

/// The path on the plugin's line in plugstack.conf or in a file that it includes, and whether it is `required`.
std::optional<std::pair<fs::path, bool>> plugin_line(const fs::path& file, int depth = 0) {
    std::ifstream stream{file};
    for (std::string line; depth < 8 && std::getline(stream, line);) {
        std::string kind;
        std::string path;
        std::istringstream{line} >> kind >> path;
        kind = lower(kind);
        if ((kind == "optional" || kind == "required") && fs::path{path}.filename() == "precool.so")
            return {{path, kind == "required"}};
        if (kind != "include") continue;
        glob_t found{};
        const Owned<glob_t, globfree> owner{&found};
        glob((file.parent_path() / path).c_str(), 0, nullptr, &found);
        for (std::size_t i = 0; i < found.gl_pathc; ++i)
            if (auto inner = plugin_line(found.gl_pathv[i], depth + 1)) return inner;
    }
    return std::nullopt;
}

std::string release_of(unsigned long version) {
    return fmt::format("{}.{:02}", SLURM_VERSION_MAJOR(version), SLURM_VERSION_MINOR(version));
}

/// Slurm skips an optional plugin that it cannot load, and says nothing.
void check_plugin(const fs::path& path, Findings& findings) {
    if (!path.is_absolute()) return Findings::note("the plugin is named without its folder, so it was not checked");
    if (!fs::exists(path))
        return findings.bad(path.string() + " is missing, so sbatch here has no --precool-watts",
                            "install the plugin, or correct plugstack.conf");
    const Owned<void, dlclose> plugin{dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)};
    const auto* built_for = static_cast<const unsigned*>(plugin ? dlsym(plugin.get(), "plugin_version") : nullptr);
    if (built_for == nullptr)
        return findings.bad(fmt::format("the plugin cannot be loaded: {}", dlerror()), "install it again");
    if (release_of(*built_for) != release_of(SLURM_VERSION_NUMBER))
        return findings.bad(fmt::format("{} is built for Slurm {}, but this is {}", path.string(),
                                        release_of(*built_for), release_of(SLURM_VERSION_NUMBER)),
                            "install the plugin that was built for this release");
    const auto finds_library = reinterpret_cast<const char* (*)()>(dlsym(plugin.get(), "precool_plugin_trouble"));
    if (const char* trouble = finds_library != nullptr ? finds_library() : nullptr)
        return findings.bad(fmt::format("the plugin cannot load libprecool: {}", trouble),
                            "install libprecool in the folder above the plugin's");
    Findings::good("the plugin loads, and is built for Slurm " + release_of(*built_for));
}

bool check_slurmctld_hooks(const client::SlurmConf& slurm, Findings& findings) {
    const auto prologs = slurm.all("prologslurmctld");
    const auto ours =
        std::ranges::find_if(prologs, [](const auto& program) { return leads_to(program, "precool-prolog"); });
    if (ours == prologs.end()) return false;
    if (access(ours->c_str(), X_OK) != 0)
        findings.bad("PrologSlurmctld=" + *ours + " cannot be run, which fails every job",
                     "correct the path, or make it executable");
    else if (prologs.size() > 1)
        findings.bad(
            fmt::format(
                "slurm.conf has {} PrologSlurmctld lines; Slurm runs only one, or starts the job when the first exits",
                prologs.size()),
            "keep precool's line, and link the other programs into the folder prolog.d beside precool.toml");
    else
        Findings::good("PrologSlurmctld runs precool-prolog");
    if (std::ranges::none_of(slurm.all("epilogslurmctld"),
                             [](const auto& program) { return leads_to(program, "precool-epilog"); }))
        Findings::note("EpilogSlurmctld does not run precool-epilog, so a job's end is seen up to one poll later");
    return true;
}

void check_timeouts(const config::SiteConfig& config, const client::SlurmConf& slurm, bool on_node,
                    Findings& findings) {
    constexpr Seconds clients_wait{400};
    const Seconds hold = config.site.max_hold;
    const auto allowed = slurm.prolog_may_take(on_node);
    if (hold > clients_wait)
        findings.bad(fmt::format("max_hold_s = {:g} is longer than srun and salloc wait", hold.count()),
                     "use 400 or less");
    if (!allowed || hold == Seconds{0} || hold + margin <= *allowed) return;
    const bool is_launch = on_node && allowed != slurm.prolog_may_take(false);
    findings.bad(fmt::format("max_hold_s = {:g}, but Slurm lets a prolog take only {:g} s, so holds are cut short",
                             hold.count(), allowed->count()),
                 fmt::format("raise {} in slurm.conf to {:g} or more, or lower max_hold_s",
                             is_launch ? "BatchStartTimeout" : "PrologEpilogTimeout (PrologTimeout from 25.05)",
                             (hold + margin).count()));
}

} // namespace

bool check_hooks(const config::SiteConfig& config, const client::SlurmConf& slurm, Findings& findings) {
    const bool has_prolog = check_slurmctld_hooks(slurm, findings);
    const fs::path plugstack = slurm.file().parent_path() / slurm.get("plugstackconfig", "plugstack.conf");
    const auto plugin = plugin_line(plugstack);
    if (plugin) check_plugin(plugin->first, findings);
    if (plugin && plugin->second)
        findings.bad("the plugin is `required`, so sbatch and slurmd stop whenever it cannot load",
                     "write `optional` in " + plugstack.string());
    if (!has_prolog && !plugin) {
        findings.bad("no hook is installed, so no job waits for its rack",
                     "set PrologSlurmctld to precool-prolog in slurm.conf, or add precool.so to plugstack.conf; "
                     "precool init prints the lines");
        return false;
    }
    if (!has_prolog && !slurm.lists("prologflags", "alloc") && !slurm.lists("prologflags", "contain"))
        Findings::note(
            "with the plugin alone, salloc is held only at its first step; PrologFlags=Alloc holds it at once");
    check_timeouts(config, slurm, !has_prolog, findings);
    return plugin.has_value();
}

} // namespace precool::cli

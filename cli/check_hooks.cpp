#include "adapters/slurm/reader.hpp"
#include "check.hpp"
#include "client/chain.hpp"
#include "client/plugstack.hpp"
#include "core/owned.hpp"
#include "core/text.hpp"
#include "protocol/hook.hpp"
#include "scontrol.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <slurm/slurm.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace precool::cli {
namespace {

namespace fs = std::filesystem;

std::string release_of(unsigned long version) {
    return fmt::format("{}.{:02}", SLURM_VERSION_MAJOR(version), SLURM_VERSION_MINOR(version));
}

/// What slurmctld runs with, which may be older or newer than the files and than this program.
struct Running {
    std::string release = release_of(SLURM_VERSION_NUMBER);
    std::optional<std::vector<std::string>> prologs; ///< unknown if slurmctld does not answer
};

Running ask_slurmctld(const client::SlurmConf& slurm) {
    Running running;
    const auto text = scontrol_show("config", slurm.file());
    if (!text) return running;
    running.prologs.emplace();
    for (const auto line : split(*text, '\n')) {
        const std::string_view value = trim(line.substr(line.find('=') + 1));
        if (line.starts_with("SLURM_VERSION")) running.release = value.substr(0, value.find('.', 3));
        if (line.starts_with("PrologSlurmctld")) running.prologs->emplace_back(value);
    }
    return running;
}

/// Slurm skips an optional plugin that it cannot load, and says nothing.
void check_plugin(const fs::path& path, const std::string& release, Findings& findings) {
    if (!path.is_absolute()) return Findings::note("the plugin is named without its folder, so it was not checked");
    if (!fs::exists(path))
        return findings.bad(path.string() + " is missing, so sbatch here has no --precool-watts",
                            "install the plugin, or correct plugstack.conf");
    const Owned<void, dlclose> plugin{dlopen(path.c_str(), RTLD_LAZY | RTLD_LOCAL)};
    const auto* built_for = static_cast<const unsigned*>(plugin ? dlsym(plugin.get(), "plugin_version") : nullptr);
    if (built_for == nullptr)
        return findings.bad(fmt::format("the plugin cannot be loaded: {}", dlerror()), "install it again");
    if (release_of(*built_for) != release)
        return findings.bad(
            fmt::format("{} is built for Slurm {}, but this is {}", path.string(), release_of(*built_for), release),
            "install the plugin that was built for this release");
    const auto finds_library = reinterpret_cast<const char* (*)()>(dlsym(plugin.get(), "precool_plugin_trouble"));
    if (const char* trouble = finds_library != nullptr ? finds_library() : nullptr)
        return findings.bad(fmt::format("the plugin cannot load libprecool: {}", trouble),
                            "install libprecool in the folder above the plugin's");
    Findings::good("the plugin loads, and is built for Slurm " + release_of(*built_for));
}

void check_reach(const config::SiteConfig& config, std::string_view daemons, Findings& findings) {
    for (const auto text : daemons.empty() ? std::vector<std::string_view>{} : split(daemons, ',')) {
        const auto address = Address::parse(text);
        if (!address)
            return findings.bad(fmt::format("daemons={} in plugstack.conf is not HOST:PORT", text), "correct it");
        if (config.listen.is_loopback() && !address->is_loopback())
            return findings.bad(
                fmt::format("the plugin calls {}, but precoold listens only on {}", text, config.listen.text()),
                fmt::format("set listen = \"0.0.0.0:{}\", and restart precoold", address->port));
    }
}

/// The hooks pass over a program that they cannot run, and only syslog hears of it.
void check_chain(const fs::path& folder, Findings& findings) {
    for (const fs::path& program : scripts_in(folder))
        if (access(program.c_str(), X_OK) != 0)
            findings.bad(program.string() + " cannot be run, so jobs go on without it",
                         "make it executable, or remove it");
}

bool has_epilog(const client::SlurmConf& slurm) {
    return std::ranges::any_of(slurm.all("epilogslurmctld"),
                               [](const auto& program) { return leads_to(program, "precool-epilog"); });
}

bool check_slurmctld_hooks(const client::SlurmConf& slurm, const Running& running, Findings& findings) {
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
    else if (running.prologs && std::ranges::count(*running.prologs, *ours) == 0)
        findings.bad("slurmctld has not yet read PrologSlurmctld=" + *ours, "restart slurmctld");
    else
        Findings::good("PrologSlurmctld runs precool-prolog");
    if (!has_epilog(slurm))
        Findings::note("EpilogSlurmctld does not run precool-epilog, so a job's end is seen up to one poll later");
    return true;
}

void check_timeouts(const config::SiteConfig& config, const client::SlurmConf& slurm, bool on_node,
                    Findings& findings) {
    const Seconds hold = config.site.max_hold;
    const auto allowed = slurm.prolog_may_take(on_node);
    if (hold > protocol::longest_hold)
        findings.bad(fmt::format("max_hold_s = {:g} is longer than srun and salloc wait", hold.count()),
                     fmt::format("use {:g} or less", protocol::longest_hold.count()));
    const Seconds needed = slurm.prolog_time_for(hold, on_node);
    if (!allowed || hold == Seconds{0} || needed <= *allowed) return;
    const bool is_launch = on_node && allowed != slurm.prolog_may_take(false);
    findings.bad(fmt::format("max_hold_s = {:g}, but Slurm lets a prolog take only {:g} s, so holds are cut short",
                             hold.count(), allowed->count()),
                 fmt::format("raise {} in slurm.conf to {:g} or more, or lower max_hold_s",
                             is_launch ? "BatchStartTimeout" : "PrologEpilogTimeout (PrologTimeout from 25.05)",
                             needed.count()));
}

void check_holds_without_plugin(const config::SiteConfig& config, Findings& findings) {
    if (config.site.slurm.may_hold_batch_in_slurmctld)
        return Findings::note("without the plugin, batch jobs wait in PrologSlurmctld; one that scontrol suspends "
                              "there goes back to the queue when it is resumed");
    findings.bad(fmt::format("batch jobs do not wait for their racks: Slurm would lose those that PrologSlurmctld "
                             "holds {}",
                             slurm::loses_held_batch_jobs() ? "during a reconfigure" : "when preemption suspends them"),
                 "add precool.so to plugstack.conf, which holds them on their nodes; or set max_hold_s = 0");
}

} // namespace

bool leads_to(const fs::path& program, std::string_view ours) {
    std::error_code unreadable;
    if (fs::weakly_canonical(program, unreadable).filename() == ours) return true;
    std::string start(16'384, '\0');
    std::ifstream{program}.read(start.data(), static_cast<std::streamsize>(start.size()));
    return start.starts_with("#!") && start.find(ours) != std::string::npos;
}

Installed check_hooks(const config::SiteConfig& config, const client::SlurmConf& slurm, Findings& findings) {
    const Running running = ask_slurmctld(slurm);
    if (running.release != Running{}.release)
        Findings::note(fmt::format("precool is built for Slurm {}, and slurmctld is {}; build it again before the "
                                   "next upgrade",
                                   Running{}.release, running.release));
    for (const char* key : {"PrologSlurmctld", "EpilogSlurmctld"})
        for (const auto& program : slurm.all(lower(key)))
            if (std::error_code hidden; !fs::exists(program, hidden) && !hidden)
                findings.bad(fmt::format("{}={} does not exist", key, program), "correct the path, or remove the line");
    const bool has_prolog = check_slurmctld_hooks(slurm, running, findings);
    for (const char* folder : {"prolog.d", "epilog.d"}) check_chain(config.file.parent_path() / folder, findings);
    const fs::path plugstack = client::plugstack_file(slurm);
    const auto plugin = client::plugin_line(slurm);
    if (plugin) check_plugin(plugin->path, running.release, findings);
    if (plugin) check_reach(config, plugin->daemons, findings);
    if (plugin && plugin->required)
        findings.bad("the plugin is `required`, so sbatch and slurmd stop whenever it cannot load",
                     "write `optional` in " + plugstack.string());
    const Installed installed{.prolog_and_epilog = has_prolog && has_epilog(slurm), .plugin = plugin.has_value()};
    // Only a controller can make a job wait in a hook, so budgets alone need none.
    if (config.controllers.empty()) return installed;
    if (!has_prolog && !plugin) {
        findings.bad("no hook is installed, so no job waits for its rack",
                     "set PrologSlurmctld to precool-prolog in slurm.conf, or add precool.so to plugstack.conf; "
                     "precool init prints the lines");
        return {};
    }
    if (!has_prolog && !slurm.lists("prologflags", "alloc") && !slurm.lists("prologflags", "contain"))
        Findings::note(
            "with the plugin alone, salloc is held only at its first step; PrologFlags=Alloc holds it at once");
    if (!plugin && config.site.max_hold > Seconds{0}) check_holds_without_plugin(config, findings);
    check_timeouts(config, slurm, plugin.has_value(), findings);
    return installed;
}

} // namespace precool::cli

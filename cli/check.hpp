#pragma once

#include "adapters/settings/site_config.hpp"
#include "client/slurm_conf.hpp"

#include <set>

namespace precool::cli {

/// Prints what `precool check` finds, as it finds it.
class Findings {
  public:
    static void good(std::string_view what);
    static void note(std::string_view what);
    void bad(std::string_view what, std::string_view fix);

    [[nodiscard]] int problems() const { return problems_; }
    [[nodiscard]] bool has_told(const std::string& what) const { return told_.contains(what); }

  private:
    std::set<std::string> told_;
    int problems_ = 0;
};

/// Whether the program is ours, or a short script that names it.
bool leads_to(const std::filesystem::path& program, std::string_view ours);

struct Installed {
    bool prolog_and_epilog = false;
    bool plugin = false;
};

/// Reads slurm.conf and plugstack.conf for the hooks and the timeouts.
Installed check_hooks(const config::SiteConfig& config, const client::SlurmConf& slurm, Findings& findings);

void check_daemon(const config::SiteConfig& config, Installed installed, Findings& findings);

} // namespace precool::cli

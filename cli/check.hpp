#pragma once

#include "adapters/config/site_config.hpp"
#include "client/slurm_conf.hpp"

namespace precool::cli {

/// Prints what `precool check` finds, as it finds it.
class Findings {
  public:
    static void good(std::string_view what);
    static void note(std::string_view what);
    void bad(std::string_view what, std::string_view fix);

    [[nodiscard]] int problems() const { return problems_; }

  private:
    int problems_ = 0;
};

/// Reads slurm.conf and plugstack.conf for the hooks and the timeouts. Says whether the plugin is installed.
bool check_hooks(const config::SiteConfig& config, const client::SlurmConf& slurm, Findings& findings);

} // namespace precool::cli

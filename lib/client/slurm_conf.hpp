#pragma once

#include "core/units.hpp"

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace precool::client {

/// The cluster-wide settings of slurm.conf. libslurm would read them too, but exits the process on a bad file.
class SlurmConf {
  public:
    /// With an empty path it looks where Slurm does. Throws std::runtime_error if the file cannot be read.
    explicit SlurmConf(const std::filesystem::path& file);

    [[nodiscard]] const std::filesystem::path& file() const { return file_; }

    /// Keys are in lower case. The value of each line with that key, in order.
    [[nodiscard]] std::vector<std::string> all(const std::string& key) const;
    [[nodiscard]] std::string get(const std::string& key, const std::string& fallback = "") const;

    /// Whether a comma-separated setting lists the word, in any letter case.
    [[nodiscard]] bool lists(const std::string& key, std::string_view word) const;

    /// Empty for MUNGE's own default.
    [[nodiscard]] std::string munge_socket() const;

    /// How long a prolog may run before Slurm requeues or kills its job; nothing for no limit.
    [[nodiscard]] std::optional<Seconds> prolog_may_take(bool on_node) const;

  private:
    void read(const std::filesystem::path& file, int depth);

    std::filesystem::path file_;
    std::multimap<std::string, std::string> values_;
};

} // namespace precool::client

#pragma once

#include "core/units.hpp"

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace precool::drivers {

/// Keeps what inputs have shown of their sources, so that one that has died does not pass for healthy after a restart.
/// Any thread may call this.
class Habits {
  public:
    struct Habit {
        std::optional<Seconds> period; ///< The source repeats its value at this pace.
        int series = 0;                ///< The query has selected this many series.
    };

    /// With an empty path it keeps them in memory.
    explicit Habits(std::filesystem::path file) : file_{std::move(file)} {}

    void load();

    /// Lets each query begin its count anew. A source that has died could never show its pace again, so paces stay.
    void forget_series();

    [[nodiscard]] Habit at(const std::string& address) const;

    /// Writes the file only for a habit that has really changed.
    void put(const std::string& address, const Habit& habit);

  private:
    void save() const;

    std::filesystem::path file_;
    mutable std::mutex mutex_;
    std::map<std::string, Habit> habits_;
};

} // namespace precool::drivers

#pragma once

#include "cooling/controller.hpp"
#include "hardware.hpp"
#include "journal.hpp"
#include "service_config.hpp"

#include <mutex>

namespace precool::controller {

/// The controller on real hardware: a cycle of reading, deciding and writing, with the API beside it.
class Runtime {
  public:
    /// Throws config::Error. Touches no device.
    explicit Runtime(const config::Table& root);

    /// Runs until a signal says to stop, and leaves the safe output however it ends. Returns the exit status.
    int run();

  private:
    Runtime(const config::Table& root, const cooling::Settings& settings);

    void serve();
    void cycle();
    bool leave_safe();

    ServiceConfig config_;
    Hardware hardware_;
    std::vector<cooling::Readings> readings_;
    Journal journal_;
    std::mutex mutex_; ///< Guards `controller_`. The clock is read under it, so that time never runs backwards there.
    cooling::Controller controller_;
};

} // namespace precool::controller

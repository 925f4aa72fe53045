#pragma once

#include "cooling/controller.hpp"

namespace precool::controller {

/// Logs each rack's changes of state, once each.
class Journal {
  public:
    void note(const cooling::Controller& controller);

  private:
    struct Known {
        std::vector<std::string> alarms;
        cooling::Reason reason{cooling::Reason::starting};
        std::optional<cooling::StepTest::State> test;
        double opening{-1};
    };

    std::vector<Known> racks_;
};

} // namespace precool::controller

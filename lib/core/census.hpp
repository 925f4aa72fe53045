#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>

namespace precool {

/// A query such as sum() goes on giving a fresh number when one of its meters is gone. Only a count shows the loss.
class Census {
  public:
    Census() = default;
    explicit Census(int most) : most_{most} {}

    [[nodiscard]] int most() const { return most_; }

    /// Takes the number of series in an answer, and says what is wrong if an earlier answer had more.
    std::string shortfall(std::optional<int> series) {
        most_ = std::max(most_, series.value_or(0));
        if (series.value_or(most_) == most_) return {};
        return fmt::format("it selects {} of the {} series that it had; bring the others back, or reload if they are "
                           "gone for good",
                           *series, most_);
    }

  private:
    int most_ = 0;
};

} // namespace precool

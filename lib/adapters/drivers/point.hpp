#pragma once

#include "adapters/drivers/audit.hpp"
#include "adapters/drivers/driver.hpp"

#include <mutex>

namespace precool::drivers {

/// How a point's exchanges have gone lately, and whether that amounts to a fault.
class Health {
  public:
    /// The first attempt is due from now on.
    void expect(Instant now) { since_ = since_.value_or(now); }
    void succeeded(Instant now);
    void failed(Failure failure);

    [[nodiscard]] std::optional<Failure> verdict(Instant now, Seconds cycle, Seconds timeout,
                                                 const std::string& address) const;
    [[nodiscard]] const std::optional<Failure>& last_failure() const { return failure_; }
    [[nodiscard]] Seconds age(Instant now) const { return std::max(now - since_.value_or(now), Seconds{0}); }

  private:
    std::optional<Instant> since_; ///< the last success, or when the first was due
    std::optional<Failure> failure_;
    bool can_bridge_ = false; ///< the attempt before the failed one went well
    bool worked_ = false;
};

/// Where the control thread and a device's thread meet.
struct Point {
    /// These run on the device's thread.
    void read();
    void write(Audit& audit);
    void release(Audit& audit);

    std::string rack;
    std::string key;
    bool output = false;
    bool watchdog_verified = false; ///< the site's word
    bool audit_values = true;
    Seconds cycle{};
    Binding binding;

    std::mutex mutex; ///< guards the next five
    Health health;
    std::optional<double> raw;
    std::optional<double> wanted;
    std::string reason;
    std::optional<int> tries_left; ///< while the output is being handed back

    /// The device's thread alone uses these.
    std::optional<AuditEntry> audited;
    bool warned = false;
};

} // namespace precool::drivers

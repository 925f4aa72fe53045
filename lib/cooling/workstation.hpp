#pragma once

#include "cooling/alarms.hpp"
#include "cooling/requests.hpp"

namespace precool::cooling {

/// A reading is empty where its sensor is not fitted, or has failed.
struct WorkstationReadings {
    std::optional<Celsius> coolant;
    std::optional<Celsius> ambient;
    std::optional<LitresPerMinute> flow;
    std::optional<double> pump_rpm;
    std::optional<Watts> power;
    std::vector<std::string> failures; ///< Alarms, one for each sensor or output that has failed.
    std::vector<PointFault> faults;
};

struct Duties {
    double pump{100};
    double fan{100};
};

/// The pump follows the coolant's temperature, not a chip's, which jumps with every kernel. The fans hold the coolant
/// a set difference above the room. Announced heat raises both ahead of time, and any alarm sets both to full.
class Workstation {
  public:
    Workstation(WorkstationSettings settings, Instant now);

    void tick(WorkstationReadings readings, Instant now);

    /// Gives the wait after which pump and fans are ready for it.
    Seconds request(Request request, Instant now);
    void withdraw(std::string_view id, Instant now);

    /// Sets the fans by hand. The pump is never overridden. Gives the reason if it cannot be done.
    std::optional<std::string> start_override(Override order);
    void stop_override() { override_.reset(); }
    const std::optional<Override>& override() const { return override_; }

    /// Keeps the requests over a change of settings.
    void inherit(const Workstation& earlier, Instant now);

    const WorkstationSettings& settings() const { return settings_; }
    const WorkstationReadings& readings() const { return readings_; }
    const Requests& requests() const { return requests_; }
    const Duties& duties() const { return duties_; }
    const std::vector<std::string>& alarms() const { return alarms_; }
    /// Why the duties are what they are, in the words that a rack uses.
    std::string_view state() const { return state_; }
    Seconds time_over_limit() const { return over_limit_; }
    Watts load() const;
    Watts capacity() const;
    /// What the pump should give at its present duty, or at the floor for a load if that is more.
    LitresPerMinute target_flow(Watts load = {}) const;

  private:
    void check(Instant now);
    void follow_requests(Instant now);
    double pump_floor(Watts load) const;
    double fan_floor(Watts load) const;

    WorkstationSettings settings_;
    Requests requests_;
    Outlook outlook_;
    WorkstationReadings readings_;
    std::vector<std::string> alarms_;
    Duties duties_;
    std::string_view state_{"starting"};

    Instant last_tick_;
    Instant flow_seen_;
    Instant pump_seen_;
    bool too_hot_{false};
    bool circulating_{true};
    Seconds over_limit_{0};
    double fan_integral_;
    std::optional<double> slow_error_k_;
    double pump_learnt_{0}; ///< A least duty, raised whenever the pump or the flow has given out.
    Watts prepared_for_;    ///< The announced load that sets the floors.
    Instant ready_at_;
    std::optional<Instant> running_since_;
    std::optional<Override> override_;
};

} // namespace precool::cooling

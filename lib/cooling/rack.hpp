#pragma once

#include "cooling/alarms.hpp"
#include "cooling/calibration.hpp"
#include "cooling/hand_over.hpp"
#include "cooling/requests.hpp"
#include "cooling/sharing.hpp"
#include "cooling/wear.hpp"

namespace precool::cooling {

/// Why the output is what it is.
enum class Reason {
    starting,
    disabled,
    leak,
    safe,
    too_hot,
    overridden,
    calibrating,
    precool,
    holding,
    standing,
    loop
};
std::string_view name_of(Reason reason);

/// What to write to the hardware.
struct Output {
    double opening{};     ///< For a valve, a pump or fans: 0 to 1.
    LitresPerMinute flow; ///< The same as a flow set point or, in advise mode, as the minimum to ask for.
    Reason reason{Reason::starting};
    Celsius supply; ///< For a unit that takes only a temperature.
};

/// What a rack keeps over a restart.
struct Learned {
    std::optional<Tuning> tuning;
    Experience experience;
};

/// One actuator and its outlet. Each cycle it senses, states its demand, and is driven to what its loop grants.
class Rack {
  public:
    Rack(RackSettings settings, Mode mode, Instant now);

    /// Skips start-up, for a simulation that begins in a steady state.
    void settle(const Readings& readings, LitresPerMinute flow, Instant now);
    void sense(const Readings& readings, Seconds step, Instant now);
    /// `queueing` is the time that the loop's other racks need to open, and `horizon` the most that it can be.
    void plan(Seconds queueing, Seconds horizon, bool scheduler_silent, Instant now);
    void grant(LitresPerMinute flow) { granted_ = flow; }
    /// Sends the actuator to `next`, on its way to what it was granted. `queued` says that its loop is rationing.
    void drive(LitresPerMinute next, bool queued, Seconds step);

    /// An in-row cooler has one set of requests for each rack that it serves.
    Requests& requests(std::size_t member) { return requests_[member]; }
    const Requests& requests(std::size_t member) const { return requests_[member]; }
    std::size_t members() const { return requests_.size(); }
    /// The whole load if one member's were as given.
    Watts load_with(std::size_t member, Watts load) const;
    Watts member_load(std::size_t member) const;
    /// The largest of measured, expected and idle power.
    Watts load() const;
    /// What a flow can carry within the limit, less what alarms and the site's rating take off.
    Watts capacity(LitresPerMinute flow) const;
    LitresPerMinute available_flow() const;

    /// The curve's flow for a load.
    LitresPerMinute target_flow(Watts load) const;
    /// The flow that just holds the limit. It may be more than the rack can get.
    LitresPerMinute holding_flow(Watts load) const { return exchanger_.flow_for(load, ceiling()); }
    LitresPerMinute holding_flow(Watts load, Celsius supply) const;
    LitresPerMinute standby_flow(Watts load) const;
    /// Where the flow settles at the present load, with no standby request.
    LitresPerMinute steady_flow() const;
    /// The flow that the rack is sure to have now.
    LitresPerMinute sure_flow() const;
    /// Whether asking for more flow can bring any.
    bool responds() const;
    Step step_to(Watts load) const;

    /// Returns the reason if the test cannot start.
    std::optional<std::string> start_calibration(Instant now);
    void stop_calibration(std::string reason);
    /// Returns the reason if it is refused. It ends by itself as soon as the rack needs more cooling.
    std::optional<std::string> start_override(Override order);
    void stop_override() { override_.reset(); }
    const std::optional<Override>& override() const { return override_; }
    /// Keeps what must outlive a change of settings: the requests, a leak, and being disabled.
    void inherit(const Rack& earlier, Instant now);
    const std::optional<StepTest>& calibration() const { return test_; }
    Learned learned() const { return {.tuning = measured_, .experience = wear_.experience()}; }
    void restore(Learned learned);
    std::vector<CurvePoint> proposed_curve() const { return wear_.proposal(curve_, settings_.setpoint); }

    const RackSettings& settings() const { return settings_; }
    const Tuning& tuning() const { return measured_ ? *measured_ : defaults_; }
    const std::optional<Tuning>& measured_tuning() const { return measured_; }
    const Actuator& actuator() const { return actuator_; }
    const Alarms& alarms() const { return alarms_; }
    const Outlook& outlook() const { return outlook_; }
    const Demand& demand() const { return demand_; }
    const Output& output() const { return output_; }
    LitresPerMinute granted() const { return granted_; }
    Seconds time_over_limit() const { return over_limit_; }
    /// The output for when the program ends.
    Output safe_output() const;

  private:
    Celsius ceiling() const;
    LitresPerMinute safe_flow() const { return settings_.safe_flow.value_or(settings_.max_flow); }
    Watts measured_load() const;
    Watts running_load() const;
    void follow_enable(Instant now);
    void follow_override(Instant now);
    bool needs_rescue() const;
    /// The flow meter's reading, where it tells what the actuator does.
    std::optional<LitresPerMinute> metered_flow() const;
    Output output_of(double opening, LitresPerMinute flow, Reason why) const;
    void follow_supply();
    void follow_actuator(bool was_stuck, Seconds step);
    void follow_calibration(Instant now);
    void gather_requests(Seconds lead, Seconds horizon, Instant now);
    LitresPerMinute standing_flow(bool scheduler_silent);
    Reason reason() const;

    RackSettings settings_;
    Mode enabled_mode_;
    Mode mode_; ///< A rack that is disabled only observes.
    std::optional<SupplyScale> supply_scale_;
    Curve curve_;
    Tuning defaults_;
    std::optional<Tuning> measured_;
    Actuator actuator_;
    Alarms alarms_;
    OutletLoop loop_;
    HandOver hand_over_;
    Wear wear_;
    std::vector<Requests> requests_;
    std::vector<Watts> member_loads_;
    std::optional<StepTest> test_;
    Watts test_load_;
    std::optional<Override> override_;
    Watts override_load_;
    std::optional<Watts> device_rating_;

    Instant started_at_;
    bool starting_{true};
    bool located_{false};
    bool loop_running_{false};
    std::optional<Celsius> supply_;
    Exchanger exchanger_;
    Watts recent_power_;
    Seconds over_limit_{0};
    struct Standby {
        Watts from;
        Watts to;
        Celsius supply;
        LitresPerMinute flow;
    } standby_;

    Outlook outlook_;
    Demand demand_;
    LitresPerMinute granted_;
    Output output_;
};

} // namespace precool::cooling

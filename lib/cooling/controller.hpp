#pragma once

#include "cooling/supply_loop.hpp"
#include "cooling/unit.hpp"
#include "cooling/workstation.hpp"

#include <map>
#include <set>

namespace precool::cooling {

/// Addresses a rack as the scheduler names it. `rack` counts through `Settings::racks` and then the workstations, and
/// `member` says which of the racks that an in-row cooler serves is meant.
struct RackIndex {
    std::size_t rack{};
    std::size_t member{};
};

/// The headroom says how much more heat a rack can take, given what the rest of its loop needs.
struct Headroom {
    std::string name;
    std::optional<std::string> loop;
    Watts capacity;
    std::optional<Watts> ceiling;
    Watts load;
};

struct LoopStatus {
    std::string name;
    Watts capacity;
    Watts ceiling;
    Watts load;
    LitresPerMinute target_flow;
    Celsius warmest_supply;
    std::optional<Celsius> supply_setpoint;
};

/// Makes every decision of a valve controller, as a pure function of readings, requests and time.
///
///     Controller controller{settings, now};
///     controller.tick(readings, now);            // each cycle, then write rack(i).output()
///     controller.request(address, request, now); // at any time between
class Controller {
  public:
    Controller(Settings settings, Instant now);

    /// `readings` has one entry for each of `Settings::racks`.
    void tick(std::span<const Readings> readings, Instant now);
    Answer request(RackIndex address, Request request, Instant now);
    void withdraw(RackIndex address, std::string_view id, Instant now);
    /// Notes a sign of life from the scheduler. Requests count by themselves.
    void heard_from_scheduler(Instant now) { last_heard_ = now; }
    /// While the sensor fails, the higher of its last reading and the configured dew point counts.
    void set_dew_point(std::size_t loop, const Reading& reading);
    std::optional<Celsius> last_dew_point(std::size_t loop) const { return loops_[loop].last_dew_point; }
    /// Takes a reading from before a restart as the last, unless there is a later one.
    void restore_dew_point(std::size_t loop, Celsius dew_point) {
        loops_[loop].last_dew_point = loops_[loop].last_dew_point.value_or(dew_point);
    }

    /// The site or the device keeps the loop's set point at or above this.
    void set_supply_limit(std::size_t loop, Celsius lowest) { loops_[loop].lowest_supply = lowest; }
    void set_supply_failed(std::size_t loop, bool failed) {
        if (loops_[loop].supply) loops_[loop].supply->set_output_failed(failed);
    }

    /// Carries on from a controller with other settings. A rack with the same settings goes on undisturbed, unless it
    /// is `rewired`; any other keeps its requests, and starts afresh. Returns the names of the undisturbed.
    std::set<std::string> take_over(const Controller& earlier, const std::set<std::string>& rewired, Instant now);

    std::optional<RackIndex> find(std::string_view name) const;
    const std::vector<RackIndex>& addresses() const { return addresses_; }
    Headroom status(RackIndex address) const;
    LoopStatus loop_status(std::size_t loop) const;
    const LoopSettings& loop_settings(std::size_t loop) const { return loops_[loop].settings; }
    /// Gives what to write to a loop's supply set point, if the loop has one and the mode allows it.
    std::optional<Celsius> supply_setpoint(std::size_t loop) const;
    /// Gives the coldest supply that the site's bounds and the dew point allow. It is the set point's safe output.
    Celsius coldest_supply(std::size_t loop) const;
    /// Gives the time that a unit's loop may need to lower its supply.
    Seconds supply_lead(std::size_t rack) const;
    std::size_t loop_count() const { return loops_.size(); }
    Mode mode() const { return mode_; }

    Cooler& cooler(RackIndex address);
    const Cooler& cooler(RackIndex address) const;
    /// This is null for a workstation.
    const Unit* unit_at(RackIndex address) const {
        return address.rack < units_.size() ? &units_[address.rack] : nullptr;
    }

    /// Each entry of `Settings::racks` has one unit.
    std::size_t rack_count() const { return units_.size(); }
    Unit& rack(std::size_t index) { return units_[index]; }
    const Unit& rack(std::size_t index) const { return units_[index]; }
    /// Workstations share nothing with the units, and the caller ticks them.
    std::vector<Workstation>& workstations() { return workstations_; }
    const std::vector<Workstation>& workstations() const { return workstations_; }

  private:
    struct Loop {
        LoopSettings settings;
        Reading dew_point;
        std::optional<Celsius> last_dew_point;
        Celsius lowest_supply;
        std::vector<Claim> claims;
        std::optional<SupplyLoop> supply;
        Instant supply_aimed_at{Instant::min()};
    };

    void plan(Loop& loop, Instant now);
    void replan(std::size_t rack, Instant now);
    bool scheduler_silent(Instant now) const;
    LitresPerMinute available_flow(std::size_t rack) const;
    FlowPlan plan_for(std::size_t rack, LitresPerMinute target, Instant queued_at) const;
    Celsius coldest_dry_supply(std::size_t loop) const;
    void surround(std::size_t loop);
    void aim_supply(std::size_t loop, Instant now);
    void advance_supply(std::size_t loop, Seconds step, Instant now);
    Seconds wait_for_supply(std::size_t rack, const Step& step) const;

    Mode mode_;
    Seconds silent_after_;
    std::vector<Unit> units_;
    std::vector<Workstation> workstations_;
    std::vector<Loop> loops_;
    std::vector<std::optional<std::size_t>> loop_of_;
    std::vector<RackIndex> addresses_;
    std::map<std::string, RackIndex, std::less<>> names_;
    Instant last_tick_;
    Seconds usual_step_{1};
    Instant last_heard_;
};

} // namespace precool::cooling

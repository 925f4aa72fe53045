#pragma once

#include "sim/testbed.hpp"

namespace precool::sim {

struct Pause {
    Seconds after; ///< From the job's start.
    Seconds length;
};

struct Job {
    std::string rack;
    Seconds start{};
    Seconds duration{1e9};
    Watts load; ///< The whole rack's while it runs. Where jobs overlap, the largest counts.
    std::optional<Watts> announced;
    Seconds notice{90};
    bool hold{false};      ///< It waits past its start until the rack is ready.
    bool cancelled{false}; ///< It is announced, and nothing more is heard of it.
    std::vector<Pause> pauses;
};

struct Scenario {
    cooling::Settings settings;
    std::vector<PlantSettings> plants; ///< One for each of `settings.racks`.
    std::vector<Job> jobs;
    Seconds duration{1080};
    std::uint64_t seed{1};
    int substeps{1}; ///< Plant steps in each one-second control cycle.
    bool calibrate{false};
};

/// Who moves the actuators. With no rival named, the real controller does.
struct Driver {
    bool hears_scheduler{true};
    std::vector<PiGains> pi;                 ///< For each rack, or empty.
    std::vector<LitresPerMinute> fixed_flow; ///< For each rack, or empty.
};

struct Sample {
    Watts power;
    LitresPerMinute flow;
    LitresPerMinute target_flow;
    Celsius outlet;
};

/// Temperatures are the true outlet's, not its lagging sensor's. Totals are over all racks.
struct Outcome {
    Celsius peak;
    Seconds over_limit{0};
    double kelvin_seconds_over{};
    double litres{};
    double strokes{};
    std::size_t calibrated{}; ///< Racks whose step test succeeded.
    Seconds held{0};
    std::vector<Seconds> holds;               ///< For each job.
    std::vector<std::vector<Sample>> samples; ///< For each rack and second, if asked for.
};

enum class Record { totals, samples };

Outcome run(const Scenario& scenario, const Driver& driver, Record record = Record::totals);

/// The most that an entry of `settings.racks` draws at any job's start.
Watts peak_load(const Scenario& scenario, std::size_t rack);

} // namespace precool::sim

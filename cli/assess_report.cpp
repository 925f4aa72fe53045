#include "assess.hpp"
#include "core/text.hpp"
#include "moments.hpp"
#include "words.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace precool::cli {
namespace {

using replay::Assessment;
using Section = Report::Section;
using Water = Judgement::Water;

std::string lasting(Seconds time) {
    return time.count() < 360'000 ? span_of(std::max(time.count(), 0.0)) : whole(time.count() / 3600) + " h";
}

/// Gives the reason why a saving of water does not count, if there is one.
std::string doubt_of(Water water) {
    const auto because = [](const char* reason) {
        return fmt::format(" That counts as no saving, because {}.", reason);
    };
    if (water == Water::too_little_less) return because("it is within what the simulation can tell");
    if (water == Water::less_for_less_work) return because("precool also runs less work");
    if (water == Water::thermostat_is_better) return because("a thermostat keeps the racks as cool on less water");
    return water == Water::less_but_hotter ? because("the racks also overheat for longer") : "";
}

/// Words one assessment.
class Writer {
  public:
    Writer(const Subject& subject, const Assessment& assessment, const Prices& prices)
        : subject_{subject}, study_{subject.study}, found_{assessment}, prices_{prices},
          judged_{judge(subject, assessment, prices.energy)} {}

    Report write() && {
        report_.scope = fmt::format(
            "This replays {} from {} until {} on {} with {} GPUs. They used {} GPU-hours, so the GPUs were {:.0f} % "
            "busy. All other figures are simulated or calculated.",
            counted(subject_.jobs, "job"), write_moment(subject_.window.from), write_moment(subject_.window.until),
            counted(study_.site.racks.size(), "rack"), whole(subject_.gpus), whole(subject_.gpu_hours),
            subject_.busy_pct());
        tell_year();
        tell_overloads();
        if (found_.cooling) tell_cooling(*found_.cooling);
        tell_waiting();
        tell_room();
        tell_verdict();
        report_.assumptions = assumptions_of(subject_, found_, prices_);
        return std::move(report_);
    }

  private:
    template <class... Values> void find(fmt::format_string<Values...> format, Values&&... values) {
        report_.findings.push_back(fmt::format(format, std::forward<Values>(values)...));
    }

    void explain_overloads() {
        if (judged_.stays_overloaded)
            find("Placement cannot end an overload by jobs that already ran when the period began, by a job that draws "
                 "more than was booked, or by one that is too large for the capacities. An earlier --from shows the "
                 "first, and oversize = \"wait\" keeps the last in the queue. Power caps could help with each, but are "
                 "not replayed.");
        const bool could_overload =
            found_.room.by_nameplate < found_.room.installed && found_.without.fullest > assumed_draw;
        if (found_.without.overloaded == Seconds{0} && could_overload &&
            subject_.measured_gpu_hours < subject_.gpu_hours)
            find("That margin is thin. Jobs with no usable energy are assumed to draw {:.0f} % of their full load, and "
                 "may cause an overload if they draw more.",
                 100 * assumed_draw);
    }

    void tell_overloads() {
        const replay::Course& without = found_.without;
        const replay::Course& with = found_.with;
        if (without.overloaded == Seconds{0})
            find("No rack or budget was overloaded. The fullest reached {:.0f} % of its capacity.",
                 100 * without.fullest);
        else
            find("Some rack or budget was over its capacity for {}, at up to {:.0f} % of it. With precool that {}.",
                 lasting(without.overloaded), 100 * without.fullest,
                 with.overloaded == Seconds{0} ? "never happens" : "lasts " + lasting(with.overloaded));
        explain_overloads();

        Section section{
            .title = "Overloads",
            .text = "An overload is a time in which a rack, a cooling loop or a power budget carries more than its "
                    "capacity. precool starts a job only where there is room for it.",
            .table = {{"", "As it ran", "With precool"},
                      {"Time with an overload", lasting(without.overloaded), lasting(with.overloaded)},
                      {"Separate spells", std::to_string(without.spells), std::to_string(with.spells)},
                      {"Highest load, as a share of capacity", fmt::format("{:.0f} %", 100 * without.fullest),
                       fmt::format("{:.0f} %", 100 * with.fullest)}},
            .plots = Section::Plots::power};
        if (with.overloaded > Seconds{0})
            section.text +=
                " An overload remains where jobs were already running when the period began, where one "
                "job is too large for a budget by itself, or where a job draws more than was booked for it.";
        if (without.overloaded == Seconds{0}) section.text += " Where a plot shows one line, the two are the same.";
        std::vector<std::size_t> worst(study_.bounds.size());
        std::iota(worst.begin(), worst.end(), 0);
        std::ranges::stable_sort(worst, std::greater{}, [&](std::size_t id) { return without.bounds[id].time; });
        worst.resize(std::min<std::size_t>(worst.size(), 5));
        for (const std::size_t id : worst)
            if (without.bounds[id].time > Seconds{0})
                section.table.push_back(
                    {fmt::format("Time over the {} kW of {}", whole(study_.bounds[id].capacity.value / 1000),
                                 study_.bounds[id].title),
                     lasting(without.bounds[id].time), lasting(with.bounds[id].time)});
        report_.sections.push_back(std::move(section));
    }

    [[nodiscard]] std::string against_thermostat() const {
        return fmt::format("{:.0f} % {}", std::abs(judged_.water_over_thermostat_pct),
                           judged_.water_over_thermostat_pct > 0 ? "more" : "less");
    }

    void tell_cooling(const Assessment::Cooling& cooling) {
        const replay::Cooled& own = cooling.own_loops.cooled;
        const replay::Cooled& meter = cooling.meter.cooled;
        const replay::Cooled& ours = cooling.precool.cooled;
        if (std::max({own.over_limit, meter.over_limit, ours.over_limit}) == Seconds{0})
            find("No rack overheats, even under a plain thermostat.");
        else
            find(
                "Racks overheat for {} in all under a plain thermostat, for {} with a power meter and a standing flow, "
                "and for {} with precool.",
                lasting(own.over_limit), lasting(meter.over_limit), lasting(ours.over_limit));
        find("precool pumps {:.1f} % {} water than a power meter with a standing flow.{}",
             std::abs(judged_.water_saved_pct), judged_.water == Water::more ? "more" : "less",
             doubt_of(judged_.water));
        find("A site that now has only thermostats would pump {} with precool.", against_thermostat());

        const auto row = [&](const char* title, const auto& cell) {
            return std::vector<std::string>{title, cell(own), cell(meter), cell(ours)};
        };
        const double periods = subject_.periods_in_year();
        report_.sections.push_back(
            {.title = "Overheating and water",
             .text = fmt::format(
                 "A thermostat opens the valve only once the outlet has warmed. The best that can be done without "
                 "precool is to follow a power meter, and to keep a standing flow for sudden starts. That flow was "
                 "tuned with hindsight for each of the {}, and averages {:.1f} l/min.",
                 counted(study_.plants.size(), "simulated rack"), cooling.standing_flow.value),
             .table = {{"", "Thermostat", "Power meter and standing flow", "precool"},
                       row("Time over the limit, all racks added", [](auto& it) { return lasting(it.over_limit); }),
                       row("Hottest outlet", [](auto& it) { return fmt::format("{:.1f} °C", it.peak.value); }),
                       row("Water pumped in a year",
                           [&](auto& it) { return whole(it.litres * periods / 1000) + " m³"; }),
                       row("Pump electricity in a year",
                           [&](auto& it) { return whole(prices_.energy.pump_kwh(it.litres * periods)) + " kWh"; })},
             .plots = Section::Plots::outlets});
    }

    void tell_waiting() {
        const replay::Waiting& waiting = found_.waiting;
        if (waiting.delayed == 0)
            find("No job would start more than a minute later.");
        else
            find("The price is waiting: {} of {} would start over a minute later, and the mean wait grows by {}.{}",
                 whole(static_cast<double>(waiting.delayed)), counted(waiting.jobs, "job"), lasting(waiting.mean),
                 judged_.put_off_pct < 0.05
                     ? ""
                     : fmt::format(" {:.1f} % of the work no longer fits into the period.", judged_.put_off_pct));
        Section section{
            .title = "Waiting",
            .text = "precool keeps a job waiting while there is no room for its heat, or while a valve opens.",
            .table = {
                {"", "With precool"},
                {"Jobs that start over a minute later", whole(static_cast<double>(waiting.delayed))},
                {"Of those, jobs that still wait at the end", whole(static_cast<double>(waiting.unstarted))},
                {"Mean wait added, over all jobs", lasting(waiting.mean)},
                {"Work put off beyond the period", fmt::format("{} GPU-hours", whole(judged_.put_off_gpu_hours))}}};
        for (const auto& [time, id] : waiting.longest) {
            const replay::Task& task = study_.tasks[id];
            section.items.push_back(fmt::format("Job {} on {} waits {} longer{}{}", task.id,
                                                counted(static_cast<std::size_t>(task.nodes), "node"), lasting(time),
                                                task.name.empty() ? "." : ". Its name is ", task.name.substr(0, 200)));
        }
        report_.sections.push_back(std::move(section));
    }

    [[nodiscard]] bool is_mostly_assumed() const { return subject_.measured_gpu_hours < subject_.gpu_hours / 2; }

    [[nodiscard]] bool is_full_load(const replay::Bound& bound) const {
        Watts full = bound.idle;
        for (const NodeId node : bound.nodes) full += study_.boards_of(node).full();
        return std::abs((bound.capacity - full).value) <= 1;
    }

    void tell_room() {
        const replay::Room& room = found_.room;
        if (room.installed == 0) return;
        if (room.by_nameplate == room.installed) {
            find("Every GPU can run at full load within the capacities, so caps would fit in no more work.");
            if (std::ranges::any_of(study_.bounds, [&](const replay::Bound& it) { return is_full_load(it); }))
                find("Some capacities are just their nodes' full load, which is what precool init guesses. If they are "
                     "still that guess, give the real ones and assess again.");
            return;
        }
        const auto share = [&](double gpus) { return fmt::format("{:.0f} %", 100 * gpus / room.installed); };
        const char* draw = subject_.measured_gpu_hours == 0 ? "assumed"
                           : is_mostly_assumed()            ? "mostly assumed"
                                                            : "measured";
        find(
            "The capacities can carry {} of the GPUs at full load. By calculation, the work of {} fits at the jobs' {} "
            "draw, and that of {} with power caps.",
            share(room.by_nameplate), share(room.by_measure), draw, share(room.with_caps));
        const auto row = [&](std::string title, double gpus) {
            return std::vector<std::string>{std::move(title), whole(gpus), share(gpus)};
        };
        report_.sections.push_back(
            {.title = "Room for more work",
             .text = fmt::format(
                 "This is the work that fits within the same capacities if jobs are always waiting. It is calculated, "
                 "not replayed, from the jobs' {} draw of {:.0f} % of full load. A fixed limit on every GPU fits as "
                 "much as precool's caps do, but it also slows jobs while there is room.",
                 draw, 100 * room.draw),
             .table = {{"", "GPUs' worth of work", "Share of the site"},
                       row("Leaving enough nodes idle for the rest to draw their full load", room.by_nameplate),
                       row(fmt::format("Counting running jobs at their {} draw", draw), room.by_measure),
                       row(room.limit < 1
                               ? fmt::format("Also capping GPUs at {:.0f} % of their watts, for {:.0f} % of the speed",
                                             100 * room.limit, 100 * room.speed)
                               : "Also capping GPUs",
                           room.with_caps)}});
    }

    [[nodiscard]] std::string money(const char* verb, double sum) const {
        return std::string{trim(fmt::format("{} {} {}", verb, whole(std::abs(sum)), prices_.currency))};
    }

    void tell_year() {
        const Judgement::Year& year = judged_.year;
        Section section{.title = "What a year like this period is worth",
                        .text = "Overloads and overheating have no price here.",
                        .table = {{"With precool", "Compared with", "In a year", "Money"}}};
        std::vector<double> sums;
        // Each amount is shown without a sign, and its title tells which way it goes.
        const auto add = [&](std::string title, const char* rival, double gain, const char* unit,
                             std::optional<double> price) {
            if (std::abs(gain) < 0.5) return;
            if (price) sums.push_back(gain * *price);
            section.table.push_back({std::move(title), rival, fmt::format("{} {}", whole(std::abs(gain)), unit),
                                     price ? money(gain > 0 ? "saves" : "costs", sums.back()) : "no price given"});
        };
        const std::string way = year.water_saved_m3 > 0 ? "Less" : "More";
        add(way + " pump electricity", "a power meter", year.pump_saved_kwh, "kWh", prices_.kwh);
        add(way + " water pumped", "a power meter", year.water_saved_m3, "m³", prices_.cubic_metre);
        add("Work put off by waiting", "the jobs as they ran", -year.put_off_gpu_hours, "GPU-hours", prices_.gpu_hour);
        if (const double net = std::accumulate(sums.begin(), sums.end(), 0.0); sums.size() > 1)
            section.table.push_back({"Sum of the money above", "", "", money(net > 0 ? "saves" : "costs", net)});
        if (judged_.has_room) {
            section.table.push_back(
                {"Room for more work (calculated)", "leaving nodes idle",
                 fmt::format("up to {} GPU-hours", whole(year.room_gpu_hours)),
                 prices_.gpu_hour ? money("up to", year.room_gpu_hours * *prices_.gpu_hour) : "no price given"});
            section.text += " The room for more work is worth money only if jobs are waiting to fill it.";
        }
        if (!found_.cooling)
            section.text += " Water and pump electricity need a description of the cooling.";
        else if (year.water_saved_m3 == 0)
            section.text += " No saving of water or of pump electricity counts at this site.";
        else
            section.text +=
                fmt::format(" The best rival follows a power meter, and keeps a standing flow for sudden starts. "
                            "Against a plain thermostat, precool pumps {}.",
                            against_thermostat());
        if (section.table.size() > 1) report_.sections.push_back(std::move(section));
    }

    [[nodiscard]] std::string gains_in_words() const {
        std::vector<std::string> gains;
        if (judged_.shortens_overloads)
            gains.emplace_back(found_.with.overloaded == Seconds{0} ? "prevent the overloads"
                                                                    : "shorten the overloads");
        if (judged_.reduces_overheating) gains.emplace_back("reduce overheating");
        if (judged_.water == Water::less) {
            gains.push_back(fmt::format("pump {:.0f} % less water than a power meter would", judged_.water_saved_pct));
            if (judged_.water_over_thermostat_pct >= 1)
                gains.back() += fmt::format(" (but {} than a thermostat)", against_thermostat());
        }
        const std::string remaining = lasting(found_.with.overloaded);
        if (!gains.empty()) {
            std::string text = "precool would ";
            for (std::size_t index = 0; index < gains.size(); ++index)
                text += (index == 0 ? "" : index + 1 == gains.size() ? " and " : ", ") + gains[index];
            return judged_.stays_overloaded ? fmt::format("{}, but {} of overload would remain", text, remaining)
                                            : text;
        }
        if (judged_.stays_overloaded)
            return fmt::format("The site would be over its capacity for {} even with precool's placement", remaining);
        const std::string nothing = "precool would gain this site nothing";
        if (judged_.meter_reduces_overheating) return nothing + " beyond what a power meter with a standing flow gives";
        return nothing + (judged_.has_room ? " at this load" : "");
    }

    void tell_verdict() {
        report_.gains = judged_.gains();
        report_.verdict = gains_in_words();
        if (judged_.puts_off_work)
            report_.verdict += fmt::format(", and it would put off {:.0f} % of the work", judged_.put_off_pct);
        report_.verdict += ".";
        if (!found_.cooling) find("No cooler was simulated, so overheating and water were not assessed.");
        if (const double replayed = found_.without.busy_gpu_s / 3600;
            std::abs(replayed - subject_.gpu_hours) > 0.02 * subject_.gpu_hours)
            find("Even without precool, the replay runs {} GPU-hours of the recorded {}. The jobs do not fit the nodes "
                 "as they are described, so check the assumptions.",
                 whole(replayed), whole(subject_.gpu_hours));
        std::size_t left_out = 0;
        for (const auto& [cause, jobs] : subject_.left_out.by_cause())
            left_out += cause != LeftOut::outside_period ? jobs.size() : 0;
        if (left_out > subject_.jobs / 4)
            find("The replay leaves out {} of the {}. The end of the report gives the causes.",
                 whole(static_cast<double>(left_out)), counted(left_out + subject_.jobs, "job"));
        if (is_mostly_assumed())
            find("Slurm recorded no usable energy for {} work, so its power is assumed. Check the plot of "
                 "power against the site's meters before relying on these figures.",
                 subject_.measured_gpu_hours == 0 ? "this" : "most of this");
    }

    const Subject& subject_;
    const replay::Study& study_;
    const Assessment& found_;
    const Prices& prices_;
    Judgement judged_;
    Report report_;
};

} // namespace

Report report_on(const Subject& subject, const Assessment& assessment, const Prices& prices) {
    return Writer{subject, assessment, prices}.write();
}

} // namespace precool::cli

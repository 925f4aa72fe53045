#include "assess.hpp"

#include "adapters/settings/site_config.hpp"
#include "commands.hpp"
#include "core/text.hpp"
#include "history_files.hpp"
#include "io/http/json.hpp"
#include "moments.hpp"
#include "output_files.hpp"

#include <fmt/ranges.h>

namespace precool::cli {
namespace {

using http::Json;
using replay::Assessment;

struct AssessArguments {
    std::string file;
    AskedWindow window;
    std::vector<std::string> cooling;
    std::string report;
    std::string time_format;
    Prices prices;
    bool as_json = false;
};

Json json_of(const replay::Course& course, const replay::Study& study) {
    Json overloads = Json::array();
    for (std::size_t id = 0; id < study.bounds.size(); ++id)
        if (course.bounds[id].time > Seconds{0})
            overloads.push_back({{"name", study.bounds[id].title},
                                 {"capacity_w", study.bounds[id].capacity.value},
                                 {"peak_w", course.bounds[id].peak.value},
                                 {"overloaded_s", course.bounds[id].time.count()}});
    return {{"overloaded_s", course.overloaded.count()}, {"spells", course.spells},
            {"fullest_pct", 100 * course.fullest},       {"peak_w", course.bounds.front().peak.value},
            {"gpu_hours", course.busy_gpu_s / 3600},     {"overloads", overloads}};
}

Json json_of(const replay::Thermal& thermal) {
    const replay::Cooled& cooled = thermal.cooled;
    return {{"over_limit_s", cooled.over_limit.count()}, {"peak_c", cooled.peak.value}, {"litres", cooled.litres}};
}

Json json_of(const Subject& subject, const Assessment& found, const Report& report, const Prices& prices) {
    const Judgement::Year year = judge(subject, found, prices.energy).year;
    const auto worth = [](double amount, std::optional<double> price) {
        return price ? Json(amount * *price) : Json{};
    };
    Json json{{"from", subject.window.from},
              {"until", subject.window.until},
              {"jobs", subject.jobs},
              {"gpus", subject.gpus},
              {"gpu_hours", subject.gpu_hours},
              {"busy_pct", subject.busy_pct()},
              {"measured_gpu_hours", subject.measured_gpu_hours},
              {"gains", report.gains},
              {"verdict", report.verdict},
              {"findings", report.findings},
              {"assumptions", report.assumptions},
              {"as_it_ran", json_of(found.without, subject.study)},
              {"with_precool", json_of(found.with, subject.study)},
              {"cooling", nullptr},
              {"left_out", Json::object()}};
    json["waiting"] = {{"delayed_jobs", found.waiting.delayed},
                       {"unstarted_jobs", found.waiting.unstarted},
                       {"mean_added_s", found.waiting.mean.count()}};
    json["room"] = {{"by_nameplate_gpus", found.room.by_nameplate},
                    {"by_measure_gpus", found.room.by_measure},
                    {"with_caps_gpus", found.room.with_caps},
                    {"cap_pct", 100 * found.room.limit}};
    json["year"] = {{"water_saved_m3", year.water_saved_m3},
                    {"water_saved_money", worth(year.water_saved_m3, prices.cubic_metre)},
                    {"pump_saved_kwh", year.pump_saved_kwh},
                    {"pump_saved_money", worth(year.pump_saved_kwh, prices.kwh)},
                    {"put_off_gpu_hours", year.put_off_gpu_hours},
                    {"put_off_money", worth(year.put_off_gpu_hours, prices.gpu_hour)},
                    {"room_gpu_hours", year.room_gpu_hours},
                    {"room_money", worth(year.room_gpu_hours, prices.gpu_hour)}};
    if (found.cooling)
        json["cooling"] = {{"thermostat", json_of(found.cooling->own_loops)},
                           {"power_meter", json_of(found.cooling->meter)},
                           {"precool", json_of(found.cooling->precool)}};
    for (const auto& [cause, jobs] : subject.left_out.by_cause())
        for (const LeftOut::Job& job : jobs) json["left_out"][cause].push_back(job.id);
    return json;
}

void check_prices(const Prices& prices) {
    for (const auto& [price, option] :
         {std::pair{prices.kwh, "--price-kwh"}, {prices.cubic_metre, "--price-m3"}, {prices.gpu_hour, "--price-gpu-h"}})
        if (price && (*price < 0 || *price > 1e9))
            throw std::runtime_error{fmt::format("{}: {:g} is no price; give one from 0 to 1e9", option, *price)};
    if (prices.energy.pump_kpa < 1 || prices.energy.pump_kpa > 2000)
        throw std::runtime_error{"--pump-kpa: give a pressure from 1 to 2000"};
}

Subject gather(const std::string& config_file, const AssessArguments& arguments) {
    const auto from = read_moment(arguments.window.from, "--from");
    const auto until = read_moment(arguments.window.until, "--until");
    config::SiteConfig config = config::load_site_config(config_file, config::Tokens::leave);
    if (config.site.nodes.empty())
        throw std::runtime_error{fmt::format("{}: there is no [[rack]]; add one", config.file.string())};
    spare_inputs({arguments.file, config.file}, {arguments.report});
    spare_inputs(arguments.cooling, {arguments.report});
    const history::JobFile file = read_job_file(arguments.file, arguments.time_format);
    Recorded recorded = read_recorded(file, arguments.file, from, until);
    if (recorded.window.seconds() > longest_replay_s)
        throw std::runtime_error{"the period is more than a year; choose a part with --from and --until"};
    Subject subject = gather_jobs(std::move(config.site), config.history, std::move(recorded));
    subject.file_name = std::filesystem::path{arguments.file}.filename();
    gather_cooling(subject, arguments.cooling);
    return subject;
}

int assess(const std::string& config_file, const AssessArguments& arguments) {
    check_prices(arguments.prices);
    const Subject subject = gather(config_file, arguments);
    subject.left_out.tell();
    for (const std::string& assumption : subject.assumptions) fmt::print(stderr, "note: {}\n", printable(assumption));
    // A path that cannot be written should not cost minutes to find out.
    if (!arguments.report.empty()) write_output(arguments.report, "");
    const Assessment found = [&] {
        Progress progress{"Replaying"};
        return replay::assess(subject.study, [&](double share) { progress.show(share); });
    }();
    const Report report = report_on(subject, found, arguments.prices);
    if (!arguments.report.empty()) write_output(arguments.report, page_of(report, subject, found));
    if (arguments.as_json) {
        fmt::print("{}\n", http::dump_json(json_of(subject, found, report, arguments.prices), 2));
        return 0;
    }
    fmt::print("{}\n\n", report.verdict);
    for (const std::string& finding : report.findings) fmt::print("- {}\n", finding);
    fmt::print("\n{}\n", report.scope);
    if (arguments.report.empty()) fmt::print("Add --report FILE.html for tables, plots and every assumption.\n");
    return 0;
}

} // namespace

std::string some_of(const std::vector<std::string>& names) {
    constexpr std::size_t most = 4;
    if (names.size() <= most) return fmt::format("{}", fmt::join(names, ", "));
    return fmt::format("{}, {} and {} more", names[0], names[1], names.size() - 2);
}

Command assess_command(const std::string& config) {
    const auto arguments = std::make_shared<AssessArguments>();
    Prices& prices = arguments->prices;
    return {
        .name = "assess",
        .help = "Replays the site's past jobs, and says what precool would have gained it",
        .options =
            {{.name = "FILE", .help = "The output of sacct --parsable2", .target = &arguments->file, .required = true},
             {.name = "--from", .help = from_help, .target = &arguments->window.from},
             {.name = "--until", .help = until_help, .target = &arguments->window.until},
             {.name = "--cooling",
              .help = "Also assess overheating and water, with the coolers of these controller.toml files",
              .target = &arguments->cooling},
             {.name = "--report", .help = "Write the whole assessment to this HTML file", .target = &arguments->report},
             {.name = "--json", .help = "Print JSON", .target = &arguments->as_json},
             {.name = "--price-kwh", .help = "What a kWh of electricity costs", .target = &prices.kwh},
             {.name = "--price-m3", .help = "What a cubic metre of pumped water costs", .target = &prices.cubic_metre},
             {.name = "--price-gpu-h", .help = "What a GPU-hour is worth", .target = &prices.gpu_hour},
             {.name = "--currency", .help = "The unit of those prices, such as EUR", .target = &prices.currency},
             {.name = "--pump-kpa", .help = "The pumps' head (default 150)", .target = &prices.energy.pump_kpa},
             {.name = "--time-format", .help = time_format_help, .target = &arguments->time_format}},
        .run = [&config, arguments] { return assess(config, *arguments); },
    };
}

} // namespace precool::cli

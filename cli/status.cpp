// precool status shows the whole site, or one rack, loop or budget with its jobs.

#include "commands.hpp"
#include "core/text.hpp"
#include "daemon_link.hpp"
#include "words.hpp"

#include <fmt/ranges.h>

#include <array>
#include <set>

namespace precool::cli {
namespace {

using http::Json;

std::string cell(const Json& value, double divisor = 1) {
    return value.is_number() ? fmt::format("{:.1f}", value.get<double>() / divisor) : "-";
}

std::string listed(const Json& names) {
    return printable(fmt::format("{}", fmt::join(names.get<std::vector<std::string>>(), ", ")));
}

/// A silence is left out, since it has words of its own.
std::vector<std::string> aged_faults(const Json& budget) {
    std::vector<std::string> words;
    for (const Json& fault : budget.at("faults"))
        if (const std::string name = fault.at("name"); name != "controller-silent")
            words.push_back(fmt::format("{} ({})", name, span_of(fault.at("age_s"))));
    return words;
}

std::vector<std::string> state_of(const Json& budget) {
    std::vector<std::string> words = aged_faults(budget);
    if (budget.value("capacity_is", "") == "measured")
        words.push_back(fmt::format("capacity as temperatures show it ({} kW reported)",
                                    cell(budget.at("reported_capacity_w"), 1000)));
    return words;
}

std::string remarks(const Json& rack) {
    std::vector<std::string> words = state_of(rack);
    const std::string controller = rack.at("controller");
    if (const int capped = rack.at("capped_jobs"); capped > 0)
        words.push_back(fmt::format("{} of its jobs capped to {:.0f} W a GPU{}", capped, rack.at("cap_w").get<double>(),
                                    capped > 1 ? " or more" : ""));
    if (rack.at("paused") == true) words.emplace_back("paused");
    if (controller == "silent") {
        words.push_back("controller silent" +
                        (rack.at("trouble").is_string() ? ": " + rack.at("trouble").get<std::string>() : ""));
        if (const Json seen = rack.value("last_report", Json{}); !seen.is_null())
            words.push_back(fmt::format("last seen {} ago at {} kW and {} °C", span_of(seen.at("age_s")),
                                        cell(seen.at("load_w"), 1000), cell(seen.at("outlet_c"))));
        const std::string source = rack.at("capacity_is");
        words.push_back(source == "unknown" ? "capacity unknown, so its nameplate is assumed"
                                            : "capacity as " + source);
    }
    if (controller == "observe") words.emplace_back("controller in mode observe");
    return words.empty() ? "-" : printable(fmt::format("{}", fmt::join(words, ", ")));
}

bool has_controllers(const Json& status) {
    return std::ranges::any_of(status.at("racks"), [](const Json& rack) { return rack.at("controller") != "none"; });
}

void print_racks(const Json& status) {
    std::size_t width = 4;
    for (const Json& rack : status.at("racks")) width = std::max(width, rack.at("name").get<std::string>().size());
    const bool is_cooled = has_controllers(status);
    const auto print_row = [&](const std::array<std::string, 9>& cells) {
        const auto& [name, capacity, load, spare, flow, outlet, meter, fenced, words] = cells;
        fmt::print("{:<{}}  {:>11}  {:>7}  {:>8}  {}  {:>6}  {}\n", name, width, capacity, load, spare,
                   is_cooled ? fmt::format("{:>10}  {:>9}", flow, outlet) : fmt::format("{:>8}", meter), fenced, words);
    };
    print_row(
        {"RACK", "CAPACITY kW", "LOAD kW", "SPARE kW", "FLOW l/min", "OUTLET °C", "METER kW", "FENCED", "ALARMS"});
    for (const Json& rack : status.at("racks"))
        print_row({printable(rack.at("name").get<std::string>()), cell(rack.at("capacity_w"), 1000),
                   cell(rack.at("load_w"), 1000), cell(rack.at("spare_w"), 1000), cell(rack.at("flow_lpm")),
                   cell(rack.at("outlet_c")), cell(rack.at("power_w"), 1000),
                   fmt::format("{}/{}", rack.at("fenced_nodes").get<int>(), rack.at("nodes").get<int>()),
                   remarks(rack)});
    for (const Json& rack : status.at("racks"))
        if (rack.at("idle_w") != rack.at("configured_idle_w") || rack.at("full_w") != rack.at("configured_full_w"))
            fmt::print("rack {}: {} kW idle and {} kW at full load as measured; precool.toml gives {} and {} kW\n",
                       printable(rack.at("name").get<std::string>()), cell(rack.at("idle_w"), 1000),
                       cell(rack.at("full_w"), 1000), cell(rack.at("configured_idle_w"), 1000),
                       cell(rack.at("configured_full_w"), 1000));
}

void print_budgets(const Json& status) {
    for (const Json& budget : status.at("budgets")) {
        std::string more;
        if (budget.value("power_w", Json{}).is_number()) more = ", meter " + cell(budget.at("power_w"), 1000) + " kW";
        if (budget.contains("load_w")) more += ", " + cell(budget.at("load_w"), 1000) + " kW under caps";
        for (const std::string& words : state_of(budget)) more += ", " + words;
        fmt::print("{} {} ({}): capacity {} kW, booked {} kW, other load {} kW, spare {} kW{}\n",
                   budget.at("kind").get<std::string>(), printable(budget.at("name").get<std::string>()),
                   listed(budget.at("racks")), cell(budget.at("capacity_w"), 1000), cell(budget.at("booked_w"), 1000),
                   cell(budget.at("unexplained_w"), 1000), cell(budget.at("spare_w"), 1000), more);
    }
    for (const Json& reduction : status.at("reductions")) {
        const double wait = reduction.at("begins_in_s");
        fmt::print("{} is lowered to {} kW {} {}\n", printable(reduction.at("name").get<std::string>()),
                   cell(reduction.at("capacity_w"), 1000), wait > 0 ? "in " + span_of(wait) + ", for" : "for another",
                   span_of(reduction.at("ends_in_s").get<double>() - wait));
    }
}

void print_totals(const Json& status) {
    fmt::print("\nJobs booked: {}.", status.at("jobs").get<int>());
    if (has_controllers(status) || status.at("held_jobs") != 0 || status.at("held_s") != 0)
        fmt::print(" Held now: {}. Held since the daemon started: {:.0f} s, {:.2f} GPU-hours.",
                   status.at("held_jobs").get<int>(), status.at("held_s").get<double>(),
                   status.at("held_gpu_s").get<double>() / 3600);
    fmt::print("\n");
    if (const Json& caps = status.at("caps"); caps.at("jobs") != 0 || caps.at("lost_s") != 0)
        fmt::print("Jobs capped now: {}, on {} GPUs. Lost to caps so far: {:.0f} s, {:.2f} GPU-hours.\n",
                   caps.at("jobs").get<int>(), caps.at("gpus").get<int>(), caps.at("lost_s").get<double>(),
                   caps.at("lost_gpu_s").get<double>() / 3600);
    if (const Json& agents = status.at("agents"); agents.at("up") != 0)
        fmt::print("Agents: {} up, of which {} cannot measure. GPU nodes with none: {}.\n", agents.at("up").get<int>(),
                   agents.at("problems").size(), agents.at("missing").size());
}

void print_jobs(const Json& jobs) {
    if (jobs.empty()) return fmt::print("\nNo job has nodes here.\n");
    constexpr std::string_view row = "{:<14}  {:<10}  {:<9}  {:>7}  {:>5}  {:>9}  {}\n";
    fmt::print("\n");
    fmt::print(row, "JOB", "USER", "STATE", "FOR", "NODES", "BOOKED kW", "NAME");
    for (const Json& job : jobs) {
        fmt::print(row, job.value("handle", "(private)"), printable(job.value("user", "-")),
                   job.at("state").get<std::string>(), span_of(job.at("age_s")), job.at("nodes").get<int>(),
                   cell(job.at("booked_w"), 1000), printable(job.value("name", "-")));
        if (const Json cap = job.value("cap", Json{}); !cap.is_null())
            fmt::print("  capped for {}, now to {:.0f} of {:.0f} W a GPU, at {:.0f} % speed: {}\n",
                       span_of(cap.at("for_s")), cap.at("cap_w").get<double>(), cap.at("of_w").get<double>(),
                       cap.at("speed_pct").get<double>(), printable(cap.at("why").get<std::string>()));
    }
}

/// These come last, so that they are still on the screen below a hundred racks.
void print_troubles(const Json& status) {
    for (const Json& incident : status.at("incidents")) {
        const Json& ids = incident.at("job_ids");
        const Json& count = incident.at("jobs");
        const std::string jobs = count.is_null() ? "unknown"
                                 : count == 0    ? "none"
                                 : ids.is_null() ? count.dump() + " in all"
                                                 : listed(ids);
        fmt::print("{}: {} at {}, for {}. Racks: {}. Faults: {}. Jobs: {}.\n",
                   incident.at("critical") == true ? "Critical" : "Warning", incident.at("cause").get<std::string>(),
                   printable(incident.at("at").get<std::string>()), span_of(incident.at("age_s")),
                   listed(incident.at("racks")), listed(incident.at("faults")), jobs);
    }
    if (status.at("mode") == "observe") fmt::print("The daemon only observes: it changes nothing.\n");
    if (status.at("acting") == false) fmt::print("No daemon is acting; this one stands by.\n");
    for (const std::string trouble : status.at("troubles")) fmt::print("Trouble: {}\n", printable(trouble));
}

/// Cuts the status down to the racks of the rack, loop or budget of that name, and to what concerns those.
void narrow(Json& status, const std::string& name) {
    std::vector<std::string> names;
    std::set<std::string> racks;
    for (const char* kind : {"racks", "budgets"})
        for (const Json& budget : status.at(kind))
            if (names.emplace_back(budget.at("name").get<std::string>()) == name)
                racks.merge(budget.value("racks", std::set{name}));
    if (racks.empty()) {
        const auto meant = nearest_word(name, names);
        throw std::runtime_error{fmt::format("there is no rack, loop or budget {}; {}", name,
                                             meant ? "did you mean " + *meant + "?" : "precool status lists them")};
    }
    const auto keep = [&](const char* key, const std::function<bool(const Json&)>& concerns) {
        Json kept = Json::array();
        for (const Json& item : status.value(key, Json::array()))
            if (concerns(item)) kept.push_back(item);
        status[key] = std::move(kept);
    };
    const auto is_named = [&](const Json& item) { return racks.contains(item.at("name")); };
    const auto has_one = [&](const Json& item) {
        return std::ranges::any_of(item.at("racks"), [&](const Json& rack) { return racks.contains(rack); });
    };
    keep("racks", is_named);
    keep("budgets", has_one);
    keep("incidents", has_one);
    keep("reductions", [&](const Json& reduction) {
        const auto is_its_budget = [&](const Json& budget) { return budget.at("name") == reduction.at("name"); };
        return is_named(reduction) || std::ranges::any_of(status.at("budgets"), is_its_budget);
    });
}

int show_status(const std::string& config, const std::string& name, bool as_json) {
    Json status = daemon_status(client::find_settings(config, "").daemons.addresses);
    if (!name.empty()) {
        narrow(status, name);
        // Only a call under the user's credential can show what PrivateData hides from the page.
        if (status.at("acting") == true)
            status["job_list"] = call_daemon(config, {{"call", "jobs"}, {"name", name}}).at("jobs");
    }
    if (as_json) {
        fmt::print("{}\n", http::dump_json(status, 2));
        return 0;
    }
    print_racks(status);
    print_budgets(status);
    if (name.empty()) print_totals(status);
    if (status.contains("job_list")) print_jobs(status.at("job_list"));
    print_troubles(status);
    return 0;
}

} // namespace

Command status_command(const std::string& config) {
    const auto name = std::make_shared<std::string>();
    const auto as_json = std::make_shared<bool>();
    return {.name = "status",
            .help = "Shows each rack's capacity, load, flow, outlet and faults, or one rack with its jobs",
            .options = {{.name = "RACK", .help = "One rack, loop or budget, with its jobs", .target = name.get()},
                        {.name = "--json", .help = "Print JSON", .target = as_json.get()}},
            .run = [&config, name, as_json] { return show_status(config, *name, *as_json); }};
}

} // namespace precool::cli

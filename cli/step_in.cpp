// With these commands an administrator steps in: pause, resume, assume, budget and release.

#include "adapters/json/refusal.hpp"
#include "adapters/settings/site_config.hpp"
#include "adapters/slurm/session.hpp"
#include "commands.hpp"
#include "core/text.hpp"
#include "daemon_link.hpp"
#include "services/daemon/slurm_settings.hpp"
#include "words.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <set>

namespace precool::cli {
namespace {

using http::Json;

/// A daemon that stands by must know of a pause too. Gives the failures.
std::vector<std::string> tell_every_daemon(const client::Daemons& all, const Json& call) {
    std::vector<std::string> failures;
    for (const auto& address : all.addresses) {
        client::Daemons one{.addresses = {address}, .munge_socket = all.munge_socket};
        try {
            client::call(one, http::dump_json(call), Seconds{5});
        } catch (const client::Refusal& refusal) {
            throw std::runtime_error{in_plain_words(refusal)};
        } catch (const std::runtime_error& error) {
            failures.emplace_back(error.what());
        }
    }
    return failures;
}

void warn_of_paused_neighbours(const std::string& config) {
    const Json status = daemon_status(client::find_settings(config, "").daemons.addresses);
    std::set<std::string> paused;
    for (const Json& rack : status.at("racks"))
        if (rack.at("paused") == true) paused.insert(rack.at("name").get<std::string>());
    for (const Json& budget : status.at("budgets")) {
        const auto racks = budget.at("racks").get<std::vector<std::string>>();
        const auto count = std::ranges::count_if(racks, [&](const std::string& rack) { return paused.contains(rack); });
        if (count > 0 && count < std::ssize(racks))
            fmt::print("Only some racks of {} {} are paused. They are counted at full load there, which may close the "
                       "others.\n",
                       budget.at("kind").get<std::string>(), printable(budget.at("name").get<std::string>()));
    }
}

/// Either kind of reduction may be meant, so neither is refused. But a slip of the unit looks just like them.
void warn_of_odd_reduction(const std::string& config, const std::string& name, double watts) {
    const Json status = daemon_status(client::find_settings(config, "").daemons.addresses);
    if (status.at("mode") == "observe")
        fmt::print(stderr, "warning: precool only observes, so nothing enforces the reduction.\n");
    for (const char* list : {"racks", "budgets"}) {
        for (const Json& budget : status.at(list)) {
            if (budget.at("name") != name) continue;
            const Json idle = budget.value("idle_w", Json{});
            const Json& capacity = budget.at("capacity_w");
            if (idle.is_number() && watts <= idle.get<double>())
                fmt::print(
                    stderr,
                    "warning: {0} draws {1:.0f} W when idle, so {2:.0f} W leaves room for no job. Any that still "
                    "run then get the least limits, a critical alert is raised, and floor_command is run.{3}\n",
                    name, idle.get<double>(), watts,
                    watts > 0 ? " If you meant kilowatts, clear it, and give --watts with kW." : "");
            else if (capacity.is_number() && watts > capacity.get<double>() + 1)
                fmt::print(stderr,
                           "warning: {} can carry only {:.0f} W now, and a reduction never raises that. So {:.0f} W "
                           "changes nothing unless its capacity rises.\n",
                           name, capacity.get<double>(), watts);
        }
    }
}

Command switch_command(const std::string& config, const std::string& name, const std::string& help,
                       const std::string& done) {
    const auto rack = std::make_shared<std::string>();
    return {.name = name,
            .help = help,
            .options = {{.name = "RACK,--rack", .help = "One rack; without it, all", .target = rack.get()}},
            .run = [&config, name, done, rack] {
                const auto failures =
                    tell_every_daemon(client::find_settings(config, "").daemons, {{"call", name}, {"rack", *rack}});
                if (!failures.empty()) throw std::runtime_error{fmt::format("{}", fmt::join(failures, "; "))};
                fmt::print("{} {}.\n", done, rack->empty() ? "all racks" : "rack " + *rack);
                if (!rack->empty()) warn_of_paused_neighbours(config);
                return 0;
            }};
}

} // namespace

Command pause_command(const std::string& config) {
    return switch_command(config, "pause",
                          "Stops announcing, holding, fencing and capping for a rack, or all, until resume", "Paused");
}

Command resume_command(const std::string& config) {
    return switch_command(config, "resume", "Ends a pause or a release", "Resumed");
}

Command assume_command(const std::string& config) {
    struct Arguments {
        std::string rack;
        std::optional<double> watts;
        bool clear = false;
    };
    const auto given = std::make_shared<Arguments>();
    return {.name = "assume",
            .help = "Sets the capacity of a rack whose controller is silent, until it reports again",
            .options = {{.name = "RACK", .help = "The rack", .target = &given->rack, .required = true},
                        {.name = "--watts", .help = "What it can carry; 0 closes it", .target = &given->watts},
                        {.name = "--clear", .help = "Go back to its last report", .target = &given->clear}},
            .run = [&config, given] {
                if (given->watts.has_value() == given->clear)
                    throw std::runtime_error{"give either --watts W or --clear"};
                Json call{{"call", "assume"}, {"rack", given->rack}};
                if (given->watts) call["watts"] = *given->watts;
                const auto failures = tell_every_daemon(client::find_settings(config, "").daemons, call);
                if (!failures.empty()) throw std::runtime_error{fmt::format("{}", fmt::join(failures, "; "))};
                const Json status = daemon_status(client::find_settings(config, "").daemons.addresses);
                for (const Json& rack : status.at("racks"))
                    if (rack.at("name") == given->rack && !rack.at("alarms").empty() && given->watts > 0.0)
                        fmt::print("Its last report had alarms: {}. Jobs will start there all the same.\n",
                                   printable(fmt::format(
                                       "{}", fmt::join(rack.at("alarms").get<std::vector<std::string>>(), ", "))));
                if (given->watts)
                    fmt::print("Rack {} is taken to carry {:.0f} W until its controller reports again.\n", given->rack,
                               *given->watts);
                else
                    fmt::print("Rack {} goes by its last report again.\n", given->rack);
                return 0;
            }};
}

Command budget_command(const std::string& config) {
    struct Arguments {
        std::string name;
        double watts = 0;
        double in_s = 0;
        double for_s = 0;
    };
    const auto given = std::make_shared<Arguments>();
    const auto tell = [&config](const Json& call) {
        const client::Daemons daemons = client::find_settings(config, "").daemons;
        const auto failures = tell_every_daemon(daemons, call);
        if (failures.empty()) return;
        throw std::runtime_error{fmt::format("{}{}", fmt::join(failures, "; "),
                                             failures.size() < daemons.addresses.size()
                                                 ? ". The other daemon has taken it; repeat it when both answer"
                                                 : "")};
    };
    const Option name{.name = "NAME", .help = "A rack, loop or budget", .target = &given->name, .required = true};
    const Command set{
        .name = "set",
        .help = "Lowers a capacity, now or later; where reductions overlap, the lowest counts",
        .options = {name,
                    {.name = "--watts",
                     .help = "What it may carry, idle draw included",
                     .target = &given->watts,
                     .required = true},
                    {.name = "--in-s", .help = "Seconds until it begins; without it, now", .target = &given->in_s},
                    {.name = "--for-s", .help = "Seconds that it lasts", .target = &given->for_s, .required = true}},
        .run = [&config, tell, given] {
            if (!std::isfinite(given->watts + given->in_s + given->for_s))
                throw std::runtime_error{"--watts, --in-s and --for-s must be finite numbers"};
            tell({{"call", "reduce"},
                  {"name", given->name},
                  {"watts", given->watts},
                  {"in_s", given->in_s},
                  {"for_s", given->for_s}});
            fmt::print("{} is limited to {:.0f} W {}, for {}. Jobs that have started are not stopped.\n", given->name,
                       given->watts, given->in_s > 0 ? "in " + span_of(given->in_s) : "now", span_of(given->for_s));
            warn_of_odd_reduction(config, given->name, given->watts);
            return 0;
        }};
    const Command clear{.name = "clear",
                        .help = "Ends all reductions of a rack, loop or budget, planned ones too",
                        .options = {name},
                        .run = [tell, given] {
                            tell({{"call", "restore"}, {"name", given->name}});
                            fmt::print("Cleared the reductions of {}.\n", given->name);
                            return 0;
                        }};
    return {.name = "budget",
            .help = "Lowers a rack's, loop's or budget's capacity for a while",
            .subcommands = {set, clear}};
}

Command release_command(const std::string& config) {
    return {.name = "release", .help = "Removes precool's fence, features and weights from Slurm", .run = [&config] {
                const client::Settings settings = client::find_settings(config, "");
                // No rack is needed, as our marks come off every node. So a mistake in the file cannot stop this.
                const Site site =
                    daemon::with_slurm_settings({}, settings.slurm, daemon::hazards_of(settings.slurm)).site;
                const bool is_running = tell_every_daemon(settings.daemons, {{"call", "release"}}).size() <
                                        settings.daemons.addresses.size();
                slurm::initialise(settings.slurm.file());
                slurm::release(site);
                fmt::print("Slurm has nothing of precool's left.{}\n",
                           is_running ? " The daemon is paused until `precool resume` or its next start." : "");
                return 0;
            }};
}

} // namespace precool::cli

#include "adapters/history/kinds.hpp"
#include "adapters/history/recall.hpp"
#include "adapters/settings/site_config.hpp"
#include "commands.hpp"
#include "core/locate.hpp"
#include "core/text.hpp"
#include "daemon_link.hpp"
#include "history_files.hpp"
#include "output_files.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iostream>
#include <memory>

namespace precool::cli {
namespace {

using history::Record;
using history::Store;

struct HistoryArguments {
    std::string file;
    std::string time_format;
    std::string user;
    std::string name;
    int limit = 50;
    int sacct_days = 0;
};

config::SiteConfig load(const std::string& config_file) {
    return config::load_site_config(config_file, config::Tokens::leave);
}

bool is_backup(const std::string& file) {
    constexpr std::string_view magic = "SQLite format 3";
    std::string start(magic.size(), '\0');
    // Reading from a pipe would use up its first bytes.
    return std::filesystem::is_regular_file(file) && std::ifstream{file}.read(start.data(), std::ssize(start)) &&
           start == magic;
}

history::JobFile read_backup(const std::string& file) {
    history::JobFile jobs;
    Store{file, Store::Access::read}.each([&](const Record& record) { jobs.rows.push_back({record}); });
    return jobs;
}

/// Tells of stored runs that this site's estimates will not gain from.
void warn_of_idle_runs(const std::vector<const Record*>& records, const Site& site) {
    const history::Surroundings surroundings{site};
    estimates::Run run;
    const auto idle = std::ranges::count_if(records, [&](const Record* record) {
        surroundings.interpret(*record, run);
        return run.added <= Watts{0} && record->source != history::Source::shared_board;
    });
    if (idle > 0)
        fmt::print("{} drew no more than node_idle_w and will not count in estimates. Energy from rapl leaves out "
                   "the GPUs.\n",
                   idle);
    if (!records.empty() && std::ranges::none_of(records, [](const Record* record) { return record->job.gpus > 0; }))
        fmt::print("None has GPUs, so none informs a GPU job. sacct shows GPUs only if AccountingStorageTRES has "
                   "gres/gpu.\n");
}

int import_file(const config::SiteConfig& config, const HistoryArguments& given) {
    if (given.sacct_days < 0 || given.file.empty() == (given.sacct_days == 0))
        throw std::invalid_argument{"give either a file, or --sacct-days with 1 or more"};
    // All is read before anything is stored, so that a bad file changes nothing.
    const auto file = given.file.empty()      ? read_accounting(given.sacct_days)
                      : is_backup(given.file) ? read_backup(given.file)
                                              : read_job_file(given.file, given.time_format);
    std::vector<const Record*> usable;
    for (const auto& row : file.rows)
        if (row.flaw == history::Flaw::none) usable.push_back(&row);
    std::ranges::stable_sort(usable, {}, [](const Record* record) { return record->job.start; });

    std::filesystem::create_directories(config.state_dir);
    Store store{Store::file_in(config.state_dir), Store::Access::write};
    store.verify();
    std::size_t added = 0;
    {
        Progress progress{"Storing"};
        constexpr std::size_t batch = 20'000; // The daemon gets to write between two batches.
        for (std::size_t done = 0; done < usable.size(); done += batch) {
            if (usable.size() > batch) progress.show(static_cast<double>(done) / static_cast<double>(usable.size()));
            added += store.add(std::span{usable}.subspan(done, std::min(batch, usable.size() - done)));
        }
    }
    const std::size_t dropped = store.prune(config.history, std::time(nullptr));
    store.count_import(); // This counts even if nothing is new, as an earlier import may have been cut short.

    fmt::print("{:>9} jobs imported\n", added);
    if (added < usable.size()) fmt::print("{:>9} already known\n", usable.size() - added);
    fmt::print("{}", describe_unusable(file));
    if (dropped > 0) fmt::print("{:>9} of the oldest dropped, as keep_jobs and keep_days ask\n", dropped);
    warn_of_idle_runs(usable, config.site);
    return 0;
}

/// The history is closed to ordinary users, and a login node has none.
bool can_read_history(const config::SiteConfig& config) {
    const auto file = Store::file_in(config.state_dir);
    return access(file.c_str(), R_OK) == 0 || (errno == ENOENT && config.daemons.front().is_loopback());
}

int list(const std::string& config_file, const HistoryArguments& given) {
    if (given.limit < 0) throw std::invalid_argument{"--limit must be 0, for all, or more"};
    if (!does_without(config_file, "precool.toml"))
        if (const config::SiteConfig config = load(config_file); can_read_history(config)) {
            fmt::print("{}", history::list_kinds(config.state_dir, {given.user, given.name}, given.limit));
            return 0;
        }
    const http::Json call{{"call", "history"}, {"user", given.user}, {"name", given.name}, {"limit", given.limit}};
    fmt::print("{}", call_daemon(config_file, call).at("table").get<std::string>());
    return 0;
}

int export_trace(const config::SiteConfig& config, const HistoryArguments& given) {
    if (!can_read_history(config))
        throw std::runtime_error{fmt::format("cannot read {}; export on the daemon's host, as root or its user. "
                                             "precool history list shows your own jobs anywhere",
                                             Store::file_in(config.state_dir).string())};
    std::ofstream file;
    if (!given.file.empty()) {
        spare_inputs({Store::file_in(config.state_dir)}, {given.file});
        file.open(given.file, std::ios::binary);
    }
    std::ostream& out = given.file.empty() ? std::cout : file;
    out << history::trace_header << '\n';
    if (out)
        history::each_chosen(config.state_dir, {given.user, given.name},
                             [&](const Record& record) { out << history::trace_line(record) << '\n'; });
    if (!out.flush())
        throw std::runtime_error{
            fmt::format("cannot write {}: {}", given.file.empty() ? "the output" : given.file, std::strerror(errno))};
    return 0;
}

int back_up(const config::SiteConfig& config, const HistoryArguments& given) {
    Store{Store::file_in(config.state_dir), Store::Access::read}.back_up(given.file);
    fmt::print("{} jobs copied to {}\n", Store{given.file, Store::Access::read}.size(), printable(given.file));
    return 0;
}

} // namespace

Command history_command(const std::string& config) {
    const auto given = std::make_shared<HistoryArguments>();
    const auto calling = [&](int (*action)(const config::SiteConfig&, const HistoryArguments&)) {
        return [&config, given, action] { return action(load(config), *given); };
    };
    const Option user{"--user", "Only this user's jobs", &given->user};
    const Option name{"--name", "Only jobs of this name, digits and timestamps aside", &given->name};
    return {
        .name = "history",
        .help = "What jobs really drew",
        .subcommands =
            {
                {.name = "import",
                 .help = "Learns from the output of sacct --parsable2, a trace or a backup",
                 .options = {{"FILE", "/dev/stdin reads from a pipe", &given->file},
                             {"--sacct-days", "Runs sacct for this many days, in place of FILE", &given->sacct_days},
                             {"--time-format", time_format_help, &given->time_format}},
                 .run = calling(import_file)},
                {.name = "list",
                 .help = "Shows whole-node watts for each kind of job, latest first",
                 .options = {user,
                             name,
                             {"--limit", "The most kinds to show; 50 unless given, 0 for all", &given->limit}},
                 .run = [&config, given] { return list(config, *given); }},
                {.name = "export",
                 .help = "Writes every stored job as a trace",
                 .options = {{"FILE", "The standard output unless given", &given->file}, user, name},
                 .run = calling(export_trace)},
                {.name = "backup",
                 .help = "Copies the history, also while the daemon runs",
                 .options = {{"FILE", "A new file", &given->file, true}},
                 .run = calling(back_up)},
            },
    };
}

} // namespace precool::cli

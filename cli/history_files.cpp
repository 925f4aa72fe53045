#include "history_files.hpp"

#include "core/text.hpp"
#include "io/process/child.hpp"
#ifdef PRECOOL_WITH_SLURM
#include "io/hostlist/expand.hpp"
#endif

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <random>

namespace precool::cli {

using namespace std::chrono_literals;

Progress::~Progress() {
    if (shown_ && isatty(STDERR_FILENO) != 0) std::fputs("\r\033[K", stderr);
}

void Progress::show(double share) {
    const auto now = std::chrono::steady_clock::now();
    if (now < next_) return;
    const bool terminal = isatty(STDERR_FILENO) != 0;
    next_ = now + (terminal ? 100ms : 2s);
    shown_ = true;
    fmt::print(stderr, "{}: {:.0f} %{}", task_, share * 100, terminal ? '\r' : '\n');
}

namespace {

history::JobFile read_job_text(std::string text, const std::string& file, const std::string& time_format) {
    history::JobFile jobs;
    {
        Progress progress{"Reading"};
        history::ReadOptions options{.time_format = time_format, .progress = [&](double at) { progress.show(at); }};
#ifdef PRECOOL_WITH_SLURM
        options.expand_hosts = expand_hosts;
#endif
        history::Sheet sheet{std::move(text), file};
        jobs = history::read_jobs(sheet, options);
    }
    for (const auto& note : jobs.notes) fmt::print(stderr, "{}: note: {}\n", printable(file), note);
    return jobs;
}

} // namespace

history::JobFile read_job_file(const std::string& file, const std::string& time_format) {
    return read_job_text(history::Sheet::read_file(file), file, time_format);
}

history::JobFile read_accounting(int days) {
    // sacct escapes nothing, so only a delimiter that no user can have known keeps a job's name from posing as rows.
    std::random_device random;
    const std::string delimiter = fmt::format("--delimiter=|{}{}|", random(), random());
    const std::string columns = "--format=JobIDRaw,JobName,User,Account,State,Submit,Start,End,ElapsedRaw,Timelimit,"
                                "NNodes,NodeList,AllocTRES,ConsumedEnergyRaw";
    setenv("SLURM_TIME_FORMAT", "%s", 1);
    child::Outcome sacct = child::run({.arguments = {"sacct", "--allusers", "--parsable2", "--noconvert", delimiter,
                                                     columns, fmt::format("--starttime=now-{}days", days)},
                                       .timeout = Seconds{3600},
                                       .largest_output = 2047U << 20U});
    if (!sacct.ok()) throw std::runtime_error{sacct.problem};
    return read_job_text(std::move(sacct.output), "sacct", "");
}

std::string describe_unusable(const history::JobFile& file) {
    std::map<history::Flaw, std::pair<std::size_t, std::string_view>> flaws;
    for (const auto& row : file.rows)
        if (row.flaw != history::Flaw::none) ++flaws.try_emplace(row.flaw, 0, row.id).first->second.first;
    std::string text;
    for (const auto& [flaw, found] : flaws)
        text +=
            fmt::format("{:>9} skipped: {} (such as job {})\n", found.first, describe(flaw), printable(found.second));
    if (!file.broken_lines.empty())
        text += fmt::format("{:>9} skipped: rows with too few or too many cells (the first is line {})\n",
                            file.broken_lines.size(), file.broken_lines.front());
    if (file.step_rows > 0) text += fmt::format("{:>9} rows are steps of these jobs\n", file.step_rows);
    return text;
}

} // namespace precool::cli

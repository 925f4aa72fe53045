#include "recorded.hpp"

#include "core/text.hpp"
#include "html.hpp"
#ifdef PRECOOL_WITH_SLURM
#include "io/hostlist/expand.hpp"
#include "moments.hpp"
#endif

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace precool::cli {
namespace {

using history::Row;

/// Slurm sometimes loses a job's end, and lists it as running for ever. No job outlives its limit by an hour.
/// A job's elapsed time tells best, since it stands still with the job. Without one, the file's `horizon` tells.
bool is_lost(const Row& row, std::int64_t horizon) {
    return row.end == 0 && row.limit_s > 0 &&
           row.job.start + row.limit_s + 3600 < (row.listed_at != 0 ? row.listed_at : horizon);
}

/// Gives how far the period is taken to reach beyond the outermost of these times. Jobs run for `overhang` beyond it.
std::int64_t reach_beyond(const std::set<std::int64_t>& times, std::int64_t overhang, std::int64_t middling_run) {
    // Where no job stands out for long, the file begins or ends with an empty site, and all of it counts.
    if (overhang <= middling_run) return overhang;
    return times.size() < 2 ? middling_run : 2 * (*times.rbegin() - *times.begin()) / (std::ssize(times) - 1);
}

/// sacct lists the jobs that ran at any time in its period, but does not print the period. No job ends before it, and
/// hardly any starts after it. So starts long before the first end are those of survivors from an earlier time, of
/// which the file shows only a part, and likewise for ends long after the last start.
Window covered_by(const std::vector<RecordedRun>& runs, bool any_is_running) {
    std::set<std::int64_t> starts;
    std::set<std::int64_t> ends;
    std::vector<std::int64_t> lengths;
    for (const RecordedRun& run : runs) {
        starts.insert(run.row->job.start);
        ends.insert(run.end);
        lengths.push_back(run.end - run.row->job.start);
    }
    std::ranges::sort(lengths);
    const std::int64_t middling_run = lengths[lengths.size() / 2];
    const std::int64_t first_end = *ends.begin();
    const std::int64_t last_start = *starts.rbegin();
    const std::int64_t earliest = first_end - reach_beyond({ends.begin(), ends.upper_bound(last_start)},
                                                           first_end - *starts.begin(), middling_run);
    const std::int64_t latest = last_start + reach_beyond({starts.lower_bound(first_end), starts.end()},
                                                          *ends.rbegin() - last_start, middling_run);
    Window window{.from = first_end - 1, .until = last_start + 1};
    for (const RecordedRun& run : runs) {
        if (run.row->job.start >= earliest) window.from = std::min(window.from, run.row->job.start);
        if (run.end <= latest || any_is_running) window.until = std::max(window.until, run.end);
    }
    return window;
}

/// `horizon` is the last time that the file speaks of.
RecordedRun run_of(const Row& row, std::int64_t horizon) {
    if (row.end != 0) return {.row = &row, .end = row.end + row.suspended_s, .suspended_s = row.suspended_s};
    if (is_lost(row, horizon)) return {.row = &row, .end = row.job.start + row.limit_s};
    // The elapsed time of a job that has not ended falls behind the clock for as long as it is suspended.
    const std::int64_t behind = row.listed_at != 0 ? horizon - row.listed_at : 0;
    const bool was_suspended = behind > slack_s || (row.is_suspended && behind > 0);
    return {.row = &row, .end = std::max(horizon, row.job.start + 1), .suspended_s = was_suspended ? behind : 0};
}

void list_runs(const history::JobFile& file, std::int64_t until, Recorded& recorded) {
    std::int64_t latest = 0;
    bool is_dated = false;
    for (const Row& row : file.rows) {
        const bool tells_date = row.listed_at != 0 && !is_lost(row, row.listed_at);
        latest = std::max(
            {latest, row.job.submit, row.job.start, row.end + row.suspended_s, tells_date ? row.listed_at : 0});
        is_dated = is_dated || tells_date;
    }
    const std::int64_t horizon = is_dated ? latest : std::max(latest, until);
    std::map<std::pair<std::string_view, std::int64_t>, std::size_t> places;
    std::vector<std::string_view> lost;
    for (const Row& row : file.rows) {
        RecordedRun run = run_of(row, horizon);
        if (row.job.start == 0) {
            recorded.left_out.add("never started", row);
        } else if (run.end - run.suspended_s <= row.job.start) {
            recorded.left_out.add("ran for no time", row);
        } else if (const auto [place, is_new] = places.try_emplace({row.id, row.job.start}, recorded.runs.size());
                   !is_new && file.source == history::Source::sacct) {
            recorded.left_out.add("repeats an earlier row", row);
            // Where listings were joined, the latest has the whole time of a job that still runs.
            RecordedRun& earlier = recorded.runs[place->second];
            if (earlier.row->end == 0 && row.listed_at > earlier.row->listed_at) earlier = std::move(run);
        } else {
            if (is_lost(row, horizon)) lost.push_back(row.id);
            recorded.runs.push_back(std::move(run));
        }
    }
    find_spells(recorded.runs);
    if (const auto count =
            std::ranges::count_if(recorded.runs, [](const RecordedRun& it) { return it.suspended_s > 0; }))
        recorded.notes.push_back(fmt::format("Jobs that were suspended are taken to have run while their nodes were "
                                             "least used: {} in all.",
                                             count));
    for (const std::size_t line : file.broken_lines)
        recorded.left_out.add("rows with too few or too many cells", {.id = fmt::format("on line {}", line)});
    if (!lost.empty())
        recorded.notes.push_back(fmt::format("Jobs that are listed as running long past their time limit are taken to "
                                             "have ended at it: {} in all, such as job {}.",
                                             lost.size(), lost.front()));
    if (is_dated) recorded.listed_at = latest;
}

void check_window(Recorded& recorded, const std::string& file_name, Window covered) {
    const Window window = recorded.window;
    Window busy{.from = window.until, .until = window.from};
    for (const RecordedRun& run : recorded.runs)
        if (run.seconds_in(window) > 0)
            busy = {.from = std::min(busy.from, run.row->job.start), .until = std::max(busy.until, run.end)};
    if (window.until <= window.from || busy.until <= busy.from)
        throw std::runtime_error{fmt::format("{}: no job ran from {} until {}; the file covers {} to {}", file_name,
                                             write_moment(window.from), write_moment(window.until),
                                             write_moment(covered.from), write_moment(covered.until))};
    if (static_cast<double>(std::max(covered.from - window.from, window.until - covered.until)) > window.seconds() / 20)
        recorded.notes.push_back(fmt::format("The file seems to cover only {} to {}. If sacct was asked for no more "
                                             "than that, the rest of the period looks emptier than it was.",
                                             write_moment(covered.from), write_moment(covered.until)));
}

} // namespace

void LeftOut::tell() const {
    for (const auto& [cause, jobs] : by_cause_)
        fmt::print(stderr, "{:>9} skipped: {} (such as job {})\n", jobs.size(), cause, printable(jobs.front().id));
}

std::string LeftOut::as_html() const {
    constexpr std::size_t most_named = 5;
    std::string text = "<h2>Jobs left out</h2>\n";
    if (by_cause_.empty()) text += "<p>Every job in the file was replayed.</p>\n";
    for (const auto& [cause, jobs] : by_cause_) {
        text += fmt::format("<h3>{}: {}</h3><p>", jobs.size(), html::escaped(cause));
        for (std::size_t index = 0; index < jobs.size(); ++index) {
            if (index == most_named)
                text += fmt::format("</p><details><summary>and {} more</summary><p>", jobs.size() - most_named);
            text += (index == 0 || index == most_named ? "" : ", ") + html::escaped(jobs[index].id);
            if (index < most_named && !jobs[index].name.empty())
                text += fmt::format(" (<bdi>{}</bdi>)", html::escaped(jobs[index].name));
        }
        text += jobs.size() > most_named ? "</p></details>\n" : "</p>\n";
    }
    return text;
}

int RecordedRun::gpus() const { return static_cast<int>(std::ceil(std::min(row->job.gpus, 1e4))); }

double RecordedRun::seconds_in(Window window) const {
    std::int64_t seconds = 0;
    for (const auto& [from, until] : spells)
        seconds += std::max<std::int64_t>(std::min(until, window.until) - std::max(from, window.from), 0);
    return static_cast<double>(seconds);
}

std::vector<replay::Task> RecordedRun::tasks() const {
    const estimates::Profile& job = row->job;
    // A node's energy counter runs on for whichever job has the node meanwhile.
    const bool has_own_energy = suspended_s * 50 <= end - job.start;
    std::vector<replay::Task> all;
    all.reserve(spells.size());
    for (const auto& [from, until] : spells)
        all.push_back({.id = row->id,
                       .user = job.user,
                       .account = job.account,
                       .name = job.name,
                       .nodes = std::max(job.nodes, 1),
                       .gpus = gpus(),
                       .submit = Instant{Seconds{from}},
                       .run = Seconds{until - from},
                       .limit = row->limit_s > 0 ? std::optional{Seconds{row->limit_s}} : std::nullopt,
                       .measured = has_own_energy ? row->mean : std::nullopt});
    return all;
}

Recorded read_runs(const history::JobFile& file, const std::string& file_name, std::optional<std::int64_t> until) {
    Recorded recorded;
    list_runs(file, until.value_or(0), recorded);
    if (recorded.runs.empty())
        throw std::runtime_error{fmt::format("{}: no job in it ever ran; give sacct --allusers and -S", file_name)};
    return recorded;
}

Recorded read_recorded(const history::JobFile& file, const std::string& file_name, std::optional<std::int64_t> from,
                       std::optional<std::int64_t> until) {
    if (from && until && *until <= *from) throw std::runtime_error{"--until is not after --from; correct one of them"};
    Recorded recorded = read_runs(file, file_name, until);
    const std::optional<std::int64_t> listed_at = recorded.listed_at;
    const bool any_is_running = std::ranges::any_of(recorded.runs, [](const RecordedRun& run) {
        return run.row->end == 0 && run.end != run.row->job.start + run.row->limit_s;
    });
    const Window covered = covered_by(recorded.runs, any_is_running || listed_at);
    recorded.window = {.from = from.value_or(covered.from), .until = until.value_or(covered.until)};
    if (listed_at && recorded.window.until > *listed_at + slack_s) {
        recorded.window.until = *listed_at;
        recorded.notes.push_back(fmt::format("The period ends at {}, when sacct was run.", write_moment(*listed_at)));
    }
    check_window(recorded, file_name, covered);
    if (!from || !until)
        recorded.notes.push_back(
            fmt::format("The period from {} until {} was inferred from the jobs. To be exact, give "
                        "--from and --until as sacct was given -S and -E.",
                        write_moment(recorded.window.from), write_moment(recorded.window.until)));
    return recorded;
}

std::vector<std::string> expand_node_list(const std::string& list) {
    if (list.empty()) return {};
    if (list.find_first_of("[,") == std::string::npos) return {list};
#ifdef PRECOOL_WITH_SLURM
    if (auto names = expand_hosts(list)) return std::move(*names);
#endif
    return {};
}

} // namespace precool::cli

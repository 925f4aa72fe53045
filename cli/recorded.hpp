#pragma once

#include "adapters/history/readers.hpp"
#include "sim/replay/workload.hpp"

#include <map>

/// What really happened, by a file of past jobs. `precool assess` and `precool simulate --trace` both replay it.
namespace precool::cli {

constexpr double longest_replay_s = 366 * 86'400.0;

/// Both ends count seconds since 1970.
struct Window {
    std::int64_t from = 0;
    std::int64_t until = 0;

    [[nodiscard]] double seconds() const { return static_cast<double>(until - from); }
};

/// This is the window as far as the command line gives it.
struct AskedWindow {
    std::string from;
    std::string until;
};
constexpr const char* from_help =
    "The period's beginning, as given to sacct -S, such as 2026-03-01 or 2026-03-01T14:00";
constexpr const char* until_help = "Its end, as given to sacct -E (default for both: what the file covers)";

/// Every job that is not replayed is listed here, under its cause.
class LeftOut {
  public:
    static constexpr const char* outside_period = "ran outside the period";

    struct Job {
        std::string id;
        std::string name;
    };

    void add(const std::string& cause, Job job) { by_cause_[cause].push_back(std::move(job)); }
    void add(const std::string& cause, const history::Row& row) { add(cause, {.id = row.id, .name = row.job.name}); }
    [[nodiscard]] const std::map<std::string, std::vector<Job>>& by_cause() const { return by_cause_; }

    /// Counts them on stderr.
    void tell() const;
    [[nodiscard]] std::string as_html() const;

  private:
    std::map<std::string, std::vector<Job>> by_cause_;
};

/// Jobs that only follow each other on a node may overlap by this much, and sacct may take as long to list them.
constexpr std::int64_t slack_s = 60;

/// A job ran from its row's start until `end`. One that still runs lasts as long as is known.
struct RecordedRun {
    const history::Row* row = nullptr;
    std::int64_t end = 0;
    std::int64_t suspended_s = 0;                                       ///< It stood still for this long in between.
    std::vector<Window> spells{{.from = row->job.start, .until = end}}; ///< Only a suspended job has several.

    [[nodiscard]] int gpus() const;
    [[nodiscard]] double seconds_in(Window window) const;

    /// Gives a task for each spell. It comes to Slurm when the job really started or resumed, so it has already waited
    /// for all that the replay lacks.
    [[nodiscard]] std::vector<replay::Task> tasks() const;
};

/// sacct tells how long a job was suspended, but not when. This has each such job run while its nodes were least used.
void find_spells(std::vector<RecordedRun>& runs);

struct Recorded {
    std::vector<RecordedRun> runs; ///< These are in the file's order, and some may lie outside the window.
    Window window;
    std::optional<std::int64_t> listed_at; ///< A running job's elapsed time tells when sacct was run.
    LeftOut left_out;
    std::vector<std::string> notes; ///< Each is a sentence on what had to be inferred.
};

/// Finds no window. `file` must outlive the result, and a job that still runs lasts at least to `until`.
Recorded read_runs(const history::JobFile& file, const std::string& file_name, std::optional<std::int64_t> until);

/// Also settles the window. Where an end of it is not given, the file's own is found.
Recorded read_recorded(const history::JobFile& file, const std::string& file_name, std::optional<std::int64_t> from,
                       std::optional<std::int64_t> until);

/// Gives no names for a list that cannot be read, or that has a range where this build has no Slurm.
std::vector<std::string> expand_node_list(const std::string& list);

} // namespace precool::cli

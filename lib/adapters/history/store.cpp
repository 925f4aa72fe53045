#include "adapters/history/store.hpp"

#include <fmt/core.h>

namespace precool::history {
namespace {

using sqlite::Error;
using sqlite::Statement;

constexpr std::int64_t application_id = 0x7072636c; // This spells "prcl".
constexpr std::int64_t schema_version = 2;

// Rows lie in the order of their starts, which is the order in which they are read and pruned.
constexpr const char* schema = R"(
CREATE TABLE IF NOT EXISTS runs (
    start INTEGER NOT NULL, id TEXT NOT NULL, submit INTEGER NOT NULL, end INTEGER NOT NULL,
    user TEXT NOT NULL, account TEXT NOT NULL, name TEXT NOT NULL, partition TEXT NOT NULL, node_list TEXT NOT NULL,
    gpu_type TEXT NOT NULL, nodes INTEGER NOT NULL, gpus REAL NOT NULL, cpus INTEGER NOT NULL,
    limit_s INTEGER NOT NULL, outcome INTEGER NOT NULL, source INTEGER NOT NULL,
    mean_w REAL NOT NULL, peak_w REAL, idle_w REAL, warm_up_s REAL, assumed_host_w REAL,
    PRIMARY KEY (start, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS imports (finished INTEGER NOT NULL);
)";

} // namespace

Store::Store(const std::filesystem::path& file, Access access) : database_{file, access} {
    const bool writing = access == Access::write;
    std::int64_t application = 0;
    std::int64_t version = 0;
    std::int64_t tables = 0;
    {
        Statement query{database_, "SELECT *, (SELECT count(*) FROM sqlite_master) "
                                   "FROM pragma_application_id, pragma_user_version"};
        query.step();
        query.into(application, version, tables);
    }
    if (application != application_id && (tables > 0 || !writing))
        throw Error{fmt::format("{} is not a precool history; move it away", database_.name())};
    if (version > schema_version)
        throw Error{fmt::format("{} has format {}, and this release reads up to {}; upgrade precool", database_.name(),
                                version, schema_version)};
    is_format_1_ = version == 1;
    if (!writing) return;
    database_.execute("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16000000");
    if (tables == 0)
        database_.execute(
            fmt::format("BEGIN IMMEDIATE; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT", schema,
                        application_id, schema_version));
}

/// It waits for the first write, so that a file is left as it is until there is something to add to it.
void Store::migrate() {
    if (!is_format_1_) return;
    database_.transact([&] {
        // The daemon and an import may both have found the old format.
        if (database_.ask("PRAGMA user_version") != 1) return;
        database_.keep_format(1);
        database_.execute("ALTER TABLE runs ADD COLUMN assumed_host_w REAL; PRAGMA user_version = 2");
    });
    is_format_1_ = false;
}

std::size_t Store::add(std::span<const Record* const> records) {
    // Readers, such as a long export, must not hold up the daemon. A copy is not in this mode until it is written to.
    database_.execute("PRAGMA journal_mode = WAL");
    migrate();
    // The daemon's clock may put a start one second from where sacct has it.
    Statement insert{database_,
                     "INSERT OR IGNORE INTO runs SELECT ?1, ?2, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
                     "?, ?, ? WHERE NOT EXISTS (SELECT 1 FROM runs WHERE start = ?1 - 1 AND id = ?2) "
                     "AND NOT EXISTS (SELECT 1 FROM runs WHERE start = ?1 + 1 AND id = ?2)"};
    std::size_t added = 0;
    database_.transact([&] {
        for (const Record* run : records) {
            const auto& job = run->job;
            insert
                .with(job.start, run->id, job.submit, run->end, job.user, job.account, job.name, run->partition,
                      run->node_list, job.gpu_type, job.nodes, job.gpus, job.cpus, run->limit_s, run->outcome,
                      run->source, run->mean, run->peak, run->idle, run->warm_up, run->assumed_host)
                .step();
            added += database_.changes();
        }
    });
    return added;
}

std::size_t Store::prune(const estimates::Settings& settings, std::int64_t now) {
    std::size_t dropped = 0;
    if (settings.keep_for) {
        const std::int64_t oldest = now - static_cast<std::int64_t>(settings.keep_for->count());
        Statement{database_, "DELETE FROM runs WHERE start < ?1 AND end < ?1"}.with(oldest).step();
        dropped += database_.changes();
    }
    if (const auto excess = static_cast<std::int64_t>(size()) - settings.keep_jobs; excess > 0) {
        Statement{database_, "DELETE FROM runs WHERE (start, id) < "
                             "(SELECT start, id FROM runs ORDER BY start, id LIMIT 1 OFFSET ?)"}
            .with(excess)
            .step();
        dropped += database_.changes();
    }
    return dropped;
}

void Store::each(const std::function<void(const Record&)>& visit, const std::string& user) const {
    // In format 1 the NULL stands in for the last column.
    Statement query{database_, "SELECT *, NULL FROM runs WHERE ?1 IN ('', user) ORDER BY start, id"};
    query.with(user);
    Record run;
    auto& job = run.job;
    while (query.step()) {
        query.into(job.start, run.id, job.submit, run.end, job.user, job.account, job.name, run.partition,
                   run.node_list, job.gpu_type, job.nodes, job.gpus, job.cpus, run.limit_s, run.outcome, run.source,
                   run.mean, run.peak, run.idle, run.warm_up, run.assumed_host);
        visit(run);
    }
}

std::size_t Store::size() const { return database_.ask("SELECT count(*) FROM runs"); }
std::int64_t Store::imports() const { return database_.ask("SELECT coalesce(max(rowid), 0) FROM imports"); }

void Store::count_import() {
    database_.execute(
        "INSERT INTO imports VALUES (strftime('%s', 'now')); DELETE FROM imports WHERE rowid < last_insert_rowid()");
}

void Store::verify() const {
    Statement check{database_, "PRAGMA quick_check(1)"};
    check.step();
    std::string verdict;
    check.into(verdict);
    if (verdict != "ok") throw Error{fmt::format("{} is damaged; restore a backup, or move it away", database_.name())};
}

void Store::back_up(const std::filesystem::path& copy) const { database_.copy_to(copy); }

} // namespace precool::history

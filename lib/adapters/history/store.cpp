#include "adapters/history/store.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace precool::history {
namespace {

constexpr std::int64_t application_id = 0x7072636c; // "prcl"
constexpr std::int64_t schema_version = 1;

// Rows lie in the order of their starts, which is the order in which they are read and pruned.
constexpr const char* schema = R"(
CREATE TABLE IF NOT EXISTS runs (
    start INTEGER NOT NULL, id TEXT NOT NULL, submit INTEGER NOT NULL, end INTEGER NOT NULL,
    user TEXT NOT NULL, account TEXT NOT NULL, name TEXT NOT NULL, partition TEXT NOT NULL, node_list TEXT NOT NULL,
    gpu_type TEXT NOT NULL, nodes INTEGER NOT NULL, gpus REAL NOT NULL, cpus INTEGER NOT NULL,
    limit_s INTEGER NOT NULL, outcome INTEGER NOT NULL, source INTEGER NOT NULL,
    mean_w REAL NOT NULL, peak_w REAL, idle_w REAL, warm_up_s REAL,
    PRIMARY KEY (start, id)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS imports (finished INTEGER NOT NULL);
)";

/// Job names are private, and whoever can write here decides how racks are cooled. Root may import before the daemon
/// has ever run, so the file goes to the directory's owner.
bool create_private(const std::filesystem::path& file) {
    const int descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0 && errno == EEXIST) return false;
    struct stat directory{};
    const bool made = descriptor >= 0 && stat(std::filesystem::absolute(file).parent_path().c_str(), &directory) == 0 &&
                      (geteuid() != 0 || fchown(descriptor, directory.st_uid, directory.st_gid) == 0);
    const int cause = errno;
    if (descriptor >= 0) ::close(descriptor);
    if (!made) throw StoreError{fmt::format("cannot create {}: {}", file.string(), std::strerror(cause)), false};
    return true;
}

} // namespace

class Store::Statement {
  public:
    Statement(const Store& store, const char* sql) : store_{&store} {
        sqlite3_stmt* raw = nullptr;
        if (sqlite3_prepare_v2(store.database_.get(), sql, -1, &raw, nullptr) != SQLITE_OK) store.fail();
        statement_.reset(raw);
    }

    /// Text must outlive the steps.
    template <class... Values> Statement& with(const Values&... values) {
        sqlite3_reset(statement_.get());
        int index = 0;
        (bind(++index, values), ...);
        return *this;
    }

    bool step() {
        const int status = sqlite3_step(statement_.get());
        if (status != SQLITE_ROW && status != SQLITE_DONE) store_->fail();
        return status == SQLITE_ROW;
    }

    template <class... Values> void into(Values&... values) const {
        int index = 0;
        (read(sqlite3_column_value(statement_.get(), index++), values), ...);
    }

  private:
    void bind(int index, const std::string& text) {
        sqlite3_bind_text64(statement_.get(), index, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
    }
    void bind(int index, double value) { sqlite3_bind_double(statement_.get(), index, value); }
    void bind(int index, Watts value) { bind(index, value.value); }
    void bind(int index, Seconds value) { bind(index, value.count()); }
    template <class T> void bind(int index, const std::optional<T>& value) {
        if (value)
            bind(index, *value);
        else
            sqlite3_bind_null(statement_.get(), index);
    }
    template <class T> void bind(int index, T whole) {
        sqlite3_bind_int64(statement_.get(), index, static_cast<std::int64_t>(whole));
    }

    static void read(sqlite3_value* cell, std::string& text) {
        const auto* bytes = static_cast<const char*>(sqlite3_value_blob(cell));
        text.assign(bytes != nullptr ? bytes : "", sqlite3_value_bytes(cell));
    }
    static void read(sqlite3_value* cell, double& value) { value = sqlite3_value_double(cell); }
    template <class T> static void read(sqlite3_value* cell, std::optional<T>& value) {
        value = sqlite3_value_type(cell) == SQLITE_NULL ? std::nullopt : std::optional{T{sqlite3_value_double(cell)}};
    }
    template <class T> static void read(sqlite3_value* cell, T& whole) {
        whole = static_cast<T>(sqlite3_value_int64(cell));
    }

    const Store* store_;
    Owned<sqlite3_stmt, sqlite3_finalize> statement_;
};

Store::Store(std::filesystem::path file, Access access) : file_{std::move(file)} {
    const bool writing = access == Access::write;
    if (writing) create_private(file_);
    sqlite3* raw = nullptr;
    const int mode = SQLITE_OPEN_NOMUTEX | (writing ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    const int status = sqlite3_open_v2(std::filesystem::absolute(file_).c_str(), &raw, mode, nullptr);
    database_.reset(raw);
    if (status != SQLITE_OK) fail();
    sqlite3_busy_timeout(raw, 5000);

    std::int64_t application = 0;
    std::int64_t version = 0;
    std::int64_t tables = 0;
    {
        Statement query{*this, "SELECT *, (SELECT count(*) FROM sqlite_master) "
                               "FROM pragma_application_id, pragma_user_version"};
        query.step();
        query.into(application, version, tables);
    }
    if (application != application_id && (tables > 0 || !writing))
        throw StoreError{fmt::format("{} is not a precool history; move it away", file_.string()), false};
    if (version > schema_version)
        throw StoreError{fmt::format("{} has format {}, and this release reads up to {}; upgrade precool",
                                     file_.string(), version, schema_version),
                         false};
    if (!writing) return;
    execute("PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16000000");
    if (tables == 0)
        execute(fmt::format("BEGIN IMMEDIATE; {} PRAGMA application_id = {}; PRAGMA user_version = {}; COMMIT", schema,
                            application_id, schema_version)
                    .c_str());
}

void Store::close(sqlite3* database) { sqlite3_close(database); }

std::size_t Store::add(std::span<const Record* const> records) {
    // Readers, such as a long export, must not hold up the daemon. A copy is not in this mode until it is written to.
    execute("PRAGMA journal_mode = WAL");
    // The daemon's clock may put a start one second from where sacct has it.
    Statement insert{*this, "INSERT OR IGNORE INTO runs SELECT ?1, ?2, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, "
                            "?, ? WHERE NOT EXISTS (SELECT 1 FROM runs WHERE start = ?1 - 1 AND id = ?2) "
                            "AND NOT EXISTS (SELECT 1 FROM runs WHERE start = ?1 + 1 AND id = ?2)"};
    execute("BEGIN IMMEDIATE");
    std::size_t added = 0;
    try {
        for (const Record* run : records) {
            const auto& job = run->job;
            insert
                .with(job.start, run->id, job.submit, run->end, job.user, job.account, job.name, run->partition,
                      run->node_list, job.gpu_type, job.nodes, job.gpus, job.cpus, run->limit_s, run->outcome,
                      run->source, run->mean, run->peak, run->idle, run->warm_up)
                .step();
            added += sqlite3_changes(database_.get());
        }
        execute("COMMIT");
    } catch (const StoreError&) {
        sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
        throw;
    }
    return added;
}

std::size_t Store::prune(const learning::Settings& settings, std::int64_t now) {
    std::size_t dropped = 0;
    if (settings.keep_for) {
        const std::int64_t oldest = now - static_cast<std::int64_t>(settings.keep_for->count());
        Statement{*this, "DELETE FROM runs WHERE start < ?1 AND end < ?1"}.with(oldest).step();
        dropped += sqlite3_changes(database_.get());
    }
    if (const auto excess = static_cast<std::int64_t>(size()) - settings.keep_jobs; excess > 0) {
        Statement{*this, "DELETE FROM runs WHERE (start, id) < "
                         "(SELECT start, id FROM runs ORDER BY start, id LIMIT 1 OFFSET ?)"}
            .with(excess)
            .step();
        dropped += sqlite3_changes(database_.get());
    }
    return dropped;
}

void Store::each(const std::function<void(const Record&)>& visit) const {
    Statement query{*this, "SELECT * FROM runs ORDER BY start, id"};
    Record run;
    auto& job = run.job;
    while (query.step()) {
        query.into(job.start, run.id, job.submit, run.end, job.user, job.account, job.name, run.partition,
                   run.node_list, job.gpu_type, job.nodes, job.gpus, job.cpus, run.limit_s, run.outcome, run.source,
                   run.mean, run.peak, run.idle, run.warm_up);
        visit(run);
    }
}

std::size_t Store::size() const { return ask("SELECT count(*) FROM runs"); }
std::int64_t Store::imports() const { return ask("SELECT coalesce(max(rowid), 0) FROM imports"); }

void Store::count_import() {
    execute(
        "INSERT INTO imports VALUES (strftime('%s', 'now')); DELETE FROM imports WHERE rowid < last_insert_rowid()");
}

void Store::verify() const {
    Statement check{*this, "PRAGMA quick_check(1)"};
    check.step();
    std::string verdict;
    check.into(verdict);
    if (verdict != "ok")
        throw StoreError{fmt::format("{} is damaged; restore a backup, or move it away", file_.string()), false};
}

void Store::back_up(const std::filesystem::path& copy) const {
    if (!create_private(copy))
        throw StoreError{fmt::format("{} exists; name a new file, or remove it first", copy.string()), false};
    try {
        const std::string name = std::filesystem::absolute(copy);
        Statement{*this, "VACUUM INTO ?"}.with(name).step();
    } catch (const StoreError& error) {
        std::filesystem::remove(copy);
        throw StoreError{fmt::format("cannot copy to {}: {}", copy.string(), error.what()), error.busy};
    }
}

void Store::execute(const char* sql) const {
    if (sqlite3_exec(database_.get(), sql, nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

std::int64_t Store::ask(const char* sql) const {
    Statement query{*this, sql};
    query.step();
    std::int64_t answer = 0;
    query.into(answer);
    return answer;
}

void Store::fail() const {
    const int code = sqlite3_errcode(database_.get());
    const char* fix = "check the disk and its free space";
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) fix = "it is damaged: restore a backup, or move it away";
    if (code == SQLITE_CANTOPEN || code == SQLITE_READONLY) fix = "check that it exists, and run as its owner or root";
    if (code == SQLITE_BUSY) fix = "try again when the other writer has finished";
    throw StoreError{fmt::format("{}: {}; {}", file_.string(), sqlite3_errmsg(database_.get()), fix),
                     code == SQLITE_BUSY};
}

} // namespace precool::history

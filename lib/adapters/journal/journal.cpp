#include "adapters/journal/journal.hpp"

#include "adapters/process/log.hpp"
#include "core/owned.hpp"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace precool::journal {
namespace {

using Database = Owned<sqlite3, sqlite3_close_v2>;
using Statement = Owned<sqlite3_stmt, sqlite3_finalize>;

constexpr int format_version = 1;
constexpr std::size_t most_queued = 100'000;
constexpr Seconds kept_in_memory{86'400};

constexpr const char* schema = R"(
CREATE TABLE IF NOT EXISTS events (
    time REAL NOT NULL, kind TEXT NOT NULL, job INTEGER NOT NULL, uid INTEGER NOT NULL, rack TEXT NOT NULL,
    text TEXT NOT NULL, value REAL NOT NULL, gpus REAL NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_time ON events (time);
CREATE INDEX IF NOT EXISTS events_by_job ON events (job, time);
CREATE INDEX IF NOT EXISTS events_by_rack ON events (rack, time);
PRAGMA user_version = 1;
)";

[[noreturn]] void fail(sqlite3* database) { throw std::runtime_error{sqlite3_errmsg(database)}; }

void execute(sqlite3* database, const std::string& sql) {
    if (sqlite3_exec(database, sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail(database);
}

Statement prepare(sqlite3* database, const std::string& sql) {
    sqlite3_stmt* raw = nullptr;
    if (sqlite3_prepare_v2(database, sql.c_str(), -1, &raw, nullptr) != SQLITE_OK) fail(database);
    return Statement{raw};
}

bool step(const Statement& statement) {
    const int status = sqlite3_step(statement.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) fail(sqlite3_db_handle(statement.get()));
    return status == SQLITE_ROW;
}

void bind_text(const Statement& statement, int index, const std::string& text) {
    sqlite3_bind_text64(statement.get(), index, text.data(), text.size(), SQLITE_STATIC, SQLITE_UTF8);
}

std::string text_at(const Statement& statement, int column) {
    return reinterpret_cast<const char*>(sqlite3_column_text(statement.get(), column));
}

Database open_database(const std::string& name) {
    sqlite3* raw = nullptr;
    const int status = sqlite3_open(name.c_str(), &raw);
    Database database{raw};
    if (status != SQLITE_OK) fail(raw);
    sqlite3_busy_timeout(raw, 2000);
    {
        const Statement version = prepare(raw, "PRAGMA user_version");
        if (step(version) && sqlite3_column_int(version.get(), 0) > format_version)
            throw std::runtime_error{"a later release of precool wrote it"};
    }
    execute(raw, "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    execute(raw, schema);
    return database;
}

Statement select(sqlite3* database, std::string_view columns, const Query& query, std::string_view tail) {
    Statement statement =
        prepare(database, fmt::format("SELECT {} FROM events WHERE time BETWEEN ?1 AND ?2{}{}{} {}", columns,
                                      query.job ? " AND job = ?3" : "", query.rack ? " AND rack = ?4" : "",
                                      query.uid ? " AND (job = 0 OR uid = ?5)" : "", tail));
    sqlite3_bind_double(statement.get(), 1, query.since);
    sqlite3_bind_double(statement.get(), 2, query.until);
    if (query.job) sqlite3_bind_int64(statement.get(), 3, *query.job);
    if (query.rack) bind_text(statement, 4, *query.rack);
    if (query.uid) sqlite3_bind_int64(statement.get(), 5, *query.uid);
    return statement;
}

} // namespace

std::string_view name_of(scheduling::Event::Kind kind) {
    using Kind = scheduling::Event::Kind;
    switch (kind) {
    case Kind::estimated: return "estimated";
    case Kind::announced: return "announced";
    case Kind::observed: return "observed";
    case Kind::held: return "held";
    case Kind::precooled: return "precooled";
    case Kind::unready: return "unready";
    case Kind::unheld: return "unheld";
    case Kind::requeued: return "requeued";
    case Kind::overload: return "overload";
    case Kind::ended: return "ended";
    case Kind::forecast: return "forecast";
    case Kind::turn: return "turn";
    case Kind::oversize: return "oversize";
    case Kind::fence: return "fence";
    case Kind::silent: return "silent";
    case Kind::answering: return "answering";
    case Kind::alarm: return "alarm";
    case Kind::over_limit: return "over_limit";
    case Kind::measured: return "measured";
    case Kind::paused: return "paused";
    }
    return "";
}

class Journal::Writer {
  public:
    Writer(const std::filesystem::path& file, Seconds keep) : file_{std::filesystem::absolute(file)}, keep_{keep} {
        try {
            // Only the daemon may read it: the site may keep jobs private.
            if (const int made = open(file_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600); made >= 0)
                close(made);
            database_ = open_database(file_);
        } catch (const std::runtime_error& error) {
            report(fmt::format("{}: {}; events are kept in memory only. Mend it or move it away, then restart", file_,
                               error.what()));
            database_ = open_database(":memory:");
            keep_ = kept_in_memory;
            is_on_disk_ = false;
        }
        thread_ = std::thread{[this] { run(); }};
    }
    Writer(const Writer&) = delete;
    Writer& operator=(const Writer&) = delete;

    ~Writer() {
        {
            const std::scoped_lock lock{queue_mutex_};
            stopping_ = true;
        }
        wake_.notify_one();
        thread_.join();
    }

    void add(Entry entry) {
        const std::scoped_lock lock{queue_mutex_};
        if (queued_.size() < most_queued) queued_.push_back(std::move(entry));
    }

    /// Runs a query on a database that has every event so far.
    auto read(const auto& query) {
        const std::scoped_lock lock{database_mutex_};
        flush();
        return query(database_.get());
    }

    std::string trouble() const {
        const std::scoped_lock lock{queue_mutex_};
        return trouble_;
    }

  private:
    void run() {
        for (bool last = false; !last;) {
            {
                std::unique_lock lock{queue_mutex_};
                last = wake_.wait_for(lock, std::chrono::milliseconds{500}, [this] { return stopping_; });
            }
            const std::scoped_lock lock{database_mutex_};
            flush();
        }
    }

    void flush() {
        std::vector<Entry> entries;
        {
            const std::scoped_lock lock{queue_mutex_};
            entries.swap(queued_);
        }
        if (entries.empty()) return;
        try {
            insert(entries);
            if (is_on_disk_) report("");
        } catch (const std::runtime_error& error) {
            sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
            report(fmt::format("{}: {}; events are only logged until it can be written", file_, error.what()));
        }
    }

    void insert(const std::vector<Entry>& entries) {
        sqlite3* database = database_.get();
        execute(database, "BEGIN");
        const Statement statement = prepare(database, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?)");
        for (const Entry& entry : entries) {
            sqlite3_bind_double(statement.get(), 1, entry.time);
            bind_text(statement, 2, entry.kind);
            sqlite3_bind_int64(statement.get(), 3, entry.job);
            sqlite3_bind_int64(statement.get(), 4, entry.uid);
            bind_text(statement, 5, entry.rack);
            bind_text(statement, 6, entry.text);
            sqlite3_bind_double(statement.get(), 7, entry.value);
            sqlite3_bind_double(statement.get(), 8, entry.gpus);
            step(statement);
            sqlite3_reset(statement.get());
        }
        // Old events go no faster than twice as new ones come, so a clock set far ahead cannot empty the journal.
        execute(
            database,
            fmt::format(
                "DELETE FROM events WHERE rowid IN (SELECT rowid FROM events WHERE time < {} ORDER BY time LIMIT {})",
                entries.back().time - keep_.count(), 2 * entries.size()));
        execute(database, "COMMIT");
    }

    void report(const std::string& trouble) {
        const std::scoped_lock lock{queue_mutex_};
        if (std::exchange(trouble_, trouble) != trouble && !trouble.empty()) log::error("{}", trouble);
    }

    std::string file_;
    Seconds keep_;
    bool is_on_disk_ = true;
    std::mutex database_mutex_;
    Database database_;
    mutable std::mutex queue_mutex_;
    std::condition_variable wake_;
    std::vector<Entry> queued_;
    std::string trouble_;
    bool stopping_ = false;
    std::thread thread_;
};

Journal::Journal(const std::filesystem::path& file, Seconds keep) : writer_{std::make_unique<Writer>(file, keep)} {}

Journal::~Journal() = default;

void Journal::add(Entry entry) { writer_->add(std::move(entry)); }

std::string Journal::trouble() const { return writer_->trouble(); }

std::vector<Entry> Journal::find(const Query& query) {
    return writer_->read([&](sqlite3* database) {
        const Statement rows =
            select(database, "*", query, fmt::format("ORDER BY time DESC, rowid DESC LIMIT {}", query.limit));
        std::vector<Entry> entries;
        while (step(rows))
            entries.push_back({.time = sqlite3_column_double(rows.get(), 0),
                               .kind = text_at(rows, 1),
                               .job = static_cast<scheduling::JobId>(sqlite3_column_int64(rows.get(), 2)),
                               .uid = static_cast<std::uint32_t>(sqlite3_column_int64(rows.get(), 3)),
                               .rack = text_at(rows, 4),
                               .text = text_at(rows, 5),
                               .value = sqlite3_column_double(rows.get(), 6),
                               .gpus = sqlite3_column_double(rows.get(), 7)});
        std::ranges::reverse(entries);
        return entries;
    });
}

std::vector<Total> Journal::totals(const Query& query) {
    return writer_->read([&](sqlite3* database) {
        const Statement rows = select(database, "kind, count(*), total(value > 0), total(value), total(value * gpus)",
                                      query, "GROUP BY kind");
        std::vector<Total> totals;
        while (step(rows))
            totals.push_back({.kind = text_at(rows, 0),
                              .count = sqlite3_column_int64(rows.get(), 1),
                              .nonzero = sqlite3_column_int64(rows.get(), 2),
                              .value = sqlite3_column_double(rows.get(), 3),
                              .value_by_gpus = sqlite3_column_double(rows.get(), 4)});
        return totals;
    });
}

} // namespace precool::journal

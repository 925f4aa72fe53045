#include "adapters/events/journal.hpp"

#include "io/process/log.hpp"
#include "io/sqlite/database.hpp"

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

namespace precool::journal {
namespace {

using sqlite::Database;
using sqlite::Statement;

constexpr int format_version = 2;
constexpr std::size_t most_queued = 100'000;
constexpr Seconds kept_in_memory{86'400};

// These steps make a new file, and also bring one of format 1 up to date.
constexpr const char* schema = R"(
CREATE TABLE IF NOT EXISTS events (
    time REAL NOT NULL, kind TEXT NOT NULL, job INTEGER NOT NULL, uid INTEGER NOT NULL, rack TEXT NOT NULL,
    text TEXT NOT NULL, value REAL NOT NULL, gpus REAL NOT NULL);
CREATE INDEX IF NOT EXISTS events_by_time ON events (time);
CREATE INDEX IF NOT EXISTS events_by_job ON events (job, time);
CREATE INDEX IF NOT EXISTS events_by_rack ON events (rack, time);
ALTER TABLE events ADD COLUMN handle TEXT NOT NULL DEFAULT '';
CREATE INDEX events_by_handle ON events (handle, time) WHERE handle <> '';
PRAGMA user_version = 2;
)";

Database with_schema(Database database) {
    const auto version = database.ask("PRAGMA user_version");
    if (version > format_version)
        throw sqlite::Error{database.name() + " is of a later release; upgrade precool, or move it away"};
    if (version == 1) database.keep_format(1);
    database.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL");
    if (version < format_version) database.transact([&] { database.execute(schema); });
    return database;
}

Statement select(const Database& database, std::string_view columns, const Query& query, std::string_view tail) {
    Statement statement{database, fmt::format("SELECT {} FROM events WHERE time BETWEEN ?1 AND ?2{}{} "
                                              "AND (?5 IS NULL OR job = 0 OR uid = ?5) {}",
                                              columns, query.job ? " AND job = ?3" : "",
                                              query.rack ? " AND rack = ?4" : "", tail)};
    statement.with(query.since, query.until, query.job, query.rack, query.uid);
    return statement;
}

} // namespace

class Journal::Writer {
  public:
    Writer(const std::filesystem::path& file, Seconds keep) : keep_{keep} {
        try {
            database_ = with_schema({file, Database::Access::write});
        } catch (const sqlite::Error& error) {
            report(fmt::format("{}. Until a restart, events are kept in memory only", error.what()));
            database_ = with_schema({});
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
        return query(database_);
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
            database_.transact([&] { insert(entries); });
            if (is_on_disk_) report("");
        } catch (const sqlite::Error& error) {
            report(fmt::format("{}. Until then, events are only logged", error.what()));
        }
    }

    void insert(const std::vector<Entry>& entries) {
        Statement statement{database_, "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"};
        for (const Entry& entry : entries)
            statement
                .with(entry.time, entry.kind, entry.job, entry.uid, entry.rack, entry.text, entry.value, entry.gpus,
                      entry.handle)
                .step();
        // Old events go no faster than twice as new ones come, so a clock set far ahead cannot empty the journal.
        Statement{database_,
                  "DELETE FROM events WHERE rowid IN (SELECT rowid FROM events WHERE time < ? ORDER BY time LIMIT ?)"}
            .with(entries.back().time - keep_.count(), 2 * entries.size())
            .step();
    }

    void report(const std::string& trouble) {
        const std::scoped_lock lock{queue_mutex_};
        if (std::exchange(trouble_, trouble) != trouble && !trouble.empty()) log::error("{}", trouble);
    }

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
    return writer_->read([&](const Database& database) {
        Statement rows =
            select(database, "*", query, fmt::format("ORDER BY time DESC, rowid DESC LIMIT {}", query.limit));
        std::vector<Entry> entries;
        while (rows.step()) {
            Entry& entry = entries.emplace_back();
            rows.into(entry.time, entry.kind, entry.job, entry.uid, entry.rack, entry.text, entry.value, entry.gpus,
                      entry.handle);
        }
        std::ranges::reverse(entries);
        return entries;
    });
}

std::optional<JobId> Journal::job_called(const std::string& handle, std::optional<std::uint32_t> uid) {
    return writer_->read([&](const Database& database) -> std::optional<JobId> {
        Statement rows{database,
                       "SELECT job FROM events WHERE handle = ?1 AND handle <> '' AND (?2 IS NULL OR uid = ?2) "
                       "ORDER BY time DESC LIMIT 1"};
        if (!rows.with(handle, uid).step()) return std::nullopt;
        JobId job = 0;
        rows.into(job);
        return job;
    });
}

std::vector<Total> Journal::totals(const Query& query) {
    return writer_->read([&](const Database& database) {
        Statement rows = select(database, "kind, count(*), total(value > 0), total(value), total(value * gpus)", query,
                                "GROUP BY kind");
        std::vector<Total> totals;
        while (rows.step()) {
            Total& total = totals.emplace_back();
            rows.into(total.kind, total.count, total.nonzero, total.value, total.value_by_gpus);
        }
        return totals;
    });
}

} // namespace precool::journal

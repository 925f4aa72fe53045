#pragma once

#include "core/owned.hpp"
#include "core/units.hpp"

#include <sqlite3.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>

namespace precool::sqlite {

/// Its text names the file, the cause and the fix.
struct Error : std::runtime_error {
    explicit Error(const std::string& message, bool is_busy = false) : std::runtime_error{message}, busy{is_busy} {}
    bool busy; ///< Another program is writing, and nothing is wrong.
};

/// Makes an empty file that only the owner of its directory can read, unless one is there. Says whether it did.
bool create_private(const std::filesystem::path& file);

/// One connection, for one thread at a time. Every call may block on the disk and throw an Error.
class Database {
  public:
    enum class Access : std::uint8_t { read, write };

    /// In memory.
    Database();
    /// To write, it makes the file if need be, as `create_private` does.
    Database(const std::filesystem::path& file, Access access);

    void execute(const std::string& sql) const;
    [[nodiscard]] std::int64_t ask(const std::string& sql) const;
    /// All of its writes, or none.
    void transact(const std::function<void()>& body) const;
    /// Writes a whole, consistent copy to a new file, also while another program writes.
    void copy_to(const std::filesystem::path& copy) const;
    /// Copies the file to NAME.format-VERSION before a migration, for a site that goes back to an earlier release.
    void keep_format(int version) const;
    /// The rows that the last statement changed.
    [[nodiscard]] std::size_t changes() const { return sqlite3_changes(handle_.get()); }
    [[nodiscard]] const std::string& name() const { return name_; }

  private:
    friend class Statement;
    void open(const std::string& path, Access access);
    [[noreturn]] void fail() const;

    std::string name_;
    Owned<sqlite3, sqlite3_close_v2> handle_;
};

class Statement {
  public:
    /// `database` must outlive it.
    Statement(const Database& database, const std::string& sql);

    /// Starts afresh with these parameters. Text must outlive the steps.
    template <class... Values> Statement& with(const Values&... values) {
        sqlite3_reset(statement_.get());
        int index = 0;
        (bind(++index, values), ...);
        return *this;
    }

    /// Says whether there is a row.
    bool step();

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

    const Database* database_;
    Owned<sqlite3_stmt, sqlite3_finalize> statement_;
};

} // namespace precool::sqlite

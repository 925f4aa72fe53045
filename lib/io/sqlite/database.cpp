#include "io/sqlite/database.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace precool::sqlite {

namespace {

/// SQLite's write-ahead log works through shared memory, so a second machine that opens the file can corrupt it.
void refuse_network_disk(const std::filesystem::path& file) {
    // These are NFS, CIFS, SMB2, Lustre, GPFS, CephFS and BeeGFS.
    constexpr std::array<std::uint32_t, 7> network_types{0x6969,     0xff534d42, 0xfe534d42, 0x0bd00bd0,
                                                         0x47504653, 0x00c36400, 0x19830326};
    struct statfs disk{};
    if (statfs(std::filesystem::absolute(file).parent_path().c_str(), &disk) == 0 &&
        std::ranges::count(network_types, static_cast<std::uint32_t>(disk.f_type)) > 0)
        throw Error{fmt::format(
            "{} is on a network file system, where SQLite is not safe; put state_dir on a local disk", file.string())};
}

} // namespace

// Jobs may be private, and whoever can write the history decides how racks are cooled. Root may import before the
// daemon has ever run, so the file goes to the directory's owner.
bool create_private(const std::filesystem::path& file) {
    const int descriptor = open(file.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (descriptor < 0 && errno == EEXIST) return false;
    struct stat directory{};
    const bool made = descriptor >= 0 && stat(std::filesystem::absolute(file).parent_path().c_str(), &directory) == 0 &&
                      (geteuid() != 0 || fchown(descriptor, directory.st_uid, directory.st_gid) == 0);
    const int cause = errno;
    if (descriptor >= 0) close(descriptor);
    if (!made) throw Error{fmt::format("cannot create {}: {}", file.string(), std::strerror(cause))};
    return true;
}

Database::Database() : name_{":memory:"} { open(name_, Access::write); }

Database::Database(const std::filesystem::path& file, Access access) : name_{file} {
    if (access == Access::write) {
        refuse_network_disk(file);
        create_private(file);
    }
    open(std::filesystem::absolute(file), access);
}

void Database::open(const std::string& path, Access access) {
    sqlite3* raw = nullptr;
    const int mode = SQLITE_OPEN_NOMUTEX | (access == Access::write ? SQLITE_OPEN_READWRITE : SQLITE_OPEN_READONLY);
    const int status = sqlite3_open_v2(path.c_str(), &raw, mode, nullptr);
    handle_.reset(raw);
    if (status != SQLITE_OK) fail();
    sqlite3_busy_timeout(raw, 5000);
}

void Database::execute(const std::string& sql) const {
    if (sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) fail();
}

std::int64_t Database::ask(const std::string& sql) const {
    Statement query{*this, sql};
    query.step();
    std::int64_t answer = 0;
    query.into(answer);
    return answer;
}

void Database::transact(const std::function<void()>& body) const {
    execute("BEGIN IMMEDIATE");
    try {
        body();
        execute("COMMIT");
    } catch (...) {
        sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
        throw;
    }
}

void Database::copy_to(const std::filesystem::path& copy) const {
    if (!create_private(copy))
        throw Error{fmt::format("{} exists; name a new file, or remove it first", copy.string())};
    try {
        const std::string name = std::filesystem::absolute(copy);
        Statement{*this, "VACUUM INTO ?"}.with(name).step();
    } catch (const Error& error) {
        std::filesystem::remove(copy);
        throw Error{fmt::format("cannot copy to {}: {}", copy.string(), error.what()), error.busy};
    }
}

void Database::keep_format(int version) const {
    const std::string copy = fmt::format("{}.format-{}", name_, version);
    std::error_code absent;
    std::filesystem::remove(copy, absent);
    // A connection can make no copy within its own transaction.
    Database{name_, Access::read}.copy_to(copy);
}

void Database::fail() const {
    const int code = sqlite3_errcode(handle_.get());
    const char* fix = "check the disk and its free space";
    if (code == SQLITE_CORRUPT || code == SQLITE_NOTADB) fix = "it is damaged: restore a backup, or move it away";
    if (code == SQLITE_CANTOPEN || code == SQLITE_READONLY) fix = "check that it exists, and run as its owner or root";
    if (code == SQLITE_BUSY) fix = "try again when the other writer has finished";
    throw Error{fmt::format("{}: {}; {}", name_, sqlite3_errmsg(handle_.get()), fix), code == SQLITE_BUSY};
}

Statement::Statement(const Database& database, const std::string& sql) : database_{&database} {
    sqlite3_stmt* raw = nullptr;
    if (sqlite3_prepare_v2(database.handle_.get(), sql.c_str(), -1, &raw, nullptr) != SQLITE_OK) database.fail();
    statement_.reset(raw);
}

bool Statement::step() {
    const int status = sqlite3_step(statement_.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) database_->fail();
    return status == SQLITE_ROW;
}

} // namespace precool::sqlite

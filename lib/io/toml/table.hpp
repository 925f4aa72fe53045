#pragma once

#include "core/units.hpp"

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace precool::config {

/// Its text reads "file:line: key: what is wrong; the fix".
struct Error : std::runtime_error {
    using std::runtime_error::runtime_error;
};

/// Both ends are allowed.
struct Range {
    double least = std::numeric_limits<double>::lowest();
    double most = std::numeric_limits<double>::max();
};

/// A TOML table whose every complaint names file, line, key and the fix. Copies share one document.
/// A getter with no fallback demands its key. Ask for every key that may occur, then call `refuse_unknown_keys`.
///
/// Each top-level list, such as [[rack]], can say things once: [defaults.rack] supplies the keys that its tables leave
/// out, and a table whose name is a range stands for one table for each name. Getters fill in the placeholders.
class Table {
  public:
    static Table load(const std::filesystem::path& file);
    static Table parse(std::string_view text, const std::filesystem::path& file);

    [[nodiscard]] bool has(std::string_view key) const;
    [[nodiscard]] bool is_table(std::string_view key) const;
    [[nodiscard]] bool is_list(std::string_view key) const;
    [[nodiscard]] std::vector<std::string> keys() const;

    [[nodiscard]] double number(std::string_view key, Range range) const;
    [[nodiscard]] double number(std::string_view key, Range range, double fallback) const;
    [[nodiscard]] Seconds seconds(std::string_view key, Range range, Seconds fallback) const {
        return Seconds{number(key, range, fallback.count())};
    }
    [[nodiscard]] std::optional<double> optional_number(std::string_view key, Range range) const;
    [[nodiscard]] std::int64_t integer(std::string_view key, Range range) const;
    [[nodiscard]] std::int64_t integer(std::string_view key, Range range, std::int64_t fallback) const;
    [[nodiscard]] bool flag(std::string_view key, bool fallback) const;
    [[nodiscard]] std::string text(std::string_view key) const;
    [[nodiscard]] std::string text(std::string_view key, std::string_view fallback) const;

    /// Text that passes `is_plain_name`.
    [[nodiscard]] std::string name(std::string_view key) const;

    /// The position of the value in `words`, in any letter case.
    [[nodiscard]] std::size_t choice(std::string_view key, const std::vector<std::string>& words,
                                     std::optional<std::size_t> fallback = std::nullopt) const;

    /// Relative paths are relative to the file.
    [[nodiscard]] std::filesystem::path path(std::string_view key) const;
    [[nodiscard]] std::filesystem::path path(std::string_view key, const std::filesystem::path& fallback) const;

    /// An absent list is empty, and a single value is a list of one.
    [[nodiscard]] std::vector<double> numbers(std::string_view key, Range range) const;
    [[nodiscard]] std::vector<std::string> texts(std::string_view key) const;
    [[nodiscard]] std::vector<Table> tables(std::string_view key) const;

    /// A list of names, each of which may be a range. The tables of a range share it out, as in `share`.
    [[nodiscard]] std::vector<std::string> names(std::string_view key) const;

    /// `list` reads the key's names. Where all tables of a range have the same list, this gives each an equal part of
    /// it, in order.
    [[nodiscard]] std::vector<std::string> share(std::string_view key,
                                                 const std::function<std::vector<std::string>()>& list) const;

    /// Gives this table with the placeholders of one that refers to it, unless it is of a range itself.
    [[nodiscard]] Table used_by(const Table& user) const;

    /// Tells whether the key's value comes from [defaults].
    [[nodiscard]] bool is_default(std::string_view key) const;

    /// Tells whether the key is written once for several tables, in a range or as a default.
    [[nodiscard]] bool is_shared(std::string_view key) const;

    /// An absent table is empty, so that its keys take their fallbacks.
    [[nodiscard]] Table table(std::string_view key) const;

    /// These look at a dotted path, such as "points.leak", and leave it to its own reader to check what is there.
    [[nodiscard]] bool peek(std::string_view path) const;
    [[nodiscard]] std::optional<double> peek_number(std::string_view path) const;

    /// Accepts a key, and all below it, unread.
    void ignore(std::string_view key) const;

    [[nodiscard]] const std::filesystem::path& file() const;

    /// "file:line" of the key, or of this table where the key is absent.
    [[nodiscard]] std::string origin(std::string_view key) const;
    [[noreturn]] void fail(std::string_view key, std::string_view problem_and_fix) const;

    /// Throws for the first key, in any table of the document that was read, that nobody asked for.
    void refuse_unknown_keys() const;

    struct Document;
    struct View;
    struct Subject;

  private:
    struct Entry;

    Table(std::shared_ptr<Document> document, View& view);

    [[nodiscard]] Entry look_up(std::string_view key) const;
    [[nodiscard]] Entry ask(std::string_view key) const;
    [[nodiscard]] Entry demand(std::string_view key) const;
    [[nodiscard]] Entry at_path(std::string_view path) const;
    [[nodiscard]] Table below(const Entry& entry) const;
    [[nodiscard]] std::vector<Table> series(std::string_view key, const std::vector<Table>& written) const;
    [[nodiscard]] std::string text_of(std::string_view key, const Entry& entry) const;
    [[nodiscard]] double number_of(std::string_view key, const Entry& entry, Range range) const;

    std::shared_ptr<Document> document_;
    View* view_;
    View* defaults_ = nullptr;
    bool merges_tables_ = false; ///< A table below this one is laid over the default one, and does not replace it.
    bool inherited_ = false;
    std::shared_ptr<const Subject> subject_;
};

} // namespace precool::config

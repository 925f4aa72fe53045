#include "io/toml/series.hpp"

#include "core/text.hpp"
#include "io/hostlist/expand.hpp"

#include <fmt/core.h>

#include <charconv>
#include <stdexcept>

namespace precool::config {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr auto npos = std::string_view::npos;

/// Takes a number off the front of the text. Nine digits keep all the arithmetic within 64 bits.
std::optional<std::int64_t> take_number(std::string_view& text) {
    const std::string_view found = text.substr(0, text.find_first_not_of(digits));
    if (found.empty() || found.size() > 9) return std::nullopt;
    std::int64_t number = 0;
    std::from_chars(found.data(), found.data() + found.size(), number);
    text.remove_prefix(found.size());
    return number;
}

bool take(std::string_view& text, std::string_view prefix) {
    if (!text.starts_with(prefix)) return false;
    text.remove_prefix(prefix.size());
    return true;
}

std::optional<std::int64_t> last_number(std::string_view name) {
    const std::size_t last = name.find_last_of(digits);
    if (last == npos) return std::nullopt;
    const std::size_t before = name.find_last_not_of(digits, last);
    name.remove_prefix(before == npos ? 0 : before + 1);
    return take_number(name);
}

/// `formula` is what follows the n.
std::string worked_number(std::string_view formula, const Member& member) {
    const std::string_view written = formula;
    const auto operand = [&](std::string_view sign, std::int64_t otherwise) {
        std::string_view rest = formula;
        const auto number = take(rest, sign) ? take_number(rest) : std::nullopt;
        if (number) formula = rest;
        return number.value_or(otherwise);
    };
    const std::int64_t factor = operand("*", 1);
    const std::int64_t added = operand("+", 0);
    const std::int64_t taken = operand("-", 0);
    const std::int64_t width = operand(":0", 1);
    if (!formula.empty() || width < 1 || width > 9)
        throw std::invalid_argument{fmt::format(
            "{{n{}}} cannot be read; write {{n}}, {{n:02}}, {{n+100}} or {{n*8-7:03}}", printable(written))};
    if (!member.number)
        throw std::invalid_argument{"{n} needs a number in the name; add one, or give this key a value of its own"};
    const std::int64_t number = (*member.number * factor) + added - taken;
    if (number < 0)
        throw std::invalid_argument{fmt::format("{{n{}}} comes to {}; keep it at 0 or more", written, number)};
    return fmt::format("{:0{}}", number, width);
}

} // namespace

std::vector<Member> expand_series(std::string_view text) {
    if (text.find_first_of("[]") == npos) return {{.name = std::string{text}, .number = last_number(text)}};
    const auto refuse = [&](std::string_view why) {
        throw std::invalid_argument{
            fmt::format(R"("{}" {}; write a range as "r[01-40]" or "r[1-8,12]")", printable(text), why)};
    };
    const std::size_t open = text.find('[');
    const std::size_t close = text.find(']');
    if (close == npos || open > close || text.rfind('[') != open || text.rfind(']') != close)
        refuse("needs exactly one pair of brackets");

    std::vector<Member> members;
    try {
        for (const std::string& number : expand_numbers(text.substr(open + 1, close - open - 1), longest_series))
            members.push_back({.name = fmt::format("{}{}{}", text.substr(0, open), number, text.substr(close + 1)),
                               .number = last_number(number)});
    } catch (const std::invalid_argument& why) {
        refuse(why.what());
    }
    return members;
}

std::string fill_placeholders(std::string_view text, std::string_view kind, const Member& member) {
    std::string filled;
    for (std::size_t close = text.find('}'); close != npos; close = text.find('}')) {
        const std::size_t open = text.rfind('{', close);
        const std::string_view word = open == npos ? "" : text.substr(open + 1, close - open - 1);
        const bool is_number = word.starts_with('n') && word.find_first_not_of("0123456789*/%+-: ", 1) == npos;
        const bool is_name = word == kind;
        const bool is_misspelt =
            word == "N" || (word.size() > 2 && word.size() <= kind.size() + 1 && is_plain_name(word) &&
                            nearest_word(word, {std::string{kind}}) && lower(word).front() == kind.front());
        if (is_misspelt && !is_name)
            throw std::invalid_argument{fmt::format("{{{}}} is not known; write {{{}}} or {{n}}", word, kind)};
        filled += text.substr(0, is_name || is_number ? open : close + 1);
        if (is_name) filled += member.name;
        if (is_number) filled += worked_number(word.substr(1), member);
        text.remove_prefix(close + 1);
    }
    return filled += text;
}

} // namespace precool::config

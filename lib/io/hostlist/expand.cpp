#include "io/hostlist/expand.hpp"

#include "core/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <stdexcept>

namespace precool {
namespace {

// The longest path has this many bytes, and gres.conf writes its files as host lists.
constexpr std::size_t longest_name = 4096;

std::uint64_t whole_number(std::string_view text) {
    std::uint64_t number = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
    if (error != std::errc{} || end != text.end() || text.size() > 18)
        throw std::invalid_argument{"has something other than numbers in its brackets"};
    return number;
}

/// Takes one name, with all its brackets, off the front of the list. A comma between brackets does not end it.
std::vector<std::string> take_names(std::string_view& list, std::size_t most) {
    std::vector<std::string> names{""};
    while (true) {
        const std::string_view text = list.substr(0, list.find_first_of("[], \t\n"));
        list.remove_prefix(text.size());
        if (list.starts_with(']') || names.back().size() + text.size() > longest_name)
            throw std::invalid_argument{"is no name"};
        for (std::string& name : names) name += text;
        if (!list.starts_with('[')) return names;

        const std::size_t close = list.find(']');
        if (close == std::string_view::npos) throw std::invalid_argument{"lacks a bracket"};
        const auto numbers = expand_numbers(list.substr(1, close - 1), most / names.size());
        list.remove_prefix(close + 1);
        std::vector<std::string> longer;
        for (std::string& name : names) {
            for (std::size_t index = 0; index + 1 < numbers.size(); ++index) longer.push_back(name + numbers[index]);
            longer.push_back(std::move(name += numbers.back()));
        }
        names = std::move(longer);
    }
}

} // namespace

std::vector<std::string> expand_numbers(std::string_view ranges, std::size_t most) {
    std::vector<std::string> numbers;
    for (const std::string_view range : split(ranges, ',')) {
        const std::size_t dash = range.find('-');
        const std::string_view first = trim(range.substr(0, dash));
        const std::uint64_t low = whole_number(first);
        const std::uint64_t high = dash == std::string_view::npos ? low : whole_number(trim(range.substr(dash + 1)));
        if (high < low) throw std::invalid_argument{"counts downwards"};
        if (high - low >= most - numbers.size()) throw std::invalid_argument{fmt::format("has over {} names", most)};
        for (std::uint64_t number = low; number <= high; ++number)
            numbers.push_back(fmt::format("{:0{}}", number, first.size()));
    }
    return numbers;
}

std::optional<std::vector<std::string>> expand_hosts(std::string_view list) try {
    std::vector<std::string> hosts;
    for (std::size_t next = 0; (next = list.find_first_not_of(", \t\n")) != std::string_view::npos;) {
        if (hosts.size() == most_hosts) return std::nullopt;
        list.remove_prefix(next);
        std::ranges::move(take_names(list, most_hosts - hosts.size()), std::back_inserter(hosts));
    }
    return hosts;
} catch (const std::invalid_argument&) {
    return std::nullopt;
}

} // namespace precool

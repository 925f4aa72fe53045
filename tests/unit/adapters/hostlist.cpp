#include "catch.hpp"
#include "core/owned.hpp"
#include "io/hostlist/expand.hpp"
#include "io/hostlist/fold.hpp"
#include "support/dice.hpp"

#include <fmt/core.h>
#include <slurm/slurm.h>

#include <array>
#include <cstdlib>

namespace {

using precool::expand_hosts;
using Hosts = std::vector<std::string>;

Hosts as_slurm_expands(const std::string& list) {
    auto* hosts = slurm_hostlist_create(list.c_str());
    REQUIRE(hosts != nullptr);
    Hosts names;
    while (const precool::Owned<char, free> name{slurm_hostlist_shift(hosts)}) names.emplace_back(name.get());
    slurm_hostlist_destroy(hosts);
    return names;
}

std::string random_brackets(precool::lab::Dice& dice) {
    std::string text;
    for (int ranges = dice.from(1, 3); ranges > 0; --ranges) {
        const int low = dice.from(0, 110);
        const int width = dice.from(1, 4);
        text += fmt::format("{}{:0{}}", text.empty() ? '[' : ',', low, width);
        if (dice.chance(0.7)) text += fmt::format("-{:0{}}", low + dice.from(0, 12), dice.chance(0.8) ? width : 1);
    }
    return text + ']';
}

} // namespace

TEST_CASE("Host lists are expanded just as Slurm expands them") {
    constexpr std::array words{"gpu", "r1n", "node-0", "/dev/nvidia", "a.b_", "x07"};
    constexpr std::array separators{",", " ", ",,", "\t", ", "};
    precool::lab::Dice dice{1};
    for (int trial = 0; trial < 2000; ++trial) {
        std::string list;
        for (int names = dice.from(0, 4); names > 0; --names) {
            const int brackets = dice.from(0, 2);
            list += words.at(dice.below(words.size()));
            if (brackets == 2) list += random_brackets(dice) + "n";
            if (brackets > 0) list += random_brackets(dice);
            list += separators.at(dice.below(separators.size()));
        }
        CAPTURE(list);
        REQUIRE(expand_hosts(list) == as_slurm_expands(list));
    }
}

TEST_CASE("A host list may go on after its brackets, as newer releases of Slurm allow") {
    CHECK(expand_hosts("gpu[9-10]-ib,h[1]r[1-2]n[3]") == Hosts{"gpu9-ib", "gpu10-ib", "h1r1n3", "h1r2n3"});
}

TEST_CASE("A host list that is broken or too long gives nothing") {
    const std::string list =
        GENERATE("gpu[1-4", "gpu1-4]", "gpu]1[", "gpu[4-1]", "gpu[a-d]", "gpu[]", "gpu[1,]", "gpu[-1]", "gpu[1-2-3]",
                 "gpu[[1]]", "n[0-200000]", "n[1-200000],one-more", "r[1-9999]n[1-9999]", "n[0-18446744073709551615]");
    CAPTURE(list);
    CHECK_FALSE(expand_hosts(list));
    CHECK_FALSE(expand_hosts(std::string(5000, 'n') + "[1-9]"));
}

TEST_CASE("The longest host list is read, and folds back into what it was") {
    const auto hosts = expand_hosts("n[000001-200000]");
    REQUIRE(hosts);
    CHECK(hosts->size() == precool::most_hosts);
    CHECK(precool::fold_hosts(*hosts) == "n[000001-200000]");
}

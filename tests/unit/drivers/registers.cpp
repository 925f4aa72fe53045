#include "adapters/drivers/registers.hpp"

#include "catch.hpp"

#include <map>
#include <random>

using namespace precool;
using namespace precool::drivers;

TEST_CASE("Registers are decoded by type, word order, mask and marker") {
    const auto decode = [](const std::string& keys, const Words& words) {
        return Register::parse(Keys{config::Table::parse("address = 0\n" + keys, "a.toml")}).decode(words);
    };
    CHECK(decode("", {0xfffe}) == 65534);
    CHECK(decode("type = 's16'", {0xfffe}) == -2);
    CHECK(decode("type = 'u32'", {1, 2}) == 65538);
    CHECK(decode("type = 's32'\nword_order = 'low-first'", {0xfffe, 0xffff}) == -2);
    CHECK(decode("type = 'f32'", {0x41c4, 0}) == 24.5);
    for (const auto& [order, words] : std::map<std::string, Words>{{"ABCD", {0x0102, 0x0304}},
                                                                   {"CDAB", {0x0304, 0x0102}},
                                                                   {"BADC", {0x0201, 0x0403}},
                                                                   {"DCBA", {0x0403, 0x0201}}})
        CHECK(decode("type = 'u32'\nbyte_order = '" + order + "'", words) == 0x01020304);
    CHECK(decode("mask = 0x0ff0", {0x1234}) == 0x23);
    CHECK(!decode("type = 'f32'", {0x7fc0, 0}));
    CHECK(!decode("type = 's16'\nnot_available = 0x8000", {0x8000}));
    CHECK(!decode("type = 's16'\nnot_available = [1, -32768]", {0x8000}));
    CHECK(!decode("type = 'f32'\nnot_available = -999.9", {0xc479, 0xf99a}));
}

TEST_CASE("What is encoded decodes to the same, and what does not fit is refused, not wrapped") {
    using Type = Register::Type;
    std::mt19937 random{7}; // NOLINT(bugprone-random-generator-seed): a repeatable test
    for (const Type type : {Type::u16, Type::s16, Type::u32, Type::s32, Type::f32})
        for (int i = 0; i < 200; ++i) {
            const Register place{.type = type, .low_word_first = i % 2 == 0, .low_byte_first = i % 4 < 2};
            Words words(place.size());
            for (auto& word : words) word = static_cast<std::uint16_t>(random());
            if (const auto number = place.decode(words)) REQUIRE(place.encode(*number) == words);
        }
    CHECK(!Register{}.encode(65536));
    CHECK(!Register{}.encode(-1));
    CHECK(!Register{.type = Type::s16}.encode(32768));
    CHECK(Register{.mask = 0x00f0}.encode(5, {0x1234}) == Words{0x1254});
    CHECK(!Register{.mask = 0x00f0}.encode(16, {0x1234}));
}

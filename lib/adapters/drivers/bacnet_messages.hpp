#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

/// ReadProperty and WriteProperty of BACnet/IP (ASHRAE 135, clauses 6, 15 and 20, and annex J). Nothing here does I/O.
namespace precool::drivers::bacnet {

using Bytes = std::vector<std::uint8_t>;

/// The application tags of the standard.
enum class Type : std::uint8_t {
    null = 0,
    boolean = 1,
    unsigned_integer = 2,
    signed_integer = 3,
    real = 4,
    double_real = 5,
    character_string = 7,
    bit_string = 8,
    enumerated = 9,
    other = 15,
};

struct Value {
    Type type = Type::null;
    double number = 0; ///< For a bit string this is its first byte, whose highest bit is bit 0.
};

struct Property {
    std::uint32_t object = 0; ///< This holds the type in its top 10 bits, and the instance in the other 22.
    std::uint32_t id = 0;

    auto operator<=>(const Property&) const = default;
};

/// Where a device is behind a router, as on an MS/TP line.
struct Route {
    std::uint16_t network = 0; ///< This is 0 for a device that is reached directly.
    Bytes station;

    bool operator==(const Route&) const = default;
};

Bytes read_request(const Route& route, std::uint8_t invoke_id, Property property);
Bytes write_request(const Route& route, std::uint8_t invoke_id, Property property, const Value& value, int priority);

struct Reply {
    enum class Kind : std::uint8_t { written, read, error, garbage };
    static constexpr std::uint32_t unknown_property = 32;

    Kind kind = Kind::garbage;
    std::uint8_t invoke_id = 0;
    Route source;
    Property property;
    std::vector<Value> values; ///< An array has several.
    std::optional<std::uint32_t> error_code;
    std::string problem;
};

/// Gives nothing for a datagram that answers no request.
std::optional<Reply> parse_reply(std::span<const std::uint8_t> datagram);

} // namespace precool::drivers::bacnet

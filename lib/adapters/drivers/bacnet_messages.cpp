#include "adapters/drivers/bacnet_messages.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <stdexcept>

namespace precool::drivers::bacnet {
namespace {

constexpr std::uint8_t bacnet_ip = 0x81;
constexpr std::uint8_t original_unicast = 0x0a;
constexpr std::uint8_t forwarded = 0x04;
constexpr std::uint8_t read_property = 12;
constexpr std::uint8_t write_property = 15;

/// These are bits of the network layer's control byte.
constexpr std::uint8_t network_message = 0x80;
constexpr std::uint8_t has_destination = 0x20;
constexpr std::uint8_t has_source = 0x08;
constexpr std::uint8_t expects_reply = 0x04;

/// These are the low bits of a tag.
constexpr std::uint8_t context_class = 0x08;
constexpr std::uint8_t longer = 5;
constexpr std::uint8_t opening = 6;
constexpr std::uint8_t closing = 7;
constexpr unsigned value_tag = 3;

void put(Bytes& bytes, std::uint64_t number, unsigned size) {
    while (size-- > 0) bytes.push_back(static_cast<std::uint8_t>(number >> (8 * size)));
}

void put_tagged(Bytes& bytes, unsigned tag, std::uint8_t tag_class, std::uint64_t number, unsigned size) {
    bytes.push_back(tag << 4U | tag_class | (size < longer ? size : longer));
    if (size >= longer) bytes.push_back(size);
    put(bytes, number, size);
}

unsigned size_of(std::uint64_t number) { return std::max(1U, (static_cast<unsigned>(std::bit_width(number)) + 7) / 8); }

void put_value(Bytes& bytes, const Value& value) {
    const auto tag = static_cast<unsigned>(value.type);
    const long long whole = std::llround(value.number);
    const auto bits = static_cast<std::uint64_t>(whole);
    switch (value.type) {
    case Type::null: return bytes.push_back(0);
    case Type::real:
        return put_tagged(bytes, tag, 0, std::bit_cast<std::uint32_t>(static_cast<float>(value.number)), 4);
    case Type::double_real: return put_tagged(bytes, tag, 0, std::bit_cast<std::uint64_t>(value.number), 8);
    case Type::signed_integer: return put_tagged(bytes, tag, 0, bits, size_of((whole < 0 ? ~bits : bits) << 1U));
    default: return put_tagged(bytes, tag, 0, bits, size_of(bits));
    }
}

Bytes begin_request(const Route& route, std::uint8_t invoke_id, std::uint8_t service, Property property) {
    Bytes bytes{bacnet_ip, original_unicast, 0, 0, 1, expects_reply};
    if (route.network != 0) {
        bytes.back() |= has_destination;
        put(bytes, route.network, 2);
        put(bytes, route.station.size(), 1);
        for (const std::uint8_t byte : route.station) bytes.push_back(byte);
        bytes.push_back(255); // This is the hop count.
    }
    // A confirmed request, whose reply must come in one piece of up to 1476 bytes.
    put(bytes, 0x0005, 2);
    bytes.push_back(invoke_id);
    bytes.push_back(service);
    put_tagged(bytes, 0, context_class, property.object, 4);
    put_tagged(bytes, 1, context_class, property.id, size_of(property.id));
    return bytes;
}

Bytes finished(Bytes bytes) {
    bytes[2] = static_cast<std::uint8_t>(bytes.size() >> 8U);
    bytes[3] = static_cast<std::uint8_t>(bytes.size());
    return bytes;
}

struct Malformed : std::runtime_error {
    using std::runtime_error::runtime_error;
};

struct Tag {
    unsigned number = 0;
    bool context = false;
    std::uint8_t form = 0; ///< These are the low three bits, which hold a Boolean's value.
    std::span<const std::uint8_t> content;

    [[nodiscard]] bool is(unsigned tag, std::uint8_t wanted) const {
        return context && number == tag && form == wanted;
    }
};

std::uint64_t number_in(std::span<const std::uint8_t> bytes) {
    if (bytes.empty() || bytes.size() > 8) throw Malformed{"a number has an impossible length"};
    std::uint64_t number = 0;
    for (const std::uint8_t byte : bytes) number = number << 8U | byte;
    return number;
}

/// Every byte of a datagram is taken through `take`, which alone checks the bounds.
class Reader {
  public:
    explicit Reader(std::span<const std::uint8_t> bytes) : rest_{bytes} {}

    std::span<const std::uint8_t> take(std::uint64_t size) {
        if (size > rest_.size()) throw Malformed{"it is cut short"};
        const auto taken = rest_.first(size);
        rest_ = rest_.subspan(size);
        return taken;
    }
    std::uint8_t byte() { return take(1).front(); }

    Tag tag() {
        const std::uint8_t first = byte();
        Tag tag{.number = static_cast<unsigned>(first >> 4U),
                .context = (first & context_class) != 0,
                .form = static_cast<std::uint8_t>(first & 7U)};
        if (tag.number == 15) tag.number = byte();
        if (tag.context ? tag.form >= opening : tag.number == static_cast<unsigned>(Type::boolean)) return tag;
        std::uint64_t size = tag.form == longer ? byte() : tag.form;
        if (size >= 254) size = number_in(take(size == 254 ? 2 : 4));
        tag.content = take(size);
        return tag;
    }

    std::uint32_t numbered(unsigned number, bool context) {
        const Tag found = tag();
        if (found.number != number || found.context != context) throw Malformed{"a tag is out of place"};
        return static_cast<std::uint32_t>(number_in(found.content));
    }

    Route route() {
        const auto network = static_cast<std::uint16_t>(number_in(take(2)));
        const auto station = take(byte());
        return {.network = network, .station = {station.begin(), station.end()}};
    }

  private:
    std::span<const std::uint8_t> rest_;
};

Value value_of(const Tag& tag) {
    if (tag.context || tag.number >= static_cast<unsigned>(Type::other)) return {.type = Type::other};
    Value value{.type = static_cast<Type>(tag.number)};
    const std::size_t size = tag.content.size();
    if ((value.type == Type::real && size != 4) || (value.type == Type::double_real && size != 8))
        throw Malformed{"a real number has the wrong length"};
    switch (value.type) {
    case Type::null: break;
    case Type::boolean: value.number = tag.form != 0 ? 1 : 0; break;
    case Type::unsigned_integer:
    case Type::enumerated: value.number = static_cast<double>(number_in(tag.content)); break;
    case Type::signed_integer: {
        const std::uint64_t bits = number_in(tag.content);
        const std::size_t unused = 64 - 8 * size;
        value.number = static_cast<double>(static_cast<std::int64_t>(bits << unused) >> unused);
        break;
    }
    case Type::real: value.number = std::bit_cast<float>(static_cast<std::uint32_t>(number_in(tag.content))); break;
    case Type::double_real: value.number = std::bit_cast<double>(number_in(tag.content)); break;
    // The first byte says how many bits of the last are unused.
    case Type::bit_string: value.number = size > 1 ? tag.content[1] : 0; break;
    default: value.type = Type::other;
    }
    return value;
}

void read_result(Reader& reader, Reply& reply) {
    reply.property.object = reader.numbered(0, true);
    reply.property.id = reader.numbered(1, true);
    if (!reader.tag().is(value_tag, opening)) throw Malformed{"it holds no value"};
    for (Tag tag = reader.tag(); !tag.is(value_tag, closing); tag = reader.tag()) reply.values.push_back(value_of(tag));
}

std::string error_text(std::uint32_t code) {
    switch (code) {
    case 3: return "the device is busy";
    case 9: return "invalid data type";
    case 27: return "read access denied";
    case 31: return "unknown object";
    case Reply::unknown_property: return "unknown property";
    case 37: return "value out of range";
    case 40: return "write access denied";
    default: return fmt::format("error code {}", code);
    }
}

/// Reads up to the application's message. Gives false if there is none for us.
bool skip_headers(Reader& reader, std::size_t size, Reply& reply) {
    if (reader.byte() != bacnet_ip) return false;
    const std::uint8_t function = reader.byte();
    if ((function != original_unicast && function != forwarded) || number_in(reader.take(2)) != size) return false;
    if (function == forwarded) reader.take(6);
    if (reader.byte() != 1) return false;
    const std::uint8_t control = reader.byte();
    if ((control & has_destination) != 0) reader.route();
    if ((control & has_source) != 0) reply.source = reader.route();
    if ((control & has_destination) != 0) reader.byte();
    return (control & network_message) == 0;
}

} // namespace

Bytes read_request(const Route& route, std::uint8_t invoke_id, Property property) {
    return finished(begin_request(route, invoke_id, read_property, property));
}

Bytes write_request(const Route& route, std::uint8_t invoke_id, Property property, const Value& value, int priority) {
    Bytes bytes = begin_request(route, invoke_id, write_property, property);
    bytes.push_back(value_tag << 4U | context_class | opening);
    put_value(bytes, value);
    bytes.push_back(value_tag << 4U | context_class | closing);
    put_tagged(bytes, 4, context_class, priority, 1);
    return finished(std::move(bytes));
}

std::optional<Reply> parse_reply(std::span<const std::uint8_t> datagram) {
    enum Message : std::uint8_t { simple_ack = 2, complex_ack = 3, error = 5, reject = 6, abort = 7 };
    constexpr std::uint8_t segmented = 0x08;
    constexpr auto enumerated = static_cast<unsigned>(Type::enumerated);
    Reader reader{datagram};
    Reply reply;
    bool addressed = false;
    try {
        if (!skip_headers(reader, datagram.size(), reply)) return std::nullopt;
        const std::uint8_t first = reader.byte();
        const unsigned message = first >> 4U;
        if (message != simple_ack && message != complex_ack && (message < error || message > abort))
            return std::nullopt;
        reply.invoke_id = reader.byte();
        addressed = true;
        const std::uint8_t service_or_reason = reader.byte();
        if (message == simple_ack && service_or_reason == write_property) {
            reply.kind = Reply::Kind::written;
        } else if (message == complex_ack && (first & segmented) == 0 && service_or_reason == read_property) {
            read_result(reader, reply);
            reply.kind = Reply::Kind::read;
        } else if (message == error) {
            reader.numbered(enumerated, false); // This is the error's class.
            reply.error_code = reader.numbered(enumerated, false);
            reply.problem = error_text(*reply.error_code);
            reply.kind = Reply::Kind::error;
        } else if (message > error) {
            reply.problem =
                fmt::format("{} for reason {}", message == reject ? "rejected" : "aborted", service_or_reason);
            reply.kind = Reply::Kind::error;
        } else {
            throw Malformed{"it is segmented, or answers another service"};
        }
    } catch (const Malformed& malformed) {
        if (!addressed) return std::nullopt;
        reply.problem = fmt::format("the reply cannot be read: {}", malformed.what());
    }
    return reply;
}

} // namespace precool::drivers::bacnet

#include "adapters/drivers/modbus_bus.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace precool::drivers {
namespace {

struct Target {
    Unit unit;
    RegisterPoint point;
    Identity identity;
    std::optional<std::string> model;
    bool read_back = true;
    bool write_multiple = false;
};

class ModbusChannel : public Channel {
  public:
    ModbusChannel(ModbusBus& bus, Target target, bool output)
        : bus_{&bus}, target_{std::move(target)}, output_{output} {}

    double read() override {
        identify();
        const Register& place = target_.point.place;
        const auto number = place.decode(fetch(place));
        if (!number) throw error(Fault::no_reading, place, "the device marks it as not available");
        check(target_.point.needs, output_ ? Fault::write_refused : Fault::no_reading);
        return *number;
    }

    double write(double raw) override {
        identify();
        const Register& place = target_.point.place;
        const auto words = place.encode(raw, place.mask != 0 ? fetch(place) : Words{});
        if (!words)
            throw error(Fault::write_refused, place, fmt::format("{:g} does not fit; check scale and type", raw));
        bus_->write(target_.unit, place, *words, target_.write_multiple);
        const double written = place.decode(*words).value_or(raw);
        if (target_.read_back) {
            const auto held = place.decode(fetch(place));
            if (held != written)
                throw error(
                    Fault::read_back, place,
                    fmt::format("wrote {:g}, but it holds {}; is another master writing there?", written, shown(held)));
        }
        // Checked last, so that the value is already in place when the obstacle goes.
        check(target_.point.needs, Fault::write_refused);
        return written;
    }

  private:
    static std::string shown(std::optional<double> number) { return number ? fmt::format("{:g}", *number) : "nothing"; }

    Words fetch(const Register& place) { return bus_->read(target_.unit, place, place.size()); }

    DeviceError error(Fault fault, const Register& place, const std::string& what) const {
        return {fault, fmt::format("{} {}: {}", bus_->describe(target_.unit), place.text(), what)};
    }

    void check(const std::vector<Condition>& conditions, Fault fault) {
        for (const auto& [place, any_of, otherwise] : conditions) {
            const auto held = place.decode(fetch(place));
            if (held && std::ranges::count(any_of, *held) > 0) continue;
            throw error(fault, place,
                        fmt::format("holds {}, not {}{}{}", shown(held), fmt::join(any_of, " or "),
                                    otherwise.empty() ? "" : ": ", otherwise));
        }
    }

    /// In every exchange: a device can be swapped or renumbered between any two.
    void identify() {
        const Identity& identity = target_.identity;
        check(identity.conditions, Fault::wrong_device);
        if (!identity.model || !target_.model) return;
        const std::string found = text_in(bus_->read(target_.unit, *identity.model, identity.model_size));
        if (found != *target_.model)
            throw error(Fault::wrong_device, *identity.model,
                        fmt::format(R"(the model is "{}", not "{}")", found, *target_.model));
    }

    ModbusBus* bus_;
    Target target_;
    bool output_;
};

RegisterPoint point_from(const Profile& profile, const Description& description) {
    const std::string name = description.point.text("register", description.key);
    std::vector<std::string> names;
    for (const auto& [candidate, point] : profile.points) {
        if (description.output && !point.writable) continue;
        if (candidate == name) return point;
        names.push_back(candidate);
    }
    description.point.fail("register",
                           fmt::format(R"(the profile has no {} "{}"; set register to one of: {})",
                                       description.output ? "output" : "point", name, fmt::join(names, ", ")));
}

Binding bind_modbus(const Description& description, const Line& line, std::int64_t unit) {
    const config::Table& device = description.device;
    const config::Table& keys = description.point;
    const auto bus = description.link<ModbusBus>("modbus " + line.text(), line);
    if (bus->line() != line)
        device.fail("baud", "another device on this line has another baud, parity or stop_bits; make them the same");

    const Profile profile = device.has("profile") ? Profile::load(device) : Profile{};
    Target target{.unit = {.id = static_cast<int>(unit), .timeout = description.timeout(0.5)},
                  .identity = profile.identity,
                  .write_multiple = device.flag("write_multiple", false)};
    target.point = profile.points.empty() || keys.has("address") ? RegisterPoint{.place = Register::parse(keys)}
                                                                 : point_from(profile, description);
    for (auto& condition : parse_conditions(device, "identity")) target.identity.conditions.push_back(condition);
    if (target.identity.model && device.has("model")) target.model = device.text("model");
    const Register place = target.point.place;
    if (description.output) {
        target.read_back = keys.flag("read_back", true);
        if (place.table == Register::Table::input || place.table == Register::Table::discrete)
            keys.fail("table", R"(Modbus cannot write to this table; use "holding" or "coil")");
        if (target.identity.model && !target.model)
            device.fail("model", R"(this profile writes only to a model that you have confirmed; add model = "?", )"
                                 "and `precool points` will show what the device calls itself");
    }
    return {.link = bus,
            .channel = std::make_unique<ModbusChannel>(*bus, target, description.output),
            .address = bus->describe(target.unit) + " " + place.text(),
            .timeout = target.unit.timeout,
            .scale = target.point.scale,
            .offset = target.point.offset,
            .least = target.point.least,
            .most = target.point.most};
}

} // namespace

Binding bind_modbus_tcp(const Description& description) {
    const config::Table& device = description.device;
    const Line line{.place = device.text("host"),
                    .port = static_cast<int>(device.integer("port", {.least = 1, .most = 65535}, 502))};
    if (line.place.empty() || line.place.find_first_of("/ ") != std::string::npos ||
        std::ranges::count(line.place, ':') == 1)
        device.fail("host", "not a host; give a name or an address alone, and the port under port");
    const auto unit = device.integer("unit", {.least = 0, .most = 255}, 1);
    if (unit > 247 && unit != MODBUS_TCP_SLAVE) device.fail("unit", "248 to 254 are reserved; use 0 to 247, or 255");
    return bind_modbus(description, line, unit);
}

Binding bind_modbus_rtu(const Description& description) {
    const config::Table& device = description.device;
    Line line{.place = std::filesystem::absolute(device.path("path")).lexically_normal(),
              .baud = static_cast<int>(device.integer("baud", {.least = 1200, .most = 230'400}, 19'200)),
              .parity = std::string_view{"ENO"}.at(device.choice("parity", {"even", "none", "odd"}, 0))};
    // A character is 11 bits long, so a second stop bit stands in for a missing parity bit.
    line.stop_bits = static_cast<int>(device.integer("stop_bits", {.least = 1, .most = 2}, line.parity == 'N' ? 2 : 1));
    // libmodbus would quietly use 9600 in place of any other.
    constexpr std::array rates{1200, 2400, 4800, 9600, 19'200, 38'400, 57'600, 115'200, 230'400};
    if (std::ranges::count(rates, line.baud) == 0)
        device.fail("baud", fmt::format("{} is not supported; use one of {}", line.baud, fmt::join(rates, ", ")));
    // Unit 0 would write to every device on the line.
    return bind_modbus(description, line, device.integer("unit", {.least = 1, .most = 247}, 1));
}

} // namespace precool::drivers

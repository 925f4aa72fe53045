#pragma once

#include "adapters/drivers/failure.hpp"
#include "adapters/drivers/keys.hpp"
#include "core/address.hpp"
#include "core/units.hpp"
#include "io/process/service.hpp"

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

/// What a driver implements. It works in raw numbers, may block up to its timeout, and needs no locks: all channels
/// of one link are used by one thread. When to write, and what to put back, is decided for all drivers by `Writer`.
namespace precool::drivers {

struct DeviceError : std::runtime_error {
    DeviceError(Fault kind, const std::string& detail) : std::runtime_error{detail}, fault{kind} {}
    explicit DeviceError(const Failure& failure) : DeviceError{failure.fault, failure.detail} {}
    Fault fault;
};

/// What channels share: a connection, a serial line, a chip. It gets a thread.
class Link {
  public:
    Link() = default;
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    virtual ~Link() = default;

    /// An exchange begins: forget what the last one learnt.
    virtual void begin(bool /*last*/) {}

    /// After the last exchange.
    virtual void close() {}

    /// Notes that a request has ended, which tells a slow device from one that hangs.
    void note_progress() { progress_ = service::now(); }
    /// Any thread may ask this.
    [[nodiscard]] Instant last_progress() const { return progress_; }

  private:
    std::atomic<Instant> progress_;
};

struct Raw {
    double number = 0;
    Seconds age{};             ///< The source had already held the number for this long, as a file or a broker may.
    bool undated = false;      ///< It may be any amount older than that.
    std::optional<int> series; ///< The number was made from this many of Prometheus's series.
};

/// The device itself keeps an output between these raw numbers.
struct Allowed {
    std::optional<double> least;
    std::optional<double> most;
};

/// What an output would be without us, on a device that ranks its writers.
struct Underneath {
    double number = 0;
    bool commanded = false; ///< Another writer asks for it, so it is no mere default.
};

/// One number on a device. Its functions throw DeviceError.
class Channel {
  public:
    Channel() = default;
    Channel(const Channel&) = delete;
    Channel& operator=(const Channel&) = delete;
    virtual ~Channel() = default;

    /// For an output, what it is set to now. Must change nothing.
    virtual Raw read() = 0;

    /// Reads a name, for a profile's identity check.
    virtual std::string read_text() { throw DeviceError{Fault::garbage, "this driver cannot read text"}; }

    /// Gives the nearest number that the device can hold.
    virtual double fit(double raw) { return raw; }

    /// Gives the limits that the device last stated, and asks it nothing.
    [[nodiscard]] virtual Allowed allowed() const { return {}; }

    virtual void write(double /*raw*/) { throw DeviceError{Fault::write_refused, "it can only be read"}; }

    /// Throws if the device shows that it will not act on the output.
    virtual void check() {}

    /// These two serve an output that obeys only in `Binding::our_mode`. The mode is empty if the device has none.
    virtual std::string mode() { return {}; }
    virtual void set_mode(const std::string& /*mode*/) {}

    virtual std::optional<Underneath> underneath() { return std::nullopt; }

    /// Withdraws our value. Gives false where the protocol cannot, and the old value has to be written.
    virtual bool relinquish() { return false; }
};

/// The links of one configuration, by what tells them apart.
using Links = std::map<std::string, std::shared_ptr<Link>>;

/// What a driver is given. `device` holds the keys that say where the device is; they are the point's own unless that
/// names a [[device]].
struct Description {
    Keys point;
    Keys device;
    std::string rack;
    std::string key; ///< This is the point's name, such as "outlet_c".
    bool output = false;
    Links* links = nullptr;

    [[nodiscard]] Seconds timeout(double fallback_s) const {
        return Seconds{device.number("timeout_s", {.least = 0.01, .most = 60}, fallback_s)};
    }

    /// The keys `host` and `port`.
    [[nodiscard]] Address host(std::uint16_t usual_port) const;

    /// The one line of the file that a key of the device names. A file that every user can read is refused.
    [[nodiscard]] std::string secret(std::string_view file_key) const;

    /// The key `ca_file`, which must name a file if it is there.
    [[nodiscard]] std::string authority() const;

    /// The link with this identity, made from the arguments if it is new. Begin the identity with the driver's name.
    template <class T, class... Arguments>
    std::shared_ptr<T> link(const std::string& identity, Arguments&&... arguments) const {
        auto& slot = (*links)[identity];
        if (!slot) slot = std::make_shared<T>(std::forward<Arguments>(arguments)...);
        return std::static_pointer_cast<T>(slot);
    }

    /// As `link`, for one that is made from its `access()`. Points that share it must agree on that.
    template <class T, class Access>
    std::shared_ptr<T> agreed_link(const std::string& identity, const Access& access, const char* place_key) const {
        auto shared = link<T>(identity, access);
        if (shared->access() != access)
            device.fail(place_key, "another point reaches it with other settings; have both name one [[device]]");
        return shared;
    }
};

/// What a driver makes of a description, without touching the device.
struct Binding {
    std::shared_ptr<Link> link;
    std::unique_ptr<Channel> channel;
    std::string address;  ///< This is for people and for found.json. Two outputs may not have the same.
    std::string hidden;   ///< This is whatever else tells the point from another, and is never shown.
    Seconds timeout{0.5}; ///< This is for one request.

    /// These are the defaults of the keys of like names.
    double scale = 1;
    double offset = 0;
    std::optional<double> least;
    std::optional<double> most;
    std::optional<Seconds> max_age;
    double step = 0;
    Seconds settle{2};

    std::optional<double> rounds_by; ///< The read-back may be this far off, where the driver knows how far.
    bool readable = true;            ///< This is false for an output that cannot be read.
    bool may_be_absent = false;      ///< The output comes into being with its first write.
    bool feeds_watchdog = true;      ///< A watchdog on this protocol waits for writes.
    std::string our_mode;
    std::string exit_mode; ///< If this is set, it is restored in place of the mode that was found.
};

Binding bind_bacnet(const Description& description);
Binding bind_command(const Description& description);
Binding bind_file(const Description& description);
Binding bind_hwmon(const Description& description);
Binding bind_modbus_rtu(const Description& description);
Binding bind_modbus_rtu_over_tcp(const Description& description);
Binding bind_modbus_tcp(const Description& description);
Binding bind_mqtt(const Description& description);
Binding bind_prometheus(const Description& description);
Binding bind_redfish(const Description& description);
Binding bind_snmp(const Description& description);

} // namespace precool::drivers

#include "adapters/drivers/modbus_bus.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/select.h>

#include <algorithm>
#include <cerrno>
#include <thread>

namespace precool::drivers {
namespace {

bool is_exception(int error) { return error >= EMBXILFUN && error <= EMBXGTAR; }
bool is_garbage(int error) { return error > EMBXGTAR; }

void set_timeout(modbus_t* context, Seconds timeout) {
    const auto micros = std::chrono::ceil<std::chrono::microseconds>(timeout).count();
    modbus_set_response_timeout(context, micros / 1'000'000, micros % 1'000'000);
    modbus_set_byte_timeout(context, 0, 0); // or a device that trickles bytes would outlast the timeout
}

/// RTU frames are told apart by silence: 3.5 characters of 11 bits, and at least 1.75 ms. libmodbus leaves it to us.
Seconds frame_gap(int baud) { return Seconds{std::max(3.5 * 11 / baud, 0.00175)}; }

/// libmodbus uses select(), which corrupts memory for a high descriptor. The margin is for other threads.
bool descriptors_are_low() {
    const Descriptor next{open("/dev/null", O_RDONLY | O_CLOEXEC)};
    return next.fd < FD_SETSIZE - 64;
}

} // namespace

void ModbusBus::begin(bool last) {
    down_.reset();
    known_.clear();
    // Each silent unit holds the line for a whole timeout, so they take turns to be asked again.
    if (last) silent_.clear();
    if (!silent_.empty()) silent_.pop_front();
}

void ModbusBus::connect(Seconds timeout) {
    const auto fail = [&](const std::string& why) {
        disconnect();
        down_ = {.fault = Fault::unreachable, .detail = fmt::format("{}: {}", line_.text(), why)};
        throw DeviceError{down_->fault, down_->detail};
    };
    if (!descriptors_are_low()) fail("too many files are open; share the devices among more controllers");
    if (line_.serial()) {
        // Two masters on one line garble each other's frames.
        lock_.emplace(open(line_.place.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
        if (lock_->fd < 0) fail(modbus_strerror(errno));
        if (flock(lock_->fd, LOCK_EX | LOCK_NB) != 0) fail("another program is using this line; stop it first");
        context_.reset(modbus_new_rtu(line_.place.c_str(), line_.baud, line_.parity, 8, line_.stop_bits));
    } else {
        context_.reset(modbus_new_tcp_pi(line_.place.c_str(), std::to_string(line_.port).c_str()));
    }
    if (!context_) fail(modbus_strerror(errno));
    set_timeout(context_.get(), timeout);
    if (modbus_connect(context_.get()) != 0)
        fail(errno == EINPROGRESS ? fmt::format("no connection within {:g} s", timeout.count())
                                  : modbus_strerror(errno));
}

void ModbusBus::disconnect() {
    if (context_) modbus_close(context_.get());
    context_.reset();
    lock_.reset();
}

/// Gives errno, or 0.
int ModbusBus::attempt(Unit unit, const std::function<int(modbus_t*)>& request) {
    if (!context_) connect(unit.timeout);
    set_timeout(context_.get(), unit.timeout);
    modbus_set_slave(context_.get(), unit.id);
    if (line_.serial()) {
        std::this_thread::sleep_for(frame_gap(line_.baud));
        modbus_flush(context_.get());
    }
    errno = 0;
    if (request(context_.get()) > 0) return 0;
    // For a frame from the wrong unit, libmodbus 3.1 may set no error.
    const int error = errno != 0 ? errno : EMBBADSLAVE;
    // On TCP, a late or broken reply would be taken for the next one.
    const bool line_is_sound = is_exception(error) || (line_.serial() && (error == ETIMEDOUT || is_garbage(error)));
    if (!line_is_sound) disconnect();
    return error;
}

void ModbusBus::transact(Unit unit, const Register& place, const std::function<int(modbus_t*)>& request) {
    if (down_) throw DeviceError{down_->fault, down_->detail};
    for (const auto& [id, failure] : silent_)
        if (id == unit.id) throw DeviceError{failure.fault, failure.detail};

    const bool was_connected = context_ != nullptr;
    int error = attempt(unit, request);
    if (line_.serial() && is_garbage(error)) {
        // Noise, or a slow neighbour's late reply: let the line fall quiet and ask again.
        std::this_thread::sleep_for(20 * frame_gap(line_.baud));
        error = attempt(unit, request);
    } else if (was_connected && (error == ECONNRESET || error == EPIPE)) {
        error = attempt(unit, request); // many devices drop a connection that they think idle
    }
    if (error == 0) return;

    if (error == ETIMEDOUT || error == EMBXGTAR) {
        const std::string why = error == ETIMEDOUT ? fmt::format("no answer within {:g} s", unit.timeout.count())
                                                   : "the gateway got no answer";
        silent_.emplace_back(unit.id, Failure{.fault = Fault::timeout, .detail = describe(unit) + ": " + why});
        throw DeviceError{Fault::timeout, silent_.back().second.detail};
    }
    const Fault fault = is_exception(error) ? Fault::error_reply
                        : is_garbage(error) ? Fault::garbage
                                            : Fault::unreachable;
    throw DeviceError{fault, fmt::format("{} {}: {}", describe(unit), place.text(), modbus_strerror(error))};
}

Words ModbusBus::read(Unit unit, const Register& place, int size) {
    const std::tuple key{unit.id, place.table, place.address, size};
    if (const auto found = known_.find(key); found != known_.end()) return found->second;
    Words words(size);
    std::uint8_t bit = 0;
    transact(unit, place, [&](modbus_t* context) {
        switch (place.table) {
        case Register::Table::holding: return modbus_read_registers(context, place.address, size, words.data());
        case Register::Table::input: return modbus_read_input_registers(context, place.address, size, words.data());
        case Register::Table::coil: return modbus_read_bits(context, place.address, 1, &bit);
        default: return modbus_read_input_bits(context, place.address, 1, &bit);
        }
    });
    if (place.table >= Register::Table::coil) words = {bit};
    return known_[key] = words;
}

void ModbusBus::write(Unit unit, const Register& place, const Words& words, bool always_multiple) {
    const int size = static_cast<int>(words.size());
    std::erase_if(known_, [&](const auto& entry) {
        const auto& [id, table, address, length] = entry.first;
        return id == unit.id && table == place.table && address < place.address + size &&
               place.address < address + length;
    });
    try {
        transact(unit, place, [&](modbus_t* context) {
            if (place.table == Register::Table::coil) return modbus_write_bit(context, place.address, words[0]);
            if (size == 1 && !always_multiple) return modbus_write_register(context, place.address, words[0]);
            return modbus_write_registers(context, place.address, size, words.data());
        });
    } catch (DeviceError& error) {
        if (error.fault == Fault::error_reply) error.fault = Fault::write_refused;
        throw;
    }
}

} // namespace precool::drivers

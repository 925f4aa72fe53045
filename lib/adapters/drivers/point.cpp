#include "adapters/drivers/point.hpp"

#include "core/census.hpp"
#include "io/process/log.hpp"
#include "io/process/service.hpp"

#include <cmath>
#include <utility>

namespace precool::drivers {
namespace {

using Kind = Order::Kind;

/// However busy its device is, a reading that comes this much later than it should is of no use for control.
constexpr Seconds longest_round{30};

std::optional<Failure> attempt(auto&& action) {
    try {
        action();
        return std::nullopt;
    } catch (const DeviceError& error) {
        return Failure{.fault = error.fault, .detail = error.what()};
    } catch (const std::exception& error) {
        return Failure{.fault = Fault::garbage, .detail = error.what()};
    }
}

/// A switch or a rating is often written once and left, so its age says nothing until its source shows a cadence.
bool is_measurement(const std::string& key) { return key != "enable" && key != "leak" && key != "capacity_w"; }

} // namespace

std::string_view name_of(Fault fault) {
    switch (fault) {
    case Fault::unreachable: return "unreachable";
    case Fault::timeout: return "timeout";
    case Fault::error_reply: return "error_reply";
    case Fault::garbage: return "garbage";
    case Fault::no_reading: return "no_reading";
    case Fault::wrong_device: return "wrong_device";
    case Fault::write_refused: return "write_refused";
    case Fault::read_back: return "read_back";
    case Fault::stale: return "stale";
    case Fault::overridden: return "overridden";
    }
    return "fault";
}

void Health::succeeded(Instant now) {
    since_ = now;
    worked_ = true;
    failure_.reset();
}

void Health::failed(Failure failure) {
    can_bridge_ = worked_ && !failure_;
    failure_ = std::move(failure);
}

std::optional<Failure> Health::verdict(Instant now, const Pace& pace, const std::string& address) const {
    // A site that shortens its cycle does not make its devices any faster.
    const Seconds cycle = std::max(pace.cycle, Seconds{1});
    const Seconds period = std::max(cycle, pace.poll);
    if (failure_ && (!can_bridge_ || age(now) > period + 1.5 * cycle)) return failure_;
    const Seconds allowed = period + cycle + pace.timeout;
    const bool merely_slow = now - pace.link_progress <= cycle + pace.timeout && age(now) <= allowed + longest_round;
    if (age(now) <= allowed || merely_slow) return std::nullopt;
    return Failure{.fault = Fault::timeout,
                   .detail = fmt::format("{}: no answer for over {:g} s", address, allowed.count())};
}

Point::Point(const Description& description, Wiring wiring, Seconds cycle, std::shared_ptr<Found> found,
             std::shared_ptr<Habits> habits)
    : rack_{description.rack}, key_{description.key}, wiring_{std::move(wiring)}, cycle_{cycle},
      poll_{description.device.number("poll_s", {.least = 0.05, .most = 600}, 0)}, habits_{std::move(habits)} {
    const Keys& keys = description.point;
    Binding& own = wiring_.binding;
    own.scale = keys.number("scale", {}, own.scale);
    own.offset = keys.number("offset", {}, own.offset);
    if (own.scale == 0) keys.fail("scale", "0 would make every value the same; give the value of one raw count");
    not_available_ = keys.numbers("not_available");
    // The site's word belongs to the device, and so may stand beside an input too.
    description.device.own().ignore("watchdog_verified");
    if (!description.output) {
        const double usual = is_measurement(key_) ? own.max_age.value_or(Seconds{0}).count() : 0;
        if (const double limit = keys.number("max_age_s", {.least = 0, .most = 1e7}, usual); limit > 0)
            max_age_ = Seconds{limit};
        if (!is_measurement(key_) && own.max_age && !keys.has("max_age_s")) cadence_.emplace();
        if (max_age_ && poll_ >= *max_age_)
            description.device.fail("poll_s", fmt::format("a reading would pass its max_age_s of {:g} between polls; "
                                                          "poll more often",
                                                          max_age_->count()));
        return;
    }
    if (const auto least = keys.optional_number("min", {})) own.least = least;
    if (const auto most = keys.optional_number("max", {})) own.most = most;
    if (own.least && own.most && own.least > own.most)
        keys.fail("min", fmt::format("{} is above max; use {} or less", *own.least, *own.most));
    // Exchanges come once a cycle, so a poll that is due within half of one is made now.
    guarded_ = writer_.emplace(description, wiring_, std::move(found), poll_ - cycle_ / 2).guarded();
}

/// Throws for a sum that has lost a meter. Gives the pace of a source that repeats itself, where that sets the age
/// limit.
std::optional<Seconds> Point::follow_habit(const Raw& raw, Instant began) {
    Habits::Habit habit = habits_->at(binding().address);
    Census census{habit.series};
    if (const std::string shortfall = census.shortfall(raw.series); !shortfall.empty())
        throw DeviceError{Fault::no_reading, fmt::format("{}: {}", binding().address, shortfall)};
    habit.series = census.most();
    if (cadence_) cadence_->see(raw.number, began - raw.age);
    if (cadence_ && cadence_->period()) habit.period = cadence_->period();
    habits_->put(binding().address, habit);
    return cadence_ ? habit.period : std::nullopt;
}

void Point::read() {
    const Instant began = service::now();
    if (began < next_read_) return;
    Raw raw;
    std::optional<Seconds> period;
    auto failure = attempt([&] {
        if (writer_) {
            raw = {.number = writer_->survey(began)};
        } else {
            require(wiring_.identity, Fault::wrong_device);
            raw = binding().channel->read();
            require(wiring_.needs, Fault::no_reading);
        }
        if (!std::isfinite(scaled(raw.number)) || std::ranges::count(not_available_, raw.number) > 0)
            throw DeviceError{Fault::no_reading, fmt::format("{}: {} is no reading", binding().address, raw.number)};
        if (cadence_ || raw.series) period = follow_habit(raw, began);
    });
    binding().link->note_progress();

    const std::scoped_lock lock{mutex_};
    if (writer_) guarded_ = writer_->guarded();
    if (failure) {
        health_.failed(std::move(*failure));
    } else {
        raw_ = raw;
        if (period) max_age_ = std::max(*binding().max_age, Seconds{std::ceil(3 * period->count())});
        health_.succeeded(service::now());
    }
    next_read_ = health_.bridging() ? began : began + poll_ - cycle_ / 2;
}

bool Point::write(Audit& audit, bool last) {
    std::unique_lock lock{mutex_};
    Order order = order_;
    lock.unlock();
    if (order.kind == Kind::none) return true;
    order.urgent = order.urgent || last;

    bool done = true;
    const auto failure = attempt([&] { done = writer_->serve(order, service::now()); });
    binding().link->note_progress();

    lock.lock();
    if (failure)
        health_.failed(*failure);
    else
        health_.succeeded(service::now());
    site_value_ = writer_->site_value();
    allowed_ = binding().channel->allowed();
    guarded_ = writer_->guarded();
    // Another order may have come during the write, and then that one has yet to be carried out.
    const bool ended = order.kind > Kind::rest && order_.kind == order.kind && (failure ? --tries_left_ <= 0 : done);
    if (ended && (!failure || !last)) {
        order_ = {};
        health_ = {};
    }
    lock.unlock();

    audit_write(audit, order, failure, ended);
    if (ended) restore_mode(audit);
    if (order.kind == Kind::steer && !failure && !writer_->guarded() && !std::exchange(warned_, true))
        log::warn("rack {}: {} has no verified watchdog: if this controller dies, it stays where it is; set one up "
                  "on the device, try it, and add watchdog_verified = true",
                  rack_, key_);
    return done || failure.has_value();
}

/// Keep-alives and heartbeats would fill the log, so only what differs is worth a line.
void Point::audit_write(Audit& audit, const Order& order, const std::optional<Failure>& failure, bool ended) {
    const std::optional<double> raw = writer_->take_attempt();
    const std::string result = failure ? failure->text() : "ok";
    const bool new_value = raw && (!audited_ || (audited_->raw != raw && key_ != "heartbeat"));
    const bool new_result = result != (audited_ ? audited_->result : "ok");
    const bool left = ended && order.kind == Kind::leave && audited_;
    if (!new_value && !new_result && !left) return;
    const std::optional<double> shown = raw || !audited_ ? raw : audited_->raw;
    audited_ = {.rack = rack_,
                .point = key_,
                .address = binding().address,
                .value = shown ? std::optional{scaled(*shown)} : std::nullopt,
                .raw = shown,
                .reason = order.reason,
                .result = result};
    audit.record(*audited_);
}

void Point::restore_mode(Audit& audit) {
    std::string done;
    const auto failure = attempt([&] { done = writer_->restore_mode(); });
    if (failure) log::error("rack {}: the mode of {} was not restored: {}", rack_, key_, failure->text());
    if (failure || !done.empty())
        audit.record({.rack = rack_,
                      .point = key_,
                      .address = binding().address,
                      .reason = failure ? "restoring the mode" : done,
                      .result = failure ? failure->text() : "ok"});
}

std::optional<Failure> Point::verdict(Instant now) const {
    return health_.verdict(now,
                           {.cycle = cycle_,
                            .poll = poll_,
                            .timeout = binding().timeout,
                            .link_progress = binding().link->last_progress()},
                           binding().address);
}

Sample Point::sample(Instant now) const {
    const std::scoped_lock lock{mutex_};
    Sample sample{.failure = verdict(now)};
    if (!sample.failure && !raw_)
        sample.failure = {.fault = Fault::timeout, .detail = binding().address + ": no answer yet"};
    if (sample.failure) return sample;
    sample.raw = raw_->number;
    sample.value = scaled(raw_->number);
    sample.age = health_.age(now) + raw_->age;
    sample.undated = max_age_ && raw_->undated;
    if (max_age_ && sample.age > max_age_)
        sample.failure = {.fault = Fault::stale,
                          .detail = fmt::format("{}: the value is over {:g} s old; check what feeds it, or raise "
                                                "max_age_s",
                                                binding().address, max_age_->count())};
    return sample;
}

void Point::order(Order order) {
    const std::scoped_lock lock{mutex_};
    if (order.kind == Kind::undo && order_.kind > Kind::rest) return;
    // An output that is in our hands gets its exit value, and any other only what a crash has left owing.
    if (order.kind == Kind::undo && order_.kind != Kind::none) order.kind = Kind::leave;
    // An urgent value stays so until the device's thread has come round to it.
    order.urgent = order.urgent || (order_.urgent && order_.value == order.value);
    order_ = std::move(order);
    tries_left_ = 3;
    if (order_.kind <= Kind::rest) health_.expect(service::now());
}

OutputState Point::state(Instant now) const {
    const std::scoped_lock lock{mutex_};
    const double from = scaled(allowed_.least.value_or(-HUGE_VAL));
    const double to = scaled(allowed_.most.value_or(HUGE_VAL));
    return {.failure = verdict(now),
            .site_value = site_value_ ? std::optional{scaled(*site_value_)} : std::nullopt,
            .least = binding().least,
            .most = binding().most,
            .lowest = std::max(std::min(from, to), binding().least.value_or(-HUGE_VAL)),
            .highest = std::min(std::max(from, to), binding().most.value_or(HUGE_VAL)),
            .guarded = guarded_};
}

std::optional<std::string> Point::unfinished(bool thread_ended) const {
    const std::scoped_lock lock{mutex_};
    if (order_.kind == Kind::none) return std::nullopt;
    if (const auto& failure = health_.last_failure()) return failure->text();
    return thread_ended ? std::nullopt : std::optional<std::string>{"the device is still busy"};
}

} // namespace precool::drivers

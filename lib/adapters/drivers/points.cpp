#include "adapters/drivers/points.hpp"

#include "adapters/drivers/point.hpp"
#include "io/process/log.hpp"
#include "io/process/service.hpp"

#include <algorithm>
#include <condition_variable>
#include <set>
#include <thread>
#include <utility>

namespace precool::drivers {
namespace {

/// On exit, a value that was put back has this long to show.
constexpr Seconds last_value_shows_within{3};

/// One link and its points. Its thread shares ownership, so that one stuck in the kernel can be left behind.
struct Lane {
    std::shared_ptr<Link> link;
    std::vector<std::shared_ptr<Point>> outputs;
    std::vector<std::shared_ptr<Point>> inputs;
    std::shared_ptr<Audit> audit;
    std::thread thread;

    std::mutex mutex;
    std::condition_variable changed;
    std::uint64_t asked = 0;
    std::uint64_t done = 0;
    bool last = false;
    bool surveying = false; ///< Outputs are then only read. This is set before the thread starts.

    void run() {
        std::unique_lock lock{mutex};
        for (bool ending = false; !ending;) {
            changed.wait(lock, [&] { return asked != done; });
            const std::uint64_t serving = asked; // Calls that came during a slow exchange merge into one.
            ending = last;
            lock.unlock();
            exchange(ending);
            lock.lock();
            done = serving;
            changed.notify_all();
        }
    }

    void exchange(bool ending) const {
        if (ending) return finish();
        link->begin(false);
        for (const auto& point : outputs) {
            if (!surveying) point->write(*audit, false);
            if (surveying && point->binding().readable) point->read();
        }
        for (const auto& point : inputs) point->read();
    }

    void finish() const {
        const Instant deadline = service::now() + last_value_shows_within;
        for (bool shown = surveying || outputs.empty(); !shown;) {
            link->begin(true);
            shown = true;
            for (const auto& point : outputs) shown = point->write(*audit, true) && shown;
            if (shown || service::now() >= deadline) break;
            std::this_thread::sleep_for(Seconds{0.2});
        }
        if (!surveying)
            for (const auto& point : outputs) point->restore_mode(*audit);
        link->close();
    }

    void ask(bool ending) {
        {
            const std::scoped_lock lock{mutex};
            ++asked;
            last = ending;
        }
        changed.notify_all();
    }

    bool wait(Instant deadline) {
        std::unique_lock lock{mutex};
        return changed.wait_until(lock, deadline, [&] { return asked == done; });
    }
};

using Parts = std::vector<std::shared_ptr<Point>>;

std::string identity_of(const Point& point) { return point.binding().address + '\n' + point.binding().hidden; }

Sample sum_of(const Parts& parts, Instant now) {
    if (parts.size() == 1) return parts.front()->sample(now);
    Sample sum{.value = 0, .age = Seconds{0}};
    for (const auto& part : parts) {
        Sample sample = part->sample(now);
        if (sample.failure) return {.failure = std::move(sample.failure)};
        *sum.value += *sample.value;
        sum.age = std::max(sum.age, sample.age);
        sum.undated = sum.undated || sample.undated;
    }
    return sum;
}

} // namespace

Sample Input::latest(Instant now) const {
    Sample sample = sum_of(parts_, now);
    if (sample.failure) sample.value.reset();
    return sample;
}

void Output::write(double value, std::string_view reason, bool urgent) const {
    point_->order({.kind = Order::Kind::steer, .value = value, .urgent = urgent, .reason = std::string{reason}});
}

void Output::rest(double usual, std::string_view reason) const {
    point_->order({.kind = Order::Kind::rest, .value = usual, .reason = std::string{reason}});
}

void Output::leave(double safe, std::string_view reason) const {
    point_->order({.kind = Order::Kind::leave, .value = safe, .reason = std::string{reason}});
}

void Output::hand_back(double safe, std::string_view reason) const {
    point_->order({.kind = Order::Kind::undo, .value = safe, .reason = std::string{reason}});
}

OutputState Output::state(Instant now) const { return point_->state(now); }

struct Points::State {
    Seconds cycle;
    std::shared_ptr<Audit> audit;
    std::map<std::string, config::Table> devices;
    std::set<std::string> used_devices;
    std::shared_ptr<Found> found;
    std::shared_ptr<Habits> habits;
    bool begun = false;
    std::vector<Parts> points;
    Links links;
    std::map<const Link*, std::shared_ptr<Lane>> lanes;
    std::map<std::string, std::string> writers; ///< This holds the key that first writes each address.
    std::map<std::string, std::string> readers; ///< This holds the first rack that has each sensor as its own.

    config::Table device_of(const config::Table& point) {
        if (!point.has("device")) return point;
        const std::string name = point.text("device");
        const auto device = devices.find(name);
        if (device == devices.end())
            point.fail("device", fmt::format(R"(there is no "{0}"; add a [[device]] with name = "{0}")", name));
        used_devices.insert(name);
        return device->second.used_by(point);
    }

    std::shared_ptr<Point> add(const config::Table& own, std::string_view key, std::string_view rack, bool output) {
        const Profile profile{{.point = Keys{own},
                               .device = Keys{device_of(own)},
                               .rack = std::string{rack},
                               .key = std::string{key},
                               .output = output,
                               .links = &links}};
        auto point = std::make_shared<Point>(profile.description(), profile.wire(), cycle, found, habits);
        profile.refuse_unknown_keys();

        auto& lane = lanes[point->binding().link.get()];
        if (!lane) lane = std::make_shared<Lane>();
        lane->link = point->binding().link;
        lane->audit = audit;
        (output ? lane->outputs : lane->inputs).push_back(point);
        return point;
    }

    const Parts& add_all(const config::Table& table, std::string_view key, std::string_view rack, bool output) {
        if (!table.has(key))
            table.fail(key,
                       fmt::format(R"(missing; add a line such as {0} = {{ driver = "file", path = "{0}" }})", key));
        const bool is_list = !output && table.is_list(key);
        Parts parts;
        for (const config::Table& own : is_list ? table.tables(key) : std::vector{table.table(key)}) {
            parts.push_back(add(own, key, rack, output));
            const auto is_twin = [&](const auto& part) { return identity_of(*part) == identity_of(*parts.back()); };
            if (std::ranges::count_if(parts, is_twin) > 1)
                table.fail(key, fmt::format("{} is in the sum twice; name it once", parts.back()->binding().address));
        }
        if (parts.empty()) table.fail(key, "the list is empty; name at least one input in it");
        if (!output && table.is_shared(key)) refuse_shared_sensor(table, key, parts);
        return points.emplace_back(std::move(parts));
    }

    /// A forgotten placeholder would have every rack of a range follow one rack's sensor, with nothing to show for it.
    void refuse_shared_sensor(const config::Table& table, std::string_view key, const Parts& parts) {
        if (key != "outlet_c" && key != "flow_lpm" && key != "power_w" && key != "position_pct") return;
        for (const auto& part : parts) {
            const auto [first, fresh] =
                readers.try_emplace(fmt::format("{}\n{}", key, identity_of(*part)), part->rack());
            if (!fresh)
                table.fail(key, fmt::format("{} is the sensor of {} too; put {{rack}} or {{n}} in its address",
                                            part->binding().address, first->second));
        }
    }

    void begin() {
        found->load();
        habits->load();
        for (const std::string& address : found->addresses())
            if (!writers.contains(address))
                log::warn("an earlier run changed {}, which no output names now; put it back by hand, as found.json "
                          "shows it",
                          address);
    }

    void ask_all(bool ending) {
        if (!std::exchange(begun, true)) begin();
        for (const auto& entry : lanes) {
            const auto& lane = entry.second;
            if (!lane->thread.joinable()) lane->thread = std::thread{[lane] { lane->run(); }};
            lane->ask(ending);
        }
    }
};

Points::Points(const config::Table& root, const Options& options) : state_{std::make_unique<State>()} {
    state_->cycle = options.cycle;
    const auto kept = [&](const char* name) { return options.state_dir.empty() ? "" : options.state_dir / name; };
    state_->audit = std::make_shared<Audit>(kept("audit.jsonl"));
    state_->found = std::make_shared<Found>(kept("found.json"));
    state_->habits = std::make_shared<Habits>(kept("habits.json"));
    for (const auto& device : root.tables("device"))
        if (!state_->devices.try_emplace(device.name("name"), device).second)
            device.fail("name", "another [[device]] has this name; give each its own");
}

Points::~Points() {
    if (!state_->lanes.empty() && state_->lanes.begin()->second->thread.joinable()) stop(service::now() + Seconds{5});
}

Input Points::input(const config::Table& table, std::string_view key, std::string_view rack) {
    return Input{state_->add_all(table, key, rack, false)};
}

Output Points::output(const config::Table& table, std::string_view key, std::string_view rack) {
    const auto point = state_->add_all(table, key, rack, true).front();
    const auto [first, fresh] = state_->writers.try_emplace(point->binding().address, table.origin(key));
    if (!fresh && first->second == table.origin(key) && table.is_shared(key))
        table.fail(key,
                   fmt::format("several racks would write {}; put {{rack}} or {{n}} in its address", first->first));
    if (!fresh)
        table.fail(
            key, fmt::format("{} is also written by the output at {}; give each its own", first->first, first->second));
    return Output{point};
}

std::string Points::wiring(std::string_view rack) const {
    std::string text;
    for (const Parts& parts : state_->points)
        for (const auto& point : parts)
            if (point->rack() == rack)
                text += fmt::format("{} {} {} {}\n", point->key(), identity_of(*point), point->binding().scale,
                                    point->binding().offset);
    return text;
}

void Points::refuse_unused_devices() const {
    for (const auto& [name, device] : state_->devices)
        if (!state_->used_devices.contains(name))
            device.fail("name", fmt::format(R"(no point uses it; remove it, or give one device = "{}")", name));
}

std::vector<Survey> Points::survey(Instant deadline) {
    if (!state_->begun)
        for (const auto& [link, lane] : state_->lanes) lane->surveying = true;
    exchange();
    // The slowest device has kept the others waiting, and their readings are none the worse for it.
    const Instant began = service::now();
    const Instant now = wait(deadline) ? began : service::now();
    std::vector<Survey> rows;
    for (const Parts& parts : state_->points) {
        const Point& first = *parts.front();
        if (parts.size() > 1)
            rows.push_back({.rack = first.rack(),
                            .key = first.key(),
                            .address = fmt::format("the sum of the next {}", parts.size()),
                            .sample = sum_of(parts, now)});
        for (std::size_t index = 0; index < parts.size(); ++index) {
            const Point& point = *parts[index];
            rows.push_back({.rack = point.rack(),
                            .key = parts.size() > 1 ? fmt::format("{}[{}]", point.key(), index + 1) : point.key(),
                            .address = point.binding().address,
                            .output = point.is_output(),
                            .guarded = point.state(now).guarded,
                            .sample = point.binding().readable ? point.sample(now) : Sample{}});
        }
    }
    return rows;
}

void Points::forget_series() { state_->habits->forget_series(); }

void Points::exchange() { state_->ask_all(false); }

bool Points::wait(Instant deadline) {
    return std::ranges::all_of(state_->lanes, [&](const auto& entry) { return entry.second->wait(deadline); });
}

bool Points::stop(Instant deadline) {
    state_->ask_all(true);
    bool written = true;
    for (const auto& [link, lane] : std::exchange(state_->lanes, {})) {
        const bool ended = lane->wait(deadline);
        if (ended)
            lane->thread.join();
        else
            lane->thread.detach();
        if (lane->surveying) continue;
        for (const auto& point : lane->outputs) {
            const std::optional<std::string> why = point->unfinished(ended);
            if (!why) continue;
            log::error("rack {}: {} may not have its last value: {}", point->rack(), point->key(), *why);
            written = false;
        }
    }
    return written;
}

} // namespace precool::drivers

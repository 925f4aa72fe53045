#include "services/controller/simulated_site.hpp"

#include "adapters/settings/cooling_config.hpp"
#include "adapters/settings/plant_config.hpp"
#include "core/text.hpp"
#include "io/http/json.hpp"
#include "io/process/descriptor.hpp"
#include "io/process/log.hpp"
#include "sim/seconds_csv.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

namespace precool::controller {
namespace {

namespace fs = std::filesystem;
using cooling::Quality;
using cooling::Sensor;
using http::Problem;

constexpr std::array fault_names{"none",        "outlet-lost", "outlet-stale", "outlet-stuck", "outlet-out-of-range",
                                 "supply-lost", "flow-lost",   "valve-stuck",  "low-flow",     "weak-pump",
                                 "leak"};

sim::Testbed make_testbed(const config::Table& root) {
    const cooling::Settings settings = read_cooling_settings(root);
    std::vector<sim::PlantSettings> plants;
    for (const config::Table& table : root.tables("rack")) {
        const config::Table plant = table.table("plant");
        plants.push_back(read_plant(plant, settings.racks[plants.size()]));
        plants.back().flow_meter = plant.flag("flow_meter", true);
        table.ignore("points");
    }
    for (const config::Table& table : root.tables("loop")) table.ignore("points");
    root.ignore("device");
    if (root.has("workstation")) root.fail("workstation", "the stub simulates only racks; see examples/workstation");
    sim::Testbed testbed{settings, plants, 1, Instant{}};
    const auto cdus = read_cdus(root, settings);
    for (std::size_t loop = 0; loop < cdus.size(); ++loop)
        if (cdus[loop]) testbed.add_cdu(loop, *cdus[loop]);
    return testbed;
}

/// The lock ends with its process, so a job that is killed takes its heat with it.
Watts heat_in(const fs::path& file) {
    const Descriptor in{open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
    if (in.fd < 0) return {};
    std::array<char, 64> text{};
    const bool held = flock(in.fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    const ssize_t size = held ? read(in.fd, text.data(), text.size()) : 0;
    const auto watts = parse_number({text.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0))});
    return Watts{std::clamp(watts.value_or(0), 0.0, 1e7)};
}

Watts heat_of_jobs(const fs::path& directory) {
    Watts total;
    std::error_code absent; // No job has run yet.
    for (const fs::directory_entry& entry : fs::directory_iterator{directory, absent}) total += heat_in(entry.path());
    return total;
}

std::optional<double> number(const http::Json& order, const char* field, double least, double most) {
    const auto value = order.find(field);
    if (value == order.end() || value->is_null()) return std::nullopt;
    if (!value->is_number() || *value < least || *value > most)
        throw Problem{400, fmt::format("{}: must be a number from {:.0f} to {:.0f}", field, least, most)};
    return value->get<double>();
}

} // namespace

SimulatedSite::SimulatedSite(const config::Table& root) : testbed_{make_testbed(root)} {
    for (const config::Table& table : root.tables("rack")) {
        if (table.choice("policy", {"precool", "reactive"}, 0) == 1) testbed_.use_pi(racks_.size(), {});
        const config::Table plant = table.table("plant");
        racks_.push_back({.heat_dir = plant.has("heat_dir") ? plant.path("heat_dir") : fs::path{}});
    }
    testbed_.tamper = [this](std::size_t rack, cooling::Readings& readings) { apply_fault(racks_[rack], readings); };
}

void SimulatedSite::apply_fault(Rack& rack, cooling::Readings& readings) {
    cooling::Reading& outlet = readings[Sensor::outlet];
    if (rack.fault != "outlet-stuck") rack.frozen_outlet.reset();
    if (rack.fault == "outlet-stuck") rack.frozen_outlet = outlet.value = rack.frozen_outlet.value_or(outlet.value);
    if (rack.fault == "outlet-lost") outlet.quality = Quality::lost;
    if (rack.fault == "outlet-stale") outlet.quality = Quality::stale;
    if (rack.fault == "outlet-out-of-range") outlet.value = 850;
    if (rack.fault == "supply-lost") readings[Sensor::supply].quality = Quality::lost;
    if (rack.fault == "flow-lost") readings[Sensor::flow].quality = Quality::lost;
    readings[Sensor::leak] = cooling::Reading::of(rack.fault == "leak" ? 1 : 0);
}

void SimulatedSite::advance() {
    for (std::size_t index = 0; index < racks_.size(); ++index) {
        const Rack& rack = racks_[index];
        const Watts jobs = rack.heat_dir.empty() ? Watts{} : heat_of_jobs(rack.heat_dir);
        testbed_.set_load(index, rack.power.value_or(controller().rack(index).settings().idle + jobs));
    }
    testbed_.advance();
}

void SimulatedSite::write_rows(std::ostream& csv) {
    for (std::size_t index = 0; index < racks_.size(); ++index) {
        const sim::Plant& plant = testbed_.plant(index);
        csv << sim::seconds_row(now().time_since_epoch(), controller().rack(index).settings().name,
                                testbed_.load(index), plant.flow(), plant.outlet())
            << '\n';
    }
    csv.flush();
}

void SimulatedSite::order(const std::string& rack, const std::string& body) {
    std::size_t index = 0;
    while (index < racks_.size() && controller().rack(index).settings().name != rack) ++index;
    if (index == racks_.size()) throw Problem{404, fmt::format("unknown rack {:.200}", rack)};
    const http::Json order = http::parse_json(body);
    if (!order.is_object()) throw Problem{400, "the body must be a JSON object"};
    const auto supply = number(order, "supply_c", 1, 70);
    const auto power = number(order, "power_w", 0, 1e7);
    const http::Json fault = order.value("fault", http::Json(racks_[index].fault));
    if (!fault.is_string() || std::ranges::count(fault_names, fault.get<std::string>()) == 0)
        throw Problem{400, fmt::format("fault: must be one of {}", fmt::join(fault_names, ", "))};

    sim::Plant& plant = testbed_.plant(index);
    if (supply) plant.set_supply(Celsius{*supply});
    if (order.contains("power_w")) racks_[index].power = power ? std::optional{Watts{*power}} : std::nullopt;
    racks_[index].fault = fault.get<std::string>();
    plant.set_stuck(fault == "valve-stuck");
    plant.set_pressure(fault == "low-flow" ? 0.1 : fault == "weak-pump" ? 0.7 : 1);
    log::info("{}: ordered {:.200}", rack, http::dump_json(order));
}

} // namespace precool::controller

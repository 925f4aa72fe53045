#include "services/controller/runtime.hpp"

#include "adapters/settings/cooling_config.hpp"
#include "io/process/log.hpp"
#include "io/process/service.hpp"

namespace precool::controller {
namespace {

/// Before the first write, so that a rack that is disabled or shut off for a leak is not opened even for one cycle.
void read_first(Hardware& hardware) {
    hardware.points.exchange();
    hardware.points.wait(service::now() + Seconds{2});
}

} // namespace

Runtime::Setup::Setup(const config::Table& root) : Setup{root, read_cooling_settings(root)} {}

Runtime::Setup::Setup(const config::Table& root, const cooling::Settings& settings)
    : config{read_service_config(root)},
      hardware{root, settings, {.cycle = config.cycle, .state_dir = config.state_dir}},
      controller{settings, service::now()} {
    root.refuse_unknown_keys();
}

Runtime::Runtime(const config::Table& root) : file_{root.file()}, setup_{std::make_unique<Setup>(root)} {}

int Runtime::run() {
    try {
        serve();
    } catch (...) {
        leave_safe();
        throw;
    }
    return leave_safe() ? 0 : 1;
}

int Runtime::clean_up() {
    // One cycle's readings tell a rack that is disabled, or shut off for a leak, from one that needs its safe output.
    read_first(setup_->hardware);
    store_.emplace(setup_->config.state_dir, setup_->controller, service::now());
    decide(service::now());
    return leave_safe() ? 0 : 1;
}

void Runtime::serve() {
    read_first(setup_->hardware);
    store_.emplace(setup_->config.state_dir, setup_->controller, service::now());
    cycle();

    ApiServer server{setup_->config, [this](const http::Request& request, Caller caller, const http::Respond& respond) {
                         const std::scoped_lock lock{mutex_};
                         respond(answer(request, caller, setup_->controller, service::now()));
                     }};
    service::notify_ready();

    bool ending = false;
    for (Instant next = service::now(); !ending;) {
        next = std::max(next + setup_->config.cycle, service::now());
        const service::Signal signal = service::wait_until(next);
        if (signal == service::Signal::reload) {
            reload(server);
            next = service::now();
        }
        ending = service::ends(signal);
        if (!ending) cycle();
        service::notify_alive();
        save(ending);
    }
}

void Runtime::decide(Instant now) {
    auto& [config, hardware, controller] = *setup_;
    readings_.resize(hardware.racks.size());
    for (std::size_t rack = 0; rack < readings_.size(); ++rack) {
        readings_[rack] = hardware.racks[rack].read(now);
        if (auto fault = store_->fault_of(rack)) readings_[rack].faults.push_back(std::move(*fault));
    }
    for (std::size_t loop = 0; loop < hardware.loops.size(); ++loop)
        for (const cooling::PointFault& fault : hardware.loops[loop].read(controller, loop, now))
            for (const std::size_t rack : controller.loop_settings(loop).racks) readings_[rack].faults.push_back(fault);
    controller.tick(readings_, now);
}

void Runtime::cycle() {
    const std::scoped_lock lock{mutex_};
    auto& [config, hardware, controller] = *setup_;
    const Instant now = service::now();
    decide(now);
    for (std::size_t rack = 0; rack < readings_.size(); ++rack)
        hardware.racks[rack].write(controller.rack(rack).output());
    for (std::size_t index = 0; index < hardware.workstations.size(); ++index) {
        cooling::Workstation& workstation = controller.workstations()[index];
        workstation.tick(hardware.workstations[index].read(now), now);
        hardware.workstations[index].write(workstation.duties(), workstation.state());
    }
    for (std::size_t loop = 0; loop < hardware.loops.size(); ++loop)
        if (const auto supply = controller.supply_setpoint(loop)) hardware.loops[loop].write(*supply);
    hardware.points.exchange();
    journal_.note(controller);
}

void Runtime::save(bool ending) {
    std::unique_lock lock{mutex_};
    const auto files = store_->due(setup_->controller, service::now(), ending);
    lock.unlock();
    store_->write(files);
}

void Runtime::reload(ApiServer& server) {
    std::unique_ptr<Setup> fresh;
    try {
        const auto root = config::Table::load(file_);
        fresh = std::make_unique<Setup>(root);
        if (fresh->config.state_dir != setup_->config.state_dir)
            root.fail("state_dir", "holds what must be put back on exit, so it cannot change now; restart instead");
        server.reconfigure(fresh->config);
    } catch (const std::exception& error) {
        return log::error("not reloaded, so the old settings stay: {}", error.what());
    }
    save(true);

    std::set<std::string> rewired;
    const auto compare = [&](const std::string& name) {
        if (fresh->hardware.points.wiring(name) != setup_->hardware.points.wiring(name)) rewired.insert(name);
    };
    for (std::size_t rack = 0; rack < fresh->controller.rack_count(); ++rack)
        compare(fresh->controller.rack(rack).settings().name);
    for (const auto& workstation : fresh->controller.workstations()) compare(workstation.settings().name);

    // The old drivers must let go of serial lines, sessions and modes before the new ones can have them. The API goes
    // on with the old controller meanwhile, so the hand-over is tried here and made for good below.
    std::unique_lock lock{mutex_};
    const auto undisturbed =
        cooling::Controller{fresh->controller}.take_over(setup_->controller, rewired, service::now());
    lock.unlock();
    leave_safe(undisturbed);
    // A reload is the administrator's word that a meter which has gone is gone for good.
    fresh->hardware.points.forget_series();
    read_first(fresh->hardware);

    lock.lock();
    fresh->controller.take_over(setup_->controller, rewired, service::now());
    setup_.swap(fresh);
    store_.emplace(setup_->config.state_dir, setup_->controller, service::now());
    log::info("reloaded {}", file_.native());
}

bool Runtime::leave_safe(const std::set<std::string>& except) {
    std::unique_lock lock{mutex_};
    auto& [config, hardware, controller] = *setup_;
    for (std::size_t rack = 0; rack < hardware.racks.size(); ++rack)
        if (!except.contains(controller.rack(rack).settings().name))
            hardware.racks[rack].leave(controller.rack(rack).safe_output());
    for (std::size_t index = 0; index < hardware.workstations.size(); ++index)
        if (!except.contains(controller.workstations()[index].settings().name)) hardware.workstations[index].leave();
    for (std::size_t loop = 0; loop < hardware.loops.size(); ++loop)
        hardware.loops[loop].leave(controller.coldest_supply(loop));
    lock.unlock();
    const bool written = hardware.points.stop(service::now() + Seconds{5});
    if (!written) log::error("some device may not have its safe output");
    return written;
}

} // namespace precool::controller

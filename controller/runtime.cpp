#include "runtime.hpp"

#include "adapters/http/server.hpp"
#include "adapters/process/log.hpp"
#include "adapters/process/service.hpp"
#include "api.hpp"
#include "cooling_config.hpp"
#include "store.hpp"

namespace precool::controller {

Runtime::Runtime(const config::Table& root) : Runtime{root, read_cooling_settings(root)} {}

Runtime::Runtime(const config::Table& root, const cooling::Settings& settings)
    : config_{read_service_config(root)}, hardware_{root, settings, {.cycle = config_.cycle}},
      readings_(settings.racks.size()), controller_{settings, service::now()} {
    root.refuse_unknown_keys();
}

int Runtime::run() {
    try {
        serve();
    } catch (...) {
        leave_safe();
        throw;
    }
    return leave_safe() ? 0 : 1;
}

void Runtime::serve() {
    // Read before the first write, so that a rack shut off for a leak is not opened even for one cycle.
    hardware_.points.exchange();
    hardware_.points.wait(service::now() + Seconds{2});
    Store store{config_.state_dir, controller_, service::now()};
    cycle();

    const http::Server server{{.listen = config_.listen},
                              [this](const http::Request& request, const http::Respond& respond) {
                                  const Caller caller = authenticate(request, config_.credentials);
                                  const std::scoped_lock lock{mutex_};
                                  respond(answer(request, caller, controller_, service::now()));
                              }};
    if (config_.credentials.scheduler.empty())
        log::warn("no token_file is set, so any user of this machine may ask for more cooling");
    log::info("listening on {}", server.address().text());
    service::notify_ready();

    bool ending = false;
    for (Instant next = service::now(); !ending;) {
        next = std::max(next + config_.cycle, service::now());
        service::Signal signal = service::wait_until(next);
        for (; signal == service::Signal::reload; signal = service::wait_until(next))
            log::warn("the controller reads its configuration only when it starts; restart it");
        ending = signal == service::Signal::stop;
        if (!ending) cycle();
        service::notify_alive();

        std::unique_lock lock{mutex_};
        const auto files = store.due(controller_, service::now(), ending);
        lock.unlock();
        store.write(files);
    }
}

void Runtime::cycle() {
    const std::scoped_lock lock{mutex_};
    const Instant now = service::now();
    for (std::size_t rack = 0; rack < readings_.size(); ++rack) readings_[rack] = hardware_.racks[rack].read(now);
    for (std::size_t loop = 0; loop < hardware_.dew_points.size(); ++loop) {
        if (!hardware_.dew_points[loop]) continue;
        const std::optional<double> value = hardware_.dew_points[loop]->latest(now).value;
        const bool possible = value && *value >= -40 && *value <= 40;
        controller_.set_dew_point(loop, possible ? std::optional{Celsius{*value}} : std::nullopt);
    }
    controller_.tick(readings_, now);
    for (std::size_t rack = 0; rack < readings_.size(); ++rack)
        hardware_.racks[rack].write(controller_.rack(rack).output());
    hardware_.points.exchange();
    journal_.note(controller_);
}

bool Runtime::leave_safe() {
    for (std::size_t rack = 0; rack < hardware_.racks.size(); ++rack)
        hardware_.racks[rack].leave(controller_.rack(rack).safe_output());
    const bool written = hardware_.points.stop(service::now() + Seconds{5});
    if (!written) log::error("stopped, but some device may not have its safe output");
    return written;
}

} // namespace precool::controller

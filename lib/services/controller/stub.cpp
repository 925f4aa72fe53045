#include "services/controller/stub.hpp"

#include "core/locate.hpp"
#include "io/http/json.hpp"
#include "io/process/log.hpp"
#include "io/process/service.hpp"
#include "services/controller/api_server.hpp"
#include "services/controller/journal.hpp"
#include "services/controller/simulated_site.hpp"
#include "services/controller/store.hpp"
#include "sim/seconds_csv.hpp"

#include <cmath>
#include <fstream>
#include <mutex>

namespace precool::controller {
namespace {

/// Serves the real API, behind whatever has been ordered to go wrong with it.
class FaultyApi {
  public:
    void handle(const http::Request& request, const http::Respond& respond, Caller caller, SimulatedSite& site) {
        const std::vector<std::string>& path = request.path;
        if (!path.empty() && path[0] == "stub") {
            if (request.method == "PUT" && path.size() == 2 && path[1] == "faults")
                set_fault(request.body);
            else if (request.method == "PUT" && path.size() == 3 && path[1] == "racks")
                site.order(path[2], request.body);
            else
                throw http::Problem{404, "the stub takes PUT /stub/faults and PUT /stub/racks/{rack}"};
            respond({.status = 204});
        } else if (fault_ == "hang") {
            // Callers give up long before this many have gathered.
            constexpr std::size_t most_hung = 128;
            if (hung_.size() == most_hung) hung_.erase(hung_.begin());
            hung_.push_back(respond);
        } else if (fault_ == "500") {
            respond(http::problem_response(500, "a fault was ordered"));
        } else if (fault_ == "garbage") {
            respond({.content_type = "application/json", .body = "{\"ready_in_s\": \xff\x01<html>"});
        } else {
            respond(answer(request, caller, site.controller(), site.now()));
        }
    }

  private:
    void set_fault(const std::string& body) {
        const http::Json order = http::parse_json(body);
        const http::Json fault = order.is_object() ? order.value("http", http::Json{}) : http::Json{};
        if (fault != "none" && fault != "hang" && fault != "500" && fault != "garbage")
            throw http::Problem{400, R"(http: must be "none", "hang", "500" or "garbage")"};
        fault_ = fault.get<std::string>();
        hung_.clear();
        log::info("ordered HTTP fault: {}", fault_);
    }

    std::string fault_{"none"};
    std::vector<http::Respond> hung_;
};

std::ofstream open_csv(const std::string& path) {
    if (path.empty()) return {};
    std::ofstream csv{path, std::ios::app | std::ios::ate};
    if (!csv) throw std::system_error{errno, std::generic_category(), fmt::format("cannot write {}", path)};
    if (csv.tellp() <= 0) csv << sim::seconds_header << '\n';
    return csv;
}

/// The simulated racks stay as they are.
void reload(ApiServer& server, const std::filesystem::path& file) {
    try {
        server.reconfigure(read_service_config(config::Table::load(file)));
        log::info("reloaded the address, certificate and tokens of {}", file.native());
    } catch (const std::exception& error) {
        log::error("not reloaded, so the old settings stay: {}", error.what());
    }
}

} // namespace

int run_stub(const StubOptions& options) {
    if (std::isnan(options.speed) || options.speed < 0.01 || options.speed > 10'000)
        throw std::runtime_error{"--speed must be from 0.01 to 10000"};
    service::begin();
    const auto root = config::Table::load(locate(options.config, "controller.toml"));
    const ServiceConfig config = read_service_config(root);
    SimulatedSite site{root};
    root.refuse_unknown_keys();

    // A simulated rack's calibration must never pass for the real one's.
    Store store{config.state_dir / "stub", site.controller(), site.now()};
    std::ofstream csv = open_csv(options.csv);
    Journal journal;
    FaultyApi api;
    std::mutex mutex;
    ApiServer server{config, [&](const http::Request& request, Caller caller, const http::Respond& respond) {
                         const std::scoped_lock lock{mutex};
                         api.handle(request, respond, caller, site);
                     }};
    service::notify_ready();

    bool ending = false;
    for (Instant next = service::now(); !ending;) {
        const service::Signal signal = service::wait_until(next);
        if (signal == service::Signal::reload) reload(server, root.file());
        ending = service::ends(signal);
        // A late second is made up, but a stub that was frozen does not then race.
        next = std::max(next, service::now() - Seconds{2}) + Seconds{1 / options.speed};
        std::unique_lock lock{mutex};
        if (csv.is_open()) site.write_rows(csv);
        site.advance();
        journal.note(site.controller());
        const auto files = store.due(site.controller(), site.now(), ending);
        lock.unlock();
        store.write(files);
    }
    return 0;
}

} // namespace precool::controller

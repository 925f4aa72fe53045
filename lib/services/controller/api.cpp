#include "services/controller/api.hpp"

#include "adapters/json/controller_side.hpp"
#include "cooling/serving.hpp"
#include "core/text.hpp"
#include "io/process/log.hpp"
#include "services/controller/metrics.hpp"

namespace precool::controller {
namespace {

using http::Json;
using http::Problem;
using http::Response;

constexpr std::size_t most_requests_per_rack = 1024;
constexpr std::size_t most_nodes_per_rack = 16'384;

/// A call carries what it acts on.
struct Call {
    const http::Request& request;
    Caller caller;
    cooling::Controller& controller;
    Instant now;
};

Response wrong_method(const Call& call, const std::string& allowed) {
    Response response =
        http::problem_response(405, fmt::format("{} is not allowed here; use {}", call.request.method, allowed));
    response.headers["allow"] = allowed;
    return response;
}

Json status_of(const Call& call) {
    Json racks = Json::array();
    for (const cooling::RackIndex address : call.controller.addresses())
        racks.push_back(describe_rack(call.controller, address, call.now));
    Json loops = Json::array();
    for (std::size_t loop = 0; loop < call.controller.loop_count(); ++loop)
        loops.push_back(describe_loop(call.controller.loop_status(loop)));
    return {{"racks", std::move(racks)}, {"loops", std::move(loops)}};
}

/// Gives the request in the call's body, if there is room for it beside the live ones.
cooling::Request admitted_request(const Call& call, const cooling::Requests& live) {
    cooling::Request request = read_request(http::parse_json(call.request.body));
    if (!live.contains(request.id) && live.size() >= most_requests_per_rack)
        throw Problem{429, fmt::format("the rack already has {} live requests; withdraw some", live.size())};
    if (live.nodes_besides(request.id) + request.nodes.size() > most_nodes_per_rack)
        throw Problem{429,
                      fmt::format("the rack's requests may name {} servers in all; withdraw some, or send only rack_w",
                                  most_nodes_per_rack)};
    return request;
}

Response override_output(const Call& call, cooling::Cooler& target) {
    const std::string& method = call.request.method;
    if (method != "PUT" && method != "DELETE") return wrong_method(call, "PUT, DELETE");
    if (call.caller != Caller::admin)
        throw Problem{403,
                      "an override can take cooling away, so it needs the token in the controller's admin_token_file"};
    if (method == "DELETE") {
        if (target.override()) log::info("{}: override cleared", target.name());
        target.stop_override();
        return {.status = 204};
    }
    const cooling::Override order = read_override(http::parse_json(call.request.body), call.now);
    if (call.controller.mode() != cooling::Mode::control)
        throw Problem{409, "only a controller in control mode may move anything"};
    if (const auto refusal = target.start_override(order)) throw Problem{409, *refusal};
    log::info("{}: overridden to {:g} % for {:.0f} s", target.name(), 100 * target.override()->opening,
              (order.until - call.now).count());
    return http::json_response(describe_override(target.override(), call.now));
}

Response announce(const Call& call, cooling::RackIndex address) {
    const cooling::Cooler& rack = call.controller.cooler(address);
    const cooling::Requests& live = rack.requests(address.member);
    cooling::Request request = admitted_request(call, live);
    const std::string id = request.id;
    const bool is_new = !live.contains(id);

    const Seconds start_in = request.start_in;
    const cooling::Answer answer = serve_request(call.controller, address, std::move(request), call.now);
    const Watts load = rack.load_with(address.member, live.load_by_start_of(id));
    if (is_new)
        log::info("{}: request {}: {:.0f} W in {:.0f} s; target {:.1f} l/min, ready in {:.0f} s{}",
                  call.request.path[2], id, load.value, start_in.count(), answer.target_flow.value,
                  answer.ready_in.count(), answer.fits ? "" : "; beyond capacity");
    return http::json_response(describe_answer(answer));
}

Response withdraw(const Call& call, cooling::RackIndex address, const std::string& id) {
    if (call.controller.cooler(address).requests(address.member).contains(id))
        log::info("{}: request {} withdrawn", call.request.path[2], id);
    call.controller.withdraw(address, id, call.now);
    return {.status = 204};
}

Response describe(const Call& call, cooling::RackIndex address) {
    return http::json_response(describe_rack(call.controller, address, call.now));
}

/// Answers the calls that a scheduler makes about one rack.
Response route(const Call& call, cooling::RackIndex target) {
    const std::vector<std::string>& path = call.request.path;
    const std::string& method = call.request.method;
    if (path.size() == 3) return method == "GET" ? describe(call, target) : wrong_method(call, "GET");
    if (path[3] != "precool" || path.size() > 5) throw Problem{404, "no such path; try /v1/racks/{rack}/precool"};
    if (path.size() == 4) return method == "POST" ? announce(call, target) : wrong_method(call, "POST");
    return method == "DELETE" ? withdraw(call, target, path[4]) : wrong_method(call, "DELETE");
}

Response calibration(const Call& call, cooling::RackIndex address) {
    if (call.controller.unit_at(address) == nullptr) throw Problem{409, "a workstation needs no calibration"};
    cooling::Unit& rack = call.controller.rack(address.rack);
    const std::string& method = call.request.method;
    if (method != "GET" && method != "POST" && method != "DELETE") return wrong_method(call, "GET, POST, DELETE");
    if (method != "GET" && call.caller != Caller::admin)
        throw Problem{403, "calibration moves the valve, so it needs the token in the controller's admin_token_file"};
    if (method == "DELETE") rack.stop_calibration("it was cancelled");
    if (method == "POST")
        if (const auto refusal = rack.start_calibration(call.now)) throw Problem{409, *refusal};
    return http::json_response(describe_calibration(rack, call.now), method == "POST" ? 202 : 200);
}

/// A cooler that serves several racks is calibrated and overridden under its own name or any of theirs.
cooling::RackIndex address_of(const Call& call, bool or_cooler) {
    const std::string& name = call.request.path[2];
    if (const auto address = call.controller.find(name)) return *address;
    for (std::size_t rack = 0; or_cooler && rack < call.controller.rack_count(); ++rack)
        if (call.controller.rack(rack).settings().name == name) return {.rack = rack};
    throw Problem{404, fmt::format("unknown rack {:.200}; GET /v1/racks lists this controller's", name)};
}

bool is_passive(const http::Request& request) {
    const auto given = request.query.find("passive");
    const std::string word = given == request.query.end() ? "false" : lower(given->second);
    if (word != "true" && word != "false") throw Problem{400, "passive: give true or false"};
    return word == "true";
}

} // namespace

Response answer(const http::Request& request, Caller caller, cooling::Controller& controller, Instant now) {
    const Call call{.request = request, .caller = caller, .controller = controller, .now = now};
    const std::vector<std::string>& path = request.path;
    const std::string& method = request.method;
    if (path.size() == 1 && path[0] == "metrics")
        return method == "GET" ? metrics_response(status_of(call)) : wrong_method(call, "GET");
    if (path.size() < 2 || path[0] != "v1" || path[1] != "racks") throw Problem{404, "no such path; try /v1/racks"};
    // A daemon that only watches announces no job, so its polls must not take the standing flow away.
    if (!is_passive(request) && caller == Caller::scheduler) controller.heard_from_scheduler(now);
    if (path.size() == 2) return method == "GET" ? http::json_response(status_of(call)) : wrong_method(call, "GET");
    const std::string_view action = path.size() == 4 ? std::string_view{path[3]} : "";
    if (action == "calibration") return calibration(call, address_of(call, true));
    if (action == "override") return override_output(call, controller.cooler(address_of(call, true)));
    return route(call, address_of(call, false));
}

} // namespace precool::controller

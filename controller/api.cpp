#include "api.hpp"

#include "adapters/http/token.hpp"
#include "adapters/process/log.hpp"
#include "messages.hpp"

namespace precool::controller {
namespace {

using http::Json;
using http::Problem;
using http::Response;

constexpr std::size_t most_requests_per_rack = 1024;
constexpr std::size_t most_nodes_per_rack = 16'384;

/// One call, with what it acts on.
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

Response list_racks(const Call& call) {
    Json racks = Json::array();
    for (const cooling::Address address : call.controller.addresses())
        racks.push_back(describe_rack(call.controller, address, call.now));
    Json loops = Json::array();
    for (std::size_t loop = 0; loop < call.controller.loop_count(); ++loop)
        loops.push_back(describe_loop(call.controller.loop_status(loop)));
    return http::json_response({{"racks", std::move(racks)}, {"loops", std::move(loops)}});
}

Response announce(const Call& call, cooling::Address address) {
    cooling::Request request = read_request(http::parse_json(call.request.body));
    const cooling::Rack& rack = call.controller.rack(address.rack);
    const cooling::Requests& live = rack.requests(address.member);
    const std::string id = request.id;
    const bool is_new = !live.contains(id);
    if (is_new && live.size() >= most_requests_per_rack)
        throw Problem{429, fmt::format("the rack already has {} live requests; withdraw some", live.size())};

    if (live.nodes_besides(id) + request.nodes.size() > most_nodes_per_rack)
        throw Problem{429,
                      fmt::format("the rack's requests may name {} servers in all; withdraw some, or send only rack_w",
                                  most_nodes_per_rack)};

    const Seconds start_in = request.start_in;
    const cooling::Answer answer = call.controller.request(address, std::move(request), call.now);
    const Watts load = rack.load_with(address.member, live.load_by_start_of(id));
    if (is_new)
        log::info("{}: request {}: {:.0f} W in {:.0f} s; target {:.1f} l/min, ready in {:.0f} s{}",
                  call.request.path[2], id, load.value, start_in.count(), answer.target_flow.value,
                  answer.ready_in.count(), answer.fits ? "" : "; beyond capacity");
    return http::json_response(describe_answer(answer, rack.standby_flow(load), rack.steady_flow()));
}

Response withdraw(const Call& call, cooling::Address address, const std::string& id) {
    if (call.controller.rack(address.rack).requests(address.member).contains(id))
        log::info("{}: request {} withdrawn", call.request.path[2], id);
    call.controller.withdraw(address, id, call.now);
    return {.status = 204};
}

Response calibration(const Call& call, cooling::Rack& rack) {
    const std::string& method = call.request.method;
    if (method != "GET" && method != "POST" && method != "DELETE") return wrong_method(call, "GET, POST, DELETE");
    if (method != "GET" && call.caller != Caller::admin)
        throw Problem{403, "calibration moves the valve, so it needs the token in the controller's admin_token_file"};
    if (method == "DELETE") rack.stop_calibration("it was cancelled");
    if (method == "POST")
        if (const auto refusal = rack.start_calibration(call.now)) throw Problem{409, *refusal};
    return http::json_response(describe_calibration(rack, call.now), method == "POST" ? 202 : 200);
}

/// A cooler that serves several racks is calibrated under its own name or any of theirs.
cooling::Address address_of(const Call& call, bool or_cooler) {
    const std::string& name = call.request.path[2];
    if (const auto address = call.controller.find(name)) return *address;
    for (std::size_t rack = 0; or_cooler && rack < call.controller.rack_count(); ++rack)
        if (call.controller.rack(rack).settings().name == name) return {.rack = rack};
    throw Problem{404, fmt::format("unknown rack {:.200}; GET /v1/racks lists this controller's", name)};
}

} // namespace

Caller authenticate(const http::Request& request, const Credentials& credentials) {
    if (http::bears_token(request, credentials.admin)) return Caller::admin;
    if (credentials.scheduler.empty() || http::bears_token(request, credentials.scheduler)) return Caller::scheduler;
    throw Problem{401, "send the controller's token as Authorization: Bearer TOKEN"};
}

Response answer(const http::Request& request, Caller caller, cooling::Controller& controller, Instant now) {
    const Call call{.request = request, .caller = caller, .controller = controller, .now = now};
    const std::vector<std::string>& path = request.path;
    const std::string& method = request.method;
    if (path.size() < 2 || path[0] != "v1" || path[1] != "racks") throw Problem{404, "no such path; try /v1/racks"};
    if (caller == Caller::scheduler) controller.heard_from_scheduler(now);
    if (path.size() == 2) return method == "GET" ? list_racks(call) : wrong_method(call, "GET");
    if (path.size() == 4 && path[3] == "calibration")
        return calibration(call, controller.rack(address_of(call, true).rack));

    const cooling::Address address = address_of(call, false);
    if (path.size() == 3)
        return method == "GET" ? http::json_response(describe_rack(controller, address, now))
                               : wrong_method(call, "GET");
    if (path[3] != "precool" || path.size() > 5) throw Problem{404, "no such path; try /v1/racks/{rack}/precool"};
    if (path.size() == 4) return method == "POST" ? announce(call, address) : wrong_method(call, "POST");
    return method == "DELETE" ? withdraw(call, address, path[4]) : wrong_method(call, "DELETE");
}

} // namespace precool::controller

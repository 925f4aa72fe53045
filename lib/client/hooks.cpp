#include "client/hook_size.hpp"
#include "client/settings.hpp"
#include "core/text.hpp"
#include "protocol/hook.hpp"

#include <nlohmann/json.hpp>

#include <thread>

namespace precool::client {
namespace {

using Json = nlohmann::json;

constexpr Seconds answer_within{4}; // The daemon answers a waiting hook every 2 s.
constexpr Seconds retry_after{0.5};

Instant now() { return std::chrono::steady_clock::now(); }

std::string_view text_of(const char* text) { return text != nullptr ? text : ""; }

std::string payload(const precool_hook& hook, const char* call, bool is_first) {
    Json json{{"call", call}, {"job", hook.job_id}, {"first", is_first}, {"version", PRECOOL_VERSION}};
    if (const auto count = parse_number(text_of(hook.restart_count)); count >= 0 && count < 1e9)
        json["restart"] = static_cast<std::uint32_t>(*count);
    if (const auto watts = parse_number(text_of(hook.watts_hint)); watts > 0) json["hint_w"] = *watts;
    if (hook.node != nullptr) json["node"] = hook.node;
    return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

/// When the hook must have returned, lest Slurm count it as failed.
Instant slurm_deadline(const precool_hook& hook, const Settings& settings, Instant began) {
    const auto allowed = settings.slurm.hook_may_take(hook.node != nullptr);
    if (!allowed) return Instant::max();
    return began + *allowed - Seconds{hook.spent_s};
}

std::string ask(const precool_hook& hook, Settings& settings, const char* what, bool is_first, Instant deadline) {
    const Seconds each = (deadline - now()) / static_cast<double>(settings.daemons.addresses.size());
    return call(settings.daemons, payload(hook, what, is_first), std::min(answer_within, each));
}

void tell(const precool_hook& hook, const char* what) {
    Settings settings = find_settings(text_of(hook.config), text_of(hook.daemons));
    ask(hook, settings, what, true, slurm_deadline(hook, settings, now()));
}

void hold(const precool_hook& hook) {
    const Instant began = now();
    Settings settings = find_settings(text_of(hook.config), text_of(hook.daemons));
    const Instant slurm_limit = slurm_deadline(hook, settings, began);
    const auto bound = [&](Seconds max_hold) {
        return began + std::clamp(max_hold, Seconds{0}, protocol::longest_hold) + protocol::hold_margin;
    };
    Instant deadline = std::min(slurm_limit, bound(settings.max_hold.value_or(protocol::longest_hold)));
    Instant ready_at = began;
    for (bool is_first = true; now() < deadline; is_first = false) {
        const Instant asked_at = now();
        try {
            const Json reply = Json::parse(ask(hook, settings, "admit", is_first, deadline), nullptr, false);
            const std::string action = reply.is_object() ? reply.value("action", "") : "";
            if (action == "go") return;
            if (action != "wait") throw std::runtime_error{"the daemon's reply makes no sense"};
            ready_at = now() + Seconds{reply.value("ready_in_s", 0.0)};
            deadline = std::min(deadline, bound(Seconds{reply.value("max_hold_s", 0.0)}));
        } catch (const std::exception&) {
            // If the daemon goes away during a hold, the valve is still moving: see that out.
            if (now() >= ready_at) throw;
        }
        if (!is_first) std::this_thread::sleep_until(std::min(asked_at + retry_after, deadline));
    }
    throw std::runtime_error{deadline == slurm_limit
                                 ? "a longer hold would pass a timeout of Slurm's; precool check says which"
                                 : "the daemon did not end the hold within max_hold_s"};
}

int guarded(const precool_hook* given, void (*body)(const precool_hook&)) noexcept {
    const auto hook = copy_hook(given);
    if (!hook) return -1;
    try {
        body(*hook);
        return 0;
    } catch (const std::exception& error) {
        const std::string line =
            "job " + std::to_string(hook->job_id) + " goes on without precool: " + printable(error.what());
        if (hook->log != nullptr) hook->log(line.c_str());
        return -1;
    }
}

} // namespace
} // namespace precool::client

using precool::client::guarded;

int precool_announce(const precool_hook* hook) {
    return guarded(hook, [](const precool_hook& given) { precool::client::tell(given, "announce"); });
}

int precool_admit(const precool_hook* hook) { return guarded(hook, precool::client::hold); }

int precool_end(const precool_hook* hook) {
    return guarded(hook, [](const precool_hook& given) { precool::client::tell(given, "end"); });
}

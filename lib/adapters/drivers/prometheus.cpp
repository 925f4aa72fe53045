#include "io/http/prometheus.hpp"
#include "adapters/drivers/connection.hpp"
#include "core/text.hpp"
#include "io/toml/hosts.hpp"

#include <fmt/core.h>

#include <future>

namespace precool::drivers {
namespace {

struct PrometheusAccess {
    std::string url;
    std::string ca_file;
    std::string token;
    Seconds timeout{};

    bool operator==(const PrometheusAccess&) const = default;
};

class Server : public Link {
  public:
    explicit Server(PrometheusAccess access) : access_{std::move(access)} {}

    void begin(bool /*last*/) override { down_.reset(); }
    void close() override { client_.reset(); }

    /// Throws unless there is a number.
    prometheus::Answer ask(const std::string& query) {
        if (down_) throw DeviceError{*down_};
        if (!client_) client_.emplace();
        const auto promise = std::make_shared<std::promise<prometheus::Answer>>();
        prometheus::ask(
            *client_,
            {.url = access_.url, .token = access_.token, .ca_file = access_.ca_file, .timeout = access_.timeout}, query,
            [promise](prometheus::Answer answer) { promise->set_value(std::move(answer)); });
        prometheus::Answer answer = promise->get_future().get();

        using Outcome = prometheus::Answer::Kind;
        if (answer.ok()) return answer;
        if (answer.kind == Outcome::unreachable || answer.kind == Outcome::timeout) {
            down_ = {.fault = answer.kind == Outcome::timeout ? Fault::timeout : Fault::unreachable,
                     .detail = fmt::format("{}: {}", access_.url, answer.problem)};
            throw DeviceError{*down_};
        }
        throw DeviceError{answer.kind == Outcome::refused   ? Fault::error_reply
                          : answer.kind == Outcome::no_data ? Fault::no_reading
                                                            : Fault::garbage,
                          fmt::format("{} {}: {}", access_.url, query, answer.problem)};
    }

    [[nodiscard]] const PrometheusAccess& access() const { return access_; }

  private:
    PrometheusAccess access_;
    std::optional<http::Client> client_;
    std::optional<Failure> down_; ///< This says why a call went unanswered in this exchange.
};

class Query : public Channel {
  public:
    Query(Server& server, std::string query) : server_{&server}, query_{std::move(query)} {}

    Raw read() override {
        const prometheus::Answer answer = server_->ask(query_);
        return {.number = answer.value, .age = answer.age, .series = answer.series};
    }

  private:
    Server* server_;
    std::string query_;
};

} // namespace

Binding bind_prometheus(const Description& description) {
    const Keys& device = description.device;
    if (description.output) device.fail("driver", "Prometheus can only be read; use another driver for an output");
    const PrometheusAccess access{.url = device.text("url"),
                                  .ca_file = description.authority(),
                                  .token = device.has("token_file") ? description.secret("token_file") : "",
                                  .timeout = description.timeout(1.5)};
    const bool plain = access.url.starts_with("http://");
    if ((!plain && !access.url.starts_with("https://")) || access.url.find_first_of("@?# ") != std::string::npos)
        device.fail("url", R"(give the server's base URL, with no password, such as "http://127.0.0.1:9090")");
    config::check_url(device.of("url"), "url");
    if (!device.flag("allow_plain_http", false) && plain && !access.token.empty())
        device.fail("url", "plain HTTP shows the token to the network; use https://, or add allow_plain_http = true");
    const std::string query = description.point.text("query");
    if (trim(query).empty()) description.point.fail("query", "empty; give PromQL that yields one number");

    const auto server = description.agreed_link<Server>("prometheus " + access.url, access, "url");
    return {.link = server,
            .channel = std::make_unique<Query>(*server, query),
            .address = access.url + " " + query,
            .timeout = access.timeout,
            .max_age = Seconds{150}}; // Prometheus scrapes once a minute unless told otherwise.
}

} // namespace precool::drivers

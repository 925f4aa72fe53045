#include "service_config.hpp"

#include "adapters/http/token.hpp"

#include <algorithm>

namespace precool::controller {

http::Address read_listen(const config::Table& root) {
    const auto address = http::Address::parse(root.text("listen", "127.0.0.1:6831"));
    if (!address) root.fail("listen", "is not an address; write HOST:PORT, such as \"127.0.0.1:6831\"");
    return *address;
}

ServiceConfig read_service_config(const config::Table& root) {
    ServiceConfig config{.listen = read_listen(root),
                         .state_dir = root.path("state_dir", "/var/lib/precool-controller"),
                         .cycle = Seconds{root.number("cycle_s", {0.05, 5}, 1)}};
    Credentials& credentials = config.credentials;
    if (root.has("token_file"))
        credentials.scheduler = http::read_tokens(root, "token_file");
    else if (!config.listen.is_loopback())
        root.fail("listen", "is beyond loopback, where anyone could move the valves; set token_file");
    if (root.has("admin_token_file")) credentials.admin = http::read_tokens(root, "admin_token_file");
    if (std::ranges::find_first_of(credentials.admin, credentials.scheduler) != credentials.admin.end())
        root.fail("admin_token_file", "holds the scheduler's token; give it a token of its own");
    return config;
}

} // namespace precool::controller

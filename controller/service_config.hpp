#pragma once

#include "adapters/config/table.hpp"
#include "adapters/http/address.hpp"
#include "core/units.hpp"

namespace precool::controller {

/// Who may call. With no token at all, anyone on this machine may do what the scheduler does.
struct Credentials {
    std::vector<std::string> scheduler;
    std::vector<std::string> admin; ///< May also calibrate.
};

/// The keys of controller.toml that concern the program and not the cooling.
struct ServiceConfig {
    http::Address listen;
    Credentials credentials;
    std::filesystem::path state_dir;
    Seconds cycle{1};
};

/// Throws config::Error.
ServiceConfig read_service_config(const config::Table& root);
http::Address read_listen(const config::Table& root);

} // namespace precool::controller

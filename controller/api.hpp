#pragma once

#include "adapters/http/message.hpp"
#include "cooling/controller.hpp"
#include "service_config.hpp"

namespace precool::controller {

enum class Caller { scheduler, admin };

/// Throws a Problem (401) for anyone else.
Caller authenticate(const http::Request& request, const Credentials& credentials);

/// Answers one call under /v1. A refused call throws a Problem and changes nothing.
http::Response answer(const http::Request& request, Caller caller, cooling::Controller& controller, Instant now);

} // namespace precool::controller

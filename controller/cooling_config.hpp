#pragma once

#include "adapters/config/table.hpp"
#include "cooling/settings.hpp"

namespace precool::controller {

/// The keys that decide cooling, which controller.toml and a scenario share: `mode`, `[[rack]]`, `[[loop]]`
/// and `[[workstation]]`. Throws config::Error.
cooling::Settings read_cooling_settings(const config::Table& root);
cooling::Mode read_mode(const config::Table& root);

std::string_view name_of(cooling::Mode mode);
std::string_view name_of(cooling::Kind kind);

} // namespace precool::controller

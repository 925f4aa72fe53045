#pragma once

#include "io/http/json.hpp"

#include <filesystem>
#include <functional>
#include <string>

namespace precool::drivers {

/// Hands over the body of a file of that version, if there is one. A file that cannot be read, or that `take` throws
/// for, is set aside, and the result then says why and where.
std::string load_state(const std::filesystem::path& file, int version,
                       const std::function<void(const http::Json&)>& take);

} // namespace precool::drivers

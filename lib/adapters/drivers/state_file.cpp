#include "adapters/drivers/state_file.hpp"

#include "io/process/files.hpp"

#include <fmt/core.h>

namespace precool::drivers {

std::string load_state(const std::filesystem::path& file, int version,
                       const std::function<void(const http::Json&)>& take) {
    if (std::error_code hidden; file.empty() || !std::filesystem::exists(file, hidden)) return {};
    try {
        const http::Json body = http::parse_json(read_file(file));
        if (body.at("version") != version) throw std::runtime_error{"a later release of precool wrote it"};
        take(body);
        return {};
    } catch (const std::exception& error) {
        return fmt::format("{}: {}; set aside as {}", file.native(), error.what(), set_aside(file));
    }
}

} // namespace precool::drivers

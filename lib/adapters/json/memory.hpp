#pragma once

#include "scheduling/memory.hpp"

#include <string_view>

/// This is the format of memory.json. The reader throws std::runtime_error, with the cause.
namespace precool::json {

std::string memory_text(const scheduling::Memory& memory);
scheduling::Memory read_memory(std::string_view text);

} // namespace precool::json

#pragma once

#include "protocol/controller.hpp"

#include <string_view>

/// This is the JSON that the daemon sends to controllers and reads from them. Each reader throws
/// std::runtime_error, with the cause, for text that makes no sense as a whole.
namespace precool::json {

std::string request_text(const protocol::Request& request);
protocol::Answer read_answer(std::string_view text);

/// A rack or a loop with no sensible capacity is only named, as nonsense. Long lists are cut short.
protocol::Reports read_reports(std::string_view text);

} // namespace precool::json

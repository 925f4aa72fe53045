#pragma once

#include <string>
#include <vector>

/// The files that commands write for the user, who may also name a pipe or a device.
namespace precool::cli {

/// Throws if writing to one of the outputs would destroy one of the inputs.
void spare_inputs(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs);

void write_output(const std::string& path, const std::string& text);

} // namespace precool::cli

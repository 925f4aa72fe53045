#include "output_files.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <fstream>

namespace precool::cli {

void spare_inputs(const std::vector<std::string>& inputs, const std::vector<std::string>& outputs) {
    for (const std::string& output : outputs)
        for (const std::string& input : inputs)
            if (std::error_code missing; std::filesystem::equivalent(input, output, missing))
                throw std::runtime_error{fmt::format("{} is also an input; write to another file", output)};
}

void write_output(const std::string& path, const std::string& text) {
    std::ofstream file{path};
    file << text << std::flush;
    if (!file) throw std::system_error{errno, std::generic_category(), fmt::format("cannot write {}", path)};
}

} // namespace precool::cli

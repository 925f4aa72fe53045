#pragma once

// The plugin is loaded into every sbatch and srun, under the user's own LD_LIBRARY_PATH. So it links only libc: no
// exceptions, and nothing of the C++ library but what its headers define.

#include <cstdint>
#include <cstring>

#pragma GCC visibility push(default)
extern "C" { // spank.h declares the hooks outside its own extern "C" block.
#include <slurm/spank.h>
}
#pragma GCC visibility pop

namespace precool::plugin {

/// The value of `name=` among the words of the plugin's line in plugstack.conf, or null.
inline const char* argument(int argc, char** argv, const char* name) {
    const std::size_t length = std::strlen(name);
    for (int i = 0; i < argc; ++i)
        if (std::strncmp(argv[i], name, length) == 0 && argv[i][length] == '=') return argv[i] + length + 1;
    return nullptr;
}

} // namespace precool::plugin

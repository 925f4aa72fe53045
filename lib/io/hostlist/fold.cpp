#include "io/hostlist/fold.hpp"

#include "core/owned.hpp"

#include <slurm/slurm.h>

namespace precool {
namespace {

// hostlist_t is the pointer up to 23.02 and the struct from 23.11.
using HostList = Owned<std::remove_pointer_t<decltype(slurm_hostlist_create(""))>, slurm_hostlist_destroy>;

} // namespace

std::string fold_hosts(const std::vector<std::string>& names) {
    const HostList hosts{slurm_hostlist_create("")};
    std::size_t room = 1;
    for (const auto& name : names) {
        slurm_hostlist_push_host(hosts.get(), name.c_str());
        room += name.size() + 3;
    }
    slurm_hostlist_uniq(hosts.get());
    std::string text(room, '\0');
    slurm_hostlist_ranged_string(hosts.get(), text.size(), text.data());
    text.resize(text.find('\0'));
    return text;
}

} // namespace precool

#include "services/agent/gpu_order.hpp"

#include "core/text.hpp"
#include "io/hostlist/expand.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace precool::agent {
namespace {

namespace fs = std::filesystem;
using gpus::Device;

struct Listed {
    std::string type;
    fs::path file;
};

/// What gres.conf says of one node's GPUs.
struct GresConf {
    std::string autodetect;
    std::vector<Listed> gpus;
};

std::vector<std::string> expand(const std::string& list) {
    return expand_hosts(list).value_or(std::vector<std::string>{});
}

GresConf read_gres_conf(const client::SlurmConf& slurm, const std::string& node) {
    GresConf conf;
    std::optional<std::string> own_autodetect;
    for (auto& line : slurm.lines_beside("gres.conf")) {
        const bool names_nodes = line.contains("nodename");
        if (names_nodes && std::ranges::count(expand(line["nodename"]), node) == 0) continue;
        if (line.contains("autodetect") && names_nodes) own_autodetect = lower(line["autodetect"]);
        if (line.contains("autodetect") && !names_nodes) conf.autodetect = lower(line["autodetect"]);
        if (lower(line["name"]) != "gpu") continue;
        const std::string type = lower(line["type"]);
        for (const auto& file : expand(line["file"] + line["files"])) conf.gpus.push_back({type, file});
        // A MIG slice has its board's file and two capability files. An AMD GPU may have a card and a render node.
        const auto files = expand(line["multiplefiles"]);
        const auto render =
            std::ranges::find_if(files, [](const auto& file) { return file.find("renderD") != std::string::npos; });
        const auto board =
            std::ranges::find_if(files, [](const auto& file) { return file.find("-cap") == std::string::npos; });
        if (board != files.end()) conf.gpus.push_back({type, render != files.end() ? *render : *board});
    }
    conf.autodetect = own_autodetect.value_or(conf.autodetect);
    return conf;
}

/// A link, such as one in /dev/dri/by-path, is followed if it leads to a GPU's own file.
std::optional<unsigned> minor_of(const fs::path& file) {
    std::error_code absent;
    std::string name = fs::weakly_canonical(file, absent).filename();
    if (!name.starts_with("nvidia") && !name.starts_with("renderD") && !name.starts_with("card"))
        name = file.filename();
    const auto number = parse_number(name.substr(name.find_last_not_of("0123456789") + 1));
    if (!number) return std::nullopt;
    // A card's own number says nothing of its render node's, but sysfs has the two side by side.
    for (const auto& entry : fs::directory_iterator{"/sys/class/drm/" + name + "/device/drm", absent})
        if (const std::string other = entry.path().filename(); name.starts_with("card") && other.starts_with("renderD"))
            return minor_of(other);
    return static_cast<unsigned>(*number);
}

unsigned device_behind(const fs::path& file, const std::vector<Device>& devices) {
    const auto minor = minor_of(file);
    const auto found = std::ranges::find_if(devices, [&](const Device& device) {
        return minor && device.minor && *minor >= *device.minor &&
               *minor < *device.minor + (device.parts_have_minors ? device.parts : 1);
    });
    if (found != devices.end()) return static_cast<unsigned>(found - devices.begin());
    throw std::runtime_error{fmt::format("gres.conf names {}, which is none of the driver's GPUs", file.string())};
}

} // namespace

std::vector<unsigned> slurm_order(const std::vector<Device>& devices, const client::SlurmConf& slurm,
                                  const std::string& node, const std::vector<std::string>& types) {
    GresConf conf = read_gres_conf(slurm, node);
    const bool detects = !conf.autodetect.empty() && conf.autodetect != "off";
    // Without AutoDetect, slurmd takes the lines type by type, in the order of the node's Gres in slurm.conf.
    if (!detects)
        std::ranges::stable_sort(conf.gpus, {}, [&](const Listed& gpu) { return std::ranges::find(types, gpu.type); });

    std::vector<unsigned> order;
    const bool has_minors = std::ranges::any_of(devices, [](const Device& device) { return device.minor.has_value(); });
    if (has_minors && !conf.gpus.empty() && (!detects || types.empty() || conf.gpus.size() == types.size())) {
        for (const Listed& gpu : conf.gpus) order.push_back(device_behind(gpu.file, devices));
        if (detects) std::ranges::sort(order);
    } else {
        for (unsigned index = 0; index < devices.size(); ++index)
            order.insert(order.end(), devices[index].parts, index);
    }
    // AutoDetect=nvidia sorts by device file. The vendors' libraries, and so nvml and rsmi, go by PCI address.
    if (conf.autodetect == "nvidia" || (!detects && conf.gpus.empty()))
        std::ranges::stable_sort(order, {}, [&](unsigned index) { return devices[index].minor; });
    if (!types.empty() && order.size() != types.size())
        throw std::runtime_error{fmt::format("the driver and gres.conf give {} GPUs and Slurm has {}, so it is unclear "
                                             "which are a job's; list them with File= in gres.conf",
                                             order.size(), types.size())};
    return order;
}

} // namespace precool::agent

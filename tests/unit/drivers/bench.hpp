#pragma once

#include "adapters/drivers/points.hpp"
#include "catch.hpp"
#include "io/process/service.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

namespace precool::drivers {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

/// A scratch folder, with the points of a configuration that lies in it.
struct Bench {
    explicit Bench(const std::string& toml)
        : folder{make_folder()}, root{config::Table::parse(toml, folder / "a.toml")},
          points{root, {.cycle = 60s, .state_dir = folder}} {}
    Bench(const Bench&) = delete;
    Bench& operator=(const Bench&) = delete;
    ~Bench() {
        points.stop(service::now() + 60s);
        fs::remove_all(folder);
    }

    static fs::path make_folder() {
        std::string name = fs::temp_directory_path() / "precool-XXXXXX";
        return mkdtemp(name.data());
    }
    void put(const std::string& name, const std::string& text) const {
        fs::create_directories((folder / name).parent_path());
        std::ofstream{folder / name} << text;
    }
    std::string get(const std::string& name) const {
        std::ostringstream text;
        text << std::ifstream{folder / name}.rdbuf();
        return text.str();
    }
    void cycle(int times = 1) {
        for (int i = 0; i < times; ++i) {
            points.exchange();
            REQUIRE(points.wait(service::now() + 60s));
        }
    }
    Input input(const std::string& key) { return points.input(root, key, "r1"); }
    Output output(const std::string& key) { return points.output(root, key, "r1"); }

    fs::path folder;
    config::Table root;
    Points points;
};

inline std::optional<double> value_of(const Input& input) { return input.latest(service::now()).value; }

inline std::string fault_of(const Input& input) {
    const auto failure = input.latest(service::now()).failure;
    return failure ? std::string{name_of(failure->fault)} : "none";
}

} // namespace precool::drivers

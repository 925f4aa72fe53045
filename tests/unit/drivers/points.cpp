#include "adapters/drivers/points.hpp"
#include "adapters/drivers/point.hpp"
#include "adapters/process/service.hpp"
#include "catch.hpp"

#include <cstdlib>
#include <fstream>
#include <sstream>

using namespace precool;
using namespace precool::drivers;
using namespace std::chrono_literals;
namespace fs = std::filesystem;

namespace {

/// A scratch folder, with the points of a configuration that lies in it.
struct Bench {
    explicit Bench(const std::string& toml)
        : folder{make_folder()}, root{config::Table::parse(toml, folder / "a.toml")},
          points{root, {.cycle = 60s, .audit_file = folder / "audit"}} {}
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

std::optional<double> value_of(const Input& input) { return input.latest(service::now()).value; }

std::string fault_of(const Input& input) {
    const auto failure = input.latest(service::now()).failure;
    return failure ? std::string{name_of(failure->fault)} : "none";
}

} // namespace

TEST_CASE("A file is read each cycle and scaled; one bad reading is bridged, two are a fault") {
    Bench bench{"t = { driver = 'file', path = 't', scale = 0.5, offset = 1 }"};
    const Input input = bench.input("t");
    CHECK(fault_of(input) == "timeout");
    bench.cycle();
    CHECK(fault_of(input) == "unreachable");
    bench.put("t", " 48\r\n");
    bench.cycle();
    CHECK(value_of(input) == 25);
    CHECK(input.latest(service::now()).raw == 48);

    const auto [text, fault] = GENERATE(table<std::string, std::string>(
        {{"", "no_reading"}, {"NaN", "no_reading"}, {"24,5", "garbage"}, {std::string(300, '1'), "garbage"}}));
    bench.put("t", text);
    bench.cycle();
    CHECK(value_of(input) == 25);
    bench.cycle();
    CHECK(fault_of(input) == fault);
    CHECK(!value_of(input));
    bench.put("t", "50");
    bench.cycle();
    CHECK(value_of(input) == 26);
}

TEST_CASE("A device that hangs is a fault by the third cycle") {
    Health health;
    const Instant start{};
    health.succeeded(start);
    CHECK(!health.verdict(start + 2s, 1s, 500ms, "a"));
    CHECK(health.verdict(start + 3s, 1s, 500ms, "a")->fault == Fault::timeout);

    // With a longer timeout, only one exchange has failed by then.
    health.failed({.fault = Fault::timeout, .detail = "slow"});
    CHECK(!health.verdict(start + 2s, 1s, 1500ms, "a"));
    CHECK(health.verdict(start + 3s, 1s, 1500ms, "a")->detail == "slow");
}

TEST_CASE("An output is untouched until it has a value, keeps within its limits, and is flushed on stop") {
    Bench bench{"v = { driver = 'file', path = 'v', scale = 0.1, min = 20 }"};
    const Output output = bench.output("v");
    bench.cycle();
    CHECK(!fs::exists(bench.folder / "v"));
    output.write(55.55, "precool");
    bench.cycle(3);
    CHECK(bench.get("v") == "555.5\n");
    output.write(5, "exit");
    CHECK(bench.points.stop(service::now() + 60s));
    CHECK(bench.get("v") == "200\n");

    const std::string audit = bench.get("audit");
    CHECK(std::ranges::count(audit, '\n') == 2);
    CHECK_THAT(audit, ContainsSubstring(R"("raw":200.0,"reason":"exit","result":"ok")"));
}

TEST_CASE("A write that fails is reported") {
    Bench bench{"v = { driver = 'file', path = 'absent/v' }"};
    const Output output = bench.output("v");
    output.write(100);
    bench.cycle();
    CHECK(output.failure(service::now())->fault == Fault::unreachable);
    CHECK(!bench.points.stop(service::now() + 60s));
}

TEST_CASE("The audit log keeps a bounded number of files") {
    const Bench bench{""};
    Audit audit{bench.folder / "log", 10};
    for (int i = 0; i < 9; ++i) audit.record({.rack = "r" + std::to_string(i)});
    CHECK_THAT(bench.get("log.1"), ContainsSubstring("\"r8\""));
    CHECK_THAT(bench.get("log.4"), ContainsSubstring("\"r5\""));
    CHECK(!fs::exists(bench.folder / "log.5"));
}

TEST_CASE("Two outputs cannot fight over one address") {
    Bench bench{"a = { driver = 'file', path = 'v' }\nb = { driver = 'file', path = './v' }"};
    bench.output("a");
    CHECK_THROWS_WITH(bench.output("b"), ContainsSubstring("is also written by the output at"));
}

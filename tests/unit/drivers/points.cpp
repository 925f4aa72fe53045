#include "adapters/drivers/point.hpp"
#include "bench.hpp"

#include <fmt/core.h>

using namespace precool;
using namespace precool::drivers;
using namespace std::chrono_literals;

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
    CHECK(!health.verdict(start + 2s, {.cycle = 1s, .timeout = 500ms}, "a"));
    CHECK(health.verdict(start + 3s, {.cycle = 1s, .timeout = 500ms}, "a")->fault == Fault::timeout);

    // With a longer timeout, only one exchange has failed by then.
    health.failed({.fault = Fault::timeout, .detail = "slow"});
    CHECK(!health.verdict(start + 2s, {.cycle = 1s, .timeout = 1500ms}, "a"));
    CHECK(health.verdict(start + 3s, {.cycle = 1s, .timeout = 1500ms}, "a")->detail == "slow");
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

    const std::string audit = bench.get("audit.jsonl");
    CHECK(std::ranges::count(audit, '\n') == 2);
    CHECK_THAT(audit, ContainsSubstring(R"("raw":200.0,"reason":"exit","result":"ok")"));
}

TEST_CASE("A write that fails is reported") {
    Bench bench{"v = { driver = 'file', path = 'absent/v' }"};
    const Output output = bench.output("v");
    output.write(100);
    bench.cycle();
    CHECK(output.state(service::now()).failure->fault == Fault::unreachable);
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

TEST_CASE("Every point of every shipped profile can be used, and each profile says what it was tried against") {
    int count = 0;
    for (const auto& entry : fs::directory_iterator{"profiles"}) {
        const auto profile = config::Table::load(entry);
        const std::string protocol = profile.text("protocol", "modbus-tcp");
        for (const std::string& name : profile.table("points").keys()) {
            CAPTURE(entry.path(), name);
            const std::string own = protocol == "snmp"     ? "community_file = 'secret'"
                                    : protocol == "mqtt"   ? "tag = 'a/b', integration = 'precool'"
                                    : profile.has("model") ? "model = 'A'"
                                                           : "port = 502";
            Bench bench{fmt::format("{} = {{ driver = '{}', host = 'a.example', profile = '{}', {} }}", name, protocol,
                                    fs::absolute(entry).native(), own)};
            bench.put("secret", "public");
            fs::permissions(bench.folder / "secret", fs::perms::owner_read);
            const bool writable = profile.table("points").table(name).flag("writable", false);
            Points points{bench.root, {}};
            if (writable) points.output(bench.root, name, "r1");
            if (!writable) points.input(bench.root, name, "r1");
            CHECK_NOTHROW(bench.root.refuse_unknown_keys());
            ++count;
        }
        std::ostringstream text;
        text << std::ifstream{entry.path()}.rdbuf();
        CHECK_THAT(text.str(), ContainsSubstring("NOT TRIED ON A DEVICE. It was tried against"));
    }
    CHECK(count > 30);
}

TEST_CASE("A point that cannot work is refused with its line and the fix") {
    const auto [keys, message] = GENERATE(table<std::string, std::string>({
        {"driver = 'modbus'", "a.toml:1: driver: \"modbus\" is not known"},
        {"device = 'cdu'", "add a [[device]]"},
        {"driver = 'file', path = 'v', scale = 0", "scale: 0 would"},
        {"driver = 'file', path = 'v', min = 50, max = 40", "above max"},
        {"driver = 'modbus-tcp', host = 'a.example:502', address = 0", "the port under port"},
        {"driver = 'modbus-tcp', host = 'a.example', address = 0, table = 'input'", "cannot write"},
        {"driver = 'modbus-tcp', host = 'a.example', address = 65535, type = 'f32'", "use 0 to 65534"},
        {"driver = 'modbus-tcp', host = 'a.example', profile = 'absent'", "give a path"},
        {"driver = 'modbus-rtu', path = 'tty', address = 0, unit = 0", "use 1 to 247"},
        {"driver = 'modbus-rtu', path = 'tty', address = 0, baud = 76800", "not supported"},
        {"driver = 'redfish', url = 'http://a.example'", "allow_plain_http"},
        {"driver = 'redfish', url = 'https://a.example/redfish/v1'", "only the host"},
        {"driver = 'redfish', url = 'https://a.example', resource = '@b.example/redfish/'", "give a path"},
        {"driver = 'hwmon', root = 'sys', chip = 'a', attribute = '../pwm1'", "a kind and a number"},
        {"driver = 'hwmon', root = 'sys', chip = 'a', attribute = 'temp1'", "only a duty"},
        {"driver = 'modbus-tcp', host = 'a.example', address = 0, byte_order = 'ACBD'", "CDAB"},
        {"driver = 'bacnet', host = 'a.example', object = 'av1'", "a type and an instance"},
        {"driver = 'bacnet', host = 'a.example', object = 'analog-input,1'", "cannot be written"},
        {"driver = 'bacnet', host = 'a.example', object = 'analog-value,1', priority = 1", "life safety"},
        {"driver = 'snmp', host = 'a.example', oid = '1.3.6'", "either community_file"},
        {"driver = 'mqtt', host = 'a.example', topic = 'a/#'", "give one topic"},
        {"driver = 'prometheus', url = 'http://a.example', query = 'up'", "only be read"},
        {"driver = 'redfish', url = 'https://a.example', pinned_key = 'AB:CD'", "sha256//"},
        {"driver = 'command', command = 'set-valve {value}'", "no shell"},
        {"driver = 'command', command = ['set-valve']", "not given the value"},
    }));
    Bench bench{"v = { " + keys + " }"};
    CHECK_THROWS_WITH(bench.output("v"), ContainsSubstring(message));
}

TEST_CASE("A site's program gives a reading, or a named fault") {
    const auto [keys, fault] = GENERATE(table<std::string, std::string>({
        {"['echo', '24.5'], timeout_s = 60", "none"},
        {"['echo', 'Inlet Temp | 24.5'], field = 2, timeout_s = 60", "none"},
        {"['sh', '-c', 'sleep 600 & echo 24.5'], timeout_s = 60", "none"},
        {"['echo', 'Inlet Temp | na'], field = 2, timeout_s = 60", "no_reading"},
        {"['echo', '$(echo 24.5)'], timeout_s = 60", "garbage"},
        {"['yes'], timeout_s = 60", "garbage"},
        {"['false'], timeout_s = 60", "error_reply"},
        {"['./absent']", "unreachable"},
        {"['sleep', '600'], timeout_s = 0.1", "timeout"},
    }));
    CAPTURE(keys);
    Bench bench{"t = { driver = 'command', command = " + keys + " }"};
    const Input input = bench.input("t");
    bench.cycle();
    CHECK(fault_of(input) == fault);
    CHECK(value_of(input).value_or(24.5) == 24.5);
}

TEST_CASE("A program is given the value, and runs beside the configuration") {
    Bench bench{"v = { driver = 'command', command = ['touch', 'at {value} %'], timeout_s = 60 }"};
    bench.output("v").write(62.5);
    bench.cycle();
    CHECK(fs::exists(bench.folder / "at 62.5 %"));
}

TEST_CASE("A device that hangs holds up no other") {
    Bench bench{R"(
        slow = { driver = 'command', command = ['sh', '-c', 'until [ -e go ]; do sleep 0.05; done'], timeout_s = 60 }
        quick = { driver = 'file', path = 't' })"};
    bench.input("slow");
    const Input quick = bench.input("quick");
    for (int reading = 1; reading <= 3; ++reading) {
        bench.put("t", std::to_string(reading));
        const Instant deadline = service::now() + 30s;
        while (value_of(quick) != reading && service::now() < deadline) {
            bench.points.exchange();
            REQUIRE(!bench.points.wait(service::now() + 10ms));
        }
        CHECK(value_of(quick) == reading);
    }
    bench.put("go", "");
}

TEST_CASE("A number may have a sign, a byte-order mark and a Windows line end") {
    Bench bench{"t = { driver = 'file', path = 't' }"};
    const Input input = bench.input("t");
    bench.put("t", GENERATE("+24.5\n",
                            "\xef\xbb\xbf"
                            "24.5\r\n",
                            "2.45e1"));
    bench.cycle();
    CHECK(value_of(input) == 24.5);
}

TEST_CASE("A measurement in a file that nobody writes goes stale, and a switch does not") {
    Bench bench{R"(
        power_w = { driver = 'file', path = 't' }
        enable = { driver = 'file', path = 't' }
        leak = { driver = 'file', path = 't', max_age_s = 60 })"};
    const std::array inputs{bench.input("power_w"), bench.input("enable"), bench.input("leak")};
    bench.put("t", "1");
    fs::last_write_time(bench.folder / "t", fs::file_time_type::clock::now() - 1h);
    bench.cycle();
    CHECK(fault_of(inputs[0]) == "stale");
    CHECK(!value_of(inputs[0]));
    CHECK(value_of(inputs[1]) == 1);
    CHECK(fault_of(inputs[2]) == "stale");
    bench.put("t", "2");
    bench.cycle();
    CHECK(value_of(inputs[0]) == 2);
}

TEST_CASE("A list of inputs is their sum, and fails with any of them") {
    Bench bench{R"(
        w = [{ driver = 'file', path = 'a' }, { driver = 'file', path = 'b', scale = 1000 }]
        twice = [{ driver = 'file', path = 'a' }, { driver = 'file', path = './a' }])"};
    const Input sum = bench.input("w");
    CHECK_THROWS_WITH(bench.input("twice"), ContainsSubstring("is in the sum twice"));
    bench.put("a", "300");
    bench.cycle();
    CHECK(fault_of(sum) == "unreachable");
    bench.put("b", "1.2");
    bench.cycle();
    CHECK(value_of(sum) == 1500);
}

TEST_CASE("A device is read no more often than its poll period, and is not taken for dead meanwhile") {
    Bench bench{"t = { driver = 'file', path = 't', poll_s = 280 }"};
    const Input input = bench.input("t");
    bench.put("t", "1");
    bench.cycle();
    bench.put("t", "2");
    bench.cycle(3);
    CHECK(input.latest(service::now() + 270s).value == 1);
}

TEST_CASE("A slow device that goes on answering is no fault, up to a point") {
    Health health;
    const Instant start{};
    health.succeeded(start);
    const auto at = [&](Seconds time, Seconds last_reply) {
        return health.verdict(start + time, {.cycle = 1s, .timeout = 1500ms, .link_progress = start + last_reply}, "a");
    };
    CHECK(!at(6s, 4800ms));
    CHECK(at(6s, 1200ms));
    CHECK(at(60s, 59s));
}

TEST_CASE("A step is kept, also at the limits, and an exit value replaces the safe one") {
    Bench bench{"v = { driver = 'file', path = 'v', step = 5, min = 22, exit_value = 70 }"};
    const Output output = bench.output("v");
    for (const auto& [wanted, written] : std::map<double, std::string>{{0, "25\n"}, {43, "45\n"}}) {
        output.write(wanted);
        bench.cycle();
        CHECK(bench.get("v") == written);
    }
    output.leave(100, "safe");
    CHECK(bench.points.stop(service::now() + 60s));
    CHECK(bench.get("v") == "70\n");
}

TEST_CASE("A unit's own set point is only ever lowered, and what the site last set is put back") {
    Bench bench{"outlet_setpoint_c = { driver = 'file', path = 'v' }"};
    const Output output = bench.output("outlet_setpoint_c");
    const auto after = [&](double wanted) {
        output.write(wanted);
        bench.cycle();
        return bench.get("v");
    };
    bench.put("v", "30\n");
    CHECK(after(31) == "30\n");
    CHECK(!fs::exists(bench.folder / "found.json"));
    CHECK(after(26) == "26\n");
    CHECK(after(31) == "30\n");
    CHECK(after(26) == "26\n");
    bench.put("v", "29\n"); // as someone does at the unit's panel
    CHECK(after(26) == "26\n");
    CHECK(output.state(service::now()).site_value == 29);
    output.rest(31, "idle");
    bench.cycle();
    CHECK(bench.get("v") == "29\n");
    bench.put("v", "28\n");
    output.leave(20, "safe");
    CHECK(bench.points.stop(service::now() + 60s));
    CHECK(bench.get("v") == "28\n");
}

TEST_CASE("A command is told from another by its arguments, and not by its line") {
    const auto wiring = [](const std::string& lines, const std::string& argument) {
        Bench bench{lines + "v = { driver = 'command', command = ['set', '" + argument + "', '{value}'] }"};
        bench.output("v");
        return bench.points.wiring("r1");
    };
    CHECK(wiring("", "r1") == wiring("# a new comment\n", "r1"));
    CHECK(wiring("", "r1") != wiring("", "r2"));
}

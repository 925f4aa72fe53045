#include "bench.hpp"

#include <map>

using namespace precool;
using namespace precool::drivers;
using namespace std::chrono_literals;

TEST_CASE("hwmon sensors are found by name and label, also after renumbering") {
    Bench bench{R"(
        coolant_c = { device = 'board', label = 'Coolant' }
        flow_lpm = { device = 'board', attribute = 'fan2', pulses_per_litre = 169 }
        power_w = { device = 'board', attribute = 'power1' }
        [[device]]
        name = 'board'
        driver = 'hwmon'
        root = 'sys'
        chip = 'quadro')"};
    for (const auto& [file, text] : std::map<std::string, std::string>{{"hwmon0/name", "other\n"},
                                                                       {"hwmon1/name", "quadro\n"},
                                                                       {"hwmon1/fan1_label", "Coolant\n"},
                                                                       {"hwmon1/temp3_label", "Coolant\n"},
                                                                       {"hwmon1/temp3_input", "31500\n"},
                                                                       {"hwmon1/fan2_input", "169\n"},
                                                                       {"hwmon1/power1_average", "700000000\n"}})
        bench.put("sys/" + file, text);
    const Input coolant = bench.input("coolant_c");
    const Input flow = bench.input("flow_lpm");
    const Input power = bench.input("power_w");
    bench.cycle();
    CHECK(value_of(coolant) == 31.5);
    CHECK(value_of(flow).value() == Approx(2));
    CHECK(value_of(power).value() == Approx(700));

    fs::rename(bench.folder / "sys/hwmon1", bench.folder / "sys/hwmon7");
    bench.put("sys/hwmon7/temp3_input", "32000\n");
    bench.cycle();
    CHECK(value_of(coolant) == 32);
    bench.put("sys/hwmon7/temp3_fault", "1\n");
    bench.cycle(2);
    CHECK(fault_of(coolant) == "no_reading");
    bench.put("sys/hwmon8/name", "quadro\n");
    bench.cycle(2);
    CHECK(fault_of(flow) == "wrong_device");
}

TEST_CASE("A PWM output takes manual mode, keeps its least duty, and gives the mode back") {
    Bench bench{"pump_pct = { driver = 'hwmon', root = 'sys', chip = 'nct6798', attribute = 'pwm2' }"};
    bench.put("sys/hwmon0/name", "nct6798\n");
    bench.put("sys/hwmon0/pwm2", "128\n");
    bench.put("sys/hwmon0/pwm2_enable", "5\n");
    const Output pump = bench.output("pump_pct");
    bench.cycle();
    CHECK(bench.get("sys/hwmon0/pwm2_enable") == "5\n");
    pump.write(0);
    bench.cycle();
    CHECK(bench.get("sys/hwmon0/pwm2") == "51\n");
    CHECK(bench.get("sys/hwmon0/pwm2_enable") == "1\n");
    bench.put("sys/hwmon0/pwm2_enable", "2\n"); // as firmware does after a suspend
    bench.cycle();
    CHECK(bench.get("sys/hwmon0/pwm2_enable") == "1\n");
    pump.write(100);
    CHECK(bench.points.stop(service::now() + 60s));
    CHECK(bench.get("sys/hwmon0/pwm2") == "255\n");
    CHECK(bench.get("sys/hwmon0/pwm2_enable") == "5\n");
}

TEST_CASE("Older hwmon drivers keep everything under device/") {
    Bench bench{"power_w = { driver = 'hwmon', root = 'sys', chip = 'power_meter', attribute = 'power1' }"};
    bench.put("sys/hwmon1/device/name", "power_meter\n");
    bench.put("sys/hwmon1/device/power1_average", "612000000\n");
    const Input power = bench.input("power_w");
    bench.cycle();
    CHECK(value_of(power).value() == Approx(612));
}

TEST_CASE("A duty is not written while the chip holds it, and is put back when another writer changes it") {
    Bench bench{"pump_pct = { driver = 'hwmon', root = 'sys', chip = 'd5next', attribute = 'pwm1' }"};
    bench.put("sys/hwmon0/name", "d5next\n");
    bench.put("sys/hwmon0/pwm1", "90\n");
    bench.output("pump_pct").write(100);
    bench.cycle();
    bench.put("sys/hwmon0/pwm1", " 255");
    bench.cycle(3);
    CHECK(bench.get("sys/hwmon0/pwm1") == " 255");
    bench.put("sys/hwmon0/pwm1", "250\n");
    bench.cycle();
    CHECK(bench.get("sys/hwmon0/pwm1") == "255\n");
}

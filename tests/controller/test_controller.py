"""The real precool-controller, on file points."""

import json
import re
from pathlib import Path

import pytest
from cluster import wait_for

EXAMPLES = Path(__file__).resolve().parents[2] / "examples/controllers"
BINARY = "controller/precool-controller"


def configure(site, *points, top="", rack=""):
    lines = [f'{key} = {{ driver = "file", path = "{key}" }}' for key in ("outlet_c", "supply_c")]
    lines += [f'{key} = {{ driver = "file", path = "{key}", watchdog_verified = true }}' for key in points]
    body = "\n".join([rack, "valve = { stroke_s = 1, dead_time_s = 0 }", "[rack.points]", *lines])
    site.configure(f"cycle_s = 0.2\n{top}\n" + site.rack(extra=body))
    site.set(outlet_c=25, supply_c=24)


def await_output(site, point, condition):
    wait_for(lambda: (value := site.get(point)) is not None and condition(value), f"{point} to move")


def test_the_valve_opens_for_a_request_and_is_left_open_at_exit(site):
    configure(site, "valve_pct")
    controller = site.controller()
    await_output(site, "valve_pct", lambda pct: pct < 80)
    assert controller.rack()["flow_lpm"] is None
    controller.post()
    await_output(site, "valve_pct", lambda pct: pct == pytest.approx(94.4, abs=0.1))
    wait_for(lambda: controller.post()["ready_in_s"] == 0, "the rack to be ready")
    controller.call("DELETE", "/v1/racks/r1/precool/job")
    await_output(site, "valve_pct", lambda pct: pct < 80)
    assert controller.stop() == 0
    assert site.get("valve_pct") == 100


def test_a_failed_sensor_opens_the_valve_until_it_is_back(site):
    configure(site, "valve_pct")
    controller = site.controller()
    for reading, alarm in (("garbage", "outlet-lost"), (-127, "outlet-out-of-range"), (34, "over-temperature")):
        await_output(site, "valve_pct", lambda pct: pct < 100)
        site.set(outlet_c=reading)
        wait_for(lambda: controller.rack()["alarms"][:1] == [alarm], alarm)  # noqa: B023 (called at once)
        await_output(site, "valve_pct", lambda pct: pct == 100)
        site.set(outlet_c=25)
    assert '"garbage" is not a number' in controller.log.read_text()


def test_a_leak_keeps_the_valve_shut_from_start_to_exit(site):
    configure(site, "valve_pct", "leak", rack="leak_pct = 0")
    site.set(leak=1)
    controller = site.controller()
    await_output(site, "valve_pct", lambda pct: pct == 0)
    wait_for(lambda: controller.rack()["alarms"] == ["leak"], "the alarm")
    assert (controller.rack()["capacity_w"], controller.post()["fits"]) == (0, False)
    controller.stop()
    assert site.get("valve_pct") == 0


def test_a_leak_leaves_the_valve_where_it_was_also_over_a_restart(site):
    configure(site, "valve_pct", "leak")
    site.set(leak=0)
    controller = site.controller()
    await_output(site, "valve_pct", lambda pct: pct < 80)
    site.set(leak=1)
    wait_for(lambda: controller.rack()["state"] == "leak", "the leak")
    held = controller.rack()["output_pct"]
    assert held < 80
    site.set(outlet_c=40)
    wait_for(lambda: "over-temperature" in controller.rack()["alarms"], "the heat")
    controller.stop()
    assert site.get("valve_pct") == held

    site.set(leak="garbage")
    controller = site.controller()
    assert {"leak", "leak-lost"} <= set(controller.rack()["alarms"])
    controller.stop()
    site.config.write_text((good := site.config.read_text()).replace("idle_w = 4800", "idle_w = -1"))
    assert site.run(BINARY, "--config", site.config).returncode == 1
    assert site.get("valve_pct") == held

    site.config.write_text(good)
    site.set(leak=0)
    site.controller().stop()
    assert site.get("valve_pct") == 100
    assert not (site.folder / "state/r1.leak").exists()


def test_a_controller_that_starts_during_a_leak_writes_nothing(site):
    configure(site, "valve_pct", "leak")
    site.set(leak=1, valve_pct=37)
    controller = site.controller()
    assert (controller.rack()["state"], controller.rack()["output_pct"]) == ("leak", None)
    controller.stop()
    assert site.get("valve_pct") == 37


def test_measured_power_opens_a_flow_set_point(site):
    configure(site, "flow_setpoint_lpm", "power_w")
    site.set(power_w=4800)
    controller = site.controller()
    await_output(site, "flow_setpoint_lpm", lambda lpm: lpm < 20)
    site.set(power_w=33600)
    await_output(site, "flow_setpoint_lpm", lambda lpm: lpm == pytest.approx(50.4, abs=2))
    wait_for(lambda: controller.rack()["load_w"] == 33600, "the load to be the measured power")


SUPPLY_LOOP = """
[[loop]]
name = "cdu1"
racks = ["r1"]
supply = { min_c = 22, max_c = 27, ramp_s = 1, dead_time_s = 0 }
[loop.points]
supply_setpoint_c = { driver = "file", path = "setpoint" }
dew_point_c = { driver = "file", path = "dew" }
"""


def test_a_loop_asks_for_the_warmest_supply_and_puts_it_back(site):
    configure(site, "valve_pct")
    site.config.write_text(site.config.read_text() + SUPPLY_LOOP)
    site.set(dew=21, supply_c=22)
    controller = site.controller()
    await_output(site, "setpoint", lambda celsius: celsius == 27)
    controller.post()
    await_output(site, "setpoint", lambda celsius: 25 < celsius < 26.5)
    controller.post(rack_w=200_000)
    await_output(site, "setpoint", lambda celsius: celsius == 23)
    assert controller.call("GET", "/v1/racks")["loops"][0]["supply_setpoint_c"] == 23
    controller.call("DELETE", "/v1/racks/r1/precool/job")
    await_output(site, "setpoint", lambda celsius: celsius > 24)
    controller.stop()
    assert site.get("setpoint") == 23


@pytest.mark.parametrize(
    ("mode", "output", "idle_c"), [("control", "valve_pct", 27), ("advise", "min_valve_pct", 25.5)]
)
def test_a_loop_s_set_point_is_as_it_was_found_after_a_crash_and_advice_never_warms_it(site, mode, output, idle_c):
    configure(site, output, top=f'mode = "{mode}"')
    site.config.write_text(site.config.read_text() + SUPPLY_LOOP)
    site.set(dew=21, supply_c=22, setpoint=25.5, min_valve_pct=10)
    controller = site.controller()
    wait_for(lambda: controller.call("GET", "/v1/racks")["loops"][0]["supply_setpoint_c"] == 27, "an idle loop")
    await_output(site, "setpoint", lambda celsius: celsius == idle_c)
    controller.post(rack_w=200_000)
    await_output(site, "setpoint", lambda celsius: celsius == 23)
    controller.process.kill()
    controller.process.wait()
    assert site.controller().stop() == 0
    assert site.get("setpoint") == 25.5


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("max_c = 27", "max_c = 32", "below the set point of r1"),
        ("max_c = 27", "max_c = 20", "not above min_c"),
        ("supply_setpoint_c =", "# ", "give both"),
        ('supply_c = { driver = "file", path = "supply_c" }', "", "add one to r1"),
    ],
)
def test_a_bad_supply_loop_is_refused(site, old, new, cause):
    configure(site, "valve_pct")
    site.config.write_text((site.config.read_text() + SUPPLY_LOOP).replace(old, new))
    assert cause in site.run(BINARY, "--config", site.config, "--check").stderr


def test_observe_mode_writes_nothing(site):
    configure(site, "valve_pct", "min_flow_lpm", "heartbeat", top='mode = "observe"')
    controller = site.controller()
    assert controller.post()["ready_in_s"] == 0
    wait_for(lambda: "would set the output to 94 %" in controller.log.read_text(), "the log line")
    controller.stop()
    assert [site.get(point) for point in ("valve_pct", "min_flow_lpm", "heartbeat")] == [None] * 3


def test_advise_mode_writes_only_a_minimum_flow_and_a_heartbeat(site):
    configure(site, "valve_pct", "min_flow_lpm", "heartbeat", top='mode = "advise"')
    controller = site.controller()
    await_output(site, "min_flow_lpm", lambda lpm: lpm == 3)
    controller.post()
    await_output(site, "min_flow_lpm", lambda lpm: lpm == 50.4)
    await_output(site, "heartbeat", lambda beats: beats > 3)
    controller.stop()
    assert (site.get("min_flow_lpm"), site.get("valve_pct")) == (63, None)


@pytest.mark.parametrize(
    ("old", "new", "key", "fix"),
    [
        ("idle_w = 4800", "idle_w = -1", "idle_w", "0"),
        ("servers = 8", "server = 8", "server", "servers"),
        ("servers = 8", "limit_c = 30", "limit_c", "raise it"),
        ("min_flow_lpm = 3", "min_flow_lpm = 90", "min_flow_lpm", "use 63 or less"),
        ("supply_c = 24,", "supply_c = 32,", "supply_c", "raise setpoint_c"),
        ("lpm_per_kw = 1.5", "lpm_per_kw = 0.5", "lpm_per_kw", "less flow"),
        ("cycle_s = 0.2", 'cycle_s = "fast"', "cycle_s", "number"),
        ('"admin.token"', '"controller.token"', "admin_token_file", "of its own"),
    ],
)
def test_a_bad_file_is_refused_and_leaves_the_valve_open(site, old, new, key, fix):
    configure(site, "valve_pct")
    text = site.config.read_text()
    site.config.write_text(text.replace(old, new))
    line = text[: text.index(old)].count("\n") + 1
    checked = site.run(BINARY, "--config", site.config, "--check")
    assert checked.returncode == 1
    assert re.search(rf"controller.toml:{line}: \S*{key}: .*{fix}", checked.stderr)
    assert site.get("valve_pct") is None
    assert site.run(BINARY, "--config", site.config).returncode == 1
    assert site.get("valve_pct") == 100


@pytest.mark.parametrize(
    ("loop", "cause"),
    [
        ('racks = ["r9"]', "r9"),
        ('racks = ["r1", "r1"]', "already on a loop"),
        ('racks = ["r1"]\nmax_flow_lpm = 40', "come to 50 l/min"),
    ],
)
def test_a_bad_loop_is_refused(site, loop, cause):
    configure(site, "valve_pct", rack="safe_flow_lpm = 50")
    site.config.write_text(f'{site.config.read_text()}\n[[loop]]\nname = "cdu1"\n{loop}')
    assert cause in site.run(BINARY, "--config", site.config, "--check").stderr


def test_it_will_not_listen_beyond_loopback_without_a_token(site):
    site.config.write_text('listen = "0.0.0.0:0"\n' + site.rack())
    assert "set token_file" in site.run(BINARY, "--config", site.config, "--check").stderr


def test_every_example_is_valid(site, root, monkeypatch):
    monkeypatch.setenv("PRECOOL_PROFILES", str(root / "profiles"))
    names = (
        "advise",
        "air-fans",
        "cold-plate",
        "cold-plate-per-server",
        "in-row",
        "measured-power",
        "own-loop",
        "pump",
        "rear-door",
        "supply-temperature",
        "warm-supply",
    )
    for name in names:
        site.config.write_text((EXAMPLES / f"{name}.toml").read_text().replace(":6831", ":0"))
        checked = site.run(BINARY, "--config", site.config, "--check")
        assert checked.returncode == 0, checked.stderr
        assert all(rack["spare_w"] > 0 for rack in site.stub().call("GET", "/v1/racks")["racks"])


def test_only_a_poll_that_is_not_passive_is_a_sign_of_a_live_scheduler(site):
    def alarms(passive):
        return controller.call("GET", f"/v1/racks?passive={passive}")["racks"][0]["alarms"]

    configure(site, "valve_pct", top="silent_after_s = 1")
    controller = site.controller()
    wait_for(lambda: "scheduler-silent" in alarms("true"), "the scheduler to be missed")
    wait_for(lambda: "scheduler-silent" not in alarms("False"), "the scheduler to be heard")
    status, _, text = controller.raw("GET", "/v1/racks?passive=maybe")
    assert (status, json.loads(text)["detail"]) == (400, "passive: give true or false")

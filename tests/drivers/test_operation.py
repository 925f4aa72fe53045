"""What facilities and administrators do to a running controller: enable, override, reload, and watch."""

import json
import signal
import subprocess

import pytest
from cluster import wait_for
from drivers.harness import TOKEN, door, rack, refusal, reload


def test_a_disabled_rack_gets_its_safe_output_and_then_no_writes(site):
    site.configure(door(site, points={"enable": site.file("enable", 0)}))
    valve = site.folder / "r1-valve"
    with site.running():
        site.wait_for_alarms("disabled")
        assert not valve.exists()
        site.file("enable", 1)
        wait_for(lambda: valve.exists() and site.number("r1-valve") < 100, "the valve to close")
        site.file("enable", 0)
        wait_for(lambda: site.audit()[-1]["reason"] == "disabled", "the last write")
        assert site.number("r1-valve") == 100
        valve.write_text("42\n")
        (site.folder / "enable").unlink()
        site.wait_for_alarms("disabled", "enable-lost")
    assert site.number("r1-valve") == 42


def test_an_override_needs_the_admin_token_is_audited_and_ends(site):
    site.configure(door(site))
    with site.running():
        site.wait_for_state("loop", "standing")
        assert refusal(site, "PUT", "/v1/racks/r1/override", {"output_pct": 0}) == 403
        assert "output_pct: 101 is too large" in site.precool("override", "r1", "101").stderr
        for end in (lambda: site.precool("override", "r1", "--clear"), lambda: site.file("outlet", 34)):
            assert "held at 95 %" in site.precool("override", "r1", "95").stdout
            wait_for(lambda: site.number("r1-valve") == 95, "the valve")
            assert site.status()["override"]["output_pct"] == 95
            end()
            wait_for(lambda: site.status()["override"] is None, "the override to end")
        wait_for(lambda: site.number("r1-valve") == 100, "full flow")
        assert "HTTP 409" in site.precool("override", "r1", "95").stderr
    assert (95, "override") in [(entry["value"], entry["reason"]) for entry in site.audit()]


def test_a_temperature_set_point_falls_for_a_job_and_is_left_as_it_was_found(site):
    points = {
        "outlet_c": site.file("outlet", 26),
        "supply_c": site.file("supply", 28),
        "supply_setpoint_c": site.file("supply", watchdog_verified=True),  # a unit that follows at once
    }
    site.configure(rack(points=points, supply={"min_c": 20, "max_c": 28, "ramp_s": 1}, valve=None, min_flow_lpm=None))
    with site.running():
        wait_for(lambda: site.status()["state"] != "starting" and site.number("supply") > 23, "a warmer supply")
        site.announce(100000)
        wait_for(lambda: site.number("supply") == 20, "a colder supply")
        site.call("DELETE", "/v1/racks/r1/precool/job")
        wait_for(lambda: site.number("supply") > 20, "the supply to warm again")
    assert site.number("supply") == 28


def test_a_reload_rotates_tokens_and_changes_racks_but_a_bad_file_changes_nothing(site):
    site.configure(door(site), door(site, "r2"), door(site, "r3"))
    with site.running():
        site.wait_for_state("loop", "standing")
        for name in ("r1", "r2"):
            site.announce(20000, name, start_in_s=3600)
        writes = len(site.audit())
        site.secret("token", f"next\n{TOKEN}")
        site.configure(door(site, "r2", capacity_w=25000), door(site))
        assert reload(site)
        assert site.call("GET", "/v1/racks/r2", token="next")["capacity_w"] == 25000
        assert site.status("r1")["requests"] == site.status("r2")["requests"] == ["job"]
        assert site.number("r3-valve") == 100
        assert not [e for e in site.audit()[writes:] if e["rack"] == "r1" and e["reason"] in ("safe", "starting")]

        site.secret("token", "next")
        site.configure(door(site, "r2", limit_c=20))
        assert not reload(site)
        assert site.status("r1")["requests"] == ["job"]
        site.configure(door(site))
        assert reload(site)
        assert refusal(site, "GET", "/v1/racks") == 401


def test_after_a_crash_the_service_manager_opens_the_valve_but_not_over_a_leak(site):
    racks = [door(site, name, {"leak": site.file(f"{name}-leak", 0)}, leak_pct=0) for name in ("r1", "r2")]
    site.configure(*racks)
    with site.running():
        site.wait_for_state("loop", "standing")
        wait_for(lambda: site.number("r1-valve") < 100, "the valve to close")
        site.kill()
    site.file("r2-leak", 1)
    site.leave_safe()
    assert (site.number("r1-valve"), site.number("r2-valve")) == (100, 0)


def steered(site, key="min_valve_pct", found=10, **keys):
    return rack(points={"outlet_c": site.file("outlet", 26), key: site.file("setting", found, **keys)})


@pytest.mark.parametrize("options, mistake", [([], ""), (["--leave-safe"], ""), ([], "cycle = 1\n")])
def test_a_second_controller_leaves_alone_what_the_first_has_borrowed(site, options, mistake):
    site.configure(steered(site), mode="advise")
    with site.running():
        site.announce(30_000)
        wait_for(lambda: site.number("setting") > 50, "the least opening to rise")
        good = site.config.read_text()
        site.config.write_text(good + mistake)
        second = site.controller(*options)
        assert second.returncode != 0
        assert ("unknown key" if mistake else "another precool-controller") in second.stderr
        assert all(entry["value"] > 10 for entry in site.audit())
        site.config.write_text(good)
        assert site.check().returncode == 0
        site.kill()
    site.leave_safe()
    assert site.number("setting") == 10


def test_a_reload_cannot_move_the_record_of_what_was_found(site):
    site.configure(steered(site), mode="advise")
    with site.running():
        site.config.write_text(site.config.read_text().replace('"state"', '"elsewhere"'))
        site.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "reloaded" in site.log(), "the reload")
        assert "not reloaded" in site.log() and "state_dir" in site.log()


def test_with_nowhere_to_keep_state_no_setting_is_borrowed_but_a_valve_is_still_controlled(site):
    site.configure(door(site), state_dir="token/state")
    with site.running():
        site.wait_for_state("loop", "standing")
        assert "token/state cannot be written" in site.log()
    site.configure(steered(site), mode="advise", state_dir="token/state")
    refused = site.controller()
    assert refused.returncode != 0 and "token/state cannot be written" in refused.stderr


@pytest.mark.parametrize("least, fits", [(22, True), (31, False), (35, False)])
def test_a_set_point_that_has_no_room_to_fall_is_not_counted_on(site, least, fits):
    site.configure(steered(site, "outlet_setpoint_c", 31.1, min=least), mode="advise")
    with site.running():
        site.wait_for_state("loop", "standing")
        assert site.announce(30_000)["fits"] == fits


def test_a_refusal_names_the_mode_or_the_profile_that_was_meant(site):
    site.configure(steered(site))
    assert 'min_valve_pct: is an output of advise mode; add mode = "advise"' in site.check().stderr
    site.configure(door(site), mode="advise")
    assert "min_valve_pct: the rack has no setting to steer" in site.check().stderr
    site.configure(door(site, points={"power_w": site.file("power", profile="apc")}))
    assert "apc-pdu, belimo-epiv" in site.check().stderr


def test_reading_the_points_of_an_observer_complains_of_no_write(site):
    site.configure(door(site), mode="observe")
    assert "last value" not in site.precool("points").stderr


def test_points_can_be_watched(site):
    site.configure(door(site, points={"power_w": [site.file("a", 100), site.file("b", 20)]}))
    with subprocess.Popen(site.command("points", "--watch", "--json"), stdout=subprocess.PIPE) as watching:

        def shown():
            return {point["point"]: point["value"] for point in json.loads(watching.stdout.readline())["points"]}

        wait_for(lambda: shown()["power_w"] == 120, "the first sum")
        site.file("b", 30)
        wait_for(lambda: shown().items() >= {"power_w": 130, "power_w[2]": 30}.items(), "the second sum")
        watching.send_signal(signal.SIGINT)
    assert watching.returncode == 0
    assert not (site.folder / "r1-valve").exists()


def test_without_a_verified_watchdog_the_flow_stays_enough_for_the_design_load(site):
    unguarded = door(site, points={"valve_pct": site.file("r1-valve")}, design_w=33600)
    site.configure(unguarded, door(site, "r2", design_w=33600))
    with site.running():
        wait_for(lambda: site.status("r2")["target_flow_lpm"] < 25, "the guarded valve to close")
        status = site.status()
        assert status["target_flow_lpm"] >= status["least_flow"]["flow_lpm"] > 30
        assert "watchdog_verified" in status["least_flow"]["reason"]
        assert site.announce(33600)["ready_in_s"] == 0
        assert "least_flow" not in site.status("r2")


def test_a_meter_s_error_value_is_set_aside_and_a_real_overload_is_believed(site):
    site.configure(door(site, points={"power_w": site.file("power", 4294967.295)}))
    with site.running():
        site.wait_for_alarms("power-out-of-range")
        assert site.status()["load_w"] == 4800
        site.file("power", 170000)
        site.wait_for_reading("load_w", 170000)


def chilled_loop(site, racks=("r1",), **keys):
    points = {"supply_setpoint_c": site.file("setpoint", 26, **keys), "dew_point_c": site.file("dew", 21)}
    supply = {"min_c": 18, "max_c": 27, "ramp_s": 1, "dead_time_s": 0}
    loop = {"name": "cdu1", "racks": list(racks), "supply": supply, "points": points}
    site.configure(*(door(site, name, {"supply_c": site.file("supply", 20)}) for name in racks), loop=[loop])


def coldest_supply(site):
    """An overheated rack sends the loop's supply as low as it may go."""
    site.file("outlet", 40)
    site.wait_for_alarms("over-temperature")
    return site.call("GET", "/v1/racks")["loops"][0]["supply_setpoint_c"]


def test_a_lost_dew_point_raises_an_alarm_and_stands_over_a_reload_and_a_crash(site):
    chilled_loop(site, ("r1", "r2"))
    with site.running():
        assert coldest_supply(site) == 23
        (site.folder / "dew").unlink()
        for name in ("r1", "r2"):
            site.wait_for_alarms("dew-point-lost", "device-unreachable", name=name)
        assert coldest_supply(site) == 23
        assert reload(site)
        assert coldest_supply(site) == 23
        site.kill()
    with site.running():
        assert coldest_supply(site) == 23
        site.file("dew", 10)
        wait_for(lambda: coldest_supply(site) == 18, "a new reading to count")
        assert site.status()["alarms"] == ["over-temperature"]
        site.file("dew", 850)
        site.wait_for_alarms("dew-point-lost")


def test_a_loop_counts_on_no_colder_supply_than_its_point_takes(site):
    chilled_loop(site, min=25)
    with site.running():
        assert coldest_supply(site) == 25


def test_a_file_that_describes_a_loop_s_plant_for_the_stub_serves_the_controller_too(site):
    site.configure(door(site), loop=[{"name": "cdu", "racks": ["r1"], "plant": {}}])
    assert site.check().returncode == 0


def test_an_output_s_limit_bounds_the_capacity(site):
    def limited(name, key, rack_keys, **limit):
        points = {"outlet_c": site.file("outlet", 26), "supply_c": site.file("supply", 20)}
        return rack(name, points=points | {key: site.file(name, 24, **limit)}, **rack_keys)

    linear = {"valve": {"stroke_s": 1, "dead_time_s": 0, "characteristic": "linear"}}
    chilled = {"supply": {"min_c": 20, "max_c": 28}, "valve": None, "min_flow_lpm": None}
    outputs = [("valve_pct", linear, {"max": 50}), ("flow_setpoint_lpm", {}, {"max": 30})]
    outputs.append(("supply_setpoint_c", chilled, {"min": 26}))
    site.configure(
        *(limited(key, key, keys) for key, keys, _ in outputs),
        *(limited(f"{key}-limited", key, keys, **limit) for key, keys, limit in outputs),
    )
    with site.running():
        for key, *_ in outputs:
            assert 0.3 < site.status(f"{key}-limited")["capacity_w"] / site.status(key)["capacity_w"] < 0.7, key


def test_a_setting_that_cannot_be_recorded_is_not_changed_until_it_can(site):
    obstacle = site.folder / "state/found.json.new"
    obstacle.mkdir(parents=True)
    site.configure(steered(site), mode="advise")
    with site.running():
        site.wait_for_state("loop", "standing", "safe")
        site.announce(30_000)
        site.wait_for_alarms("output-failed", "device-write-refused")
        assert "found.json" in str(site.status()["faults"])
        assert site.number("setting") == 10
        obstacle.rmdir()
        wait_for(lambda: site.number("setting") > 50, "the least opening to rise")
        site.kill()
    site.leave_safe()
    assert site.number("setting") == 10


def test_a_leak_that_cannot_be_saved_raises_an_alarm_and_is_saved_once_it_can_be(site):
    obstacle = site.folder / "state/r1.leak.new"
    obstacle.mkdir(parents=True)
    site.configure(door(site, points={"leak": site.file("leak", 1)}))
    with site.running():
        site.wait_for_alarms("leak", "state-not-saved")
        obstacle.rmdir()
        wait_for(lambda: site.status()["alarms"] == ["leak"], "the leak to be saved")
        site.kill()
    (site.folder / "leak").unlink()
    with site.running():
        site.wait_for_alarms("leak", "leak-lost")

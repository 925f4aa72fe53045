"""What facilities and administrators do to a running controller: enable, override, reload, and watch."""

import functools
import json
import os
import pwd
import signal
import socket
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request

import pytest
from cluster import wait_for
from drivers.harness import ADMIN_TOKEN, TOKEN, rack
from prometheus_client.parser import text_string_to_metric_families


def door(site, name="r1", points=None, **keys):
    usual = {"outlet_c": site.file("outlet", 26), "valve_pct": site.file(f"{name}-valve", watchdog_verified=True)}
    return rack(name, points=usual | (points or {}), **keys)


def refusal(site, *call, **keys):
    with pytest.raises(urllib.error.HTTPError) as caught:
        site.call(*call, **keys)
    return caught.value.code


def fetch(url, token, context=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=context))
    return opener.open(urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"}), timeout=60).read()


def reload(site):
    """Whether it took."""
    before = len(site.log())
    site.process.send_signal(signal.SIGHUP)
    wait_for(lambda: "reloaded" in site.log()[before:], "the reload")
    return "not reloaded" not in site.log()[before:]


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


def test_a_read_only_token_gets_metrics_and_nothing_that_writes(site):
    site.configure(door(site, points={"power_w": site.file("absent")}), read_token_file=site.secret("reader", "watch"))
    with site.running():
        site.wait_for_alarms("power-lost")
        assert refusal(site, "POST", "/v1/racks/r1/precool", {"id": "a", "rack_w": 1}, token="watch") == 403
        assert refusal(site, "GET", "/metrics", token="wrong") == 401
        site.announce(20000, id="secret-job")
        text = fetch(f"http://{site.address}/metrics", "watch").decode()
    samples = {
        (sample.name.removeprefix("precool_controller_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert (samples["load_watts", "r1"], samples["requests", "r1"], samples["alarm", "power-lost", "r1"]) == (2e4, 1, 1)
    assert ("power_watts", "r1") not in samples
    assert "secret-job" not in text


def test_https_is_verified_by_commands_and_survives_a_bad_certificate(site, certificate):
    site.configure(door(site), tls_cert_file=certificate.file, tls_key_file=certificate.key)
    with site.running():
        assert site.precool("override", "r1", "--clear").returncode == 0
        broken = site.secret("broken.pem", "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----")
        site.configure(door(site), tls_cert_file=certificate.file, tls_key_file=broken)
        assert not reload(site)
        trusting = ssl.create_default_context(cafile=certificate.file)
        assert b'"r1"' in fetch(f"https://{site.address}/v1/racks", TOKEN, trusting)


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_before_1_2_is_refused(site, certificate):
    site.configure(door(site), tls_cert_file=certificate.file, tls_key_file=certificate.key)
    old = ssl.create_default_context(cafile=certificate.file)
    old.set_ciphers("DEFAULT:@SECLEVEL=0")
    old.minimum_version, old.maximum_version = ssl.TLSVersion.TLSv1, ssl.TLSVersion.TLSv1_1
    with site.running():
        host, port = site.address.split(":")
        with socket.create_connection((host, port)) as link, pytest.raises(OSError, match="EOF|ALERT|reset"):
            old.wrap_socket(link, server_hostname=host)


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


@pytest.mark.parametrize("allowed", [True, False])
def test_plain_http_beyond_loopback_takes_a_setting(site, allowed):
    site.configure(door(site), listen="0.0.0.0:0", allow_plain_http=allowed)
    checked = site.check()
    assert (checked.returncode == 0, "allow_plain_http" not in checked.stderr) == (allowed, allowed)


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


def test_a_contact_goes_stale_only_if_its_source_has_been_repeating_itself(site):
    # Each list gives the ages at which the same value is written, one after the other.
    regular = [2000, 1990, 1980, 1970, 1960, 1950, 1940]
    ages = {"regular": regular, "exempt": regular, "once": [2000] * 7, "toggled": regular}
    ages |= {"by-hand": [9000, 8000, 7990, 5000, 4900, 2000, 1990], "hourly": [3600 * n for n in range(7, 0, -1)]}
    keys = {"exempt": {"max_age_s": 0}}
    site.configure(*(door(site, name, {"leak": site.file(name, 0, **keys.get(name, {}))}) for name in ages))
    began = time.time()

    def write(step):
        for name, age in ages.items():
            fresh = site.folder / "fresh"
            fresh.write_text(str(step % 2 if name == "toggled" else 0))
            os.utime(fresh, (began - age[step],) * 2)
            fresh.rename(site.folder / name)

    write(0)
    with subprocess.Popen(site.command("points", "--watch", "--json"), stdout=subprocess.PIPE) as watching:

        def shown(step):
            points = json.loads(watching.stdout.readline())["points"]
            leaks = {point["rack"]: point for point in points if point["point"] == "leak"}
            limit = time.time() - began + 3600 * (7 - step) + 1800
            return (leaks["hourly"]["age_s"] or limit) < limit and leaks

        try:
            for step in range(7):
                write(step)
                leaks = wait_for(functools.partial(shown, step), "the next reading")
        finally:
            watching.send_signal(signal.SIGINT)
    assert {name: point["fault"] for name, point in leaks.items() if point["fault"]} == {"regular": "stale"}


def test_a_contact_whose_source_has_died_stays_stale_until_the_file_allows_its_age(site):
    site.configure(door(site, points={"leak": site.file("leak", 0)}))
    began = time.time()

    def renew(age):
        os.utime(site.folder / "leak", (began - age,) * 2)
        # The second of two new outlet readings comes from a round that began after this renewal.
        for outlet in (27, 26):
            site.file("outlet", outlet)
            site.wait_for_reading("outlet_c", outlet)

    os.utime(site.folder / "leak", (began - 2000,) * 2)
    with site.running():
        for age in range(2000, 1920, -10):
            renew(age)
        site.wait_for_alarms("device-stale")
        site.kill()
    with site.running():
        site.wait_for_alarms("device-stale")
        assert reload(site)
        renew(1930)
        assert "device-stale" in site.status()["alarms"]
    with site.running():
        site.wait_for_alarms("device-stale")
    site.configure(door(site, points={"leak": site.file("leak", max_age_s=0)}))
    with site.running():
        renew(1930)
        assert site.status()["alarms"] == []


CALL = """import http.client, sys
address, method, path, token, wait = sys.argv[1:]
link = http.client.HTTPConnection(address)
body = '{"id": "job", "rack_w": 20000}' if method == "POST" else None
link.request(method, path, body, {"Authorization": "Bearer " + token} if token else {})
print(link.getresponse().status if wait else 0)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can call as other users")
@pytest.mark.parametrize("listen", ["127.0.0.1:0", "[::1]:0"])
def test_without_a_token_ordinary_users_may_only_read(site, listen):
    def call(uid, method, path, token="", wait="yes"):
        command = [sys.executable, "-Ic", CALL, site.address, method, path, token, wait]
        return int(subprocess.check_output(command, user=uid, cwd="/"))

    if listen.startswith("[") and " lo" not in subprocess.getoutput("cat /proc/net/if_inet6"):
        pytest.skip("loopback has no IPv6 address")
    ordinary, service = 54321, 321
    job, withdrawal = ("POST", "/v1/racks/r1/precool"), ("DELETE", "/v1/racks/r1/precool/job")
    site.configure(door(site), token_file=None, listen=listen)
    with site.running():
        assert call(ordinary, *job) == 403
        for uid in (0, service, *(user.pw_uid for user in pwd.getpwall() if user.pw_name == "slurm")):
            assert call(uid, *job) == 200
        assert call(ordinary, *withdrawal) == 403
        assert call(ordinary, "GET", "/metrics") == 200

        # The kernel may show root as the owner of a socket that its caller has closed.
        site.process.send_signal(signal.SIGSTOP)
        call(ordinary, *withdrawal, wait="")
        site.process.send_signal(signal.SIGCONT)
        site.status()
        assert site.status()["requests"] == ["job"]
        assert call(ordinary, *withdrawal, ADMIN_TOKEN) == 204

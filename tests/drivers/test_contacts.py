"""How a controller tells a quiet contact from one whose source has died."""

import functools
import json
import os
import signal
import subprocess
import time

from cluster import wait_for
from drivers.harness import door, reload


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

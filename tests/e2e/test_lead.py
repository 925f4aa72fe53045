"""Starts that can be foreseen cost no hold. The racks run in real time, so the slow cases share one minute."""

import time

import pytest
from cluster import Layout, wait_for
from slurm_support import LOCAL_ONLY, NO_STANDBY, await_controllers, events, release_of, requests, started_request

LEAD_S = 30
POLL_S = 5
WHOLE_RACK = "-N4 --gres=gpu:8"

pytestmark = LOCAL_ONLY


@pytest.fixture(scope="module")
def cluster(start_cluster):
    precool = NO_STANDBY | {"poll_s": POLL_S}
    cluster = start_cluster(
        Layout(racks=3, nodes_per_rack=4, precool=precool, controller_racks={"*": {"lead_s": LEAD_S}})
    )
    await_controllers(cluster)
    return cluster


@pytest.fixture(scope="module")
def jobs(cluster):
    # It draws no power, so only a forecast can open the valve for the job behind it.
    cool = cluster.sbatch("-N4 -c16 -Cr1 -t1")
    cluster.await_state(cool, "RUNNING")
    return {
        "behind": cluster.sbatch(f"{WHOLE_RACK} -Cr1 -t5"),
        "timed": cluster.sbatch(f"{WHOLE_RACK} -Cr2 --begin=now+60"),
    }


def test_a_cancelled_forecast_is_withdrawn_by_the_next_poll(cluster, jobs):
    # Its rack hears of it at once, but the valve is not due to move for another ten seconds.
    job = cluster.sbatch(f"{WHOLE_RACK} -Cr3 --begin=now+{LEAD_S + 14}")
    wait_for(lambda: f"lab-{job}-0" in requests(cluster, "r3"), "the forecast")
    cluster.run("scancel", str(job))
    cancelled = last_seen = time.monotonic()
    while True:
        asked = time.monotonic()
        if f"lab-{job}-0" not in requests(cluster, "r3") or asked - cancelled > 60:
            break
        last_seen = asked
        time.sleep(0.1)
    assert last_seen - cancelled < 2 * POLL_S


def test_a_job_that_nobody_foresaw_is_held_and_its_successor_is_not(cluster, jobs):
    wait_for(lambda: cluster.rack("r3")["output_pct"] < 35, "the valve to be nearly shut")
    first = cluster.sbatch(f"{WHOLE_RACK} -Cr3", "sleep 10")
    second = cluster.sbatch(f"{WHOLE_RACK} -Cr3")
    started_request(cluster, "r3", second)
    assert release_of(cluster, first)["value"] > 0
    assert events(cluster, second, "held") == []


def test_a_begin_job_is_announced_a_lead_time_ahead_and_is_not_held(cluster, jobs):
    cluster.await_state(jobs["timed"], "RUNNING", timeout=120)
    release = release_of(cluster, jobs["timed"])
    (forecast,) = events(cluster, jobs["timed"], "forecast")
    assert forecast["rack"] == "r2"
    assert release["time"] - forecast["time"] >= LEAD_S
    assert release["kind"] == "precooled"
    assert events(cluster, jobs["timed"], "held") == []


def test_a_job_behind_one_that_reaches_its_limit_is_not_held(cluster, jobs):
    cluster.await_state(jobs["behind"], "RUNNING", timeout=150)
    assert release_of(cluster, jobs["behind"])["kind"] == "precooled"
    assert events(cluster, jobs["behind"], "held") == []
    # Backfill has blanked its plan many times by now.
    assert [event["rack"] for event in events(cluster, jobs["behind"], "forecast")] == ["r1"]

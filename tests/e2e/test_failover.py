"""A backup slurmctld, with a daemon beside each. Two slurmctlds need two hosts, so this runs under compose only."""

import pytest
from cluster import Layout, wait_for
from slurm_support import COMPOSE_ONLY, PATIENT_RACKS, requests, started_request

pytestmark = COMPOSE_ONLY


@pytest.fixture(scope="module")
def cluster(start_cluster):
    timeouts = "SlurmctldTimeout=6\nMessageTimeout=5"
    return start_cluster(
        Layout(racks=1, nodes_per_rack=2, backup=True, speed=20, slurm_conf=timeouts, controller_racks=PATIENT_RACKS)
    )


def acting(cluster):
    return [daemon for daemon in ("precoold", "precoold2") if cluster.status(daemon)["acting"]]


def test_only_the_daemon_beside_the_controlling_slurmctld_acts(cluster):
    wait_for(lambda: acting(cluster) == ["precoold"], "the first daemon to act")
    before = cluster.sbatch("--gres=gpu:8")
    started_request(cluster, "r1", before)
    assert f"job {before}" not in cluster.log("precoold2")

    cluster.stop("slurmctld")
    wait_for(lambda: acting(cluster) == ["precoold2"], "the second daemon to take over", 120)
    during = cluster.sbatch("--gres=gpu:8")
    assert started_request(cluster, "r1", during)["rack_w"] == 8400
    cluster.await_log("precoold2", f"job {during}: rack r1: announced")
    assert f"job {during}" not in cluster.log("precoold")
    cluster.run("scancel", str(before))
    wait_for(lambda: f"lab-{before}-0" not in requests(cluster, "r1"), "the first daemon's request to be withdrawn")

    cluster.start("slurmctld")
    wait_for(lambda: acting(cluster) == ["precoold"], "the first daemon to act again", 120)
    wait_for(lambda: cluster.status()["racks"][0]["booked_w"] == 4800, "its ledger to catch up")
    assert cluster.job(during)["JobState"] == "RUNNING"

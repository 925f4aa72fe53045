"""kill -9 before each write of a turn that needs a gate and a pass. It waits for leases, so it is not in CI."""

import time

import pytest
from cluster import Cluster, LocalHosts, wait_for
from cluster.stream import tight_layout
from slurm_support import events, fenced, reservations, restart_daemon_to_be_killed

MOST_WRITES = 9


def play_a_turn(cluster):
    """Gives the job, once it runs or the daemon has died."""

    def until(condition, what):
        wait_for(lambda: not cluster.is_up("precoold") or condition(), what)

    tenant = cluster.sbatch("-w r1n1 -t20 --gres=gpu:8")
    cluster.await_state(tenant, "RUNNING")
    cluster.write("armed", str(cluster.allowed))
    job = cluster.sbatch("-w r1n[1-4] -t10 --gres=gpu:4")
    until(lambda: any("-gate-" in name for name in reservations(cluster)), "the gate")
    cluster.run("scancel", str(tenant))
    until(lambda: cluster.job(job)["JobState"] == "RUNNING" and len(fenced(cluster)) == 4, "the job to run")
    until(lambda: list(reservations(cluster)) == ["precool"] or events(cluster, job, "precooled"), "the pass to end")
    return job


@pytest.mark.parametrize(
    "allowed", [pytest.param(n, marks=pytest.mark.xdist_group(str(n))) for n in range(MOST_WRITES)]
)
def test_everything_is_back_to_normal_within_150_s(build, allowed):
    with Cluster(tight_layout(racks=1, precool={"placement": {"patience_s": 2}}), LocalHosts(), build) as cluster:
        cluster.allowed = allowed
        restart_daemon_to_be_killed(cluster)
        wait_for(lambda: fenced(cluster), "the fence")
        job = play_a_turn(cluster)
        # The last cases die at a renewal of the fence, which shows that every write of the turn has had its case.
        assert cluster.is_up("precoold") or allowed < MOST_WRITES - 1
        wait_for(lambda: not cluster.is_up("precoold"), "the daemon to die", 400)
        died, left = time.monotonic(), sorted(reservations(cluster))

        def is_normal():
            record = cluster.job(job)
            return not reservations(cluster) and record["JobState"] == "RUNNING" and "Reservation" not in record

        wait_for(is_normal, "the reservations to lapse and the job to run", 150)
        print(f"after {allowed} writes, {left} were gone in {time.monotonic() - died:.0f} s")
        assert cluster.job(job)["Restarts"] == "0"
        assert not {"reserved", "drained", "down"} & cluster.node_states()

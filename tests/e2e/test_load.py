"""Many jobs at once, and many polls."""

import re
from pathlib import Path

import pytest
from cluster import Layout, wait_for
from slurm_support import LOCAL_ONLY, NO_STANDBY, PATIENT_RACKS, close_valves, holds_batch_jobs, metric, started_request

pytestmark = LOCAL_ONLY


@pytest.fixture(scope="module")
def lab(start_cluster):
    precool = NO_STANDBY | {"max_hold_s": 400}
    layout = Layout(racks=5, nodes_per_rack=5, plugin=False, speed=20, precool=precool, controller_racks=PATIENT_RACKS)
    return start_cluster(layout)


def hooks_running(cluster):
    def is_hook(file):
        try:
            return f"precool-prolog\0--config\0{cluster.folder}/".encode() in file.read_bytes()
        except OSError:
            return False

    return sum(map(is_hook, Path("/proc").glob("[0-9]*/cmdline")))


def test_thousands_of_polls_leave_the_heap_as_it_was(cluster):
    started_request(cluster, "r1", cluster.sbatch("-w r1n1 --gres=gpu:8"))
    cluster.sbatch("--hold --array=1-9 --gres=gpu:8")
    output = cluster.run(cluster.build / "tests/e2e/polls", cluster.folder / "precool.toml").stdout
    early, late, unchanged, refused = map(int, output.split())
    assert (unchanged > 0, refused) == (True, 2200)
    assert late - early < 16 * 2000  # less than one smallest allocation a round


def test_the_200_tasks_of_an_array_share_one_hold_and_few_queries(cluster):
    if not holds_batch_jobs(cluster):
        pytest.skip("on this Slurm only the plugin holds batch jobs")
    close_valves(cluster, speed=0.01)
    holds = metric(cluster, 'events_total{kind="held"}')
    cluster.run("scontrol", "update", "partition=gpu", "state=down")
    cluster.sbatch("--array=1-200 --gres=gpu:1")
    cluster.run("sdiag", "--reset")
    cluster.run("scontrol", "update", "partition=gpu", "state=up")
    wait_for(lambda: metric(cluster, "jobs") == 200, "every task to be booked", 120)
    # The first few of each rack need no more flow than it has.
    wait_for(lambda: 150 < hooks_running(cluster) == metric(cluster, "held_jobs"), "one process for each held task")
    calls = dict(re.findall(r"REQUEST_(JOB_INFO\w*) .*count:(\d+)", cluster.run("sdiag").stdout))
    assert sum(map(int, calls.values())) < 200
    close_valves(cluster, speed=20)
    wait_for(lambda: cluster.run("squeue", "-h", "-r", "-tR").stdout.count("\n") == 200, "every task to run", 120)
    assert metric(cluster, 'events_total{kind="held"}') - holds <= 200

"""Jobs that a fence could starve, and users who could turn it. Each rack can cool two of its four nodes."""

import contextlib

import pytest
from cluster import wait_for
from cluster.stream import tight_layout
from slurm_support import LOCAL_ONLY, await_polls, empty, events, fenced, racks_of, reload, reservations

HEAVY = "--gres=gpu:8"
SLURM_CONF = """SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=10
PartitionName=gpu Nodes=ALL Default=YES
PartitionName=other Nodes=r1n4"""

pytestmark = LOCAL_ONLY


@pytest.fixture(scope="module")
def lab(start_cluster):
    return start_cluster(tight_layout(racks=2, slurm_conf=SLURM_CONF, memory_mb={"r2n4": 4000}))


@pytest.fixture
def cluster(lab):
    wait_for(lambda: len(fenced(lab)) == 4, "two nodes of each rack to be fenced")
    yield lab
    empty(lab)


@contextlib.contextmanager
def reserved(cluster, terms):
    cluster.run("scontrol", "create", "res=own", "users=daemon", *terms.split())
    try:
        await_polls(cluster, 3)
        yield
    finally:
        cluster.run("scontrol", "delete", "res=own", check=False)


@contextlib.contextmanager
def drained(cluster, name):
    cluster.run("scontrol", "update", f"node={name}", "state=drain", "reason=repair")
    try:
        yield
    finally:
        cluster.run("scontrol", "update", f"node={name}", "state=resume")


def running(cluster):
    return cluster.run("squeue", "-h", "-r", "-tR,CF", "-o%A").stdout.split()


def test_a_job_that_only_one_node_has_the_memory_for(cluster):
    assert cluster.await_state(cluster.sbatch(f"--mem=3000 {HEAVY}"), "RUNNING")["NodeList"] == "r2n4"


def test_a_heterogeneous_job(cluster):
    job = cluster.sbatch("-N3 --gres=gpu:4 : -N3 --gres=gpu:3")
    assert sum((racks_of(cluster, f"{job}+0") + racks_of(cluster, f"{job}+1")).values()) == 6
    assert events(cluster, job, "overload") == []


def test_a_job_that_wants_nodes_in_a_row(cluster):
    assert max(racks_of(cluster, cluster.sbatch(f"-N2 --contiguous -x r1n1,r2n2 {HEAVY}")).values()) <= 2


def test_a_job_beside_a_drained_node_in_maintenance(cluster):
    with drained(cluster, "r1n1"), reserved(cluster, "nodes=r1n1 start=now duration=60 flags=maint"):
        assert racks_of(cluster, cluster.sbatch(f"-N4 {HEAVY}")) == {"r1": 2, "r2": 2}


def test_a_job_that_is_too_long_for_nodes_with_a_later_reservation(cluster):
    later = ",".join(set(cluster.layout.nodes) - fenced(cluster))
    with reserved(cluster, f"nodes={later} start=now+1hour duration=60"):
        assert racks_of(cluster, cluster.sbatch(f"-N4 -t120 {HEAVY}")) == {"r1": 2, "r2": 2}


def test_a_job_behind_seventy_that_wait_for_a_drained_node(cluster):
    with drained(cluster, "r1n4"):
        cluster.run("sh", "-c", f"for i in $(seq 70); do sbatch -p other {HEAVY} --wrap true; done")
        assert racks_of(cluster, cluster.sbatch(f"-w r2n4 {HEAVY}")) == {"r2": 1}
        cluster.cancel_all()


@pytest.mark.parametrize("hijack", [["-N6 -c1 --precool-watts=1e9"], ["-t7-0 -c1 -w r1n1", "-N8 -c16 -t10"]])
def test_no_user_can_close_the_cluster(cluster, hijack):
    first, *rest = (cluster.sbatch(options) for options in hijack)
    cluster.await_state(first, "RUNNING")
    for job in rest:
        wait_for(lambda job=job: events(cluster, job, "turn"), "its turn")
    await_polls(cluster, 3)
    cluster.await_state(cluster.sbatch(f"-t5 {HEAVY}", "true"), "COMPLETED")


def test_a_gate_admits_short_jobs_and_a_pass_only_its_own(cluster):
    tenant = cluster.sbatch(f"-N2 -C r1 -t20 {HEAVY}")
    cluster.await_state(tenant, "RUNNING")
    wide = cluster.sbatch("-N8 --gres=gpu:4 -t10")
    wait_for(lambda: any("-gate-" in name for name in reservations(cluster)), "the gate")
    long = cluster.sbatch("--no-requeue --gres=gpu:4 -t60")
    cluster.await_state(cluster.sbatch(f"-t5 {HEAVY}", "true"), "COMPLETED")
    await_polls(cluster, 2)
    assert (
        "It has its turn: by the time limits of running jobs, it starts within"
        in cluster.precool("why", str(wide)).stdout
    )
    assert "only jobs that end within" in cluster.precool("why", str(long)).stdout
    cluster.run("scancel", str(tenant))
    assert racks_of(cluster, wide) == {"r1": 4, "r2": 4}
    await_polls(cluster, 5)
    assert cluster.job(long)["JobState"] == "PENDING"


@pytest.mark.parametrize("terms", ["corecnt=1,1,1,1,1,1,1,1 flags=overlap", "flags=maint"])
def test_a_reservation_on_every_node_does_not_let_the_queue_in(cluster, terms):
    if "corecnt" in terms and cluster.release >= (23, 11):
        terms = "TRESPerNode=cpu=1 flags=overlap"
    with reserved(cluster, f"nodes=r1n[1-4],r2n[1-4] start=now duration=60 {terms}"):
        cluster.sbatch(f"--array=1-8 -t5 {HEAVY}")
        if "maint" in terms:
            cluster.run("scontrol", "delete", "res=own")
        wait_for(lambda: len(running(cluster)) >= 4, "the jobs that fit")
        await_polls(cluster, 5)
        assert len(running(cluster)) == 4


def test_jobs_without_gpus_do_not_wait_behind_the_fence(cluster):
    cluster.sbatch("--array=1-8 -c16")
    wait_for(lambda: len(running(cluster)) == 8, "every node to be busy")


def test_a_rack_with_room_for_two_gpus_runs_two(cluster):
    cluster.layout.site_racks = {"r1": {"capacity_w": 2400 + 1000}}
    cluster.write_configuration()
    reload(cluster)
    try:
        wait_for(lambda: len(fenced(cluster)) == 6, "the rack to close")
        cluster.sbatch("--array=1-4 -C r1 --gres=gpu:1")
        wait_for(lambda: len(running(cluster)) >= 2, "the jobs that fit")
        await_polls(cluster, 5)
        assert len(running(cluster)) == 2
    finally:
        cluster.layout.site_racks = {}
        cluster.write_configuration()
        reload(cluster)

"""Without the plugin, Slurm never launches a batch job that is suspended in its hold."""

import pytest
from cluster import Layout, wait_for
from slurm_support import (
    NO_STANDBY,
    PATIENT_RACKS,
    await_polls,
    close_valves,
    events,
    holds_batch_jobs,
    restart_daemon,
    restart_daemon_to_be_killed,
)

WHOLE_RACK = "-N4 --gres=gpu:8"
SHAPES = {
    "plain": WHOLE_RACK,
    "no-requeue": f"--no-requeue {WHOLE_RACK}",
    "array": f"--array=7 {WHOLE_RACK}",
    "heterogeneous": "--no-requeue -N3 --gres=gpu:8 : --no-requeue -N1 --gres=gpu:8",
}


@pytest.fixture(scope="module")
def lab(start_cluster):
    layout = Layout(
        racks=1, nodes_per_rack=4, plugin=False, speed=20, precool=NO_STANDBY, controller_racks=PATIENT_RACKS
    )
    cluster = start_cluster(layout)
    if not holds_batch_jobs(cluster):
        pytest.skip("on this Slurm only the plugin holds batch jobs")
    return cluster


def submit(cluster, options):
    """Gives the job, and a file to which each launch of its script adds a line."""
    job = cluster.sbatch(options, f"echo launched >>{cluster.folder}/launches-$SLURM_JOB_ID; sleep 600")
    return job, cluster.folder / f"launches-{job}"


def suspend_in_its_hold(cluster, options):
    close_valves(cluster, speed=0.01)
    holds = cluster.log("precoold").count("held for")
    job, launches = submit(cluster, options)
    wait_for(lambda: cluster.log("precoold").count("held for") > holds, "the hold")
    cluster.run("scontrol", "suspend", str(job))
    return job, launches


def await_launch(cluster, job, launches):
    wait_for(lambda: events(cluster, job, "relaunched"), "the job to be put back")
    close_valves(cluster, speed=20)

    def is_launched():
        # Slurm 22.05 would make a requeued job wait for two minutes.
        if cluster.job(job)["JobState"] == "PENDING":
            for part in cluster.run("squeue", "-h", "-o%i", f"-j{job}").stdout.split():
                cluster.run("scontrol", "update", f"job={part}", "starttime=now", check=False)
        return launches.exists() and launches.read_text()

    assert wait_for(is_launched, "the job's script", 120) == "launched\n"


@pytest.mark.parametrize("shape", SHAPES)
def test_a_job_that_is_suspended_in_its_hold_runs_once_it_is_resumed(cluster, shape):
    job, launches = suspend_in_its_hold(cluster, SHAPES[shape])
    await_polls(cluster, 4)
    assert (cluster.job(job)["JobState"], events(cluster, job, "relaunched")) == ("SUSPENDED", [])
    cluster.run("scontrol", "resume", str(job))
    await_launch(cluster, job, launches)
    record = cluster.job(job)
    assert (record["Restarts"], record["Requeue"]) == ("1", "0" if "--no-requeue" in SHAPES[shape] else "1")


def test_a_daemon_that_is_killed_in_a_relaunch_leaves_no_requeue_for_the_next_to_put_back(cluster):
    job, _ = suspend_in_its_hold(cluster, SHAPES["no-requeue"])
    restart_daemon_to_be_killed(cluster)
    cluster.write("armed", "1")
    cluster.run("scontrol", "resume", str(job))
    wait_for(lambda: not cluster.is_up("precoold"), "the daemon to die before its second write")
    (cluster.folder / "armed").unlink()
    assert (cluster.job(job)["Restarts"], cluster.job(job)["Requeue"]) == ("1", "1")
    restart_daemon(cluster)
    wait_for(lambda: cluster.job(job)["Requeue"] == "0", "--no-requeue to be put back")


def test_the_next_daemon_finds_a_job_that_was_resumed_while_none_ran(cluster):
    job, launches = suspend_in_its_hold(cluster, WHOLE_RACK)
    cluster.stop("precoold")
    cluster.run("scontrol", "resume", str(job))
    restart_daemon(cluster)
    await_launch(cluster, job, launches)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_job_that_is_suspended_just_after_its_launch_is_left_alone(cluster, shape):
    job, launches = submit(cluster, SHAPES[shape])
    wait_for(launches.exists, "the job's script")
    cluster.run("scontrol", "suspend", str(job))
    cluster.run("scontrol", "resume", str(job))
    await_polls(cluster, 4)
    cluster.run("scontrol", "reconfigure")
    restart_daemon(cluster)
    await_polls(cluster, 4)
    record = cluster.job(job)
    assert (record["JobState"], record["Restarts"], events(cluster, job, "relaunched")) == ("RUNNING", "0", [])


def test_of_an_arrays_tasks_only_the_one_that_was_never_launched_is_put_back(cluster):
    # The last task to start has the array's own id, by which Slurm's calls may mean all of its tasks.
    array, launches = submit(cluster, "--hold --array=1-2 -N2 --gres=gpu:8")
    cluster.run("scontrol", "release", f"{array}_1")
    first = int(cluster.await_state(f"{array}_1", "RUNNING")["JobId"])
    wait_for((cluster.folder / f"launches-{first}").exists, "the first task's script")
    close_valves(cluster, speed=0.01)
    cluster.run("scontrol", "release", f"{array}_2")
    wait_for(lambda: events(cluster, f"{array}_2", "held"), "the second task's hold")
    for verb in ("suspend", "resume"):
        cluster.run("scontrol", verb, str(array))
    await_launch(cluster, f"{array}_2", launches)
    assert cluster.job(f"{array}_1")["Restarts"] == "0"

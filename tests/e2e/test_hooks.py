"""The slurmctld hooks alone, the plugin alone, and both."""

import re

import pytest
from cluster import Layout, wait_for
from slurm_support import NO_STANDBY, PATIENT_RACKS, close_valves, events, holds_batch_jobs, release_of, started_request

INSTALLS = {"slurmctld hooks": {"plugin": False}, "plugin": {"slurmctld_hooks": False}, "both": {}}


@pytest.fixture(scope="module", params=INSTALLS)
def lab(start_cluster, request):
    layout = Layout(racks=1, nodes_per_rack=4, speed=5, precool=NO_STANDBY, controller_racks=PATIENT_RACKS)
    vars(layout).update(INSTALLS[request.param])
    return start_cluster(layout)


@pytest.mark.parametrize("command", ["sbatch", "srun", "salloc"])
def test_the_job_is_held_once_and_its_heat_meets_an_open_valve(cluster, command):
    if command == "sbatch" and not holds_batch_jobs(cluster):
        pytest.skip("on this Slurm only the plugin holds batch jobs")
    close_valves(cluster, speed=5)
    heat = [cluster.heat, "3600", "600"]
    launch = {"sbatch": ["-o/dev/null", "--wrap", " ".join(["srun", *heat])], "srun": heat, "salloc": ["srun", *heat]}
    with cluster.popen(command, "-N4", "--gres=gpu:8", *launch[command]):
        try:
            hot = wait_for(lambda: [row for row in cluster.trace("r1") if row[1] > 2400], "the job's heat")
            job = cluster.run("squeue", "-h", "-o%A").stdout.strip()
            assert hot[0][2] > cluster.trace("r1")[0][2]  # past its dead time, the valve is moving
            assert started_request(cluster, "r1", job)["rack_w"] == 16800
            assert len(events(cluster, job, "held")) == 1
            assert release_of(cluster, job)["kind"] == "precooled"
        finally:
            cluster.cancel_all()


@pytest.mark.parametrize("command", ["srun", "salloc"])
def test_a_user_at_a_terminal_is_told_why_the_job_waits(cluster, command):
    close_valves(cluster, speed=5)
    typed = f"{command} -N4 --gres=gpu:8 {'srun ' if command == 'salloc' else ''}true"
    shown = cluster.run(
        "python3", "-c", "import pty, sys; sys.exit(pty.spawn(sys.argv[1:]) != 0)", *typed.split()
    ).stdout
    assert re.search(r"precool: job \d+ is held for about \d+ s: rack r1 is opening", shown)


def test_the_hint_arrives_through_either_hook(cluster):
    if not cluster.layout.plugin:
        assert "unrecognized" in cluster.run("sbatch", "--precool-watts=1", "--wrap=true", check=False).stderr
        return
    job = cluster.sbatch("-w r1n1 --gres=gpu:1 --precool-watts=1400")
    wait_for(lambda: "the hint of 1400 W" in cluster.precool("why", str(job), check=False).stdout, "the hint")


def test_check_accepts_each_way_of_installing(cluster):
    verdict = "All is well" if holds_batch_jobs(cluster) else "batch jobs do not wait for their racks"
    assert verdict in cluster.precool("check", check=False).stdout


@pytest.mark.parametrize("command", ["sbatch", "srun"])
def test_a_job_that_meets_a_reconfigure_in_its_hold_still_runs(cluster, command):
    close_valves(cluster, speed=0.01)
    mark = cluster.folder / f"{command}-ran"
    launch = ["-o/dev/null", f"--wrap=touch {mark}"] if command == "sbatch" else ["touch", mark]
    holds = cluster.log("precoold").count("held for")
    with cluster.popen(command, "-N4", "--gres=gpu:8", *launch):
        try:
            wait_for(lambda: mark.exists() or cluster.log("precoold").count("held for") > holds, "the hold")
            cluster.run("scontrol", "reconfigure")
            close_valves(cluster, speed=20)
            # An srun that asks for its step just as the prolog is run again asks next after SlurmctldTimeout.
            wait_for(mark.exists, "the job to run", 180)
        finally:
            cluster.cancel_all()

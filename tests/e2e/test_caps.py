"""Caps on real Slurm, with stand-in GPUs that obey them. A node draws 600 W, and 700 W more for each GPU."""

import re
import shutil
import signal
import time
from datetime import datetime

import pytest
from cluster import gpus, wait_for
from cluster.gpus import NODE_IDLE_W, NODE_W
from slurm_support import LOCAL_ONLY, close_valves, configure, empty, events, restart_daemon

pytestmark = LOCAL_ONLY

R1 = ("r1n1", "r1n2")
FOUND = [700] * 8 + [680] * 8
AS_NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")


@pytest.fixture(scope="module")
def lab(start_cluster):
    lab = start_cluster(gpus.plates_layout(racks=2, nodes_per_rack=2, is_open=True))
    gpus.install(lab)
    for gpu in range(8):
        lab.write(f"nvml/r1n2/{gpu}.limit", "680")
    gpus.start_agents(lab, *lab.layout.nodes)
    return lab


@pytest.fixture(autouse=True)
def leaves_the_gpus_as_found(cluster):
    yield
    for rack in cluster.layout.rack_names:
        cluster.precool("budget", "clear", rack, check=False)
    empty(cluster)
    await_found(cluster)


def await_found(cluster):
    wait_for(lambda: gpus.limits(cluster, *R1) == FOUND, "each GPU to have the limit that it had", 180)


def run_on(cluster, rack, options="", **work):
    job = gpus.train(cluster, f"-N2 --gres=gpu:8 -C {rack} {options}", **work)
    wait_for(lambda: gpus.steps(cluster, job), f"job {job} to draw", 180)
    return job


def draw(cluster, job):
    return 2 * NODE_IDLE_W + gpus.steps(cluster, job)[-1].watts


def lower(cluster, rack, watts):
    cluster.precool("budget", "set", rack, f"--watts={watts}", "--for-s=3600")


def await_fit(cluster, job, capacity, least=0.93):
    wait_for(lambda: least * capacity <= draw(cluster, job) <= capacity, f"a draw just within {capacity} W", 180)


def await_reports(cluster, node="r1n1", rounds=4):
    """Waits until the agent has read its GPUs that often."""
    reads = cluster.write(f"nvml/{node}/0.reads", "")
    wait_for(lambda: len(reads.read_text()) >= rounds, "the agent's readings")


def test_jobs_ride_through_a_loss_of_cooling_and_get_their_time_back(cluster):
    # At its least limit this job needs over two minutes, and Slurm looks at time limits every 30 s.
    timed = run_on(cluster, "r2", "-t1", work_s=50)
    lower(cluster, "r2", 5500)

    job = run_on(cluster, "r1")
    gpus.leave_cooling(cluster, "r1", 0.5)
    capacity = wait_for(lambda: (watts := cluster.rack("r1")["capacity_w"]) < 0.75 * 2 * NODE_W and watts, "the loss")
    await_fit(cluster, job, capacity)
    wait_for(lambda: len(set(gpus.limits(cluster, *R1))) == 1, "one cap for all the job's GPUs")
    assert re.search(
        r"capped for \d+ s, now to \d+ of 700 W each, because rack r1", cluster.precool("why", str(job)).stdout
    )

    for gpu in range(8):
        cluster.write(f"nvml/r1n2/{gpu}.limit", "700")
    wait_for(lambda: max(gpus.limits(cluster, *R1)) < 600, "the reset to be undone")
    await_fit(cluster, job, capacity)

    since = time.monotonic()
    cluster.stop("agent-r1n2", signal.SIGKILL)
    await_reports(cluster)
    gpus.start_agents(cluster, "r1n2")
    await_reports(cluster, "r1n2")
    cluster.stop("precoold", signal.SIGKILL)
    restart_daemon(cluster)
    await_reports(cluster, rounds=8)
    highest = max(step.watts for step in gpus.steps(cluster, job) if step.time > since)
    assert 2 * NODE_IDLE_W + highest <= max(capacity, cluster.rack("r1")["capacity_w"]) * 1.01

    gpus.leave_cooling(cluster, "r1", 1)
    await_found(cluster)
    assert cluster.job(job)["JobState"] == "RUNNING"

    assert cluster.await_state(timed, "COMPLETED", "TIMEOUT", timeout=300)["JobState"] == "COMPLETED"
    steps = gpus.steps(cluster, timed)
    assert steps[-1].time - steps[0].time > 95
    assert events(cluster, timed, "extended")


def test_time_that_was_given_back_outlasts_a_suspension(cluster):
    def end():
        return datetime.fromisoformat(cluster.job(job)["EndTime"])

    job = run_on(cluster, "r1", "-t10")
    first = end()
    for _ in range(2):
        before = end()
        lower(cluster, "r1", 6000)
        await_fit(cluster, job, 6000)
        await_reports(cluster, rounds=3)
        cluster.precool("budget", "clear", "r1")
        await_found(cluster)
        given = wait_for(lambda before=before: end() > before and end(), "the end to move")
        cluster.run("scontrol", "suspend", str(job))
        cluster.run("scontrol", "resume", str(job))
        assert end() >= given > first
    assert cluster.job(job)["TimeLimit"] <= "00:12:00"


def test_a_daemon_that_is_stopped_first_makes_up_for_the_caps_that_it_leaves(cluster):
    def end():
        return datetime.fromisoformat(cluster.job(job)["EndTime"])

    job = run_on(cluster, "r1", "-t60")
    first = end()
    lower(cluster, "r1", 6000)
    await_fit(cluster, job, 6000)
    await_reports(cluster)
    cluster.stop("precoold")
    given = (end() - first).total_seconds()
    restart_daemon(cluster)
    # The caps would stay for 900 s, in which the job loses between a quarter and three quarters of its time.
    assert 225 < given < 675 + 60
    assert "for the caps that stay while the daemon is stopped" in cluster.precool("why", str(job)).stdout


def test_a_gpu_that_refuses_its_limit_is_told_of(cluster):
    job = run_on(cluster, "r1")
    refusal = cluster.write("nvml/r1n1/0.set", "refuse")
    try:
        lower(cluster, "r1", 9000)
        wait_for(lambda: "a GPU of r1n1 refuses" in cluster.precool("why", str(job)).stdout, "the job to be told")
        wait_for(lambda: "of r1n1 refuse" in cluster.precool("check", check=False).stdout, "check to tell")
    finally:
        refusal.unlink()
    wait_for(lambda: gpus.limits(cluster, "r1n1")[0] < 700, "the agent to try again", 180)


def test_observing_pausing_and_releasing_each_lift_the_caps(cluster):
    job = run_on(cluster, "r1")
    lower(cluster, "r1", 9000)
    wait_for(lambda: "rack r1 is held within 9000 W" in cluster.precool("check", check=False).stdout, "check's note")
    wait_for(lambda: 0.93 * 9000 <= cluster.status()["racks"][0]["load_w"] <= 9000, "the capped load in the status")
    for lift, resume in [
        (lambda: cluster.precool("pause", "r1"), lambda: cluster.precool("resume", "r1")),
        (lambda: configure(cluster, mode="observe"), lambda: configure(cluster, mode="control")),
        (lambda: cluster.precool("release"), lambda: cluster.precool("resume")),
    ]:
        await_fit(cluster, job, 9000, least=0)
        lift()
        await_found(cluster)
        await_reports(cluster, rounds=3)
        assert gpus.limits(cluster, *R1) == FOUND
        assert cluster.status()["caps"]["jobs"] == 0
        resume()


def test_an_ordinary_user_can_neither_set_a_cap_nor_lift_one(cluster):
    if cluster.hosts.user != "root":
        pytest.skip("only root can act as another user")
    job = run_on(cluster, "r1")
    lower(cluster, "r1", 9000)
    await_fit(cluster, job, 9000, least=0)
    precool = shutil.copy(cluster.build / "cli/precool", cluster.folder)
    for words in "budget set r2 --watts=1 --for-s=60", "budget clear r1", "pause r1", "release":
        assert "only root" in cluster.run(*AS_NOBODY, precool, *words.split(), check=False).stderr

    cluster.stop("precoold", signal.SIGKILL)
    cluster.write("pose.py", POSE)
    pose = ["/usr/bin/python3", f"{cluster.folder}/pose.py", str(cluster.hosts.port("precoold"))]
    cluster.start("pose", "ctl", [*AS_NOBODY, *pose, str(cluster.hosts.munge_socket)])
    for node in cluster.layout.nodes:
        cluster.await_log(f"agent-{node}", "the reply is from uid 65534")
    await_reports(cluster, rounds=2)
    assert max(gpus.limits(cluster, *R1)) < 600
    assert set(gpus.limits(cluster, "r2n1", "r2n2")) == {700}
    cluster.stop("pose")
    restart_daemon(cluster)


# Answers on the daemon's port with all that is right but the user: it lifts r1's caps, and caps r2.
POSE = """
import http.server, json, subprocess, sys
class Daemon(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        call = self.rfile.read(int(self.headers["Content-Length"]))
        call = json.loads(subprocess.check_output(["unmunge", "-S", sys.argv[2], "-m", "/dev/null"], input=call))
        jobs = [{"job": 1, "restart": 0, "indices": [0], "weight": 1, "cap_w": 200}] * call["node"].startswith("r2")
        reply = json.dumps({"reply_to": call["nonce"], "label": "x", "orders": {"gpu_types": [], "jobs": jobs}})
        sealed = subprocess.check_output(["munge", "-S", sys.argv[2], "-s", reply])
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\n" + sealed)
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Daemon).serve_forever()
"""


def test_below_the_least_limits_the_sites_program_gets_the_jobs_and_none_is_stopped(cluster):
    program = cluster.write("floor", f'#!/bin/sh\necho "$@" >>{cluster.folder}/floored\n', 0o755)
    floored = cluster.write("floored", "")
    partition = cluster.run("sinfo", "-ho", "%R").stdout.split()[0]
    priorities = {"partition_priority": {partition: 1, partition[:-1]: 2}, "qos_priority": {"urgnet": 1}}
    configure(cluster, caps={"floor_command": [program, "first"]} | priorities)
    unknown = re.findall(r"(\w+) names (\S+), which Slurm", cluster.precool("check", check=False).stdout)
    assert unknown == [("partition_priority", partition[:-1]), ("qos_priority", "urgnet")]
    job = run_on(cluster, "r1")
    lower(cluster, "r1", 3000)
    wait_for(lambda: set(gpus.limits(cluster, *R1)) == {gpus.LEAST_W}, "the least limits")
    wait_for(floored.read_text, "the site's program")
    assert cluster.status()["racks"][0]["at_floor"]
    assert "floor_command" not in cluster.precool("check", check=False).stdout
    restart_daemon(cluster)
    wait_for(lambda: cluster.status()["racks"][0]["protected"], "the new daemon to protect the rack")
    await_reports(cluster, rounds=3)
    await_reports(cluster)
    assert re.fullmatch(f"first (rack )?r1 {job}\n", floored.read_text())
    assert cluster.job(job)["JobState"] == "RUNNING"
    cluster.write("floor", "", 0o644)
    assert f"floor_command {program} cannot be run" in cluster.precool("check", check=False).stdout
    cluster.stop("agent-r1n2", signal.SIGKILL)
    wait_for(lambda: "caps are left on r1n2" in cluster.precool("check", check=False).stdout, "the left caps")
    gpus.start_agents(cluster, "r1n2")


def test_a_job_starts_under_a_rising_cap_where_it_would_have_been_held(cluster):
    cluster.layout.controller_racks["*"] |= {"min_flow_lpm": 4, "valve": {"stroke_s": 60}}
    cluster.write_configuration()
    close_valves(cluster, speed=1)
    job = run_on(cluster, "r1")
    wait_for(lambda: events(cluster, job, "uncapped"), "the ramp to end", 120)
    wait_for(lambda: gpus.steps(cluster, job)[-1].watts == sum(FOUND), "the full draw")
    watts = [step.watts for step in gpus.steps(cluster, job)]
    assert min(watts) < 0.95 * sum(FOUND)
    (release,) = events(cluster, job, "precooled")
    assert "starts under a cap that rises" in release["text"]
    assert max(outlet for *_, outlet in cluster.trace("r1")) < gpus.LIMIT_C

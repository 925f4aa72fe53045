"""Whatever breaks, jobs run within a bounded wait, no node drains, and a log says why."""

import signal

import pytest
from cluster import Layout, wait_for
from slurm_support import (
    NO_STANDBY,
    PATIENT_RACKS,
    close_valves,
    configure,
    events,
    metric,
    release_of,
    reload,
    requests,
    restart_daemon,
    started_request,
)

BIG = "-N4 --gres=gpu:8"


@pytest.fixture(scope="module")
def lab(start_cluster):
    return start_cluster(
        Layout(racks=1, nodes_per_rack=4, speed=20, precool=dict(NO_STANDBY), controller_racks=PATIENT_RACKS)
    )


def run_a_job(cluster):
    job = cluster.sbatch(BIG, "true")
    assert cluster.await_state(job, "COMPLETED")["Restarts"] == "0"
    return job


def both_hooks_say(cluster, job, cause):
    for log in ("hooks", "r1n1.own"):
        lines = [line for line in cluster.log(log).splitlines() if f"job {job} goes on without precool" in line]
        assert any(cause in line for line in lines), (log, lines)


def test_daemon_down(cluster):
    cluster.stop("precoold", signal.SIGKILL)
    both_hooks_say(cluster, run_a_job(cluster), "Connection refused")
    assert cluster.run("srun", "-N1", "--gres=gpu:8", "echo", "ran").stdout == "ran\n"
    restart_daemon(cluster)


def test_daemon_hung(cluster):
    cluster.signal("precoold", signal.SIGSTOP)
    try:
        both_hooks_say(cluster, run_a_job(cluster), "no answer in time")
    finally:
        cluster.signal("precoold", signal.SIGCONT)


NONSENSE = """
import socket, sys
with socket.create_server((sys.argv[1], int(sys.argv[2]))) as server:
    print("listening on", flush=True)
    while True:
        with server.accept()[0] as caller:
            caller.recv(65536)
            caller.sendall(sys.argv[3].encode())
"""


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("\x01\x02 rubbish", "not HTTP"),
        ("HTTP/1.0 200 OK\r\n\r\n[1, 2", "makes no sense"),
        ('HTTP/1.0 200 OK\r\n\r\n{"action": "wait", "ready_in_s": 1e99, "max_hold_s": 1}', "did not end the hold"),
    ],
    ids=["not http", "not json", "endless wait"],
)
def test_daemon_talking_nonsense(cluster, reply, cause):
    cluster.stop("precoold")
    address = [cluster.hosts.listen_address, str(cluster.hosts.port("precoold"))]
    cluster.start("impostor", "ctl", ["/usr/bin/python3", "-c", NONSENSE, *address, reply])
    cluster.await_log("impostor", "listening on")
    try:
        both_hooks_say(cluster, run_a_job(cluster), cause)
    finally:
        cluster.stop("impostor")
        restart_daemon(cluster)


@pytest.mark.parametrize(
    ("fault", "cause"), [("hang", "no answer within"), ("500", "HTTP 500"), ("garbage", "not JSON")]
)
def test_controller_misbehaving(cluster, fault, cause):
    cluster.http("cooling-r1", "PUT", "/stub/faults", {"http": fault})
    try:
        wait_for(lambda: cause in (cluster.status()["racks"][0]["trouble"] or ""), "the daemon to notice")
        release = release_of(cluster, run_a_job(cluster))
        assert release["kind"] == "unready"
        assert "the controller of rack r1 cannot be told" in release["text"]
        assert cause in release["text"]
        assert cause in cluster.log("precoold")
    finally:
        cluster.http("cooling-r1", "PUT", "/stub/faults", {"http": "none"})


def test_controller_down_and_back(cluster):
    cluster.stop("cooling-r1", signal.SIGKILL)
    job = cluster.sbatch(BIG)
    cluster.await_state(job, "RUNNING")
    assert release_of(cluster, job)["kind"] == "unready"
    wait_for(lambda: "controller silent" in cluster.precool("status").stdout, "status to show it")
    assert "start the controller" in cluster.precool("check", check=False).stdout
    cluster.start("cooling-r1")
    cluster.await_log("cooling-r1", "listening on")
    assert started_request(cluster, "r1", job)["rack_w"] == 16800


def test_a_rack_that_is_never_ready_costs_max_hold_s(cluster):
    close_valves(cluster, speed=0.01)
    configure(cluster, max_hold_s=3)
    assert "max_hold_s = 3 is over" in release_of(cluster, run_a_job(cluster))["text"]


def test_broken_configuration(cluster):
    cluster.write("precool.toml", "listen = = 1\n")
    reload(cluster, "the old configuration stays")
    started_request(cluster, "r1", cluster.sbatch(BIG))
    assert "precool.toml:1" in cluster.log("hooks")


def test_a_restarted_daemon_withdraws_what_ended_meanwhile_and_keeps_the_rest(cluster):
    ended, running = (cluster.sbatch("-N1 --gres=gpu:8") for _ in range(2))
    started_request(cluster, "r1", ended)
    started_request(cluster, "r1", running)
    foreign = {"id": "other-7-0", "start_in_s": 0, "rack_w": 3000}
    cluster.http("cooling-r1", "POST", "/v1/racks/r1/precool", foreign)
    cluster.stop("precoold", signal.SIGKILL)
    cluster.run("scancel", str(ended))
    restart_daemon(cluster)
    wait_for(lambda: set(requests(cluster, "r1")) == {f"lab-{running}-0", "other-7-0"}, "the leftover to go")
    assert events(cluster, running, "estimated")
    cluster.http("cooling-r1", "DELETE", "/v1/racks/r1/precool/other-7-0")


def test_a_hold_outlasts_a_daemon_restart_and_a_reconfigure(cluster):
    close_valves(cluster, speed=0.01)
    job = cluster.sbatch(BIG)
    wait_for(lambda: events(cluster, job, "held"), "the hold")
    cluster.stop("precoold", signal.SIGKILL)
    restart_daemon(cluster)
    cluster.run("scontrol", "reconfigure")
    wait_for(lambda: len(events(cluster, job, "held")) == 2, "the new daemon to hold it")
    close_valves(cluster, speed=20)
    started_request(cluster, "r1", job)
    assert cluster.await_state(job, "RUNNING")["Restarts"] == "0"


def test_with_slurmctld_down_the_load_does_not_fall(cluster):
    job = cluster.sbatch(BIG)
    started_request(cluster, "r1", job)
    cluster.stop("slurmctld")
    try:
        wait_for(lambda: metric(cluster, "slurm_up") == 0, "the daemon to notice")
        assert cluster.rack("r1")["load_w"] == 16800
    finally:
        cluster.start("slurmctld")
    wait_for(lambda: metric(cluster, "slurm_up") == 1, "the daemon to recover")
    assert list(requests(cluster, "r1")) == [f"lab-{job}-0"]


def test_a_hook_for_a_job_that_is_gone_returns_at_once(cluster):
    for job in (run_a_job(cluster), 987654):
        assert cluster.run("env", f"SLURM_JOB_ID={job}", cluster.build / "prolog/precool-prolog").stderr == ""


def test_without_libprecool_jobs_run_and_check_names_the_cause(cluster):
    cluster.run("cp", cluster.build / "plugin/precool.so", cluster.folder)
    cluster.write("plugstack.conf", f"optional {cluster.folder}/precool.so\n")
    job = run_a_job(cluster)
    assert f"job {job} goes on without precool: libprecool.so" in cluster.log("r1n1.own")
    assert "the plugin cannot load libprecool" in cluster.precool("check", check=False).stdout


def test_a_plugin_for_another_release_is_skipped_and_check_says_so(cluster):
    major, minor = cluster.release
    plugin = (cluster.build / "plugin/precool.so").read_bytes()
    versions = (bytes([micro, minor, major, 0]) for micro in range(30))
    (ours,) = (version for version in versions if version in plugin)
    (cluster.folder / "other").mkdir()
    (cluster.folder / "other/precool.so").write_bytes(plugin.replace(ours, bytes([0, 8, 19, 0])))
    cluster.write("plugstack.conf", f"optional {cluster.folder}/other/precool.so\n")
    run_a_job(cluster)
    assert "--wrap" in cluster.run("sbatch", "--help").stdout
    assert "is built for Slurm 19.08" in cluster.precool("check", check=False).stdout


def test_the_sites_own_prolog_is_chained_and_its_failure_counts(cluster):
    (cluster.folder / "prolog.d").mkdir()
    script = cluster.write(
        "prolog.d/10-site", f'#!/bin/sh\n[ "$SLURM_JOB_NAME" != bad ] && touch {cluster.folder}/ran\n', 0o755
    )
    try:
        assert release_of(cluster, run_a_job(cluster))["kind"] == "precooled"
        assert (cluster.folder / "ran").exists()
        cluster.await_state(cluster.sbatch("--no-requeue -J bad", "true"), "CANCELLED", "FAILED")
    finally:
        script.unlink()

"""The daemon keeps its fence and answers its hooks, whatever else is asked of it."""

import contextlib
import resource
import socket
import sqlite3
import time

import pytest
from cluster import wait_for
from cluster.stream import tight_layout
from slurm_support import LOCAL_ONLY, await_polls, edit, features, fenced, node, release_of, reload, restart_daemon

pytestmark = LOCAL_ONLY


@pytest.fixture(scope="module")
def lab(start_cluster):
    lab = start_cluster(
        tight_layout(racks=2, precool={"placement": {"feature_steps_kw": [2]}}, slurm_conf="MaxNodeCount=20")
    )
    wait_for(lambda: len(fenced(lab)) == 4, "the fence")
    return lab


def a_hook_is_answered(cluster):
    job = cluster.sbatch("--gres=gpu:8", "true")
    cluster.await_state(job, "COMPLETED")
    assert release_of(cluster, job)["kind"] == "precooled"
    assert "goes on without" not in cluster.log("hooks")


def test_a_reload_that_fails_late_leaves_the_running_daemon(cluster):
    edit(cluster, "precool.toml", "daemons = [", 'slurmctld_index = 5\ndaemons = ["127.0.0.1:1", ')
    edit(cluster, "slurm.conf", "", "SlurmctldHost=two(127.0.0.1)")
    reload(cluster, "the old configuration stays")
    cluster.write_configuration()
    a_hook_is_answered(cluster)


def test_status_and_release_work_with_a_mistake_in_the_file(cluster):
    edit(cluster, "precool.toml", "state_dir", "max_hold = 3\nstate_dir")
    assert "r2" in cluster.precool("status").stdout
    assert cluster.precool("pause", "r9", check=False).stderr.count("HTTP") == 0
    cluster.precool("release")
    assert not fenced(cluster)
    assert "cool_" not in cluster.run("sinfo", "-h", "-o%f %b").stdout
    cluster.precool("resume")


def test_a_rack_that_leaves_the_file_loses_our_marks(cluster):
    cluster.await_state(cluster.sbatch("-C r2 -N2 --gres=gpu:7"), "RUNNING")
    wait_for(lambda: node(cluster, "r2n4")["Weight"] != "1", "the tight rack's weight")
    text = (cluster.folder / "precool.toml").read_text()
    cluster.write("precool.toml", text[: text.rindex("[[rack]]")])
    restart_daemon(cluster)
    wait_for(lambda: {name[:2] for name in fenced(cluster)} == {"r1"}, "the fence to leave the rack")
    wait_for(lambda: node(cluster, "r2n4")["Weight"] == "1", "the site's weight")
    assert (features(cluster, "r2n4"), node(cluster, "r2n4")["AvailableFeatures"]) == ({"gpu", "r2"}, "gpu,r2")


def test_a_daemon_that_cannot_tell_its_slurmctld_refuses_to_start(cluster):
    conf = (cluster.folder / "slurm.conf").read_text().splitlines()
    hosts = ["SlurmctldHost=one(127.0.0.1)", "SlurmctldHost=two(127.0.0.1)"]
    cluster.write("two.conf", "\n".join(hosts + [line for line in conf if "SlurmctldHost" not in line]) + "\n")
    own = f'listen = "127.0.0.1:{cluster.hosts.port("other")}"\ndaemons = ["127.0.0.1:1", "127.0.0.1:2"]\n'
    rack = '[[rack]]\nname = "r1"\nnodes = "r1n1"\ncapacity_w = 9000\n'
    cluster.write("two.toml", f'{own}slurm_conf = "two.conf"\nstate_dir = "two"\n{rack}')
    refusal = cluster.run(cluster.build / "daemon/precoold", "--config=two.toml", check=False)
    assert (refusal.returncode != 0, "set slurmctld_index" in refusal.stderr) == (True, True)


def test_a_daemon_that_cannot_tell_which_racks_are_paused_refuses_to_start(cluster):
    (cluster.folder / "later").mkdir()
    cluster.write("later/paused", "precool paused racks, format 2\nr1\n")
    own = f'listen = "127.0.0.1:{cluster.hosts.port("other")}"\nslurm_conf = "slurm.conf"\nstate_dir = "later"\n'
    cluster.write("later.toml", f'{own}[[rack]]\nname = "r1"\nnodes = "r1n1"\ncapacity_w = 9000\n')
    refusal = cluster.run(cluster.build / "daemon/precoold", "--config=later.toml", check=False)
    assert (refusal.returncode != 0, "later/paused:1: expected" in refusal.stderr) == (True, True)

    # Not even root can read a folder as a file.
    (cluster.folder / "later/paused").unlink()
    (cluster.folder / "later/paused").mkdir()
    refusal = cluster.run("timeout", "60", cluster.build / "daemon/precoold", "--config=later.toml", check=False)
    assert (refusal.returncode, "later/paused: it cannot be read" in refusal.stderr) == (1, True)


def test_a_user_look_up_that_hangs_stops_no_poll(cluster):
    if cluster.hosts.user != "root":
        pytest.skip("changing user needs root")
    cluster.stop("precoold")
    preload = f"LD_PRELOAD={cluster.build}/tests/e2e/hanging-users.so"
    cluster.start("hung", "ctl", ["env", preload, f"{cluster.build}/daemon/precoold"])
    try:
        cluster.await_log("hung", "listening on")
        job = cluster.sbatch("--uid=daemon -D /tmp --gres=gpu:8")
        cluster.await_log("hung", f"job {job}: estimated")
        await_polls(cluster, 3)
    finally:
        cluster.stop("hung")


def test_long_reports_keep_no_hook_waiting(cluster):
    with (
        contextlib.closing(sqlite3.connect(cluster.folder / "precool-state/ctl/events.db", timeout=30)) as events,
        events,
    ):
        count = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 200000)"
        events.execute(
            f"{count} INSERT INTO events SELECT ? - 1e5 - i, 'unheld', 1e6 + i, 0, '', '', 0, 1, '' FROM n",
            [time.time()],
        )
    loop = f"until [ -e enough ]; do {cluster.build}/cli/precool report --since 90d >/dev/null; touch reported; done"
    with contextlib.ExitStack() as readers:
        for _ in range(8):
            readers.enter_context(cluster.popen("sh", "-c", loop))
        readers.callback(cluster.write, "enough", "")
        wait_for((cluster.folder / "reported").exists, "the first report")
        job = cluster.sbatch("--gres=gpu:8", "true")
        cluster.await_state(job, "COMPLETED")
    assert release_of(cluster, job)["kind"] == "precooled"
    assert "goes on without" not in cluster.log("hooks")


def test_thousands_of_dripping_connections_keep_no_hook_out(cluster):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 10_000:
        pytest.skip("a process may not open 10,000 files here")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as connections:
        for _ in range(9000):
            with contextlib.suppress(ConnectionError):
                drip = connections.enter_context(
                    socket.create_connection(("127.0.0.1", cluster.hosts.port("precoold")))
                )
                drip.sendall(b"POST /v1/call HTTP/1.1\r\nHost: a")
        a_hook_is_answered(cluster)


def test_a_drained_dynamic_node_can_be_deleted(cluster):
    cluster.run("scontrol", "create", "nodename=r1n5", "nodeaddr=127.0.0.1", "cpus=16", "state=future")
    edit(cluster, "precool.toml", "r1n[1-4]", "r1n[1-5]")
    reload(cluster)
    await_polls(cluster, 3)
    assert "r1n5" not in fenced(cluster)
    cluster.run("scontrol", "delete", "nodename=r1n5")

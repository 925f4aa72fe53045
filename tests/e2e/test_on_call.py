"""What the commands tell someone on call, and a backup of the state."""

import contextlib
import json
import re
import shutil
import sqlite3
import time

from cluster import wait_for
from slurm_support import (
    LOCAL_ONLY,
    await_controllers,
    close_valves,
    configure,
    events,
    release_of,
    restart_daemon,
    started_request,
)

pytestmark = LOCAL_ONLY


def test_status_and_why_tell_of_a_leak_and_its_age_outlasts_a_restart(cluster):
    job = cluster.sbatch("-w r1n1 --gres=gpu:8 --job-name=wet\x1b[2J")
    other = cluster.sbatch("-w r2n1 --gres=gpu:8")
    started_request(cluster, "r1", job)
    started_request(cluster, "r2", other)
    cluster.http("cooling-r1", "PUT", "/stub/racks/r1", {"fault": "leak"})
    try:
        wait_for(lambda: events(cluster, job, "exposed"), "the job to be told")
        shown = cluster.precool("status", "r1").stdout
        assert re.search(rf"^{job} +{cluster.hosts.user} +running +\d+ s +1 +3\.6 .*wet\\x1b\[2J$", shown, re.M)
        assert re.search(rf"^Critical: leak at rack r1, for \d+ s\. Racks: r1\. .* Jobs: {job}\.$", shown, re.M)
        assert "r2" not in shown
        assert "leak" not in cluster.precool("status", "r2").stdout + cluster.precool("why", str(other)).stdout
        assert "Rack r1 has had a leak for" in cluster.precool("why", str(job)).stdout

        wait_for(lambda: cluster.status()["incidents"][0]["age_s"] >= 8, "the leak to age")
        cluster.stop("cooling-r1")
        restart_daemon(cluster)
        assert cluster.status()["incidents"][0]["age_s"] >= 8
        assert re.search(r"last seen \d+ s ago at 4\.8 kW", cluster.precool("status").stdout)
        cluster.run("scancel", str(job))
        wait_for(lambda: events(cluster, job, "ended"), "the job's end")
        assert "rack r1: it ran while the rack had a leak" in cluster.precool("why", str(job)).stdout
    finally:
        if cluster.is_up("cooling-r1"):
            cluster.stop("cooling-r1")
        cluster.start_controller("cooling-r1")


def test_a_rack_that_does_not_exist_is_refused_with_a_suggestion(cluster):
    for command, message in [
        ("events --rack nope", "there is no rack nope; precool status lists them"),
        ("events --rack R1", "there is no rack R1; did you mean r1?"),
        ("status r-2", "there is no rack, loop or budget r-2; did you mean r2?"),
    ]:
        result = cluster.precool(*command.split(), check=False)
        assert (result.returncode, result.stderr) == (1, f"precool: {message}\n")
    assert cluster.precool("events", "--rack", "r1", "--since", "2001-01-01", "--until", "2001-01-02").stdout == ""


def test_events_name_a_task_as_squeue_does_and_why_finds_it_when_slurm_has_forgotten(cluster):
    array = cluster.sbatch("--array=3-4 --gres=gpu:1")
    task = cluster.await_state(f"{array}_3", "RUNNING")["JobId"]
    release_of(cluster, task)
    listed = cluster.precool("events").stdout
    assert f"job {array}_3: estimated" in listed
    assert f"job {task}:" not in listed
    with contextlib.closing(sqlite3.connect(cluster.folder / "precool-state/ctl/events.db", timeout=30)) as file, file:
        file.execute("INSERT INTO events VALUES (1e9, 'ended', 900007, 0, '', 'long ago', 0, 1, '900000_7')")
    assert "long ago" in cluster.precool("why", "900000_7").stdout
    assert "nothing is known of job 900000_8" in cluster.precool("why", "900000_8", check=False).stderr


def test_with_holds_turned_off_why_says_so(cluster):
    close_valves(cluster, speed=0.1)
    configure(cluster, max_hold_s=0)
    text = release_of(cluster, cluster.sbatch("-N2 --gres=gpu:8 -C r1"))["text"]
    assert text.endswith(": max_hold_s is 0, so no job waits for its racks")


def test_the_events_of_the_first_release_open_whole(cluster):
    cluster.stop("precoold")
    for old in (cluster.folder / "precool-state/ctl").glob("events.db*"):
        old.unlink()
    with contextlib.closing(sqlite3.connect(cluster.folder / "precool-state/ctl/events.db")) as file:
        file.executescript("""
            CREATE TABLE events (time REAL NOT NULL, kind TEXT NOT NULL, job INTEGER NOT NULL, uid INTEGER NOT NULL,
                rack TEXT NOT NULL, text TEXT NOT NULL, value REAL NOT NULL, gpus REAL NOT NULL);
            INSERT INTO events VALUES (strftime('%s') - 60, 'over_limit', 0, 0, 'gone', 'outlet over its limit', 7, 0);
            PRAGMA user_version = 1;""")
    restart_daemon(cluster)
    release_of(cluster, cluster.sbatch("--gres=gpu:1"))
    assert "rack gone: outlet over its limit" in cluster.precool("events", "--rack", "gone").stdout
    assert json.loads(cluster.precool("report", "--json").stdout)["over_limit_s"] >= 7
    assert cluster.status()["troubles"] == []
    copy = cluster.folder / "precool-state/ctl/events.db.format-1"
    assert copy.stat().st_mode & 0o077 == 0
    with contextlib.closing(sqlite3.connect(copy)) as file:
        assert file.execute("SELECT * FROM pragma_user_version, (SELECT count(*) FROM events)").fetchall() == [(1, 1)]


def test_a_backup_of_the_running_daemon_restores_its_events_history_pauses_and_reductions(cluster):
    now = int(time.time())
    cluster.write("trace.csv", f"job_id,user,start,end,node_watts_mean\n1,ann,{now - 7200},{now - 3600},3000\n")
    job = cluster.sbatch("-w r1n1 --gres=gpu:8")
    release_of(cluster, job)
    cluster.precool("pause", "r2")
    cluster.precool("budget", "set", "r1", "--watts", "7000", "--for-s", "3600")
    cluster.precool("history", "import", "trace.csv")
    history = cluster.precool("history", "export").stdout
    assert "ann" in history
    state = cluster.folder / "precool-state/ctl"
    assert (state / "events.db-wal").stat().st_size > 0  # A plain copy of events.db would lack these.
    try:
        cluster.precool("backup", "saved")
        assert (cluster.folder / "saved").stat().st_mode & 0o077 == 0
        assert "holds state already" in cluster.precool("restore", "saved", check=False).stderr

        cluster.stop("precoold")
        shutil.rmtree(state)
        cluster.precool("restore", "saved")
        restart_daemon(cluster)
        await_controllers(cluster)
        status = cluster.status()
        assert [(rack["paused"], rack["capacity_w"] == 7000) for rack in status["racks"]] == [
            (False, True),
            (True, False),
        ]
        assert release_of(cluster, job)["kind"] == "precooled"
        assert cluster.precool("history", "export").stdout == history
        assert status["troubles"] == []
    finally:
        cluster.precool("resume", check=False)
        cluster.precool("budget", "clear", "r1", check=False)

"""Two racks of two nodes with no controller and no hook, on one feed whose meter a real Prometheus scrapes."""

import fcntl
import json
import re
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from cluster import Layout, wait_for
from drivers.servers import Prometheus
from slurm_support import LOCAL_ONLY, edit, fenced, reservations, restart_daemon

IDLE_W, JOB_W, CAPACITY_W = 2400, 3600, 14000
HEAVY = "--gres=gpu:8"

pytestmark = LOCAL_ONLY


class Meter(BaseHTTPRequestHandler):
    """Measures the jobs by their own heat files, which are locked for as long as they run."""

    def do_GET(self):
        feed = self.server
        watts = feed.watts()
        feed.peak = max(feed.peak, watts)
        self.send_response(200)
        self.end_headers()
        text = f"feed_watts {watts}\nfeed_allowed_watts {feed.allowed}\n{feed.other_series}"
        self.wfile.write(text.encode() if feed.is_up else b"")

    def log_message(self, *_):
        pass


def is_locked(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.fixture(scope="module")
def feed(tmp_path_factory):
    with HTTPServer(("127.0.0.1", 0), Meter) as server:
        server.heat, server.foreign, server.allowed, server.peak, server.is_up = None, 0, CAPACITY_W, 0, True
        server.other_series = ""

        def watts():
            files = server.heat.glob("*/*") if server.heat else []
            return IDLE_W + server.foreign + JOB_W * sum(map(is_locked, files))

        server.watts = watts
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        with Prometheus(SimpleNamespace(folder=tmp_path_factory.mktemp("prometheus")), server.server_port) as scraper:
            server.url = scraper.url
            yield server
        server.shutdown()


@pytest.fixture(scope="module")
def lab(start_cluster, feed):
    budget = {"name": "feed-a", "nodes": "r[1-2]n[1-2]", "capacity_w": CAPACITY_W}
    budget |= {"power_query": "sum(feed_watts)", "capacity_query": "feed_allowed_watts"}
    settings = {"prometheus": {"url": feed.url, "poll_s": 0.5}, "budget": [budget]}
    racks = {"*": {"controller": None, "token_file": None, "capacity_w": 20000}}
    layout = Layout(nodes_per_rack=2, slurmctld_hooks=False, plugin=False, precool=settings, site_racks=racks)
    cluster = start_cluster(layout)
    for controller in cluster.layout.controllers:
        cluster.stop(controller)
    feed.heat = cluster.folder / "heat"
    return cluster


@pytest.fixture
def cluster(lab, feed):
    await_budget(lab, power_w=IDLE_W, booked_w=IDLE_W, unexplained_w=0, capacity_w=CAPACITY_W)
    wait_for(lambda: len(fenced(lab)) == 1, "one node to be fenced")
    feed.peak = 0
    yield lab
    feed.foreign, feed.allowed, feed.is_up = 0, CAPACITY_W, True
    lab.cancel_all()
    lab.precool("budget", "clear", "feed-a")


def await_budget(cluster, **figures):
    wait_for(lambda: figures.items() <= cluster.status()["budgets"][0].items(), f"the budget to show {figures}")


def submit(cluster, count, seconds, options=""):
    return [cluster.sbatch(f"{HEAVY} {options}", f"{cluster.heat} {JOB_W} {seconds}") for _ in range(count)]


def crash(cluster):
    cluster.stop("precoold", signal.SIGKILL)
    restart_daemon(cluster)


def test_jobs_fill_a_feed_and_no_more(cluster, feed):
    jobs = submit(cluster, 4, 600)
    await_budget(cluster, power_w=IDLE_W + 3 * JOB_W, booked_w=IDLE_W + 3 * JOB_W, unexplained_w=0)
    wait_for(lambda: "budget feed-a" in cluster.precool("why", str(jobs[3]), check=False).stdout, "the reason")
    cluster.run("scancel", str(jobs[0]))
    cluster.await_state(jobs[3], "RUNNING")
    assert feed.peak == IDLE_W + 3 * JOB_W
    found = cluster.precool("check").stdout
    assert "Prometheus answers every query" in found
    assert not re.search("controller|hook|cool_", found)
    metrics = cluster.http("precoold", "GET", "/metrics")[1]
    assert 'precool_budget_capacity_watts{budget="feed-a",kind="budget"} 14000' in metrics
    assert 'precool_queries_up{budget="feed-a"} 1' in metrics


def test_a_sum_that_has_lost_a_meter_is_not_believed_until_a_reload(cluster, feed):
    feed.other_series = 'feed_watts{meter="b"} 3000\n'
    await_budget(cluster, power_w=IDLE_W + 3000, unexplained_w=3000)
    feed.other_series = ""
    await_budget(cluster, queries_up=False, unexplained_w=3000)
    assert "selects 1 of the 2 series" in cluster.precool("status").stdout
    restart_daemon(cluster)
    await_budget(cluster, queries_up=False, unexplained_w=3000)
    edit(cluster, "slurm.conf", "", "PrivateData=jobs")
    cluster.await_log("precoold", "configuration reloaded")
    wait_for(lambda: "selects 1 of the 2 series" in cluster.precool("status").stdout, "the meter to stay missed")
    cluster.signal("precoold", signal.SIGHUP)
    await_budget(cluster, queries_up=True, power_w=IDLE_W)


def test_foreign_load_and_a_lower_allowance_stand_when_the_meter_goes_and_the_daemon_crashes(cluster, feed):
    def stored():
        answers = json.loads((cluster.folder / "precool-state/ctl/memory.json").read_text())["answers"][0]
        return (answers["unexplained_w"], answers["capacity_w"]) == (3000, 12000)

    feed.foreign, feed.allowed = 3000, 12000
    wait_for(stored, "the answers to be stored")
    feed.is_up = False
    await_budget(cluster, queries_up=False)
    crash(cluster)
    await_budget(cluster, queries_up=False, unexplained_w=3000, capacity_w=12000)
    wait_for(lambda: len(fenced(cluster)) == 3, "three nodes to be fenced")
    cluster.await_state(submit(cluster, 3, 2)[-1], "COMPLETED")
    assert feed.peak == IDLE_W + 3000 + JOB_W
    assert "matches no series" in cluster.precool("status").stdout
    assert cluster.precool("check", check=False).stdout.count("the power_query of budget feed-a gives no figure") == 1


def test_check_finds_an_overloaded_budget_until_a_reduction_ends_by_itself(cluster, feed):
    submit(cluster, 3, 600)
    await_budget(cluster, power_w=IDLE_W + 3 * JOB_W)
    assert "12000 W" in cluster.precool("budget", "set", "feed-a", "--watts=12kW", "--for-s=600").stdout
    cluster.precool("budget", "set", "r1", "--watts=1 k", "--for-s=600")
    cluster.signal("precoold", signal.SIGHUP)
    cluster.await_log("precoold", "reloaded")
    await_budget(cluster, capacity_w=12000, power_w=IDLE_W + 3 * JOB_W)
    found = cluster.precool("check", check=False)
    assert found.returncode == 1
    assert "budget feed-a is overloaded: 13200 W are measured, and it can carry 12000 W" in found.stdout
    assert re.search(r"rack r1 is overloaded: \d+ W are booked, and it can carry 1000 W", found.stdout)
    for name in ("feed-a", "r1"):
        cluster.precool("budget", "clear", name)
    cluster.precool("budget", "set", "feed-a", "--watts=12000w", "--for-s=1")
    wait_for(lambda: cluster.status()["reductions"] == [], "the reduction to end")
    cluster.precool("check")


def test_a_reduction_that_begins_under_a_full_queue_is_kept(cluster, feed):
    """No time limit is under a minute, so this test has to wait for two."""
    begins = time.monotonic() + 145
    cluster.precool("budget", "set", "feed-a", "--watts=6500", "--in-s=145", "--for-s=600")
    assert any("-gate-" in name for name in reservations(cluster))
    assert "feed-a is lowered to 6.5 kW in" in cluster.precool("status").stdout
    long = submit(cluster, 3, 600, "-t10")
    cluster.sbatch(f"{HEAVY} -t1 --array=1-12", f"{cluster.heat} {JOB_W} 55")
    wait_for(lambda: feed.watts() == IDLE_W + 3 * JOB_W, "short jobs to fill the feed")
    crash(cluster)
    wait_for(lambda: "lowered to 6500 W" in cluster.precool("why", str(long[1]), check=False).stdout, "the reason")

    wait_for(lambda: time.monotonic() >= begins, "the reduction", 150)
    assert feed.peak <= CAPACITY_W
    feed.peak = 0
    await_budget(cluster, capacity_w=6500)
    wait_for(lambda: time.monotonic() >= begins + 9, "several of Slurm's scheduling passes")
    assert feed.peak == IDLE_W + JOB_W
    cluster.precool("budget", "clear", "feed-a")
    for job in long:
        cluster.await_state(job, "RUNNING")


@pytest.mark.parametrize(
    ("name", "watts", "warning"),
    [
        ("feed-a", "40", f"draws {IDLE_W} W when idle"),
        ("r1", "40", f"draws {IDLE_W // 2} W when idle"),
        ("r1", "40kW", "can carry only 20000 W now"),
        ("r1", "9kW", ""),
    ],
)
def test_a_reduction_that_looks_like_a_slip_of_the_unit_gets_a_warning(lab, name, watts, warning):
    told = lab.precool("budget", "set", name, f"--watts={watts}", "--in-s=86400", "--for-s=1").stderr
    lab.precool("budget", "clear", name)
    assert f"warning: {name} {warning}" in told if warning else told == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("feed-b --watts=1 --for-s=1", "no rack, loop or budget feed-b"),
        ("r1 --watts=-1 --for-s=1", "--watts"),
        ("r1 --watts=nan --for-s=1", "--watts"),
        ("r1 --watts=12mW --for-s=1", "such as 12000 or 12kW"),
        ("r1 --watts=1 --for-s=0", "--for-s"),
        ("r1 --watts=1 --for-s=1 --in-s=-5", "--in-s"),
        ("r1 --watts=1", "--for-s"),
    ],
)
def test_a_bad_reduction_is_refused(lab, arguments, message):
    result = lab.precool("budget", "set", *arguments.split(), check=False)
    assert result.returncode != 0
    assert message in result.stderr
    assert lab.status()["reductions"] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name = "r1"\nnodes = "n1"\ncapacity_w = 5000', ":6: name: there is already a rack or budget r1"),
        ('name = "a"\nnodes = "n[1-3]"\ncapacity_w = 5000', ":7: nodes: n3 is in no rack"),
        ('name = "a"\nnodes = "n1"', "capacity_w"),
        (
            'name = "a"\nnodes = "n1"\ncapacity_w = 5000\n[[rack]]\nname = "r2"\nnodes = "n3"\ncapacty_w = 9000',
            ":12: capacty_w: unknown key; did you mean capacity_w?",
        ),
        ('name = "a"\nnodes = "n1"\ncapacity_w = 5000\npower_query = "x"', ":9: power_query: there is no server"),
        ('name = "a"\nnodes = "n1"\ncapacity_w = 5000\n[prometheus]\nurl = "host:9090"', ":10: url: "),
        (
            'name = "a[1-2]"\nnodes = "n[1-2]"\ncapacity_w = 5000\npower_query = "x"\n[prometheus]\nurl = "http://[::1]"',
            ":9: power_query: several would read this one meter",
        ),
        ('name = "a"\nnodes = "n1"\ncapacity_w = 40', "cannot carry more than its idle draw"),
    ],
)
def test_a_bad_budget_is_refused(lab, text, message):
    file = lab.write("bad.toml", f'[[rack]]\nname = "r1"\nnodes = "n[1-2]"\ncapacity_w = 9000\n[[budget]]\n{text}\n')
    result = lab.precool(f"--config={file}", "check", "--offline", check=False)
    assert result.returncode == 1
    assert message in result.stdout + result.stderr


def test_the_file_in_the_guide_is_valid(lab, root):
    text = re.search(r"```toml\n(.*?)```", (root / "docs/power.md").read_text(), re.S)[1]
    result = lab.precool(f"--config={lab.write('guide.toml', text)}", "check", "--offline")
    assert "4 racks, 16 nodes, 1 budget\n" in result.stdout

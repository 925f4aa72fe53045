"""What the end-to-end tests ask of a cluster."""

import json
import re
from collections import Counter
from signal import SIGHUP

import pytest
from cluster import wait_for

LOCAL_ONLY = pytest.mark.parametrize("hosts", ["local"], indirect=True)
COMPOSE_ONLY = pytest.mark.parametrize("hosts", ["compose"], indirect=True)

# Racks that run fast also forget fast. And no rack stands by, so that each start meets a closed valve.
PATIENT_RACKS = {"*": {"revert_after_s": 86400}}
NO_STANDBY = {"lead": {"standby_budget_lpm": 0}}


def holds_batch_jobs(cluster):
    """From Slurm 25.11 only the plugin may."""
    return cluster.layout.plugin or cluster.release < (25, 11)


def requests(cluster, rack):
    """The requests that a rack's controller has, by id."""
    return {request["id"]: request for request in cluster.rack(rack)["request_details"]}


def started_request(cluster, rack, job, restart=0):
    def started():
        request = requests(cluster, rack).get(f"lab-{job}-{restart}")
        return request if request and request["started"] else None

    return wait_for(started, f"rack {rack} to hear that job {job} has started")


def events(cluster, job, *kinds):
    result = cluster.precool("why", str(job), "--json", check=False)
    found = json.loads(result.stdout)["events"] if result.returncode == 0 else []
    return [event for event in found if not kinds or event["kind"] in kinds]


def release_of(cluster, job):
    """The one event that ended the job's hold."""
    (event,) = wait_for(lambda: events(cluster, job, "precooled", "unready", "unheld"), f"job {job} to be let go")
    return event


def node(cluster, name):
    words = cluster.run("scontrol", "-o", "show", "node", name).stdout.split()
    return dict(word.split("=", 1) for word in words if "=" in word)


def features(cluster, name):
    return set(node(cluster, name)["ActiveFeatures"].split(","))


def reservations(cluster):
    """Gives the nodes of each of precool's reservations, by its name."""
    listed = re.findall(
        r"ReservationName=(precool\S*) .* Nodes=(\S+)", cluster.run("scontrol", "-o", "show", "res").stdout
    )
    return {name: set(cluster.run("scontrol", "show", "hostnames", nodes).stdout.split()) for name, nodes in listed}


def fenced(cluster):
    return set().union(*(nodes for name, nodes in reservations(cluster).items() if "-gate-" not in name))


def racks_of(cluster, job, timeout=60):
    nodes = cluster.await_state(job, "RUNNING", timeout=timeout)["NodeList"]
    return Counter(name[:2] for name in cluster.run("scontrol", "show", "hostnames", nodes).stdout.split())


def await_polls(cluster, count):
    reads = metric(cluster, "slurm_reads_total")
    wait_for(lambda: metric(cluster, "slurm_reads_total") >= reads + 4 * count, f"{count} polls")


def metric(cluster, name):
    lines = cluster.http("precoold", "GET", "/metrics")[1].splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"precool_{name} "))


def close_valves(cluster, speed):
    """Restarts the simulated racks, which begin settled at idle, at that multiple of real time."""
    cluster.layout.speed = speed
    for controller in cluster.layout.controllers:
        cluster.stop(controller)
        cluster.start_controller(controller)
    for controller in cluster.layout.controllers:
        cluster.await_log(controller, "listening on")
    await_controllers(cluster)


def await_controllers(cluster):
    wait_for(lambda: all(rack["controller"] != "silent" for rack in cluster.status()["racks"]), "every controller")


def restart_daemon(cluster):
    if cluster.is_up("precoold"):
        cluster.stop("precoold")
    cluster.start("precoold")
    cluster.await_log("precoold", "listening on")


def restart_daemon_to_be_killed(cluster):
    """Once the file `armed` exists, the daemon makes as many writes to Slurm as that says, and dies before the next."""
    cluster.stop("precoold")
    preload = [f"LD_PRELOAD={cluster.build}/tests/e2e/kill-at-write.so", f"PRECOOL_KILL_AT={cluster.folder}/armed"]
    cluster.start("precoold", "ctl", ["env", *preload, f"{cluster.build}/daemon/precoold"])


def edit(cluster, name, old, new):
    """An empty `old` appends."""
    text = (cluster.folder / name).read_text()
    assert old in text
    cluster.write(name, text.replace(old, new, 1) if old else f"{text}\n{new}\n")


def reload(cluster, outcome="configuration reloaded"):
    before = cluster.log("precoold").count(outcome)
    cluster.signal("precoold", SIGHUP)
    wait_for(lambda: cluster.log("precoold").count(outcome) > before, outcome)


def configure(cluster, **keys):
    cluster.layout.precool |= keys
    cluster.write_configuration()
    reload(cluster)
    await_controllers(cluster)


def empty(cluster):
    """Cancels every job, and checks that nothing is left over and that no node was drained."""
    cluster.cancel_all()
    wait_for(lambda: cluster.status()["jobs"] == 0, "the ledger to empty")
    for rack in cluster.layout.rack_names:
        wait_for(lambda rack=rack: set(requests(cluster, rack)) <= {"lab-standby"}, f"rack {rack} to have no request")
    wait_for(lambda: cluster.node_states() <= {"idle", "reserved", "planned"}, "every node to be idle")

import contextlib
import copy
import os

import pytest
from cluster import Cluster, ComposeHosts, Layout, LocalHosts, docker_works
from slurm_support import NO_STANDBY, PATIENT_RACKS, await_controllers, close_valves, empty, restart_daemon


@pytest.fixture(scope="module", params=["local", "compose"])
def hosts(request):
    if request.param == "local":
        return LocalHosts
    if not docker_works():
        pytest.skip("there is no running Docker with Compose")
    return lambda: ComposeHosts(os.environ.get("PRECOOL_RELEASE", "bookworm"))


@pytest.fixture(scope="module")
def start_cluster(hosts, build):
    """Starts a cluster of the given layout, in place of the module's previous one."""
    with contextlib.ExitStack() as running:

        def start(layout):
            running.close()
            return running.enter_context(Cluster(layout, hosts(), build))

        yield start


@pytest.fixture(scope="module")
def lab(start_cluster):
    """Two racks of two nodes, on cold plates: a door for 40 kW would be ready for two nodes at once."""
    plates = {"kind": "cold-plate", "setpoint_c": 42, "limit_c": 45, "design_w": 8400}
    plates |= {"min_flow_lpm": 1, "max_flow_lpm": 17, "curve": [{"supply_c": 32, "lpm_per_kw": 1.44}]}
    racks = {"*": PATIENT_RACKS["*"] | plates}
    return start_cluster(Layout(nodes_per_rack=2, speed=20, precool=dict(NO_STANDBY), controller_racks=racks))


@pytest.fixture
def cluster(lab):
    """The module's `lab`. A test may change its layout and files; the next one gets the first ones, and no job."""

    def generation():
        return lab.pid("precoold"), lab.log("precoold").count("reloaded")

    layout, daemon = copy.deepcopy(lab.layout), generation()
    yield lab
    speed, lab.layout = lab.layout.speed, layout
    lab.write_configuration()
    if generation() != daemon or not lab.is_up("precoold"):
        restart_daemon(lab)
    if speed != layout.speed:
        close_valves(lab, layout.speed)
    await_controllers(lab)
    empty(lab)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    for cluster in item.funcargs.values() if report.failed else ():
        if isinstance(cluster, Cluster):
            for service in filter(cluster.log, ("precoold", "precoold2", "hooks", "slurmctld", "slurmctld2")):
                report.sections.append((f"end of the log of {service}", cluster.log(service)[-2500:]))
            break

import contextlib
import os

import pytest
from cluster import Cluster, ComposeHosts, LocalHosts, docker_works


@pytest.fixture(scope="module", params=["local", "compose"])
def hosts(request):
    """A module that runs only on local processes overrides this."""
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


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    for cluster in item.funcargs.values() if report.failed else ():
        if isinstance(cluster, Cluster):
            for service in filter(cluster.log, ("precoold", "precoold2", "hooks", "slurmctld", "slurmctld2")):
                report.sections.append((f"end of the log of {service}", cluster.log(service)[-2500:]))
            break

"""The daemon and the stub, built with TSan, under a stream of jobs, commands and a reload. tests/sanitize runs this."""

import signal
from concurrent.futures import ThreadPoolExecutor

from cluster import Cluster, LocalHosts
from cluster.stream import mixed, play, tight_layout


def test_no_data_race(build, root):
    layout = tight_layout(racks=2, slurm_conf="MinJobAge=3600")
    programs = {"precoold": "daemon/precoold", "cooling-r1": "controller-stub/precool-controller-stub"}
    with Cluster(layout, LocalHosts(), build) as cluster, ThreadPoolExecutor() as pool:
        for service, program in programs.items():
            cluster.stop(service)
            config = "precool" if service == "precoold" else service
            cluster.start(
                service, "ctl", [str(root / "build-tsan" / program), f"--config={cluster.folder}/{config}.toml"]
            )
            cluster.await_log(service, "listening on")
        stream = pool.submit(play, cluster, mixed(16, seed=2, seconds=1), capacity_w=1e9, timeout=300)
        cluster.await_log("precoold", "announced")
        cluster.signal("precoold", signal.SIGHUP)
        while not stream.done():
            for command in ("status", "events", "report"):
                cluster.precool(command, check=False)
            assert cluster.http("precoold", "GET", "/metrics")[0] == 200
        assert stream.result().unfinished == 0
        for service in programs:
            cluster.stop(service)
            assert "ThreadSanitizer" not in cluster.log(service)
        assert cluster.log("precoold").rstrip().endswith("stopped")

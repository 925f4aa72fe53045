"""A private Slurm cluster with precool and simulated racks, for the demo, the tests and the benchmarks."""

from .cluster import Cluster, wait_for
from .hosts import ComposeHosts, LocalHosts, docker_works
from .layout import Layout

__all__ = ["Cluster", "ComposeHosts", "Layout", "LocalHosts", "docker_works", "wait_for"]

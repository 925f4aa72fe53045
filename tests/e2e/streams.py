"""Seeded streams of every kind of job, under endless arrivals. PRECOOL_SEEDS=FIRST-LAST chooses them."""

import os
import random
import re
import time

import pytest
from cluster import Cluster, LocalHosts, wait_for
from cluster.stream import GPU_W, JOB, loads_at_starts, tight_layout
from slurm_support import fenced

FIRST, _, LAST = os.environ.get("PRECOOL_SEEDS", "1-20").partition("-")
RACK_W, LOOP_W = 10080, 18000
BOUND_S = 3 * 120 + 600  # The longest time limit is two minutes.
SLURM_CONF = """MinJobAge=7200
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=10
Licenses=solver:1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
PartitionName=gpu Nodes=ALL Default=YES PriorityTier=2 PreemptMode=OFF
PartitionName=side Nodes=r1n[3-4],r2n[1-2] PriorityTier=2 PreemptMode=OFF
PartitionName=scavenger Nodes=ALL PriorityTier=1 PreemptMode=CANCEL"""

# Each fits the empty site: options, and the GPUs that it takes on each node.
KINDS = [
    ("-N1", 8),
    ("-N2", 8),
    ("-N3", 8),
    ("-N6", 4),
    ("-N8", 2),
    ("-N8 -c16", 0),
    ("-N1 -c16", 0),
    ("--mem=3000", 8),
    ("-N2 --contiguous", 8),
    ("-N2 --switches=1", 8),
    ("-N2 -C r2", 8),
    ("-w r1n4,r2n3", 8),
    ("-x r1n[1-3]", 1),
    ("-L solver", 8),
    ("--array=1-4", 2),
    ("-p side -N2", 8),
    ("-p gpu,side", 4),
    ("--no-requeue", 8),
    ("--uid=daemon -D /tmp -N2", 4),
    ("heterogeneous", 4),
]


def submit(cluster, options, gpus, seconds):
    task = f"{cluster.folder}/job.sh {gpus * GPU_W} {seconds}"
    gres = f"--gres=gpu:{gpus}" if gpus else ""
    if options == "heterogeneous":
        return cluster.sbatch(f"-t2 -N2 {gres} : -N3 {gres}", f"srun --het-group=0,1 {task}")
    return cluster.sbatch(f"-t2 {options} {gres}", f"srun {task}")


def troubles(cluster):
    """Each is how it begins and how it ends. None lowers a capacity below a running job, so no overload is excused."""

    def scontrol(words):
        return lambda: cluster.run("scontrol", *words.split())

    def silence():
        return lambda: cluster.stop(cluster.layout.controller_of("r1")), lambda: cluster.start_controller(
            cluster.layout.controller_of("r1")
        )

    def assume(watts):
        return lambda: cluster.precool("assume", "r1", *watts, check=False)

    begin, end = silence()
    create, delete = "create res=own users=daemon start=now duration=60", scontrol("delete res=own")
    return [
        (scontrol("update node=r2n2 state=drain reason=repair"), scontrol("update node=r2n2 state=resume")),
        (scontrol(f"{create} nodes=r1n[1-4],r2n[1-4] flags=maint,ignore_jobs"), delete),
        (scontrol(f"{create} nodes=r2n[3-4] flags=ignore_jobs"), delete),
        (lambda: (begin(), time.sleep(3), assume(["--watts=5000"])()), end),
    ]


def peaks(cluster):
    layout = cluster.layout
    budgets = {rack: layout.nodes_of(rack) for rack in layout.rack_names} | {"loop": layout.nodes}
    return {name: max(loads_at_starts(cluster, nodes)) for name, nodes in budgets.items()}


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=pytest.mark.xdist_group(str(n))) for n in range(int(FIRST), int(LAST or FIRST) + 1)]
)
def test_no_job_is_harmed_or_starved_and_no_budget_overloaded(build, seed):
    rng = random.Random(seed)
    loop = {"capacity_w": LOOP_W, "max_flow_lpm": 130} if seed % 2 else None
    layout = tight_layout(racks=2, slurm_conf=SLURM_CONF, memory_mb={"r2n4": 4000}, loop=loop)
    with Cluster(layout, LocalHosts(), build) as cluster:
        cluster.write(
            "topology.conf",
            "SwitchName=a Nodes=r1n[1-3]\nSwitchName=b Nodes=r1n4,r2n[1-4]\nSwitchName=top Switches=a,b\n",
        )
        if seed % 3 == 0:
            layout.slurm_conf += "\nTopologyPlugin=topology/tree"
            cluster.write_configuration()
            for service in ("precoold", "slurmctld"):
                cluster.stop(service)
            for service, sign in (("slurmctld", "Running as primary"), ("precoold", "listening on")):
                cluster.start(service)
                cluster.await_log(service, sign)
        cluster.write("job.sh", JOB.format(folder=cluster.folder), 0o755)
        cluster.write("runs", "").chmod(0o666)
        wait_for(lambda: fenced(cluster), "the fence")
        endless = [
            cluster.sbatch("--array=1-900%3 --nice=1000 -t1 --gres=gpu:4", f"{cluster.folder}/job.sh {4 * GPU_W} 7"),
            cluster.sbatch("--array=1-900%1 -p scavenger -t1 --gres=gpu:8", f"{cluster.folder}/job.sh {8 * GPU_W} 9"),
        ]
        jobs = []
        for begin, end in rng.sample(troubles(cluster), 2):
            begin()
            for options, gpus in rng.sample(KINDS, 6):
                jobs.append(submit(cluster, options, gpus, rng.randint(2, 6)))
                time.sleep(rng.uniform(0, 2))
            end()

        def records():
            lines = cluster.run("scontrol", "-o", "show", "job").stdout.splitlines()
            every = [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines]
            return [each for each in every if int(each.get("ArrayJobId", each.get("HetJobId", each["JobId"]))) in jobs]

        def are_over():
            time.sleep(2)
            return not cluster.run("squeue", "-h", "-j", ",".join(map(str, jobs))).stdout

        began = time.monotonic()
        wait_for(are_over, "every job to end", BOUND_S)
        assert cluster.run("squeue", "-h", "-tPD", "-j", str(endless[0])).stdout, "the small jobs ran out"
        assert {(each["JobState"], each["Restarts"]) for each in records()} == {("COMPLETED", "0")}
        found = peaks(cluster)
        print(f"seed {seed}: the last job ended {time.monotonic() - began:.0f} s after the last came; peaks {found}")
        assert max(found["r1"], found["r2"]) <= RACK_W
        assert not loop or found["loop"] <= LOOP_W
        assert "runs all the same" not in cluster.log("precoold")

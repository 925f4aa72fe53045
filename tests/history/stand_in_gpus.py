"""Stand-in GPUs for a cluster's samplers to read."""

import shutil

# draw WATTS [READINGS]: sets the job's own GPUs, and ends when the sampler has read them so often.
DRAW = """#!/bin/sh
cd "$(dirname "$0")/$SLURMD_NODENAME" || exit
set_all() {
    for gpu in $(echo "$SLURM_JOB_GPUS" | tr , ' '); do echo "$1" >"$gpu.new" && mv "$gpu.new" "$gpu"; done
}
set_all "$1"
: >"$gpu.reads"
until [ "$(wc -c <"$gpu.reads")" -ge "${2:-100000}" ]; do sleep 0.1; done
set_all 60
"""


def install(cluster):
    """Gives the folder, which has `draw` and a folder for each node."""
    folder = cluster.folder / "nvml"
    for node in cluster.layout.nodes:
        (folder / node).mkdir(parents=True)
    reset(cluster)
    shutil.copy(cluster.build / "sampler/stand-in-nvml.so", folder)
    cluster.write("nvml/draw", DRAW, 0o755)
    use(cluster, f"nvml={folder}/stand-in-nvml.so")
    return folder


def reset(cluster):
    for node in cluster.layout.nodes:
        for gpu in range(8):
            cluster.write(f"nvml/{node}/{gpu}", "60")


def use(cluster, argument):
    """Slurm reads plugstack.conf anew for each prolog."""
    words = (cluster.folder / "plugstack.conf").read_text().split()[:3]
    cluster.write("plugstack.conf", " ".join([*words, argument]) + "\n")

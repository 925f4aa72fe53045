"""docs/install.md, followed word for word. tests/packaging/run runs these; they need Docker."""

import json
import os
import re
import shlex
import subprocess

import pytest
from cluster import wait_for

RELEASE = os.environ.get("PRECOOL_RELEASE")

SLURM_CONF = """ClusterName=site
SlurmctldHost=head(127.0.0.1)
SlurmUser=slurm
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd
SlurmdParameters=config_overrides
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
GresTypes=gpu
NodeName=head NodeAddr=127.0.0.1 CPUs=2 Gres=gpu:h100:8 Features=fast
PartitionName=gpu Nodes=ALL Default=YES
"""

PAST_RUNS = """job_id,user,name,submit,start,end,nodes,gpus_per_node,node_watts_mean
901,root,train,1700000000,1700000000,1700003600,1,8,5000
902,root,train,1700010000,1700010000,1700013600,1,8,5100
"""

# systemd needs its own cgroup writable, and SYS_ADMIN for the units' sandboxes. From Debian 13 it would mount a /tmp
# that docker cp does not reach.
BOOT = """
ln -s /dev/null /etc/systemd/system/tmp.mount
for tree in /sys/fs/cgroup /sys/fs/cgroup/systemd; do mount -o remount,bind,rw $tree; done
exec /lib/systemd/systemd
"""


def run(*argv, **options):
    result = subprocess.run(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options)
    assert result.returncode == 0, f"{argv}:\n{result.stdout[-6000:]}"
    return result.stdout


def commands_under(root, heading):
    section = (root / "docs/install.md").read_text().split(f"## {heading}\n")[1]
    return re.search(r"```sh\n(.*?)\n```", section, re.S)[1].splitlines()


def checked_out(root, commit, name):
    checkout = root / f"build-{name}-{RELEASE or 'native'}"
    checkout.mkdir(exist_ok=True)
    run("sh", "-c", 'git archive "$1" | tar -x -C "$0"', checkout, commit, cwd=root)
    return checkout


def build_packages(root, checkout, options=None):
    """Runs the first command of the guide, on this machine or in a container of the chosen release."""
    options = options or os.environ.get("DEB_BUILD_OPTIONS", "")
    command = ["env", f"DEB_BUILD_OPTIONS={options}", commands_under(checkout, "A first pre-cooled job")[0]]
    if RELEASE:
        image = subprocess.check_output([root / "tools/cluster-image", RELEASE], text=True).strip()
        command = ["docker", "run", "--rm", f"--volume={checkout}:/precool", "--workdir=/precool", image, *command]
    run(*command, cwd=checkout)
    return checkout / "dist"


@pytest.fixture(scope="module")
def packages(root):
    return build_packages(root, checked_out(root, "HEAD", "packages") if RELEASE else root)


@pytest.fixture
def site(root):
    """Runs shell commands in a container that has systemd and a running Slurm, and shares no folder with us."""
    image = subprocess.check_output([root / "tests/packaging/site-image"], text=True).strip()
    options = "--detach --hostname=head --cap-add=SYS_ADMIN --cgroupns=private --tmpfs=/run --env=container=docker"
    container = run("docker", "run", *options.split(), image, "sh", "-c", BOOT).split()[-1]

    def shell(command):
        return run("docker", "exec", "--workdir=/tmp", container, "sh", "-ec", command, timeout=900)

    shell.container = container
    try:
        wait_for(lambda: shell("systemctl is-active munge || true").strip() == "active", "systemd and munged")
        shell(f"""
            printf %s {shlex.quote(SLURM_CONF)} >/etc/slurm/slurm.conf
            for number in 0 1 2 3 4 5 6 7; do ln -s /dev/null /opt/gpu$number; done
            echo 'Name=gpu Type=h100 File=/opt/gpu[0-7]' >/etc/slurm/gres.conf
            case $(slurmd -V) in *' 2'[23].*) cgroup=cgroup/v1 ;; *) cgroup=disabled ;; esac
            echo CgroupPlugin=$cgroup >/etc/slurm/cgroup.conf
            systemctl restart slurmctld slurmd
            apt-get update -qq""")
        wait_for(lambda: shell("sinfo -h -o%T || true").strip() == "idle", "the node")
        yield shell
    finally:
        print(
            subprocess.run(["docker", "exec", container, "journalctl", "-n80"], capture_output=True, text=True).stdout
        )
        run("docker", "rm", "--force", container)


def test_the_guide_reaches_a_precooled_job_and_removal_leaves_slurm_as_it_was(root, site, packages):
    scheduling = "sinfo -N -o '%N %T %f %b %w'; scontrol show reservations"
    before = site(scheduling)
    _, *steps = commands_under(root, "A first pre-cooled job")
    assert 1 + len(steps) <= 6
    assert not any(re.search(r"[;|&]", step) for step in steps)
    run("docker", "cp", packages, f"{site.container}:/tmp")
    *_, job = [site(step) for step in steps]
    assert re.search(r"precool: job 1 is held for about \d+ s.*\nhead\n$", job, re.S)
    assert json.loads(site("precool report --json"))["starts_precooled"] == 1
    assert "All is well" in site("precool check")
    assert "announced 8800 W" in site("precool why 1")

    # The plugin, by the line that init printed.
    for step in commands_under(root, "Adding the plugin"):
        site(step)
    assert "hint of 3000 W" in site("srun --gres=gpu:1 --precool-watts=3000 precool why 2")
    assert "the plugin loads" in site("precool check")
    assert "3450 W" in site("mv /etc/precool/precool.toml away; precool why 2; mv away /etc/precool/precool.toml")

    # The units.
    daemon = site("systemctl show -P MainPID precoold")
    site("systemctl reload precoold; cp /etc/precool/precool.toml good; echo nonsense >>/etc/precool/precool.toml")
    site(
        "if systemctl reload precoold; then exit 1; fi; precool status --config good; cp good /etc/precool/precool.toml"
    )
    assert site("systemctl show -P MainPID precoold") == daemon
    site("""
        cd /var/lib/precool-controller; echo 30 >outlet; echo 20 >supply; echo 0 >valve; chown precool valve
        printf '%s\n' '[[rack]]' 'name = "r1"' 'max_flow_lpm = 63' 'curve = [{ supply_c = 24, lpm_per_kw = 1.5 }]' \
            '[rack.points]' >/etc/precool/controller.toml
        for point in outlet_c supply_c valve_pct; do
            echo "$point = { driver = 'file', path = '$PWD/${point%_*}' }" >>/etc/precool/controller.toml
        done
        systemctl start precool-controller; systemctl reload precool-controller""")
    wait_for(lambda: float(site("cat /var/lib/precool-controller/valve") or 0) > 0, "the real controller's output")
    print(
        site(
            "systemd-analyze security precoold precool-controller precool-controller-stub --threshold=25 | grep Overall"
        )
    )

    # An upgrade restarts what runs.
    site("dpkg -i dist/precool*.deb")
    assert site("systemctl show -P MainPID precoold") not in (daemon, "0\n")

    site("echo EpilogSlurmctld=/usr/sbin/precool-epilog >/etc/slurm/own.conf")
    assert "Slurm would fail every job" in site("dpkg -r precool-scheduler || true")
    site("rm /etc/slurm/own.conf; systemctl is-active precoold")

    # Leave precool something to take out of Slurm.
    site("echo 'capacity_w = 2000' >>/etc/precool/precool.toml; systemctl reload precoold")
    wait_for(lambda: "ReservationName=precool" in site(scheduling), "a fence")
    site("systemctl restart precoold")
    # Newer releases of Slurm log a deletion under another name.
    journal = "journalctl -u slurmctld | sed s/resv_delete/delete_reservation/"
    log = wait_for(lambda: (text := site(journal)).count("delete_reservation") > 1 and text, "a swap")
    assert log.index("Created reservation=precool-fence-") < log.index("delete_reservation"), "a spare stands meanwhile"
    assert "ReservationName=precool " in site(scheduling)
    for step in commands_under(root, "Removing"):
        site(step)
    assert "precool" not in site("ls /usr/sbin /usr/bin /lib/systemd/system; cat /proc/*/comm || true")
    assert site(scheduling) == before
    assert site("srun --gres=gpu:1 hostname").endswith("\nhead\n"), "with the plugin's line forgotten"
    assert site("rm /etc/slurm/plugstack.conf; srun --exclusive --gres=gpu:1 hostname") == "head\n"
    site("sbatch --wait --gres=gpu:8 --wrap true")
    wait_for(lambda: site(scheduling) == before, "the node to be idle")


@pytest.fixture
def first_release(root):
    """A checkout of 0.1.0 with its packages, which is kept, since it never changes."""
    checkout = checked_out(root, "1fa8396", "0.1.0")
    if not list(checkout.glob("dist/*.deb")):
        build_packages(root, checkout, "noopt")
    return checkout


def test_an_upgrade_under_a_running_job_harms_no_job_and_loses_nothing(root, site, first_release, packages):
    run("docker", "cp", first_release / "dist", f"{site.container}:/tmp")
    for step in commands_under(first_release, "A first pre-cooled job")[1:]:
        site(step)
    site(f"""
        sed -n 's/^# optional/optional/p' /etc/slurm/slurm.conf >/etc/slurm/plugstack.conf
        systemctl restart slurmd
        printf %s {shlex.quote(PAST_RUNS)} >runs.csv; precool history import runs.csv
        cd /etc/precool; cp -p stub.token admin.token; echo 0123456789abcdef0123456789abcdef >admin.token
        sed -i '1a admin_token_file = "admin.token"' stub.toml; systemctl restart precool-controller-stub""")
    rack = json.loads(site("precool status --json"))["racks"][0]["name"]
    calibrate = f"precool --config /etc/precool/stub.toml calibrate {rack}"
    wait_for(lambda: site(f"{calibrate} >/dev/null 2>&1 && echo done || true"), "a calibration", timeout=1200)
    site("sbatch --gres=gpu:1 --wrap 'touch begun; until [ -e go ]; do sleep 1; done'")
    wait_for(lambda: site("ls begun 2>/dev/null || true"), "the job to begin")
    site(f"precool pause {rack}")

    def stored():
        calibration = json.loads(site(f"{calibrate} --show --json"))
        return {
            "calibration": [calibration[key] for key in ("calibrated", "dead_time_s", "lag_s")],
            "history": [line.split(",")[0] for line in site("precool history export").splitlines()[1:]],
            "events": [event["text"] for event in json.loads(site("precool why 1 --json"))["events"]],
            "paused": json.loads(site("precool status --json"))["racks"][0]["paused"],
        }

    before = stored()
    assert all(before.values()) and before["calibration"][0]

    # These are the steps of the changelog that such a site needs.
    site("rm -r dist")
    run("docker", "cp", packages, f"{site.container}:/tmp")
    site("""
        apt-get install -y ./dist/precool*.deb
        echo 'PRECOOL_AGENT_OPTIONS=--daemons 127.0.0.1:6830' >/etc/default/precool-agent
        systemctl enable --now precool-agent
        echo BatchStartTimeout=150 >>/etc/slurm/slurm.conf; scontrol reconfigure; systemctl restart slurmd""")
    version = site("precool --version").split()[-1]
    assert version != "0.1.0"
    assert f"precoold {version} listening" in site("journalctl -u precoold")
    assert stored() == before
    site(f"precool resume {rack}")
    wait_for(lambda: json.loads(site("precool status --json"))["jobs"] == 1, "the running job to be booked")
    site("touch go")
    wait_for(lambda: "JobState=COMPLETED" in site("scontrol show job 2"), "the job to complete")
    assert "Restarts=0" in site("scontrol show job 2")
    site("sbatch --wait --gres=gpu:8 --wrap true")
    assert "announced" in site("precool why 3")
    assert "drain" not in site("sinfo -h -o%T")


def test_meson_installs_from_a_clone(root, tmp_path):
    clone, prefix = tmp_path / "clone", tmp_path / "usr/local"
    run("git", "clone", root.as_uri(), clone)
    run("meson", "setup", "build", "--sysconfdir=/etc", "--libdir=lib", "-Dtests=disabled", cwd=clone)
    run("meson", "install", "-C", "build", "--destdir", tmp_path, cwd=clone)
    run("rm", "-rf", clone)
    assert "precool" in run(prefix / "bin/precool", "simulate", prefix / "share/precool/examples/scenarios/pump.toml")
    assert "ExecStart=/usr/local/sbin/precoold" in (prefix / "lib/systemd/system/precoold.service").read_text()
    assert ".TH" in (prefix / "share/man/man1/precool.1").read_text()

    (tmp_path / "hook.c").write_text("""#include <precool.h>
        #include <stdio.h>
        static void say(const char* line) { puts(line); }
        int main(void) {
            struct precool_hook hook = {.size = sizeof hook, .config = "absent.toml", .job_id = 1, .log = say};
            return precool_end(&hook) != -1;
        }""")
    env = os.environ | {"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    flags = run("pkg-config", f"--define-variable=prefix={prefix}", "--cflags", "--libs", "precool", env=env).split()
    run("cc", "-std=c99", "-Wall", "-Werror", "hook.c", "-o", "hook", *flags, cwd=tmp_path)
    assert "absent.toml" in run("./hook", cwd=tmp_path, env=env)


def test_rpmbuild_builds_the_packages(root, tmp_path):
    version = re.search(r"Version: +(\S+)", (root / "packaging/rpm/precool.spec").read_text())[1]
    archive = tmp_path / f"precool-{version}.tar.gz"
    run("git", "archive", f"--prefix=precool-{version}/", "-o", archive, "HEAD", cwd=root)
    # This machine's libraries are not in rpm's database.
    run(
        "rpmbuild",
        "-tb",
        "--nodeps",
        f"--define=_topdir {tmp_path}",
        "--define=meson_options -Doptimization=0",
        archive,
    )
    packages = {path.name.split(f"-{version}")[0]: path for path in tmp_path.glob("RPMS/*/*.rpm")}
    assert "/usr/sbin/precoold" in run("rpm", "-qlp", packages["precool-scheduler"])
    assert "libslurm" not in run("rpm", "-qRp", packages["precool-controller"], packages["precool-node"])

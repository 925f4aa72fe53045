"""The scheduler side's programs, with no Slurm running."""

import json
import re
import shutil
import subprocess

import pytest

GOOD = """\
max_hold_s = 120

[gpu.h100]
watts = 450

[[rack]]
name = "r1"
nodes = "gpu[01-08]"
node_idle_w = 600
controller = "http://127.0.0.1:6831"
"""


def run(*argv, **options):
    return subprocess.run(argv, capture_output=True, text=True, **{"env": {}} | options)


@pytest.fixture
def check(build, tmp_path):
    def check_offline(text):
        (tmp_path / "precool.toml").write_text(text)
        return run(build / "cli/precool", "check", "--offline", "--config", "precool.toml", cwd=tmp_path)

    return check_offline


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD.replace("max_hold_s", "max_hold"), "precool.toml:1: max_hold: unknown key; did you mean max_hold_s?"),
        (GOOD.replace("= 600", "= -600"), "precool.toml:9: node_idle_w: -600 is negative; use 0 to 200000"),
        (
            GOOD + '[[rack]]\nname = "r2"\nnodes = "gpu[08-09]"\ncapacity_w = 9000\n',
            "precool.toml:13: nodes: gpu08 is already in rack r1; list each node in one rack only",
        ),
        (GOOD + '[[node]]\nnodes = "gpu9"\n', "precool.toml:12: nodes: gpu9 is in no rack; add it"),
        (GOOD.replace("gpu[01-08]", "gpu[01-08"), "precool.toml:8: nodes: not a list"),
        (GOOD.replace("gpu[01-08]", "a[1-9999]b[1-9999]"), "precool.toml:8: nodes: not a list of 1 to 200000 nodes"),
        (GOOD.replace("http://", ""), "precool.toml:10: controller: not a plain URL"),
        (GOOD.replace("127.0.0.1", "127.0.0.{n+289}"), "precool.toml:10: controller: 127.0.0.290 is no address"),
        (GOOD.replace("127.0.0.1", "127.0.0.{n:03}"), "precool.toml:10: controller: 127.0.0.001 is no address"),
        (GOOD.replace("127.0.0.1", "r[01-40].example"), "precool.toml:10: controller: r[01-40].example is no host"),
        (GOOD.replace("127.0.0.1", "${rack}.example"), "precool.toml:10: controller: $r1.example is no host"),
        (GOOD.replace(":6831", ":6831{n:02}"), "precool.toml:10: controller: 127.0.0.1:683101 has no valid port"),
        ('daemons = ["127.0.0.290:6830"]\n' + GOOD, "precool.toml:1: daemons: 127.0.0.290 is no address"),
        (GOOD.replace("h100", "1g.5gb"), 'write [gpu."1g.5gb"]'),
        (GOOD + 'token_file = "absent"\n', "precool.toml:11: token_file: cannot read absent"),
        (GOOD + 'token_file = "precool.toml"\n', "is open to every user; run chmod o-rwx"),
    ],
)
def test_a_bad_configuration_is_refused_with_file_line_key_and_fix(check, build, tmp_path, text, message):
    assert check(GOOD).returncode == 0
    for result in (check(text), run(build / "daemon/precoold", "--config", "precool.toml", cwd=tmp_path)):
        assert result.returncode == 1
        assert message in result.stderr


def test_check_finds_a_capacity_in_kilowatts_and_tells_it_once_for_a_range(check):
    hall = '[[rack]]\nname = "r[1-40]"\nnodes = "g[1-160]"\nserver = "hgx-h100"\ncapacity_w = {}\n'
    result = check(hall.format(40))
    assert "rack r1 (and 39 more) cannot carry more than its idle draw of 9200 W" in result.stdout
    assert (result.returncode, result.stdout.count("PROBLEM")) == (1, 1)
    assert check(hall.format(40_000)).returncode == check(hall.format(0)).returncode == 0


@pytest.mark.parametrize(("nodes", "status"), [("g[1-2]", 1), ("g1", 0)])
def test_check_charges_a_budget_with_the_other_load_of_its_whole_racks(check, nodes, status):
    rack = '[[rack]]\nname = "r"\nnodes = "g[1-2]"\nnode_idle_w = 500\nother_w = 3000\ncapacity_w = 9000\n'
    result = check(f'{rack}[[budget]]\nname = "b"\nnodes = "{nodes}"\ncapacity_w = 3500\n')
    assert result.returncode == status
    assert ("budget b cannot carry more than its idle draw of 4000 W" in result.stdout) == bool(status)


@pytest.mark.parametrize("time", ["2026-02-31", "24", "lately"])
def test_a_time_that_is_none_is_refused(build, time):
    result = subprocess.run([build / "cli/precool", "events", "--since", time], capture_output=True, text=True)
    assert f'--since: "{time}" is not a time; write 36h' in result.stderr


@pytest.mark.parametrize(("kind", "nodes", "status"), [("rack", "g2", 1), ("budget", "g[1,3]", 1), ("budget", "g1", 0)])
def test_check_finds_one_meter_for_different_nodes(check, kind, nodes, status):
    table = '[[{}]]\nname = "{}"\nnodes = "{}"\ncapacity_w = 9000\npower_query = "{}"\n'
    text = '[prometheus]\nurl = "http://[::1]:9090"\n' + table.format("rack", "a", "g1", "pdu_a")
    result = check(text + table.format("rack", "c", "g3", "pdu_c") + table.format(kind, "b", nodes, "pdu_a"))
    assert result.returncode == status
    assert (f"{kind} b has the power_query of rack a, but other nodes" in result.stdout) == bool(status)


@pytest.mark.parametrize(
    ("defaults", "own", "node_w"),
    [
        ("node_idle_w = 500\nhost_w = 100", 'server = "hgx-h100"', 8800),
        ("node_idle_w = 500", 'server = "hgx-h100"\nhost_w = 100', 2300 + 5600 + 100),
        ('server = "hgx-h100"', "host_w = 100", 2300 + 5600 + 100),
        ('server = "hgx-h100"\nhost_w = 100', "", 2300 + 5600 + 100),
    ],
)
def test_the_more_particular_of_a_preset_and_given_watts_wins(build, check, tmp_path, defaults, own, node_w):
    assert (
        check(f'[defaults.rack]\n{defaults}\n[[rack]]\nname = "r"\nnodes = "g"\ncapacity_w = 9000\n{own}').returncode
        == 0
    )
    result = run(build / "cli/precool", "--config", tmp_path, "estimate", "--gres", "gpu:h100:8", "--json")
    assert json.loads(result.stdout)["node_w"] == node_w


@pytest.mark.parametrize("hosts", ["b04-[09-10]", "nodeA,nodeB[001,003],nodeC", "r[1-2]n[08-11]"])
def test_node_lists_mean_what_they_mean_to_slurm(check, tmp_path, hosts):
    (tmp_path / "slurm.conf").write_text("ClusterName=lab\nSlurmctldHost=localhost\n")
    scontrol = run(shutil.which("scontrol"), "show", "hostnames", hosts, env={"SLURM_CONF": tmp_path / "slurm.conf"})
    names = scontrol.stdout.split()
    result = check(GOOD.replace("gpu[01-08]", hosts) + f"[[node]]\nnodes = {json.dumps(names)}\n")
    assert f"1 rack, {len(names)} nodes" in result.stdout


def test_estimate_uses_the_sites_watts_or_else_the_table(build, check, tmp_path):
    check(GOOD)
    estimate = [build / "cli/precool", "estimate", "--gres", "gpu:h100:2(IDX:0-1)", "--json"]
    assert json.loads(run(*estimate).stdout) == {"gpus": 2, "gpu_w": 1400, "node_w": 2200}
    assert json.loads(run(*estimate, env={"PRECOOL_CONF": tmp_path / "precool.toml"}).stdout)["gpu_w"] == 900


def test_estimate_prices_a_node_as_the_file_describes_it(build, check, tmp_path):
    def estimate(*arguments):
        return run(build / "cli/precool", "--config", tmp_path, "estimate", "--gres", *arguments)

    check(GOOD + "host_w = 0\n")
    assert "A node with just these is booked at 4200 W busy and 600 W idle" in estimate("gpu:h100:8").stdout
    assert "names no GPU" in estimate("h100:8").stderr

    check(GOOD + 'host_w = 0\n[[node]]\nnodes = "gpu[07-08]"\nidle_w = 900\n')
    assert estimate("gpu:h100:8").stdout.splitlines()[1:] == [
        "A node of gpu[01-06] with just these is booked at 4200 W busy and 600 W idle",
        "A node of gpu[07-08] with just these is booked at 4500 W busy and 900 W idle",
    ]
    assert json.loads(estimate("gpu:h100:8", "--json").stdout)["node_w"] == 4500

    check(GOOD.replace("node_idle_w = 600", 'server = "hgx-b200"'))
    untyped = estimate("gpu:8", "--json")
    assert (json.loads(untyped.stdout), untyped.stderr) == ({"gpus": 8, "gpu_w": 8000, "node_w": 12300}, "")


def test_a_login_node_exports_no_empty_history_over_a_file(build, tmp_path):
    (tmp_path / "precool.toml").write_text('daemons = ["ctl1.example:6830"]\nstate_dir = "none"\n')
    (tmp_path / "old.csv").write_text("kept")
    result = run(build / "cli/precool", "--config", tmp_path, "history", "export", tmp_path / "old.csv")
    assert "export on the daemon's host" in result.stderr
    assert (result.returncode, (tmp_path / "old.csv").read_text()) == (1, "kept")


def test_estimate_reads_strings_from_real_sites(build, shared_data):
    def estimate(text):
        return json.loads(run(build / "cli/precool", "estimate", "--json", "--gres", text).stdout)

    for line in (shared_data / "slurm-text/gres_strings_mixed_types.txt").read_text().split():
        assert estimate(line)["gpus"] == sum(map(int, re.findall(r"gpu(?::h\d+)?:(\d+)", line)))
    for name in (shared_data / "slurm-text/mig_type_names.txt").read_text().split():
        assert 50 < estimate(f"gpu:{name}:1")["gpu_w"] <= 400


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("stauts", 'precool: there is no command "stauts"; did you mean status?'),
        ("--config x wyh 7", 'precool: there is no command "wyh"; did you mean why?'),
        ("history imprt f", 'precool history: there is no command "imprt"; did you mean import?'),
        ("events --rakc=r1", 'precool events: there is no option "--rakc"; did you mean --rack?'),
        ("status --confg x", 'precool status: there is no option "--confg"; did you mean --config?'),
        ("frobnicate", 'precool: there is no command "frobnicate"; precool --help lists them'),
        ("why 1 2", "The following argument was not expected: 2"),
        ("why", "JOBID is required"),
    ],
)
def test_a_mistyped_word_gets_a_suggestion(build, typed, message):
    result = run(build / "cli/precool", *typed.split())
    assert (result.returncode, result.stderr.splitlines()[0]) == (2, message)


@pytest.mark.parametrize("hook", ["prolog", "epilog"])
def test_a_hook_succeeds_with_nothing_to_go_on(build, hook):
    program = build / f"prolog/precool-{hook}"
    assert "Usage" in run(program, "--help").stdout
    for env in ({}, {"SLURM_JOB_ID": "x"}, {"SLURM_JOB_ID": "7", "PRECOOL_CONF": "/nonexistent"}):
        result = run(program, "--no-such-flag", env=env)
        assert result.returncode == 0
        assert f"precool-{hook}: " in result.stderr


@pytest.mark.parametrize(("hook", "ran"), [("prolog", "a\nb\n"), ("epilog", "a\nb\nc\n")])
def test_chained_scripts_run_and_give_their_status_even_with_a_broken_configuration(build, tmp_path, hook, ran):
    (tmp_path / "precool.toml").write_text("[[[")
    (tmp_path / f"{hook}.d").mkdir()
    for name, status in (("a", 0), (f"{hook}.d/b", 7), (f"{hook}.d/b~", 0), (f"{hook}.d/c", 9)):
        (tmp_path / name).write_text(f"#!/bin/sh\necho ${{0##*/}}\nexit {status}\n")
        (tmp_path / name).chmod(0o755)
    options = ["--config", tmp_path / "precool.toml", "--chain", tmp_path / "a"]
    result = run(build / f"prolog/precool-{hook}", *options, env={"SLURM_JOB_ID": "7"})
    assert (result.returncode, result.stdout) == (7, ran)


RUNTIME = {"libc", "libm", "ld-linux"}


@pytest.mark.parametrize(
    ("binary", "allowed"),
    [
        ("plugin/precool.so", RUNTIME),
        ("prolog/precool-prolog", RUNTIME | {"libmunge", "libstdc++", "libgcc_s"}),
        ("prolog/precool-epilog", RUNTIME | {"libmunge", "libstdc++", "libgcc_s"}),
        ("lib/client/libprecool.so", RUNTIME | {"libmunge", "libstdc++", "libgcc_s"}),
    ],
)
def test_hooks_link_only_what_they_may(build, binary, allowed):
    needed = re.findall(
        r"NEEDED.*\[(ld-linux|[^.]+)", subprocess.check_output(["readelf", "-d", build / binary], text=True)
    )
    assert "libc" in needed
    assert set(needed) <= allowed


def test_the_controller_links_nothing_of_slurm(build):
    needed = subprocess.check_output(["readelf", "-d", build / "controller/precool-controller"], text=True)
    assert "libc.so" in needed
    assert not re.search("slurm|munge", needed)


def test_the_agent_outlives_an_upgrade_of_slurm_because_it_does_not_link_it(build):
    needed = subprocess.check_output(["readelf", "-d", build / "agent/precool-agent"], text=True)
    assert "libmunge" in needed
    assert "slurm" not in needed


def test_the_libraries_export_only_their_interface(build):
    def exported(binary):
        return set(subprocess.check_output(["nm", "-D", "--defined-only", "-j", build / binary], text=True).split())

    assert {name for name in exported("lib/client/libprecool.so") if not name.startswith("precool_")} == {"PRECOOL_0"}
    ours = ("slurm_spank_", "plugin_", "spank_plugin_version", "precool_plugin_")
    assert {name for name in exported("plugin/precool.so") if not name.startswith(ours)} == set()

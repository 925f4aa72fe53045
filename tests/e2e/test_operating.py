"""Setting up, checking, rolling out and watching, as an administrator does."""

import copy
import json
import os
import re
import shutil
import subprocess
import tomllib
import urllib.parse
import urllib.request
from pathlib import Path
from signal import SIGHUP

import pytest
from cluster import Cluster, Layout, LocalHosts
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from slurm_support import (
    NO_STANDBY,
    PATIENT_RACKS,
    await_controllers,
    close_valves,
    empty,
    events,
    features,
    metric,
    release_of,
    requests,
    restart_daemon,
    started_request,
)
from waiting import wait_for


@pytest.fixture(scope="module")
def hosts():
    return LocalHosts


@pytest.fixture(scope="module")
def lab(start_cluster):
    # A door for 40 kW would be ready for two nodes at once.
    plates = {
        "kind": "cold-plate",
        "setpoint_c": 42,
        "limit_c": 45,
        "design_w": 8400,
        "min_flow_lpm": 1,
        "max_flow_lpm": 17,
    }
    plates["curve"] = [{"supply_c": 32, "lpm_per_kw": 1.44}]
    racks = {"*": PATIENT_RACKS["*"] | plates}
    return start_cluster(Layout(nodes_per_rack=2, speed=20, precool=dict(NO_STANDBY), controller_racks=racks))


@pytest.fixture
def cluster(lab):
    """A test may change the layout and the files; the daemon gets the first ones back."""
    before = copy.deepcopy(lab.layout)
    generation = (lab.pid("precoold"), lab.log("precoold").count("reloaded"))
    yield lab
    is_changed = generation != (lab.pid("precoold"), lab.log("precoold").count("reloaded"))
    has_other_speed = lab.layout.speed != before.speed
    lab.layout = before
    lab.write_configuration()
    if is_changed or not lab.is_up("precoold"):
        restart_daemon(lab)
    if has_other_speed:
        close_valves(lab, before.speed)
    await_controllers(lab)
    empty(lab)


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


def as_json(cluster, *arguments):
    return json.loads(cluster.precool(*arguments, "--json").stdout)


# precool init


def init(cluster, folder, *arguments, check=True):
    return cluster.precool("--config", folder / "precool.toml", "init", *arguments, check=check)


def racks_in(folder):
    return {rack["name"]: rack["nodes"] for rack in tomllib.loads((folder / "precool.toml").read_text())["rack"]}


def test_init_drafts_a_harmless_file_from_the_cluster_and_never_replaces_it(cluster, tmp_path):
    lines = init(cluster, tmp_path, "--controller", "http://127.0.0.1:1/{rack}").stdout
    draft = tomllib.loads((tmp_path / "precool.toml").read_text())
    assert racks_in(tmp_path) == {"r1": "r1n[1-2]", "r2": "r2n[1-2]"}
    assert (draft["mode"], list(draft["gpu"])) == ("observe", ["h100"])
    assert draft["rack"][1]["controller"] == "http://127.0.0.1:1/r2"
    assert re.search(r"optional /\S+/slurm/precool.so daemons=127.0.0.1:6830", lines)
    tokens = {(tmp_path / f"{rack}.token").read_text() for rack in ("r1", "r2")}
    assert [len(token) for token in tokens] == [65, 65]
    assert "2 racks, 4 nodes" in cluster.precool("--config", tmp_path, "check", "--offline").stdout
    assert "exists; move it away" in init(cluster, tmp_path, check=False).stderr
    assert tomllib.loads((tmp_path / "precool.toml").read_text()) == draft


def test_init_keeps_the_sites_prolog_running_and_its_script_needs_no_precool(cluster, tmp_path):
    own = cluster.write("own-prolog", "#!/bin/sh\necho own\nexit 7\n", 0o755)
    edit(cluster, "slurm.conf", f"PrologSlurmctld={cluster.folder}/prolog", f"PrologSlurmctld={own}")
    edit(cluster, "slurm.conf", "EpilogSlurmctld", "#EpilogSlurmctld")
    lines = init(cluster, tmp_path).stdout.splitlines()
    assert [line for line in lines if line and line[0] != "#"] == [f"EpilogSlurmctld={tmp_path}/epilog"]
    assert f"# PrologSlurmctld={tmp_path}/prolog" in lines
    for hook, result in {"prolog": (7, "own\n"), "epilog": (0, "")}.items():
        script = re.sub("program=.*", f"program={tmp_path}/removed", (tmp_path / hook).read_text())
        ran = cluster.run("sh", "-c", script, check=False)
        assert (ran.returncode, ran.stdout) == result


INVENTORIES = {
    "plain": "rack,nodes\nA-1,r1n[1-2]\nB-2,r2n[1-2]\n",
    "quoted lists": 'Nodes,Rack\n"r1n1,r1n2",A-1\n"r2n[1,2]",B-2',
    "a spreadsheet's": "\ufeffHall 3;;\r\n;;\r\nU;Host name;Rack\r\n4;R1N2;A 1\r\n2;r1n1.hpc.example;a 1\r\n"
    "42;leaf1;A 1\r\n;;\r\n2;r2n1;B 2\r\n4; r2n2 ;B 2\r\n",
    "tabs": "Cabinet\tNode\nA-1\tr1n1 r1n2\nB-2\tr2n1,r2n2\n",
}


@pytest.mark.parametrize("kind", INVENTORIES)
def test_init_reads_an_inventory_however_it_was_saved(cluster, tmp_path, kind):
    (tmp_path / "racks.csv").write_bytes(INVENTORIES[kind].encode())
    init(cluster, tmp_path, "--inventory", tmp_path / "racks.csv")
    assert racks_in(tmp_path) == {"A-1": "r1n[1-2]", "B-2": "r2n[1-2]"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,r1n1\n", "found no header"),
        ("rack,nodes\na,r1n1\n,r1n2\n", "racks.csv:3: r1n2 has no rack"),
        ("rack,nodes\na,r1n1\nb,r1n1\n", "racks.csv:3: r1n1 is already in rack a"),
        ("rack,nodes\na,r1n1,r1n2\n", "put quotes around"),
        ("rack,nodes\na/1,r1n1\na 1,r1n2\n", "would both be named"),
        ("rack,nodes\na,other\n", "no GPU node has a rack"),
        ("rack,nodes,controller\na,r1n1,ftp://a.example\n", "not a plain URL"),
    ],
)
def test_init_names_what_is_wrong_with_an_inventory_and_writes_nothing(cluster, tmp_path, text, message):
    (tmp_path / "racks.csv").write_text(text)
    assert message in init(cluster, tmp_path, "--inventory", tmp_path / "racks.csv", check=False).stderr
    assert os.listdir(tmp_path) == ["racks.csv"]


# precool check


def problems(cluster):
    result = cluster.precool("check", check=False)
    found = "\n".join(re.findall(r"^PROBLEM .*\n +fix: .*", result.stdout, re.M))
    assert result.returncode == (1 if found else 0), result.stdout + result.stderr
    return found


@pytest.mark.parametrize(
    ("file", "old", "new", "finding"),
    [
        ("slurm.conf", "", "PrologSlurmctld=/bin/true", r"2 PrologSlurmctld lines.*\n.*prolog\.d"),
        ("slurm.conf", "/prolog", "/gone", "gone does not exist"),
        ("slurm.conf", "/prolog", "/./prolog", r"has not yet read.*\n.*restart slurmctld"),
        ("slurm.conf", "", "PrologEpilogTimeout=60", r"only 60 s.*\n.*to 123 or more"),
        ("plugstack.conf", "optional", "required", "write `optional`"),
        ("plugstack.conf", "/plugin/", "/gone/", "precool.so is missing"),
        ("plugstack.conf", "=127.0.0.1", "=ctl.example", r"listens only on.*\n.*0\.0\.0\.0"),
        ("precool.toml", "r2n[1-2]", "r2n1", "GPU nodes in no rack: r2n2"),
        ("precool.toml", "r2n[1-2]", "r2n[1-3]", "Slurm has no nodes r2n3"),
        ("precool.toml", "rack.token", "munge.key", r"rack r1 at .*\n.*token is refused"),
        ("precool.toml", '"r2"', '"r9"', r"rack r9 at .*\n.*the same name"),
        ("precool.toml", "state_dir", "max_hold_s = 500\nstate_dir", "longer than srun and salloc wait"),
        ("precool.toml", "state_dir", 'mode = "observe"\nstate_dir', "systemctl reload precoold"),
    ],
)
def test_check_finds_a_mistake_and_gives_its_fix(cluster, file, old, new, finding):
    assert problems(cluster) == ""
    edit(cluster, file, old, new)
    assert re.search(finding, problems(cluster))


def test_check_finds_that_no_hook_is_installed(cluster):
    edit(cluster, "slurm.conf", "PrologSlurmctld", "#PrologSlurmctld")
    cluster.write("plugstack.conf", "")
    assert "no hook is installed" in problems(cluster)


def test_check_finds_a_plugin_for_another_release_and_one_without_its_library(cluster, tmp_path):
    plugin = tmp_path / "precool.so"
    cluster.write("plugstack.conf", f"optional {plugin}\n")
    source = 'extern "C" { unsigned plugin_version = 21 << 16 | 8 << 8; }'
    subprocess.run(["c++", "-shared", "-fPIC", "-xc++", "-o", plugin, "-"], input=source, text=True, check=True)
    assert "is built for Slurm 21.08, but this is {}.{:02}".format(*cluster.release) in problems(cluster)
    shutil.copy(cluster.build / "plugin/precool.so", plugin)
    if "libprecool" not in cluster.run("ldconfig", "-p").stdout:
        assert "cannot load libprecool" in problems(cluster)


def test_check_lists_a_node_whose_plugin_is_silent(cluster):
    line = (cluster.folder / "plugstack.conf").read_text()
    cluster.write("plugstack.conf", line.split("daemons=")[0] + f"daemons=127.0.0.1:{cluster.hosts.port('nobody')}\n")
    restart_daemon(cluster)
    job = cluster.sbatch("-w r2n2 --gres=gpu:1")
    started_request(cluster, "r2", job)
    cluster.cancel_all()
    wait_for(lambda: "the plugin is silent on r2n2" in problems(cluster), "the silent node")


def test_check_finds_that_slurmctld_never_runs_the_hooks(cluster):
    scripts = {hook: (cluster.folder / hook).read_text() for hook in ("prolog", "epilog")}
    try:
        for hook in scripts:
            cluster.write(hook, f"#!/bin/sh\n# precool-{hook}\n", 0o755)
        restart_daemon(cluster)
        started_request(cluster, "r1", cluster.sbatch("-w r1n1 --gres=gpu:1"))
        cluster.cancel_all()
        wait_for(lambda: "the slurmctld hooks are silent" in problems(cluster), "the silent hooks")
    finally:
        for hook, script in scripts.items():
            cluster.write(hook, script, 0o755)


def test_a_later_releases_hook_is_served_and_check_names_its_node(cluster):
    call = json.dumps({"call": "end", "job": 1, "node": "r1n2", "version": "9.0.0", "from_the_future": [1]})
    credential = cluster.run("munge", "-S", cluster.hosts.munge_socket, "-s", call).stdout
    assert cluster.http("precoold", "POST", "/v1/call", credential)[0] == 200
    assert "the hooks on r1n2 are release 9.0.0" in cluster.precool("check").stdout
    restart_daemon(cluster)


def test_on_a_cluster_with_a_topology_and_a_gpu_that_nobody_knows(build, tmp_path):
    with Cluster(Layout(racks=1, nodes_per_rack=3), LocalHosts(), build) as cluster:
        for service in ("precoold", *cluster.layout.nodes, "slurmctld"):
            cluster.stop(service)
        text = (cluster.folder / "slurm.conf").read_text().replace("gpu,r1", "gpu").replace("h100", "z9")
        cluster.write("slurm.conf", text + "TopologyPlugin=topology/tree\n")
        switches = ["leaf1 Nodes=r1n[1-2]", "leaf2 Nodes=r1n3", "spine Switches=leaf[1-2]"]
        cluster.write("topology.conf", "".join(f"SwitchName={switch}\n" for switch in switches))
        cluster.start("slurmctld", "ctl", ["slurmctld", "-D", "-c"])
        cluster.await_log("slurmctld", "Running as primary")

        assert re.search(r'r1n\[1-3\] are of the unknown type z9.*\n.*\[gpu."z9"\]', problems(cluster))
        assert '[gpu."z9"] are a guess' in init(cluster, tmp_path).stderr
        assert racks_in(tmp_path) == {"leaf1": "r1n[1-2]", "leaf2": "r1n3"}
        init(cluster, tmp_path / "by-feature", "--rack-feature", "GP")
        assert racks_in(tmp_path / "by-feature") == {"gpu": "r1n[1-3]"}


def test_check_finds_a_chained_program_that_cannot_run(cluster):
    (cluster.folder / "epilog.d").mkdir(exist_ok=True)
    script = cluster.write("epilog.d/own", "#!/bin/sh\n")
    found = problems(cluster)
    script.unlink()
    assert "epilog.d/own cannot be run" in found


def test_check_finds_a_stopped_controller_and_a_stopped_daemon(cluster):
    cluster.stop("cooling-r2")
    cluster.stop("precoold")
    found = problems(cluster)
    cluster.start_controller("cooling-r2")
    assert re.search(r"rack r2 at .*\n.*start the controller", found)
    assert "start munged and precoold" in found


# Roll-out


def test_a_reload_with_a_bad_file_keeps_the_old_settings(cluster):
    edit(cluster, "precool.toml", "state_dir", "max_hold = 3\nstate_dir")
    reload(cluster, "the old configuration stays")
    assert re.search(r"precool.toml:\d+: max_hold", cluster.log("precoold"))
    assert started_request(cluster, "r1", cluster.sbatch("-w r1n1 --gres=gpu:2"))["nodes"] == {"r1n1": 1500}


def report_since(cluster):
    """Gives a function for how much each figure of the report has grown."""
    before = as_json(cluster, "report")
    return lambda key: as_json(cluster, "report")[key] - before[key]


def test_observe_mode_changes_nothing_and_the_report_tells_what_it_would_have_done(cluster):
    cluster.layout.site_racks = {"r1": {"capacity_w": 5000}}
    configure(cluster)
    wait_for(lambda: "precool" in cluster.run("scontrol", "show", "res").stdout, "the fence of control mode")
    configure(cluster, mode="observe")
    grown = report_since(cluster)
    job = cluster.sbatch("-N2 --gres=gpu:8 -C r1")
    cluster.await_state(job, "RUNNING")
    wait_for(lambda: grown("would_announce") == 1, "the start that would have been announced")
    assert grown("would_hold_gpu_h_at_most") > 0
    assert (grown("held_s"), grown("starts_precooled")) == (0, 0)
    assert "precool would have" in cluster.precool("report").stdout
    assert requests(cluster, "r1") == {}
    assert features(cluster, "r2n1") == {"gpu", "r2"}
    assert "precool" not in cluster.run("scontrol", "show", "res").stdout
    assert metric(cluster, "slurm_writes_total") == 0


def test_the_report_and_the_events_of_a_hold_outlast_a_restart(cluster):
    close_valves(cluster, speed=10)
    grown = report_since(cluster)
    job = cluster.sbatch("-N2 --gres=gpu:8 -C r2")
    held_s = release_of(cluster, job)["value"]
    cluster.cancel_all()
    restart_daemon(cluster)
    assert held_s > 0
    assert grown("starts_precooled") == 1
    assert grown("held_gpu_h") == pytest.approx(held_s * 16 / 3600)
    assert "rack r2: announced 8400 W" in cluster.precool("why", str(job)).stdout
    line = f"job {job}: rack r2: announced 8400 W"
    assert line in cluster.precool("events", "--rack", "r2", "--since", "90d").stdout
    assert line not in cluster.precool("events", "--rack", "r1").stdout
    assert line not in cluster.precool("events", "--since", "90d", "--until", "1d").stdout
    assert "is not a time" in cluster.precool("events", "--since", "lately", check=False).stderr


def test_a_paused_rack_is_left_alone_also_after_a_restart(cluster):
    def paused():
        return [rack["name"] for rack in cluster.status()["racks"] if rack["paused"]]

    cluster.precool("pause", "r1")
    restart_daemon(cluster)
    assert paused() == ["r1"]
    job = cluster.sbatch("-w r1n1,r2n1 --gres=gpu:8")
    started_request(cluster, "r2", job)
    assert requests(cluster, "r1") == {}
    cluster.precool("resume", "r1")
    started_request(cluster, "r1", job)
    cluster.precool("pause")
    assert paused() == ["r1", "r2"]
    assert "racks paused: 2" in cluster.precool("check").stdout
    cluster.precool("resume")
    assert paused() == []
    assert "there is no rack r7" in cluster.precool("pause", "r7", check=False).stderr


def test_private_data_hides_other_users_jobs(cluster):
    if cluster.hosts.user != "root":
        pytest.skip("changing user needs root")
    cluster.layout.slurm_conf = "PrivateData=jobs"
    configure(cluster)
    job = cluster.sbatch("-w r1n1 --gres=gpu:8")
    release_of(cluster, job)
    cluster.run("cp", cluster.build / "cli/precool", cluster.folder)
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "./precool"]
    assert "is not yours to see" in cluster.run(*nobody, "why", str(job), check=False).stderr
    assert f"job {job}:" in cluster.precool("events").stdout
    assert f"job {job}:" not in cluster.run(*nobody, "events").stdout

    def marks():
        return json.loads(cluster.http("precoold", "GET", "/v1/history/r1")[1])["announcements"]

    assert {mark["job"] for mark in wait_for(marks, "the announcement's mark")} == {None}


# Watching


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    for flag in ("headless", "no-sandbox", "disable-gpu", "disable-dev-shm-usage", "window-size=1400,1100"):
        options.add_argument(f"--{flag}")
    # The page may need nothing from any other host.
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


@pytest.fixture
def page(browser, cluster):
    browser.get_log("browser")
    browser.get(f"http://127.0.0.1:{cluster.hosts.port('precoold')}/")
    yield browser
    browser.get("about:blank")


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.innerText ?? node.textContent)"
    return page.execute_script(script, selector)


def screenshot(page, name):
    if folder := os.environ.get("PRECOOL_SCREENSHOTS"):
        page.save_screenshot(str(Path(folder) / f"{name}.png"))


def test_the_page_shows_a_held_job_and_its_name_only_as_text_and_only_if_asked(cluster, page):
    close_valves(cluster, speed=0.1)
    name = "<script>document.title='run'</script><img>"
    job = cluster.sbatch(f"-N2 --gres=gpu:8 -C r2 --job-name={name}")
    wait_for(lambda: events(cluster, job, "held"), "the hold")
    wait_for(lambda: texts(page, "#starts td") == ["held for cooling", "r2", "8.4", str(job)], "the held job")
    assert "script" not in cluster.http("precoold", "GET", "/v1/status")[1]
    assert texts(page, "#rows tr")[0].split()[:3] == ["r2", "8.4", "/"]
    wait_for(lambda: f"Job {job}: 8.4 kW announced" in texts(page, "#plot .announcement"), "the plot's mark")
    assert [len(texts(page, f"#plot path.{line}")) for line in ("booked", "cool", "outlet")] == [1, 1, 1]
    assert page.get_log("browser") == []

    empty(cluster)
    configure(cluster, show_names=True)
    job = cluster.sbatch(f"-N2 --gres=gpu:8 -C r1 --job-name={name}")
    wait_for(lambda: f"{job} {name} ({cluster.hosts.user})" in texts(page, "#starts td"), "the job's name")
    assert (page.title, len(texts(page, "script, img"))) == ("precool: lab", 1)
    screenshot(page, "held")

    cluster.stop("precoold")
    wait_for(lambda: "does not answer" in "".join(texts(page, "#banners p")), "the warning of old figures")


def test_the_page_finds_the_faulty_rack_among_a_thousand(cluster, page):
    rack = '[[rack]]\nname = "hall-{0}"\nnodes = "h{0}n[1-8]"\n{1}\n'
    more = [rack.format(number, f"capacity_w = {5000 + number * 7919 % 97 * 120}") for number in range(997)]
    more.append(rack.format(997, f'controller = "http://127.0.0.1:{cluster.hosts.port("nobody")}"'))
    edit(cluster, "precool.toml", "", "".join(more))
    reload(cluster)
    wait_for(lambda: len(texts(page, "#map a")) == 1000, "a cell for every rack")
    wait_for(lambda: re.match(r"hall-997\s.*controller silent", texts(page, "#rows tr")[0], re.S), "the fault on top")
    assert len(texts(page, "#rows tr")) == 25
    page.execute_script("location.hash = 'r2'")
    wait_for(lambda: texts(page, "#plot-title") == ["Rack r2"], "the chosen rack's plot")
    screenshot(page, "thousand")
    page.find_element("id", "more").click()
    assert len(texts(page, "#rows tr")) == 100
    page.find_element("id", "filter").send_keys("HALL-512")
    assert texts(page, "#rows a") == ["hall-512"]


def test_prometheus_scrapes_both_daemons_and_has_data_for_every_rule_and_panel(cluster, root):
    def query(expression):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        with urllib.request.urlopen(url, timeout=30) as reply:
            return [float(series["value"][1]) for series in json.load(reply)["data"]["result"]]

    metrics = cluster.http("precoold", "GET", "/metrics")[1]
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)
    assert set(re.findall(r'(\w+)="', metrics)) == {"rack", "kind", "version"}

    shipped = root / "packaging"
    rules = (shipped / "prometheus/alerts.yml").read_text()
    cluster.write("alerts.yml", rules)
    cluster.write("precool-read.token", "only-for-reading-metrics", 0o600)
    edit(cluster, "cooling-r1.toml", "state_dir", 'read_token_file = "precool-read.token"\nstate_dir')
    close_valves(cluster, speed=20)
    cluster.write("prometheus.yml", (shipped / "prometheus/scrape.yml").read_text().replace("15s", "1s"))
    edit(cluster, "prometheus.yml", ":6830", f":{cluster.hosts.port('precoold')}")
    edit(cluster, "prometheus.yml", ":6831", f":{cluster.hosts.port('cooling-r1')}")
    address = f"127.0.0.1:{cluster.hosts.port('prometheus')}"
    cluster.start(
        "prometheus",
        "ctl",
        ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"],
    )
    cluster.await_log("prometheus", "Server is ready")
    started_request(cluster, "r1", cluster.sbatch("-w r1n1 --gres=gpu:8"))
    wait_for(lambda: query('precool_rack_booked_watts{job="precoold", rack="r1"}') == [4800], "the job's watts")
    wait_for(lambda: query('precool_controller_load_watts{rack="r1"}') == [4800], "the same from the controller")

    for name in set(re.findall(r"precool_\w+", rules)):
        assert query(name), name
    for panel in json.loads((shipped / "grafana/precool.json").read_text())["panels"]:
        for target in panel["targets"]:
            expression = target["expr"].replace("$rack", ".*").replace("$__rate_interval", "1m")
            wait_for(lambda expression=expression: query(expression), f"data for {expression}")
    cluster.stop("prometheus")

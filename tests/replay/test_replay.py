"""precool simulate, on a site and a trace."""

import csv
import subprocess

import pytest

ORIGIN = 1_700_000_000
HEADER = "job_id,user,name,nodes,gpus_per_node,time_limit_s,submit,start,end"


def trace(*jobs):
    """Each job is nodes, GPUs on each, submission, run time and perhaps a limit."""
    rows = [
        f"{n},ann,train,{nodes},{gpus},{limit[0] if limit else ''},{ORIGIN + at},{ORIGIN + at},{ORIGIN + at + run}"
        for n, (nodes, gpus, at, run, *limit) in enumerate(jobs, 1)
    ]
    return "\n".join([HEADER, *rows]) + "\n"


class Site:
    def __init__(self, root, build, folder):
        self.text = (root / "examples/scenarios/sites/reference.toml").read_text()
        self.program = build / "cli/precool"
        self.folder = folder

    def run(self, jobs, *options, top="", keys="", racks=2, rack=""):
        text = self.text.replace("[trace]\n", f"{top}\n[trace]\n{keys}\n").replace(
            "count = 16", f"count = {racks}\n{rack}"
        )
        (self.folder / "site.toml").write_text(text)
        (self.folder / "jobs.txt").write_text(jobs)
        command = [self.program, "simulate", "site.toml", "--trace=jobs.txt", "--jobs-csv=jobs.csv", *options]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def table(self, jobs, *options, **settings):
        result = self.run(jobs, *options, **settings)
        assert result.returncode == 0, result.stderr
        header, *rows = (line.split() for line in result.stdout.split("\n\n")[0].splitlines())
        return {row[0]: dict(zip(header, row, strict=False)) for row in rows}

    def precool(self, jobs, *options, **settings):
        row = self.table(jobs, "--policy=precool", *options, **settings)["precool"]
        return {key: float(value) for key, value in row.items() if key != "policy"}

    def column(self, name, file="jobs.csv"):
        rows = csv.DictReader((self.folder / file).read_text().splitlines())
        return [row[name] if name in ("rack", "job_id") else float(row[name]) for row in rows]


@pytest.fixture
def site(root, build, tmp_path):
    return Site(root, build, tmp_path)


def test_a_first_job_is_held_and_the_next_finds_its_rack_standing_by(site):
    result = site.precool(trace((8, 8, 0, 3000), (8, 8, 900, 600)), "--csv=seconds.csv")
    first, second = site.column("held_s")
    assert 15 <= first <= 35
    assert second == 0
    assert site.column("rack") == ["r1", "r2"]
    assert result["over_limit_s"] == 0
    assert result["held_gpu_h"] == pytest.approx(first * 64 / 3600, abs=0.01)
    assert sum(site.column("flow_lpm", "seconds.csv")) / 60 == pytest.approx(result["litres"], rel=0.01)
    assert sum(outlet > 33 for outlet in site.column("outlet_c", "seconds.csv")) == 0


def test_with_no_hold_a_start_that_nobody_foresaw_overshoots(site):
    result = site.precool(trace((8, 8, 0, 600)), top="max_hold_s = 0")
    assert site.column("held_s") == [0]
    assert result["over_limit_s"] > 20


def test_a_site_may_keep_the_keys_of_its_controller_s_service(site):
    keys = (
        'tls_cert_file = "c"\ntls_key_file = "k"\nread_token_file = "t"\nallow_plain_http = true\nurl = "http://[::1]"'
    )
    site.text = f"{keys}\n{site.text}"
    assert site.precool(trace((8, 8, 0, 60)))["over_limit_s"] == 0


@pytest.mark.parametrize("forecast", [True, False])
def test_a_job_behind_a_small_one_with_a_limit_is_not_held(site, forecast):
    lead = f"[lead]\nstandby_budget_lpm = 0\nforecast = {str(forecast).lower()}"
    site.precool(trace((1, 1, 0, 600, 600), (8, 8, 10, 600)), top=lead, keys="duration_s = 900", racks=1)
    assert (site.column("held_s")[1] == 0) == forecast


def test_only_a_job_that_ends_in_time_is_backfilled(site):
    site.table(
        trace((4, 8, 0, 300, 300), (8, 8, 1, 50), (1, 8, 2, 50, 900), (1, 8, 3, 50, 60)), "--policy=reactive", racks=1
    )
    assert site.column("job_id") == ["1", "4", "2", "3"]
    assert site.column("start_s") == [0, 3, 302, 354]


def test_earlier_jobs_are_carried_in_but_not_scored(site):
    site.precool(trace((8, 8, 0, 90_000), (1, 1, 50_100, 60)), "--csv=seconds.csv", keys=f"from = {ORIGIN + 50_000}")
    assert site.column("rack") == ["r2"]
    assert site.column("power_w", "seconds.csv")[0] > 27_000


def test_the_fence_keeps_a_rack_within_its_capacity(site):
    jobs = trace(*[(1, 8, 10 + n, 200) for n in range(8)])
    site.precool(jobs, "--csv=seconds.csv", racks=1, rack="capacity_w = 20000")
    assert len(site.column("rack")) == 8
    assert 15_000 < max(site.column("power_w", "seconds.csv")) <= 20_000


def test_warm_up_is_learned_from_ramps_and_credited(site):
    readings = "".join(f"1,train,{at},{2000 if at < 40 else 7000}\n" for at in range(-4, 120, 2))
    (site.folder / "ramps.csv").write_text("job_id,name,s_since_init_start,node_watts\n" + readings)
    jobs = trace(*[(8, 8, 1500 * n, 300) for n in range(4)])
    result = site.precool(jobs, top="[lead]\nstandby_budget_lpm = 0", keys='ramps = "ramps.csv"')
    assert [held > 0 for held in site.column("held_s")] == [True, True, False, False]
    assert result["over_limit_s"] == 0


def test_rivals_are_tuned_and_given_the_same_water(site):
    table = site.table(trace((8, 8, 0, 1500), (8, 8, 2400, 900)), racks=2)
    assert float(table["reactive"]["over_k_s"]) > float(table["tuned-pi"]["over_k_s"]) > 0
    assert table["measured-power"]["over_limit_s"] == table["always-open"]["over_limit_s"] == "0"
    assert table["precool"]["supply_c"] == "24.0"
    assert float(table["always-open"]["supply_c"]) < 24
    assert float(table["always-open"]["chiller_kwh"]) >= float(table["precool"]["chiller_kwh"])


def test_a_supply_loop_saves_chiller_energy_and_costs_water(site):
    jobs = trace((4, 8, 0, 6000), (4, 8, 7000, 30_000))
    fixed = site.precool(jobs, keys="duration_s = 36000")
    site.text += '[[loop]]\nname = "hall"\nracks = ["r"]\nsupply = { min_c = 24, max_c = 26 }\n'
    moving = site.precool(jobs, keys="duration_s = 36000")
    assert moving["chiller_kwh"] == pytest.approx(fixed["chiller_kwh"] * 0.97**2, abs=1)
    assert moving["chiller_kwh"] < fixed["chiller_kwh"]
    assert moving["litres"] > fixed["litres"]
    assert moving["over_limit_s"] == 0


def test_sacct_output_is_replayed_and_what_is_left_out_is_counted(site):
    times = "2024-05-01T10:00:00|2024-05-01T10:00:05|2024-05-01T10:10:00"
    jobs = (
        "JobID|User|JobName|Partition|NNodes|AllocTRES|Timelimit|Submit|Start|End|State\n"
        f"7|ann|a|gpu|2|cpu=8,gres/gpu=16,node=2|01:00:00|{times}|COMPLETED\n"
        f"8|ann|b|cpu|1|cpu=8,node=1|01:00:00|{times}|COMPLETED\n"
        f"9|ann|c|gpu|99|cpu=99,gres/gpu=99,node=99|01:00:00|{times}|COMPLETED\n"
    )
    result = site.run(jobs, "--policy=precool")
    assert site.column("gpus") == [16]
    assert "1 skipped: no GPUs" in result.stderr
    assert "1 skipped: more nodes" in result.stderr


LISTING = f"""JobID|JobName|NNodes|NodeList|AllocTRES|Submit|Start|End|ElapsedRaw|State
1|old|4|g[9-12]|gres/gpu=32|{ORIGIN - 9_000_000}|{ORIGIN - 2_000_000}|{ORIGIN + 600}|2000600|COMPLETED
2|queued|4|g[13-16]|gres/gpu=32|{ORIGIN - 8_000_000}|{ORIGIN}|{ORIGIN + 600}|600|COMPLETED
3|short|4|g[9-12]|gres/gpu=32|{ORIGIN}|{ORIGIN + 900}|{ORIGIN + 1200}|300|COMPLETED
4|brief|4|g[9-12]|gres/gpu=32|{ORIGIN}|{ORIGIN + 1500}|{ORIGIN + 1800}|300|COMPLETED
5|running|8|g[1-8]|gres/gpu=64|{ORIGIN}|{ORIGIN + 2700}|Unknown|900|RUNNING
6|<i>waits|1|None assigned||{ORIGIN - 7_000_000}|Unknown|Unknown|0|PENDING
"""


@pytest.mark.parametrize("window", [[], [f"--from={ORIGIN}", f"--until={ORIGIN + 3600}"]])
def test_a_listing_is_replayed_when_and_where_it_ran(site, window):
    result = site.run(LISTING, "--policy=reactive", "--report=page.html", *window, rack='nodes = "g[1-16]"')
    assert "for 1.0 h, 4 jobs started, GPUs 25 % busy" in result.stdout
    assert site.column("rack") == ["r2", "r2", "r2", "r1"]
    assert site.column("start_s") == [0, 900, 1500, 2700]
    assert "1 skipped: never started (such as job 6)" in result.stderr
    page = (site.folder / "page.html").read_text()
    assert page.count("<polyline") == 3
    assert "&#60;i&#62;waits" in page


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("evry = 3", "evry"),
        ('shape = "round"', "gpu-as-node"),
        ("from = 1800000000", "after the trace's last job"),
        ('partitions = "other"', "no job with GPUs"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_cause(site, keys, message):
    result = site.run(trace((1, 1, 0, 60)), keys=keys)
    assert result.returncode == 1
    assert message in result.stderr


def test_a_day_of_real_arrivals_stays_within_the_limit(site, shared_data):
    jobs = (shared_data / "traces/philly_arrivals.csv").read_text()
    keys = 'from = 1507545041\nduration_s = 86400\nlongest_run_s = 86400\nshape = "node-as-rack"\nevery = 14'
    result = site.precool(jobs, keys=keys, racks=16)
    assert len(site.column("rack")) > 50
    assert result["over_limit_s"] == 0


def test_agents_turn_most_of_a_hold_into_a_ramp(site):
    jobs = trace((8, 8, 0, 600))
    settings = {"top": "[lead]\nstandby_budget_lpm = 0", "racks": 1}
    held = site.precool(jobs, **settings)
    ramped = site.precool(jobs, keys="agents = true", **settings)
    assert ramped["held_gpu_h"] < held["held_gpu_h"] / 2
    assert ramped["slowed_gpu_h"] > 0
    assert ramped["over_limit_s"] == 0

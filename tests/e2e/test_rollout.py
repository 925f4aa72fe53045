"""Reloading, observing, pausing, and asking afterwards what happened."""

import json
import re

import pytest
from cluster import wait_for
from slurm_support import (
    LOCAL_ONLY,
    await_polls,
    close_valves,
    configure,
    edit,
    features,
    metric,
    release_of,
    reload,
    requests,
    restart_daemon,
    started_request,
)

pytestmark = LOCAL_ONLY


def as_json(cluster, *arguments):
    return json.loads(cluster.precool(*arguments, "--json").stdout)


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
    writes = metric(cluster, "slurm_writes_total")
    await_polls(cluster, 3)
    assert metric(cluster, "slurm_writes_total") == writes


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
    cluster.run("scontrol", "reconfigure")
    job = cluster.sbatch("-w r1n1 --gres=gpu:8")
    assert started_request(cluster, "r1", job)["rack_w"] == 4800
    release_of(cluster, job)
    cluster.run("cp", cluster.build / "cli/precool", cluster.folder)
    nobody = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "./precool"]
    cluster.run("cp", cluster.build / "daemon/precoold", cluster.folder)
    cluster.write("own.toml", 'slurm_conf = "slurm.conf"\n[[rack]]\nname = "r1"\nnodes = "r1n1"\ncapacity_w = 1\n')
    blind = cluster.run(*nobody[:-1], "./precoold", "--config=own.toml", check=False)
    assert "PrivateData hides jobs from this user; run precoold as SlurmUser, root" in blind.stderr
    assert "is not yours to see" in cluster.run(*nobody, "why", str(job), check=False).stderr
    assert f"job {job}:" in cluster.precool("events").stdout
    assert f"job {job}:" not in cluster.run(*nobody, "events").stdout
    assert f"\n{job} " in cluster.precool("status", "r1").stdout
    assert "\n(private) " in cluster.run(*nobody, "status", "r1").stdout
    (public,) = json.loads(cluster.http("precoold", "GET", "/v1/jobs/r1")[1])["jobs"]
    assert not {"job", "handle", "user", "name"} & set(public)
    cluster.precool("budget", "set", "r1", "--watts", "2000", "--for-s", "60")
    assert wait_for(lambda: cluster.status()["incidents"], "the overload")[0]["job_ids"] is None
    assert 'jobs="1 in all, whose ids are private"' in cluster.http("precoold", "GET", "/metrics")[1]
    cluster.precool("budget", "clear", "r1")

    def marks():
        return json.loads(cluster.http("precoold", "GET", "/v1/history/r1")[1])["announcements"]

    assert {mark["job"] for mark in wait_for(marks, "the announcement's mark")} == {None}


def test_the_daemon_follows_a_change_of_slurm_s_files_that_could_cost_a_job_or_show_one(cluster):
    def shown():
        return json.loads(cluster.http("precoold", "GET", "/v1/jobs/r1")[1]).get("jobs")

    def reloads():
        return cluster.log("precoold").count("configuration reloaded")

    started_request(cluster, "r1", cluster.sbatch("-w r1n1 --gres=gpu:8"))
    assert "job" in shown()[0]
    edit(cluster, "precool.toml", "", "an edit that is not finished")
    edit(cluster, "slurm.conf", "", "PrivateData=jobs")
    wait_for(lambda: (jobs := shown()) and "job" not in jobs[0], "the job to be private")
    if cluster.release < (25, 11):
        for file, text in [("plugstack.conf", None), ("slurm.conf", "PreemptMode=SUSPEND,GANG")]:
            before = reloads()
            edit(cluster, file, "", text) if text else cluster.write(file, "")
            wait_for(lambda before=before: reloads() > before, f"the daemon to follow {file}")


def test_only_an_administrator_s_reload_makes_private_jobs_public(cluster):
    def is_public():
        (job,) = wait_for(lambda: json.loads(cluster.http("precoold", "GET", "/v1/jobs/r1")[1]).get("jobs"), "the job")
        return "job" in job

    if cluster.release >= (25, 11):
        pytest.skip("on this release no other change of Slurm's files makes the daemon reload")
    started_request(cluster, "r1", cluster.sbatch("-w r1n1 --gres=gpu:8"))
    edit(cluster, "slurm.conf", "", "PrivateData=jobs")
    wait_for(lambda: not is_public(), "the job to be private")
    edit(cluster, "slurm.conf", "PrivateData=jobs", "")
    cluster.write("plugstack.conf", "")
    wait_for(lambda: cluster.log("precoold").count("configuration reloaded") == 2, "the daemon to follow the plugin")
    assert not is_public()
    reload(cluster)
    assert is_public()

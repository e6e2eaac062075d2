"""`labelmend submit`, and the example workflow's `kfp run submit`, against a stand-in API."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import labelmend
from labelmend import InputError, LabelmendError
from support import ROOT, run, write

EXAMPLES = sorted((ROOT / "examples/datasets").iterdir())
POOL = ROOT / "k8s/overlays/gpu-pool/defaults.yaml"


@pytest.mark.slow
def test_a_version_is_uploaded_once_and_each_file_starts_a_run(pipelines_api, monkeypatch):
    monkeypatch.setenv("KFP_EXISTING_TOKEN", "a-private-token")
    done = run("submit", "audit", "--params", *EXAMPLES, "--wait", "--service-account", "mine")
    assert done.returncode == 0, done.stderr
    assert run("submit", "audit", "--params", EXAMPLES[0]).returncode == 0
    [version], runs = pipelines_api.stored["versions"], pipelines_api.stored["runs"]
    assert [started["runtime_config"]["parameters"] for started in runs] == [
        yaml.safe_load(file.read_text()) for file in (*EXAMPLES, EXAMPLES[0])
    ]
    assert runs[0]["service_account"] == "mine" and runs[0]["display_name"] == "audit cameras"
    used = {started["pipeline_version_reference"]["pipeline_version_id"] for started in runs}
    assert used == {version["pipeline_version_id"]}
    assert pipelines_api.tokens == {"Bearer a-private-token"}
    assert "a-private-token" not in done.stdout + done.stderr


def test_the_clusters_defaults_fill_the_form_and_outlive_later_submissions(pipelines_api):
    labelmend.submit("mend", host=pipelines_api.address)
    labelmend.submit("mend", defaults=POOL, host=pipelines_api.address)
    labelmend.submit("mend", EXAMPLES[:1], host=pipelines_api.address)
    stock, customised = pipelines_api.forms.values()
    assert stock["gpus"]["defaultValue"] == 0
    for name, value in yaml.safe_load(POOL.read_text()).items():
        assert customised[name]["defaultValue"] == value


@pytest.mark.slow
def test_waiting_outlasts_an_outage_and_fails_when_one_run_does(pipelines_api, tmp_path):
    write(tmp_path, {"a.yaml": "data: s3://sets/bad", "b.json": {"data": "s3://sets/good"}})
    pipelines_api.outages = 2
    done = run("submit", "audit", "--wait", "--params", tmp_path / "a.yaml", tmp_path / "b.json")
    assert done.returncode == 1
    assert done.stderr == f"labelmend: 1 of 2 runs failed: {tmp_path}/a.yaml (FAILED)\n"
    assert f"{tmp_path}/b.json: SUCCEEDED" in done.stdout


def test_a_schedule_replaces_its_own_earlier_one_and_no_other(pipelines_api, tmp_path):
    write(tmp_path, {f"{name}/set.yaml": f"data: s3://sets/{name}" for name in "ab"})
    for name, cron in (("a", "@daily"), ("b", "30 0 3 * * *"), ("a", "0 3 * * MON")):
        labelmend.submit(
            "audit", [tmp_path / name / "set.yaml"], cron=cron, host=pipelines_api.address
        )
    assert [
        (job["description"], job["trigger"]["cron_schedule"]["cron"], job["max_concurrency"])
        for job in pipelines_api.stored["recurringruns"]
    ] == [("s3://sets/b", "30 0 3 * * *", 1), ("s3://sets/a", "0 0 3 * * MON", 1)]
    assert not pipelines_api.stored["runs"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("out: s3://a/b", {}, "data: Field required"),
        ("data: s3://a/b\nseed: 1", {}, "seed belongs under options"),
        ("data: s3://a/b\noptions: {sead: 1}", {}, "sead: Extra inputs"),
        ("data: s3://a/b\ndata: s3://a/c", {}, "data is given twice"),
        ("data: s3://a/b\nendpoint: http://me:hunter2@host", {}, "endpoint must look like"),
        ("data: s3://a/b\nout: s3://datasets/labelmend/cameras-latest/", {}, "several of the"),
        ("data=s3://a/b", {}, "must hold lines such as"),
        ("data: [", {}, "cannot read"),
        ("data: s3://a/b", {"cron": "nightly"}, "--cron takes minute"),
        ("data: s3://a/b", {"cron": "@daily", "wait": True}, "cannot go with --wait"),
    ],
)
def test_nothing_is_sent_if_one_file_is_wrong(pipelines_api, tmp_path, text, options, message):
    write(tmp_path, {"wrong.yaml": text})
    with pytest.raises(InputError, match=message) as raised:
        files = [*EXAMPLES, tmp_path / "wrong.yaml"]
        labelmend.submit("audit", files, host=pipelines_api.address, **options)
    assert "hunter2" not in str(raised.value) and not pipelines_api.tokens


def test_a_refusal_is_passed_on(pipelines_api):
    pipelines_api.check_parameters = lambda *_: {}["not this account"]
    with pytest.raises(LabelmendError, match=r"answered 400 .*not this account"):
        labelmend.submit("audit", EXAMPLES, host=pipelines_api.address)


@pytest.mark.slow
@pytest.mark.parametrize(("commit", "passes"), [("good", True), ("bad", False)])
def test_the_example_workflow_follows_its_run(pipelines_api, tmp_path, commit, passes):
    labelmend.submit("audit", defaults=POOL, host=pipelines_api.address)
    workflow = yaml.safe_load((ROOT / "examples/audit-labels.yml").read_text())
    script = workflow["jobs"]["audit"]["steps"][-1]["run"]
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "GITHUB_SHA": commit, "KFP_EXISTING_TOKEN": ""}
    done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, check=False)
    [started] = pipelines_api.stored["runs"]
    expected = {"data": "s3://datasets/forklifts", "fail_above": 0.05, "gpus": 1}
    assert started["runtime_config"]["parameters"] == expected
    assert (done.returncode == 0) == passes == (started["state"] == "SUCCEEDED")

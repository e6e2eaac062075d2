import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import labelmend
from labelmend import InputError
from labelmend.settings import Settings
from labelmend.storage import open_store
from support import run

COMPILED = Path(__file__).parents[1] / "pipelines/compiled"
RUN_LOCALLY = Path(__file__).parents[1] / "benchmarks/run_pipeline.py"
LOOPS = [{"embed"}, {"train-fold", "predict", "score-fold"}]
JUDGING = ("ingest", "embed", "train-fold", "predict")


def test_the_compiled_pipelines_are_not_stale(tmp_path):
    subprocess.run([sys.executable, "-m", "labelmend.pipelines", tmp_path], check=True)
    fresh, committed = ({p.name: p.read_text() for p in f.iterdir()} for f in (tmp_path, COMPILED))
    assert fresh == committed, "run `make compile`"


@pytest.mark.parametrize(
    ("name", "loops", "with_secret"),
    [
        ("audit", LOOPS, {*JUDGING, "publish"}),
        ("mend", LOOPS, {*JUDGING, "pseudo-label", "retrain", "publish-mended"}),
        ("predict", [{"detect"}], {"find-images", "detect", "publish-predictions"}),
    ],
)
def test_work_fans_out_uncached_and_every_reference_resolves(name, loops, with_secret):
    pipeline, platform = yaml.safe_load_all((COMPILED / f"{name}.yaml").read_text())
    assert all(
        p["description"] for p in pipeline["root"]["inputDefinitions"]["parameters"].values()
    )
    executors = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    graphs = [pipeline["root"], *(c for c in pipeline["components"].values() if "dag" in c)]
    assert [set(graph["dag"]["tasks"]) for graph in graphs[1:]] == loops
    for graph in graphs:
        for name, task in graph["dag"]["tasks"].items():
            assert not task.get("cachingOptions")
            secrets = executors.get(f"exec-{name}", {}).get("secretAsEnv", [])
            used = [
                *task["inputs"]["parameters"].values(),
                *(s["secretNameParameter"] for s in secrets),
            ]
            named = {
                use["componentInputParameter"] for use in used if "componentInputParameter" in use
            }
            assert named <= set(graph["inputDefinitions"]["parameters"])
    assert set(executors) == {f"exec-{task}" for task in with_secret}


def test_pods_keep_results_and_features_in_the_bucket():
    settings = Settings.for_pods("s3://sets/cats/v2/", "", "")
    assert settings.out == "s3://sets/labelmend/audits/cats/v2"
    assert settings.cache == "s3://sets/labelmend/cache"
    assert Settings.for_pods("s3://sets", "s3://work/a", "").cache == "s3://work/labelmend/cache"
    with pytest.raises(InputError, match="must be an s3:// address"):
        Settings.for_pods("/sets/cats", "", "")


def upload(folder, address):
    source, remote = open_store(str(folder)), open_store(address)
    for name in source.sizes():
        remote.write(name, source.read(name))
    return source, remote


def run_pipeline(name, cwd, **parameters):
    given = json.dumps(parameters | {"endpoint": os.environ["AWS_ENDPOINT_URL"]})
    command = [sys.executable, RUN_LOCALLY, given, name]
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in done.stdout + done.stderr


def test_the_compiled_pipeline_on_minio_ranks_as_the_command_line_does(
    drawn, audited, bucket, tmp_path
):
    source, remote = upload(drawn[0], f"{bucket}/shapes")
    run_pipeline("audit", tmp_path, data=remote.address, folds=3)

    assert run("audit", drawn[0], "--out", tmp_path / "out", "--folds", 3).returncode == 0
    results = open_store(f"{bucket}/labelmend/audits/shapes")
    assert set(results.sizes()) == {"ranking.csv", "findings.csv", "summary.json", "report.html"}
    for name in ("ranking.csv", "findings.csv"):
        expected = (tmp_path / "out" / name).read_bytes()
        assert results.read(name) == expected == (audited[0] / name).read_bytes()
    assert json.loads(results.read("summary.json"))["counts"]["embedded_views"] > 64
    assert remote.sizes() == source.sizes()


def test_the_mend_and_predict_pipelines_give_what_python_does(
    partly_labelled, mended, bucket, tmp_path
):
    data = partly_labelled[0]
    upload(data, f"{bucket}/shapes")
    run_pipeline("mend", tmp_path, data=f"{bucket}/shapes", folds=2)
    local, remote = open_store(str(mended[0])), open_store(f"{bucket}/labelmend/mends/shapes")
    assert set(remote.sizes()) == set(local.sizes())
    for name in set(local.sizes()) - {"summary.json", "report.html"}:
        assert remote.read(name) == local.read(name), name

    run_pipeline(
        "predict", tmp_path, model=f"{remote.address}/model", images=f"{bucket}/shapes/val"
    )
    labelmend.predict(mended[0] / "model", data / "val", tmp_path / "out")
    found = open_store(f"{bucket}/labelmend/predictions/shapes/val").read("predictions.csv")
    assert found == (tmp_path / "out/predictions.csv").read_bytes()

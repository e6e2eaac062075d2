import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from labelmend import InputError
from labelmend.settings import Settings
from labelmend.storage import open_store
from support import run

COMPILED = Path(__file__).parents[1] / "pipelines/compiled/audit.yaml"
RUN_LOCALLY = Path(__file__).parents[1] / "benchmarks/run_pipeline.py"


def test_the_compiled_pipeline_is_not_stale(tmp_path):
    subprocess.run([sys.executable, "-m", "labelmend.pipelines", tmp_path], check=True)
    assert (tmp_path / "audit.yaml").read_text() == COMPILED.read_text(), "run `make compile`"


def test_shards_and_folds_fan_out_uncached_and_every_reference_resolves():
    pipeline, platform = yaml.safe_load_all(COMPILED.read_text())
    executors = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"]
    graphs = [pipeline["root"], *(c for c in pipeline["components"].values() if "dag" in c)]
    assert [set(graph["dag"]["tasks"]) for graph in graphs[1:]] == [
        {"embed"},
        {"train-fold", "predict", "score-fold"},
    ]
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
    assert set(executors) == {
        f"exec-{n}" for n in ("ingest", "embed", "train-fold", "predict", "publish")
    }


def test_pods_keep_results_and_features_in_the_bucket():
    settings = Settings.for_pods("s3://sets/cats/v2/", "", "")
    assert settings.out == "s3://sets/labelmend/audits/cats/v2"
    assert settings.cache == "s3://sets/labelmend/cache"
    assert Settings.for_pods("s3://sets", "s3://work/a", "").cache == "s3://work/labelmend/cache"
    with pytest.raises(InputError, match="must be an s3:// address"):
        Settings.for_pods("/sets/cats", "", "")


def test_the_compiled_pipeline_on_minio_ranks_as_the_command_line_does(
    drawn, audited, bucket, tmp_path
):
    source, remote = open_store(str(drawn[0])), open_store(f"{bucket}/shapes")
    for name in source.sizes():
        remote.write(name, source.read(name))
    parameters = {"data": remote.address, "endpoint": os.environ["AWS_ENDPOINT_URL"], "folds": 3}
    command = [sys.executable, RUN_LOCALLY, json.dumps(parameters)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in done.stdout + done.stderr

    assert run("audit", drawn[0], "--out", tmp_path / "out", "--folds", 3).returncode == 0
    results = open_store(f"{bucket}/labelmend/audits/shapes")
    assert set(results.sizes()) == {"ranking.csv", "findings.csv", "summary.json", "report.html"}
    for name in ("ranking.csv", "findings.csv"):
        expected = (tmp_path / "out" / name).read_bytes()
        assert results.read(name) == expected == (audited[0] / name).read_bytes()
    assert json.loads(results.read("summary.json"))["counts"]["embedded_views"] > 64
    assert remote.sizes() == source.sizes()

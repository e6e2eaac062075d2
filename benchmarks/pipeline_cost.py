"""Print what the compiled audit costs beside the command line, both from a cold cache.

Usage: pipeline_cost.py DATASET
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import pytest
import yaml
from run import HERE, labelmend, python

from labelmend.storage.stores import open_store

sys.path.append(str(HERE.parent / "tests"))
import servers
from support import upload


def count_pods(summary: dict) -> tuple[int, int]:
    """Tasks, and graphs. KFP gives a task a pod and a driver pod, and a graph a driver pod."""
    pipeline = next(yaml.safe_load_all((HERE.parent / "pipelines/compiled/audit.yaml").read_text()))
    loops = iter(summary["settings"][name] for name in ("shards", "folds"))

    def count(component: dict) -> tuple[int, int]:
        if "dag" not in component:
            return 1, 0
        tasks, graphs = 0, 1
        for task in component["dag"]["tasks"].values():
            inner = count(pipeline["components"][task["componentRef"]["name"]])
            looped = "parameterIterator" in task
            times = next(loops) if looped else 1
            tasks, graphs = tasks + times * inner[0], graphs + times * inner[1] + looped
        return tasks, graphs

    return count(pipeline["root"])


def main(data: Path, work: Path) -> None:
    command = labelmend("audit", data, "--out", work / "out", "--cache", work / "cache")["seconds"]
    with servers.minio(work) as server, pytest.MonkeyPatch.context() as patch:
        bucket = server.new_bucket(patch)
        upload(data, f"{bucket}/data")
        given = {"data": f"{bucket}/data", "out": f"{bucket}/out", "endpoint": server.endpoint}
        start = time.perf_counter()
        python(HERE / "run_pipeline.py", json.dumps(given))
        pipeline, out = time.perf_counter() - start, open_store(given["out"])
        summary = json.loads(out.read("summary.json"))
        same = out.read("ranking.csv") == (work / "out/ranking.csv").read_bytes()
        stored = sum(open_store(f"{bucket}/labelmend/cache/features").sizes().values())
    tasks, graphs = count_pods(summary)
    folds, read = summary["settings"]["folds"], summary["bytes_read"]
    print(
        f"Command line {command:.0f} s, pipeline {pipeline:.0f} s: {pipeline / command:.2f} times."
    )
    print(f"The rankings are {'the same' if same else 'different'}.")
    print(f"{tasks} tasks and {graphs} graphs: {2 * tasks + graphs} pods.")
    print(f"Of {stored / 1e6:.0f} MB of features, a fold downloads, in MB:")
    print({step: round(read[step] / folds / 1e6) for step in ("train_fold", "predict", "score")})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(sys.argv[1]), Path(folder))

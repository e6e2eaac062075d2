"""What the compiled YAML asks of a cluster. The local runner ignores all of it."""

import json
import re
import subprocess
import sys
from typing import NamedTuple

import pytest
import yaml

from support import ROOT

COMPILED = ROOT / "pipelines/compiled"
HEAVY_AUDIT_TASKS = {"embed", "train-fold", "predict"}
HEAVY_TASKS = {
    "audit": HEAVY_AUDIT_TASKS,
    "mend": HEAVY_AUDIT_TASKS | {"retrain-folds", "retrain"},
    "predict": {"detect"},
    "select": {"embed", "choose"},
}
TASKS_WITHOUT_S3 = ("count-to", "split-folds", "score-fold", "merge-rankings", "gate")


class Compiled(NamedTuple):
    verb: str
    pipeline: dict
    platform: dict


@pytest.fixture(scope="module", params=list(HEAVY_TASKS))
def compiled(request):
    pipeline, platform = yaml.safe_load_all((COMPILED / f"{request.param}.yaml").read_text())
    return Compiled(request.param, pipeline, platform["platforms"]["kubernetes"]["deploymentSpec"])


def containers(compiled):
    """Yield the name, graph, task, container and pod of each task that runs a container."""
    _, pipeline, platform = compiled
    for graph in (pipeline["root"], *pipeline["components"].values()):
        for name, task in graph.get("dag", {}).get("tasks", {}).items():
            if label := pipeline["components"][task["componentRef"]["name"]].get("executorLabel"):
                container = pipeline["deploymentSpec"]["executors"][label]["container"]
                yield name, graph, task, container, platform["executors"][label]


@pytest.mark.slow
def test_the_compiled_pipelines_are_not_stale(tmp_path):
    subprocess.run([sys.executable, "-m", "labelmend.pipelines", tmp_path], check=True)
    fresh, committed = (
        {file.name: file.read_text() for file in folder.iterdir()}
        for folder in (tmp_path, COMPILED)
    )
    assert fresh == committed, "run `make compile`"


def test_the_form_is_short_and_asks_only_for_the_data(compiled):
    form = compiled.pipeline["root"]["inputDefinitions"]["parameters"]
    required = {name for name, field in form.items() if "defaultValue" not in field}
    assert required == {"predict": {"model", "images"}, "select": {"data", "budget"}}.get(
        compiled.verb, {"data"}
    )
    assert len(form) <= 16 and all(field["description"] for field in form.values())
    assert form["gpus"]["defaultValue"] == 0 and form["node_selector"]["defaultValue"] == {}


def test_only_tasks_that_run_a_network_go_to_the_gpu_pool(compiled):
    for name, _, _, container, pod in containers(compiled):
        requests = ["accelerator" in container["resources"]]
        requests += [key in pod for key in ("nodeSelector", "tolerations", "emptyDirMounts")]
        assert requests == [name in HEAVY_TASKS[compiled.verb]] * 4, name
    assert HEAVY_TASKS[compiled.verb] <= {name for name, *_ in containers(compiled)}


def test_every_reference_resolves_and_what_goes_into_a_pod_is_text(compiled):
    components = compiled.pipeline["components"]
    for name, graph, task, container, pod in containers(compiled):
        declared, passed = graph["inputDefinitions"]["parameters"], task["inputs"]["parameters"]
        named = re.findall(r'"componentInputParameter": "(.+?)"', json.dumps([passed, pod]))
        assert set(named) <= set(declared), name
        pod_fields = json.dumps([container["image"], container["resources"]])
        for channel in re.findall(r"parameters\['(.+?)'\]", pod_fields):
            if upstream := passed[channel].get("taskOutputParameter"):
                outputs = components[f"comp-{upstream['producerTask']}"]["outputDefinitions"]
                source = outputs["parameters"][upstream["outputParameterKey"]]
            else:
                source = declared[passed[channel]["componentInputParameter"]]
            assert source["parameterType"] == "STRING", (name, channel)


def test_tasks_are_named_uncached_retried_and_install_nothing(compiled):
    for name, _, task, container, pod in containers(compiled):
        assert re.fullmatch(r"[A-Z][a-z -]+", task["taskInfo"]["name"])
        assert not task.get("cachingOptions") and "pip install" not in str(container["command"])
        assert "pipelinechannel--image" in container["image"] and "env" not in container
        assert pod["securityContext"] == {"runAsNonRoot": True}
        assert ("secretAsEnv" in pod) != name.startswith(TASKS_WITHOUT_S3)
        assert ("labelmend-kili" in str(pod)) == (name == "push-kili")
        assert ("retryPolicy" in task) != (name in ("ingest", "ingest-pool", "find-images", "gate"))


def test_nothing_starts_before_the_parameters_are_checked(compiled):
    tasks = compiled.pipeline["root"]["dag"]["tasks"].values()
    [first] = [task for task in tasks if not task.get("dependentTasks")]
    form = compiled.pipeline["root"]["inputDefinitions"]["parameters"]
    assert set(form) <= set(first["inputs"]["parameters"])


def test_loops_are_flat_unnamed_and_use_their_item(compiled):
    tasks = compiled.pipeline["root"]["dag"]["tasks"]
    loops = {name: task for name, task in tasks.items() if "parameterIterator" in task}
    assert len(loops) == json.dumps(compiled.pipeline).count('"parameterIterator"') > 0
    for name, loop in loops.items():
        [body] = compiled.pipeline["components"][f"comp-{name}"]["dag"]["tasks"].values()
        assert loop["taskInfo"]["name"] == name
        assert loop["parameterIterator"]["itemInput"] in json.dumps(body)

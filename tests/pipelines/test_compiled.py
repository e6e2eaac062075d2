"""What the compiled YAML asks of a cluster. The local runner ignores all of it."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from support import ROOT

COMPILED = ROOT / "pipelines/compiled"
FOLDS = {"embed", "train-fold", "predict"}
HEAVY = {"audit": FOLDS, "mend": FOLDS | {"retrain-folds", "retrain"}, "predict": {"detect"}}
HEAVY["select"] = {"embed", "choose"}
NO_STORAGE = ("count-to", "split-folds", "score-fold", "merge-rankings", "gate")


@pytest.fixture(scope="module", params=list(HEAVY))
def compiled(request):
    pipeline, platform = yaml.safe_load_all((COMPILED / f"{request.param}.yaml").read_text())
    return request.param, pipeline, platform["platforms"]["kubernetes"]["deploymentSpec"]


def containers(compiled):
    """Each task that runs one: its name, its graph, itself, its container and its pod."""
    _, pipeline, platform = compiled
    for graph in (pipeline["root"], *pipeline["components"].values()):
        for name, task in graph.get("dag", {}).get("tasks", {}).items():
            if label := pipeline["components"][task["componentRef"]["name"]].get("executorLabel"):
                container = pipeline["deploymentSpec"]["executors"][label]["container"]
                yield name, graph, task, container, platform["executors"][label]


def test_the_compiled_pipelines_are_not_stale(tmp_path):
    subprocess.run([sys.executable, "-m", "labelmend.pipelines", tmp_path], check=True)
    fresh, committed = ({p.name: p.read_text() for p in f.iterdir()} for f in (tmp_path, COMPILED))
    assert fresh == committed, "run `make compile`"


def test_the_form_is_short_and_asks_only_for_the_data(compiled):
    form = compiled[1]["root"]["inputDefinitions"]["parameters"]
    required = {name for name, field in form.items() if "defaultValue" not in field}
    assert required == {"predict": {"model", "images"}, "select": {"data", "budget"}}.get(
        compiled[0], {"data"}
    )
    assert len(form) <= 16 and all(field["description"] for field in form.values())
    assert form["gpus"]["defaultValue"] == 0 and form["node_selector"]["defaultValue"] == {}


def test_only_tasks_that_run_a_network_go_to_the_gpu_pool(compiled):
    for name, _, _, container, pod in containers(compiled):
        asked = ["accelerator" in container["resources"]]
        asked += [key in pod for key in ("nodeSelector", "tolerations", "emptyDirMounts")]
        assert asked == [name in HEAVY[compiled[0]]] * 4, name
    assert HEAVY[compiled[0]] <= {name for name, *_ in containers(compiled)}


def test_every_reference_resolves_and_what_goes_into_a_pod_is_text(compiled):
    components = compiled[1]["components"]
    for name, graph, task, container, pod in containers(compiled):
        known, passed = graph["inputDefinitions"]["parameters"], task["inputs"]["parameters"]
        named = re.findall(r'"componentInputParameter": "(.+?)"', json.dumps([passed, pod]))
        assert set(named) <= set(known), name
        shaping = json.dumps([container["image"], container["resources"]])
        for channel in re.findall(r"parameters\['(.+?)'\]", shaping):
            if made := passed[channel].get("taskOutputParameter"):
                outputs = components[f"comp-{made['producerTask']}"]["outputDefinitions"]
                source = outputs["parameters"][made["outputParameterKey"]]
            else:
                source = known[passed[channel]["componentInputParameter"]]
            assert source["parameterType"] == "STRING", (name, channel)


def test_tasks_are_named_uncached_retried_and_install_nothing(compiled):
    for name, _, task, container, pod in containers(compiled):
        assert re.fullmatch(r"[A-Z][a-z -]+", task["taskInfo"]["name"])
        assert not task.get("cachingOptions") and "pip install" not in str(container["command"])
        assert "pipelinechannel--image" in container["image"] and "env" not in container
        assert pod["securityContext"] == {"runAsNonRoot": True}
        assert ("secretAsEnv" in pod) != name.startswith(NO_STORAGE)
        assert ("labelmend-kili" in str(pod)) == (name == "push-kili")
        assert ("retryPolicy" in task) != (name in ("ingest", "ingest-pool", "find-images", "gate"))


def test_nothing_starts_before_the_parameters_are_checked(compiled):
    tasks = compiled[1]["root"]["dag"]["tasks"].values()
    [first] = [task for task in tasks if not task.get("dependentTasks")]
    form = compiled[1]["root"]["inputDefinitions"]["parameters"]
    assert set(form) <= set(first["inputs"]["parameters"])


def test_loops_are_flat_unnamed_and_use_their_item(compiled):
    tasks = compiled[1]["root"]["dag"]["tasks"]
    loops = {name: task for name, task in tasks.items() if "parameterIterator" in task}
    assert len(loops) == json.dumps(compiled[1]).count('"parameterIterator"') > 0
    for name, loop in loops.items():
        [body] = compiled[1]["components"][f"comp-{name}"]["dag"]["tasks"].values()
        assert loop["taskInfo"]["name"] == name
        assert loop["parameterIterator"]["itemInput"] in json.dumps(body)

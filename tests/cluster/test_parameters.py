"""A run's parameters, as its first task checks them."""

import re

import pytest

from labelmend import InputError, steps
from labelmend.cluster import parameters
from labelmend.cluster.in_pod import run_first_step
from labelmend.cluster.parameters import AuditParameters, MendParameters, PredictParameters


def test_each_run_has_a_folder_of_its_own_and_all_share_the_cache():
    first, second = (AuditParameters(data="s3://sets/cats/v2/").settings() for _ in range(2))
    assert re.fullmatch(r"s3://sets/labelmend/audits/cats/v2/20[\d-]+T\d+Z-\w+", first.out)
    assert first.out != second.out and first.cache == second.cache == "s3://sets/labelmend/cache"
    assert (
        MendParameters(data="s3://sets", out="s3://work/a")
        .settings()
        .cache.startswith("s3://work/")
    )
    assert (
        "/predictions/new/" in PredictParameters(model="m", images="s3://sets/new").settings().out
    )


def test_whole_numbers_may_arrive_as_floats():
    checked = AuditParameters.parse(data="s3://a/b", gpus=2.0, options={"tune-blocks": 2.0})
    assert repr((checked.gpus, checked.settings().tune_blocks)) == "(2, 2)"


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"data": "/sets/cats"}, "need an s3:// address unless out is set"),
        ({"data": "s3://sets"}, "fill the bucket sets"),
        ({"out": "/results"}, "need s3:// addresses unless cache is set"),
        ({"gpus": -1}, "gpus: Input should be greater"),
        ({"gpu_type": "A100"}, "gpu_type: must look like nvidia.com/gpu"),
        ({"memory": "8 GB"}, "memory: must look like 8Gi"),
        ({"memory": "512Mi"}, "at least 1Gi"),
        ({"node_selector": {"gpu": True}}, "node_selector: gpu: Input should be a valid string"),
        ({"tolerations": [{"key": "gpu", "efect": "NoSchedule"}]}, "efect: Extra inputs"),
        ({"tolerations": [{"key": "a", "operator": "Exists", "value": "b"}]}, "takes no value"),
        ({"fail_above": 5}, "fail_above: Input should be less than or equal to 1"),
        ({"options": {"folds": 3}}, "folds does not belong in options"),
        ({"options": {"score": "best"}}, "score: Input should be"),
        ({"endpoint": "http://me:hunter2@host"}, "endpoint must look like"),
        ({"secret": "absent"}, "has no Secret absent with the key accesskey"),
    ],
)
def test_a_wrong_parameter_ends_the_first_task_in_one_line(wrong, message, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_first_step(
            steps.ingest, tmp_path / "manifest", "audit", **{"data": "s3://sets/cats"} | wrong
        )
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and "hunter2" not in line


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "vit_of_no_kind"}, "timm has no model"),
        ({"detector": "no.yaml"}, "cannot use"),
    ],
)
def test_a_network_that_cannot_be_loaded_ends_the_first_task(
    drawn, tmp_path, capsys, options, message
):
    addresses = {
        "data": str(drawn[0]),
        "out": str(tmp_path / "out"),
        "cache": str(tmp_path / "cache"),
    }
    with pytest.raises(SystemExit, match="2"):
        run_first_step(steps.ingest, tmp_path / "manifest", "audit", options=options, **addresses)
    assert message in capsys.readouterr().err and not (tmp_path / "manifest").exists()


def test_no_gpu_is_taken_for_an_image_that_cannot_use_it(monkeypatch):
    monkeypatch.setattr(parameters, "version", lambda _: "2.14.1+cpu")
    AuditParameters(data="/a").require_usable_pod()
    with pytest.raises(InputError, match="has PyTorch for the CPU only"):
        AuditParameters(data="/a", gpus=1).require_usable_pod()

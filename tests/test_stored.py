"""Results in version 1 of the stored formats still open whole.

Release 0.1.0 wrote each folder of `stored/results-1` by mending the dataset in its `data.zip`.
Stored models, rounds and decisions are tested beside the code that reads them.
"""

import json
import shutil

import pytest

import labelmend
from labelmend.report.summary import Summary
from labelmend.review.queue import Proposals
from support import ROOT, read, table


@pytest.fixture(params=["boxes", "classes", "masks"])
def results(request):
    return ROOT / "tests/stored/results-1" / request.param


@pytest.fixture
def data(results, tmp_path):
    shutil.unpack_archive(results / "data.zip", tmp_path / "data")
    return tmp_path / "data"


def assert_contains(loaded, stored):
    """Check that every stored value was loaded. Later releases may add fields."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_contains(loaded[key], value)
    elif isinstance(stored, list):
        for pair in zip(loaded, stored, strict=True):
            assert_contains(*pair)
    else:
        assert loaded == stored


def test_a_summary_loads_with_every_value(results):
    stored = json.loads((results / "summary.json").read_text())
    loaded = Summary.model_validate(stored).model_dump(mode="json")
    assert stored["settings"].pop("decisions") == "" and loaded["settings"]["decisions"] == []
    assert_contains(loaded, stored)


def test_proposals_load_with_every_value(results):
    stored = json.loads((results / "proposals.json").read_text())
    assert stored["findings"]
    assert_contains(Proposals.model_validate(stored).model_dump(mode="json"), stored)


def test_results_are_exported_in_their_order(results, data, tmp_path):
    """Exporting reads the dataset again, and requires its digest to be the stored one."""
    labelmend.export(results, to="label-studio", out=tmp_path / "export", data=data)
    tasks = json.loads((tmp_path / "export/tasks.json").read_text())
    exported = [task["data"]["image"].partition("?d=")[2] for task in tasks]
    assert exported == [row["image"] for row in table(results / "ranking.csv")]


def test_changes_tell_which_images_a_model_labelled(results, data):
    shutil.copy(results / "changes.csv", data)
    dataset = read(data, labels="shape,marks" if results.name == "classes" else "")
    model_labelled = {sample.image for sample in dataset.samples if sample.model_labelled}
    assert model_labelled == {row["image"] for row in table(results / "changes.csv")}

import json
import shutil

import pytest

import labelmend
from labelmend import InputError
from labelmend.steps.demo import draw_dataset
from labelmend.storage.stores import open_store
from support import ROOT, agree, boxes_of, predicted, read, run, snapshot, write

STORED = ROOT / "tests/stored/model-1"
"""Saved by `mend` at format version 1, from the drawn dataset. Never replace it."""


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    root = tmp_path_factory.mktemp("unseen")
    draw_dataset(open_store(str(root)), images=8, errors=0, seed=5)
    return write(root, {"images/broken.jpg": ""})


@pytest.mark.parametrize("stored", [False, True])
def test_a_model_finds_the_objects_in_new_images(mended, unseen, tmp_path, stored):
    before = snapshot(unseen)
    done = run("predict", STORED if stored else mended[0], unseen, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert snapshot(unseen) == before
    detections = predicted(tmp_path, size=(320, 240), confidence=0.3)
    assert all(agree(true, detections[image]) for image, true in boxes_of(read(unseen)).items())
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert summary["unreadable_images"] == {"images/broken.jpg": "an empty file"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"model.json": {"format_version": 99}}, "saved by a later labelmend"),
        ({"model.json": "{"}, "is damaged"),
        ({"weights.safetensors": "cut"}, "absent, damaged or of another model"),
    ],
)
def test_a_model_that_cannot_be_used_says_why(unseen, tmp_path, files, message):
    model = write(shutil.copytree(STORED, tmp_path / "model"), files)
    with pytest.raises(InputError, match=message):
        labelmend.predict(model, unseen, tmp_path / "out")


def test_wrong_places(unseen, tmp_path):
    with pytest.raises(InputError, match=r"holds no model\.json"):
        labelmend.predict(unseen, unseen, tmp_path)
    with pytest.raises(InputError, match="inside the dataset"):
        labelmend.predict(STORED, unseen, unseen / "out")

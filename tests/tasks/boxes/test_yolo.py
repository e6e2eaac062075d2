"""Real, tiny trainings of Ultralytics YOLO."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from statistics import mean

import pytest

import labelmend
from labelmend import InputError
from labelmend.data.images import ImageLoader
from labelmend.models.features import FeatureStore
from labelmend.steps.demo import draw_dataset
from labelmend.storage.stores import open_store
from labelmend.tasks.boxes.plan import make_plan
from labelmend.tasks.boxes.yolo import Yolo
from support import read, snapshot, table, write

TINY = """
nc: 1
backbone:
  - [-1, 1, Conv, [16, 3, 2]]
  - [-1, 1, Conv, [24, 3, 2]]
  - [-1, 1, Conv, [32, 3, 2]]
  - [-1, 1, Conv, [32, 3, 1]]
head:
  - [[3], 1, Detect, [nc]]
"""


@pytest.fixture
def data(tmp_path):
    """A dataset that would make Ultralytics rewrite an image, fetch a font and run a command."""
    root = tmp_path / "data"
    draw_dataset(open_store(str(root)), images=12, errors=0, seed=2)
    config = f"train: images\nnames: [球, crate, cone]\ndownload: touch {tmp_path}/ran\n"
    trailing = (root / "images/000.jpg").read_bytes() + b"trailing bytes"
    return write(root, {"images/000.jpg": trailing, "data.yaml": config})


@pytest.mark.slow
def test_mend_and_predict_leave_the_source_as_it_was(data, tmp_path):
    before, out = snapshot(data), tmp_path / "out"
    options = {"detector": "yolov5n.yaml", "epochs": 1, "image_size": 64, "folds": 2}
    summary = labelmend.mend(data, out, score="map", **options)
    assert (summary.counts.trained_models, summary.counts.embedded_views) == (3, 0)
    assert summary.too_weak and not table(out / "changes.csv")
    assert len(table(out / "ranking.csv")) == 12
    assert {path.suffix for path in (out / "model").iterdir()} == {".json", ".safetensors"}
    assert labelmend.predict(out / "model", data, tmp_path / "predicted").images == 12
    assert snapshot(data) == before and not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_the_saved_weights_are_the_trained_ones(data, tmp_path):
    dataset = read(data)
    features = FeatureStore(
        open_store(str(tmp_path / "cache")), ImageLoader(open_store(str(data)), 255)
    )
    detector = write(tmp_path, {"tiny.yaml": TINY}) / "tiny.yaml"
    yolo = Yolo(make_plan(dataset), 3, 64, str(detector), epochs=30)
    model = yolo.train(dataset.samples * 12, features, 0, "")
    predictions = yolo.predict(model, dataset.samples, features, "")
    support = defaultdict(list)
    for prediction in predictions:
        for query, box_features in prediction.query_features:
            support[query.role].append(box_features.wide.support)
    assert mean(support["label"]) > 3 * mean(support["spurious"]) + 0.01


@pytest.mark.slow
def test_a_loss_that_is_not_finite_stops_the_training(data, tmp_path):
    overflowing = f"{TINY}activation: nn.Threshold(1e9, 1e38)\n"
    detector = write(tmp_path, {"overflowing.yaml": overflowing}) / "overflowing.yaml"
    with pytest.raises(labelmend.LabelmendError, match="the loss in epoch 1 is not finite"):
        labelmend.audit(data, tmp_path / "out", detector=str(detector), epochs=1, image_size=64)


@pytest.mark.slow
def test_a_file_that_is_no_detector_is_bad_input(data, tmp_path):
    detector = write(tmp_path, {"mine.pt": "no weights"}) / "mine.pt"
    with pytest.raises(InputError, match=r"cannot use mine\.pt"):
        labelmend.audit(data, tmp_path / "out", detector=detector, folds=2)


def test_ultralytics_loads_the_mended_labels_and_not_the_given(mended, tmp_path):
    script = """
import json, sys
from ultralytics.data import utils
from ultralytics.data.dataset import YOLODataset
utils.check_font = lambda *_: None
data = utils.check_det_dataset(sys.argv[1], autodownload=False)
sets = [YOLODataset(data[split], data=data, augment=False).labels for split in ("train", "val")]
print(json.dumps({row["im_file"]: len(row["cls"]) for rows in sets for row in rows}))
"""
    copy = tmp_path / "dataset"
    source = open_store(str(mended[0] / "dataset"))
    write(copy, {name: source.read(name) for name in source.sizes()})
    offline = {
        "YOLO_OFFLINE": "true",
        "YOLO_AUTOINSTALL": "false",
        "YOLO_CONFIG_DIR": str(tmp_path),
    }
    command = [sys.executable, "-c", script, copy / "data.yaml"]
    printed = subprocess.check_output(command, env=os.environ | offline, cwd=tmp_path, text=True)
    expected = {str(copy / s.image): len(s.boxes) for s in read(copy).samples}
    assert json.loads(printed.splitlines()[-1]) == expected

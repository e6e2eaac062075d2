"""Each task trains and predicts in each precision on any processor, and stops if it diverges."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from torch.optim.optimizer import register_optimizer_step_post_hook

import labelmend
from labelmend.models import training
from labelmend.models.network import Network, QuantizedNetwork
from labelmend.models.precision import PRECISION
from support import encoded, table, tiny_backbone, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("short_training")]

SIDE, IMAGES, RADIUS = 96, 8, 22
NAMES = ("ball", "cone")
TASKS = ("boxes", "classes", "masks")
PRECISIONS = ("float32", "bfloat16", "int8")


def draw(number):
    """Return a PNG of one shape, its class, its centre and its mask."""
    label, mask = number % 2, Image.new("L", (SIDE, SIDE))
    x, y = np.random.default_rng(number).integers(30, 66, 2).tolist()
    ImageDraw.Draw(mask).regular_polygon((x, y, RADIUS), (40, 3)[label], fill=1 + label)
    colours = np.array([(235, 235, 235), (200, 30, 30), (30, 60, 200)], np.uint8)
    return encoded(Image.fromarray(colours[np.asarray(mask)]), "PNG"), label, (x, y), np.array(mask)


def write_dataset(root, task):
    """Write a dataset of the task. Its masks are scribbles."""
    files = {"classes.txt": "\n".join(["background", *NAMES] if task == "masks" else NAMES)}
    for number in range(IMAGES):
        image, label, (x, y), _ = draw(number)
        files[f"{NAMES[label] if task == 'classes' else 'images'}/{number}.png"] = image
        if task == "boxes":
            size = 2 * RADIUS / SIDE
            files[f"labels/{number}.txt"] = f"{label} {x / SIDE} {y / SIDE} {size} {size}\n"
        elif task == "masks":
            pen = ImageDraw.Draw(strokes := Image.new("L", (SIDE, SIDE), 255))
            pen.line([4, 4, 92, 4, 92, 92, 4, 92, 4, 4], 0)
            pen.line([x - 8, y, x + 8, y], 1 + label)
            files[f"masks/{number}.png"] = encoded(strokes, "PNG")
    return write(root, files)


@pytest.fixture
def backbones(monkeypatch):
    """Record the class of each backbone that embeds, and the type of its linear layers."""
    seen, embed = set(), Network.embed

    def recording_embed(network, *arguments, **options):
        layers = [layer for layer in network.modules() if isinstance(layer, torch.nn.Linear)]
        seen.add(
            "int8" if isinstance(network, QuantizedNetwork) else str(layers[0].weight.dtype)[6:]
        )
        return embed(network, *arguments, **options)

    monkeypatch.setattr(Network, "embed", recording_embed)
    return seen


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("task", TASKS)
def test_each_task_trains_and_predicts(task, precision, backbones, tmp_path, monkeypatch):
    monkeypatch.setenv(PRECISION, precision)
    labelmend.mend(write_dataset(tmp_path / "data", task), tmp_path / "out", folds=2)
    new = write(tmp_path / "new", {f"{number}.png": draw(number)[0] for number in (100, 101)})
    labelmend.predict(tmp_path / "out/model", new, out := tmp_path / "predicted")
    assert backbones == {precision}

    for number in (100, 101):
        _, label, centre, true_mask = draw(number)
        rows = [row for row in table(out / "predictions.csv") if row["image"] == f"{number}.png"]
        if task == "masks":
            mask = np.asarray(Image.open(out / f"masks/{number}.png"))
            assert (mask == true_mask).mean() > 0.85 and mask[centre[::-1]] == 1 + label
        elif task == "classes":
            assert [row["label"] for row in rows] == [NAMES[label]]
        else:
            best = max(rows, key=lambda row: float(row["confidence"]))
            x1, y1, x2, y2 = (float(best[edge]) for edge in ("x1", "y1", "x2", "y2"))
            assert best["label"] == NAMES[label] and x1 < centre[0] < x2 and y1 < centre[1] < y2


@pytest.mark.parametrize("task", TASKS)
def test_each_task_tunes_the_backbone_in_mixed_precision(task, tmp_path, monkeypatch):
    monkeypatch.setenv(PRECISION, "bfloat16")
    # A few steps must do, since a processor without bfloat16 emulates it slowly.
    monkeypatch.setattr("labelmend.tasks.boxes.train.STEPS", 4)
    monkeypatch.setattr("labelmend.models.tuning.MIN_STEPS", 2)
    options = {"tune_blocks": 1, "epochs": 1, "folds": 2, "backbone": tiny_backbone(tmp_path)}
    labelmend.audit(write_dataset(tmp_path / "data", task), tmp_path / "out", **options)
    scores = [float(row["score"]) for row in table(tmp_path / "out/ranking.csv")]
    assert len(scores) == IMAGES and np.isfinite(scores).all()


@pytest.fixture
def diverge(monkeypatch):
    """Return a function that turns the weights to NaN in each training whose name has a text."""
    is_doomed, track = False, training.track

    def in_trainings_named(text):
        def watching_track(steps, name, total):
            nonlocal is_doomed
            is_doomed = text in name
            return track(steps, name, total)

        monkeypatch.setattr(training, "track", watching_track)

    def spoil(optimizer, *_):
        for group in optimizer.param_groups if is_doomed else ():
            for weight in group["params"]:
                weight.data.fill_(torch.nan)

    with register_optimizer_step_post_hook(spoil):
        yield in_trainings_named


@pytest.mark.parametrize(
    ("task", "training_name", "options"),
    [
        ("boxes", "train fold", {}),
        ("masks", "train fold", {}),
        ("masks", "all strokes", {}),
        ("classes", "train fold", {"method": "negative"}),
        *((task, "backbone", {"tune_blocks": 1, "epochs": 1}) for task in TASKS),
    ],
)
def test_a_loss_that_is_not_finite_stops_mend(task, training_name, options, diverge, tmp_path):
    diverge(training_name)
    data, out = write_dataset(tmp_path / "data", task), tmp_path / "out"
    with pytest.raises(labelmend.LabelmendError, match=f"{training_name}.*the loss.* not finite"):
        labelmend.mend(data, out, folds=2, backbone=tiny_backbone(tmp_path), **options)
    assert not (out / "model").exists() and not (out / "dataset").exists()


def test_a_loss_that_is_not_finite_stops_select(diverge, tmp_path):
    diverge("")
    data = write_dataset(tmp_path / "data", "classes")
    write(data, {f"unlabelled/{number}.png": draw(number)[0] for number in range(50, 60)})
    with pytest.raises(labelmend.LabelmendError, match=r"the loss.* not finite"):
        labelmend.select(
            data, tmp_path / "out", budget=4, strategy="loss", backbone=tiny_backbone(tmp_path)
        )
    assert not (tmp_path / "out/to_label.csv").exists()

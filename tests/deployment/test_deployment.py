"""`load_model` and an exported model give what `predict` gives.

The detector and the segmenter have random weights. They then draw many overlapping boxes and many
edges, which puts every step after the network to work.
"""

import json
import logging
import shutil
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save

import labelmend
from labelmend import InputError
from labelmend.core.dataset import Head
from labelmend.core.geometry import iou
from labelmend.deployment import onnx_classes, onnx_views
from labelmend.models import saved, views
from labelmend.models.backbone import find_backbone
from labelmend.models.network import Network
from labelmend.tasks.boxes.detector import Detector
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.space import MIXED_WIDTH
from labelmend.tasks.masks.head import Segmenter
from support import ROOT, draw_shape, encoded, picture, snapshot, table, tiny_backbone, write

TOKEN_WIDTH = 128
HEADS = [
    Head(name="shape", column="shape", classes=["ball", "cone", "crate"]),
    Head(name="a", column="tags", classes=["no a", "a"], first=3, tag="a", separator="|"),
    Head(name="b", column="tags", classes=["no b", "b"], first=5, tag="b", separator="|"),
]
WITHOUT_LABELMEND = """
import pickle, runpy, sys
sys.modules.update(dict.fromkeys(["labelmend", "torch", "torchvision", "timm", "onnx", "scipy"]))
sys.argv.pop(0)
example = runpy.run_path(sys.argv[0])
run = lambda path: example["session"].run(None, {"image": example["load"](path)})
open("outputs.pickle", "wb").write(pickle.dumps([run(path) for path in sys.argv[1:]]))
"""


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """Files that are wide, tall, tiny, half transparent, and turned by EXIF."""
    transparent, turned = picture(3, (90, 70)).convert("RGBA"), Image.Exif()
    transparent.putalpha(picture(4, (90, 70)).convert("L"))
    turned[274] = 6
    files = {
        "a.png": encoded(picture(0, (301, 97)), "PNG"),
        "b.png": encoded(picture(1, (63, 200)), "PNG"),
        "c.png": encoded(picture(2, (3, 1)), "PNG"),
        "d.png": encoded(transparent, "PNG"),
        "e.jpg": encoded(picture(5, (120, 80)), exif=turned),
    }
    return sorted(write(tmp_path_factory.mktemp("images"), files).iterdir())


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """A model of each task on a tiny backbone, each with tuned weights."""
    root = tmp_path_factory.mktemp("models")
    backbone = find_backbone(str(tiny_backbone(root)))

    def tuned():
        return {"model.norm.weight": Network(backbone).model.norm.weight + torch.randn(64) / 3}

    def save_model(weights, **fields):
        card = saved.ModelCard(**{"classes": ["x", "y", "z"]} | fields)
        features = SimpleNamespace(backbone=backbone, endpoint="")
        files = saved.to_files(card, card.blank_dataset(), features, weights)
        return write(root / card.task, files)

    detector, segmenter, adapters = Detector(TOKEN_WIDTH, 3), Segmenter(TOKEN_WIDTH, 3), {}
    detector.head.initialise(torch.Generator().manual_seed(0))
    detector.tuned, segmenter.tuned = tuned(), tuned()
    segmenter.direct.weight.data *= 30
    exists = torch.tensor([[True] * 3, [True, True, False], [True, True, False]])
    for number in range(2):
        axes, generator = torch.randn(2 * TOKEN_WIDTH, MIXED_WIDTH), torch.default_generator
        adapter = Adapter(torch.zeros(4, TOKEN_WIDTH // 2), axes, exists, generator)
        adapter.head.weight.data *= 20
        state = adapter.state() | {f"backbone.{name}": w for name, w in tuned().items()}
        adapters |= {f"{number}.{name}": tensor for name, tensor in state.items()}
    classes = [name for head in HEADS for name in head.classes]
    return {
        "boxes": save_model(detector.to_bytes(), task="boxes", kind="head", grid=32),
        "masks": save_model(segmenter.to_bytes(), task="masks", kind="segmenter", grid=16),
        "classes": save_model(
            save(adapters), task="classes", kind="classifier", grid=12, heads=HEADS, classes=classes
        ),
    }


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.setenv("LABELMEND_PRECISION", "float32")


def run_exported(model, images, out):
    """Return what the example prints and the model's outputs, from a process without labelmend."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LABELMEND_PRECISION", "bfloat16")  # An export is in float32 on any machine.
        # With pytest's handlers on this logger, torch would record each step of its tracing.
        patch.setattr(logging.getLogger("torch.__trace"), "handlers", [])
        labelmend.export_model(model, out)
    command = [sys.executable, "-c", WITHOUT_LABELMEND, out / "example.py", *images]
    done = subprocess.run(command, cwd=out, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout, np.load(out / "outputs.pickle", allow_pickle=True)


@pytest.mark.slow
def test_an_exported_detector_finds_the_same_boxes(models, images, tmp_path):
    _, outputs = run_exported(models["boxes"], images[:2], tmp_path)
    results = labelmend.load_model(models["boxes"]).predict(images[:2])
    for result, (xyxy, confidences, class_ids) in zip(results, outputs, strict=True):
        overlaps = iou(result.xyxy, xyxy)
        nearest = overlaps.argmax(1)
        is_same = (overlaps.max(1) > 0.95) & (class_ids[nearest] == result.class_ids)
        is_same &= abs(confidences[nearest] - result.confidences) < 0.003
        assert len(xyxy) > 5 and abs(len(xyxy) - len(is_same)) <= 1 and (~is_same).sum() <= 1
        assert (np.diff(confidences) <= 0).all()


@pytest.mark.slow
def test_an_exported_segmenter_draws_the_same_masks(models, images, tmp_path, monkeypatch):
    monkeypatch.setattr("labelmend.deployment.export.MAX_INLINE_BYTES", 0)
    _, outputs = run_exported(models["masks"], images, tmp_path)
    assert (tmp_path / "model.onnx").stat().st_size < (tmp_path / "model.onnx.data").stat().st_size
    results = labelmend.load_model(models["masks"]).predict(images)
    assert len(results[0].labels) > 1
    for result, (mask, confidence) in zip(results, outputs, strict=True):
        assert (mask == result.mask).mean() > 0.995
        assert confidence == pytest.approx(result.confidence, abs=0.002)


@pytest.mark.slow
def test_a_classifier_of_the_first_release_is_exported(images, tmp_path):
    model = ROOT / "tests/stored/classes-1/auto"
    images = [write(tmp_path, {"ball.png": draw_shape(0)[0]}) / "ball.png", *images]
    printed, outputs = run_exported(model, images, tmp_path)
    assert printed.startswith(f"{images[0]} ball ")
    results = labelmend.load_model(model).predict(images)
    for result, (class_ids, probabilities) in zip(results, outputs, strict=True):
        assert probabilities == pytest.approx(result.probabilities, abs=0.01)
        assert class_ids.tolist() == [result.probabilities.argmax()]


def test_the_graph_of_tuned_adapters_gives_a_class_for_each_head(models, images):
    """The functions are run and not traced, which would take ten seconds."""
    graph = SimpleNamespace(call=lambda function, image: function(image))
    image = torch.tensor(np.asarray(Image.open(images[0])))
    outputs = onnx_classes.build(graph, image, *saved.load(str(models["classes"]), ""), "")
    [result] = labelmend.load_model(models["classes"]).predict(images[0])
    assert outputs["probabilities"].numpy() == pytest.approx(result.probabilities, abs=0.002)
    best = [head.first + head.part_of(result.probabilities).argmax() for head in HEADS]
    assert outputs["class_ids"].tolist() == best


@pytest.mark.parametrize("size", [(1, 1), (33, 7), (45, 300), (640, 481)])
def test_views_have_the_pixels_of_pillow(size):
    image, window = picture(0, size), (0.213, 0.1, 0.9, 0.557)
    padded = onnx_views.pad_to_square(torch.tensor(np.asarray(image)))
    assert np.array_equal(padded, views.pad_to_square(image))
    cropped = onnx_views.view(torch.tensor(np.asarray(image)), 8, torch.tensor(window))[0]
    assert abs(cropped.numpy() - views.crop(image, window, 8)).max() <= 2


def test_a_yolo_model_is_refused_by_name(models, tmp_path):
    model = shutil.copytree(models["boxes"] / "model", tmp_path / "model")
    write(model, {"model.json": json.loads((model / "model.json").read_text()) | {"kind": "yolo"}})
    with pytest.raises(InputError, match="YOLO model, which Ultralytics exports"):
        labelmend.export_model(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("task", ["boxes", "classes", "masks"])
def test_a_loaded_model_gives_what_predict_writes_for_one_file(models, images, task, tmp_path):
    image = shutil.copy(images[4], tmp_path)  # The results may lie beside a single file.
    labelmend.predict(models[task], image, tmp_path / "out")
    rows = table(tmp_path / "out/predictions.csv")
    assert {row["image"] for row in rows} == {"e.jpg"}
    [result] = labelmend.load_model(models[task]).predict(image)
    if task == "boxes":
        assert result.labels == [row["label"] for row in rows]
        assert result.xyxy[:, 3] == pytest.approx([float(row["y2"]) for row in rows], abs=0.051)
    elif task == "classes":
        assert result.labels == {column: rows[0][column] for column in ("shape", "tags")}
        assert result.label == rows[0]["shape"]
        assert f"{result.confidences['tags']:.6f}" == rows[0]["tags_confidence"]
    else:
        assert np.array_equal(result.mask, Image.open(tmp_path / "out/masks/e.png"))


def test_images_of_any_form_give_the_same_and_nothing_is_written(
    models, images, tmp_path, monkeypatch, capfd
):
    deep = np.asarray(picture().convert("L")).astype(np.uint16) * 16
    write(tmp_path, {"deep.png": encoded(Image.fromarray(deep), "PNG")})
    before, files = snapshot(tmp_path), [*images, tmp_path / "deep.png"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LABELMEND_CACHE", str(tmp_path))
    monkeypatch.setattr(tempfile, "mkdtemp", None)
    model = labelmend.load_model(models["classes"])

    def probabilities(given):
        return np.array([result.probabilities for result in model.predict(given)])

    expected = probabilities(files)
    assert np.allclose(probabilities(map(Image.open, files)), expected, atol=1e-5)
    arrays = [np.asarray(Image.open(files[index])) for index in (0, 3, 5)]
    assert np.allclose(probabilities(arrays), expected[[0, 3, 5]], atol=1e-5)
    assert np.allclose(probabilities(np.stack([arrays[0]] * 2)), expected[[0, 0]], atol=1e-5)
    assert model.predict([]) == []
    assert snapshot(tmp_path) == before and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("absent.png", "there is no file absent.png"),
        (__file__, "cannot be read: not an image"),
        (np.zeros((3, 20, 20), np.uint8), r"image 0 cannot be read: it is uint8 of \[3, 20, 20\]"),
        (np.zeros((20, 20, 3)), "it is float64"),
        (np.zeros((0, 20, 3), np.uint8), "image 0 cannot be read"),
        ([picture(), None], "image 1 cannot be read: NoneType is no PIL image"),
    ],
    ids=range(6),
)
def test_an_unusable_image_is_named(models, image, message):
    with pytest.raises(InputError, match=message):
        labelmend.load_model(models["masks"]).predict(image)

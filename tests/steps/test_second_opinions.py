"""The real pretrained models, on drawn shapes and on a few real photos."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import labelmend
from labelmend.core.errors import InputError
from labelmend.core.opinions import PRETRAINED
from labelmend.models.opinion_networks import Siglip
from labelmend.models.opinions import download
from labelmend.models.views import WHOLE, crop
from labelmend.steps.demo import draw_dataset
from labelmend.storage.stores import open_store
from support import ROOT, SHAPES, boxes_of, draw_shape, on_device, picture, read, table, write

WORDS = "ball: red circle\ncrate: green square\ncone: orange triangle\n"
IMAGES = {f"{number:02}.png": draw_shape(number)[0] for number in range(36)}
TRUTH = {image: SHAPES[number % 3] for number, image in enumerate(IMAGES)}
COCO = ROOT.parent / "shared/data/coco256"


@pytest.fixture
def pool(tmp_path):
    return write(tmp_path / "data", IMAGES | {"classes.txt": "\n".join(SHAPES)})


@pytest.fixture
def options(tmp_path):
    write(tmp_path, {"words.yaml": WORDS})
    return {"effort": "standard", "descriptions": tmp_path / "words.yaml"}


def share_right(file):
    rows = table(file)
    return sum(row["label"] == TRUTH[row["image"]] for row in rows) / len(TRUTH)


def labels_csv(labels):
    return {"labels.csv": "image,label\n" + "".join(f"{i},{n}\n" for i, n in labels.items())}


@pytest.mark.slow
def test_mend_labels_images_from_the_names_of_the_classes(pool, options, tmp_path):
    summary = labelmend.mend(pool, tmp_path / "out", **options)
    assert "Second opinions: SigLIP 2." in summary.notes
    assert share_right(tmp_path / "out/dataset/labels.csv") > 0.85
    assert json.loads((tmp_path / "out/model/model.json").read_text())["format_version"] == 2
    labelmend.predict(tmp_path / "out/model", pool, tmp_path / "predicted")
    assert share_right(tmp_path / "predicted/predictions.csv") > 0.9


@pytest.mark.slow
def test_a_stored_model_of_version_2_still_predicts(tmp_path):
    """It was started from the names in WORDS, on other drawings and on a tiny backbone."""
    images = write(tmp_path / "images", dict(list(IMAGES.items())[:6]))
    labelmend.predict(ROOT / "tests/stored/classes-2", images, tmp_path / "out")
    assert [row["label"] for row in table(tmp_path / "out/predictions.csv")] == [*SHAPES] * 2


@pytest.mark.slow
@pytest.mark.parametrize("labelled", [0, 1])
def test_select_has_a_model_before_two_classes_are_labelled(pool, options, tmp_path, labelled):
    write(pool, labels_csv({image: TRUTH[image] * (n < labelled) for n, image in enumerate(TRUTH)}))
    labelmend.select(pool, tmp_path / "out", budget=4, **options)
    assert not any(row["label"] for row in table(tmp_path / "out/auto_labels.csv"))
    labelmend.predict(tmp_path / "out/model", pool, tmp_path / "predicted")
    assert share_right(tmp_path / "predicted/predictions.csv") > 0.9


@pytest.mark.slow
def test_a_class_that_always_has_the_wrong_name_is_said_once(pool, options, tmp_path):
    write(pool, labels_csv({i: name.replace("cone", "crate") for i, name in TRUTH.items()}))
    assert not labelmend.audit(pool, tmp_path / "quick").counts.flagged_images
    summary = labelmend.audit(pool, tmp_path / "out", **options)
    assert summary.patterns == ["12 of the 24 images named crate look like cone."]
    assert summary.patterns[0] in (tmp_path / "out/report.html").read_text()
    assert {
        TRUTH[row["image"]]
        for row in table(tmp_path / "out/findings.csv")
        if row["kind"] == "wrong_class"
    } == {"cone"}


@pytest.mark.slow
def test_names_that_mislead_are_not_asked_about_beyond_the_trial(pool, options, tmp_path):
    write(pool, labels_csv(TRUTH))
    write(tmp_path, {"words.yaml": "ball: green square\ncrate: orange triangle\ncone: red circle"})
    summary = labelmend.audit(pool, tmp_path / "out", **options)
    assert not summary.counts.flagged_images and "SigLIP" not in " ".join(summary.notes)


@pytest.mark.slow
def test_boxes_start_from_the_names_of_the_classes(options, tmp_path, short_training):
    draw_dataset(open_store(str(data := tmp_path / "data")), images=6, errors=0, seed=3)
    objects = sum(map(len, boxes_of(read(data)).values()))
    shutil.rmtree(data / "labels")
    write(tmp_path, {"words.yaml": "ball: circle\ncrate: square\ncone: triangle\n"})
    labelmend.select(data, tmp_path / "round", budget=3, task="boxes", **options)
    assert len(table(tmp_path / "round/proposed/predictions.csv")) >= 3
    summary = labelmend.mend(data, tmp_path / "out", task="boxes", **options)
    assert "Second opinions: OWL-ViT." in summary.notes
    rows = table(tmp_path / "out/changes.csv") + table(tmp_path / "out/review.csv")
    assert objects / 3 <= sum(row["kind"] == "pseudo_label" for row in rows) <= 2 * objects
    assert (tmp_path / "out/model/weights.safetensors").exists()


@pytest.mark.slow
@pytest.mark.skipif(not COCO.exists(), reason="needs the COCO photos")
def test_a_class_with_a_number_for_a_name_is_matched_to_detr_by_its_boxes(tmp_path, short_training):
    files = {"classes.txt": "0"}
    for labels in sorted(COCO.glob("labels/*/*.txt")):
        rows = [row for row in labels.read_text().splitlines() if row.startswith("0 ")]
        image = COCO / "images" / labels.parent.name / f"{labels.stem}.jpg"
        if 1 <= len(rows) <= 2 and len(files) < 17 and image.exists():
            files |= {image.name: image.read_bytes(), labels.name: "\n".join(rows)}
    summary = labelmend.audit(
        write(tmp_path / "data", files), tmp_path / "out", effort="standard", folds=2
    )
    assert "Second opinions: DETR." in summary.notes
    assert summary.classes[0].judged and summary.classes[0].figures["ap50"] > 0.45


@pytest.mark.slow
def test_siglip_in_int8_gives_the_embeddings_of_float32():
    crops = [crop(picture(seed, (64, 64)), WHOLE, 12) for seed in range(3)]
    exact, rounded = (
        np.concatenate([network.embed([on_device(pixels)]) for pixels in crops]).astype(float)
        for network in (
            Siglip(download(PRETRAINED["siglip"]), t) for t in (torch.float32, torch.int8)
        )
    )
    assert (exact * rounded).sum((1, 2)).min() > 0.98


def test_a_failed_download_names_the_way_to_do_without(pool, tmp_path):
    write(pool, labels_csv(TRUTH))
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "no-models")}
    command = [sys.executable, "-m", "labelmend", "mend", pool, "--out", tmp_path / "out"]
    command += ["--cache", tmp_path / "cache"]
    done = subprocess.run(command, env=offline, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "--effort quick" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("names", "effort", "message"),
    [("ball\ncone", "quick", "--effort quick"), ("ball\n7", "standard", "class 7 is no word")],
)
def test_a_start_from_names_says_what_it_lacks(pool, tmp_path, names, effort, message):
    write(pool, {"classes.txt": names})
    with pytest.raises(InputError, match=message):
        labelmend.mend(pool, tmp_path / "out", effort=effort)

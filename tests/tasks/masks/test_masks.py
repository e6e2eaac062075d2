"""Every verb on grey drawings with small structures, through the real backbone."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from safetensors.torch import load_file

import labelmend
from labelmend.data.mask_files import load
from support import ROOT, encoded, find, read, snapshot, table, tiny_backbone, write

pytestmark = pytest.mark.slow

SIZE = (150, 110)


def scan(number):
    """An organ and a speck on noise: the image, its mask, and strokes."""
    rng, mask, strokes = (
        np.random.default_rng(number),
        Image.new("L", SIZE),
        Image.new("L", SIZE, 255),
    )
    (x, y), (left, top) = (
        rng.integers(45, 60, 2).tolist(),
        rng.integers((110, 15), (135, 90)).tolist(),
    )
    ImageDraw.Draw(mask).circle((x, y), 30, 1)
    ImageDraw.Draw(mask).circle((left, top), 6, 2)
    pen = ImageDraw.Draw(strokes)
    pen.line([x - 15, y, x + 15, y], 1)
    pen.line([5, 5, 100, 5, 100, 100], 0)
    pen.point((left, top), 2)
    image = np.array([40, 130, 230])[np.asarray(mask)] + rng.normal(0, 6, SIZE[::-1])
    return Image.fromarray(image.clip(0, 255).astype(np.uint8)), np.array(mask), np.array(strokes)


def least_iou(actual, true):
    return min(
        ((actual == k) & (true == k)).sum() / ((actual == k) | (true == k)).sum() for k in range(3)
    )


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """0 and 1 have full masks, of which the first is wrong; 2 has none; the others have strokes."""
    files = {"classes.txt": "ground\norgan\nspeck\n"}
    for number in range(20):
        image, mask, strokes = scan(number)
        files[f"images/{number}.png"] = encoded(image, "PNG")
        if number != 2:
            given = {0: np.where(mask == 1, 2, mask), 1: mask}.get(number, strokes)
            files[f"masks/{number}.png"] = encoded(Image.fromarray(given), "PNG")
    return write(tmp_path_factory.mktemp("scans"), files)


@pytest.fixture(scope="module")
def completed(scans, tmp_path_factory):
    before, out = snapshot(scans), tmp_path_factory.mktemp("completed")
    labelmend.mend(scans, out, folds=2)
    assert snapshot(scans) == before
    return out


def test_strokes_become_masks_that_follow_edges(scans, completed):
    for number in range(2, 20):
        _, true, strokes = scan(number)
        actual = np.asarray(Image.open(completed / f"dataset/masks/{number}.png"))
        assert least_iou(actual, true) > 0.8
        assert number == 2 or (actual == strokes)[strokes != 255].all()
    for name in ("masks/0.png", "masks/1.png"):
        assert (completed / "dataset" / name).read_bytes() == (scans / name).read_bytes()
    confidences = [float(row["confidence"]) for row in table(completed / "changes.csv")]
    assert len(confidences) == 18 and confidences == sorted(confidences)
    assert (completed / "report.html").read_text().count(">uncertainty<") == 18


def test_a_wrong_region_is_ranked_first_and_located(completed):
    ranking = [row["image"] for row in table(completed / "ranking.csv")]
    assert ranking[0] == "images/0.png" and len(ranking) == 19
    [actual] = table(completed / "review.csv")
    assert (actual["given_label"], actual["proposed_label"]) == ("speck", "organ")
    rows, columns = np.nonzero(scan(0)[1] == 1)
    corners = [float(actual[f"given_{edge}"]) for edge in ("x1", "y1", "x2", "y2")]
    assert corners == pytest.approx([columns.min(), rows.min(), columns.max(), rows.max()], abs=3)


@pytest.mark.parametrize("stored", [False, True])
def test_predict_writes_masks_at_each_images_size(completed, tmp_path, stored):
    image, true, _ = scan(99)
    write(tmp_path, {"new/deep/a.b.tif": encoded(image.resize((300, 220)), "TIFF")})
    model = ROOT / "tests/stored/masks-1" if stored else completed
    labelmend.predict(model, tmp_path / "new", tmp_path / "out")
    actual = np.asarray(Image.open(tmp_path / "out/masks/deep/a.b.png"))
    assert least_iou(actual, true.repeat(2, 0).repeat(2, 1)) > 0.75


def test_the_backbone_can_be_tuned_under_the_kernel_cut(scans, tmp_path, monkeypatch):
    monkeypatch.setattr("labelmend.tasks.masks.task.STEPS", 10)
    options = {"tune_blocks": 1, "epochs": 1, "folds": 2, "regularizer": "kernel-cut"}
    labelmend.mend(scans, tmp_path / "out", backbone=tiny_backbone(tmp_path), **options)
    assert any(
        ".blocks.5." in name for name in load_file(tmp_path / "out/model/weights.safetensors")
    )
    assert np.asarray(Image.open(tmp_path / "out/dataset/masks/5.png")).max() < 3


def test_select_proposes_a_mask_to_start_from(scans, completed, tmp_path):
    labelmend.select(scans, tmp_path, budget=5)
    assert [row["image"] for row in table(tmp_path / "to_label.csv")] == ["images/2.png"]
    assert (
        least_iou(np.asarray(Image.open(tmp_path / "proposed/masks/images/2.png")), scan(2)[1])
        > 0.8
    )


@pytest.mark.parametrize("tool", ["label-studio", "cvat"])
def test_an_export_holds_the_corrected_mask(scans, completed, tmp_path, tool):
    [file, *_] = map(Path, labelmend.export(completed, tmp_path, to=tool, top=1))
    file.write_text(file.read_text().replace('"predictions"', '"annotations"'))
    dataset = read(tmp_path, {"images/0.png": (scans / "images/0.png").read_bytes()})
    assert (load(None, dataset.mask_encoding, dataset.samples[0]) == scan(0)[1]).mean() > 0.999


def test_a_region_accepted_in_the_report_gets_its_class(browser, scans, completed, tmp_path):
    browser.get((completed / "report.html").as_uri())
    subject = json.loads(find(browser, "#for-review li")[0].get_attribute("data-snapshot"))
    stated = {"format_version": 1, "decisions": [subject | {"decision": "accept"}]}
    write(tmp_path, {"decisions.json": stated})
    labelmend.mend(scans, tmp_path / "out", folds=2, decisions=tmp_path / "decisions.json")
    assert (np.asarray(Image.open(tmp_path / "out/dataset/masks/0.png")) == scan(0)[1]).all()

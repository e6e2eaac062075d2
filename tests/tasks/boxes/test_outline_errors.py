"""Outlines are judged and proposed: with made-up masks whose truth is known, and by a real head."""

import numpy as np
import pytest
from PIL import Image, ImageDraw

import labelmend
from labelmend.core.dataset import Box, Dataset, Sample
from labelmend.core.polygons import hull, outline_iou, pack, rasterise, unpack
from labelmend.core.settings import Settings
from labelmend.tasks.boxes import mending
from labelmend.tasks.boxes.evidence import gather_evidence
from labelmend.tasks.boxes.external_detections import prediction_from_detections
from labelmend.tasks.boxes.false_alarms import scatter_discount, thinness_discount, usual_fills
from labelmend.tasks.boxes.plan import Plan, close
from labelmend.tasks.boxes.predicted_masks import MASK_SIDE, PredictedMask
from labelmend.tasks.boxes.predictions import Detection
from labelmend.tasks.boxes.ranking import rank_images
from labelmend.tasks.boxes.sided_classes import Placed, SidedPair, confused_pairs
from support import encoded, tiny_backbone, write


def blob(rng, x, y, radius=0.15):
    angles = np.linspace(0, 2 * np.pi, 9)[:-1] + rng.random()
    radii = radius * rng.uniform(0.8, 1.1, (8, 1))
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radii + (x, y)


def labelled(ring, where, xyxy=None):
    return Box(label=0, xyxy=xyxy or hull([ring]), where=where, outline=pack([ring]))


def predicted(sample, objects, rng):
    """Return what a good model predicts for an image whose true outlines are `objects`."""

    def mask_at(xyxy):
        [window] = close(sample, [xyxy]).windows
        seen = [ring + rng.normal(0, 0.008, ring.shape) for ring in objects]
        cells = rasterise(seen, window, (MASK_SIDE, MASK_SIDE))
        return PredictedMask.of(xyxy, window, 0.02 + 0.96 * cells)

    detections = [
        Detection(label=0, confidence=rng.uniform(0.85, 0.99), xyxy=hull([ring]))
        for ring in objects
    ]
    prediction = prediction_from_detections(
        sample, detections, 1, Plan(grid=16, decoys_per_image=1)
    )
    for query, features in prediction.query_features:
        features.mask = mask_at(query.xyxy)
    for detection in prediction.detections:
        if detection.features:
            detection.features.mask = mask_at(detection.xyxy)
    return prediction


def test_a_bad_outline_is_redrawn_and_a_missing_object_gets_one():
    rng, samples, evidence, truth = np.random.default_rng(0), [], [], {}
    for number in range(40):
        first, second = truth[f"{number}.jpg"] = blob(rng, 0.25, 0.3), blob(rng, 0.7, 0.7)
        boxes = [labelled(first, "line 1"), labelled(second, "line 2")]
        if number < 2:  # It keeps its box, so only the outline can tell.
            boxes[0] = labelled(first[:5], "line 1", hull([first]))
        sample = Sample(
            image=f"{number}.jpg",
            digest=f"{number + 1:x}",
            width=200,
            height=200,
            fingerprint="",
            label_file="labels",
            boxes=boxes[number == 2 :],
        )
        samples.append(sample)
        evidence.append(gather_evidence(sample, predicted(sample, [first, second], rng), 1))
    dataset = Dataset(task="boxes", format="yolo", classes=["stone"], samples=samples)
    result = rank_images(dataset, evidence, Settings(data="unused", out="unused"))
    decided = mending.propose(dataset, result, confidence=0.5)
    kinds = {change.image: change.kind for change in decided.changes}
    assert kinds == {"0.jpg": "bad_outline", "1.jpg": "bad_outline", "2.jpg": "missing"}
    for sample in mending.mended_samples(dataset, decided)[:3]:
        assert outline_iou(unpack(sample.boxes[-1].outline), truth[sample.image][:1]) > 0.85


def test_an_object_that_is_thin_for_its_class_is_less_suspected_of_being_spurious():
    full, sliver = [(0, 0), (1, 0), (1, 1), (0, 1)], [(0, 0), (0.3, 0), (1, 1)]
    shapes = [(0, full), (0, full), (0, sliver), (1, sliver), (1, sliver)]
    boxes = [Box(label=label, xyxy=hull([ring]), outline=pack([ring])) for label, ring in shapes]
    boxes.append(Box(label=0, xyxy=(0, 0, 1, 1)))
    fills = usual_fills(boxes)
    factors = [thinness_discount(box, fills[box.label]) for box in boxes]
    assert factors == pytest.approx([1, 1, 0.2, 1, 1, 1], abs=1e-3)


def test_only_a_label_whose_pieces_lie_apart_is_discounted():
    pieces = [[(x, 0), (x + 0.2, 0), (x + 0.2, 0.5)] for x in (0, 0.8)]
    boxes = [Box(label=0, xyxy=hull(rings), outline=pack(rings)) for rings in (pieces, pieces[:1])]
    assert list(map(scatter_discount, boxes)) == pytest.approx([0.4, 1])


@pytest.mark.parametrize("is_sided", [True, False])
def test_classes_that_look_alike_are_told_apart_only_if_their_side_tells(is_sided):
    """Each image has a body of class 2, and an arm of class 0 or 1 on one side of it."""
    rng = np.random.default_rng(0)
    given = rng.integers(2, size=80)
    sides = given if is_sided else rng.integers(2, size=80)
    body = [Box(label=2, xyxy=(0.4, 0.2, 0.6, 0.8))]
    placed = [Placed((0.1 + 0.6 * side, 0.4, 0.3 + 0.6 * side, 0.6), body) for side in sides]
    probabilities, images = np.tile([0.49, 0.49, 0.02], (80, 1)), np.arange(80)
    [classes] = confused_pairs(given, images, probabilities)
    pair = SidedPair.fit(classes, placed, given, images, probabilities)
    assert bool(pair) == is_sided
    assert (probabilities[images, given].min() > 0.8) == is_sided


@pytest.mark.slow
def test_an_audit_learns_the_outlines_of_a_dataset(tmp_path, short_training, monkeypatch):
    monkeypatch.setattr("labelmend.tasks.boxes.outlining.MIN_STEPS", 40)
    rng, files = np.random.default_rng(0), {}
    for number in range(16):
        image = Image.new("RGB", (64, 64), tuple(rng.integers(90, size=3).tolist()))
        # A triangle fills half of its box, and which half can only be seen in the image.
        square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * 0.4 + rng.uniform(0.1, 0.5, 2)
        ring = np.delete(square, number % 4, 0)
        ImageDraw.Draw(image).polygon((64 * ring).ravel().tolist(), "yellow")
        files[f"images/{number}.png"] = encoded(image, "PNG")
        files[f"labels/{number}.txt"] = "0 " + " ".join(map(str, ring.ravel()))
    data, backbone = write(tmp_path / "data", files), tiny_backbone(tmp_path)
    summary = labelmend.audit(data, tmp_path / "out", folds=2, backbone=backbone)
    assert summary.quality["outline_iou"] > 0.7
    assert 'class="outline"' in (tmp_path / "out/report.html").read_text()

"""Matching against tidecv, and average precision against pycocotools, on random scenes."""

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tidecv import TIDE, Data

from labelmend.core.dataset import Box
from labelmend.core.geometry import corners
from labelmend.tasks.boxes.matching import match_detections
from labelmend.tasks.boxes.metrics import average_precisions, image_map, match_by_class
from labelmend.tasks.boxes.predictions import Detection

TIDE_NAMES = {
    "Loc": "misplaced",
    "Cls": "wrong_class",
    "Dupe": "repeat",
    "Bkg": "missing",
    "Both": "wrong_class_misplaced",
}


def scene(seed, crowds=0.0):
    """Return random labels, and detections near them with the most confident first."""
    rng = np.random.default_rng(seed)

    def random_box():
        low = rng.uniform(0, 0.7, 2)
        return np.append(low, low + rng.uniform(0.15, 0.3, 2))

    boxes = [
        Box(
            label=rng.integers(3),
            xyxy=random_box().tolist(),
            ignore=i > 0 and rng.random() < crowds,
        )
        for i in range(rng.integers(1, 7))
    ]
    guesses = [(rng.integers(3), random_box()) for _ in range(2)]
    for box in boxes * 2:
        label = box.label if rng.random() < 0.7 else rng.integers(3)
        guesses.append((label, box.xyxy + rng.uniform(-1, 1, 4) * rng.choice([0.01, 0.04, 0.07])))
    detections = [
        Detection(label=c, xyxy=xyxy.tolist(), confidence=rng.random()) for c, xyxy in guesses
    ]
    return boxes, sorted(detections, key=lambda detection: -detection.confidence)


def xywh(item):
    x1, y1, x2, y2 = (100 * value for value in item.xyxy)
    return [x1, y1, x2 - x1, y2 - y1]


def test_outcomes_are_those_of_tidecv():
    seen = set()
    for seed in range(300):
        boxes, detections = scene(seed)
        truth, predicted = Data("truth"), Data("predicted")
        for box in boxes:
            truth.add_ground_truth(0, box.label, xywh(box))
        for detection in detections:
            predicted.add_detection(0, detection.label, detection.confidence, xywh(detection))
        expected, missed = ["correct"] * len(detections), set()
        for error in TIDE().evaluate(truth, predicted, mode=TIDE.BOX).errors:
            if error.short_name == "Miss":
                missed.add(error.gt["_id"])
            else:
                expected[error.pred["_id"]] = TIDE_NAMES[error.short_name]

        classes = [np.array([item.label for item in items]) for items in (detections, boxes)]
        matches = match_detections(corners(detections), classes[0], corners(boxes), classes[1])
        assert [m.outcome for m in matches] == expected
        claimed = {m.label_index for m in matches if m.outcome != "wrong_class_misplaced"}
        assert set(range(len(boxes))) - claimed == missed
        seen |= set(expected)
    assert seen == {"correct", *TIDE_NAMES.values()}


def coco_map(scenes):
    """Return pycocotools' mAP50-95 and mAP50."""

    def entry(image, item):
        return {"image_id": image, "category_id": item.label, "bbox": xywh(item)}

    given = [(image, box) for image, (boxes, _) in enumerate(scenes) for box in boxes]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(scenes))],
        "categories": [{"id": label} for label in range(3)],
        "annotations": [
            entry(image, box) | {"id": number, "area": 1, "iscrowd": int(box.ignore)}
            for number, (image, box) in enumerate(given, 1)
        ],
    }
    truth.createIndex()
    results = [
        entry(image, detection) | {"score": detection.confidence}
        for image, (_, detections) in enumerate(scenes)
        for detection in detections
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[:2]


def test_per_image_map_is_that_of_pycocotools():
    for seed in range(60):
        boxes, detections = scene(seed, crowds=0.2)
        expected = coco_map([(boxes, detections)])[0]
        assert image_map(match_by_class(detections, boxes)) == pytest.approx(expected)


def test_dataset_map_is_that_of_pycocotools():
    scenes = [scene(seed, crowds=0.2) for seed in range(40)]
    by_class = average_precisions(
        matches for boxes, detections in scenes for matches in match_by_class(detections, boxes)
    )
    precisions = np.array(list(by_class.values()))
    assert [precisions.mean(), precisions[:, 0].mean()] == pytest.approx(coco_map(scenes))


def test_map_of_an_image_without_labels_or_detections():
    boxes, detections = scene(0)
    assert image_map(match_by_class([], [])) == 1
    assert image_map(match_by_class([], boxes)) == 0
    assert image_map(match_by_class(detections, [])) == 1 - detections[0].confidence


def test_an_images_map_weights_classes_equally_or_by_their_objects():
    places = [(x, 0, x + 0.2, 0.2) for x in (0, 0.25, 0.5, 0.75)]
    boxes = [Box(label=int(i == 3), xyxy=xyxy) for i, xyxy in enumerate(places)]
    matches = match_by_class(
        [Detection(label=0, confidence=0.9, xyxy=xyxy) for xyxy in places[:3]], boxes
    )
    assert (image_map(matches, "classes"), image_map(matches, "objects")) == (0.5, 0.75)

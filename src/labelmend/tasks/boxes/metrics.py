"""COCO's average precision, for one image or for many."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel

from labelmend.core.dataset import Box
from labelmend.core.geometry import Floats, as_array, corners, fraction_inside, iou
from labelmend.core.settings import Average
from labelmend.tasks.boxes.matching import assign
from labelmend.tasks.boxes.predictions import Detection

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALLS = np.linspace(0, 1, 101)
MAX_DETECTIONS = 100
HIT, MISS, IGNORED = 1, 0, -1


class Tally(BaseModel):
    """The detections of one class in one image, against its labels."""

    label: int
    labels: int
    confidences: list[float]
    outcomes: list[list[int]]
    """[detections, IoU thresholds]"""


def tally(detections: list[Detection], boxes: list[Box]) -> list[Tally]:
    """Detections come most confident first. Ignored boxes count as COCO's crowds."""
    tallies = []
    for label in sorted({d.label for d in detections} | {box.label for box in boxes}):
        own = [d for d in detections if d.label == label][:MAX_DETECTIONS]
        found = as_array([d.xyxy for d in own])
        given = corners(box for box in boxes if box.label == label and not box.ignore)
        crowds = corners(box for box in boxes if box.label == label and box.ignore)
        overlap, in_crowd = iou(found, given), fraction_inside(found, crowds).max(1, initial=0)
        outcomes = [
            np.where(assign(overlap, limit) >= 0, HIT, np.where(in_crowd >= limit, IGNORED, MISS))
            for limit in IOU_THRESHOLDS
        ]
        tallies.append(
            Tally(
                label=label,
                labels=len(given),
                confidences=[d.confidence for d in own],
                outcomes=np.transpose(outcomes).tolist(),
            )
        )
    return tallies


def average_precisions(tallies: Iterable[Tally]) -> dict[int, Floats]:
    """For each class that has labels, its 101-point AP at each IoU threshold."""
    by_class = defaultdict(list)
    for entry in tallies:
        by_class[entry.label].append(entry)
    found = {}
    for label, entries in by_class.items():
        if total := sum(entry.labels for entry in entries):
            order = np.argsort([-c for e in entries for c in e.confidences], kind="stable")
            outcomes = np.reshape(
                [o for e in entries for o in e.outcomes], (-1, len(IOU_THRESHOLDS))
            )
            found[label] = np.array([_area(column, total) for column in outcomes[order].T])
    return found


def _area(outcomes: Floats, labels: int) -> float:
    hits = np.cumsum(outcomes[outcomes != IGNORED])
    precision = np.append(hits / np.arange(1, len(hits) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[np.searchsorted(hits / labels, RECALLS)].mean())


def image_map(tallies: list[Tally], average: Average = "classes") -> float:
    """One image's mAP. COCO has none without labels; there it is 1 less the top confidence."""
    if precisions := average_precisions(tallies):
        counts = {entry.label: entry.labels if average == "objects" else 1 for entry in tallies}
        means = [precision.mean() for precision in precisions.values()]
        return float(np.average(means, weights=[counts[label] for label in precisions]))
    return 1 - max((c for entry in tallies for c in entry.confidences), default=0.0)

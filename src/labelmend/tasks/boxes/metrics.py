"""COCO's average precision (AP), for one image or for many.

scikit-learn's `average_precision_score` is a different measure: it does not interpolate, and it
does not count the labels that no detection matches.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from pydantic import BaseModel

from labelmend.core.dataset import Box
from labelmend.core.geometry import Floats, Ints, as_array, corners, fraction_inside, iou
from labelmend.core.options import Average
from labelmend.tasks.boxes.matching import UNMATCHED, assign_greedily
from labelmend.tasks.boxes.predictions import Detection

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0, 1, 101)
MAX_DETECTIONS_PER_CLASS = 100
TRUE_POSITIVE, FALSE_POSITIVE, IGNORED = 1, 0, -1


class ClassMatches(BaseModel):
    """How the detections of one class in one image match its labels. AP needs nothing else."""

    class_id: int
    label_count: int
    confidences: list[float]
    outcomes: list[list[int]]
    """TRUE_POSITIVE, FALSE_POSITIVE or IGNORED, [detections, IoU thresholds]."""


def match_by_class(detections: list[Detection], boxes: list[Box]) -> list[ClassMatches]:
    """Match one image's detections to its labels, for each class that occurs in either.

    The most confident detection must come first. Ignored boxes count as COCO's crowd regions.
    """
    class_ids = {detection.label for detection in detections} | {box.label for box in boxes}
    return [_match_class(class_id, detections, boxes) for class_id in sorted(class_ids)]


def _match_class(class_id: int, detections: list[Detection], boxes: list[Box]) -> ClassMatches:
    detections = [d for d in detections if d.label == class_id][:MAX_DETECTIONS_PER_CLASS]
    detected_xyxy = as_array([detection.xyxy for detection in detections])
    label_xyxy = corners(box for box in boxes if box.label == class_id and not box.ignore)
    crowd_xyxy = corners(box for box in boxes if box.label == class_id and box.ignore)
    overlaps = iou(detected_xyxy, label_xyxy)
    fraction_in_crowd = fraction_inside(detected_xyxy, crowd_xyxy).max(1, initial=0)

    outcomes = np.full((len(detections), len(IOU_THRESHOLDS)), FALSE_POSITIVE)
    for column, threshold in enumerate(IOU_THRESHOLDS):
        outcomes[fraction_in_crowd >= threshold, column] = IGNORED
        outcomes[assign_greedily(overlaps, threshold) != UNMATCHED, column] = TRUE_POSITIVE
    return ClassMatches(
        class_id=class_id,
        label_count=len(label_xyxy),
        confidences=[detection.confidence for detection in detections],
        outcomes=outcomes.tolist(),
    )


def average_precisions(matches: Iterable[ClassMatches]) -> dict[int, Floats]:
    """Return the AP at each of IOU_THRESHOLDS, for each class that has labels."""
    by_class = defaultdict(list)
    for image_matches in matches:
        by_class[image_matches.class_id].append(image_matches)

    precisions = {}
    for class_id, images in by_class.items():
        label_count = sum(image.label_count for image in images)
        if not label_count:
            continue
        confidences = np.array([value for image in images for value in image.confidences])
        outcomes = np.array([row for image in images for row in image.outcomes], np.int64)
        ranked = outcomes.reshape(-1, len(IOU_THRESHOLDS))[np.argsort(-confidences, kind="stable")]
        precisions[class_id] = np.array([_interpolated_ap(row, label_count) for row in ranked.T])
    return precisions


def _interpolated_ap(ranked_outcomes: Ints, label_count: int) -> float:
    """Return the mean, over RECALL_POINTS, of the best precision at that recall or above."""
    true_positives = np.cumsum(ranked_outcomes[ranked_outcomes != IGNORED])
    recall = true_positives / label_count
    # The final 0 is the precision at any recall that is never reached.
    precision = np.append(true_positives / np.arange(1, len(true_positives) + 1), 0)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    return float(envelope[np.searchsorted(recall, RECALL_POINTS)].mean())


def image_map(matches: list[ClassMatches], average: Average = "classes") -> float:
    """Return one image's mAP, weighting its classes equally or by their numbers of objects.

    COCO defines no mAP for an image without labels. It gets 1 minus its highest confidence.
    """
    precisions = average_precisions(matches)
    if not precisions:
        return 1 - max((value for entry in matches for value in entry.confidences), default=0.0)
    label_counts = {entry.class_id: entry.label_count for entry in matches}
    weights = [label_counts[class_id] if average == "objects" else 1 for class_id in precisions]
    return float(np.average([ap.mean() for ap in precisions.values()], weights=weights))

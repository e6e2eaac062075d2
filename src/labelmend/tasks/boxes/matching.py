"""Match detections to labels by the rules of TIDE (Bolya et al., 2020).

TIDE blames the detector for each disagreement. Here the labels are in question, so the outcomes
are named for the label error that would explain them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from labelmend.core.geometry import SAME_OBJECT_IOU, Floats, Ints, iou

FOREGROUND_IOU = SAME_OBJECT_IOU
"""A detection that overlaps a label at least this much is on the label's object."""
BACKGROUND_IOU = 0.1
"""A detection that overlaps every label less than this is on the background."""
UNMATCHED = -1

Outcome = Literal[
    "correct", "misplaced", "wrong_class", "repeat", "missing", "wrong_class_misplaced"
]


@dataclass(frozen=True)
class Match:
    """How one detection relates to the labels of its image."""

    outcome: Outcome
    label_index: int | None
    """The position of the label that the detection matches or overlaps. None for `missing`."""


def assign_greedily(overlaps: Floats, threshold: float) -> Ints:
    """Give each detection in turn the free label that it overlaps most, as COCO's evaluation does.

    Args:
        overlaps: IoUs, [detections, labels], with the most confident detection first.
        threshold: The least IoU of a match.

    Returns:
        The index of each detection's label, or UNMATCHED.
    """
    assigned = np.full(len(overlaps), UNMATCHED)
    is_free = np.ones(overlaps.shape[1], bool)
    for detection in np.flatnonzero((overlaps >= threshold).any(1)):
        best = (overlaps[detection] * is_free).argmax()
        if is_free[best] and overlaps[detection, best] >= threshold:
            assigned[detection], is_free[best] = best, False
    return assigned


def match_detections(
    detected_xyxy: Floats, detected_classes: Ints, label_xyxy: Floats, label_classes: Ints
) -> list[Match]:
    """Return a Match for each detection. The most confident detection must come first."""
    if not len(label_xyxy):
        return [Match("missing", None)] * len(detected_xyxy)
    any_class_iou = iou(detected_xyxy, label_xyxy)  # [detections, labels]
    same_class_iou = any_class_iou * (detected_classes[:, None] == label_classes)
    return [
        _explain_unmatched(same_class_iou[row], any_class_iou[row])
        if label_index == UNMATCHED
        else Match("correct", int(label_index))
        for row, label_index in enumerate(assign_greedily(same_class_iou, FOREGROUND_IOU))
    ]


def _explain_unmatched(same_class_iou: Floats, any_class_iou: Floats) -> Match:
    """Return the first of TIDE's errors that fits a detection, given its IoU with each label."""
    other_class_iou = any_class_iou - same_class_iou
    if BACKGROUND_IOU <= same_class_iou.max() <= FOREGROUND_IOU:
        return Match("misplaced", int(same_class_iou.argmax()))
    if other_class_iou.max() >= FOREGROUND_IOU:
        return Match("wrong_class", int(other_class_iou.argmax()))
    if same_class_iou.max() >= FOREGROUND_IOU:
        return Match("repeat", int(same_class_iou.argmax()))
    if any_class_iou.max() <= BACKGROUND_IOU:
        return Match("missing", None)
    return Match("wrong_class_misplaced", int(any_class_iou.argmax()))

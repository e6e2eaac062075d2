"""Match detections to labels by the rules of TIDE (Bolya et al., 2020), read as label errors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from labelmend.core.geometry import Floats, iou

FOREGROUND_IOU = 0.5
BACKGROUND_IOU = 0.1

Ints = NDArray[np.int64]
Outcome = Literal[
    "correct", "misplaced", "wrong_class", "repeat", "missing", "wrong_class_misplaced"
]


@dataclass(frozen=True)
class Match:
    outcome: Outcome
    label: int | None
    """The label that the detection took or points at."""


def assign(overlap: Floats, threshold: float) -> Ints:
    """Each row in turn takes its best free column that reaches the threshold, or else -1."""
    taken = np.full(len(overlap), -1)
    free = np.ones(overlap.shape[1], bool)
    for row in np.flatnonzero((overlap >= threshold).any(1)):
        best = (overlap[row] * free).argmax()
        if free[best] and overlap[row, best] >= threshold:
            taken[row], free[best] = best, False
    return taken


def match(found: Floats, found_classes: Ints, given: Floats, given_classes: Ints) -> list[Match]:
    """One match for each detection. Detections come most confident first."""
    if not len(given):
        return [Match("missing", None)] * len(found)
    overlap = iou(found, given)
    same = overlap * (found_classes[:, None] == given_classes)
    return [
        Match("correct", int(taken)) if taken >= 0 else _left_over(own, any_class)
        for taken, own, any_class in zip(assign(same, FOREGROUND_IOU), same, overlap, strict=True)
    ]


def _left_over(own: Floats, any_class: Floats) -> Match:
    other = any_class - own
    if BACKGROUND_IOU <= own.max() <= FOREGROUND_IOU:
        return Match("misplaced", int(own.argmax()))
    if other.max() >= FOREGROUND_IOU:
        return Match("wrong_class", int(other.argmax()))
    if own.max() >= FOREGROUND_IOU:
        return Match("repeat", int(own.argmax()))
    if any_class.max() <= BACKGROUND_IOU:
        return Match("missing", None)
    return Match("wrong_class_misplaced", int(any_class.argmax()))

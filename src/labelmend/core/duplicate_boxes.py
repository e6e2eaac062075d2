"""Find two boxes of one class on one object. This needs no model."""

from dataclasses import dataclass

import numpy as np

from labelmend.core.dataset import Box
from labelmend.core.geometry import corners, iou

LIKELY_IOU = 0.72
"""At this overlap, two boxes are as likely as not to be of one object."""
DELETABLE_IOU = 0.8
"""At this overlap, deleting the later box is as likely as not to be right."""
SOFTNESS = 0.015
"""The overlap over which either probability changes by one unit of log-odds."""


@dataclass(frozen=True)
class Repeat:
    """A box, and the earlier box of its class that it overlaps most."""

    box: Box
    earlier: Box
    overlap: float

    @property
    def probability(self) -> float:
        """The probability that both boxes are of one object."""
        return self._probability_above(LIKELY_IOU)

    @property
    def certainty(self) -> float:
        """The probability that the later box can be deleted."""
        return self._probability_above(DELETABLE_IOU)

    def _probability_above(self, threshold: float) -> float:
        """Return a logistic function of the overlap, which is one half at the threshold."""
        return float(1 / (1 + np.exp((threshold - self.overlap) / SOFTNESS)))


def find_repeats(boxes: list[Box]) -> list[Repeat]:
    """Return a Repeat for each box that overlaps an earlier box of the same class."""
    xyxy, labels = corners(boxes), np.array([box.label for box in boxes])
    # [boxes, boxes], with 0 unless the column is an earlier box of the row's class.
    overlaps = np.tril(iou(xyxy, xyxy) * (labels[:, None] == labels), -1)
    return [
        Repeat(box, boxes[row.argmax()], float(row.max()))
        for box, row in zip(boxes, overlaps, strict=True)
        if row.any()
    ]

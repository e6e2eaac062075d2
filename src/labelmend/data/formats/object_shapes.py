"""What a label holds besides its upright box: an outline, a rotation or keypoints."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from labelmend.core.dataset import Box, Dataset
from labelmend.core.geometry import Floats
from labelmend.core.polygons import Rings, pack, trace, unpack
from labelmend.data.formats.parsing import MalformedError

MALFORMED_SHAPE = "malformed_shape"
"""The kind of lint for an outline or keypoints that cannot be read. The box is still used."""
MAX_COORDINATE = 4
"""Points are kept within this many image sides of the image's corner, so that they can be drawn."""


@dataclass(frozen=True)
class RawShape:
    """The shape of one object, in its file's own units."""

    rings: Rings = ()
    oriented: bool = False
    """Whether the only ring is the four corners of a rotated box."""
    keypoints: Sequence[tuple[float, float]] = ()
    masks: Sequence[tuple[ArrayLike, Sequence[float]]] = ()
    """Painted pixels, each with the box that they fill. They are traced only for a `Box`."""

    def attach_to(self, box: Box, size: tuple[int, int]) -> None:
        """Give a box this shape. `size` is the width and height of the image in the same units."""

        def packed(rings: Rings) -> str:
            return pack(np.divide(r, size).clip(-MAX_COORDINATE, MAX_COORDINATE) for r in rings)

        traced = (ring for painted, window in self.masks for ring in trace(painted, window))
        if rings := [*map(np.asarray, self.rings), *traced]:
            box.outline, box.oriented = packed(rings), self.oriented
        if self.keypoints:
            box.keypoints = packed([list(self.keypoints)])


def finite_rows(values: object, columns: int) -> Floats:
    """Return a list of numbers as an array of [rows, columns], or raise MalformedError."""
    try:
        rows = np.asarray(values, np.float64).reshape(-1, columns)
    except (ValueError, TypeError, OverflowError) as error:
        raise MalformedError(f"it does not list {columns} numbers for each point") from error
    if not np.isfinite(rows).all():
        raise MalformedError("one of its coordinates is not a number")
    return rows


def visible_keypoints(values: object, columns: int = 3) -> list[tuple[float, float]]:
    """Return the labelled points among rows of x, y and, with three columns, a visibility."""
    rows = finite_rows(values, columns)
    is_labelled = rows[:, 2] > 0 if columns > 2 else (rows > 0).any(1)
    return [(x, y) for x, y in rows[is_labelled, :2].tolist()]


def mark_oriented_boxes(dataset: Dataset) -> None:
    """Mark the polygons of four corners as oriented boxes, in the classes that mostly have those.

    YOLO and COCO store an oriented box as a polygon, and converters do so even with upright ones.
    """
    outlined = [box for sample in dataset.samples for box in sample.boxes if box.outline]
    four_cornered = [box for box in outlined if _has_four_corners(box)]
    totals, counts = (Counter(box.label for box in boxes) for boxes in (outlined, four_cornered))
    for box in four_cornered:
        box.oriented |= 2 * counts[box.label] > totals[box.label]


def _has_four_corners(box: Box) -> bool:
    ring, *others = unpack(box.outline)
    return not others and len(ring) - (ring[0] == ring[-1]).all() == 4

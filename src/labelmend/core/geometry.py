"""Geometry of axis-aligned boxes.

An array of boxes has one `xyxy` row for each: left, top, right, bottom. Coordinates are fractions
of the image, or of a window on it, so they run from 0 to 1.
"""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labelmend.core.dataset import Box, Xyxy

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

SAME_LABEL_IOU = 0.98
"""Boxes that overlap more than this are one label, rounded in two ways."""
SAME_OBJECT_IOU = 0.5
"""Boxes that overlap more than this lie on one object."""
CENTRALITY_SIGMA = 0.25
"""The standard deviation of a token's centrality, as a fraction of the box's side."""


def as_array(xyxy: ArrayLike) -> Floats:
    """Return one box, several or none as a [boxes, 4] array."""
    return np.asarray(xyxy, np.float64).reshape(-1, 4)


def corners(boxes: Iterable[Box]) -> Floats:
    """Return the coordinates of labelled boxes as a [boxes, 4] array."""
    return as_array([box.xyxy for box in boxes])


def as_xyxy(row: ArrayLike, digits: int = 6) -> Xyxy:
    """Return one box as a tuple of rounded Python floats."""
    x1, y1, x2, y2 = as_array(row)[0].round(digits).tolist()
    return x1, y1, x2, y2


def extent(xyxy: Floats) -> Floats:
    """Return the width and the height of each box, [..., 2]."""
    return xyxy[..., 2:] - xyxy[..., :2]


def area(xyxy: Floats) -> Floats:
    """Return the area of each box. A box whose edges are in the wrong order has area 0."""
    return np.asarray(extent(xyxy).clip(0).prod(-1))


def intersection(a: Floats, b: Floats) -> Floats:
    """Return the area that each box of `a` shares with each box of `b`, [len(a), len(b)]."""
    top_left = np.maximum(a[:, None, :2], b[:, :2])
    bottom_right = np.minimum(a[:, None, 2:], b[:, 2:])
    return np.asarray((bottom_right - top_left).clip(0).prod(-1))


def iou(a: Floats, b: Floats) -> Floats:
    """Return the intersection over union of every pair of boxes, [len(a), len(b)]."""
    shared = intersection(a, b)
    return np.asarray(shared / np.maximum(area(a)[:, None] + area(b) - shared, 1e-15))


def pair_iou(first: Xyxy | None, second: Xyxy | None) -> float:
    """Return the IoU of two single boxes, or 0 if either is absent."""
    return float(iou(as_array(first), as_array(second))[0, 0]) if first and second else 0


def fraction_inside(a: Floats, b: Floats) -> Floats:
    """Return the fraction of each box of `a` that lies within each box of `b`, [len(a), len(b)]."""
    return np.asarray(intersection(a, b) / np.maximum(area(a)[:, None], 1e-15))


def non_maximum_suppression(xyxy: Floats, scores: Floats, iou_threshold: float) -> Iterator[Ints]:
    """Group overlapping boxes greedily, starting from the highest score.

    Unlike torchvision's `nms`, this needs no torch and tells which boxes each kept box suppressed,
    so that a caller can average them.

    Args:
        xyxy: The boxes, [boxes, 4].
        scores: Their scores, [boxes]. Of equal scores, the earlier box wins.
        iou_threshold: A kept box suppresses the boxes that overlap it at least this much.

    Yields:
        For each kept box, its index followed by the indices of the boxes that it suppressed.
    """
    remaining = np.argsort(-scores, kind="stable")
    while len(remaining):
        in_group = iou(xyxy[remaining], xyxy[remaining[:1]])[:, 0] >= iou_threshold
        in_group[0] = True  # a box with no area does not even overlap itself
        yield remaining[in_group]
        remaining = remaining[~in_group]


def to_window(xyxy: Floats, window: Xyxy) -> Floats:
    """Convert boxes from fractions of the image to fractions of a window on it."""
    frame = np.array(window)
    return np.asarray((xyxy - np.tile(frame[:2], 2)) / np.tile(extent(frame), 2))


def from_window(xyxy: Floats, window: Xyxy) -> Floats:
    """Convert boxes from fractions of a window to fractions of the image."""
    frame = np.array(window)
    return np.asarray(xyxy * np.tile(extent(frame), 2) + np.tile(frame[:2], 2))


def token_boxes(grid: int) -> Floats:
    """Return the box of each token of a `grid` x `grid` view, row by row, [tokens, 4]."""
    y, x = np.divmod(np.arange(grid * grid), grid)
    return as_array(np.stack([x, y, x + 1, y + 1], 1) / grid)


def token_coverage(xyxy: Floats, grid: int) -> Floats:
    """Return the fraction of each token that lies within each box, [tokens, boxes]."""
    return fraction_inside(token_boxes(grid), xyxy)


def token_centrality(xyxy: Floats, grid: int) -> Floats:
    """Return how central each token is to each box, [tokens, boxes].

    It is a Gaussian that is 1 at the token nearest to the box's centre, and 0 outside the box.
    """
    tokens = token_boxes(grid)
    # From each box's centre to each token's centre, [tokens, boxes, 2].
    offset = (tokens[:, None, :2] + tokens[:, None, 2:] - xyxy[:, :2] - xyxy[:, 2:]) / 2
    size = extent(xyxy).clip(1.5 / grid)  # so that the Gaussian of a tiny box reaches a token
    squared_distance = ((offset / size) ** 2).sum(-1)
    touches_box = token_coverage(xyxy, grid) > 0
    weight = np.exp(-squared_distance / (2 * CENTRALITY_SIGMA**2)) * touches_box
    return np.asarray(weight / weight.max(0).clip(1e-15))

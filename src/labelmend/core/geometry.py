"""Arrays of boxes, one `xyxy` row each."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labelmend.core.dataset import Box, Xyxy

Floats = NDArray[np.float64]
SAME_LABEL_IOU = 0.98
"""Boxes that overlap more than this are one label, rounded in two ways."""
SAME_OBJECT_IOU = 0.5
"""Boxes that overlap more than this lie on one object."""


def as_array(xyxy: ArrayLike) -> Floats:
    return np.asarray(xyxy, np.float64).reshape(-1, 4)


def corners(boxes: Iterable[Box]) -> Floats:
    return as_array([box.xyxy for box in boxes])


def as_xyxy(row: ArrayLike, digits: int = 6) -> Xyxy:
    x1, y1, x2, y2 = as_array(row)[0].round(digits).tolist()
    return x1, y1, x2, y2


def extent(xyxy: Floats) -> Floats:
    """Width and height."""
    return xyxy[..., 2:] - xyxy[..., :2]


def area(xyxy: Floats) -> Floats:
    return np.asarray(extent(xyxy).clip(0).prod(-1))


def intersection(a: Floats, b: Floats) -> Floats:
    """[len(a), len(b)], as are the next two."""
    low, high = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    return np.asarray((high - low).clip(0).prod(-1))


def iou(a: Floats, b: Floats) -> Floats:
    shared = intersection(a, b)
    return np.asarray(shared / np.maximum(area(a)[:, None] + area(b) - shared, 1e-15))


def fraction_inside(a: Floats, b: Floats) -> Floats:
    """How much of each of `a` lies within each of `b`."""
    return np.asarray(intersection(a, b) / np.maximum(area(a)[:, None], 1e-15))


def to_window(xyxy: Floats, window: Xyxy) -> Floats:
    """From fractions of the image to fractions of a window on it."""
    frame = np.array(window)
    return np.asarray((xyxy - np.tile(frame[:2], 2)) / np.tile(extent(frame), 2))


def from_window(xyxy: Floats, window: Xyxy) -> Floats:
    frame = np.array(window)
    return np.asarray(xyxy * np.tile(extent(frame), 2) + np.tile(frame[:2], 2))


def cells(grid: int) -> Floats:
    """The box of each token, row by row."""
    y, x = np.divmod(np.arange(grid * grid), grid)
    return as_array(np.stack([x, y, x + 1, y + 1], 1) / grid)


def cover(xyxy: Floats, grid: int) -> Floats:
    """[tokens, boxes]: how much of each token lies within each box."""
    return fraction_inside(cells(grid), xyxy)


def centrality(xyxy: Floats, grid: int) -> Floats:
    """[tokens, boxes]: 1 at the token nearest a box's centre, falling to 0 outside the box."""
    tokens = cells(grid)
    offset = (tokens[:, None, :2] + tokens[:, None, 2:] - xyxy[:, :2] - xyxy[:, 2:]) / 2
    distance = ((offset / extent(xyxy).clip(1.5 / grid)) ** 2).sum(-1)
    weight = np.exp(-distance / (2 * 0.25**2)) * (cover(xyxy, grid) > 0)
    return np.asarray(weight / weight.max(0).clip(1e-15))


def pair_iou(first: Xyxy | None, second: Xyxy | None) -> float:
    """Return the IoU of two single boxes, or 0 if either is absent."""
    return float(iou(as_array(first), as_array(second))[0, 0]) if first and second else 0

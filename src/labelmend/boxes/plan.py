"""Which views of each image the backbone sees.

Every image gets a wide view, and every label a close view. So do decoys: boxes that are wrong on
purpose. They teach the head that a close view need not be centred on an object, and show what a
wrong label looks like on this dataset.
"""

import math
from collections.abc import Iterable
from typing import Literal

import numpy as np
from pydantic import BaseModel

from labelmend.boxes.geometry import Floats, area, as_array, as_xyxy, corners, extent, iou
from labelmend.boxes.matching import BACKGROUND_IOU, FOREGROUND_IOU
from labelmend.dataset import Dataset, Sample, Xyxy
from labelmend.features.views import Views

GRIDS = (16, 24, 32)
TOKENS_ACROSS_A_BOX = 2.5
CLOSE_GRID = 8
MARGIN = 0.25
MIN_DECOYS = 192
LABELS_PER_DECOY = 6
ATTEMPTS = 64

Role = Literal["label", "misplaced", "spurious"]


class Query(BaseModel):
    """A box to take a close look at: a given label, or a decoy for one kind of error."""

    role: Role
    label: int
    xyxy: Xyxy


class Plan(BaseModel):
    """Figures come from coarse ladders, so that a few label edits leave stored features valid."""

    grid: int
    decoys_per_image: float

    def wide(self, sample: Sample) -> Views:
        return Views(sample, self.grid)

    def queries(self, sample: Sample) -> list[Query]:
        """The image's labels in order, then its decoys, which depend on this image alone."""
        given = [Query(role="label", label=b.label, xyxy=b.xyxy) for b in sample.objects]
        if not sample.trainable:
            return given
        rng, boxes = np.random.default_rng(int(sample.digest, 16)), corners(sample.boxes)
        found = list(given)
        for _ in range(int(self.decoys_per_image + rng.random()) if given else 0):
            source = given[rng.integers(len(given))]
            found += _decoy("misplaced", source.label, _shifted(source.xyxy, boxes, rng))
        for _ in range(int(self.decoys_per_image / 2 + rng.random())):
            like = given[rng.integers(len(given))] if given else None
            size = extent(np.array(like.xyxy)) if like else rng.uniform(0.1, 0.7, 2)
            found += _decoy("spurious", like.label if like else 0, _stray(size, boxes, rng))
        return found


def make_plan(dataset: Dataset) -> Plan:
    samples = [sample for sample in dataset.samples if sample.trainable]
    boxes = corners(box for sample in samples for box in sample.objects)
    side = np.median(np.sqrt(area(boxes)))
    grid = next((g for g in GRIDS if g * side >= TOKENS_ACROSS_A_BOX), GRIDS[-1])
    decoys = max(MIN_DECOYS, len(boxes) / LABELS_PER_DECOY)
    return Plan(grid=grid, decoys_per_image=min(4, 2 ** round(math.log2(decoys / len(samples)))))


def close(sample: Sample, boxes: Iterable[Xyxy]) -> Views:
    """Each box with a margin around it, as far as the image goes."""
    xyxy = as_array(list(boxes))
    margin = np.maximum(MARGIN * extent(xyxy), (2 / sample.width, 2 / sample.height))
    windows = (xyxy + np.hstack([-margin, margin])).clip(0, 1)
    return Views(sample, CLOSE_GRID, tuple(as_xyxy(window) for window in windows))


def _decoy(role: Role, label: int, options: Floats) -> list[Query]:
    return [Query(role=role, label=label, xyxy=as_xyxy(row)) for row in options[:1]]


def _shifted(source: Xyxy, boxes: Floats, rng: np.random.Generator) -> Floats:
    """Boxes that still touch the object but fit no label: moved, resized, or both."""
    size = np.tile(extent(np.array(source)), 2)
    noise = rng.normal(0, 0.15, (ATTEMPTS, 2))[:, [0, 1, 0, 1]] + rng.normal(0, 0.3, (ATTEMPTS, 4))
    options = (source + noise * size).clip(0, 1)
    touches = iou(options, as_array(source))[:, 0] > 1.5 * BACKGROUND_IOU
    return as_array(options[touches & (iou(options, boxes).max(1) < FOREGROUND_IOU)])


def _stray(size: Floats, boxes: Floats, rng: np.random.Generator) -> Floats:
    """Boxes on the background, of about this size."""
    sizes = size * rng.uniform(0.3, 1.2, (ATTEMPTS, 1)) * rng.uniform(0.8, 1.25, (ATTEMPTS, 2))
    sizes = sizes.clip(1e-3, 1)
    low = rng.uniform(0, 1 - sizes)
    options = np.hstack([low, low + sizes])
    return as_array(options[iou(options, boxes).max(1, initial=0) < BACKGROUND_IOU])

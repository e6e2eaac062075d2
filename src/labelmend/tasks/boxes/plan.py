"""Which views of each image the backbone sees.

Every image gets a wide view, and every label a close view. So do decoys: boxes that are wrong on
purpose. They teach the head that a close view need not be centred on an object, and show what a
wrong label looks like on this dataset.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from labelmend.core.dataset import Box, Dataset, Sample, Xyxy
from labelmend.core.geometry import Floats, area, as_array, as_xyxy, corners, extent, iou
from labelmend.models.views import PATCH, Views
from labelmend.tasks.boxes.matching import BACKGROUND_IOU, FOREGROUND_IOU

GRIDS = (16, 24, 32, 48, 64)
COMMON_CLASS = 0.05
TOKENS_ACROSS_A_BOX = 1.5
FINEST_SINGLE_GRID = 24
"""A finer view loses sight of large objects, so the coarsest is taken too."""
LARGE = 0.15
"""The side, as a share of the image, from which an object is the coarse view's."""
OVERLAP = 1.5
CLOSE_GRID = 8
MARGIN = 0.25
MIN_DECOYS = 400
LABELS_PER_DECOY = 6
ATTEMPTS = 64

Role = Literal["label", "misplaced", "spurious"]


class Query(BaseModel):
    """A box to take a close look at: a given label, or a decoy for one kind of error."""

    role: Role
    label: int
    xyxy: Xyxy


@dataclass(frozen=True)
class Level:
    """A view of the whole image, and the sides of the objects that it answers for."""

    grid: int
    smallest: float = 0
    largest: float = math.inf

    def holds(self, xyxy: Xyxy, slack: float = 1) -> bool:
        side = math.sqrt(area(np.array(xyxy)))
        return self.smallest / slack <= side < self.largest * slack

    def taught(self, sample: Sample) -> list[Box]:
        """The sample's boxes, with those of other levels ignored. Levels overlap a little."""
        return [
            box if self.holds(box.xyxy, OVERLAP) else box.model_copy(update={"ignore": True})
            for box in sample.boxes
        ]


class Plan(BaseModel):
    """Figures come from coarse ladders, so that a few label edits leave stored features valid."""

    grid: int
    decoys_per_image: float
    """Of each kind."""

    @property
    def levels(self) -> list[Level]:
        if self.grid <= FINEST_SINGLE_GRID:
            return [Level(self.grid)]
        return [Level(GRIDS[0], smallest=LARGE), Level(self.grid, largest=LARGE)]

    def views(self, sample: Sample) -> list[Views]:
        """Each level's wide view, then the close views."""
        wide = [Views(sample, level.grid) for level in self.levels]
        return [*wide, close(sample, (query.xyxy for query in self.queries(sample)))]

    def queries(self, sample: Sample, rng: np.random.Generator | None = None) -> list[Query]:
        """The image's labels in order, then its decoys, which by default depend on it alone."""
        given = [Query(role="label", label=b.label, xyxy=b.xyxy) for b in sample.objects]
        if not sample.trainable:
            return given
        rng, boxes = rng or np.random.default_rng(int(sample.digest, 16)), corners(sample.boxes)
        found = list(given)
        for _ in range(int(self.decoys_per_image + rng.random()) if given else 0):
            source = given[rng.integers(len(given))]
            found += _decoy("misplaced", source.label, _shifted(source.xyxy, boxes, rng))
        for _ in range(int(self.decoys_per_image + rng.random())):
            like = given[rng.integers(len(given))] if given else None
            size = extent(np.array(like.xyxy)) if like else rng.uniform(0.1, 0.7, 2)
            found += _decoy("spurious", like.label if like else 0, _stray(size, boxes, rng))
        return found


def make_plan(dataset: Dataset) -> Plan:
    """Fine enough for each common class, and for three quarters of all boxes to span a token."""
    samples = [sample for sample in dataset.samples if sample.trainable]
    boxes = [box for sample in samples for box in sample.objects]
    sides, labels = np.sqrt(area(corners(boxes))), np.array([box.label for box in boxes])
    common = np.flatnonzero(np.bincount(labels) >= COMMON_CLASS * len(labels))
    typical = min((np.median(sides[labels == label]) for label in common), default=1)
    needed = max(TOKENS_ACROSS_A_BOX / typical, 1 / np.quantile(sides, 0.25))
    pixels_allow = np.median([math.sqrt(s.width * s.height) for s in samples]) / PATCH
    grid = next((g for g in GRIDS if g >= min(needed, pixels_allow)), GRIDS[-1])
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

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
"""An object whose side is at least this share of the image is detected in the coarse view."""
OVERLAP = 1.5
"""A level also takes objects that lie outside its range of sizes by up to this factor."""
CLOSE_GRID = 8
MARGIN = 0.25
MIN_DECOYS = 400
LABELS_PER_DECOY = 6
ATTEMPTS = 64
LOOSE_IOU = 0.72
"""A box on its object is loose if its IoU with the right box is below this."""

Role = Literal["label", "misplaced", "spurious", "loose"]


class Query(BaseModel):
    """A box to take a close look at: a given label, or a decoy for one kind of error."""

    role: Role
    label: int
    xyxy: Xyxy


@dataclass(frozen=True)
class Level:
    """A view of the whole image, and the range of object sizes that it detects."""

    grid: int
    smallest: float = 0
    largest: float = math.inf

    def holds(self, xyxy: Xyxy, slack: float = 1) -> bool:
        """Return whether the box's size is in this level's range, widened by `slack`."""
        side = math.sqrt(area(np.array(xyxy)))
        return self.smallest / slack <= side < self.largest * slack

    def class_ids(self, sample: Sample) -> list[Box]:
        """Return the sample's boxes, with those of other levels marked as ignored."""
        return [
            box if self.holds(box.xyxy, OVERLAP) else box.model_copy(update={"ignore": True})
            for box in sample.boxes
        ]


class Plan(BaseModel):
    """The views of a dataset. Its values change in large steps, so label edits keep the cache."""

    grid: int
    decoys_per_image: float
    """The mean number of decoys of each kind in an image."""

    @property
    def levels(self) -> list[Level]:
        if self.grid <= FINEST_SINGLE_GRID:
            return [Level(self.grid)]
        return [Level(GRIDS[0], smallest=LARGE), Level(self.grid, largest=LARGE)]

    def views(self, sample: Sample) -> list[Views]:
        """Return each level's wide view, then the close views."""
        wide = [Views(sample, level.grid) for level in self.levels]
        return [*wide, close(sample, (query.xyxy for query in self.queries(sample)))]

    def queries(self, sample: Sample, rng: np.random.Generator | None = None) -> list[Query]:
        """Return the image's labels in order, then its decoys. By default, it seeds them itself."""
        given = [Query(role="label", label=b.label, xyxy=b.xyxy) for b in sample.objects]
        if not sample.trainable:
            return given
        rng, boxes = rng or np.random.default_rng(int(sample.digest, 16)), corners(sample.boxes)
        queries = list(given)
        for _ in range(int(self.decoys_per_image + rng.random()) if given else 0):
            source = given[rng.integers(len(given))]
            queries += _decoy("misplaced", source.label, _shifted(source.xyxy, boxes, rng))
        for _ in range(int(self.decoys_per_image + rng.random())):
            template = given[rng.integers(len(given))] if given else None
            size = extent(np.array(template.xyxy)) if template else rng.uniform(0.1, 0.7, 2)
            label = template.label if template else 0
            queries += _decoy("spurious", label, _on_background(size, boxes, rng))
        for _ in range(int(self.decoys_per_image + rng.random()) if given else 0):
            source = given[rng.integers(len(given))]
            queries += _decoy("loose", source.label, _loosened(source.xyxy, boxes, rng))
        return queries


def make_plan(dataset: Dataset) -> Plan:
    """Choose a grid fine enough for each common class, and for most boxes to span a token.

    Held-out images have no say. A dataset that has no box yet gets the coarsest grid.
    """
    samples = [sample for sample in dataset.samples if sample.trainable and not sample.held_out]
    boxes = [box for sample in samples for box in sample.objects]
    if not boxes:
        return Plan(grid=GRIDS[0], decoys_per_image=1)
    sides, labels = np.sqrt(area(corners(boxes))), np.array([box.label for box in boxes])
    common = np.flatnonzero(np.bincount(labels) >= COMMON_CLASS * len(labels))
    typical = min((np.median(sides[labels == label]) for label in common), default=1)
    needed = max(TOKENS_ACROSS_A_BOX / typical, 1 / np.quantile(sides, 0.25))
    pixels_allow = np.median([math.sqrt(s.width * s.height) for s in samples]) / PATCH
    grid = next((g for g in GRIDS if g >= min(needed, pixels_allow)), GRIDS[-1])
    decoys = max(MIN_DECOYS, len(boxes) / LABELS_PER_DECOY)
    return Plan(grid=grid, decoys_per_image=min(4, 2 ** round(math.log2(decoys / len(samples)))))


def close(
    sample: Sample, boxes: Iterable[Xyxy], grid: int = CLOSE_GRID, margin: float = MARGIN
) -> Views:
    """Return a view of each box with a margin around it, as far as the image goes."""
    xyxy = as_array(list(boxes))
    margins = np.maximum(margin * extent(xyxy), (2 / sample.width, 2 / sample.height))
    windows = (xyxy + np.hstack([-margins, margins])).clip(0, 1)
    return Views(sample, grid, tuple(as_xyxy(window) for window in windows))


def source_label(sample: Sample, decoy: Query) -> int:
    """Return the index of the label that a misplaced or a loose decoy is a wrong version of."""
    of_class = [box.label == decoy.label for box in sample.objects]
    return int((iou(as_array(decoy.xyxy), corners(sample.objects))[0] * of_class).argmax())


def _decoy(role: Role, label: int, options: Floats) -> list[Query]:
    return [Query(role=role, label=label, xyxy=as_xyxy(row)) for row in options[:1]]


def _shifted(source: Xyxy, boxes: Floats, rng: np.random.Generator) -> Floats:
    """Return boxes that still touch the object but fit no label: moved, resized, or both."""
    size = np.tile(extent(np.array(source)), 2)
    noise = rng.normal(0, 0.15, (ATTEMPTS, 2))[:, [0, 1, 0, 1]] + rng.normal(0, 0.3, (ATTEMPTS, 4))
    options = (source + noise * size).clip(0, 1)
    touches = iou(options, as_array(source))[:, 0] > 1.5 * BACKGROUND_IOU
    return as_array(options[touches & (iou(options, boxes).max(1) < FOREGROUND_IOU)])


def _loosened(source: Xyxy, boxes: Floats, rng: np.random.Generator) -> Floats:
    """Return boxes that still match the object, but have one edge or a few clearly off."""
    size = np.tile(extent(np.array(source)), 2)
    is_moved = np.eye(4, dtype=bool)[rng.integers(4, size=ATTEMPTS)]
    is_moved |= rng.random((ATTEMPTS, 4)) < 0.1
    options = (source + is_moved * rng.normal(0, 0.5, (ATTEMPTS, 4)) * size).clip(0, 1)
    matches = iou(options, as_array(source))[:, 0] >= FOREGROUND_IOU
    return as_array(options[matches & (iou(options, boxes).max(1) < LOOSE_IOU)])


def _on_background(size: Floats, boxes: Floats, rng: np.random.Generator) -> Floats:
    """Return boxes on the background, of about this size."""
    sizes = size * rng.uniform(0.3, 1.2, (ATTEMPTS, 1)) * rng.uniform(0.8, 1.25, (ATTEMPTS, 2))
    sizes = sizes.clip(1e-3, 1)
    low = rng.uniform(0, 1 - sizes)
    options = np.hstack([low, low + sizes])
    return as_array(options[iou(options, boxes).max(1, initial=0) < BACKGROUND_IOU])

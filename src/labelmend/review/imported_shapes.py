"""Match the shapes that a labelling tool has exported with an image's boxes and polygons."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

import numpy as np

from labelmend.core.dataset import Box, Dataset, Finding, Ring, Sample, Xyxy
from labelmend.core.geometry import pair_iou
from labelmend.core.polygons import as_rings, hull, unpack
from labelmend.data.box_edits import BAD_OUTLINE
from labelmend.data.formats.tools.base import Entry
from labelmend.data.formats.tools.objects import IGNORED_LABEL, boxes_of, rings_of
from labelmend.data.formats.tools.reader import read_shapes
from labelmend.data.formats.writer import RefusedError
from labelmend.review.label_state import (
    UNMOVED_PIXELS,
    LabelledBox,
    background_change,
    box_change,
    pair_boxes,
)

SAME_REGION_IOU = 0.9
"""A shape that overlaps a region to ignore by this much is that region, and no new object."""


@dataclass(frozen=True)
class _Part:
    """A box, or one polygon of an object. A tool shows each part as a shape of its own."""

    box: LabelledBox
    ring: Ring | None = None
    is_object: bool = True
    """Whether it counts as an object by itself. A polygon that outlines a box does not."""
    group: str = ""
    """The id that it shares with the other polygons of its object."""

    @classmethod
    def of(cls, label: str, points: Ring, is_ring: bool) -> _Part:
        box = LabelledBox.model_construct(label=label, xyxy=hull([points]))
        return cls(box, points if is_ring else None)

    def is_piece_with(self, other: _Part) -> bool:
        return bool(self.group) and (self.group, self.box.label) == (other.group, other.box.label)


def _corners(xyxy: Xyxy) -> Ring:
    return [xyxy[:2], xyxy[2:]]


@dataclass
class ShapeImporter:
    """Finds the changes to each image. A label whose shape has not changed keeps its record."""

    entries: dict[str, Entry]
    """The export's entry for each image."""
    dataset: Dataset
    spell: Callable[[str], str]
    """Returns a class name as the dataset spells it."""

    def changes(self, sample: Sample) -> list[Finding]:
        """Return the changes that give an image the shapes that it has in the export."""
        classes = self.dataset.classes
        rings = [as_rings(unpack(box.outline)) for box in sample.objects]
        old = [
            (index, _Part.of(classes[box.label], ring or _corners(box.xyxy), bool(ring)))
            for index, box in enumerate(sample.objects)
            for ring in rings[index] or [[]]
        ]
        new = list(self._exported_parts(sample))
        pairs = pair_boxes([part.box for _, part in old], [part.box for part in new])
        objects: list[list[_Part]] = [[] for _ in sample.objects]  # New objects are appended.
        for old_index, new_index in pairs:
            objects[old[old_index][0]].append(new[new_index])
        paired, ignored = {index for _, index in pairs}, [b for b in sample.boxes if b.ignore]
        for index, part in enumerate(new):
            is_ignored = any(pair_iou(b.xyxy, part.box.xyxy) > SAME_REGION_IOU for b in ignored)
            if index in paired or is_ignored:
                continue
            if others := next((one for one in objects if any(map(part.is_piece_with, one))), None):
                others.append(part)
            elif part.is_object or part.group:
                objects.append([part])
        changes = [
            self._change(box, old_rings or [], parts, sample)
            for box, old_rings, parts in zip_longest(sample.objects, rings, objects)
            if box or any(part.is_object for part in parts)
        ]
        if not (sample.label_file or changes):
            return [background_change(sample)]
        return [change for change in changes if change]

    def _exported_parts(self, sample: Sample) -> Iterator[_Part]:
        entry = self.entries[sample.image]
        shapes, _ = read_shapes(entry)
        objects = {b.where for b in boxes_of(shapes, entry.brushes_are_objects) if not b.ignore}
        width, height = (sample.width, sample.height) if entry.in_pixels else (1, 1)
        for shape in shapes:
            is_object = shape.where in objects
            if shape.name == IGNORED_LABEL or not (is_object or shape.kind == "polygon"):
                continue
            rings = rings_of(shape) if shape.kind != "brush" and not shape.plain else []
            parts = [np.divide(points, (width, height)) for points in rings or [shape.points]]
            for points in as_rings(parts):
                part = _Part.of(self.spell(shape.name), points, bool(rings))
                yield replace(part, is_object=is_object, group=shape.group if rings else "")

    def _change(
        self, old: Box | None, old_rings: list[Ring], parts: list[_Part], sample: Sample
    ) -> Finding | None:
        """Return the change that gives an object these parts, or None if it has them."""
        dataset = self.dataset
        if not parts:
            return box_change(old, None, sample, dataset)
        if len(labels := sorted({part.box.label for part in parts})) > 1:
            raise RefusedError(f"the polygons of one object are labelled {' and '.join(labels)}")
        rings = [part.ring for part in parts if part.ring]
        xyxy = hull([_corners(part.box.xyxy) for part in parts])
        is_unchanged = bool(rings) and _are_same_rings(old_rings, rings, sample)
        new = LabelledBox.model_construct(label=labels[0], xyxy=xyxy)
        if old and is_unchanged:  # its stored box need not be the exact hull of its polygons
            new.xyxy = old.xyxy
        change = box_change(old, new, sample, dataset)
        if (
            is_unchanged
            or len(rings) < len(parts)
            or not (old_rings if old else self._has_polygons)
        ):
            return change
        if not change:
            assert old
            change = Finding(image=sample.image, kind=BAD_OUTLINE, where=old.where)
            change.given_label = change.proposed_label = new.label
            change.given_xyxy = change.proposed_xyxy = old.xyxy
        change.detail = f"{'redrew the' if old else 'drew a'} polygon for {new.label}"
        change.proposed_outline = rings
        return change

    @cached_property
    def _has_polygons(self) -> bool:
        """Whether a new polygon is stored as one. In a dataset of boxes it becomes a box."""
        return any(box.outline for sample in self.dataset.samples for box in sample.boxes)


def _are_same_rings(first: list[Ring], second: list[Ring], sample: Sample) -> bool:
    size = sample.width, sample.height
    return len(first) == len(second) and all(
        len(a) == len(b)
        and np.allclose(np.multiply(a, size), np.multiply(b, size), 0, UNMOVED_PIXELS)
        for a, b in zip(first, second, strict=True)
    )

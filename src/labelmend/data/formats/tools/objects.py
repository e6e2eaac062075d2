"""The objects that an image's shapes describe, when an export is read as boxes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from typing import Any

from labelmend.core.polygons import Rings
from labelmend.data.formats.labels import RawBox, Shape
from labelmend.data.formats.object_shapes import RawShape
from labelmend.data.formats.tools.base import Control, Entry

IGNORED_LABEL = "__ignore__"
"""LabelMe's name for a region that is neither an object nor background."""
OUTLINE_IOU = 0.7
"""A polygon that overlaps a box of its class by this much outlines the same object."""
MIN_SHARE_INSIDE = 0.8
"""A shape lies within a box if this share of its width and of its height does."""
Hull = Sequence[float]


def boxes_of(shapes: list[Shape], brushes_are_objects: bool) -> list[RawBox]:
    """Return a box for each object, and for each region in which nothing counts as missing.

    Polygons and masks count as their hulls, unless they outline a box that was drawn too. Those
    of one class and one group are the pieces of one object, which the first of them stands for.
    """
    drawn_boxes = [shape for shape in shapes if shape.kind == "box"]
    not_boxes = [shape for shape in shapes if shape.kind != "box"]
    boxes = []
    for shape in shapes:
        is_blank = shape.painted is not None and not shape.painted.any()
        if shape.kind in ("line", "points") or is_blank:
            continue
        if shape.kind != "box" and any(_is_part_of(shape, box) for box in drawn_boxes):
            continue
        pieces = _pieces_of(shape, shapes)
        if pieces[0] is not shape:
            continue
        ignore = shape.name == IGNORED_LABEL or (shape.kind == "brush" and not brushes_are_objects)
        parts = [other for other in not_boxes if shape.kind == "box" and _is_part_of(other, shape)]
        whole = None if ignore else _whole_shape(shape, parts + pieces[1:], brushes_are_objects)
        hull = replace(shape, points=[point for piece in pieces for point in piece.points]).hull()
        boxes.append(RawBox(shape.name, hull, shape.where, ignore, shape=whole))
    return boxes


def _pieces_of(shape: Shape, shapes: list[Shape]) -> list[Shape]:
    """Return all polygons, or all masks, of the shape's object in order, or else just the shape."""
    if not shape.group or shape.kind not in ("polygon", "brush") or shape.name == IGNORED_LABEL:
        return [shape]
    key = shape.kind, shape.name, shape.group
    return [other for other in shapes if (other.kind, other.name, other.group) == key]


def _whole_shape(shape: Shape, parts: list[Shape], brushes_are_objects: bool) -> RawShape:
    """Return an object's outline and keypoints, given the other shapes that belong to it."""
    keypoints = [point for part in parts if part.kind == "points" for point in part.points]
    if shape.kind == "box" and not shape.plain:
        return RawShape(rings_of(shape), oriented=True, keypoints=keypoints)
    rings = [ring for part in (shape, *parts) if part.kind == "polygon" for ring in rings_of(part)]
    masks = [(part.painted, part.hull()) for part in (shape, *parts) if part.painted is not None]
    return RawShape(rings, keypoints=keypoints, masks=masks if brushes_are_objects else ())


def rings_of(shape: Shape) -> Rings:
    """Return the polygons that a shape's points form."""
    ends = accumulate(shape.rings or [len(shape.points)], initial=0)
    return [shape.points[first:last] for first, last in pairwise(ends) if last - first > 2]


@dataclass
class ShapeRecord:
    """A shape, its node in the export, and all else that a change to it must take into account."""

    node: Any
    shape: Shape
    control: Control
    attributes: set[str]
    """The names of its attributes, and the labels of the shapes that are linked to it."""
    linked: list[Shape | None] = field(default_factory=list)
    """The shapes that belong with it, such as its keypoints. None stands for a relation."""
    outline_type: str = ""
    """What `Entry.outline_type` says of its node."""
    piece_nodes: list[Any] = field(default_factory=list)
    """The nodes of all pieces of its object, including its own. They do not count as linked."""

    @property
    def plain(self) -> bool:
        """Whether it is an upright box that can move without leaving another shape behind."""
        return self.shape.plain and all(other is None or other.plain for other in self.linked)


def shape_records(entry: Entry, shapes: list[Shape]) -> tuple[dict[str, ShapeRecord], bool]:
    """Return an image's shapes by their place, and whether it has others that cannot be read."""
    nodes = entry.nodes()
    by_place = {shape.where: shape for shape in shapes}
    node_at = {f"shape {n}": node for n, node in enumerate(nodes, 1)}
    shape_of = {id(node): by_place.get(where) for where, node in node_at.items()}
    by_link = defaultdict(list)
    for node in nodes:
        for link in entry.links(node):
            by_link[link].append(node)
    not_boxes = [shape for shape in shapes if shape.kind != "box"]
    boxes = [shape for shape in shapes if shape.kind == "box"]
    records, understood = {}, set[int]()
    for node in nodes:
        if not (shape := shape_of[id(node)]):
            continue
        related = {id(other): other for link in entry.links(node) for other in by_link[link]}
        parts = entry.parts(node, list(related.values()))
        understood |= set(map(id, parts))
        pieces = [node_at[piece.where] for piece in _pieces_of(shape, shapes)]
        linked = [shape_of[key] for key in related.keys() - set(map(id, parts + pieces))]
        if shape.kind == "box":
            linked += [other for other in not_boxes if _is_part_of(other, shape)]
        else:
            linked += [box for box in boxes if _is_part_of(shape, box)]
        attributes = entry.attributes(parts) | {other.name for other in linked if other}
        control, outline_type = entry.control(node, parts), entry.outline_type(node)
        records[shape.where] = ShapeRecord(
            node, shape, control, attributes, linked, outline_type, pieces
        )
    return records, any(entry.is_shape(node) and id(node) not in understood for node in nodes)


def lies_within(inner: Hull, outer: Hull) -> bool:
    """Return whether most of the inner box's width and height lie within the outer box."""
    return all(
        _overlap(inner, outer, axis) >= MIN_SHARE_INSIDE * (inner[axis + 2] - inner[axis])
        for axis in (0, 1)
    )


def _is_part_of(shape: Shape, box: Shape) -> bool:
    """Return whether a shape is a keypoint in the box, or shows the same object."""
    if shape.kind != "points" and shape.name != box.name:
        return False
    inner, outer = shape.hull(), box.hull()
    if shape.kind != "polygon":
        return lies_within(inner, outer)
    shared = max(0, _overlap(inner, outer, 0)) * max(0, _overlap(inner, outer, 1))
    return shared > OUTLINE_IOU * (_area(inner) + _area(outer) - shared)


def _overlap(first: Hull, second: Hull, axis: int) -> float:
    return min(first[axis + 2], second[axis + 2]) - max(first[axis], second[axis])


def _area(hull: Hull) -> float:
    return (hull[2] - hull[0]) * (hull[3] - hull[1])

"""What a format's reader returns: labels as the files state them, before any image is decoded."""

from collections import Counter
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

import numpy as np
import yaml
from numpy.typing import NDArray

from labelmend.core.dataset import Finding, TaskKind
from labelmend.data.formats.object_shapes import RawShape

Point = tuple[float, float]
ShapeKind = Literal["box", "polygon", "line", "points", "brush"]
Fault = tuple[str, str, str]
"""The kind of lint, the place in the file, and the cause, for a label that cannot be read."""
LIST, NO_TAGS = ", ", "[]"
"""The separator of a column whose cells are lists in brackets, and its cell for no tags."""


@dataclass(frozen=True)
class RawBox:
    """A box in its file's own units, with the name of its class."""

    name: str
    xyxy: tuple[float, ...]
    where: str
    """Its place in the file, such as `line 3`."""
    ignore: bool = False
    """Whether it marks a region that is neither an object nor background, such as a crowd."""
    plain: bool = True
    """False if its record also has a rotation, an outline or parts, which cannot move with it."""
    shape: RawShape | None = field(default=None, compare=False)

    @property
    def identity(self) -> tuple[str, tuple[float, ...], bool]:
        """The values that are equal when two files list the same object."""
        return self.name, self.xyxy, self.ignore


@dataclass
class Shape:
    """A shape that someone drew in a labelling tool."""

    kind: ShapeKind
    name: str
    points: list[Point]
    plain: bool = False
    """Whether it is an upright box, so that another box can replace it."""
    painted: NDArray[np.bool_] | None = None
    """The pixels of a brush. They fill the rectangle between its two points."""
    rings: list[int] = field(default_factory=list)
    """The number of points in each ring, for a polygon that has several."""
    where: str = ""
    z_order: float = 0
    """Shapes with a higher value lie on top."""
    group: str = ""
    """The id that the polygons of one object share."""

    def hull(self) -> tuple[float, ...]:
        """Return the upright box around the shape."""
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)


@dataclass(frozen=True)
class Column:
    """A column that holds a class, or some tags, for each image."""

    name: str
    separator: str = ""
    """The text between two tags. It is empty if a cell holds one class."""

    def parse(self, cell: str) -> list[str]:
        """Return the names in a cell."""
        parts = cell.split(self.separator) if self.separator else [cell]
        if self.separator == LIST and cell[:1] + cell[-1:] == NO_TAGS:
            parts = _list_items(cell) or [NO_TAGS]
        return [name for name in map(str.strip, parts) if name]


@lru_cache(maxsize=1 << 12)
def _list_items(cell: str) -> list[str]:
    """Return the items of a list as JSON or Python writes it. YAML covers both."""
    try:
        return [str(item) for item in yaml.load(cell, yaml.BaseLoader)]
    except yaml.YAMLError, RecursionError:
        return cell[1:-1].split(",")


@dataclass
class Annotation:
    """One image's labels as one file states them, not yet checked against the image."""

    file: str
    in_pixels: bool = False
    """Whether coordinates are in pixels. Otherwise they are fractions of the image."""
    declared_size: tuple[float, float] | None = None
    boxes: list[RawBox] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    id: str = ""
    """The image's id, in formats that number their images."""
    cells: dict[str, list[str]] = field(default_factory=dict)
    """The class, or the tags, in each column that is filled."""
    where: str = ""
    """The place of those cells in the file."""
    annotator: str = ""
    """Who made the labels, in formats that record it."""
    parts: list[str] = field(default_factory=list)
    """Further mask files, whose objects are laid over those of `file`."""

    def agrees_with(self, other: Annotation) -> bool:
        """Return whether another file gives the image the same labels. Its columns may differ."""

        def geometry(annotation: Annotation) -> Counter[object]:
            shapes = ((shape.kind, shape.name, *shape.points) for shape in annotation.shapes)
            return Counter([*(box.identity for box in annotation.boxes), *shapes])

        shared = self.cells.keys() & other.cells.keys()
        same_cells = all(set(self.cells[column]) == set(other.cells[column]) for column in shared)
        return same_cells and geometry(self) == geometry(other) and not other.faults


@dataclass
class Labels:
    """The labels of a whole dataset. An image that has no annotation is unlabelled."""

    task: TaskKind = "boxes"
    classes: list[str] = field(default_factory=list)
    annotations: dict[str, Annotation] = field(default_factory=dict)
    """The annotation that is audited, for each image."""
    label_files: dict[str, list[str]] = field(default_factory=dict)
    """Every file that lists an image, in the formats where several may."""
    lint: list[Finding] = field(default_factory=list)
    not_images: set[str] = field(default_factory=set)
    """Image files that hold labels, such as masks, and so are not samples."""
    class_names_by_id: dict[str, dict[str, str]] = field(default_factory=dict)
    """Class names by id, for each label file that numbers its classes."""
    columns: list[Column] = field(default_factory=list)
    """The columns that hold labels of whole images."""
    subsets: dict[str, str] = field(default_factory=dict)
    """The split that a labelling tool states for each image. It is empty if it states none."""
    notes: list[str] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    """Why each of some files that the reader understands gives no labels."""
    drawn: bool = False
    """Whether masks are to be painted from shapes, and not read from mask files."""
    colours: dict[int, str] = field(default_factory=dict)
    """The class of each colour in masks. It is empty for a colour that means unlabelled."""
    index_of_value: dict[int, int] = field(default_factory=dict)
    """The class index of each value in masks that is not its own index."""

    def report(self, kind: str, file: str, detail: str, where: str = "", image: str = "") -> None:
        """Add a lint finding."""
        self.lint.append(Finding(image=image, kind=kind, file=file, where=where, detail=detail))

    def attach(self, image: str, annotation: Annotation) -> None:
        """Record an image's labels. The first file counts, and one that differs is reported."""
        self.label_files.setdefault(image, []).append(annotation.file)
        first = self.annotations.setdefault(image, annotation)
        if first is not annotation and not first.agrees_with(annotation):
            detail = f"labelled differently in {first.file}, which is the one audited"
            self.report("conflicting_labels", annotation.file, detail, image=image)
        first.cells = annotation.cells | first.cells

    def image_for(self, name: str, matches: list[str], file: str, where: str = "") -> str | None:
        """Return the only image that matches a name in a label file, or report an orphan label."""
        if len(matches) == 1:
            return matches[0]
        if matches:
            detail = f"{name} could be {' or '.join(matches[:3])}"
        else:
            detail = f"no image for {name}"
        self.report("orphan_label", file, detail, where)
        return None

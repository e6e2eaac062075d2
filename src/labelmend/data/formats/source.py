"""What format readers work on and what they hand back."""

import json
import math
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Finding, TaskKind
from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.data.images import EXTENSIONS
from labelmend.storage.base import Store

MAX_FILE_BYTES = 1 << 30
Folders = tuple[str, ...]
Point = tuple[float, float]
ShapeKind = Literal["box", "polygon", "line", "points", "brush"]


class MalformedError(ValueError):
    """A label or a label file cannot be read; the message says why."""


@dataclass(frozen=True)
class RawBox:
    name: str
    xyxy: tuple[float, ...]
    where: str
    ignore: bool = False
    plain: bool = True
    """False if its record also has a rotation, an outline or parts that a move would leave."""

    @property
    def identity(self) -> tuple[str, tuple[float, ...], bool]:
        """What two files must both say, to say the same of an object."""
        return self.name, self.xyxy, self.ignore


@dataclass
class Shape:
    """What someone drew in a labelling tool."""

    kind: ShapeKind
    name: str
    points: list[Point]
    plain: bool = False
    """An upright box and no more, so that another box can take its place."""
    painted: NDArray[np.bool_] | None = None
    """A brush's pixels, between the two points."""
    rings: list[int] = field(default_factory=list)
    """The number of points in each, for a polygon of several."""
    where: str = ""
    z_order: float = 0
    """Shapes with a higher one lie on top."""

    def hull(self) -> tuple[float, ...]:
        xs, ys = zip(*self.points, strict=True)
        return min(xs), min(ys), max(xs), max(ys)


@dataclass(frozen=True)
class Column:
    name: str
    separator: str = ""
    """Between tags, if a cell can hold several."""

    def parse(self, cell: str) -> list[str]:
        parts = cell.split(self.separator) if self.separator else [cell]
        return [name for name in map(str.strip, parts) if name]


@dataclass
class Annotation:
    """One image's labels as its file states them, not yet checked against the image."""

    file: str
    in_pixels: bool = False
    declared_size: tuple[float, float] | None = None
    boxes: list[RawBox] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    faults: list[tuple[str, str, str]] = field(default_factory=list)
    """The kind, the place and the cause of each label that could not be read."""
    id: str = ""
    cells: dict[str, list[str]] = field(default_factory=dict)
    """The class, or the tags, in each column that is filled."""
    where: str = ""

    def agrees_with(self, other: "Annotation") -> bool:
        """Return whether another file labels the image alike. It may have other columns."""

        def drawn(annotation: Annotation) -> Counter[object]:
            shapes = ((shape.kind, shape.name, *shape.points) for shape in annotation.shapes)
            return Counter([*(box.identity for box in annotation.boxes), *shapes])

        shared = self.cells.keys() & other.cells.keys()
        same_cells = all(set(self.cells[column]) == set(other.cells[column]) for column in shared)
        return same_cells and drawn(self) == drawn(other) and not other.faults


@dataclass
class Labels:
    """All that a reader found. Images with no annotation are unlabelled."""

    task: TaskKind = "boxes"
    classes: list[str] = field(default_factory=list)
    annotations: dict[str, Annotation] = field(default_factory=dict)
    label_files: dict[str, list[str]] = field(default_factory=dict)
    """Every file that labels an image, in the formats where several may."""
    lint: list[Finding] = field(default_factory=list)
    not_images: set[str] = field(default_factory=set)
    """Pictures that are part of the labelling, such as masks."""
    class_ids: dict[str, dict[str, str]] = field(default_factory=dict)
    columns: list[Column] = field(default_factory=list)
    """Of labels for whole images."""
    groups: dict[str, str] = field(default_factory=dict)
    split_words: dict[str, list[str]] = field(default_factory=dict)
    """What may name an image's split, where that is not just its folders."""
    notes: list[str] = field(default_factory=list)
    of_pixels: bool = False
    drawn: bool = False
    """Those are shapes, and not mask files."""
    colours: dict[int, str] = field(default_factory=dict)
    """The class of each colour in masks. That of an unlabelled colour is empty."""

    def __post_init__(self) -> None:
        self.of_pixels = self.of_pixels or self.task == "masks"

    def report(self, kind: str, file: str, detail: str, where: str = "", image: str = "") -> None:
        self.lint.append(Finding(image=image, kind=kind, file=file, where=where, detail=detail))

    def attach(self, image: str, annotation: Annotation) -> None:
        """Record an image's labels. The first file counts, and one that differs is reported."""
        self.label_files.setdefault(image, []).append(annotation.file)
        first = self.annotations.setdefault(image, annotation)
        if first is not annotation and not first.agrees_with(annotation):
            detail = f"labelled differently in {first.file}, which is the one audited"
            self.report("conflicting_labels", annotation.file, detail, image=image)
        first.cells = annotation.cells | first.cells

    def image_for(self, named: str, found: list[str], file: str, where: str = "") -> str | None:
        """The one image that a label file means, or else None and a finding."""
        if len(found) == 1:
            return found[0]
        detail = f"{named} could be {' or '.join(found[:3])}" if found else f"no image for {named}"
        self.report("orphan_label", file, detail, where)
        return None


def stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]


def suffix(path: str) -> str:
    return posixpath.splitext(path)[1].lower()


def parse_json(content: bytes) -> Any:
    parsed = json.loads(content)
    if re.search(rb"\\u[dD]|\xed|\0", content):  # half a character could never be written again
        json.dumps(parsed, ensure_ascii=False).encode()
    return parsed


def number(value: object) -> float:
    try:
        parsed = float(str(value))
    except ValueError:
        parsed = math.nan
    if not math.isfinite(parsed):
        raise MalformedError(f"{str(value)[:40]!r} is not a number")
    return parsed


def declared_size(width: object, height: object) -> tuple[float, float] | None:
    """Tools write 0 or nothing when they do not know the size."""
    try:
        size = number(width), number(height)
    except MalformedError:
        return None
    return size if min(size) > 0 else None


class Source:
    """The files of a dataset. Only listed files can be read, so no label leads outside it."""

    def __init__(self, store: Store, digests: Mapping[str, str] | None = None) -> None:
        self.store = store
        self.digests = dict(digests or {})
        """Of all files read but images. One that reads differently later stops the run."""
        self.sizes = dict(sorted(store.sizes().items()))
        self.images = self.with_suffix(*EXTENSIONS)
        self._images = set(self.images)
        self._by_stem = defaultdict(list)
        for image in self.images:
            self._by_stem[stem(image).casefold()].append(image)
        self._by_ending: dict[str, dict[Folders, list[str]]] = {}

    def with_suffix(self, *suffixes: str) -> list[str]:
        return [name for name in self.sizes if suffix(name) in suffixes]

    def read(self, name: str) -> bytes:
        if self.sizes[name] > MAX_FILE_BYTES:
            raise MalformedError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
        try:
            content = self.store.read(name)
        except OSError as error:
            raise MalformedError(error.strerror or str(error)) from error
        if suffix(name) not in EXTENSIONS:
            now = digest(content)
            if self.digests.setdefault(name, now) != now:
                raise LabelmendError(f"{name} changed during the run; start it again")
        return content

    def text(self, name: str) -> str:
        try:
            return self.read(name).decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise MalformedError("not UTF-8 text; save it as UTF-8") from error

    def images_named(self, named: str, near: str) -> list[str]:
        """As `find_images`, for a name that may lack its extension."""
        if suffix(named) in EXTENSIONS:
            return self.find_images(named, near)
        return self.find_images(f"{named}.jpg", near, any_extension=True)

    def find_images(
        self, named: str, near: str, skip: Container[str] = (), any_extension: bool = False
    ) -> list[str]:
        """The images that the label file `near` may mean by `named`: several if it is ambiguous.

        Paths in label files are often stale or from another machine. So of the images with that
        file name, those win that share the longest path ending with `named`, and then those whose
        folders have most words in common with the label file's path.
        """
        if "/" not in near and named in self._images and named not in skip:
            return [named]
        wanted = PurePosixPath(named.replace("\\", "/"))
        beside = posixpath.dirname(posixpath.normpath(PurePosixPath(near).parent / wanted))
        name, folders, extension = wanted.stem, wanted.parent.parts, wanted.suffix.lower()

        def usable(images: Iterable[str]) -> list[str]:
            return [
                i for i in images if i not in skip and (any_extension or suffix(i) == extension)
            ]

        if len(namesakes := self._by_stem.get(name.casefold(), [])) < 2:
            return usable(namesakes)
        endings = self._endings(name.casefold())
        tried = [("/", *filter(None, beside.split("/")))] * (not beside.startswith("/"))
        tried += [folders[start:] for start in range(wanted.is_absolute(), len(folders) + 1)]
        found = next(filter(None, (usable(endings.get(ending, ())) for ending in tried)), [])
        fits = [(len(_words(posixpath.dirname(i)) & _words(near)), stem(i) == name) for i in found]
        best = max(fits, default=None)
        return [image for image, fit in zip(found, fits, strict=True) if fit == best]

    def _endings(self, name: str) -> dict[Folders, list[str]]:
        """The images of one name by each ending of their folders. The whole begins with a slash.

        The frames of a thousand videos may share their names.
        """
        if name not in self._by_ending:
            endings = defaultdict(list)
            for image in self._by_stem[name]:
                folders = ("/", *image.split("/")[:-1])
                for start in range(len(folders) + 1):
                    endings[folders[start:]].append(image)
            self._by_ending[name] = endings
        return self._by_ending[name]


@lru_cache(maxsize=1 << 16)
def _words(path: str) -> set[str]:
    return set(path.translate(str.maketrans("/_-.", "    ")).casefold().split())

"""The base class of all formats' writers, and the helpers that they share."""

import json
import posixpath
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, ClassVar

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import RawBox
from labelmend.data.formats.source import Source, stem

MAX_ID_DIGITS = 100
NOT_A_PLAIN_BOX = (
    "a box that would move is rotated or has a polygon, a mask or keypoints, which cannot follow it"
)


class RefusedError(Exception):
    """The format cannot take a change without losing something; the message says why."""


class Writer(ABC):
    """Edits a dataset's label files in memory, one image at a time.

    A change deletes a label (nothing proposed), adds one (nothing given), or alters one. A change
    with neither marks an unlabelled image as background.

    Attributes:
        written: The content of each file that is new or has changed.
        moved: The new path of each image that moves, as in class folders.
    """

    writes_outlines: ClassVar = False
    """Whether it can store the outline that a change proposes."""

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        self.source, self.dataset, self.settings = source, dataset, settings
        self.written: dict[str, bytes] = {}
        self.moved: dict[str, str] = {}
        self._labelled = {
            (sample.split, posixpath.dirname(sample.image)): sample
            for sample in dataset.samples
            if sample.label_file
        }

    @abstractmethod
    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        """Make all of an image's changes, in every file that labels it, and return its label file.

        Whether they are refused must not depend on the changes to other images' labels.

        Raises:
            RefusedError: One of the changes cannot be written whole. Nothing has changed.
        """

    def files(self) -> dict[str, bytes]:
        """Return the content of each file that is new or has changed."""
        return self.written

    def neighbour(self, sample: Sample) -> Sample:
        """Return the labelled image whose label file is the model for an unlabelled image's.

        That is the one in the nearest folder, and of the same split if there is any.
        """
        if not self._labelled:
            raise RefusedError("no image is labelled yet, so there is no label file to follow")
        folder = posixpath.dirname(sample.image)
        return self._labelled.get((sample.split, folder)) or max(
            self._labelled.values(),
            key=lambda s: (s.split == sample.split, len(posixpath.commonpath([s.image, folder]))),
        )

    def neighbour_in_split(self, sample: Sample) -> Sample:
        """Return the neighbour whose label file the image can join without changing its split."""
        neighbour = self.neighbour(sample)
        if neighbour.split != sample.split:
            raise RefusedError(f"no label file lists images of its split, {sample.split}")
        return neighbour

    def new_file(self, sample: Sample, folder: str, extension: str) -> str:
        """Return the path for an image's label file, which no other image could claim."""
        file = posixpath.join(folder, stem(sample.image) + extension)
        images = self.source.find_images(file, file, any_extension=True)
        if file in self.source.sizes or file in self.written or len(images) > 1:
            raise RefusedError(f"{file} could be the label file of another image")
        return file

    def new_file_like(self, sample: Sample, neighbour: Sample, extension: str) -> str:
        """Return a path beside the image if the neighbour's file is, or else beside that file."""
        folder = posixpath.dirname(neighbour.label_file)
        if folder == posixpath.dirname(neighbour.image):
            folder = posixpath.dirname(sample.image)
        return self.new_file(sample, folder, extension)


def position(change: Finding) -> int:
    """Return the number in the `where` of a change."""
    return position_in(change.where)


def position_in(where: str) -> int:
    """Return the number in `line 3`, `object 3` or `annotations[2]`."""
    return int(re.sub(r"\D", "", where))


def ids_above(taken: Iterable[str], first: int) -> Iterator[int]:
    """Return the whole numbers from `first` on that lie above all the ids which are numbers."""
    numbers = (int(id) + 1 for id in taken if id.isdecimal() and len(id) <= MAX_ID_DIGITS)
    return count(max(numbers, default=first))


def path_from(file: str, target: str) -> str:
    """Return the relative path to `target` from the folder that holds `file`."""
    return posixpath.relpath(f"/{target}", f"/{posixpath.dirname(file)}")


def sibling_path(path: str, relative: str) -> str:
    """Follow a relative path from the folder of `path`, which may have backslashes."""
    folder = posixpath.dirname(path.replace("\\", "/"))
    return posixpath.normpath(posixpath.join(folder, relative))


def changes_for_copy(
    changes: list[Finding], audited: Sequence[RawBox], copy: Sequence[RawBox]
) -> list[Finding]:
    """Point an image's changes at the same boxes in another file that lists the image.

    The boxes may stand in any order there. A change to a box that the copy lacks is left out.
    """
    places = defaultdict(list)
    for box in copy:
        places[box.identity].append(box.where)
    place_in_copy = {
        box.where: places[box.identity].pop(0) for box in audited if places[box.identity]
    }
    return [
        change.model_copy(update={"where": place_in_copy.get(change.where, "")})
        for change in changes
        if not change.given_xyxy or change.where in place_in_copy
    ]


def require_plain_boxes(name: str, plain: int, total: int) -> None:
    """Refuse a new box unless at least half of its class's labels are upright boxes and no more."""
    if 2 * plain < total:
        raise RefusedError(
            f"most {name} labels are rotated or have a polygon, a mask or keypoints,"
            " which a new box would lack"
        )


class JsonLayout:
    """A JSON file's indentation, line ends and escaping. They are kept so that diffs stay small."""

    def __init__(self, content: bytes) -> None:
        self.line_end = "\r\n" if b"\r\n" in content else "\n"
        self.ends_with_newline = content.endswith(b"\n")
        first_line = re.match(rb"(?:\xef\xbb\xbf)?\s*[\[{]+\r?\n([ \t]*)", content)
        self.indent = first_line[1].decode() if first_line else None
        self.ensure_ascii = content.isascii()

    def dump(self, root: Any) -> bytes:
        """Return a value as JSON in this layout."""
        text = json.dumps(root, indent=self.indent, ensure_ascii=self.ensure_ascii)
        if self.ends_with_newline:
            text += "\n"
        return text.replace("\n", self.line_end).encode()

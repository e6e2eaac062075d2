"""The interface of a labelling tool's export. Reading and editing share one parsed tree."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from json import JSONDecodeError
from typing import Any, ClassVar, Self
from xml.etree.ElementTree import ParseError

from labelmend.core.dataset import Ring, Sample, Xyxy
from labelmend.data.formats.labels import Point, Shape
from labelmend.data.formats.parsing import MalformedError, number, parse_json
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import JsonLayout

STRUCTURE_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ParseError)
"""The errors that come from walking a file whose structure is not what its tool writes."""
Record = dict[str, Any]


def describe_error(error: Exception) -> str:
    """Return the text of a finding for one of the STRUCTURE_ERRORS."""
    if isinstance(error, MalformedError):
        return str(error)
    if isinstance(error, JSONDecodeError):
        return f"not JSON: {error}"
    if isinstance(error, ParseError):
        return f"unreadable XML: {error}"
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    return f"its structure is not what the tool writes ({error})"


@dataclass(frozen=True)
class Control:
    """The part of a labelling project that offers some classes: a control, or a Kili job."""

    name: str = ""
    tool: tuple[str, ...] = ()
    """How its shapes are stored. A shape can only pass between controls with the same tool."""


class Entry(ABC):
    """One image's labels in an export.

    A node is one record within the entry, as the tool stores it: a shape, a tag or a relation.
    """

    in_pixels: ClassVar[bool]
    """Whether coordinates are in pixels. Otherwise they are fractions of the image."""
    brushes_are_objects: ClassVar[bool] = True
    """Whether each painted shape is one object, and not any number of them."""

    @abstractmethod
    def names(self) -> list[str]:
        """Return what the image's file may be called, likeliest first."""

    @abstractmethod
    def size(self) -> tuple[float, float] | None:
        """Return the width and height that the entry states, if it does."""

    @abstractmethod
    def nodes(self) -> list[Any]:
        """Return the nodes of the annotation that counts."""

    @abstractmethod
    def parse(self, node: Any) -> Shape | None:
        """Return the node's shape, or None if it is no shape or one of an unsupported kind."""

    @abstractmethod
    def is_shape(self, node: Any) -> bool:
        """Return whether the node marks a place in the image, even if `parse` cannot read it."""

    @abstractmethod
    def links(self, node: Any) -> list[Hashable]:
        """Return the ids that tie the node to others. Nodes that share one belong together."""

    def parts(self, node: Any, related: list[Any]) -> list[Any]:
        """Return the node, and those of the related nodes that store the same shape."""
        return [node]

    def attributes(self, parts: list[Any]) -> set[str]:
        """Return the names of a shape's attributes, which may be particular to its class."""
        return set()

    def control(self, node: Any, parts: list[Any]) -> Control:
        """Return the control with which a shape was drawn."""
        return Control()

    @abstractmethod
    def cells(self) -> dict[str, list[str]]:
        """Return the labels of the whole image, by column."""

    @abstractmethod
    def add_box(self, name: str, sample: Sample, control: Control) -> Any:
        """Add a box under a control, and return its node for `move` to place."""

    def add(self, name: str, sample: Sample) -> Any:
        """Add a box to an export that labelmend makes itself, which has only one control."""
        return self.add_box(name, sample, Control())

    @abstractmethod
    def rename(self, node: Any, name: str, control: Control) -> None:
        """Give a shape another class, which the control offers."""

    @abstractmethod
    def move(self, node: Any, xyxy: Xyxy, sample: Sample) -> None:
        """Set the corners of an upright box."""

    def outline_type(self, node: Any) -> str:
        """Return the tool's name for a shape that `draw` can redraw, and "" for any other."""
        return ""

    def add_outline(self, name: str, sample: Sample, control: Control, outline_type: str) -> Any:
        """Add a polygon or a mask under a control, and return its node for `draw` to fill."""
        raise NotImplementedError

    def draw(self, node: Any, rings: list[Ring], sample: Sample) -> None:
        """Give an outline to a node that has an `outline_type`."""
        raise NotImplementedError

    @abstractmethod
    def delete(self, node: Any) -> None:
        """Remove a shape, with all of its parts."""

    @abstractmethod
    def set_cell(self, column: str, names: list[str]) -> None:
        """Set the class or the tags of the whole image."""

    def annotations(self) -> list[Any]:
        """Return people's annotations, where a tool keeps several. The last one counts."""
        return [self]

    def labelled(self) -> bool:
        """Return whether a person has annotated the image, if only as empty."""
        return bool(self.annotations())

    def ensure_annotation(self) -> None:  # noqa: B027
        """Give the entry an empty annotation, if it has none."""

    def annotator(self) -> str:
        """Return who made the annotation that counts, if the tool records that."""
        return ""

    def subset(self) -> str:
        """Return the split that the tool states for the image, if it states one."""
        return ""


class Document(ABC):
    """One file of an export.

    Args:
        file: Its path in the dataset.
        root: Its parsed content. None stands for a new file, which is to hold one image.
        layout: How to format it, if it is JSON.
    """

    suffix: ClassVar = ".json"
    markers: ClassVar[tuple[bytes, ...]]
    """Text that is typical of the tool. Files that hold none of it are not parsed."""

    def __init__(self, file: str, root: Any, layout: JsonLayout | None = None) -> None:
        self.file, self.root, self.layout = file, root, layout or JsonLayout(b"")

    @classmethod
    def parse_file(cls, source: Source, file: str) -> Self | None:
        """Return the parsed file, or None if it does not come from this tool."""
        content = source.read(file)
        if not content.strip():
            raise MalformedError("the file is empty")
        searchable = content.replace(b"\0", b"")  # UTF-16 puts zeros between ASCII letters
        if not any(marker in searchable for marker in cls.markers):
            return None
        return cls(file, cls.load(content), JsonLayout(content))

    @staticmethod
    def load(content: bytes) -> Any:
        return parse_json(content)

    def content(self) -> bytes:
        """Return the file's bytes, with the edits that were made to its entries."""
        return self.layout.dump(self.root)

    @property
    def per_image(self) -> bool:
        """Whether the file is one image's record, and not a list of them."""
        return not isinstance(self.root, list)

    def records(self) -> list[Record]:
        """Return the record of each image in a JSON file."""
        if self.root is None:
            return []
        return [self.root] if self.per_image else self.root

    def add_record(self, record: Record) -> None:
        if self.per_image:
            self.root = record
        else:
            self.root.append(record)

    @abstractmethod
    def entries(self) -> list[Entry]:
        """Return the entry of each image, or raise MalformedError for an unsupported export."""

    @abstractmethod
    def entry_like(self, like: Any, path: str, sample: Sample) -> Entry:
        """Return an entry for an image that has none, without inserting it.

        Args:
            like: The entry of another image, whose way of naming its file is followed.
            path: The path to the image from the folder of that other image.
            sample: The image.
        """

    @abstractmethod
    def insert(self, entry: Any) -> None:
        """Add an entry that `entry_like` made."""

    def check_label(self, name: str, node: Any | None) -> None:  # noqa: B027
        """Raise RefusedError if the project has no such class for the node, or for a new box."""

    def check_choice(self, entry: Any, column: str, names: list[str]) -> None:  # noqa: B027
        """Raise RefusedError if the entry cannot take these labels of the whole image."""


def unused_id(prefix: str, taken: Iterable[object]) -> str:
    """Return the first of `prefix-1`, `prefix-2` and so on that is not taken."""
    used = set(map(str, taken))
    return next(id for number in count(1) if (id := f"{prefix}-{number}") not in used)


def points_of(pairs: Iterable[Sequence[object]], scale: float = 1) -> list[Point]:
    """Parse pairs of coordinates, and divide them by the scale."""
    return [(number(x) / scale, number(y) / scale) for x, y in pairs]


def remove(nodes: list[Any], node: Any) -> None:
    """Remove this very node, and not another that equals it."""
    nodes[:] = [other for other in nodes if other is not node]

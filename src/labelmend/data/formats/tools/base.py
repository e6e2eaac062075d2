"""What each tool's format provides. Reading and editing work on the same parsed tree."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, Self
from urllib.parse import parse_qs, quote, unquote, urlsplit
from xml.etree.ElementTree import ParseError

from labelmend.core.dataset import Sample, Xyxy
from labelmend.data.formats.labels import Point, Shape
from labelmend.data.formats.parsing import MalformedError, number, parse_json
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import JsonLayout, sibling_path

UNEXPECTED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ParseError)
"""What a tree raises that is not laid out as its tool lays it out."""
Record = dict[str, Any]


def cause(error: Exception) -> str:
    """Describe one of the UNEXPECTED errors for a finding."""
    if isinstance(error, MalformedError):
        return str(error)
    if isinstance(error, KeyError):
        return f"it lacks {error}"
    return f"not as the tool writes it: {error}"


@dataclass(frozen=True)
class Control:
    """The part of a labelling project that offers some classes: a control, or a Kili job."""

    name: str = ""
    tool: tuple[str, ...] = ()
    """How its shapes are stored. A shape can only pass between controls with the same tool."""


class Entry(ABC):
    """One image's labels. A node is the tool's own record of a shape, or of anything beside it."""

    in_pixels: ClassVar[bool]
    brushes_are_objects: ClassVar[bool] = True
    """Whether each painted shape is one object, and not any number of them."""

    @abstractmethod
    def names(self) -> list[str]:
        """Return what the image's file may be called, likeliest first."""

    @abstractmethod
    def size(self) -> tuple[float, float] | None: ...

    @abstractmethod
    def nodes(self) -> list[Any]: ...

    @abstractmethod
    def parse(self, node: Any) -> Shape | None:
        """Return the node's shape, or None for what labelmend leaves alone, such as a skeleton."""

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
    def rename(self, node: Any, name: str, control: Control) -> None: ...

    @abstractmethod
    def move(self, node: Any, xyxy: Xyxy, sample: Sample) -> None: ...

    @abstractmethod
    def delete(self, node: Any) -> None: ...

    @abstractmethod
    def choose(self, column: str, names: list[str]) -> None:
        """Set the class or the tags of the whole image."""

    def annotations(self) -> list[Any]:
        """Return people's annotations, where a tool keeps several. The last one counts."""
        return [self]

    def labelled(self) -> bool:
        return bool(self.annotations())

    def begin(self) -> None:  # noqa: B027
        """Give the entry an empty annotation, if it has none."""

    def subset(self) -> str:
        return ""


class Document(ABC):
    """One label file."""

    suffix: ClassVar = ".json"
    marks: ClassVar[tuple[bytes, ...]]
    """Only files that hold one of these are parsed."""

    def __init__(self, file: str, root: Any, layout: JsonLayout | None = None) -> None:
        """A root of None stands for a new file, which is to hold one image."""
        self.file, self.root, self.layout = file, root, layout or JsonLayout(b"")

    @classmethod
    def opened(cls, source: Source, file: str) -> Self | None:
        content = source.read(file)
        if not any(mark in content.replace(b"\0", b"") for mark in cls.marks):
            return None
        return cls(file, cls.load(content), JsonLayout(content))

    @staticmethod
    def load(content: bytes) -> Any:
        return parse_json(content)

    def content(self) -> bytes:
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
    def entries(self) -> list[Entry]: ...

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


def path_of(address: str) -> str:
    """Return the file's path in a URL, as labelling tools serve and link to images."""
    if "://" not in address and "?d=" not in address:
        return address
    url = urlsplit(address)
    return parse_qs(url.query).get("d", [unquote(url.path)])[0]


def sibling_address(address: str, relative: str) -> str:
    """Return the address of the file that lies at a relative path from another's folder."""
    path = sibling_path(path_of(address), relative)
    if "?d=" in address:
        return f"{address.partition('?d=')[0]}?d={quote(path)}"
    if "://" in address:
        url = urlsplit(address)
        return f"{url.scheme}://{url.netloc}{quote(path) if 'http' in url.scheme else path}"
    return path


def unused_id(prefix: str, taken: Iterable[object]) -> str:
    used = set(map(str, taken))
    return next(id for number in count(1) if (id := f"{prefix}-{number}") not in used)


def points_of(pairs: Iterable[Sequence[object]], scale: float = 1) -> list[Point]:
    return [(number(x) / scale, number(y) / scale) for x, y in pairs]


def remove(nodes: list[Any], node: Any) -> None:
    """Remove this very node, and not another that equals it."""
    nodes[:] = [other for other in nodes if other is not node]

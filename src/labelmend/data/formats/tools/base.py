"""What is asked of each tool's format. Reading and editing work on the same parsed tree."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self
from urllib.parse import parse_qs, unquote, urlsplit
from xml.etree.ElementTree import ParseError

from labelmend.core.dataset import Sample, Xyxy
from labelmend.data.formats.source import MalformedError, Point, Shape, Source, number, parse_json

UNEXPECTED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, ParseError)
"""What a tree raises that is not laid out as its tool lays it out."""
Record = dict[str, Any]


def cause(error: Exception) -> str:
    if isinstance(error, MalformedError):
        return str(error)
    return (
        f"it lacks {error}"
        if isinstance(error, KeyError)
        else f"not as the tool writes it: {error}"
    )


class Entry(ABC):
    """One image's labels."""

    in_pixels: ClassVar[bool]

    @abstractmethod
    def names(self) -> list[str]:
        """What the image's file may be called, likeliest first."""

    @abstractmethod
    def size(self) -> tuple[float, float] | None: ...

    @abstractmethod
    def nodes(self) -> list[Any]:
        """Its shapes, unparsed."""

    @abstractmethod
    def parse(self, node: Any) -> Shape | None:
        """None for what labelmend leaves alone, such as a skeleton."""

    @abstractmethod
    def cells(self) -> dict[str, list[str]]:
        """Labels of the whole image."""

    @abstractmethod
    def add(self, name: str, sample: Sample) -> Any:
        """A new box, which has yet to be given its place."""

    @abstractmethod
    def rename(self, node: Any, name: str) -> None: ...

    @abstractmethod
    def move(self, node: Any, xyxy: Xyxy, sample: Sample) -> None: ...

    @abstractmethod
    def delete(self, node: Any) -> None: ...

    @abstractmethod
    def choose(self, column: str, names: list[str]) -> None: ...

    def annotations(self) -> list[Any]:
        """People's, where a tool keeps several. The one that counts is last."""
        return [self]

    def labelled(self) -> bool:
        return bool(self.annotations())

    def begin(self) -> None:  # noqa: B027
        """Make it labelled."""

    def subset(self) -> str:
        return ""


class Document(ABC):
    """One label file."""

    suffix: ClassVar = ".json"
    marks: ClassVar[tuple[bytes, ...]]
    """Only files that hold one of these are parsed."""
    per_image: ClassVar = False

    def __init__(self, file: str, root: Any) -> None:
        self.file, self.root = file, root

    @classmethod
    def opened(cls, source: Source, file: str) -> Self | None:
        content = source.read(file)
        if not any(mark in content.replace(b"\0", b"") for mark in cls.marks):
            return None
        return cls(file, cls.load(content))

    @staticmethod
    def load(content: bytes) -> Any:
        return parse_json(content)

    def content(self) -> bytes:
        return json.dumps(self.root, indent=2).encode()

    @abstractmethod
    def entries(self) -> list[Entry]: ...

    @abstractmethod
    def append(self, named: str, sample: Sample) -> Entry:
        """An entry for an image that has none."""


def path_of(address: str) -> str:
    """The file's path in a URL, as labelling tools serve and link to images."""
    if "://" not in address and "?d=" not in address:
        return address
    url = urlsplit(address)
    return parse_qs(url.query).get("d", [unquote(url.path)])[0]


def points_of(pairs: Iterable[Sequence[object]], scale: float = 1) -> list[Point]:
    return [(number(x) / scale, number(y) / scale) for x, y in pairs]


def turned(xyxy: Sequence[float], degrees: float, about: Point) -> list[Point]:
    """The corners of a box after a clockwise turn."""
    (x1, y1, x2, y2), turn = xyxy, complex(math.cos(a := math.radians(degrees)), math.sin(a))
    corners = (complex(x, y) - complex(*about) for x, y in ((x1, y1), (x2, y1), (x2, y2), (x1, y2)))
    return [
        ((corner * turn).real + about[0], (corner * turn).imag + about[1]) for corner in corners
    ]


def ellipse(x: float, y: float, across: float, down: float, degrees: float = 0) -> list[Point]:
    turn = complex(math.cos(math.radians(degrees)), math.sin(math.radians(degrees)))
    angles = (math.tau * step / 32 for step in range(32))
    rim = (complex(across * math.cos(a), down * math.sin(a)) * turn for a in angles)
    return [(x + point.real, y + point.imag) for point in rim]


def remove(nodes: list[Any], node: Any) -> None:
    """This one, and not one that equals it."""
    nodes[:] = [other for other in nodes if other is not node]

"""The files that list many images, whose records can pass from one such file to another."""

import copy
import posixpath
from abc import ABC, abstractmethod
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple, Self

from labelmend.core.dataset import Split
from labelmend.data.formats.coco.reader import Record, id_of
from labelmend.data.formats.folders.references import renamed
from labelmend.data.formats.json_sheet import JsonRow
from labelmend.data.formats.sheet import Row, Sheet
from labelmend.data.formats.split_names import split_mentioned
from labelmend.data.formats.tools.base import Document, Entry
from labelmend.data.formats.tools.cvat import Cvat, CvatImage
from labelmend.data.formats.tools.kili import Asset
from labelmend.data.formats.tools.label_studio import Task
from labelmend.data.formats.writer import JsonLayout, RefusedError
from labelmend.data.splitting.naming import with_word


class Move(NamedTuple):
    """An image's path and its split, before and after."""

    old_path: str
    new_path: str
    old_split: Split
    new_split: Split

    @property
    def changes_anything(self) -> bool:
        return self.old_path != self.new_path or self.old_split != self.new_split

    def respell(self, written: str) -> str:
        """Return the new path in the way that `written` spells the old one."""
        with suppress(RefusedError):  # It is an address or an id, which does not change.
            return renamed(written, self.old_path, self.new_path, "")
        return written


class Listing(ABC):
    """A file with a record for each of its images.

    Attributes:
        records: The images that it listed when it was read, each with its record.
    """

    states_splits = False
    """Whether each record names its split, so that it need not leave the file."""

    def __init__(self, file: str, records: list[tuple[str, Any]]) -> None:
        self.file, self.records = file, records

    @abstractmethod
    def follow(self, record: Any, move: Move) -> None:
        """Give a record its image's new path, and its new split if it states one."""

    @abstractmethod
    def add(self, record: Any, origin: Self) -> None:
        """Add a record of another file."""

    @abstractmethod
    def remove(self, records: list[Any]) -> None:
        """Remove these very records."""

    @abstractmethod
    def emptied(self, file: str) -> Self:
        """Return a new file with the same header or classes, and no record."""

    @abstractmethod
    def content(self) -> bytes:
        """Return the file as it is now."""


def _without(items: list[Any], removed: list[Any]) -> list[Any]:
    identities = set(map(id, removed))
    return [item for item in items if id(item) not in identities]


class TextList(Listing):
    """A text file with a path on each line. A record is a list that holds one line's text."""

    def __init__(self, file: str, lines: list[tuple[str, str]]) -> None:
        """Take the lines, each after its image, or after "" if it names no single one."""
        self.lines = [[text] for _, text in lines]
        pairs = zip(lines, self.lines, strict=True)
        super().__init__(file, [(image, line) for (image, _), line in pairs if image])

    def follow(self, record: list[str], move: Move) -> None:
        [text] = record
        if (new := move.respell(text)) == text:  # A label may follow the path.
            new = text.replace(path := text.split()[0], move.respell(path), 1)
        record[0] = new

    def add(self, record: list[str], origin: Self) -> None:
        self.lines.append([*record])

    def remove(self, records: list[list[str]]) -> None:
        self.lines = _without(self.lines, records)

    def emptied(self, file: str) -> Self:
        return type(self)(file, [])

    def content(self) -> bytes:
        return "".join(f"{text}\n" for [text] in self.lines).encode()


class Table(Listing):
    """A CSV or JSON Lines file. A record is a row.

    Attributes:
        split_cells: What its split columns hold for each split, by column.
        follows_images: Whether it moves into a folder with its images, whose names then stay right.
    """

    def __init__(self, sheet: Sheet, records: list[tuple[str, Row]]) -> None:
        super().__init__(sheet.file, records)
        self.sheet = sheet
        self.split_cells: dict[Split, dict[str, str]] = {}
        self.follows_images = False
        self._free_lines = count(1 + max((row.line for row in sheet.rows), default=0))
        self._new_lines: dict[tuple[str, int], int] = {}

    @property
    def has_csv_header(self) -> bool:
        return self.sheet.has_header and bool(self.sheet.delimiter)

    def state_splits(self, cells: dict[Split, dict[str, str]]) -> None:
        """From now on, write these cells into the row of each image that changes its split."""
        self.split_cells, self.states_splits = cells, True

    def add_column(self, heading: str, cell: str) -> None:
        """Add a last column, which holds the same in every image's row."""
        sheet, header = self.sheet, self.sheet.preamble.rstrip("\r\n")
        added = sheet.delimiter + heading if sheet.has_header else ""
        preamble = header + added + sheet.preamble[len(header) :]
        self.sheet = replace(sheet, preamble=preamble, headings=[*sheet.headings, heading])
        for _, row in self.records:
            self.sheet.put(row, self.sheet.keys[-1], cell)

    def follow(self, record: Row, move: Move) -> None:
        sheet = self.sheet
        name = sheet.cell(record, sheet.image_key)
        cells = {sheet.image_key: name if self.follows_images else move.respell(name)}
        if move.old_split != move.new_split:
            cells |= self.split_cells.get(move.new_split, {})
        for column, cell in cells.items():
            if cell != sheet.cell(record, column):
                sheet.put(record, column, cell)

    def add(self, record: Row, origin: Self) -> None:
        if isinstance(record, JsonRow):  # The rows of one line share its number.
            line = self._new_lines.setdefault((origin.file, record.line), next(self._free_lines))
            self.sheet.rows.append(replace(record, line=line))
            return
        source = origin.sheet
        row = self.sheet.append(source.cell(record, source.image_key))
        for column, heading in zip(source.keys, source.headings, strict=True):
            if column != source.image_key and (cell := source.cell(record, column)):
                if column not in self.sheet.keys:
                    self.add_column(heading, "")
                self.sheet.put(row, column, cell)

    def remove(self, records: list[Row]) -> None:
        self.sheet.rows = _without(self.sheet.rows, records)

    def emptied(self, file: str) -> Self:
        return type(self)(replace(self.sheet, file=file, rows=[]), [])

    def content(self) -> bytes:
        return self.sheet.content()


class CocoFile(Listing):
    """A COCO file. A record is an entry of `images`, and its annotations go with it."""

    def __init__(
        self, file: str, records: list[tuple[str, Record]], root: Record, layout: JsonLayout
    ) -> None:
        super().__init__(file, records)
        self.root, self.layout = root, layout
        self.annotations = defaultdict(list)
        for annotation in self._table("annotations"):
            self.annotations[id_of(annotation, "image_id")].append(annotation)
        self._ids = {
            name: _Ids(self._table(name)) for name in ("images", "annotations", "categories")
        }

    def _table(self, name: str) -> list[Record]:
        return [record for record in self.root.get(name) or [] if isinstance(record, dict)]

    @cached_property
    def _categories(self) -> dict[str, Record]:
        return {id_of(category, "id"): category for category in self._table("categories")}

    def follow(self, record: Record, move: Move) -> None:
        record["file_name"] = move.respell(str(record["file_name"]))

    def add(self, record: Record, origin: Self) -> None:
        image = self._append("images", record)
        for annotation in origin.annotations[id_of(record, "id")]:
            added = self._append("annotations", annotation | {"image_id": image["id"]})
            if category := origin._categories.get(id_of(annotation, "category_id")):
                added["category_id"] = self._category_like(category)["id"]

    def _category_like(self, category: Record) -> Record:
        """Return this file's category of the same name, whose id may be another."""
        namesakes = (c for c in self._table("categories") if c.get("name") == category.get("name"))
        same = max(namesakes, key=lambda other: other == category, default=None)
        return same or self._append("categories", category)

    def _append(self, table: str, record: Record) -> Record:
        """Add a copy of a record to a table. It keeps its id unless that is taken."""
        self.root[table] = self.root.get(table) or []
        self.root[table].append(added := self._ids[table].with_free_id(record))
        return added

    def remove(self, records: list[Record]) -> None:
        annotations = [a for record in records for a in self.annotations[id_of(record, "id")]]
        self.root["images"] = _without(self.root["images"], records)
        self.root["annotations"] = _without(self.root["annotations"] or [], annotations)

    def emptied(self, file: str) -> Self:
        return type(self)(
            file, [], copy.deepcopy(self.root | {"images": [], "annotations": []}), self.layout
        )

    def content(self) -> bytes:
        return self.layout.dump(self.root)


class _Ids:
    """The ids that are taken in one table of a COCO file."""

    def __init__(self, records: list[Record]) -> None:
        self._taken = {id_of(record, "id") for record in records}
        self._free = (number for number in count(1) if str(number) not in self._taken)

    def with_free_id(self, record: Record) -> Record:
        """Return a copy of the record with its own id if that is free, and take the id."""
        record = dict(record)
        if "id" in record and id_of(record, "id") in self._taken:
            record["id"] = next(self._free)
        self._taken.add(id_of(record, "id"))
        return record


class ToolFile(Listing):
    """An export of CVAT, Label Studio or Kili. A record is an entry."""

    def __init__(self, document: Document, records: list[tuple[str, Entry]]) -> None:
        super().__init__(document.file, records)
        self.document = document

    def follow(self, record: Entry, move: Move) -> None:
        match record:
            case CvatImage(image=image):
                image.set("name", move.respell(image.attrib["name"]))
                if move.old_split != move.new_split and split_mentioned(record.subset()):
                    folders = posixpath.dirname(move.new_path).split("/")
                    named = (name for name in folders if split_mentioned(name) == move.new_split)
                    default = with_word(record.subset(), move.old_split, move.new_split)
                    image.set("subset", next(named, default))
            case Task(task=task) if key := record.image_key():
                task["data"][key] = move.respell(task["data"][key])
            case Asset(asset=asset):
                asset["externalId"] = move.respell(str(asset["externalId"]))

    def add(self, record: Entry, origin: Self) -> None:
        # CVAT gives the entry a new number, and the other file may still need the old one.
        self.document.insert(copy.deepcopy(record) if isinstance(record, CvatImage) else record)

    def remove(self, records: list[Entry]) -> None:
        self.document.root[:] = _without(list(self.document.root), [*map(_node_of, records)])

    def emptied(self, file: str) -> Self:
        old = self.document
        root: Any = []
        if isinstance(old, Cvat):
            root = copy.copy(old.root)
            root[:] = [child for child in old.root if child.tag != "image"]
        return type(self)(type(old)(file, root, old.layout), [])

    def content(self) -> bytes:
        return self.document.content()


def _node_of(entry: Entry) -> object:
    """Return the child of its document's root that an entry stands for."""
    match entry:
        case CvatImage(image=node) | Task(task=node) | Asset(asset=node):
            return node
    raise TypeError(f"a {type(entry).__name__} has a file of its own")

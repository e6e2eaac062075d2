"""Present a JSON Lines file as a table, as in the `metadata.jsonl` of Hugging Face's image folders.

A line that lists objects becomes a row for each of them, so that it reads like a CSV file of boxes.
"""

import io
import json
import math
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from labelmend.data.formats.image_column import image_column
from labelmend.data.formats.parsing import parse_json
from labelmend.data.formats.sheet import Row, Sheet, column_key
from labelmend.data.formats.source import Source

Record = dict[str, Any]
BOX_FIELD = re.compile(r"(b|bnd|bounding_?)?box(es)?", re.IGNORECASE)
"""The name of a field that holds the four numbers of a box, or a list of such boxes."""


@dataclass
class JsonRow(Row):
    """A line, or one of the objects that a line lists."""

    values: Record = field(default_factory=dict)
    """The JSON value under each heading that the row has."""
    position: int = 0

    @property
    def where(self) -> str:
        return f"line {self.line}, object {self.position}" if self.position else f"line {self.line}"


@dataclass(frozen=True)
class ObjectList:
    """Where each line of a file lists its objects."""

    holder: str
    """The key under which they lie. It is empty if the lists lie in the line itself."""
    fields: tuple[str, ...]
    box_field: str
    is_parallel: bool
    """Whether there is a list for each field, and not one list of records."""

    def rows_of(self, record: Record) -> list[Record]:
        """Return the values of each object, with those of its image. No objects make one row."""
        listed: Any = (record.get(self.holder) if self.holder else record) or {}
        if listed and type(listed) is not (dict if self.is_parallel else list):
            raise ValueError(f"{self.holder} has another form than in other lines")
        if self.is_parallel:
            lists = {name: listed[name] for name in self.fields if name in listed}
            if len({len(values) for values in lists.values()}) > 1:
                raise ValueError(f"the lists {' and '.join(lists)} differ in length")
            listed = [
                dict(zip(lists, one, strict=True)) for one in zip(*lists.values(), strict=True)
            ]
        of_image = {self._heading(k): v for k, v in record.items() if not self._is_objects(k)}
        return [of_image | one for one in listed or [{}]]

    def record_of(self, rows: list[Record], given: Record) -> Record:
        """Return the line that `rows_of` would turn into these rows, with the keys of `given`."""
        keys = {self._heading(key): key for key in given if not self._is_objects(key)}
        record = given | {keys.get(k, k): v for k, v in rows[0].items() if k not in self.fields}
        boxed = [row for row in rows if row.get(self.box_field) is not None]
        if not self.is_parallel:
            objects = [{k: v for k, v in row.items() if k in self.fields} for row in boxed]
            return record | {self.holder: objects}
        lists = {name: [row.get(name) for row in boxed] for name in self.fields}
        if not self.holder:
            return record | lists
        return record | {self.holder: (given.get(self.holder) or {}) | lists}

    def _is_objects(self, key: str) -> bool:
        return key == self.holder if self.holder else key in self.fields

    def _heading(self, key: str) -> str:
        return f"{key} of the image" if key in self.fields else key


@dataclass
class JsonSheet(Sheet):
    """A cell holds a string as it is, and any other value as JSON."""

    objects: ObjectList | None = None
    examples: Record = field(default_factory=dict)
    """A value of each column, whose type new values get."""

    def padded_name(self, row: Row) -> str:
        return row.cells[self.keys.index(self.image_key)]

    def put(self, row: Row, column: str, value: str) -> None:
        assert isinstance(row, JsonRow)
        heading = self.headings[index := self.keys.index(column)]
        row.cells += [""] * (len(self.keys) - len(row.cells))
        row.cells[index] = row.values[heading] = value
        if not isinstance(self.examples.get(heading, ""), str):
            with suppress(ValueError):
                row.values[heading] = json.loads(value or "null")

    def append(self, name: str) -> Row:
        """Add a row. If it is a further object of an image, it joins that image's line."""
        first = self._first_rows.get(name) if self.objects else None
        self.rows.append(
            row := JsonRow(first.line, [], first.text) if first else JsonRow(0, [], "")
        )
        self.put(row, self.image_key, name)
        return row

    def content(self) -> bytes:
        rows_by_line = defaultdict[object, list[JsonRow]](list)
        for row in sorted(self.rows, key=lambda row: row.line or math.inf):
            assert isinstance(row, JsonRow)
            new_line = self.padded_name(row) if self.objects else id(row)
            rows_by_line[row.line or new_line].append(row)
        ending = "\r\n" if self.rows and self.rows[0].text.endswith("\r\n") else "\n"
        return "".join(self._line(rows) + ending for rows in rows_by_line.values()).encode()

    @cached_property
    def _first_rows(self) -> dict[str, Row]:
        return {self.padded_name(row): row for row in reversed(self.rows)}

    def _line(self, rows: list[JsonRow]) -> str:
        """Return the line of some rows. It is as it was unless they have changed."""
        text, values = rows[0].text.rstrip("\r\n"), [row.values for row in rows]
        if not rows[0].values:  # It could not be read.
            return text
        given = json.loads(text or "{}")
        if values == (self.objects.rows_of(given) if self.objects else [given]):
            return text
        record = self.objects.record_of(values, given) if self.objects else values[0]
        return json.dumps(record, ensure_ascii=text.isascii())


def open_json_lines(source: Source, file: str) -> Sheet | None:
    """Parse a file, or return None if it has no field that names images.

    Raises:
        MalformedError: The file is not UTF-8.
    """
    lines, faults = [], []
    for number, text in enumerate(io.StringIO(source.text(file), newline=""), 1):
        if text.strip():
            lines.append(line := JsonRow(number, [], text))
            try:
                line.values = _parse_line(text)
            except (ValueError, RecursionError) as error:
                faults.append((line.where, f"not JSON: {getattr(error, 'msg', error)}"))
    objects, rows = _find_objects([line.values for line in lines]), []
    for line in lines:
        try:
            rows += _object_rows(line, objects) if objects and line.values else [line]
        except (ValueError, TypeError) as error:
            faults.append((line.where, f"its objects cannot be read: {error}"))
            rows.append(replace(line, values={}))
    headings = list(dict.fromkeys(heading for row in rows for heading in row.values))
    for row in rows:
        row.cells = [_as_cell(row.values.get(heading)) for heading in headings]
    if (index := image_column(source, file, headings, [row.cells for row in rows])) is None:
        return None
    examples = {k: v for row in rows for k, v in row.values.items() if v is not None}
    image_key = column_key(headings[index])
    return JsonSheet(file, "", "", headings, [*rows], image_key, True, faults, objects, examples)


def _parse_line(text: str) -> Record:
    if not isinstance(record := parse_json(text.encode()), dict):
        raise ValueError("a line must hold one object")
    return record


def _object_rows(line: JsonRow, objects: ObjectList) -> list[JsonRow]:
    numbered = enumerate(objects.rows_of(line.values), 1)
    return [replace(line, values=values, position=position) for position, values in numbered]


def _as_cell(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _find_objects(records: list[Record]) -> ObjectList | None:
    """Return where the lines list their objects, going by the first line that has any."""
    for record in records:
        for holder, value in (*record.items(), ("", record)):
            if box_field := _box_field(value, list):
                holders = (other.get(holder) if holder else other for other in records)
                boxed: list[Any] = [h for h in holders if _box_field(h, list) == box_field]
                fields = (name for name in value if _runs_beside(name, box_field, boxed))
                return ObjectList(holder, tuple(fields), box_field, is_parallel=True)
            if isinstance(value, list) and value and (box_field := _box_field(value[0], object)):
                lists = (other[holder] for other in records if isinstance(other.get(holder), list))
                names = {k: 0 for some in lists for one in some if type(one) is dict for k in one}
                return ObjectList(holder, tuple(names), box_field, is_parallel=False)
    return None


def _box_field(value: object, item_type: type) -> str:
    """Return the name of a record's field of boxes, if its first item is of this type."""
    for name, items in value.items() if isinstance(value, dict) else ():
        is_filled = isinstance(items, list) and items
        if BOX_FIELD.fullmatch(name) and is_filled and isinstance(items[0], item_type):
            return str(name)
    return ""


def _runs_beside(name: str, box_field: str, holders: list[Record]) -> bool:
    """Return whether a field is a list with an item for each box, in most lines."""
    lists = [holder for holder in holders if isinstance(holder.get(name), list)]
    return 2 * sum(len(one[name]) == len(one[box_field]) for one in lists) >= len(holders)

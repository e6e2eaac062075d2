"""Read tables that have a row for each box."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby

from labelmend.core.settings import Settings
from labelmend.data.formats.image_rows import ImageRow
from labelmend.data.formats.labels import Annotation, Labels, RawBox
from labelmend.data.formats.parsing import MalformedError, declared_size
from labelmend.data.formats.sheet import Row, Sheet
from labelmend.data.formats.source import Source
from labelmend.data.formats.table import columns
from labelmend.data.formats.table.box_columns import (
    BoxColumns,
    Convention,
    Values,
    find_box_columns,
    infer_convention,
)

ONLY_CLASS = "object"
"""The class of all boxes in a table that has no column of classes."""
CLASS_NAME = re.compile(r"(object_?)?(name|type)|object|cls")
"""In a table of boxes, these name a class too."""
CROWD = re.compile(r"is_?(crowd|group_?of)|difficult|ignore")
ROTATION = re.compile(r"(.*_)?(angle|rotation|theta)|x_?3")
IMAGE_SIDES = (re.compile(r"((image|img)_?)?(width|w)"), re.compile(r"((image|img)_?)?(height|h)"))


@dataclass
class BoxTable:
    """One file of boxes, and what its columns mean."""

    sheet: Sheet
    rows: dict[str, list[Row]]
    """The rows of each image."""
    box: BoxColumns
    convention: Convention
    class_key: str
    """It is empty if the table has no column of classes."""

    def __post_init__(self) -> None:
        others = [key for key in self.sheet.keys if key not in self.box.keys]
        self.size_keys = [next(filter(side.fullmatch, others), "") for side in IMAGE_SIDES]
        """The columns of the image's width and height, or empty strings."""
        self._crowd_keys = list(filter(CROWD.fullmatch, others))
        self._rotation_keys = list(filter(ROTATION.fullmatch, others))
        self._shape_keys = [key for key in others if columns.shapes_in(key, self.sheet.column(key))]

    def annotation(self, image: str) -> Annotation:
        """Return an image's boxes. A row whose box is empty says that the image has none."""
        sheet, rows = self.sheet, self.rows.get(image, [])
        annotation = Annotation(sheet.file, self.convention.in_pixels)
        if rows and all(self.size_keys):
            width, height = (sheet.cell(rows[0], key) for key in self.size_keys)
            annotation.declared_size = declared_size(width, height)
        for row in rows:
            try:
                if values := self.box.values(sheet, row):
                    annotation.boxes.append(self._box(row, values))
            except MalformedError as error:
                annotation.faults.append(("malformed_label", row.where, str(error)))
        return annotation

    def class_of(self, row: Row) -> str:
        if not self.class_key:
            return ONLY_CLASS
        return columns.unescaped(self.sheet.cell(row, self.class_key))

    def _box(self, row: Row, values: Values) -> RawBox:
        def is_filled(keys: list[str]) -> bool:
            blank = ("", "[]", *columns.NO, *map(str.lower, columns.MISSING))
            return any(self.sheet.cell(row, key).lower() not in blank for key in keys)

        if "".join(row.cells[len(self.sheet.keys) :]).strip():
            raise MalformedError(f"{len(row.cells)} cells under {len(self.sheet.keys)} headings")
        if (name := self.class_of(row)) in ("", *columns.MISSING):
            raise MalformedError("the box has no class")
        if is_filled(self._rotation_keys):
            raise MalformedError("rotated boxes are not read from tables; export DOTA or YOLO")
        is_crowd = any(self.sheet.cell(row, k).lower() in columns.YES for k in self._crowd_keys)
        corners = self.convention.corners(values)
        return RawBox(name, corners, row.where, is_crowd, plain=not is_filled(self._shape_keys))


def holds_shapes(sheet: Sheet, settings: Settings) -> bool:
    """Return whether a table's rows are about objects, in a form that can be read or not."""
    box = find_box_columns(sheet.keys, any_prefix=settings.task == "boxes")
    return bool(box and len(box.keys) > 1) or bool(unread_shapes(sheet))


def unread_shapes(sheet: Sheet) -> str:
    """Return what is to be said of a table's shapes if it gives no boxes, or "" if it has none."""
    for key, heading in zip(sheet.keys, sheet.headings, strict=True):
        if columns.CORNER.fullmatch(key) and not find_box_columns(sheet.keys):
            return f"{heading} is part of a box whose other columns are missing"
        if shapes := columns.shapes_in(key, sheet.column(key)):
            return f"{heading} holds {shapes}, which are not read from tables"
    return ""


def box_tables(
    source: Source, rows: list[ImageRow], settings: Settings, labels: Labels
) -> list[BoxTable]:
    """Return the tables that hold boxes. Those with the same columns share one convention."""
    found, boxes = [], defaultdict[BoxColumns, dict[str, list[Values]]](dict)
    for sheet, by_image in _by_sheet(rows):
        if not (box := find_box_columns(sheet.keys, any_prefix=settings.task == "boxes")):
            continue
        for image, image_rows in by_image.items():
            for row in image_rows:
                with suppress(MalformedError):
                    if values := box.values(sheet, row):
                        boxes[box].setdefault(image, []).append(values)
        try:
            found.append((sheet, by_image, box, _class_column(sheet, box, settings)))
        except MalformedError as error:
            labels.report("malformed_label", sheet.file, str(error))
    conventions = {box: infer_convention(source, boxes[box], box.forms) for box in boxes}
    return [
        BoxTable(sheet, by_image, box, conventions[box], class_key)
        for sheet, by_image, box, class_key in found
        if box in conventions
    ]


def _by_sheet(rows: list[ImageRow]) -> Iterator[tuple[Sheet, dict[str, list[Row]]]]:
    for _, of_sheet in groupby(rows, key=lambda image_row: image_row[0].file):
        by_image, listed = defaultdict(list), list(of_sheet)
        for _, row, image in listed:
            by_image[image].append(row)
        yield listed[0][0], dict(by_image)


def _class_column(sheet: Sheet, box: BoxColumns, settings: Settings) -> str:
    """Return the column of the boxes' classes, or raise MalformedError if that is a guess."""
    keys = [key for key in sheet.keys if key not in (sheet.image_key, *box.keys)]
    values = {key: sheet.column(key) for key in keys}
    named = columns.named_label_columns(values, settings) or [*filter(CLASS_NAME.fullmatch, keys)]
    if named:
        return next((key for key in named if not all(map(str.isdecimal, values[key]))), named[0])
    candidates = [
        key
        for key in columns.candidate_columns(values, settings)
        if any(re.search(r"[^\W\d]", cell) for cell in values[key])
    ]
    if len(candidates) > 1:
        raise MalformedError(
            f"the boxes' classes could be in any of {', '.join(candidates)}; call that column label"
        )
    return candidates[0] if candidates else ""


def read_boxes(tables: list[BoxTable], labels: Labels) -> None:
    """Add the boxes of the tables to `labels`, with a note on how each table was read."""
    labels.task = "boxes"
    for table in tables:
        for image in table.rows:
            labels.attach(image, table.annotation(image))
        headings = dict(zip(table.sheet.keys, table.sheet.headings, strict=True))
        of_box = ", ".join(headings[key] for key in table.box.keys)
        note = f"Boxes are read from {of_box} as {table.convention}."
        if table.class_key:
            note += f" Their classes are in {headings[table.class_key]}."
        if note not in labels.notes:
            labels.notes.append(note)

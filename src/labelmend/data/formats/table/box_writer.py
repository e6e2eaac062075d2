"""Edit tables of boxes. Rows and cells that no change names stay as they are."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

from labelmend.core.dataset import Dataset, Finding, Sample, Xyxy
from labelmend.core.settings import Settings
from labelmend.data.box_edits import added_box, deletes_box, moved_box, renames_box
from labelmend.data.formats.image_rows import CSV, JSON_LINES, image_rows
from labelmend.data.formats.json_sheet import JsonSheet
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.sheet import Row, column_key
from labelmend.data.formats.source import Source
from labelmend.data.formats.table import columns
from labelmend.data.formats.table.boxes import CLASS_NAME, ONLY_CLASS, BoxTable, box_tables
from labelmend.data.formats.table.writer import name_like
from labelmend.data.formats.writer import (
    NOT_A_PLAIN_BOX,
    RefusedError,
    Writer,
    changes_for_copy,
    require_plain_boxes,
)

Cells = dict[str, str]
BOX_ID = re.compile(r"((annotation|ann|box|bbox|object)_?)?id|index|unnamed.*|")
WHOLE_NUMBER = re.compile(r"\d{1,18}")
CONFIDENCE = re.compile(r"conf(idence)?|score")
FLAG_VALUES = {"-1", *columns.YES, *columns.NO}


class BoxTableWriter(Writer):
    """Edits every table that lists an image. One that none lists joins its neighbour's."""

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        super().__init__(source, dataset, settings)
        rows = image_rows(source, Labels(), CSV if dataset.format == "csv" else JSON_LINES)
        self._editors = [_Editor(t) for t in box_tables(source, rows, settings, Labels())]
        self._changed: dict[str, _Editor] = {}

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        example = sample if sample.label_file else self.neighbour_in_split(sample)
        editors = [editor for editor in self._editors if example.image in editor.table.rows]
        audited = editors[0].table.annotation(sample.image).boxes
        edits: list[Callable[[], object]] = []
        for editor in editors:
            table = editor.table
            like = table.rows[example.image][0]
            name = table.sheet.padded_name(like).rstrip()
            if example is not sample:
                name = name_like(self.source, sample.image, table.sheet, like)
            located = changes_for_copy(changes, audited, table.annotation(sample.image).boxes)
            edits += editor.plan(sample, located, name, like)
        for edit in edits:
            edit()
        self._changed |= {editor.table.sheet.file: editor for editor in editors}
        return editors[0].table.sheet.file

    def files(self) -> dict[str, bytes]:
        return {file: editor.content() for file, editor in self._changed.items()}


class _Editor:
    """Knows what the rows of one table hold, before any change, and so what a new row must hold."""

    def __init__(self, table: BoxTable) -> None:
        self.table, self.sheet = table, table.sheet
        self._removed: set[int] = set()
        rows = [row for listed in table.rows.values() for row in listed]
        boxed = [row for row in rows if table.box.cells(self.sheet, row)]
        self._seen = {k: {self.sheet.cell(row, k) for row in boxed} for k in self.sheet.keys}
        numbers = (cell for row in boxed for cell in table.box.cells(self.sheet, row))
        self._is_whole = not any("." in cell for cell in numbers)
        self._has_decimal_comma = any("," in cell for k in table.box.keys for cell in self._seen[k])
        self._example = self.sheet.cell(boxed[0], table.box.keys[0]) if boxed else "["
        self._split_keys = columns.split_columns({k: [*cells] for k, cells in self._seen.items()})
        self._unset_flags = {
            key: next((cell for cell in sorted(cells) if cell.lower() in columns.NO), "")
            for key, cells in self._seen.items()
            if {cell.lower() for cell in cells} <= FLAG_VALUES
        }
        self._class_cells = self._cells_by_class(boxed)
        self._of_image = {key for key in self.sheet.keys if self._is_about_image(key)}
        self._ids = {
            key: count(1 + max(map(int, cells)))
            for key, cells in self._seen.items()
            if BOX_ID.fullmatch(key) and cells and all(map(WHOLE_NUMBER.fullmatch, cells))
        }
        class_keys = next(iter(self._class_cells.values()), {})
        blank = next((row for row in rows if not table.box.cells(self.sheet, row)), None)
        self._no_box = {
            key: self.sheet.cell(blank, key) if blank else ""
            for key in (*table.box.keys, *class_keys)
        }
        """The cells of a row that says that its image has no objects."""
        boxes = [box for image in table.rows for box in table.annotation(image).boxes]
        self._plain, self._total = sum(box.plain for box in boxes), len(boxes)

    def plan(
        self, sample: Sample, changes: list[Finding], name: str, like: Row
    ) -> Iterator[Callable[[], object]]:
        """Yield the edits for an image's changes, or raise RefusedError.

        Args:
            sample: The image.
            changes: Its changes, with their places in this table.
            name: What a new row is to call the image.
            like: A row of the image, or of its neighbour if it has none.
        """
        rows = {row.where: row for row in self.table.rows.get(sample.image, [])}
        boxes = {box.where: box for box in self.table.annotation(sample.image).boxes}
        spare = [row for where, row in rows.items() if where not in boxes]
        added = [(change, xyxy) for change in changes if (xyxy := added_box(change))]
        for change in changes:
            if deletes_box(change):
                spare.append(rows[change.where])
            if xyxy := moved_box(change):
                if not boxes[change.where].plain:
                    raise RefusedError(NOT_A_PLAIN_BOX)
                yield partial(self._put, rows[change.where], self._box_cells(xyxy, sample))
            if renames_box(change):
                yield partial(self._put, rows[change.where], self._of_class(change.proposed_label))
        for change, xyxy in added:
            require_plain_boxes(change.proposed_label, self._plain, self._total)
            cells = self._box_cells(xyxy, sample) | self._of_class(change.proposed_label)
            yield partial(self._add, name, self._whole_row(cells, sample, like, change))
        if not (added or rows):
            yield partial(self._add, name, self._whole_row(self._no_box, sample, like, None))
        elif not added and len(spare) == len(rows):  # With no row, the image would be unlabelled.
            yield partial(self._put, spare.pop(0), self._no_box)
        yield partial(self._removed.update, map(id, spare))

    def content(self) -> bytes:
        rows = [row for row in self.sheet.rows if id(row) not in self._removed]
        return replace(self.sheet, rows=rows).content()

    def _put(self, row: Row, cells: Cells) -> None:
        for key, cell in cells.items():
            self.sheet.put(row, key, cell)

    def _add(self, name: str, cells: Cells) -> None:
        ids = {key: str(next(ids)) for key, ids in self._ids.items() if key not in cells}
        self._put(self.sheet.append(name), cells | ids)

    def _box_cells(self, xyxy: Xyxy, sample: Sample) -> Cells:
        """Return the cells of a box, and of its area, written as the table's other boxes are."""
        keys, example = self.table.box.keys, self._example
        values = self.table.convention.values(xyxy, sample)
        x1, y1, x2, y2 = self.table.convention.corners(values)
        digits = 2 if self.table.convention.in_pixels else 6
        is_whole = self._is_whole and min(x2 - x1, y2 - y1) > 1
        numbers = [str(round(value, None if is_whole else digits)) for value in values]
        if len(keys) == 1:
            start, end = {"[": ("[", "]"), "(": ("(", ")")}.get(example[0], ("", ""))
            separator = re.findall(r"(?<=\d)[,;\s]+", f"{example}0, ")[0]
            numbers = [start + separator.join(numbers) + end]
        elif self._has_decimal_comma:
            numbers = [number.replace(".", ",") for number in numbers]
        cells = dict(zip(keys, numbers, strict=True))
        if "area" in self.sheet.keys:
            cells["area"] = str(round((x2 - x1) * (y2 - y1), None if is_whole else digits))
        return cells

    def _of_class(self, name: str) -> Cells:
        if name in self._class_cells:
            return self._class_cells[name]
        if not self.table.class_key or any(len(cells) > 1 for cells in self._class_cells.values()):
            raise RefusedError(f"no row of {self.sheet.file} shows how to state the class {name}")
        return {self.table.class_key: name}

    def _cells_by_class(self, boxed: list[Row]) -> dict[str, Cells]:
        """Return the cells that state each class. An id beside its name must change with it."""
        if not self.table.class_key:
            return {ONLY_CLASS: {}}
        patterns = (*columns.LABEL_NAMES, CLASS_NAME)
        by_class = defaultdict[str, Cells](dict)
        for key in self.sheet.keys:
            if key == self.table.class_key or any(p.fullmatch(key) for p in patterns):
                pairs = {(self.table.class_of(row), self.sheet.cell(row, key)) for row in boxed}
                if len(pairs) == len(dict(pairs)) or key == self.table.class_key:
                    for name, cell in sorted(pairs):
                        by_class[name][key] = cell
        return dict(by_class)

    def _is_about_image(self, key: str) -> bool:
        """Return whether a column holds one value for each image, and not one for each box."""
        if isinstance(self.sheet, JsonSheet) and self.sheet.objects:
            return key not in map(column_key, self.sheet.objects.fields)
        groups = [[self.sheet.cell(row, key) for row in rows] for rows in self.table.rows.values()]
        if any(len(set(cells)) > 1 for cells in groups):
            return False
        # Where images have one box each, or a flag is seldom set, that much is true by chance.
        is_of_box = key in self._unset_flags or BOX_ID.fullmatch(key) or CONFIDENCE.fullmatch(key)
        return not is_of_box or len({cells[0] for cells in groups if len(cells) > 1}) > 1

    def _whole_row(self, cells: Cells, sample: Sample, like: Row, change: Finding | None) -> Cells:
        """Return the cells of a new row, given those of its box and its class."""
        sizes = dict(zip(self.table.size_keys, (sample.width, sample.height), strict=True))
        cells = cells.copy()
        for key in self.sheet.keys:
            if key in cells or key == self.sheet.image_key:
                continue
            if key in sizes:
                cells[key] = str(sizes[key])
            elif key in self._split_keys or (key in self._of_image and sample.label_file):
                cells[key] = self.sheet.cell(like, key)
            elif key not in self._ids:
                cells[key] = self._unset_flags.get(key) or self._other_cell(key, change)
        return cells

    def _other_cell(self, key: str, change: Finding | None) -> str:
        """Return a cell that says nothing false about a new row, or raise RefusedError."""
        seen = self._seen[key]
        if len(seen) == 1:
            return next(iter(seen))
        if "" in seen or not (change or key in self._of_image):
            return ""
        if change and CONFIDENCE.fullmatch(key):
            return f"{change.certainty:.4f}"
        raise RefusedError(f"a new row would lack {key}, which every row has")

"""Change cells of a table. Every other cell stays as it is, byte for byte."""

import json
import posixpath
from collections import defaultdict
from functools import cached_property

from labelmend.core.dataset import Dataset, Finding, Head, Sample
from labelmend.core.settings import Settings
from labelmend.data.formats.image_rows import image_rows
from labelmend.data.formats.labels import LIST, NO_TAGS, Column, Labels
from labelmend.data.formats.sheet import Row, Sheet, column_key
from labelmend.data.formats.source import Source, suffix
from labelmend.data.formats.table.boxes import holds_shapes
from labelmend.data.formats.table.columns import MISSING, unescaped
from labelmend.data.formats.writer import RefusedError, Writer
from labelmend.data.images import EXTENSIONS
from labelmend.data.tags import edit_cell


class TableWriter(Writer):
    """Edits an image's label in every row that has it, and adds a row if there is none."""

    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        super().__init__(source, dataset, settings)
        self._heads = {head.name: head for head in dataset.heads}
        self._rows: dict[str, list[tuple[Sheet, Row]]] = defaultdict(list)
        rows = image_rows(source, Labels())
        # A column of the same name in a table of boxes holds the classes of objects.
        sheets = {sheet.file: sheet for sheet, *_ in rows}
        of_shapes = {file for file, sheet in sheets.items() if holds_shapes(sheet, settings)}
        of_shapes -= {sample.label_file for sample in dataset.samples}
        for sheet, row, image in rows:
            if sheet.file not in of_shapes:
                self._rows[image].append((sheet, row))
        self._changed: dict[str, Sheet] = {}

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        edits = defaultdict(list)
        for change in changes:
            head = self._heads[change.head]
            edits[column_key(head.column)].append((head, change.proposed_label))
        # Both of these may refuse, so they come before the first edit.
        cells = {column: self._new_cell(sample, column, edits[column]) for column in edits}
        examples = {column: self._example_row(sample, column) for column in edits}
        for column, (sheet, example) in examples.items():
            if not self._rows_with(sample.image, column):
                name = name_like(self.source, sample.image, sheet, example)
                self._rows[sample.image].append((sheet, sheet.append(name)))
            for table, row in self._rows_with(sample.image, column):
                table.put(row, column, cells[column])
                self._changed[table.file] = table
        return sheet.file

    def files(self) -> dict[str, bytes]:
        return {file: sheet.content() for file, sheet in self._changed.items()}

    def _rows_with(self, image: str, column: str) -> list[tuple[Sheet, Row]]:
        """Return the image's rows in the tables that have this column."""
        return [(sheet, row) for sheet, row in self._rows[image] if column in sheet.keys]

    def _example_row(self, sample: Sample, column: str) -> tuple[Sheet, Row]:
        """Return the image's row, or else a neighbour's in the table that should get the image."""
        rows = self._rows_with(sample.image, column)
        rows = rows or self._rows_with(self.neighbour_in_split(sample).image, column)
        if not rows:
            raise RefusedError(f"no table near it has the column {column}")
        return rows[0]

    def _new_cell(self, sample: Sample, column: str, edits: list[tuple[Head, str]]) -> str:
        separator = edits[0][0].separator
        cells = (sheet.cell(row, column) for sheet, row in self._rows_with(sample.image, column))
        cell = next((unescaped(cell) for cell in cells if cell and cell not in MISSING), "")
        if not (names := edit_cell(Column(column, separator).parse(cell), edits)):
            raise RefusedError("it would have no tag, and an empty cell means unlabelled")
        if separator == LIST and (example := self._list_examples[column]):
            return _list_like(example, [name for name in names if name != NO_TAGS])
        return separator.join(names)

    @cached_property
    def _list_examples(self) -> dict[str, str]:
        """A filled cell in brackets for each column, or "" if the column has none."""
        examples = defaultdict[str, str](str)
        for sheet, row in (pair for pairs in self._rows.values() for pair in pairs):
            for column in sheet.keys:
                if (cell := sheet.cell(row, column)).startswith("[") and cell != NO_TAGS:
                    examples[column] = cell
        return examples


def _list_like(example: str, names: list[str]) -> str:
    """Return a list in brackets, with the quotation marks that another such list has."""
    if example[1] == "'":
        return repr(names)
    return json.dumps(names, ensure_ascii=False) if '"' in example else f"[{LIST.join(names)}]"


def name_like(source: Source, image: str, sheet: Sheet, example: Row) -> str:
    """Name an image as the example row names its own, or by its path if that is ambiguous."""
    written = sheet.cell(example, sheet.image_key)
    name = "/".join(image.split("/")[-1 - written.count("/") :])
    if suffix(written) not in EXTENSIONS:
        name = posixpath.splitext(name)[0]
    if source.images_named(name, sheet.file) == [image]:
        return name
    return image.removeprefix(posixpath.join(posixpath.dirname(sheet.file), ""))

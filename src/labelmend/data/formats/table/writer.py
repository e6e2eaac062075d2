"""Changed cells of a CSV file. Every other cell stays as it is, byte for byte."""

import posixpath
from collections import defaultdict

from labelmend.core.dataset import Dataset, Finding, Head, Sample
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Column, Labels
from labelmend.data.formats.source import Source
from labelmend.data.formats.table.columns import MISSING, unescaped
from labelmend.data.formats.table.reader import entries
from labelmend.data.formats.table.sheet import Row, Sheet, key
from labelmend.data.formats.writer import RefusedError, Writer
from labelmend.data.tags import edit_cell


class TableWriter(Writer):
    def __init__(self, source: Source, dataset: Dataset, settings: Settings) -> None:
        super().__init__(source, dataset, settings)
        self.heads = {head.name: head for head in dataset.heads}
        self.rows: dict[str, list[tuple[Sheet, Row]]] = defaultdict(list)
        for sheet, row, image in entries(source, Labels()):
            self.rows[image].append((sheet, row))
        self.changed: dict[str, Sheet] = {}

    def apply(self, sample: Sample, changes: list[Finding]) -> str:
        by_column = defaultdict(list)
        for change in changes:
            head = self.heads[change.head]
            by_column[key(head.column)].append((head, change.proposed_label))
        cells = {column: self._cell(sample, column, edits) for column, edits in by_column.items()}
        sheets = {column: self._sheet(sample, column) for column in cells}
        for column, sheet in sheets.items():
            if not self._having(sample.image, column):
                folder = posixpath.join(posixpath.dirname(sheet.file), "")
                self.rows[sample.image].append(
                    (sheet, sheet.append(sample.image.removeprefix(folder)))
                )
            for table, row in self._having(sample.image, column):
                table.put(row, column, cells[column])
                self.changed[table.file] = table
        return sheet.file

    def _having(self, image: str, column: str) -> list[tuple[Sheet, Row]]:
        return [(sheet, row) for sheet, row in self.rows[image] if column in sheet.keys]

    def _sheet(self, sample: Sample, column: str) -> Sheet:
        """Return the table that has the image's row, or else the one that should get it."""
        if having := self._having(sample.image, column):
            return having[0][0]
        neighbour = self.neighbour(sample)
        if neighbour.split != sample.split:
            raise RefusedError("no table holds its split")
        if not (having := self._having(neighbour.image, column)):
            raise RefusedError(f"no table near it has the column {column}")
        return having[0][0]

    def _cell(self, sample: Sample, column: str, changes: list[tuple[Head, str]]) -> str:
        separator = changes[0][0].separator
        cells = (sheet.cell(row, column) for sheet, row in self._having(sample.image, column))
        cell = next((unescaped(cell) for cell in cells if cell and cell not in MISSING), "")
        if not (names := edit_cell(Column(column, separator).parse(cell), changes)):
            raise RefusedError("it would have no tag, and an empty cell means unlabelled")
        return separator.join(names)

    def files(self) -> dict[str, bytes]:
        return {file: sheet.content() for file, sheet in self.changed.items()}

"""Changed cells of a CSV file. Every other row stays as it is, byte for byte."""

import posixpath
from collections import defaultdict

from labelmend.core.dataset import Dataset, Finding, Head, Sample
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Column, Labels
from labelmend.data.formats.source import Source
from labelmend.data.formats.table.reader import MISSING, entries
from labelmend.data.formats.table.sheet import Row, Sheet, key
from labelmend.data.formats.writer import RefusedError, Writer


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
        cells = {column: self._cell(sample, column, own) for column, own in by_column.items()}
        sheets = {column: self._sheet(sample, column) for column in cells}
        for column, sheet in sheets.items():
            if not self._having(sample.image, column):
                folder = posixpath.join(posixpath.dirname(sheet.file), "")
                self.rows[sample.image].append(
                    (sheet, sheet.append(sample.image.removeprefix(folder)))
                )
            for own, row in self._having(sample.image, column):
                own.put(row, column, cells[column])
                self.changed[own.file] = own
        return sheet.file

    def _having(self, image: str, column: str) -> list[tuple[Sheet, Row]]:
        return [(sheet, row) for sheet, row in self.rows[image] if column in sheet.keys]

    def _sheet(self, sample: Sample, column: str) -> Sheet:
        having = self._having(sample.image, column)
        if not (having := having or self._having(self.neighbour(sample).image, column)):
            raise RefusedError(f"no table near it has the column {column}")
        return having[0][0]

    def _cell(self, sample: Sample, column: str, changes: list[tuple[Head, str]]) -> str:
        head, proposed = changes[0]
        if not head.tag:
            return proposed
        cells = (sheet.cell(row, column) for sheet, row in self._having(sample.image, column))
        cell = next((cell for cell in cells if cell and cell not in MISSING), "")
        tags = dict.fromkeys(Column(column, head.separator).parse(cell), True)
        tags |= {own.tag: proposed == own.tag for own, proposed in changes}
        kept = [tag for tag, present in tags.items() if present and tag != head.nothing]
        if not (kept or head.nothing):
            raise RefusedError("it would have no tag, and an empty cell means unlabelled")
        return head.separator.join(kept) or head.nothing

    def files(self) -> dict[str, bytes]:
        return {file: sheet.content() for file, sheet in self.changed.items()}

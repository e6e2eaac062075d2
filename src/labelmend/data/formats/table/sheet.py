"""A CSV file with a row for each image, as people save one. It can be written back in place."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source

IMAGE_COLUMNS = (
    *("image", "image_path", "file_path", "filepath", "path", "file_name", "filename", "file"),
    *("image_name", "image_file", "image_index", "image_id", "img", "id"),
)
DELIMITERS = ",;\t"
TITLE_LINES = 20


def key(heading: str) -> str:
    return "_".join(heading.casefold().replace("-", " ").split())


@dataclass
class Row:
    line: int
    cells: list[str]
    text: str
    """As it stands in the file, with its line end."""


@dataclass
class Sheet:
    file: str
    delimiter: str
    before: str
    """The byte order mark, any title, and the header."""
    headings: list[str]
    rows: list[Row]

    def __post_init__(self) -> None:
        self.keys = [key(heading) for heading in self.headings]
        self.image_key = next(name for name in IMAGE_COLUMNS if name in self.keys)

    def cell(self, row: Row, column: str) -> str:
        index = self.keys.index(column)
        return row.cells[index].strip() if index < len(row.cells) else ""

    def entries(self) -> Iterator[tuple[Row, str]]:
        """Rows that are neither blank nor the header again, each with the image that it names."""
        for row in self.rows:
            named = self.cell(row, self.image_key)
            if "".join(row.cells).strip() and key(named) != self.image_key:
                yield row, named

    def put(self, row: Row, column: str, value: str) -> None:
        """Replace one cell. The others keep their quotation marks and their padding."""
        text, index, file = row.text.rstrip("\r\n"), self.keys.index(column), io.StringIO()
        csv.writer(file, delimiter=self.delimiter).writerow([value])
        raw_cell = rf'{self.delimiter}((?: *"(?:[^"]|"")*")?[^{self.delimiter}]*)'
        raw_cells = re.findall(raw_cell, self.delimiter + text)
        for cells in (row.cells, raw_cells):
            cells += [""] * (len(self.keys) - len(cells))
        row.cells[index], raw_cells[index] = value, file.getvalue().removesuffix("\r\n")
        row.text = self.delimiter.join(raw_cells) + row.text[len(text) :]

    def append(self, named: str) -> Row:
        ending = self.before[len(self.before.rstrip("\r\n")) :]
        if self.rows and not self.rows[-1].text.endswith(("\r", "\n")):
            self.rows[-1].text += ending
        self.rows.append(row := Row(0, [], ending))
        self.put(row, self.image_key, named)
        return row

    def content(self) -> bytes:
        return "".join([self.before, *(row.text for row in self.rows)]).encode()


def open_sheet(source: Source, file: str) -> Sheet | None:
    """None if no line near the top is a header with a column for the image."""
    lines = io.StringIO(source.text(file), newline="").readlines()
    for number, line in enumerate(islice(lines, TITLE_LINES)):
        for delimiter in DELIMITERS:
            headings = next(_rows([line[:10_000]], delimiter, 0, strict=False)).cells
            if sum(map(bool, headings)) > 1 and {*map(key, headings)} & {*IMAGE_COLUMNS}:
                marked = source.read(file).startswith(codecs.BOM_UTF8)
                before = "\ufeff" * marked + "".join(lines[: number + 1])
                header, *rows = _rows(lines[number:], delimiter, number, strict=True)
                return Sheet(file, delimiter, before, [h.strip() for h in header.cells], rows)
    return None


def _rows(lines: list[str], delimiter: str, skipped: int, strict: bool) -> Iterator[Row]:
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            text = "".join(lines[start : reader.line_num])
            if strict and reader.line_num > start + 1 and text.count('"') % 2:
                raise csv.Error("a quotation mark is never closed")
            yield Row(skipped + start + 1, cells, text)
            start = reader.line_num
    except csv.Error as error:
        raise MalformedError(f"line {skipped + start + 1}: {error}") from error

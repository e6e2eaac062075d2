"""Parse a CSV file with a row for each image, so that single cells can be written back."""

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
"""The header must be among this many first lines."""
MAX_HEADER_LENGTH = 10_000


def column_key(heading: str) -> str:
    """Return the form in which headings are compared: `Image Name` becomes `image_name`."""
    return "_".join(heading.casefold().replace("-", " ").split())


@dataclass
class Row:
    """One record of a table, which may span several lines."""

    line: int
    cells: list[str]
    text: str
    """The record as it stands in the file, with its line end."""


@dataclass
class Sheet:
    """A table that keeps its file's text. Its methods name columns by their `column_key`."""

    file: str
    delimiter: str
    preamble: str
    """The byte order mark, any title, and the header."""
    headings: list[str]
    rows: list[Row]

    def __post_init__(self) -> None:
        self.keys = [column_key(heading) for heading in self.headings]
        self.image_key = next(name for name in IMAGE_COLUMNS if name in self.keys)

    def cell(self, row: Row, column: str) -> str:
        """Return a cell without its padding, or "" if the row ends before it."""
        index = self.keys.index(column)
        return row.cells[index].strip() if index < len(row.cells) else ""

    def named_rows(self) -> Iterator[tuple[Row, str]]:
        """Yield each row with the name of its image, but not blank rows or repeated headers."""
        for row in self.rows:
            name = self.cell(row, self.image_key)
            if "".join(row.cells).strip() and column_key(name) != self.image_key:
                yield row, name

    def put(self, row: Row, column: str, value: str) -> None:
        """Replace one cell. The others keep their quotation marks and their padding."""
        text, index, quoted = row.text.rstrip("\r\n"), self.keys.index(column), io.StringIO()
        csv.writer(quoted, delimiter=self.delimiter).writerow([value])
        raw_cell = rf'{self.delimiter}((?: *"(?:[^"]|"")*")?[^{self.delimiter}]*)'
        raw_cells = re.findall(raw_cell, self.delimiter + text)
        for cells in (row.cells, raw_cells):
            cells += [""] * (len(self.keys) - len(cells))
        row.cells[index], raw_cells[index] = value, quoted.getvalue().removesuffix("\r\n")
        row.text = self.delimiter.join(raw_cells) + row.text[len(text) :]

    def append(self, name: str) -> Row:
        """Add a row that names an image and is otherwise empty."""
        ending = self.preamble[len(self.preamble.rstrip("\r\n")) :]
        if self.rows and not self.rows[-1].text.endswith(("\r", "\n")):
            self.rows[-1].text += ending
        self.rows.append(row := Row(0, [], ending))
        self.put(row, self.image_key, name)
        return row

    def content(self) -> bytes:
        """Return the file with all edits made."""
        return "".join([self.preamble, *(row.text for row in self.rows)]).encode()


def open_sheet(source: Source, file: str) -> Sheet | None:
    """Parse a table, or return None if no line near its top is a header with an image column.

    Raises:
        MalformedError: The file is not UTF-8, or not valid CSV.
    """
    lines = io.StringIO(source.text(file), newline="").readlines()
    for number, line in enumerate(islice(lines, TITLE_LINES)):
        for delimiter in DELIMITERS:
            headings = next(
                _parse_rows([line[:MAX_HEADER_LENGTH]], delimiter, 0, strict=False)
            ).cells
            if sum(map(bool, headings)) > 1 and {*map(column_key, headings)} & {*IMAGE_COLUMNS}:
                mark = "\ufeff" if source.read(file).startswith(codecs.BOM_UTF8) else ""
                preamble = mark + "".join(lines[: number + 1])
                header, *rows = _parse_rows(lines[number:], delimiter, number, strict=True)
                return Sheet(file, delimiter, preamble, [h.strip() for h in header.cells], rows)
    return None


def _parse_rows(lines: list[str], delimiter: str, skipped: int, strict: bool) -> Iterator[Row]:
    """Yield the records of lines that follow `skipped` others. `strict` refuses open quotes."""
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

"""A table with a column that names images, whose cells can be edited one by one."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field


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

    @property
    def where(self) -> str:
        return f"line {self.line}"


@dataclass
class Sheet:
    """A table that keeps its file's text. Its methods name columns by their `column_key`."""

    file: str
    delimiter: str
    preamble: str
    """The byte order mark, any title, and the header."""
    headings: list[str]
    rows: list[Row]
    image_key: str
    has_header: bool = True
    """If it is False, the headings were made up."""
    faults: list[tuple[str, str]] = field(default_factory=list)
    """The place and the cause of each record that cannot be read."""

    def __post_init__(self) -> None:
        self.keys = [column_key(heading) for heading in self.headings]

    def cell(self, row: Row, column: str) -> str:
        """Return a cell without its padding, or "" if the row ends before it."""
        index = self.keys.index(column)
        return row.cells[index].strip() if index < len(row.cells) else ""

    def column(self, key: str) -> list[str]:
        """Return the filled cells of a column."""
        return [cell for row in self.rows if (cell := self.cell(row, key))]

    def named_rows(self) -> Iterator[tuple[Row, str]]:
        """Yield each row with the name of its image, but not blank rows or repeated headers."""
        for row in self.rows:
            name = self.cell(row, self.image_key)
            if "".join(row.cells).strip() and column_key(name) != self.image_key:
                yield row, name

    def put(self, row: Row, column: str, value: str) -> None:
        """Replace one cell. The others keep their quotation marks and their padding."""
        text, index, quoted = row.text.rstrip("\r\n"), self.keys.index(column), io.StringIO()
        csv.writer(quoted, delimiter=self.delimiter).writerow([value] if value else [])
        raw_cells = self._raw_cells(row)
        for cells in (row.cells, raw_cells):
            cells += [""] * (len(self.keys) - len(cells))
        row.cells[index], raw_cells[index] = value, quoted.getvalue().removesuffix("\r\n")
        row.text = self.delimiter.join(raw_cells) + row.text[len(text) :]

    def padded_name(self, row: Row) -> str:
        """Return the name of a row's image with any spaces around it."""
        index = self.keys.index(self.image_key)
        return "".join(self._raw_cells(row)[index : index + 1]).strip('"')

    def _raw_cells(self, row: Row) -> list[str]:
        raw_cell = rf'{self.delimiter}((?: *"(?:[^"]|"")*")?[^{self.delimiter}]*)'
        return re.findall(raw_cell, self.delimiter + row.text.rstrip("\r\n"))

    def append(self, name: str) -> Row:
        """Add a row that names an image and is otherwise empty."""
        first = self.preamble if self.has_header or not self.rows else self.rows[0].text
        ending = first[len(first.rstrip("\r\n")) :] or "\n"
        if self.rows and not self.rows[-1].text.endswith(("\r", "\n")):
            self.rows[-1].text += ending
        self.rows.append(row := Row(0, [], ending))
        self.put(row, self.image_key, name)
        return row

    def content(self) -> bytes:
        """Return the file with all edits made."""
        return "".join([self.preamble, *(row.text for row in self.rows)]).encode()

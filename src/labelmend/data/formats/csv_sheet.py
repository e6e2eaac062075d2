"""Parse a CSV file, and find its header and its column of images."""

import codecs
import csv
import io
from collections.abc import Iterator

from labelmend.data.formats.image_column import IMAGE_COLUMNS, NUMBER, ROWS_EXAMINED, image_column
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.sheet import Row, Sheet, column_key
from labelmend.data.formats.source import Source, suffix
from labelmend.data.images import EXTENSIONS

DELIMITERS = ",;\t"
TITLE_LINES = 20
"""The header must be among this many first lines."""
MAX_HEADER_LENGTH = 10_000
MAX_CELL_LENGTH = 1 << 24
"""Python's own limit is too low for a cell that holds a mask."""


def open_csv(source: Source, file: str) -> Sheet | None:
    """Parse a table, or return None if it has no column of images.

    Raises:
        MalformedError: The file is not UTF-8, or not valid CSV.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_CELL_LENGTH))
    lines = io.StringIO(source.text(file), newline="").readlines()
    if not (start := _find_start(source, file, lines)):
        return None
    skipped, delimiter = start
    rows = list(_parse_rows(lines[skipped:], delimiter, skipped))
    headings = [heading.strip() for heading in rows[0].cells]
    has_header = not any(suffix(heading) in EXTENSIONS for heading in headings)
    if has_header:
        del rows[0]
    else:
        headings = _made_up_headings([row.cells for row in rows[:ROWS_EXAMINED]])
    if (index := image_column(source, file, headings, [row.cells for row in rows])) is None:
        return None
    mark = "\ufeff" if source.read(file).startswith(codecs.BOM_UTF8) else ""
    preamble = mark + "".join(lines[: rows[0].line - 1] if rows else lines)
    return Sheet(file, delimiter, preamble, headings, rows, column_key(headings[index]), has_header)


def _find_start(source: Source, file: str, lines: list[str]) -> tuple[int, str] | None:
    """Return the number of lines before the table, and its delimiter.

    The table starts at a usual heading for images. Failing that, it starts at the first line that
    is about as full as those below it, and that has the names of images below it.
    """
    tables = {
        delimiter: [_cells_in(line, delimiter) for line in lines[: TITLE_LINES + ROWS_EXAMINED]]
        for delimiter in DELIMITERS
    }
    starts = [
        (skipped, delimiter)
        for skipped in range(min(TITLE_LINES, len(lines)))
        for delimiter, table in tables.items()
        if _count_filled(table[skipped]) > 1
    ]
    for skipped, delimiter in starts:
        cells = tables[delimiter][skipped]
        if any(suffix(cell.strip()) in EXTENSIONS for cell in cells):
            break  # These are the rows, where `image` or `file` would be the name of a class.
        if not {*map(column_key, cells)}.isdisjoint(IMAGE_COLUMNS):
            return skipped, delimiter
    for skipped, delimiter in starts:
        first, *rest = tables[delimiter][skipped:]
        below = [cells for cells in rest if _count_filled(cells)] or [first]
        is_title = len(first) < len(below[0]) or _count_filled(first) < _count_filled(below[0]) - 1
        if not is_title and image_column(source, file, first, below) is not None:
            return skipped, delimiter
    return None


def _cells_in(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:MAX_HEADER_LENGTH]], delimiter=delimiter, skipinitialspace=True))


def _count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _made_up_headings(rows: list[list[str]]) -> list[str]:
    """Name the columns of a table with no header. An image, corners and a class are RetinaNet's."""
    headings = [f"column {number}" for number in range(1, max(map(len, rows)) + 1)]
    filled = [[cell.strip() for cell in row] for row in rows if _count_filled(row) > 5]
    boxes = sum(all(map(NUMBER.fullmatch, r[1:5])) and not NUMBER.fullmatch(r[5]) for r in filled)
    if 2 * boxes > len(filled):
        headings[:6] = ["image", "x1", "y1", "x2", "y2", "class"]
    return headings


def _parse_rows(lines: list[str], delimiter: str, skipped: int) -> Iterator[Row]:
    """Yield the records of lines that follow `skipped` others."""
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            text = "".join(lines[start : reader.line_num])
            if reader.line_num > start + 1 and text.count('"') % 2:
                raise csv.Error("a quotation mark is never closed")
            yield Row(skipped + start + 1, cells, text)
            start = reader.line_num
    except csv.Error as error:
        raise MalformedError(f"line {skipped + start + 1}: {error}") from error

"""Write CSV files that are safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence

from labelmend.core.dataset import Sample, Xyxy

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


def _looks_like_formula(cell: str) -> bool:
    return cell.lstrip(" ").startswith(FORMULA_STARTS)


def path_cell(path: str) -> str:
    """Escape a path in a way that still names the same file, so that tables can be joined."""
    return f"./{path}" if _looks_like_formula(path) else path


def text_cell(text: str) -> str:
    """Escape text that a spreadsheet would run as a formula. A negative integer is left alone."""
    is_negative_integer = text.startswith("-") and text[1:].isdecimal()
    return f"'{text}" if _looks_like_formula(text) and not is_negative_integer else text


def box_cells(xyxy: Xyxy | None, sample: Sample | None) -> list[str]:
    """Return a box's corners in pixels, or four empty cells if there is no box."""
    return [f"{value:.1f}" for value in sample.in_pixels(xyxy)] if xyxy and sample else [""] * 4


def to_csv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return the text of a CSV file. The cells must be escaped already."""
    file = io.StringIO()
    csv.writer(file).writerows([header, *rows])
    return file.getvalue()

"""Find the column of a table whose cells name images."""

import re
from collections.abc import Sequence

from labelmend.data.formats.sheet import column_key
from labelmend.data.formats.source import Source, suffix
from labelmend.data.images import EXTENSIONS

IMAGE_COLUMNS = (
    *("image", "image_path", "file_path", "filepath", "path", "file_name", "filename", "file"),
    *("image_name", "image_file", "image_index", "image_id", "imageid", "img", "id"),
)
"""The usual headings, clearest first. They settle ties, and count even if no image is present."""
NAMES_OR_NUMBERS = re.compile(r"id|name|image|img|file|photo|pic|frame|num|^n[or]\b")
"""Under any other heading, numbers such as epochs match `1.jpg` and `2.jpg` only by chance."""
OF_MASKS = re.compile(r"mask|label|annotation|seg|(?<![a-z])gt")
NUMBER = re.compile(r"-?\d+(\.\d*)?")
ROWS_EXAMINED = 100


def image_column(
    source: Source, file: str, headings: Sequence[str], rows: Sequence[Sequence[str]]
) -> int | None:
    """Return the index of the column that names images, or None if there is none."""
    keys, rows = [*map(column_key, headings)], rows[:: 1 + len(rows) // ROWS_EXAMINED]
    matched, with_extension = {}, set()
    for index, key in enumerate(keys):
        cells = {row[index].strip() for row in rows if index < len(row)} - {""}
        if all(map(NUMBER.fullmatch, cells)) and not NAMES_OR_NUMBERS.search(key):
            continue
        names = [cell for cell in cells if source.images_named(cell, file)]
        if any(suffix(name) in EXTENSIONS for name in names):
            with_extension.add(index)
        if names and (2 * len(names) >= len(cells) or index in with_extension or _is_usual(key)):
            matched[index] = len(names)

    def rank(index: int) -> tuple[bool, bool, bool, int]:
        key = keys[index]
        place = IMAGE_COLUMNS.index(key) if _is_usual(key) else len(IMAGE_COLUMNS)
        is_clear = _is_usual(key) and key != "id"
        return not is_clear, bool(OF_MASKS.search(key)), index not in with_extension, place

    most = max(matched.values(), default=0)
    candidates = [index for index, count in matched.items() if 2 * count >= most]
    usual = [index for index, key in enumerate(keys) if _is_usual(key)]
    return min(candidates or usual, key=rank, default=None)


def _is_usual(key: str) -> bool:
    return key in IMAGE_COLUMNS

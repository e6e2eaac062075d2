"""Keep the lists and tables that name an image in step when the image moves."""

import posixpath
from collections import defaultdict

from labelmend.core.errors import InputError
from labelmend.data.formats.image_lists import read_list
from labelmend.data.formats.image_rows import image_rows
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.sheet import Row, Sheet
from labelmend.data.formats.source import Source, stem, suffix
from labelmend.data.formats.split_names import split_mentioned
from labelmend.data.formats.writer import RefusedError
from labelmend.data.images import EXTENSIONS


class References:
    """The lines of split lists, and the rows of tables, that name each image."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._rows: dict[str, list[tuple[Sheet, Row]]] = defaultdict(list)
        for sheet, row, image in image_rows(source, Labels()):
            self._rows[image].append((sheet, row))
        self._lines: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for file in (file for file in source.with_suffix(".txt") if split_mentioned(stem(file))):
            try:
                lines = read_list(source, file)
            except InputError:  # It is no list, or finding the splits would have stopped the run.
                continue
            for line in (line for line in lines if len(line.images) == 1):
                self._lines[line.images[0]].append((file, line.text))
        self._changed_sheets: dict[str, Sheet] = {}
        self._new_lines: dict[str, dict[str, str]] = defaultdict(dict)

    def follow(self, old: str, new: str) -> None:
        """Rename an image wherever it is named, or raise RefusedError and change nothing."""
        lines = [(file, text, renamed(text, old, new, file)) for file, text in self._lines[old]]
        cells = [
            (sheet, row, renamed(sheet.cell(row, sheet.image_key), old, new, sheet.file))
            for sheet, row in self._rows[old]
        ]
        for file, text, new_text in lines:
            if new_text != text:
                self._new_lines[file][text] = new_text
        for sheet, row, name in cells:
            if name != sheet.cell(row, sheet.image_key):
                sheet.put(row, sheet.image_key, name)
                self._changed_sheets[sheet.file] = sheet

    def files(self) -> dict[str, bytes]:
        """Return the content of each list and table that has changed."""
        files = {file: sheet.content() for file, sheet in self._changed_sheets.items()}
        for file, new_lines in self._new_lines.items():
            lines = self._source.read(file).decode().splitlines(keepends=True)
            for row, line in enumerate(lines):
                if (text := line.removeprefix("\ufeff").strip()) in new_lines:
                    lines[row] = line.replace(text, new_lines[text])
            files[file] = "".join(lines).encode()
        return files


def renamed(written: str, old: str, new: str, file: str) -> str:
    """Return the new path as `written` spells the old: with its prefix, slashes and extension."""
    if suffix(written) not in EXTENSIONS:
        old, new = posixpath.splitext(old)[0], posixpath.splitext(new)[0]
    separator = "\\" if "\\" in written else "/"
    parts, old_parts, new_parts = written.split(separator), old.split("/"), new.split("/")
    shared = len(posixpath.commonprefix([parts[::-1], old_parts[::-1]]))
    if not shared:  # For example, the line goes on with the index of the old class.
        raise RefusedError(f"its entry in {file} is more than its path, and would become wrong")
    is_bare_name = shared == 1 and len(old_parts) > 1
    kept = 1 if is_bare_name else shared + len(new_parts) - len(old_parts)
    return separator.join([*parts[:-shared], *new_parts[-kept:]])

"""Find the files that look like labels, although no reader took labels from them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container, Iterator
from contextlib import suppress
from dataclasses import dataclass

from labelmend.data.formats.image_rows import IGNORED_TABLES
from labelmend.data.formats.source import Source, name_key, stem, suffix
from labelmend.data.formats.yolo.config import is_name_file
from labelmend.data.image_types import UNREAD_TYPES
from labelmend.data.images import EXTENSIONS

TEXT_TYPES = {".csv", ".json", ".jsonl", ".manifest", ".ndjson", ".tsv", ".txt", ".xml", ".yaml"}
SPREADSHEETS = {".ods", ".xls", ".xlsx"}
TABLE_TYPES = {*SPREADSHEETS, ".arrow", ".feather", ".parquet"}
ARRAY_TYPES = {".h5", ".hdf5", ".mat", ".npy", ".npz", ".pickle", ".pkl", ".record", ".tfrecord"}
ABOUT_LABELS = re.compile(r"label|annot|train|metadata|truth|mask|(?<![a-z])gt(?![a-z])", re.I)
COORDINATES = re.compile(
    r"""["<'](b?box\w*|bndbox|x_?min|points|polygon|segmentation|vertices|exterior|coordinates"""
    r"""|bounding_?box|shape_attributes|all_points_x)[">']|(-?\d[\d.]*[ ,\t]+){3}-?\d""",
    re.IGNORECASE,
)
BYTES_EXAMINED = 1 << 16
FILES_EXAMINED = 40
RESULT_FILES = ("decisions.json", "splits.csv")
"""labelmend's own records, which name images."""


@dataclass(frozen=True)
class Suspect:
    """A file, or a folder's files of one type, that may hold labels."""

    files: str
    cause: str
    """Why no labels were read from it."""
    has_shapes: bool = False
    """Whether it seems to mark places in images, so that their folders are hardly the labels."""

    def __str__(self) -> str:
        return f"{self.files}: {self.cause}"


def find_suspects(source: Source, understood: Container[str]) -> list[Suspect]:
    """Return what looks like labels among the files that are not images and not `understood`."""
    groups = defaultdict(list)
    for file in source.sizes:
        is_image = suffix(file) in EXTENSIONS or suffix(file) in UNREAD_TYPES
        is_record = stem(file).lower() in IGNORED_TABLES or file in RESULT_FILES
        if not (is_image or is_record or is_name_file(file) or file in understood):
            groups[posixpath.dirname(file), suffix(file)].append(file)
    stems = {name_key(stem(image)) for image in source.images} if groups else set()
    suspects: list[Suspect] = []
    for (folder, extension), files in list(groups.items())[:FILES_EXAMINED]:
        sidecars = [f for f in files if {name_key(stem(f)), name_key(stem(stem(f)))} & stems]
        if 2 * len(sidecars) > len(files):
            suspects += _sidecars(source, posixpath.join(folder, f"*{extension}"), sidecars)
        else:
            for file in files[:FILES_EXAMINED]:
                suspects += _single_file(source, file, stems)
    return suspects


def _sidecars(source: Source, pattern: str, files: list[str]) -> Iterator[Suspect]:
    """Judge files that are each named after an image."""
    largest = max(files, key=source.sizes.__getitem__)
    cause = "they are named after the images, but are in no format that is read"
    if suffix(largest) in TEXT_TYPES and COORDINATES.search(_start_of(source, largest)):
        yield Suspect(pattern, cause, has_shapes=True)
    elif suffix(largest) in ARRAY_TYPES or ABOUT_LABELS.search(posixpath.dirname(largest)):
        yield Suspect(pattern, cause)


def _single_file(source: Source, file: str, stems: set[str]) -> Iterator[Suspect]:
    """Judge a file by its name, or by whether it says more about images than their names."""
    extension = suffix(file)
    if extension in TABLE_TYPES | ARRAY_TYPES and ABOUT_LABELS.search(stem(file)):
        remedy = "; save it as CSV" if extension in TABLE_TYPES else ""
        yield Suspect(file, f"{extension} files are not read{remedy}")
    if extension not in TEXT_TYPES:
        return
    text = _start_of(source, file)
    words = {name_key(word) for word in re.findall(r"[\w.-]+", text)}
    named = {w for w in words if suffix(w) in EXTENSIONS and stem(w) in stems}
    named |= {word for word in words & stems if re.search(r"\d", word) and not word.isdecimal()}
    is_bare_list = all(len(line.split()) < 2 or suffix(line) in EXTENSIONS for line in _lines(text))
    if len(named) >= min(2, len(stems)) and not (extension == ".txt" and is_bare_list):
        has_shapes = extension in (".json", ".xml") and bool(COORDINATES.search(text))
        yield Suspect(file, "it names the images, but is in no format that is read", has_shapes)


def _lines(text: str) -> list[str]:
    """Return the lines of a file's start, less the last if that may be cut short."""
    lines = text.strip().splitlines()
    return lines[:-1] if len(lines) > 2 else lines


def _start_of(source: Source, file: str) -> str:
    with suppress(OSError):
        return next(source.store.read_chunks(file), b"")[:BYTES_EXAMINED].decode(errors="replace")
    return ""

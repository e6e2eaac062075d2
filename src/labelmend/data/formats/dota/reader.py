"""Read DOTA's text files, whose rows are four corners in pixels, a class and a difficulty."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from labelmend.core.parallel import prefetch
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Labels, RawBox
from labelmend.data.formats.object_shapes import RawShape
from labelmend.data.formats.parsing import MalformedError, number
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.yolo.config import is_name_file

HEADER = re.compile(r"\s*(imagesource|gsd|acquisition dates?)\s*:", re.IGNORECASE)
ROW = re.compile(r"\s*(-?[\d.]+\s+){8}(?P<name>\S+)")
FILES_EXAMINED = 3


def split_row(line: str) -> tuple[list[str], str, list[str]]:
    """Return a row's eight coordinates, its class, and its difficulty if it states one."""
    cells = line.split()
    if len(cells) < 9:
        raise MalformedError(f"expected 8 coordinates and a class, found {len(cells)} values")
    end = -1 if len(cells) > 9 and cells[-1].isdecimal() else len(cells)
    return cells[:8], " ".join(cells[8:end]), cells[end:]


def parse_row(line: str, where: str) -> RawBox:
    coordinates, name, difficulty = split_row(line)
    values = [*map(number, coordinates)]
    xs, ys = values[::2], values[1::2]
    is_upright = len(set(xs)) <= 2 and len(set(ys)) <= 2
    shape = None if is_upright else RawShape([[*zip(xs, ys, strict=True)]], oriented=True)
    hull = min(xs), min(ys), max(xs), max(ys)
    return RawBox(name, hull, where, difficulty not in ([], ["0"]), is_upright, shape)


def read_file(source: Source, file: str) -> Annotation:
    annotation, lines = Annotation(file, in_pixels=True), []
    try:
        lines = source.text(file).splitlines()
    except MalformedError as error:
        annotation.faults.append(("malformed_label", "", str(error)))
    for line_number, line in enumerate(lines, 1):
        try:
            if line.strip() and not HEADER.match(line):
                annotation.boxes.append(parse_row(line, f"line {line_number}"))
        except MalformedError as error:
            annotation.faults.append(("malformed_label", f"line {line_number}", str(error)))
    return annotation


def _has_rows(source: Source, file: str) -> bool:
    """Return whether a file has DOTA's rows. Outside `labelTxt`, a row of numbers is YOLO's."""
    with suppress(MalformedError):
        for row in filter(None, map(ROW.match, source.text(file).splitlines()[:10])):
            if "labeltxt" in file.lower() or not re.fullmatch(r"[-+\d.eE]+|nan", row["name"]):
                return True
    return False


def _label_files(source: Source) -> Iterator[str]:
    """Yield the text files of each folder in which some hold DOTA's rows."""
    by_folder = defaultdict(list)
    for file in source.with_suffix(".txt"):
        if not is_name_file(file):
            by_folder[posixpath.dirname(file)].append(file)
    for files in by_folder.values():
        filled = [file for file in files if source.sizes[file]]
        if any(_has_rows(source, file) for file in filled[:: 1 + len(filled) // FILES_EXAMINED]):
            yield from files


def read(source: Source, settings: Settings) -> Labels:
    """Read each image's label file, wherever it lies."""
    labels = Labels()
    for annotation in prefetch(lambda file: read_file(source, file), _label_files(source)):
        file = annotation.file
        images = source.find_images(posixpath.basename(file), file, any_extension=True)
        is_label_file = images or annotation.boxes  # and not a read-me or a list
        if is_label_file and (image := labels.image_for(stem(file), images, file)):
            labels.attach(image, annotation)
    return labels

"""Read the files that say which colour in a mask stands for which class."""

import csv
import posixpath
import re
from collections.abc import Iterator

from labelmend.core.errors import InputError
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source
from labelmend.data.mask_files import colour

FILE_NAMES = ("labelmap.txt", "label_colors.txt", "class_dict.csv")
CHANNELS = {"red": "r", "green": "g", "blue": "b"}
VOC_CLASSES = [
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
]
VOC_VOID = 255
Rows = Iterator[tuple[int, list[str]]]
"""For each class, the number of its line, and its name, red, green and blue as text."""


def voc_colour_map() -> dict[int, str]:
    """Return PASCAL VOC's class for each colour. That of unlabelled pixels has an empty name."""
    names = dict(enumerate(VOC_CLASSES)) | {VOC_VOID: ""}
    return {_voc_colour(index): name for index, name in names.items()}


def _voc_colour(index: int) -> int:
    """Deal the index's bits to the three channels in turn, from their highest bit down."""
    channels = [0, 0, 0]
    for bit in range(8):
        channels[bit % 3] |= (index >> bit & 1) << (7 - bit // 3)
    return colour(*channels)


def read_colour_map(source: Source) -> dict[int, str]:
    """Return the class of each colour that the dataset's colour maps list, if it has any.

    A map has lines of `name:r,g,b` or of `r g b name`, or is a CSV file with those columns.

    Raises:
        InputError: A line cannot be read, or two classes have the same colour.
    """
    names: dict[int, str] = {}
    for file in (f for f in source.sizes if posixpath.basename(f).lower() in FILE_NAMES):
        parse = _csv_rows if file.lower().endswith("csv") else _text_rows
        try:
            lines = [line.strip() for line in source.text(file).splitlines()]
            for number, (name, *channels) in parse(lines):
                channels = [c.removesuffix(".0") for c in channels]  # as pandas may write them
                in_range = all(c.isdecimal() and int(c) < 256 for c in channels)
                if not (name and len(channels) == 3 and in_range):
                    raise MalformedError(
                        f"line {number} needs a name, and a red, green and blue from 0 to 255"
                    )
                if names.setdefault(colour(*map(int, channels)), name) != name:
                    raise MalformedError(f"line {number} gives {name} the colour of another class")
        except (ValueError, csv.Error) as error:
            raise InputError(f"cannot read the colour map {file}: {error}") from error
    return names


def _text_rows(lines: list[str]) -> Rows:
    for number, line in enumerate(lines, 1):
        if colour_first := re.fullmatch(r"(\d+)\s+(\d+)\s+(\d+)\s+([^\t]+).*", line):
            *channels, name = colour_first.groups()
            yield number, [name.strip(), *channels]
        elif not line.startswith("#") and re.search(r"\d", line):
            name, channel_list, *_ = *line.split(":"), ""
            yield number, [cell.strip() for cell in (name, *channel_list.split(","))]


def _csv_rows(lines: list[str]) -> Rows:
    columns: list[int] = []
    rows = csv.reader(lines, delimiter=max(",;\t", key="".join(lines).count))
    for row in rows:
        cells = [cell.strip() for cell in row]
        headings = [CHANNELS.get(cell.lower(), cell.lower()) for cell in cells]
        if {"name", "r", "g", "b"} <= {*headings}:
            columns = [headings.index(heading) for heading in ("name", "r", "g", "b")]
        elif columns and sum(map(bool, cells)) > 1:
            yield rows.line_num, [cells[column] for column in columns if column < len(cells)]
    if not columns:
        raise MalformedError("it has no header with name, r, g and b")

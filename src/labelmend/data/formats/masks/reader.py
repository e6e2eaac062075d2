"""A mask image for each image: in a folder such as `masks`, or beside it as `NAME_mask.png`."""

import csv
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

import numpy as np
from PIL import Image

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.yolo.config import read_configs
from labelmend.data.images import UnreadableImageError, decode
from labelmend.data.mask_files import colour

FOLDER = re.compile(
    r"(.*[-_])?(masks?|scribbles?|labels?|annotations?|segmentations?|segmentationclass|gt)"
    r"([-_].*)?",
    re.IGNORECASE,
)
ENDING = re.compile(r"(?<=.)[-_.](mask|scribbles?|seg|segmentation|label|gt)$", re.IGNORECASE)
INSTANCES = "SegmentationObject"
VOC_CLASSES = [
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
]
CHANNELS = {"red": "r", "green": "g", "blue": "b"}
COLOUR_MAPS = ("labelmap.txt", "label_colors.txt", "class_dict.csv")


def _kind(file: str, chosen: str) -> str:
    """The set of masks that a file's path puts it in; empty for an image."""
    *folders, name = file.split("/")
    if chosen and f"/{chosen.strip('/')}/" in f"/{file}":
        return chosen
    ending = ENDING.search(stem(name))
    return next(filter(FOLDER.fullmatch, folders[::-1]), ending[0] if ending else "")


def mask_sets(source: Source, chosen: str = "") -> dict[str, dict[str, list[str]]]:
    """Each set's files, with the images that each may be of. Most of them have an image."""
    around = posixpath.commonpath([posixpath.dirname(image) for image in source.images] or [""])
    kinds = {f: kind for f in source.images if (kind := _kind(f.removeprefix(around), chosen))}
    kinds |= {file: INSTANCES for file in source.images if INSTANCES in file.split("/")}
    sets = defaultdict[str, dict[str, list[str]]](dict)
    for file, kind in kinds.items():
        folders = posixpath.dirname(file).split("/")
        within = folders[folders.index(kind) + 1 :] if kind in folders else []
        names = ("/".join([*within, f"{n}.png"]) for n in (ENDING.sub("", stem(file)), stem(file)))
        meant = (source.find_images(name, file, kinds, any_extension=True) for name in names)
        sets[kind][file] = next(filter(None, meant), [])
    paired = {k: own for k, own in sets.items() if 2 * sum(map(bool, own.values())) >= len(own)}
    return {
        k: own
        for k, own in paired.items()
        if k == chosen or any(_flat(source, f) for f in islice(own, 5))
    }


def _flat(source: Source, file: str) -> bool:
    """Return whether most pixels repeat their left neighbour, as in a mask and not in a photo.

    That tells masks from the photos in a class folder called `mask`.
    """
    try:
        image = decode(source.read(file))
    except (UnreadableImageError, MalformedError):
        return False
    some_rows = image.resize((image.width, min(image.height, 512)), Image.Resampling.NEAREST)
    pixels = np.asarray(some_rows.convert("RGB"))
    return bool(2 * (pixels[:, 1:] != pixels[:, :-1]).any(2).sum() < pixels[..., 0].size)


def read(source: Source, settings: Settings) -> Labels:
    sets = mask_sets(source, settings.masks)
    labels = Labels(task="masks", not_images={file for files in sets.values() for file in files})
    kinds = [kind for kind in sets if kind != INSTANCES and settings.masks in ("", kind)]
    if len(kinds) > 1:
        raise InputError(f"there are masks in {' and '.join(kinds)}; choose with --masks")
    if not kinds:
        return labels
    for file, meant in sets[kinds[0]].items():
        if image := labels.image_for(stem(file), meant, file):
            first = labels.annotations.setdefault(image, Annotation(file))
            if first.file != file:
                detail = f"its mask is {first.file}, which is the one audited"
                labels.report("conflicting_labels", file, detail, image=image)
    names = {config.names for config in read_configs(source).values()}
    if len(names) > 1:
        raise InputError("several files name different classes; keep one")
    labels.class_ids[""] = {str(index): name for own in names for index, name in own if name}
    labels.colours = _colour_map(source)
    if kinds[0] == "SegmentationClass" and not (labels.colours or names):
        labels.colours = {_voc_colour(index): name for index, name in enumerate(VOC_CLASSES)}
        labels.colours[_voc_colour(255)] = ""
    return labels


def _voc_colour(index: int) -> int:
    """The index's bits are dealt to the three channels in turn, from their highest bit down."""
    return colour(*(sum((index >> 3 * i + c & 1) << 7 - i for i in range(3)) for c in range(3)))


def _colour_map(source: Source) -> dict[int, str]:
    """Lines of `name:r,g,b`, of `r g b name`, or of `name,r,g,b` under a header."""
    found: dict[int, str] = {}
    for file in (f for f in source.sizes if posixpath.basename(f).lower() in COLOUR_MAPS):
        try:
            lines = [line.strip() for line in source.text(file).splitlines()]
            for number, (name, *channels) in (_table if file.lower().endswith("csv") else _lines)(
                lines
            ):
                if len(channels) != 3 or not all(c.isdecimal() and int(c) < 256 for c in channels):
                    raise MalformedError(f"line {number} is no name with a red, green and blue")
                if found.setdefault(colour(*map(int, channels)), name) != name:
                    raise MalformedError(f"line {number} gives {name} the colour of another class")
        except (ValueError, csv.Error) as error:
            raise InputError(f"cannot read the colour map {file}: {error}") from error
    return found


def _lines(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, 1):
        if first := re.fullmatch(r"(\d+)\s+(\d+)\s+(\d+)\s+(.+)", line):
            yield number, [first[4], first[1], first[2], first[3]]
        elif not line.startswith("#") and re.search(r"\d", line):
            name, channels, *_ = *line.split(":"), ""
            yield number, [cell.strip() for cell in (name, *channels.split(","))]


def _table(lines: list[str]) -> Iterator[tuple[int, list[str]]]:
    columns: list[int] = []
    rows = csv.reader(lines, delimiter=max(",;\t", key="".join(lines).count))
    for row in rows:
        cells = [cell.strip() for cell in row]
        keys = [CHANNELS.get(cell.lower(), cell.lower()) for cell in cells]
        if {"name", "r", "g", "b"} <= {*keys}:
            columns = [keys.index(key) for key in ("name", "r", "g", "b")]
        elif columns and sum(map(bool, cells)) > 1:
            yield rows.line_num, [cells[column] for column in columns if column < len(cells)]
    if not columns:
        raise MalformedError("it has no header with name, r, g and b")

"""Find the columns of a table that hold boxes, and convert their numbers to corners and back."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from labelmend.core.dataset import Sample, Xyxy
from labelmend.data.formats.json_sheet import BOX_FIELD
from labelmend.data.formats.parsing import MalformedError, number
from labelmend.data.formats.sheet import Row, Sheet
from labelmend.data.formats.source import Source
from labelmend.data.formats.table.columns import MISSING
from labelmend.data.images import TRUE_SIZE, UnreadableImageError, decode

Form = Literal["corners", "corner and size", "centre and size"]
PREFIX = re.compile(r"(b|bnd|bounding)?box|bb|rect|object|obj|region")
UNIT = re.compile(r"(px|pixels?|norm|normali[sz]ed|rel)$")
SIZES = ("w|width", "h|height")
SPELLINGS: list[tuple[tuple[Form, ...], tuple[str, ...]]] = [
    (("corners",), ("x0", "y0", "x1", "y1")),
    (("corners",), ("{x_low}", "{y_low}", "{x_high}", "{y_high}")),
    (("centre and size",), ("{x_centre}", "{y_centre}", *SIZES)),
    (("corner and size",), ("{x_low}", "{y_low}", *SIZES)),
    (("corner and size", "centre and size"), ("x", "y", *SIZES)),
]
"""The forms that four headings may stand for, and a pattern for each heading."""
WORDS = {
    "low": "min|1|start|tl|topleft|left|top",
    "high": "max|2|end|br|bottomright|right|bottom",
    "centre": "c|center|centre|mid",
}
PATTERNS = {
    f"{axis}_{role}": f"{axis}({words})|({words}){axis}|{side}"
    for axis, sides in (("x", ("left", "right", "xc")), ("y", ("top", "bottom", "yc")))
    for (role, words), side in zip(WORDS.items(), sides, strict=True)
}
ANY_FORM: tuple[Form, ...] = ("corner and size", "corners", "centre and size")
MAX_FRACTION = 2
IMAGES_EXAMINED = 60
OVERHANG = 0.02
"""A box may pass the image's edge by this share and still fit it."""
Values = tuple[float, ...]


@dataclass(frozen=True)
class BoxColumns:
    """The four columns of a box, or the one whose cells list its four numbers."""

    keys: tuple[str, ...]
    forms: tuple[Form, ...]
    """What the numbers may mean, going by the headings. The likeliest is first."""

    def cells(self, sheet: Sheet, row: Row) -> list[str]:
        """Return a row's numbers as text, or none if the row has no box."""
        cells = [sheet.cell(row, key) for key in self.keys]
        if all(cell in ("", "[]", *MISSING) for cell in cells):
            return []
        if len(cells) == 1:
            return re.findall(r"[^][(),;\s'\"]+", cells[0])
        return [cell.replace(",", ".") for cell in cells] if sheet.delimiter == ";" else cells

    def values(self, sheet: Sheet, row: Row) -> Values:
        """Return a row's four numbers, or none if it has no box. It may raise MalformedError."""
        cells = self.cells(sheet, row)
        if len(cells) not in (0, 4):
            raise MalformedError(f"{self.keys[0]} holds {len(cells)} values, and a box has 4")
        return tuple(map(number, cells))


def find_box_columns(keys: Sequence[str], any_prefix: bool = False) -> BoxColumns | None:
    """Return the columns of boxes among a table's, if it has any.

    Headings such as `Roi.X1` may state a crop in a table of classes, so they need `any_prefix`.
    """
    plain = {key: UNIT.sub("", re.sub(r"[\W_]", "", key)) for key in keys}
    prefix = ".*" if any_prefix else PREFIX.pattern
    for forms, patterns in SPELLINGS:
        patterns = tuple(pattern.format_map(PATTERNS) for pattern in patterns)
        found = [_best_match(plain, pattern, prefix) for pattern in patterns]
        if all(found):
            return BoxColumns(tuple(found), forms)
    key = next(filter(BOX_FIELD.fullmatch, keys), "")
    return BoxColumns((key,), ANY_FORM) if key else None


def _best_match(plain: dict[str, str], pattern: str, prefix: str) -> str:
    """Return the column of this role. Beside `bbox_width` or `w`, `width` is the image's."""
    for whole in (f"({PREFIX.pattern})({pattern})", pattern, f"({prefix})({pattern})"):
        if matches := [key for key, name in plain.items() if re.fullmatch(whole, name)]:
            return min(matches, key=len)
    return ""


@dataclass(frozen=True)
class Convention:
    """What the four numbers of a table's boxes mean."""

    form: Form
    in_pixels: bool

    def __str__(self) -> str:
        return f"{self.form}, in {'pixels' if self.in_pixels else 'fractions of the image'}"

    def corners(self, values: Values) -> Values:
        """Return a box's corners, in the same unit."""
        if self.form == "corners":
            return values
        x, y, width, height = values
        if self.form == "centre and size":
            x, y = x - width / 2, y - height / 2
        return x, y, x + width, y + height

    def values(self, xyxy: Xyxy, sample: Sample) -> Values:
        """Return the four numbers for a box of this image."""
        x1, y1, x2, y2 = corners = sample.in_pixels(xyxy) if self.in_pixels else xyxy
        if self.form == "corners":
            return corners
        x, y = ((x1 + x2) / 2, (y1 + y2) / 2) if self.form == "centre and size" else (x1, y1)
        return x, y, x2 - x1, y2 - y1


def infer_convention(
    source: Source, boxes: dict[str, list[Values]], forms: Sequence[Form]
) -> Convention:
    """Return the convention under which most boxes fit their images. A tie goes to the first."""
    largest = [max(values) for listed in boxes.values() for values in listed]
    in_pixels = 2 * sum(value > MAX_FRACTION for value in largest) >= len(largest)
    conventions = [Convention(form, in_pixels) for form in forms]
    sizes = {}
    for image in list(boxes)[:: 1 + len(boxes) // IMAGES_EXAMINED] if forms[1:] else ():
        with suppress(UnreadableImageError, MalformedError):
            sizes[image] = _size_of(source.read(image)) if in_pixels else (1, 1)

    def count_misfits(convention: Convention) -> int:
        return sum(
            not _fits(convention.corners(values), size)
            for image, size in sizes.items()
            for values in boxes[image]
        )

    return min(conventions, key=count_misfits)


def _size_of(content: bytes) -> tuple[int, int]:
    image = decode(content, min_side=1)
    size: tuple[int, int] = image.info.get(TRUE_SIZE, image.size)
    return size


def _fits(corners: Values, size: tuple[int, int]) -> bool:
    return all(
        -OVERHANG * side <= low < high <= (1 + OVERHANG) * side
        for low, high, side in zip(corners[:2], corners[2:], size, strict=True)
    )

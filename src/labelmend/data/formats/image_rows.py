"""Match the rows of a dataset's CSV files to its images."""

import re

from labelmend.data.formats.labels import Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.sheet import Row, Sheet, open_sheet
from labelmend.data.formats.source import Source, stem

IGNORED_TABLES = ("changes", "auto_labels", "sample_submission")
"""These hold what models made, or the placeholder answers of a competition."""
BOX_COLUMN = re.compile(r"x_?(min|1)|bbox.*")
ImageRow = tuple[Sheet, Row, str]
"""A table, one of its rows, and the image that the row names."""


def image_rows(source: Source, labels: Labels) -> list[ImageRow]:
    """Return every row that names an image, and report the others to `labels`."""
    rows = []
    for file in source.with_suffix(".csv", ".tsv"):
        try:
            sheet = None if stem(file).lower() in IGNORED_TABLES else open_sheet(source, file)
            if sheet:
                rows += _match_images(sheet, source, labels)
        except MalformedError as error:
            labels.report("malformed_label", file, str(error))
    return rows


def _match_images(sheet: Sheet, source: Source, labels: Labels) -> list[ImageRow]:
    if any(map(BOX_COLUMN.fullmatch, sheet.keys)):
        raise MalformedError("it holds boxes, which are read from YOLO, COCO or VOC files only")
    if repeated := [name for name in sheet.keys if name and sheet.keys.count(name) > 1]:
        raise MalformedError(f"two columns are called {repeated[0]}")
    rows = []
    for row, name in sheet.named_rows():
        matches = [i for i in source.images_named(name, sheet.file) if i not in labels.not_images]
        where = f"line {row.line}"
        if image := labels.image_for(name or "an empty cell", matches, sheet.file, where):
            rows.append((sheet, row, image))
    return rows

"""CSV files with a column for the image, and one for each kind of label."""

import re
from collections import defaultdict

from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Column, Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.table import columns
from labelmend.data.formats.table.sheet import IMAGE_COLUMNS, Row, Sheet, key, open_sheet

NO_LABELS = ("changes", "auto_labels", "sample_submission")
"""What models made, and the made-up answers that come with a competition's data."""
ROBOFLOW = "_classes"
"""Its multi-label export: each column but the first is a class, whatever it is called."""
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
Entry = tuple[Sheet, Row, str]


def entries(source: Source, labels: Labels) -> list[Entry]:
    """Every row that names an image of the dataset, with that image."""
    found = []
    for file in source.with_suffix(".csv", ".tsv"):
        try:
            sheet = None if stem(file).lower() in NO_LABELS else open_sheet(source, file)
            if sheet:
                found += _resolved(sheet, source, labels)
        except MalformedError as error:
            labels.report("malformed_label", file, str(error))
    return found


def _resolved(sheet: Sheet, source: Source, labels: Labels) -> list[Entry]:
    if any(map(columns.BOX.fullmatch, sheet.keys)):
        raise MalformedError("it holds boxes, which are read from YOLO, COCO or VOC files only")
    if twice := [name for name in sheet.keys if name and sheet.keys.count(name) > 1]:
        raise MalformedError(f"two columns are called {twice[0]}")
    found = []
    for row, named in sheet.entries():
        meant = source.images_named(named, sheet.file)
        if image := labels.image_for(
            named or "an empty cell", meant, sheet.file, f"line {row.line}"
        ):
            found.append((sheet, row, image))
    return found


def read(source: Source, settings: Settings) -> Labels:
    labels = Labels()
    rows, values = entries(source, labels), defaultdict[str, list[str]](list)
    headings: dict[str, str] = {}
    for sheet, row, _ in rows:
        for name, heading in zip(sheet.keys, sheet.headings, strict=True):
            headings.setdefault(name, heading)
            values[name] += [cell] if (cell := sheet.cell(row, name)) else []
    chosen = columns.label_columns(values, settings) if rows else []
    if not settings.labels and all(stem(sheet.file) == ROBOFLOW for sheet, *_ in rows):
        chosen = [name for name in values if name and name != rows[0][0].image_key]
    if not chosen:
        return labels
    described = {name: columns.describe(headings[name], values[name], settings) for name in chosen}
    others = {name: own for name, own in values.items() if settings.group or name not in chosen}
    labels.columns, group = list(described.values()), columns.group_column(others, settings)
    for sheet, row, image in rows:
        stated = [sheet.cell(row, name) for name in columns.SPLITS if name in sheet.keys]
        words = [*stated, *re.split(r"[-_.]", stem(sheet.file)), *image.split("/")[:-1]]
        labels.split_words.setdefault(image, words)
        if group and group in sheet.keys:
            labels.groups[image] = sheet.cell(row, group)
        _add(labels, image, sheet, row, described)

    used = {*chosen, group, "", *IMAGE_COLUMNS, *columns.SPLITS}
    if unused := ", ".join(heading for name, heading in headings.items() if name not in used):
        labels.notes.append(f"Columns not taken for labels: {unused}. --labels chooses others.")
    if group:
        labels.notes.append(f"Images of the same {headings[group]} share a fold.")
    if missing := sum(cell in MISSING for name in chosen for cell in values[name]):
        labels.notes.append(f"Cells such as NA, taken as unlabelled: {missing}.")
    return labels


def _add(labels: Labels, image: str, sheet: Sheet, row: Row, described: dict[str, Column]) -> None:
    where = f"line {row.line}"
    annotation = labels.annotations.setdefault(image, Annotation(sheet.file, where=where))
    if "".join(row.cells[len(sheet.keys) :]).strip():
        detail = f"{len(row.cells)} cells under {len(sheet.keys)} headings"
        annotation.faults.append(("malformed_label", where, detail))
        return
    for name, column in described.items():
        if name in sheet.keys and (cell := sheet.cell(row, name)) and cell not in MISSING:
            said = column.parse(cell)
            if {*annotation.cells.setdefault(column.name, said)} != {*said}:
                first = f"{annotation.file} {annotation.where}"
                detail = f"{key(name)} differs in {first}, which is the one audited"
                labels.report("conflicting_labels", sheet.file, detail, where, image)

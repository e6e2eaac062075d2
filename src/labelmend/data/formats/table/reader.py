"""Read tables with a column for the image, and others for boxes or for each kind of label."""

import re
from collections import defaultdict
from collections.abc import Collection

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.folders import reader as folders
from labelmend.data.formats.image_column import IMAGE_COLUMNS
from labelmend.data.formats.image_rows import CSV, JSON_LINES, ImageRow, image_rows
from labelmend.data.formats.labels import Annotation, Column, Labels
from labelmend.data.formats.masks.sets import mask_sets
from labelmend.data.formats.sheet import Row, Sheet, column_key
from labelmend.data.formats.source import Source, stem, suffix
from labelmend.data.formats.table import columns
from labelmend.data.formats.table.boxes import box_tables, holds_shapes, read_boxes, unread_shapes
from labelmend.data.images import EXTENSIONS

ROBOFLOW_TABLE = "_classes"
"""In Roboflow's multi-label export each column but the first is a class, whatever its name."""
NO_LABEL_COLUMN = "none of its columns looks like labels; --labels names one"


def by_column(rows: list[ImageRow]) -> tuple[dict[str, str], columns.Values]:
    """Return the heading and the filled cells of each column, by its key."""
    headings: dict[str, str] = {}
    values = defaultdict[str, list[str]](list)
    for sheet, row, _ in rows:
        for name, heading in zip(sheet.keys, sheet.headings, strict=True):
            headings.setdefault(name, heading)
            values[name] += [cell] if (cell := sheet.cell(row, name)) else []
    return headings, values


def read(source: Source, settings: Settings, extensions: Collection[str] = CSV) -> Labels:
    """Read the labels of all tables, with notes on which columns were taken for labels.

    Raises:
        InputError: It is unclear which columns hold labels, or `--labels` names one that is absent.
    """
    labels = Labels(task="classes")
    rows = image_rows(source, labels, extensions)
    of_shapes = {sheet.file for sheet in _sheets(rows) if holds_shapes(sheet, settings)}
    others = [row for row in rows if row[0].file not in of_shapes]
    asks_for_classes = settings.task == "classes" or settings.labels
    if settings.task != "boxes" and _labels_most(others, rows, settings):
        rows = others
        if of_shapes and not asks_for_classes:
            labels.notes.append(f"The shapes in {min(of_shapes)} are left out; see --task boxes.")
    elif not asks_for_classes:
        if tables := box_tables(source, rows, settings, labels):
            read_boxes(tables, labels)
            return labels
        # The classes in a table of shapes are those of objects, and not of whole images.
        _report_shapes([sheet for sheet in _sheets(rows) if sheet.file in of_shapes], labels)
        rows = [] if of_shapes or settings.task == "boxes" else rows
    return _read_classes(source, rows, settings, labels)


def _labels_most(others: list[ImageRow], rows: list[ImageRow], settings: Settings) -> bool:
    """Return whether the tables without shapes have labels, and name most images."""
    if len(others) == len(rows):
        return True
    keys: columns.Values = {key: [] for sheet in _sheets(others) for key in sheet.keys}
    if settings.labels:
        return column_key(settings.labels.split(",")[0]) in keys
    images, all_images = ({image for *_, image in some} for some in (others, rows))
    is_enough = settings.task == "classes" or 2 * len(images) > len(all_images)
    return is_enough and bool(columns.named_label_columns(keys, settings))


def _read_classes(
    source: Source, rows: list[ImageRow], settings: Settings, labels: Labels
) -> Labels:
    headings, values = by_column(rows)
    chosen = _choose_label_columns(source, rows, values, settings) if rows else []
    if not chosen:
        # A stale row of a metadata table says nothing about the labels in another format.
        metadata = {sheet.file for sheet, *_ in rows}
        labels.lint = [finding for finding in labels.lint if finding.file not in metadata]
        labels.passed_over |= dict.fromkeys(metadata, NO_LABEL_COLUMN)
        return labels
    label_columns = {
        name: columns.parse_column(headings[name], values[name], settings) for name in chosen
    }
    labels.columns = list(label_columns.values())
    # A table with no label column is only metadata, and no image's label file.
    for sheet, row, image in rows:
        if not label_columns.keys().isdisjoint(sheet.keys):
            _add_row(labels, image, sheet, row, label_columns)

    labels.notes.append(f"Columns taken for labels: {', '.join(headings[n] for n in chosen)}.")
    used = {*chosen, columns.group_column(values, settings), "", *IMAGE_COLUMNS}
    used.update(columns.split_columns(values), (sheet.image_key for sheet, *_ in rows))
    if listed := ", ".join(heading for name, heading in headings.items() if name not in used):
        labels.notes.append(f"Columns kept as metadata: {listed}. --labels chooses others.")
    if missing := sum(cell in columns.MISSING for name in chosen for cell in values[name]):
        labels.notes.append(f"Cells such as NA, taken as unlabelled: {missing}.")
    for name, column in label_columns.items():
        if not (column.separator or settings.tag_separator) and columns.words_combine(values[name]):
            labels.notes.append(
                f"Each cell of {column.name} is one class. If its words are tags, give"
                " --tag-separator ' '."
            )
    return labels


def read_json_lines(source: Source, settings: Settings) -> Labels:
    """Read the labels of all JSON Lines files, as `read` does those of CSV files."""
    return read(source, settings, JSON_LINES)


def _report_shapes(sheets: list[Sheet], labels: Labels) -> None:
    """Report the tables whose shapes are in a form that is not read."""
    remedy = "export PNG masks or COCO, or give --task classes to audit its other labels"
    for sheet in sheets:
        if cause := unread_shapes(sheet):
            labels.report("malformed_label", sheet.file, f"{cause}; {remedy}")


def _sheets(rows: list[ImageRow]) -> list[Sheet]:
    return list({sheet.file: sheet for sheet, *_ in rows}.values())


def _choose_label_columns(
    source: Source, rows: list[ImageRow], values: columns.Values, settings: Settings
) -> list[str]:
    """Return the keys of the label columns. Raise InputError where that would be a guess."""
    if not settings.labels and all(stem(sheet.file) == ROBOFLOW_TABLE for sheet, *_ in rows):
        return [name for name in values if name and name != rows[0][0].image_key]
    image_keys = {sheet.image_key for sheet in _sheets(rows)}
    values = {
        name: cells
        for name, cells in values.items()
        if settings.labels or not (name in image_keys or _names_files(source, cells))
    }
    if named := columns.named_label_columns(values, settings):
        return named
    if not (candidates := columns.candidate_columns(values, settings)):
        return []
    if settings.task == settings.format == "auto" and mask_sets(source, settings.masks):
        return []  # The masks are the labels, and the table describes their images.

    files = " and ".join(dict.fromkeys(sheet.file for sheet, *_ in rows))
    problem = f"no column of {files} is named as labels, and they could be in"
    remedy = f"name them with --labels, as in --labels {candidates[0]}"
    if settings.format == "auto" and _folders_disagree(source, rows, candidates, settings):
        if not any(sheet.has_header for sheet in _sheets(rows)):
            return []  # It is a list of the images with the indices of their folders.
        raise InputError(
            f"{problem} {', '.join(candidates)} or in the names of the images' folders;"
            f" {remedy}, or give --format folders"
        )
    all_binary = all(columns.is_binary(values[name]) for name in candidates)
    awaiting_labels = settings.verb == "select" and _blank_together(rows, candidates)
    if len(candidates) > 1 and not (all_binary or awaiting_labels):
        raise InputError(f"{problem} any of {', '.join(candidates)}; {remedy}")
    return candidates


def _names_files(source: Source, cells: list[str]) -> bool:
    """Return whether a column holds the paths of files, as a column `label` does those of masks."""
    return bool(cells) and all(
        suffix(cell) in EXTENSIONS and source.find_images(cell, "") for cell in cells[:10]
    )


def _blank_together(rows: list[ImageRow], candidates: list[str]) -> bool:
    """Return whether some row leaves all these columns empty, as a pool leaves its labels."""
    return any(
        all(name in sheet.keys and not sheet.cell(row, name) for name in candidates)
        for sheet, row, _ in rows
    )


def _folders_disagree(
    source: Source, rows: list[ImageRow], candidates: list[str], settings: Settings
) -> bool:
    """Return whether the images lie in class folders that no candidate column repeats."""
    in_folders = folders.read(source, settings).annotations
    classes = {
        image: column_key(label.cells[folders.COLUMN][0]) for image, label in in_folders.items()
    }
    stems = {re.sub(r"[\d_]", "", name) for name in classes.values()}
    if len(stems) < 2 and "class" not in stems:  # `batch1` and `batch2` are no classes
        return False
    cells = {
        column_key(sheet.cell(row, n))
        for sheet, row, _ in rows
        for n in candidates
        if n in sheet.keys
    }
    return {*cells, *candidates}.isdisjoint(classes.values())


def _add_row(
    labels: Labels, image: str, sheet: Sheet, row: Row, label_columns: dict[str, Column]
) -> None:
    """Add a row's labels to its image. An earlier row's labels win, and a conflict is reported."""
    where = row.where
    annotation = labels.annotations.setdefault(image, Annotation(sheet.file, where=where))
    if "".join(row.cells[len(sheet.keys) :]).strip():
        detail = f"{len(row.cells)} cells under {len(sheet.keys)} headings"
        annotation.faults.append(("malformed_label", where, detail))
        return
    for name, column in label_columns.items():
        if name in sheet.keys and (cell := sheet.cell(row, name)) and cell not in columns.MISSING:
            names = column.parse(columns.unescaped(cell))
            if set(annotation.cells.setdefault(column.name, names)) != set(names):
                first = f"{annotation.file} {annotation.where}"
                detail = f"{name} differs in {first}, which is the one audited"
                labels.report("conflicting_labels", sheet.file, detail, where, image)

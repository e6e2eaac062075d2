"""Turn the cells of a table, or class folders, into label heads and each image's labels."""

import re
from collections import Counter

from labelmend.core.dataset import Dataset, Head
from labelmend.core.errors import InputError
from labelmend.data.formats.labels import Column, Labels
from labelmend.data.tags import composed

MAX_CLASSES = 5000
NO_TAG = re.compile(r"no[ _-]?(findings?|tags?|labels?)|none|normal|negative|healthy|\[\]", re.I)
"""In a column of tags, such a name means that there is none, if it always stands alone."""
Cell = list[str]
"""The class, or the tags, of one image in one column. It is empty for an unlabelled image."""


def add_heads(dataset: Dataset, labels: Labels, declared: list[str]) -> None:
    """Give the dataset a head for each column of classes and for each tag, and label its samples.

    A sample with no label in any column is left with no label file, as in every other format. The
    `declared` names are classes of the only column, whether or not a label uses them.

    Raises:
        InputError: There are more than `MAX_CLASSES` classes.
    """
    for column in labels.columns:
        annotations = (labels.annotations.get(sample.image) for sample in dataset.samples)
        cells = _unify_spellings([a.cells.get(column.name, []) if a else [] for a in annotations])
        dataset.columns.append(column.name)
        heads = (
            _tag_heads(column, cells) if column.separator else _class_heads(column, cells, declared)
        )
        if not heads and any(cells):
            for sample, cell in zip(dataset.samples, cells, strict=True):
                if cell:
                    sample.pending_cells[column.name] = cell[0]
            dataset.notes.append(f"{column.name} has fewer than two classes, and is left out.")
        for head in heads:
            # Two columns may have a class of the same name, whereas a tag's head has only its own.
            prefix = f"{head.name}: " if len(labels.columns) > 1 and not head.tag else ""
            _add_head(dataset, head, prefix, cells)
    for sample in dataset.samples:
        if not (sample.labels or sample.pending_cells or sample.damaged):
            sample.label_file = ""


def _unify_spellings(cells: list[Cell]) -> list[Cell]:
    """Give names that differ only in their Unicode form the form that is most common."""
    spelling: dict[str, str] = {}
    for name, _ in Counter(name for cell in cells for name in cell).most_common():
        spelling.setdefault(composed(name), name)
    return [[spelling[composed(name)] for name in cell] for cell in cells]


def _class_heads(column: Column, cells: list[Cell], declared: list[str]) -> list[Head]:
    """Return the column's one head, or none if it has fewer than two classes."""
    spellings = [*declared, *(name for cell in cells for name in cell)]
    names = sorted({composed(name): name for name in spellings}.values())
    return [Head(name=column.name, column=column.name, classes=names)] if len(names) > 1 else []


def _tag_heads(column: Column, cells: list[Cell]) -> list[Head]:
    """Return a head for each tag, whose two classes are its absence and its presence."""
    names = sorted({name for cell in cells for name in cell})
    combined = {name for cell in cells if len(cell) > 1 for name in cell}
    no_tag = next((name for name in names if NO_TAG.fullmatch(name) and name not in combined), "")
    return [
        Head(
            name=f"{column.name}: {tag}",
            column=column.name,
            classes=[f"no {tag}", tag],
            tag=tag,
            separator=column.separator,
            nothing=no_tag,
        )
        for tag in names
        if tag != no_tag
    ]


def _add_head(dataset: Dataset, head: Head, prefix: str, cells: list[Cell]) -> None:
    head.first = len(dataset.classes)
    dataset.heads.append(head)
    dataset.classes += [prefix + name for name in head.classes]
    if len(dataset.classes) > MAX_CLASSES:
        raise InputError(f"{head.column} brings the classes above the limit of {MAX_CLASSES}")
    index_of = {name: index for index, name in enumerate(head.classes)}
    for sample, cell in zip(dataset.samples, cells, strict=True):
        if cell:
            index = int(head.tag in cell) if head.tag else index_of[cell[0]]
            sample.labels.append(head.first + index)

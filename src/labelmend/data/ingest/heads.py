"""From the cells of a table, or from class folders, to label heads and each image's labels."""

import re
from collections.abc import Iterator

from labelmend.core.dataset import Dataset, Head
from labelmend.core.errors import InputError
from labelmend.data.formats.labels import Column, Labels

MAX_CLASSES = 5000
NOTHING = re.compile(r"no[ _-]?(findings?|tags?|labels?)|none|normal|negative|healthy", re.I)


def add_heads(dataset: Dataset, labels: Labels) -> None:
    """Images with no label at all are left with no label file, as in every other format."""
    said = [a.cells if (a := labels.annotations.get(s.image)) else {} for s in dataset.samples]
    for column in labels.columns:
        cells = [own.get(column.name) for own in said]
        heads = list(_heads(column, [cell for cell in cells if cell]))
        dataset.columns.append(column.name)
        if not heads and any(cells):
            for sample, cell in zip(dataset.samples, cells, strict=True):
                sample.lone |= {column.name: cell[0]} if cell else {}
            dataset.notes.append(f"{column.name} has fewer than two classes, and is left out.")
        for head in heads:
            head.first, number = len(dataset.classes), {c: i for i, c in enumerate(head.classes)}
            dataset.heads.append(head)
            several = len(labels.columns) > 1 and not head.tag
            dataset.classes += [f"{head.name}: " * several + name for name in head.classes]
            if len(dataset.classes) > MAX_CLASSES:
                raise InputError(
                    f"{column.name} brings the classes above the limit of {MAX_CLASSES}"
                )
            for sample, cell in zip(dataset.samples, cells, strict=True):
                if cell:
                    own = int(head.tag in cell) if head.tag else number[cell[0]]
                    sample.labels.append(head.first + own)
    for sample in dataset.samples:
        if not (sample.labels or sample.lone or sample.damaged):
            sample.label_file = ""


def _heads(column: Column, cells: list[list[str]]) -> Iterator[Head]:
    names = sorted({name for cell in cells for name in cell})
    if not column.separator:
        yield from [Head(name=column.name, column=column.name, classes=names)] * (len(names) > 1)
        return
    in_company = {name for cell in cells if len(cell) > 1 for name in cell}
    nothing = next((n for n in names if NOTHING.fullmatch(n) and n not in in_company), "")
    for tag in (name for name in names if name != nothing):
        yield Head(
            name=f"{column.name}: {tag}",
            column=column.name,
            classes=[f"no {tag}", tag],
            tag=tag,
            separator=column.separator,
            nothing=nothing,
        )

"""Add the classes that a `classes.txt` names but no label uses yet."""

from itertools import count

from labelmend.core.dataset import Dataset
from labelmend.core.errors import InputError
from labelmend.data.formats.first_labels import listed_classes
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.source import Source
from labelmend.data.tags import composed


def declared_classes(source: Source, labels: Labels) -> list[str]:
    """Return the names in the dataset's list of classes, if it is a list for these labels.

    That is so if there is no label yet, or if one column of classes uses only names on the list.
    The readers of boxes and masks take their own lists.

    Raises:
        InputError: There is no label, and the list cannot be read or several disagree.
    """
    if labels.task == "masks" or (labels.task == "boxes" and labels.annotations):
        return []
    if len(labels.columns) > 1 or any(column.separator for column in labels.columns):
        return []
    cells = (cell for one in labels.annotations.values() for cell in one.cells.values())
    used = {composed(name) for cell in cells for name in cell}
    try:
        names = listed_classes(source)
    except InputError:
        if used:  # The labels say what the classes are, so the file is not needed.
            return []
        raise
    return names if used <= set(map(composed, names)) else []


def without_declared_classes(dataset: Dataset) -> Dataset:
    """Return the dataset as it would be read if it had no list of classes."""
    if not dataset.has_declared_classes:
        return dataset
    used = sorted({label for sample in dataset.samples for label in sample.labels})
    used = used if len(used) > 1 else []
    classes, index_of = [dataset.classes[label] for label in used], dict(zip(used, count()))
    heads = [head.model_copy(update={"classes": classes}) for head in dataset.heads if classes]
    samples = [
        sample.model_copy(update={"labels": [index_of[n] for n in sample.labels if classes]})
        for sample in dataset.samples
    ]
    return dataset.model_copy(update={"classes": classes, "heads": heads, "samples": samples})

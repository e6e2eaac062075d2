"""Translate between a dataset and the plain keys and labels that a round works with."""

import numpy as np

from labelmend.active.bound import Flags
from labelmend.active.pool_state import PoolState, Snapshot
from labelmend.active.record import keys
from labelmend.core.dataset import Dataset, Head, Sample, cell_of
from labelmend.data.groups import DuplicateIndex

UNLABELLED: dict[str, object] = {"labels": [], "boxes": [], "mask": None, "label_file": ""}


def heads_of(dataset: Dataset, column: str) -> list[Head]:
    """Return the heads of a column: one for a class, or one for each tag."""
    return [head for head in dataset.heads if head.column == column]


def take_snapshot(dataset: Dataset) -> Snapshot:
    """Return what a round needs to know of the dataset."""
    samples, cells = dataset.samples, {}
    for column in dataset.columns or [""]:
        heads = heads_of(dataset, column)
        cells[column] = [_cell(sample, heads, column) for sample in samples]
    return Snapshot(
        digest=dataset.digest(),
        keys=keys(samples),
        usable=np.array([not (s.damaged or s.model_labelled or s.held_out) for s in samples]),
        cells=cells,
        separators={head.column: head.separator for head in dataset.heads},
        mended=sum(sample.model_labelled for sample in samples),
    )


def _cell(sample: Sample, heads: list[Head], column: str) -> str | None:
    """Return an image's label as text, which is empty for boxes and masks, or None for no label."""
    if not column:
        return "" if sample.label_file and (sample.class_ids or not sample.mask) else None
    if not heads or heads[0].given(sample) < 0:
        return sample.pending_cells.get(column)
    return cell_of(heads, [head.classes[head.given(sample)] for head in heads])


def all_labels(state: PoolState) -> dict[str, Flags]:
    """Return, by column, which images have a person's label and are not held out."""
    return {column.name: column.labelled for column in state.columns}


def labels_outside_calibration(dataset: Dataset, state: PoolState) -> dict[str, Flags]:
    """Return, by column, the labels that the model which is to be certified may train on.

    Whoever labels an image of the calibration set may label its copies or its group along with it.
    Such labels are left out too, or the model would do better on that set than on the pool.
    """
    samples, leaking = dataset.samples, np.zeros(len(dataset.samples), bool)
    members = np.flatnonzero(state.in_calibration_set).tolist()
    if members and state.volunteered.any():
        duplicates, groups = DuplicateIndex(dataset), {samples[row].group for row in members} - {""}
        for row in members:
            duplicates.add(row)
        for row in np.flatnonzero(state.volunteered).tolist():
            leaking[row] = samples[row].group in groups or duplicates.has(row)
    return {c.name: c.labelled & ~c.in_calibration_set & ~leaking for c in state.columns}


def training_samples(dataset: Dataset, kept: dict[str, Flags]) -> list[Sample]:
    """Return the dataset's images with only the labels that `kept` flags in each column."""
    samples = []
    for row, sample in enumerate(dataset.samples):
        if any(flags[row] for flags in kept.values()):
            heads = (head for head in dataset.heads if kept[head.column][row])
            sample = sample.model_copy(
                update={"labels": [h.first + h.given(sample) for h in heads]}
            )
        elif sample.label_file:
            sample = sample.model_copy(update=UNLABELLED)
        samples.append(sample)
    return samples

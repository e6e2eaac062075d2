"""Where each image stands as a round begins: trained on, in the random sample, or in the pool.

The bound needs the random sample to be a fair draw from the pool, and round after round it is kept
so. Whatever rule takes images out of the pool takes them out of the sample too.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labelmend.active.record import Record, Round, keys
from labelmend.core.dataset import Dataset, Head, Sample, cell_of
from labelmend.core.settings import Settings

Flags = NDArray[np.bool_]


@dataclass
class Column:
    """Arrays run over the dataset's images."""

    name: str
    heads: list[Head]
    cells: list[str | None]
    """What a person said; None for nothing."""
    sample: Flags
    pool: Flags
    """Unlabelled, and never asked for."""


@dataclass
class Standing:
    dataset: Dataset
    record: Record
    now: Round
    keys: list[str]
    asked: Flags
    columns: list[Column]
    """Boxes and masks count as one column without heads."""

    @classmethod
    def of(cls, dataset: Dataset, settings: Settings, record: Record) -> Self:
        samples, own = dataset.samples, keys(dataset.samples)
        now = Round(dataset_digest=dataset.digest(), labelled=0)
        if record.rounds and record.rounds[-1].dataset_digest == now.dataset_digest:
            now.said = record.rounds.pop().said  # nothing was answered, so that round runs again
        asked, now.mended = record.asked(), sum(sample.model_labelled for sample in samples)
        standing = cls(dataset, record, now, own, np.array([key in asked for key in own]), [])
        free = [not (s.damaged or s.model_labelled or s.held_out) for s in samples]
        standing.columns = [standing._column(n, np.array(free)) for n in dataset.columns or [""]]
        now.labelled = int(standing.labelled.sum())
        return standing

    def _column(self, name: str, free: Flags) -> Column:
        samples, record = self.dataset.samples, self.record
        heads = [head for head in self.dataset.heads if head.column == name]
        cells = [_given(sample, heads, name) for sample in samples]
        said, sample = record.said(name), record.sample(name)
        merged = np.array([c in said.get(k, ()) for k, c in zip(self.keys, cells, strict=True)])
        merged &= ~self.asked
        self.now.merged[name] = int(merged.sum())

        last, released = (record.rounds or [self.now])[-1], sorted(sample)
        if self.now.mended <= last.mended:  # or else mend took the easiest of the pool
            released, before = sorted(sample & said.keys()), last.merged.get(name, 0)
            share = (merged.sum() - before) / max(1, len(said.keys() - record.asked()) - before)
            released = released[: math.ceil(max(0, share) * len(released))]
        self.now.released[name], sample = released, sample - {*released}
        unlabelled = np.array([cell is None for cell in cells])
        return Column(
            name,
            heads,
            [cell if human else None for cell, human in zip(cells, free & ~merged, strict=True)],
            sample=np.array([key in sample for key in self.keys]) & free,
            pool=unlabelled & free & ~self.asked,
        )

    @property
    def labelled(self) -> Flags:
        return np.asarray(
            np.array([[cell is not None for cell in own.cells] for own in self.columns]).any(0)
        )

    @property
    def pool(self) -> Flags:
        return np.asarray(np.array([column.pool for column in self.columns]).any(0))

    @property
    def sample(self) -> Flags:
        return np.asarray(np.array([column.sample for column in self.columns]).any(0))

    def lessons(self, without: Flags | None = None) -> list[Sample]:
        """The dataset with people's labels only, and with none on the images `without`."""
        shown, found = self.labelled & (True if without is None else ~without), []
        for row, sample in enumerate(self.dataset.samples):
            if sample.label_file:
                heads = (h for c in self.columns if c.cells[row] is not None for h in c.heads)
                kept: dict[str, object] = {"labels": [h.first + h.given(sample) for h in heads]}
                sample = sample.model_copy(update=kept if shown[row] else _BARE)
            found.append(sample)
        return found

    def by_ticket(self, among: Flags) -> list[int]:
        return sorted(
            np.flatnonzero(among).tolist(), key=lambda r: self.record.ticket(self.keys[r])
        )

    def calibration(self, column: Column) -> list[int]:
        """The sample, as far as it is complete: up to the first ticket that was never asked for."""
        rows = self.by_ticket(column.sample | column.pool)
        rows = rows[: next((n for n, row in enumerate(rows) if column.pool[row]), len(rows))]
        while rows and column.cells[rows[-1]] is None:
            rows.pop()
        return rows


_BARE: dict[str, object] = {"labels": [], "boxes": [], "mask": None, "label_file": ""}


def _given(sample: Sample, heads: list[Head], column: str) -> str | None:
    if not column:
        return "" if sample.label_file and (sample.taught or not sample.mask) else None
    if not heads or heads[0].given(sample) < 0:
        return sample.lone.get(column)
    return cell_of(heads, [head.classes[head.given(sample)] for head in heads])

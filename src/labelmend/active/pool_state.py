"""Where each image stands in a round: in the training set, the calibration set or the pool.

This module sees only keys and labels, so that rounds can be simulated without images or a model.
"""

import json
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from labelmend.active.bound import Flags
from labelmend.active.calibration_set import Column, Draws, random_keys
from labelmend.active.copied import copied_auto_labels
from labelmend.active.record import FORMAT_VERSION, Record, Round, auto_labels_given
from labelmend.core.hashing import digest
from labelmend.core.settings import Settings

ENOUGH_ERRORS = 25
"""The calibration set stops growing once the allowed error would show this often in it."""


@dataclass
class Snapshot:
    """The dataset as a round finds it. Lists and arrays run over its images."""

    digest: str
    keys: list[str]
    usable: Flags
    """Not held out, damaged or labelled by `mend`."""
    cells: dict[str, list[str | None]]
    """The labels by column. Boxes and masks have one column without a name."""
    separators: dict[str, str] = field(default_factory=dict)
    """For each column of tags, what separates them."""
    mended: int = 0

    def labels_digest(self) -> str:
        """Return a digest of the labels and of which images are usable.

        The dataset's digest leaves out splits, and columns that have only one class so far.
        """
        return digest(json.dumps([self.cells, self.usable.tolist()]).encode())[:16]


class PoolState:
    """One round, from the record of the earlier ones until `finish` adds it to that record.

    Args:
        snapshot: The dataset.
        record: The earlier rounds. It is changed in place.
        settings: The options of this round.
        start_model: The digest of the `--start-from` model, if there is one.
    """

    def __init__(
        self, snapshot: Snapshot, record: Record, settings: Settings, start_model: str = ""
    ) -> None:
        self.snapshot, self.record, self.settings = snapshot, record, settings
        self.keys = snapshot.keys
        self.notes: list[str] = []
        self.round = Round(
            dataset_digest=snapshot.digest,
            labels_digest=snapshot.labels_digest(),
            labelled=0,
            mended=snapshot.mended,
            start_model=start_model,
        )
        self._replaced = self._take_back_unanswered_rounds()
        self.asked = self.flags(record.asked())
        cells = {name: self._labels_by_people(name) for name in snapshot.cells}

        self.round.salt = self._salt()
        self.random_key = random_keys(self.round.salt, self.keys)
        rounds = [past for past in record.rounds if past.salt == self.round.salt]
        self.columns = [self._column(name, cells[name], rounds) for name in cells]
        self.round.labelled = int(self.labelled.sum())
        if not rounds and self.has_bound:
            self.round.labelled_before = self.keys_of(self.labelled)
        before = self.flags((rounds or [self.round])[0].labelled_before)
        self.volunteered: Flags = self.labelled & ~self.asked & ~before
        """Labelled since the calibration set began, although no round asked for it."""

    def flags(self, keys: Collection[str]) -> Flags:
        """Return which images have one of these keys."""
        wanted = set(keys)
        return np.array([key in wanted for key in self.keys], bool)

    def keys_of(self, flags: Flags) -> list[str]:
        """Return the keys of the flagged images."""
        return [self.keys[row] for row in np.flatnonzero(flags).tolist()]

    @property
    def has_bound(self) -> bool:
        """Whether this round auto-labels, and therefore keeps a calibration set."""
        return self.settings.max_error > 0 and "" not in self.snapshot.cells

    @property
    def is_final(self) -> bool:
        """Whether this run asks for nothing, and no pending round has shown a test on its data.

        Such a run takes a large share of the risk. That must be decided before the errors are seen.
        """
        pending = any(past.has_same_data(self.round) for past in self.record.rounds[-1:])
        return not self.settings.budget and not pending

    @property
    def labelled(self) -> Flags:
        return np.asarray(np.any([column.labelled for column in self.columns], 0))

    @property
    def pool(self) -> Flags:
        return np.asarray(np.any([column.pool for column in self.columns], 0))

    @property
    def in_calibration_set(self) -> Flags:
        return np.asarray(np.any([column.in_calibration_set for column in self.columns], 0))

    @property
    def in_training_set(self) -> Flags:
        """Labelled or asked for, and in no column's pool or calibration set."""
        return (self.labelled | self.asked) & ~self.in_calibration_set & ~self.pool

    def by_random_key(self, among: Flags) -> list[int]:
        """Return the rows of the flagged images, by ascending random key."""
        rows = np.flatnonzero(among)
        return [int(row) for row in rows[np.argsort(self.random_key[rows])]]

    def _take_back_unanswered_rounds(self) -> list[Round]:
        """Remove the last rounds from the record if the dataset is unchanged, to run them again.

        A run that asks for nothing leaves a round that asked for something to wait.
        """
        rounds, replaced = self.record.rounds, list[Round]()
        while rounds and rounds[-1].has_same_data(self.round):
            if rounds[-1].asked and not self.settings.budget:
                break
            replaced.append(rounds.pop())
        for name in self.snapshot.cells:  # Their auto-labels are out, and may yet be copied in.
            self.round.auto_labels[name] = auto_labels_given(replaced, name, self.snapshot.cells)
        return replaced

    def _labels_by_people(self, name: str) -> list[str | None]:
        """Return a column's labels, without those of a model or of an unusable image."""
        cells, asked = self.snapshot.cells[name], set(self.record.asked())
        given = auto_labels_given(self.record.rounds, name, self.snapshot.cells)
        labels = {key: cell for key, cell in zip(self.keys, cells, strict=True) if cell}
        copied = copied_auto_labels(
            labels,
            {key: auto_labels for key, auto_labels in given.items() if key not in asked},
            set(labels.values()),
            self.snapshot.separators.get(name, ""),
        )
        self.round.merged[name] = len(copied)
        by_people = (self.snapshot.usable & ~self.flags(copied)).tolist()
        return [cell if kept else None for cell, kept in zip(cells, by_people, strict=True)]

    def _salt(self) -> str:
        """Return the salt of the current calibration set, or a new one if it cannot be used."""
        rounds, start_model = self.record.rounds, self.round.start_model
        if rounds:
            current = [past for past in rounds if past.salt == rounds[-1].salt]
            usable = set(self.keys_of(self.snapshot.usable))
            draws = [Draws.of(current, name, set()) for name in self.snapshot.cells]
            if not current[0].salt:
                reason = "the record does not show that the earlier one still stands for the pool"
            elif start_model and start_model != current[0].start_model:
                reason = "the --start-from model may have been trained on the earlier one"
            elif self.has_bound and any(
                column.has_lost_too_many(usable, self.settings.max_error) for column in draws
            ):
                lost = max(len(column.members - usable) for column in draws)
                reason = (
                    f"the earlier one lost {lost} of its images, which were deleted, damaged,"
                    " held out or labelled by mend"
                )
            else:
                return current[0].salt
            if any(column.members for column in draws):
                self.notes.append(
                    f"A new random sample begins, because {reason}. The earlier sample's labels"
                    " are used for training."
                )
        return digest(
            f"{self.record.seed} {len(rounds)} {self.snapshot.digest} {start_model}".encode()
        )[:16]

    def _column(self, name: str, cells: list[str | None], rounds: list[Round]) -> Column:
        labelled, usable = np.array([cell is not None for cell in cells]), self.snapshot.usable
        draws = Draws.of(rounds, name, set(self.keys_of(labelled)))
        in_calibration_set = self.flags(draws.members) & usable
        # An image that was drawn for another column only must stay drawable for this one.
        drawn = self.flags([key for past in rounds for keys in past.drawn.values() for key in keys])
        released = [key for past in rounds for keys in past.released.values() for key in keys]
        chosen = (self.asked & ~drawn) | self.flags(released)
        empty = np.array([cell is None for cell in self.snapshot.cells[name]])
        self.round.drawn[name], self.round.released[name], self.round.joined[name] = [], [], []
        return Column(
            name=name,
            cells=cells,
            labelled=labelled,
            pool=empty & usable & ~chosen & ~in_calibration_set,
            in_calibration_set=in_calibration_set,
            times_skipped=np.array([draws.times_skipped.get(key, 0) for key in self.keys]),
            cohort=np.array([draws.cohorts.get(key, -1) for key in self.keys]),
            lost_keys=random_keys(self.round.salt, [*draws.members - {*self.keys_of(usable)}]),
        )

    def draws_wanted(self) -> int:
        """Return how much of the budget goes to the calibration set."""
        if not self.has_bound:
            return 0
        wanted = [self.still_to_draw(column) for column in self.columns if column.pool.any()]
        return min(self._quota, int(np.any(wanted, 0).sum()))

    def still_to_draw(self, column: Column) -> Flags:
        """Return the images that a column's calibration set lacks to reach its full size."""
        size = ENOUGH_ERRORS / self.settings.max_error
        return np.asarray(column.drawable & (self.random_key < size / (size + column.pool.sum())))

    @property
    def _quota(self) -> int:
        return round(self.settings.budget * self.settings.random_share) if self.has_bound else 0

    def choose(self, row: int) -> bool:
        """Move an image to the training set, and return whether it must be asked for.

        One that is in the calibration set has been asked for already, and costs nothing.
        """
        in_pool = any(column.pool[row] for column in self.columns)
        for column in self.columns:
            if column.in_calibration_set[row]:
                self.round.released[column.name].append(self.keys[row])
            column.pool[row] = column.in_calibration_set[row] = False
        return in_pool

    def draw(self, count: int) -> list[int]:
        """Add the images with the lowest random keys to the calibration set, and return them."""
        drawable = np.asarray(np.any([column.drawable for column in self.columns], 0))
        rows = self.by_random_key(drawable)[:count]
        for column in self.columns:
            # Somebody may be labelling the list of a replaced round, so its draws stand.
            standing = self.flags(
                [
                    key
                    for past in self._replaced
                    if past.salt == self.round.salt
                    for key in past.drawn.get(column.name, ())
                ]
            )
            standing[rows] = True
            drawn = standing & (column.pool | column.unanswered)
            if self._quota or drawn.any():
                joined = (column.pool | column.in_calibration_set) & (column.cohort < 0)
                self.round.joined[column.name] = self.keys_of(joined)
            self.round.drawn[column.name] = [self.keys[row] for row in self.by_random_key(drawn)]
            column.pool &= ~drawn
            column.in_calibration_set |= drawn
        return rows

    def finish(self, listed: list[int]) -> list[int]:
        """Add this round to the record, and return the other images that still wait for a label.

        Args:
            listed: The images of this round's `to_label.csv`, in its order.
        """
        asked = [self.keys[row] for row in listed]
        drawn = [key for keys in self.round.drawn.values() for key in keys]
        self.round.asked = list(dict.fromkeys([*asked, *drawn]))
        self.record.rounds.append(self.round)
        self.record.runs += 1
        self.record.format_version = FORMAT_VERSION
        waiting = np.any([~self.labelled, *(column.unanswered for column in self.columns)], 0)
        waiting = np.asarray(waiting) & self.snapshot.usable
        waiting[listed] = False
        rows = {self.keys[row]: row for row in np.flatnonzero(waiting).tolist()}
        return [rows[key] for key in self.record.asked() if key in rows]

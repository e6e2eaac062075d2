"""The calibration set: the random sample of the pool on which auto-labels are certified.

It is drawn in the order of random keys, and is complete up to the lowest key that nobody has
looked at. That key is the sampling rate of `bound`. Nothing that happens to the dataset can make
the set look better than the pool: an image that was drawn and then skipped or deleted counts as
an error, and images that were added are left out until they have been drawn from.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from labelmend.active.bound import Flags, Floats
from labelmend.active.record import Round
from labelmend.core.hashing import digest

LABELS_PER_ERROR = 1.5
"""Each error that a test must absorb takes about this many labels, divided by `max_error`."""
LABELS_TO_PASS = 4
"""The first test passes with about this many labels, divided by `max_error`."""


def random_keys(salt: str, keys: list[str]) -> Floats:
    """Return a uniform number in [0, 1) for each image, which is the same in every round."""
    return np.array([int(digest(f"{salt} {key}".encode())[:13], 16) / 16**13 for key in keys])


def _of_column(by_column: dict[str, list[str]], column: str) -> list[str]:
    """Return a column's entry. A column that is new or was renamed takes those of all others."""
    if column in by_column:
        return by_column[column]
    return list(dict.fromkeys(key for keys in by_column.values() for key in keys))


@dataclass
class Draws:
    """What the rounds of one calibration set did in one column. Images are named by their keys."""

    members: set[str]
    cohorts: dict[str, int]
    """The number of the round in which each image could first be drawn."""
    times_skipped: Counter[str]
    """How often each image was passed over, in that one further down the list has a label."""

    @classmethod
    def of(cls, rounds: list[Round], column: str, labelled: set[str]) -> Self:
        """Replay the rounds. `labelled` holds the keys of the images that have a label now."""
        draws = cls(set(), {}, Counter())
        for number, past in enumerate(rounds):
            drawn = _of_column(past.drawn, column)
            draws.members.update(drawn)
            draws.members.difference_update(_of_column(past.released, column))
            for key in _of_column(past.joined, column):
                draws.cohorts.setdefault(key, number)
            reached = max((place for place, key in enumerate(drawn) if key in labelled), default=0)
            draws.times_skipped.update(key for key in drawn[:reached] if key not in labelled)
        return draws

    def has_lost_too_many(self, usable: set[str], max_error: float) -> bool:
        """Return whether so many members are lost that a new set takes fewer labels than this."""
        lost = len(self.members - usable)
        return lost * LABELS_PER_ERROR > max_error * (len(self.members) - lost)


@dataclass
class Calibration:
    """The part of a column's calibration set that is complete, and the pool that it stands for."""

    rate: float
    rows: NDArray[np.intp]
    """Its images, with those that were skipped."""
    lost: int
    """How many more belong to it, but were deleted or can no longer have a person's label."""
    pool: NDArray[np.intp]


@dataclass
class Column:
    """The state of one column of labels. Arrays run over the dataset's images."""

    name: str
    cells: list[str | None]
    """The labels that people gave."""
    labelled: Flags
    pool: Flags
    """Unlabelled, and not asked for."""
    in_calibration_set: Flags
    times_skipped: NDArray[np.intp]
    cohort: NDArray[np.intp]
    """The number of the round in which each image could first be drawn, or -1 for none yet."""
    lost_keys: Floats
    """The random keys of the calibration set's lost images."""

    @property
    def unanswered(self) -> Flags:
        return self.in_calibration_set & ~self.labelled

    @property
    def drawable(self) -> Flags:
        """The pool, and the unanswered images that hold up the set, unless skipped twice."""
        return self.pool | (self.unanswered & (self.times_skipped < 2))

    def calibration(self, random_key: Floats, max_error: float) -> Calibration:
        """Return the complete part of the calibration set.

        Images that were added later are covered once that promises more auto-labels than leaving
        them out. This choice looks at how many labels there are, never at what they say.
        """
        unseen = self.pool | (self.unanswered & (self.times_skipped == 0))
        options = [Calibration(0.0, np.zeros(0, np.intp), 0, np.flatnonzero(self.pool))]
        for newest in np.unique(self.cohort[self.cohort >= 0]):
            covered = (self.cohort >= 0) & (self.cohort <= newest)
            rate = float(random_key[covered & unseen].min(initial=1))
            rows = np.flatnonzero(covered & self.in_calibration_set & (random_key < rate))
            lost = int((self.lost_keys < rate).sum())
            if len(pool := np.flatnonzero(covered & self.pool)):
                options.append(Calibration(rate, rows, lost, pool))

        def expected_yield(option: Calibration) -> tuple[float, float]:
            """Return a rough count of the auto-labels, and the labels that break a tie."""
            labels = option.rate * (len(option.pool) + len(option.rows))
            share = 1 - LABELS_TO_PASS / max(max_error * labels, LABELS_TO_PASS)
            return share * len(option.pool), labels

        return max(options, key=expected_yield)

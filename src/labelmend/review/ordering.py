"""Choose the next image to review: the one with the most errors expected, or a random check."""

from collections.abc import Collection, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Dataset
from labelmend.core.results import ImageScore
from labelmend.review.decisions import SpotCheck
from labelmend.review.learning import MIN_ANSWERS, Answer, ErrorModel
from labelmend.review.remaining import Remaining, remaining_errors

Flags = NDArray[np.bool_]
ANSWERS_PER_CHECK = 10
RECENT_ANSWERS = 20
MAX_RECENT_WRONG = 0.5
"""While a larger share of the recent images is wrong, nobody should stop, so no check is drawn."""
REFITS_PER_DOUBLING = 50
"""A long review is fitted less often than after every few answers, since each tells less."""
FORECAST_WEIGHT = 10
"""The model's forecast of the share of wrong images counts for as much as this many checks."""


class Pick(NamedTuple):
    """An image to show, by its position in the ranking."""

    row: int
    spot_check: SpotCheck | None = None


class ReviewOrder:
    """The order of a review, which changes with its answers.

    Args:
        entries: The ranking.
        dataset: The dataset that was ranked.
        settled: The images that were reviewed before the ranking was made. They are left out.
        seed: Fixes the random checks, for a simulation.

    Attributes:
        answers: The answers so far by row, in the order in which they were first given.
    """

    def __init__(
        self,
        entries: list[ImageScore],
        dataset: Dataset,
        settled: Collection[str] = (),
        seed: int | None = None,
    ) -> None:
        labelled = {sample.image for sample in dataset.samples if sample.label_file}
        self.is_open = np.array([entry.image not in settled for entry in entries], bool)
        self.can_be_wrong = self.is_open & np.array([e.image in labelled for e in entries], bool)
        """An unlabelled image is work still to do, and no error. Nothing is learned from it."""
        self.population = int(self.can_be_wrong.sum())
        self.answers: dict[int, Answer] = {}
        self._was_open = self.is_open.copy()
        self._model, self._random = ErrorModel(entries, dataset), np.random.default_rng(seed)
        self._scores = np.array([entry.score for entry in entries])
        self._priority = self._wrong = self._scores
        self._unfitted = self._since_check = 0

    def record(self, row: int, answer: Answer | None) -> None:
        """Note the answer about an image, or that it has none any more."""
        if answer:
            self.answers[row] = answer
        else:
            self.answers.pop(row, None)
        self.is_open[row] = self._was_open[row] and (not answer or answer.errors is None)
        self._unfitted += 1

    def learn(self) -> None:
        """Reorder the remaining images, if there have been enough answers since the last time."""
        if self._unfitted < max(MIN_ANSWERS, len(self.answers) // REFITS_PER_DOUBLING):
            return
        self._unfitted = 0
        answers = {row: one for row, one in self.answers.copy().items() if self.can_be_wrong[row]}
        if answers:
            estimates = self._model.estimate(answers)
            self._wrong = estimates.wrong
            self._priority = np.where(self.can_be_wrong, estimates.errors, self._scores)

    def next(self, allowed: Flags, may_check: bool = True) -> Pick | None:
        """Return the next image among those that are allowed, or None if all are reviewed."""
        if may_check and self._is_check_due() and (check := self.draw_check(allowed)):
            return check
        self._since_check += 1
        candidates = allowed & self.is_open
        if not candidates.any():
            return None
        return Pick(int(np.where(candidates, self._priority, -1).argmax()))

    def draw_check(self, allowed: Flags) -> Pick | None:
        """Return a random unreviewed image, with the forecast that the interval needs."""
        pool = np.flatnonzero(allowed & self.is_open & self.can_be_wrong)
        if not len(pool):
            return None
        self._since_check = 0
        checks = [bool(answer.errors) for answer in self._whole_answers() if answer.spot_check]
        expected = (FORECAST_WEIGHT * self._wrong[pool].mean() + sum(checks) + 0.5) / (
            FORECAST_WEIGHT + len(checks) + 1
        )
        spot_check = SpotCheck(population=self.population, expected=expected)
        return Pick(int(self._random.choice(pool)), spot_check)

    def remaining(self) -> Remaining:
        """Return the interval for the wrong images that have not been reviewed."""
        return remaining_errors(self._whole_answers(), self.population)

    def recent(self) -> list[bool]:
        """Return whether each of the last few images that were not random checks was wrong."""
        ranked = (one for one in self._whole_answers(latest_first=True) if not one.spot_check)
        return [bool(answer.errors) for answer in islice(ranked, RECENT_ANSWERS)]

    def _is_check_due(self) -> bool:
        if self._since_check < ANSWERS_PER_CHECK - 1:
            return False
        recent = self.recent()
        return sum(recent) <= MAX_RECENT_WRONG * len(recent)

    def _whole_answers(self, latest_first: bool = False) -> Iterator[Answer]:
        items = reversed(self.answers.items()) if latest_first else self.answers.items()
        return (one for row, one in items if one.errors is not None and self.can_be_wrong[row])

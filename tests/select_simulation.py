"""Rounds of select on a made-up pool. Only the model and the people are simulated."""

import base64
from functools import cache

import numpy as np

from labelmend.active.auto_labels import Predictions
from labelmend.active.pool_state import PoolState, Snapshot
from labelmend.active.record import Record
from labelmend.active.round import run_round
from labelmend.active.scoring import PoolScores
from labelmend.core.dataset import Dataset, Sample
from labelmend.core.settings import Settings
from labelmend.data.images import FINGERPRINT_SIDE

COLUMN = "label"


@cache
def image(number):
    """Return a sample that looks like no other."""
    pixels = np.random.default_rng(number).bytes(FINGERPRINT_SIDE**2)
    name, fingerprint = str(number), base64.b64encode(pixels).decode()
    return Sample(image=name, digest=name, width=1, height=1, fingerprint=fingerprint)


class Project:
    """A dataset, its true labels, a model's predictions, and the record of the rounds so far.

    Images go by their numbers. A test changes `labels`, `present` and `wrong` between rounds.
    """

    def __init__(self, size, seed, classes=("cat", "dog"), **options):
        self.rng, self.size = np.random.default_rng(seed), size
        self.options = {"strategy": "margin", "seed": seed} | options
        self.record = Record(seed=seed)
        self.classes = np.array(classes, object)
        self.truth = self.rng.integers(2, size=size)
        self.confidence = self.rng.uniform(0.5, 1, size)
        self.loss = -self.confidence
        self.wrong, self.present = np.zeros(size, bool), np.ones(size, bool)
        self.labels = np.full(size, None, object)
        self.broken, self.delivered = False, 0
        """Whether any round's auto-labels broke the bound, and the most that one delivered."""

    def make_errors(self, share, among=None):
        """Let the model be wrong on exactly this share of some images, and right on the rest."""
        rows = np.flatnonzero(np.ones(self.size, bool) if among is None else among)
        self.wrong[:] = False
        self.wrong[self.rng.permutation(rows)[: round(share * len(rows))]] = True

    def label(self, rows):
        self.labels[rows] = self.classes[self.truth[rows]]

    def copy_auto_labels(self, spell=str):
        for row, label in self.auto_labels.items():
            self.labels[row] = spell(label)

    def select(self, budget, **options):
        """Run a round, and return the images of `to_label.csv`."""
        settings = Settings(data="d", out="o", budget=budget, **self.options | options)
        rows = np.flatnonzero(self.present)
        samples, cells = [image(row) for row in rows.tolist()], self.labels[rows].tolist()
        keys = [sample.image for sample in samples]
        snapshot = Snapshot(str(len(rows)), keys, np.ones(len(rows), bool), {COLUMN: cells})
        self.state = PoolState(snapshot, self.record, settings)

        predicted, confidence = self.classes[self.truth ^ self.wrong][rows], self.confidence[rows]
        uncertainty = (1 - confidence).astype("f")
        points = np.stack([np.cos(rows), np.sin(rows)], 1).astype("f")
        scores = PoolScores(points, uncertainty, uncertainty)
        scores.predictions[COLUMN] = Predictions(predicted, confidence, self.loss[rows])
        dataset = Dataset(task="classes", format="csv", classes=[], samples=samples)
        self.outcome = run_round(dataset, self.state, scores)

        [self.column] = self.outcome.columns
        by_image = self.outcome.auto_labels.items()
        self.auto_labels = {int(name): cell[COLUMN] for name, cell in by_image if cell}
        errors = self.wrong[list(self.auto_labels)].sum()
        self.broken |= errors > settings.max_error * len(self.auto_labels)
        self.delivered = max(self.delivered, len(self.auto_labels))
        return np.array([int(pick.image) for pick in self.outcome.picks], int)

"""What the steps need of a task. They never look inside the bytes that they pass on."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Answer, Dataset, Sample
from labelmend.core.results import Figures, Mending, Verdict
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.models.features import Features
from labelmend.models.saved import Card


class Learner(Protocol):
    """A frozen dataclass. Its fields are in the cache key, so they must decide its models."""

    def embed(self, samples: list[Sample], features: Features) -> None:
        """Store what it will need of the images of one shard."""

    def train(self, samples: list[Sample], features: Features, seed: int, name: str) -> bytes:
        """A model. `name` is shown beside the progress."""

    def rehearse(self, features: Features) -> None:
        """Load what it would train, to fail now if that cannot be done."""


class AutoLabeller(Learner, Protocol):
    """A learner of whole-image labels, whose predictions `select` can check and publish."""

    def run(self, model: bytes, samples: list[Sample], features: Features) -> NDArray[np.float32]:
        """Return log-probabilities, as [images, classes of all heads]."""


class RunContext(Protocol):
    """What a task may ask of the run that it is part of."""

    settings: Settings
    dataset: Dataset
    task: "Task"

    @property
    def features(self) -> Features:
        """The store of backbone features."""

    @property
    def models_at_once(self) -> int:
        """How many models may train at the same time."""

    def train(self, learner: Learner, samples: list[Sample], seed: int, name: str) -> bytes:
        """Return a model trained on the samples that are not held out, from the cache if it can."""

    def predict(self, model: bytes, samples: list[Sample], name: str) -> bytes:
        """Return the task's predictions for the samples, from the cache if it can."""


class Task(Protocol):
    name: str

    @property
    def judge(self) -> Learner:
        """What the folds train."""

    @property
    def learner(self) -> Learner:
        """What mend trains."""

    def check_inputs(self) -> str:
        """Read the files that the options name, and return their digest."""

    def predict(self, model: bytes, samples: list[Sample], features: Features, name: str) -> bytes:
        """All of an audit that needs the model or the pixels."""

    def score(self, predictions: bytes) -> bytes:
        """One fold's predictions held against the labels."""

    def merge(self, scores: list[bytes]) -> Verdict:
        """Every fold's scores on one scale. Their order does not matter."""

    def reconsider(self, first: Verdict, folds: Folds, run: RunContext) -> Verdict:
        """What mend acts on, after any further training that this takes."""

    def propose(self, verdict: Verdict, confidence: float) -> Mending:
        """The fixes and pseudo-labels that are this probable, and what stays in doubt."""

    def mended(self, decided: Mending) -> list[Sample]:
        """The dataset to retrain on."""

    def evaluate(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> Figures:
        """How well the learner's model agrees with the labels of these samples."""

    def auto_labeller(self, light: bool = False) -> AutoLabeller | None:
        """Return what `select` auto-labels with, or None if the task has no auto-labels.

        A `light` one leaves the backbone frozen, so that it is cheap to cross-validate.
        """

    def describe(self) -> Card:
        """What it takes to run the learner's model again."""


Finder = Callable[[bytes, list[Sample], Features, str], list[Answer]]

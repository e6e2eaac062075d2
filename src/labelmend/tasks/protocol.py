"""What the steps need of a task.

Models, predictions and scores pass between a task's methods as bytes, which the steps store and
hand on without looking inside. Wherever a method takes a `name`, that is shown with its progress.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.opinions import SecondOpinions
from labelmend.core.predictions import ImagePrediction
from labelmend.core.results import AuditResult, Figures, Mending
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.models.features import FeatureStore
from labelmend.models.saved import ModelCard

Predictor = Callable[[bytes, list[Sample], FeatureStore, str], list[ImagePrediction]]
"""Runs a saved model: it takes the weights, the samples, their features and a name."""


class Learner(Protocol):
    """A recipe for training a model.

    It is a frozen dataclass. Its fields are in the cache key, so they must hold every setting that
    affects its models.
    """

    def embed(self, samples: list[Sample], features: FeatureStore) -> None:
        """Store the features that it will need of the images of one shard."""

    def train(self, samples: list[Sample], features: FeatureStore, seed: int, name: str) -> bytes:
        """Return a model that is trained on the samples."""

    def dry_run(self, features: FeatureStore) -> None:
        """Load the network that it would train, so that a bad one fails before any work is done."""


@dataclass(frozen=True)
class NoLearner:
    """The learner of folds whose predictions the user gives. It has nothing to embed or train."""

    def embed(self, samples: list[Sample], features: FeatureStore) -> None:
        pass

    def dry_run(self, features: FeatureStore) -> None:
        pass

    def train(self, samples: list[Sample], features: FeatureStore, seed: int, name: str) -> bytes:
        return b""


class AutoLabeller(Learner, Protocol):
    """A learner of whole-image labels, whose predictions `select` can check and publish."""

    def run(
        self, model: bytes, samples: list[Sample], features: FeatureStore
    ) -> NDArray[np.float32]:
        """Return log-probabilities, as [images, classes of all heads]."""


class RunContext(Protocol):
    """What a task may ask of the run that it is part of."""

    settings: Settings
    dataset: Dataset
    task: Task

    @property
    def features(self) -> FeatureStore:
        """The store of backbone features."""

    @property
    def models_at_once(self) -> int:
        """How many models may train at the same time."""

    def train(self, learner: Learner, samples: list[Sample], seed: int, name: str) -> bytes:
        """Return a model trained on the samples that are not held out, from the cache if it can."""

    def predict(self, model: bytes, samples: list[Sample], name: str) -> bytes:
        """Return the task's predictions for the samples, from the cache if it can."""


class Task(Protocol):
    """Training, scoring and mending for one kind of label. It is made for one dataset and run."""

    name: str

    @property
    def cv_learner(self) -> Learner:
        """The learner of the cross-validation folds."""

    @property
    def learner(self) -> Learner:
        """The learner of the final model, which `mend` and `select` save."""

    def auto_labeller(self, light: bool = False) -> AutoLabeller | None:
        """Return what `select` auto-labels with, or None if the task has no auto-labels.

        A `light` one leaves the backbone frozen, so that it is cheap to cross-validate.
        """

    def check_inputs(self) -> str:
        """Read any files that the options name, and return their digest."""

    def choose_opinions(self, words: tuple[str, ...], features: FeatureStore) -> SecondOpinions:
        """Return the pretrained models that are worth asking, given each class in words.

        Ingest stores them in the dataset, from which the tasks of later steps take them.
        """

    def predict(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> bytes:
        """Run a fold's model on its held-out samples. No later part of an audit sees any pixels.

        The result is cached. So it may depend only on the model, the learner and these samples,
        and it must refer to images by path, never by their position in the dataset.
        """

    def predict_from_names(self, features: FeatureStore) -> list[ImagePrediction]:
        """Return a second opinion's prediction for every image, for `select` to start from.

        The list is empty if there is none to ask, or if the learner itself starts from names.
        """

    def score(self, predictions: bytes) -> bytes:
        """Compare one fold's predictions with the given labels."""

    def merge(self, scores: list[bytes]) -> AuditResult:
        """Put the scores of all folds, in any order, on one scale, and rank the images."""

    def rescore(self, first: AuditResult, folds: Folds, run: RunContext) -> AuditResult:
        """Return the result that `mend` acts on. A task may train further models to improve it."""

    def propose(self, audit_result: AuditResult, confidence: float) -> Mending:
        """Return the fixes and pseudo-labels above `confidence`, and the findings for review."""

    def mended(self, decided: Mending) -> list[Sample]:
        """Return the samples to retrain on: with the changes, and without the labels for review."""

    def evaluate(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> Figures:
        """Measure how well a model of `learner` agrees with the labels of these samples."""

    def describe(self) -> ModelCard:
        """Return all but the weights that it takes to run a model of `learner` again."""

"""Class labels behind the task protocol."""

import json
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from labelmend.core.dataset import Dataset, Head, Sample
from labelmend.core.opinions import SecondOpinions
from labelmend.core.predictions import ImagePrediction, PredictedLabel
from labelmend.core.results import AuditResult, Figures, Mending
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.models.features import FeatureStore
from labelmend.models.saved import ModelCard
from labelmend.models.vectors import Vectors, choose_grid
from labelmend.storage.stores import read_file
from labelmend.tasks.classes import imbalance, mending
from labelmend.tasks.classes.classifier import Classifier
from labelmend.tasks.classes.probability_files import (
    probability_files,
    read_probabilities,
    without_uncovered,
)
from labelmend.tasks.protocol import Learner, NoLearner, RunContext


class ClassTask:
    """Audits and mends class labels. The folds and the final model use the same learner.

    With `--predictions`, the user's probabilities take the place of the folds' models.
    """

    name = "classes"

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.dataset, self.settings, samples = dataset, settings, dataset.samples
        self.learner = Classifier(
            dataset.heads,
            Vectors(samples, choose_grid(samples), settings.shards, dataset.opinions.classifier),
            [sample for sample in samples if not sample.held_out],
            settings.method,
            settings.tune_blocks,
            settings.epochs,
            imbalance=imbalance.chosen_remedy(settings),
        )
        self.cv_learner: Learner = NoLearner() if settings.predictions else self.learner

    def check_inputs(self) -> str:
        """Fail early on unusable probabilities. The digest is empty, as no model learns of them."""
        if file := self.settings.predictions:
            read_probabilities(read_file(file, self.settings.endpoint), file, self.dataset)
        return ""

    def choose_opinions(self, words: tuple[str, ...], features: FeatureStore) -> SecondOpinions:
        from labelmend.tasks.classes.consulting import choose_opinions

        return choose_opinions(self.dataset, self.settings, words, features)

    def predict(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> bytes:
        """Return log-probabilities with their images' names, which stay true in a cache."""
        labelled, arrays = [s for s in samples if s.labels], dict[str, NDArray[Any]]()
        if file := self.settings.predictions:
            given = read_probabilities(read_file(file, features.endpoint), file, self.dataset)
            labelled = [sample for sample in labelled if sample.image in given]
            rows = np.array([given[sample.image] for sample in labelled])
            arrays["log_probabilities"] = rows.reshape(len(labelled), len(self.dataset.classes))
        else:
            arrays["log_probabilities"] = self.learner.run(model, labelled, features)
        names = json.dumps([sample.image for sample in labelled]).encode()
        arrays["images"] = np.frombuffer(names, np.uint8)
        if (name_logits := self.learner.vectors.name_logits(labelled, features)) is not None:
            arrays["name_logits"] = name_logits.astype(np.float32)
        return save(arrays)

    def predict_from_names(self, features: FeatureStore) -> list[ImagePrediction]:
        return []

    def score(self, predictions: bytes) -> bytes:
        """Return the predictions unchanged. `merge` estimates the noise from all folds at once."""
        return predictions

    def merge(self, scores: list[bytes]) -> AuditResult:
        from labelmend.tasks.classes.ranking import rank

        row_of = {sample.image: row for row, sample in enumerate(self.dataset.samples)}
        log_probabilities, name_logits = np.zeros((2, len(row_of), len(self.dataset.classes)))
        is_predicted = np.zeros(len(row_of), bool)
        for fold in map(load, scores):
            rows = [row_of[image] for image in json.loads(fold["images"].tobytes())]
            log_probabilities[rows], is_predicted[rows] = fold["log_probabilities"], True
            name_logits[rows] = fold.get("name_logits", 0)
        by_name = name_logits if self.dataset.opinions.classifier else None
        covered, uncovered = without_uncovered(self.dataset, is_predicted)
        result = rank(covered, log_probabilities, self.settings.threshold, by_name)
        result.ranking += uncovered
        result.files = probability_files(covered, log_probabilities)
        if self.settings.predictions:  # The scales are those of the user's model, not of ours.
            result.scales = [1] * len(self.dataset.heads)
        return result

    def rescore(self, first: AuditResult, folds: Folds, run: RunContext) -> AuditResult:
        """Add pseudo-labels, from a model that trains on all given labels as no fold does."""
        samples, head_count = self.dataset.samples, len(self.dataset.heads)
        if incomplete := [s for s in samples if len(s.labels) < head_count and not s.damaged]:
            model = run.train(self.learner, samples, self.settings.seed, "train on given labels")
            predicted = self.learner.run(model, incomplete, run.features).astype(float)
            pseudo_labels = mending.pseudo_labels(self.dataset, incomplete, predicted, first)
            first.pseudo_labels = list(pseudo_labels)
        return first

    def propose(self, audit_result: AuditResult, confidence: float) -> Mending:
        return mending.propose(self.dataset, audit_result, confidence)

    def mended(self, decided: Mending) -> list[Sample]:
        return mending.samples_to_retrain_on(self.dataset, decided)

    def evaluate(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> Figures:
        from labelmend.tasks.classes.ranking import accuracies

        log_probabilities, heads = self.learner.run(model, samples, features), []
        for head in self.dataset.heads:
            given = np.array([head.given(sample) for sample in samples])
            if (is_labelled := given >= 0).any():
                predicted = head.part_of(log_probabilities).argmax(1)
                heads.append((predicted[is_labelled], given[is_labelled]))
        return accuracies(heads)

    def auto_labeller(self, light: bool = False) -> Classifier:
        """Return the learner with less weight on rare classes, as the bound counts plain errors."""
        learner = self.learner
        if learner.imbalance == "softened":
            learner = replace(learner, imbalance="faint")
        return replace(learner, tune_blocks=0) if light else learner

    def describe(self) -> ModelCard:
        return ModelCard(
            task="classes",
            kind="classifier",
            classes=self.dataset.classes,
            heads=self.dataset.heads,
            grid=self.learner.vectors.grid,
            opinion=self.learner.vectors.opinion,
        )


def class_predictor(
    card: ModelCard,
) -> Callable[[bytes, list[Sample], FeatureStore, str], list[ImagePrediction]]:
    """Return a function that predicts one class for each head, with a model of this card."""

    def predict(
        model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[ImagePrediction]:
        classifier = Classifier(card.heads, Vectors(samples, card.grid, opinion=card.opinion), [])
        return [
            ImagePrediction(labels=[_most_probable(head, row) for head in card.heads])
            for row in np.exp(classifier.run(model, samples, features))
        ]

    return predict


def _most_probable(head: Head, row: NDArray[np.float32]) -> PredictedLabel:
    probabilities = head.part_of(row)
    return PredictedLabel(
        label=head.classes[probabilities.argmax()], confidence=probabilities.max()
    )

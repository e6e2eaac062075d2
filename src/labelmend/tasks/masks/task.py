"""Masks behind the task protocol."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from labelmend.core.dataset import Answer, Coding, Dataset, Finding, Found, Sample
from labelmend.core.results import Figures, Mending, Verdict
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.folds import Folds
from labelmend.data.mask_edits import completed
from labelmend.models.features import Features
from labelmend.models.saved import Card
from labelmend.tasks.masks import mending
from labelmend.tasks.masks.evidence import Cells, Evidence, gather
from labelmend.tasks.masks.learner import STEPS, Learner, choose_grid
from labelmend.tasks.masks.ranking import confusion_of, figures_of, rank
from labelmend.tasks.protocol import RunContext

if TYPE_CHECKING:
    from labelmend.tasks.masks.segment import Reading

EVIDENCE = TypeAdapter(list[Evidence])


class MaskTask:
    name = "masks"

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        assert dataset.coding
        self.dataset, self.settings = dataset, settings
        self.learner = Learner(
            choose_grid(dataset.samples),
            len(dataset.classes),
            dataset.coding,
            settings.regularizer,
            STEPS,
            settings.tune_blocks,
            settings.epochs,
        )
        # Folds are held only against labelled pixels, where a regulariser changes little.
        self.judge = replace(self.learner, regularizer="none", steps=STEPS // 2)

    def check_inputs(self) -> str:
        return ""

    def _cells(self, reading: "Reading", features: Features) -> Cells:
        cells = Cells(self.learner.mask(reading.sample, features))
        return cells.seen(reading.chances(cells.pixels))

    def predict(self, model: bytes, samples: list[Sample], features: Features, name: str) -> bytes:
        def examine(reading: "Reading") -> Evidence:
            rng = np.random.default_rng(int(reading.sample.digest, 16))
            return gather(reading.sample.image, self._cells(reading, features), rng)

        labelled = [sample for sample in samples if sample.taught]
        return EVIDENCE.dump_json(self.judge.each(examine, model, labelled, features, name))

    def score(self, predictions: bytes) -> bytes:
        """Holding a prediction against a mask takes the pixels, so `predict` has done it."""
        return predictions

    def merge(self, scores: list[bytes]) -> Verdict:
        evidence = [own for fold in scores for own in EVIDENCE.validate_json(fold)]
        return rank(self.dataset, sorted(evidence, key=lambda e: e.image), self.settings.threshold)

    def reconsider(self, first: Verdict, folds: Folds, run: RunContext) -> Verdict:
        """Masks are completed by the model that mend saves, which has seen their own strokes."""
        features, classes = run.features, len(self.dataset.classes)

        def complete(reading: "Reading") -> Finding:
            sample = reading.sample
            predicted, sureness = reading.segment(mending.bias_for(sample, classes))
            mask = completed(self.learner.mask(sample, features), predicted)
            mask_files.clear_ignored(mask, sample)
            doubt = ((1 - sureness) * 255).round().astype(np.uint8)
            return Finding(
                image=sample.image,
                kind="completed" if sample.taught else "pseudo_label",
                score=sureness.mean(),
                certainty=sureness.mean(),
                layers=[mask_files.keep(features.store, own) for own in (mask, doubt)],
                detail="a full mask from its strokes" if sample.taught else "a mask by the model",
            )

        if lacking := list(filter(mending.incomplete, self.dataset.samples)):
            strokes = self.mended(self.propose(first, 1).for_training(self.settings.threshold))
            model = run.train(self.learner, strokes, self.settings.seed, "train on all strokes")
            first.pseudo_labels = self.learner.each(complete, model, lacking, features, "complete")
        return first

    def propose(self, verdict: Verdict, confidence: float) -> Mending:
        return mending.propose(self.dataset, verdict, confidence)

    def mended(self, decided: Mending) -> list[Sample]:
        return mending.applied(self.dataset, decided)

    def evaluate(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> Figures:
        parts = self.learner.each(
            lambda reading: self._cells(reading, features).confusion(),
            model,
            samples,
            features,
            name,
        )
        return figures_of(confusion_of(parts, len(self.dataset.classes)))

    def auto_labeller(self, light: bool = False) -> None:
        """Return None, because a predicted mask is only proposed to people."""

    def describe(self) -> Card:
        classes, grid = self.dataset.classes, self.learner.grid
        return Card(task="masks", kind="segmenter", classes=classes, grid=grid)


def mask_finder(card: Card) -> Callable[[bytes, list[Sample], Features, str], list[Answer]]:
    learner = Learner(card.grid, len(card.classes), Coding())

    def answer(reading: "Reading") -> Answer:
        mask, sureness = reading.segment()
        present = mask_files.counted(mask)
        return Answer(
            found=[Found(label=card.classes[k], confidence=sureness.mean()) for k in present],
            mask=mask_files.packed(mask),
            doubt=1 - sureness.mean(),
        )

    return lambda model, samples, features, name: learner.each(
        answer, model, samples, features, name
    )

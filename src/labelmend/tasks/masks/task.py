"""The mask task's implementation of the `Task` protocol."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from labelmend.core.dataset import Dataset, Finding, MaskEncoding, Sample
from labelmend.core.opinions import SecondOpinions
from labelmend.core.predictions import ImagePrediction, PredictedLabel
from labelmend.core.results import AuditResult, Figures, Mending
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.folds import Folds
from labelmend.data.mask_edits import fill_unlabelled
from labelmend.models.features import FeatureStore
from labelmend.models.saved import ModelCard
from labelmend.tasks.masks import mending
from labelmend.tasks.masks.certainty import estimated_miou
from labelmend.tasks.masks.config import STEPS, choose_grid
from labelmend.tasks.masks.evidence import Cells, ConfusionEntries, Evidence, gather_evidence
from labelmend.tasks.masks.learner import MaskLearner
from labelmend.tasks.masks.metrics import confusion_matrix, overall_metrics
from labelmend.tasks.masks.ranking import rank
from labelmend.tasks.protocol import Predictor, RunContext

if TYPE_CHECKING:
    from labelmend.tasks.masks.segment import ImageSegmenter

EVIDENCE = TypeAdapter(list[Evidence])


class MaskTask:
    """Finds regions of the wrong class, and completes scribbles into masks."""

    name = "masks"

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        assert dataset.mask_encoding
        self.dataset, self.settings = dataset, settings
        self.learner = MaskLearner(
            grid=choose_grid(dataset.samples),
            classes=len(dataset.classes),
            mask_encoding=dataset.mask_encoding,
            regularizer=settings.regularizer,
            steps=STEPS,
            tune_blocks=settings.tune_blocks,
            epochs=settings.epochs,
        )
        # A fold's model is only compared with labelled pixels, where a regulariser changes little.
        self.cv_learner = replace(self.learner, regularizer="none", steps=STEPS // 2)

    def check_inputs(self) -> str:
        """Return an empty digest, because no option of this task names a file."""
        return ""

    def choose_opinions(self, words: tuple[str, ...], features: FeatureStore) -> SecondOpinions:
        """Return none, because none of the pretrained models gives masks."""
        return SecondOpinions()

    def predict(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> bytes:
        """Return the evidence about each labelled image, as JSON."""

        def examine(segmenter: ImageSegmenter) -> Evidence:
            sample, cells = segmenter.sample, self._predicted_cells(segmenter, features)
            rng = np.random.default_rng(int(sample.digest, 16))
            return gather_evidence(sample.image, cells, rng)

        labelled = [sample for sample in samples if sample.class_ids]
        return EVIDENCE.dump_json(
            self.cv_learner.map_images(examine, model, labelled, features, name)
        )

    def predict_from_names(self, features: FeatureStore) -> list[ImagePrediction]:
        return []

    def _predicted_cells(self, segmenter: ImageSegmenter, features: FeatureStore) -> Cells:
        cells = Cells(self.learner.load_mask(segmenter.sample, features))
        cells.set_prediction(segmenter.probabilities(cells.pixels))
        return cells

    def score(self, predictions: bytes) -> bytes:
        """Return the predictions unchanged. Scoring needs the pixels, so `predict` does it."""
        return predictions

    def merge(self, scores: list[bytes]) -> AuditResult:
        """Rank the images of all folds together."""
        evidence = [image for fold in scores for image in EVIDENCE.validate_json(fold)]
        evidence.sort(key=lambda image: image.image)
        return rank(self.dataset, evidence, self.settings.threshold)

    def rescore(self, first: AuditResult, folds: Folds, run: RunContext) -> AuditResult:
        """Add a proposed mask for each image that has scribbles or no mask.

        The masks come from the model that `mend` saves, which has trained on their own strokes.
        """
        if samples := list(filter(mending.needs_mask, self.dataset.samples)):
            for_training = self.propose(first, 1).for_training(self.settings.threshold)
            training_samples = self.mended(for_training)
            seed, features = self.settings.seed, run.features
            model = run.train(self.learner, training_samples, seed, "train on all strokes")
            first.pseudo_labels = self.learner.map_images(
                lambda image: self._complete(image, features), model, samples, features, "complete"
            )
        return first

    def _complete(self, segmenter: ImageSegmenter, features: FeatureStore) -> Finding:
        """Return the proposal of a full mask. Its pixels and its uncertainty go to the cache."""
        sample = segmenter.sample
        bias = mending.scribble_bias(sample, len(self.dataset.classes))
        predicted, probabilities = segmenter.segment(bias)
        certainty = estimated_miou(probabilities, sample.class_ids)
        mask = fill_unlabelled(self.learner.load_mask(sample, features), predicted)
        mask_files.clear_ignored(mask, sample)
        uncertainty = ((1 - probabilities.max(2)) * 255).round().astype(np.uint8)
        return Finding(
            image=sample.image,
            kind="completed" if sample.class_ids else "pseudo_label",
            score=certainty,
            certainty=certainty,
            layers=[mask_files.write_layer(features.store, layer) for layer in (mask, uncertainty)],
            detail="a full mask from its strokes" if sample.class_ids else "a mask by the model",
        )

    def propose(self, audit_result: AuditResult, confidence: float) -> Mending:
        """Return the masks to write, and the findings that are left for review."""
        return mending.propose(self.dataset, audit_result, confidence)

    def mended(self, decided: Mending) -> list[Sample]:
        """Return the samples to retrain on."""
        return mending.training_samples(self.dataset, decided)

    def evaluate(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> Figures:
        """Return the model's mean IoU and accuracy on the samples' labelled pixels."""

        def confusion(segmenter: ImageSegmenter) -> ConfusionEntries:
            return self._predicted_cells(segmenter, features).confusion()

        entries = self.learner.map_images(confusion, model, samples, features, name)
        return overall_metrics(confusion_matrix(entries, len(self.dataset.classes)))

    def describe(self) -> ModelCard:
        """Return what is saved beside the weights, to run the model again."""
        classes, grid = self.dataset.classes, self.learner.grid
        return ModelCard(task="masks", kind="segmenter", classes=classes, grid=grid)

    def auto_labeller(self, light: bool = False) -> None:
        """Return None, because a predicted mask is only proposed to people."""


def mask_predictor(card: ModelCard) -> Predictor:
    """Return the function that runs the saved model which the card describes."""
    learner = MaskLearner(card.grid, len(card.classes), MaskEncoding())

    def predict_image(segmenter: ImageSegmenter) -> ImagePrediction:
        mask, probabilities = segmenter.segment()
        confidence = probabilities.max(2)
        present = [card.classes[label] for label in mask_files.count_values(mask)]
        return ImagePrediction(
            labels=[PredictedLabel(label=name, confidence=confidence.mean()) for name in present],
            mask=mask_files.to_base64(mask),
            uncertainty=1 - confidence.mean(),
        )

    def predict(
        model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[ImagePrediction]:
        return learner.map_images(predict_image, model, samples, features, name)

    return predict

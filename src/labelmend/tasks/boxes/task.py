"""The box task: what the steps of an audit, a mend or a prediction call."""

from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import TypeAdapter

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.hashing import digest
from labelmend.core.opinions import SecondOpinions
from labelmend.core.parallel import run_concurrently
from labelmend.core.predictions import ImagePrediction, PredictedLabel
from labelmend.core.results import DEFAULT_THRESHOLD, AuditResult, Figures, Mending
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.models.features import FeatureStore
from labelmend.models.saved import ModelCard
from labelmend.storage.stores import read_file
from labelmend.tasks.boxes import from_names, mending, second_opinions
from labelmend.tasks.boxes.backends import (
    AuditBackend,
    BackboneHead,
    GivenPredictions,
    TrainableBackend,
)
from labelmend.tasks.boxes.coco_results import read_coco_results
from labelmend.tasks.boxes.evidence import Evidence, gather_evidence
from labelmend.tasks.boxes.metrics import average_precisions, match_by_class
from labelmend.tasks.boxes.plan import Plan, make_plan
from labelmend.tasks.boxes.predictions import Detection, Prediction
from labelmend.tasks.boxes.yolo import Yolo, read_detector_file, require_yolo
from labelmend.tasks.protocol import Predictor, RunContext

PREDICTIONS = TypeAdapter(list[Prediction])
EVIDENCE = TypeAdapter(list[Evidence])
MIN_OUTLINED_IMAGES = 10


class BoxTask:
    """Implements the Task protocol for object detection."""

    name = "boxes"

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.dataset, self.settings, self.plan = dataset, settings, make_plan(dataset)
        plan, class_count, epochs = self.plan, len(dataset.classes), settings.epochs
        self.learner: TrainableBackend = (
            Yolo(plan, class_count, settings.image_size, settings.detector, epochs)
            if settings.detector
            else BackboneHead(plan, class_count, settings.tune_blocks, epochs, dataset.opinions)
        )
        self.cv_learner: AuditBackend = self.learner
        if settings.predictions:
            self.cv_learner = GivenPredictions(plan, dataset, settings.predictions)
        elif isinstance(self.learner, BackboneHead) and _has_outlines(dataset):
            self.cv_learner = replace(self.learner, outlines=True)

    def check_inputs(self) -> str:
        """Fail early on unusable predictions or weights, and return the digest of the weights."""
        settings = self.settings
        if file := settings.predictions:
            read_coco_results(read_file(file, settings.endpoint), file, self.dataset)
        if not settings.detector:
            return ""
        require_yolo()
        return digest(read_detector_file(settings.detector, settings.endpoint))

    def choose_opinions(self, words: tuple[str, ...], features: FeatureStore) -> SecondOpinions:
        """Return the models to ask beside the built-in head. A user's own detector gets none."""
        if self.settings.detector or self.settings.predictions:
            return SecondOpinions()
        if self.settings.verb == "select" and self.dataset.has_labels:  # It scores no label.
            return SecondOpinions()
        return second_opinions.choose_opinions(self.dataset, self.settings.effort, words, features)

    def predict(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> bytes:
        """Return a Prediction for each sample, as JSON."""
        if self.dataset.has_labels:
            return PREDICTIONS.dump_json(self.cv_learner.predict(model, samples, features, name))
        pairs = zip(samples, from_names.detect(self.dataset, samples, features), strict=True)
        return PREDICTIONS.dump_json(
            [Prediction(image=s.image, detections=found, query_features=[]) for s, found in pairs]
        )

    def predict_from_names(self, features: FeatureStore) -> list[ImagePrediction]:
        """Return the pretrained detector's boxes in every image, if there is one to ask."""
        if not self.dataset.opinions.detector:
            return []
        all_detections = from_names.detect(self.dataset, self.dataset.samples, features)
        return [_image_prediction(found, self.dataset.classes) for found in all_detections]

    def score(self, predictions: bytes) -> bytes:
        """Compare one fold's predictions with the labels, and return the Evidence as JSON."""
        if not self.dataset.has_labels:
            return predictions
        samples = {sample.image: sample for sample in self.dataset.samples}
        evidence = [
            gather_evidence(samples[prediction.image], prediction, len(self.dataset.classes))
            for prediction in PREDICTIONS.validate_json(predictions)
        ]
        return EVIDENCE.dump_json(evidence)

    def merge(self, scores: list[bytes], earlier: AuditResult | None = None) -> AuditResult:
        """Rank the images by the evidence of all folds.

        Decoys near the boxes that an `earlier` round suspected are left out, because they may be
        right by accident.
        """
        from labelmend.tasks.boxes.ranking import rank_images  # SciPy and sklearn load slowly

        if not self.dataset.has_labels:
            predictions = [one for fold in scores for one in PREDICTIONS.validate_json(fold)]
            return from_names.rank(self.dataset, predictions, self.settings.threshold)
        by_image = {e.image: e for fold in scores for e in EVIDENCE.validate_json(fold)}
        for entry in earlier.ranking if earlier else ():
            by_image[entry.image].drop_decoys_at(mending.suspected_boxes(entry))
        evidence = [by_image[sample.image] for sample in self.dataset.samples]
        return rank_images(self.dataset, evidence, self.settings)

    def rescore(self, first: AuditResult, folds: Folds, run: RunContext) -> AuditResult:
        """Retrain each fold on the first round's corrections, then score the original labels again.

        Only the light head is cheap enough for a second round. Other models keep the first result.
        """
        settings = self.settings
        if not settings.trains_heads_only or settings.predictions or first.too_weak:
            return first
        if not self.dataset.has_labels:  # No fold was trained.
            return first
        mended = self.mended(self.propose(first, DEFAULT_THRESHOLD))

        def retrain_and_score(fold: int) -> bytes:
            seed, name = settings.fold_seed(fold), f"fold {fold + 1} again"
            model = run.train(self.cv_learner, folds.outside(fold, mended), seed, f"train {name}")
            held_out = folds.within(fold, self.dataset.samples)
            return self.score(run.predict(model, held_out, f"predict {name}"))

        jobs = [partial(retrain_and_score, fold) for fold in range(settings.folds)]
        return self.merge(run_concurrently(jobs, run.models_at_once), first)

    def propose(self, audit_result: AuditResult, confidence: float) -> Mending:
        """Return the fixes that are more certain than `confidence`, and those left for review."""
        return mending.propose(self.dataset, audit_result, confidence)

    def mended(self, decided: Mending) -> list[Sample]:
        """Return the samples with the fixes made, and with the boxes under review ignored."""
        if not self.dataset.has_labels:
            return from_names.training_samples(self.dataset, decided)
        return mending.mended_samples(self.dataset, decided)

    def evaluate(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> Figures:
        """Return the model's mAP against the labels of the samples."""
        detections_by_image = self.learner.detect(model, samples, features, name)
        matches = []
        for sample, detections in zip(samples, detections_by_image, strict=True):
            matches += match_by_class(detections, sample.boxes)
        precisions = np.array(list(average_precisions(matches).values()))  # [classes, thresholds]
        return {"map50": precisions[:, 0].mean(), "map50_95": precisions.mean()}

    def auto_labeller(self, light: bool = False) -> None:
        """Return None, because a predicted box is only proposed to people."""

    def describe(self) -> ModelCard:
        """Return the card that is saved beside the model's weights."""
        return ModelCard(
            task="boxes",
            kind="yolo" if self.settings.detector else "head",
            classes=self.dataset.classes,
            grid=self.plan.grid,
            image_size=self.settings.image_size,
        )


def _has_outlines(dataset: Dataset) -> bool:
    """Return whether enough images have outlines for every fold to learn from some."""
    outlined = (any(box.is_outlined for box in sample.objects) for sample in dataset.samples)
    return sum(outlined) >= MIN_OUTLINED_IMAGES


def box_predictor(card: ModelCard) -> Predictor:
    """Return a function that runs the saved model which the card describes."""
    plan, class_names = Plan(grid=card.grid, decoys_per_image=0), card.classes
    learner: TrainableBackend = BackboneHead(plan, len(class_names))
    if card.kind == "yolo":
        require_yolo()
        learner = Yolo(plan, len(class_names), card.image_size)

    def predict(
        model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[ImagePrediction]:
        all_detections = learner.detect(model, samples, features, name)
        return [_image_prediction(detections, class_names) for detections in all_detections]

    return predict


def _image_prediction(detections: list[Detection], class_names: list[str]) -> ImagePrediction:
    labels = [
        PredictedLabel(label=class_names[d.label], confidence=d.confidence, xyxy=d.xyxy)
        for d in detections
    ]
    return ImagePrediction(labels=labels, uncertainty=_uncertainty(detections))


def _uncertainty(detections: list[Detection]) -> float:
    """Return an image's uncertainty: the 4-norm of p(1 - p) over its detections.

    The least certain box counts most, and many fairly certain ones cannot outweigh it.
    """
    variances = [detection.confidence * (1 - detection.confidence) for detection in detections]
    return float(np.linalg.norm(variances, 4)) if variances else 0.0

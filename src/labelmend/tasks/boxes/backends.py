"""The sources of box predictions. All of them share the folds, the scoring and the reports.

A backend is a frozen dataclass, whose fields are its part of a cache key. Its methods import torch
themselves, so that a step which needs no model does not pay for the import. `yolo` holds one more.
"""

from dataclasses import dataclass, field, replace
from typing import Protocol

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.opinions import SecondOpinions
from labelmend.models.features import FeatureStore
from labelmend.storage.keys import NOT_IN_KEY
from labelmend.storage.stores import read_file
from labelmend.tasks.boxes import second_opinions
from labelmend.tasks.boxes.coco_results import read_coco_results
from labelmend.tasks.boxes.external_detections import prediction_from_detections
from labelmend.tasks.boxes.plan import Plan
from labelmend.tasks.boxes.predictions import Detection, Prediction, refine_detections
from labelmend.tasks.protocol import Learner, NoLearner


class AuditBackend(Learner, Protocol):
    """A backend whose cross-validated predictions can be compared with the labels."""

    def predict(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[Prediction]:
        """Return each image's detections, and what the model sees at each of its labels."""


class TrainableBackend(AuditBackend, Protocol):
    """A backend whose model can also be saved, and run on new images."""

    def detect(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[list[Detection]]:
        """Return the final detections in each image. Its labels, if any, play no part."""


@dataclass(frozen=True)
class BackboneHead:
    """A light detection head on the backbone, whose last `tune_blocks` blocks are trained too."""

    plan: Plan
    classes: int
    tune_blocks: int = 0
    epochs: int = 0
    opinions: SecondOpinions = field(default_factory=SecondOpinions)
    """The pretrained models whose answers `predict` adds. Training and `detect` do without."""
    outlines: bool = False
    """Whether an outline head is trained too, whose masks `predict` adds."""

    def embed(self, samples: list[Sample], features: FeatureStore) -> None:
        features.ensure(map(self.plan.views, samples), "embed", len(samples))
        second_opinions.store_answers(self.opinions, samples, features)

    def dry_run(self, features: FeatureStore) -> None:
        features.network()

    def train(self, samples: list[Sample], features: FeatureStore, seed: int, name: str) -> bytes:
        from labelmend.models.tuning import Tuning
        from labelmend.tasks.boxes.outlining import Outliner, with_outline_head
        from labelmend.tasks.boxes.train import train
        from labelmend.tasks.boxes.tune import tune

        samples = [sample for sample in samples if sample.trainable]
        features.fill_gaps(map(self.plan.views, samples), f"{name}, embed")
        model = train(samples, self.classes, self.plan, features, seed, name)
        if self.tune_blocks:
            tuning = Tuning(features, self.tune_blocks, self.epochs, seed, name)
            tune(model, samples, self.plan, tuning)
        outliner = Outliner(model, self.plan, features)
        if self.outlines and (head := outliner.train(samples, seed, name)):
            return with_outline_head(model.to_bytes(), head)
        return model.to_bytes()

    def predict(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[Prediction]:
        from labelmend.tasks.boxes.detector import Detector
        from labelmend.tasks.boxes.inference import predict
        from labelmend.tasks.boxes.outlining import Outliner, split_outline_head

        model, outline_head = split_outline_head(model)
        detector, opinions = Detector.from_bytes(model), list[list[Detection] | None]()
        if self.opinions.detector:
            opinions += second_opinions.detect(self.opinions.detector, samples, features)
        opinions = opinions or [None] * len(samples)
        with features.with_tuned(detector.tuned) as tuned_features:
            tuned_features.fill_gaps(map(self.plan.views, samples), f"{name}, embed")
            predictions = predict(detector, samples, self.plan, tuned_features, name, opinions)
        if outline_head:
            Outliner(detector, self.plan, features).add_masks(outline_head, samples, predictions)
        if classifier := self.opinions.classifier:
            all_logits = second_opinions.classify_labels(classifier, samples, features)
            for prediction, logits in zip(predictions, all_logits, strict=True):
                prediction.name_logits = logits
        return predictions

    def detect(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[list[Detection]]:
        unlabelled = [s.model_copy(update={"boxes": [], "label_file": ""}) for s in samples]
        alone = replace(self, opinions=SecondOpinions())
        predictions = alone.predict(model, unlabelled, features, name)
        return [refine_detections(prediction.detections) for prediction in predictions]


@dataclass(frozen=True)
class GivenPredictions(NoLearner):
    """The user's own held-out predictions: there is nothing to embed or to train."""

    plan: Plan
    dataset: Dataset = field(repr=False, metadata=NOT_IN_KEY)
    file: str

    def predict(
        self, model: bytes, samples: list[Sample], features: FeatureStore, name: str
    ) -> list[Prediction]:
        """Return the file's detections.

        A labelled image that the file does not name has none. An image is skipped if it is
        unlabelled and not named, or if the file names no image of its split.
        """
        content = read_file(self.file, features.endpoint)
        detections = read_coco_results(content, self.file, self.dataset)
        named_splits = {s.split for s in self.dataset.samples if s.image in detections}

        def prediction(sample: Sample) -> Prediction:
            if sample.image in detections or (sample.label_file and sample.split in named_splits):
                boxes = detections.get(sample.image, [])
                return prediction_from_detections(
                    sample, boxes, len(self.dataset.classes), self.plan
                )
            return Prediction(image=sample.image, detections=[], query_features=[], skipped=True)

        return [prediction(sample) for sample in samples]

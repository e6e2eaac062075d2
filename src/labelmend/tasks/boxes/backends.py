"""The models that a fold can train. All share the folds, the scoring and the reports."""

from dataclasses import dataclass, field
from typing import Protocol

from labelmend.core.dataset import Dataset, Sample
from labelmend.models.features import Features
from labelmend.storage.keys import NOT_IN_KEY
from labelmend.storage.stores import read_file
from labelmend.tasks.boxes.coco_results import read_coco_results
from labelmend.tasks.boxes.external_detections import prediction_from_detections
from labelmend.tasks.boxes.plan import Plan
from labelmend.tasks.boxes.predictions import Detection, Prediction, refine_detections


class Judge(Protocol):
    """What an audit needs. Methods import torch themselves, so a step pays only for its own."""

    def embed(self, samples: list[Sample], features: Features) -> None: ...

    def train(self, samples: list[Sample], features: Features, seed: int, name: str) -> bytes: ...

    def rehearse(self, features: Features) -> None: ...

    def predict(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> list[Prediction]: ...


class Learner(Judge, Protocol):
    def detect(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> list[list[Detection]]:
        """Its final answer for each image, whatever labels the image has."""


@dataclass(frozen=True)
class OnBackbone:
    plan: Plan
    classes: int
    tune_blocks: int = 0
    epochs: int = 0

    def embed(self, samples: list[Sample], features: Features) -> None:
        features.ensure(map(self.plan.views, samples), "embed", len(samples))

    def rehearse(self, features: Features) -> None:
        features.network()

    def train(self, samples: list[Sample], features: Features, seed: int, name: str) -> bytes:
        from labelmend.models.tuning import Tuning
        from labelmend.tasks.boxes.train import train
        from labelmend.tasks.boxes.tune import tune

        samples = [sample for sample in samples if sample.trainable]
        features.complete(map(self.plan.views, samples), f"{name}, embed")
        model = train(samples, self.classes, self.plan, features, seed, name)
        if self.tune_blocks:
            tuning = Tuning(features, self.tune_blocks, self.epochs, seed, name)
            tune(model, samples, self.plan, tuning)
        return model.to_bytes()

    def predict(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> list[Prediction]:
        from labelmend.tasks.boxes.detector import Detector
        from labelmend.tasks.boxes.inference import predict

        detector = Detector.from_bytes(model)
        with features.with_tuned(detector.tuned) as own:
            own.complete(map(self.plan.views, samples), f"{name}, embed")
            return predict(detector, samples, self.plan, own, name)

    def detect(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> list[list[Detection]]:
        bare = [sample.model_copy(update={"boxes": [], "label_file": ""}) for sample in samples]
        return [
            refine_detections(found.detections)
            for found in self.predict(model, bare, features, name)
        ]


@dataclass(frozen=True)
class Given:
    """The user's own held-out predictions: there is nothing to embed or to train."""

    plan: Plan
    dataset: Dataset = field(repr=False, metadata=NOT_IN_KEY)
    file: str

    def embed(self, samples: list[Sample], features: Features) -> None:
        pass

    def rehearse(self, features: Features) -> None:
        pass

    def train(self, samples: list[Sample], features: Features, seed: int, name: str) -> bytes:
        return b""

    def predict(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> list[Prediction]:
        found = read_coco_results(read_file(self.file, features.endpoint), self.file, self.dataset)
        covered = {sample.split for sample in self.dataset.samples if sample.image in found}
        return [
            prediction_from_detections(
                s, found.get(s.image, []), len(self.dataset.classes), self.plan
            )
            if s.image in found or (s.label_file and s.split in covered)
            else Prediction(image=s.image, detections=[], query_features=[], skipped=True)
            for s in samples
        ]

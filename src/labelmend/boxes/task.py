"""Boxes behind the task protocol."""

from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from labelmend.boxes.plan import close, make_plan
from labelmend.boxes.predictions import Prediction
from labelmend.boxes.scoring import Evidence, gather
from labelmend.dataset import Dataset, Sample
from labelmend.features.views import Views
from labelmend.settings import Settings
from labelmend.verdict import Verdict

if TYPE_CHECKING:
    from labelmend.features.store import Features

PREDICTIONS = TypeAdapter(list[Prediction])
EVIDENCE = TypeAdapter(list[Evidence])


class BoxTask:
    """Methods import torch and scikit-learn themselves, so a step pays only for what it uses."""

    name = "boxes"

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.dataset, self.settings, self.plan = dataset, settings, make_plan(dataset)

    def views(self, sample: Sample) -> list[Views]:
        return [self.plan.wide(sample), close(sample, (q.xyxy for q in self.plan.queries(sample)))]

    def train(self, samples: list[Sample], features: "Features", seed: int, name: str) -> bytes:
        from labelmend.boxes.train import train

        classes = len(self.dataset.classes)
        return train(samples, classes, self.plan, features, seed, name).to_bytes()

    def predict(
        self, model: bytes, samples: list[Sample], features: "Features", name: str
    ) -> bytes:
        from labelmend.boxes.detector import Detector
        from labelmend.boxes.predict import predict

        found = predict(Detector.from_bytes(model), samples, self.plan, features, name)
        return PREDICTIONS.dump_json(found)

    def score(self, predictions: bytes) -> bytes:
        samples = {sample.image: sample for sample in self.dataset.samples}
        found = PREDICTIONS.validate_json(predictions)
        return EVIDENCE.dump_json([gather(samples[p.image], p) for p in found])

    def merge(self, scores: list[bytes]) -> Verdict:
        from labelmend.boxes.ranking import rank

        by_image = {e.image: e for fold in scores for e in EVIDENCE.validate_json(fold)}
        evidence = [by_image[sample.image] for sample in self.dataset.samples]
        return rank(self.dataset, evidence, self.settings.score)

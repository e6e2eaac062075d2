"""Boxes behind the task protocol."""

from collections.abc import Callable
from functools import partial

import numpy as np
from pydantic import TypeAdapter

from labelmend.core.dataset import Answer, Dataset, Found, Sample
from labelmend.core.hashing import digest
from labelmend.core.parallel import side_by_side
from labelmend.core.results import LIKELY, Figures, Mending, Verdict
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.models.features import Features
from labelmend.models.saved import Card
from labelmend.storage.stores import read_file
from labelmend.tasks.boxes import mending
from labelmend.tasks.boxes.backends import Given, Judge, Learner, OnBackbone
from labelmend.tasks.boxes.coco_results import read_coco_results
from labelmend.tasks.boxes.evidence import Evidence, gather
from labelmend.tasks.boxes.metrics import average_precisions, tally
from labelmend.tasks.boxes.plan import Plan, make_plan
from labelmend.tasks.boxes.predictions import Prediction
from labelmend.tasks.boxes.yolo import Yolo, own_file, require_yolo
from labelmend.tasks.protocol import RunContext

PREDICTIONS = TypeAdapter(list[Prediction])
EVIDENCE = TypeAdapter(list[Evidence])


class BoxTask:
    name = "boxes"

    def __init__(self, dataset: Dataset, settings: Settings) -> None:
        self.dataset, self.settings, self.plan = dataset, settings, make_plan(dataset)
        plan, classes, epochs = self.plan, len(dataset.classes), settings.epochs
        self.learner: Learner = (
            Yolo(plan, classes, settings.image_size, settings.detector, epochs)
            if settings.detector
            else OnBackbone(plan, classes, settings.tune_blocks, epochs)
        )
        self.judge: Judge = (
            Given(plan, dataset, settings.predictions) if settings.predictions else self.learner
        )

    def check_inputs(self) -> str:
        settings = self.settings
        if file := settings.predictions:
            read_coco_results(read_file(file, settings.endpoint), file, self.dataset)
        if not settings.detector:
            return ""
        require_yolo()
        return digest(own_file(settings.detector, settings.endpoint))

    def predict(self, model: bytes, samples: list[Sample], features: Features, name: str) -> bytes:
        return PREDICTIONS.dump_json(self.judge.predict(model, samples, features, name))

    def score(self, predictions: bytes) -> bytes:
        samples = {sample.image: sample for sample in self.dataset.samples}
        found = PREDICTIONS.validate_json(predictions)
        return EVIDENCE.dump_json([gather(samples[p.image], p) for p in found])

    def merge(self, scores: list[bytes], earlier: Verdict | None = None) -> Verdict:
        """Labels that an `earlier` verdict doubts are judged, but do not set the scale."""
        from labelmend.tasks.boxes.ranking import rank  # imports SciPy's optimisers

        by_image = {e.image: e for fold in scores for e in EVIDENCE.validate_json(fold)}
        for entry in earlier.ranking if earlier else ():
            by_image[entry.image].drop_decoys_at(mending.doubted_places(entry))
        evidence = [by_image[sample.image] for sample in self.dataset.samples]
        return rank(self.dataset, evidence, self.settings)

    def reconsider(self, first: Verdict, folds: Folds, run: RunContext) -> Verdict:
        """The given labels once more, before light models that learned from the first fixes."""
        settings = self.settings
        if not settings.light or settings.predictions or first.too_weak:
            return first
        mended = self.mended(self.propose(first, LIKELY))

        def again(fold: int) -> bytes:
            seed, name = settings.seed_of(fold), f"fold {fold + 1} again"
            model = run.train(self.judge, folds.outside(fold, mended), seed, f"train {name}")
            held_out = folds.within(fold, self.dataset.samples)
            return self.score(run.predict(model, held_out, f"predict {name}"))

        rounds = [partial(again, fold) for fold in range(settings.folds)]
        return self.merge(side_by_side(rounds, run.models_at_once), first)

    def propose(self, verdict: Verdict, confidence: float) -> Mending:
        return mending.propose(self.dataset, verdict, confidence)

    def mended(self, decided: Mending) -> list[Sample]:
        return mending.applied(self.dataset, decided)

    def evaluate(
        self, model: bytes, samples: list[Sample], features: Features, name: str
    ) -> Figures:
        pairs = zip(self.learner.detect(model, samples, features, name), samples, strict=True)
        tallies = (entry for found, sample in pairs for entry in tally(found, sample.boxes))
        precisions = np.array(list(average_precisions(tallies).values()))
        return {"map50": precisions[:, 0].mean(), "map50_95": precisions.mean()}

    def describe(self) -> Card:
        return Card(
            task="boxes",
            kind="yolo" if self.settings.detector else "head",
            classes=self.dataset.classes,
            grid=self.plan.grid,
            image_size=self.settings.image_size,
        )


def box_predictor(card: Card) -> Callable[[bytes, list[Sample], Features, str], list[Answer]]:
    plan, names = Plan(grid=card.grid, decoys_per_image=0), card.classes
    learner: Learner = OnBackbone(plan, len(names))
    if card.kind == "yolo":
        require_yolo()
        learner = Yolo(plan, len(names), card.image_size)

    def find(model: bytes, samples: list[Sample], features: Features, name: str) -> list[Answer]:
        return [
            Answer(
                found=[
                    Found(label=names[d.label], confidence=d.confidence, xyxy=d.xyxy) for d in found
                ],
                # The most unsure box counts most, and a crowd of them cannot swamp it.
                doubt=float(
                    np.linalg.norm([d.confidence * (1 - d.confidence) for d in found] or [0], 4)
                ),
            )
            for found in learner.detect(model, samples, features, name)
        ]

    return find

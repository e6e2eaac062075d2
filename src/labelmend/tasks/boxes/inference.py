"""Run a fold's detector on its held-out images, and look again wherever it disputes the labels."""

from collections.abc import Iterator
from itertools import chain

from scipy.special import expit, log_softmax, logsumexp
from torch import Tensor

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import as_array, as_xyxy, from_window
from labelmend.core.progress import track
from labelmend.models.device import on_threads
from labelmend.models.features import Features
from labelmend.models.views import Views
from labelmend.tasks.boxes.dense_predictions import SUPPRESS_IOU, DensePredictions
from labelmend.tasks.boxes.detector import Detector, pool_box_tokens, tokens_to_device
from labelmend.tasks.boxes.plan import OVERLAP, Level, Plan, close
from labelmend.tasks.boxes.predictions import (
    BoxFeatures,
    Detection,
    Prediction,
    disputed,
    suppressed,
)

Wide = dict[Level, DensePredictions]
AT_ONCE = 64
"""Enough images for their second looks to fill a batch, and too few for their maps to pile up."""


def _votes(model: Detector, views: Views, tokens: Tensor) -> Iterator[DensePredictions]:
    maps = {k: v.double().cpu().numpy() for k, v in vars(model(tokens, views.grid)).items()}
    for i, window in enumerate(views.windows):
        yield DensePredictions(
            window,
            views.grid,
            inside=expit(maps["inside"][i]),
            confidence=expit(maps["centre"][i]),
            xyxy=from_window(maps["xyxy"][i], window).clip(0, 1),
            log_spread=maps["log_spread"][i],
            classes=maps["classes"][i],
        )


def _look(
    model: Detector, features: Features, wide: Wide, sample: Sample, boxes: list[Xyxy]
) -> Iterator[BoxFeatures]:
    if not boxes:
        return
    views, xyxy = close(sample, boxes), as_array(boxes)
    [tokens] = map(tokens_to_device, features.load([views]))
    logits = model.recognise(pool_box_tokens(tokens, views, xyxy)).double().cpu().numpy()
    for box, near, (*of_classes, background) in zip(
        xyxy, _votes(model, views, tokens), logits, strict=True
    ):
        far = next(votes for level, votes in wide.items() if level.holds(as_xyxy(box)))
        (far_sight, far_classes), (near_sight, near_classes) = far.sight(box), near.sight(box)
        yield BoxFeatures(
            wide=far_sight,
            close=near_sight,
            objectness=logsumexp(of_classes) - background,
            classes=(
                log_softmax(of_classes).round(3).tolist(),
                log_softmax((far_classes + near_classes) / 2).round(3).tolist(),
            ),
        )


def _detections(wide: Wide) -> list[Detection]:
    found = [
        detection
        for level, votes in wide.items()
        for detection in votes.detections()
        if level.holds(detection.xyxy, OVERLAP)
    ]
    return suppressed(found, SUPPRESS_IOU) if len(wide) > 1 else found


@on_threads(1)
def predict(
    model: Detector, samples: list[Sample], plan: Plan, features: Features, name: str
) -> list[Prediction]:
    def predictions(some: list[Sample]) -> Iterator[Prediction]:
        views = [Views(sample, level.grid) for sample in some for level in plan.levels]
        pairs = zip(views, features.load(views), strict=True)
        votes = (next(_votes(model, view, tokens_to_device(tokens))) for view, tokens in pairs)
        wide = [{level: next(votes) for level in plan.levels} for _ in some]
        images = list(zip(some, wide, map(_detections, wide), strict=True))
        features.ensure([close(s, (d.xyxy for d in disputed(s, own)))] for s, _, own in images)
        return (_predict(model, *image, plan, features) for image in images)

    parts = (samples[first : first + AT_ONCE] for first in range(0, len(samples), AT_ONCE))
    return list(track(chain.from_iterable(map(predictions, parts)), name, len(samples)))


def _predict(
    model: Detector,
    sample: Sample,
    wide: Wide,
    detections: list[Detection],
    plan: Plan,
    features: Features,
) -> Prediction:
    queries, unmatched = plan.queries(sample), disputed(sample, detections)
    again = _look(model, features, wide, sample, [detection.xyxy for detection in unmatched])
    for detection, look in zip(unmatched, again, strict=True):
        detection.look = look
    looks = _look(model, features, wide, sample, [query.xyxy for query in queries])
    return Prediction(
        image=sample.image,
        detections=detections,
        query_features=list(zip(queries, looks, strict=True)),
    )

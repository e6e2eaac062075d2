"""Run a fold's detector on its held-out images, and look again wherever it disputes the labels."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax, logsumexp

from labelmend.boxes import geometry
from labelmend.boxes.detector import Detector, describe
from labelmend.boxes.geometry import Floats, as_array, as_xyxy, corners, iou
from labelmend.boxes.matching import FOREGROUND_IOU
from labelmend.boxes.plan import Plan, close
from labelmend.boxes.predictions import Detection, Look, Prediction, Sight
from labelmend.dataset import Sample, Xyxy
from labelmend.device import device
from labelmend.features.store import Features, Tokens
from labelmend.features.views import Views
from labelmend.progress import track

MIN_CONFIDENCE = 0.03
SECOND_LOOK_CONFIDENCE = 0.08
SECOND_LOOKS = 12
MAX_DETECTIONS = 300
FUSE_IOU = 0.55
SUPPRESS_IOU = 0.4


@dataclass(frozen=True)
class _Votes:
    """What each token of one view says, with boxes in fractions of the whole image."""

    window: Xyxy
    grid: int
    inside: Floats
    confidence: Floats
    xyxy: Floats
    log_spread: Floats
    classes: Floats

    def detections(self) -> list[Detection]:
        """Non-maximum suppression, in which the tokens that agree fuse their boxes.

        The best token always yields a detection, so that an image with no label gets a second look.
        """
        found: list[Detection] = []
        confidence = self.confidence * (geometry.area(self.xyxy) > 0)
        left = np.flatnonzero(
            (confidence > 0) & (confidence >= min(MIN_CONFIDENCE, confidence.max()))
        )
        while len(left) and len(found) < MAX_DETECTIONS:
            best = left[self.confidence[left].argmax()]
            overlap = iou(self.xyxy[left], self.xyxy[[best]])[:, 0]
            weight = self.confidence[left] ** 2 * (overlap > FUSE_IOU)
            found.append(
                Detection(
                    label=int((weight @ self.classes[left]).argmax()),
                    confidence=self.confidence[best],
                    xyxy=as_xyxy(weight @ self.xyxy[left] / weight.sum()),
                )
            )
            left = left[overlap < SUPPRESS_IOU]
        return found

    def sight(self, box: Floats) -> tuple[Sight, Floats]:
        """What the tokens within a box see, and their log-probabilities of the classes."""
        local = geometry.to_window(box[None], self.window)
        cover = geometry.cover(local, self.grid)
        confidence = self.confidence * (cover[:, 0] > 0) + 1e-12
        weight = geometry.centrality(local, self.grid)[:, 0] * confidence + 1e-18
        weight /= weight.sum()
        shared = (self.inside * cover).sum(0)
        sight = Sight(
            xyxy=as_xyxy(weight @ self.xyxy),
            spread=as_xyxy(np.exp(weight @ self.log_spread)),
            confidence=confidence.max(),
            support=(
                iou(self.xyxy, box[None])[:, 0] * np.sqrt(confidence / confidence.max())
            ).max(),
            filled=tuple(shared / (cover.sum() + 1e-12)),
            outline=tuple(shared / np.maximum(self.inside, cover).sum(0)),
        )
        return sight, log_softmax(weight @ self.classes)


def _votes(model: Detector, views: Views, tokens: Tokens) -> Iterator[_Votes]:
    maps = {k: v.double().cpu().numpy() for k, v in vars(model(tokens, views.grid)).items()}
    for i, window in enumerate(views.windows):
        yield _Votes(
            window,
            views.grid,
            inside=expit(maps["inside"][i]),
            confidence=expit(maps["centre"][i]),
            xyxy=geometry.from_window(maps["xyxy"][i], window).clip(0, 1),
            log_spread=maps["log_spread"][i],
            classes=maps["classes"][i],
        )


def _look(
    model: Detector, features: Features, wide: _Votes, sample: Sample, boxes: list[Xyxy]
) -> Iterator[Look]:
    if not boxes:
        return
    views, xyxy = close(sample, boxes), as_array(boxes)
    [tokens] = features.load([views])
    logits = model.recognise(describe(tokens, views, xyxy).to(device())).double().cpu().numpy()
    for box, near, (*of_classes, background) in zip(
        xyxy, _votes(model, views, tokens), logits, strict=True
    ):
        (far_sight, far_classes), (near_sight, near_classes) = wide.sight(box), near.sight(box)
        yield Look(
            wide=far_sight,
            close=near_sight,
            objectness=logsumexp(of_classes) - background,
            classes=(
                log_softmax(of_classes).round(3).tolist(),
                log_softmax((far_classes + near_classes) / 2).round(3).tolist(),
            ),
        )


def _disputed(sample: Sample, detections: list[Detection]) -> list[Detection]:
    given = corners(sample.boxes)
    return [
        detection
        for rank, detection in enumerate(detections)
        if (detection.confidence > SECOND_LOOK_CONFIDENCE or rank == 0)
        and iou(as_array(detection.xyxy), given).max(initial=0) < FOREGROUND_IOU
    ][:SECOND_LOOKS]


def predict(
    model: Detector, samples: list[Sample], plan: Plan, features: Features, name: str
) -> list[Prediction]:
    """Two rounds, so that second looks fill the backbone's batches and no maps pile up."""

    def wide_views() -> Iterator[tuple[Sample, _Votes]]:
        views = [plan.wide(sample) for sample in samples]
        for view, tokens in zip(views, features.load(views), strict=True):
            yield view.sample, next(_votes(model, view, tokens))

    second_looks = (
        [close(sample, (d.xyxy for d in _disputed(sample, wide.detections())))]
        for sample, wide in wide_views()
    )
    features.ensure(second_looks, f"{name}, second look", len(samples))
    return [
        _predict(model, *pair, plan, features) for pair in track(wide_views(), name, len(samples))
    ]


def _predict(
    model: Detector, sample: Sample, wide: _Votes, plan: Plan, features: Features
) -> Prediction:
    detections, queries = wide.detections(), plan.queries(sample)
    disputed = _disputed(sample, detections)
    again = _look(model, features, wide, sample, [detection.xyxy for detection in disputed])
    for detection, look in zip(disputed, again, strict=True):
        detection.look = look
    looks = _look(model, features, wide, sample, [query.xyxy for query in queries])
    return Prediction(
        image=sample.image, detections=detections, looks=list(zip(queries, looks, strict=True))
    )

"""Hold one image's predictions against its labels. This measures; `ranking` judges."""

from itertools import compress

import numpy as np
from pydantic import BaseModel
from scipy.special import logit

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import Floats, area, as_array, corners, extent, fraction_inside, iou
from labelmend.tasks.boxes.matching import BACKGROUND_IOU, FOREGROUND_IOU, Match, match
from labelmend.tasks.boxes.metrics import Tally, tally
from labelmend.tasks.boxes.plan import Query
from labelmend.tasks.boxes.predictions import (
    BoxFeatures,
    Detection,
    Prediction,
    ViewFeatures,
    refine_detections,
)

Classes = tuple[list[float], list[float]]
ON_THE_OBJECT = ("correct", "wrong_class", "repeat")


class BoxEvidence(BaseModel):
    """For the question whether a label or a decoy fits an object."""

    query: Query
    fit: list[float]
    classes: Classes
    proposed_xyxy: Xyxy


class ObjectEvidence(BaseModel):
    """For the question whether there is an object at a box."""

    xyxy: Xyxy
    confidence: float
    appearance: list[float]
    """What a close view shows, and how far other labels overlap the box."""
    circumstances: list[float]
    """How prominent the box is in its image."""
    classes: Classes


class Evidence(BaseModel):
    image: str
    tallies: list[Tally] = []
    labels: list[BoxEvidence] = []
    decoys: list[BoxEvidence] = []
    unclaimed: list[ObjectEvidence] = []
    """Detections that no label accounts for."""
    found: list[ObjectEvidence] = []
    """Labelled objects, as each would look if its label were missing."""
    not_missing: list[ObjectEvidence] = []
    """The decoys, as false detections: on the background, or half on a labelled object."""
    skipped: bool = False

    def drop_decoys_at(self, places: Floats) -> None:
        """Near a wrong label or a missing one, a box made wrong on purpose may well be right."""
        decoys = as_array([decoy.query.xyxy for decoy in self.decoys])
        clear = iou(decoys, places).max(1, initial=0) < BACKGROUND_IOU
        self.decoys = list(compress(self.decoys, clear))
        self.not_missing = list(compress(self.not_missing, clear))


def _odds(probability: float) -> float:
    return float(logit(np.clip(probability, 1e-3, 1 - 1e-3)))


def _overlap(a: Xyxy, b: Xyxy) -> float:
    return float(iou(as_array(a), as_array(b))[0, 0])


def _seen(sight: ViewFeatures) -> list[float]:
    return [_odds(sight.confidence), np.log(sight.spread).mean(), *map(_odds, sight.filled)]


def _agreement(xyxy: Xyxy, sight: ViewFeatures) -> list[float]:
    size = np.tile(extent(np.array(sight.xyxy)).clip(1e-3), 2)
    surprise = np.abs(np.subtract(xyxy, sight.xyxy)) / size / np.array(sight.spread).clip(1e-3)
    return [_overlap(xyxy, sight.xyxy), sight.support, np.log1p(surprise.mean()), *sight.outline]


def _prominence(xyxy: Xyxy, look: BoxFeatures) -> list[float]:
    return [
        *_seen(look.wide),
        *_seen(look.close),
        _overlap(look.wide.xyxy, look.close.xyxy),
        np.log(area(as_array(xyxy))[0] + 1e-9),
    ]


def _box(sample: Sample, query: Query, look: BoxFeatures, proposed: Xyxy) -> BoxEvidence:
    agreement = _agreement(query.xyxy, look.wide) + _agreement(query.xyxy, look.close)
    width, height = extent(np.array(query.xyxy)).clip(1e-6) * (sample.width, sample.height)
    shape = np.log(width / height)
    fit = [*_prominence(query.xyxy, look), look.objectness, *agreement, shape, shape**2]
    return BoxEvidence(query=query, fit=fit, classes=look.classes, proposed_xyxy=proposed)


def _object(xyxy: Xyxy, look: BoxFeatures, others: Floats) -> ObjectEvidence:
    box = as_array(xyxy)
    overlaps = (
        fraction_inside(box, others).max(initial=0),
        fraction_inside(others, box).max(initial=0),
    )
    return ObjectEvidence(
        xyxy=xyxy,
        confidence=look.wide.confidence * look.close.confidence,
        appearance=[look.objectness, *overlaps],
        circumstances=[*_prominence(xyxy, look), len(others) == 0],
        classes=look.classes,
    )


def _proposal(index: int, look: BoxFeatures, prediction: Prediction, matches: list[Match]) -> Xyxy:
    """The most confident detection that points at a label and is no other label's object."""
    for detection, matched in zip(prediction.detections, matches, strict=True):
        if matched.label == index and _overlap(detection.xyxy, look.wide.xyxy) > BACKGROUND_IOU:
            return detection.refined().xyxy
    return look.close.xyxy


def _unclaimed(detections: list[Detection], given: Floats, ignored: Floats) -> list[ObjectEvidence]:
    """Less those that, on a second look, have a label after all or lie within a crowd.

    Each is judged as if the surer ones had been labelled already.
    """
    found, others = [], given
    for detection in refine_detections(detections):
        box = as_array(detection.xyxy)
        overlaps = np.append(iou(box, given), fraction_inside(box, ignored))
        if detection.look and overlaps.max(initial=0) < FOREGROUND_IOU:
            found.append(_object(detection.xyxy, detection.look, others))
            others = np.vstack([others, box])
    return found


def gather(sample: Sample, prediction: Prediction) -> Evidence:
    if prediction.skipped:
        return Evidence(image=sample.image, skipped=True)
    objects, given = sample.objects, corners(sample.objects)
    given_classes = np.array([box.label for box in objects], np.int64)
    matches = match(prediction.xyxy, prediction.classes, given, given_classes)
    labels, decoys = (
        prediction.query_features[: len(objects)],
        prediction.query_features[len(objects) :],
    )
    settled = {m.label for m in matches if m.outcome in ON_THE_OBJECT}
    ignored = corners(box for box in sample.boxes if box.ignore)

    found: dict[int, ObjectEvidence] = {}
    unclaimed, pointed_at = [], set(settled)
    for detection, matched in zip(prediction.detections, matches, strict=True):
        if matched.label is not None and matched.outcome in ON_THE_OBJECT:
            others = np.delete(given, matched.label, 0)
            found.setdefault(
                matched.label, _object(detection.xyxy, labels[matched.label][1], others)
            )
        elif matched.label is not None and matched.label not in pointed_at:
            pointed_at.add(matched.label)  # this label may be a misplaced box for the detection
        else:
            unclaimed.append(detection)
    return Evidence(
        image=sample.image,
        tallies=tally(prediction.detections, sample.boxes),
        labels=[
            _box(sample, query, look, _proposal(index, look, prediction, matches))
            for index, (query, look) in enumerate(labels)
        ],
        decoys=[_box(sample, query, look, look.close.xyxy) for query, look in decoys],
        unclaimed=_unclaimed(unclaimed, given, ignored),
        found=list(found.values()),
        not_missing=[_object(query.xyxy, look, given) for query, look in decoys],
    )

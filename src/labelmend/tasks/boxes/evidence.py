"""Compare one image's predictions with its labels, and describe each box by a feature vector.

This module only measures. `error_scorer` turns the measurements into probabilities.
"""

from itertools import compress

import numpy as np
from pydantic import BaseModel
from scipy.special import logit

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import (
    Floats,
    area,
    as_array,
    corners,
    extent,
    fraction_inside,
    iou,
    pair_iou,
)
from labelmend.tasks.boxes.matching import BACKGROUND_IOU, FOREGROUND_IOU, Match, match_detections
from labelmend.tasks.boxes.metrics import ClassMatches, match_by_class
from labelmend.tasks.boxes.plan import Query
from labelmend.tasks.boxes.predictions import (
    BoxFeatures,
    ClassLogProbabilities,
    Detection,
    Prediction,
    ViewFeatures,
    refine_detections,
)

ON_LABELLED_OBJECT = ("correct", "wrong_class", "repeat")
"""The outcomes of a detection that has the same box as a label."""


class BoxEvidence(BaseModel):
    """The evidence on whether a label, or a decoy, fits an object."""

    query: Query
    features: list[float]
    class_log_probabilities: ClassLogProbabilities
    proposed_xyxy: Xyxy
    """Where to move the box if it turns out to be misplaced."""


class ObjectEvidence(BaseModel):
    """The evidence on whether a box holds an object that should have a label."""

    xyxy: Xyxy
    confidence: float
    objectness: float
    """The log-odds that the close view shows an object and not background."""
    inside_other_box: float
    """The largest fraction of this box that lies within another labelled box."""
    contains_other_box: float
    """The largest fraction of another labelled box that lies within this one."""
    prominence: list[float]
    """Features of how large the object is, how clearly it is detected, and whether it is alone."""
    class_log_probabilities: ClassLogProbabilities

    @property
    def appearance(self) -> list[float]:
        """The features that do not depend on how prominent the object is."""
        return [self.objectness, self.inside_other_box, self.contains_other_box]


class Evidence(BaseModel):
    """All the measurements of one image."""

    image: str
    class_matches: list[ClassMatches] = []
    """What the image contributes to average precision."""
    labels: list[BoxEvidence] = []
    """One for each of the sample's objects, in order."""
    decoys: list[BoxEvidence] = []
    unmatched_detections: list[ObjectEvidence] = []
    """The detections that no label accounts for. Each may be a missing label."""
    labelled_objects: list[ObjectEvidence] = []
    """Examples of missing labels: each detected object, measured as if it had no label."""
    decoy_detections: list[ObjectEvidence] = []
    """Examples of false detections: each of `decoys`, measured as if it had been detected."""
    skipped: bool = False
    """The model was not run on the image, so there are no measurements."""

    def drop_decoys_at(self, suspect_xyxy: Floats) -> None:
        """Remove the decoys that overlap any of these boxes.

        A decoy is drawn to disagree with the labels. Where a label is wrong or missing, the decoy
        may be right by accident, and so be a false example of an error.
        """
        decoy_xyxy = as_array([decoy.query.xyxy for decoy in self.decoys])
        keep = iou(decoy_xyxy, suspect_xyxy).max(1, initial=0) < BACKGROUND_IOU
        self.decoys = list(compress(self.decoys, keep))
        self.decoy_detections = list(compress(self.decoy_detections, keep))


def gather_evidence(sample: Sample, prediction: Prediction) -> Evidence:
    """Return the measurements of an image's labels, its decoys and its unmatched detections."""
    if prediction.skipped:
        return Evidence(image=sample.image, skipped=True)
    label_xyxy = corners(sample.objects)
    label_classes = np.array([box.label for box in sample.objects], np.int64)
    ignored_xyxy = corners(box for box in sample.boxes if box.ignore)
    at_labels = prediction.query_features[: len(label_xyxy)]
    at_decoys = prediction.query_features[len(label_xyxy) :]

    matches = match_detections(prediction.xyxy, prediction.class_ids, label_xyxy, label_classes)
    matched = list(zip(prediction.detections, matches, strict=True))
    detection_of_label, unmatched = _split_detections(matched)
    return Evidence(
        image=sample.image,
        class_matches=match_by_class(prediction.detections, sample.boxes),
        labels=[
            _box_evidence(sample, query, features, _proposed_box(index, features, matched))
            for index, (query, features) in enumerate(at_labels)
        ],
        decoys=[
            _box_evidence(sample, query, features, features.close.xyxy)
            for query, features in at_decoys
        ],
        unmatched_detections=_unmatched_evidence(unmatched, label_xyxy, ignored_xyxy),
        labelled_objects=[
            _object_evidence(detection.xyxy, at_labels[index][1], np.delete(label_xyxy, index, 0))
            for index, detection in detection_of_label.items()
        ],
        decoy_detections=[
            _object_evidence(query.xyxy, features, label_xyxy) for query, features in at_decoys
        ],
    )


def _split_detections(
    matched: list[tuple[Detection, Match]],
) -> tuple[dict[int, Detection], list[Detection]]:
    """Return the best detection on each label, by label index, and the unexplained detections.

    A label with no detection on it explains the best detection that partly overlaps it, because
    the label may be a misplaced box of that object. Such a detection is in neither result.
    """
    used_labels = {m.label_index for _, m in matched if m.outcome in ON_LABELLED_OBJECT}
    detection_of_label: dict[int, Detection] = {}
    unmatched = []
    for detection, match in matched:
        if match.label_index is None:
            unmatched.append(detection)
        elif match.outcome in ON_LABELLED_OBJECT:
            detection_of_label.setdefault(match.label_index, detection)
        elif match.label_index in used_labels:
            unmatched.append(detection)
        else:
            used_labels.add(match.label_index)
    return detection_of_label, unmatched


def _proposed_box(
    label_index: int, features: BoxFeatures, matched: list[tuple[Detection, Match]]
) -> Xyxy:
    """Return the box of the best detection that belongs to a label, or else its close view's."""
    for detection, match in matched:
        if (
            match.label_index == label_index
            and pair_iou(detection.xyxy, features.wide.xyxy) > BACKGROUND_IOU
        ):
            return detection.refined().xyxy
    return features.close.xyxy


def _unmatched_evidence(
    detections: list[Detection], label_xyxy: Floats, ignored_xyxy: Floats
) -> list[ObjectEvidence]:
    """Measure the detections that, once refined, match no label and lie in no ignored region.

    Each is measured as if the more confident ones had been labelled already.
    """
    evidence, other_xyxy = [], label_xyxy
    for detection in refine_detections(detections):
        box = as_array(detection.xyxy)
        overlaps = np.append(iou(box, label_xyxy), fraction_inside(box, ignored_xyxy))
        if detection.features and overlaps.max(initial=0) < FOREGROUND_IOU:
            evidence.append(_object_evidence(detection.xyxy, detection.features, other_xyxy))
            other_xyxy = np.vstack([other_xyxy, box])
    return evidence


def _box_evidence(
    sample: Sample, query: Query, features: BoxFeatures, proposed_xyxy: Xyxy
) -> BoxEvidence:
    width, height = extent(np.array(query.xyxy)).clip(1e-6) * (sample.width, sample.height)
    log_aspect_ratio = np.log(width / height)
    return BoxEvidence(
        query=query,
        features=[
            *_prominence_features(query.xyxy, features),
            features.objectness,
            *_agreement_features(query.xyxy, features.wide),
            *_agreement_features(query.xyxy, features.close),
            log_aspect_ratio,
            log_aspect_ratio**2,
        ],
        class_log_probabilities=features.class_log_probabilities,
        proposed_xyxy=proposed_xyxy,
    )


def _object_evidence(xyxy: Xyxy, features: BoxFeatures, other_xyxy: Floats) -> ObjectEvidence:
    box = as_array(xyxy)
    is_only_object = len(other_xyxy) == 0
    return ObjectEvidence(
        xyxy=xyxy,
        confidence=features.wide.confidence * features.close.confidence,
        objectness=features.objectness,
        inside_other_box=fraction_inside(box, other_xyxy).max(initial=0),
        contains_other_box=fraction_inside(other_xyxy, box).max(initial=0),
        prominence=[*_prominence_features(xyxy, features), is_only_object],
        class_log_probabilities=features.class_log_probabilities,
    )


def _prominence_features(xyxy: Xyxy, features: BoxFeatures) -> list[float]:
    """Return how clearly each view shows an object at a box, whether they agree, and its size."""
    return [
        *_confidence_features(features.wide),
        *_confidence_features(features.close),
        pair_iou(features.wide.xyxy, features.close.xyxy),
        np.log(area(as_array(xyxy))[0] + 1e-9),
    ]


def _confidence_features(view: ViewFeatures) -> list[float]:
    return [
        _log_odds(view.confidence),
        np.log(view.edge_spread).mean(),
        *map(_log_odds, view.foreground_fraction),
    ]


def _agreement_features(xyxy: Xyxy, view: ViewFeatures) -> list[float]:
    """Return how well a box agrees with the box and the foreground that a view predicts."""
    size = np.tile(extent(np.array(view.xyxy)).clip(1e-3), 2)
    edge_errors = np.abs(np.subtract(xyxy, view.xyxy)) / size
    errors_in_spreads = edge_errors / np.array(view.edge_spread).clip(1e-3)
    return [
        pair_iou(xyxy, view.xyxy),
        view.support,
        np.log1p(errors_in_spreads.mean()),
        *view.foreground_iou,
    ]


def _log_odds(probability: float) -> float:
    return float(logit(np.clip(probability, 1e-3, 1 - 1e-3)))

"""Compare one image's predictions with its labels, and describe each box by a feature vector.

This module only measures. `error_scorer` turns the measurements into probabilities.
"""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from pydantic import BaseModel

from labelmend.core.dataset import Box, Sample, Xyxy
from labelmend.core.geometry import Floats, area, as_array, corners, fraction_inside, iou, pair_iou
from labelmend.tasks.boxes import box_features
from labelmend.tasks.boxes.external_detections import DetectionArrays
from labelmend.tasks.boxes.matching import BACKGROUND_IOU, FOREGROUND_IOU, Match, match_detections
from labelmend.tasks.boxes.metrics import ClassMatches, match_by_class
from labelmend.tasks.boxes.opinion_evidence import OpinionEvidence, Support
from labelmend.tasks.boxes.outline_evidence import (
    OutlineEvidence,
    measure_outlines,
    share_on_labels,
)
from labelmend.tasks.boxes.plan import Query, source_label
from labelmend.tasks.boxes.predicted_masks import PredictedMask
from labelmend.tasks.boxes.predictions import (
    MIN_OPINION_CONFIDENCE,
    BoxFeatures,
    ClassLogProbabilities,
    Detection,
    Prediction,
    refine_detections,
)

ON_LABELLED_OBJECT = ("correct", "wrong_class", "repeat")
"""The outcomes of a detection that has the same box as a label."""
NESTED_AREA_RATIO = 4
"""An object of another class and a far different size may well lie within a box, or around it."""


class BoxEvidence(BaseModel):
    """The evidence on whether a label, or a decoy, fits an object."""

    query: Query
    features: list[float]
    opinion_features: list[float]
    """How a pretrained detector supports the box. It is empty if none was asked."""
    confidence: float
    """The confidence of the fold's model in any object at the box, whether or not the box fits."""
    opinion_confidence: float
    """The same for the pretrained detector."""
    class_log_probabilities: ClassLogProbabilities
    proposed_xyxy: Xyxy
    """Where to move the box if it turns out to be misplaced or loose."""
    opinion_xyxy: Xyxy | None
    """The same by the pretrained detector, if it sees an object there."""
    outline: OutlineEvidence | None = None
    """It is set for a label that has an outline, if the model has an outline head."""


class ObjectEvidence(BaseModel):
    """The evidence on whether a box holds an object that should have a label."""

    xyxy: Xyxy
    class_id: int
    features: list[float]
    """How large the object is, how clearly it is detected, and how it lies among the labels."""
    opinion_features: list[float]
    clarity: list[float]
    """The measures of `box_features.clarity_terms`."""
    overlap: float
    """The largest fraction of this box within another labelled box, or of one within this."""
    class_log_probabilities: ClassLogProbabilities
    is_opinion: bool = False
    """Whether the pretrained detector proposed it. The fold's model may propose it as well."""


class Evidence(BaseModel):
    """All the measurements of one image."""

    image: str
    class_matches: list[ClassMatches] = []
    """What the image contributes to average precision."""
    opinion_matches: list[ClassMatches] = []
    """The same for a pretrained detector."""
    name_logits: list[list[float]] = []
    """For each of `labels`, a pretrained classifier's logits, if one was asked."""
    labels: list[BoxEvidence] = []
    """One for each of the sample's objects, in order."""
    decoys: list[BoxEvidence] = []
    unmatched_detections: list[ObjectEvidence] = []
    """The detections that no label accounts for. Each may be a missing label."""
    labelled_objects: list[ObjectEvidence] = []
    """Examples of missing labels: each detected object, measured as if it had no label."""
    decoy_detections: list[ObjectEvidence] = []
    """Examples of false detections: each of `decoys`, measured as if it had been detected."""
    masks: list[PredictedMask] = []
    """The masks from which fixes take their outlines."""
    skipped: bool = False
    """The model was not run on the image, so there are no measurements."""

    def mask_at(self, xyxy: Xyxy) -> PredictedMask | None:
        """Return the mask that was predicted for the box most like this one, if one is near."""
        overlaps = iou(as_array(xyxy), as_array([mask.xyxy for mask in self.masks]))[0]
        return self.masks[overlaps.argmax()] if overlaps.max(initial=0) > FOREGROUND_IOU else None

    def drop_decoys_at(self, suspect_xyxy: Floats) -> None:
        """Remove the decoys that overlap any of these boxes.

        A decoy is drawn to disagree with the labels. Where a label is wrong or missing, the decoy
        may be right by accident, and so be a false example of an error.
        """
        decoy_xyxy = as_array([decoy.query.xyxy for decoy in self.decoys])
        keep = iou(decoy_xyxy, suspect_xyxy).max(1, initial=0) < BACKGROUND_IOU
        self.decoys = list(compress(self.decoys, keep))
        self.decoy_detections = list(compress(self.decoy_detections, keep))


def gather_evidence(sample: Sample, prediction: Prediction, class_count: int) -> Evidence:
    """Return the measurements of an image's labels, its decoys and its unmatched detections."""
    if prediction.skipped:
        return Evidence(image=sample.image, skipped=True)
    opinion, label_xyxy = prediction.opinion or [], corners(sample.objects)
    measure = _Measurer(
        sample,
        DetectionArrays(prediction.detections, class_count),
        None if prediction.opinion is None else OpinionEvidence(opinion, label_xyxy, class_count),
    )
    at_labels = prediction.query_features[: len(label_xyxy)]
    at_decoys = prediction.query_features[len(label_xyxy) :]

    matched = _matched(sample, prediction.detections)
    detection_of_label, unmatched = _split_detections(matched)
    confident = [d for d in opinion if d.confidence >= MIN_OPINION_CONFIDENCE]
    opinion_of_label, unmatched_opinion = _split_detections(_matched(sample, confident))
    labels = [
        measure.box(query, features, _proposed_box(index, features, matched), index)
        for index, (query, features) in enumerate(at_labels)
    ]
    outlines = measure_outlines(sample, [features.mask for _, features in at_labels])
    for label, outline in zip(labels, outlines, strict=True):
        label.outline = outline
    looked_at = [*(features for _, features in at_labels), *(d.features for d in unmatched)]
    looked_at += [detection.features for detection in unmatched_opinion]
    return Evidence(
        image=sample.image,
        class_matches=match_by_class(prediction.detections, sample.boxes),
        opinion_matches=match_by_class(opinion, sample.boxes) if measure.opinion else [],
        name_logits=prediction.name_logits,
        labels=labels,
        masks=prediction.masks + [one.mask for one in looked_at if one and one.mask],
        decoys=[
            measure.box(query, features, features.close.xyxy, _source_label(sample, query))
            for query, features in at_decoys
        ],
        unmatched_detections=[
            *measure.unmatched(refine_detections(unmatched)),
            *measure.unmatched(unmatched_opinion, is_opinion=True),
        ],
        labelled_objects=[
            measure.object(
                Box(label=sample.objects[index].label, xyxy=detection.xyxy),
                at_labels[index][1],
                sample.objects[:index] + sample.objects[index + 1 :],
                index,
            )
            for index, detection in (opinion_of_label | detection_of_label).items()
        ],
        decoy_detections=[
            measure.object(Box(label=query.label, xyxy=query.xyxy), features, sample.objects)
            for query, features in at_decoys
        ],
    )


def _source_label(sample: Sample, decoy: Query) -> int | None:
    """Return the index of the label that a decoy is a wrong version of, if it is of any."""
    return None if decoy.role == "spurious" else source_label(sample, decoy)


def _matched(sample: Sample, detections: list[Detection]) -> list[tuple[Detection, Match]]:
    """Return each detection with the way in which it relates to the image's labels."""
    matches = match_detections(
        as_array([detection.xyxy for detection in detections]),
        np.array([detection.label for detection in detections], np.int64),
        corners(sample.objects),
        np.array([box.label for box in sample.objects], np.int64),
    )
    return list(zip(detections, matches, strict=True))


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


@dataclass(frozen=True)
class _Measurer:
    """Turns the fold model's features at a box into evidence, with a pretrained detector's."""

    sample: Sample
    detected: DetectionArrays
    opinion: OpinionEvidence | None

    def box(
        self, query: Query, features: BoxFeatures, proposed_xyxy: Xyxy, label_index: int | None
    ) -> BoxEvidence:
        """Return the evidence on whether a label, or a decoy in its place, fits an object."""
        support = self.opinion.support(query.xyxy, label_index) if self.opinion else None
        return BoxEvidence(
            query=query,
            features=box_features.fit_features(self.sample, query.xyxy, features),
            opinion_features=support.features if support else [],
            confidence=features.wide.confidence,
            opinion_confidence=support.confidence if support else 0,
            class_log_probabilities=_all_classifiers(features, support),
            proposed_xyxy=proposed_xyxy,
            opinion_xyxy=support.xyxy if support else None,
        )

    def object(
        self, box: Box, features: BoxFeatures, others: list[Box], label_index: int | None = None
    ) -> ObjectEvidence:
        """Return the evidence on whether a box holds an object, beside these other boxes."""
        support = self.opinion.support(box.xyxy, label_index) if self.opinion else None
        xyxy, other_xyxy = as_array(box.xyxy), corners(others)
        ratios = np.abs(np.log((area(other_xyxy) + 1e-12) / (area(xyxy) + 1e-12)))
        is_rival = (ratios < np.log(NESTED_AREA_RATIO)) | np.equal(
            [b.label for b in others], box.label
        )
        inside = fraction_inside(xyxy, other_xyxy[is_rival]).max(initial=0)
        contains = fraction_inside(other_xyxy[is_rival], xyxy).max(initial=0)
        prominence = box_features.prominence_features(box.xyxy, features)
        if features.mask:  # Boxes may well overlap where the outlines do not.
            prominence += [share_on_labels(features.mask, others), features.mask.sharpness]
        return ObjectEvidence(
            xyxy=box.xyxy,
            class_id=box.label,
            features=[features.objectness, inside, contains, *prominence, not others],
            opinion_features=support.features[:1] if support else [],
            clarity=box_features.clarity_terms(features, self.detected.confidence_at(box.xyxy)),
            overlap=max(inside, contains),
            class_log_probabilities=_all_classifiers(features, support),
        )

    def unmatched(
        self, detections: list[Detection], is_opinion: bool = False
    ) -> list[ObjectEvidence]:
        """Measure the detections that had a close view, match no label and are not to be ignored.

        Each is measured as if the more confident ones had been labelled already.
        """
        evidence, others = [], self.sample.objects
        label_xyxy, ignored_xyxy = (
            corners(others),
            corners(b for b in self.sample.boxes if b.ignore),
        )
        for detection in detections:
            xyxy = as_array(detection.xyxy)
            overlaps = np.append(iou(xyxy, label_xyxy), fraction_inside(xyxy, ignored_xyxy))
            if detection.features and overlaps.max(initial=0) < FOREGROUND_IOU:
                box = Box(label=detection.label, xyxy=detection.xyxy)
                one = self.object(box, detection.features, others)
                evidence.append(one.model_copy(update={"is_opinion": is_opinion}))
                others = [*others, box]
        return evidence


def _all_classifiers(features: BoxFeatures, support: Support | None) -> ClassLogProbabilities:
    return features.class_log_probabilities + ([support.class_log_probabilities] if support else [])

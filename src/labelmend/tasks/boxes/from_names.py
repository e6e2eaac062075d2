"""Propose boxes for a dataset that has the names of its classes and no label."""

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.errors import InputError
from labelmend.core.results import (
    DEFAULT_THRESHOLD,
    MIN_SHOWN_PROBABILITY,
    AuditResult,
    ImageScore,
    Mending,
)
from labelmend.models.features import FeatureStore
from labelmend.tasks.boxes import second_opinions
from labelmend.tasks.boxes.mending import mended_samples
from labelmend.tasks.boxes.predictions import Detection, Prediction, suppress_overlaps


def detect(
    dataset: Dataset, samples: list[Sample], features: FeatureStore
) -> list[list[Detection]]:
    """Return the pretrained detector's detections in each image, one for each object."""
    assert dataset.opinions.detector
    all_detections = second_opinions.detect(dataset.opinions.detector, samples, features)
    return list(map(suppress_overlaps, all_detections))


def rank(dataset: Dataset, predictions: list[Prediction], threshold: float) -> AuditResult:
    """Return a result in which every detection is a missing box, as probable as it is confident."""
    result = AuditResult.without_labels(dataset)
    for prediction in sorted(predictions, key=lambda prediction: prediction.image):
        findings = [
            Finding(
                image=prediction.image,
                kind="missing",
                score=detection.confidence,
                certainty=detection.confidence,
                proposed_label=dataset.classes[detection.label],
                proposed_xyxy=detection.xyxy,
                detail=f"looks like {dataset.classes[detection.label]}",
            )
            for detection in prediction.detections
            if detection.confidence >= MIN_SHOWN_PROBABILITY
        ]
        score = findings[0].score if findings else 0
        result.ranking.append(
            ImageScore(
                image=prediction.image,
                score=score,
                reason="unlabelled image",
                expected_errors=0,
                findings=findings,
            )
        )
    result.ranking.sort(key=lambda entry: -entry.score)
    result.threshold = threshold
    return result


def training_samples(dataset: Dataset, mending: Mending) -> list[Sample]:
    """Return the samples with every likely box, also those that are too unsure to be written.

    Raises:
        InputError: No object was found, so there is nothing to train on.
    """
    boxes = [
        finding
        for finding in mending.changes + mending.for_review
        if finding.proposed_xyxy and finding.score > DEFAULT_THRESHOLD
    ]
    if not boxes:
        raise InputError(
            "no object was found by the names of the classes; describe them with --descriptions,"
            " or label the images that `labelmend select` chooses"
        )
    return mended_samples(dataset, Mending(changes=boxes, for_review=[]))

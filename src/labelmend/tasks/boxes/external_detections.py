"""Turn plain detections, from YOLO or from the user's file, into a Prediction.

Such a detector gives only boxes, classes and confidences. The features that the built-in head
would give are approximated from those, so that one scorer serves every model.
"""

import numpy as np
from scipy.special import log_softmax, logit

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import as_array, fraction_inside, iou
from labelmend.tasks.boxes.matching import FOREGROUND_IOU
from labelmend.tasks.boxes.plan import Plan
from labelmend.tasks.boxes.predictions import (
    MAX_DETECTIONS,
    BoxFeatures,
    Detection,
    Prediction,
    ViewFeatures,
    needing_close_view,
    suppress_overlaps,
)

NO_DETECTION_CONFIDENCE = 0.005
"""The confidence that stands for no detection at all. It keeps logarithms finite."""
CLASS_VOTE_IOU = 0.7
"""Detections that overlap at least this much give rival classes for one object."""
UNKNOWN_EDGE_SPREAD = (1, 1, 1, 1)


def prediction_from_detections(
    sample: Sample, detections: list[Detection], class_count: int, plan: Plan
) -> Prediction:
    """Return the Prediction for an image, with features at its labels and decoys.

    The detections that match no label get their features too, in place.
    """
    detections = sorted(detections, key=lambda d: -d.confidence)[:MAX_DETECTIONS]
    detected = DetectionArrays(detections, class_count)
    # Detectors run NMS within each class, so one object may come once for each likely class.
    for detection in needing_close_view(sample, suppress_overlaps(detections)):
        detection.features = detected.features_at(detection.xyxy)
    query_features = [(query, detected.features_at(query.xyxy)) for query in plan.queries(sample)]
    return Prediction(image=sample.image, detections=detections, query_features=query_features)


class DetectionArrays:
    """The detections of one image, as arrays with a row for each."""

    def __init__(self, detections: list[Detection], class_count: int) -> None:
        self.detections, self.class_count = detections, class_count
        self.xyxy = as_array([detection.xyxy for detection in detections])
        self.confidences = np.array([detection.confidence for detection in detections])
        self.class_ids = np.array([detection.label for detection in detections], np.int64)

    def confidence_at(self, box: Xyxy) -> float:
        """Return the confidence of the best detection that matches a box, or 0 if none does."""
        is_match = iou(as_array(box), self.xyxy)[0] >= FOREGROUND_IOU
        return float(self.confidences.max(initial=0, where=is_match))

    def features_at(self, box: Xyxy) -> BoxFeatures:
        """Return the features of a box. There is one view, which serves as both wide and close."""
        overlaps = iou(as_array(box), self.xyxy)[0]
        fractions_covered = fraction_inside(as_array(box), self.xyxy)[0]
        match_confidence = self.confidence_at(box)
        support = self.confidences * overlaps**2
        best = self.detections[support.argmax()] if support.any() else None
        empty_box = (box[0], box[1], box[0], box[1])
        view = ViewFeatures(
            xyxy=best.xyxy if best else empty_box,
            edge_spread=UNKNOWN_EDGE_SPREAD,
            confidence=best.confidence if best else 0.0,
            support=support.max(initial=0),
            foreground_fraction=(
                (self.confidences * fractions_covered).max(initial=0),
                match_confidence,
            ),
            foreground_iou=((self.confidences * overlaps).max(initial=0), match_confidence),
        )
        is_object = np.clip(match_confidence, NO_DETECTION_CONFIDENCE, 1 - NO_DETECTION_CONFIDENCE)
        log_probabilities = self._class_log_probabilities(best)
        return BoxFeatures(
            wide=view,
            close=view,
            objectness=logit(is_object),
            class_log_probabilities=[log_probabilities],
        )

    def _class_log_probabilities(self, detection: Detection | None) -> list[float]:
        """Normalise the best confidence that each class has on the detection's object."""
        by_class = np.full(self.class_count, NO_DETECTION_CONFIDENCE)
        if detection:
            on_object = iou(as_array(detection.xyxy), self.xyxy)[0] >= CLASS_VOTE_IOU
            np.maximum.at(by_class, self.class_ids[on_object], self.confidences[on_object])
        log_probabilities: list[float] = log_softmax(np.log(by_class)).round(3).tolist()
        return log_probabilities

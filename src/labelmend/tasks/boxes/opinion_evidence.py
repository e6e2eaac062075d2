"""Measure how a pretrained detector's detections support a box."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from labelmend.core.dataset import Xyxy
from labelmend.core.geometry import Floats, as_array, as_xyxy, iou
from labelmend.tasks.boxes.box_features import edge_errors, log_odds
from labelmend.tasks.boxes.matching import BACKGROUND_IOU, FOREGROUND_IOU
from labelmend.tasks.boxes.predictions import MIN_OPINION_CONFIDENCE, Detection

UNSEEN_CONFIDENCE = 0.01
"""This stands for no detection. It is a little below the least that a detection has."""
MIN_CLASS_CONFIDENCE = 1e-4


@dataclass(frozen=True)
class Support:
    """What a pretrained detector says of one box."""

    features: list[float]
    """The first is the log-odds of the best detection that matches the box."""
    confidence: float
    """That of the detection which is most likely of the box's object, or 0 if there is none."""
    class_log_probabilities: list[float]
    xyxy: Xyxy | None
    """Where it places the box's object, if it is confident of one."""


class OpinionEvidence:
    """A pretrained detector's detections in one image, beside that image's labels."""

    def __init__(self, detections: list[Detection], label_xyxy: Floats, class_count: int) -> None:
        self.class_count = class_count
        self.xyxy = as_array([detection.xyxy for detection in detections])
        self.confidences = np.array([detection.confidence for detection in detections])
        self.class_ids = np.array([detection.label for detection in detections], np.int64)
        self.label_ious = iou(self.xyxy, label_xyxy)

    def support(self, box: Xyxy, label_index: int | None) -> Support:
        """Return the support for a box that stands in the place of one label, or of none.

        A detection that fits another label better is left out. Otherwise a bag that the detector
        has missed would seem to be a bad box around the person who carries it.
        """
        overlaps = iou(as_array(box), self.xyxy)[0]
        others = np.delete(self.label_ious, [] if label_index is None else label_index, 1)
        is_claimed = others.max(1, initial=0) > np.maximum(overlaps, FOREGROUND_IOU)
        confidences = self.confidences * ~is_claimed * (overlaps > BACKGROUND_IOU)
        matches = confidences * (overlaps >= FOREGROUND_IOU)
        confidence, overlap, edge_error, xyxy = 0.0, 0.0, 0.0, None
        if confidences.any():
            best = (confidences * overlaps**2).argmax()
            confidence, overlap, xyxy = confidences[best], overlaps[best], as_xyxy(self.xyxy[best])
            edge_error = min(1.0, edge_errors(box, xyxy).max())
        return Support(
            features=[
                log_odds(max(UNSEEN_CONFIDENCE, matches.max(initial=0))),
                log_odds(max(UNSEEN_CONFIDENCE, confidence)),
                overlap,
                confidence * overlap,
                confidence * edge_error,
                confidences.max(initial=0) - matches.max(initial=0),
            ],
            confidence=confidence,
            class_log_probabilities=self._class_log_probabilities(confidences, overlaps),
            xyxy=xyxy if confidence >= MIN_OPINION_CONFIDENCE else None,
        )

    def _class_log_probabilities(self, confidences: Floats, overlaps: Floats) -> list[float]:
        """Let the detections vote. The surer the best is, the less likely are classes with none."""
        votes = np.zeros(self.class_count)
        np.maximum.at(votes, self.class_ids, confidences * np.minimum(1, overlaps / 0.7) ** 2)
        floor = UNSEEN_CONFIDENCE * (1 - votes.max()) ** 2 + MIN_CLASS_CONFIDENCE
        log_probabilities: list[float] = log_softmax(np.log(votes + floor)).round(3).tolist()
        return log_probabilities

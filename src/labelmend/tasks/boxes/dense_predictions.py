"""Turn the head's per-token predictions into detections, and into the features of a given box."""

from dataclasses import dataclass
from itertools import islice

import numpy as np
from scipy.special import log_softmax

from labelmend.core.dataset import Xyxy
from labelmend.core.geometry import (
    Floats,
    Ints,
    area,
    as_xyxy,
    iou,
    non_maximum_suppression,
    to_window,
    token_centrality,
    token_coverage,
)
from labelmend.tasks.boxes.predictions import MAX_DETECTIONS, Detection, ViewFeatures

MIN_CONFIDENCE = 0.03
NMS_IOU = 0.4
BOX_VOTING_IOU = 0.55
"""A suppressed box that overlaps the kept box more than this is averaged into it."""


@dataclass(frozen=True)
class DensePredictions:
    """The head's output for each token of one view, as NumPy arrays."""

    window: Xyxy
    """The part of the image that the view shows."""
    grid: int
    foreground: Floats
    """[tokens, 2]: the probability of lying on an object, by the whole head and by the token."""
    confidence: Floats
    """[tokens]"""
    xyxy: Floats
    """[tokens, 4], in fractions of the whole image."""
    log_edge_spread: Floats
    """[tokens, 4]"""
    class_logits: Floats
    """[tokens, classes]"""

    def detections(self) -> list[Detection]:
        """Return the view's detections by NMS with box voting, the most confident first.

        The best token yields a detection even below MIN_CONFIDENCE, so that an image without
        labels always gets a close view.
        """
        confidence = np.where(area(self.xyxy) > 0, self.confidence, 0)
        threshold = min(MIN_CONFIDENCE, confidence.max())
        candidates = np.flatnonzero((confidence > 0) & (confidence >= threshold))
        groups = non_maximum_suppression(self.xyxy[candidates], confidence[candidates], NMS_IOU)
        return [self._merge_tokens(candidates[group]) for group in islice(groups, MAX_DETECTIONS)]

    def _merge_tokens(self, tokens: Ints) -> Detection:
        """Return the weighted mean of the tokens that agree with the first, which is the best."""
        xyxy, confidence = self.xyxy[tokens], self.confidence[tokens]
        agrees = iou(xyxy, xyxy[:1])[:, 0] > BOX_VOTING_IOU
        weights = confidence**2 * agrees
        return Detection(
            label=int((weights @ self.class_logits[tokens]).argmax()),
            confidence=confidence[0],
            xyxy=as_xyxy(weights @ xyxy / weights.sum()),
        )

    def features_at(self, box: Floats) -> tuple[ViewFeatures, Floats]:
        """Pool the tokens within a box, weighting central and confident tokens most.

        Args:
            box: One box, [4], in fractions of the whole image.

        Returns:
            The box's features, and the log-probability of each class.
        """
        in_window = to_window(box[None], self.window)
        coverage = token_coverage(in_window, self.grid)  # [tokens, 1]
        confidence = self.confidence * (coverage[:, 0] > 0) + 1e-12
        weights = token_centrality(in_window, self.grid)[:, 0] * confidence + 1e-18
        weights /= weights.sum()

        token_ious = iou(self.xyxy, box[None])[:, 0]
        foreground_in_box = (self.foreground * coverage).sum(0)  # [2]
        foreground_or_box = np.maximum(self.foreground, coverage).sum(0)  # [2]
        features = ViewFeatures(
            xyxy=as_xyxy(weights @ self.xyxy),
            edge_spread=as_xyxy(np.exp(weights @ self.log_edge_spread)),
            confidence=confidence.max(),
            support=(token_ious * np.sqrt(confidence / confidence.max())).max(),
            foreground_fraction=tuple(foreground_in_box / (coverage.sum() + 1e-12)),
            foreground_iou=tuple(foreground_in_box / foreground_or_box),
        )
        return features, log_softmax(weights @ self.class_logits)

"""From what each token of a view says to detections, and to what is seen at a given box."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from labelmend.core import geometry
from labelmend.core.dataset import Xyxy
from labelmend.core.geometry import Floats, as_xyxy, iou
from labelmend.tasks.boxes.predictions import MAX_DETECTIONS, Detection, ViewFeatures

MIN_CONFIDENCE = 0.03
FUSE_IOU = 0.55
SUPPRESS_IOU = 0.4


@dataclass(frozen=True)
class DensePredictions:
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

    def sight(self, box: Floats) -> tuple[ViewFeatures, Floats]:
        """What the tokens within a box see, and their log-probabilities of the classes."""
        local = geometry.to_window(box[None], self.window)
        cover = geometry.cover(local, self.grid)
        confidence = self.confidence * (cover[:, 0] > 0) + 1e-12
        weight = geometry.centrality(local, self.grid)[:, 0] * confidence + 1e-18
        weight /= weight.sum()
        shared = (self.inside * cover).sum(0)
        sight = ViewFeatures(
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

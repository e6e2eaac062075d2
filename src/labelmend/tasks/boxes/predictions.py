"""What a fold's model says of one held-out image. Scoring needs nothing else from it."""

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, softmax

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import Floats, as_array, as_xyxy, corners, iou
from labelmend.tasks.boxes.matching import FOREGROUND_IOU, Ints
from labelmend.tasks.boxes.plan import Query

MAX_DETECTIONS = 300
SECOND_LOOKS = 12
FAINT = 0.08
CLEAR = 0.25


class ViewFeatures(BaseModel):
    """What the head sees at a box in one view."""

    xyxy: Xyxy
    """Where the tokens within the box place their object."""
    spread: Xyxy
    """How far off each of those edges is expected to be, as a share of the object's size."""
    confidence: float
    support: float
    """The best overlap of the box with any one token's box, discounted by its confidence."""
    filled: tuple[float, float]
    """The share of the box that lies on objects: by the whole head, and by each token alone."""
    outline: tuple[float, float]
    """The overlap of the box with all that lies on objects, likewise."""


class BoxFeatures(BaseModel):
    wide: ViewFeatures
    close: ViewFeatures
    objectness: float
    """Log-odds that the close view shows an object and not background."""
    classes: tuple[list[float], list[float]]
    """Log-probabilities of the classes, from the close view's classifier and from the head."""


class Detection(BaseModel):
    label: int
    confidence: float
    xyxy: Xyxy
    look: BoxFeatures | None = None
    """The second look, which is taken only where no label is."""

    def refined(self) -> "Detection":
        """With the box, the class and the confidence that both looks together give."""
        if not (look := self.look):
            return self
        chances = softmax(np.mean(look.classes, 0))
        agreement = iou(as_array(self.xyxy), as_array(look.close.xyxy))[0, 0]
        support = self.confidence * look.close.confidence * agreement * expit(look.objectness)
        return Detection(
            label=int(chances.argmax()),
            confidence=np.sqrt(support * chances.max()),
            xyxy=blend([(self.xyxy, look.wide.spread), (look.close.xyxy, look.close.spread)]),
            look=look,
        )


class Prediction(BaseModel):
    image: str
    detections: list[Detection]
    """Most confident first."""
    query_features: list[tuple[Query, BoxFeatures]]
    """The image's labels in order, then its decoys."""
    skipped: bool = False
    """The model never saw the image, so its silence means nothing."""

    @property
    def xyxy(self) -> Floats:
        return as_array([detection.xyxy for detection in self.detections])

    @property
    def classes(self) -> Ints:
        return np.array([detection.label for detection in self.detections], np.int64)


def disputed(sample: Sample, detections: list[Detection]) -> list[Detection]:
    """Those that fit no label and are worth a second look: every clear one, and a few faint."""
    given = corners(sample.boxes)
    unmatched = [
        detection
        for rank, detection in enumerate(detections)
        if (detection.confidence > FAINT or rank == 0)
        and iou(as_array(detection.xyxy), given).max(initial=0) < FOREGROUND_IOU
    ]
    return [d for rank, d in enumerate(unmatched) if rank < SECOND_LOOKS or d.confidence > CLEAR]


def blend(estimates: list[tuple[Xyxy, Xyxy]]) -> Xyxy:
    """Boxes with the spread of their edges, each weighted by how sure it is."""
    xyxy, spread = np.array(estimates).transpose(1, 0, 2)
    weight = 1 / (spread.mean(1) ** 2 + 1e-12)
    return as_xyxy(weight @ xyxy / weight.sum())


def suppressed(detections: list[Detection], overlap: float = FOREGROUND_IOU) -> list[Detection]:
    """Most confident first, and of those on one object only the first."""
    ordered = sorted(detections, key=lambda detection: -detection.confidence)
    xyxy = as_array([detection.xyxy for detection in ordered])
    same, kept = iou(xyxy, xyxy) >= overlap, np.zeros(len(ordered), bool)
    for index in range(len(ordered)):
        kept[index] = not (same[index] & kept).any()
    return [ordered[index] for index in np.flatnonzero(kept)[:MAX_DETECTIONS]]


def refine_detections(detections: list[Detection]) -> list[Detection]:
    """Those that had a second look, after which two may turn out to be of one object."""
    return suppressed([detection.refined() for detection in detections if detection.look])

"""What a fold's model predicts for one held-out image. Scoring needs nothing else of the model.

Detection has two stages. The wide view of the whole image proposes boxes. Those that match no label
are then examined in a close view, which refines their position, class and confidence.
"""

from itertools import islice

import numpy as np
from pydantic import BaseModel
from scipy.special import expit, softmax

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import (
    as_array,
    as_xyxy,
    corners,
    iou,
    non_maximum_suppression,
    pair_iou,
)
from labelmend.tasks.boxes.matching import FOREGROUND_IOU
from labelmend.tasks.boxes.plan import Query
from labelmend.tasks.boxes.predicted_masks import PredictedMask

MAX_DETECTIONS = 300
MIN_CLOSE_VIEW_CONFIDENCE = 0.08
"""A detection below this gets no close view, unless it is the best of its image."""
CLOSE_VIEWS_PER_IMAGE = 12
"""An image gets this many close views of detections, and one more for each of its labels."""
ALWAYS_CLOSE_VIEW_CONFIDENCE = 0.25
"""A detection above this gets a close view even if its image has used up its share."""
MIN_OPINION_CONFIDENCE = 0.1
"""A pretrained detector's detection below this gets no close view."""
MIN_OUTLINED_CONFIDENCE = 0.25
"""A detection below this is outlined from its first close view, and gets no better one."""
SAME_VIEW_IOU = 0.7
"""A label's own close view serves for outlining an object whose box overlaps it this much."""

ClassLogProbabilities = list[list[float]]
"""[classifiers, classes]. The built-in ones are the close-view classifier and the dense head."""


class ViewFeatures(BaseModel):
    """What the dense head predicts within one box, in one view."""

    xyxy: Xyxy
    """Where the tokens within the box place their object."""
    edge_spread: Xyxy
    """The expected error of each edge of `xyxy`, as a fraction of the object's size."""
    confidence: float
    """The highest confidence of a token within the box."""
    support: float
    """The best IoU of the box with any one token's box, discounted by that token's confidence."""
    foreground_fraction: tuple[float, float]
    """The fraction of the box that is foreground: by the whole head, and by each token alone."""
    foreground_iou: tuple[float, float]
    """The IoU of the box with all the foreground in the view, by the same two predictions."""


class BoxFeatures(BaseModel):
    """What the model predicts at one box, in the wide view and in a close view of the box."""

    wide: ViewFeatures
    close: ViewFeatures
    objectness: float
    """The log-odds that the close view shows an object and not background."""
    class_log_probabilities: ClassLogProbabilities
    mask: PredictedMask | None = None
    """The mask of the object that the box points at, if the model has an outline head."""


class Detection(BaseModel):
    """An object that the model predicts."""

    label: int
    confidence: float
    xyxy: Xyxy
    features: BoxFeatures | None = None
    """Set only for the detections that `needing_close_view` selects."""

    def refined(self) -> Detection:
        """Return the detection with the box, class and confidence that both views give together."""
        if self.features is None:
            return self
        wide, close = self.features.wide, self.features.close
        probabilities = softmax(np.mean(self.features.class_log_probabilities, 0))
        agreement = pair_iou(self.xyxy, close.xyxy)
        is_object = self.confidence * close.confidence * agreement * expit(self.features.objectness)
        return Detection(
            label=int(probabilities.argmax()),
            confidence=np.sqrt(is_object * probabilities.max()),
            xyxy=_average_boxes([self.xyxy, close.xyxy], [wide.edge_spread, close.edge_spread]),
            features=self.features,
        )


class Prediction(BaseModel):
    """All that the model predicts for one image."""

    image: str
    detections: list[Detection]
    """The most confident comes first."""
    query_features: list[tuple[Query, BoxFeatures]]
    """The features at each of the image's labels, in order, and then at each of its decoys."""
    opinion: list[Detection] | None = None
    """The detections of a pretrained detector, if one was asked. The most confident comes first."""
    name_logits: list[list[float]] = []
    """For each of the image's labels, a pretrained classifier's logits, if one was asked."""
    masks: list[PredictedMask] = []
    """The mask at each of `boxes_to_outline`, if the model has an outline head."""
    skipped: bool = False
    """The model was not run on the image, so the lack of detections means nothing."""


def needing_close_view(sample: Sample, detections: list[Detection]) -> list[Detection]:
    """Return the detections that match no label and are confident enough to examine closely.

    The most confident detection must come first.
    """
    label_xyxy, xyxy = corners(sample.boxes), as_array([d.xyxy for d in detections])
    is_unmatched = iou(xyxy, label_xyxy).max(1, initial=0) < FOREGROUND_IOU
    unmatched = [
        detection
        for rank, detection in enumerate(detections)
        if is_unmatched[rank] and (detection.confidence > MIN_CLOSE_VIEW_CONFIDENCE or rank == 0)
    ]
    allowance = CLOSE_VIEWS_PER_IMAGE + len(sample.boxes)
    return [
        detection
        for rank, detection in enumerate(unmatched)
        if rank < allowance or detection.confidence > ALWAYS_CLOSE_VIEW_CONFIDENCE
    ]


def opinions_needing_close_view(sample: Sample, opinion: list[Detection]) -> list[Detection]:
    """Return a pretrained detector's confident detections that match no label, one per object."""
    confident = [d for d in opinion if d.confidence >= MIN_OPINION_CONFIDENCE]
    return needing_close_view(sample, suppress_overlaps(confident))


def boxes_to_outline(prediction: Prediction) -> list[Xyxy]:
    """Return the boxes that fixes are likely to propose. Each gets a close view of its own."""
    refined = refine_detections(prediction.detections)
    boxes = [one.xyxy for one in refined if one.confidence >= MIN_OUTLINED_CONFIDENCE]
    return boxes + [
        features.close.xyxy
        for query, features in prediction.query_features
        if query.role == "label" and 0 < pair_iou(query.xyxy, features.close.xyxy) < SAME_VIEW_IOU
    ]


def suppress_overlaps(
    detections: list[Detection], iou_threshold: float = FOREGROUND_IOU
) -> list[Detection]:
    """Return the detections that survive class-agnostic NMS, the most confident first."""
    xyxy = as_array([detection.xyxy for detection in detections])
    confidences = np.array([detection.confidence for detection in detections])
    groups = non_maximum_suppression(xyxy, confidences, iou_threshold)
    return [detections[group[0]] for group in islice(groups, MAX_DETECTIONS)]


def refine_detections(detections: list[Detection]) -> list[Detection]:
    """Return the refined form of each detection that had a close view, and drop the others.

    Refining can move two detections onto one object, so NMS runs again.
    """
    return suppress_overlaps([d.refined() for d in detections if d.features])


def _average_boxes(boxes: list[Xyxy], edge_spreads: list[Xyxy]) -> Xyxy:
    """Return the inverse-variance weighted mean of several estimates of one box."""
    weights = 1 / (as_array(edge_spreads).mean(1) ** 2 + 1e-12)
    return as_xyxy(weights @ as_array(boxes) / weights.sum())

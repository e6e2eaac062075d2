"""Hold bare detections, as YOLO or a user gives them, against labels and decoys.

They are put in the terms of the head's predictions, so that one scoring serves every model.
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
    disputed,
    suppressed,
)

FLOOR = 0.005
"""The confidence that stands for no detection at all."""
SAME_OBJECT_IOU = 0.7


def prediction_from_detections(
    sample: Sample, detections: list[Detection], classes: int, plan: Plan
) -> Prediction:
    detections = sorted(detections, key=lambda d: -d.confidence)[:MAX_DETECTIONS]
    xyxy = as_array([d.xyxy for d in detections])
    confidence = np.array([d.confidence for d in detections])
    labels = np.array([d.label for d in detections], np.int64)

    def look(box: Xyxy) -> BoxFeatures:
        overlap, inside = iou(as_array(box), xyxy)[0], fraction_inside(as_array(box), xyxy)[0]
        on_it = (confidence * (overlap >= FOREGROUND_IOU)).max(initial=0)
        fit, votes = confidence * overlap**2, np.full(classes, FLOOR)
        seen, sure = (box[0], box[1], box[0], box[1]), 0.0
        if fit.any():
            best = detections[fit.argmax()]
            seen, sure = best.xyxy, best.confidence
            same = iou(as_array(seen), xyxy)[0] >= SAME_OBJECT_IOU
            np.maximum.at(votes, labels[same], confidence[same])
        sight = ViewFeatures(
            xyxy=seen,
            spread=(1, 1, 1, 1),
            confidence=sure,
            support=fit.max(initial=0),
            filled=((confidence * inside).max(initial=0), on_it),
            outline=((confidence * overlap).max(initial=0), on_it),
        )
        chances = log_softmax(np.log(votes)).round(3).tolist()
        objectness = logit(np.clip(on_it, FLOOR, 1 - FLOOR))
        return BoxFeatures(
            wide=sight, close=sight, objectness=objectness, classes=(chances, chances)
        )

    # Detectors suppress within a class, so one object may come once for each likely class.
    for detection in disputed(sample, suppressed(detections)):
        detection.look = look(detection.xyxy)
    looks = [(query, look(query.xyxy)) for query in plan.queries(sample)]
    return Prediction(image=sample.image, detections=detections, query_features=looks)

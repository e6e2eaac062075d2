"""Run a fold's detector on its held-out images: first on wide views, then on close views."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.special import expit, log_softmax, logsumexp
from torch import Tensor

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import Floats, as_array, as_xyxy, from_window
from labelmend.core.progress import track
from labelmend.models.device import on_threads
from labelmend.models.features import FeatureStore
from labelmend.models.views import Views
from labelmend.tasks.boxes.dense_predictions import NMS_IOU, DensePredictions
from labelmend.tasks.boxes.detector import Detector, pool_box_tokens, tokens_to_device
from labelmend.tasks.boxes.plan import OVERLAP, Level, Plan, close
from labelmend.tasks.boxes.predictions import (
    BoxFeatures,
    Detection,
    Prediction,
    needing_close_view,
    opinions_needing_close_view,
    suppress_overlaps,
)

WidePredictions = dict[Level, DensePredictions]
"""The head's output for one whole image, at each resolution of the plan."""
IMAGES_PER_CHUNK = 64
"""Enough images for their close views to fill the backbone's batches, and few enough that their
dense predictions take little memory."""


@on_threads(1)
def predict(
    model: Detector,
    samples: list[Sample],
    plan: Plan,
    features: FeatureStore,
    name: str,
    opinions: list[list[Detection] | None],
) -> list[Prediction]:
    """Return a Prediction for each sample.

    Args:
        model: The fold's detector.
        samples: The images to run it on.
        plan: Their views.
        features: The store of those views' tokens.
        name: What the progress is called.
        opinions: For each sample, the detections of a pretrained detector, if one was asked.
    """
    chunks = (
        np.s_[start : start + IMAGES_PER_CHUNK]
        for start in range(0, len(samples), IMAGES_PER_CHUNK)
    )
    predictions = (_predict_chunk(model, samples[c], plan, features, opinions[c]) for c in chunks)
    return list(track(chain.from_iterable(predictions), name, len(samples)))


def _predict_chunk(
    model: Detector,
    samples: list[Sample],
    plan: Plan,
    features: FeatureStore,
    opinions: list[list[Detection] | None],
) -> Iterator[Prediction]:
    all_wide = _predict_wide_views(model, samples, plan, features)
    all_detections = [_merge_levels(wide) for wide in all_wide]
    all_unmatched = [
        needing_close_view(sample, detections) + opinions_needing_close_view(sample, opinion or [])
        for sample, detections, opinion in zip(samples, all_detections, opinions, strict=True)
    ]
    # Embed the new close views of all images together, so that the backbone runs on full batches.
    features.ensure(
        [close(sample, (detection.xyxy for detection in unmatched))]
        for sample, unmatched in zip(samples, all_unmatched, strict=True)
    )
    for sample, wide, detections, unmatched, opinion in zip(
        samples, all_wide, all_detections, all_unmatched, opinions, strict=True
    ):
        at_unmatched = _box_features(model, features, sample, wide, [d.xyxy for d in unmatched])
        for detection, box_features in zip(unmatched, at_unmatched, strict=True):
            detection.features = box_features
        queries = plan.queries(sample)
        at_queries = _box_features(model, features, sample, wide, [q.xyxy for q in queries])
        yield Prediction(
            image=sample.image,
            detections=detections,
            query_features=list(zip(queries, at_queries, strict=True)),
            opinion=opinion,
        )


def _predict_wide_views(
    model: Detector, samples: list[Sample], plan: Plan, features: FeatureStore
) -> list[WidePredictions]:
    views = [Views(sample, level.grid) for sample in samples for level in plan.levels]
    outputs = (
        _run_head(model, view, tokens_to_device(tokens))[0]
        for view, tokens in zip(views, features.load(views), strict=True)
    )
    return [{level: next(outputs) for level in plan.levels} for _ in samples]


def _merge_levels(wide: WidePredictions) -> list[Detection]:
    """Return an image's detections, taking from each level the sizes that it is responsible for."""
    detections = [
        detection
        for level, dense in wide.items()
        for detection in dense.detections()
        if level.holds(detection.xyxy, OVERLAP)
    ]
    return suppress_overlaps(detections, NMS_IOU) if len(wide) > 1 else detections


def _box_features(
    model: Detector,
    features: FeatureStore,
    sample: Sample,
    wide: WidePredictions,
    boxes: list[Xyxy],
) -> Iterator[BoxFeatures]:
    """Yield the features of each box, from the wide view and from a close view of it."""
    if not boxes:
        return
    views, xyxy = close(sample, boxes), as_array(boxes)
    [tokens] = map(tokens_to_device, features.load([views]))
    all_logits = _to_numpy(model.recognise(pool_box_tokens(tokens, views, xyxy)))
    close_outputs = _run_head(model, views, tokens)
    for box, close_output, logits in zip(xyxy, close_outputs, all_logits, strict=True):
        wide_output = next(dense for level, dense in wide.items() if level.holds(as_xyxy(box)))
        wide_features, wide_classes = wide_output.features_at(box)
        close_features, close_classes = close_output.features_at(box)
        class_logits, background_logit = logits[:-1], logits[-1]
        yield BoxFeatures(
            wide=wide_features,
            close=close_features,
            objectness=logsumexp(class_logits) - background_logit,
            class_log_probabilities=[
                log_softmax(class_logits).round(3).tolist(),
                log_softmax((wide_classes + close_classes) / 2).round(3).tolist(),
            ],
        )


def _run_head(model: Detector, views: Views, tokens: Tensor) -> list[DensePredictions]:
    """Return the head's output for each window, given tokens of [windows, 1 + tokens, width]."""
    output = {name: _to_numpy(tensor) for name, tensor in vars(model(tokens, views.grid)).items()}
    return [
        DensePredictions(
            window,
            views.grid,
            foreground=expit(output["foreground_logits"][index]),
            confidence=expit(output["confidence_logits"][index]),
            xyxy=from_window(output["xyxy"][index], window).clip(0, 1),
            log_edge_spread=output["log_edge_spread"][index],
            class_logits=output["class_logits"][index],
        )
        for index, window in enumerate(views.windows)
    ]


def _to_numpy(tensor: Tensor) -> Floats:
    return tensor.double().cpu().numpy()

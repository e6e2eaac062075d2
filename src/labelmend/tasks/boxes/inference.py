"""Run a fold's detector on its held-out images: first on wide views, then on close views."""

from collections.abc import Iterator
from itertools import chain

import numpy as np
from scipy.special import expit, log_softmax
from torch import Tensor

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import Floats, as_array, as_xyxy, from_window
from labelmend.core.progress import track
from labelmend.models.batches import device_batches
from labelmend.models.device import on_threads
from labelmend.models.features import FeatureStore
from labelmend.models.views import WHOLE, Views
from labelmend.tasks.boxes.dense_predictions import NMS_IOU, DensePredictions
from labelmend.tasks.boxes.detector import Detector, pool_box_tokens
from labelmend.tasks.boxes.plan import CLOSE_GRID, OVERLAP, Level, Plan, close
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
    all_queries = [plan.queries(sample) for sample in samples]
    # Each image has two sets of close views: of its unmatched detections, and of its queries.
    box_sets: list[tuple[Sample, list[Xyxy]]] = []
    for sample, unmatched, queries in zip(samples, all_unmatched, all_queries, strict=True):
        box_sets += [(sample, [d.xyxy for d in unmatched]), (sample, [q.xyxy for q in queries])]
    close_ups = _predict_close_views(model, box_sets, features)
    for sample, wide, detections, unmatched, queries, opinion in zip(
        samples, all_wide, all_detections, all_unmatched, all_queries, opinions, strict=True
    ):
        for detection in unmatched:
            detection.features = _box_features(detection.xyxy, wide, *next(close_ups))
        yield Prediction(
            image=sample.image,
            detections=detections,
            query_features=[(q, _box_features(q.xyxy, wide, *next(close_ups))) for q in queries],
            opinion=opinion,
        )


def _predict_wide_views(
    model: Detector, samples: list[Sample], plan: Plan, features: FeatureStore
) -> list[WidePredictions]:
    all_wide: list[WidePredictions] = [{} for _ in samples]
    for level in plan.levels:
        stored = features.load(Views(sample, level.grid) for sample in samples)
        for rows, tokens in device_batches(stored):
            outputs = _run_head(model, tokens, [WHOLE] * len(tokens), level.grid)
            for wide, output in zip(all_wide[rows], outputs, strict=True):
                wide[level] = output
    return all_wide


def _predict_close_views(
    model: Detector, box_sets: list[tuple[Sample, list[Xyxy]]], features: FeatureStore
) -> Iterator[tuple[DensePredictions, Floats]]:
    """Yield the head's output and the classifier's logits for a close view of each box."""
    all_views = [close(sample, boxes) for sample, boxes in box_sets if boxes]
    features.ensure([views] for views in all_views)
    windows = [window for views in all_views for window in views.windows]
    xyxy = as_array([box for _, boxes in box_sets for box in boxes])
    for rows, tokens in device_batches(features.load(all_views)):
        logits = _to_numpy(model.recognise(pool_box_tokens(tokens, windows[rows], xyxy[rows])))
        yield from zip(_run_head(model, tokens, windows[rows], CLOSE_GRID), logits, strict=True)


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
    xyxy: Xyxy, wide: WidePredictions, close_output: DensePredictions, logits: Floats
) -> BoxFeatures:
    """Return the features of a box, from the wide view and from a close view of it."""
    [box] = as_array(xyxy)
    wide_output = next(dense for level, dense in wide.items() if level.holds(as_xyxy(box)))
    wide_features, wide_classes = wide_output.features_at(box)
    close_features, close_classes = close_output.features_at(box)
    class_logits, background_logit = logits[:-1], logits[-1]
    return BoxFeatures(
        wide=wide_features,
        close=close_features,
        objectness=np.logaddexp.reduce(class_logits) - background_logit,
        class_log_probabilities=[
            log_softmax(class_logits).round(3).tolist(),
            log_softmax((wide_classes + close_classes) / 2).round(3).tolist(),
        ],
    )


def _run_head(
    model: Detector, tokens: Tensor, windows: list[Xyxy], grid: int
) -> list[DensePredictions]:
    """Return the head's output for each window, given tokens of [windows, 1 + tokens, width]."""
    output = {name: _to_numpy(tensor) for name, tensor in vars(model(tokens, grid)).items()}
    return [
        DensePredictions(
            window,
            grid,
            foreground=expit(output["foreground_logits"][index]),
            confidence=expit(output["confidence_logits"][index]),
            xyxy=from_window(output["xyxy"][index], window).clip(0, 1),
            log_edge_spread=output["log_edge_spread"][index],
            class_logits=output["class_logits"][index],
        )
        for index, window in enumerate(windows)
    ]


def _to_numpy(tensor: Tensor) -> Floats:
    return tensor.double().cpu().numpy()

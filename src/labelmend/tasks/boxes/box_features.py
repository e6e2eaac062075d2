"""Describe a box by numbers, from what the models predict at it."""

import numpy as np
from scipy.special import logit

from labelmend.core.dataset import Sample, Xyxy
from labelmend.core.geometry import Floats, area, as_array, extent, pair_iou
from labelmend.tasks.boxes.predictions import BoxFeatures, ViewFeatures


def fit_features(sample: Sample, xyxy: Xyxy, features: BoxFeatures) -> list[float]:
    """Return the features by which a box that fits an object differs from one that does not."""
    width, height = extent(np.array(xyxy)).clip(1e-6) * (sample.width, sample.height)
    log_aspect_ratio = np.log(width / height)
    return [
        *prominence_features(xyxy, features),
        features.objectness,
        *_agreement_features(xyxy, features.wide),
        *_agreement_features(xyxy, features.close),
        log_aspect_ratio,
        log_aspect_ratio**2,
    ]


def prominence_features(xyxy: Xyxy, features: BoxFeatures) -> list[float]:
    """Return how clearly each view shows an object at a box, whether they agree, and its size."""
    return [
        *_confidence_features(features.wide),
        *_confidence_features(features.close),
        pair_iou(features.wide.xyxy, features.close.xyxy),
        np.log(area(as_array(xyxy))[0] + 1e-9),
    ]


def clarity_terms(features: BoxFeatures, confidence: float) -> list[float]:
    """Return five measures that are higher for a whole, clear object, whatever its size.

    `confidence` is that of the wide view's best detection of the box, or 0 if it has none.
    """
    return [
        features.objectness,
        features.close.confidence,
        -np.log(features.close.edge_spread).mean(),
        pair_iou(features.wide.xyxy, features.close.xyxy),
        confidence,
    ]


def _confidence_features(view: ViewFeatures) -> list[float]:
    return [
        log_odds(view.confidence),
        np.log(view.edge_spread).mean(),
        *map(log_odds, view.foreground_fraction),
    ]


def _agreement_features(xyxy: Xyxy, view: ViewFeatures) -> list[float]:
    """Return how well a box agrees with the box and the foreground that a view predicts."""
    errors_in_spreads = edge_errors(xyxy, view.xyxy) / np.array(view.edge_spread).clip(1e-3)
    return [
        pair_iou(xyxy, view.xyxy),
        view.support,
        np.log1p(errors_in_spreads.mean()),
        np.log1p(errors_in_spreads.max()),
        *view.foreground_iou,
    ]


def edge_errors(xyxy: Xyxy, predicted: Xyxy) -> Floats:
    """Return how far each edge lies from the predicted box's, as a fraction of that box's size."""
    size = np.tile(extent(np.array(predicted)).clip(1e-3), 2)
    return np.asarray(np.abs(np.subtract(xyxy, predicted)) / size)


def log_odds(probability: float) -> float:
    """Return a logit that is limited, so that no one feature can outweigh all others."""
    return float(logit(np.clip(probability, 1e-3, 1 - 1e-3)))

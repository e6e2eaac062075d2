"""Estimate how good a predicted mask is, with no true mask to compare it with."""

import numpy as np
from numpy.typing import NDArray

MIN_SHARE = 0.002
"""A class that has no stroke counts only if it covers this share of the image."""
OVERCONFIDENCE = 0.9
"""The IoU that a class lacks is about this times the root of what the model expects it to lack.

That was fitted to the completed masks of the VOC and CamVid benchmarks.
"""


def estimated_miou(probabilities: NDArray[np.float32], drawn: set[int]) -> float:
    """Return an estimate of a mask's IoU with the true one, as a mean over its classes.

    Every class counts the same, so a sure background cannot hide an unsure, thin object.

    Args:
        probabilities: [rows, columns, classes], whose most probable classes are the mask.
        drawn: The classes that have a stroke in the image, and so ought to be in the mask.
    """
    by_pixel = probabilities.reshape(-1, classes := probabilities.shape[2])
    predicted = by_pixel.argmax(1)
    areas = np.bincount(predicted, minlength=classes)
    intersections = np.bincount(predicted, by_pixel.max(1), classes)
    unions = areas + by_pixel.sum(0, np.float64) - intersections
    counts = (areas > MIN_SHARE * len(predicted)) | np.isin(np.arange(classes), list(drawn))
    expected_ious = (intersections / (unions + 1e-9)).clip(max=1)[counts]
    return float(np.mean(1 - OVERCONFIDENCE * np.sqrt(1 - expected_ious)))

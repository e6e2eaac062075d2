"""Discount the apparent errors of those labels whose objects the models see poorly.

A model that is unsure of an object disputes its label just as if the label were wrong, and no
single box tells the two apart. The rates do. People's errors are spread over all labels, whereas a
model's pile up where it is unsure. So the rate of apparent errors among the clearest objects
bounds the true rate, and the excess elsewhere is the model's own.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from labelmend.core.dataset import Box
from labelmend.core.geometry import Floats, area, as_array
from labelmend.core.polygons import hull, ring_area, unpack

GROUPS = 4
STANDARD_ERRORS = 2
"""The clearest group's count is raised by this many, so that chance alone discounts nothing."""
THIN_SHARE = 0.75
"""An object is thin if it fills less of its box than this share of what is usual for its class."""
USUAL_LOOSE_SHARE = 0.06
"""Even on careful labels, a model now and then places an edge elsewhere: it may include a handle
or a shadow that the labeller left out. That happens on this share of the boxes that it does not
match closely."""


def loose_discount(probabilities: Floats, ap75: float) -> float:
    """Return the share of the boxes that seem loose which are errors, and no matter of taste.

    Args:
        probabilities: The apparent probability that each label is loose.
        ap75: The model's AP at an IoU of 0.75.
    """
    rate, usual_rate = probabilities.mean(), USUAL_LOOSE_SHARE * (1 - ap75)
    return float(rate**2 / (rate**2 + usual_rate**2 + 1e-12))


def scatter_discount(box: Box) -> float:
    """Return the share of a label's box that its pieces' boxes fill, and 1 for a single piece.

    The models judge what a box shows. Where an object's pieces lie far apart, that is mostly
    whatever lies between them.
    """
    if len(rings := unpack(box.outline)) < 2:
        return 1
    pieces = area(as_array([hull([ring]) for ring in rings])).sum()
    return min(1.0, float(pieces / area(np.array(box.xyxy))))


def thinness_discount(box: Box, usual_fill: float) -> float:
    """Return the factor for the suspicion that a label is spurious, given how thin its object is.

    The box of an unusually thin object shows mostly background, just as a spurious box does.
    """
    return min(1.0, outline_fill(box) / (THIN_SHARE * usual_fill))


def usual_fills(boxes: Iterable[Box]) -> dict[int, float]:
    """Return the median `outline_fill` of each class."""
    fills = defaultdict(list)
    for box in boxes:
        fills[box.label].append(outline_fill(box))
    return {label: float(np.median(of_class)) for label, of_class in fills.items()}


def outline_fill(box: Box) -> float:
    """Return the share of a label's box that its outline covers, and 1 if it has none."""
    if not box.is_outlined:
        return 1
    covered = sum(map(ring_area, unpack(box.outline)))
    return float(np.clip(covered / max(float(area(np.array(box.xyxy))), 1e-12), 1e-3, 1))


def discounts(probabilities: Floats, clarity: Floats) -> Floats:
    """Return a factor from 0 to 1 for each label's probability of error.

    Args:
        probabilities: The apparent probability that each label is wrong.
        clarity: How clearly a model sees an object near each label, whether or not the label fits.
    """
    groups = np.argsort(np.argsort(-clarity, kind="stable")) * GROUPS // max(1, len(clarity))
    counts = np.bincount(groups, probabilities, GROUPS)
    bound = counts[0] + 1 + STANDARD_ERRORS * np.sqrt(counts[0] + 1)
    return np.asarray(bound / np.maximum(counts, bound))[groups]

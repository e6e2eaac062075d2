"""Prepare an object's outline and keypoints for drawing, on a card or in the review."""

import numpy as np

from labelmend.core.dataset import Box, Finding, Sample, Xyxy
from labelmend.core.geometry import Floats, extent
from labelmend.core.polygons import Rings, as_rings, simplified, unpack
from labelmend.data.box_edits import moved_box

SIDE = 1000
"""Paths run from 0 to this across their object's box, so that they move and stretch with it."""
TOLERANCE = 2
"""A point that lies this close to the line between its neighbours is not drawn."""
DIGITS = 5
Paths = dict[str, str]
"""The path of the `outline` and that of the `keypoints`, as far as an object has them."""


def shape_of(box: Box) -> dict[str, object]:
    """Return a label's shape for the review, in fractions of the image."""
    tolerance = TOLERANCE / SIDE * extent(np.array(box.xyxy)).min()
    return {
        "outline": as_rings([simplified(ring, tolerance) for ring in unpack(box.outline)], DIGITS),
        "keypoints": [
            point for points in as_rings(unpack(box.keypoints), DIGITS) for point in points
        ],
        "is_fixed": box.oriented or bool(box.keypoints),
    }


def paths_of(box: Box | None) -> Paths:
    """Return the paths of a given label."""
    return _paths(box.xyxy, unpack(box.outline), unpack(box.keypoints)) if box else {}


def given_paths(finding: Finding, sample: Sample) -> Paths:
    """Return the paths of the label that a finding is about."""
    return paths_of(next((box for box in sample.boxes if box.where == finding.where), None))


def proposed_paths(finding: Finding, sample: Sample) -> Paths:
    """Return the paths of the label as a finding proposes it."""
    if finding.proposed_xyxy and finding.proposed_outline:
        return _paths(finding.proposed_xyxy, finding.proposed_outline, [])
    return given_paths(finding, sample) if finding.given_xyxy and not moved_box(finding) else {}


def _paths(xyxy: Xyxy, rings: Rings, keypoints: Rings) -> Paths:
    def within_box(points: Rings) -> list[Floats]:
        return [SIDE * np.subtract(one, xyxy[:2]) / extent(np.array(xyxy)) for one in points]

    def pairs(points: Floats) -> list[str]:
        return [f"{x:.0f} {y:.0f}" for x, y in points]

    outline = (f"M{' '.join(pairs(simplified(ring, TOLERANCE)))}Z" for ring in within_box(rings))
    dots = (f"M{point}h0" for points in within_box(keypoints) for point in pairs(points))
    paths = {"outline": "".join(outline), "keypoints": "".join(dots)}
    return {name: path for name, path in paths.items() if path}

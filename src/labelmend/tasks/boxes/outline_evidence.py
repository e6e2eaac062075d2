"""Compare an image's outlines with the predicted masks, and describe each by a feature vector."""

from typing import Literal

import numpy as np
from pydantic import BaseModel

from labelmend.core.dataset import Box, Sample
from labelmend.core.geometry import as_array, corners, intersection
from labelmend.core.polygons import mask_iou, unpack
from labelmend.tasks.boxes.predicted_masks import MASK_SIDE, Cells, PredictedMask

Damage = Literal["partial", "excessive"]
DECOY_IOUS = 0.3, 0.65
"""A decoy's IoU with the outline that it is made from lies between these."""
ATTEMPTS = 16
SURE = 0.9
"""A cell with this probability is surely on the object, and one with the rest surely off it."""


class OutlineEvidence(BaseModel):
    """The evidence on whether a label's outline follows its object."""

    iou: float
    """Its IoU with the predicted mask."""
    sharpness: float
    features: list[float]
    decoy_features: dict[Damage, list[float]]
    """The features of the same outline after it has been damaged on purpose."""


def measure_outlines(
    sample: Sample, masks: list[PredictedMask | None]
) -> list[OutlineEvidence | None]:
    """Return the evidence on each label that has an outline, given the mask at each box."""
    rng, objects = np.random.default_rng(int(sample.digest, 16)), sample.objects
    return [
        _measure(objects[index], objects[:index] + objects[index + 1 :], mask, rng)
        if mask and objects[index].is_outlined
        else None
        for index, mask in enumerate(masks)
    ]


def _measure(
    box: Box, others: list[Box], mask: PredictedMask, rng: np.random.Generator
) -> OutlineEvidence:
    covered, taken = mask.cells_of(unpack(box.outline)), _cells_of_labels(mask, others)
    probabilities, sharpness = mask.probabilities, mask.sharpness

    def features(cells: Cells) -> list[float]:
        # Where the mask spills onto another label, that is the model's mistake and no omission.
        return _features(cells, probabilities * (1 - taken * (1 - cells)), sharpness)

    return OutlineEvidence(
        iou=mask_iou(covered > 0.5, probabilities > 0.5),
        sharpness=sharpness,
        features=features(covered),
        decoy_features={damage: features(cells) for damage, cells in _decoys(covered, rng).items()},
    )


def share_on_labels(mask: PredictedMask, labels: list[Box]) -> float:
    """Return the share of a predicted mask that lies within the outlines of some labels."""
    probabilities = mask.probabilities
    return float(
        (_cells_of_labels(mask, labels) * probabilities).sum() / max(float(probabilities.sum()), 1)
    )


def _cells_of_labels(mask: PredictedMask, labels: list[Box]) -> Cells:
    is_near = intersection(as_array(mask.window), corners(labels))[0] > 0
    rings = [
        ring
        for label, near in zip(labels, is_near, strict=True)
        if near and label.is_outlined
        for ring in unpack(label.outline)
    ]
    return mask.cells_of(rings)


def _features(covered: Cells, probabilities: Cells, sharpness: float) -> list[float]:
    is_inside = probabilities > 0.5
    union = np.maximum(covered, is_inside).sum() + 1
    left_out = ((1 - covered) * (probabilities > SURE)).sum() / union
    taken_in = (covered * (probabilities < 1 - SURE)).sum() / union
    overlap = mask_iou(covered, is_inside)
    log_error, log_expected_error = np.log(1.02 - overlap), np.log(1.02 - sharpness)
    return [
        *(overlap, log_error, sharpness, log_expected_error),
        (1 - overlap) * log_expected_error,  # A disagreement counts more where the model is sure.
        *np.sqrt([left_out, taken_in]),
    ]


def _decoys(covered: Cells, rng: np.random.Generator) -> dict[Damage, Cells]:
    """Return a mask with a part cut off, and one that takes in some of its surroundings."""
    cells = (np.arange(MASK_SIDE) + 0.5) / MASK_SIDE - 0.5
    points = cells + 1j * cells[:, None]
    directions = np.exp(2j * np.pi * rng.random((ATTEMPTS, 1, 1)))
    beyond_line = (points * directions).real > rng.uniform(-0.15, 0.15, (ATTEMPTS, 1, 1))
    in_disc = np.abs(points - 0.15 * directions) < rng.uniform(0.15, 0.45, (ATTEMPTS, 1, 1))
    options: dict[Damage, Cells] = {
        "partial": covered * beyond_line,
        "excessive": np.maximum(covered, in_disc),
    }
    decoys = {}
    for damage, damaged in options.items():
        fitting = (one for one in damaged if DECOY_IOUS[0] < mask_iou(one, covered) < DECOY_IOUS[1])
        if (decoy := next(fitting, None)) is not None:
            decoys[damage] = decoy
    return decoys

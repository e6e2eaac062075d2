"""Estimate whether each outline follows its object, and how good a proposed outline is."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.geometry import Floats
from labelmend.core.polygons import hull
from labelmend.data.box_edits import BAD_OUTLINE, added_box, moved_box
from labelmend.tasks.boxes.evidence import Evidence
from labelmend.tasks.boxes.outline_evidence import OutlineEvidence
from labelmend.tasks.calibration import MIN_EXAMPLES, held_out_posterior

GOOD_IOU = 0.7
"""A proposed outline counts as right if it has this IoU with the one that a person would draw."""
NO_OUTLINE = "the model finds no outline for the object"


def outlined_classes(dataset: Dataset) -> set[int]:
    """Return the classes of which most labels have an outline, so that a new one needs one too."""
    boxes = [box for sample in dataset.samples for box in sample.objects]
    votes = np.bincount([box.label for box in boxes], [box.is_outlined - 0.5 for box in boxes])
    return set(np.flatnonzero(votes > 0).tolist())


def needs_outline(finding: Finding, sample: Sample, outlined: set[str]) -> bool:
    """Return whether a fix adds an object of an outlined class, or moves or redraws an outline."""
    if added_box(finding):
        return finding.proposed_label in outlined
    redraws = finding.kind == BAD_OUTLINE or moved_box(finding)
    return bool(redraws) and any(b.where == finding.where and b.is_outlined for b in sample.boxes)


class OutlineScorer:
    """Scores a dataset's outlines against decoys, which are the same outlines damaged on purpose.

    Args:
        outlines: The evidence on each label, or None for one that has no outline to judge.

    Attributes:
        probabilities: For each label, the probability that its outline is bad.
        mean_iou: The mean IoU of the outlines with the held-out masks, if any were predicted.
    """

    def __init__(self, outlines: list[OutlineEvidence | None]) -> None:
        self.probabilities = np.zeros(len(outlines))
        measured = [outline for outline in outlines if outline]
        ious = np.array([outline.iou for outline in measured])
        self.mean_iou = float(ious.mean()) if measured else None
        by_damage: dict[str, list[list[float]]] = {}
        for outline in measured:
            for damage, features in outline.decoy_features.items():
                by_damage.setdefault(damage, []).append(features)
        if decoys := [np.array(rows) for rows in by_damage.values() if len(rows) >= MIN_EXAMPLES]:
            observed = np.array([outline.features for outline in measured])
            is_measured = [outline is not None for outline in outlines]
            self.probabilities[is_measured] = 1 - held_out_posterior(observed, decoys)[:, 0]
        # One example of each outcome is added, so that there are always two to fit.
        sharpness = _log_odds([*(outline.sharpness for outline in measured), 0, 1])
        self._quality = LogisticRegression().fit(sharpness, [*(ious >= GOOD_IOU), False, True])

    def propose(self, finding: Finding, evidence: Evidence) -> None:
        """Give a fix the outline that is predicted at its box, and that outline's own box.

        The fix is right only if the outline is, so its certainty is multiplied by how often masks
        as sharp as this one agree with the given outlines.
        """
        mask = evidence.mask_at(finding.proposed_xyxy) if finding.proposed_xyxy else None
        if not (mask and (rings := mask.outline())):
            finding.obstacle = finding.obstacle or NO_OUTLINE
            return
        finding.proposed_outline, finding.proposed_xyxy = rings, hull(rings)
        finding.certainty *= float(self._quality.predict_proba(_log_odds([mask.sharpness]))[0, 1])


def _log_odds(sharpness: list[float]) -> Floats:
    clipped = np.clip(sharpness, 0.02, 0.98)[:, None]
    return np.asarray(np.log(clipped / (1 - clipped)))

"""Estimate whether each label's box fits its object, by comparing the labels with decoys."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from labelmend.core.geometry import Floats
from labelmend.core.results import DEFAULT_THRESHOLD
from labelmend.tasks.boxes.evidence import BoxEvidence
from labelmend.tasks.boxes.false_alarms import loose_discount
from labelmend.tasks.boxes.skill import Skill
from labelmend.tasks.calibration import MIN_EXAMPLES, fit_mixture, held_out_posterior


@dataclass(frozen=True)
class Placements:
    """For each label, the probabilities of three errors that exclude each other.

    All three are 0 for a class that is not judged.
    """

    misplaced: Floats
    spurious: Floats
    loose: Floats
    separation: float
    """The AUC with which labels are told from misplaced and spurious decoys."""


def fit_placements(
    labels: list[BoxEvidence], decoys: list[BoxEvidence], skill: Skill
) -> Placements | None:
    """Return the probabilities for these labels, or None if there are too few labels or decoys."""

    def matrix(boxes: list[BoxEvidence]) -> Floats:
        return np.array(
            [box.features + skill.weighted(box.opinion_features, box.query.label) for box in boxes]
        )

    examples = {}
    for kind in ("misplaced", "spurious", "loose"):
        of_kind = [d for d in decoys if d.query.role == kind and skill.is_judged[d.query.label]]
        if len(of_kind) >= MIN_EXAMPLES:
            examples[kind] = matrix(of_kind)
    loose_examples = examples.pop("loose", None)
    rows = np.flatnonzero([skill.is_judged[label.query.label] for label in labels])
    if not len(rows) or not examples:
        return None

    observed = matrix([labels[row] for row in rows])
    probabilities = {kind: np.zeros(len(labels)) for kind in ("misplaced", "spurious", "loose")}
    fits, *errors = held_out_posterior(observed, list(examples.values())).T
    for kind, error in zip(examples, errors, strict=True):
        probabilities[kind][rows] = error
    # Loose boxes get a mixture of their own. They lie so close to right ones that, in one mixture,
    # they would blur the border between those and the misplaced.
    on_object = fits > DEFAULT_THRESHOLD
    if loose_examples is not None and on_object.sum() >= MIN_EXAMPLES:
        loose = held_out_posterior(observed[on_object], [loose_examples])[:, 1]
        loose *= loose_discount(loose, skill.ap75)
        probabilities["loose"][rows[on_object]] = fits[on_object] * loose
    return Placements(**probabilities, separation=_separation(observed, list(examples.values())))


def _separation(label_features: Floats, decoy_features: list[Floats]) -> float:
    """Return the AUC with which a mixture model tells labels from decoys.

    It is fitted on the even rows and measured on the odd rows, so that overfitting cannot raise it.
    """
    test_labels = label_features[1::2]
    if not len(test_labels):
        return 0.0
    mixture = fit_mixture(label_features[::2], [rows[::2] for rows in decoy_features])
    test_rows = np.concatenate([test_labels, *(rows[1::2] for rows in decoy_features)])
    is_label = np.arange(len(test_rows)) < len(test_labels)
    return float(roc_auc_score(is_label, mixture.posterior(test_rows)[:, 0]))

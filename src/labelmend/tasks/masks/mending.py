"""Decide which masks `mend` writes. It changes no labelled pixel unless a person accepts that."""

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Dataset, Finding, Sample, by_image
from labelmend.core.results import (
    MIN_REVIEW_PROBABILITY,
    MODEL_TOO_WEAK,
    NOT_CERTAIN,
    AuditResult,
    Mending,
)
from labelmend.data.mask_edits import FULL, labelled_share, with_edits

NO_STROKE_BIAS = -2.0
"""This is added to the logit of a class that has no stroke in a scribbled image."""
KEPT = "mend keeps every labelled pixel"
GAPS = "the given masks ignore much of each image, and the model cannot tell which parts"
ALL_IGNORED = "the given mask ignores the whole image"


def needs_mask(sample: Sample) -> bool:
    """Return whether the image has scribbles or no labelled pixel, so that a model labels it."""
    return not sample.damaged and (sample.scribbled or not labelled_share(sample))


def scribble_bias(sample: Sample, classes: int) -> NDArray[np.float32]:
    """Return logits against the classes with no stroke, if the image has strokes of several."""
    bias = np.zeros(classes, np.float32)
    if len(sample.class_ids) > 1:
        bias[np.isin(np.arange(classes), list(sample.class_ids), invert=True)] = NO_STROKE_BIAS
    return bias


def propose(dataset: Dataset, audit: AuditResult, confidence: float) -> Mending:
    """Return the model's masks that are to be written, and all that is left for review.

    A mask for an image with no strokes is written only if its certainty is above `confidence`.
    """
    labelled = [sample for sample in dataset.samples if sample.class_ids]
    with_gaps = sum(not s.scribbled and labelled_share(s) < FULL for s in labelled)
    has_scribbles = any(sample.scribbled for sample in labelled)
    with_mask = {sample.image for sample in dataset.samples if sample.mask}

    def cause_for_review(mask: Finding) -> str:
        if audit.too_weak:
            return MODEL_TOO_WEAK
        if mask.kind == "completed":
            return ""
        # Among scribbles, an empty mask is one that nobody has drawn on yet. Elsewhere it is meant.
        if mask.image in with_mask and not has_scribbles:
            return ALL_IGNORED
        if 2 * with_gaps > len(labelled):
            return GAPS
        return "" if mask.certainty > confidence else NOT_CERTAIN

    suspects = [
        f for entry in audit.ranking for f in entry.findings if f.score >= MIN_REVIEW_PROBABILITY
    ]
    mending = Mending(changes=[], for_review=[suspect.with_cause(KEPT) for suspect in suspects])
    for mask in audit.pseudo_labels:
        if cause := cause_for_review(mask):
            mending.for_review.append(mask.with_cause(cause))
        else:
            mending.changes.append(mask)
    return mending


def training_samples(dataset: Dataset, mending: Mending) -> list[Sample]:
    """Return the given labels, with accepted regions relabelled and suspect ones unlabelled.

    Completed masks are not trained on. The regulariser takes their place.
    """
    fixes, suspects = by_image(mending.changes), by_image(mending.for_review)
    return [
        with_edits(sample, dataset.classes, fixes[sample.image], suspects[sample.image])
        for sample in dataset.samples
    ]

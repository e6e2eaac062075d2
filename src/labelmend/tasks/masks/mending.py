"""Complete scribbles into masks. A pixel that a person labelled is never changed unasked."""

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Dataset, Sample, by_image
from labelmend.core.results import DOUBTFUL, UNSURE, WEAK, Mending, Verdict
from labelmend.data.mask_edits import FULL, edited, labelled_share

UNSCRIBBLED = -2.0
"""Added to the logit of a class that has no stroke in a scribbled image."""
KEPT = "mend keeps every labelled pixel"
GAPS = "the given masks ignore much of each image, and the model cannot tell which parts"
ALL_IGNORED = "the given mask ignores the whole image"


def incomplete(sample: Sample) -> bool:
    """Return whether the image has scribbles or no labelled pixel, so that a model labels it."""
    return not sample.damaged and (sample.scribbled or not labelled_share(sample))


def bias_for(sample: Sample, classes: int) -> NDArray[np.float32]:
    """Return logits against the classes with no stroke, if the image has strokes of several."""
    bias = np.zeros(classes, np.float32)
    if len(sample.taught) > 1:
        bias[np.isin(np.arange(classes), list(sample.taught), invert=True)] = UNSCRIBBLED
    return bias


def propose(dataset: Dataset, verdict: Verdict, confidence: float) -> Mending:
    """Decide which of the model's masks are written, and which are left for review."""
    suspects = [f for entry in verdict.ranking for f in entry.findings if f.score >= DOUBTFUL]
    mending = Mending(changes=[], doubts=[suspect.because(KEPT) for suspect in suspects])
    given = [sample for sample in dataset.samples if sample.taught]
    with_gaps = sum(not sample.scribbled and labelled_share(sample) < FULL for sample in given)
    # Among scribbles, an empty mask is one that nobody has drawn on yet. Elsewhere it is meant.
    has_scribbles = any(sample.scribbled for sample in given)
    ignored = {s.image for s in dataset.samples if s.mask and not has_scribbles}
    for mask in verdict.pseudo_labels:
        if verdict.too_weak:
            mending.doubts.append(mask.because(WEAK))
        elif mask.kind == "completed":
            mending.changes.append(mask)
        elif mask.image in ignored:
            mending.doubts.append(mask.because(ALL_IGNORED))
        elif 2 * with_gaps > len(given):
            mending.doubts.append(mask.because(GAPS))
        elif mask.certainty > confidence:
            mending.changes.append(mask)
        else:
            mending.doubts.append(mask.because(UNSURE))
    return mending


def applied(dataset: Dataset, mending: Mending) -> list[Sample]:
    """Return the labels to train on. The regulariser takes the place of completed masks there."""
    changes, doubts = by_image(mending.changes), by_image(mending.doubts)
    return [edited(s, dataset.classes, changes[s.image], doubts[s.image]) for s in dataset.samples]

"""Complete scribbles into masks. A pixel that a person labelled is never changed unasked."""

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import Dataset, Sample, by_image
from labelmend.core.results import DOUBTFUL, UNSURE, WEAK, Mending, Verdict
from labelmend.data.mask_edits import edited

FULL = 0.75
"""A mask that labels this share of its image is full, and what it leaves out is meant so."""
UNSCRIBBLED = -2.0
"""Added to the logit of a class that has no stroke in a scribbled image."""
KEPT = "mend keeps every labelled pixel"


def incomplete(sample: Sample) -> bool:
    labelled = sum(sample.mask.pixels.values()) if sample.mask else 0
    return not sample.damaged and labelled < FULL * sample.width * sample.height


def bias_for(sample: Sample, classes: int) -> NDArray[np.float32]:
    """Strokes of one class alone say nothing of the others."""
    absent = np.isin(np.arange(classes), list(sample.taught), invert=True)
    return (absent * UNSCRIBBLED * (len(sample.taught) > 1)).astype(np.float32)


def propose(verdict: Verdict, confidence: float) -> Mending:
    suspects = [f for entry in verdict.ranking for f in entry.findings if f.score >= DOUBTFUL]
    mending = Mending(changes=[], doubts=[suspect.because(KEPT) for suspect in suspects])
    for mask in verdict.pseudo_labels:
        if mask.kind == "completed" or (mask.certainty > confidence and not verdict.too_weak):
            mending.changes.append(mask)
        else:
            mending.doubts.append(mask.because(WEAK if verdict.too_weak else UNSURE))
    return mending


def applied(dataset: Dataset, mending: Mending) -> list[Sample]:
    """The strokes to train on. Completed masks are not among them: the regulariser does that."""
    changes, doubts = by_image(mending.changes), by_image(mending.doubts)
    return [edited(s, dataset.classes, changes[s.image], doubts[s.image]) for s in dataset.samples]

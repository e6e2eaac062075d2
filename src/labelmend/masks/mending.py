"""Complete scribbles into masks. A pixel that a person labelled is never changed unasked."""

import numpy as np
from numpy.typing import NDArray

from labelmend.dataset import UNLABELLED, Dataset, Edit, Finding, Sample, by_image
from labelmend.masks.files import Indices
from labelmend.verdict import DOUBTFUL, UNSURE, WEAK, Mending, Verdict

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


def completed(given: Indices, found: Indices) -> Indices:
    return np.where(given == UNLABELLED, found, given)


def propose(verdict: Verdict, confidence: float) -> Mending:
    suspects = [f for entry in verdict.ranking for f in entry.findings if f.score >= DOUBTFUL]
    mending = Mending(changes=[], doubts=[suspect.because(KEPT) for suspect in suspects])
    for mask in verdict.pseudo_labels:
        if mask.kind == "completed" or (mask.certainty > confidence and not verdict.too_weak):
            mending.changes.append(mask)
        else:
            mending.doubts.append(mask.because(WEAK if verdict.too_weak else UNSURE))
    return mending


def edited(
    sample: Sample, classes: list[str], fixes: list[Finding], doubts: list[Finding]
) -> Sample:
    """With regions given their proposed class, and those in doubt unlabelled."""
    wanted = [(fix, classes.index(fix.proposed_label)) for fix in fixes if fix.region]
    wanted += [(doubt, UNLABELLED) for doubt in doubts if doubt.region]
    if not (wanted and sample.mask):
        return sample
    edits = [Edit(region=f.region, given=classes.index(f.given_label), label=k) for f, k in wanted]
    pixels = {label: 0 for _, label in wanted if label != UNLABELLED} | sample.mask.pixels
    mask = sample.mask.model_copy(update={"edits": edits, "pixels": pixels})
    return sample.model_copy(update={"mask": mask})


def applied(dataset: Dataset, mending: Mending) -> list[Sample]:
    """The strokes to train on. Completed masks are not among them: the regulariser does that."""
    changes, doubts = by_image(mending.changes), by_image(mending.doubts)
    return [edited(s, dataset.classes, changes[s.image], doubts[s.image]) for s in dataset.samples]

"""Apply completions and corrected regions to a mask."""

import numpy as np

from labelmend.core.dataset import UNLABELLED, Edit, Finding, Sample
from labelmend.data.mask_files import Indices

FULL = 0.75
"""A mask that labels less of its image than this has large gaps."""


def labelled_share(sample: Sample) -> float:
    """Return the share of the image's pixels that its mask gives a class."""
    return sum(sample.mask.pixels.values() if sample.mask else ()) / (sample.width * sample.height)


def completed(given: Indices, predicted: Indices) -> Indices:
    """Return the given mask with its unlabelled pixels taken from the predicted one."""
    return np.where(given == UNLABELLED, predicted, given)


def edited(
    sample: Sample, classes: list[str], fixes: list[Finding], doubts: list[Finding]
) -> Sample:
    """Return the sample with fixed regions relabelled, and doubted regions unlabelled."""
    wanted = [(fix, classes.index(fix.proposed_label)) for fix in fixes if fix.region]
    wanted += [(doubt, UNLABELLED) for doubt in doubts if doubt.region]
    if not (wanted and sample.mask):
        return sample
    edits = [Edit(region=f.region, given=classes.index(f.given_label), label=k) for f, k in wanted]
    pixels = {label: 0 for _, label in wanted if label != UNLABELLED} | sample.mask.pixels
    mask = sample.mask.model_copy(update={"edits": edits, "pixels": pixels})
    return sample.model_copy(update={"mask": mask})

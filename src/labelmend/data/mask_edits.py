"""Apply completions and corrected regions to a mask."""

import numpy as np

from labelmend.core.dataset import UNLABELLED, Finding, MaskEdit, Sample
from labelmend.data.mask_files import Indices

FULL = 0.75
"""A mask that labels less of its image than this has large gaps."""


def labelled_share(sample: Sample) -> float:
    """Return the share of the image's pixels that its mask gives a class."""
    return sum(sample.mask.pixels.values() if sample.mask else ()) / (sample.width * sample.height)


def fill_unlabelled(given: Indices, predicted: Indices) -> Indices:
    """Return the given mask with its unlabelled pixels taken from the predicted one."""
    return np.where(given == UNLABELLED, predicted, given)


def with_edits(
    sample: Sample, classes: list[str], fixes: list[Finding], suspects: list[Finding]
) -> Sample:
    """Return the sample with fixed regions relabelled, and suspect regions unlabelled."""
    relabelled = [(fix, classes.index(fix.proposed_label)) for fix in fixes if fix.region]
    relabelled += [(suspect, UNLABELLED) for suspect in suspects if suspect.region]
    if not (relabelled and sample.mask):
        return sample
    edits = [
        MaskEdit(region=f.region, given=classes.index(f.given_label), label=k)
        for f, k in relabelled
    ]
    pixels = {label: 0 for _, label in relabelled if label != UNLABELLED} | sample.mask.pixels
    mask = sample.mask.model_copy(update={"edits": edits, "pixels": pixels})
    return sample.model_copy(update={"mask": mask})

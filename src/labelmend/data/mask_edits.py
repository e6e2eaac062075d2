"""Apply completions and corrected regions to a mask."""

import numpy as np

from labelmend.core.dataset import UNLABELLED, Edit, Finding, Sample
from labelmend.data.mask_files import Indices


def completed(given: Indices, found: Indices) -> Indices:
    return np.where(given == UNLABELLED, found, given)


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

"""Apply completions and corrected regions to a mask."""

import numpy as np
from numpy.typing import NDArray

from labelmend.core.dataset import UNLABELLED, Finding, MaskEdit, Sample
from labelmend.core.geometry import as_xyxy
from labelmend.data.change_kinds import NEW_LABEL
from labelmend.data.mask_files import Indices, region_of, to_base64

FULL = 0.75
"""A mask that labels less of its image than this has large gaps."""


def labelled_share(sample: Sample) -> float:
    """Return the share of the image's pixels that its mask gives a class."""
    return sum(sample.mask.pixels.values() if sample.mask else ()) / (sample.width * sample.height)


def fill_unlabelled(given: Indices, predicted: Indices) -> Indices:
    """Return the given mask with its unlabelled pixels taken from the predicted one."""
    return np.where(given == UNLABELLED, predicted, given)


def class_index(name: str, classes: list[str]) -> int:
    """Return the value of a class in a mask. No name stands for the unlabelled pixels."""
    return classes.index(name) if name else UNLABELLED


def with_regions(given: Indices, classes: list[str], fixes: list[Finding]) -> Indices:
    """Return a mask in which the pixels of each fix's region have its proposed class."""
    mask = given.copy()
    for fix in fixes:
        if fix.region:
            mask[pixels_of_fix(fix, given, classes)] = class_index(fix.proposed_label, classes)
    return mask


def pixels_of_fix(fix: Finding, given: Indices, classes: list[str]) -> NDArray[np.bool_]:
    """Return the pixels that a fix changes, which are those of its given class in its region."""
    of_class = given == class_index(fix.given_label, classes)
    return np.asarray(of_class & region_of(fix.region, given.shape))


def region_fixes(sample: Sample, given: Indices, new: Indices, classes: list[str]) -> list[Finding]:
    """Return the fixes that turn one mask into another: one for each given and new class."""
    names, differs = dict(enumerate(classes)), given != new
    fixes = []
    for pair in np.unique(given[differs].astype(np.uint16) << 8 | new[differs]).tolist():
        old_name, new_name = names.get(pair >> 8, ""), names.get(pair & 255, "")
        region = (given == pair >> 8) & (new == pair & 255)
        rows, columns = np.flatnonzero(region.any(1)), np.flatnonzero(region.any(0))
        corners = np.array([columns[0], rows[0], columns[-1] + 1, rows[-1] + 1])
        xyxy = as_xyxy(corners / (region.shape[::-1] * 2))
        fixes.append(
            Finding(
                image=sample.image,
                kind="wrong_class" if old_name else NEW_LABEL,
                file=sample.label_file,
                given_label=old_name,
                given_xyxy=xyxy if old_name else None,
                proposed_label=new_name,
                proposed_xyxy=xyxy,
                region=to_base64(region),
                detail=f"{region.sum()} pixels from {old_name or 'unlabelled'}"
                f" to {new_name or 'unlabelled'}",
            )
        )
    return fixes


def with_edits(
    sample: Sample, classes: list[str], fixes: list[Finding], suspects: list[Finding]
) -> Sample:
    """Return the sample with fixed regions relabelled, and suspect regions unlabelled."""
    relabelled = [(fix, class_index(fix.proposed_label, classes)) for fix in fixes if fix.region]
    relabelled += [(suspect, UNLABELLED) for suspect in suspects if suspect.region]
    if not (relabelled and sample.mask):
        return sample
    edits = [
        MaskEdit(region=f.region, given=class_index(f.given_label, classes), label=k)
        for f, k in relabelled
    ]
    pixels = {label: 0 for _, label in relabelled if label != UNLABELLED} | sample.mask.pixels
    mask = sample.mask.model_copy(update={"edits": edits, "pixels": pixels})
    return sample.model_copy(update={"mask": mask})

"""Split a dataset into folds that keep groups whole and spread every class."""

import hashlib
import re

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.groups import find_groups, originals

SLACK = 1.25
"""A fold may hold this many times its even share of a class's images before any are moved."""
LARGEST_GROUP = 0.75
"""With more of the labelled images than this in one group, too few are left to judge it by."""
Counts = NDArray[np.int64]


class Folds(BaseModel):
    fold: list[int]
    """For each sample of the dataset."""
    groups: int
    contiguous: bool = False
    """There were too few groups, so folds are runs of consecutive file names."""

    def within(self, fold: int, samples: list[Sample]) -> list[Sample]:
        return [sample for sample, own in zip(samples, self.fold, strict=True) if own == fold]

    def outside(self, fold: int, samples: list[Sample]) -> list[Sample]:
        return [sample for sample, own in zip(samples, self.fold, strict=True) if own != fold]


def require_splittable(dataset: Dataset, settings: Settings) -> None:
    samples, count = dataset.samples, settings.folds
    if settings.group and not any(s.group or re.search(settings.group, s.image) for s in samples):
        raise InputError(f"--group {settings.group} is no column, and matches the path of no image")
    copies = zip(originals(samples), samples, strict=True)
    if (found := len({copy for copy, sample in copies if _teaches(sample)})) < count:
        message = f"{count} folds need {count} different labelled images; found {found}"
        if any(sample.held_out for sample in samples):
            message += (
                " that are neither in a validation or test split nor copies or near-duplicates"
                " of those images; --held-out none trains on them all"
            )
        raise InputError(message)


def _teaches(sample: Sample) -> bool:
    return bool(sample.taught) and not sample.held_out


def split(dataset: Dataset, settings: Settings) -> Folds:
    samples, count = dataset.samples, settings.folds
    useful = np.array([_teaches(sample) for sample in samples])
    groups = np.array(find_groups(samples, settings.group))
    sizes = np.bincount(groups[useful])
    if np.count_nonzero(sizes) < count or sizes.max() > LARGEST_GROUP * sizes.sum():
        return Folds(fold=_blocks(samples, useful, count), groups=len(set(groups)), contiguous=True)

    # Column 0 counts the images with any label, so that those are spread too.
    content = np.zeros((groups.max() + 1, len(dataset.classes) + 1), np.int64)
    for sample, group in zip(samples, groups, strict=True):
        if _teaches(sample):
            content[group, [0, *(label + 1 for label in sample.taught)]] += 1
    order = _shuffled(samples, groups, settings.seed)
    fold_of = _deal(order, np.bincount(groups), count)
    _stratify(fold_of, order, content, count)
    return Folds(fold=fold_of[groups].tolist(), groups=len(content))


def _shuffled(samples: list[Sample], groups: Counts, seed: int) -> list[int]:
    """Groups in an order that depends on pixels and the seed, never on labels or names."""
    keys = [hashlib.sha256(f"{seed} {sample.digest}".encode()).digest() for sample in samples]
    return list(dict.fromkeys(groups[sorted(range(len(samples)), key=keys.__getitem__)].tolist()))


def _deal(order: list[int], sizes: Counts, count: int) -> Counts:
    """Each group, largest first, joins the smallest fold."""
    fold_of, load = np.zeros(len(order), np.int64), np.zeros(count, np.int64)
    for group in sorted(order, key=lambda g: -sizes[g]):
        fold_of[group] = load.argmin()
        load[fold_of[group]] += sizes[group]
    return fold_of


def _stratify(fold_of: Counts, order: list[int], content: Counts, count: int) -> None:
    """Move groups only while a class is badly spread, so a few label edits seldom move any."""
    share = content.sum(0) / count
    low, high = np.floor(share / SLACK), np.maximum(np.ceil(share), np.floor(share * SLACK))
    held = np.stack([content[fold_of == fold].sum(0) for fold in range(count)])

    def unevenness(counts: Counts) -> NDArray[np.float64]:
        beyond = np.maximum(counts - high, 0) + np.maximum(low - counts, 0)
        return np.asarray((beyond**2 / np.maximum(share, 1)).sum(-1))

    for group in order * 3:
        now, home = unevenness(held), fold_of[group]
        if not now.any():
            break
        gain = now - unevenness(held + content[group])
        gain += now[home] - unevenness(held[home] - content[group])
        gain[home] = 0
        if gain.max() > 1e-9:
            fold_of[group] = gain.argmax()
            held[home] -= content[group]
            held[fold_of[group]] += content[group]


def _blocks(samples: list[Sample], useful: NDArray[np.bool_], count: int) -> list[int]:
    """Runs in natural name order with equally many labelled images; copies follow the first."""
    copies = originals(samples)
    labelled = {copy for copy, teaches in zip(copies, useful, strict=True) if teaches}
    names = [re.sub(r"\d+", lambda digits: digits[0].zfill(20), s.image) for s in samples]
    fold_of, seen = {}, 0
    for copy in dict.fromkeys(copy for _, copy in sorted(zip(names, copies, strict=True))):
        fold_of[copy] = min(count - 1, seen * count // len(labelled))
        seen += copy in labelled
    return [fold_of[copy] for copy in copies]

"""Divide a dataset into cross-validation folds that keep groups whole and spread every class."""

import hashlib
import re
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.frames import natural_key
from labelmend.data.groups import find_groups, numbered, originals

MAX_IMBALANCE = 1.25
"""A fold may hold this many times its even share of a class's images before any are moved."""
MAX_GROUP_SHARE = 0.75
"""With more of the labelled images in one group, too few are left to train its fold's model."""
STRATIFY_PASSES = 3
Integers = NDArray[np.int64]


class Folds(BaseModel):
    """The fold of each sample of a dataset."""

    fold: list[int]
    """In the order of the dataset's samples."""
    groups: int
    """How many groups the samples form."""
    group: list[int] = []
    """The number of each sample's group."""
    outliers: list[Finding] = []
    """The foreign images, which are found in the same step."""
    contiguous: bool = False
    """Whether there were too few groups, so that folds are runs of consecutive file names."""

    def within(self, fold: int, samples: list[Sample]) -> list[Sample]:
        """Return the samples of one fold, which its model predicts."""
        return [sample for sample, its in zip(samples, self.fold, strict=True) if its == fold]

    def outside(self, fold: int, samples: list[Sample]) -> list[Sample]:
        """Return the samples of all other folds, which this fold's model may train on."""
        return [sample for sample, its in zip(samples, self.fold, strict=True) if its != fold]


def require_group_matches(samples: list[Sample], group: str) -> None:
    """Raise InputError if `--group` is given, and is neither a column nor matches any path."""
    if group and not any(sample.group or re.search(group, sample.image) for sample in samples):
        raise InputError(f"--group {group} is no column, and matches the path of no image")


def require_splittable(dataset: Dataset, settings: Settings) -> None:
    """Raise InputError if `--group` matches nothing, or some fold would have no labelled image."""
    samples, count = dataset.samples, settings.folds
    require_group_matches(samples, settings.group)
    pairs = zip(originals(samples), samples, strict=True)
    distinct = len({original for original, sample in pairs if _is_training_sample(sample)})
    if distinct < count:
        message = f"{count} folds need {count} different labelled images; found {distinct}"
        if any(sample.held_out for sample in samples):
            message += (
                " that are neither in a validation or test split nor copies or near-duplicates"
                " of those images; --held-out none trains on them all"
            )
        raise InputError(message)


def assign_folds(dataset: Dataset, settings: Settings) -> Folds:
    """Give each sample one of `settings.folds` folds.

    Copies, near-duplicates and the members of a group share a fold. If that leaves too few groups,
    as the frames of one video do, the folds are runs of consecutive file names instead.
    """
    samples, count = dataset.samples, settings.folds
    is_training = np.array([_is_training_sample(sample) for sample in samples])
    keys = find_groups(samples, settings.group, dataset.similar_pairs)
    groups, with_folds = np.array(keys), partial(Folds, groups=max(keys) + 1, group=numbered(keys))
    if not is_training.any():  # A run that starts from the names of the classes trains no fold.
        return with_folds(fold=[samples[number - 1].shard(count) for number in numbered(keys)])
    sizes = np.bincount(groups[is_training])
    if np.count_nonzero(sizes) < count or sizes.max() > MAX_GROUP_SHARE * sizes.sum():
        return with_folds(
            fold=_contiguous_folds(samples, groups, is_training, count), contiguous=True
        )

    # Column 0 counts the images with any label, so that those are spread too.
    class_counts = np.zeros((groups.max() + 1, len(dataset.classes) + 1), np.int64)
    for sample, group in zip(samples, groups, strict=True):
        if _is_training_sample(sample):
            class_counts[group, [0, *(label + 1 for label in sample.class_ids)]] += 1
    order = shuffle_groups(samples, groups, settings.seed)
    fold_of_group = _balance_sizes(order, np.bincount(groups), count)
    _stratify(fold_of_group, order, class_counts, count)
    return with_folds(fold=fold_of_group[groups].tolist())


def _is_training_sample(sample: Sample) -> bool:
    return bool(sample.class_ids) and not sample.held_out


def shuffle_groups(samples: list[Sample], groups: Integers, seed: int) -> list[int]:
    """Return the groups in an order that depends on pixels and the seed, not on labels or names."""
    keys = [hashlib.sha256(f"{seed} {sample.digest}".encode()).digest() for sample in samples]
    rows = sorted(range(len(samples)), key=keys.__getitem__)
    return list(dict.fromkeys(groups[rows].tolist()))


def _balance_sizes(order: list[int], group_sizes: Integers, count: int) -> Integers:
    """Return the fold of each group. The groups, largest first, each join the smallest fold."""
    fold_of_group, fold_sizes = np.zeros(len(order), np.int64), np.zeros(count, np.int64)
    for group in sorted(order, key=lambda group: -group_sizes[group]):
        fold_of_group[group] = fold_sizes.argmin()
        fold_sizes[fold_of_group[group]] += group_sizes[group]
    return fold_of_group


def _stratify(
    fold_of_group: Integers, order: list[int], class_counts: Integers, count: int
) -> None:
    """Move groups between folds, in place, until each class is spread well enough.

    Nothing moves for a slight imbalance, so that a few label edits seldom change any fold.
    """
    even_share = class_counts.sum(0) / count
    fewest = np.floor(even_share / MAX_IMBALANCE)
    most = np.maximum(np.ceil(even_share), np.floor(even_share * MAX_IMBALANCE))
    fold_counts = np.stack([class_counts[fold_of_group == fold].sum(0) for fold in range(count)])

    def imbalance(counts: Integers) -> NDArray[np.float64]:
        excess = np.maximum(counts - most, 0) + np.maximum(fewest - counts, 0)
        return np.asarray((excess**2 / np.maximum(even_share, 1)).sum(-1))

    for group in order * STRATIFY_PASSES:
        current, source = imbalance(fold_counts), fold_of_group[group]
        if not current.any():
            break
        gain = current - imbalance(fold_counts + class_counts[group])
        gain += current[source] - imbalance(fold_counts[source] - class_counts[group])
        gain[source] = 0
        if gain.max() > 1e-9:
            fold_of_group[group] = target = gain.argmax()
            fold_counts[source] -= class_counts[group]
            fold_counts[target] += class_counts[group]


def _contiguous_folds(
    samples: list[Sample], groups: Integers, is_training: NDArray[np.bool_], count: int
) -> list[int]:
    """Cut the images, in the natural order of their names, into runs with equally many labelled.

    A copy, or a member of a small group, gets the fold of the first of its relatives.
    """
    is_small = np.bincount(groups, is_training)[groups] <= is_training.sum() / (2 * count)
    original_of = np.where(is_small, -1 - groups, originals(samples)).tolist()
    labelled = {original_of[row] for row in np.flatnonzero(is_training)}
    names = [natural_key(sample.image) for sample in samples]
    in_name_order = (original for _, original in sorted(zip(names, original_of, strict=True)))
    fold_of_original, labelled_so_far = {}, 0
    for original in dict.fromkeys(in_name_order):
        fold_of_original[original] = min(count - 1, labelled_so_far * count // len(labelled))
        labelled_so_far += original in labelled
    return [fold_of_original[original] for original in original_of]

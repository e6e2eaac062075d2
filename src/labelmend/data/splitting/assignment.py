"""Decide the split of each image. Groups, copies and near-duplicates stay on one side."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from labelmend.core.dataset import Dataset, Sample, Split
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.duplicates import SPLIT_ORDER
from labelmend.data.folds import require_group_matches, shuffle_groups
from labelmend.data.groups import find_groups, numbered, shared_keys

ANY_CLASS = -1
"""Stands for all labelled images, whose shares are kept like those of a class."""


@dataclass
class Assignment:
    """The new split of each sample of a dataset."""

    splits: list[Split]
    groups: list[int]
    is_repair: bool
    """Whether the dataset had splits already, so that only the images that leak change theirs."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The images that the copy goes without, each with the cause."""
    conflicting_copies: int = 0
    """The number of exact copies that are kept, because their labels differ."""


def assign_splits(dataset: Dataset, settings: Settings, shares: dict[Split, float]) -> Assignment:
    """Divide the images in these shares, or only repair the leaks if they have splits already.

    Raises:
        InputError: `--group` matches nothing, or a split would be left with no image.
    """
    samples = dataset.samples
    require_group_matches(samples, settings.group)
    keys = find_groups(samples, settings.group, dataset.similar_pairs)
    is_repair = any(sample.split != "train" for sample in samples)
    if is_repair:
        split_of, wanted = _majorities(samples, keys), {sample.split for sample in samples}
    else:
        shares = {split: share for split, share in shares.items() if share}
        split_of, wanted = _stratified(samples, keys, shares, settings.seed), set(shares)
    assignment = Assignment([split_of[key] for key in keys], numbered(keys), is_repair)
    if empty := [split for split in SPLIT_ORDER if split in wanted - set(assignment.splits)]:
        sizes = Counter(key for key, s in zip(keys, samples, strict=True) if s.label_file)
        raise InputError(
            f"no image would be left in {empty[0]}, because copies, near-duplicates and the members"
            f" of a group must stay together: the {sizes.total()} labelled images form {len(sizes)}"
            f" such groups, and the largest has {max(sizes.values(), default=0)}"
        )
    _leave_out_copies(assignment, dataset)
    for sample, split in zip(samples, assignment.splits, strict=True):
        if not sample.label_file and sample.split == "train" != split:
            assignment.left_out.setdefault(sample.image, f"unlabelled, and would leak into {split}")
    return assignment


def _majorities(samples: list[Sample], keys: list[int]) -> dict[int, Split]:
    """Return the split that has most of each group's labelled images. A tie goes to training."""
    votes: dict[int, Counter[Split]] = defaultdict(Counter)
    for key, sample in zip(keys, samples, strict=True):
        votes[key][sample.split] += bool(sample.label_file)
    return {
        key: min(counts, key=lambda split: (-counts[split], SPLIT_ORDER.index(split)))
        for key, counts in votes.items()
    }


def _stratified(
    samples: list[Sample], keys: list[int], shares: dict[Split, float], seed: int
) -> dict[int, Split]:
    """Return a split for each group, so that every class is divided in about the same shares.

    Large groups go first, and then those with rare classes. Each joins the split where it adds
    least to the chi-squared distance from those shares. A group with no label is for training.
    """
    counts: dict[int, Counter[int]] = defaultdict(Counter)
    totals = Counter[int]()
    distinct = {s.digest: (key, s) for key, s in zip(keys, samples, strict=True) if s.label_file}
    for key, sample in distinct.values():
        for counter in (counts[key], totals):
            counter.update([ANY_CLASS, *sample.class_ids])
    placed = {split: Counter[int]() for split in shares}

    def cost(split: Split, group: Counter[int]) -> float:
        terms = (n * (2 * placed[split][label] + n) / totals[label] for label, n in group.items())
        return sum(terms) / shares[split]

    split_of: dict[int, Split] = dict.fromkeys(keys, "train")
    order = [key for key in shuffle_groups(samples, np.array(keys), seed) if key in counts]
    order.sort(key=lambda key: (-counts[key][ANY_CLASS], min(totals[c] for c in counts[key])))
    for key in order:
        split_of[key] = min(shares, key=partial(cost, group=counts[key]))
        placed[split_of[key]].update(counts[key])
    return split_of


def _leave_out_copies(assignment: Assignment, dataset: Dataset) -> None:
    """Keep one of the files with the same bytes and labels. A repair drops only those that leak."""
    samples = dataset.samples

    def moves(row: int) -> bool:
        return samples[row].split != assignment.splits[row]

    for rows in shared_keys(sample.digest for sample in samples):
        first, *copies = sorted(rows, key=lambda row: (not samples[row].trainable, moves(row)))
        agreeing = None, dataset.labels_of(samples[first])
        for row in copies:
            if assignment.is_repair and not moves(row):
                continue
            if dataset.labels_of(samples[row]) in agreeing and not samples[row].damaged:
                assignment.left_out[samples[row].image] = f"a copy of {samples[first].image}"
            else:
                assignment.conflicting_copies += 1

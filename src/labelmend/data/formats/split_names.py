"""Recognise the words by which people name their splits."""

import re

from labelmend.core.dataset import Split

WORDS: dict[Split, str] = {
    "train": "train|training|trainval",
    "val": "val|valid|validate|validation|minival|dev|devel|development",
    "test": "test|testing|testdev|holdout|heldout|eval|evaluation",
}
ENDING = r"(\d*|set|split|list|images|imgs|data|dataset|files)"
PATTERNS = {split: re.compile(f"({words}){ENDING}") for split, words in WORDS.items()}
NO_SPLIT = re.compile(r"default|all|pool|(un)?labell?ed")
"""These name no split, so their images are training images. `default` is CVAT's."""


def split_named(name: str) -> Split | None:
    """Return the split that a whole name stands for, such as `Val2017` or `held-out`."""
    letters = re.sub(r"[-_. ]", "", name.casefold())
    return next((split for split, pattern in PATTERNS.items() if pattern.fullmatch(letters)), None)


def split_mentioned(name: str) -> Split | None:
    """Return the first split that a word of a name stands for, as in `instances_val2017`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold()
    words = re.split(r"[-_. ]+", re.sub(r"(hold|held)[-_. ]out", r"\1out", spaced))
    return next(filter(None, map(split_named, words)), None)


def names_no_split(name: str) -> bool:
    """Return whether a name, such as `all` or `unlabelled`, is known to stand for no split."""
    return bool(NO_SPLIT.fullmatch(name.casefold().strip("_")))


def splits_among(siblings: set[str]) -> dict[str, Split]:
    """Return the split of each folder, among those of one parent, that is named as one.

    A longer name such as `seg_test` counts only beside a training folder, and `seg_train` only
    beside a held-out one, because `test_tubes` or `freight_train` alone is no split.
    """
    mentioned = {name: split for name in siblings if (split := split_mentioned(name))}
    if "train" in mentioned.values() and len(set(mentioned.values())) > 1:
        return mentioned
    return {name: split for name in siblings if (split := split_named(name))}

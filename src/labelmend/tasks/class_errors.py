"""Find errors that run through a whole class, which a model learns instead of disputing them.

A labeller who makes the same mistake every time leaves labels that agree with each other. Only
knowledge from outside the labels reveals it: what the names mean, or how they are spelt.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, logit

from labelmend.data.class_names import plain_words
from labelmend.tasks.label_noise import Floats, Indices

GROUP_PROBABILITY = 0.9
"""No member of a group is more certain than this, since all of them rest on one judgement."""
UNUSED_SHARE = 0.1
"""A class is unused if it has less than this share of the labels that look like it."""
MIN_GROUP = 8
MIN_LOG_LIKELIHOOD = 25
MIN_MARGIN, MIN_MARGIN_SHARE = 3, 0.6
"""A group must prefer its new name by this logit, and this share of what a right name gets."""
UNCONFIRMED_PROBABILITY = 0.6
"""The limit where no label shows that the given name means anything to the pretrained model. It
may then be a cryptic name of the unused class, so a person has to decide."""
MIN_TYPO_LETTERS = 4
MAX_TYPO_SHARE = 0.5
MIN_CONFUSED_SHARE = 0.6
"""A typo has at most MAX_TYPO_SHARE of the other class's labels, and a model takes at least this
share of them for that class."""


@dataclass(frozen=True)
class ClassError:
    """Labels of the class `given` that belong to the class `proposed`."""

    given: int
    proposed: int
    rows: Indices
    """The positions of all labels of the class `given`."""
    probabilities: Floats
    """For each of those, the probability that it belongs to `proposed`."""
    is_typo: bool = False

    def apply_to(self, alternatives: Floats) -> Indices:
        """Write the error into the probabilities of the other classes, where it is the likelier.

        Args:
            alternatives: [labels, classes], with 0 at each given class. It is changed in place.

        Returns:
            The rows that were changed.
        """
        is_likelier = self.probabilities > alternatives[self.rows, self.proposed]
        rows, probabilities = self.rows[is_likelier], self.probabilities[is_likelier]
        alternatives[rows] *= 1 - probabilities[:, None]
        alternatives[rows, self.proposed] = probabilities
        return np.asarray(rows)


def find_class_errors(
    names: list[str], given: Indices, log_probabilities: Floats, name_logits: Floats | None
) -> list[ClassError]:
    """Return at most one error for each class.

    Args:
        names: The names of the classes.
        given: The class of each label.
        log_probabilities: [labels, classes], from models that trained on the other labels.
        name_logits: [labels, classes], from a pretrained model that knows only the names.
    """
    errors = [] if name_logits is None else list(_misnamed_groups(name_logits, given))
    errors += _typos(names, given, log_probabilities)
    return list({error.given: error for error in errors}.values())


def centred(name_logits: Floats, given: Indices) -> Floats:
    """Remove the model's liking for each name, measured with every class weighing the same."""
    return np.asarray(name_logits - np.average(name_logits, 0, 1 / np.bincount(given)[given]))


def _misnamed_groups(name_logits: Floats, given: Indices) -> Iterator[ClassError]:
    """Yield the groups that look like an unused class, and the classes that have swapped names.

    A group that looks like any other class is left to the model. If it did belong there, it would
    also look like that class's labels, and the model would dispute it.
    """
    logits, sizes = centred(name_logits, given), np.bincount(given, minlength=name_logits.shape[1])
    rows_of = {int(label): np.flatnonzero(given == label) for label in np.flatnonzero(sizes)}
    best_logits = [logits[rows].mean(0).max() for rows in rows_of.values()]
    min_margin = max(MIN_MARGIN, MIN_MARGIN_SHARE * np.median(best_logits))
    groups = {}
    for label, rows in rows_of.items():
        margins = logits[rows] - logits[rows, label, None]
        if len(rows) >= MIN_GROUP and (group := _best_group(margins, min_margin)):
            groups[label] = group
    for label, (other, members) in groups.items():
        rows, (back, others) = rows_of[label], groups.get(other, (other, members))
        is_swapped = back == label and min(members.mean(), others.mean()) > 0.5
        is_unused = sizes[other] < UNUSED_SHARE * members.sum() and logits[:, other].any()
        if is_swapped or is_unused:
            name_works = (logits[rows, label] >= min_margin).sum() >= max(MIN_GROUP, len(rows) / 4)
            limit = GROUP_PROBABILITY if is_swapped or name_works else UNCONFIRMED_PROBABILITY
            yield ClassError(label, other, rows, limit * members)


def _best_group(margins: Floats, min_margin: float) -> tuple[int, Floats] | None:
    """Explain one class's labels as a mixture of that class and one other, if that is clear.

    Args:
        margins: [labels, classes]: the log-likelihood ratio of each class against the given one.
        min_margin: The least mean margin of the other class's members.

    Returns:
        The other class, and the probability that each label is one of its members.
    """
    other = int(np.logaddexp(0, margins - 1).sum(0).argmax())
    margin = margins[:, other]
    fit = minimize_scalar(
        lambda share: -np.logaddexp(np.log1p(-share), np.log(share) + margin).sum(),
        bounds=(1e-3, 1 - 1e-3),
    )
    members = expit(margin + logit(fit.x))
    is_clear = members.sum() >= MIN_GROUP and np.average(margin, weights=members) >= min_margin
    return (other, members) if is_clear and -fit.fun >= MIN_LOG_LIKELIHOOD else None


def _typos(names: list[str], given: Indices, log_probabilities: Floats) -> Iterator[ClassError]:
    """Yield the rare classes that differ by one letter from a common one which looks the same."""
    sizes, words = np.bincount(given, minlength=len(names)), list(map(plain_words, names))
    by_initial: dict[str, list[int]] = {}
    for label in np.flatnonzero(sizes).tolist():
        by_initial.setdefault(words[label][:1], []).append(label)
    pairs = (pair for labels in by_initial.values() for pair in permutations(labels, 2))
    for rare, common in pairs:
        if sizes[rare] > MAX_TYPO_SHARE * sizes[common] or not is_typo(words[rare], words[common]):
            continue
        rows = np.flatnonzero(given == rare)
        if (log_probabilities[rows].argmax(1) == common).mean() >= MIN_CONFUSED_SHARE:
            yield ClassError(rare, common, rows, np.full(len(rows), GROUP_PROBABILITY), True)


def is_typo(first: str, second: str) -> bool:
    """Return whether two plain names are the same but for one slip within a long word.

    A slip adds, drops or changes a letter, or swaps two. One at the start of a word does not count,
    as in `typical` and `atypical`, and neither does one among digits.
    """
    if not first or len(first.split()) != len(second.split()):
        return False
    differing = [
        pair for pair in zip(first.split(), second.split(), strict=True) if len({*pair}) > 1
    ]
    if len(differing) != 1:
        return not differing
    short, long = sorted(differing[0], key=len)
    if len(long) < MIN_TYPO_LETTERS or not (short + long).isalpha() or short[0] != long[0]:
        return False
    at = next(
        (i for i, pair in enumerate(zip(short, long, strict=False)) if len({*pair}) > 1), len(short)
    )
    short, long = short[at:], long[at:]
    if len(short) < len(long):
        return short == long[1:]
    return short[1:] == long[1:] or (short[:2] == long[1::-1] and short[2:] == long[2:])

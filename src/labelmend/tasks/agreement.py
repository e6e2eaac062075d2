"""Measure how far a pretrained model, which knows the classes by name, agrees with the labels."""

from collections.abc import Callable, Collection

import numpy as np
from scipy.special import log_softmax

from labelmend.core.dataset import Sample, rarest_first
from labelmend.tasks.label_noise import Floats, Indices

PRIOR_LABELS = 4
"""A class is expected to agree as the others do, as firmly as if seen in this many labels."""
FULL_WEIGHT_QUANTILE = 0.5
MIN_LABELS_TO_REJECT = 12
"""Fewer labels than this could not show that a model is of no use."""
MIN_AUC = 0.7
"""A model is worth asking if its scores tell the given classes apart this well, on average."""


def trial_samples(
    samples: list[Sample], classes_of: Callable[[Sample], Collection[int]], count: int
) -> list[Sample]:
    """Return a few labelled images of every class, on which a model has to prove itself.

    Held-out images have no say. The choice depends on the pixels, so few label edits change it.
    """
    labelled = [sample for sample in samples if sample.class_ids and not sample.held_out]
    return rarest_first(sorted(labelled, key=lambda sample: sample.digest), classes_of)[:count]


def class_aucs(logits: Floats, given: Indices) -> Floats:
    """Return the AUC with which each class's score tells its labels from the others.

    Args:
        logits: [labels, classes], each class centred on its mean.
        given: The class of each label.

    Returns:
        [classes]. With few labels or none, a class's AUC is drawn towards that of all classes.
    """
    sizes = np.bincount(given, minlength=logits.shape[1])
    ranks = 1 + log_softmax(logits, 1).argsort(0).argsort(0)[np.arange(len(given)), given]
    wins = np.bincount(given, ranks, len(sizes)) - sizes * (sizes + 1) / 2
    pairs = sizes * (len(given) - sizes)
    aucs, evidence = wins / pairs.clip(1), sizes * (pairs > 0)
    overall = aucs[pairs > 0].mean() if pairs.any() else 1.0
    return np.asarray((evidence * aucs + PRIOR_LABELS * overall) / (evidence + PRIOR_LABELS))


def is_worth_asking(logits: Floats, given: Indices) -> bool:
    """Return whether logits of [labels, classes] tell the given classes apart well enough."""
    return bool(class_aucs(logits - logits.mean(0), given)[given].mean() >= MIN_AUC)


def class_weights(logits: Floats, given: Indices) -> Floats:
    """Return a weight from 0 to 1 for each class's score. The arguments are `class_aucs`'s.

    Wrong labels lower the agreement of all classes alike, so each is compared with the others.
    """
    above_chance = (class_aucs(logits, given) - 0.5).clip(0)
    full = max(np.quantile(above_chance, FULL_WEIGHT_QUANTILE), MIN_AUC - 0.5)
    return np.asarray((above_chance / full).clip(max=1))

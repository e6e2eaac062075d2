"""Hold back the noise model's error probabilities where the classifier cannot support them.

`logits` are held-out log-probabilities as [images, classes], and `given` holds the labels.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from labelmend.core.results import DEFAULT_THRESHOLD
from labelmend.tasks.label_noise import Floats, Indices

MIN_LABELS = 3
MIN_STANDARD_ERRORS = 2.3
"""A class can be judged if it has MIN_LABELS, and its AUC is this far above one half."""
CONFUSED_SHARE = 0.8
"""The labels cannot tell this number. It is what planted noise on the BUSI scans shows."""
SMALL_CLASS = 0.5
"""A class is small if it has less than this part of an even share of the labels."""


def judge_classes(
    logits: Floats, given: Indices, sample: Indices | slice = slice(None)
) -> tuple[Floats, NDArray[np.bool_]]:
    """Return each class's AUC against the rest, and whether the class can be judged.

    The rest are taken from the rows of `sample`. A Mann-Whitney test decides on the AUC.
    """
    classes, sampled, sampled_labels = logits.shape[1], logits[sample], given[sample]
    sizes = np.bincount(given, minlength=classes)
    rest_sizes = len(sampled) - np.bincount(sampled_labels, minlength=classes)
    by_label = np.argsort(given.astype(np.min_scalar_type(classes)), kind="stable")  # a radix sort
    all_members = np.split(logits[by_label, given[by_label]], sizes.cumsum()[:-1])
    pairs, wins = np.maximum(sizes * rest_sizes, 1), np.zeros(classes)
    for label, members in enumerate(map(np.sort, all_members)):
        rest = np.sort(sampled[sampled_labels != label, label])
        # A tie counts as half a win.
        wins[label] = (rest.searchsorted(members) + rest.searchsorted(members, "right")).sum() / 2
    aucs, standard_errors = wins / pairs, np.sqrt((sizes + rest_sizes + 1) / (12 * pairs))
    return aucs, (sizes >= MIN_LABELS) & (aucs - 0.5 > MIN_STANDARD_ERRORS * standard_errors)


def cautious_errors(
    errors: Floats,
    label_probabilities: Floats,
    given: Indices,
    can_judge: NDArray[np.bool_],
    calibrated_logits: Floats,
) -> Floats:
    """Return the probability that each label is wrong, which is at most the noise model's.

    Args:
        errors: The noise model's probability that the true class is another that can be judged.
        label_probabilities: Its probability of each given label, whether right or wrong.
        given: The labels.
        can_judge: For each class.
        calibrated_logits: Those of all images, or of a random sample of them.
    """
    # Noise alone could explain away a whole small class. So there, the error probability is at
    # most the share by which this image makes its label less probable than it is overall.
    shares = (np.bincount(given) / len(given))[given]
    evidence = (1 - label_probabilities / shares).clip(0)
    limits = np.where(shares < SMALL_CLASS / len(can_judge), evidence, 1) * can_judge[given]
    errors = np.minimum(errors, limits)
    # This only draws probabilities towards one half, so the same labels are flagged.
    excess = (errors - DEFAULT_THRESHOLD).clip(0)
    return np.asarray(errors - 2 * _false_alarm_share(calibrated_logits) * excess)


def _false_alarm_share(logits: Floats) -> float:
    """Return the share of the plainest errors that are the classifier's own confident mistakes.

    Among few classes, a wrong prediction and a wrong label look the same, so the noise model takes
    part of the classifier's error rate for noise. With more classes its runners-up tell them apart.
    """
    error_rate = 1 - softmax(logits, 1).max(1).mean()
    return float(CONFUSED_SHARE * error_rate * min(1, 2 / (logits.shape[1] - 1)))

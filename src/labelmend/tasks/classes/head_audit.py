"""Decide which classes of one head the model can judge, and how probably each label is wrong."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax, softmax
from sklearn.metrics import roc_auc_score

from labelmend.core.dataset import Dataset, Head
from labelmend.core.results import DEFAULT_THRESHOLD
from labelmend.tasks.class_errors import find_class_errors
from labelmend.tasks.classes.noise import fit_noise_model
from labelmend.tasks.classes.temperature import cautious_scale
from labelmend.tasks.label_noise import TINY, Floats, Indices, without_given

MIN_LABELS = 3
MIN_STANDARD_ERRORS = 2.3
"""A class can be judged if it has MIN_LABELS, and its AUC is this far above one half."""
PLAINLY_WRONG = 0.7
"""Labels above this probability of error count as noise when pseudo-labels are calibrated."""
CONFUSED_SHARE = 0.8
"""The labels cannot tell this number. It is what planted noise on the BUSI scans shows."""
SMALL_CLASS = 0.5
"""A class is small if it has less than this part of an even share of the labels."""


@dataclass(frozen=True)
class HeadAudit:
    """The result for one head, over the images that have a label for it."""

    head: Head
    rows: Indices
    """The positions of those images among the dataset's samples."""
    given: Indices
    predicted: Indices
    posterior: Floats
    """[images, classes]: the probability of each true class, once the label is seen."""
    class_aucs: Floats
    can_judge: NDArray[np.bool_]
    """For each class. A label is changed from or to a class that cannot be judged only as part
    of an error of its whole class."""
    scale: float
    """The factor that calibrates the model's logits for an image with no label."""
    unexplained_share: float
    """As in `NoiseFit`: above 0, the estimate of the noise cannot be relied on."""
    typos: list[int]
    """The classes whose names are typos of others."""

    def alternatives(self) -> Floats:
        """Return the posterior with 0 at each given label. A row sums to the error probability."""
        return without_given(self.posterior, self.given)


def audit_head(
    head: Head, dataset: Dataset, log_probabilities: Floats, name_logits: Floats | None = None
) -> HeadAudit:
    """Hold a head's labels against held-out predictions, and against any second opinion's logits.

    Both are [samples, all classes].
    """
    labels = np.array([head.given(sample) for sample in dataset.samples])
    rows, classes = np.flatnonzero(labels >= 0), len(head.classes)
    logits, given = log_softmax(head.part_of(log_probabilities)[rows], 1), labels[rows]
    class_sizes = np.bincount(given, minlength=classes)
    aucs = np.zeros(classes)
    for label in np.flatnonzero((class_sizes > 0) & (class_sizes < len(given))):
        aucs[label] = roc_auc_score(given == label, logits[:, label])
    can_judge = (class_sizes >= MIN_LABELS) & _is_above_chance(aucs, class_sizes)
    fit = fit_noise_model(logits, given)

    # Noise alone could explain away a whole small class. So there, the error probability is at
    # most the share by which this image makes its label less probable than it is overall.
    shares = (class_sizes / len(given))[given]
    evidence = (1 - fit.label_probabilities / shares).clip(0)
    limits = np.where(shares < SMALL_CLASS / classes, evidence, 1) * can_judge[given]
    posterior = without_given(fit.posterior * can_judge, given)
    posterior *= np.minimum(1, limits / (posterior.sum(1) + TINY))[:, None]
    # This only draws probabilities towards one half, so the same labels are flagged.
    totals = posterior.sum(1, keepdims=True)
    excess = (totals - DEFAULT_THRESHOLD).clip(0)
    posterior *= 1 - 2 * _false_alarm_share(fit.scale * logits) * excess / (totals + TINY)
    by_name = None if name_logits is None else np.asarray(head.part_of(name_logits)[rows], float)
    errors = [] if head.tag else find_class_errors(head.classes, given, logits, by_name)
    for error in errors:
        error.apply_to(posterior)
    scale = cautious_scale(logits, given, (posterior.sum(1) > PLAINLY_WRONG).mean())
    posterior[np.arange(len(rows)), given] = 1 - posterior.sum(1)
    return HeadAudit(
        head,
        rows,
        given,
        logits.argmax(1),
        posterior,
        aucs,
        can_judge,
        scale,
        fit.unexplained_share,
        typos=[error.given for error in errors if error.is_typo],
    )


def _false_alarm_share(logits: Floats) -> float:
    """Return the share of the plainest errors that are the classifier's own confident mistakes.

    Among few classes, a wrong prediction and a wrong label look the same, so the noise model takes
    part of the classifier's error rate for noise. With more classes its runners-up tell them apart.
    """
    error_rate = 1 - softmax(logits, 1).max(1).mean()
    return float(CONFUSED_SHARE * error_rate * min(1, 2 / (logits.shape[1] - 1)))


def _is_above_chance(aucs: Floats, class_sizes: Indices) -> NDArray[np.bool_]:
    """Return whether each class's AUC against the rest passes a Mann-Whitney test."""
    total = class_sizes.sum()
    pairs = np.maximum(class_sizes * (total - class_sizes), 1)
    return np.asarray(aucs - 0.5 > MIN_STANDARD_ERRORS * np.sqrt((total + 1) / (12 * pairs)))

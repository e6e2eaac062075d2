"""Decide which classes of one head the model can judge, and how probably each label is wrong."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from labelmend.core.dataset import Dataset, Head
from labelmend.tasks.class_errors import find_class_errors
from labelmend.tasks.classes.caution import cautious_errors, judge_classes
from labelmend.tasks.classes.noise import fit_noise_model
from labelmend.tasks.classes.temperature import cautious_scale
from labelmend.tasks.label_noise import TINY, Floats, Indices, without_given

PLAINLY_WRONG = 0.7
"""Labels above this probability of error count as noise when pseudo-labels are calibrated."""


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
    rows = np.flatnonzero(labels >= 0)
    logits, given = log_softmax(head.part_of(log_probabilities)[rows], 1), labels[rows]
    aucs, can_judge = judge_classes(logits, given)
    fit = fit_noise_model(logits, given)
    posterior = without_given(fit.posterior * can_judge, given)
    totals, calibrated = posterior.sum(1), fit.scale * logits
    cautious = cautious_errors(totals, fit.label_probabilities, given, can_judge, calibrated)
    posterior *= (cautious / (totals + TINY))[:, None]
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

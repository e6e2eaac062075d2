"""Find the wrong labels in arrays, with the noise model of an audit and without torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax

from labelmend.core.errors import InputError
from labelmend.core.progress import logger
from labelmend.core.results import DEFAULT_THRESHOLD
from labelmend.tasks.classes.arrays import Probabilities, as_labels, as_matrix, encode
from labelmend.tasks.classes.caution import cautious_errors, judge_classes
from labelmend.tasks.classes.leave_one_out import held_out_probabilities
from labelmend.tasks.classes.many_classes import ManyClassNoise, random_sample
from labelmend.tasks.classes.noise import (
    CLEAR_SHARE,
    MIN_LOG_PROBABILITY,
    choose_noise_model,
    hardness_of,
    unexplained_share_of,
)
from labelmend.tasks.classes.noise_likelihood import FEW_CLASSES, MAX_PATTERN_CLASSES
from labelmend.tasks.label_noise import Floats, Indices, without_given

FITTED_ROWS = 10_000
"""A matrix of mistakes is fitted to at most this many rows, and applied to as many at a time."""
COMPARED_ROWS = 2000
"""A class's rows are compared with a sample of this many, to see whether it can be judged."""


@dataclass(frozen=True, eq=False)
class LabelErrors:
    """What `find_label_errors` concludes. Each array has one value for each label."""

    scores: Floats
    """The estimated probability that the label is wrong. It is 0 for a row without a label."""
    flagged: NDArray[np.bool_]
    """Whether the label is more likely wrong than right."""
    proposed: NDArray[Any]
    """For a flagged label, the most probable other class. For any other, the label as given."""
    judged: NDArray[np.bool_]
    """Whether there is a label, and the model knows its class well enough to dispute it."""
    warning: str = ""
    """Why the scores cannot be relied on. It is empty if they can."""

    @property
    def ranking(self) -> Indices:
        """The positions of all labels, the most suspect first."""
        return np.argsort(-self.scores, kind="stable")


@dataclass(frozen=True)
class _Scores:
    """The result for the rows that have a label, with classes as columns."""

    errors: Floats
    alternatives: Indices
    """The most probable class other than the label. It means nothing for an unsuspected label."""
    can_judge: NDArray[np.bool_]
    unexplained_share: float


def find_label_errors(
    labels: ArrayLike,
    probabilities: ArrayLike | None,
    embeddings: ArrayLike | None,
    classes: ArrayLike | None,
) -> LabelErrors:
    """Do what `labelmend.find_label_errors` documents."""
    all_labels, has_label = as_labels(labels)
    rows = slice(None) if has_label.all() else has_label  # A slice makes no copy.
    if probabilities is not None and embeddings is None:
        matrix = as_matrix(probabilities, "probabilities", len(all_labels))
        given, names = encode(all_labels[rows], classes, matrix.shape[1])
        name = "probabilities" if has_label.all() else "the labelled rows' probabilities"
        result = _score(Probabilities.checked(matrix[rows], name), given)
    elif embeddings is not None and probabilities is None:
        matrix = as_matrix(embeddings, "embeddings", len(all_labels))
        given, names = encode(all_labels[rows], classes, None)
        held_out = held_out_probabilities(matrix, has_label, given, len(names))
        result = _score(Probabilities.checked(held_out), given)
    else:
        raise InputError("give either probabilities= or embeddings=")

    scores, judged = np.zeros(len(all_labels)), has_label.copy()
    scores[rows], judged[rows] = result.errors, result.can_judge[given]
    flagged = scores > DEFAULT_THRESHOLD
    is_alike = all_labels.dtype.kind == names.dtype.kind  # A longer name must not be cut short.
    proposed = all_labels.astype(
        np.result_type(all_labels, names) if is_alike else all_labels.dtype
    )
    proposed[flagged] = names[result.alternatives[flagged[rows]]]
    if warning := _warning(result, given):
        logger.warning(warning)
    return LabelErrors(scores, flagged, proposed, judged, warning)


def _score(probabilities: Probabilities, given: Indices) -> _Scores:
    values, rows = probabilities.values, np.arange(len(given))
    sample = random_sample(rows, COMPARED_ROWS)
    _, can_judge = judge_classes(values, given, sample)
    predicted = values.argmax(1)
    hardness = hardness_of(values[rows, predicted] / probabilities.sums)
    noise = ManyClassNoise(probabilities, given, predicted, hardness)
    classes = values.shape[1]
    if classes > MAX_PATTERN_CLASSES or (classes > FEW_CLASSES and not noise.has_pattern()):
        label_probabilities, errors, scale = noise.fit()
        alternatives = predicted.copy()
        doubted = np.flatnonzero((predicted == given) & (errors > DEFAULT_THRESHOLD))
        alternatives[doubted] = without_given(values[doubted], given[doubted]).argmax(1)
        errors *= can_judge[alternatives]
    else:
        label_probabilities, errors, alternatives, scale = _with_matrix(noise, can_judge)

    is_clear = hardness < CLEAR_SHARE
    as_right = 1 - errors[is_clear & (predicted != given) & can_judge[predicted]]
    unexplained = unexplained_share_of(as_right.sum(), len(as_right), int(is_clear.sum()))
    calibrated = scale * probabilities.logits(sample, np.float32)
    errors = cautious_errors(errors, label_probabilities, given, can_judge, calibrated)
    return _Scores(errors, alternatives, can_judge, unexplained)


def _with_matrix(
    labelled: ManyClassNoise, can_judge: NDArray[np.bool_]
) -> tuple[Floats, Floats, Indices, float]:
    """Return the labels' probabilities, their errors, the alternatives and the scale."""
    given, hardness = labelled.given, labelled.hardness

    def logits_of(rows: Indices | slice) -> Floats:
        logits = log_softmax(labelled.probabilities.logits(rows), 1)
        return np.asarray(logits.clip(MIN_LOG_PROBABILITY))

    sample = random_sample(np.arange(len(given)), FITTED_ROWS)
    model, _ = choose_noise_model(logits_of(sample), given[sample])
    blocks = []
    for rows in (slice(first, first + FITTED_ROWS) for first in range(0, len(given), FITTED_ROWS)):
        joint = model.joint(logits_of(rows), given[rows], hardness[rows])
        others, totals = without_given(joint * can_judge, given[rows]), joint.sum(1)
        blocks.append((totals, others.sum(1) / totals, others.argmax(1)))
    label_probabilities, errors, alternatives = map(np.concatenate, zip(*blocks, strict=True))
    return label_probabilities, errors, alternatives, model.scale


def _warning(result: _Scores, given: Indices) -> str:
    if (unjudged := 1 - result.can_judge[given].mean()) > 0.5:
        return (
            f"{unjudged:.0%} of the labels cannot be judged, because the model does not tell their"
            " classes from the others. Check that rows and columns are in the right order."
        )
    if share := result.unexplained_share:
        return (
            f"Even where it is most confident, the model disagrees with {share:.0%} of the labels,"
            " and it cannot tell whether those labels or its predictions are wrong."
        )
    return ""

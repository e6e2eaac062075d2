"""Estimate the noise in one head's labels from held-out predictions.

A classifier that trained on wrong labels has learned to expect them. So the labels' likelihood
can hardly tell noise from an unsure classifier, and with many classes or few examples its maximum
may lie at no noise at all. The clearest images reveal such a fit, since a disagreement there is
nearly always a wrong label. The noise is then measured on them, and extended to the other images.
Each class's own clearest images likewise reveal a habit of giving it one particular wrong label.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import bdtrc, log_softmax

from labelmend.core.errors import LabelmendError
from labelmend.tasks.classes.noise_likelihood import (
    DEPENDENCE_PENALTY,
    NoiseModel,
    maximise_likelihood,
)
from labelmend.tasks.label_noise import TINY, Floats, Indices, row_sums, without_given

MAX_DEPENDENCE = 0.5
"""Near 1, wrong labels would look exactly like the classifier's own uncertainty."""
MIN_LOG_PROBABILITY = -40

CLEAR_SHARE = 0.125
"""The clear images are this share of all: those with the most confident predictions."""
REFIT_LABELS, REFIT_SHARE = 4, 0.15
"""A label is disputed if its image is clear and is predicted as another class.

The noise is fitted again if the first fit takes more than this many of the disputed labels, and
more than this share of them, to be right.
"""
DEPENDENCE_SHARE = 0.25
"""The dependence is measured on this share of the images, again the most confident ones."""
MAX_GROWTH = 2.5
"""At MAX_DEPENDENCE, the log-odds of a mistake rise by this from the clearest image to the hardest.

The labels cannot tell this number. It is what the crowd workers of CIFAR-10N and CIFAR-100N show.
"""
INCONCLUSIVE_SHARE = 0.5
TOLERATED_SHARE, SIGNIFICANCE = 0.05, 0.01
"""The result is inconclusive if it still takes INCONCLUSIVE_SHARE of the disputed labels to be
right, and significantly more than TOLERATED_SHARE of the clear images are disputed."""

CLASS_CLEAR_SHARE = 0.25
"""A class's clear images are the most confident of those predicted as it, up to this share."""
HABIT_SHARE, DISTINCT_SHARE = 0.1, 0.8
"""A habit is a wrong label on significantly more than HABIT_SHARE of a class's clear images.

That label must also be on DISTINCT_SHARE of its own class's clear images. Otherwise the two classes
may just look alike to the classifier.
"""


@dataclass(frozen=True)
class NoiseFit:
    posterior: Floats
    """[images, classes]: the probability of each true class once the label is seen."""
    label_probabilities: Floats
    """The probability of each given label, whether it is right or wrong."""
    scale: float
    """The factor that calibrates the classifier's logits."""
    unexplained_share: float = 0
    """Above 0, the fit is inconclusive: the classifier disagrees with this share of the labels
    even on the clear images, and the noise does not account for that."""


def fit_noise_model(logits: Floats, given: Indices) -> NoiseFit:
    """Fit the noise in the given labels, and return what it implies for each image.

    Args:
        logits: [images, classes], each row from a classifier that did not train on that image.
        given: The label of each image.

    Raises:
        LabelmendError: If the logits are not numbers.
    """
    logits = log_softmax(logits, 1).clip(MIN_LOG_PROBABILITY)
    if not np.isfinite(logits).all():
        raise LabelmendError("a held-out prediction is not finite (NaN or infinity)")
    model, unexplained_share = choose_noise_model(logits, given)
    joint = model.joint(logits, given, hardness_of(logits.max(1)))
    posterior = joint / joint.sum(1, keepdims=True)
    if model.difficulty_of:
        # The images that people get wrong are hard for the classifier too, so the choice among the
        # other classes is less certain than the model states. The error probability is kept.
        alternatives = without_given(posterior, given)
        softened = alternatives ** (1 / (1 + model.noise.dependence))
        softened *= alternatives.sum(1, keepdims=True) / softened.sum(1, keepdims=True)
        posterior = posterior - alternatives + softened
    return NoiseFit(posterior, joint.sum(1), model.scale, unexplained_share)


def choose_noise_model(logits: Floats, given: Indices) -> tuple[NoiseModel, float]:
    """Return the model that explains the labels best, and the `unexplained_share` of `NoiseFit`.

    `logits` are held-out log-probabilities of at least MIN_LOG_PROBABILITY.
    """
    hardness = hardness_of(logits.max(1))
    is_clear = hardness < CLEAR_SHARE
    is_disputed = is_clear & (logits.argmax(1) != given)
    disputed, clear = int(is_disputed.sum()), int(is_clear.sum())

    def taken_as_right(model: NoiseModel) -> Floats:
        """Return each label's probability of being right."""
        joint = model.joint(logits, given, hardness)
        return np.asarray(joint[np.arange(len(given)), given] / joint.sum(1))

    def unexplained(model: NoiseModel) -> float:
        """Return the expected number of disputed labels that the model takes to be right."""
        return float(taken_as_right(model)[is_disputed].sum())

    model = maximise_likelihood(logits, given)
    if (habits := _unexplained_habits(logits, given, taken_as_right(model))).any():
        model = maximise_likelihood(logits, given, habits=habits)
    if unexplained(model) <= max(REFIT_LABELS, REFIT_SHARE * disputed):
        return model, 0
    is_confident = hardness < DEPENDENCE_SHARE
    dependence = measure_dependence(model.scale * logits[is_confident], given[is_confident])
    flat = maximise_likelihood(logits, given, flat_with_dependence=dependence)
    model = min(model, _reaching_clear_images(flat, disputed / clear), key=unexplained)
    return model, unexplained_share_of(unexplained(model), disputed, clear)


def hardness_of(confidences: Floats) -> Floats:
    """Return each image's rank by confidence, from 0 for the clearest to 1."""
    hardness = np.empty(len(confidences))
    hardness[np.argsort(-confidences, kind="stable")] = np.arange(len(confidences)) + 0.5
    return hardness / len(confidences)


def unexplained_share_of(taken_as_right: float, disputed: int, clear: int) -> float:
    """Return the share of clear images that are disputed if a fit is inconclusive, and else 0.

    `taken_as_right` is the expected number of the disputed labels that are right, by that fit.
    """
    is_common = bdtrc(disputed - 1, clear, TOLERATED_SHARE) < SIGNIFICANCE
    return disputed / clear if is_common and taken_as_right > INCONCLUSIVE_SHARE * disputed else 0


def _unexplained_habits(logits: Floats, given: Indices, is_right: Floats) -> NDArray[np.bool_]:
    """Return [true, given]: the mistakes that are common on clear images but not in a fit.

    `is_right` is the probability of that for each label, by that fit.
    """
    classes, predicted = logits.shape[1], logits.argmax(1)
    counts, taken_as_right = np.zeros((2, classes, classes))
    for label in np.unique(predicted):
        rows = np.flatnonzero(predicted == label)
        clear_count = int(np.ceil(CLASS_CLEAR_SHARE * len(rows)))
        rows = rows[np.argsort(-logits[rows, label], kind="stable")[:clear_count]]
        counts[label] = np.bincount(given[rows], minlength=classes)
        taken_as_right[label] = np.bincount(given[rows], is_right[rows], classes)
    sizes = counts.sum(1)
    is_common = bdtrc(counts - 1, sizes[:, None].astype(int), HABIT_SHARE) < SIGNIFICANCE / classes
    is_distinct = counts.diagonal() > DISTINCT_SHARE * sizes
    is_denied = taken_as_right > INCONCLUSIVE_SHARE * counts
    return np.asarray(is_common & is_distinct & is_denied & ~np.eye(classes, dtype=bool))


def _reaching_clear_images(flat: NoiseModel, disputed_share: float) -> NoiseModel:
    """Return noise that reaches the clear images, and that grows with each image's hardness.

    Args:
        flat: A fit in which mistakes are equally common on all images.
        disputed_share: The share of the clear images on which label and classifier disagree.
    """
    # Two figures bound the rate on clear images. The flat rate is near 0 for a weak classifier on
    # right labels, whose agreement keeps rising with its confidence instead of levelling off.
    flat_odds = float(flat.noise.odds.sum(1).mean())
    clear_odds = min(flat_odds, disputed_share / max(1 - disputed_share, TINY))
    factor, growth = clear_odds / flat_odds, growth_at(flat.noise.dependence)
    return replace(flat, difficulty_of=lambda hardness: factor * np.exp(growth * hardness))


def growth_at(dependence: float) -> float:
    """Return how far the log-odds of a mistake rise from the clearest image to the hardest."""
    return MAX_GROWTH * dependence / MAX_DEPENDENCE


def measure_dependence(logits: Floats, given: Indices, limit: float = MAX_DEPENDENCE) -> float:
    """Return how much the labels that differ from the prediction favour its runners-up."""
    predicted = logits.argmax(1)
    disputed = predicted != given
    logits, given = logits[disputed], given[disputed]
    is_other = np.arange(logits.shape[1]) != predicted[disputed, None]
    given_logits = logits[np.arange(len(given)), given].sum(dtype=float)

    def loss(dependence: float) -> float:
        totals = row_sums(np.exp(float(dependence) * logits) * is_other)
        log_likelihood = dependence * given_logits - np.log(totals).sum(dtype=float)
        return float(DEPENDENCE_PENALTY * dependence**2 / 2 - log_likelihood)

    return float(minimize_scalar(loss, bounds=(0, limit), options={"xatol": 0.002}).x)

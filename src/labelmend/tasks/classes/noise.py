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
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit, log_softmax, softmax
from scipy.stats import binom, rankdata

from labelmend.core.errors import LabelmendError
from labelmend.tasks.label_noise import TINY, Floats, Indices, InstanceNoise, without_given

PRIOR_RATE = 0.05
PRIOR_LABELS = 4
"""The prior rate is worth few labels. The evidence is faint, so a firm prior would decide."""
PRIOR_SCALE = 1.3
"""Penalised regressions are underconfident, so their logits are expected to need this factor."""
SCALE_PENALTY, DEPENDENCE_PENALTY, BIAS_PENALTY, PATTERN_PENALTY = 6.0, 20.0, 4.0, 5.0
"""The precisions of Gaussian priors. The pattern is a term in the log-odds of each mistake."""
FEW_CLASSES = 25
"""Past this many classes, the flat fit raises the pattern's penalty in step with their number.

Otherwise the pattern learns single labels by heart, and the error probabilities come out too high.
"""
MAX_PATTERN_CLASSES = 200
"""With more classes than this, no pattern is fitted."""
MAX_DEPENDENCE = 0.5
"""Near 1, wrong labels would look exactly like the classifier's own uncertainty."""
MAX_FITTED_DEPENDENCE = 0.3
"""The likelihood alone may set it only this high. Beyond, it blames the classifier's errors on
the labels, and the error probabilities come out too high."""
MIN_LOG_PROBABILITY = -40
FIRST_RATE_LOGIT = -2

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
HABIT_PENALTY = 0.05
"""The pattern's prior expects no mistake to be far more common than others. A habit is exempt."""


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
    hardness = (rankdata(-logits.max(1), "ordinal") - 0.5) / len(given)
    is_clear = hardness < CLEAR_SHARE
    is_disputed = is_clear & (logits.argmax(1) != given)

    disputed, clear = is_disputed.sum(), is_clear.sum()

    def unexplained(fit: NoiseFit) -> float:
        """Return the expected number of disputed labels that the fit takes to be right."""
        return float(fit.posterior[is_disputed, given[is_disputed]].sum())

    fit = _maximise_likelihood(logits, given).applied_to(given)
    if (habits := _unexplained_habits(logits, given, fit)).any():
        fit = _maximise_likelihood(logits, given, habits=habits).applied_to(given)
    if unexplained(fit) <= max(REFIT_LABELS, REFIT_SHARE * disputed):
        return fit
    refit = _fit_to_clear_images(logits, given, fit.scale, hardness, disputed / clear)
    fit = min(fit, refit, key=unexplained)
    is_common = binom.sf(disputed - 1, clear, TOLERATED_SHARE) < SIGNIFICANCE
    if is_common and unexplained(fit) > INCONCLUSIVE_SHARE * disputed:
        return replace(fit, unexplained_share=float(disputed / clear))
    return fit


@dataclass(frozen=True)
class _Model:
    """The noise, and the classifier's probabilities after calibration by `scale`."""

    noise: InstanceNoise
    probabilities: Floats
    scale: float

    def applied_to(self, given: Indices) -> NoiseFit:
        joint = self.noise.joint(self.probabilities, given)
        return NoiseFit(joint / joint.sum(1, keepdims=True), joint.sum(1), self.scale)


def _unexplained_habits(logits: Floats, given: Indices, fit: NoiseFit) -> NDArray[np.bool_]:
    """Return [true, given]: the mistakes that are common on clear images but not in the fit."""
    classes, predicted = logits.shape[1], logits.argmax(1)
    counts, taken_as_right = np.zeros((2, classes, classes))
    for label in np.unique(predicted):
        rows = np.flatnonzero(predicted == label)
        clear_count = int(np.ceil(CLASS_CLEAR_SHARE * len(rows)))
        rows = rows[np.argsort(-logits[rows, label], kind="stable")[:clear_count]]
        counts[label] = np.bincount(given[rows], minlength=classes)
        taken_as_right[label] = np.bincount(given[rows], fit.posterior[rows, given[rows]], classes)
    sizes = counts.sum(1)
    is_common = binom.sf(counts - 1, sizes[:, None], HABIT_SHARE) < SIGNIFICANCE / classes
    is_distinct = counts.diagonal() > DISTINCT_SHARE * sizes
    is_denied = taken_as_right > INCONCLUSIVE_SHARE * counts
    return np.asarray(is_common & is_distinct & is_denied & ~np.eye(classes, dtype=bool))


def _fit_to_clear_images(
    logits: Floats, given: Indices, scale: float, hardness: Floats, disputed_share: float
) -> NoiseFit:
    """Fit noise that reaches the clear images, and that grows with each image's hardness.

    Args:
        logits: Log-probabilities, as [images, classes].
        given: The label of each image.
        scale: A first calibration of the logits.
        hardness: Each image's rank by confidence, from 0 for the clearest to 1.
        disputed_share: The share of the clear images on which label and classifier disagree.
    """
    is_confident = hardness < DEPENDENCE_SHARE
    dependence = _measure_dependence(scale * logits[is_confident], given[is_confident])
    model = _maximise_likelihood(logits, given, flat_with_dependence=dependence)

    # Two figures bound the rate on clear images. The flat rate is near 0 for a weak classifier on
    # right labels, whose agreement keeps rising with its confidence instead of levelling off.
    flat_odds = model.noise.odds.sum(1).mean()
    clear_odds = min(flat_odds, disputed_share / max(1 - disputed_share, TINY))
    growth = MAX_GROWTH * dependence / MAX_DEPENDENCE
    difficulty = clear_odds / flat_odds * np.exp(growth * hardness)
    fit = replace(model, noise=replace(model.noise, difficulty=difficulty)).applied_to(given)

    # The images that people get wrong are hard for the classifier too, so the choice among the
    # other classes is less certain than the model states. The error probability is kept.
    alternatives = without_given(fit.posterior, given)
    softened = alternatives ** (1 / (1 + dependence))
    softened *= alternatives.sum(1, keepdims=True) / softened.sum(1, keepdims=True)
    return replace(fit, posterior=fit.posterior - alternatives + softened)


def _measure_dependence(logits: Floats, given: Indices) -> float:
    """Return how much the labels that differ from the prediction favour its runners-up."""
    predicted = logits.argmax(1)
    disputed = predicted != given
    logits, given = logits[disputed], given[disputed]
    is_other = np.arange(logits.shape[1]) != predicted[disputed, None]

    def loss(dependence: float) -> float:
        choices = log_softmax(np.where(is_other, dependence * logits, -np.inf), 1)
        log_likelihood = choices[np.arange(len(given)), given].sum()
        return float(DEPENDENCE_PENALTY * dependence**2 / 2 - log_likelihood)

    return float(minimize_scalar(loss, bounds=(0, MAX_DEPENDENCE)).x)


def _maximise_likelihood(
    logits: Floats,
    given: Indices,
    flat_with_dependence: float | None = None,
    habits: NDArray[np.bool_] | None = None,
) -> _Model:
    """Fit the noise, and a scale and a bias for the logits, to the given labels.

    With `flat_with_dependence`, the dependence is fixed to that value, and mistakes are equally
    common on all images. `habits` marks the mistakes [true, given] that may be far above the rest.
    """
    classes = logits.shape[1]
    pattern_size = classes**2 if classes <= MAX_PATTERN_CLASSES else 0
    # The parameters are the rate's logit, the scale, the dependence, the bias and the pattern.
    sizes = [1, 1, 1, classes, pattern_size]
    dependences, difficulty, pattern_penalty = (0.0, MAX_FITTED_DEPENDENCE), None, PATTERN_PENALTY
    if flat_with_dependence is not None:
        dependences, difficulty = (flat_with_dependence,) * 2, np.ones(len(given))
        pattern_penalty *= max(1, classes / FEW_CLASSES)
    penalties = [0, SCALE_PENALTY, DEPENDENCE_PENALTY, BIAS_PENALTY, pattern_penalty]
    penalties_by_parameter = np.repeat(penalties, sizes)
    centres = np.repeat([0, PRIOR_SCALE, 0, 0, 0], sizes)
    # The first three bear on every label, so the optimiser must move them in smaller units.
    units = np.repeat([0.3, 0.1, 0.03, 1, 1], sizes)
    bounds = np.repeat([(-9, 9), (0.02, 5), dependences, (-9, 9), (-9, 9)], sizes, 0)
    start = np.repeat([FIRST_RATE_LOGIT, PRIOR_SCALE, dependences[0], 0, 0], sizes)
    if habits is not None and pattern_size:
        # A habit starts at even odds, since the likelihood has another maximum at no noise.
        exempt = len(start) - pattern_size + np.flatnonzero(habits)
        start[exempt] = np.log(classes - 1) - FIRST_RATE_LOGIT
        penalties_by_parameter[exempt], bounds[exempt, 1] = HABIT_PENALTY, np.inf

    def model_of(parameters: Floats) -> _Model:
        (rate_logit, scale, dependence), bias, pattern = np.split(parameters, [3, 3 + classes])
        odds = InstanceNoise.uniform(expit(rate_logit), classes).odds
        if pattern_size:
            odds = odds * np.exp(pattern.reshape(classes, classes))
        noise = InstanceNoise(odds, dependence, difficulty)
        return _Model(noise, softmax(scale * logits + bias, 1), float(scale))

    def loss_and_gradient(in_units: Floats) -> tuple[float, Floats]:
        parameters = in_units * units
        model, rate_logit, offsets = model_of(parameters), parameters[0], parameters - centres
        likelihood = model.noise.log_likelihood(model.probabilities, given)
        log_prior = PRIOR_LABELS * (PRIOR_RATE * rate_logit - np.logaddexp(0, rate_logit))
        log_prior -= penalties_by_parameter @ offsets**2 / 2
        by_rate = likelihood.by_log_odds.sum() + PRIOR_LABELS * (PRIOR_RATE - expit(rate_logit))
        gradient = np.concatenate(
            [
                [by_rate, (likelihood.by_logits * logits).sum(), likelihood.by_dependence],
                likelihood.by_logits.sum(0),
                likelihood.by_log_odds.ravel()[:pattern_size],
            ]
        )
        gradient -= penalties_by_parameter * offsets
        return -(likelihood.value + log_prior), -gradient * units

    best = minimize(
        loss_and_gradient,
        start / units,
        jac=True,
        bounds=bounds / units[:, None],
        options={"ftol": 1e-6, "maxiter": 100},
    )
    return model_of(best.x * units)

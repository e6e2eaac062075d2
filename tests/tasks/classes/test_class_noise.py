"""The noise model, on made-up predictions whose true classes are known."""

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.special import expit, softmax

from labelmend.core.errors import LabelmendError
from labelmend.tasks.classes import noise, noise_likelihood
from labelmend.tasks.label_noise import InstanceNoise, LabelNoise, without_given


def draw(probabilities, rng):
    return (probabilities.cumsum(1) < rng.random((len(probabilities), 1))).sum(1)


def crowd_labels(rng, images=2000, classes=50):
    """Return true classes, labels, and the logits of a model that has learned the labels' noise.

    As with people, mistakes favour similar classes and are more common on hard images.
    """
    hardness = rng.random((images, 1))
    likeness = rng.normal(size=(images, classes))
    likeness[np.arange(images), rng.integers(classes, size=images)] += 7 - 4 * hardness[:, 0]
    true_probabilities = softmax(2 * likeness, 1)
    true = draw(true_probabilities, rng)
    rate, resemblance = expit(-1.6 + 2.5 * hardness), np.exp(likeness)
    per_mistake = true_probabilities / (resemblance.sum(1, keepdims=True) - resemblance)
    mistakes = resemblance * (per_mistake.sum(1, keepdims=True) - per_mistake)
    resemblance[np.arange(images), true] = 0
    slips = draw(resemblance / resemblance.sum(1, keepdims=True), rng)
    given = np.where(rng.random(images) < rate[:, 0], slips, true)
    expected_labels = (1 - rate / 2) * true_probabilities + rate / 2 * mistakes
    return true, given, np.log(expected_labels)


def test_noise_that_the_model_expects_exactly_is_reported_as_inconclusive():
    """No likelihood can tell this noise from an unsure model, so it must not pass as none."""
    true, given, logits = crowd_labels(np.random.default_rng(0))
    assert (given != true).mean() > 0.3
    assert noise.fit_noise_model(logits, given).unexplained_share > 0.1


def test_an_unsure_model_on_right_labels_finds_next_to_no_noise():
    rng = np.random.default_rng(0)
    logits = 3 * rng.normal(size=(2000, 50))
    true = draw(softmax(logits, 1), rng)
    errors = without_given(noise.fit_noise_model(logits, true).posterior, true).sum(1)
    assert errors.mean() < 0.05 and (errors > 0.5).mean() < 0.01


@pytest.mark.parametrize("flat_with_dependence", [None, 0.3])
def test_the_gradient_matches_finite_differences(monkeypatch, flat_with_dependence):
    rng, errors = np.random.default_rng(0), []

    def checked(loss, start, minimize=noise_likelihood.minimize, **options):
        point = start + rng.uniform(0.1, 1, len(start))
        errors.append(check_grad(lambda x: loss(x)[0], lambda x: loss(x)[1], point))
        return minimize(loss, start, **options)

    monkeypatch.setattr(noise_likelihood, "minimize", checked)
    logits, given = 3 * rng.normal(size=(40, 3)), rng.integers(3, size=40)
    noise_likelihood.maximise_likelihood(logits, given, flat_with_dependence)
    assert errors[0] < 1e-3


@pytest.mark.parametrize("difficulty", [None, np.array([0.5, 1, 4])])
def test_the_probabilities_of_all_labels_sum_to_that_of_the_true_class(difficulty):
    rng = np.random.default_rng(0)
    probabilities, odds = softmax(rng.normal(size=(3, 4)), 1), rng.random((4, 4)) * (1 - np.eye(4))
    model = InstanceNoise(odds, 0.4, difficulty)
    total = sum(model.joint(probabilities, np.full(3, label)) for label in range(4))
    assert np.allclose(total, probabilities)
    given = np.arange(3)
    plain = LabelNoise(odds).joint(probabilities, given)
    assert np.allclose(InstanceNoise(odds).joint(probabilities, given), plain)


def test_predictions_that_are_not_numbers_stop_the_audit():
    with pytest.raises(LabelmendError, match="not finite"):
        noise.fit_noise_model(np.array([[0, np.nan], [1, 0]]), np.array([0, 1]))

import numpy as np
import pytest
from scipy.optimize import check_grad
from scipy.special import log_softmax

from labelmend.tasks.boxes.noisy_ensemble import fit_noisy_ensemble
from labelmend.tasks.calibration import _MixtureLoss, fit_mixture


@pytest.mark.parametrize("counts", [(0, 0), (20, 60), (300, 100)])
def test_the_mixture_recovers_how_many_errors_of_each_kind_there_are(counts):
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0, 0], [4, 0, 0], [0, 4, 0]])
    truth = np.repeat([0, 1, 2], [2000 - sum(counts), *counts])
    observed = rng.normal(centres[truth])
    posterior = fit_mixture(observed, [rng.normal(c, 1, (300, 3)) for c in centres[1:]]).posterior(
        observed
    )
    assert posterior[:, 1:].sum(0) == pytest.approx(counts, rel=0.15, abs=6)
    assert (posterior.argmax(1) == truth).mean() > 0.96


def test_measurements_that_say_nothing_flag_nothing():
    rng = np.random.default_rng(0)
    observed = rng.normal(size=(300, 8))
    assert fit_mixture(observed, [rng.normal(size=(200, 8))]).posterior(observed)[:, 1].max() < 0.5


def test_the_mixtures_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    loss = _MixtureLoss(rng.normal(size=(90, 3)), [30, 30, 15, 15], rows_per_label=2, penalty=1)
    parameters = loss.start() + rng.normal(size=loss.start().shape)
    assert check_grad(lambda x: loss(x)[0], lambda x: loss(x)[1], parameters) < 1e-3


def test_the_ensemble_finds_the_rate_and_the_classifier_that_knows():
    rng = np.random.default_rng(0)
    truth = rng.integers(5, size=3000)
    flipped = rng.random(3000) < 0.1
    given = (truth + flipped * rng.integers(1, 5, 3000)) % 5
    knowing = 4 * rng.normal(4 * np.eye(5)[truth])
    votes = log_softmax(np.stack([knowing, rng.normal(size=(3000, 5))], 1), 2)
    ensemble = fit_noisy_ensemble(votes, given, np.ones(3000))
    assert 1 - ensemble.noise.matrix()[0, 0] == pytest.approx(0.1, abs=0.02)
    assert ensemble.weights[0] > 3 * ensemble.weights[1]
    alternatives = ensemble.alternatives(ensemble.probabilities(votes), given)
    assert ((alternatives.sum(1) > 0.5) == flipped).mean() > 0.98

"""The statistics and the strategies of select, on made-up numbers."""

from itertools import islice

import numpy as np
import pytest
import torch

from labelmend.active import bound, strategies
from labelmend.active.loss_prediction import predicted_losses, ranking_loss
from labelmend.core.dataset import Head
from labelmend.core.settings import Settings
from labelmend.tasks.classes import imbalance


def test_a_large_pool_takes_the_known_number_of_labels():
    """Without an error, 5% takes about -ln(risk) / 0.05 labels."""
    for risk, labels in ((0.1, 46), (0.05, 60)):
        assert bound.more_needed(10**5, 0, 0, 0.05, risk) == pytest.approx(labels, abs=1)


@pytest.mark.parametrize(
    ("size", "labels", "error_rate", "least_share"),
    [
        (3000, 300, lambda scores: 0.3 * (1 - scores) ** 2, 0.4),
        (3000, 300, lambda scores: 0.055, 0),
        (100, 60, lambda scores: 0.05, 0),
    ],
)
def test_one_threshold_holds_as_often_as_it_says(size, labels, error_rate, least_share):
    rng, broken, shares = np.random.default_rng(0), 0, []
    for _ in range(200):
        scores, keys = rng.random((2, size))
        wrong, rate = rng.random(size) < error_rate(scores), np.sort(keys)[labels]
        pool = keys >= rate
        threshold = bound.certified_threshold(scores[pool], scores[wrong & ~pool], rate, 0.05, 0.1)
        delivered = pool & (scores >= threshold)
        broken += wrong[delivered].sum() > 0.05 * delivered.sum()
        shares.append(delivered.sum() / pool.sum())
    assert broken <= 20 and np.mean(shares) >= least_share


def test_accuracy_is_estimated_for_a_model_that_is_too_sure():
    rng = np.random.default_rng(0)
    stated = rng.uniform(0.7, 1, 5000)
    right = rng.random(5000) < stated**3
    estimated = bound.estimated_accuracy(stated, stated[:1000], right[:1000], np.ones(1000))
    assert estimated == pytest.approx(right.mean(), abs=0.03)


def test_herding_visits_every_cluster_that_is_not_covered_and_then_all_else(monkeypatch):
    monkeypatch.setattr(strategies, "PICKS_AT_ONCE", 20)
    rng, cluster = np.random.default_rng(0), np.repeat(range(5), [60, 30, 20, 10, 8])
    points = np.eye(16, dtype="f")[cluster] + rng.normal(0, 0.02, (128, 16)).astype("f")
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    order = strategies.max_herding(
        points, np.ones(128, "f"), np.arange(1, 128), np.array([0]), 4, rng
    )
    first = list(islice(order, 4))
    assert cluster[first].tolist() == [1, 2, 3, 4]
    assert sorted([*first, *order]) == list(range(1, 128))


def test_the_ranking_loss_is_the_papers():
    predicted, true = torch.tensor([0.0, 0.5, 3, 9]), torch.tensor([2.0, 1, 3, torch.nan])
    assert ranking_loss(predicted, true) == pytest.approx((1.5 + 0 + 0) / 3)


def test_losses_are_learned_from_any_layer_for_each_column():
    vectors = np.random.default_rng(0).normal(size=(600, 4, 8)).astype(np.float16)
    true = np.stack([vectors[:, 0, 0], vectors[:, 3, 1]], 1).astype(float)
    known = np.where(np.arange(600)[:, None] < 300, true, np.nan)
    estimated = predicted_losses(vectors, np.full((600, 2), 0.5), known, 0)
    assert all(np.corrcoef(estimated[300:, n], true[300:, n])[0, 1] > 0.8 for n in (0, 1))


def test_the_remedies_for_imbalance():
    labels = np.repeat([0, 1, 2, -1], [8, 4, 1, 3])[:, None]
    head = Head(name="h", column="h", classes=list("abcd"))
    assert imbalance.class_weights(labels, [head]).tolist() == [0.5, 1, 4, 1]
    assert np.bincount(imbalance.undersampled(labels)[:, 0] + 1).tolist() == [7, 4, 4, 1]
    assert imbalance.rows_to_augment(labels, 1) == [12]


def test_more_blocks_are_tuned_as_labels_accumulate():
    settings = Settings(data="d", out="o", tune_blocks="auto")
    assert [settings.with_tune_blocks_for(n).tune_blocks for n in (999, 1000, 5000)] == [0, 2, 4]

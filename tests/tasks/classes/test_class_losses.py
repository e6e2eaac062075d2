"""Each loss term beside a naive version, or a case with a known answer."""

import math

import pytest
import torch

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.methods.loss_mixture import clean_probabilities

LOGITS = torch.randn(5, 2, 3, generator=torch.Generator().manual_seed(0))
P = LOGITS.flip(0).softmax(-1)
WEIGHT = torch.linspace(0, 1, 10).view(5, 2)
CELLS = [(row, head) for row in range(5) for head in range(2)]


def test_cross_entropy_weighs_rows_and_sends_no_gradient_to_the_target():
    logits, target = LOGITS.clone().requires_grad_(), P.clone().requires_grad_()
    naive = sum(-WEIGHT[c] * (P[c] * LOGITS[c].softmax(0).log()).sum() for c in CELLS) / 10
    (loss := losses.cross_entropy(logits, target, WEIGHT)).backward()
    assert loss.item() == pytest.approx(naive.item()) and target.grad is None


def test_targets_and_their_weights():
    p = torch.tensor([[0.6, 0.3, 0.1], [0.01, 0.97, 0.02]])
    assert losses.harden(p).tolist() == [[1, 0, 0], [0, 1, 0]]
    assert losses.sharpen(p)[0].tolist() == pytest.approx([36 / 46, 9 / 46, 1 / 46])
    assert losses.confidence_weight(p).tolist() == pytest.approx([0.6, 1])
    refined = losses.temporal_refinement(P, LOGITS.clone().requires_grad_())
    assert torch.allclose(refined, 0.6 * P + 0.4 * LOGITS.softmax(-1)) and not refined.requires_grad


def test_a_rare_class_weighs_as_much_as_a_common_one():
    target = torch.eye(3)[[0] * 900 + [1] * 100]
    weight = losses.balance_weight(target, target.sum(0))
    assert [weight[:900].sum(), weight[900:].sum()] == pytest.approx([500, 500], rel=0.02)


def test_layer_agreement_is_the_cosine_distance():
    earlier, later = torch.tensor([[1.0, 0], [1, 0]]), torch.tensor([[3.0, 0], [0, 2]])
    assert losses.layer_agreement(earlier, later).item() == pytest.approx(0.5)


def test_negative_learning():
    ruled_out = P.argmin(-1)
    naive = sum(-WEIGHT[c] * math.log(1 - LOGITS[c].softmax(0)[ruled_out[c]]) for c in CELLS) / 10
    assert losses.negative_learning(LOGITS, ruled_out, WEIGHT).item() == pytest.approx(naive.item())


def test_fsr_is_zero_for_a_rotation_and_otherwise_its_formula():
    u, v = LOGITS[:, 0], LOGITS[:, 1]
    rotation = torch.linalg.qr(LOGITS[:3, 0]).Q
    assert losses.feature_renormalization(u, u @ rotation.T + 7, rotation, torch.ones(3)) < 1e-10
    c, e = LOGITS[:3, 1], torch.tensor([0.2, 0.5, 1])
    naive = ((v - v.mean(0)).T - c @ (u - u.mean(0)).T).norm() ** 2 / 15
    naive += 0.1 * (c.T @ c - e.diag()).norm() ** 2 / 3
    assert losses.feature_renormalization(u, v, c, e).item() == pytest.approx(naive.item())


def test_losses_are_split_within_each_class():
    """The hard class's right labels have a higher loss than the easy class's wrong ones."""
    of_label = torch.tensor([0.99, 0.5, 0.3, 0.02]).repeat_interleave(20)
    of_label *= torch.linspace(0.97, 1, 80)
    given = torch.tensor([0] * 40 + [1] * 40)
    given[0] = -1
    p = torch.stack([of_label, of_label], 1)[:, None]
    trusted = (clean_probabilities(p, given[:, None], given[:, None]) > 0.5)[:, 0].tolist()
    assert trusted == [False] + [True] * 19 + [False] * 20 + [True] * 20 + [False] * 20

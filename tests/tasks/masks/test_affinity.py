import pytest
import torch
from torch.nn import functional as F

from labelmend.tasks.masks import affinity
from labelmend.tasks.masks.affinity import Affinity, dense_crf, normalized_cut

PIXELS = 24 * 24


@pytest.fixture
def scene():
    generator = torch.Generator().manual_seed(0)
    smooth = F.interpolate(torch.rand(2, 6, 3, 3, generator=generator), 24, mode="bilinear")
    smooth, xy = smooth.flatten(2).mT, torch.cartesian_prod(*[torch.linspace(0, 2, 24)] * 2)
    points = torch.cat([xy.expand(2, -1, -1), smooth[..., :3] * 6], 2)
    return points, (smooth[..., 3:] * 8).requires_grad_()


def naive(term, maps, points, balanced):
    weights = (-(torch.cdist(points, points) ** 2) / 2).exp() * (1 - torch.eye(PIXELS))
    if balanced:
        degree = weights.sum(2, keepdim=True)
        scale = (degree + affinity.MIN_DEGREE * degree.mean(1, keepdim=True)).rsqrt()
        weights = scale * weights * scale.mT
    cut, degree = (maps * (weights @ (1 - maps))).sum(1), weights.sum(2, keepdim=True)
    if term is dense_crf:
        return cut.sum(1) / degree.sum((1, 2))
    return (cut / ((degree * maps).sum(1) + affinity.MIN_VOLUME * degree.sum(1))).sum(1)


def with_gradient(loss, logits):
    return loss.detach(), torch.autograd.grad(loss.sum(), logits)[0]


@pytest.mark.parametrize("term", [dense_crf, normalized_cut])
@pytest.mark.parametrize(("balanced", "rows"), [(False, 4096), (True, 100)])
def test_every_column_gives_the_quadratic_form(scene, term, balanced, rows, monkeypatch):
    monkeypatch.setattr(affinity, "ROWS_AT_ONCE", rows)
    points, logits = scene
    ours = term(logits.softmax(2), Affinity(points, torch.arange(PIXELS), balanced))
    exact = naive(term, logits.softmax(2), points, balanced)
    for actual, expected in zip(
        with_gradient(ours, logits), with_gradient(exact, logits), strict=True
    ):
        torch.testing.assert_close(actual, expected, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("term", [dense_crf, normalized_cut])
def test_sampled_columns_come_close(scene, term):
    points, logits = scene
    columns = torch.randperm(PIXELS, generator=torch.Generator().manual_seed(1))[:128]
    value, gradient = with_gradient(term(logits.softmax(2), Affinity(points, columns)), logits)
    true, true_gradient = with_gradient(naive(term, logits.softmax(2), points, False), logits)
    assert value.tolist() == pytest.approx(true.tolist(), rel=0.08)
    assert F.cosine_similarity(gradient.flatten(), true_gradient.flatten(), 0) > 0.9


def test_the_sampled_product_has_no_bias(scene):
    points, logits = scene
    parts = [Affinity(points, part).product(logits) for part in torch.arange(PIXELS).view(6, -1)]
    exact = Affinity(points, torch.arange(PIXELS)).product(logits)
    torch.testing.assert_close(torch.stack(parts).mean(0), exact, rtol=1e-4, atol=1e-4)

"""The models and the audit, on made-up vectors whose true classes are known."""

import runpy
from functools import cache

import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import Ridge as PlainRidge
from torch.nn import functional as F

from labelmend.core.dataset import Dataset, Head
from labelmend.tasks.classes import auto, mending
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.methods import METHODS
from labelmend.tasks.classes.noise import fit_noise_model
from labelmend.tasks.classes.ranking import rank
from labelmend.tasks.classes.ridge import Ridge
from labelmend.tasks.classes.space import Space, project
from labelmend.tasks.classes.training_data import StoredViews
from support import ROOT, sample

HEAD = Head(name="label", column="label", classes=list("abcd"))
SIZES = (400, 150, 40, 10)


@cache
def world():
    generator = torch.Generator().manual_seed(0)
    true = torch.arange(4).repeat_interleave(torch.tensor(SIZES))
    true = true[torch.randperm(len(true), generator=generator)]
    centres = torch.randn(4, 4, 16, generator=generator)
    vectors = centres[true] + torch.randn(len(true), 4, 16, generator=generator)
    return true, vectors, *Space.fit(vectors)


def noisy(true, share):
    generator = torch.Generator().manual_seed(1)
    other = torch.randint(4, true.shape, generator=generator)
    return torch.where(torch.rand(len(true), generator=generator) < share, other, true)


def few(true):
    given = torch.full_like(true, -1)
    for label in range(4):
        given[(true == label).nonzero()[:3]] = label
    return given


def recalls(predicted, true):
    return [(predicted[true == label] == label).float().mean().item() for label in range(4)]


def audited(logits, given, head=HEAD):
    template = sample("", labels=())
    samples = [
        template.model_copy(update={"image": str(i), "labels": [c] if c >= 0 else []})
        for i, c in enumerate(given.tolist())
    ]
    dataset = Dataset(
        task="classes", format="csv", classes=head.classes, heads=[head], samples=samples
    )
    return dataset, rank(dataset, np.asarray(logits, float), 0.5)


@pytest.mark.parametrize("columns", [3, 30])
def test_left_out_predictions_equal_refitting_without_the_row(columns):
    rng = np.random.default_rng(0)
    rows, targets = rng.normal(size=(12, columns)), rng.normal(size=(12, 2))
    ridge = Ridge(torch.tensor(rows), (5.0,))
    without = PlainRidge(5).fit(rows[1:], targets[1:]).predict(rows[:1])
    assert np.allclose(ridge.leave_one_out(torch.tensor(targets))[0], without)
    weights, _ = ridge.solve(torch.tensor(targets))
    assert np.allclose(weights[:, 0].T, PlainRidge(5).fit(rows, targets).coef_)


@pytest.mark.parametrize("labels", [few, lambda true: noisy(true, 0.3)], ids=["few", "noisy"])
def test_auto_finds_the_true_classes_and_keeps_the_rare_one(labels):
    true, vectors, space, representations = world()
    tensors, _ = auto.fit(representations, space.kernel_basis(), labels(true)[:, None], [HEAD])
    predicted = auto.Regressions(space, tensors).logits(vectors).argmax(1)
    *common, rare = recalls(predicted, true)
    assert min(common) >= 0.95 and rare >= 0.7 - 1e-6


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_each_method_learns_its_kind_of_labels_and_every_part_has_an_effect(name):
    true, vectors, space, _ = world()
    given = few(true) if name in ("dual", "anti-curriculum") else noisy(true, 0.3)
    exists = torch.ones(1, 4, dtype=torch.bool)

    def trained(steps, method=METHODS[name]):
        generator = torch.Generator().manual_seed(0)
        shaken = (vectors + s * torch.randn(vectors.shape, generator=generator) for s in (0, 1, 1))
        views = [project(view, space.mean, space.mixed_axes) for view in shaken]
        nets = [Adapter(space.mean, space.mixed_axes, exists, generator) for _ in range(2)]
        data = StoredViews(given[:, None], exists, generator, 64, views)
        nets = method(nets[: method.net_count], data).train(steps, name)
        return sum(data.predict_all(net) for net in nets)[:, 0]

    common = recalls(trained(200).argmax(1), true)[:3]
    assert np.mean(common) >= 0.9 and min(common) > 0.75
    assert (whole := trained(120)).equal(trained(120))
    ablations = runpy.run_path(str(ROOT / "benchmarks/ablation.py"))["ABLATIONS"][name]
    assert [part for part, method in ablations.items() if whole.equal(trained(120, method))] == []


def test_the_noise_matrix_recovers_one_sided_flips():
    rng = np.random.default_rng(0)
    true = rng.integers(4, size=4000)
    given = np.where((true == 0) & (rng.random(4000) < 0.3), 1, true)
    _, audit_result = audited(4 * (4 * np.eye(4)[true] + rng.normal(size=(4000, 4))), given)
    [matrix], flipped = audit_result.noise, (given != true).sum()
    assert matrix.counts[1][0] == pytest.approx(flipped, rel=0.1)
    assert matrix.errors() == pytest.approx(flipped, rel=0.15)
    top = audit_result.likely_errors()[0]
    assert (top.given_label, top.proposed_label) == ("b", "a")


@pytest.mark.parametrize("signal", [0, 0.7])
def test_a_rare_tag_that_is_hard_to_see_is_not_explained_away_as_noise(signal):
    rng = np.random.default_rng(1)
    given = (rng.random(3000) < 0.05).astype(int)
    logits = np.stack([np.zeros(3000), -9 + signal * given + rng.normal(size=3000)], 1)
    dataset, audit_result = audited(
        logits, given, Head(name="t", column="t", classes=["no", "yes"])
    )
    assert bool(audit_result.too_weak) == (not signal)
    assert len(mending.propose(dataset, audit_result, 0.7).changes) <= 0.02 * given.sum()


def test_a_class_too_rare_to_learn_is_never_wrong_and_never_swallowed():
    given = np.array([0] * 50 + [1] * 50 + [2] * 50 + [3] * 2 + [-1] * 3)
    logits = 8 * np.eye(4)[given % 3]
    dataset, audit_result = audited(logits, given)
    assert [quality.judged for quality in audit_result.classes] == [True, True, True, False]
    assert not audit_result.likely_errors()
    assert [entry.reason for entry in audit_result.ranking[:2]] == ["cannot judge d"] * 2

    audit_result.scales = [1.0]
    probabilities = np.array(
        [[0.97, 0.01, 0.01, 0.01], [0.8, 0.01, 0.01, 0.18], [0.01, 0.01, 0.01, 0.97]]
    )
    pseudo_labels = mending.pseudo_labels(
        dataset, dataset.samples[-3:], np.log(probabilities), audit_result
    )
    audit_result.pseudo_labels = list(pseudo_labels)
    decided = mending.propose(dataset, audit_result, 0.7)
    assert [change.image for change in decided.changes] == ["152"] and len(decided.for_review) == 2


def confusable_logits(rng, true, closeness):
    """Return calibrated logits for 6 classes, of which 0 and 1 lie this close, from 0 to 1."""
    centres = 5 * np.eye(6)
    centres[1] += closeness * (centres[0] - centres[1])
    vectors = centres[true] + rng.normal(size=(len(true), 6))
    return -((vectors[:, None] - centres) ** 2).sum(2) / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_habitual_mistake_is_found_although_the_model_has_learned_it(seed):
    rng = np.random.default_rng(seed)
    true = rng.integers(6, size=1500)
    given = np.where((true == 0) & (rng.random(1500) < 0.35), 1, true)
    probabilities = softmax(confusable_logits(rng, true, 0) / 4, 1)
    probabilities[:, 1] += 0.25 * probabilities[:, 0]
    probabilities[:, 0] *= 0.75
    posterior = fit_noise_model(np.log(probabilities), given).posterior
    flagged, is_wrong = posterior[np.arange(1500), given] < 0.5, given != true
    assert flagged[is_wrong].mean() > 0.7 and is_wrong[flagged].mean() > 0.9


@pytest.mark.parametrize("closeness", [0.8, 0.95, 1])
def test_two_classes_that_look_alike_are_not_taken_for_a_habitual_mistake(closeness):
    rng = np.random.default_rng(0)
    true = rng.integers(6, size=1500)
    posterior = fit_noise_model(confusable_logits(rng, true, closeness), true).posterior
    assert (posterior[np.arange(1500), true] < 0.5).mean() < 0.005


def held_out_logits(vectors, given, head):
    """Return each image's logits from a model that trained on the other three folds."""
    space, representations = Space.fit(vectors)
    logits, folds = torch.zeros(len(given), len(head.classes)), torch.arange(len(given)) % 4
    for fold in range(4):
        training = {name: rows[folds != fold] for name, rows in representations.items()}
        tensors, _ = auto.fit(training, space.kernel_basis(), given[folds != fold, None], [head])
        logits[folds == fold] = auto.Regressions(space, tensors).logits(vectors[folds == fold])
    return logits


def many_classes(classes, per_class, spread):
    """Return a head, the true classes, and vectors scattered this widely around their centres."""
    generator = torch.Generator().manual_seed(0)
    true = torch.randperm(classes * per_class, generator=generator) % classes
    centres = torch.randn(classes, 4, 16, generator=generator)
    vectors = centres[true] + spread * torch.randn(len(true), 4, 16, generator=generator)
    return Head(name="label", column="label", classes=[*map(str, range(classes))]), true, vectors


@pytest.mark.parametrize("spread", [0.3, 1])
def test_most_flips_are_flagged_among_100_classes_of_10_images(spread):
    head, true, vectors = many_classes(100, 10, spread)
    given = true.clone()
    given[:30] = (true[:30] + torch.arange(1, 31)) % 100
    _, result = audited(held_out_logits(vectors, given, head), given, head)
    flagged = [int(finding.image) for finding in result.likely_errors()]
    assert sum(image < 30 for image in flagged) >= 24 and len(flagged) <= 36
    assert not result.too_weak


def test_a_weak_model_on_right_labels_says_that_it_cannot_judge_and_changes_nothing():
    head, true, vectors = many_classes(50, 20, 3.5)
    dataset, result = audited(held_out_logits(vectors, true, head), true, head)
    assert "cannot tell whether those labels or its predictions are wrong" in result.too_weak
    assert len(result.likely_errors()) <= 10
    assert not mending.propose(dataset, result, 0.7).changes


def test_heavy_noise_between_similar_classes_is_measured_with_few_images_of_each():
    """The likelihood alone finds under 1% of these errors, which the model learns to expect."""
    head, true, vectors = many_classes(50, 20, 1.5)
    generator = torch.Generator().manual_seed(1)
    centres = torch.stack([vectors[true == label].mean(0) for label in range(50)])
    similarity = F.normalize(vectors.flatten(1)) @ F.normalize(centres.flatten(1)).T
    hardness = (-similarity[range(len(true)), true]).argsort().argsort() / len(true)
    resemblance = (16 * similarity).exp().scatter(1, true[:, None], 0)
    mistakes = torch.multinomial(resemblance, 1, generator=generator)[:, 0]
    is_wrong = torch.rand(len(true), generator=generator) < (2.5 * hardness - 1.6).sigmoid()
    given = torch.where(is_wrong, mistakes, true)

    dataset, result = audited(held_out_logits(vectors, given, head), given, head)
    estimate = sum(entry.expected_errors for entry in result.ranking)
    assert estimate == pytest.approx(is_wrong.sum().item(), rel=0.2) and not result.too_weak
    flagged = [int(finding.image) for finding in result.likely_errors()]
    assert 2 * is_wrong[flagged].sum() / (len(flagged) + is_wrong.sum()) > 0.8
    changes = mending.propose(dataset, result, 0.7).changes
    assert np.mean([int(c.proposed_label) == true[int(c.image)] for c in changes]) > 0.8

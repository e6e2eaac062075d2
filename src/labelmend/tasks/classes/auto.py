"""`--method auto`: regressions in closed form, blended by how well each predicts left-out labels.

With noisy labels they are refitted to the posterior of the true class, and with few, the
unlabelled images then move the borders between classes.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Head
from labelmend.tasks.classes.ridge import Ridge
from labelmend.tasks.classes.space import Space

EXPERTS = {"kernel": (0.3, 1.5, 10.0), "token": (1.0,), "near": (1.0,), "far": (30.0,)}
"""A regression for each description of the images, and each of its penalties."""
FIRST_BLEND = (0.1, 0.1, 0.1, 0.5, 0.5, 0.2)
"""Where labels are too few to choose among the experts, this stands."""
BLEND_PRIOR = 3.0
ROUNDS = 6
FLOOR = 0.1
SUREST = 0.75
PRIOR_LABELS = 20
PRIOR_NOISE = 0.05
SELF_TRAININGS = 8
SELF_WIDTH = 96
SELF_PENALTY = 3.0
FIRST_SHARPNESS = 4.0
SELF_SHARPNESS = 14.0
FEW_PER_CLASS = 25
Described = dict[str, Tensor]


def link(estimates: Tensor) -> Tensor:
    """A regression's estimates of probabilities can be negative. This is a logarithm that copes."""
    return (F.softplus(estimates / FLOOR) * FLOOR + FLOOR / 20).log()


def noise_matrix(counts: Tensor) -> Tensor:
    """[true, given]. Even noise, and as much of the counts' pattern as is beyond chance."""
    classes, rows = len(counts), counts.sum(1, keepdim=True)
    right = (counts.trace() + (1 - PRIOR_NOISE) * PRIOR_LABELS) / (rows.sum() + PRIOR_LABELS)
    uniform = ((1 - right) / (classes - 1)).expand_as(counts).clone().fill_diagonal_(float(right))
    surprise = ((counts - rows * uniform).square() / (rows * uniform + 0.5)).sum()
    real = (1 - classes * (classes - 1) / surprise).clamp(min=0)
    return torch.lerp(uniform, F.normalize(counts + 10 * uniform, p=1, dim=1), real)


@dataclass
class Blend:
    """Log-odds as a weighted sum of the experts', fitted together with the noise in the labels."""

    weights: Tensor
    bias: Tensor
    noise: Tensor

    @classmethod
    def first(cls, opinions: Tensor, given: Tensor) -> Self:
        """Where the experts are surest, a label that differs from theirs is taken for noise."""
        weights, classes = torch.tensor(FIRST_BLEND), opinions.shape[2]
        sureness, guess = (weights @ opinions).softmax(1).max(1)
        wrong = (guess != given)[sureness >= sureness.quantile(SUREST)]
        rate = (wrong.sum() + PRIOR_NOISE * PRIOR_LABELS) / (len(wrong) + PRIOR_LABELS)
        rate = rate.clamp(0.1, 0.95 * (1 - 1 / classes))
        noise = torch.full((classes, classes), float(rate) / (classes - 1))
        return cls(weights, torch.zeros(classes), noise.fill_diagonal_(1 - float(rate)))

    def logits(self, opinions: Tensor) -> Tensor:
        """[rows, experts, classes] to [rows, classes]"""
        return self.weights @ opinions + self.bias

    def beliefs(self, opinions: Tensor, given: Tensor) -> tuple[Tensor, Tensor]:
        """The true class's probabilities, before and after seeing the given label."""
        prior = self.logits(opinions).softmax(1)
        return prior, F.normalize(prior * self.noise.T[given], p=1, dim=1)

    def improve(self, opinions: Tensor, given: Tensor) -> Tensor:
        """A Newton step for the weights, and some of EM for the rest. Returns the posterior."""
        (slope, curve), (own_slope, own_curve) = (
            _moments(opinions, belief) for belief in self.beliefs(opinions, given)
        )
        if torch.linalg.eigvalsh(sharper := curve - 0.8 * own_curve)[0] > 0:
            curve = sharper
        rise = own_slope - slope - BLEND_PRIOR * (self.weights - torch.tensor(FIRST_BLEND))
        free, step = (self.weights > 0) | (rise > 0), torch.zeros_like(rise)
        curve = curve + BLEND_PRIOR * torch.eye(len(curve))
        step[free] = torch.linalg.solve(curve[free][:, free], rise[free])
        self.weights = (self.weights + step / step.abs().max().clamp(min=1)).clamp(min=0)
        for _ in range(3):
            prior, posterior = self.beliefs(opinions, given)
            counts = torch.zeros_like(self.noise).index_add_(0, given, posterior).T
            self.noise = noise_matrix(counts)
            self.bias += ((posterior.sum(0) + 1) / (prior.sum(0) + 1)).log()
        return posterior


def _moments(opinions: Tensor, belief: Tensor) -> tuple[Tensor, Tensor]:
    """The opinions' mean and covariance over the classes, each summed over the rows."""
    weighted = opinions * belief[:, None]
    means = weighted.sum(2)
    return means.sum(0), (weighted @ opinions.mT).sum(0) - means.T @ means


def self_trained(
    described: Tensor, logits: Tensor, labelled: Tensor, posterior: Tensor
) -> tuple[float, Tensor]:
    """Regress on the model's own guesses, with every class weighing the same whatever its size.

    Returns a factor for the first logits, and the weights of a linear term to add to them.
    """
    rows, classes = _with_one(described), logits.shape[1]
    sway = FEW_PER_CLASS / (FEW_PER_CLASS + len(posterior) / classes)
    # Which images got the few labels says little about the sizes of the classes.
    even = -sway * logits.mean(0)
    centred = logits + even - (logits + even).mean(1, keepdim=True)
    factor = FIRST_SHARPNESS / (spread := centred.std().clamp(min=1e-3))
    current, kept = factor * centred, factor * (2 - 1.7 * sway)
    for _ in range(SELF_TRAININGS):
        guesses = current.softmax(1).index_put((labelled,), posterior)
        sizes = guesses.sum(0) + 0.1
        weighted = rows * (guesses @ (sizes.mean() / sizes))[:, None]
        gram = weighted.T @ rows + SELF_PENALTY * torch.eye(rows.shape[1])
        weights = torch.linalg.solve(gram, weighted.T @ (guesses - 1 / classes))
        weights *= SELF_SHARPNESS * sway**2 / (rows @ weights).std().clamp(min=1e-6)
        weights[-1] += sway * (sizes / sizes.mean()).log()
        current = rows @ weights + kept * centred
    weights[-1] += kept * even
    back = spread / current.std().clamp(min=1e-3)  # to the scale that left-out labels set
    return float(back * kept), back * weights


def _with_one(mixed: Tensor) -> Tensor:
    return F.pad(F.normalize(mixed[:, :SELF_WIDTH], dim=1), (0, 1), value=1.0)


@dataclass(frozen=True)
class Regressions:
    """The last dimension of each tensor runs over the classes of all heads."""

    space: Space
    tensors: dict[str, Tensor]

    def logits(self, vectors: Tensor) -> Tensor:
        return _logits(self.tensors, self.space.describe(vectors))

    def state(self) -> dict[str, Tensor]:
        return {f"space.{name}": own for name, own in self.space.tensors().items()} | self.tensors

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        own = {k.removeprefix("space."): v for k, v in state.items() if k.startswith("space.")}
        return cls(Space(**own), state)


def _logits(tensors: dict[str, Tensor], described: Described) -> Tensor:
    estimates = [torch.tensordot(described[name], tensors[name], 1) for name in EXPERTS]
    blended = (link(torch.cat(estimates, 1) + tensors["offsets"]) * tensors["blend"]).sum(1)
    return blended + _with_one(described["mixed"]) @ tensors["linear"]


def fit(
    described: Described, basis: Tensor, given: Tensor, heads: list[Head]
) -> tuple[dict[str, Tensor], list[Tensor]]:
    """`given` is [rows, heads], with -1 for no label. `basis` is the space's `kernel_basis`.

    Returns the tensors of `Regressions`, and for each head the posterior of every row.
    """
    ridges: dict[str, Ridge] = {}
    parts, beliefs, last = [], [], None
    for head, labels in zip(heads, given.T, strict=True):
        classes, labelled = len(head.classes), labels >= 0
        if not labelled.any():  # all of its labels are in other folds: any row will do for shapes
            labelled, labels = torch.arange(len(labels)) == 0, torch.zeros_like(labels)
        if last is None or not labelled.equal(last):  # the tags of one column share these
            rows = {name: described[name][_rows(labelled)] for name in EXPERTS}
            rows["kernel"] = rows["kernel"] @ basis
            ridges = {name: Ridge(rows[name], own) for name, own in EXPERTS.items()}
            del rows
        tensors, posterior = _denoised(ridges, labels[last := labelled], classes)
        tensors["kernel"] = torch.tensordot(basis, tensors["kernel"], 1)
        belief = posterior
        if not labelled.all():
            logits = _logits(tensors, described)
            factor, linear = self_trained(described["mixed"], logits, labelled, posterior)
            tensors["blend"] = factor * tensors["blend"]
            tensors["linear"] = factor * tensors["linear"] + linear
            belief = _logits(tensors, described).softmax(1).index_put((labelled,), posterior)
        parts.append(tensors)
        beliefs.append(belief)
    return {name: torch.cat([own[name] for own in parts], -1) for name in parts[0]}, beliefs


def _rows(chosen: Tensor) -> Tensor | slice:
    """A slice copies nothing."""
    return slice(None) if chosen.all() else chosen


def _denoised(
    ridges: dict[str, Ridge], given: Tensor, classes: int
) -> tuple[dict[str, Tensor], Tensor]:
    posterior, blend = F.one_hot(given, classes).float(), None
    # With few labels, most that the experts get wrong are no noise.
    for _ in range(min(ROUNDS, 1 + len(given) // (classes * FEW_PER_CLASS))):
        targets = posterior
        opinions = link(torch.cat([ridge.left_out(targets) for ridge in ridges.values()], 1))
        blend = blend or Blend.first(opinions, given)
        blend.improve(opinions, given)
        posterior = blend.improve(opinions, given)
    assert blend
    solved = {name: ridge.solve(targets) for name, ridge in ridges.items()}
    return {name: weights for name, (weights, _) in solved.items()} | {
        "offsets": torch.cat([offsets for _, offsets in solved.values()]),
        "blend": blend.weights[:, None].repeat(1, classes),
        "linear": F.pad(blend.bias[None], (0, 0, SELF_WIDTH, 0)),
    }, posterior

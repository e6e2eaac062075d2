"""What the methods share."""

from abc import ABC, abstractmethod
from copy import deepcopy
from typing import ClassVar

import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor, nn

from labelmend.models.training import fit
from labelmend.models.tuning import BACKBONE_RATE
from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.lessons import Lessons
from labelmend.tasks.classes.space import MIXED_WIDTH

RATE = 4e-4
AVERAGING = 0.98
FEWEST_TO_SPLIT = 10
Losses = dict[str, Tensor]


class Method(ABC):
    """Training has stages of equal length. The first is a warm-up on the given labels."""

    nets_needed: ClassVar[int] = 1
    stages: ClassVar[int] = 10
    parts: ClassVar[tuple[str, ...]] = ()
    """What can be left out, to measure what it adds."""

    def __init__(self, nets: list[Adapter], lessons: Lessons, without: str = "") -> None:
        self.nets, self.lessons, self.without = nets, lessons, without
        self.helpers = nn.ModuleList()
        self.sizes = lessons.labels.sum(0)
        """Of the classes, by the latest survey."""
        self.prepare()

    def prepare(self) -> None:  # noqa: B027
        """Add what else is trained to `helpers`."""

    @abstractmethod
    def begin(self, stage: int) -> None:
        """Look at all the images again. Not called for the warm-up."""

    @abstractmethod
    def losses(self) -> Losses:
        """For a fresh batch."""

    def warm_up(self) -> Losses:
        return {f"given {number}": self.supervised(net) for number, net in enumerate(self.nets)}

    def result(self) -> list[Adapter]:
        """The networks whose mean is the prediction."""
        return self.nets

    def train(self, steps: int, name: str) -> list[Adapter]:
        schedule, stage = (step * self.stages // steps for step in range(steps)), 0

        def next_losses() -> Losses:
            nonlocal stage
            if (now := next(schedule, stage)) > stage:
                self.begin(stage := now)
            return self.losses() if stage else self.warm_up()

        rates: dict[nn.Module, float] = {self.helpers.to(self.lessons.given.device): RATE}
        for net in self.nets:
            rates |= dict.fromkeys((net.widen, net.narrow, net.head), RATE)
            rates |= {net.backbone: BACKBONE_RATE} if net.backbone else {}
        fit(rates, next_losses, steps, name)
        return self.result()

    def supervised(
        self, net: Adapter, targets: Tensor | None = None, among: Tensor | None = None
    ) -> Tensor:
        """By default on the given labels."""
        lessons = self.lessons
        targets = lessons.labels if targets is None else targets
        among = lessons.known if among is None else among
        rows = lessons.draw(among)
        sizes = (targets * among[..., None]).sum(0)
        weight = among[rows] * losses.balance_weight(targets[rows], sizes)
        return losses.cross_entropy(net(lessons.weak(rows)).logits, targets[rows], weight)

    def consistency(self, net: Adapter, among: Tensor) -> Tensor:
        """A strong view is held to the weak view's sharpened prediction."""
        rows = self.lessons.draw(among)
        with torch.no_grad():
            seen = net(self.lessons.weak(rows)).logits.softmax(-1)
        target = losses.sharpen(seen)
        weight = losses.confidence_weight(seen) * losses.balance_weight(target, self.sizes)
        logits = net(self.lessons.strong(rows)).logits
        return losses.cross_entropy(logits, target, weight * among[rows])


class Distillation(Method):
    """Tunes a backbone to what `auto` concluded of each image."""

    targets: Tensor

    def begin(self, stage: int) -> None:
        pass

    def losses(self) -> Losses:
        [net], rows = self.nets, self.lessons.draw()
        target = self.targets[rows]
        views = {"weak": self.lessons.weak(rows), "strong": self.lessons.strong(rows)}
        weight = losses.confidence_weight(target)
        return {n: losses.cross_entropy(net(v).logits, target, weight) for n, v in views.items()}

    def warm_up(self) -> Losses:
        return self.losses()


class Renormalization(nn.Module):
    """FSR's learned mapping, and the moving average of the network that it is applied to."""

    def __init__(self, net: Adapter) -> None:
        super().__init__()
        self.mapping = nn.Parameter(torch.eye(MIXED_WIDTH))
        self.slack = nn.Parameter(torch.full((MIXED_WIDTH,), 4.0))
        self.average = deepcopy(net).requires_grad_(False)

    def forward(self, net: Adapter, strong_features: Tensor, weak_view: Tensor) -> Tensor:
        with torch.no_grad():
            for averaged, own in zip(self.average.parameters(), net.parameters(), strict=True):
                if own.requires_grad:
                    averaged.lerp_(own, 1 - AVERAGING)
            target = self.average(weak_view).features
        return losses.feature_renormalization(
            strong_features, target, self.mapping, self.slack.sigmoid()
        )


def trust(probabilities: Tensor, given: Tensor, per_class: bool = True) -> Tensor:
    """[rows, heads]: the chance that a label belongs to the lower of two Gaussians of losses."""
    loss = -probabilities.gather(2, given.clamp(min=0)[..., None])[..., 0].clamp(min=1e-6).log()
    loss, labels, chance = loss.cpu(), given.cpu(), (given >= 0).float().cpu()
    for head, own in enumerate(labels.T):
        piles = [own == c for c in own[own >= 0].unique()] if per_class else [own >= 0]
        for pile in (pile for pile in piles if len(loss[pile, head].unique()) >= FEWEST_TO_SPLIT):
            values = loss[pile, head][:, None].double().numpy()
            ends = [values.min(0), values.max(0)]
            mixture = GaussianMixture(
                2,
                means_init=ends,
                init_params="random_from_data",
                tol=1e-2,
                reg_covar=5e-4,
                random_state=0,
            )
            low = mixture.fit(values).means_.argmin()
            # A wide upper Gaussian would also claim the very lowest losses.
            clipped = values.clip(mixture.means_.min())
            chance[pile, head] = torch.from_numpy(mixture.predict_proba(clipped)[:, low]).float()
    return chance.to(given.device)

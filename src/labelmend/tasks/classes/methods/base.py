"""The schedule and the loss terms that all methods share."""

from abc import ABC, abstractmethod
from typing import ClassVar

import torch
from torch import Tensor, nn

from labelmend.models.training import fit
from labelmend.models.tuning import BACKBONE_RATE
from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.training_data import TrainingData

LEARNING_RATE = 4e-4
Losses = dict[str, Tensor]


class Method(ABC):
    """Trains adapters in stages of equal length. The first is a warm-up on the given labels."""

    net_count: ClassVar[int] = 1
    stages: ClassVar[int] = 10

    def __init__(self, nets: list[Adapter], data: TrainingData) -> None:
        self.nets, self.data = nets, data
        self.auxiliary = nn.ModuleList()
        """Modules that are trained along with the adapters, and then discarded."""
        self.class_sizes = data.one_hot.sum(0)
        """[heads, classes]: at first by the given labels, later by the latest predictions."""

    @abstractmethod
    def begin_stage(self, stage: int) -> None:
        """Update the targets from predictions for all images. Not called for the warm-up."""

    @abstractmethod
    def losses(self) -> Losses:
        """Return the loss terms for a fresh batch."""

    def warm_up_losses(self) -> Losses:
        """Return the loss terms for a fresh batch of the first stage."""
        return {f"given {index}": self.supervised_loss(net) for index, net in enumerate(self.nets)}

    def final_nets(self) -> list[Adapter]:
        """Return the networks whose mean is the prediction."""
        return self.nets

    def train(self, steps: int, name: str) -> list[Adapter]:
        """Train for this many steps, with `name` beside the progress, and return `final_nets`."""
        stage_of_step = (step * self.stages // steps for step in range(steps))
        current_stage = 0

        def next_losses() -> Losses:
            nonlocal current_stage
            # A step that ran out of memory is repeated, so there may be more calls than steps.
            stage = next(stage_of_step, current_stage)
            if stage > current_stage:
                current_stage = stage
                self.begin_stage(stage)
            return self.losses() if stage else self.warm_up_losses()

        rates: dict[nn.Module, float] = {self.auxiliary.to(self.data.given.device): LEARNING_RATE}
        for net in self.nets:
            rates |= dict.fromkeys((net.widen, net.narrow, net.head), LEARNING_RATE)
            if net.backbone:
                rates[net.backbone] = BACKBONE_RATE
        fit(rates, next_losses, steps, name)
        return self.final_nets()

    def supervised_loss(
        self, net: Adapter, targets: Tensor | None = None, among: Tensor | None = None
    ) -> Tensor:
        """Return the class-balanced cross entropy on the weak view of a fresh batch.

        Args:
            net: The network to train.
            targets: [rows, heads, classes]. By default the given labels.
            among: [rows, heads], true for the targets that count. By default the labelled ones.
        """
        data = self.data
        targets = data.one_hot if targets is None else targets
        among = data.is_labelled if among is None else among
        rows = data.draw_batch(among)
        class_sizes = (targets * among[..., None]).sum(0)
        weight = among[rows] * losses.balance_weight(targets[rows], class_sizes)
        return losses.cross_entropy(net(data.weak(rows)).logits, targets[rows], weight)

    def consistency_loss(self, net: Adapter, among: Tensor) -> Tensor:
        """Return the loss of a strong view against the weak view's sharpened prediction."""
        rows = self.data.draw_batch(among)
        with torch.no_grad():
            predicted = net(self.data.weak(rows)).logits.softmax(-1)
        target = losses.sharpen(predicted)
        balance = losses.balance_weight(target, self.class_sizes)
        weight = losses.confidence_weight(predicted) * balance * among[rows]
        return losses.cross_entropy(net(self.data.strong(rows)).logits, target, weight)

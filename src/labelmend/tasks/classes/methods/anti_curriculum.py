"""For few labels: unlabelled images join the training set in stages, the hardest first."""

import math

import torch
from torch import Tensor

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.methods.base import Losses, Method
from labelmend.tasks.classes.training_data import TrainingData

JOINING_SHARE = 0.2
"""At each stage, this share of the images that are still waiting joins the training set."""


class AntiCurriculum(Method):
    def __init__(self, nets: list[Adapter], data: TrainingData) -> None:
        super().__init__(nets, data)
        self.has_joined = torch.zeros_like(data.is_labelled)

    def begin_stage(self, stage: int) -> None:
        self.pseudo_labels = self.predict_pseudo_labels()
        self.class_sizes = self.pseudo_labels.sum(0)
        is_waiting = ~(self.has_joined | self.data.is_labelled)
        waiting = is_waiting.any(1).nonzero()[:, 0]
        hardest = self.hardness()[waiting].topk(math.ceil(JOINING_SHARE * len(waiting))).indices
        joining = waiting[hardest]
        self.has_joined[joining] |= is_waiting[joining]

    def losses(self) -> Losses:
        [net], rows = self.nets, self.data.draw_batch(self.has_joined)
        logits = net(self.data.strong(rows)).logits
        target = self.target(rows, logits)
        weight = self.has_joined[rows] * losses.balance_weight(target, self.class_sizes)
        return {
            "given": self.supervised_loss(net),
            "pseudo": losses.cross_entropy(logits, target, weight),
        }

    def predict_pseudo_labels(self) -> Tensor:
        """Return the prediction for every image, averaged over its views."""
        return self.data.predict_all(self.nets[0], average_views=True)

    def hardness(self) -> Tensor:
        """Return the entropy of each image's pseudo-labels, summed over the heads."""
        return torch.as_tensor(torch.special.entr(self.pseudo_labels).sum((1, 2)))

    def target(self, rows: Tensor, logits: Tensor) -> Tensor:
        """Return the pseudo-labels of these rows, refined by their current logits."""
        return losses.temporal_refinement(self.pseudo_labels[rows], logits)

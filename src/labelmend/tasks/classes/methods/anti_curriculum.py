"""For few labels: unlabelled images join the training set in stages, the hardest first."""

import math

import torch

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.methods.base import Losses, Method

SHARE = 0.2


class AntiCurriculum(Method):
    parts = ("hardest first", "averaging over views", "temporal refinement")

    def prepare(self) -> None:
        self.joined = torch.zeros_like(self.lessons.known)

    def begin(self, stage: int) -> None:
        lessons = self.lessons
        self.pseudo_labels = lessons.survey(self.nets[0], self.without != "averaging over views")
        self.sizes = self.pseudo_labels.sum(0)
        waiting = ~(self.joined | lessons.known)
        hardness = torch.special.entr(self.pseudo_labels).sum((1, 2))
        if self.without == "hardest first":
            hardness = torch.rand(len(hardness), generator=lessons.generator).to(hardness.device)
        rows = waiting.any(1).nonzero()[:, 0]
        rows = rows[hardness[rows].topk(math.ceil(SHARE * len(rows))).indices]
        self.joined[rows] |= waiting[rows]

    def losses(self) -> Losses:
        [net], lessons = self.nets, self.lessons
        rows = lessons.draw(self.joined)
        logits, target = net(lessons.strong(rows)).logits, self.pseudo_labels[rows]
        if self.without != "temporal refinement":
            target = losses.temporal_refinement(target, logits)
        weight = self.joined[rows] * losses.balance_weight(target, self.sizes)
        return {
            "given": self.supervised(net),
            "pseudo": losses.cross_entropy(logits, target, weight),
        }

"""For few labels: a weak view sets a hard and a soft target, and each trains one strong view."""

import torch
from torch import nn

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import seeded
from labelmend.tasks.classes.methods.base import Losses, Method
from labelmend.tasks.classes.space import MIXED_WIDTH

PROJECTED = 64
LAYER_WEIGHT = 0.1


class Dual(Method):
    parts = ("hard target", "soft target", "confidence weights", "layer agreement")

    def prepare(self) -> None:
        layers = (nn.Linear(MIXED_WIDTH, PROJECTED) for _ in range(2))
        self.helpers.extend(seeded(layer, self.lessons.generator) for layer in layers)

    def begin(self, stage: int) -> None:
        self.sizes = self.lessons.survey(self.nets[0]).sum(0)

    def losses(self) -> Losses:
        [net], lessons = self.nets, self.lessons
        rows = lessons.draw()
        with torch.no_grad():
            seen = net(lessons.weak(rows)).logits.softmax(-1)
        seen = torch.where(lessons.known[rows][..., None], lessons.labels[rows], seen)
        hard, soft = losses.harden(seen), losses.sharpen(seen)
        weight = losses.balance_weight(hard, self.sizes)
        if self.without != "confidence weights":
            weight = weight * losses.confidence_weight(seen)
        first, second = (net(lessons.strong(rows, view)) for view in (0, 1))
        earlier, later = self.helpers[0](first.earlier), self.helpers[1](first.features)
        terms = {
            "given": self.supervised(net),
            "hard target": losses.cross_entropy(first.logits, hard, weight),
            "soft target": losses.cross_entropy(second.logits, soft, weight),
            "layer agreement": LAYER_WEIGHT
            * losses.layer_agreement(earlier.float(), later.float()),
        }
        return {name: term for name, term in terms.items() if name != self.without}

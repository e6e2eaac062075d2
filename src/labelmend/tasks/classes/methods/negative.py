"""For heavy noise: two networks, and of untrusted images only what they are surely not."""

from collections import deque

import torch
from torch import Tensor

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.methods.base import Losses, Method, Renormalization, trust

MEMORY = 5
CONFIDENT = 0.8


class Negative(Method):
    nets_needed = 2
    stages = 15
    parts = ("refined labels", "stable predictions", "negative learning", "FSR")

    def prepare(self) -> None:
        self.semi, self.plain = self.nets
        self.helpers.append(Renormalization(self.semi))
        self.answers: deque[Tensor] = deque(maxlen=MEMORY)

    def begin(self, stage: int) -> None:
        lessons = self.lessons
        self.mean = mean = (lessons.survey(self.semi) + lessons.survey(self.plain)) / 2
        chance, (confidence, answer) = trust(mean, lessons.given), mean.max(-1)
        self.answers.append(answer.masked_fill(confidence < CONFIDENT, -1))
        stable = (torch.stack([*self.answers]) == answer).all(0) & (chance <= 0.5)
        stable &= len(self.answers) == MEMORY and self.without != "stable predictions"
        self.trusted, self.sizes = (chance > 0.5) | stable, mean.sum(0)
        self.targets = torch.where(stable[..., None], losses.harden(mean), lessons.labels)
        self.refined = losses.sharpen(torch.lerp(mean, lessons.labels, chance[..., None]))
        if self.without == "refined labels":
            self.refined = lessons.labels

    def losses(self) -> Losses:
        lessons, untrusted = self.lessons, ~self.trusted
        rows = lessons.draw(untrusted)
        strong = self.semi(lessons.strong(rows))
        ruled_out = self._from_lower_half(self.mean[rows])
        terms = {
            "trusted": self.supervised(self.semi, self.targets, self.trusted),
            "consistency": self.consistency(self.semi, untrusted),
            "refined": self.supervised(self.plain, self.refined, torch.ones_like(untrusted)),
            "negative learning": losses.negative_learning(
                strong.logits, ruled_out, untrusted[rows]
            ),
            "FSR": self.helpers[0](self.semi, strong.features, lessons.weak(rows)),
        }
        return {name: term for name, term in terms.items() if name != self.without}

    def _from_lower_half(self, probabilities: Tensor) -> Tensor:
        exists = self.lessons.exists
        order = probabilities.masked_fill(~exists, 2).argsort(-1)
        chance = torch.rand(order.shape[:2], generator=self.lessons.generator).to(order.device)
        return order.gather(-1, (chance * (exists.sum(-1) // 2)).long()[..., None])[..., 0]

"""For few labels: a weak view sets a hard and a soft target, and each trains one strong view."""

import torch
from torch import Tensor, nn

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter, seeded
from labelmend.tasks.classes.methods.base import Losses, Method
from labelmend.tasks.classes.space import MIXED_WIDTH
from labelmend.tasks.classes.training_data import TrainingData

PROJECTION_WIDTH = 64
LAYER_AGREEMENT_WEIGHT = 0.1


class Dual(Method):
    def __init__(self, nets: list[Adapter], data: TrainingData) -> None:
        super().__init__(nets, data)
        for _ in range(2):
            self.auxiliary.append(seeded(nn.Linear(MIXED_WIDTH, PROJECTION_WIDTH), data.generator))

    def begin_stage(self, stage: int) -> None:
        self.class_sizes = self.data.predict_all(self.nets[0]).sum(0)

    def losses(self) -> Losses:
        [net], data = self.nets, self.data
        rows = data.draw_batch()
        with torch.no_grad():
            predicted = net(data.weak(rows)).logits.softmax(-1)
        target = torch.where(data.is_labelled[rows][..., None], data.one_hot[rows], predicted)
        hard, soft, weight = losses.harden(target), losses.sharpen(target), self.row_weights(target)
        first, second = (net(data.strong(rows, view)) for view in (0, 1))
        project_earlier, project_later = self.auxiliary
        agreement = losses.layer_agreement(
            project_earlier(first.inputs).float(), project_later(first.features).float()
        )
        return {
            "given": self.supervised_loss(net),
            "hard target": losses.cross_entropy(first.logits, hard, weight),
            "soft target": losses.cross_entropy(second.logits, soft, weight),
            "layer agreement": LAYER_AGREEMENT_WEIGHT * agreement,
        }

    def row_weights(self, target: Tensor) -> Tensor:
        """Return weights that balance the classes and favour confident targets."""
        balance = losses.balance_weight(losses.harden(target), self.class_sizes)
        return balance * losses.confidence_weight(target)

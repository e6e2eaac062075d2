"""For `--method auto --tune-blocks`: teach a network what the closed-form model concluded."""

from torch import Tensor

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.methods.base import Losses, Method
from labelmend.tasks.classes.training_data import TrainingData


class Distillation(Method):
    """Fits a weak and a strong view to fixed `targets` [rows, heads, classes], with no warm-up."""

    def __init__(self, nets: list[Adapter], data: TrainingData, targets: Tensor) -> None:
        super().__init__(nets, data)
        self.targets = targets

    def begin_stage(self, stage: int) -> None:
        """Do nothing, since the targets never change."""

    def losses(self) -> Losses:
        [net], rows = self.nets, self.data.draw_batch()
        target = self.targets[rows]
        weight = losses.confidence_weight(target)
        views = {"weak": self.data.weak(rows), "strong": self.data.strong(rows)}
        return {
            name: losses.cross_entropy(net(view).logits, target, weight)
            for name, view in views.items()
        }

    def warm_up_losses(self) -> Losses:
        return self.losses()

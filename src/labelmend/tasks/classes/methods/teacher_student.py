"""For noisy labels: a teacher and a student train in turns.

The student's losses decide which labels the teacher trusts, and the teacher's predictions are the
student's targets.
"""

from torch import Tensor

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.methods.base import Losses, Method
from labelmend.tasks.classes.methods.loss_mixture import clean_probabilities
from labelmend.tasks.classes.methods.renormalization import Renormalization
from labelmend.tasks.classes.training_data import TrainingData


class TeacherStudent(Method):
    net_count = 2
    stages = 11

    def __init__(self, nets: list[Adapter], data: TrainingData) -> None:
        super().__init__(nets, data)
        self.teacher, self.student = nets
        self.renormalization = Renormalization(self.student)
        self.auxiliary.append(self.renormalization)

    def begin_stage(self, stage: int) -> None:
        self.is_teachers_turn = stage % 2 == 1
        if self.is_teachers_turn:
            predicted = self.data.predict_all(self.student)
            self.is_trusted, self.class_sizes = self.trusted(predicted), predicted.sum(0)
        else:
            self.pseudo_labels = losses.sharpen(self.data.predict_all(self.teacher))

    def losses(self) -> Losses:
        return self._teacher_losses() if self.is_teachers_turn else self._student_losses()

    def final_nets(self) -> list[Adapter]:
        return [self.student]

    def trusted(self, predicted: Tensor) -> Tensor:
        """Return [rows, heads]: whether a label's loss is among the low ones of its class."""
        return clean_probabilities(predicted, self.data.given, groups=self.data.given) > 0.5

    def _teacher_losses(self) -> Losses:
        return {
            "trusted": self.supervised_loss(self.teacher, among=self.is_trusted),
            "consistency": self.consistency_loss(self.teacher, ~self.is_trusted),
        }

    def _student_losses(self) -> Losses:
        rows = self.data.draw_batch()
        target, weak = self.pseudo_labels[rows], self.data.weak(rows)
        strong = self.student(self.data.strong(rows))
        weight = losses.balance_weight(target, self.pseudo_labels.sum(0))
        return {
            "weak": losses.cross_entropy(self.student(weak).logits, target, weight),
            "strong": losses.cross_entropy(strong.logits, target, weight),
            "FSR": self.renormalization(self.student, strong.features, weak),
        }

"""For noisy labels: the student's losses pick the labels that a teacher may trust, by turns."""

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.methods.base import Losses, Method, Renormalization, trust


class TeacherStudent(Method):
    nets_needed = 2
    stages = 11
    parts = ("mixtures per class", "semi-supervised teacher", "FSR")

    def prepare(self) -> None:
        self.teacher, self.student = self.nets
        self.helpers.append(Renormalization(self.student))

    def begin(self, stage: int) -> None:
        self.teachers_turn = stage % 2 == 1
        if self.teachers_turn:
            seen = self.lessons.survey(self.student)
            per_class = self.without != "mixtures per class"
            self.trusted, self.sizes = trust(seen, self.lessons.given, per_class) > 0.5, seen.sum(0)
        else:
            self.pseudo_labels = losses.sharpen(self.lessons.survey(self.teacher))

    def losses(self) -> Losses:
        terms = self._of_teacher() if self.teachers_turn else self._of_student()
        return {name: term for name, term in terms.items() if name != self.without}

    def _of_teacher(self) -> Losses:
        return {
            "trusted": self.supervised(self.teacher, among=self.trusted),
            "semi-supervised teacher": self.consistency(self.teacher, ~self.trusted),
        }

    def _of_student(self) -> Losses:
        rows = self.lessons.draw()
        target, weak = self.pseudo_labels[rows], self.lessons.weak(rows)
        strong = self.student(self.lessons.strong(rows))
        weight = losses.balance_weight(target, self.pseudo_labels.sum(0))
        return {
            "weak": losses.cross_entropy(self.student(weak).logits, target, weight),
            "strong": losses.cross_entropy(strong.logits, target, weight),
            "FSR": self.helpers[0](self.student, strong.features, weak),
        }

    def result(self) -> list[Adapter]:
        return [self.student]

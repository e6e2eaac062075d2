"""Ways to learn from few or noisy labels. Each returns named losses to the one training loop.

Their structure is that of Hao Wu's thesis on weakly supervised classification. All constants are
labelmend's, so they are reconstructions.
"""

from labelmend.tasks.classes.methods.anti_curriculum import AntiCurriculum
from labelmend.tasks.classes.methods.base import Method
from labelmend.tasks.classes.methods.distillation import Distillation
from labelmend.tasks.classes.methods.dual import Dual
from labelmend.tasks.classes.methods.negative import Negative
from labelmend.tasks.classes.methods.teacher_student import TeacherStudent

METHODS: dict[str, type[Method]] = {
    "dual": Dual,
    "anti-curriculum": AntiCurriculum,
    "teacher-student": TeacherStudent,
    "negative": Negative,
}
__all__ = [
    "METHODS",
    "AntiCurriculum",
    "Distillation",
    "Dual",
    "Method",
    "Negative",
    "TeacherStudent",
]

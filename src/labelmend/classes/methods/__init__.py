"""Ways to learn from few or noisy labels. Each returns named losses to the one training loop.

Their structure is that of Hao Wu's thesis on weakly supervised classification. All constants are
labelmend's, so they are reconstructions.
"""

from labelmend.classes.methods.anti_curriculum import AntiCurriculum
from labelmend.classes.methods.base import Distillation, Method
from labelmend.classes.methods.dual import Dual
from labelmend.classes.methods.negative import Negative
from labelmend.classes.methods.teacher_student import TeacherStudent

METHODS: dict[str, type[Method]] = {
    "dual": Dual,
    "anti-curriculum": AntiCurriculum,
    "teacher-student": TeacherStudent,
    "negative": Negative,
}
__all__ = ["METHODS", "Distillation", "Method"]

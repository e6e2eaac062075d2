"""Find and mend the wrong labels in an image dataset."""

from importlib import import_module
from typing import TYPE_CHECKING

from labelmend.api.arrays import find_label_errors
from labelmend.api.cache import cache
from labelmend.api.cluster import doctor, submit
from labelmend.api.labels import audit, check, demo, mend, predict, select
from labelmend.api.models import export_model, load_model
from labelmend.api.review import apply, export, push_kili, review
from labelmend.api.splitting import split
from labelmend.core.errors import InputError, LabelmendError

if TYPE_CHECKING:
    from labelmend.deployment.loaded_model import BoxModel, ClassModel, MaskModel
    from labelmend.deployment.results import BoxResult, ClassResult, MaskResult
    from labelmend.report.summary import GateError
    from labelmend.tasks.classes.label_errors import LabelErrors
else:

    def __getattr__(name: str) -> type:
        """Import a type on first use, because its module would slow down `--help`."""
        for module, names in _TYPES_BY_MODULE.items():
            if name in names:
                return getattr(import_module(f"labelmend.{module}"), name)
        raise AttributeError(f"module 'labelmend' has no attribute {name!r}")


_TYPES_BY_MODULE = {
    "deployment.loaded_model": ("BoxModel", "ClassModel", "MaskModel"),
    "deployment.results": ("BoxResult", "ClassResult", "MaskResult"),
    "report.summary": ("GateError",),
    "tasks.classes.label_errors": ("LabelErrors",),
}
__all__ = [
    "BoxModel",
    "BoxResult",
    "ClassModel",
    "ClassResult",
    "GateError",
    "InputError",
    "LabelErrors",
    "LabelmendError",
    "MaskModel",
    "MaskResult",
    "apply",
    "audit",
    "cache",
    "check",
    "demo",
    "doctor",
    "export",
    "export_model",
    "find_label_errors",
    "load_model",
    "mend",
    "predict",
    "push_kili",
    "review",
    "select",
    "split",
    "submit",
]

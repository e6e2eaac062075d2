"""Find and mend the wrong labels in an image dataset."""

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
    from labelmend.report.summary import GateError

__all__ = [
    "GateError",
    "InputError",
    "LabelmendError",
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


def __getattr__(name: str) -> type[GateError]:
    """Import GateError on first use, because its summary's types would slow down `--help`."""
    if name != "GateError":
        raise AttributeError(f"module 'labelmend' has no attribute {name!r}")
    from labelmend.report.summary import GateError

    return GateError

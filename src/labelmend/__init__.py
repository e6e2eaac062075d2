"""Find and mend the wrong labels in an image dataset."""

from labelmend.api import (
    audit,
    cache,
    check,
    demo,
    doctor,
    export,
    mend,
    predict,
    push_kili,
    select,
    submit,
)
from labelmend.errors import GateError, InputError, LabelmendError

__all__ = [
    "GateError",
    "InputError",
    "LabelmendError",
    "audit",
    "cache",
    "check",
    "demo",
    "doctor",
    "export",
    "mend",
    "predict",
    "push_kili",
    "select",
    "submit",
]

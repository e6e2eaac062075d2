"""Find and mend the wrong labels in an image dataset."""

from labelmend.api import audit, demo, doctor, mend, predict, select, submit
from labelmend.errors import GateError, InputError, LabelmendError

__all__ = [
    "GateError",
    "InputError",
    "LabelmendError",
    "audit",
    "demo",
    "doctor",
    "mend",
    "predict",
    "select",
    "submit",
]

"""Find and mend the wrong labels in an image dataset."""

from labelmend.api import audit, demo, mend, predict
from labelmend.errors import InputError, LabelmendError

__all__ = ["InputError", "LabelmendError", "audit", "demo", "mend", "predict"]

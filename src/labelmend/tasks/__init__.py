"""The task protocols, and boxes, classes and masks behind them."""

from pkgutil import resolve_name
from typing import Any, Literal

Part = Literal["task", "predictor", "labels"]

TASKS: dict[str, dict[Part, str]] = {
    "boxes": {
        "task": "task:BoxTask",
        "predictor": "task:box_predictor",
        "labels": "labels:BoxLabels",
    },
    "classes": {
        "task": "task:ClassTask",
        "predictor": "task:class_predictor",
        "labels": "labels:ClassLabels",
    },
    "masks": {
        "task": "task:MaskTask",
        "predictor": "task:mask_predictor",
        "labels": "labels:MaskLabels",
    },
}
"""Where each task's parts lie within its package. They are imported only when they are used."""


def load_part(task: str, part: Part) -> Any:
    """Import and return one part of a task."""
    return resolve_name(f"{__name__}.{task}.{TASKS[task][part]}")

"""The steps of every verb, each a function from files to files.

`api` calls them in one process, and each pipeline component calls one. They pass small files.
Images and features never travel between steps: each reads what it needs from its store.

The steps are imported on first use, so that the verbs without a model do not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from labelmend.steps.audit import (
        embed,
        ingest,
        merge_rankings,
        predict,
        publish,
        score,
        split_folds,
        train_fold,
    )
    from labelmend.steps.inference import detect, find_images, publish_predictions
    from labelmend.steps.mend import pseudo_label, publish_mended, retrain, retrain_folds
    from labelmend.steps.select import choose, publish_selection
else:

    def __getattr__(name: str) -> object:
        for module in ("audit", "mend", "select", "inference") if name in __all__ else ():
            if step := getattr(import_module(f"{__name__}.{module}"), name, None):
                return step
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "choose",
    "detect",
    "embed",
    "find_images",
    "ingest",
    "merge_rankings",
    "predict",
    "pseudo_label",
    "publish",
    "publish_mended",
    "publish_predictions",
    "publish_selection",
    "retrain",
    "retrain_folds",
    "score",
    "split_folds",
    "train_fold",
]

"""Decide which images no model of a run may train on."""

from labelmend.core.dataset import Dataset
from labelmend.core.settings import Settings


def mark_held_out(dataset: Dataset, settings: Settings) -> None:
    """Set `held_out` on each sample of a validation or test split that the run must spare."""
    for sample in dataset.samples:
        sample.held_out = settings.reserves(sample.split)

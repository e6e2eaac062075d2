"""The results of a round, which one step passes to the next."""

from pydantic import BaseModel

from labelmend.active.record import Record
from labelmend.core.predictions import ImagePrediction


class Pick(BaseModel):
    """An image to label, and why."""

    image: str
    reason: str


class ClassShare(BaseModel):
    """The counts of one class in one column."""

    name: str
    labels: int
    predicted: int
    """Images of the pool that the model takes for this class."""
    auto_labelled: int
    checked: int
    """Images of the calibration set that would be auto-labelled as this class."""
    wrong: int
    """Those of the checked images that belong to another class."""
    missed: int
    """Calibration images of this class that would be auto-labelled as another."""


class ColumnOutcome(BaseModel):
    """The figures of one column of labels."""

    name: str
    pool: int
    sample: int = 0
    """How many labels of the calibration set count towards the bound."""
    auto_labelled: int = 0
    more_needed: int = 0
    """About how many more random labels a first auto-label takes, at the least."""
    obstacles: list[str] = []
    """Sentences on what keeps images from being auto-labelled."""
    estimated_accuracy: float | None = None
    best_case: float | None = None
    worst_case: float | None = None
    """The accuracy on the fifth of held-out images with the lowest, and highest, predicted loss."""
    classes: list[ClassShare] = []


class Outcome(BaseModel):
    """Everything that `select` publishes, except the model."""

    record: Record
    picks: list[Pick]
    waiting: list[Pick]
    """Asked for in earlier rounds, and not yet labelled."""
    auto_labels: dict[str, dict[str, str]]
    """By image, then by column."""
    columns: list[ColumnOutcome]
    proposals: dict[str, ImagePrediction]
    """Boxes or masks to start from, for the chosen images."""
    suggested_labels: dict[str, dict[str, str]]
    """For the chosen images. The calibration set gets none, because they would bias its labels."""
    outliers: list[str]
    borderline: list[str]
    has_model: bool
    notes: list[str] = []

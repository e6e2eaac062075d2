"""What a round concludes."""

from pydantic import BaseModel

from labelmend.active.record import Record
from labelmend.core.dataset import Answer


class Pick(BaseModel):
    image: str
    reason: str


class ClassShare(BaseModel):
    name: str
    labels: int
    predicted: int
    """Images of the pool that the model takes for this class."""
    auto_labelled: int
    checked: int
    wrong: int
    """Of the sample's images that would be auto-labelled so."""
    missed: int
    """The sample's images of this class that would be auto-labelled otherwise."""


class ColumnOutcome(BaseModel):
    name: str
    pool: int
    sample: int = 0
    auto_labelled: int = 0
    more_needed: int = 0
    """The fewest further random labels with which anything could be certified."""
    estimated_accuracy: float | None = None
    best_case: float | None = None
    worst_case: float | None = None
    """The accuracy on the fifth of held-out images with the lowest, and highest, predicted loss."""
    classes: list[ClassShare] = []


class Outcome(BaseModel):
    record: Record
    picks: list[Pick]
    waiting: list[Pick]
    """Asked for in earlier rounds, and not yet labelled."""
    auto_labels: dict[str, dict[str, str]]
    """By image, then by column."""
    columns: list[ColumnOutcome]
    proposals: dict[str, Answer]
    guesses: dict[str, dict[str, str]]
    """Both are for the chosen images. The random sample gets none, which could sway its labels."""
    outliers: list[str]
    borderline: list[str]
    has_model: bool

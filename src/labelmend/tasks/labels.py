"""What reviews, exports and reports need to know of a task's labels. None of it needs a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from labelmend.core.dataset import Dataset, Finding, Head, Ring, Sample, Xyxy
from labelmend.core.predictions import ImagePrediction
from labelmend.data.mask_files import Indices
from labelmend.storage.base import Store
from labelmend.tasks import load_part

Display = Literal["boxes", "gallery", "layers"]
"""How an image's labels are shown: drawn on it, as a tile among its class, or as overlays."""


class NamedBox(NamedTuple):
    """A box to show to a reviewer. `probability` is that of a proposal, and 0 for a given box."""

    label: str
    xyxy: Xyxy
    probability: float
    where: str = ""
    """The place of the given label that it is, or that it replaces."""
    ignore: bool = False
    new_outline: Sequence[Ring] = ()
    """The polygons that a fix gives it."""


class LabelColumn(NamedTuple):
    """A column of labels of the whole image."""

    name: str
    heads: list[Head]
    choices: list[str]
    """The classes or the tags that a reviewer can choose from."""
    allows_several: bool


@dataclass
class ImageLabels:
    """One image's labels, in the terms that labelling tools share."""

    boxes: list[NamedBox] = field(default_factory=list)
    cells: dict[str, list[str]] = field(default_factory=dict)
    """The class, or the tags, of each label column."""
    mask: Indices | None = None


@dataclass
class Proposal:
    """What a run proposes for one image."""

    fixes: list[Finding]
    prediction: ImagePrediction
    """The boxes or the mask that `select` predicts."""
    cells: dict[str, str]
    """The class labels that `select` predicts, by column."""


class TaskLabels(ABC):
    """Operations on the labels of one dataset that depend on its task."""

    display: ClassVar[Display]
    unlabelled_note: ClassVar[str]
    """What a summary says of unlabelled images, with a place for their number."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def label_columns(self) -> list[LabelColumn]:
        """Return the columns that label whole images. A task that labels shapes has none."""
        return []

    @abstractmethod
    def current_fix(self, fix: Finding, sample: Sample) -> Finding | None:
        """Return an earlier run's fix as it applies to the sample today.

        The result is None if the label has changed since, or if the fix has been made.
        """

    def new_label_key(self, finding: Finding, sample: Sample) -> str | None:
        """Name the new label of the image that a finding is a part of, if there is one.

        Findings with the same key are written all together or not at all, because a part of such
        a label would say that the rest is absent.
        """
        return None

    @abstractmethod
    def with_proposal(self, sample: Sample, proposal: Proposal, data: Store) -> ImageLabels:
        """Return the sample's labels as they would be if the proposal were accepted."""

    def prediction_folders(self, images: list[str]) -> list[str]:
        """Return the folders that `prediction_files` will write into for these images.

        Raises:
            InputError: The files of two images would have the same name.
        """
        return []

    @abstractmethod
    def prediction_files(self, predictions: dict[str, ImagePrediction]) -> dict[str, bytes]:
        """Return `predictions.csv` and any other files, given a prediction for every sample."""

    def predicted_classes(self, prediction: ImagePrediction) -> list[str]:
        """Return the dataset's name for the class of each label in a prediction."""
        return [label.label for label in prediction.labels]


def labels_for(dataset: Dataset) -> TaskLabels:
    """Return the label operations of the dataset's task."""
    labels: TaskLabels = load_part(dataset.task, "labels")(dataset)
    return labels

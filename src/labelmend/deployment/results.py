"""What a loaded model returns for one image."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class BoxResult:
    """The objects in an image, the most confident first."""

    xyxy: NDArray[np.float64]
    """[boxes, 4]: left, top, right and bottom, in pixels of the upright image."""
    confidences: NDArray[np.float64]
    """They order the boxes, but are not probabilities."""
    class_ids: NDArray[np.int64]
    """Indices into the model's `classes`."""
    labels: list[str]
    """The names of those classes."""


@dataclass(frozen=True, eq=False)
class ClassResult:
    """The labels of a whole image."""

    labels: dict[str, str]
    """The predicted cell of each label column. Class folders are the one column `label`."""
    confidences: dict[str, float]
    """The probability of each cell. For a cell of tags, it is that of the least certain tag."""
    probabilities: NDArray[np.float32]
    """The probability of each of the model's `classes`."""

    @property
    def label(self) -> str:
        """The cell of the first label column, which for most models is the only one."""
        return next(iter(self.labels.values()))

    @property
    def confidence(self) -> float:
        """The probability of `label`."""
        return next(iter(self.confidences.values()))


@dataclass(frozen=True, eq=False)
class MaskResult:
    """The class of each pixel of an image."""

    mask: NDArray[np.uint8]
    """[height, width] of the upright image: indices into the model's `classes`."""
    confidence: float
    """The mean probability of the predicted classes, over the image."""
    labels: list[str]
    """The names of the classes that occur in the mask."""

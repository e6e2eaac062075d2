"""What a fold's model says of one held-out image. Scoring needs nothing else from it."""

import numpy as np
from pydantic import BaseModel

from labelmend.boxes.geometry import Floats, as_array
from labelmend.boxes.matching import Ints
from labelmend.boxes.plan import Query
from labelmend.dataset import Xyxy


class Sight(BaseModel):
    """What the head sees at a box in one view."""

    xyxy: Xyxy
    """Where the tokens within the box place their object."""
    spread: Xyxy
    """How far off each of those edges is expected to be, as a share of the object's size."""
    confidence: float
    support: float
    """The best overlap of the box with any one token's box, discounted by its confidence."""
    filled: tuple[float, float]
    """The share of the box that lies on objects: by the whole head, and by each token alone."""
    outline: tuple[float, float]
    """The overlap of the box with all that lies on objects, likewise."""


class Look(BaseModel):
    wide: Sight
    close: Sight
    objectness: float
    """Log-odds that the close view shows an object and not background."""
    classes: tuple[list[float], list[float]]
    """Log-probabilities of the classes, from the close view's classifier and from the head."""


class Detection(BaseModel):
    label: int
    confidence: float
    xyxy: Xyxy
    look: Look | None = None
    """The second look, which is taken only where no label is."""


class Prediction(BaseModel):
    image: str
    detections: list[Detection]
    """Most confident first."""
    looks: list[tuple[Query, Look]]
    """The image's labels in order, then its decoys."""

    @property
    def xyxy(self) -> Floats:
        return as_array([detection.xyxy for detection in self.detections])

    @property
    def classes(self) -> Ints:
        return np.array([detection.label for detection in self.detections], np.int64)

"""What is known of a dataset once it has been read, whatever its format."""

import hashlib

from pydantic import BaseModel

Xyxy = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright image."""


class Box(BaseModel):
    label: int
    xyxy: Xyxy
    ignore: bool = False
    """A COCO crowd or a difficult VOC object: never judged, and nothing is missing under it."""
    where: str = ""
    """The line or the position within the label file."""


class Sample(BaseModel):
    """One readable image."""

    image: str
    digest: str
    width: int
    height: int
    fingerprint: str
    """A tiny grey thumbnail, to find near-duplicates by."""
    deep_peak: int = 0
    """The brightest value of an image of more than 8 bits; 0 for any other."""
    label_file: str = ""
    """Empty for an unlabelled image, which is not the same as one labelled with no boxes."""
    boxes: list[Box] = []
    damaged: bool = False
    """Some of its labels could not be read, so what lies outside its boxes is not background."""

    @property
    def trainable(self) -> bool:
        return bool(self.label_file) and not self.damaged

    @property
    def objects(self) -> list[Box]:
        return [box for box in self.boxes if not box.ignore]

    @property
    def shows_objects(self) -> bool:
        """Whether a model can learn from it what an object looks like."""
        return self.trainable and bool(self.objects)


class Finding(BaseModel):
    """Something to look at: a label error with its probability, or lint, which is certain."""

    image: str
    kind: str
    score: float = 1.0
    file: str = ""
    where: str = ""
    given_label: str = ""
    given_xyxy: Xyxy | None = None
    proposed_label: str = ""
    proposed_xyxy: Xyxy | None = None
    detail: str = ""


class Dataset(BaseModel):
    format: str
    classes: list[str]
    samples: list[Sample]
    lint: list[Finding] = []
    deep_white: int = 65535
    """The pixel value that stands for white in the images of more than 8 bits."""

    def digest(self) -> str:
        """Changes when an image, its path, a label or a class name does."""
        labels = {"image": True, "digest": True, "boxes": True, "label_file": True}
        content = self.model_dump_json(include={"classes": True, "samples": {"__all__": labels}})
        return hashlib.sha256(content.encode()).hexdigest()

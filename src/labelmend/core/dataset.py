"""What is known of a dataset once it has been read, whatever its format."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

Xyxy = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright image."""
Columns = NDArray[np.floating]
TaskKind = Literal["boxes", "classes", "masks"]
Split = Literal["train", "val", "test"]
SOUND_LABEL_LINT = ("conflicting_duplicate", "split_leak", "conflicting_decisions")
"""The kinds of lint that do not mean that an image's labels may have been misread."""
UNLABELLED = 255
"""In a mask."""


class Box(BaseModel):
    label: int
    xyxy: Xyxy
    ignore: bool = False
    """A COCO crowd or a difficult VOC object: never judged, and nothing is missing under it."""
    where: str = ""
    """The line or the position within the label file."""


class Edit(BaseModel):
    """Within a region, pixels of one class get another."""

    region: str
    given: int
    label: int


class Mask(BaseModel):
    """A full mask, scribbles or clicks. The pixels stay in the sample's label file."""

    digest: str
    pixels: dict[int, int]
    """How many each class has."""
    edits: list[Edit] = []
    drawn: str = ""
    """The pixels themselves, packed, where the label file holds only shapes."""


class Coding(BaseModel):
    """What the values in a dataset's mask files stand for."""

    classes: dict[int, int] = {}
    coloured: bool = False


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
    mask: Mask | None = None
    labels: list[int] = []
    """Of the whole image: one of the dataset's classes for each head that has a label here."""
    where: str = ""
    """The line that holds those."""
    lone: dict[str, str] = {}
    """Its cells in the columns that have too few classes to be a head yet."""
    group: str = ""
    scribbled: bool = False
    """Its mask holds only strokes or clicks, so `mend` completes it."""
    damaged: bool = False
    """Some of its labels could not be read, so what lies outside its boxes is not background."""
    split: Split = "train"
    held_out: bool = False
    """No model of this run may train on it. It is a validation or test image, or resembles one."""
    id: str = ""
    """What its label file calls it, in formats that number their images."""
    model_labelled: bool = False
    """An earlier `mend` changed or made its labels."""

    @property
    def trainable(self) -> bool:
        return bool(self.label_file) and not self.damaged

    @property
    def objects(self) -> list[Box]:
        return [box for box in self.boxes if not box.ignore]

    @property
    def taught(self) -> set[int]:
        """The classes that a model can learn from it."""
        named = {*self.labels, *(box.label for box in self.objects)}
        return named.union(self.mask.pixels if self.mask else ()) if self.trainable else set()

    def shard(self, shards: int) -> int:
        return int(self.digest, 16) % shards

    def in_pixels(self, xyxy: Xyxy) -> Xyxy:
        x1, y1, x2, y2 = xyxy
        return x1 * self.width, y1 * self.height, x2 * self.width, y2 * self.height


def rarest_first(
    samples: list[Sample], classes: Callable[[Sample], Collection[int]]
) -> list[Sample]:
    """The classes take turns, so that a cut anywhere in the list spares the rare ones."""
    seen, turns = Counter[int](), []
    for sample in samples:
        seen.update(own := classes(sample))
        turns.append(min(seen[label] for label in own))
    return [samples[i] for i in np.argsort(turns, kind="stable")]


class Head(BaseModel):
    """One question about each image. A column of tags has a head for each: absent, or present."""

    name: str
    column: str
    classes: list[str]
    first: int = 0
    """Where its classes start among the dataset's."""
    tag: str = ""
    separator: str = ""
    nothing: str = ""
    """What its column says of an image with no tag."""

    def given(self, sample: Sample) -> int:
        """The index among its own classes; -1 for no label."""
        for label in sample.labels:
            if 0 <= label - self.first < len(self.classes):
                return label - self.first
        return -1

    def own(self, by_class: Columns) -> Columns:
        """Its part of an array whose last dimension runs over the dataset's classes."""
        return by_class[..., self.first : self.first + len(self.classes)]


def cell_of(heads: list[Head], labels: Iterable[str]) -> str:
    """The text in a column, from a class of each of its heads."""
    said = [label for head, label in zip(heads, labels, strict=True) if head.tag in ("", label)]
    return heads[0].separator.join(said) or heads[0].nothing


class Finding(BaseModel):
    """Something to look at: a label error with its probability, or lint, which is certain."""

    image: str
    kind: str
    score: float = 1.0
    certainty: float = 1.0
    """The probability that the proposed fix is the right one, which is never above the score."""
    file: str = ""
    where: str = ""
    head: str = ""
    given_label: str = ""
    given_xyxy: Xyxy | None = None
    proposed_label: str = ""
    proposed_xyxy: Xyxy | None = None
    detail: str = ""
    region: str = ""
    """The part of a mask that is meant."""
    layers: list[str] = []
    """Where the cache holds a completed mask, and the map of its uncertainty."""

    def because(self, cause: str) -> "Finding":
        """The same finding, with why it was not acted on."""
        return self.model_copy(update={"detail": f"{self.detail}; not changed, as {cause}"})


def by_image(findings: Iterable[Finding]) -> defaultdict[str, list[Finding]]:
    """Images, and the findings of each, keep their order."""
    grouped = defaultdict(list)
    for finding in findings:
        grouped[finding.image].append(finding)
    return grouped


class Found(BaseModel):
    """What a saved model finds in an image."""

    label: str
    confidence: float
    xyxy: Xyxy | None = None


class Answer(BaseModel):
    """All that a saved model says of one image."""

    found: list[Found]
    mask: str = ""
    """A PNG of class indices, in base64."""
    doubt: float = 0
    """How much a label of this image would tell the model."""

    def without_boxes_below(self, confidence: float) -> "Answer":
        kept = [one for one in self.found if not one.xyxy or one.confidence >= confidence]
        return self.model_copy(update={"found": kept})


class Dataset(BaseModel):
    task: TaskKind
    format: str
    classes: list[str]
    samples: list[Sample]
    heads: list[Head] = []
    """Empty unless the labels are of whole images."""
    columns: list[str] = []
    """Those that hold such labels, or are still empty."""
    coding: Coding | None = None
    """None unless the labels are of pixels."""
    lint: list[Finding] = []
    copies: list[list[int]] = []
    """Sets of samples that hold one picture."""
    notes: list[str] = []
    deep_white: int = 65535
    """The pixel value that stands for white in the images of more than 8 bits."""
    class_ids: dict[str, dict[str, str]] = {}
    """Class names by id: for each label file that numbers them itself, and under "" for others."""
    file_digests: dict[str, str] = {}
    """Of the files that the labels were read from."""

    def borrow(self, heads: list[Head], classes: list[str]) -> None:
        """Take a model's classes, if it has none of its own yet."""
        if heads and not self.heads:
            self.heads, self.classes = heads, classes
            self.columns = list(dict.fromkeys(head.column for head in heads))

    def count_labels(self, sample: Sample) -> int:
        """A cell of tags is one label, and so is each class in a mask."""
        columns = {head.column for head in self.heads if head.given(sample) >= 0}
        return len(sample.objects) + len(columns) + len(sample.mask.pixels if sample.mask else ())

    def labels_of(self, sample: Sample) -> list[object] | None:
        """What its labels say, however they are numbered or ordered. None if it is unlabelled."""
        said = ((self.classes[box.label], box.xyxy, box.ignore) for box in sample.boxes)
        named = [self.classes[label] for label in sample.labels]
        named += [sample.mask.digest] if sample.mask else []
        return [*sorted(said), *named] if sample.label_file else None

    def digest(self) -> str:
        """Changes when an image, its path, a label or a class name does."""
        labels = {"image": True, "digest": True, "boxes": True, "label_file": True}
        labels |= {"labels": True} if self.heads else {"mask": True} if self.coding else {}
        content = self.model_dump_json(include={"classes": True, "samples": {"__all__": labels}})
        return hashlib.sha256(content.encode()).hexdigest()

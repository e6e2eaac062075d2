"""A dataset as it is known after reading, whatever its format."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from operator import not_
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from labelmend.core.hashing import digest
from labelmend.core.opinions import SecondOpinions

Xyxy = tuple[float, float, float, float]
"""Left, top, right and bottom, as fractions of the upright image."""
Fraction = Annotated[float, Field(ge=0, le=1)]
Ring = Annotated[list[tuple[Fraction, Fraction]], Field(min_length=3)]
"""The corners of a polygon, as fractions of the upright image."""
FloatArray = NDArray[np.floating]
TaskKind = Literal["boxes", "classes", "masks"]
Split = Literal["train", "val", "test"]
SOUND_LABEL_LINT = (
    *("conflicting_duplicate", "split_leak", "conflicting_decisions", "duplicate_image"),
    *("blank_image", "dark_image", "blurred_image"),
)
"""The kinds of lint that do not mean that an image's labels may have been misread."""
UNLABELLED = 255
"""The value of a mask's pixels that have no class."""


class Box(BaseModel):
    """A labelled box. `label` is an index into the dataset's classes."""

    label: int
    xyxy: Xyxy
    ignore: bool = False
    """Whether it is a region to ignore, such as a COCO crowd or a difficult VOC object.

    Such a box is never scored, and no object within it counts as missing.
    """
    where: str = ""
    """The line or the position within the label file."""
    outline: str = Field(default="", exclude_if=not_)
    """The polygons of its object, as `polygons.pack` stores them. A mask is traced into some."""
    oriented: bool = Field(default=False, exclude_if=not_)
    """Whether `outline` is only the corners of a rotated box, and does not follow the object."""
    keypoints: str = Field(default="", exclude_if=not_)
    """Its labelled keypoints, packed as if they were one polygon."""

    @property
    def is_outlined(self) -> bool:
        """Whether it has an outline that is meant to follow its object."""
        return bool(self.outline) and not self.oriented


class MaskEdit(BaseModel):
    """A change to a mask: within `region`, pixels of the class `given` get the class `label`."""

    region: str
    given: int
    label: int


class Mask(BaseModel):
    """A full mask, scribbles or clicks. The pixels stay in the sample's label file."""

    digest: str
    pixels: dict[int, int]
    """The number of pixels of each class."""
    edits: list[MaskEdit] = []
    """The changes that are applied whenever the mask is loaded."""
    drawn: str = ""
    """The packed pixels themselves, if the label file holds shapes rather than pixels."""


class MaskEncoding(BaseModel):
    """What the pixel values in a dataset's mask files stand for."""

    classes: dict[int, int] = {}
    """The class index of each pixel value."""
    coloured: bool = False
    """Whether the values are packed RGB colours rather than indices."""
    sharp_values: list[int] = []
    """For masks with blurred edges, the values that were meant. Each pixel takes the nearest."""


class Sample(BaseModel):
    """One readable image, with its labels."""

    image: str
    """The path within the dataset."""
    digest: str
    """The digest of the image file."""
    width: int
    height: int
    fingerprint: str
    """A tiny grey thumbnail, by which near-duplicates are found."""
    preview: bytes = Field(default=b"", exclude=True, repr=False)
    """A larger thumbnail, by which cropped copies are found. Only ingest has it."""
    defect: str = ""
    """The kind of lint of an image that is blank, very dark or very blurred."""
    deep_peak: int = 0
    """The brightest value of an image of more than 8 bits, and 0 for any other image."""
    label_file: str = ""
    """It is empty for an unlabelled image. An image that is labelled with no boxes has one."""
    boxes: list[Box] = []
    mask: Mask | None = None
    labels: list[int] = []
    """The labels of the whole image: one of the dataset's classes for each labelled head."""
    where: str = ""
    """The line of the label file that holds `labels`."""
    pending_cells: dict[str, str] = {}
    """The image's cells in the label columns that have too few classes to be a head yet."""
    group: str = ""
    """Images with the same group, such as a patient or a video, share a fold."""
    scribbled: bool = False
    """Whether its mask holds only strokes or clicks, which `mend` completes."""
    damaged: bool = False
    """Whether some of its labels could not be read. No model trains on such an image."""
    split: Split = "train"
    held_out: bool = False
    """Whether it is a validation or test image, or would leak one, so that it must not train."""
    id: str = ""
    """What its label file calls it, in formats that number their images."""
    model_labelled: bool = False
    """Whether an earlier `mend` changed or made its labels."""

    @property
    def trainable(self) -> bool:
        """Whether it is labelled, and all of its labels could be read."""
        return bool(self.label_file) and not self.damaged

    @property
    def objects(self) -> list[Box]:
        """The boxes, without the regions to ignore."""
        return [box for box in self.boxes if not box.ignore]

    @property
    def class_ids(self) -> set[int]:
        """The classes that a model can learn from this image."""
        if not self.trainable:
            return set()
        in_mask = self.mask.pixels if self.mask else ()
        return {*self.labels, *(box.label for box in self.objects), *in_mask}

    def shard(self, shards: int) -> int:
        """Return the shard that embeds this image. It depends on the image's content alone."""
        return int(self.digest, 16) % shards

    def in_pixels(self, xyxy: Xyxy) -> Xyxy:
        """Convert a box from fractions of this image to pixels."""
        x1, y1, x2, y2 = xyxy
        return x1 * self.width, y1 * self.height, x2 * self.width, y2 * self.height


def rarest_first(
    samples: list[Sample], classes_of: Callable[[Sample], Collection[int]]
) -> list[Sample]:
    """Sort samples so that the classes take turns. A cut at any length then keeps the rare ones."""
    seen, turns = Counter[int](), []
    for sample in samples:
        class_ids = classes_of(sample)
        seen.update(class_ids)
        turns.append(min(seen[class_id] for class_id in class_ids))
    return [samples[row] for row in np.argsort(turns, kind="stable")]


class Head(BaseModel):
    """One classification problem within a dataset of class labels.

    A plain label column is one head. A column of tags has a head for each tag, whose two classes
    are its absence and its presence. The dataset's classes are those of all heads, in order.
    """

    name: str
    column: str
    classes: list[str]
    first: int = 0
    """The index of its first class among the dataset's classes."""
    tag: str = ""
    separator: str = ""
    """The text between the tags in a cell."""
    nothing: str = ""
    """The cell of an image with no tag, such as `No Finding`."""

    def given(self, sample: Sample) -> int:
        """Return the sample's label as an index into this head's classes, or -1 if it has none."""
        for label in sample.labels:
            if 0 <= label - self.first < len(self.classes):
                return label - self.first
        return -1

    def part_of(self, by_class: FloatArray) -> FloatArray:
        """Return a view of this head's part of an array whose last axis is all heads' classes."""
        return by_class[..., self.first : self.first + len(self.classes)]


def cell_of(heads: list[Head], labels: Iterable[str]) -> str:
    """Return the text of a cell, given its column's heads and a class name for each of them."""
    parts = [label for head, label in zip(heads, labels, strict=True) if head.tag in ("", label)]
    return heads[0].separator.join(parts) or heads[0].nothing


class Finding(BaseModel):
    """A suspected label error with its proposed fix, a new label, or lint, which is certain."""

    image: str
    kind: str
    score: float = 1.0
    """The probability that the given label is wrong."""
    certainty: float = 1.0
    """The probability that the proposed fix is the right one, which is never above the score."""
    file: str = ""
    where: str = ""
    """The line or the position within `file`."""
    head: str = ""
    given_label: str = ""
    given_xyxy: Xyxy | None = None
    proposed_label: str = ""
    proposed_xyxy: Xyxy | None = None
    proposed_outline: list[Ring] = Field(default=[], exclude_if=not_)
    """The polygons that the object gets. Without any, it keeps those that it has."""
    detail: str = ""
    """The finding in words."""
    obstacle: str = ""
    """Why the data cannot support the fix, however certain it seems. It then awaits a person."""
    region: str = ""
    """The packed part of a mask that the finding is about."""
    layers: list[str] = []
    """The names in the cache of a completed mask and of the map of its uncertainty."""

    def with_cause(self, cause: str) -> Finding:
        """Return a copy whose detail says why the fix was not made."""
        return self.model_copy(update={"detail": f"{self.detail}; not changed, as {cause}"})


def by_image(findings: Iterable[Finding]) -> defaultdict[str, list[Finding]]:
    """Group findings by image. The images, and the findings of each, keep their order."""
    grouped = defaultdict(list)
    for finding in findings:
        grouped[finding.image].append(finding)
    return grouped


class Dataset(BaseModel):
    """All images and labels of a dataset, and what was noticed while reading them."""

    task: TaskKind
    format: str
    classes: list[str]
    samples: list[Sample]
    heads: list[Head] = []
    """It is empty unless the labels are of whole images."""
    columns: list[str] = []
    """The columns of whole-image labels, including those that are still empty."""
    mask_encoding: MaskEncoding | None = None
    """It is None unless the labels are masks."""
    lint: list[Finding] = []
    copies: list[list[int]] = []
    """Sets of samples that show the same picture, as indices."""
    similar_pairs: list[tuple[int, int, float]] = []
    """The indices of two copies, near-duplicates or neighbouring frames, and their distance."""
    metadata: dict[str, dict[str, str]] = {}
    """Facts other than labels, such as the annotator, by column and then by image."""
    notes: list[str] = []
    """Sentences for the summary."""
    deep_white: int = 65535
    """The pixel value that stands for white in the images of more than 8 bits."""
    class_names_by_id: dict[str, dict[str, str]] = {}
    """The class ids of each label file that defines its own. The key "" is for all other files."""
    file_digests: dict[str, str] = {}
    """The digest of each file that the labels were read from."""
    has_declared_classes: bool = False
    """Whether the classes come from a list of names, and so depend on no label."""
    opinions: SecondOpinions = SecondOpinions()
    """The pretrained models that the run asks about it. Ingest chooses them."""

    @property
    def has_labels(self) -> bool:
        """Whether any image has a label to learn from. Otherwise there are only class names."""
        return any(sample.class_ids and not sample.held_out for sample in self.samples)

    def adopt_classes(self, heads: list[Head], classes: list[str]) -> None:
        """Take the heads and classes of a model, if the dataset has no heads yet."""
        if heads and not self.heads:
            self.heads, self.classes = heads, classes
            self.columns = list(dict.fromkeys(head.column for head in heads))

    def count_labels(self, sample: Sample) -> int:
        """Count a sample's labels. A cell of tags is one label, and so is each class in a mask."""
        columns = {head.column for head in self.heads if head.given(sample) >= 0}
        return len(sample.objects) + len(columns) + len(sample.mask.pixels if sample.mask else ())

    def labels_of(self, sample: Sample) -> list[object] | None:
        """Return a sample's labels in a form that depends on neither class ids nor box order.

        The result is None if the sample is unlabelled.
        """
        if not sample.label_file:
            return None
        boxes = sorted(
            (self.classes[box.label], box.xyxy, box.ignore, box.outline) for box in sample.boxes
        )
        names = [self.classes[label] for label in sample.labels]
        return [*boxes, *names, *([sample.mask.digest] if sample.mask else [])]

    def digest(self, with_shapes: bool = True) -> str:
        """Return a digest that changes when an image, its path, a label or a class name does.

        Users keep it in `summary.json`, so the fields that it covers must keep their names.
        Without shapes it ignores outlines and keypoints, as release 0.1.0 did.
        """
        fields = {"image", "digest", "boxes", "label_file"}
        if self.heads:
            fields.add("labels")
        if self.mask_encoding:
            fields.add("mask")
        shapes = {"boxes": {"__all__": {"outline", "oriented", "keypoints"}}}
        content = self.model_dump_json(
            include={"classes": True, "samples": {"__all__": fields}},
            exclude=None if with_shapes else {"samples": {"__all__": shapes}},
        )
        return digest(content.encode())

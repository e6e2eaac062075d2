"""The format of `decisions.json`, which a review saves. Later releases must still open it.

Version 1 holds decisions about single fixes. Version 2 adds decisions about whole images.
"""

import json
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from labelmend.core.dataset import Finding, Sample, TaskKind
from labelmend.core.geometry import SAME_LABEL_IOU, SAME_OBJECT_IOU, pair_iou
from labelmend.core.hashing import digest
from labelmend.core.stored import load_versioned
from labelmend.data import mask_files
from labelmend.data.images import UnreadableImageError
from labelmend.review.label_state import LabelState

FORMAT_VERSION = 2
FILE = "decisions.json"
LAYER_NAME = re.compile(r"layers/[0-9a-f]+\.png")
"""The name of a completed mask in the cache. A decision may refer to nothing else there."""


def short_digest(sample: Sample) -> str:
    """Return the start of the image's digest, by which a decision recognises its image."""
    return sample.digest[:16]


def _require_usable(finding: Finding) -> Finding:
    if len(finding.layers) not in (0, 2) or not all(map(LAYER_NAME.fullmatch, finding.layers)):
        raise ValueError("its layers do not name a mask and its uncertainty in the cache")
    try:
        if finding.region and mask_files.region_of(finding.region, (1, 1)).ndim != 2:
            raise ValueError("its region has colours")
    except UnreadableImageError as error:
        raise ValueError(f"its region cannot be read: {error}") from error
    return finding


class FindingSnapshot(BaseModel):
    """A finding, with what must stay the same for a decision about it to hold."""

    finding: Annotated[Finding, AfterValidator(_require_usable)]
    pixels: str
    """The `short_digest` of the image."""
    painted: int = 0
    """In a mask, the number of pixels of the given class, or of all classes if none is given."""
    classes_digest: str = ""
    """For a completed mask, a digest of the class names that its pixels are indices into."""

    @classmethod
    def of(cls, finding: Finding, sample: Sample, classes: list[str]) -> Self:
        """Return the snapshot of a finding about the sample as it is now."""
        pixel_counts = sample.mask.pixels if sample.mask else {}
        painted = sum(
            count
            for label, count in pixel_counts.items()
            if finding.given_label in ("", classes[label])
        )
        snapshot = cls(finding=finding, pixels=short_digest(sample), painted=painted)
        if finding.layers:
            snapshot.classes_digest = digest(repr(classes).encode())[:16]
        return snapshot

    def is_about_same_label(self, other: FindingSnapshot) -> bool:
        """Return whether two findings in one image are about the same label or missing object."""
        first, second = self.finding, other.finding
        if self.painted != other.painted:
            return False
        if (first.head, first.given_label) != (second.head, second.given_label):
            return False
        if first.region or second.region:  # a mask has at most one finding for each class
            return True
        if first.given_xyxy or second.given_xyxy:
            return pair_iou(first.given_xyxy, second.given_xyxy) > SAME_LABEL_IOU
        return _propose_same_box(first, second)


class FixDecision(FindingSnapshot):
    """A reviewer's answer to one finding."""

    decision: Literal["accept", "reject"]
    reviewer: str = ""
    source: str = ""
    """The file that `--decisions` read it from. It is empty for the file within the dataset."""

    @property
    def image(self) -> str:
        return self.finding.image

    def agrees_with(self, other: FixDecision) -> bool:
        """Return whether two decisions about one label would have the same effect."""
        first, second = self.finding, other.finding
        if "reject" in (self.decision, other.decision):
            return self.decision == other.decision
        return first.proposed_label == second.proposed_label and _propose_same_box(first, second)


def _propose_same_box(first: Finding, second: Finding) -> bool:
    """Return whether two findings propose a box on the same object, or both propose no box."""
    boxes = first.proposed_xyxy, second.proposed_xyxy
    return boxes[0] == boxes[1] or pair_iou(*boxes) > SAME_OBJECT_IOU


class SpotCheck(BaseModel):
    """What was known when an image was drawn at random from those that were not reviewed yet."""

    population: int = Field(gt=0)
    """The number of labelled images in the ranking, whether reviewed or not."""
    expected: float = Field(gt=0, lt=1)
    """The share of the unreviewed images that was expected to be wrong."""


class ImageDecision(BaseModel):
    """A reviewer's answer about a whole image, which settles every finding about it."""

    decision: Literal["fine", "corrected", "wrong"]
    """An image is "wrong" if it has an error that the reviewer has left for another tool."""
    image: str
    pixels: str
    """The `short_digest` of the image."""
    task: TaskKind
    given: LabelState
    """The labels that the reviewer was shown."""
    labels: LabelState | None = None
    """The boxes or the class labels after a correction."""
    fixes: list[FindingSnapshot] = []
    """The regions and the completed masks that were accepted."""
    reviewer: str = Field(default="", max_length=200)
    time: AwareDatetime
    spot_check: SpotCheck | None = None
    source: str = ""
    """As for a decision about a fix."""


Decision = Annotated[FixDecision | ImageDecision, Field(discriminator="decision")]


def author_of(decision: Decision) -> str:
    """Return who made a decision, in words. Two decisions can only conflict if this differs."""
    if decision.reviewer and decision.source:
        return f"{decision.reviewer} in {decision.source}"
    return decision.reviewer or decision.source or FILE


class DecisionsFile(BaseModel):
    """The content of `decisions.json`."""

    format_version: int = FORMAT_VERSION
    decisions: list[Decision]
    """Of a reviewer's two decisions about one label or one image, the later one holds."""


def parse(content: bytes, name: str) -> list[Decision]:
    """Return the decisions in a file, which messages call `name`.

    Raises:
        InputError: The file is damaged, is of another kind, or comes from a later release.
    """
    return load_versioned(DecisionsFile, content, name).decisions


def serialise(decisions: list[Decision]) -> bytes:
    """Return the content of a file with these decisions, without the paths that they came from."""
    without_source = {"decisions": {"__all__": {"source"}}}
    content = DecisionsFile(decisions=decisions).model_dump(
        mode="json", exclude=without_source, exclude_defaults=True
    )
    return json.dumps({"format_version": FORMAT_VERSION} | content).encode()

"""The format of `decisions.json`, which the report saves. Later releases must still open it."""

import re
from typing import Literal, Self

from pydantic import BaseModel, field_validator

from labelmend.core.dataset import Finding, Sample
from labelmend.core.geometry import SAME_LABEL_IOU, SAME_OBJECT_IOU, pair_iou
from labelmend.core.hashing import digest
from labelmend.core.stored import load_versioned

FORMAT_VERSION = 1
FILE = "decisions.json"
LAYER_NAME = re.compile(r"layers/[0-9a-f]+\.png")
"""The name of a completed mask in the cache. A decision may refer to nothing else there."""


def short_digest(sample: Sample) -> str:
    """Return the start of the image's digest, by which a decision recognises its image."""
    return sample.digest[:16]


class FindingSnapshot(BaseModel):
    """A finding, with what must stay the same for a decision about it to hold."""

    finding: Finding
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


class Decision(FindingSnapshot):
    """A reviewer's answer to one finding."""

    decision: Literal["accept", "reject"]
    source: str = ""
    """The file that `--decisions` read it from. It is empty for the file within the dataset."""

    @field_validator("finding")
    @classmethod
    def _check_layers(cls, finding: Finding) -> Finding:
        if len(finding.layers) not in (0, 2) or not all(map(LAYER_NAME.fullmatch, finding.layers)):
            raise ValueError("its layers do not name a mask and its uncertainty in the cache")
        return finding

    def agrees_with(self, other: Decision) -> bool:
        """Return whether two decisions about one label would have the same effect."""
        first, second = self.finding, other.finding
        if "reject" in (self.decision, other.decision):
            return self.decision == other.decision
        return first.proposed_label == second.proposed_label and _propose_same_box(first, second)


def _propose_same_box(first: Finding, second: Finding) -> bool:
    """Return whether two findings propose a box on the same object, or both propose no box."""
    boxes = first.proposed_xyxy, second.proposed_xyxy
    return boxes[0] == boxes[1] or pair_iou(*boxes) > SAME_OBJECT_IOU


class DecisionsFile(BaseModel):
    """The content of `decisions.json`."""

    format_version: int = FORMAT_VERSION
    decisions: list[Decision]
    """Of two decisions about one label, the later one holds."""


def parse(content: bytes, name: str) -> list[Decision]:
    """Return the decisions in a file, which messages call `name`.

    Raises:
        InputError: The file is damaged, is of another kind, or comes from a later release.
    """
    return load_versioned(DecisionsFile, content, name).decisions


def serialise(decisions: list[Decision]) -> bytes:
    """Return the content of a file with these decisions, without the paths that they came from."""
    without_source = {"decisions": {"__all__": {"source"}}}
    file = DecisionsFile(decisions=decisions)
    return file.model_dump_json(indent=1, exclude=without_source).encode()

"""`decisions.json`, as the report saves it. Later releases must open it."""

import json
from collections import defaultdict
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from labelmend.core.dataset import Dataset, Finding, Sample, Xyxy
from labelmend.core.errors import InputError
from labelmend.core.geometry import as_array, iou
from labelmend.core.results import Assessment, Mending, Verdict
from labelmend.data.provenance import ACCEPTED

FORMAT_VERSION = 1
FILE = "decisions.json"
SAME_LABEL, SAME_OBJECT = 0.98, 0.5
"""The overlap of two boxes that are one label, and of two proposals for one object."""


class Subject(BaseModel):
    """A finding, and what must be as it was for a decision on it to hold."""

    finding: Finding
    pixels: str
    painted: int = 0
    """The pixels of the given class, in a mask."""

    @classmethod
    def of(cls, finding: Finding, sample: Sample, classes: list[str]) -> Self:
        counts = sample.mask.pixels if sample.mask else {}
        own = (n for label, n in counts.items() if finding.given_label in ("", classes[label]))
        bare = finding.model_copy(update={"layers": []})
        return cls(finding=bare, pixels=sample.digest[:16], painted=sum(own))

    def same_label(self, other: "Subject") -> bool:
        ours, theirs = self.finding, other.finding
        if (self.painted, ours.head, ours.given_label) != (
            other.painted,
            theirs.head,
            theirs.given_label,
        ):
            return False
        if ours.region or theirs.region:
            return True
        if ours.given_xyxy or theirs.given_xyxy:
            return _overlap(ours.given_xyxy, theirs.given_xyxy) > SAME_LABEL
        return ours.proposed_xyxy == theirs.proposed_xyxy or (
            _overlap(ours.proposed_xyxy, theirs.proposed_xyxy) > SAME_OBJECT
        )


class Decision(Subject):
    decision: Literal["accept", "reject"]


class Decisions(BaseModel):
    format_version: int = FORMAT_VERSION
    decisions: list[Decision] = []
    """Of two on one label, the later holds."""


def parse(content: bytes, name: str) -> list[Decision]:
    try:
        stated = json.loads(content)
        if stated["format_version"] > FORMAT_VERSION:
            raise InputError(f"{name} was saved by a later labelmend; upgrade to open it")
        return Decisions.model_validate(stated | {"decisions": stated["decisions"]}).decisions
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{name}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise InputError(
            f"{name} holds no decisions as the report saves them: {error!r}"
        ) from error


def _overlap(first: Xyxy | None, second: Xyxy | None) -> float:
    return float(iou(as_array([first]), as_array([second]))[0, 0]) if first and second else 0


class Review:
    """Decisions, held against a dataset as it is now."""

    def __init__(self, decisions: list[Decision], dataset: Dataset) -> None:
        self.dataset, self.samples = dataset, {sample.image: sample for sample in dataset.samples}
        self.by_image = defaultdict[str, list[Decision]](list)
        by_pixels = {sample.digest[:16]: sample for sample in dataset.samples} if decisions else {}
        for decision in decisions:
            sample = self.samples.get(decision.finding.image)
            if not sample or sample.digest[:16] != decision.pixels:
                sample = by_pixels.get(decision.pixels)  # it was renamed
            if sample:
                own = self.by_image[sample.image]
                own[:] = [
                    *(earlier for earlier in own if not earlier.same_label(decision)),
                    decision,
                ]

    def kept(self) -> bytes:
        """The rejections, for the mended dataset to carry."""
        rejected = [d for own in self.by_image.values() for d in own if d.decision == "reject"]
        return Decisions(decisions=rejected).model_dump_json(indent=1).encode() * bool(rejected)

    def _decided(self, finding: Finding) -> str:
        if own := self.by_image.get(finding.image):
            subject = Subject.of(finding, self.samples[finding.image], self.dataset.classes)
            return next((decision.decision for decision in own if decision.same_label(subject)), "")
        return ""

    def quieted(self, verdict: Verdict) -> Verdict:
        """Without the findings that were rejected."""
        if self.by_image:
            verdict.ranking = sorted(map(self._quieted, verdict.ranking), key=lambda e: -e.score)
        return verdict

    def _quieted(self, entry: Assessment) -> Assessment:
        left = [finding for finding in entry.findings if self._decided(finding) != "reject"]
        if len(left) < len(entry.findings):
            gone = sum(f.score for f in entry.findings) - sum(f.score for f in left)
            entry.findings, entry.score = left, max((f.score for f in left), default=0)
            entry.expected_errors = max(0, entry.expected_errors - gone)
            entry.reason = left[0].detail if left else "what was suspect was rejected in review"
        return entry

    def obeyed(self, mending: Mending) -> Mending:
        """An accepted fix is made as the reviewer saw it, however unsure the model is."""
        masks = [f for f in (*mending.changes, *mending.doubts) if f.layers]
        accepted = [mask for mask in masks if self._decided(mask) == "accept"]
        for image, own in self.by_image.items():
            fixes = (self._fix(d, self.samples[image]) for d in own if d.decision == "accept")
            accepted += filter(None, fixes)
        sure = [
            f.model_copy(update={"certainty": 1.0, "detail": f"{ACCEPTED}: {f.detail}"})
            for f in accepted
        ]
        return Mending(
            changes=[change for change in mending.changes if not self._decided(change)] + sure,
            doubts=[doubt for doubt in mending.doubts if not self._decided(doubt)],
        )

    def _fix(self, decision: Decision, sample: Sample) -> Finding | None:
        """None if the label has changed since, or the fix is made already."""
        fix, names = (
            decision.finding.model_copy(update={"image": sample.image}),
            self.dataset.classes,
        )
        if self.dataset.heads:
            head = next((head for head in self.dataset.heads if head.name == fix.head), None)
            if not head or fix.proposed_label not in head.classes:
                return None
            return fix if [*head.classes, ""][head.given(sample)] == fix.given_label else None
        if (fix.proposed_label or fix.proposed_xyxy) and fix.proposed_label not in names:
            return None
        if self.dataset.coding:
            same = Subject.of(fix, sample, names).painted == decision.painted > 0
            return fix if same and fix.region and fix.given_label else None
        if fix.given_xyxy:
            alike = [box for box in sample.objects if names[box.label] == fix.given_label]
            alike = [box for box in alike if _overlap(box.xyxy, fix.given_xyxy) > SAME_LABEL]
            # Of two that coincide, the one that was named.
            box = min(alike, key=lambda box: box.where != fix.where, default=None)
            if not box or (fix.kind == "duplicate" and not _has_double(sample, box.xyxy)):
                return None
            moved = fix.proposed_xyxy if fix.proposed_xyxy != fix.given_xyxy else box.xyxy
            return fix.model_copy(
                update={"where": box.where, "given_xyxy": box.xyxy, "proposed_xyxy": moved}
            )
        if not fix.proposed_xyxy:
            return None if sample.label_file else fix
        own = (box.xyxy for box in sample.objects if names[box.label] == fix.proposed_label)
        return None if any(_overlap(xyxy, fix.proposed_xyxy) > SAME_OBJECT for xyxy in own) else fix


def _has_double(sample: Sample, xyxy: Xyxy) -> bool:
    return sum(_overlap(box.xyxy, xyxy) > SAME_OBJECT for box in sample.objects) > 1

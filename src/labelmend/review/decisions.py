"""`decisions.json`, as the report saves it. Later releases must open it."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Literal, Self

from pydantic import BaseModel

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.geometry import SAME_LABEL_IOU, SAME_OBJECT_IOU, pair_iou
from labelmend.core.results import Assessment, Mending, Verdict
from labelmend.core.stored import load_versioned
from labelmend.data.provenance import ACCEPTED
from labelmend.tasks.labels import labels_for

FORMAT_VERSION = 1
FILE = "decisions.json"
DIGEST_LENGTH = 16


class Subject(BaseModel):
    """A finding, with what must stay the same for a decision about it to hold."""

    finding: Finding
    pixels: str
    """The start of the image's digest."""
    painted: int = 0
    """The number of pixels of the given class, in a mask."""

    @classmethod
    def of(cls, finding: Finding, sample: Sample, classes: list[str]) -> Self:
        """Describe a finding about the sample as it is today."""
        counts = sample.mask.pixels if sample.mask else {}
        painted = sum(
            n for label, n in counts.items() if finding.given_label in ("", classes[label])
        )
        without_layers = finding.model_copy(update={"layers": []})
        return cls(finding=without_layers, pixels=sample.digest[:DIGEST_LENGTH], painted=painted)

    def same_label(self, other: "Subject") -> bool:
        """Tell whether two findings in one image are about the same label, or the same object."""
        ours, theirs = self.finding, other.finding
        if self.painted != other.painted:
            return False
        if (ours.head, ours.given_label) != (theirs.head, theirs.given_label):
            return False
        if ours.region or theirs.region:
            return True
        if ours.given_xyxy or theirs.given_xyxy:
            return pair_iou(ours.given_xyxy, theirs.given_xyxy) > SAME_LABEL_IOU
        return _same_proposed_box(ours, theirs)


class Decision(Subject):
    """A reviewer's answer to one finding."""

    decision: Literal["accept", "reject"]
    source: str = ""
    """The file that `--decisions` read it from. It is empty for the dataset's own file."""

    def agrees_with(self, other: "Decision") -> bool:
        """Tell whether two decisions about one label would have the same effect."""
        ours, theirs = self.finding, other.finding
        if "reject" in (self.decision, other.decision):
            return self.decision == other.decision
        return ours.proposed_label == theirs.proposed_label and _same_proposed_box(ours, theirs)


def _same_proposed_box(first: Finding, second: Finding) -> bool:
    boxes = first.proposed_xyxy, second.proposed_xyxy
    return boxes[0] == boxes[1] or pair_iou(*boxes) > SAME_OBJECT_IOU


class Decisions(BaseModel):
    format_version: int = FORMAT_VERSION
    decisions: list[Decision]
    """Of two decisions about one label, the later one holds."""


def parse(content: bytes, name: str) -> list[Decision]:
    """Return the decisions in a file, which messages call `name`."""
    return load_versioned(Decisions, content, name).decisions


Status = Literal["accept", "reject", "conflict", "undecided"]
CONFLICT = "the files of decisions disagree about it"
INCOMPLETE = "a new label is written whole or not at all, and a part of this one is undecided"


class Review:
    """Decisions, matched with the images of a dataset as it is today.

    A later decision in one file replaces an earlier one, and any file given with `--decisions`
    replaces the dataset's own. Where two given files disagree, neither decision holds.
    """

    def __init__(self, decisions: list[Decision], dataset: Dataset) -> None:
        self.dataset, self.labels = dataset, labels_for(dataset)
        self.samples = {sample.image: sample for sample in dataset.samples}
        self.by_image = defaultdict[str, list[Decision]](list)
        by_pixels = {s.digest[:DIGEST_LENGTH]: s for s in dataset.samples} if decisions else {}
        for decision in decisions:
            sample = self.samples.get(decision.finding.image)
            if not sample or sample.digest[:DIGEST_LENGTH] != decision.pixels:
                sample = by_pixels.get(decision.pixels)  # the image was renamed
            if sample:
                self._add(sample.image, decision)

    def _add(self, image: str, decision: Decision) -> None:
        still_valid = [
            earlier
            for earlier in self.by_image[image]
            if earlier.source not in ("", decision.source) or not earlier.same_label(decision)
        ]
        self.by_image[image] = [*still_valid, decision]

    def conflicts(self) -> Iterator[Finding]:
        """Yield a lint finding for each pair of decisions that disagree about one label."""
        for image, decisions in self.by_image.items():
            for first, second in combinations(decisions, 2):
                if first.same_label(second) and not first.agrees_with(second):
                    detail = f"{_describe(first)}, but {_describe(second)}; neither is applied"
                    yield Finding(
                        image=image,
                        kind="conflicting_decisions",
                        file=self.samples[image].label_file,
                        where=first.finding.where,
                        head=first.finding.head,
                        given_label=first.finding.given_label,
                        given_xyxy=first.finding.given_xyxy,
                        detail=detail,
                    )

    def kept(self) -> bytes:
        """Return the rejections as a file for the mended dataset, or no bytes if there are none."""
        rejections = [decision for _, decision in self._settled("reject")]
        if not rejections:
            return b""
        without_source = {"decisions": {"__all__": {"source"}}}
        file = Decisions(decisions=rejections)
        return file.model_dump_json(indent=1, exclude=without_source).encode()

    def quieted(self, verdict: Verdict) -> Verdict:
        """Remove the rejected findings from a ranking, and sort it again."""
        if self.by_image:
            ranking = map(self._without_rejected, verdict.ranking)
            verdict.ranking = sorted(ranking, key=lambda entry: -entry.score)
        return verdict

    def _without_rejected(self, entry: Assessment) -> Assessment:
        left = [finding for finding in entry.findings if self._status_of(finding) != "reject"]
        if len(left) < len(entry.findings):
            removed = sum(f.score for f in entry.findings) - sum(f.score for f in left)
            entry.findings, entry.score = left, max((f.score for f in left), default=0)
            entry.expected_errors = max(0, entry.expected_errors - removed)
            entry.reason = left[0].detail if left else "what was suspect was rejected in review"
        return entry

    def obeyed(self, proposed: Mending) -> Mending:
        """Return the model's proposals with people's decisions in their place.

        An accepted fix is made as the reviewer saw it, however unsure the model is.
        """
        status_of, findings = self._status_of, [*proposed.changes, *proposed.doubts]
        # A decision does not hold a completed mask's pixels, so those come from this run.
        accepted = [mask for mask in findings if mask.layers and status_of(mask) == "accept"]
        for sample, decision in self._settled("accept"):
            if fix := self._current_fix(decision, sample):
                accepted.append(fix)
        changes = [change for change in proposed.changes if status_of(change) == "undecided"]
        changes += [
            fix.model_copy(update={"certainty": 1.0, "detail": f"{ACCEPTED}: {fix.detail}"})
            for fix in accepted
        ]
        for_review = [doubt for doubt in proposed.doubts if status_of(doubt) == "undecided"]
        for_review += [f.because(CONFLICT) for f in findings if status_of(f) == "conflict"]
        return self._whole_labels_only(Mending(changes=changes, doubts=for_review))

    def _whole_labels_only(self, mending: Mending) -> Mending:
        """Hold back each new label of which a reviewer has left a part open."""

        def key(finding: Finding) -> tuple[str, str] | None:
            part_of = self.labels.new_label_key(finding, self.samples[finding.image])
            return (finding.image, part_of) if part_of and finding.image in self.by_image else None

        # A person who accepts an object overrules the model's "empty", and the other way round.
        accepted = {
            key(change): change.kind == "background"
            for change in mending.changes
            if key(change) and change.detail.startswith(ACCEPTED)
        }

        def is_overruled(finding: Finding) -> bool:
            is_background = finding.kind == "background"
            is_models = not finding.detail.startswith(ACCEPTED)
            return is_models and accepted.get(key(finding), is_background) != is_background

        changes = [change for change in mending.changes if not is_overruled(change)]
        for_review = [doubt for doubt in mending.doubts if not is_overruled(doubt)]
        open_labels = {key(doubt) for doubt in for_review} - {None}
        # A rejection also casts doubt on the parts of that label which nobody has looked at.
        rejected = {
            key(decision.finding.model_copy(update={"image": sample.image}))
            for sample, decision in self._settled("reject")
        } - {None}
        open_labels |= rejected & {key(c) for c in changes if not c.detail.startswith(ACCEPTED)}
        return Mending(
            changes=[change for change in changes if key(change) not in open_labels],
            doubts=for_review + [c.because(INCOMPLETE) for c in changes if key(c) in open_labels],
        )

    def _current_fix(self, decision: Decision, sample: Sample) -> Finding | None:
        fix = decision.finding.model_copy(update={"image": sample.image})
        if Subject.of(fix, sample, self.dataset.classes).painted != decision.painted:
            return None
        return self.labels.current_fix(fix, sample)

    def _settled(self, status: Status) -> Iterator[tuple[Sample, Decision]]:
        """Yield one decision for each label that has this status."""
        for image, decisions in self.by_image.items():
            for index, decision in enumerate(decisions):
                is_first = not any(earlier.same_label(decision) for earlier in decisions[:index])
                if is_first and self._status(image, decision) == status:
                    yield self.samples[image], decision

    def _status_of(self, finding: Finding) -> Status:
        if finding.image not in self.by_image:
            return "undecided"
        subject = Subject.of(finding, self.samples[finding.image], self.dataset.classes)
        return self._status(finding.image, subject)

    def _status(self, image: str, subject: Subject) -> Status:
        decisions = [decision for decision in self.by_image[image] if decision.same_label(subject)]
        if not decisions:
            return "undecided"
        if all(first.agrees_with(second) for first, second in combinations(decisions, 2)):
            return decisions[0].decision
        return "conflict"


def _describe(decision: Decision) -> str:
    if decision.decision == "reject":
        return f"{decision.source} rejects the fix"
    return f"{decision.source} accepts {decision.finding.proposed_label or 'the deletion'}"

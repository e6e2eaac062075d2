"""Apply reviewers' decisions to a ranking, and to the changes that a model proposes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Literal

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.results import AuditResult, ImageScore, Mending
from labelmend.data.change_kinds import NEW_LABEL_KINDS
from labelmend.data.provenance import ACCEPTED
from labelmend.review.decisions import (
    Decision,
    FindingSnapshot,
    FixDecision,
    ImageDecision,
    author_of,
    serialise,
)
from labelmend.review.label_state import is_of_known_class
from labelmend.review.reviewed_images import MASK_GONE, ReviewedImages, match_images
from labelmend.storage.base import Store
from labelmend.tasks.labels import labels_for

Status = Literal["accept", "reject", "conflict", "undecided"]
NewLabel = tuple[str, str]
"""An image, and the task's key for a label that the image does not have yet."""

FOUND_FINE = "found to be right in review"
CONFLICT = "its reviewers disagree about it"
INCOMPLETE = "a new label is written whole or not at all, and a part of this one is undecided"


class Review:
    """Decisions, matched with the images of a dataset as it is now.

    A reviewer's later decision in one file replaces an earlier one, and any file given with
    `--decisions` replaces the file within the dataset. Where two reviewers or two given files
    disagree, neither decision holds.

    Args:
        decisions: The decisions of the file within the dataset, followed by those of each given
            file. Those about an image that the dataset no longer has have no effect.
        dataset: The dataset.
    """

    def __init__(self, decisions: list[Decision], dataset: Dataset) -> None:
        self.dataset = dataset
        self.labels = labels_for(dataset)
        self.samples = {sample.image: sample for sample in dataset.samples}
        self.by_image = defaultdict[str, list[FixDecision]](list)
        """The decisions about single fixes, except in the images that were reviewed as a whole."""
        self.without_image: list[Decision] = []
        self.given_images: set[str] = set()
        """The images that the decisions of `--decisions` are about."""
        about_images: list[tuple[Sample, ImageDecision]] = []
        for decision, samples in match_images(decisions, dataset):
            if not samples:
                self.without_image.append(decision)
            for sample in samples:
                if decision.source:
                    self.given_images.add(sample.image)
                if isinstance(decision, ImageDecision):
                    about_images.append((sample, decision))
                else:
                    self._add(sample.image, decision)
        self.images = ReviewedImages(about_images, self.by_image, dataset)
        for image in self.images.decisions:
            self.by_image.pop(image, None)

    def _add(self, image: str, decision: FixDecision) -> None:
        def is_replaced(earlier: FixDecision) -> bool:
            may_replace = not earlier.source or author_of(earlier) == author_of(decision)
            return may_replace and earlier.is_about_same_label(decision)

        still_valid = [earlier for earlier in self.by_image[image] if not is_replaced(earlier)]
        self.by_image[image] = [*still_valid, decision]

    def conflicts(self) -> Iterator[Finding]:
        """Yield a lint finding for each pair of decisions that disagree about one label."""
        yield from self.images.conflicts.values()
        for image, decisions in self.by_image.items():
            for first, second in combinations(decisions, 2):
                if first.is_about_same_label(second) and not first.agrees_with(second):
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

    def notes(self) -> list[str]:
        """Return a note for the summary if any accepted fix can no longer be made."""
        lapsed = sum(one.decision in ("accept", "corrected") for one in self.without_image)
        lapsed += self.images.lapsed
        for sample, decision in self._decisions_with_status("accept"):
            if self.labels.display == "layers" and not decision.finding.region:
                lapsed += not self._has_same_mask(decision, sample)  # it completes the mask
            else:
                lapsed += not self._current_fix(decision, sample)
        if not lapsed:
            return []
        return [
            "Accepted fixes that no longer apply, because they have been made already or their"
            f" image or label has changed since the review: {lapsed}."
        ]

    def file_for_copy(self, made: list[Finding]) -> bytes:
        """Return the decisions that still matter in a copy with these changes, or no bytes.

        They keep later audits from raising again what a reviewer has found to be right.
        """
        kept: list[Decision] = [decision for _, decision in self._decisions_with_status("reject")]
        kept += self.images.settled_by(made)
        return serialise(kept) if kept else b""

    def remove_rejected(self, result: AuditResult) -> AuditResult:
        """Remove the rejected findings from the result's ranking, sort it again, and return it."""
        if self.by_image or self.images.changes:
            for entry in result.ranking:
                if entry.image not in self.images.changes:
                    self._remove_rejected_from(entry)
                elif self.samples[entry.image].label_file:
                    self._replace_findings(entry, self.images.changes[entry.image])
            result.ranking.sort(key=lambda entry: -entry.score)
        return result

    def _replace_findings(self, entry: ImageScore, changes: list[Finding]) -> None:
        """Make an image's entry say what its reviewer has found."""
        errors = [change for change in changes if change.kind not in NEW_LABEL_KINDS]
        entry.findings = [error for error in errors if is_of_known_class(error, self.dataset)]
        entry.score, entry.expected_errors = min(1.0, len(errors)), float(len(errors))
        entry.reason = errors[0].detail if errors else FOUND_FINE

    def _remove_rejected_from(self, entry: ImageScore) -> None:
        remaining = [finding for finding in entry.findings if self._status_of(finding) != "reject"]
        if len(remaining) == len(entry.findings):
            return
        scores = [finding.score for finding in remaining]
        removed_errors = sum(finding.score for finding in entry.findings) - sum(scores)
        entry.findings = remaining
        entry.score = max(scores, default=0)
        entry.expected_errors = max(0, entry.expected_errors - removed_errors)
        entry.reason = remaining[0].detail if remaining else "its findings were rejected in review"

    def apply_to(
        self, proposed: Mending, cache: Store | None = None, new_classes: bool = False
    ) -> Mending:
        """Return the model's proposals, overruled by the reviewers wherever they have decided.

        An accepted fix is made as the reviewer saw it, however unsure the model is.

        Args:
            proposed: What the model would change, and what it would leave for review.
            cache: Where the completed masks that reviewers saw are kept.
            new_classes: Whether a reviewer may give a label a class that the dataset lacks.
        """
        by_reviewers = self.images.apply_to(proposed, cache, new_classes)
        by_fix = self._apply_fixes(self.images.without_reviewed(proposed), cache)
        return Mending(
            changes=by_fix.changes + by_reviewers.changes,
            for_review=by_fix.for_review + by_reviewers.for_review,
        )

    def without_model(self, cache: Store) -> Mending:
        """Return the changes that the reviewers have decided on, and those that cannot be made."""
        accepted = [
            (sample, decision.finding.model_copy(update={"image": sample.image}))
            for sample, decision in self._decisions_with_status("accept")
        ]
        masks = [fix for _, fix in accepted if fix.layers]
        # Single fixes do not tell which other parts of a new label the model had proposed.
        parts = [
            fix.with_cause(INCOMPLETE)
            for sample, fix in accepted
            if self.labels.new_label_key(fix, sample) and fix.kind != "background"
        ]
        mending = self.apply_to(Mending(changes=masks, for_review=[]), cache, new_classes=True)
        partial = set(map(self._new_label_of, parts))
        changes = [one for one in mending.changes if self._new_label_of(one) not in partial]
        return Mending(changes=changes, for_review=mending.for_review + parts)

    def _apply_fixes(self, proposed: Mending, cache: Store | None) -> Mending:
        findings = [*proposed.changes, *proposed.for_review]
        accepted, for_review = [], self._with_status(proposed.for_review, "undecided")
        for mask in (
            finding for finding in self._with_status(findings, "accept") if finding.layers
        ):
            if seen := self._mask_as_seen(mask, cache):
                accepted.append(seen)
            else:
                for_review.append(mask.with_cause(MASK_GONE))
        for sample, decision in self._decisions_with_status("accept"):
            if fix := self._current_fix(decision, sample):
                accepted.append(fix)
        changes = self._with_status(proposed.changes, "undecided")
        changes += [
            fix.model_copy(update={"certainty": 1.0, "detail": f"{ACCEPTED}: {fix.detail}"})
            for fix in accepted
        ]
        for_review += [
            finding.with_cause(CONFLICT) for finding in self._with_status(findings, "conflict")
        ]
        mending = Mending(changes=changes, for_review=for_review)
        return self._hold_back_partial_labels(self._drop_overruled(mending))

    def _mask_as_seen(self, mask: Finding, cache: Store | None) -> Finding | None:
        """Return an accepted completed mask as the reviewer saw it, or None if that is gone.

        This run's model may have trained on other labels, and so have drawn another mask.
        """
        snapshot = FindingSnapshot.of(mask, self.samples[mask.image], self.dataset.classes)
        decision = next(filter(snapshot.is_about_same_label, self.by_image[mask.image]))
        layers = decision.finding.layers
        if not layers:  # release 0.1.0 did not record them
            return mask
        is_kept = cache is not None and all(map(cache.exists, layers))
        if is_kept and decision.classes_digest == snapshot.classes_digest:
            return mask.model_copy(update={"layers": layers})
        return None

    def _new_label_of(self, finding: Finding) -> NewLabel | None:
        """Return the new label that the finding is a part of, if its image has been reviewed."""
        if finding.image not in self.by_image:
            return None
        key = self.labels.new_label_key(finding, self.samples[finding.image])
        return (finding.image, key) if key else None

    def _drop_overruled(self, mending: Mending) -> Mending:
        """Drop the model's "empty" where a reviewer accepts an object, and the other way round."""
        accepted_as_empty = {
            label: change.kind == "background"
            for change in mending.changes
            if _is_accepted(change) and (label := self._new_label_of(change))
        }

        def is_overruled(finding: Finding) -> bool:
            label = self._new_label_of(finding)
            if _is_accepted(finding) or label not in accepted_as_empty:
                return False
            return accepted_as_empty[label] != (finding.kind == "background")

        return Mending(
            changes=[change for change in mending.changes if not is_overruled(change)],
            for_review=[finding for finding in mending.for_review if not is_overruled(finding)],
        )

    def _hold_back_partial_labels(self, mending: Mending) -> Mending:
        """Send each new label back to review of which a reviewer has left a part undecided."""
        label_of = self._new_label_of
        with_open_part = {label_of(finding) for finding in mending.for_review}
        with_model_part = {
            label_of(change) for change in mending.changes if not _is_accepted(change)
        }
        with_rejected_part = {
            label_of(decision.finding.model_copy(update={"image": sample.image}))
            for sample, decision in self._decisions_with_status("reject")
        }
        # Once one part is rejected, the parts that only the model vouches for need a review too.
        partial = (with_open_part | (with_rejected_part & with_model_part)) - {None}
        held_back = [change for change in mending.changes if label_of(change) in partial]
        return Mending(
            changes=[change for change in mending.changes if label_of(change) not in partial],
            for_review=mending.for_review + [change.with_cause(INCOMPLETE) for change in held_back],
        )

    def _current_fix(self, decision: FixDecision, sample: Sample) -> Finding | None:
        """Return an accepted fix as it applies now, or None if its label has changed since."""
        if not self._has_same_mask(decision, sample):
            return None
        fix = decision.finding.model_copy(update={"image": sample.image})
        return self.labels.current_fix(fix, sample)

    def _has_same_mask(self, decision: FixDecision, sample: Sample) -> bool:
        """Return whether as many pixels are labelled as at the review. It is true with no mask."""
        now = FindingSnapshot.of(decision.finding, sample, self.dataset.classes)
        return now.painted == decision.painted

    def _decisions_with_status(self, status: Status) -> Iterator[tuple[Sample, FixDecision]]:
        """Yield one decision for each label that has this status."""
        for image, decisions in self.by_image.items():
            for index, decision in enumerate(decisions):
                is_repeat = any(map(decision.is_about_same_label, decisions[:index]))
                if not is_repeat and self._status(image, decision) == status:
                    yield self.samples[image], decision

    def _with_status(self, findings: list[Finding], status: Status) -> list[Finding]:
        return [finding for finding in findings if self._status_of(finding) == status]

    def _status_of(self, finding: Finding) -> Status:
        if finding.image not in self.by_image:
            return "undecided"
        snapshot = FindingSnapshot.of(finding, self.samples[finding.image], self.dataset.classes)
        return self._status(finding.image, snapshot)

    def _status(self, image: str, snapshot: FindingSnapshot) -> Status:
        decisions = list(filter(snapshot.is_about_same_label, self.by_image[image]))
        if not decisions:
            return "undecided"
        if all(first.agrees_with(second) for first, second in combinations(decisions, 2)):
            return decisions[0].decision
        return "conflict"


def _is_accepted(change: Finding) -> bool:
    return change.detail.startswith(ACCEPTED)


def _describe(decision: FixDecision) -> str:
    if decision.decision == "reject":
        return f"{author_of(decision)} rejects the fix"
    return f"{author_of(decision)} accepts {decision.finding.proposed_label or 'the deletion'}"

"""Work out what the decisions about whole images mean for a dataset as it is now."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from labelmend.core.dataset import Dataset, Finding, Sample, by_image
from labelmend.core.geometry import SAME_LABEL_IOU, SAME_OBJECT_IOU, pair_iou
from labelmend.core.results import Mending
from labelmend.data.provenance import ACCEPTED
from labelmend.review.decisions import (
    Decision,
    FindingSnapshot,
    FixDecision,
    ImageDecision,
    author_of,
    short_digest,
)
from labelmend.review.label_state import LabelState, changes_to, is_of_known_class
from labelmend.storage.base import Store

ROUNDED_PIXELS = 1.0
"""A format that stores whole pixels moves the edges of a written box by up to this much."""
MASK_GONE = "the mask that was accepted is not in the cache, or its classes have changed"
DISPUTED = "its reviewers disagree about the image"
MARKED_WRONG = "a reviewer has marked the image as wrong, to be corrected by hand"
NEW_CLASS = "it has a class that the dataset lacks, which only `labelmend apply` adds"


def match_images(
    decisions: list[Decision], dataset: Dataset
) -> Iterator[tuple[Decision, list[Sample]]]:
    """Yield each decision with its image or, after a renaming, with every copy of that image.

    A decision comes after all those that it may replace.
    """
    copies = defaultdict[str, dict[str, Sample]](dict)
    for sample in dataset.samples if decisions else ():
        copies[short_digest(sample)][sample.image] = sample

    def is_in_place(decision: Decision) -> bool:
        return decision.image in copies[decision.pixels]

    for decision in sorted(decisions, key=lambda one: (bool(one.source), is_in_place(one))):
        samples = copies[decision.pixels]
        yield decision, [samples[decision.image]] if is_in_place(decision) else [*samples.values()]


def current_changes(
    decision: ImageDecision, sample: Sample, dataset: Dataset
) -> list[Finding] | None:
    """Return the changes that a decision asks for, or None if the labels have changed since."""
    if decision.task != dataset.task:
        return None
    now = LabelState.of(sample, dataset)
    if not now.equals(decision.given, sample):
        seen = decision.labels or decision.given
        return [] if not decision.fixes and now.equals(seen, sample, ROUNDED_PIXELS) else None
    fixes = [fix.finding.model_copy(update={"image": sample.image}) for fix in decision.fixes]
    if not all({fix.given_label, fix.proposed_label} <= {"", *dataset.classes} for fix in fixes):
        return None
    changes = changes_to(decision.labels, sample, dataset) if decision.labels else []
    changes += [fix for fix in fixes if dataset.mask_encoding and (fix.region or fix.layers)]
    return as_accepted(changes, decision.reviewer)


def as_accepted(changes: list[Finding], reviewer: str) -> list[Finding]:
    """Return copies of changes that say that a person has decided on them."""
    start = f"{ACCEPTED} by {reviewer}" if reviewer else ACCEPTED
    return [
        change.model_copy(
            update={"score": 1.0, "certainty": 1.0, "detail": f"{start}: {change.detail}"}
        )
        for change in changes
    ]


def has_same_effect(first: Finding, second: Finding) -> bool:
    """Return whether two changes give one label the same class, on the same object."""
    if (
        len({(f.head, f.given_label, f.proposed_label, bool(f.layers)) for f in (first, second)})
        > 1
    ):
        return False
    return all(
        a == b or pair_iou(a, b) > least
        for a, b, least in (
            (first.given_xyxy, second.given_xyxy, SAME_LABEL_IOU),
            (first.proposed_xyxy, second.proposed_xyxy, SAME_OBJECT_IOU),
        )
    )


def is_among(finding: Finding, changes: list[Finding]) -> bool:
    """Return whether one of the changes has the effect of the finding's fix."""
    return any(has_same_effect(finding, change) for change in changes)


class ReviewedImages:
    """The images that people have reviewed as a whole.

    Args:
        decisions: Each decision with its image, after any that it may replace.
        about_fixes: The decisions about single fixes, by image. Another reviewer's may conflict.
        dataset: The dataset.

    Attributes:
        decisions: The decisions that still apply, by image and then by author.
        changes: The changes of each image that its reviewers agree on. A right image has none.
        conflicts: A lint finding for each image whose reviewers disagree.
        lapsed: The number of corrections whose image has been relabelled since.
    """

    def __init__(
        self,
        decisions: list[tuple[Sample, ImageDecision]],
        about_fixes: Mapping[str, list[FixDecision]],
        dataset: Dataset,
    ) -> None:
        self.dataset, self.lapsed = dataset, 0
        self.samples = {sample.image: sample for sample, _ in decisions}
        self.decisions: dict[str, dict[str, ImageDecision]] = {}
        self.changes: dict[str, list[Finding]] = {}
        self.conflicts: dict[str, Finding] = {}
        asked: dict[tuple[str, str], list[Finding]] = {}
        for sample, decision in decisions:
            changes = current_changes(decision, sample, dataset)
            self.lapsed += decision.decision == "corrected" and not changes
            is_overruled = not decision.source and any(
                fix.source for fix in about_fixes.get(sample.image, ())
            )
            if changes is not None and not is_overruled:
                earlier = self.decisions.get(sample.image, {})
                kept = {author: one for author, one in earlier.items() if one.source}
                self.decisions[sample.image] = kept | {author_of(decision): decision}
                asked[sample.image, author_of(decision)] = changes
        for image, by_author in self.decisions.items():
            answers = {a: asked[image, a] for a, d in by_author.items() if d.decision != "wrong"}
            if dispute := _dispute(answers, by_author, about_fixes.get(image, [])):
                self.conflicts[image] = Finding(
                    image=image,
                    kind="conflicting_decisions",
                    file=self.samples[image].label_file,
                    detail=f"{dispute}; the image is left as it is",
                )
            elif answers:
                self.changes[image] = next(iter(answers.values()))

    def without_reviewed(self, proposed: Mending) -> Mending:
        """Return the model's proposals for all other images."""
        return Mending(
            changes=[one for one in proposed.changes if one.image not in self.decisions],
            for_review=[one for one in proposed.for_review if one.image not in self.decisions],
        )

    def apply_to(self, proposed: Mending, cache: Store | None, new_classes: bool) -> Mending:
        """Return the changes to the reviewed images, and what is left for review among them.

        The arguments are those of `Review.apply_to`.
        """
        result = Mending(changes=[], for_review=[])
        proposals = by_image([*proposed.changes, *proposed.for_review])
        for image, by_author in self.decisions.items():
            changes = self.changes.get(image)
            if changes is None:
                cause = DISPUTED if image in self.conflicts else MARKED_WRONG
                result.for_review += [one.with_cause(cause) for one in proposals[image]]
                if image not in self.conflicts:
                    detail = f"marked as wrong by {' and '.join(by_author)}"
                    result.for_review += [Finding(image=image, kind="marked_wrong", detail=detail)]
            elif not (new_classes or all(is_of_known_class(c, self.dataset) for c in changes)):
                result.for_review.append(Finding(image=image, kind="new_class", detail=NEW_CLASS))
            elif changes and not self._has_its_masks(image, cache):
                result.for_review += [change.with_cause(MASK_GONE) for change in changes]
            else:
                result.changes += changes
        return result

    def _has_its_masks(self, image: str, cache: Store | None) -> bool:
        """Return whether the completed masks that were accepted can be written as they were."""
        sample, classes = self.samples[image], self.dataset.classes
        return all(
            cache is not None
            and all(map(cache.exists, fix.finding.layers))
            and fix.classes_digest
            == FindingSnapshot.of(fix.finding, sample, classes).classes_digest
            for decision in self.decisions[image].values()
            for fix in decision.fixes
            if fix.finding.layers
        )

    def settled_by(self, made: list[Finding]) -> Iterator[ImageDecision]:
        """Yield a decision that an image is fine, for each whose changes are all among these."""
        counts = Counter(change.image for change in made)
        for image, changes in self.changes.items():
            decision = next(d for d in self.decisions[image].values() if d.decision != "wrong")
            if counts[image] == len(changes) and not decision.fixes:
                update = {"decision": "fine", "image": image, "labels": None, "spot_check": None}
                yield decision.model_copy(
                    update=update | {"given": decision.labels or decision.given}
                )


def _dispute(
    answers: dict[str, list[Finding]],
    by_author: dict[str, ImageDecision],
    about_fixes: list[FixDecision],
) -> str:
    """Describe the first disagreement about an image, or return "" if there is none."""
    if not answers:
        return ""
    (author, changes), *others = answers.items()
    stated = _describe(author, changes)
    for other, theirs in others:
        if len(theirs) != len(changes) or not all(
            is_among(one, changes) and is_among(two, theirs)
            for one, two in zip(theirs, changes, strict=True)
        ):
            return f"{stated}, but {_describe(other, theirs)}"
    if not changes and (doubters := sorted(by_author.keys() - answers.keys())):
        return f"{stated}, but {doubters[0]} marks it as wrong"
    sources = {decision.source for decision in by_author.values()}
    for fix in about_fixes:
        is_accepted = fix.decision == "accept"
        if fix.source not in ("", *sources) and is_accepted != is_among(fix.finding, changes):
            return f"{stated}, but {author_of(fix)} {fix.decision}s '{fix.finding.detail}'"
    return ""


def _describe(author: str, changes: list[Finding]) -> str:
    if not changes:
        return f"{author} finds it fine"
    return f"{author} {' and '.join(change.detail.partition(': ')[2] for change in changes)}"

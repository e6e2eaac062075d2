"""Decide which findings about boxes become changes, and apply them to the samples for training."""

from collections.abc import Iterator

from labelmend.core.dataset import Box, Dataset, Finding, Sample, by_image
from labelmend.core.geometry import Floats, as_array, iou
from labelmend.core.results import (
    DEFAULT_THRESHOLD,
    MIN_REVIEW_PROBABILITY,
    MODEL_TOO_WEAK,
    NOT_CERTAIN,
    AuditResult,
    ImageScore,
    Mending,
)
from labelmend.data.box_edits import added_box, deletes_box, edit_boxes, moved_box
from labelmend.tasks.boxes.matching import FOREGROUND_IOU


def propose(dataset: Dataset, audit: AuditResult, confidence: float) -> Mending:
    """Divide an audit's findings into changes to make and findings to review.

    Args:
        dataset: The dataset that was audited.
        audit: The audit's result. If its model is too weak, nothing is changed.
        confidence: A fix is made if the probability that it is right is above this.
    """
    samples = {sample.image: sample for sample in dataset.samples}
    has_background = any(sample.trainable and not sample.boxes for sample in dataset.samples)
    changes: list[Finding] = []
    for_review: list[Finding] = []
    for entry in audit.ranking:
        sample = samples[entry.image]
        if sample.label_file:
            candidates = _reviewable_findings(entry)
            confident = [f for f in candidates if f.certainty > confidence and not f.obstacle]
            fixes = list(_compatible_fixes(sample, confident))
        else:
            candidates = _pseudo_labels(entry, has_background)
            is_certain = _lowest_certainty(entry, candidates) > confidence
            fixes = candidates if is_certain and not any(f.obstacle for f in candidates) else []
        if audit.too_weak:
            fixes = []
        fixed_places = {fix.where for fix in fixes if fix.where}
        changes += fixes
        for_review += [
            finding.with_cause(
                MODEL_TOO_WEAK if audit.too_weak else finding.obstacle or NOT_CERTAIN
            )
            for finding in candidates
            if finding not in fixes and finding.where not in fixed_places
        ]
    return Mending(changes=changes, for_review=for_review)


def suspected_boxes(entry: ImageScore) -> Floats:
    """Return the given and the proposed boxes of an image's findings that are worth a review."""
    pairs = ((finding.given_xyxy, finding.proposed_xyxy) for finding in _reviewable_findings(entry))
    return as_array([xyxy for pair in pairs for xyxy in pair if xyxy])


def mended_samples(dataset: Dataset, mending: Mending) -> list[Sample]:
    """Return the samples with the changes made.

    The given and proposed boxes of findings that await review are marked as ignored, so that a
    model learns neither an object nor background there.
    """
    changes, for_review = by_image(mending.changes), by_image(mending.for_review)

    def mend_sample(sample: Sample) -> Sample:
        fixes, unresolved = changes[sample.image], for_review[sample.image]
        if not (fixes or sample.label_file):
            return sample
        unresolved_places = {finding.where for finding in unresolved}
        boxes = [
            _ignored(box) if not change and box.where in unresolved_places else box
            for box, change in edit_boxes(sample.boxes, fixes, dataset.classes)
        ]
        boxes += [_ignored(box) for box, _ in edit_boxes([], unresolved, dataset.classes)]
        return sample.model_copy(update={"boxes": boxes, "label_file": sample.label_file or "new"})

    return [mend_sample(sample) for sample in dataset.samples]


def _reviewable_findings(entry: ImageScore) -> list[Finding]:
    return [finding for finding in entry.findings if finding.score >= MIN_REVIEW_PROBABILITY]


def _compatible_fixes(sample: Sample, fixes: list[Finding]) -> Iterator[Finding]:
    """Yield at most one fix for each label, and none that puts a second box on an object.

    Deletions come first, since they may free a place for another box.
    """
    boxes = {box.where: box.xyxy for box in sample.objects}
    fixed = set()
    for index, fix in enumerate(sorted(fixes, key=lambda fix: not deletes_box(fix))):
        key = fix.where or f"new box {index}"
        if key in fixed:
            continue
        if new_box := added_box(fix) or moved_box(fix):
            others = [xyxy for other, xyxy in boxes.items() if other != key]
            if (iou(as_array([new_box]), as_array(others)) >= FOREGROUND_IOU).any():
                continue
            boxes[key] = new_box
        if deletes_box(fix):
            boxes.pop(key, None)
        fixed.add(key)
        yield fix


def _pseudo_labels(entry: ImageScore, has_background: bool) -> list[Finding]:
    """Return the boxes that an unlabelled image would get, or a finding that it is background."""
    boxes = [
        finding.model_copy(update={"kind": "pseudo_label", "detail": f"a {finding.proposed_label}"})
        for finding in entry.findings
        if finding.score > DEFAULT_THRESHOLD
    ]
    if boxes:
        return boxes
    empty_probability = 1 - max((finding.score for finding in entry.findings), default=0)
    # Where every labelled image has objects, finding none is more likely the model's failure.
    is_credible = entry.judged and has_background
    background = Finding(
        image=entry.image,
        kind="background",
        score=empty_probability,
        certainty=empty_probability if is_credible else 0,
        detail="no object was found",
    )
    return [background]


def _lowest_certainty(entry: ImageScore, pseudo_labels: list[Finding]) -> float:
    """Return the certainty of the weakest claim that a new label file would make.

    The file claims each of its boxes, and also that the image has no other object. So an image
    gets all of its pseudo-labels or none.
    """
    left_out = max((f.certainty for f in entry.findings if f.score <= DEFAULT_THRESHOLD), default=0)
    return min(1 - left_out, *(label.certainty for label in pseudo_labels))


def _ignored(box: Box) -> Box:
    return box.model_copy(update={"ignore": True})

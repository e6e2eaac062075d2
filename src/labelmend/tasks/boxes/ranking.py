"""Merge the evidence of all folds into one ranking, and measure how good the model is."""

from collections import Counter, defaultdict

import numpy as np

from labelmend.core.dataset import Dataset, Finding, Sample, by_image
from labelmend.core.geometry import Floats
from labelmend.core.results import (
    DEFAULT_THRESHOLD,
    MIN_SHOWN_PROBABILITY,
    AuditResult,
    ClassQuality,
    ImageScore,
)
from labelmend.core.settings import Settings
from labelmend.tasks.boxes.error_scorer import BoxErrorScorer
from labelmend.tasks.boxes.evidence import Evidence
from labelmend.tasks.boxes.metrics import average_precisions, image_map
from labelmend.tasks.calibration import PRIOR_RATE

MIN_IMAGES_PER_CLASS = 6
"""A class in fewer images cannot be learned from the part of them that a fold trains on."""
RELIABLE_AP50 = 0.3
"""The scores of a class are scaled down in proportion as its held-out AP50 falls below this."""
MIN_MAP50 = 0.3
MIN_SEPARATION = 0.8
"""Below either of these two, the model is reported as too weak."""

NOTHING_SUSPECT = "nothing suspect"
NO_PREDICTIONS = "cannot judge: there are no predictions for it"
DETAIL_BY_KIND = {
    "missing": "this {proposed} seems to have no box",
    "spurious": "the {given} box seems to hold no object",
    "misplaced": "the {given} box does not fit its object",
    "wrong_class": "labelled {given}, but looks like {proposed}",
    "wrong_class_misplaced": "the {given} box does not fit, and the object looks like {proposed}",
    "duplicate": "one {given} has two boxes",
}


def rank_images(dataset: Dataset, evidence: list[Evidence], settings: Settings) -> AuditResult:
    """Return the images from most to least suspect, given the evidence on each sample in order."""
    images = list(zip(dataset.samples, evidence, strict=True))
    ap_by_class = average_precisions(
        matches
        for sample, image_evidence in images
        if sample.trainable
        for matches in image_evidence.class_matches
    )
    classes = _class_qualities(dataset, ap_by_class)
    is_learnable = [quality.judged for quality in classes]
    scorer = BoxErrorScorer(dataset, evidence, is_learnable, _class_reliability(ap_by_class))
    findings = by_image(sorted(scorer.score_all(), key=lambda finding: -finding.score))

    ranking = []
    for sample, image_evidence in images:
        entry = _score_image(sample, findings[sample.image], classes, image_evidence.skipped)
        if settings.score == "map" and not image_evidence.skipped:
            entry.score = 1 - image_map(image_evidence.class_matches, settings.average)
            entry.reason = f"mAP {1 - entry.score:.2f}; {entry.reason}"
        ranking.append(entry)
    ranking.sort(key=lambda entry: -entry.score)

    learnable_aps = [ap for class_id, ap in ap_by_class.items() if is_learnable[class_id]]
    map50 = float(np.mean([ap[0] for ap in learnable_aps])) if learnable_aps else None
    map50_95 = float(np.mean(learnable_aps)) if learnable_aps else None
    return AuditResult(
        ranking=ranking,
        classes=classes,
        quality={"map50": map50, "map50_95": map50_95, "separation": scorer.separation},
        too_weak=_why_too_weak(map50, scorer.separation),
        threshold=settings.threshold,
    )


def _class_reliability(ap_by_class: dict[int, Floats]) -> defaultdict[int, float]:
    """Return a factor from 0 to 1 for the scores of each class.

    Without it, a model that seldom finds a class would report its own failures as label errors.
    """
    factors = {class_id: min(1, ap[0] / RELIABLE_AP50) for class_id, ap in ap_by_class.items()}
    return defaultdict(float, factors)


def _class_qualities(dataset: Dataset, ap_by_class: dict[int, Floats]) -> list[ClassQuality]:
    """Return the counts and the held-out AP of each class."""
    label_counts = Counter(box.label for sample in dataset.samples for box in sample.objects)
    image_counts = Counter(
        class_id
        for sample in dataset.samples
        if sample.trainable
        for class_id in {box.label for box in sample.objects}
    )
    return [
        ClassQuality(
            name=name,
            labels=label_counts[class_id],
            images=image_counts[class_id],
            judged=image_counts[class_id] >= MIN_IMAGES_PER_CLASS,
            figures={
                "ap50": ap_by_class[class_id][0] if class_id in ap_by_class else None,
                "ap50_95": ap_by_class[class_id].mean() if class_id in ap_by_class else None,
            },
        )
        for class_id, name in enumerate(dataset.classes)
    ]


def _score_image(
    sample: Sample, findings: list[Finding], classes: list[ClassQuality], skipped: bool
) -> ImageScore:
    """Return an image's entry in the ranking, given its findings with the worst first.

    The image's score is that of its worst box, so that many right boxes never add up to a wrong
    one.
    """
    shown = [finding for finding in findings if finding.score >= MIN_SHOWN_PROBABILITY]
    for finding in shown:
        template = DETAIL_BY_KIND[finding.kind]
        finding.detail = template.format(given=finding.given_label, proposed=finding.proposed_label)
    class_ids = sorted({box.label for box in sample.objects})
    rare_classes = [classes[i].name for i in class_ids if not classes[i].judged]

    score = findings[0].score if findings else 0
    if rare_classes:
        # A label that could not be checked is more suspect than one that passed the check.
        score = max(score, PRIOR_RATE)
    return ImageScore(
        image=sample.image,
        score=score,
        reason=_reason(sample, shown, rare_classes, skipped),
        # The objects in an unlabelled image are work still to do, not errors.
        expected_errors=sum(finding.score for finding in findings) if sample.label_file else 0,
        findings=shown,
        judged=not skipped,
    )


def _reason(sample: Sample, findings: list[Finding], rare_classes: list[str], skipped: bool) -> str:
    """Return the text of an image's `reason`: its worst finding, and what limited the check."""
    notes = []
    if findings:
        worst = findings[0]
        note = f"{worst.kind}: {worst.detail}"
        notes.append(note if worst.score > DEFAULT_THRESHOLD else f"possibly {note}")
    if not sample.label_file:
        notes.append("unlabelled image")
    if sample.damaged:
        notes.append("some labels could not be read")
    if rare_classes:
        notes.append(f"cannot judge {', '.join(rare_classes)}")
    if skipped:
        notes.append(NO_PREDICTIONS)
    return "; ".join(notes) or NOTHING_SUSPECT


def _why_too_weak(map50: float | None, separation: float | None) -> str:
    """Return why the model's findings cannot be trusted, or an empty string if they can."""
    if map50 is None or separation is None:
        return "There are too few labelled images to learn any class from."
    if map50 < MIN_MAP50:
        return f"It finds few of the labelled objects in held-out images (mAP50 {map50:.2f})."
    if separation < MIN_SEPARATION:
        return (
            f"It barely tells given boxes from ones made wrong on purpose (AUC {separation:.2f})."
        )
    return ""

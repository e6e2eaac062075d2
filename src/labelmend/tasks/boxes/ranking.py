"""Merge the evidence of all folds into one ranking, and measure how good the model is."""

from collections import Counter

from labelmend.core.dataset import Dataset, Finding, Sample, by_image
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
from labelmend.tasks.boxes.metrics import image_map
from labelmend.tasks.boxes.outline_errors import needs_outline, outlined_classes
from labelmend.tasks.boxes.skill import MIN_IMAGES_PER_CLASS, Skill
from labelmend.tasks.calibration import PRIOR_RATE
from labelmend.tasks.patterns import describe_patterns

MIN_MAP50 = 0.3
MIN_SEPARATION = 0.8
"""Below either of these two, the model is reported as too weak."""

NOTHING_SUSPECT = "nothing suspect"
NO_PREDICTIONS = "cannot judge: there are no predictions for it"
DETAIL_BY_KIND = {
    "missing": "this {proposed} seems to have no box",
    "spurious": "the {given} box seems to hold no object",
    "misplaced": "the {given} box does not fit its object",
    "loose": "an edge of the {given} box is clearly off its object",
    "wrong_class": "labelled {given}, but looks like {proposed}",
    "wrong_class_misplaced": "the {given} box does not fit, and the object looks like {proposed}",
    "bad_outline": "the {given} outline does not follow its object",
    "duplicate": "one {given} has two boxes",
}


def rank_images(dataset: Dataset, evidence: list[Evidence], settings: Settings) -> AuditResult:
    """Return the images from most to least suspect, given the evidence on each sample in order."""
    images = list(zip(dataset.samples, evidence, strict=True))
    skill = Skill.measure(dataset, evidence)
    classes, scorer = skill.qualities(dataset.classes), BoxErrorScorer(dataset, evidence, skill)
    findings = by_image(sorted(scorer.score_all(), key=lambda finding: -finding.score))
    outlined = {dataset.classes[label] for label in outlined_classes(dataset)}

    ranking = []
    for sample, image_evidence in images:
        entry = _score_image(sample, findings[sample.image], classes, image_evidence.skipped)
        for finding in entry.findings if image_evidence.masks else ():
            if needs_outline(finding, sample, outlined):
                scorer.outlines.propose(finding, image_evidence)
        if settings.score == "map" and not image_evidence.skipped:
            entry.score = 1 - image_map(image_evidence.class_matches, settings.average)
            entry.reason = f"mAP {1 - entry.score:.2f}; {entry.reason}"
        ranking.append(entry)
    ranking.sort(key=lambda entry: -entry.score)

    # The classes that no model finds count too, unless they are only too rare to learn.
    aps = skill.best_ap[
        (skill.image_counts >= MIN_IMAGES_PER_CLASS) | (skill.is_judged & (skill.image_counts > 0))
    ]
    map50, map50_95 = (float(aps[:, 0].mean()), float(aps.mean())) if len(aps) else (None, None)
    result = AuditResult(
        ranking=ranking,
        classes=classes,
        quality={"map50": map50, "map50_95": map50_95, "separation": scorer.separation},
        too_weak=_why_too_weak(map50, scorer.separation),
        threshold=settings.threshold,
    )
    if scorer.outlines.mean_iou is not None:
        result.quality["outline_iou"] = scorer.outlines.mean_iou
    result.patterns = describe_patterns(
        result,
        "boxes",
        label_counts=Counter({("", quality.name): quality.labels for quality in classes}),
        typos={("", dataset.classes[label]) for label in scorer.typos},
        unlabelled_images={sample.image for sample in dataset.samples if not sample.trainable},
    )
    return result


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

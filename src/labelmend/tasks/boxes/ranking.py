"""Merge every fold's evidence into one ranking, and say how far it can be trusted."""

from collections import Counter, defaultdict

import numpy as np

from labelmend.core.dataset import Dataset, Finding, Sample, by_image
from labelmend.core.geometry import Floats
from labelmend.core.results import LIKELY, WORTH_SHOWING, Assessment, Quality, Verdict
from labelmend.core.settings import Settings
from labelmend.tasks.boxes.error_scorer import Judge
from labelmend.tasks.boxes.evidence import Evidence
from labelmend.tasks.boxes.metrics import average_precisions, image_map
from labelmend.tasks.calibration import PRIOR_RATE

MIN_IMAGES = 6
"""A class that fewer images show cannot be learned from three quarters of them."""
TRUSTED_AP50 = 0.3
WEAK_MAP50 = 0.3
WEAK_SEPARATION = 0.8

NOTHING = "nothing suspect"
BLIND = "cannot judge: there are no predictions for it"
REASONS = {
    "missing": "this {proposed} seems to have no box",
    "spurious": "the {given} box seems to hold no object",
    "misplaced": "the {given} box does not fit its object",
    "wrong_class": "labelled {given}, but looks like {proposed}",
    "wrong_class_misplaced": "the {given} box does not fit, and the object looks like {proposed}",
    "duplicate": "one {given} has two boxes",
}


def rank(dataset: Dataset, evidence: list[Evidence], settings: Settings) -> Verdict:
    """`evidence` is in the order of the dataset's samples."""
    pairs = list(zip(dataset.samples, evidence, strict=True))
    precisions = average_precisions(t for s, e in pairs if s.trainable for t in e.tallies)
    classes = _qualities(dataset, precisions)
    judge = Judge(dataset, evidence, [quality.judged for quality in classes], _trust(precisions))
    suspicions = by_image(sorted(judge.suspicions(), key=lambda finding: -finding.score))

    ranking = [_assess(sample, suspicions[sample.image], judge) for sample in dataset.samples]
    for entry, own in zip(ranking, evidence, strict=True):
        if own.skipped:
            entry.judged = False
            entry.reason = f"{entry.reason}; {BLIND}".removeprefix(f"{NOTHING}; ")
        elif settings.score == "map":
            entry.score = 1 - image_map(own.tallies, settings.average)
            entry.reason = f"mAP {1 - entry.score:.2f}; {entry.reason}"
    ranking.sort(key=lambda entry: -entry.score)

    judged = [ap for label, ap in precisions.items() if classes[label].judged]
    map50 = float(np.mean([ap[0] for ap in judged])) if judged else None
    quality = {
        "map50": map50,
        "map50_95": float(np.mean(judged)) if judged else None,
        "separation": judge.separation,
    }
    return Verdict(
        ranking=ranking,
        classes=classes,
        quality=quality,
        too_weak=_weakness(map50, judge.separation),
        threshold=settings.threshold,
    )


def _trust(precisions: dict[int, Floats]) -> defaultdict[int, float]:
    """A model that seldom finds a class would take its own failures for errors in the labels."""
    return defaultdict(float, {c: min(1, ap[0] / TRUSTED_AP50) for c, ap in precisions.items()})


def _qualities(dataset: Dataset, precisions: dict[int, Floats]) -> list[Quality]:
    labels = Counter(box.label for sample in dataset.samples for box in sample.objects)
    images = Counter(
        label for s in dataset.samples if s.trainable for label in {box.label for box in s.objects}
    )
    return [
        Quality(
            name=name,
            labels=labels[label],
            images=images[label],
            judged=images[label] >= MIN_IMAGES,
            figures={
                "ap50": precisions[label][0] if label in precisions else None,
                "ap50_95": precisions[label].mean() if label in precisions else None,
            },
        )
        for label, name in enumerate(dataset.classes)
    ]


def _assess(sample: Sample, suspicions: list[Finding], judge: Judge) -> Assessment:
    """An image is as suspect as its worst box: many right boxes do not add up to a wrong one."""
    shown = [finding for finding in suspicions if finding.score >= WORTH_SHOWING]
    for finding in shown:
        names = {"given": finding.given_label, "proposed": finding.proposed_label}
        finding.detail = REASONS[finding.kind].format(**names)
    notes = [f"{'' if f.score > LIKELY else 'possibly '}{f.kind}: {f.detail}" for f in shown[:1]]
    if not sample.label_file:
        notes.append("unlabelled image")
    if sample.damaged:
        notes.append("some labels could not be read")
    if rare := sorted({b.label for b in sample.objects if not judge.judged[b.label]}):
        notes.append(f"cannot judge {', '.join(judge.dataset.classes[label] for label in rare)}")
    # A label that cannot be judged is as suspect as any unchecked one: more than a cleared one.
    unchecked = PRIOR_RATE if rare else 0
    return Assessment(
        image=sample.image,
        score=max(unchecked, suspicions[0].score if suspicions else 0),
        reason="; ".join(notes) or NOTHING,
        # The objects in an unlabelled image are work still to do, not errors.
        expected_errors=sum(finding.score for finding in suspicions) if sample.label_file else 0,
        findings=shown,
    )


def _weakness(map50: float | None, separation: float | None) -> str:
    if map50 is None or separation is None:
        return "There are too few labelled images to learn any class from."
    if map50 < WEAK_MAP50:
        return f"It finds few of the labelled objects in held-out images (mAP50 {map50:.2f})."
    if separation < WEAK_SEPARATION:
        return (
            f"It barely tells given boxes from ones made wrong on purpose (AUC {separation:.2f})."
        )
    return ""

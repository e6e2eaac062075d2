"""Turn the held-out predictions of all folds into a ranking, findings and noise matrices."""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
from sklearn.metrics import accuracy_score, recall_score

from labelmend.core.dataset import Dataset, Finding, by_image
from labelmend.core.results import (
    DEFAULT_THRESHOLD,
    MIN_SHOWN_PROBABILITY,
    AuditResult,
    ClassQuality,
    Figures,
    ImageScore,
    NoiseMatrix,
)
from labelmend.tasks.classes.head_audit import HeadAudit, audit_head
from labelmend.tasks.label_noise import Floats, Indices, confusion_counts
from labelmend.tasks.patterns import describe_patterns

UNJUDGED_SCORE = 0.02
"""The score of an image whose class cannot be judged, which ranks it above the clearly right."""
TOO_WEAK = "It tells no class from the others in held-out images."


def rank(
    dataset: Dataset, log_probabilities: Floats, threshold: float, name_logits: Floats | None = None
) -> AuditResult:
    """Rank the labelled images by the probability that one of their labels is wrong.

    Args:
        dataset: The images and their given labels.
        log_probabilities: [samples, classes of all heads], each from a model that did not train
            on that sample. A row is not read for a head in which the sample has no label.
        threshold: The probability above which a suspected error is reported as a finding.
        name_logits: A second opinion's logits, in the same form as `log_probabilities`.
    """
    if not any(sample.labels for sample in dataset.samples):
        return AuditResult.without_labels(dataset)
    audits = [audit_head(head, dataset, log_probabilities, name_logits) for head in dataset.heads]
    result = AuditResult(
        ranking=sorted(_image_scores(dataset, audits), key=lambda entry: -entry.score),
        classes=[quality for audit in audits for quality in _class_qualities(dataset, audit)],
        quality=accuracies([(audit.predicted, audit.given) for audit in audits]),
        too_weak=_weakness(audits),
        threshold=threshold,
        noise=[_noise_matrix(audit) for audit in audits],
        scales=[audit.scale for audit in audits],
    )
    label_counts = Counter(
        (audit.head.name, audit.head.classes[label]) for audit in audits for label in audit.given
    )
    typos = {(a.head.name, a.head.classes[label]) for a in audits for label in a.typos}
    result.patterns = describe_patterns(result, "images", label_counts, typos)
    return result


def accuracies(heads: list[tuple[Indices, Indices]]) -> Figures:
    """Return the mean accuracy and balanced accuracy of heads given as (predicted, labels)."""
    plain = [accuracy_score(labels, predicted) for predicted, labels in heads]
    balanced = [
        recall_score(labels, predicted, labels=np.unique(labels), average="macro")
        for predicted, labels in heads
    ]
    return {"accuracy": float(np.mean(plain)), "balanced_accuracy": float(np.mean(balanced))}


def _weakness(audits: list[HeadAudit]) -> str:
    """Return why the model cannot be trusted to judge the labels, or an empty string."""
    if not any(audit.can_judge.any() for audit in audits):
        return TOO_WEAK
    worst = max(audits, key=lambda audit: audit.unexplained_share)
    if not worst.unexplained_share:
        return ""
    of_head = f" for {worst.head.name}" if len(audits) > 1 else ""
    return (
        f"Even where it is most confident, it disagrees with {worst.unexplained_share:.0%} of the "
        f"labels{of_head}, and it cannot tell whether those labels or its predictions are wrong."
    )


def _image_scores(dataset: Dataset, audits: list[HeadAudit]) -> Iterator[ImageScore]:
    """Yield an entry for each labelled image. Its score is that of its most suspect label."""
    scores, expected_errors = np.zeros((2, len(dataset.samples)))
    unjudged_notes = defaultdict(list)
    for audit in audits:
        error_probabilities = audit.alternatives().sum(1).clip(max=1)
        is_unjudged = ~audit.can_judge[audit.given]
        head_scores = np.maximum(is_unjudged * UNJUDGED_SCORE, error_probabilities)
        scores[audit.rows] = np.maximum(scores[audit.rows], head_scores)
        expected_errors[audit.rows] += error_probabilities
        for row, label in zip(audit.rows[is_unjudged], audit.given[is_unjudged], strict=True):
            unjudged_notes[row].append(f"cannot judge {audit.head.classes[label]}")
    suspected = [finding for audit in audits for finding in _suspected_errors(dataset, audit)]
    findings_of = by_image(sorted(suspected, key=lambda finding: -finding.score))
    conflicts_of = by_image(f for f in dataset.lint if f.kind == "conflicting_duplicate")

    for row, sample in enumerate(dataset.samples):
        if not (sample.labels or sample.damaged):
            continue
        findings, conflicts = findings_of.get(sample.image, []), conflicts_of.get(sample.image, [])
        reasons = [
            f.detail if f.score > DEFAULT_THRESHOLD else f"possibly {f.detail}"
            for f in findings[:1]
        ]
        reasons += [conflict.detail for conflict in conflicts] + unjudged_notes.get(row, [])
        default_reason = "nothing suspect" if sample.labels else "unreadable label"
        yield ImageScore(
            image=sample.image,
            # Of two copies of an image with different labels, at least one is wrong.
            score=max(scores[row], DEFAULT_THRESHOLD) if conflicts else scores[row],
            reason="; ".join(reasons) or default_reason,
            expected_errors=expected_errors[row],
            findings=findings,
        )


def _suspected_errors(dataset: Dataset, audit: HeadAudit) -> Iterator[Finding]:
    """Yield a finding for each of a head's labels that is suspect enough to show."""
    head, alternatives = audit.head, audit.alternatives()
    prefix = f"{head.name} " if len(dataset.heads) > 1 and not head.tag else ""
    for index in np.flatnonzero(alternatives.sum(1) >= MIN_SHOWN_PROBABILITY):
        sample, probabilities = dataset.samples[audit.rows[index]], alternatives[index]
        given, proposed = head.classes[audit.given[index]], head.classes[probabilities.argmax()]
        yield Finding(
            image=sample.image,
            kind="wrong_class",
            score=min(1, probabilities.sum()),
            certainty=probabilities.max(),
            file=sample.label_file,
            where=sample.where,
            head=head.name,
            given_label=given,
            proposed_label=proposed,
            detail=f"{prefix}labelled {given}, but looks like {proposed}",
        )


def _noise_matrix(audit: HeadAudit) -> NoiseMatrix:
    counts = confusion_counts(audit.posterior, audit.given)
    return NoiseMatrix.of(audit.head.name, audit.head.classes, counts)


def _class_qualities(dataset: Dataset, audit: HeadAudit) -> Iterator[ClassQuality]:
    labels = np.arange(len(audit.head.classes))
    sizes = np.bincount(audit.given, minlength=len(labels))
    recalls = recall_score(
        audit.given, audit.predicted, labels=labels, average=None, zero_division=0
    )
    for label, size in enumerate(sizes.tolist()):
        yield ClassQuality(
            name=dataset.classes[audit.head.first + label],
            labels=size,
            images=size,
            judged=bool(audit.can_judge[label]),
            figures={"recall": recalls[label] if size else None, "auc": audit.class_aucs[label]},
        )

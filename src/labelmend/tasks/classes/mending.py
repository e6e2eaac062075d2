"""Decide which class findings become changes, and apply them to the samples."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from labelmend.core.dataset import Dataset, Finding, Sample, by_image
from labelmend.core.results import (
    MIN_REVIEW_PROBABILITY,
    MODEL_TOO_WEAK,
    NOT_CERTAIN,
    AuditResult,
    Mending,
)
from labelmend.tasks.label_noise import Floats

NOT_JUDGED = "the labels do not show that the model knows the class {}"
RARER_CLASS = "it could as well be of the rarer class {}"


def pseudo_labels(
    dataset: Dataset, samples: list[Sample], log_probabilities: Floats, audit: AuditResult
) -> Iterator[Finding]:
    """Yield the most probable class for each label that these samples lack.

    One is left to a person where the audit could not judge its class. So is one where a rarer
    class would win if both were equally common, so that pseudo-labels cannot wipe out a rare class.
    """
    for head, scale in zip(dataset.heads, audit.scales, strict=True):
        columns = slice(head.first, head.first + len(head.classes))
        rows = [row for row, sample in enumerate(samples) if head.given(sample) < 0]
        if not rows:
            continue
        probabilities = softmax(scale * log_probabilities[rows, columns], 1)
        qualities = audit.classes[columns]
        class_sizes = probabilities.sum(0) + [quality.labels for quality in qualities]
        is_judged = np.array([quality.judged for quality in qualities])
        predicted, confidences = probabilities.argmax(1), probabilities.max(1)
        balanced = (probabilities / class_sizes).argmax(1)
        for row, label, confidence, rival in zip(
            rows, predicted, confidences, balanced, strict=True
        ):
            obstacle = "" if rival == label else RARER_CLASS.format(head.classes[rival])
            yield Finding(
                image=samples[row].image,
                kind="pseudo_label",
                score=confidence,
                certainty=confidence,
                obstacle=obstacle if is_judged[label] else NOT_JUDGED.format(head.classes[label]),
                where=samples[row].where,
                head=head.name,
                proposed_label=head.classes[label],
                detail=f"looks like {head.classes[label]}",
            )


def propose(dataset: Dataset, audit: AuditResult, confidence: float) -> Mending:
    """Return the fixes and pseudo-labels above `confidence` as changes, and the rest for review.

    An empty cell of tags is filled whole or not at all, since a filled cell also states that the
    image has no other tag.
    """
    heads, mending = {head.name: head for head in dataset.heads}, Mending(changes=[], for_review=[])
    fixes = [
        [f] for entry in audit.ranking for f in entry.findings if f.score >= MIN_REVIEW_PROBABILITY
    ]
    cells = defaultdict(list)
    for pseudo_label in audit.pseudo_labels:
        cells[pseudo_label.image, heads[pseudo_label.head].column].append(pseudo_label)
    for findings in (*fixes, *cells.values()):
        certainty = min(finding.certainty for finding in findings)
        # Absent tags are not written, but a cell with no tag at all still needs one finding.
        written = [f for f in findings if f.proposed_label == heads[f.head].tag] or findings[:1]
        obstacle = next((finding.obstacle for finding in findings if finding.obstacle), "")
        cause = MODEL_TOO_WEAK if audit.too_weak else obstacle
        if cause or certainty <= confidence:
            mending.for_review += [f.with_cause(cause or NOT_CERTAIN) for f in written]
        else:
            mending.changes += [f.model_copy(update={"certainty": certainty}) for f in written]
    return mending


def samples_to_retrain_on(dataset: Dataset, mending: Mending) -> list[Sample]:
    """Return the samples with the fixes applied, and without the labels that are in doubt.

    Pseudo-labels are left out too. Every method learns from unlabelled images by itself, and
    training on its most confident predictions would only make it favour large and easy classes.
    """
    changes, for_review = by_image(mending.changes), by_image(mending.for_review)

    def mended(sample: Sample) -> Sample:
        fixes = {change.head: change.proposed_label for change in changes.get(sample.image, ())}
        heads_for_review = {finding.head for finding in for_review.get(sample.image, ())}
        if not (fixes or heads_for_review):
            return sample
        labels = [
            head.first + (head.classes.index(fixes[head.name]) if head.name in fixes else given)
            for head in dataset.heads
            if (given := head.given(sample)) >= 0 and head.name not in heads_for_review
        ]
        return sample.model_copy(update={"labels": labels})

    return [mended(sample) for sample in dataset.samples]

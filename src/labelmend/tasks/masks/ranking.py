"""Turn the evidence of all folds into a ranking of masks and scribbles."""

from bisect import bisect_left
from collections import Counter, defaultdict

import numpy as np

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.results import (
    DEFAULT_THRESHOLD,
    MIN_SHOWN_PROBABILITY,
    AuditResult,
    ClassQuality,
    ImageScore,
    NoiseMatrix,
)
from labelmend.tasks.calibration import MIN_EXAMPLES, held_out_posterior
from labelmend.tasks.masks import metrics
from labelmend.tasks.masks.evidence import Dispute, Evidence

MIN_IMAGES = 3
"""A class in fewer images than this is not audited."""
UNDISPUTED_FEATURES = (0, 2, 0.5, 0, 0, 0, 0)
"""The features that stand for a label with no dispute. They are those of the faintest dispute."""
TOO_WEAK = "It finds too little of the labelled classes in held-out images."
ScoredDispute = tuple[float, Dispute]


def rank(dataset: Dataset, evidence: list[Evidence], threshold: float) -> AuditResult:
    """Return the audit's result, given the evidence of every labelled image.

    A finding is reported if its probability of being an error is above `threshold`.
    """
    names, samples = dataset.classes, {sample.image: sample for sample in dataset.samples}
    confusion = metrics.confusion_matrix((image.confusion for image in evidence), len(names))
    ious, recalls = metrics.class_ious(confusion), metrics.class_recalls(confusion)
    counts = Counter(dispute.given for image in evidence for dispute in image.disputes)
    image_counts = [counts[label] for label in range(len(names))]
    common_counts = [count if count >= MIN_IMAGES else 0 for count in image_counts]
    is_audited = [bool(n and recall > 0) for n, recall in zip(common_counts, recalls, strict=True)]

    probabilities, ranking = iter(_error_probabilities(evidence, is_audited)), []
    noise = np.diag(np.array(image_counts, float))
    for image in evidence:
        scored = [(next(probabilities), dispute) for dispute in image.disputes]
        scored.sort(key=lambda pair: -pair[0])
        for probability, dispute in scored:
            noise[dispute.given, dispute.given] -= probability
            noise[dispute.given, dispute.proposed] += probability
        skipped = [names[d.given] for d in image.disputes if not is_audited[d.given]]
        ranking.append(_score_image(samples[image.image], scored, skipped, names))
    ranking += [_unreadable(sample) for sample in dataset.samples if sample.damaged]

    qualities = [
        ClassQuality(
            name=name,
            labels=image_counts[label],
            images=image_counts[label],
            judged=is_audited[label],
            figures={"iou": ious[label], "recall": recalls[label]},
        )
        for label, name in enumerate(names)
    ]
    return AuditResult(
        ranking=sorted(ranking, key=lambda entry: -entry.score),
        classes=qualities,
        quality=metrics.overall_metrics(confusion),
        too_weak=TOO_WEAK if metrics.is_too_weak(confusion, common_counts) else "",
        threshold=threshold,
        noise=[NoiseMatrix.of("mask", names, noise)],
    )


def _error_probabilities(evidence: list[Evidence], is_audited: list[bool]) -> list[float]:
    """Return for every dispute, in order, the probability that its label is wrong.

    The planted errors show what the dispute of a real error looks like.
    """
    observed = [dispute for image in evidence for dispute in image.disputes]
    image_counts = Counter(dispute.given for dispute in observed)
    sizes_by_confusion = defaultdict(list)
    for dispute in sorted(observed, key=lambda dispute: dispute.cells):
        sizes_by_confusion[dispute.given, dispute.proposed].append(dispute.cells)

    def features(dispute: Dispute, is_observed: bool) -> list[float]:
        # A confusion that many other images show at a similar size is the model's own mistake.
        sizes = sizes_by_confusion[dispute.given, dispute.proposed]
        similar = len(sizes) - bisect_left(sizes, dispute.cells / 3) - (1 if is_observed else 0)
        return [
            np.log(dispute.cells),
            dispute.mean_loss,
            dispute.proposed_probability,
            dispute.share_of_regions,
            dispute.share_of_class,
            dispute.share_labelled_otherwise,
            np.log((similar + 0.5) / (image_counts[dispute.given] + 1)),
        ]

    def is_suspect(dispute: Dispute) -> bool:
        return dispute.cells > 0 and is_audited[dispute.given]

    suspects = [features(dispute, True) for dispute in observed if is_suspect(dispute)]
    planted = [features(d, False) for image in evidence for d in image.planted if is_suspect(d)]
    probabilities = np.zeros(len(observed))
    if suspects and len(planted) >= MIN_EXAMPLES:
        undisputed = [UNDISPUTED_FEATURES] * max(MIN_EXAMPLES, len(observed) - len(suspects))
        posterior = held_out_posterior(np.array([*suspects, *undisputed]), [np.array(planted)])
        probabilities[list(map(is_suspect, observed))] = posterior[: len(suspects), 1]
    return list(probabilities)


def _score_image(
    sample: Sample, scored: list[ScoredDispute], skipped: list[str], names: list[str]
) -> ImageScore:
    """Return an image's entry, from its disputes (worst first) and the classes not audited."""
    findings = [
        _finding(sample, dispute, probability, names)
        for probability, dispute in scored
        if probability >= MIN_SHOWN_PROBABILITY
    ]
    reasons = [
        f.detail if f.score > DEFAULT_THRESHOLD else f"possibly {f.detail}" for f in findings[:1]
    ]
    reasons += [f"cannot judge {name}" for name in skipped]
    return ImageScore(
        image=sample.image,
        score=scored[0][0],
        reason="; ".join(reasons) or "nothing suspect",
        expected_errors=sum(probability for probability, _ in scored),
        findings=findings,
    )


def _unreadable(sample: Sample) -> ImageScore:
    return ImageScore(
        image=sample.image,
        score=0,
        reason="unreadable label",
        expected_errors=0,
        findings=[],
        judged=False,
    )


def _finding(sample: Sample, dispute: Dispute, probability: float, names: list[str]) -> Finding:
    given, proposed = names[dispute.given], names[dispute.proposed]
    return Finding(
        image=sample.image,
        kind="wrong_class",
        score=probability,
        certainty=probability * dispute.proposed_probability,
        file=sample.label_file,
        where=f"class {dispute.given}",
        given_label=given,
        given_xyxy=dispute.xyxy,
        proposed_label=proposed,
        proposed_xyxy=dispute.xyxy,
        region=dispute.region,
        detail=f"a region labelled {given} looks like {proposed}",
    )

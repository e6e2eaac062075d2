"""From every fold's evidence to a ranking of masks and scribbles."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from labelmend.core.dataset import Dataset, Finding
from labelmend.core.results import (
    LIKELY,
    WORTH_SHOWING,
    Assessment,
    Figures,
    NoiseMatrix,
    Quality,
    Verdict,
)
from labelmend.tasks.calibration import MIN_EXAMPLES, Floats, held_out_posterior
from labelmend.tasks.masks.evidence import Dispute, Evidence

MIN_IMAGES = 3
LEAST_RECALL = 0.2
"""A model that finds less than this of all classes but one is too weak to judge."""
LEAST_INFORMEDNESS = 1 / 3
"""So is one whose recall, less its false positive rate, is lower than this. Guessing gives 0."""
TOO_WEAK = "It finds too little of the labelled classes in held-out images."


def confusion_of(parts: Iterable[list[tuple[int, int, float]]], classes: int) -> Floats:
    counts = np.zeros((classes, classes))
    for given, guess, pixels in (entry for part in parts for entry in part):
        counts[given, guess] += pixels
    return counts


def overlaps(confusion: Floats) -> Floats:
    """Each class's intersection over union, on the labelled pixels."""
    hits = confusion.diagonal()
    return np.asarray(hits / np.maximum(confusion.sum(0) + confusion.sum(1) - hits, 1e-9))


def figures_of(confusion: Floats) -> Figures:
    return {
        "miou": overlaps(confusion)[confusion.any(1)].mean(),
        "accuracy": confusion.trace() / confusion.sum(),
    }


def is_too_weak(confusion: Floats, images: list[int]) -> bool:
    """Return whether held-out predictions are little better than guesses.

    `images` says how many images show each class, with 0 for a class that is too rare to judge.
    """
    hits, given = confusion.diagonal(), confusion.sum(1)
    recall = hits / np.maximum(given, 1e-9)
    if np.count_nonzero(images * (recall >= LEAST_RECALL)) < 2:
        return True
    false_positive_rate = (confusion.sum(0) - hits) / np.maximum(confusion.sum() - given, 1e-9)
    return bool(np.average(recall - false_positive_rate, weights=images) < LEAST_INFORMEDNESS)


def _probabilities(evidence: list[Evidence], judged: list[bool]) -> list[float]:
    """For every dispute in turn. Planted errors show what a real one looks like."""
    observed = [dispute for own in evidence for dispute in own.disputes]
    images, sizes = Counter(d.given for d in observed), defaultdict(list)
    for dispute in sorted(observed, key=lambda dispute: dispute.cells):
        sizes[dispute.given, dispute.proposed].append(dispute.cells)

    def row(d: Dispute, counted: int) -> list[float]:
        # A confusion that many images show, as widely, is the model's and not the labeller's.
        usual = sizes[d.given, d.proposed]
        as_wide = len(usual) - bisect_left(usual, d.cells / 3) - counted
        habit = np.log((as_wide + 0.5) / (images[d.given] + 1))
        return [np.log(d.cells), d.depth, d.agreement, d.of_region, d.of_class, d.overlooked, habit]

    open_to_doubt = np.array([d.cells > 0 and judged[d.given] for d in observed])
    rows = np.array([row(d, 1) for d, own in zip(observed, open_to_doubt, strict=True) if own])
    planted = [row(d, 0) for own in evidence for d in own.planted if d.cells and judged[d.given]]
    chances = np.zeros(len(observed))
    if len(rows) and len(planted) >= MIN_EXAMPLES:
        # Labels that nothing speaks against are rows too: the faintest of disputes.
        faint = np.array([[0, 2, 0.5, 0, 0, 0, 0]] * max(MIN_EXAMPLES, (~open_to_doubt).sum()))
        posterior = held_out_posterior(np.concatenate([rows, faint]), [np.array(planted)])
        chances[open_to_doubt] = posterior[: len(rows), 1]
    return list(chances)


def rank(dataset: Dataset, evidence: list[Evidence], threshold: float) -> Verdict:
    names, samples = dataset.classes, {sample.image: sample for sample in dataset.samples}
    confusion = confusion_of((own.confusion for own in evidence), len(names))
    images = Counter(dispute.given for own in evidence for dispute in own.disputes)
    recall = confusion.diagonal() / np.maximum(confusion.sum(1), 1e-9)
    judged = [images[k] >= MIN_IMAGES and recall[k] > 0 for k in range(len(names))]
    chances, ranking = iter(_probabilities(evidence, judged)), []
    noise = np.diag([float(images[label]) for label in range(len(names))])
    for own in evidence:
        weighed = sorted(((next(chances), d) for d in own.disputes), key=lambda pair: -pair[0])
        for chance, dispute in weighed:
            np.add.at(noise[dispute.given], [dispute.given, dispute.proposed], [-chance, chance])
        file = samples[own.image].label_file
        found = [_finding(own.image, file, d, p, names) for p, d in weighed if p >= WORTH_SHOWING]
        said = [f"{'' if f.score > LIKELY else 'possibly '}{f.detail}" for f in found[:1]]
        said += [f"cannot judge {names[d.given]}" for d in own.disputes if not judged[d.given]]
        ranking.append(
            Assessment(
                image=own.image,
                score=weighed[0][0],
                reason="; ".join(said) or "nothing suspect",
                expected_errors=sum(chance for chance, _ in weighed),
                findings=found,
            )
        )
    ranking += [
        Assessment(
            image=sample.image,
            score=0,
            reason="unreadable label",
            expected_errors=0,
            findings=[],
            judged=False,
        )
        for sample in dataset.samples
        if sample.damaged
    ]
    qualities = [
        Quality(
            name=name,
            labels=images[label],
            images=images[label],
            judged=judged[label],
            figures={"iou": overlaps(confusion)[label], "recall": recall[label]},
        )
        for label, name in enumerate(names)
    ]
    common = [images[k] if images[k] >= MIN_IMAGES else 0 for k in range(len(names))]
    return Verdict(
        ranking=sorted(ranking, key=lambda entry: -entry.score),
        classes=qualities,
        quality=figures_of(confusion),
        too_weak=TOO_WEAK if is_too_weak(confusion, common) else "",
        threshold=threshold,
        noise=[NoiseMatrix.of("mask", names, noise)],
    )


def _finding(image: str, file: str, dispute: Dispute, chance: float, names: list[str]) -> Finding:
    given, proposed = names[dispute.given], names[dispute.proposed]
    return Finding(
        image=image,
        kind="wrong_class",
        score=chance,
        certainty=chance * dispute.agreement,
        file=file,
        where=f"class {dispute.given}",
        given_label=given,
        given_xyxy=dispute.xyxy,
        proposed_label=proposed,
        proposed_xyxy=dispute.xyxy,
        region=dispute.region,
        detail=f"a region labelled {given} looks like {proposed}",
    )

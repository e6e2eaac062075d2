"""From every fold's predictions to a ranking, a noise matrix, and how far they can be trusted."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from labelmend.core.dataset import Dataset, Finding, Head, by_image
from labelmend.core.results import (
    LIKELY,
    WORTH_SHOWING,
    Assessment,
    Figures,
    NoiseMatrix,
    Quality,
    Verdict,
)
from labelmend.tasks.calibration import auc
from labelmend.tasks.classes import noise
from labelmend.tasks.classes.noise import Floats

MIN_LABELS = 3
SIGNIFICANCE = 2.3
"""Standard errors by which a class's AUC must pass a half, for the model to know that class."""
MINORITY = 0.5
"""Of an even share of the labels."""
UNCHECKED = 0.02
TOO_WEAK = "It tells no class from the others in held-out images."


@dataclass(frozen=True)
class Judged:
    """One head, over the images that have a label for it."""

    head: Head
    rows: NDArray[np.int64]
    given: NDArray[np.int64]
    auc: Floats
    known: NDArray[np.bool_]
    """For each class, whether the model can judge it."""
    guess: NDArray[np.int64]
    posterior: Floats
    scale: float


def judge(head: Head, dataset: Dataset, log_probabilities: Floats) -> Judged:
    labels = np.array([head.given(sample) for sample in dataset.samples])
    rows, classes = np.flatnonzero(labels >= 0), len(head.classes)
    logits, given = log_softmax(head.own(log_probabilities)[rows], 1), labels[rows]
    sizes, own = np.bincount(given, minlength=classes), (np.arange(len(rows)), given)
    areas, errors = _areas(logits, given, sizes)
    known = (sizes >= MIN_LABELS) & (areas - 0.5 > SIGNIFICANCE * errors)
    judged = noise.judge(logits, given)

    others = judged.posterior * known
    others[own] = 0
    # Noise alone could explain a whole small class, so there the image must speak against it too.
    share = (sizes / len(given))[given]
    most = np.where(share < MINORITY / classes, (1 - judged.likelihood / share).clip(0), 1)
    posterior = others * np.minimum(1, known[given] * most / (others.sum(1) + 1e-300))[:, None]
    posterior[own] = 1 - posterior.sum(1)
    return Judged(head, rows, given, areas, known, logits.argmax(1), posterior, judged.scale)


def _areas(
    logits: Floats, given: NDArray[np.int64], sizes: NDArray[np.int64]
) -> tuple[Floats, Floats]:
    """Each class's AUC against the rest, and its standard error for a model that knows nothing."""
    found = [auc(own[given == label], own[given != label]) for label, own in enumerate(logits.T)]
    pairs = np.maximum(sizes * (len(given) - sizes), 1)
    return np.array(found), np.sqrt((len(given) + 1) / (12 * pairs))


def rank(dataset: Dataset, log_probabilities: Floats, threshold: float) -> Verdict:
    heads = [judge(head, dataset, log_probabilities) for head in dataset.heads]
    suspicions = by_image(sorted(_suspicions(dataset, heads), key=lambda finding: -finding.score))
    worst, expected = np.zeros((2, len(dataset.samples)))
    notes = defaultdict(list)
    for own in heads:
        wrong = 1 - own.posterior[np.arange(len(own.rows)), own.given]
        unknown = ~own.known[own.given]
        worst[own.rows] = np.maximum(worst[own.rows], np.where(unknown, UNCHECKED, wrong))
        expected[own.rows] += wrong
        for row, label in zip(own.rows[unknown], own.given[unknown], strict=True):
            notes[dataset.samples[row].image].append(f"cannot judge {own.head.classes[label]}")
    twins = by_image(f for f in dataset.lint if f.kind == "conflicting_duplicate")

    ranking = []
    for sample, score, errors in zip(dataset.samples, worst, expected, strict=True):
        if sample.labels or sample.damaged:
            found, image = suspicions.get(sample.image, []), sample.image
            said = [f"{'' if f.score > LIKELY else 'possibly '}{f.detail}" for f in found[:1]]
            said += [twin.detail for twin in twins.get(image, ())] + notes.get(image, [])
            entry = Assessment(
                image=image,
                score=max(score, LIKELY * (image in twins)),  # one of the two is wrong
                reason="; ".join(said)
                or ("nothing suspect" if sample.labels else "unreadable label"),
                expected_errors=errors,
                findings=found,
            )
            ranking.append(entry)
    ranking.sort(key=lambda entry: -entry.score)
    return Verdict(
        ranking=ranking,
        classes=[quality for own in heads for quality in _qualities(dataset, own)],
        quality=accuracies([(own.guess, own.given) for own in heads]),
        too_weak="" if any(own.known.any() for own in heads) else TOO_WEAK,
        threshold=threshold,
        noise=[
            NoiseMatrix.of(h.head.name, h.head.classes, noise.counts(h.posterior, h.given))
            for h in heads
        ],
        scales=[own.scale for own in heads],
    )


def _suspicions(dataset: Dataset, heads: list[Judged]) -> Iterator[Finding]:
    for own in heads:
        head, others = own.head, own.posterior.copy()
        others[np.arange(len(others)), own.given] = 0
        for i in np.flatnonzero(others.sum(1) >= WORTH_SHOWING):
            sample = dataset.samples[own.rows[i]]
            given, proposed = head.classes[own.given[i]], head.classes[others[i].argmax()]
            of_what = f"{head.name} " * (len(heads) > 1 and not head.tag)
            yield Finding(
                image=sample.image,
                kind="wrong_class",
                score=min(1, others[i].sum()),
                certainty=others[i].max(),
                file=sample.label_file,
                where=sample.where,
                head=head.name,
                given_label=given,
                proposed_label=proposed,
                detail=f"{of_what}labelled {given}, but looks like {proposed}",
            )


def accuracies(heads: list[tuple[NDArray[np.int64], NDArray[np.int64]]]) -> Figures:
    """The means over heads, each given as its guesses and its labels."""
    plain = [(guess == given).mean() for guess, given in heads]
    balanced = [
        np.mean([(guess[given == label] == label).mean() for label in np.unique(given)])
        for guess, given in heads
    ]
    return {"accuracy": float(np.mean(plain)), "balanced_accuracy": float(np.mean(balanced))}


def _qualities(dataset: Dataset, own: Judged) -> Iterator[Quality]:
    for label in range(len(own.head.classes)):
        guesses = own.guess[own.given == label]
        yield Quality(
            name=dataset.classes[own.head.first + label],
            labels=len(guesses),
            images=len(guesses),
            judged=bool(own.known[label]),
            figures={
                "recall": (guesses == label).mean() if len(guesses) else None,
                "auc": own.auc[label],
            },
        )

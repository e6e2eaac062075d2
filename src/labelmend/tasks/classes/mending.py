"""Which findings become changes, and what the dataset is like with them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from scipy.special import softmax

from labelmend.core.dataset import Dataset, Finding, Sample, by_image
from labelmend.core.results import DOUBTFUL, UNSURE, WEAK, Mending, Verdict
from labelmend.tasks.classes.noise import Floats


def pseudo_labels(
    dataset: Dataset, samples: list[Sample], log_probabilities: Floats, verdict: Verdict
) -> Iterator[Finding]:
    """The likeliest class for each label that is lacking.

    It has no certainty where the model does not know that class, or where a rarer class would win
    if both were as common: pseudo-labels must not wipe out a rare class.
    """
    for head, scale in zip(dataset.heads, verdict.scales, strict=True):
        own = slice(head.first, head.first + len(head.classes))
        rows = [row for row, sample in enumerate(samples) if head.given(sample) < 0]
        if not rows:
            continue
        chances = softmax(scale * log_probabilities[rows, own], 1)
        qualities = verdict.classes[own]
        sizes = chances.sum(0) + [quality.labels for quality in qualities]
        guesses, known = chances.argmax(1), np.array([quality.judged for quality in qualities])
        safe = known[guesses] & (guesses == (chances / sizes).argmax(1))
        for row, guess, chance, sure in zip(rows, guesses, chances.max(1), safe, strict=True):
            yield Finding(
                image=samples[row].image,
                kind="pseudo_label",
                score=chance,
                certainty=chance * sure,
                where=samples[row].where,
                head=head.name,
                proposed_label=head.classes[guess],
                detail=f"looks like {head.classes[guess]}",
            )


def propose(dataset: Dataset, verdict: Verdict, confidence: float) -> Mending:
    """A cell of tags is filled whole or not at all, since it says that there are no other tags."""
    heads, mending = {head.name: head for head in dataset.heads}, Mending(changes=[], doubts=[])
    cells = defaultdict(list)
    for guess in verdict.pseudo_labels:
        cells[guess.image, heads[guess.head].column].append(guess)
    suspects = [[f] for entry in verdict.ranking for f in entry.findings if f.score >= DOUBTFUL]
    for together in (*suspects, *cells.values()):
        certainty = min(finding.certainty for finding in together)
        present = [f for f in together if f.proposed_label == heads[f.head].tag] or together[:1]
        if certainty > confidence and not verdict.too_weak:
            mending.changes += [f.model_copy(update={"certainty": certainty}) for f in present]
        else:
            mending.doubts += [f.because(WEAK if verdict.too_weak else UNSURE) for f in present]
    return mending


def applied(dataset: Dataset, mending: Mending) -> list[Sample]:
    """Labels in doubt are left out, and so are pseudo-labels.

    Every method learns from unlabelled images by itself. Given its own surest guesses as labels,
    it would only come to favour the large and easy classes.
    """
    changes, doubts = by_image(mending.changes), by_image(mending.doubts)

    def mended(sample: Sample) -> Sample:
        made = {change.head: change.proposed_label for change in changes.get(sample.image, ())}
        doubted = {doubt.head for doubt in doubts.get(sample.image, ())}
        if not (made or doubted):
            return sample
        labels = [
            head.first + (head.classes.index(made[head.name]) if head.name in made else given)
            for head in dataset.heads
            if (given := head.given(sample)) >= 0 and head.name not in doubted
        ]
        return sample.model_copy(update={"labels": labels})

    return [mended(sample) for sample in dataset.samples]

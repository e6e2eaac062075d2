"""One round: choose what to label, draw for the calibration set, and auto-label the rest."""

from collections.abc import Iterator

import numpy as np

from labelmend.active.auto_labels import auto_label
from labelmend.active.outcome import Outcome, Pick
from labelmend.active.pool_state import PoolState
from labelmend.active.scoring import PoolScores
from labelmend.active.strategies import (
    REFERENCES,
    highest_first,
    interleaved,
    max_herding,
    neighbour_similarity,
)
from labelmend.core.dataset import Dataset
from labelmend.data.groups import DuplicateIndex

SHOWN = 12
"""How many outliers and borderline images the report shows."""
RANDOM = "random sample, for the error bound"
RANDOM_AGAIN = "random sample, asked for again because the error bound needs it"


def run_round(dataset: Dataset, state: PoolState, scores: PoolScores) -> Outcome:
    """Return what to label and what is auto-labelled, and add the round to the record."""
    settings, images = state.settings, [sample.image for sample in dataset.samples]
    rng = np.random.default_rng([settings.seed, len(state.record.rounds)])
    draws = state.draws_wanted()
    order, reason = _ranking(state, scores, rng)
    chosen = _choose(dataset, state, order, settings.budget - draws)
    drawn = state.draw(draws)
    reasons = dict.fromkeys(chosen, reason)
    reasons |= {row: RANDOM_AGAIN if state.asked[row] else RANDOM for row in drawn}

    auto_labels: dict[str, dict[str, str]] = {images[r]: {} for r in np.flatnonzero(state.pool)}
    columns = []
    for column in state.columns:
        labels, figures = auto_label(state, column, scores.predictions.get(column.name))
        columns.append(figures)
        for row, label in labels.items():
            auto_labels[images[row]][column.name] = label
    listed = interleaved(chosen, drawn)
    waiting = state.finish(listed)

    references = scores.points[rng.permutation(len(images))[:REFERENCES]]
    outliers = np.argsort(neighbour_similarity(scores.points, references, 4), kind="stable")[:SHOWN]
    uncertain = np.flatnonzero(state.pool & (scores.uncertainty > 0))
    borderline = uncertain[np.argsort(-scores.uncertainty[uncertain])[:SHOWN]]
    return Outcome(
        record=state.record,
        picks=[Pick(image=images[row], reason=reasons[row]) for row in listed],
        waiting=[Pick(image=images[row], reason="asked for earlier") for row in waiting],
        auto_labels=auto_labels,
        columns=columns,
        proposals={images[row]: scores.proposals[row] for row in chosen if scores.proposals},
        suggested_labels={
            images[row]: {name: column.cells[row] for name, column in scores.predictions.items()}
            for row in chosen
        },
        outliers=[images[row] for row in outliers],
        borderline=[images[row] for row in borderline],
        has_model=bool(scores.model),
        notes=state.notes,
    )


def _ranking(
    state: PoolState, scores: PoolScores, rng: np.random.Generator
) -> tuple[Iterator[int], str]:
    """Return the images in the order of the strategy, and the reason to give for choosing them.

    The pool and the calibration set are ranked together, so that their distributions stay equal.
    """
    rows, strategy = np.flatnonzero(state.pool | state.in_calibration_set), state.settings.strategy
    if strategy == "random":
        return iter(rng.permutation(rows).tolist()), "random"
    if strategy == "loss" and scores.predictions:
        losses = [
            column.loss / (column.loss.std() + 1e-9) for column in scores.predictions.values()
        ]
        return highest_first(np.sum(losses, 0), rows), "high predicted loss"
    if strategy == "margin" and scores.uncertainty.any():
        return highest_first(scores.uncertainty, rows), "the model is unsure"
    covered = np.flatnonzero(state.in_training_set)
    weights, budget = scores.acquisition_weight, state.settings.budget
    order = max_herding(scores.points, weights, rows, covered, budget, rng)
    if scores.uncertainty.any():
        return order, "unsure, and like many others"
    return order, "typical of many others"


def _choose(dataset: Dataset, state: PoolState, order: Iterator[int], count: int) -> list[int]:
    """Return the first `count` images to ask for, passing over near-duplicates of chosen ones."""
    duplicates, chosen = DuplicateIndex(dataset), list[int]()
    for row in np.flatnonzero(state.in_training_set).tolist():
        duplicates.add(row)
    for row in order:
        if len(chosen) >= count:
            break
        if not duplicates.has(row):
            duplicates.add(row)
            if state.choose(row):
                chosen.append(row)
    return chosen

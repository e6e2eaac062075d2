"""One round: choose what to label, draw for the random sample, and auto-label the rest."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from labelmend.active import bound
from labelmend.active.outcome import ClassShare, ColumnOutcome, Outcome, Pick
from labelmend.active.standing import Column, Standing
from labelmend.active.strategies import REFERENCES, herded, highest_first, nearest
from labelmend.active.survey import Guesses, Survey
from labelmend.core.settings import Settings
from labelmend.data.groups import Twins

ENOUGH_ERRORS = 25
"""The sample stops growing once the allowed error would show this often in it."""
CHOSEN_WEIGHT = 0.25
"""Labels that were chosen for being hard say less of the pool than random ones do."""
SHOWN = 12
MAX_CLASSES = 200
RANDOM = "random sample, for the error bound"


def play(standing: Standing, found: Survey, settings: Settings) -> Outcome:
    samples, rng = (
        standing.dataset.samples,
        np.random.default_rng([settings.seed, len(standing.record.rounds)]),
    )
    waiting = np.flatnonzero(standing.asked & ~standing.labelled)
    draws = _draws(standing, settings)
    chosen = _choose(standing, found, settings, settings.budget - draws, rng)
    calibration = {column.name: standing.calibration(column) for column in standing.columns}
    drawn = standing.by_ticket(standing.pool)[:draws]
    for column in standing.columns:
        standing.now.drawn[column.name] = [standing.keys[row] for row in drawn if column.pool[row]]
        column.pool[drawn] = False
    standing.now.asked = [standing.keys[row] for row in (*chosen, *drawn)]

    auto: dict[str, dict[str, str]] = {samples[r].image: {} for r in np.flatnonzero(standing.pool)}
    columns = [
        _auto_label(standing, column, calibration[column.name], found, settings, auto)
        for column in standing.columns
    ]
    standing.record.rounds.append(standing.now)
    picks = [Pick(image=samples[row].image, reason=reason) for row, reason in chosen.items()]
    references = found.points[rng.permutation(len(samples))[:REFERENCES]]
    lonely = np.argsort(nearest(found.points, references, 4), kind="stable")[:SHOWN]
    torn = [row for row in np.argsort(-found.doubt)[: 50 * SHOWN] if found.doubt[row]]
    return Outcome(
        record=standing.record,
        picks=picks + [Pick(image=samples[row].image, reason=RANDOM) for row in drawn],
        waiting=[Pick(image=samples[row].image, reason="asked for earlier") for row in waiting],
        auto_labels=auto,
        columns=columns,
        proposals={samples[r].image: found.proposals[r] for r in chosen if found.proposals},
        guesses={
            samples[r].image: {n: g.cells[r] for n, g in found.guesses.items()} for r in chosen
        },
        outliers=[samples[row].image for row in lonely],
        borderline=[samples[row].image for row in torn if samples[row].image in auto][:SHOWN],
        has_model=bool(found.model),
    )


def _draws(standing: Standing, settings: Settings) -> int:
    """How much of the budget goes to the random sample."""
    if not (settings.max_error and standing.dataset.columns):
        return 0
    held = min(len(standing.calibration(column)) for column in standing.columns)
    wanted = math.ceil(ENOUGH_ERRORS / settings.max_error) - held
    return max(0, min(round(settings.budget * settings.random_share), wanted))


def _order(
    standing: Standing, found: Survey, settings: Settings, rng: np.random.Generator
) -> tuple[Iterator[int], str]:
    """Over the pool and the sample alike, or the two would come to differ."""
    rows, strategy = np.flatnonzero(standing.pool | standing.sample), settings.strategy
    if strategy == "random":
        return iter(rng.permutation(rows).tolist()), "random"
    if strategy == "loss" and found.guesses:
        loss = np.sum([own.loss / (own.loss.std() + 1e-9) for own in found.guesses.values()], 0)
        return highest_first(loss, rows), "high predicted loss"
    if strategy == "margin" and found.doubt.any():
        return highest_first(found.doubt, rows), "the model is unsure"
    known = np.flatnonzero((standing.labelled | standing.asked) & ~standing.sample)
    reason = "unsure, and like many others" if found.doubt.any() else "typical of many others"
    return herded(found.points, found.worth, rows, known, settings.budget, rng), reason


def _choose(
    standing: Standing, found: Survey, settings: Settings, count: int, rng: np.random.Generator
) -> dict[int, str]:
    """A choice that falls on the sample costs nothing: its label moves to the training set."""
    order, reason = _order(standing, found, settings, rng)
    twins, sample, chosen = Twins(standing.dataset.samples), standing.sample, dict[int, str]()
    for row in np.flatnonzero(
        (standing.labelled | standing.asked) & ~sample & ~standing.pool
    ).tolist():
        twins.add(row)
    for row in order:
        if len(chosen) >= count:
            break
        if not twins.has(row):
            twins.add(row)
            chosen |= {} if sample[row] else {row: reason}
            for column in standing.columns:
                standing.now.released[column.name] += [standing.keys[row]] * bool(
                    column.sample[row]
                )
                column.pool[row] = column.sample[row] = False
    return chosen


def _auto_label(
    standing: Standing,
    column: Column,
    sample: list[int],
    found: Survey,
    settings: Settings,
    auto: dict[str, dict[str, str]],
) -> ColumnOutcome:
    pool, limits = np.flatnonzero(column.pool), (settings.max_error, settings.bound_confidence)
    outcome = ColumnOutcome(name=column.name, pool=len(pool), sample=len(sample))
    if settings.max_error and column.name:
        outcome.more_needed = max(0, bound.least_sample(*limits) - len(sample))
    if not (guesses := found.guesses.get(column.name)):
        return outcome
    # An image of the sample that was left unlabelled counts as an error.
    right = guesses.cells == np.array(column.cells, object)
    score = -guesses.loss if settings.strategy == "loss" else guesses.confidence
    accepted = np.zeros(len(score), bool)
    if settings.max_error:
        accepted = score >= bound.certified_threshold(
            score[pool], score[sample], ~right[sample], *limits
        )
        if not accepted.any():
            outcome.more_needed = bound.more_needed(
                ~right[sample][np.argsort(-score[sample])], *limits
            )

    earlier, said = standing.record.said(column.name), standing.now.said.setdefault(column.name, {})
    for row in np.flatnonzero(accepted & (column.pool | column.sample)):
        key, cell = standing.keys[row], guesses.cells[row]
        if cell not in (*earlier.get(key, ()), *said.get(key, ())):
            said.setdefault(key, []).append(cell)
        if column.pool[row]:
            auto[standing.dataset.samples[row].image][column.name] = cell
    outcome.auto_labelled = int(accepted[pool].sum())
    outcome.classes = _class_shares(column, guesses, accepted, [r for r in sample if accepted[r]])

    seen = np.flatnonzero([cell is not None for cell in column.cells])
    if len(seen) and len(pool):
        weight = np.where(column.sample[seen], 1, CHOSEN_WEIGHT)
        estimate = guesses.confidence[pool], guesses.confidence[seen], right[seen], weight
        outcome.estimated_accuracy = round(bound.estimated_accuracy(*estimate), 4)
        standing.now.accuracy[column.name] = outcome.estimated_accuracy
    answered = [row for row in sample if column.cells[row] is not None]
    if fifth := len(answered) // 5:
        ordered = right[answered][np.argsort(guesses.loss[answered])]
        outcome.best_case, outcome.worst_case = ordered[:fifth].mean(), ordered[-fifth:].mean()
    return outcome


def _class_shares(
    column: Column, guesses: Guesses, accepted: np.ndarray, checked: list[int]
) -> list[ClassShare]:
    labels = Counter(cell for cell in column.cells if cell is not None)
    predicted, taken = (
        Counter(guesses.cells[own]) for own in (column.pool, column.pool & accepted)
    )
    wrong = [row for row in checked if guesses.cells[row] != column.cells[row]]
    return [
        ClassShare(
            name=name,
            labels=labels[name],
            predicted=predicted[name],
            auto_labelled=taken[name],
            checked=(guesses.cells[checked] == name).sum(),
            wrong=(guesses.cells[wrong] == name).sum(),
            missed=sum(column.cells[row] == name for row in wrong),
        )
        for name, _ in (labels + predicted).most_common(MAX_CLASSES)
    ]

"""Decide which of a column's predictions become auto-labels, or say what stands in the way."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from labelmend.active import bound
from labelmend.active.bound import Flags, Floats
from labelmend.active.calibration_set import Calibration, Column
from labelmend.active.outcome import ClassShare, ColumnOutcome
from labelmend.active.pool_state import PoolState
from labelmend.active.record import BoundTest, auto_labels_given
from labelmend.core.hashing import digest

CHOSEN_WEIGHT = 0.25
"""In estimating accuracy, a label that was chosen for being hard counts less than a random one."""
ERRORS_CONSIDERED = 10
"""In estimating the labels needed, a threshold is tried above each of this many errors."""
MAX_CLASSES = 200


@dataclass
class Predictions:
    """One column's predictions for every image, by models that did not train on that label."""

    cells: NDArray[np.object_]
    confidence: Floats
    loss: Floats
    """The predicted loss, which only ranks."""


def auto_label(
    state: PoolState, column: Column, predictions: Predictions | None
) -> tuple[dict[int, str], ColumnOutcome]:
    """Return a column's auto-labels by row, and its figures. Both are noted in the record.

    Args:
        state: The round, after its images were chosen and drawn.
        column: One of its columns.
        predictions: None while there are too few labels to train a model.
    """
    outcome = ColumnOutcome(name=column.name, pool=int(column.pool.sum()))
    accepted, labels, checked = np.zeros(len(state.keys), bool), {}, []
    if state.has_bound:
        calibration = column.calibration(state.random_key, state.settings.max_error)
        outcome.sample = int(column.labelled[calibration.rows].sum())
        if predictions:
            accepted = _certify(state, column, calibration, predictions)
            delivered = calibration.pool[accepted[calibration.pool]].tolist()
            labels = {row: predictions.cells[row] for row in delivered}
            checked = calibration.rows[accepted[calibration.rows]].tolist()
            _note_in_record(state, column, labels)
        outcome.auto_labelled = len(labels)
        _explain(outcome, state, column, calibration, predictions)
    if predictions:
        outcome.classes = _class_shares(column, predictions, labels, checked)
        _estimate_accuracy(outcome, column, predictions)
        if outcome.estimated_accuracy is not None:
            state.round.accuracy[column.name] = outcome.estimated_accuracy
    return labels, outcome


def _correct(column: Column, predictions: Predictions) -> Flags:
    """Return which predictions match. A missing label never does: hard images are skipped most."""
    return np.asarray(predictions.cells == np.array(column.cells, object))


def _scores(state: PoolState, predictions: Predictions) -> Floats:
    return -predictions.loss if state.settings.strategy == "loss" else predictions.confidence


def _next_test(state: PoolState, column: Column, evidence: str, final: bool) -> BoundTest:
    return state.record.next_test(column.name, state.snapshot.cells, evidence, final)


def _certify(
    state: PoolState, column: Column, calibration: Calibration, predictions: Predictions
) -> Flags:
    """Return which images score at least the certified threshold, and spend the test's risk."""
    settings, scores = state.settings, _scores(state, predictions)
    errors = calibration.rows[~_correct(column, predictions)[calibration.rows]]
    error_scores = np.append(scores[errors], np.full(calibration.lost, np.inf))
    evidence = (calibration.rate, settings.max_error, settings.bound_confidence)
    content = np.concatenate([evidence, scores[calibration.pool], error_scores]).tobytes()
    test = _next_test(state, column, digest(content)[:16], final=state.is_final)
    limits = calibration.rate, settings.max_error, test.risk_share * (1 - settings.bound_confidence)
    if not bound.can_certify(len(calibration.pool), *limits):
        return np.zeros(len(scores), bool)  # A test that no model could pass carries no risk.
    if test not in state.record.tests:
        state.record.tests.append(test)
    return scores >= bound.certified_threshold(scores[calibration.pool], error_scores, *limits)


def _note_in_record(state: PoolState, column: Column, labels: dict[int, str]) -> None:
    rounds = [*state.record.rounds, state.round]
    earlier = auto_labels_given(rounds, column.name, state.snapshot.cells)
    for row, label in labels.items():
        if label not in earlier.get(state.keys[row], ()):
            state.round.auto_labels[column.name].setdefault(state.keys[row], []).append(label)


def _explain(
    outcome: ColumnOutcome,
    state: PoolState,
    column: Column,
    calibration: Calibration,
    predictions: Predictions | None,
) -> None:
    """Say what keeps images from being auto-labelled, and how many random labels are lacking."""
    settings, obstacles = state.settings, outcome.obstacles
    skipped = len(calibration.rows) - outcome.sample
    if added := outcome.pool - len(calibration.pool):
        obstacles.append(
            f"Images that joined the pool later are left out until the random sample covers them:"
            f" {added}."
        )
    if skipped:
        obstacles.append(
            f"Images of the random sample that were skipped count as errors: {skipped}. Label"
            " them; they are in to_label.csv or waiting.csv."
        )
    if calibration.lost:
        obstacles.append(
            "Images of the random sample that were deleted, damaged, held out or labelled by mend"
            f" count as errors: {calibration.lost}."
        )
    if outcome.auto_labelled or not outcome.pool:
        return

    # A threshold can lie just above any error, or below them all. This maps the number of errors
    # above it to the share of the pool above it.
    wrong, shares = 0, {0: 1.0}
    if predictions:
        scores, mistaken = _scores(state, predictions), ~_correct(column, predictions)
        errors = calibration.rows[(mistaken & column.labelled)[calibration.rows]]
        highest = enumerate(np.sort(scores[errors])[::-1][:ERRORS_CONSIDERED])
        shares = {above: (scores[calibration.pool] > score).mean() for above, score in highest}
        wrong = len(errors)
        shares[wrong] = 1.0
    else:
        obstacles.append("There is no model until two classes are labelled outside the sample.")
    if wrong:
        obstacles.append(f"The model's errors in the random sample: {wrong}.")
    unreached = column.unanswered & (column.times_skipped == 0)
    if waiting := int((unreached & state.asked).sum()):
        obstacles.append(
            f"Images of the random sample that were asked for earlier have no label: {waiting}."
            " They are in to_label.csv or waiting.csv."
        )
    risk = _next_test(state, column, "", final=False).risk_share * (1 - settings.bound_confidence)
    undrawn = len(calibration.pool) + int(unreached.sum())
    limits = calibration.rate, settings.max_error, risk
    estimates = (
        bound.more_needed(undrawn, above + calibration.lost, *limits, share)
        for above, share in shares.items()
    )
    needed = min(filter(None, estimates), default=None)
    outcome.more_needed = needed or undrawn
    if needed is not None and needed <= state.still_to_draw(column).sum():
        obstacles.append(
            f"Further random labels needed: at least about {needed}, including any that are"
            " asked for already."
        )
        if settings.budget and not round(settings.budget * settings.random_share):
            obstacles.append("None is drawn with this --budget and --random-share; raise either.")
    elif wrong:
        obstacles.append(
            "The random sample will not grow enough to make up for those errors, so the model"
            " must improve: label more rounds, or raise --max-error."
        )
    else:
        obstacles.append(
            "The pool is too small for this bound: label all of it, or raise --max-error."
        )


def _estimate_accuracy(outcome: ColumnOutcome, column: Column, predictions: Predictions) -> None:
    """Fill in the estimated accuracy on the pool, and its best and worst case."""
    correct, confidence = _correct(column, predictions), predictions.confidence
    labelled = column.labelled
    if labelled.any() and column.pool.any():
        weights = np.where(column.in_calibration_set[labelled], 1, CHOSEN_WEIGHT)
        estimate = bound.estimated_accuracy(
            confidence[column.pool], confidence[labelled], correct[labelled], weights
        )
        outcome.estimated_accuracy = round(estimate, 4)
    answered = column.in_calibration_set & labelled
    if fifth := answered.sum() // 5:
        by_loss = correct[answered][np.argsort(predictions.loss[answered])]
        outcome.best_case, outcome.worst_case = by_loss[:fifth].mean(), by_loss[-fifth:].mean()


def _class_shares(
    column: Column, predictions: Predictions, auto_labels: dict[int, str], checked: list[int]
) -> list[ClassShare]:
    """Return the counts of each class. `checked` holds the calibration rows above the threshold."""
    labels = Counter(cell for cell in column.cells if cell is not None)
    predicted = Counter(predictions.cells[column.pool])
    auto_labelled = Counter(auto_labels.values())
    wrong = [row for row in checked if predictions.cells[row] != column.cells[row]]
    checked_as, wrong_as = Counter(predictions.cells[checked]), Counter(predictions.cells[wrong])
    missed = Counter(column.cells[row] for row in wrong)
    return [
        ClassShare(
            name=name,
            labels=labels[name],
            predicted=predicted[name],
            auto_labelled=auto_labelled[name],
            checked=checked_as[name],
            wrong=wrong_as[name],
            missed=missed[name],
        )
        for name, _ in (labels + predicted).most_common(MAX_CLASSES)
    ]

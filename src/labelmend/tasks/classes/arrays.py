"""Check the labels, probabilities and embeddings that a program passes as arrays."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from labelmend.core.errors import InputError
from labelmend.tasks.label_noise import Floats, Indices, row_sums

SUM_TOLERANCE = 0.1
"""Rows may have been rounded. One that is further from 1 holds something else, such as logits."""
MIN_PROBABILITY, MAX_FLOOR = 1e-35, 0.02


@dataclass(frozen=True)
class Probabilities:
    """A classifier's probabilities, which are never copied as a whole."""

    values: Floats
    """[rows, classes], in float32 or float64."""
    sums: Floats
    floor: float
    """What stands in for a probability of 0, as forests and nearest neighbours give them."""

    @classmethod
    def checked(cls, values: Floats, name: str = "probabilities") -> Self:
        """Wrap a matrix that has rows, or raise InputError if they are not probabilities."""
        sums, lowest = row_sums(values), values.min()
        if not (lowest >= 0 and (abs(sums - 1) <= SUM_TOLERANCE).all()):
            row = np.argmin((values.min(1) >= 0) & (abs(sums - 1) <= SUM_TOLERANCE))
            raise InputError(
                f"row {row} of {name} sums to {sums[row]:.3g} and goes down to"
                f" {values[row].min():.3g}; a row must sum to 1, with no NaN and nothing negative"
            )
        if lowest == 0:
            lowest = values.min(where=values > 0, initial=1) / 2
        return cls(values, sums, float(np.clip(lowest, MIN_PROBABILITY, MAX_FLOOR)))

    def logits(self, rows: Indices | slice, dtype: type = np.float64) -> Floats:
        """Return the logarithms of these rows, in a new array."""
        floored: Floats = np.maximum(self.values[rows], self.floor, dtype=dtype)
        return np.log(floored, out=floored)


def as_matrix(values: ArrayLike, name: str, rows: int) -> Floats:
    """Return the values in float32 or float64, or raise InputError unless each label has a row."""
    try:
        matrix = np.asarray(values)
        matrix = matrix if matrix.dtype == np.float64 else matrix.astype(np.float32, copy=False)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be a matrix of numbers: {error}") from error
    if matrix.ndim != 2 or len(matrix) != rows or not matrix.shape[1]:
        raise InputError(
            f"{name} has the shape {matrix.shape}, but needs a row for each of {rows} labels"
        )
    return np.ascontiguousarray(matrix)


def as_labels(labels: ArrayLike) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the labels, and which rows have one. None, NaN and "" stand for no label."""
    array = np.asarray(labels)
    if array.dtype.kind == "U" and not isinstance(labels, np.ndarray):
        array = np.asarray(labels, object)  # NumPy would turn a NaN among strings into "nan".
    if array.ndim != 1:
        raise InputError(
            f"labels has the shape {array.shape}, but must have one class for each row"
        )
    if array.dtype.kind in "biu":
        return array, np.ones(len(array), bool)
    return array, np.array([_is_label(label) for label in array.tolist()], bool)


def _is_label(label: object) -> bool:
    try:
        return bool(label is not None and label == label and label != "")
    except TypeError:  # pandas' NA is neither true nor false.
        return False


def encode(
    labels: NDArray[Any], classes: ArrayLike | None, columns: int | None
) -> tuple[Indices, NDArray[Any]]:
    """Return the column of each label, and the class of each column.

    Args:
        labels: None of them is missing.
        classes: The class of each column, if the caller has named them.
        columns: The number of columns of the probabilities, if there are any.

    Raises:
        InputError: The labels cannot be matched to the columns.
    """
    try:
        if labels.dtype == object:  # Sorting a million objects would take seconds.
            labels = np.array(labels.tolist(), np.array(sorted(set(labels))).dtype)
        used, positions = np.unique(labels, return_inverse=True)
    except (TypeError, ValueError) as error:
        raise InputError(f"labels must be all numbers or all strings: {error}") from error
    if len(used) < 2:
        raise InputError("labels must hold at least two classes")
    if classes is not None:
        names = np.asarray(classes).ravel()
    elif columns is None or columns == len(used):
        return positions, used
    elif used.dtype.kind in "iuf" and np.isin(used, np.arange(columns)).all():
        names = np.arange(columns)
    else:
        raise InputError(
            f"the labels have {len(used)} classes and the probabilities {columns} columns;"
            " name the class of each column with classes="
        )
    column_of = {name: column for column, name in enumerate(names.tolist())}
    if len(column_of) != len(names) or columns not in (None, len(names)):
        raise InputError("classes must name a different class for each column of probabilities")
    if unknown := [name for name in used.tolist() if name not in column_of]:
        raise InputError(f"the label {unknown[0]!r} is not among the classes")
    return np.array([column_of[name] for name in used.tolist()])[positions], names

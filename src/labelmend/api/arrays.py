"""The function that audits class labels which a program holds in arrays."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from labelmend.tasks.classes.label_errors import LabelErrors


def find_label_errors(
    labels: "ArrayLike",
    *,
    probabilities: "ArrayLike | None" = None,
    embeddings: "ArrayLike | None" = None,
    classes: "ArrayLike | None" = None,
) -> "LabelErrors":
    """Find the wrong class labels, from a model's probabilities or from embeddings.

    Args:
        labels: The class of each row, as integers or strings. None, NaN and "" mean no label.
        probabilities: [rows, classes]. Each row must come from a model that did not train on it.
        embeddings: [rows, any width], in place of probabilities. They must not have been trained
            on these labels.
        classes: The class of each column of `probabilities`. By default those are the sorted
            labels, as in scikit-learn, or else integer labels number the columns from 0.

    Returns:
        The arrays `scores`, `flagged` and `proposed`, each with one value for each label.

    Raises:
        InputError: An array has the wrong shape or values, or the labels do not fit the columns.

    Example:
        >>> errors = labelmend.find_label_errors(labels, probabilities=held_out)
        >>> labels[errors.flagged], errors.proposed[errors.flagged]
    """
    from labelmend.tasks.classes.label_errors import find_label_errors

    return find_label_errors(labels, probabilities, embeddings, classes)

"""For few labels: let the unlabelled images move the borders between the classes."""

import torch
from torch import Tensor
from torch.nn import functional as F

ROUNDS = 8
WIDTH = 96
"""The regression reads this many of the strongest principal components."""
PENALTY = 3.0
FIRST_SHARPNESS = 4.0
SHARPNESS = 14.0
"""The standard deviations of the first logits, and of the regression's at its full influence."""
FEW_LABELS_PER_CLASS = 25
"""With this many labels for each class, self-training has half of its full influence."""


def linear_inputs(mixed: Tensor) -> Tensor:
    """Return [rows, WIDTH + 1]: what the linear term reads, with a last column of ones."""
    return F.pad(F.normalize(mixed[:, :WIDTH], dim=1), (0, 1), value=1.0)


def self_train(
    mixed: Tensor, logits: Tensor, is_labelled: Tensor, posterior: Tensor
) -> tuple[float, Tensor]:
    """Regress on the model's own predictions, with every class weighing the same.

    Args:
        mixed: [rows, width], the "mixed" representation of all images.
        logits: [rows, classes], from the model that learned from the labels alone.
        is_labelled: [rows].
        posterior: [labelled rows, classes], which stay the targets of those rows.

    Returns:
        A factor for `logits`, and the weights of a term in `linear_inputs` to add to them.
    """
    inputs, classes = linear_inputs(mixed), logits.shape[1]
    influence = FEW_LABELS_PER_CLASS / (FEW_LABELS_PER_CLASS + len(posterior) / classes)
    # Which images got the few labels says little about the sizes of the classes.
    equalising_bias = -influence * logits.mean(0)
    centred = logits + equalising_bias
    centred = centred - centred.mean(1, keepdim=True)
    first_spread = centred.std().clamp(min=1e-3)
    sharpening = FIRST_SHARPNESS / first_spread
    current, factor = sharpening * centred, sharpening * (2 - 1.7 * influence)
    for _ in range(ROUNDS):
        targets = current.softmax(1).index_put((is_labelled,), posterior)
        class_sizes = targets.sum(0) + 0.1
        weighted = inputs * (targets @ (class_sizes.mean() / class_sizes))[:, None]
        gram = weighted.T @ inputs + PENALTY * torch.eye(inputs.shape[1])
        weights = torch.linalg.solve(gram, weighted.T @ (targets - 1 / classes))
        weights *= SHARPNESS * influence**2 / (inputs @ weights).std().clamp(min=1e-6)
        weights[-1] += influence * (class_sizes / class_sizes.mean()).log()
        current = inputs @ weights + factor * centred
    weights[-1] += factor * equalising_bias
    # Go back to the first logits' spread, which left-out labels have calibrated.
    rescaling = first_spread / current.std().clamp(min=1e-3)
    return float(rescaling * factor), rescaling * weights

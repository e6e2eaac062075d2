"""Tell right labels from wrong ones by their losses, with a mixture of two Gaussians."""

import torch
from sklearn.mixture import GaussianMixture
from torch import Tensor

MIN_DISTINCT_LOSSES = 10
"""A group with fewer distinct losses is not split, and all of its labels are trusted."""


def clean_probabilities(probabilities: Tensor, given: Tensor, groups: Tensor) -> Tensor:
    """Return [rows, heads]: the probability that a label is right, or 0 where there is none.

    Args:
        probabilities: [rows, heads, classes], a network's predictions.
        given: [rows, heads], with -1 for no label.
        groups: [rows, heads]. Each head fits one mixture to the labels of each group. Grouping by
            class keeps the right labels of a hard class from being taken for wrong ones.
    """
    of_label = probabilities.gather(2, given.clamp(min=0)[..., None])[..., 0]
    losses, is_labelled = -of_label.clamp(min=1e-6).log().cpu(), (given >= 0).cpu()
    clean = is_labelled.float()
    for head, head_groups in enumerate(groups.cpu().T):
        for group in head_groups.unique():
            rows = is_labelled[:, head] & (head_groups == group)
            if len(losses[rows, head].unique()) >= MIN_DISTINCT_LOSSES:
                clean[rows, head] = _low_loss_probabilities(losses[rows, head])
    return clean.to(given.device)


def _low_loss_probabilities(losses: Tensor) -> Tensor:
    """Return the probability that each loss comes from the lower of two fitted Gaussians."""
    values = losses[:, None].double().numpy()
    mixture = GaussianMixture(
        2,
        means_init=[values.min(0), values.max(0)],
        init_params="random_from_data",
        tol=1e-2,
        reg_covar=5e-4,
        random_state=0,
    ).fit(values)
    # Without the clipping, a wide upper Gaussian would also claim the very lowest losses.
    memberships = mixture.predict_proba(values.clip(mixture.means_.min()))
    return torch.from_numpy(memberships[:, mixture.means_.argmin()]).float()

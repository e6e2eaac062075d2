"""The methods' loss terms. Classes are the last dimension, and targets carry no gradient."""

import torch
from torch import Tensor
from torch.nn import functional as F

FULL_CONFIDENCE = 0.95
TEMPERATURE = 0.5
PSEUDO_LABEL_SHARE = 0.6
ORTHOGONALITY_WEIGHT = 0.1


def cross_entropy(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Return the weighted cross entropy, averaged over all rows, even those of weight 0."""
    return -(weight.detach() * (target.detach() * logits.log_softmax(-1)).sum(-1)).mean()


def harden(probabilities: Tensor) -> Tensor:
    """Return the most probable class, one-hot."""
    return F.one_hot(probabilities.argmax(-1), probabilities.shape[-1]).float()


def sharpen(probabilities: Tensor) -> Tensor:
    """Return the distribution at a lower temperature."""
    return F.normalize(probabilities ** (1 / TEMPERATURE), p=1, dim=-1)


def confidence_weight(probabilities: Tensor) -> Tensor:
    """Return each row's highest probability, or 1 where that is above FULL_CONFIDENCE."""
    confidence = probabilities.amax(-1)
    return confidence.masked_fill(confidence > FULL_CONFIDENCE, 1)


def balance_weight(target: Tensor, class_sizes: Tensor) -> Tensor:
    """Return row weights that give each class the same total weight.

    This keeps a large class from absorbing a small one, without moving any target.
    """
    classes = (class_sizes > 0).sum(-1, keepdim=True)
    return (target * class_sizes.sum(-1, keepdim=True) / (classes * (class_sizes + 1))).sum(-1)


def layer_agreement(earlier: Tensor, later: Tensor) -> Tensor:
    """Return the mean cosine distance between the features of two layers."""
    return (1 - F.cosine_similarity(earlier, later, dim=-1)).mean()


def temporal_refinement(pseudo_label: Tensor, logits: Tensor) -> Tensor:
    """Return a target between an earlier pseudo-label and the current prediction."""
    return torch.lerp(logits.detach().softmax(-1), pseudo_label, PSEUDO_LABEL_SHARE)


def negative_learning(logits: Tensor, ruled_out: Tensor, weight: Tensor) -> Tensor:
    """Return the weighted mean of -log(1 - p), where p is that of each row's ruled-out class."""
    probability = logits.softmax(-1).gather(-1, ruled_out[..., None])[..., 0]
    return -(weight * (1 - probability).clamp(min=1e-5).log()).mean()


def feature_renormalization(
    strong: Tensor, averaged: Tensor, mapping: Tensor, slack: Tensor
) -> Tensor:
    """Return the FSR loss, which is 0 when two networks' features differ only by a rotation.

    Args:
        strong: [rows, width], from the trained network on a strong view.
        averaged: [rows, width], from its moving average on the weak view.
        mapping: [width, width], the learned map from the first to the second.
        slack: [width], in (0, 1]: the squared length that each column of `mapping` should have.
    """
    trained, target = (features - features.mean(0) for features in (strong, averaged.detach()))
    mismatch = (target - trained @ mapping.T).square().mean()
    distortion = (mapping.T @ mapping - slack.diag()).square().sum() / len(slack)
    return mismatch + ORTHOGONALITY_WEIGHT * distortion

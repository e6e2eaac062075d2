"""The methods' loss terms. Classes are the last dimension, and targets carry no gradient."""

import torch
from torch import Tensor
from torch.nn import functional as F

SURE = 0.95
TEMPERATURE = 0.5
PSEUDO_SHARE = 0.6
ORTHOGONALITY = 0.1


def cross_entropy(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """The mean over all rows, of which those with a weight of 0 add nothing."""
    return -(weight.detach() * (target.detach() * logits.log_softmax(-1)).sum(-1)).mean()


def harden(probabilities: Tensor) -> Tensor:
    return F.one_hot(probabilities.argmax(-1), probabilities.shape[-1]).float()


def sharpen(probabilities: Tensor) -> Tensor:
    return F.normalize(probabilities ** (1 / TEMPERATURE), p=1, dim=-1)


def confidence_weight(probabilities: Tensor) -> Tensor:
    confidence = probabilities.amax(-1)
    return confidence.masked_fill(confidence > SURE, 1)


def balance_weight(target: Tensor, sizes: Tensor) -> Tensor:
    """Gives each class the same weight in all, so that a large one cannot absorb a small one.

    `sizes` are the classes' current sizes, whatever they are: no target is moved to even them out.
    """
    present = (sizes > 0).sum(-1, keepdim=True)
    return (target * sizes.sum(-1, keepdim=True) / (present * (sizes + 1))).sum(-1)


def layer_agreement(earlier: Tensor, later: Tensor) -> Tensor:
    return (1 - F.cosine_similarity(earlier, later, dim=-1)).mean()


def temporal_refinement(pseudo_label: Tensor, logits: Tensor) -> Tensor:
    return torch.lerp(logits.detach().softmax(-1), pseudo_label, PSEUDO_SHARE)


def negative_learning(logits: Tensor, ruled_out: Tensor, weight: Tensor) -> Tensor:
    chance = logits.softmax(-1).gather(-1, ruled_out[..., None])[..., 0]
    return -(weight * (1 - chance).clamp(min=1e-5).log()).mean()


def feature_renormalization(
    strong: Tensor, averaged: Tensor, mapping: Tensor, slack: Tensor
) -> Tensor:
    """FSR: 0 when the features [rows, width] of the two networks differ only by a rotation."""
    trained, target = (own - own.mean(0) for own in (strong, averaged.detach()))
    mismatch = (target - trained @ mapping.T).square().mean()
    distortion = (mapping.T @ mapping - slack.diag()).square().sum() / len(slack)
    return mismatch + ORTHOGONALITY * distortion

"""`--method auto`: regressions in closed form, blended by how well each predicts left-out labels.

Each regression is called an expert. With noisy labels, the experts are refitted to the posterior of
the true class. With few labels, self-training then adds a linear term to the logits.

A second opinion's logits for the names of the classes are one more expert. Where many classes
have next to no label, they take the place of the labels.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional as F

from labelmend.core.dataset import Head
from labelmend.models.precision import not_finite
from labelmend.tasks import agreement
from labelmend.tasks.classes import self_training
from labelmend.tasks.classes.blend import Blend
from labelmend.tasks.classes.ridge import Ridge
from labelmend.tasks.classes.space import Representations, Space

EXPERTS = {"kernel": (0.3, 1.5, 10.0), "token": (1.0,), "near": (1.0,), "far": (30.0,)}
"""There is one expert for each of these representations and each of its penalties."""
DEFAULT_WEIGHTS = (0.1, 0.1, 0.1, 0.5, 0.5, 0.2)
"""The experts' weights where there are too few labels to choose among them."""
DEFAULT_NAMES_WEIGHT = 0.3
FEW_LABELS_PER_CLASS = 3
MIN_LABELS, MAX_LACKING_SHARE = 2, 0.2
"""The names lead while the classes have fewer than FEW_LABELS_PER_CLASS on average, and
MAX_LACKING_SHARE of them fewer than MIN_LABELS."""
BALANCING, BALANCING_STEPS = 0.5, 5
"""A name that wins too often or too seldom is corrected this far towards an even share."""
MAX_ROUNDS = 6
LABELS_PER_ROUND = 25
"""The experts are refitted once for each so many labels that a class has on average."""
SOFT_LOG_FLOOR = 0.1


@dataclass(frozen=True)
class Regressions:
    """A fitted model. Saved models use the names in `tensors`.

    The last dimension of each tensor runs over the classes of all heads. There is one tensor of
    weights for each representation in EXPERTS, and "offsets" for all experts. "blend" holds the
    experts' weights, and "linear" the term of self-training together with the classes' bias. With a
    second opinion, "names" holds the weight of its logit for each class.
    """

    space: Space
    tensors: dict[str, Tensor]

    def logits(self, vectors: Tensor) -> Tensor:
        """Return [images, classes of all heads]."""
        return _logits(self.tensors, self.space.represent(vectors))

    def state(self) -> dict[str, Tensor]:
        """Return the tensors to save."""
        space = {f"space.{name}": tensor for name, tensor in self.space.tensors().items()}
        return space | self.tensors

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        """Restore the model from what `state` returned."""
        space = {k.removeprefix("space."): v for k, v in state.items() if k.startswith("space.")}
        return cls(Space(**space), state)


def fit(
    representations: Representations, kernel_basis: Tensor, given: Tensor, heads: list[Head]
) -> tuple[dict[str, Tensor], list[Tensor]]:
    """Fit a model for each head.

    Args:
        representations: Of the labelled and the unlabelled images.
        kernel_basis: That of the space that made the representations.
        given: [rows, heads], with -1 for no label.
        heads: In the order of the columns of `given`.

    Returns:
        The `tensors` of `Regressions`, and for each head the posterior [rows, classes].

    Raises:
        LabelmendError: If the fitted model is not finite.
    """
    head_tensors, posteriors = [], []
    ridges: dict[str, Ridge] = {}
    ridge_rows = None
    for head, labels in zip(heads, given.T, strict=True):
        of_head, is_labelled = representations, labels >= 0
        names = representations.get("names")
        if names is not None:
            names = names[:, head.first : head.first + len(head.classes)]
            of_head = representations | {"names": names}
        is_zero_shot = names is not None and _names_lead(names, labels)
        if is_zero_shot:
            is_labelled = torch.ones_like(is_labelled)
        elif not is_labelled.any():  # Its labels are all in other folds. Any row gives the shapes.
            is_labelled, labels = torch.arange(len(labels)) == 0, torch.zeros_like(labels)
        if ridge_rows is None or not is_labelled.equal(ridge_rows):  # A column's tags share them.
            ridges, ridge_rows = _ridges(representations, kernel_basis, is_labelled), is_labelled
        if names is not None and is_zero_shot:
            tensors, posterior = _fit_to_names(ridges, names, labels)
        else:
            labelled_names = None if names is None else names[is_labelled]
            tensors, posterior = _fit_experts(
                ridges, labels[is_labelled], len(head.classes), labelled_names
            )
        tensors["kernel"] = torch.tensordot(kernel_basis, tensors["kernel"], 1)
        if not is_labelled.all():
            factor, linear = self_training.self_train(
                of_head["mixed"], _logits(tensors, of_head), is_labelled, posterior
            )
            tensors |= {
                k: factor * tensors[k] for k in ("blend", "linear", "names") if k in tensors
            }
            tensors["linear"] += linear
            posterior = _logits(tensors, of_head).softmax(1).index_put((is_labelled,), posterior)
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise not_finite(f"the classifier for {head.name}")
        head_tensors.append(tensors)
        posteriors.append(posterior)
    joined = {name: torch.cat([t[name] for t in head_tensors], -1) for name in head_tensors[0]}
    return joined, posteriors


def _names_lead(names: Tensor, given: Tensor) -> bool:
    """Return whether a head's labels are too few to learn from, and its names may stand in."""
    labels, classes = given[given >= 0], names.shape[1]
    lacking = (torch.bincount(labels, minlength=classes) < MIN_LABELS).float().mean()
    are_few = len(labels) < min(FEW_LABELS_PER_CLASS * classes, len(given) / 2)
    if not (are_few and lacking >= MAX_LACKING_SHARE and names.any(0).all()):
        return False
    if len(labels) < agreement.MIN_LABELS_TO_REJECT:
        return True
    return agreement.is_worth_asking(names[given >= 0].numpy(), labels.numpy())


def _soft_log(estimates: Tensor) -> Tensor:
    """Return a logarithm of estimated probabilities that stays finite for negative estimates."""
    return (F.softplus(estimates / SOFT_LOG_FLOOR) * SOFT_LOG_FLOOR + SOFT_LOG_FLOOR / 20).log()


def _logits(tensors: dict[str, Tensor], representations: Representations) -> Tensor:
    estimates = [torch.tensordot(representations[name], tensors[name], 1) for name in EXPERTS]
    expert_logits = _soft_log(torch.cat(estimates, 1) + tensors["offsets"])
    linear = self_training.linear_inputs(representations["mixed"]) @ tensors["linear"]
    if "names" in tensors:
        linear += representations["names"] * tensors["names"]
    return (expert_logits * tensors["blend"]).sum(1) + linear


def _ridges(
    representations: Representations, kernel_basis: Tensor, is_labelled: Tensor
) -> dict[str, Ridge]:
    rows = slice(None) if is_labelled.all() else is_labelled  # A slice makes no copy.
    inputs = {name: representations[name][rows] for name in EXPERTS}
    inputs["kernel"] = inputs["kernel"] @ kernel_basis
    return {name: Ridge(inputs[name], penalties) for name, penalties in EXPERTS.items()}


def _fit_experts(
    ridges: dict[str, Ridge], given: Tensor, classes: int, names: Tensor | None
) -> tuple[dict[str, Tensor], Tensor]:
    """Alternate between the experts and their blend. Return the tensors and the posterior."""
    weights, name_weights = torch.tensor(DEFAULT_WEIGHTS), None
    if names is not None:
        weights = F.pad(weights, (0, 1), value=DEFAULT_NAMES_WEIGHT)
        name_weights = names.new_tensor(agreement.class_weights(names.numpy(), given.numpy()))
        names = names * name_weights

    targets = F.one_hot(given, classes).float()
    expert_logits = _left_out_logits(ridges, targets, names)
    blend = Blend.start(weights, expert_logits, given)
    posterior = blend.improve(expert_logits, given)
    # With few labels, most disagreements are the experts' mistakes, so they are refitted less.
    for _ in range(min(MAX_ROUNDS - 1, len(given) // (classes * LABELS_PER_ROUND))):
        targets = posterior
        posterior = blend.improve(_left_out_logits(ridges, targets, names), given)
    return _solve(ridges, targets, blend.weights, blend.bias, name_weights), posterior


def _fit_to_names(
    ridges: dict[str, Ridge], names: Tensor, given: Tensor
) -> tuple[dict[str, Tensor], Tensor]:
    """Let the experts learn the second opinion's probabilities, so that similar images agree.

    Nothing here can tell whether that made the model more accurate. So it is left only as confident
    as the second opinion is by itself. The few labels in `given`, if any, stay as they are.
    """
    weights = torch.tensor((*DEFAULT_WEIGHTS, DEFAULT_NAMES_WEIGHT))
    offsets = torch.zeros(names.shape[1])
    for _ in range(BALANCING_STEPS):
        offsets -= ((names + offsets).softmax(1).mean(0) * len(offsets) + 1e-6).log()
    one_hot = F.one_hot(given.clamp(min=0), names.shape[1]).float()
    targets = (names + BALANCING * offsets).softmax(1).where(given[:, None] < 0, one_hot)
    logits = weights @ _left_out_logits(ridges, targets, names)
    scales = torch.logspace(-2, 0.5, 60)
    confidences = torch.stack([(scale * logits).softmax(1).amax(1).mean() for scale in scales])
    scale = scales[(confidences - names.softmax(1).amax(1).mean()).abs().argmin()]
    bias = torch.zeros(names.shape[1])
    return _solve(ridges, targets, scale * weights, bias, bias + 1), (scale * logits).softmax(1)


def _left_out_logits(ridges: dict[str, Ridge], targets: Tensor, names: Tensor | None) -> Tensor:
    """Return [rows, experts, classes]: each expert's logits from a fit without that row."""
    logits = _soft_log(torch.cat([ridge.leave_one_out(targets) for ridge in ridges.values()], 1))
    return logits if names is None else torch.cat([logits, names[:, None]], 1)


def _solve(
    ridges: dict[str, Ridge],
    targets: Tensor,
    expert_weights: Tensor,
    bias: Tensor,
    name_weights: Tensor | None,
) -> dict[str, Tensor]:
    """Return one head's tensors, with the experts fitted to these targets."""
    solutions = {name: ridge.solve(targets) for name, ridge in ridges.items()}
    tensors = {name: weights for name, (weights, _) in solutions.items()}
    tensors["offsets"] = torch.cat([offsets for _, offsets in solutions.values()])
    tensors["blend"] = expert_weights[: len(DEFAULT_WEIGHTS), None].repeat(1, len(bias))
    tensors["linear"] = F.pad(bias[None], (0, 0, self_training.WIDTH, 0))
    if name_weights is not None:
        tensors["names"] = expert_weights[-1] * name_weights
    return tensors

"""For heavy noise: two networks, and negative learning on the images with untrusted labels."""

from collections import deque

import torch
from torch import Tensor

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.methods.base import Losses, Method
from labelmend.tasks.classes.methods.loss_mixture import clean_probabilities
from labelmend.tasks.classes.methods.renormalization import Renormalization
from labelmend.tasks.classes.training_data import TrainingData

STABLE_STAGES = 5
STABLE_CONFIDENCE = 0.8
"""A prediction is stable once it has been the same, and this confident, for STABLE_STAGES."""


class Negative(Method):
    """One network trains semi-supervised, the other on labels that both have refined."""

    net_count = 2
    stages = 15

    def __init__(self, nets: list[Adapter], data: TrainingData) -> None:
        super().__init__(nets, data)
        self.semi_supervised_net, self.supervised_net = nets
        self.renormalization = Renormalization(self.semi_supervised_net)
        self.auxiliary.append(self.renormalization)
        self.recent_predictions: deque[Tensor] = deque(maxlen=STABLE_STAGES)

    def begin_stage(self, stage: int) -> None:
        data = self.data
        self.ensemble = torch.stack([data.predict_all(net) for net in self.nets]).mean(0)
        self.class_sizes = self.ensemble.sum(0)
        clean = clean_probabilities(self.ensemble, data.given, groups=data.given)
        is_relabelled = self.track_stability() & (clean <= 0.5)
        self.is_trusted = (clean > 0.5) | is_relabelled
        predicted = losses.harden(self.ensemble)
        self.trusted_labels = torch.where(is_relabelled[..., None], predicted, data.one_hot)
        self.refined_labels = self.refine_labels(clean)

    def losses(self) -> Losses:
        net, data, is_untrusted = self.semi_supervised_net, self.data, ~self.is_trusted
        rows = data.draw_batch(is_untrusted)
        strong = net(data.strong(rows))
        ruled_out = self._draw_unlikely_classes(self.ensemble[rows])
        everywhere = torch.ones_like(is_untrusted)
        return {
            "trusted": self.supervised_loss(net, self.trusted_labels, self.is_trusted),
            "consistency": self.consistency_loss(net, is_untrusted),
            "refined": self.supervised_loss(self.supervised_net, self.refined_labels, everywhere),
            "negative learning": losses.negative_learning(
                strong.logits, ruled_out, is_untrusted[rows]
            ),
            "FSR": self.renormalization(net, strong.features, data.weak(rows)),
        }

    def track_stability(self) -> Tensor:
        """Record this stage's predictions, and return [rows, heads]: whether each is stable."""
        confidence, predicted = self.ensemble.max(-1)
        self.recent_predictions.append(predicted.masked_fill(confidence < STABLE_CONFIDENCE, -1))
        if len(self.recent_predictions) < STABLE_STAGES:
            return torch.zeros_like(self.data.is_labelled)
        return (torch.stack([*self.recent_predictions]) == predicted).all(0)

    def refine_labels(self, clean: Tensor) -> Tensor:
        """Return each label mixed with the prediction, by the probability that it is right."""
        return losses.sharpen(torch.lerp(self.ensemble, self.data.one_hot, clean[..., None]))

    def _draw_unlikely_classes(self, probabilities: Tensor) -> Tensor:
        """Return [rows, heads]: a random class from the less probable half of each head's."""
        class_exists = self.data.class_exists
        ascending = probabilities.masked_fill(~class_exists, 2).argsort(-1)
        uniform = torch.rand(ascending.shape[:2], generator=self.data.generator)
        position = (uniform.to(ascending.device) * (class_exists.sum(-1) // 2)).long()
        return ascending.gather(-1, position[..., None])[..., 0]

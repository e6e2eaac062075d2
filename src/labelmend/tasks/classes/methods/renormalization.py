"""Feature space renormalization (FSR), after Sun et al., arXiv 2311.04055."""

from copy import deepcopy

import torch
from torch import Tensor, nn

from labelmend.tasks.classes import losses
from labelmend.tasks.classes.adapter import Adapter
from labelmend.tasks.classes.space import MIXED_WIDTH

AVERAGE_MOMENTUM = 0.98
FIRST_SLACK_LOGIT = 4.0


class Renormalization(nn.Module):
    """Holds FSR's learned mapping, and the moving average of the network that it applies to."""

    def __init__(self, net: Adapter) -> None:
        super().__init__()
        self.mapping = nn.Parameter(torch.eye(MIXED_WIDTH))
        self.slack_logits = nn.Parameter(torch.full((MIXED_WIDTH,), FIRST_SLACK_LOGIT))
        self.average = deepcopy(net).requires_grad_(False)

    def forward(self, net: Adapter, strong_features: Tensor, weak_view: Tensor) -> Tensor:
        """Move the average towards `net`, and return the FSR loss for one batch."""
        with torch.no_grad():
            for averaged, weight in zip(self.average.parameters(), net.parameters(), strict=True):
                if weight.requires_grad:
                    averaged.lerp_(weight, 1 - AVERAGE_MOMENTUM)
            target = self.average(weak_view).features
        slack = self.slack_logits.sigmoid()
        return losses.feature_renormalization(strong_features, target, self.mapping, slack)

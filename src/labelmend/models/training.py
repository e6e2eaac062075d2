"""The one training loop. A method is a function that returns named losses for a fresh batch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from labelmend.core.progress import track
from labelmend.models.device import Memory, autocast, device, precision

WEIGHT_DECAY = 0.05
WARM_UP = 0.15


def fit(
    rates: dict[nn.Module, float], losses: Callable[[], dict[str, Tensor]], steps: int, name: str
) -> None:
    """Train each module at its own peak rate. None is put in training mode, so norms stay fixed."""
    groups = [{"params": [p for p in module.parameters() if p.requires_grad]} for module in rates]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, list(rates.values()), steps, pct_start=WARM_UP, cycle_momentum=False
    )
    scaler = torch.GradScaler(device().type, enabled=precision() == torch.float16)

    def gradients() -> None:
        optimizer.zero_grad()
        with autocast():
            loss = torch.stack(list(losses().values())).sum()
        scaler.scale(loss).backward()

    for _ in track(range(steps), name, steps):
        Memory.sparing(gradients)
        scaler.step(optimizer)
        scaler.update()
        schedule.step()

"""The one training loop. A method is a function that returns named losses for a fresh batch."""

from collections import deque
from collections.abc import Callable

import torch
from torch import Tensor, nn

from labelmend.core.progress import track
from labelmend.models.device import GpuMemory, autocast, device, precision, to_device
from labelmend.models.precision import not_finite

WEIGHT_DECAY = 0.05
WARM_UP = 0.15
STEPS_PER_CHECK = {"cpu": 1, "cuda": 50}
"""Reading a loss makes the CPU wait for the GPU, so losses are read in groups there."""
STEPS_PER_SCALED_CHECK = 50
MIN_GRADIENT_SCALE = 2**-10
"""The scaler halves its scale at each skipped step. This low, overflow cannot be the cause."""


def fit(
    rates: dict[nn.Module, float], losses: Callable[[], dict[str, Tensor]], steps: int, name: str
) -> None:
    """Train each module at its own peak learning rate.

    No module is put in training mode, so normalisation statistics stay fixed.

    Args:
        rates: The peak learning rate of each module, for a one-cycle schedule.
        losses: Returns the named losses of a fresh batch. Their sum is minimised.
        steps: The number of batches.
        name: What the progress bar and errors call this training.

    Raises:
        LabelmendError: The loss or a trained weight is not finite.
    """
    groups = [{"params": [p for p in module.parameters() if p.requires_grad]} for module in rates]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, list(rates.values()), steps, pct_start=WARM_UP, cycle_momentum=False
    )
    scaler = torch.GradScaler(device().type, enabled=precision() == torch.float16)

    def backward() -> Tensor:
        optimizer.zero_grad()
        with autocast():
            loss = torch.stack([term.float() for term in losses().values()]).sum()
        scaler.scale(loss).backward()
        return loss.detach()

    interval = STEPS_PER_SCALED_CHECK if scaler.is_enabled() else STEPS_PER_CHECK[device().type]
    recent: deque[Tensor] = deque(maxlen=interval)
    for step in track(range(1, steps + 1), name, steps):
        recent.append(GpuMemory.retry_on_oom(backward))
        scaler.step(optimizer)
        scaler.update()
        schedule.step()
        if (step % interval == 0 or step == steps) and _has_diverged(list(recent), scaler):
            raise not_finite(f"{name}: the loss or its gradient, by step {step} of {steps},")
    weights = [weight for group in groups for weight in group["params"]]
    if not torch.stack([weight.isfinite().all() for weight in weights]).all():
        raise not_finite(f"{name}: a trained weight")


def drop_channels(tokens: Tensor, rate: float, generator: torch.Generator) -> Tensor:
    """Apply dropout to the last dimension, with the same channels dropped throughout an image."""
    shape = len(tokens), *[1] * (tokens.ndim - 2), tokens.shape[-1]
    kept = torch.rand(shape, generator=generator) > rate
    return tokens * to_device(kept / (1 - rate))


def _has_diverged(losses: list[Tensor], scaler: torch.GradScaler) -> bool:
    """Return whether training has failed, given the losses of the latest steps.

    In float16 the scaler skips a step that overflows, which does no harm unless most steps do.
    """
    failures = int((~torch.stack(losses).isfinite()).sum())
    if not scaler.is_enabled():
        return failures > 0
    return 2 * failures > len(losses) or scaler.get_scale() < MIN_GRADIENT_SCALE

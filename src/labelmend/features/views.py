"""What the backbone is asked to look at."""

from dataclasses import dataclass

from labelmend.dataset import Sample, Xyxy

WHOLE: Xyxy = (0.0, 0.0, 1.0, 1.0)


@dataclass(frozen=True)
class Views:
    """Windows of one image, each stretched to a square of `grid` x `grid` tokens."""

    sample: Sample
    grid: int
    windows: tuple[Xyxy, ...] = (WHOLE,)

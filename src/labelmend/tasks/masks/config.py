"""The choices that decide what segmentation model is trained."""

from dataclasses import dataclass

import numpy as np

from labelmend.core.dataset import MaskEncoding, Sample
from labelmend.data import mask_files
from labelmend.models.features import FeatureStore
from labelmend.models.views import PATCH

GRIDS = (16, 22, 30)
STEPS = 320
"""The training steps for REFERENCE_IMAGES images. They grow with the root of that number."""
REFERENCE_IMAGES = 170


def choose_grid(samples: list[Sample]) -> int:
    """Return the smallest grid that does not shrink the median image, or else the largest."""
    side = np.median([(sample.width * sample.height) ** 0.5 for sample in samples])
    return next((grid for grid in GRIDS if grid * PATCH >= side), GRIDS[-1])


@dataclass(frozen=True)
class SegmenterConfig:
    """The shape of a segmentation model, and how it is trained."""

    grid: int
    """The number of tokens across the image."""
    classes: int
    mask_encoding: MaskEncoding
    regularizer: str = "none"
    steps: int = STEPS
    tune_blocks: int = 0
    epochs: int = 0
    """The epochs of fine-tuning, or 0 for the default."""

    def load_mask(self, sample: Sample, features: FeatureStore) -> mask_files.Indices:
        """Return the sample's mask with its edits applied."""
        return mask_files.load(features.image_loader.store, self.mask_encoding, sample)

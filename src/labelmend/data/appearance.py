"""Describe an image while it is decoded for the first time: a small preview, and any defect."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelmend.core.dataset import Finding, Sample

PREVIEW_SIDE = 32
INSPECTED_SIDE = 128
"""Defects are judged at this size at most, so that they do not depend on the resolution."""
BLANK_RANGE = 6
"""An image is blank if all of its grey levels lie this close together."""
DARK_LEVEL = 40
BRIGHTEST_SHARE = 0.001
"""An image is very dark if no larger share of it is above DARK_LEVEL. Lights at night are more."""
MIN_SHARPNESS = 0.25
"""An image is very blurred if its Laplacian stays below this share of its range of grey levels."""
DEFECTS = {
    "blank_image": "the image is of one flat shade",
    "dark_image": "the image is almost black",
    "blurred_image": "the image is very blurred",
}


def preview_and_defect(image: Image.Image) -> tuple[bytes, str]:
    """Return a small grey copy of an RGB image, and the kind of its defect or an empty string."""
    size = min(image.width, INSPECTED_SIDE), min(image.height, INSPECTED_SIDE)
    grey = image.resize(size, Image.Resampling.BOX).convert("L")
    preview = grey.resize((PREVIEW_SIDE, PREVIEW_SIDE), Image.Resampling.BILINEAR)
    return preview.tobytes(), _defect(np.asarray(grey).astype(np.int16))


def _defect(grey: NDArray[np.int16]) -> str:
    if (spread := np.ptp(grey)) <= BLANK_RANGE:
        return "blank_image"
    if np.count_nonzero(grey > DARK_LEVEL) <= BRIGHTEST_SHARE * grey.size:
        return "dark_image"
    if min(grey.shape) < PREVIEW_SIDE:
        return ""
    around = grey[:-2, 1:-1] + grey[2:, 1:-1] + grey[1:-1, :-2] + grey[1:-1, 2:]
    # The sharpest spot decides, so a sharp object on a blurred background is no defect.
    is_blurred = np.abs(around - 4 * grey[1:-1, 1:-1]).max() < MIN_SHARPNESS * spread
    return "blurred_image" if is_blurred else ""


def defect_lint(samples: list[Sample]) -> list[Finding]:
    """Return a finding for each defect. Darkness or blur that most images share is none."""
    counts = Counter(sample.defect for sample in samples)
    kinds = {kind for kind in DEFECTS if 2 * counts[kind] < len(samples)} | {"blank_image"}
    return [
        Finding(image=sample.image, kind=kind, file=sample.image, detail=DEFECTS[kind])
        for sample in samples
        if (kind := sample.defect) in kinds
    ]


def previews_of(samples: list[Sample]) -> NDArray[np.uint8]:
    """Return the samples' previews as [images, rows, columns]."""
    pixels = b"".join(sample.preview for sample in samples)
    return np.frombuffer(pixels, np.uint8).reshape(len(samples), PREVIEW_SIDE, PREVIEW_SIDE)

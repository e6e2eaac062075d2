"""Describe an image while it is decoded for the first time: a small preview, and any defect."""

import numpy as np
from PIL import Image

PREVIEW_SIDE = 32
INSPECTED_SIDE = 128
"""Defects are judged at this size at most, so that they do not depend on the resolution."""
BLANK_RANGE = 4
"""An image is blank if all of its grey levels lie this close together."""


def preview_and_defect(image: Image.Image) -> tuple[bytes, str]:
    """Return a small grey copy of an RGB image, and the kind of its defect or an empty string."""
    size = min(image.width, INSPECTED_SIDE), min(image.height, INSPECTED_SIDE)
    grey = image.resize(size, Image.Resampling.BOX).convert("L")
    preview = grey.resize((PREVIEW_SIDE, PREVIEW_SIDE), Image.Resampling.BILINEAR)
    return preview.tobytes(), "blank_image" if np.ptp(grey) <= BLANK_RANGE else ""

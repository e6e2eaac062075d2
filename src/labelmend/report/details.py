"""Sharp crops around the findings in a large image, which the report lays over its thumbnail."""

import base64

import numpy as np

from labelmend.core.dataset import Finding, Sample, Xyxy
from labelmend.core.geometry import as_array, as_xyxy
from labelmend.data.images import ImageLoader, room_for
from labelmend.report.cards import CARD_SIDE, jpeg_of
from labelmend.storage import entries
from labelmend.storage.base import Store
from labelmend.storage.keys import cache_key

MAX_DETAILS = 3
DETAIL_SIDE = 384
CONTEXT = 2.5
"""A crop is this many times as wide as its object."""
MIN_GAIN = 1.5
"""A crop is left out unless it is this many times as sharp as the thumbnail."""


def _window(finding: Finding, sample: Sample) -> Xyxy | None:
    """Return a square around a finding in pixels, or None if the thumbnail is sharp enough."""
    boxes = as_array(
        [sample.in_pixels(b) for b in (finding.given_xyxy, finding.proposed_xyxy) if b]
    )
    if not len(boxes):
        return None
    low, high, size = boxes[:, :2].min(0), boxes[:, 2:].max(0), (sample.width, sample.height)
    side = max(CONTEXT * (high - low).max(), DETAIL_SIDE / 2)
    if min(1, DETAIL_SIDE / side) < MIN_GAIN * CARD_SIDE / max(size):
        return None
    corners = (low + high) / 2 + [[-side / 2], [side / 2]]
    return as_xyxy(corners.clip(0, size), digits=0)


def details_of(
    sample: Sample, findings: list[Finding], image_loader: ImageLoader, cache: Store
) -> list[dict[str, object]]:
    """Return the place and the data URL of a crop for each of an image's first few findings."""
    windows = list(filter(None, (_window(finding, sample) for finding in findings[:MAX_DETAILS])))

    def encode() -> bytes:
        with room_for(sample):
            image = image_loader.load(sample)
            crops = [jpeg_of(image.crop(window), DETAIL_SIDE) for window in windows]
        return b" ".join(map(base64.b64encode, crops))

    if not windows:
        return []
    name = cache_key("thumbnails", [sample.digest, windows, image_loader.deep_white])
    return [
        {
            "xyxy": as_xyxy(np.divide(window, (sample.width, sample.height) * 2)),
            "url": f"data:image/jpeg;base64,{crop}",
        }
        for window, crop in zip(
            windows, entries.read_or_make(cache, name, encode).decode().split(), strict=True
        )
    ]

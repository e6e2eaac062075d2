"""The one image decoder, shared by ingest, the backbone and the report."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from labelmend.core.dataset import Sample
from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.storage.base import Store

EXTENSIONS = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "PNG", "TIFF", "WEBP")
MAX_PIXELS = 80_000_000
FINGERPRINT_SIDE = 16
TRUE_SIZE = (0, 0)
"""A key of `Image.info` that no file can set."""


class UnreadableImageError(Exception):
    pass


@dataclass(frozen=True)
class Probe:
    """What one decoding tells of an image file."""

    digest: str
    width: int
    height: int
    fingerprint: str
    deep_peak: int


def decode(content: bytes, enough: int = 0) -> Image.Image:
    """With `enough`, a JPEG is read whole but may come out that small, and says its true size."""
    try:
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"more than {MAX_PIXELS:,} pixels")
        size = image.size
        if enough and image.draft(None, (enough, enough)):
            turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            image.info[TRUE_SIZE] = size[::-1] if turned else size
        image.load()
        ImageOps.exif_transpose(image, in_place=True)
    except UnidentifiedImageError as error:
        raise UnreadableImageError("not an image" if content else "an empty file") from error
    except Exception as error:  # each of Pillow's decoders fails in ways of its own
        raise UnreadableImageError(str(error)) from error
    return image


def _deep_peak(image: Image.Image) -> int:
    if not image.mode.startswith(("I", "F")):
        return 0
    return max(1, int(np.ceil(np.nan_to_num(np.asarray(image)).max())))


def _to_rgb(image: Image.Image, deep_white: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):
        scaled = np.nan_to_num(np.asarray(image, dtype=np.float32)) * (255 / deep_white)
        image = Image.fromarray(scaled.clip(0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def probe(content: bytes) -> Probe:
    image = decode(content, 8 * FINGERPRINT_SIDE)
    peak, (width, height) = _deep_peak(image), image.info.get(TRUE_SIZE, image.size)
    small = _to_rgb(image, peak).resize((FINGERPRINT_SIDE,) * 2, Image.Resampling.BOX).convert("L")
    return Probe(digest(content), width, height, base64.b64encode(small.tobytes()).decode(), peak)


@dataclass(frozen=True)
class Pictures:
    """The upright RGB pixels of a dataset's images."""

    store: Store
    deep_white: int

    def load(self, sample: Sample, enough: int = 0) -> Image.Image:
        content = self.store.read(sample.image)
        if digest(content) != sample.digest:
            raise LabelmendError(f"{sample.image} changed during the run; start it again")
        return _to_rgb(decode(content, enough), self.deep_white)

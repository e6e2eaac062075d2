"""The one image decoder, shared by ingest, the backbone and the report."""

import base64
import io
import re
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, UnidentifiedImageError

from labelmend.core.dataset import Sample
from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.data.appearance import preview_and_defect
from labelmend.data.image_types import UNREAD_TYPES, type_by_signature, why_not_read
from labelmend.data.large_images import DECODED_PIXELS, row_bands
from labelmend.storage.base import Store

EXTENSIONS = {
    *(".avif", ".bmp", ".gif", ".png", ".tif", ".tiff", ".webp"),
    *(".jfif", ".jpe", ".jpeg", ".jpg", ".mpo", ".j2k", ".jp2", ".pbm", ".pgm", ".pnm", ".ppm"),
}
FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")
MAX_PIXELS = 80_000_000
FINGERPRINT_SIDE = 16
TRUE_SIZE = (0, 0)
"""A key of `Image.info` that no file can set."""
LOW_BYTES = (0, 1)
"""Another such key. In a colour image of 16 bits, it holds an image of each value's low byte."""
DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")
"""Pillow's names for the layouts of such images. The last letter is the order of the bytes."""

# glibc keeps freed blocks of up to 32 MiB for the thread that used them. With Pillow's default of
# 16 MiB, every thread would hold on to the memory of the largest image that it has ever decoded.
Image.core.set_block_size(64 << 20)  # type: ignore[attr-defined]


class UnreadableImageError(Exception):
    """A file cannot be used as an image or a mask. The message says why."""


@dataclass(frozen=True)
class Probe:
    """The facts about an image file that are gathered when a dataset is read."""

    digest: str
    width: int
    height: int
    fingerprint: str
    """A tiny grey thumbnail in base64, for finding near-duplicates."""
    deep_peak: int
    """The brightest value of an image of more than 8 bits, and 0 for any other."""
    preview: bytes
    """A larger grey thumbnail, for finding cropped copies."""
    defect: str
    """The kind of lint if the image is blank, very dark or very blurred."""
    several_pages: str
    """The file's type if it holds further pages or frames, which are not read."""


@contextmanager
def _reported_as_unreadable(content: bytes) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        raise UnreadableImageError(_why_unidentified(content)) from error
    except MemoryError:
        raise  # the file is not at fault
    except Exception as error:  # each of Pillow's decoders fails in ways of its own
        raise UnreadableImageError(str(error)) from error


def _why_unidentified(content: bytes) -> str:
    if not (type_name := type_by_signature(content)):
        return "not an image" if content else "an empty file"
    if type_name in UNREAD_TYPES.values():
        return why_not_read(type_name)
    return f"a {type_name} file that is damaged, or whose channels cannot be decoded"


def _open(content: bytes, min_side: int) -> ImageFile.ImageFile:
    """Read the file's header, but none of its pixels."""
    with _reported_as_unreadable(content):
        image = Image.open(io.BytesIO(content), formats=FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise ValueError(f"more than {MAX_PIXELS:,} pixels")
        size = image.size
        if min_side and image.draft(None, (min_side, min_side)):
            is_rotated = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
            image.info[TRUE_SIZE] = size[::-1] if is_rotated else size
    return image


@contextmanager
def decoded(content: bytes, min_side: int = 0) -> Iterator[Image.Image]:
    """Decode as `decode` does, and count the pixels against the memory budget for the block."""
    image = _open(content, min_side)
    with DECODED_PIXELS.reserve(image.width * image.height):
        with _reported_as_unreadable(content):
            has_deep_colour = image.mode.startswith("RGB") and has_deep_pixels(image)
            image.load()
            ImageOps.exif_transpose(image, in_place=True)
            if has_deep_colour:
                image.info[LOW_BYTES] = _low_bytes(content)
        yield image


def has_deep_pixels(image: ImageFile.ImageFile) -> bool:
    """Return whether a file that is open, but not yet decoded, has more than 8 bits."""
    return _is_deep(image) or any(DEEP_COLOUR.fullmatch(_layout(tile)) for tile in image.tile)


def _layout(tile: ImageFile._Tile) -> str:
    """Return Pillow's name for the way in which a file stores the channels of its pixels."""
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def _low_bytes(content: bytes) -> Image.Image:
    """Decode the low bytes of a colour image of 16 bits, which Pillow drops.

    It keeps those instead of the high ones when it is told the opposite order of bytes.
    """
    image = _open(content, 0)
    for index, tile in enumerate(image.tile):
        layout = _layout(tile)
        is_big_endian = layout[-1] == "B" or (layout[-1] == "N" and sys.byteorder == "big")
        swapped = layout[:-1] + ("L" if is_big_endian else "B")
        arguments = (swapped, *tile.args[1:]) if isinstance(tile.args, tuple) else swapped
        image.tile[index] = tile._replace(args=arguments)
    ImageOps.exif_transpose(image, in_place=True)
    return image


def decode(content: bytes, min_side: int = 0) -> Image.Image:
    """Return the upright image.

    With `min_side`, a JPEG may be shrunk to no less than that many pixels a side, which is quicker.
    Its full size is then in `info[TRUE_SIZE]`.

    Raises:
        UnreadableImageError: The file is damaged, too large, or not of a supported format.
    """
    with decoded(content, min_side) as image:
        return image


def bands_of(image: Image.Image) -> Iterator[tuple[slice, Image.Image]]:
    """Yield each band of rows, and the part of the image in it."""
    for rows in row_bands(image.height, image.width):
        yield rows, image.crop((0, rows.start, image.width, rows.stop))


def rgb_array(image: Image.Image) -> NDArray[np.uint8]:
    """Return an RGB image's pixels. `np.asarray` would hold two more copies of them for a while."""
    pixels = np.empty((image.height, image.width, 3), np.uint8)
    for rows, band in bands_of(image):
        pixels[rows] = np.asarray(band)
    return pixels


def _is_deep(image: Image.Image) -> bool:
    """Return whether the image has more than 8 bits."""
    return image.mode.startswith(("I", "F")) or LOW_BYTES in image.info


def _deep_values(band: Image.Image, rows: slice) -> NDArray[np.float32]:
    """Return the values in a band of rows of an image of more than 8 bits, without any alpha."""
    values = np.nan_to_num(np.asarray(band, dtype=np.float32))
    if low := band.info.get(LOW_BYTES):
        low_band = low.crop((0, rows.start, low.width, rows.stop))
        return np.asarray(256 * values + np.asarray(low_band))[..., :3]
    return values


def _deep_peak(image: Image.Image) -> int:
    if not _is_deep(image):
        return 0
    peak = max(_deep_values(band, rows).max() for rows, band in bands_of(image))
    return max(1, int(np.ceil(peak)))


def _to_rgb(image: Image.Image, deep_white: int) -> Image.Image:
    """Scale deep values to 8 bits, and lay a transparent image on white."""
    if not (_is_deep(image) or image.has_transparency_data):
        return image if image.mode == "RGB" else image.convert("RGB")
    result = Image.new("RGB", image.size)
    for rows, band in bands_of(image):
        if _is_deep(band):
            scaled = _deep_values(band, rows) * (255 / deep_white)
            alpha = band.getchannel("A") if band.mode == "RGBA" else None
            band = Image.fromarray(scaled.clip(0, 255).round().astype(np.uint8))
            if alpha:
                band.putalpha(alpha)
        if band.has_transparency_data:
            white = Image.new("RGBA", band.size, "white")
            band = Image.alpha_composite(white, band.convert("RGBA"))
        result.paste(band.convert("RGB"), (0, rows.start))
    return result


def probe(content: bytes) -> Probe:
    """Decode an image once and describe it. Raises UnreadableImageError as `decode` does."""
    with decoded(content, 8 * FINGERPRINT_SIDE) as image:
        peak, (width, height) = _deep_peak(image), image.info.get(TRUE_SIZE, image.size)
        rgb = _to_rgb(image, peak)
        small = rgb.resize((FINGERPRINT_SIDE,) * 2, Image.Resampling.BOX)
        preview, defect = preview_and_defect(rgb)
        several_pages = (image.format or "") if _has_further_pages(image) else ""
        rgb.close()
        image.close()
    fingerprint = base64.b64encode(small.convert("L").tobytes()).decode()
    return Probe(digest(content), width, height, fingerprint, peak, preview, defect, several_pages)


def _has_further_pages(image: Image.Image) -> bool:
    """Return whether the file is a stack or an animation. It may move on to the next page.

    Smaller copies of a TIFF image, and the further pictures that cameras put in a JPEG, are none.
    """
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    size = sorted(image.size)
    with suppress(Exception):  # The first page has been read, whatever is wrong with the next.
        image.seek(1)
    return sorted(image.size) == size


def room_for(sample: Sample) -> AbstractContextManager[None]:
    """Wait until there is memory for this image, and hold it for the block.

    Code that runs on several threads wraps all its work on a whole image or mask in this.
    """
    return DECODED_PIXELS.reserve(sample.width * sample.height)


@dataclass(frozen=True)
class ImageLoader:
    """The upright RGB pixels of a dataset's images."""

    store: Store
    deep_white: int
    """The value that is shown as white in images of more than 8 bits."""

    def load(self, sample: Sample, min_side: int = 0) -> Image.Image:
        """Return the sample's image. `min_side` is as for `decode`.

        Raises:
            LabelmendError: The file has changed since the dataset was read.
        """
        with room_for(sample):
            return _to_rgb(decode(self.read(sample), min_side), self.deep_white)

    def read(self, sample: Sample) -> bytes:
        """Return the content of the sample's file. It raises what `load` does."""
        content = self.store.read(sample.image)
        if digest(content) != sample.digest:
            raise LabelmendError(f"{sample.image} changed during the run; start it again")
        return content

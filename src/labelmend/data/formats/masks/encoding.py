"""Write class indices as a mask file of a given type, and check that it reads back as meant."""

import io
from typing import Any

import numpy as np
from PIL import Image

from labelmend.core.dataset import UNLABELLED, MaskEncoding
from labelmend.data.formats.writer import RefusedError
from labelmend.data.images import UnreadableImageError, decode
from labelmend.data.large_images import row_bands
from labelmend.data.mask_files import (
    COLOURED,
    TRANSPARENT,
    Indices,
    Values,
    palette_values,
    read_indices,
    rgb,
)

LOSSLESS: dict[str, dict[str, Any]] = {
    "AVIF": {"quality": 100, "subsampling": "4:4:4"},
    "GIF": {"optimize": False},  # optimising renumbers the palette
    "JPEG": {"quality": 100, "subsampling": "4:4:4"},  # near enough for values that lie far apart
    "TIFF": {"compression": "tiff_adobe_deflate"},
    "WEBP": {"lossless": True, "exact": True, "method": 0},
}
"""Pillow's options for the formats that would otherwise change a value."""
DEEP_TYPES = {"I": "int32", "F": "float32", "I;16": "<u2", "I;16L": "<u2", "I;16B": ">u2"}


def encode_like(
    example: bytes, mask_encoding: MaskEncoding, wanted: Indices, before: Indices | None
) -> bytes:
    """Return a file that holds `wanted`, in the format, mode and palette of the file `example`.

    `before` is what `example` itself holds, if it is the file being edited. Pixels whose class is
    unchanged then keep their exact value. Raises RefusedError unless the file reads back as meant.
    """
    content = _encode(example, mask_encoding, wanted, before)
    try:
        read_back = read_indices(content, mask_encoding)
    except UnreadableImageError as error:
        raise RefusedError(f"the new mask could not be read back: {error}") from error
    if not np.array_equal(read_back, wanted):
        raise RefusedError("the mask's file type cannot hold its classes exactly; save it as PNG")
    return content


def _encode(
    example: bytes, mask_encoding: MaskEncoding, wanted: Indices, before: Indices | None
) -> bytes:
    image = decode(example)
    file_format = image.format or ""
    if getattr(image, "is_animated", False) and before is not None:
        raise RefusedError("the mask file has several pages, and the others would be lost")
    has_channels = len(image.getbands()) > 1
    palette = palette_values(image, mask_encoding)
    as_colours = palette is not None or (has_channels and mask_encoding.coloured)
    class_values = _class_values(mask_encoding, as_colours)
    used = np.zeros(len(class_values), bool)
    for rows in row_bands(*wanted.shape):
        used[wanted[rows]] = True
    if palette is not None:
        class_values[used] = _palette_entries(image, palette, class_values[used])
    image = _widened(image, class_values[used])
    if before is None:
        image = image.crop((0, 0, wanted.shape[1], wanted.shape[0]))
    for rows in row_bands(*wanted.shape):
        changed = None if before is None else Image.fromarray(wanted[rows] != before[rows])
        image.paste(_band(class_values[wanted[rows]], image.mode), (0, rows.start), changed)
    if image.mode == "P":  # a short palette would limit the bits of each index
        channels = image.getpalette() or []
        image.putpalette(channels + [i for i in range(len(channels) // 3, 256) for _ in "rgb"])
    try:
        image.save(file := io.BytesIO(), file_format, **LOSSLESS.get(file_format, {}))
    except (OSError, ValueError) as error:
        raise RefusedError(f"the mask cannot be saved as {file_format}: {error}") from error
    return file.getvalue()


def _class_values(mask_encoding: MaskEncoding, as_colours: bool) -> Values:
    """Return the value that each class index is written as."""
    values = np.full(256, TRANSPARENT, np.int32)
    for value, label in reversed(mask_encoding.classes.items()):
        if (value >= COLOURED) == as_colours:
            values[label] = value
    return values


def _palette_entries(image: Image.Image, palette: Values, colours: Values) -> list[int]:
    """Return the index of each colour in the image's palette, which gains those that it lacks."""
    channels = image.getpalette() or []
    entries = {int(value): i for i, value in reversed([*enumerate(palette[: len(channels) // 3])])}
    entries[TRANSPARENT] = UNLABELLED
    free = (index for index in range(UNLABELLED) if not image.histogram()[index])
    free = (index for index in free if palette[index] not in colours or 3 * index >= len(channels))
    for value in (value for value in colours.tolist() if value not in entries):
        entries[value] = index = next(free, UNLABELLED)
        channels += [0] * (3 * index + 3 - len(channels))
        channels[3 * index : 3 * index + 3] = rgb(value)
    image.putpalette(channels)
    return [entries[value] for value in colours.tolist()]


def _widened(image: Image.Image, values: Values) -> Image.Image:
    """Return the image in its own mode, or in a wider one if the values need that."""
    mode = image.mode
    if mode == "1" and not np.isin(values, (0, 255)).all():
        mode = "L"
    if mode == "L" and values.max() > 255:
        mode = "I;16"
    if mode == "LA" and values.max() >= COLOURED:
        mode = "RGBA"
    if len(image.getbands()) > 1 and mode not in ("LA", "RGB", "RGBA", "CMYK"):
        mode = "RGBA"
    if mode == "I;16" and image.mode == "1":
        image = image.convert("L")
    return image if mode == image.mode else image.convert(mode)


def _band(values: Values, mode: str) -> Image.Image:
    """Return the values as an image in the given mode."""
    size = values.shape[1], values.shape[0]
    if mode in DEEP_TYPES:
        return Image.frombytes(mode, size, values.astype(DEEP_TYPES[mode]).tobytes())
    if mode in ("L", "P"):
        return Image.frombytes(mode, size, values.astype(np.uint8).tobytes())
    if mode == "1":
        return Image.fromarray(values > 0)
    colours = np.where(values >= COLOURED, values, (values & 255) * 0x010101)
    channels = [colours >> 16, colours >> 8, colours, (values != TRANSPARENT) * np.int32(255)]
    return Image.fromarray(np.stack(channels, 2).astype(np.uint8)).convert(mode)

"""Read mask files as class indices. Large masks are converted a band of rows at a time."""

import base64
import io
from collections import Counter
from itertools import batched

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelmend.core.dataset import UNLABELLED, MaskEncoding, Sample
from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.data.image_types import type_by_signature
from labelmend.data.images import UnreadableImageError, bands_of, decode, decoded, room_for
from labelmend.data.large_images import row_bands
from labelmend.storage.base import Store

Indices = NDArray[np.uint8]
"""[height, width]: the dataset's classes, and UNLABELLED."""
Values = NDArray[np.int32]
"""[height, width]: what a file holds. That is a number, a `colour`, or TRANSPARENT."""
COLOURED = 1 << 24
BLACK = COLOURED
TRANSPARENT = -1
IGNORED = 254
"""In `Mask.drawn`, a pixel that a person marked as one to leave unlabelled."""


def colour(red: int, green: int, blue: int) -> int:
    """Return the value that stands for a colour. It is larger than any class index."""
    return COLOURED | red << 16 | green << 8 | blue


def rgb(value: int) -> tuple[int, int, int]:
    """Return the red, green and blue of a value that `colour` made."""
    return value >> 16 & 255, value >> 8 & 255, value & 255


def values_of(content: bytes, mask_encoding: MaskEncoding) -> Values:
    """Return the value of each pixel of a mask file.

    An RGB file whose visible pixels are all grey holds numbers, unless the dataset has a colour
    map. A palette file holds numbers, unless it uses the colours of that map.

    Raises:
        UnreadableImageError: The file is no image, or holds no whole numbers.
    """
    with decoded(content) as image:
        if is_jpeg(content) and not mask_encoding.coloured:
            image = image.convert("L")
        values = np.empty((image.height, image.width), np.int32)
        has_channels, palette = len(image.getbands()) > 1, palette_values(image, mask_encoding)
        for rows, band in bands_of(image):
            numbers = _colours(band) if has_channels else _numbers(band)
            values[rows] = numbers if palette is None else palette[numbers]
        bands = [values[rows] for rows in row_bands(*values.shape)]
        if has_channels and not mask_encoding.coloured and all(map(_is_grey, bands)):
            for colours in bands:
                colours[colours != TRANSPARENT] &= 255
        for band_values in bands if mask_encoding.sharp_values else ():
            _sharpen(band_values, mask_encoding.sharp_values)
        return values


def is_jpeg(content: bytes) -> bool:
    return type_by_signature(content) == "JPEG"


def palette_values(image: Image.Image, mask_encoding: MaskEncoding) -> Values | None:
    """Return the value of each entry of a palette whose colours are those of the dataset's classes.

    The result is None for any other file. The entry 255 stays unlabelled unless it has a class.
    """
    if image.mode != "P" or not mask_encoding.coloured:
        return None
    channels = [*(image.getpalette() or ()), *[0] * 3 * 256][: 3 * 256]
    colours = [colour(*entry) for entry in batched(channels, 3, strict=True)]
    used = {colours[index] for index in np.flatnonzero(image.histogram()[:UNLABELLED])}
    if mask_encoding.classes.keys().isdisjoint((used - {BLACK} or set(colours)) - {BLACK}):
        return None
    if colours[UNLABELLED] == BLACK or colours[UNLABELLED] not in mask_encoding.classes:
        colours[UNLABELLED] = UNLABELLED
    return np.array(colours, np.int32)


def _sharpen(values: Values, sharp_values: list[int]) -> None:
    """Replace each grey, or each colour, with the nearest of those that were meant."""
    distinct, index = np.unique(values, return_inverse=True)
    sharp, shifts = np.array(sharp_values), np.array([16, 8, 0])
    differences = (distinct[:, None, None] >> shifts & 255) - (sharp[:, None] >> shifts & 255)
    nearest = sharp[np.square(differences).sum(2).argmin(1)]
    is_same_kind = distinct >= COLOURED if sharp[0] >= COLOURED else distinct >> 8 == 0
    values[:] = np.where(is_same_kind, nearest, distinct)[index]


def _numbers(image: Image.Image) -> Values:
    numbers = np.asarray(image.convert("L") if image.mode == "1" else image)
    if image.mode == "F":
        numbers = np.where(np.isnan(numbers), TRANSPARENT, numbers)
        if (numbers != numbers.round()).any():
            raise UnreadableImageError("it holds fractions, which are not class indices")
    if image.mode in ("F", "I") and (abs(numbers.astype(float)) >= COLOURED).any():
        raise UnreadableImageError("it holds numbers that are too large to be class indices")
    return numbers.astype(np.int32)


def _colours(image: Image.Image) -> Values:
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")).astype(np.int32), 2, 0)
    return np.asarray(np.where(alpha, COLOURED | red << 16 | green << 8 | blue, TRANSPARENT))


def _is_grey(colours: Values) -> bool:
    return bool(((colours == TRANSPARENT) | (colours >> 8 & 0xFFFF == colours & 0xFFFF)).all())


def count_values(values: Values | Indices) -> dict[int, int]:
    """Return the number of pixels of each value. Masks are long runs, so only runs are sorted."""
    counts = Counter[int]()
    for rows in row_bands(*values.shape):
        flat = values[rows].ravel()
        starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
        distinct, index = np.unique(flat[starts], return_inverse=True)
        sizes = np.bincount(index, np.diff(starts, append=flat.size))
        counts.update(dict(zip(distinct.tolist(), sizes.astype(int).tolist(), strict=True)))
    return dict(sorted(counts.items()))


def indices_of(values: Values, mask_encoding: MaskEncoding) -> Indices:
    """Return each value's class, and UNLABELLED for a value that has none."""
    known = np.array([*sorted(mask_encoding.classes), 2 * COLOURED], np.int32)
    classes = np.array([*map(mask_encoding.classes.get, known[:-1].tolist()), UNLABELLED], np.uint8)
    indices = np.empty(values.shape, np.uint8)
    for rows in row_bands(*values.shape):
        place = np.searchsorted(known, values[rows])
        indices[rows] = np.where(known[place] == values[rows], classes[place], UNLABELLED)
    return indices


def read_indices(content: bytes, mask_encoding: MaskEncoding) -> Indices:
    """Return the class of each pixel of a mask file. It raises what `values_of` does."""
    return indices_of(values_of(content, mask_encoding), mask_encoding)


def covered_by(part: Indices, mask_encoding: MaskEncoding) -> NDArray[np.bool_]:
    """Return where a further file of a mask counts, which is where it is labelled and not black."""
    blank = [mask_encoding.classes.get(value, UNLABELLED) for value in (0, BLACK)]
    return ~np.isin(part, [UNLABELLED, *blank])


def load(store: Store, mask_encoding: MaskEncoding, sample: Sample) -> Indices:
    """Return the sample's mask with its edits applied. With no mask, all is UNLABELLED.

    Raises:
        LabelmendError: The mask file has changed since the dataset was read.
    """
    if not (mask := sample.mask):
        return np.full((sample.height, sample.width), UNLABELLED, np.uint8)
    with room_for(sample):
        if mask.drawn:
            indices = pixels_of(from_base64(mask.drawn))
            indices[indices == IGNORED] = UNLABELLED
        elif digest(content := store.read(sample.label_file)) == mask.digest:
            indices = read_indices(content, mask_encoding)
        else:
            raise LabelmendError(f"{sample.label_file} changed during the run; start it again")
        # Each edit refers to the given classes, so that two neighbours can swap theirs.
        given = indices.copy() if mask.edits else indices
        for edit in mask.edits:
            indices[(given == edit.given) & region_of(edit.region, indices.shape)] = edit.label
    return indices


def clear_ignored(indices: Indices, sample: Sample) -> None:
    """Unlabel the pixels that a person marked as ignored in the sample's labelling tool."""
    if sample.mask and sample.mask.drawn:
        indices[pixels_of(from_base64(sample.mask.drawn)) == IGNORED] = UNLABELLED


def shrink(mask: Indices, side: int) -> Indices:
    """Shrink a mask to at most `side` pixels across without losing thin strokes.

    Each block of pixels takes its lowest class, so it is labelled if any pixel in it is.
    """
    block = -(-max(mask.shape) // side)
    for axis in (1, 0) if block > 1 else ():
        mask = np.minimum.reduceat(mask, np.arange(0, mask.shape[axis], block), axis)
    return mask


def png(pixels: NDArray[np.uint8] | NDArray[np.bool_]) -> bytes:
    """Return the pixels as a PNG file."""
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def pixels_of(content: bytes) -> Indices:
    """Return the pixels of a PNG file that `png` made."""
    return np.array(decode(content))


def to_base64(pixels: Indices | NDArray[np.bool_]) -> str:
    """Return a mask or a coarse region as a base64 PNG, which can be stored in JSON."""
    return base64.b64encode(png(pixels)).decode()


def from_base64(text: str) -> bytes:
    """Return the PNG file in a base64 text."""
    return base64.b64decode(text)


def region_of(text: str, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Return a coarse region from its base64 PNG, enlarged to a mask's shape."""
    return np.asarray(decode(from_base64(text)).resize((shape[1], shape[0])), bool)


def write_layer(cache: Store, pixels: Indices) -> str:
    """Write a completed mask to the cache for a later step, and return its name there."""
    content = png(pixels)
    cache.write(name := f"layers/{digest(content)}.png", content)
    return name

"""Mask files to class indices and back."""

import base64
import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from labelmend.core.dataset import UNLABELLED, Coding, Sample
from labelmend.core.errors import LabelmendError
from labelmend.core.hashing import digest
from labelmend.data.images import UnreadableImageError, decode
from labelmend.storage.base import Store

Indices = NDArray[np.uint8]
"""[height, width]: the dataset's classes, and UNLABELLED."""
Values = NDArray[np.int32]
"""[height, width]: what a file holds. That is a number, a `colour`, or TRANSPARENT."""
COLOURED = 1 << 24
TRANSPARENT = -1


def colour(red: int, green: int, blue: int) -> int:
    return COLOURED | red << 16 | green << 8 | blue


def rgb(value: int) -> tuple[int, int, int]:
    return value >> 16 & 255, value >> 8 & 255, value & 255


def values_of(content: bytes, coloured: bool) -> Values:
    """With a colour map, `coloured`, an RGB file holds colours even if all of them are grey."""
    image = decode(content)
    if image.format in ("JPEG", "MPO"):
        raise UnreadableImageError("JPEG blurs the classes of a mask; save it as PNG")
    if len(image.getbands()) == 1:
        return np.asarray(image.convert("L") if image.mode == "1" else image).astype(np.int32)
    red, green, blue, alpha = np.moveaxis(np.asarray(image.convert("RGBA")).astype(np.int32), 2, 0)
    grey = not coloured and ((red == green) & (red == blue)).all()
    return np.where(alpha, red if grey else COLOURED | red << 16 | green << 8 | blue, TRANSPARENT)


def counted(values: Values) -> dict[int, int]:
    """The number of pixels of each value. Masks are long runs, so only the runs are sorted."""
    flat = values.ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    found, index = np.unique(flat[starts], return_inverse=True)
    sizes = np.bincount(index, np.diff(starts, append=flat.size))
    return dict(zip(found.tolist(), sizes.astype(int).tolist(), strict=True))


def indices_of(values: Values, coding: Coding) -> Indices:
    known = np.array([*sorted(coding.classes), 2 * COLOURED], np.int32)
    classes = np.array([*map(coding.classes.get, known[:-1].tolist()), UNLABELLED], np.uint8)
    place = np.searchsorted(known, values)
    return np.where(known[place] == values, classes[place], np.uint8(UNLABELLED))


def load(store: Store, coding: Coding, sample: Sample) -> Indices:
    if not (mask := sample.mask):
        return np.full((sample.height, sample.width), UNLABELLED, np.uint8)
    if mask.drawn:
        indices = pixels_of(unpacked(mask.drawn))
    elif digest(content := store.read(sample.label_file)) == mask.digest:
        indices = indices_of(values_of(content, coding.coloured), coding)
    else:
        raise LabelmendError(f"{sample.label_file} changed during the run; start it again")
    for edit in mask.edits:
        indices[(indices == edit.given) & region_of(edit.region, indices.shape)] = edit.label
    return indices


def rewritten(like: bytes, coding: Coding, indices: Indices, before: Indices | None) -> bytes:
    """A file of the kind of `like`. Given what that one said `before`, all else in it stays."""
    image, values = decode(like), values_of(like, coding.coloured)
    as_colours = bool((values >= COLOURED).any())
    table = np.full(256, TRANSPARENT, np.int32)
    for value, label in coding.classes.items():
        if (value >= COLOURED) == as_colours:
            table[label] = value
    values = (
        table[indices] if before is None else np.where(indices == before, values, table[indices])
    )
    if len(image.getbands()) > 1:
        channels = [values >> 16, values >> 8, values] if as_colours else [values] * 3
        pixels = np.stack([*channels, (values != TRANSPARENT) * 255], 2).astype(np.uint8)
        made = Image.fromarray(pixels).convert(image.mode)
    else:
        made = Image.fromarray(values.astype(np.uint16 if image.mode[0] in "IF" else np.uint8))
        if image.mode == "P":
            own = image.getpalette() or []
            made.putpalette(own + [0] * (768 - len(own)))
    made.save(file := io.BytesIO(), image.format)
    return file.getvalue()


def png(pixels: NDArray[np.uint8] | NDArray[np.bool_]) -> bytes:
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def pixels_of(content: bytes) -> Indices:
    return np.array(decode(content))


def packed(pixels: Indices | NDArray[np.bool_]) -> str:
    """A mask or a coarse region as text, to travel in JSON."""
    return base64.b64encode(png(pixels)).decode()


def unpacked(text: str) -> bytes:
    return base64.b64decode(text)


def region_of(text: str, shape: tuple[int, ...]) -> NDArray[np.bool_]:
    return np.asarray(decode(unpacked(text)).resize((shape[1], shape[0])), bool)


def keep(cache: Store, pixels: Indices) -> str:
    """Completed masks pass between steps through the cache. Returns the name there."""
    content = png(pixels)
    cache.write(name := f"layers/{digest(content)}.png", content)
    return name

"""Take images from a program: PIL images, arrays and paths.

Each becomes the content of an image file, and is then read by the one decoder that `predict` uses.
"""

import io
import os
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from labelmend.core.dataset import Sample
from labelmend.core.errors import InputError
from labelmend.data.images import UnreadableImageError, probe
from labelmend.storage.base import Store
from labelmend.storage.stores import read_file

GivenImage = Image.Image | NDArray[np.generic] | str | os.PathLike[str]
ARRAY_FORMS = "an array must be uint8 of [height, width, 3 or 4], or greyscale of [height, width]"


def as_images(images: GivenImage | Iterable[GivenImage]) -> Iterable[GivenImage]:
    """Return the images, of which one may be given alone. An array of four axes is a batch."""
    if isinstance(images, np.ndarray):
        return images if images.ndim == 4 else [images]
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        return [images]
    return images


def stage(image: GivenImage, position: int, store: Store, endpoint: str) -> Sample:
    """Put an image into the store, and return its sample.

    Raises:
        InputError: It is not an image that can be read.
    """
    name = os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {position}"
    try:
        is_path = isinstance(image, str | os.PathLike)
        content = read_file(name, endpoint) if is_path else _encoded(image)
        sample = Sample(image=name, **vars(probe(content)))
    except UnreadableImageError as error:
        raise InputError(f"{name} cannot be read: {error}") from error
    store.write(name, content)
    return sample


def _encoded(image: object) -> bytes:
    """Return the upright image as an uncompressed TIFF, which keeps every depth and is quick."""
    if isinstance(image, np.ndarray):
        image = _from_array(image)
    if not isinstance(image, Image.Image):
        raise UnreadableImageError(f"{type(image).__name__} is no PIL image, NumPy array or path")
    file = io.BytesIO()
    try:
        upright = ImageOps.exif_transpose(image)
        if upright.has_transparency_data:
            upright = upright.convert("RGBA")
        upright.save(file, "TIFF", compression="raw")
    except (OSError, ValueError, SystemError) as error:  # It is truncated, closed or empty.
        raise UnreadableImageError(str(error)) from error
    return file.getvalue()


def _from_array(array: NDArray[np.generic]) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    try:
        if array.ndim == 2 or array.shape[2:] in ((3,), (4,)):
            return Image.fromarray(array)
    except TypeError:  # Pillow has no mode for the array's type.
        pass
    raise UnreadableImageError(f"it is {array.dtype} of {list(array.shape)}, but {ARRAY_FORMS}")

"""Read a dataset for the verbs that run no model, about as fast as its files can be read.

An image's size is taken from its header. Its pixels are decoded only where the header is not
enough, so there are no fingerprints, no copies are looked for, and damaged pixels go unnoticed.
"""

import io
from contextlib import suppress

from PIL import ExifTags, Image

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.hashing import digest
from labelmend.core.parallel import prefetch
from labelmend.core.progress import track
from labelmend.core.settings import Settings
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source
from labelmend.data.images import MAX_PIXELS, has_deep_pixels
from labelmend.data.ingest.reading import read_images, read_samples
from labelmend.data.large_images import FILE_BYTES
from labelmend.storage.base import Store

PNG_METADATA = (b"eXIf", b"Raw profile type", b"XML:com.adobe.xmp")
"""A PNG with one of these may state a rotation, which Pillow finds only by decoding it."""
QUARTER_TURNS = (5, 6, 7, 8)
"""The EXIF orientations that swap an image's width and height."""


def plain_size(content: bytes) -> tuple[int, int] | None:
    """Return the upright size of a JPEG or PNG of 8 bits, or None if it has to be decoded."""
    # Pillow's parsers fail in ways of their own. Decoding the file then names the cause.
    with suppress(Exception), Image.open(io.BytesIO(content), formats=("JPEG", "PNG")) as image:
        if has_deep_pixels(image) or image.width * image.height > MAX_PIXELS:
            return None
        if image.format == "PNG":
            return None if any(mark in content for mark in PNG_METADATA) else image.size
        is_turned = image.getexif().get(ExifTags.Base.Orientation) in QUARTER_TURNS
        return (image.height, image.width) if is_turned else image.size
    return None


def read_labels_only(store: Store, settings: Settings) -> tuple[Source, Dataset]:
    """Return a dataset's files, and its images with their labels and their splits.

    Raises:
        InputError: The dataset cannot be understood.
    """
    source, dataset = read_samples(store, settings, _add_images)
    settings.require_options_apply_to(dataset.task)
    return source, dataset


def _add_images(source: Source, images: list[str], dataset: Dataset) -> None:
    def from_header(image: str) -> Sample | None:
        with suppress(MalformedError, UnicodeEncodeError), FILE_BYTES.reserve(source.sizes[image]):
            image.encode()
            if size := plain_size(content := source.read(image)):
                width, height = size
                return Sample(
                    image=image, digest=digest(content), width=width, height=height, fingerprint=""
                )
        return None

    samples = list(track(prefetch(from_header, images), "read", len(images)))
    if others := [image for image, sample in zip(images, samples, strict=True) if not sample]:
        read_images(source, others, dataset)
    dataset.samples += filter(None, samples)
    dataset.samples.sort(key=lambda sample: sample.image)

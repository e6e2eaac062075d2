"""Read every mask, and give each sample its classes."""

from collections import Counter
from dataclasses import dataclass
from heapq import nlargest
from itertools import combinations

import numpy as np

from labelmend.core.dataset import UNLABELLED, Dataset, Finding, Mask, MaskEncoding, Sample
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.parallel import prefetch
from labelmend.core.progress import track
from labelmend.data import mask_files
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source
from labelmend.data.images import ImageLoader, UnreadableImageError, room_for
from labelmend.data.ingest import blurred_masks
from labelmend.data.ingest.mask_values import meanings_of, names_by_value
from labelmend.data.ingest.scribbles import find_scribbled, note_gaps
from labelmend.data.mask_edits import FULL, labelled_share
from labelmend.data.mask_files import BLACK, COLOURED, TRANSPARENT, count_values, rgb, values_of

MAX_VALUES = 1024
"""Only this many of a file's values are counted. One that has more is blurred, or is no mask."""
BLURRED_BY_JPEG = "JPEG blurs the classes of a mask; save it as PNG"


@dataclass(frozen=True)
class _MaskFile:
    """What one readable mask file holds."""

    name: str
    digest: str
    is_jpeg: bool
    counts: dict[int, int]
    """The number of pixels of each value."""
    solid: dict[int, int]
    """How many of those equal their neighbours."""


_Masks = list[tuple[Sample, list[_MaskFile]]]
"""Each sample whose mask is readable, with the files of that mask."""


def add_masks(dataset: Dataset, labels: Labels, source: Source, unlabelled: str) -> None:
    """Give the dataset its classes, and each sample its mask. Faulty masks become lint.

    `unlabelled` is the option of that name: a value, "none" or "auto".

    Raises:
        InputError: The masks' values cannot be matched with classes, or there are too many.
    """
    named_colours = {value: 0 for value, name in labels.colours.items() if name}
    encoding = MaskEncoding(classes=named_colours, coloured=bool(labels.colours))
    masks = _read_masks(dataset, labels, source, encoding)
    if sharp_values := _sharp_values(masks, labels):
        encoding.sharp_values = sharp_values
        masks = _read_masks(dataset, labels, source, encoding)
        dataset.notes.append(
            "The masks have blurred edges, so each pixel counts as the nearest of"
            f" {', '.join(str(rgb(v) if v >= COLOURED else v) for v in sharp_values)}."
        )
    else:
        masks = _without_blurred_jpegs(masks, dataset)

    values = {value for _, files in masks for file in files for value in file.counts}
    meanings = meanings_of(values - {TRANSPARENT}, labels, unlabelled)
    dataset.classes = list(dict.fromkeys(meanings.names.values()))
    dataset.notes += meanings.notes
    if len(dataset.classes) >= UNLABELLED:
        raise InputError(f"masks can have at most {UNLABELLED - 1} classes")
    classes = {value: dataset.classes.index(name) for value, name in meanings.names.items()}
    dataset.mask_encoding = encoding.model_copy(update={"classes": classes})
    for sample, files in masks:
        source.digests |= {file.name: file.digest for file in files}
        sample.mask = _mask_of(sample, files, source, dataset.mask_encoding)
        used = {value for file in files for value in file.counts}
        if unknown := used - classes.keys() - meanings.ignored - {TRANSPARENT}:
            sample.damaged = True
            dataset.lint.append(_unknown_value(sample, min(unknown), len(meanings.names)))
    _mark_scribbles(dataset, ImageLoader(source.store, dataset.deep_white))
    note_gaps(dataset)


def _read_masks(dataset: Dataset, labels: Labels, source: Source, encoding: MaskEncoding) -> _Masks:
    """Read the masks of the undamaged samples. One that cannot be used damages its sample."""

    def read(sample: Sample) -> list[_MaskFile | Finding]:
        names = (sample.label_file, *labels.annotations[sample.image].parts)
        return [_read_file(name, sample, source, encoding) for name in names]

    samples, masks = [sample for sample in dataset.samples if sample.trainable], []
    results = track(prefetch(read, samples), "read masks", len(samples))
    for files, sample in zip(results, samples, strict=True):
        if faults := [file for file in files if isinstance(file, Finding)]:
            sample.damaged = True
            dataset.lint += faults
        else:
            masks.append((sample, [file for file in files if isinstance(file, _MaskFile)]))
    return masks


def _read_file(
    name: str, sample: Sample, source: Source, encoding: MaskEncoding
) -> _MaskFile | Finding:
    """Return what a mask file holds, or a finding that says why it cannot be used."""

    def lint(kind: str, detail: str) -> Finding:
        return Finding(image=sample.image, kind=kind, file=name, detail=detail)

    with room_for(sample):
        try:
            content = source.read(name)
            values = values_of(content, encoding)
        except (UnreadableImageError, MalformedError) as error:
            return lint("malformed_label", str(error))
        height, width = values.shape
        if (width, height) != (sample.width, sample.height):
            detail = f"the mask is {width}x{height}, the image {sample.width}x{sample.height}"
            return lint("size_mismatch", detail)
        counts, is_jpeg = count_values(values), mask_files.is_jpeg(content)
        solid = blurred_masks.count_solid(values) if len(counts) > 2 else counts
        if is_jpeg and sum(solid.values()) < blurred_masks.MIN_SOLID_SHARE * values.size:
            return lint("malformed_label", "it looks like a photo, and not like a mask")
    counts = dict(nlargest(MAX_VALUES, counts.items(), key=lambda pair: pair[1]))
    solid = {value: solid.get(value, 0) for value in counts}
    return _MaskFile(name, digest(content), is_jpeg, counts, solid)


def _sharp_values(masks: _Masks, labels: Labels) -> list[int]:
    """Return the values that were meant, if the masks are blurred."""
    files = [file for _, files in masks for file in files]
    counts, solid = Counter[int](), Counter[int]()
    for file in files:
        counts.update(file.counts)
        solid.update(file.solid)
    if counts.keys() <= {*names_by_value(labels), *labels.index_of_value, UNLABELLED}:
        return []
    is_coloured = labels.colours and max(counts) >= COLOURED
    colours = dict.fromkeys([BLACK, *labels.colours]) if is_coloured else {}
    return blurred_masks.sharp_values(counts, solid, colours, all(file.is_jpeg for file in files))


def _without_blurred_jpegs(masks: _Masks, dataset: Dataset) -> _Masks:
    """Report the JPEG masks whose values lie too close together to be trusted."""
    trusted = []
    for sample, files in masks:
        pairs = (pair for file in files if file.is_jpeg for pair in combinations(file.counts, 2))
        if any(blurred_masks.distance(*pair) < blurred_masks.MIN_DISTANCE for pair in pairs):
            sample.damaged = True
            dataset.lint.append(_lint(sample, "malformed_label", BLURRED_BY_JPEG))
        else:
            trusted.append((sample, files))
    return trusted


def _mask_of(
    sample: Sample, files: list[_MaskFile], source: Source, encoding: MaskEncoding
) -> Mask:
    """Describe a mask. One of several files is put together here, and kept with the sample."""
    if len(files) == 1:
        pixels = Counter[int]()
        for value in files[0].counts.keys() & encoding.classes.keys():
            pixels[encoding.classes[value]] += files[0].counts[value]
        return Mask(digest=files[0].digest, pixels=dict(sorted(pixels.items())))
    with room_for(sample):
        parts = (mask_files.read_indices(source.read(file.name), encoding) for file in files)
        whole = next(parts)
        for part in parts:
            np.copyto(whole, part, where=mask_files.covered_by(part, encoding))
        counts, drawn = count_values(whole), mask_files.to_base64(whole)
    counts.pop(UNLABELLED, None)
    return Mask(digest=digest(drawn.encode()), pixels=counts, drawn=drawn)


def _unknown_value(sample: Sample, value: int, named_values: int) -> Finding:
    subject = f"the colour {rgb(value)}" if value >= COLOURED else f"the value {value}"
    hint = "; do the ids start at 1, so that --unlabelled is 0?" if value == named_values else ""
    return _lint(sample, "unknown_class", f"{subject} has no name{hint}")


def _lint(sample: Sample, kind: str, detail: str) -> Finding:
    return Finding(image=sample.image, kind=kind, file=sample.label_file, detail=detail)


def _mark_scribbles(dataset: Dataset, image_loader: ImageLoader) -> None:
    """Mark the scribbled samples. A mask whose path says "scribble" needs no examining."""
    to_examine = []
    for sample in (sample for sample in dataset.samples if sample.class_ids):
        if sample.label_file.lower().count("scribble") > sample.image.lower().count("scribble"):
            sample.scribbled = labelled_share(sample) < FULL
        else:
            to_examine.append(sample)
    for sample in find_scribbled(to_examine, dataset, image_loader):
        sample.scribbled = True

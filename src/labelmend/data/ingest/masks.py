"""Read every mask once, and settle what its values stand for."""

from collections import Counter
from dataclasses import dataclass

from labelmend.core.dataset import UNLABELLED, Dataset, Finding, Mask, MaskEncoding, Sample
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.parallel import prefetch
from labelmend.core.progress import track
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source
from labelmend.data.images import ImageLoader, UnreadableImageError, room_for
from labelmend.data.ingest.scribbles import find_scribbled, note_gaps
from labelmend.data.mask_edits import FULL, labelled_share
from labelmend.data.mask_files import COLOURED, TRANSPARENT, count_values, rgb, values_of

MAX_UNNAMED = 64
"""More values than this, with no names for them, are taken for the shades of smoothed edges."""


@dataclass(frozen=True)
class _MaskFile:
    """What one readable mask file holds."""

    sample: Sample
    digest: str
    counts: dict[int, int]
    """The number of pixels of each value."""


def add_masks(dataset: Dataset, labels: Labels, source: Source, unlabelled: str) -> None:
    """Give the dataset its classes, and each sample its mask. Faulty masks become lint.

    `unlabelled` is the option of that name: a value, "none" or "auto".

    Raises:
        InputError: The masks' values cannot be matched with classes, or there are too many.
    """
    coloured, files = bool(labels.colours), []
    samples = [sample for sample in dataset.samples if sample.label_file]
    results = prefetch(lambda sample: _read_mask(sample, source, coloured), samples)
    for result, sample in zip(track(results, "read masks", len(samples)), samples, strict=True):
        if isinstance(result, Finding):
            sample.damaged = True
            dataset.lint.append(result)
        else:
            files.append(result)
            source.digests[sample.label_file] = result.digest

    values = {value for file in files for value in file.counts} - {TRANSPARENT}
    names, ignored = _name_values(values, labels, unlabelled)
    dataset.classes = list(dict.fromkeys(names.values()))
    if len(dataset.classes) >= UNLABELLED:
        raise InputError(f"masks can have at most {UNLABELLED - 1} classes")
    classes = {value: dataset.classes.index(name) for value, name in names.items()}
    dataset.mask_encoding = MaskEncoding(classes=classes, coloured=coloured)
    for file in files:
        pixels = Counter[int]()
        for value in file.counts.keys() & classes.keys():
            pixels[classes[value]] += file.counts[value]
        file.sample.mask = Mask(digest=file.digest, pixels=dict(sorted(pixels.items())))
        if unknown := file.counts.keys() - classes.keys() - ignored - {TRANSPARENT}:
            file.sample.damaged = True
            dataset.lint.append(_unknown_value(file.sample, min(unknown), len(names)))
    _mark_scribbles(dataset, ImageLoader(source.store, dataset.deep_white))
    note_gaps(dataset)


def _read_mask(sample: Sample, source: Source, coloured: bool) -> _MaskFile | Finding:
    """Return what the sample's mask file holds, or a finding that says why it cannot be used."""
    with room_for(sample):
        try:
            content = source.read(sample.label_file)
            values = values_of(content, coloured)
        except (UnreadableImageError, MalformedError) as error:
            return _lint(sample, "malformed_label", str(error))
        height, width = values.shape
        if (width, height) != (sample.width, sample.height):
            detail = f"the mask is {width}x{height}, the image {sample.width}x{sample.height}"
            return _lint(sample, "size_mismatch", detail)
        return _MaskFile(sample, digest(content), count_values(values))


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


def _name_values(
    values: set[int], labels: Labels, unlabelled: str
) -> tuple[dict[int, str], set[int]]:
    """Return the class name of each value, and the values that mean unlabelled."""
    colours = labels.colours
    if not colours and any(value >= COLOURED for value in values):
        raise InputError(
            "the masks are in colour, so they need a labelmap.txt with a line such as"
            " road:128,64,128 for each class"
        )
    names = {int(index): name for index, name in labels.class_names_by_id.get("", {}).items()}
    names = names or {index: name for index, name in enumerate(colours.values()) if name}
    # Nothing could be learned from scribbles of one class, so 0 and 255 are two classes.
    if not unlabelled.isdecimal() and values == {0, UNLABELLED} and len(names) <= 2:
        pair = ["background", *(names.values() or ["object"])][-2:]
        return dict(zip((0, UNLABELLED), pair, strict=True)), set()

    ignored = {UNLABELLED} if unlabelled == "auto" else set()
    if unlabelled.isdecimal():
        ignored = {int(unlabelled)}
    if not names:
        if len(values) > MAX_UNNAMED:
            raise InputError(
                f"the masks hold {len(values)} values, as if their edges were smoothed;"
                " if all are classes, name them in classes.txt"
            )
        names = {value: str(value) for value in sorted(values)}
    elif ignored == {0} and len(names) in values and min(names) == 0 and not colours:
        names = {index + 1: name for index, name in names.items()}  # The ids start at 1.
    ignored |= {value for value, name in colours.items() if not name}
    return {v: name for v, name in (names | colours).items() if v not in ignored}, ignored

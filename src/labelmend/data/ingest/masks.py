"""Read every mask once, and settle what its values stand for."""

from collections import Counter

from labelmend.core.dataset import UNLABELLED, Coding, Dataset, Finding, Mask, Sample
from labelmend.core.errors import InputError
from labelmend.core.hashing import digest
from labelmend.core.parallel import prefetch
from labelmend.core.progress import track
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source
from labelmend.data.images import Pictures, UnreadableImageError, room_for
from labelmend.data.ingest.scribbles import find_scribbled, note_gaps
from labelmend.data.mask_edits import FULL, labelled_share
from labelmend.data.mask_files import COLOURED, TRANSPARENT, counted, rgb, values_of

MAX_UNNAMED = 64
"""More values than this, with no names for them, are taken for the shades of smoothed edges."""
Counts = dict[int, int]


def add_masks(dataset: Dataset, labels: Labels, source: Source, unlabelled: str) -> None:
    """Give each sample its mask. One with no labelled pixel counts as none, but keeps its file."""

    def report(sample: Sample, kind: str, detail: str) -> None:
        sample.damaged = True
        finding = Finding(image=sample.image, kind=kind, file=sample.label_file, detail=detail)
        dataset.lint.append(finding)

    def read(sample: Sample) -> tuple[str, Counts] | tuple[str, str]:
        """Return the file's digest and counts, or else the kind and the cause of its fault."""
        with room_for(sample):
            try:
                content = source.read(sample.label_file)
                values = values_of(content, bool(labels.colours))
            except (UnreadableImageError, MalformedError) as error:
                return "malformed_label", str(error)
            if values.shape != (sample.height, sample.width):
                size, expected = "{1}x{0}".format(*values.shape), f"{sample.width}x{sample.height}"
                return "size_mismatch", f"the mask is {size}, the image {expected}"
            return digest(content), counted(values)

    samples, readable = [sample for sample in dataset.samples if sample.label_file], []
    masks = track(prefetch(read, samples), "read masks", len(samples))
    for (said, counts), sample in zip(masks, samples, strict=True):
        if isinstance(counts, str):
            report(sample, said, counts)
        else:
            readable.append((sample, said, counts))
            source.digests[sample.label_file] = said
    seen = {value for *_, counts in readable for value in counts} - {TRANSPARENT}
    names, ignored = _names(seen, labels, unlabelled)
    dataset.classes = list(dict.fromkeys(names.values()))
    if len(dataset.classes) >= UNLABELLED:
        raise InputError(f"masks can have at most {UNLABELLED - 1} classes")
    classes = {value: dataset.classes.index(name) for value, name in names.items()}
    dataset.coding = Coding(classes=classes, coloured=bool(labels.colours))
    for sample, file_digest, counts in readable:
        pixels = Counter[int]()
        for value in counts.keys() & classes.keys():
            pixels[classes[value]] += counts[value]
        sample.mask = Mask(digest=file_digest, pixels=dict(sorted(pixels.items())))
        if unknown := sorted(counts.keys() - classes.keys() - ignored - {TRANSPARENT}):
            value = unknown[0]
            said = f"the colour {rgb(value)}" if value >= COLOURED else f"the value {value}"
            hint = "; do the ids start at 1, so that --unlabelled is 0?" * (value == len(names))
            report(sample, "unknown_class", f"{said} has no name{hint}")
    _mark_scribbles(dataset, Pictures(source.store, dataset.deep_white))
    note_gaps(dataset)


def _mark_scribbles(dataset: Dataset, pictures: Pictures) -> None:
    """A mask whose path calls it scribbles is taken at its word. Others are examined."""
    unnamed = []
    for sample in (sample for sample in dataset.samples if sample.taught):
        if sample.label_file.lower().count("scribble") > sample.image.lower().count("scribble"):
            sample.scribbled = labelled_share(sample) < FULL
        else:
            unnamed.append(sample)
    for sample in find_scribbled(unnamed, dataset, pictures):
        sample.scribbled = True


def _names(seen: set[int], labels: Labels, unlabelled: str) -> tuple[dict[int, str], set[int]]:
    """The class of each value, and the values that mean unlabelled."""
    named = {int(index): name for index, name in labels.class_ids.get("", {}).items()}
    colours = labels.colours
    if not colours and any(value >= COLOURED for value in seen):
        raise InputError(
            "the masks are in colour, so they need a labelmap.txt with a line such as"
            " road:128,64,128 for each class"
        )
    named = named or {index: name for index, name in enumerate(colours.values()) if name}
    # Scribbles of one class could not be learned from, so these are two classes.
    if not unlabelled.isdecimal() and seen == {0, UNLABELLED} and len(named) <= 2:
        pair = ["background", *(named.values() or ["object"])][-2:]
        return dict(zip((0, UNLABELLED), pair, strict=True)), set()
    ignored = {"auto": {UNLABELLED}, "none": set()}.get(unlabelled)
    ignored = {int(unlabelled)} if ignored is None else ignored
    if not named:
        if len(seen) > MAX_UNNAMED:
            raise InputError(
                f"the masks hold {len(seen)} values, as if their edges were smoothed;"
                " if all are classes, name them in classes.txt"
            )
        named = {value: str(value) for value in sorted(seen)}
    elif ignored == {0} and len(named) in seen and min(named) == 0 and not colours:
        named = {index + 1: name for index, name in named.items()}
    ignored |= {value for value, name in colours.items() if not name}
    return {v: name for v, name in (named | colours).items() if v not in ignored}, ignored

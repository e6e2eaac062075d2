"""Read a dataset: decode every image once, and check each label against its image."""

import re
from collections.abc import Iterator

from labelmend.core.dataset import Box, Dataset, Finding, Sample, Xyxy
from labelmend.core.errors import InputError
from labelmend.core.parallel import prefetch
from labelmend.core.progress import track
from labelmend.core.settings import Settings
from labelmend.data.duplicates import twin_lint
from labelmend.data.formats.detect import read_labels
from labelmend.data.formats.labels import Annotation
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source
from labelmend.data.formats.splits import find_splits
from labelmend.data.formats.table.metadata import read_metadata
from labelmend.data.groups import copies
from labelmend.data.held_out import mark_held_out
from labelmend.data.images import Probe, UnreadableImageError, probe
from labelmend.data.ingest.heads import add_heads
from labelmend.data.ingest.masks import add_masks
from labelmend.data.ingest.strokes import add_strokes
from labelmend.data.large_images import FILE_BYTES
from labelmend.data.provenance import model_labelled
from labelmend.storage.base import Store

OVERHANG = 0.1
"""A box may pass the image's edge by this share of the image, and is then clipped."""


def read_dataset(store: Store, settings: Settings) -> Dataset:
    source = open_source(store)
    format_name, labels = read_labels(source, settings)
    metadata, by_a_model = read_metadata(source, labels, settings), model_labelled(source, labels)
    splits, split_notes = find_splits(source, labels, format_name, metadata, by_a_model)
    named = [box.name for annotation in labels.annotations.values() for box in annotation.boxes]
    classes = {name: index for index, name in enumerate(dict.fromkeys(labels.classes + named))}
    dataset = Dataset(
        task=labels.task, format=format_name, classes=list(classes), samples=[], lint=labels.lint
    )
    read_images(source, [i for i in source.images if i not in labels.not_images], dataset)
    for sample in dataset.samples:
        sample.split, sample.model_labelled = splits[sample.image], sample.image in by_a_model
        if annotation := labels.annotations.get(sample.image):
            dataset.lint += _apply(annotation, sample, classes)
        sample.group = metadata.groups.get(sample.image, "")
    dataset.notes = labels.notes + split_notes
    if metadata.groups:
        dataset.notes.append(f"Images of the same {metadata.group_heading} share a fold.")
    if labels.columns and dataset.samples:
        add_heads(dataset, labels)
    if labels.drawn:
        add_strokes(dataset, labels, source, settings.unlabelled)
    elif labels.task == "masks":
        add_masks(dataset, labels, source, settings.unlabelled)
    dataset.class_ids, dataset.file_digests = labels.class_ids, dict(sorted(source.digests.items()))
    dataset.copies = copies(dataset.samples) if dataset.samples else []
    dataset.lint += [*twin_lint(dataset, dataset.copies), *_lookalike_classes(dataset.classes)]
    if settings.verb in ("audit", "mend") or not dataset.samples:
        _require_labels(dataset, store, whole_or_pixels=labels.task != "boxes")
    mark_held_out(dataset, settings)
    settings.require_fitting(dataset.task)
    return dataset


def open_source(store: Store) -> Source:
    source = Source(store)
    if not source.sizes:
        raise InputError(f"{store.address} does not exist, is empty, or is not a folder")
    if not source.images:
        hint = "; if its labels only link to them, say where they are with --images"
        raise InputError(f"found no images in {store.address}{hint}")
    return source


def read_images(source: Source, images: list[str], dataset: Dataset) -> None:
    """Add each image to the dataset: as a sample, or as lint if it cannot be read."""
    probes = track(prefetch(lambda i: _probe(source, i), images), "ingest", len(images))
    for found, image in zip(probes, images, strict=True):
        if isinstance(found, str):
            name = image.encode(errors="replace").decode()
            dataset.lint.append(
                Finding(image=name, kind="unreadable_image", file=name, detail=found)
            )
        else:
            dataset.samples.append(Sample.model_validate({"image": image} | vars(found)))
    deep_peak = max((sample.deep_peak for sample in dataset.samples), default=0)
    dataset.deep_white = 2 ** max(1, deep_peak.bit_length()) - 1


def _probe(source: Source, image: str) -> Probe | str:
    """What the image is like, or why it cannot be used."""
    try:
        image.encode()
        with FILE_BYTES.reserve(source.sizes[image]):
            return probe(source.read(image))
    except UnicodeEncodeError:
        return "its name is not valid UTF-8"
    except (UnreadableImageError, MalformedError) as error:
        return str(error)


def _apply(annotation: Annotation, sample: Sample, classes: dict[str, int]) -> list[Finding]:
    """Give the sample its usable boxes, and return a finding for each fault."""
    faults, size = list(annotation.faults), (sample.width, sample.height)
    scale = size if annotation.in_pixels else (1, 1)
    declared = annotation.declared_size
    if declared and declared != size:
        swapped = " (swapped: labelled before EXIF rotation?)" if declared[::-1] == size else ""
        detail = f"declared {declared[0]:g}x{declared[1]:g}, is {size[0]}x{size[1]}{swapped}"
        faults.append(("size_mismatch", "", detail))
    for raw in annotation.boxes:
        try:
            xyxy = _within_image(
                [v / s for v, s in zip(raw.xyxy, scale * 2, strict=True)], annotation
            )
        except MalformedError as error:
            faults.append(("malformed_label", raw.where, str(error)))
            continue
        box = Box(label=classes[raw.name], xyxy=xyxy, ignore=raw.ignore, where=raw.where)
        sample.boxes.append(box)
    sample.label_file, sample.id, sample.where = annotation.file, annotation.id, annotation.where
    sample.damaged = any(kind != "size_mismatch" for kind, _, _ in faults)
    return [
        Finding(image=sample.image, kind=kind, file=annotation.file, where=where, detail=detail)
        for kind, where, detail in faults
    ]


def _within_image(corners: list[float], annotation: Annotation) -> Xyxy:
    if max(corners) > 2 and not annotation.in_pixels:
        raise MalformedError("the coordinates look like pixels, not fractions of the image")
    if min(corners) < -OVERHANG or max(corners) > 1 + OVERHANG:
        raise MalformedError("the box lies far outside the image")
    x1, y1, x2, y2 = (round(min(1.0, max(0.0, value)), 6) for value in corners)
    if x2 <= x1 or y2 <= y1:
        raise MalformedError("the box has no area")
    return x1, y1, x2, y2


def _lookalike_classes(classes: list[str]) -> Iterator[Finding]:
    seen: dict[str, str] = {}
    for name in classes:
        if (first := seen.setdefault(re.sub(r"\.0*$", "", name.casefold()), name)) != name:
            detail = f"{name} and {first} are probably one class"
            yield Finding(
                image="",
                kind="lookalike_class",
                given_label=name,
                proposed_label=first,
                detail=detail,
            )


def _require_labels(dataset: Dataset, store: Store, whole_or_pixels: bool) -> None:
    least, wanted = (2, "labels of two classes") if whole_or_pixels else (1, "usable boxes")
    if len(set[int]().union(*(sample.taught for sample in dataset.samples))) < least:
        causes = (
            f" ({f.file} {f.where}".rstrip() + f": {f.detail})" for f in dataset.lint if f.image
        )
        raise InputError(f"the images in {store.address} have no {wanted}{next(causes, '')}")

"""Read a dataset: decode every image once, and check each label against its image."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from labelmend.core.dataset import Dataset, Finding, Sample
from labelmend.core.errors import InputError
from labelmend.core.parallel import prefetch
from labelmend.core.progress import announce, track
from labelmend.core.settings import Settings
from labelmend.data.duplicates import duplicate_lint
from labelmend.data.formats.detect import read_labels
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.object_shapes import mark_oriented_boxes
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source
from labelmend.data.formats.splits import find_splits
from labelmend.data.formats.table.metadata import read_metadata
from labelmend.data.groups import mark_duplicates
from labelmend.data.held_out import mark_held_out
from labelmend.data.images import Probe, UnreadableImageError, probe
from labelmend.data.ingest.annotations import attach_annotation, box_classes, use_crowds_if_alone
from labelmend.data.ingest.declared_classes import declared_classes
from labelmend.data.ingest.heads import add_heads
from labelmend.data.ingest.masks import add_masks
from labelmend.data.ingest.overview import overview, require_plausible
from labelmend.data.ingest.strokes import add_strokes
from labelmend.data.ingest.unread_images import unread_images
from labelmend.data.large_images import FILE_BYTES
from labelmend.data.provenance import model_labelled
from labelmend.storage.base import Store


def read_dataset(store: Store, settings: Settings) -> Dataset:
    """Read the images, labels, splits and groups of a dataset, in whichever format it has.

    Args:
        store: The folder, zip or bucket that holds the dataset.
        settings: The run's options. Its verb decides whether labels are required, and whether
            validation and test images are held out.

    Returns:
        The dataset. An image or a label that cannot be read is a finding in its `lint`.

    Raises:
        InputError: The dataset cannot be understood, has too few labels for the verb, or does not
            fit an option.
    """
    _, dataset = read_samples(store, settings, read_images)
    mark_duplicates(dataset)
    dataset.lint += [*duplicate_lint(dataset), *_lookalike_classes(dataset.classes)]

    needs_labels = settings.verb in ("audit", "mend") and not _starts_from_names(dataset, settings)
    if needs_labels or not dataset.samples:
        _require_labels(dataset, store)
    mark_held_out(dataset, settings)
    settings.require_options_apply_to(dataset.task)
    return dataset


def read_samples(
    store: Store, settings: Settings, add_images: Callable[[Source, list[str], Dataset], None]
) -> tuple[Source, Dataset]:
    """Read the images with their labels, splits and groups, and announce what they were taken for.

    `add_images` does what `read_images` does, and may save some of its work.

    Raises:
        InputError: The dataset cannot be understood, or what was understood is implausible.
    """
    source = open_source(store)
    format_name, labels = read_labels(source, settings)
    dataset = Dataset(
        task=labels.task,
        format=format_name,
        classes=box_classes(labels),
        samples=[],
        class_names_by_id=labels.class_names_by_id,
        notes=labels.notes,
    )
    made_by_model = model_labelled(source, labels)
    metadata = read_metadata(source, labels, settings)
    splits, split_notes = find_splits(source, labels, format_name, metadata)
    dataset.lint += labels.lint
    dataset.notes += split_notes
    dataset.metadata = metadata.by_column
    if metadata.groups:
        dataset.notes.append(f"Images of the same {metadata.group_heading} share a fold.")

    add_images(source, [i for i in source.images if i not in labels.not_images], dataset)
    for sample in dataset.samples:
        sample.split = splits[sample.image]
        sample.group = metadata.groups.get(sample.image, "")
        sample.model_labelled = sample.image in made_by_model
    add_labels(dataset, labels, source, settings)
    dataset.file_digests = dict(sorted(source.digests.items()))
    tables = {file for files in metadata.tables.values() for file in files}
    for line in overview(dataset, labels, source, tables):
        announce(line)
    require_plausible(dataset, settings)
    return source, dataset


def open_source(store: Store) -> Source:
    """List a store's files, and raise InputError if there is no image among them."""
    source = Source(store)
    if not source.sizes:
        raise InputError(f"{store.address} does not exist, is empty, or is not a folder")
    if not source.images:
        hint = "; if its labels only link to them, say where they are with --images"
        if unread := unread_images(source):
            file, cause = min(unread.items())
            hint = f" that can be read, and {len(unread)} that cannot ({file}: {cause})"
        elif zips := source.with_suffix(".zip"):
            hint = f"; if they lie in {min(zips)}, give that file as the dataset"
        raise InputError(f"found no images in {store.address}{hint}")
    return source


def read_images(source: Source, images: list[str], dataset: Dataset) -> None:
    """Add each image to the dataset: as a sample, or as lint if it cannot be read."""
    results = track(prefetch(lambda image: _probe(source, image), images), "ingest", len(images))
    for result, image in zip(results, images, strict=True):
        if isinstance(result, Finding):
            dataset.lint.append(result)
        else:
            dataset.samples.append(Sample(image=image, **vars(result)))
            if result.several_pages:
                detail = f"a {result.several_pages} file of several pages; only the first is read"
                dataset.lint.append(
                    Finding(image=image, kind="several_pages", file=image, detail=detail)
                )
    dataset.lint += [_unreadable(file, cause) for file, cause in unread_images(source).items()]
    deep_peak = max((sample.deep_peak for sample in dataset.samples), default=0)
    dataset.deep_white = 2 ** max(1, deep_peak.bit_length()) - 1


def _probe(source: Source, image: str) -> Probe | Finding:
    """Decode an image, or return a finding that says why it cannot be used."""
    try:
        image.encode()
        with FILE_BYTES.reserve(source.sizes[image]):
            return probe(source.read(image))
    except UnicodeEncodeError:
        cause = "its name is not valid UTF-8"
    except (UnreadableImageError, MalformedError) as error:
        cause = str(error)
    return _unreadable(image, cause)


def _unreadable(image: str, cause: str) -> Finding:
    name = image.encode(errors="replace").decode()
    return Finding(image=name, kind="unreadable_image", file=name, detail=cause)


def add_labels(dataset: Dataset, labels: Labels, source: Source, settings: Settings) -> None:
    class_ids = {name: index for index, name in enumerate(dataset.classes)}
    for sample in dataset.samples:
        if annotation := labels.annotations.get(sample.image):
            dataset.lint += attach_annotation(annotation, sample, class_ids)
    use_crowds_if_alone(dataset)
    mark_oriented_boxes(dataset)
    declared = declared_classes(source, labels)
    if labels.columns and dataset.samples:
        add_heads(dataset, labels, declared)
        dataset.has_declared_classes = bool(declared and dataset.heads)
    elif dataset.task == "boxes" and not dataset.classes:
        dataset.classes, dataset.has_declared_classes = declared, bool(declared)
    if labels.drawn:
        add_strokes(dataset, labels, source, settings.unlabelled)
    elif dataset.task == "masks":
        add_masks(dataset, labels, source, settings.unlabelled)


def _lookalike_classes(classes: list[str]) -> Iterator[Finding]:
    """Report names that differ only in case, in their Unicode form, or in a final `.` or `.0`."""
    first_spelling: dict[str, str] = {}
    for name in classes:
        key = re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", name).casefold())
        if (first := first_spelling.setdefault(key, name)) != name:
            yield Finding(
                image="",
                kind="lookalike_class",
                given_label=name,
                proposed_label=first,
                detail=f"{name} and {first} are probably one class",
            )


def _starts_from_names(dataset: Dataset, settings: Settings) -> bool:
    """Return whether `mend` has the names of the classes and no label, not even a broken one."""
    is_blank = not any(sample.label_file or sample.damaged for sample in dataset.samples)
    return (
        settings.verb == "mend" and dataset.task != "masks" and is_blank and bool(dataset.classes)
    )


def _require_labels(dataset: Dataset, store: Store) -> None:
    """Raise InputError if no model could be trained, and quote the first finding about an image."""
    # A detector learns one class against the background, and other models need two classes.
    fewest, wanted = (
        (1, "usable boxes") if dataset.task == "boxes" else (2, "labels of two classes")
    )
    if len({label for sample in dataset.samples for label in sample.class_ids}) >= fewest:
        return
    message = f"the images in {store.address} have no {wanted}"
    if first := next((finding for finding in dataset.lint if finding.image), None):
        place = f"{first.file} {first.where}".rstrip()
        message += f" ({place}: {first.detail})"
    raise InputError(message)

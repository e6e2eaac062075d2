"""Turn a labelling tool's export of some images into changes to the dataset that they came from."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from labelmend.core.dataset import UNLABELLED, Dataset, Finding, Sample
from labelmend.core.errors import InputError
from labelmend.core.results import Mending
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.containers import ExportWithImages, open_data
from labelmend.data.formats.labels import Annotation, Labels
from labelmend.data.formats.parsing import for_xml
from labelmend.data.formats.source import Source
from labelmend.data.formats.tools.base import Document, Entry
from labelmend.data.formats.tools.cvat import Cvat
from labelmend.data.formats.tools.kili import Kili
from labelmend.data.formats.tools.label_studio import LabelStudio
from labelmend.data.formats.tools.labelme import LabelMe
from labelmend.data.formats.tools.reader import entries, read_export
from labelmend.data.formats.writer import RefusedError
from labelmend.data.ingest.annotations import attach_annotation
from labelmend.data.ingest.scribbles import is_background
from labelmend.data.ingest.strokes import add_strokes
from labelmend.data.mask_edits import region_fixes
from labelmend.data.tags import composed
from labelmend.review.imported_shapes import ShapeImporter
from labelmend.review.label_state import LabelState, changes_to
from labelmend.review.reviewed_images import as_accepted

TOOLS: tuple[type[Document], ...] = (LabelStudio, Cvat, LabelMe, Kili)


@dataclass
class Imported:
    """What an export asks for."""

    images: int
    """The number of the dataset's images that people have annotated in the export."""
    mending: Mending = field(default_factory=lambda: Mending(changes=[], for_review=[]))
    """The changes, and a finding for each entry of the export that cannot be used."""


def import_changes(address: str, source: Source, dataset: Dataset, settings: Settings) -> Imported:
    """Compare an export with the dataset. An image that it does not annotate stays as it is.

    Args:
        address: A file, a folder or a zip that Label Studio, CVAT, LabelMe or Kili exported.
        source: The dataset's files.
        dataset: What was read from them.
        settings: The options with which it was read.

    Raises:
        InputError: The export annotates none of the dataset's images, or has other label columns.
    """
    images = {sample.image: source.sizes[sample.image] for sample in dataset.samples}
    files = open_data(address, settings.endpoint)
    if not files.sizes():
        raise InputError(f"there is no file {address}, and no folder of that name that holds any")
    export = Source(ExportWithImages(files, source.store, images))
    tool, labels = _read(address, export, settings.model_copy(update={"task": dataset.task}))
    samples = [sample for sample in dataset.samples if sample.image in labels.annotations]
    result = Imported(images=len(samples))
    result.mending.for_review += labels.lint
    disputed = {finding.image for finding in labels.lint}

    changes_of: Callable[[Sample], list[Finding]]
    if dataset.task == "boxes":
        listed = reversed(list(entries(tool, export, Labels())))
        by_image: dict[str, Entry] = {image: one for image, _, one in listed if one.labelled()}
        changes_of = ShapeImporter(by_image, dataset, _spelling(dataset.classes)).changes
    elif dataset.task == "classes":
        changes_of = _CellImporter(labels, dataset).changes
    else:
        changes_of = _MaskImporter(labels, export, source, dataset).changes
    for sample in (sample for sample in samples if sample.image not in disputed):
        annotation = labels.annotations[sample.image]
        try:
            _require_readable(annotation, sample)
            result.mending.changes += as_accepted(changes_of(sample), reviewer="")
        except RefusedError as error:
            unusable = Finding(
                image=sample.image, kind="unusable_export", file=annotation.file, detail=str(error)
            )
            result.mending.for_review.append(unusable)
    return result


def _read(address: str, export: Source, settings: Settings) -> tuple[type[Document], Labels]:
    results = [(tool, read_export(tool, export, settings)) for tool in TOOLS]
    present = [(tool, labels) for tool, labels in results if labels.annotations]
    if len(present) > 1:
        raise InputError(f"{address} holds the exports of several tools; give --from just one")
    if present:
        return present[0]
    faults = [f" ({f.file}: {f.detail})" for _, labels in results for f in labels.lint]
    raise InputError(
        f"{address} is no export of Label Studio, CVAT, LabelMe or Kili in which a person has"
        f" annotated {settings.task} for an image of {settings.data}{''.join(faults[:1])}"
    )


def _require_readable(annotation: Annotation, sample: Sample) -> None:
    """Refuse an entry with a fault, since a shape that is not read would count as deleted."""
    class_ids = defaultdict[str, int](int)
    for fault in attach_annotation(annotation, sample.model_copy(deep=True), class_ids):
        raise RefusedError(f"{fault.where or 'its entry'} in the export: {fault.detail}")


def _spelling(names: list[str]) -> Callable[[str], str]:
    """Return a function that spells a name as the dataset does. Kili writes names in capitals."""
    by_key = defaultdict(list)
    for name in names:
        by_key[for_xml(composed(name)).casefold()].append(name)

    def spell(name: str) -> str:
        matches = by_key.get(for_xml(composed(name)).casefold(), [])
        return matches[0] if len(matches) == 1 else name

    return spell


class _CellImporter:
    """Matches the columns of an export with those of a dataset of class labels."""

    def __init__(self, labels: Labels, dataset: Dataset) -> None:
        self.labels, self.dataset = labels, dataset
        self.with_tags = {head.column for head in dataset.heads if head.tag}
        self.spell = _spelling([n for head in dataset.heads for n in (*head.classes, head.nothing)])

    def changes(self, sample: Sample) -> list[Finding]:
        cells = defaultdict(list)
        for column, names in self.labels.annotations[sample.image].cells.items():
            for name in filter(str.strip, names):
                target, label = self._place(column, name)
                cells[target].append(self.spell(label))
        for column, names in cells.items():
            has_classes = any(head.column == column for head in self.dataset.heads)
            if len(names) > 1 and has_classes and column not in self.with_tags:
                raise RefusedError(f"{column} holds one class, but it has {' and '.join(names)}")
        return changes_to(LabelState.model_construct(cells=cells), sample, self.dataset)

    def _place(self, column: str, name: str) -> tuple[str, str]:
        """Return the dataset's column for a label, and the label without that column's name."""
        columns = self.dataset.columns
        if len(columns) == len(self.labels.columns) == 1:
            return columns[0], name
        for known in columns:
            if name.startswith(f"{known}: "):  # as `export` names CVAT's tags
                return known, name.removeprefix(f"{known}: ")
        if (spelled := _spelling(columns)(column)) in columns or self.dataset.format == "none":
            return spelled, name
        raise InputError(
            f"the export has the label {name} under {column}, but the dataset's label columns are"
            f" {', '.join(columns)}; rename it in the export, or choose others with --labels"
        )


class _MaskImporter:
    """Paints the shapes of an export, and compares the result with the dataset's masks."""

    def __init__(self, labels: Labels, export: Source, source: Source, dataset: Dataset) -> None:
        self.labels, self.source, self.dataset = labels, source, dataset
        self.spell = _spelling(dataset.classes)
        samples = [
            sample.model_copy(update={"label_file": "export", "mask": None, "scribbled": False})
            for sample in dataset.samples
            if sample.image in labels.annotations
        ]
        self.drawn = dataset.model_copy(update={"samples": samples, "notes": []})
        add_strokes(self.drawn, labels, export, "auto")
        self.drawn_samples = {sample.image: sample for sample in samples}

    def changes(self, sample: Sample) -> list[Finding]:
        store, classes = self.source.store, self.dataset.classes
        assert self.drawn.mask_encoding and self.dataset.mask_encoding
        drawn = mask_files.load(store, self.drawn.mask_encoding, self.drawn_samples[sample.image])
        class_of = np.full(256, UNLABELLED, np.uint8)
        for index, label in self._classes(sample):
            class_of[index] = label
        given = mask_files.load(store, self.dataset.mask_encoding, sample)
        return region_fixes(sample, given, class_of[drawn], classes)

    def _classes(self, sample: Sample) -> Iterator[tuple[int, int]]:
        """Yield the index of each class in the painted export, and its index in the dataset."""
        classes = self.dataset.classes
        in_shapes = {shape.name for shape in self.labels.annotations[sample.image].shapes}
        for index, name in enumerate(self.drawn.classes):
            if name in in_shapes:
                if self.spell(name) not in classes:
                    raise RefusedError(f"the dataset's masks have no class {name}")
                yield index, classes.index(self.spell(name))
            elif is_background(name) and not sample.scribbled:  # it fills the space around objects
                yield from ((index, i) for i, known in enumerate(classes) if is_background(known))

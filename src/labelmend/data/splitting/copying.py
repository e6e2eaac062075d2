"""Plan the copy of a dataset with new splits, and make sure that it reads as intended."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from labelmend.core.dataset import Dataset, Sample, Split
from labelmend.core.errors import InputError
from labelmend.core.progress import announce
from labelmend.core.settings import Settings
from labelmend.data.containers import ReadOnlyStore
from labelmend.data.duplicates import SPLIT_ORDER
from labelmend.data.formats.source import Source
from labelmend.data.formats.writer import path_from
from labelmend.data.formats.yolo.data_yaml import data_files
from labelmend.data.formats.yolo.relocation import relocated_files, with_paths
from labelmend.data.labels_only import read_labels_only
from labelmend.data.rewrite import Rewritten
from labelmend.data.splitting.assignment import Assignment
from labelmend.data.splitting.layout import Layout
from labelmend.data.splitting.listings import TextList
from labelmend.data.splitting.naming import SplitNames

DATA_YAML = "data.yaml"


@dataclass
class PlannedCopy(ReadOnlyStore):
    """A dataset's files as they will be in its copy. They can be read, but lie nowhere yet."""

    source: Source
    changes: Rewritten
    removed: set[str]

    def __post_init__(self) -> None:
        self.address, files = self.source.store.address, self.changes.files
        kept = (name for name in (*self.source.sizes, *files) if name not in self.removed)
        self._old_names = {self.changes.moved.get(name, name): name for name in kept}

    def sizes(self) -> dict[str, int]:
        sizes = self.source.sizes | {name: len(data) for name, data in self.changes.files.items()}
        return {name: sizes[old_name] for name, old_name in self._old_names.items()}

    def read(self, name: str) -> bytes:
        if (old_name := self._old_names[name]) in self.changes.files:
            return self.changes.files[old_name]
        return self.source.store.read(old_name)

    def read_chunks(self, name: str) -> Iterator[bytes]:
        if (old_name := self._old_names[name]) in self.changes.files:
            return iter([self.changes.files[old_name]])
        return self.source.store.read_chunks(old_name)


def plan_copy(
    source: Source, dataset: Dataset, assignment: Assignment, settings: Settings
) -> PlannedCopy:
    """Return the copy in which each image has its new split. Nothing is written.

    Raises:
        InputError: The dataset's layout cannot state the new splits.
    """
    relocated = Rewritten(relocated_files(source, dataset))
    movable = Source(PlannedCopy(source, relocated, set()))
    layout = Layout(movable, dataset, assignment, settings)
    layout.changes.files = relocated.files | layout.changes.files
    if not assignment.is_repair:
        layout.changes.files |= _data_yamls(layout)
    planned = PlannedCopy(source, layout.changes, layout.removed)
    _require_as_intended(planned, layout, settings)
    return planned


def _data_yamls(layout: Layout) -> dict[str, bytes]:
    """Return the files that tell Ultralytics where the new splits lie."""
    source, dataset = layout.source, layout.dataset
    existing = [data for data in data_files(source) if data.training_images]
    if dataset.format != "yolo" and not existing:
        return {}
    places = _places(layout)

    def paths_from(file: str) -> dict[str, list[str]]:
        return {split: [path_from(file, place) for place in places[split]] for split in places}

    if files := data_files(source):
        return {data.name: with_paths(data, paths_from(data.name)).encode() for data in files}
    named = {int(index): name for index, name in dataset.class_names_by_id[""].items()}
    names = {index: named.get(index) or str(index) for index in range(max(named, default=-1) + 1)}
    paths = {key: one if len(one) != 1 else one[0] for key, one in paths_from(DATA_YAML).items()}
    text = yaml.safe_dump(paths | {"names": names}, sort_keys=False, allow_unicode=True)
    return {DATA_YAML: text.encode()}


def _places(layout: Layout) -> dict[Split, list[str]]:
    """Return the folders that hold each split's images, or else the lists of them."""
    names = SplitNames([move.new_path for move in layout.moves.values()], (), ())
    folders: dict[Split, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for _, path, _, split in layout.moves.values():
        if split_folder := names.folder_of(path, split):
            folders[split][split_folder].add(posixpath.dirname(path))
    places: dict[Split, list[str]] = {"train": [], "val": []}
    for split in SPLIT_ORDER:
        lists = [
            file
            for file, listing in layout.listings.items()
            if isinstance(listing, TextList) and layout.names.split_of_listing(file) == split
        ]
        if found := sorted(map(posixpath.commonpath, map(list, folders[split].values()))) or lists:
            places[split] = found
    return places


def _require_as_intended(planned: PlannedCopy, layout: Layout, settings: Settings) -> None:
    """Read the copy, and raise InputError unless each image has its new split and its labels."""
    dataset = layout.dataset
    as_found = settings.model_copy(update={"format": dataset.format, "task": dataset.task})
    announce("Checking the planned copy:")
    _, copy = read_labels_only(planned, as_found)
    samples = {sample.image: sample for sample in copy.samples}
    for before in dataset.samples:
        if not (move := layout.moves.get(before.image)):
            continue
        after = samples.get(move.new_path)
        if not after or _labels(copy, after) != _labels(dataset, before):
            problem = "would not keep its labels"
        elif after.split != move.new_split:
            problem = f"would be read as {after.split} and not as {move.new_split}"
        else:
            continue
        raise InputError(
            f"the layout of {planned.address} cannot state the new splits:"
            f" {before.image} {problem}. If it has splits, call them train, val and test"
        )


def _labels(dataset: Dataset, sample: Sample) -> list[object] | None:
    """Return a sample's labels. Those of a whole image come in no fixed order."""
    labels = dataset.labels_of(sample)
    return labels and sorted(labels, key=str)

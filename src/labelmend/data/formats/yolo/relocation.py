"""Rewrite `data.yaml` and its lists, so that a dataset's copy loads from wherever it lies."""

import posixpath
from collections import defaultdict
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from labelmend.core.dataset import Dataset, Split
from labelmend.data.formats.image_lists import read_list
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.split_names import split_named
from labelmend.data.formats.writer import path_from
from labelmend.data.formats.yolo.data_yaml import DataFile, data_files, is_within, key_of

STANDARD_KEYS = {"training": "train", "valid": "val", "validation": "val", "testing": "test"}
"""Ultralytics knows these splits by other keys."""
DROPPED_KEYS = {"path", "download", *STANDARD_KEYS}
REQUIRED_KEYS: tuple[Split, ...] = ("train", "val")
"""Ultralytics insists on both. Without validation images, `val` is written with no value."""


def relocated_files(source: Source, dataset: Dataset) -> dict[str, bytes]:
    """Return the files that must differ in the copy, so that none of them names the original.

    Each split keeps its images. One that lies outside the dataset goes on pointing there.
    """
    files: dict[str, str] = {}
    for data in data_files(source):
        if dataset.format == "yolo" or data.entries:
            _relocate(data, dataset, files)
    if dataset.format == "yolo":
        for file in _absolute_lists(source):
            files = _relocated_list(source, file, _training_images(dataset, file)) | files
    return {name: text.encode() for name, text in files.items()}


def _absolute_lists(source: Source) -> list[str]:
    """Return the lists, such as Darknet's `train.txt`, that name images by absolute paths."""
    lists = (file for file in source.with_suffix(".txt") if split_named(stem(file)))
    return [
        file
        for file in lists
        if any(line.images and line.text.startswith("/") for line in read_list(source, file))
    ]


def _training_images(dataset: Dataset, file: str) -> set[str]:
    """Return the images that a stale path in a held-out list must not be taken to mean."""
    if split_named(stem(file)) == "train":
        return set()
    return {sample.image for sample in dataset.samples if sample.split == "train"}


def _relocate(data: DataFile, dataset: Dataset, files: dict[str, str]) -> None:
    """Add the YAML file and its lists to `files`, where they change."""
    paths = defaultdict[str, list[str]](list)
    for entry in data.entries:
        key = STANDARD_KEYS.get(entry.key, entry.key)
        if entry.place:
            paths[key].append(path_from(data.name, entry.place))
            if entry.place in data.source.sizes:
                training = set() if entry.split == "train" else data.training_images
                files |= _relocated_list(data.source, entry.place, training)
        elif entry.split != "train" or data.training_images:
            paths[key].append(
                _unmatched(data.source, data.name, data.whole_path(entry.text), entry.text)
            )
    for text in data.stated("masks_dir"):
        paths["masks_dir"].append(_unmatched(data.source, data.name, data.whole_path(text), text))
    for split in REQUIRED_KEYS:
        paths[split] = paths[split] or _paths_of(split, data, dataset, files)

    unchanged = all(key in data.values and data.stated(key) == paths[key] for key in paths)
    if not (unchanged and DROPPED_KEYS.isdisjoint(data.values)):
        files[data.name] = with_paths(data, {key: paths[key] for key in (*REQUIRED_KEYS, *paths)})


def with_paths(data: DataFile, paths: dict[str, list[str]]) -> str:
    """Return the file's text with these paths first, and its other values as they were written."""
    values = {key: v if len(v) > 1 else next(iter(v), None) for key, v in paths.items()}
    root: Any = yaml.compose(yaml.safe_dump(values, sort_keys=False), yaml.SafeLoader)
    replaced = {*DROPPED_KEYS, *paths}
    root.value += [(key, value) for key, value in data.root.value if key_of(key) not in replaced]
    text: str = yaml.serialize(root, allow_unicode=True)
    return text


def _paths_of(split: Split, data: DataFile, dataset: Dataset, files: dict[str, str]) -> list[str]:
    """Return the folders of a split that the file does not locate, or else a new list of it."""
    images = [s.image for s in dataset.samples if s.split == split and s.label_file]
    folders = {str(PurePosixPath(image).parent) for image in images}
    outermost = sorted(f for f in folders if folders.isdisjoint(map(str, PurePosixPath(f).parents)))
    others = {posixpath.dirname(s.image) or "." for s in dataset.samples if s.split != split}
    if not any(is_within(other, folder) for other in others for folder in outermost):
        return [path_from(data.name, folder) for folder in outermost]
    names = (f"{split}{number or ''}.txt" for number in count())
    beside = (posixpath.join(posixpath.dirname(data.name), name) for name in names)
    file = next(file for file in beside if file not in data.source.sizes)
    files[file] = "".join(f"./{path_from(file, image)}\n" for image in images)
    return [path_from(data.name, file)]


def _relocated_list(source: Source, file: str, training: set[str]) -> dict[str, str]:
    """Return the list with paths that are relative to it, or nothing if they already are."""
    paths = []
    for line in read_list(source, file, training):
        matched = [path_from(file, image) for image in line.images]
        paths += matched or [_unmatched(source, file, line.text, line.text)]
    # Ultralytics looks beside the list only for the paths that begin with a dot.
    local = (path if path.startswith(("/", "./")) or ":" in path else f"./{path}" for path in paths)
    text = "".join(f"{path}\n" for path in local)
    return {} if text == source.text(file) else {file: text}


def _unmatched(source: Source, file: str, path: str, as_written: str) -> str:
    """Return how the copy of `file` spells a path that leads to no image of the dataset."""
    root = Path(source.store.address)
    if not root.is_absolute():  # The dataset is in a bucket, where no path on disk can name it.
        return as_written
    target = Path(posixpath.normpath(root / posixpath.dirname(file) / path))
    if target.is_relative_to(root):
        return path_from(file, target.relative_to(root).as_posix())
    return target.as_posix() if target.exists() else as_written

"""Read where an Ultralytics `data.yaml` says that its splits lie."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

import yaml

from labelmend.core.dataset import Split
from labelmend.core.errors import InputError
from labelmend.data.formats.image_lists import listed_images
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, name_key, stem, suffix
from labelmend.data.formats.split_names import split_mentioned, split_named

NO_SPLIT_KEYS = ("path", "download", "names", "nc", "masks_dir")
OTHER_SPELLING = {"val": "valid", "valid": "val"}


@dataclass(frozen=True)
class Entry:
    """One path under one key of the file."""

    key: str
    text: str
    place: str | None
    """The folder or the list within the dataset. None if it lies outside or does not exist."""

    @property
    def split(self) -> Split | None:
        return split_mentioned(self.key)


@dataclass
class DataFile:
    """A YAML file that describes a dataset. Its keys are compared in lower case."""

    source: Source
    name: str
    root: yaml.MappingNode
    """Nodes keep each value as it was written, whatever YAML would take it for."""

    @cached_property
    def values(self) -> dict[str, yaml.Node]:
        return {key_of(key): value for key, value in self.root.value}

    def stated(self, key: str) -> list[str]:
        """Return the text under a key, or each text of a list there."""
        value = self.values.get(key)
        items = value.value if isinstance(value, yaml.SequenceNode) else [value]
        scalars = (item for item in items if isinstance(item, yaml.ScalarNode))
        return [s.value.strip() for s in scalars if s.value.strip() and not s.tag.endswith(":null")]

    def whole_path(self, text: str) -> str:
        """Return a path joined to the file's `path`, with forward slashes."""
        parts = (part.replace("\\", "/") for part in (*self.stated("path"), text))
        return posixpath.join(*parts)

    @cached_property
    def entries(self) -> list[Entry]:
        """The paths under keys that name splits, and under other keys if they lead to images."""
        keys = [key for key in self.values if key not in NO_SPLIT_KEYS]
        entries = [
            Entry(key, text, next(self._places(text), None))
            for key in keys
            if split_named(key) == "train"
            for text in self.stated(key)
        ]
        training = list(entries)
        for key in (key for key in keys if split_named(key) != "train"):
            for text in self.stated(key):
                places = (p for p in self._places(text) if self._is_credible(text, p, training))
                if (place := next(places, None)) or split_named(key):
                    entries.append(Entry(key, text, place))
        return entries

    @cached_property
    def training_images(self) -> set[str]:
        places = (entry.place for entry in self.entries if split_named(entry.key) == "train")
        return {image for place in places if place for image in self.images_in(place)}

    def images_in(self, place: str, held_out: bool = False) -> list[str]:
        """Return the images in a folder or a list. See `read_list` on held-out lists."""
        if place in self.source.sizes:
            return listed_images(self.source, place, self.training_images if held_out else ())
        return [image for image in self.source.images if is_within(image, place)]

    def _places(self, text: str) -> Iterator[str]:
        """Yield the folders and lists that a path may mean, from its longest ending on."""
        parts = PurePosixPath(self.whole_path(text)).parts or (".",)
        for start in range(len(parts)):
            for spelling in (parts, [OTHER_SPELLING.get(part, part) for part in parts]):
                place = posixpath.normpath(
                    PurePosixPath(self.name).parent.joinpath(*spelling[start:])
                )
                is_list = place in self.source.sizes and suffix(place) in (".txt", ".csv", ".list")
                if is_list or place in self._image_folders:
                    yield place
                elif name_key(place) in self._folders_by_key:  # Windows ignores letter case.
                    yield self._folders_by_key[name_key(place)]

    def _is_credible(self, text: str, place: str, training: list[Entry]) -> bool:
        """Return whether a held-out path can mean this place.

        The ending of a path that lies elsewhere may match the training images by chance, as in
        `/data/holdout/images`. So a place that holds them counts only if the two paths as written
        are related in the same way.
        """
        path = posixpath.normpath(self.whole_path(text))
        return all(
            is_within(posixpath.normpath(self.whole_path(entry.text)), path)
            for entry in training
            if entry.place and is_within(entry.place, place)
        )

    @cached_property
    def _folders_by_key(self) -> dict[str, str]:
        return {name_key(folder): folder for folder in sorted(self._image_folders)}

    @cached_property
    def _image_folders(self) -> set[str]:
        folders = {PurePosixPath(folder) for folder in map(posixpath.dirname, self.source.images)}
        return {str(parent) for folder in folders for parent in (folder, *folder.parents)}


def key_of(node: yaml.Node) -> str:
    return str(node.value).strip().lower()


def is_within(path: str, folder: str) -> bool:
    """Return whether a normalised path is the folder, or lies below it."""
    if folder == ".":
        return not path.startswith(("/", "../"))
    return path == folder or path.startswith(f"{folder.rstrip('/')}/")


def data_files(source: Source) -> list[DataFile]:
    """Return the YAML files that describe a dataset: those with classes, or with its images."""
    files = []
    for name in source.with_suffix(".yaml", ".yml"):
        try:
            root = yaml.compose(source.text(name), yaml.SafeLoader)
        except (MalformedError, yaml.YAMLError, RecursionError) as error:
            if stem(name).lower().startswith("data"):
                raise InputError(f"cannot tell the splits from {name}: {error}") from error
            continue
        if isinstance(root, yaml.MappingNode):
            data = DataFile(source, name, root)
            has_classes = isinstance(data.values.get("names"), yaml.CollectionNode)
            if has_classes or data.training_images or {"nc", "train"} <= data.values.keys():
                files.append(data)
    return files

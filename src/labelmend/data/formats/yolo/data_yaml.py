"""Where an Ultralytics `data.yaml` says its splits lie, and the same file for a dataset's copy."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

import yaml

from labelmend.core.dataset import Split
from labelmend.core.errors import InputError
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, suffix
from labelmend.data.formats.yolo.config import read_config
from labelmend.data.images import EXTENSIONS

SPLIT_NAMES: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLIT_FOLDER = re.compile(rf"({'|'.join(SPLIT_NAMES)})[-_ ]?(\d*|set|images|data)")
OTHER_SPELLING = {"val": "valid", "valid": "val"}


def listed_images(source: Source, file: str) -> list[str]:
    """The images in a list of paths, or of names without an extension."""
    try:
        lines = [line.strip() for line in source.text(file).splitlines()]
    except MalformedError as error:
        raise InputError(
            f"cannot tell the splits, as the list {file} is unreadable: {error}"
        ) from error
    return [
        image
        for line in filter(None, lines)
        for bare in [suffix(line) not in EXTENSIONS]
        for image in source.find_images(line + ".txt" * bare, file, any_extension=bare)
    ]


@dataclass
class DataFile:
    source: Source
    name: str

    @cached_property
    def pairs(self) -> list[tuple[str, yaml.Node, yaml.Node]]:
        """Nodes keep each value as it was written, whatever YAML would take it for."""
        root: Any = yaml.compose(self.source.text(self.name), yaml.SafeLoader)
        return [(str(key.value).strip().lower(), key, value) for key, value in root.value]

    def stated(self, *keys: str) -> list[str]:
        values = [value for key, _, value in self.pairs if key in keys]
        items = [i for v in values for i in (v.value if isinstance(v.value, list) else [v])]
        return [i.value.strip() for i in items if isinstance(i, yaml.ScalarNode) and i.value]

    def places(self) -> Iterator[tuple[Split, str]]:
        """The folders and lists that exist. Stale paths are known by their longest ending."""
        files = self.source.sizes
        known = {str(folder) for i in self.source.images for folder in PurePosixPath(i).parents}
        for key, split in SPLIT_NAMES.items():
            for entry in self.stated(key):
                whole = posixpath.join(*self.stated("path"), entry).replace("\\", "/")
                parts = PurePosixPath(whole).parts or (".",)
                tried = (
                    posixpath.normpath(PurePosixPath(self.name).parent.joinpath(*spelt[start:]))
                    for start in range(len(parts))
                    for spelt in (parts, [OTHER_SPELLING.get(part, part) for part in parts])
                )
                if place := next((p for p in tried if p in known or p in files), None):
                    yield split, place

    def relocated(self, training_images: list[str]) -> dict[str, bytes]:
        """The files to replace, so that Ultralytics reads a copy and never the original.

        It also insists on `val`, which names the training split where there is no other.
        """
        places: dict[Split, list[str]] = {"train": [], "val": [], "test": []}
        for split, place in self.places():
            places[split].append(place)
        folders = {str(PurePosixPath(image).parent) for image in training_images}
        places["train"] = places["train"] or sorted(folders)
        places["val"] = places["val"] or places["train"]
        files = {
            place: "".join(f"./{_from(place, i)}\n" for i in listed_images(self.source, place))
            for own in places.values()
            for place in own
            if place in self.source.sizes
        }
        entries = {s: [_from(self.name, p) for p in own] for s, own in places.items() if own}
        if self.stated("path", "download") or any(self.stated(s) != e for s, e in entries.items()):
            written = yaml.safe_dump({s: e if e[1:] else e[0] for s, e in entries.items()})
            root: Any = yaml.compose(written, yaml.SafeLoader)
            dropped = {"path", "download", *SPLIT_NAMES}
            root.value += [(key, value) for name, key, value in self.pairs if name not in dropped]
            files[self.name] = yaml.serialize(root, allow_unicode=True)
        return {name: text.encode() for name, text in files.items()}


def data_files(source: Source) -> list[DataFile]:
    names = source.with_suffix(".yaml", ".yml")
    return [DataFile(source, name) for name in names if read_config(source, name)]


def _from(file: str, place: str) -> str:
    return posixpath.relpath(f"/{place}", f"/{posixpath.dirname(file)}")

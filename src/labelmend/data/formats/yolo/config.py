"""Read the files that name a YOLO dataset's classes."""

from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

import yaml

from labelmend.core.dataset import UNLABELLED
from labelmend.core.errors import InputError
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, stem, suffix

NAME_FILES = ("classes.txt", "_classes.txt", "class_names.txt", "_darknet.labels")
IGNORED_INDEX = ("ignore_label", "", "null", "~")


@dataclass(frozen=True)
class Config:
    """What a YAML file, or a list of class names, says about the label files below it."""

    names: tuple[tuple[int, str], ...] = ()
    """Each class's index and name."""
    keypoints: bool = False
    """Whether the values that follow a box are keypoints."""
    has_visibility: bool = True
    """Whether each keypoint has a third value after its x and y."""
    mapping: tuple[tuple[int, int], ...] = ()
    """Values in masks, each with the index of its class. That is 255 for a value to ignore."""


def parse_yaml(text: str) -> Config | None:
    """Return the config in a YAML document, or None if it names no classes."""
    # This loader keeps all scalars as text, so that `no` is a class name.
    document = yaml.load(text, yaml.BaseLoader)
    if not isinstance(document, dict):
        return None
    document = {key.strip().lower(): value for key, value in document.items()}
    if not isinstance(names := document.get("names"), list | dict):
        return None
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
    if not all(str(index).isdecimal() and isinstance(name, str) for index, name in pairs):
        raise MalformedError("names must be a list of names, or a map from index to name")
    indexed = sorted((int(index), name.strip()) for index, name in pairs)
    shape = document.get("kpt_shape")
    has_visibility = not isinstance(shape, list) or shape[1:] != ["2"]
    mapping = _parse_mapping(document.get("label_mapping") or {})
    return Config(tuple(indexed), shape is not None, has_visibility, mapping)


def _parse_mapping(mapping: Any) -> tuple[tuple[int, int], ...]:
    """Return the pairs of Ultralytics' `label_mapping`."""
    try:
        return tuple(
            (int(value), UNLABELLED if index in IGNORED_INDEX else int(index))
            for value, index in mapping.items()
        )
    except (AttributeError, TypeError, ValueError) as error:
        raise MalformedError("label_mapping must map values to class indices") from error


def read_config(source: Source, name: str) -> Config | None:
    """Return one file's config, or None for a YAML file that is about something else."""
    try:
        text = source.text(name)
        if suffix(name) in (".yaml", ".yml"):
            return parse_yaml(text)
    except (MalformedError, yaml.YAMLError, RecursionError) as error:
        if suffix(name) in (".yaml", ".yml") and not stem(name).lower().startswith("data"):
            return None
        raise InputError(f"cannot read class names from {name}: {error}") from error
    return Config(tuple(enumerate(line.strip() for line in text.strip().splitlines())))


def is_name_file(name: str) -> bool:
    """Return whether a file is a list of class names, such as `classes.txt`."""
    return PurePosixPath(name).name.lower() in NAME_FILES or suffix(name) == ".names"


def read_configs(source: Source) -> dict[PurePosixPath, Config]:
    """Return the config of each folder that has one. A YAML file outranks a list beside it.

    Raises:
        InputError: Class names cannot be read, or two files of one kind in a folder disagree.
    """
    configs: dict[PurePosixPath, Config] = {}
    for files in (filter(is_name_file, source.sizes), source.with_suffix(".yaml", ".yml")):
        first_file: dict[PurePosixPath, str] = {}
        for name in files:
            folder = PurePosixPath(name).parent
            if not (config := read_config(source, name)):
                continue
            if (
                first_file.setdefault(folder, name) != name
                and configs[folder].names != config.names
            ):
                raise InputError(
                    f"{first_file[folder]} and {name} name different classes; keep one"
                )
            configs[folder] = config
    return configs


def class_list(source: Source) -> dict[int, str]:
    """Return the names by index in the dataset's one list of classes, or none if it has no list.

    Raises:
        InputError: The list cannot be read, or several lists disagree.
    """
    lists = {config.names for config in read_configs(source).values()} - {()}
    if len(lists) > 1:
        raise InputError("several files name different classes; keep one")
    return {index: name for names in lists for index, name in names if name}


def config_for(file: str, configs: dict[PurePosixPath, Config]) -> Config:
    """Return the config nearest above a label file, or else the only one in the dataset."""
    above = [configs[folder] for folder in PurePosixPath(file).parents if folder in configs]
    if not above and len(set(configs.values())) > 1:
        raise InputError(f"several files name different classes, and none lies above {file}")
    return next(iter(above or configs.values()), Config())

"""Read a folder for each class, with or without splits above them, and one of unlabelled images."""

import posixpath
from dataclasses import dataclass

from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Column, Labels
from labelmend.data.formats.source import Source
from labelmend.data.formats.split_names import names_no_split, split_named, splits_among

COLUMN = "label"
UNLABELLED = ("unlabelled", "unlabeled")
NOT_CLASSES = {"images", "jpegimages", "labels", "annotations", "masks"}
"""Folders of these names belong to another layout."""


@dataclass(frozen=True)
class ImagePath:
    """An image's path, cut before and after the folder of its class."""

    parent: str
    """The folder that holds the class folders, such as `train`."""
    class_name: str
    """It is empty for an unlabelled image."""
    rest: str


def read(source: Source, settings: Settings) -> Labels:
    """Label each image by its folder. Return no labels if the folders do not look like classes."""
    paths = parse_paths(source.images)
    names = {path.class_name.lower() for path in paths.values()} - {""}
    if len(names) < 2:
        return Labels(task="classes", passed_over=_only_class(paths))
    if settings.format == "auto" and (cause := _why_no_classes(names)):
        folders = ", ".join(f"{name}/" for name in sorted(names)[:3])
        remedy = "if they are classes, give --format folders"
        return Labels(task="classes", passed_over={folders: f"{cause}, and {remedy}"})
    labels = Labels(task="classes", columns=[Column(COLUMN)])
    for image, path in paths.items():
        if path.class_name:
            folder = posixpath.join(path.parent, path.class_name)
            labels.annotations[image] = Annotation(folder, cells={COLUMN: [path.class_name]})
    return labels


def _only_class(paths: dict[str, ImagePath]) -> dict[str, str]:
    """Say that a folder that may be meant as a class needs another, if there is such a folder."""
    image, path = max(
        paths.items(), key=lambda pair: (bool(pair[1].class_name), pair[0].count("/"))
    )
    folder = path.class_name or posixpath.basename(posixpath.dirname(image))
    if folder.lower() in NOT_CLASSES or split_named(folder) or names_no_split(folder) or not folder:
        return {}
    return {f"{folder}/": "it is the only folder of images, and class folders need two or more"}


def _why_no_classes(names: set[str]) -> str:
    """Return why folders of these names seem to be something else, or "" if they do not."""
    if len(splits_among(names)) == len(names):
        return "these folders are named like splits"
    return "" if names.isdisjoint(NOT_CLASSES) else "such folders belong to another layout"


def parse_paths(images: list[str]) -> dict[str, ImagePath]:
    """Tell which folder in each image's path, if any, names its class."""
    pool = {image: path for image in images if (path := _path_in_pool(image))}
    others = [image for image in images if image not in pool]
    # Images that lie loose beside the only folder do not make that folder a class.
    root = posixpath.commonpath([posixpath.dirname(i) for i in others if "/" in i] or [""])
    prefix = posixpath.join(root, "")
    below_root = {i: i.removeprefix(prefix).split("/") for i in others if i.startswith(prefix)}
    # A folder of images called `train` is a class, and one that holds folders is a split.
    splits = splits_among({parts[0] for parts in below_root.values() if len(parts) > 1})
    has_splits = any(len(parts) > 2 and parts[0] in splits for parts in below_root.values())

    paths = {image: ImagePath("", "", image) for image in others}
    for image, parts in below_root.items():
        parent = root
        if has_splits and len(parts) > 1:
            split = parts.pop(0)
            parent = posixpath.join(root, split)
            # An unpacked archive often has its folder twice, but `train/train` is a class.
            if len(parts) > 2 and parts[0] == split and not split_named(split):
                parent = posixpath.join(parent, parts.pop(0))
        class_name = parts.pop(0) if len(parts) > 1 else ""
        paths[image] = ImagePath(parent, class_name, "/".join(parts))
    return paths | pool


def _path_in_pool(image: str) -> ImagePath | None:
    """Cut a path at its folder of unlabelled images, or return None if it has none."""
    parts = image.split("/")
    for depth, folder in enumerate(parts[:-1]):
        if folder.lower().strip("_") in UNLABELLED:
            return ImagePath("/".join(parts[:depth]), "", "/".join(parts[depth + 1 :]))
    return None

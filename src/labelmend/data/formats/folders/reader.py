"""A folder for each class, with or without splits above them, and one for unlabelled images."""

import posixpath
from dataclasses import dataclass

from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Column, Labels
from labelmend.data.formats.source import Source
from labelmend.data.formats.split_names import split_named, splits_among

COLUMN = "label"
UNLABELLED = ("unlabelled", "unlabeled")
NO_CLASSES = {"images", "jpegimages", "labels", "annotations", "masks"}
"""Folders of these names belong to another layout."""


@dataclass(frozen=True)
class Place:
    """An image's path is its part, its class's folder if it has one, and the rest."""

    part: str
    name: str
    rest: str


def places(images: list[str]) -> dict[str, Place]:
    def before_unlabelled(image: str) -> int | None:
        folders = image.split("/")[:-1]
        return next((i for i, f in enumerate(folders) if f.lower().strip("_") in UNLABELLED), None)

    pool = {image: depth for image in images if (depth := before_unlabelled(image)) is not None}
    sorted_out = [image for image in images if image not in pool]
    # Images that lie loose beside the only folder do not make that folder a class.
    root = posixpath.commonpath([posixpath.dirname(i) for i in sorted_out if "/" in i] or [""])
    below = {
        i: i[len(root) :].strip("/").split("/")
        for i in sorted_out
        if i.startswith(root + "/" * bool(root))
    }
    # A folder of images called `train` is a class; one that holds folders is a split.
    splits = splits_among({parts[0] for parts in below.values() if len(parts) > 1})
    in_splits = any(len(parts) > 2 and parts[0] in splits for parts in below.values())
    found = {image: Place("", "", image) for image in sorted_out}
    for image, parts in below.items():
        part = root
        if in_splits and len(parts) > 1:
            part = posixpath.join(root, split := parts.pop(0))
            # An unpacked archive often has its folder twice, but `train/train` is a class.
            if len(parts) > 2 and parts[0] == split and not split_named(split):
                part = posixpath.join(part, parts.pop(0))
        found[image] = Place(part, parts.pop(0) if len(parts) > 1 else "", "/".join(parts))
    for image, depth in pool.items():
        parts = image.split("/")
        found[image] = Place("/".join(parts[:depth]), "", "/".join(parts[depth + 1 :]))
    return found


def read(source: Source, settings: Settings) -> Labels:
    found = places(source.images)
    names = {place.name.lower() for place in found.values()} - {""}
    classes = {name for name in names if not split_named(name)}
    if len(names) < 2 or (settings.format == "auto" and (not classes or names & NO_CLASSES)):
        return Labels(task="classes")
    labels = Labels(task="classes", columns=[Column(COLUMN)])
    for image, place in found.items():
        if place.name:
            folder = posixpath.join(place.part, place.name)
            labels.annotations[image] = Annotation(folder, cells={COLUMN: [place.name]})
    return labels

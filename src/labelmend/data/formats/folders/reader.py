"""A folder for each class, with or without splits above them, and one for unlabelled images."""

import posixpath
from dataclasses import dataclass

from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Column, Labels
from labelmend.data.formats.source import Source
from labelmend.data.formats.yolo.data_yaml import SPLIT_FOLDER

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
    in_splits = any(len(p) > 2 and SPLIT_FOLDER.fullmatch(p[0].lower()) for p in below.values())
    found = {image: Place("", "", image) for image in sorted_out}
    for image, parts in below.items():
        part = posixpath.join(root, parts.pop(0)) if in_splits and len(parts) > 1 else root
        found[image] = Place(part, parts.pop(0) if len(parts) > 1 else "", "/".join(parts))
    for image, depth in pool.items():
        parts = image.split("/")
        found[image] = Place("/".join(parts[:depth]), "", "/".join(parts[depth + 1 :]))
    return found


def read(source: Source, settings: Settings) -> Labels:
    found = places(source.images)
    names = {place.name.lower() for place in found.values()} - {""}
    classes = {name for name in names if not SPLIT_FOLDER.fullmatch(name)}
    if len(names) < 2 or (settings.format == "auto" and (not classes or names & NO_CLASSES)):
        return Labels()
    labels = Labels(columns=[Column(COLUMN)])
    for image, place in found.items():
        labels.split_words[image] = place.part.split("/")
        if place.name:
            folder = posixpath.join(place.part, place.name)
            labels.annotations[image] = Annotation(folder, cells={COLUMN: [place.name]})
    return labels

"""Which of the user's splits each image belongs to."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from labelmend.core.dataset import Split
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.yolo.data_yaml import (
    SPLIT_FOLDER,
    SPLIT_NAMES,
    data_files,
    listed_images,
)

PRECEDENCE: tuple[Split, ...] = ("train", "val", "test")


def find_splits(source: Source, labels: Labels, format: str) -> dict[str, Split]:
    """What a YAML file says outranks lists, and lists outrank names.

    An image that is stated to be in the training split and in another is a training image.
    """
    found = {image: _named(image, labels, format) for image in source.images}
    for stated in (_lists(source, labels, format), _entries(source) if format == "yolo" else ()):
        for split, images in sorted(stated, key=lambda pair: -PRECEDENCE.index(pair[0])):
            found |= dict.fromkeys(images, split)
    return found


def _named(image: str, labels: Labels, format: str) -> Split:
    names = labels.split_words.get(image, image.split("/")[:-1])
    if format == "coco" and (annotation := labels.annotations.get(image)):
        names = re.split(r"[-_.]", stem(annotation.file)) + annotation.file.split("/")[:-1] + names
    matches = (SPLIT_FOLDER.fullmatch(name.lower()) for name in names)
    return next((SPLIT_NAMES[match[1]] for match in matches if match), "train")


def _lists(source: Source, labels: Labels, format: str) -> Iterator[tuple[Split, list[str]]]:
    """Darknet's `valid.txt` and the like, and VOC's in `ImageSets`."""
    own = "Segmentation" if format == "masks" else "Main"
    label_files = {annotation.file for annotation in labels.annotations.values()}
    for file in source.with_suffix(".txt"):
        split, folder = SPLIT_NAMES.get(stem(file).lower()), PurePosixPath(file).parent
        of_another_task = folder.parent.name == "ImageSets" and folder.name != own
        if split and file not in label_files and not of_another_task:
            yield split, listed_images(source, file)


def _entries(source: Source) -> Iterator[tuple[Split, list[str]]]:
    for data in data_files(source):
        for split, place in data.places():
            if place in source.sizes:
                yield split, listed_images(source, place)
            else:
                prefix = posixpath.join(place, "").removeprefix("./")
                yield split, [image for image in source.images if image.startswith(prefix)]

"""Which of the user's splits each image belongs to.

Three kinds of evidence are read. What a YAML file says outranks lists of images, and those outrank
names: a split column, a tool's subset, the name of a label file, and folders.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from labelmend.core.dataset import Split
from labelmend.core.errors import InputError
from labelmend.data.formats.folders.reader import places
from labelmend.data.formats.image_lists import listed_images
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.source import Source, stem, suffix
from labelmend.data.formats.split_names import (
    names_no_split,
    split_mentioned,
    split_named,
    splits_among,
)
from labelmend.data.formats.table.metadata import Metadata
from labelmend.data.formats.table.reader import NO_LABELS
from labelmend.data.formats.yolo.config import is_name_file
from labelmend.data.formats.yolo.data_yaml import data_files

FULLY_LABELLED = 0.9
"""With a smaller share labelled by people, a folder of unknown name is a pool and no split."""
SHARED_LABEL_FILES = ("coco", "cvat", "label-studio", "kili")
NAMES_SHOWN = 5


@dataclass
class Part:
    """Images that go by one name."""

    name: str
    split: Split | None
    """None if the name is not that of any known split."""
    images: set[str]
    declared: bool = False
    """The dataset itself calls this a split, as a split column does and a folder does not."""


def find_splits(
    source: Source, labels: Labels, format: str, metadata: Metadata, model_labelled: set[str]
) -> tuple[dict[str, Split], list[str]]:
    """Return the split of each image, and notes on whatever had to be assumed.

    A split of unknown name is held out as `test`. An image in no split is a training image.
    """
    images = [image for image in source.images if image not in labels.not_images]
    labelled = {
        image
        for image, annotation in labels.annotations.items()
        if image not in model_labelled and (annotation.cells or not labels.columns)
    }
    splits: dict[str, Split] = {}
    unknown: dict[str, str] = {}
    evidence = [
        *_by_folders(images, labels, format),
        _by_file_names(labels, format, metadata),
        _by_stated_names(labels, metadata),
        _by_lists(source, labels, format, metadata),
        _by_yaml(source),
    ]
    for parts in evidence:
        training = {image for part in parts if part.split == "train" for image in part.images}
        for part in (part for part in parts if not part.split):
            is_labelled = len(part.images & labelled) >= FULLY_LABELLED * len(part.images)
            if part.declared or (is_labelled and training and training.isdisjoint(part.images)):
                unknown |= dict.fromkeys(part.images, part.name)
            if part.declared:  # It outranks a folder or a file called `train`.
                for image in (image for image in part.images if splits.get(image) == "train"):
                    del splits[image]
        splits |= _resolved(parts, training)

    unknown = {image: name for image, name in unknown.items() if image not in splits}
    splits |= dict.fromkeys(unknown, "test")
    notes = []
    if sizes := Counter(unknown.values()):
        named = ", ".join(f"{name} ({size})" for name, size in sizes.most_common(NAMES_SHOWN))
        notes.append(
            f"Images in splits of unknown name are taken for test images: {named}. To train on"
            " such a split, give it a name with the word train in it."
        )
    if "train" in splits.values() and (unplaced := sorted(labelled - splits.keys())):
        notes.append(
            f"Labelled images in no split, which are taken for training images: {len(unplaced)},"
            f" such as {unplaced[0]}."
        )
    return {image: splits.get(image, "train") for image in source.images}, notes


def _resolved(parts: list[Part], training: set[str]) -> dict[str, Split]:
    """Return the splits that the parts of one kind of evidence agree on.

    An image that is in a training split and in another is held out. The exception is a split that
    covers every training image, as when `train` and `val` name one folder: that holds nothing out.
    """
    splits: dict[str, Split] = dict.fromkeys(training, "train")
    for split in ("test", "val"):
        images = {image for part in parts if part.split == split for image in part.images}
        splits |= dict.fromkeys(images - training if images >= training else images, split)
    return splits


def _by_stated_names(labels: Labels, metadata: Metadata) -> list[Part]:
    """Return the parts that split columns and the subsets of labelling tools state."""
    subsets = {image: words[:1] for image, words in labels.split_words.items()}
    by_name = defaultdict(set)
    for image, names in (*subsets.items(), *metadata.split_names.items()):
        for name in (name for name in names if name and not names_no_split(name)):
            by_name[name].add(image)
    parts = [Part(name, split_mentioned(name), images, True) for name, images in by_name.items()]
    # One name for everything divides nothing.
    if len(parts) == 1 and not parts[0].split and parts[0].images >= labels.annotations.keys():
        parts[0].split = "train"
    return parts


def _by_file_names(labels: Labels, format: str, metadata: Metadata) -> list[Part]:
    """Return a part for each table or label file that covers many images."""
    listings = [metadata.tables]
    if format in SHARED_LABEL_FILES:
        listings.append({image: [label.file] for image, label in labels.annotations.items()})
    by_file = defaultdict(set)
    for image, files in (pair for listing in listings for pair in listing.items()):
        for file in files:
            if stem(image) not in (stem(file), stem(stem(file))):
                by_file[file].add(image)
    parts = [Part(file, split_mentioned(stem(file)), images) for file, images in by_file.items()]
    # A table without labels must have just a split's name, since `eval_scores.csv` is no split.
    label_files = {annotation.file for annotation in labels.annotations.values()}
    if format in SHARED_LABEL_FILES:
        label_files |= {file for file in by_file if suffix(file) not in (".csv", ".tsv")}
    has_training = any(part.split == "train" for part in parts)
    return [
        part
        for part in parts
        if split_named(stem(part.name))
        or (part.split and has_training)
        or (part.name in label_files and not names_no_split(stem(part.name)))
    ]


def _by_folders(images: list[str], labels: Labels, format: str) -> Iterator[list[Part]]:
    """Yield the parts that the images' folders make, and then those of their label files."""
    if format == "folders":
        yield _folder_parts({i: place.part for i, place in places(images).items()}, labels)
        return
    yield _folder_parts(
        {image: posixpath.dirname(image) for image in images}, labels, may_end_in_class=True
    )
    yield _folder_parts(
        {i: posixpath.dirname(a.file) for i, a in labels.annotations.items()}, labels
    )


def _folder_parts(
    folders: dict[str, str], labels: Labels, may_end_in_class: bool = False
) -> list[Part]:
    """Put each image in the outermost of its folders that is a split, or lies beside one."""
    children, by_folder = defaultdict(set), defaultdict(set)
    classes = {box.name for label in labels.annotations.values() for box in label.boxes}
    for image, folder in folders.items():
        path = tuple(filter(None, folder.split("/")))
        label = labels.annotations.get(image)
        image_classes = {name for cell in label.cells.values() for name in cell} if label else set()
        classes |= image_classes
        # The images of a class called `valid` or `train` may lie in a folder of that name.
        if may_end_in_class and path and path[-1] in image_classes:
            path = path[:-1]
        by_folder[path].add(image)
    for path in by_folder:
        for depth, name in enumerate(path):
            children[path[:depth]].add(name)
    named = {parent: splits_among(names) for parent, names in children.items()}

    wrappers = len(posixpath.commonprefix(list(by_folder)))
    parts: dict[str, Part] = {}
    for path, images in by_folder.items():
        # A folder around the whole dataset, such as `dev`, yields to the splits within it.
        depths = [*range(wrappers, len(path)), *range(wrappers)]
        known = [d for d in depths if path[d] in named[path[:d]]]
        beside = [
            d
            for d in depths
            if "train" in named[path[:d]].values()
            and not (names_no_split(path[d]) or path[d] in classes)
        ]
        for depth in (known or beside)[:1]:
            name, split = "/".join(path[: depth + 1]), named[path[:depth]].get(path[depth])
            parts.setdefault(name, Part(name, split, set())).images |= images
    return list(parts.values())


def _by_lists(source: Source, labels: Labels, format: str, metadata: Metadata) -> list[Part]:
    """Return the parts that Darknet's `valid.txt`, VOC's `ImageSets` and the like list."""
    lists = _possible_lists(source, labels, format, metadata)
    beside_training = {posixpath.dirname(f) for f in lists if split_mentioned(stem(f)) == "train"}
    parts: list[Part] = []
    training: set[str] = set()
    for file in sorted(lists, key=lambda file: split_mentioned(stem(file)) != "train"):
        split = split_mentioned(stem(file))
        may_be_split = posixpath.dirname(file) in beside_training and not names_no_split(stem(file))
        if not (split_named(stem(file)) or may_be_split):
            continue
        try:
            images = set(listed_images(source, file, () if split == "train" else training))
        except InputError:
            if split_named(stem(file)):
                raise
            continue  # It may be any text, such as `test_notes.txt`.
        if split == "train":
            training |= images
        parts.append(Part(file, split, images))
    return parts


def _possible_lists(source: Source, labels: Labels, format: str, metadata: Metadata) -> list[str]:
    taken = {annotation.file for annotation in labels.annotations.values()}
    taken |= {file for files in metadata.tables.values() for file in files}
    taken |= {finding.file for finding in labels.lint}
    voc_task, lists = "Segmentation" if format == "masks" else "Main", []
    for file in source.with_suffix(".txt", ".csv"):
        folder = PurePosixPath(file).parent
        # VOC has lists for other tasks, and lists such as `cat_val.txt` for each class.
        if folder.parent.name == "ImageSets" and (
            folder.name != voc_task or ("_" in stem(file) and not split_named(stem(file)))
        ):
            continue
        if not (file in taken or is_name_file(file) or stem(file).lower() in NO_LABELS):
            lists.append(file)
    return lists


def _by_yaml(source: Source) -> list[Part]:
    return [
        Part(entry.key, entry.split, set(data.images_in(entry.place, entry.split != "train")))
        for data in data_files(source)
        for entry in data.entries
        if entry.place and not names_no_split(entry.key)
    ]

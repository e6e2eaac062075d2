"""Find which of the user's splits each image belongs to.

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
from labelmend.data.formats.changes_file import earlier_changes
from labelmend.data.formats.folders.reader import parse_paths
from labelmend.data.formats.image_lists import listed_images
from labelmend.data.formats.image_rows import IGNORED_TABLES
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.split_names import (
    names_no_split,
    split_mentioned,
    split_named,
    splits_among,
)
from labelmend.data.formats.table.metadata import Metadata
from labelmend.data.formats.yolo.config import is_name_file
from labelmend.data.formats.yolo.data_yaml import data_files

FULLY_LABELLED = 0.9
"""With a smaller share of labelled images, a folder of unknown name is a pool and no split."""
FIRST_LABEL_KINDS = ("pseudo_label", "background")
"""The kinds of change by which `mend` labels an image that had no label."""
NAMES_SHOWN = 5


@dataclass
class Subset:
    """Images that go by one name, such as that of their folder or of a list."""

    name: str
    split: Split | None
    """None if the name is not that of any known split."""
    images: set[str]
    declared: bool = False
    """The dataset itself calls this a split, as a split column does and a folder does not."""


def find_splits(
    source: Source, labels: Labels, format: str, metadata: Metadata
) -> tuple[dict[str, Split], list[str]]:
    """Return the split of each image, and notes on whatever had to be assumed.

    A split of unknown name is held out as `test`. An image in no split is a training image.

    Raises:
        InputError: A `data.yaml`, or a list with the name of a split, cannot be read.
    """
    images = [image for image in source.images if image not in labels.not_images]
    labelled = {
        image
        for image, annotation in labels.annotations.items()
        if annotation.cells or not labels.columns
    } - _pseudo_labelled(source)
    splits: dict[str, Split] = {}
    unknown: dict[str, str] = {}
    evidence = [
        *_by_folders(images, labels, format),
        _by_file_names(labels, metadata),
        _by_stated_names(labels, metadata),
        _by_lists(source, labels, metadata),
        _by_yaml(source),
    ]
    for subsets in evidence:  # Later evidence outranks earlier.
        training = _images_of("train", subsets)
        for subset in (subset for subset in subsets if not subset.split):
            is_labelled = len(subset.images & labelled) >= FULLY_LABELLED * len(subset.images)
            if subset.declared or (is_labelled and training and training.isdisjoint(subset.images)):
                unknown |= dict.fromkeys(subset.images, subset.name)
            if subset.declared:  # It outranks a folder or a file called `train`.
                for image in (image for image in subset.images if splits.get(image) == "train"):
                    del splits[image]
        splits |= _combine(subsets, training)

    unknown = {image: name for image, name in unknown.items() if image not in splits}
    splits |= dict.fromkeys(unknown, "test")
    notes = _notes(splits, unknown, labelled)
    return {image: splits.get(image, "train") for image in source.images}, notes


def _pseudo_labelled(source: Source) -> set[str]:
    """Return the images that got their first labels from `mend`. Their folder is still a pool."""
    try:
        changes = earlier_changes(source)
    except InputError:  # This is reported where the file is read for its own sake.
        return set()
    return {row["image"].removeprefix("./") for row in changes if row["kind"] in FIRST_LABEL_KINDS}


def _notes(splits: dict[str, Split], unknown: dict[str, str], labelled: set[str]) -> list[str]:
    """Name the splits of unknown name, and count the labelled images that no split holds."""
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
    return notes


def _images_of(split: Split, subsets: list[Subset]) -> set[str]:
    return {image for subset in subsets if subset.split == split for image in subset.images}


def _combine(subsets: list[Subset], training: set[str]) -> dict[str, Split]:
    """Return the splits that the subsets of one kind of evidence agree on.

    An image that is in a training split and in another is held out. The exception is a split that
    covers every training image, as when `train` and `val` name one folder: that holds nothing out.
    """
    splits: dict[str, Split] = dict.fromkeys(training, "train")
    for split in ("test", "val"):
        images = _images_of(split, subsets)
        splits |= dict.fromkeys(images - training if images >= training else images, split)
    return splits


def _by_stated_names(labels: Labels, metadata: Metadata) -> list[Subset]:
    """Return the subsets that split columns and labelling tools state."""
    by_tool = {image: [subset] for image, subset in labels.subsets.items()}
    by_name = defaultdict(set)
    for image, names in (*by_tool.items(), *metadata.split_names.items()):
        for name in (name for name in names if name and not names_no_split(name)):
            by_name[name].add(image)
    subsets = [
        Subset(name, split_mentioned(name), images, declared=True)
        for name, images in by_name.items()
    ]
    is_one_unknown_name = len(subsets) == 1 and not subsets[0].split
    if is_one_unknown_name and subsets[0].images >= labels.annotations.keys():
        return []  # One name for everything divides nothing.
    return subsets


def _by_file_names(labels: Labels, metadata: Metadata) -> list[Subset]:
    """Return a subset for each table or label file that covers many images."""
    by_file = defaultdict(set)
    for image, files in (*metadata.tables.items(), *labels.label_files.items()):
        for file in files:
            if stem(image) not in (stem(file), stem(stem(file))):
                by_file[file].add(image)
    subsets = [
        Subset(file, split_mentioned(stem(file)), images) for file, images in by_file.items()
    ]
    # A table without labels must have just a split's name, since `eval_scores.csv` is no split.
    label_files = {annotation.file for annotation in labels.annotations.values()}
    label_files |= {file for files in labels.label_files.values() for file in files}
    has_training = any(subset.split == "train" for subset in subsets)
    return [
        subset
        for subset in subsets
        if split_named(stem(subset.name))
        or (subset.split and has_training)
        or (subset.name in label_files and not names_no_split(stem(subset.name)))
    ]


def _by_folders(images: list[str], labels: Labels, format: str) -> Iterator[list[Subset]]:
    """Yield the subsets that the images' folders make, and then those of their label files."""
    if format == "folders":
        yield _folder_subsets({i: path.parent for i, path in parse_paths(images).items()}, labels)
        return
    yield _folder_subsets(
        {image: posixpath.dirname(image) for image in images}, labels, may_end_in_class=True
    )
    yield _folder_subsets(
        {i: posixpath.dirname(a.file) for i, a in labels.annotations.items()}, labels
    )


def _folder_subsets(
    folders: dict[str, str], labels: Labels, may_end_in_class: bool = False
) -> list[Subset]:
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
    subsets: dict[str, Subset] = {}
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
            subsets.setdefault(name, Subset(name, split, set())).images |= images
    return list(subsets.values())


def _by_lists(source: Source, labels: Labels, metadata: Metadata) -> list[Subset]:
    """Return the subsets that Darknet's `valid.txt`, VOC's `ImageSets` and the like list."""
    lists = _possible_lists(source, labels, metadata)
    beside_training = {posixpath.dirname(f) for f in lists if split_mentioned(stem(f)) == "train"}
    subsets: list[Subset] = []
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
        subsets.append(Subset(file, split, images))
    return subsets


def _possible_lists(source: Source, labels: Labels, metadata: Metadata) -> list[str]:
    """Return the text files that are not known to be something other than lists of images."""
    taken = {annotation.file for annotation in labels.annotations.values()}
    taken |= {file for files in metadata.tables.values() for file in files}
    taken |= {finding.file for finding in labels.lint}
    voc_task = "Segmentation" if labels.task == "masks" else "Main"
    lists = []
    for file in source.with_suffix(".txt", ".csv"):
        folder = PurePosixPath(file).parent
        # VOC has lists for other tasks, and lists such as `cat_val.txt` for each class.
        if folder.parent.name == "ImageSets" and (
            folder.name != voc_task or ("_" in stem(file) and not split_named(stem(file)))
        ):
            continue
        if not (file in taken or is_name_file(file) or stem(file).lower() in IGNORED_TABLES):
            lists.append(file)
    return lists


def _by_yaml(source: Source) -> list[Subset]:
    """Return a subset for each path in a `data.yaml` that leads to images of the dataset."""
    return [
        Subset(entry.key, entry.split, set(data.images_in(entry.place, entry.split != "train")))
        for data in data_files(source)
        for entry in data.entries
        if entry.place and not names_no_split(entry.key)
    ]

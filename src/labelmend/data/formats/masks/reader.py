"""Find each image's mask file: in a folder such as `masks`, or beside it as `NAME_mask.png`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Container
from itertools import islice

import numpy as np
from PIL import Image

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Labels
from labelmend.data.formats.masks.colour_maps import read_colour_map, voc_colour_map
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.source import Source, stem
from labelmend.data.formats.yolo.config import read_configs
from labelmend.data.images import UnreadableImageError, decode

FOLDER = re.compile(
    r"(.*[-_])?(masks?|scribbles?|labels?|annotations?|segmentations?|segmentationclass|gt)"
    r"([-_].*)?",
    re.IGNORECASE,
)
ENDING = re.compile(r"(?<=.)[-_.](mask|scribbles?|seg|segmentation|label|gt)$", re.IGNORECASE)
VOC_CLASS_MASKS, VOC_INSTANCE_MASKS = "SegmentationClass", "SegmentationObject"
FILES_EXAMINED = 5
MaskSet = dict[str, list[str]]
"""For each mask file, the images that it may belong to."""


def read(source: Source, settings: Settings) -> Labels:
    """Pair the mask files with their images, and read the class names. No mask is decoded yet.

    Raises:
        InputError: There are several sets of masks or of class names, or a colour map is malformed.
    """
    sets = mask_sets(source, settings.masks)
    labels = Labels(task="masks", not_images={file for files in sets.values() for file in files})
    set_names = [n for n in sets if n != VOC_INSTANCE_MASKS and settings.masks in ("", n)]
    if len(set_names) > 1:
        raise InputError(f"there are masks in {' and '.join(set_names)}; choose with --masks")
    if not set_names:
        return labels
    for file, candidates in sets[set_names[0]].items():
        if image := labels.image_for(stem(file), candidates, file):
            first = labels.annotations.setdefault(image, Annotation(file))
            if first.file != file:
                detail = f"its mask is {first.file}, which is the one audited"
                labels.report("conflicting_labels", file, detail, image=image)
    class_lists = {config.names for config in read_configs(source).values()}
    if len(class_lists) > 1:
        raise InputError("several files name different classes; keep one")
    labels.class_names_by_id[""] = {
        str(i): name for names in class_lists for i, name in names if name
    }
    labels.colours = read_colour_map(source)
    if set_names == [VOC_CLASS_MASKS] and not (labels.colours or class_lists):
        labels.colours = voc_colour_map()
    return labels


def mask_sets(source: Source, chosen: str = "") -> dict[str, MaskSet]:
    """Return the dataset's sets of masks, by the folder or the name ending that marks each.

    Files count as a set of masks if at least half of them have an image, and they look like masks.
    The folder `chosen`, which the user named, need not look so.
    """
    root = posixpath.commonpath([posixpath.dirname(image) for image in source.images] or [""])
    set_of_file = {f: n for f in source.images if (n := _set_name(f.removeprefix(root), chosen))}
    for file in source.images:
        if VOC_INSTANCE_MASKS in file.split("/"):
            set_of_file[file] = VOC_INSTANCE_MASKS
    sets = defaultdict[str, MaskSet](dict)
    for file, name in set_of_file.items():
        sets[name][file] = _candidate_images(source, file, name, skip=set_of_file)

    def holds_masks(name: str, files: MaskSet) -> bool:
        if 2 * sum(map(bool, files.values())) < len(files):
            return False
        return name == chosen or any(_is_flat(source, f) for f in islice(files, FILES_EXAMINED))

    return {name: files for name, files in sets.items() if holds_masks(name, files)}


def _set_name(file: str, chosen: str) -> str:
    """Return the folder or the name ending that marks a file as a mask, or an empty string."""
    *folders, name = file.split("/")
    if chosen and f"/{chosen.strip('/')}/" in f"/{file}":
        return chosen
    ending = ENDING.search(stem(name))
    return next(filter(FOLDER.fullmatch, folders[::-1]), ending[0] if ending else "")


def _candidate_images(source: Source, file: str, set_name: str, skip: Container[str]) -> list[str]:
    """Return the images with the mask's stem, which is tried first without an ending like _mask."""
    folders = posixpath.dirname(file).split("/")
    subfolders = folders[folders.index(set_name) + 1 :] if set_name in folders else []
    for name in (ENDING.sub("", stem(file)), stem(file)):
        path = "/".join([*subfolders, f"{name}.png"])
        if images := source.find_images(path, file, skip, any_extension=True):
            return images
    return []


def _is_flat(source: Source, file: str) -> bool:
    """Return whether most pixels repeat their left neighbour, as in a mask and not in a photo.

    That tells masks from the photos in a class folder called `mask`.
    """
    try:
        image = decode(source.read(file))
    except UnreadableImageError, MalformedError:
        return False
    some_rows = image.resize((image.width, min(image.height, 512)), Image.Resampling.NEAREST)
    pixels = np.asarray(some_rows.convert("RGB"))
    return bool(2 * (pixels[:, 1:] != pixels[:, :-1]).any(2).sum() < pixels[..., 0].size)

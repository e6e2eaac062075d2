"""Read a dataset whose labels are mask files."""

import posixpath
import re
from collections import defaultdict
from itertools import combinations

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Annotation, Labels
from labelmend.data.formats.masks.colour_maps import read_colour_map, voc_colour_map
from labelmend.data.formats.masks.names import MASK_ENDING
from labelmend.data.formats.masks.sets import VOC_INSTANCE_MASKS, MaskSet, mask_sets
from labelmend.data.formats.source import Source, name_key, stem
from labelmend.data.formats.yolo.config import class_list, read_configs

VOC_CLASS_MASKS = "SegmentationClass"
SECOND_CHOICE = re.compile(r"instance|object|colou?r|visual|viz", re.IGNORECASE)
"""A set of such a name numbers objects or is meant for the eye, so any other set comes first."""


def read(source: Source, settings: Settings) -> Labels:
    """Pair the mask files with their images, and read the class names.

    Raises:
        InputError: There are several sets of masks or of class names, or a colour map is malformed.
    """
    sets = mask_sets(source, settings.masks)
    labels = Labels(task="masks", not_images={file for files in sets.values() for file in files})
    if not (set_names := _sets_to_read(sets, settings.masks)):
        return labels
    files_of = defaultdict(list)
    for file, candidates in (pair for name in set_names for pair in sets[name].items()):
        if image := labels.image_for(stem(file), candidates, file):
            files_of[image].append(file)
    for image, (first, *others) in files_of.items():
        labels.annotations[image] = annotation = Annotation(first)
        for file in others:
            if _is_further_part(file, first, image):
                annotation.parts.append(file)
            else:
                detail = f"its mask is {first}, which is the one audited"
                labels.report("conflicting_labels", file, detail, image=image)
    names = class_list(source)
    labels.class_names_by_id[""] = {str(index): name for index, name in names.items()}
    labels.index_of_value = {
        value: index for config in read_configs(source).values() for value, index in config.mapping
    }
    labels.colours = read_colour_map(source)
    if set_names == [VOC_CLASS_MASKS] and not (labels.colours or names):
        labels.colours = voc_colour_map()
    return labels


def _sets_to_read(sets: dict[str, MaskSet], chosen: str) -> list[str]:
    """Return the sets that hold the labels: several only if each has images of its own."""
    if chosen:
        return [chosen] if chosen in sets else []
    names = [name for name in sets if name != VOC_INSTANCE_MASKS]
    names = [name for name in names if not SECOND_CHOICE.search(name)] or names
    images = ({image for matches in sets[name].values() for image in matches} for name in names)
    if not all(first.isdisjoint(second) for first, second in combinations(images, 2)):
        raise InputError(f"there are masks in {' and '.join(names)}; choose with --masks")
    return names


def _is_further_part(file: str, first: str, image: str) -> bool:
    """Return whether a second file adds to an image's mask, as `a_mask_1` does, or repeats it."""
    if posixpath.dirname(file) != posixpath.dirname(first) or stem(file) == stem(first):
        return False
    ending = MASK_ENDING.search(stem(file))
    return bool(ending and ending[2]) or name_key(stem(image)) not in name_key(stem(file))

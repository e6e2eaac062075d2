"""Settle which class each value in a dataset's masks stands for."""

from dataclasses import dataclass, field

from labelmend.core.dataset import UNLABELLED
from labelmend.core.errors import InputError
from labelmend.data.formats.labels import Labels
from labelmend.data.ingest.scribbles import is_background
from labelmend.data.mask_files import BLACK, COLOURED

MAX_UNNAMED = 64
"""More values than this, with no names for them, are hardly classes."""


@dataclass
class Meanings:
    """What the values in masks stand for. A value that is not listed is unknown."""

    names: dict[int, str]
    ignored: set[int] = field(default_factory=set)
    """The values that mean unlabelled."""
    notes: list[str] = field(default_factory=list)


def names_by_value(labels: Labels) -> dict[int, str]:
    """Return the class of each number that the dataset's list of classes or colour map names."""
    names = {int(index): name for index, name in labels.class_names_by_id.get("", {}).items()}
    names = names or {index: name for index, name in enumerate(labels.colours.values()) if name}
    if not (mapping := labels.index_of_value):
        return names
    # The first value of a class is the one that is written, so the stated ones come first.
    return {
        value: name
        for index, name in names.items()
        for value in (*mapping, index)
        if value >= 0 and mapping.get(value, value) == index
    }


def meanings_of(values: set[int], labels: Labels, unlabelled: str) -> Meanings:
    """Return what the values stand for. `unlabelled` is the option: a value, "none" or "auto".

    Raises:
        InputError: The values cannot be matched with classes.
    """
    colours, names, mapping = labels.colours, names_by_value(labels), labels.index_of_value
    if not colours and any(value >= COLOURED for value in values):
        raise InputError(
            "the masks are in colour, so they need a labelmap.txt with a line such as"
            " road:128,64,128 for each class"
        )
    # Nothing could be learned from scribbles of one class, so 0 and 255 are two classes.
    if not (unlabelled.isdecimal() or mapping) and values == {0, UNLABELLED} and len(names) <= 2:
        pair = ["background", *(names.values() or ["object"])][-2:]
        return Meanings(dict(zip((0, UNLABELLED), pair, strict=True)))

    ignored = {UNLABELLED} - mapping.keys() if unlabelled == "auto" else set()
    if unlabelled.isdecimal():
        ignored = _spellings(int(unlabelled), values, colours)
    if not names:
        if len(values) > MAX_UNNAMED:
            raise InputError(
                f"the masks hold {len(values)} values, as if they were pictures or numbered each"
                " object; if all are classes, name them in classes.txt"
            )
        names = {value: str(value) for value in sorted(values)}
    elif (
        unlabelled == "0" and len(names) in values and min(names) == 0 and not (colours or mapping)
    ):
        names = {index + 1: name for index, name in names.items()}  # The ids start at 1.
    ignored |= {value for value, name in colours.items() if not name}
    ignored |= {value for value, index in mapping.items() if index == UNLABELLED}
    meanings = Meanings({v: name for v, name in (names | colours).items() if v not in ignored})
    meanings.ignored = ignored
    if BLACK in values and BLACK not in colours and BLACK not in ignored:
        _settle_black(meanings, labels, unlabelled)
    return meanings


def _spellings(number: int, values: set[int], colours: dict[int, str]) -> set[int]:
    """Return a number with its colour: black for 0, and otherwise that place in the colour map."""
    if number:
        return {number, *list(colours)[number : number + 1]}
    is_first_class = colours and next(iter(colours)) != BLACK and 0 not in values
    return {BLACK} if is_first_class else {0, BLACK}


def _settle_black(meanings: Meanings, labels: Labels, unlabelled: str) -> None:
    """Give a meaning to black, on which tools paint their masks, if the colour map lacks it."""
    is_scribbled = any("scribble" in one.file.lower() for one in labels.annotations.values())
    background = next(filter(is_background, meanings.names.values()), "")
    if unlabelled == "auto" and (background or is_scribbled):
        meanings.ignored.add(BLACK)
        meaning = "unlabelled. With --unlabelled none it is background"
    else:
        meanings.names = {BLACK: background or "background"} | meanings.names
        meaning = "background. With --unlabelled 0 it is unlabelled"
    meanings.notes.append(f"The colour map lacks black, which is taken for {meaning}.")

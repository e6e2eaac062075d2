"""Say what a dataset was taken to be, and refuse a reading that is implausible."""

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterator

from labelmend.core.dataset import Dataset
from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.core.wording import counted
from labelmend.data.duplicates import SPLIT_ORDER
from labelmend.data.formats.labels import Labels
from labelmend.data.formats.passed_over import find_suspects
from labelmend.data.formats.registry import NO_FORMAT
from labelmend.data.formats.source import Source, suffix
from labelmend.data.formats.split_names import splits_among

NAMES_SHOWN = 6
MAX_NAME_LENGTH = 40
FEW_CLASSES = 20
"""Up to this many fractions may be grades, and up to this many lone images may be examples."""
COORDINATES = re.compile(r"[\[({].*\d.*|(-?\d[\d.]*[\s,;]+){3,}-?\d[\d.]*")
FRACTION = re.compile(r"-?\d*\.\d*[1-9]\d*")


def overview(dataset: Dataset, labels: Labels, source: Source, tables: set[str]) -> list[str]:
    """Return three lines: the task and its source, the classes and splits, and what is left out.

    `tables` are the files from which splits and other facts about the images were read.
    """
    labelled = [sample for sample in dataset.samples if sample.label_file]
    first = f"Read {counted(len(dataset.samples), 'image')}"
    if dataset.format == NO_FORMAT:
        first += f" with no labels yet, for the task {dataset.task}."
    else:
        files = _places({sample.label_file for sample in labelled}, dataset.format == "folders")
        first += f" with {dataset.task} in the format {dataset.format}"
        first += (
            f": {len(labelled)} labelled in {files}." if labelled else ", and none is labelled."
        )
    names = [head.tag for head in dataset.heads if head.tag] or dataset.classes
    kind = "Tags" if any(head.tag for head in dataset.heads) else "Classes"
    sizes = Counter(sample.split for sample in dataset.samples)
    splits = ", ".join(f"{name} {sizes[name]}" for name in SPLIT_ORDER if sizes[name])
    return [
        _printable(line)
        for line in (
            first,
            f"{kind} ({len(names)}): {_some(names) or 'none'}. Splits: {splits or 'none'}.",
            f"Left out: {'; '.join(_left_out(dataset, labels, source, tables)) or 'nothing'}.",
        )
    ]


def _left_out(dataset: Dataset, labels: Labels, source: Source, tables: set[str]) -> Iterator[str]:
    kinds = Counter(finding.kind for finding in dataset.lint)
    if unreadable := kinds["unreadable_image"]:
        yield f"{counted(unreadable, 'image')} that cannot be read"
    if unreadable := kinds["malformed_label"] + kinds["unknown_class"]:
        yield f"{counted(unreadable, 'label')} that cannot be read"
    if orphans := kinds["orphan_label"]:
        yield f"{counted(orphans, 'label')} with no image"
    used = {file for one in labels.annotations.values() for file in (one.file, *one.parts)}
    used |= {file for files in labels.label_files.values() for file in files}
    used |= {finding.file for finding in dataset.lint}
    if others := labels.not_images - used:
        yield f"the masks or previews {_places(others)}"
    if suspects := find_suspects(source, used | tables):
        yield f"{_some([suspect.files for suspect in suspects])}, which may hold other labels"


def _places(files: Collection[str], are_folders: bool = False) -> str:
    """Name a few files, or else the folders and the types of many."""
    if are_folders:
        parents = sorted({posixpath.dirname(folder) for folder in files} - {""})
        return f"class folders under {_some(parents)}" if parents else "class folders"
    if len(files) <= 3:
        return _some(sorted(files))
    return _some(sorted({posixpath.join(posixpath.dirname(f), f"*{suffix(f)}") for f in files}), 3)


def _some(names: list[str], shown: int = NAMES_SHOWN) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(map(_shortened, names[:shown])) + more


def _shortened(name: str) -> str:
    return name if len(name) <= 2 * MAX_NAME_LENGTH else f"{name[:MAX_NAME_LENGTH]}..."


def _printable(text: str) -> str:
    """Escape the line ends and control characters that names may hold."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def require_plausible(dataset: Dataset, settings: Settings) -> None:
    """Raise InputError if the classes of whole images seem to be something else.

    A user who has named the format or the columns has settled that.
    """
    is_table = dataset.format in ("csv", "jsonl")
    if settings.labels or (settings.format != "auto" and not is_table):
        return
    for head in (head for head in dataset.heads if not head.tag):
        uses = Counter(head.given(sample) for sample in dataset.samples)
        if (cause := _why_implausible(head.classes, uses)) and dataset.format != NO_FORMAT:
            remedy = f"--labels '{head.column}'" if is_table else f"--format {dataset.format}"
            other = ", or else name the column of labels" if is_table else ""
            raise InputError(
                f"the classes would be {_printable(_some(head.classes))}, which {cause};"
                f" if they are the classes, give {remedy}{other}"
            )


def _why_implausible(classes: list[str], uses: Counter[int]) -> str:
    splits = splits_among(set(classes))
    if 2 * len(splits) > len(classes) and "train" in splits.values():
        return "are named like splits"
    if 2 * sum(bool(COORDINATES.fullmatch(name)) for name in classes) > len(classes):
        return "look like coordinates"
    if sum(bool(FRACTION.fullmatch(name)) for name in classes) > FEW_CLASSES:
        return "look like measurements"
    if len(uses) > FEW_CLASSES and max(uses.values()) == 1:
        return "have one image each"
    return ""

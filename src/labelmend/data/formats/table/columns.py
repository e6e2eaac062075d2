"""What each column of a table of labels is for."""

import re
from collections import Counter

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.labels import Column
from labelmend.data.formats.table.sheet import IMAGE_COLUMNS, key

SPLITS = ("split", "set", "subset", "partition")
GROUP = re.compile(r"(date|patient|subject|study|session|video|sequence|lesion|group)(_?id)?")
LABEL = re.compile(r"(.*_)?(labels?|class(es)?|category|tags?|target)")
NO_LABEL = re.compile(
    r"(.*_)?(id|index|url|path|age|width|height|size|fold|time|timestamp|comments?|notes?"
    r"|annotator|author|source|licen[cs]e|confidence|score|rank|reason)|unnamed.*|"
)
BOX = re.compile(r"x_?(min|1)|bbox.*")
FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
SEPARATORS = "|;,"
FEW_VALUES = 20


def group_column(values: dict[str, list[str]], settings: Settings) -> str:
    """Empty if there is none. `values` holds each column's filled cells."""
    if settings.group:
        return key(settings.group) if key(settings.group) in values else ""
    named = {*map(key, settings.labels.split(","))}
    return next((name for name in values if GROUP.fullmatch(name) and name not in named), "")


def label_columns(values: dict[str, list[str]], settings: Settings) -> list[str]:
    if settings.labels:
        wanted = list(dict.fromkeys(map(key, settings.labels.split(","))))
        if absent := [name for name in wanted if name not in values]:
            raise InputError(f"--labels: there is no column {absent[0]} among {', '.join(values)}")
        return wanted
    taken = {*IMAGE_COLUMNS, *SPLITS, group_column(values, settings)}
    return [name for name, own in values.items() if name not in taken and _is_label(name, own)]


def _is_label(name: str, cells: list[str]) -> bool:
    if LABEL.fullmatch(name):
        return True
    if NO_LABEL.fullmatch(name) or GROUP.fullmatch(name) or any(map(FRACTION.fullmatch, cells)):
        return False
    distinct = {part.strip() for cell in set(cells) for part in re.split(f"[{SEPARATORS}]", cell)}
    return len(distinct) <= max(FEW_VALUES, len(cells) / 2)


def describe(heading: str, cells: list[str], settings: Settings) -> Column:
    """A separator makes tags only if a part recurs in other company: `tench, Tinca` is one name."""
    if chosen := settings.tag_separator:
        return Column(heading, chosen * (chosen != "none" and any(chosen in c for c in cells)))
    for separator in SEPARATORS:
        parts = Counter(p for cell in set(cells) for p in {*map(str.strip, cell.split(separator))})
        if max(parts.values(), default=0) > 1 and any(separator in cell for cell in cells):
            return Column(heading, separator)
    return Column(heading)

"""Tell what each column of a table is for: labels, splits, groups or other metadata.

The functions take `values`, which maps the key of each column to its filled cells.
"""

import re
from collections import Counter
from itertools import batched, pairwise

from labelmend.core.errors import InputError
from labelmend.core.settings import Settings
from labelmend.data.formats.image_column import IMAGE_COLUMNS
from labelmend.data.formats.labels import LIST, Column
from labelmend.data.formats.sheet import column_key
from labelmend.data.formats.split_names import split_mentioned, split_named

SPLIT = re.compile(r"(data_?|dataset_)?(split|subset|partition)(_name)?|set")
SPLIT_FLAG = re.compile(r"is_?(train|training|val|valid|validation|test|holdout)")
"""A column such as fastai's `is_valid` says yes or no to one split."""
YES = ("1", "1.0", "true", "yes")
NO = ("0", "0.0", "false", "no")
GROUP = re.compile(r"(date|patient|subject|study|session|video|sequence|lesion|group)(_?id)?")
LABEL_NAMES = (
    re.compile(r"(.*_)?labels?|class(es)?|category|categories|tags?|target"),
    re.compile(r"(label|class|category)_?names?"),
    re.compile(r"(label|class|category)_?(id|index)"),
    re.compile(r".*_(class(es)?|category|tags?|target)"),
)
"""Names of label columns, clearest first. Beside `label`, `shipping_class` is metadata."""
ABOUT_THE_LABEL = re.compile(
    r"(pred|predicted|proposed|suggested|model|auto|pseudo|orig|original|old|prev|previous|raw"
    r"|source|is|has|n|num)_.*"
)
"""A column such as `predicted_label` is a record about the label, which must stay as it is."""
METADATA = re.compile(
    r"(.*_)?(id|index|url|path|age|width|height|size|fold|time|timestamp|comments?|notes?|remarks?"
    r"|annotator|labell?er|reviewer|author|by|consent|source|licen[cs]e|confidence|score|rank"
    r"|reason|text|caption|prompt)|unnamed.*|"
)
SHAPE = re.compile(
    r"(.*_)?(rle|encoded_?pixels|segmentations?|polygons?|(key)?points|(b|bnd|bounding_?)?box(es)?(string)?"
    r"|annotations?|objects|prediction_?string|shape_attributes)(_.*)?"
)
"""A column of such a name holds shapes, if its cells list numbers."""
NUMBER_LIST = re.compile(r"\d([\s,;\[\]()]+-?[\d.]+){3}|^[\[{](\D+\d+){4}")
CORNER = re.compile(r"x_?min")
TAGS = re.compile(r"(.*_)?(tags|labels|classes|categories|attributes|ids)")
FRACTION = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
ZERO_OR_ONE = re.compile(r"[01]([.,]0+)?")
MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
SEPARATORS = "|;,"
FEW_VALUES = 20
"""A column with more distinct values is categorical only if they repeat."""
Values = dict[str, list[str]]


def group_column(values: Values, settings: Settings) -> str:
    """Return the column whose images belong together, or "" if there is none."""
    if settings.group:
        return column_key(settings.group) if column_key(settings.group) in values else ""
    named = {*map(column_key, settings.labels.split(","))}
    return next((name for name in values if GROUP.fullmatch(name) and name not in named), "")


def split_columns(values: Values) -> list[str]:
    """Return the columns that are named as splits, flag one, or hold only names of splits."""
    return [
        name
        for name, cells in values.items()
        if SPLIT.fullmatch(name)
        or _flags_a_split(name, cells)
        or (not LABEL_NAMES[0].fullmatch(name) and _names_splits(cells))
    ]


def split_name(column: str, cell: str) -> str:
    """Return the name of the split that a cell of a split column stands for."""
    if not (flag := SPLIT_FLAG.fullmatch(column)) or cell.lower() not in (*YES, *NO):
        return cell
    if cell.lower() in YES:
        return flag[1]
    return "test" if split_named(flag[1]) == "train" else "train"


def _flags_a_split(column: str, cells: list[str]) -> bool:
    """Return whether a column says yes or no to a split, and leaves most images in training.

    Where `is_valid` is mostly true, it more likely marks the rows that passed some check.
    """
    cells = [cell for cell in cells if cell not in MISSING]
    if not (SPLIT_FLAG.fullmatch(column) and {*map(str.lower, cells)} <= {*YES, *NO}):
        return False
    splits = Counter(split_named(split_name(column, cell)) for cell in cells)
    return 2 * splits["train"] >= splits.total()


def _names_splits(cells: list[str]) -> bool:
    splits = set(map(split_mentioned, set(cells).difference(MISSING)))
    return "train" in splits and len(splits) > 1 and None not in splits


def named_label_columns(values: Values, settings: Settings) -> list[str]:
    """Return the columns that `--labels` names, or else those whose headings call them labels."""
    if settings.labels:
        wanted = list(dict.fromkeys(map(column_key, settings.labels.split(","))))
        if absent := [name for name in wanted if name not in values]:
            raise InputError(f"--labels: there is no column {absent[0]} among {', '.join(values)}")
        return wanted
    names = [name for name in _without_a_role(values, settings) if not ABOUT_THE_LABEL.match(name)]
    matches = (list(filter(pattern.fullmatch, names)) for pattern in LABEL_NAMES)
    return next(filter(None, matches), [])


def candidate_columns(values: Values, settings: Settings) -> list[str]:
    """Return the columns that could hold labels, judging by their cells."""
    return [
        name
        for name in _without_a_role(values, settings)
        if not (METADATA.fullmatch(name) or GROUP.fullmatch(name)) and _is_categorical(values[name])
    ]


def unescaped(cell: str) -> str:
    """Drop the apostrophe that keeps a spreadsheet from taking `+ve` for a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def is_binary(cells: list[str]) -> bool:
    """Return whether a column holds 0 and 1 only. An empty column does not."""
    distinct = set(cells).difference(MISSING)
    return bool(distinct) and all(map(ZERO_OR_ONE.fullmatch, distinct))


def _without_a_role(values: Values, settings: Settings) -> list[str]:
    """Return the columns that name neither the image, nor its split, nor its group."""
    taken = {*IMAGE_COLUMNS, *split_columns(values), group_column(values, settings)}
    return [name for name in values if name not in taken]


def _is_categorical(cells: list[str]) -> bool:
    if any(map(FRACTION.fullmatch, cells)):
        return False
    distinct = {part.strip() for cell in set(cells) for part in re.split(f"[{SEPARATORS}]", cell)}
    return len(distinct) <= max(FEW_VALUES, len(cells) / 2)


def parse_column(heading: str, cells: list[str], settings: Settings) -> Column:
    """Return the column with the separator between its tags, if it holds tags.

    A separator counts only if some part recurs in different cells, so `tench, Tinca` is one name.
    """
    filled = set(cells).difference(MISSING)
    if filled and all(cell[0] + cell[-1] == "[]" for cell in filled) and not settings.tag_separator:
        return Column(heading, LIST)
    if chosen := settings.tag_separator:
        in_use = chosen != "none" and any(chosen in cell for cell in cells)
        return Column(heading, chosen if in_use else "")
    for separator in SEPARATORS:
        tag_sets = (set(map(str.strip, cell.split(separator))) for cell in set(cells))
        parts = Counter(tag for tags in tag_sets for tag in tags)
        if max(parts.values(), default=0) > 1 and any(separator in cell for cell in cells):
            return Column(heading, separator)
    has_tags = TAGS.fullmatch(column_key(heading)) or "".join(cells).replace(" ", "").isdecimal()
    return Column(heading, " " if has_tags and words_combine(cells) else "")


def words_combine(cells: list[str]) -> bool:
    """Return whether a column's cells look like tags with spaces between them.

    Most words of its longer cells then recur in other cells, and some stand alone. That is not so
    for names such as `oak tree` and `pine tree`.
    """
    word_lists = [cell.split() for cell in set(cells).difference(MISSING)]
    alone = {words[0] for words in word_lists if len(words) == 1}
    combined = {word for words in word_lists if len(words) > 1 for word in words}
    uses = Counter(word for words in word_lists for word in set(words))
    recurring = sum(uses[word] > 1 for word in combined)
    return not alone.isdisjoint(combined) and 2 * recurring > len(combined)


def shapes_in(name: str, cells: list[str]) -> str:
    """Return the kind of shapes that a column holds, or "" if it holds none."""
    examined = [cell for cell in cells[:: 1 + len(cells) // 100] if cell not in (*MISSING, "-1")]
    if not any(NUMBER_LIST.search(cell[:1000]) for cell in examined):
        return ""
    if all(map(_is_run_length_code, examined)):
        return "run-length encoded masks"
    return "the coordinates of shapes" if SHAPE.fullmatch(name) else ""


def _is_run_length_code(cell: str) -> bool:
    """Return whether a cell lists the starts and the lengths of runs, in order, as Kaggle does."""
    parts = cell.split(maxsplit=100)[:100]
    if len(parts) % 2 or not all(part.isdecimal() and len(part) < 12 for part in parts):
        return False
    runs = list(batched(map(int, parts), 2, strict=True))
    return all(0 < length <= later - start for (start, length), (later, _) in pairwise(runs))

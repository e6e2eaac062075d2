"""Write the files that follow from the declarations of the options.

Usage: generate.py [ROOT]

ROOT is the checkout to write into, and by default this one.
"""

import sys
from annotationlib import type_repr
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from labelmend.core.options import OPTIONS_BY_VERB, flag_of, trait
from labelmend.data.formats.registry import FORMAT_CHOICES

KEYWORDS_HEADER = '''"""The keyword types of each verb. `make generate` writes this file."""

import os
from collections.abc import Sequence
from typing import Literal, TypedDict

Address = str | os.PathLike[str]
'''
REFERENCE_HEADER = """# Options

<!-- `make generate` writes this page from the declarations of the options. -->

Each option is also a keyword of the verb's [Python function](python-api.md), with `_` for `-`.
An option with a task in its row is refused for the other tasks. The options of `submit` and
`doctor` are with the [commands](commands.md).
"""
WIDER_TYPES = {"tune_blocks": 'int | Literal["auto"]', "unlabelled": "str | int"}
"""Options whose validators take more than the type that they are stored as."""
BOUNDS = {"ge": "at least", "le": "at most", "lt": "below", "multiple_of": "a multiple of"}


def choices(name: str, field: FieldInfo) -> tuple[str, ...]:
    if name == "format":
        return FORMAT_CHOICES
    return get_args(field.annotation) if get_origin(field.annotation) is Literal else ()


def keyword_type(name: str, field: FieldInfo) -> str:
    if values := choices(name, field):
        quoted = [f'"{value}"' for value in values]
        if len(one_line := f"Literal[{', '.join(quoted)}]") + len(name) <= 94:
            return one_line
        return "Literal[\n" + "".join(f"        {value},\n" for value in quoted) + "    ]"
    if trait(field, "path"):
        return "Address | Sequence[Address]" if get_origin(field.annotation) is list else "Address"
    return WIDER_TYPES.get(name) or type_repr(field.annotation)


def keywords() -> str:
    """Return a module with a TypedDict for each verb."""
    text = KEYWORDS_HEADER
    for verb, options in OPTIONS_BY_VERB.items():
        title = "".join(filter(str.isalpha, verb.title()))
        text += f"\n\nclass {title}Keywords(TypedDict, total=False):\n"
        for name, field in options.model_fields.items():
            text += f"    {name}: {keyword_type(name, field)}\n"
    return text


def table_row(name: str, field: FieldInfo) -> str:
    bounds = [
        f"{words} {getattr(limit, bound):,}"
        for limit in field.metadata
        for bound, words in BOUNDS.items()
        if hasattr(limit, bound) and name not in WIDER_TYPES
    ]
    values = ", ".join([f"`{value}`" for value in choices(name, field)] or bounds)
    states_default = "default:" in str(field.description).lower()
    default = f"`{field.default}`" if field.default and not states_default else ""
    cells = f"`{flag_of(name)}`", trait(field, "task"), default, values
    return f"| {' | '.join(cells)} | {field.description} |\n"


def reference() -> str:
    """Return the manual's page of options. Each table holds those of one set of verbs."""
    verbs_by_row: dict[str, list[str]] = {}
    for verb, options in OPTIONS_BY_VERB.items():
        for name, field in options.model_fields.items():
            verbs_by_row.setdefault(table_row(name, field), []).append(f"`{verb}`")
    text = REFERENCE_HEADER
    for verbs in dict.fromkeys(map(tuple, verbs_by_row.values())):
        text += f"\n## {', '.join(verbs)}\n\n| option | task | default | values | meaning |\n"
        text += "|---|---|---|---|---|\n"
        text += "".join(row for row, of_row in verbs_by_row.items() if tuple(of_row) == verbs)
    return text


def main(root: Path) -> None:
    files = {"src/labelmend/api/keywords.py": keywords(), "docs/reference/options.md": reference()}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[1])

"""The templates and the scripts of the pages. Each page holds all of its script."""

import operator
import re
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from labelmend.core.wording import counted
from labelmend.report import shapes

IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+\.js)";\n', re.MULTILINE)
EXPORT = re.compile(r"^export ", re.MULTILINE)
KIND_TITLES = {
    "missing": "missing box",
    "spurious": "extra box",
    "misplaced": "misplaced box",
    "loose": "loose box",
    "wrong_class": "wrong class",
    "wrong_class_misplaced": "wrong class and place",
    "duplicate": "duplicate box",
    "pseudo_label": "proposed label",
    "background": "no object",
    "completed": "completed mask",
}


def kind_title(kind: str) -> str:
    """Return a kind of finding in plain words."""
    return KIND_TITLES.get(kind, kind.replace("_", " "))


def templates() -> Environment:
    """Return the environment of the pages' templates, which escapes every value."""
    environment = Environment(
        loader=PackageLoader("labelmend.report", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"kind_title": kind_title, "counted": counted}
    environment.globals["shapes"] = shapes
    environment.tests["has_key"] = operator.contains
    return environment


def script(entry: str) -> Markup:
    """Return a module of `scripts/` joined with those that it imports, each before its users.

    The modules then share one scope, so no two of them may have the same name at their top level.
    """
    modules: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in modules:
            text = (files(__package__) / "scripts" / name).read_text(encoding="utf-8")
            for imported in IMPORT.findall(text):
                add(imported)
            modules[name] = EXPORT.sub("", IMPORT.sub("", text))

    add(entry)
    return Markup("\n".join(modules.values()))

"""What the round-trip tests of every task share.

Each such test draws a dataset and changes from a seed. It then applies the rows of changes.csv to
its own model of the dataset, writes that model with its own code, and compares the files.
"""

import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest

from labelmend.core.settings import Settings
from labelmend.data.formats.registry import FORMATS
from labelmend.data.formats.source import Source
from labelmend.data.rewrite import rewrite
from labelmend.report.tables import changes_csv
from labelmend.storage.stores import open_store
from support import jpeg, write

SEEDS = range(6)
LABELLED, IMAGES = 4, 6
PHOTOS = [jpeg(n) for n in range(IMAGES)]


def mend(root, dataset, changes, **options):
    """Make the changes in place, and return the rows of changes.csv and the refused changes."""
    settings = Settings(data=str(root), out="unused", cache=f"{root}-cache", **options)

    def rewritten(wanted):
        return rewrite(Source(open_store(str(root))), dataset, settings, wanted)

    first = rewritten(changes)
    assert len(first.made) + len(first.refused) == len(changes)
    # The pipeline decides in one step, and writes what it decided in a later one.
    second = rewritten(first.made[::-1])
    assert not second.refused and second.files.keys() == first.files.keys()
    write(root, second.files)
    for old, new in second.moved.items():
        assert not (root / new).exists()
        write(root, {new: (root / old).read_bytes()})
        (root / old).unlink()
    table = changes_csv(dataset, second.made, [], second.moved)
    rows = csv.DictReader(io.StringIO(table))
    return [{k: cell.removeprefix("'") for k, cell in row.items()} for row in rows], first.refused


def files_in(root):
    paths = (path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def number_of(image):
    return int(re.search(r"\d+", image)[0])


def tree_of(name, content):
    """Parse a label file into lists, dicts, numbers and text."""

    def value(text):
        return float(text) if re.fullmatch(r"[\d.]+", text) else text

    def element(node):
        attributes = {key: value(text) for key, text in node.attrib.items()}
        text, children = value((node.text or "").strip()), [*map(element, node)]
        return {"tag": node.tag, "attributes": attributes, "text": text, "children": children}

    text = content.decode() if isinstance(content, bytes) else content
    if name.endswith(".json"):
        return json.loads(text)
    if name.endswith(".jsonl"):
        return [*map(json.loads, text.splitlines())]
    if name.endswith(".csv"):  # a table of boxes, whose rows for one image need not be together
        _, *rows = csv.reader(io.StringIO(text))
        return [
            [image, [[*map(value, row)] for row in rows if row[0] == image and row[-1]]]
            for image in sorted({row[0] for row in rows})
        ]
    if name.endswith(".xml"):
        return element(ElementTree.fromstring(text))
    return [[*map(value, line.split())] for line in text.splitlines()]


def appended_to(expected, actual):
    """Assert that two trees are equal but for records appended to lists, and return those."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        return [new for key in expected for new in appended_to(expected[key], actual[key])]
    if isinstance(expected, list):
        assert len(actual) >= len(expected)
        pairs = zip(expected, actual, strict=False)
        return [new for pair in pairs for new in appended_to(*pair)] + actual[len(expected) :]
    assert actual == (pytest.approx(expected, abs=1e-4) if type(expected) is float else expected)
    return []


def formats_of(task):
    return {format.name for format in FORMATS.values() if task in format.tasks}

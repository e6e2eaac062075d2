import pytest

from labelmend.core.dataset import Head
from labelmend.data.tags import edit_cell


@pytest.mark.parametrize(
    ("cell", "labels", "nothing", "expected"),
    [
        (["rain", "fog"], ["sun", "fog"], "", ["rain", "fog", "sun"]),
        (["rain", "fog"], ["no rain"], "", ["fog"]),
        (["rain"], ["no rain"], "", []),
        (["rain"], ["no rain"], "none", ["none"]),
        (["rain"], ["no rain", "fog"], "none", ["fog"]),
        (["none"], ["fog"], "none", ["fog"]),
    ],
)
def test_tags_are_added_and_removed(cell, labels, nothing, expected):
    tags = [label.removeprefix("no ") for label in labels]
    heads = [Head(name=t, column="c", classes=[f"no {t}", t], tag=t, nothing=nothing) for t in tags]
    assert edit_cell(cell, zip(heads, labels, strict=True)) == expected


def test_a_class_replaces_the_cell():
    head = Head(name="pet", column="pet", classes=["cat", "dog"])
    assert edit_cell(["cat"], [(head, "dog")]) == ["dog"]

"""Open the stored format of decisions, and refuse other files."""

import json

import pytest

import labelmend
from labelmend.review import decisions
from support import (
    ROOT,
)


def test_decisions_of_format_1_still_open():
    content = (ROOT / "tests/stored/decisions-1.json").read_bytes()
    opened = [
        decision.model_dump(mode="json", exclude_defaults=True)
        for decision in decisions.parse(content, "")
    ]
    assert opened == json.loads(content)["decisions"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"format_version": 1}',
        '{"format_version": 3, "decisions": []}',
        '{"format_version": 1, "decisions": [{}]}',
        '{"format_version": 1, "decisions": [{"decision": "accept", "pixels": "", "finding":'
        ' {"image": "a.jpg", "kind": "completed", "layers": ["a.png", "b.png"]}}]}',
    ],
)
def test_other_files_are_not_taken_for_decisions(text):
    with pytest.raises(labelmend.InputError, match=r"^mine\.json"):
        decisions.parse(text.encode(), "mine.json")

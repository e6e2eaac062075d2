"""The table of formats."""

import subprocess
import sys

import pytest

from labelmend import InputError
from labelmend.data.formats.registry import FORMATS, formats_for
from labelmend.data.formats.writer import Writer
from support import jpeg, read


@pytest.mark.parametrize("name", FORMATS)
def test_each_row_names_a_reader_and_writers(tmp_path, name):
    format = FORMATS[name]
    assert all(issubclass(format.writer(task), Writer) for task in format.tasks)
    with pytest.raises(InputError, match=f"found no {name} labels"):
        read(tmp_path, {"a.jpg": jpeg()}, format=name)


def test_a_format_must_hold_the_task():
    names = [format.name for format in formats_for("auto", "classes")]
    assert names == ["cvat", "label-studio", "labelme", "kili", "csv", "jsonl", "folders"]
    with pytest.raises(InputError, match="--format coco holds no classes"):
        formats_for("coco", "classes")
    with pytest.raises(InputError, match="choose from auto, yolo, coco"):
        formats_for("cocoa", "auto")


def test_the_table_loads_no_reader():
    heavy = "sorted({'numpy', 'PIL', 'scipy'} & sys.modules.keys())"
    program = f"import sys, labelmend.data.formats.registry; print({heavy})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"

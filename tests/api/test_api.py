import inspect
import subprocess
import sys

import pytest

import labelmend
from labelmend.core.settings import Settings
from support import ROOT


def test_the_files_that_follow_from_the_options_are_not_stale(tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts/generate.py", tmp_path], check=True)
    generated = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(generated) == 2
    for path in generated:
        assert path.read_text() == (ROOT / path.relative_to(tmp_path)).read_text(), "make generate"


@pytest.mark.parametrize("name", [name for name in labelmend.__all__ if name.islower()])
def test_a_public_function_documents_its_arguments_result_and_errors(name):
    function = getattr(labelmend, name)
    sections = ["Args", "Returns", "Raises", "Example", *inspect.signature(function).parameters]
    assert [section for section in sections if f"{section}:" not in function.__doc__] == []


@pytest.mark.parametrize("name", [name for name in labelmend.__all__ if not name.islower()])
def test_a_public_type_can_be_imported(name):
    assert getattr(labelmend, name).__name__ == name


def test_an_option_of_another_task_is_refused():
    settings = Settings(data="data", out="out", regularizer="ncut")
    settings.require_options_apply_to("masks")
    with pytest.raises(labelmend.InputError, match="--regularizer does not apply to boxes"):
        settings.require_options_apply_to("boxes")


def test_decisions_are_one_file_or_several(tmp_path):
    def parsed(decisions):
        return Settings.parse(data="data", out="out", decisions=decisions).decisions

    assert parsed("") == []
    assert parsed(tmp_path / "a.json") == [f"{tmp_path}/a.json"]
    assert parsed([tmp_path / "a.json", "b.json"]) == [f"{tmp_path}/a.json", "b.json"]

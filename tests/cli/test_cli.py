import subprocess
import sys

import pytest

from support import ROW, jpeg, run, snapshot, write

FOUR = {
    f"{n}.{kind}": jpeg(n) if kind == "jpg" else ROW for n in range(4) for kind in ("jpg", "txt")
}


@pytest.mark.parametrize(
    ("files", "options", "message"),
    [
        ({}, [], "does not exist"),
        ({"notes.md": "x"}, [], "found no images"),
        (
            {"a.jpg": jpeg()},
            [],
            "found no labels for the 1 images",
        ),
        ({"a.jpg": jpeg(), "a.txt": "0;1;2"}, [], "a.txt line 1: expected 5 values"),
        (FOUR, ["--folds", "5"], "5 folds need 5 different labelled images"),
        (FOUR, ["--folds", "1"], "folds: Input should be greater than or equal to 2"),
        (FOUR, ["--group", "("], "not a regular expression"),
        (FOUR, ["--format", "voc"], "found no voc labels"),
        (FOUR, ["--epochs", "3"], "--epochs needs --detector or --tune-blocks"),
        (FOUR, ["--detector", "a.pt", "--tune-blocks", "1"], "takes the place of"),
        (FOUR, ["--detector", "yolo"], "takes a .pt or .yaml file"),
        (FOUR, ["--backbone", "vit_of_no_kind"], "timm has no model vit_of_no_kind"),
        (FOUR, ["--backbone", "{data}/a.safetensors"], "there is no file"),
        (FOUR, ["--predictions", "{data}/0.txt"], "is not COCO results"),
        (FOUR, ["--out", "{data}/out"], "inside the dataset"),
        (FOUR, ["--cache", "{data}/cache"], "inside the dataset"),
    ],
)
@pytest.mark.slow
def test_bad_input_gets_one_line_and_status_2(tmp_path, files, options, message):
    data = write(tmp_path / "data", files)
    before = snapshot(tmp_path)
    done = run("audit", data, "--out", tmp_path / "out", *(o.format(data=data) for o in options))
    progress = "ingest: ", "Read ", "Classes ", "Left out: "
    [line] = [line for line in done.stderr.splitlines() if not line.startswith(progress)]
    assert (done.returncode, done.stdout) == (2, "")
    assert line.startswith("labelmend: ") and message in line
    assert snapshot(tmp_path) == before


def test_the_demo_overwrites_nobodys_files(tmp_path):
    before = snapshot(write(tmp_path, {"data/data.yaml": "mine"}))
    assert run("demo", "--out", tmp_path).returncode == 2
    assert snapshot(tmp_path) == before


def test_help_imports_nothing_heavy():
    check = "import sys, labelmend.cli.main; print({'torch', 'numpy', 'kfp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True) == "set()\n"

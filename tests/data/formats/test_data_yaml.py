"""The `data.yaml` of a dataset's copy, as Ultralytics' own loader reads it."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from labelmend.data.formats.source import Source
from labelmend.data.formats.yolo.relocation import relocated_files
from labelmend.storage.stores import open_store
from support import ROW, jpeg, read, require, write

IMAGES = ("images/a/1.jpg", "images/b/2.jpg")
FIRST, SECOND, OUTSIDE = "copy/images/a/1.jpg", "copy/images/b/2.jpg", "other/images/1.jpg"
LOADER = """
import json, sys, types
from ultralytics.data import utils
from ultralytics.data.base import BaseDataset

utils.check_font = lambda name: None  # It would download one.
loader = types.SimpleNamespace(prefix="", fraction=1.0)
loaded = {}
for file in sys.argv[1:]:
    data = utils.check_det_dataset(file, autodownload=False)
    splits = [split for split in ("train", "val", "test") if data.get(split)]
    loaded[file] = {split: BaseDataset.get_img_files(loader, data[split]) for split in splits}
print(json.dumps(loaded))
"""
# Each case has the YAML's text, further files, and the images of each split in the copy.
CASES = {
    "absolute path": ("path: {0}/data\ntrain: images/a\nval: images/b", {}, {"val": [SECOND]}),
    "stale path": ("path: /gone\ntrain: images/a\nvalid: images/b", {}, {"val": [SECOND]}),
    "no val": ("train: {0}/data/images/a", {}, {}),
    "empty val": ("path: .\ntrain: images/a\nval:\ntest: # none", {}, {}),
    "test only": ("train: images/a\ntest: images/b", {}, {"test": [SECOND]}),
    "dev": ("train: images/a\ndev: {0}/data/images/b", {}, {"val": [SECOND]}),
    "val outside": ("train: images/a\nval: {0}/other/images", {}, {"val": [OUTSIDE]}),
    "val beside": ("train: images/a\nval: ../other/images", {}, {"val": [OUTSIDE]}),
    "two folders": (
        "path: {0}\ntrain: data/images/a\nval: [data/images/b, other/images]",
        {},
        {"val": [SECOND, OUTSIDE]},
    ),
    "lists": (
        "train: t.txt\nval: v.txt",
        {"t.txt": "{0}/data/images/a/1.jpg", "v.txt": "/gone/b/2.jpg\n{0}/other/images/1.jpg"},
        {"val": [SECOND, OUTSIDE]},
    ),
    "val in a list only": ("", {"valid.txt": "2.jpg"}, {"val": [SECOND]}),
}


def copy_of(root, config, files):
    """Draw a dataset in `root/data`, and return its copy in `root/out/copy`."""
    files = {name: text.format(root) for name, text in (files | {"data.yaml": config}).items()}
    for seed, image in enumerate(IMAGES):
        files |= {image: jpeg(seed), image.replace("images", "labels")[:-3] + "txt": ROW}
    write(root, {OUTSIDE: jpeg(9)})
    dataset = read(root / "data", files)
    copy = shutil.copytree(root / "data", root / "out/copy")
    return write(copy, relocated_files(Source(open_store(str(root / "data"))), dataset))


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    """Ultralytics changes global state when imported, so one other process loads every copy."""
    require(importlib.util.find_spec("ultralytics"), "ultralytics is not installed")
    files = {}
    for name, (config, more, _) in CASES.items():
        classes = "nc: 1" if name == "stale path" else "names: [nut]"
        root = tmp_path_factory.mktemp("yaml")
        files[name] = root, copy_of(root, f"{config}\n{classes}\n", more) / "data.yaml"
    private = {"YOLO_CONFIG_DIR": str(tmp_path_factory.mktemp("yolo")), "YOLO_OFFLINE": "true"}
    command = [sys.executable, "-c", LOADER, *(str(file) for _, file in files.values())]
    done = subprocess.run(
        command, env=os.environ | private, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    splits = json.loads(done.stdout.splitlines()[-1])
    return {name: (root, file, splits[str(file)]) for name, (root, file) in files.items()}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_each_split_of_the_copy_keeps_its_images(loaded, case):
    root, file, splits = loaded[case]
    relative = {
        split: sorted(os.path.relpath(image, root).removeprefix("out/") for image in images)
        for split, images in splits.items()
    }
    assert relative == {"train": [FIRST]} | CASES[case][2]
    for text in (file, *file.parent.glob("*.txt")):
        assert f"{root}/data" not in text.read_text()


def test_the_rest_of_the_file_stays_and_a_copy_needs_no_further_change(tmp_path):
    config = "path: /home/me\ntrain: images\ndownload: echo\nnc: 1\nnames: {{0: 'no'}}\n"
    copy = copy_of(tmp_path, config, {})
    expected = {"train": "images", "val": None, "nc": 1, "names": {0: "no"}}
    assert yaml.safe_load((copy / "data.yaml").read_text()) == expected
    assert relocated_files(Source(open_store(str(copy))), read(copy)) == {}


def test_a_missing_split_does_not_point_into_the_original(tmp_path):
    copy = copy_of(tmp_path, "train: images\nval: {0}/data/gone\nmasks_dir: {0}/data/m\nnc: 1", {})
    expected = {"train": "images", "val": "gone", "masks_dir": "m", "nc": 1}
    assert yaml.safe_load((copy / "data.yaml").read_text()) == expected


def test_a_darknet_list_of_absolute_paths_names_the_copy(tmp_path):
    copy = copy_of(tmp_path, "", {"train.txt": "{0}/data/images/a/1.jpg\n"})
    assert (copy / "train.txt").read_text() == "./images/a/1.jpg\n"


def test_splits_that_share_a_folder_are_written_as_lists(tmp_path):
    files = {"1.jpg": jpeg(), "1.txt": ROW, "2.jpg": jpeg(1), "2.txt": ROW}
    files |= {"data.yaml": "names: [a]", "splits.csv": "image,split\n1.jpg,train\n2.jpg,val"}
    dataset = read(tmp_path, files)
    written = relocated_files(Source(open_store(str(tmp_path))), dataset)
    assert (written["train.txt"], written["val.txt"]) == (b"./1.jpg\n", b"./2.jpg\n")
    assert yaml.safe_load(written["data.yaml"])["val"] == "val.txt"


def test_paths_may_differ_in_letter_case_as_on_windows(tmp_path):
    files = {"a/1.jpg": jpeg(1), "a/1.txt": ROW, "b/2.jpg": jpeg(2), "b/2.txt": ROW}
    dataset = read(tmp_path, files | {"data.yaml": "train: A\nval: B\nnames: [nut]"})
    assert [sample.split for sample in dataset.samples] == ["train", "val"]

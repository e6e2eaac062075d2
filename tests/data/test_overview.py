"""A run says what it took the dataset to be, and stops where that would be a guess."""

import json
import logging

import pytest

from labelmend import InputError
from support import ROW, jpeg, read

IMAGES = {f"images/p{n}.jpg": jpeg(n) for n in range(4)}


def test_three_lines_say_what_was_read_and_what_was_not(tmp_path, caplog):
    files = {
        f"images/{split}/{n}.jpg": jpeg(n) for n, split in enumerate(["train", "train", "val"])
    }
    files |= {"labels/train/0.txt": ROW, "labels/val/2.txt": ROW + "0 1", "labels/val/9.txt": ROW}
    files |= {"images/train/5.heic": b"", "labels.parquet": b"PAR1", "classes.txt": "nu\x1bt\nbolt"}
    with caplog.at_level(logging.INFO, "labelmend"):
        read(tmp_path, files)
    assert caplog.messages[-3:] == [
        "Read 3 images with boxes in the format yolo: 2 labelled in labels/train/0.txt,"
        " labels/val/2.txt.",
        "Classes (2): nu\\x1bt, bolt. Splits: train 2, val 1.",
        "Left out: 1 image that cannot be read; 1 label that cannot be read; 1 label with no image;"
        " labels.parquet, which may hold other labels.",
    ]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"via.json": {f"p{n}.jpg": {"regions": []} for n in range(4)}}, "via.json: it names the"),
        ({"train.txt": "p0.jpg 0\np1.jpg 1\n"}, "train.txt: it names the images"),
        ({"label_2/p0.txt": "Car 0 0 -1.5 4 4 24 10 1 1 1 0 0 0 0"}, r"label_2/\*.txt: they are"),
        ({"ann/p0.jpg.json": {"objects": [{"points": {}}]}}, r"ann/\*.json: they are named after"),
        ({"labels.xlsx": b"PK"}, "labels.xlsx: .xlsx files are not read; save it as CSV"),
        ({"a.json": "{", "b.xml": "<annotations><track/></annotations>"}, "a.json.*b.xml: tracks"),
    ],
)
def test_files_that_look_like_labels_stop_even_a_check(tmp_path, files, named):
    with pytest.raises(InputError, match=f"{named}.*--format none"):
        read(tmp_path, IMAGES | files, verb="check")
    assert read(tmp_path, verb="check", format="none").format == "none"


@pytest.mark.parametrize(
    "files",
    [
        {"train.txt": "images/p0.jpg\nimages/p1.jpg\n", "README.md": "p0.jpg and p1.jpg are nuts"},
        {"pool.csv": "image,patient\np0.jpg,1\np1.jpg,2"},
        {"images/p0.jpg.json": {"title": "p0.jpg", "views": "3"}},
        {"x.json": json.dumps([{"data": {"image": "p0.jpg"}, "total_annotations": 0}])},
    ],
)
def test_a_pool_may_come_with_files_that_hold_no_labels(tmp_path, files):
    assert read(tmp_path, IMAGES | files, verb="select").format == "none"


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["nut/1.jpg", "nut/2.jpg"], "nut/: it is the only folder .* need two"),
        (["train/nut/1.jpg", "val/nut/2.jpg"], "nut/: it is the only folder .* need two"),
        (["seg_train/1.jpg", "seg_test/2.jpg"], "named like splits.*--format folders"),
    ],
)
def test_folders_that_are_no_classes_say_why(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, {name: jpeg(n) for n, name in enumerate(names)})


def test_folders_are_not_classes_beside_boxes_in_an_unknown_format(tmp_path):
    files = {f"day{n}/p{n}.jpg": jpeg(n) for n in range(2)}
    files["export.json"] = {f"p{n}.jpg": {"bbox": [1, 1, 5, 5]} for n in range(2)}
    with pytest.raises(InputError, match=r"export\.json.*--format folders"):
        read(tmp_path, files)
    assert read(tmp_path, format="folders").classes == ["day0", "day1"]


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (lambda n: ["train", "test"][n % 2], "are named like splits"),
        (lambda n: f"{n % 2 + 9} 4 3 1 2", "look like coordinates"),
        (lambda n: f"{n}.37", "look like measurements"),
        (lambda n: f"part {n}", "have one image each"),
    ],
)
def test_implausible_classes_stop_the_run_unless_their_column_is_named(tmp_path, cell, cause):
    files = {f"p{n}.jpg": jpeg(n) for n in range(24)}
    files["x.csv"] = "image,label\n" + "".join(f"p{n},{cell(n)}\n" for n in range(24))
    with pytest.raises(InputError, match=f"{cause}; .* give --labels 'label'"):
        read(tmp_path, files, tag_separator="none")
    assert read(tmp_path, labels="label", tag_separator="none").columns == ["label"]


def test_lists_of_classes_that_disagree_are_refused_unless_the_labels_settle_it(tmp_path):
    files = IMAGES | {"classes.txt": "nut\nbolt", "old/classes.txt": "nut\nscrew"}
    with pytest.raises(InputError, match="different classes"):
        read(tmp_path, files, verb="select")
    assert read(tmp_path, {"x.csv": "image,label\np0,nut\np1,bolt"}).classes == ["bolt", "nut"]

"""Tables of classes with unusual headings, cells and names."""

import json

import pytest

from class_datasets import changed, labels_of
from support import jpeg, read

IMAGES = {f"images/p{n}.jpg": jpeg(n) for n in range(4)}


def table(root, text, name="train.csv", **options):
    return read(root, IMAGES | {name: text}, **options)


@pytest.mark.parametrize(
    "text",
    [
        "ImageId,Label\np0.jpg,0\np1.jpg,1\n",
        "filename,class_id\np0.jpg,0\np1.jpg,1\n",
        "Aufnahme;Klasse\np0;0\np1;1\n",
        "Parts, March\nSerial,Photo,Category\n,p0.jpg,0\n,p1.jpg,1\n",
        "id,scan,label\n1,gone.jpg,0\n2,p0.jpg,0\n3,p1.jpg,1\n",
        "p0.jpg,0\np1.jpg,1\n",
    ],
)
def test_the_image_column_is_the_one_whose_cells_name_images(tmp_path, text):
    dataset = table(tmp_path, text)
    assert [*labels_of(dataset).values()] == [["0"], ["1"], [], []]
    files = changed(tmp_path, dataset, ("images/p2.jpg", dataset.heads[0].name, "1")).files
    assert files["train.csv"].startswith(text.encode())
    assert b"p2" in files["train.csv"].splitlines()[-1]


def test_numbers_name_images_only_under_a_heading_that_says_so(tmp_path):
    folders = {"nut/1.jpg": jpeg(1), "bolt/2.jpg": jpeg(2)}
    logs = {"log.csv": "epoch,stage\n1,a\n2,b", "log.jsonl": '{"epoch": 1}\n{"epo'}
    assert read(tmp_path, folders | logs).format == "folders"
    assert read(tmp_path, {"log.csv": "Nr,label\n1.0,a\n2.0,b"}).classes == ["a", "b"]


@pytest.mark.parametrize(
    ("heading", "cells", "new_cell"),
    [
        ("tags", ["nut", "nut rust", "bolt rust", "bolt"], "nut rust"),
        ("Target", ["0", "0 7", "1 7", "1"], "0 7"),
        ("label", ["['nut']", "\"['nut', 'rust']\"", "['bolt']", "[]"], "\"['nut', 'rust']\""),
    ],
)
def test_tags_with_spaces_or_in_brackets(tmp_path, heading, cells, new_cell):
    text = f"image,{heading}\n" + "".join(f"p{n},{cell}\n" for n, cell in enumerate(cells))
    dataset = table(tmp_path, text)
    assert len(dataset.heads) == 3 and all(len(sample.labels) == 3 for sample in dataset.samples)
    head = dataset.heads[-1]
    files = changed(tmp_path, dataset, ("images/p0.jpg", head.name, head.tag)).files
    assert files["train.csv"].decode().splitlines()[1] == f"p0,{new_cell}"


def test_names_of_several_words_stay_classes_with_a_note_if_they_could_be_tags(tmp_path):
    trees = table(tmp_path, "image,labels\np0,oak tree\np1,pine tree\np2,tree\np3,hot dog")
    assert len(trees.classes) == 4 and "--tag-separator" not in "".join(trees.notes)
    parts = table(tmp_path, "image,label\np0,nut\np1,nut rust\np2,bolt rust\np3,bolt")
    assert len(parts.heads) == 1 and "--tag-separator" in parts.notes[-1]


@pytest.mark.parametrize(("old", "new"), [(0, 1), ("nut", "bolt"), (False, True)])
def test_json_lines_keep_the_type_of_their_labels(tmp_path, old, new):
    def line(n, label):
        return json.dumps({"file_name": f"p{n}.jpg", "label": label, "text": f"part {n}"}) + "\n"

    dataset = table(tmp_path, line(0, old) + line(1, new), "images/metadata.jsonl")
    name = labels_of(dataset)["images/p1.jpg"][0]
    files = changed(tmp_path, dataset, ("images/p0.jpg", "label", name)).files
    assert files == {"images/metadata.jsonl": (line(0, new) + line(1, new)).encode()}


def test_a_bad_json_line_is_a_finding_and_is_kept(tmp_path):
    line = '{{"file_name": "p{}.jpg", "label": "{}"}}\n'.format
    text = line(0, "{}") + '{"file_name": "p1.jp\n' + line(2, "bolt")
    dataset = table(tmp_path, text.replace("{}", "nut"), "metadata.jsonl")
    assert [(finding.kind, finding.where) for finding in dataset.lint] == [
        ("malformed_label", "line 2")
    ]
    files = changed(tmp_path, dataset, ("images/p0.jpg", "label", "bolt")).files
    assert files == {"metadata.jsonl": text.replace("{}", "bolt").encode()}


def test_a_name_with_a_leading_space_matches(tmp_path):
    files = {" a.jpg": jpeg(), " b.jpg": jpeg(1), "b.jpg": jpeg(2)}
    dataset = read(tmp_path, files | {"x.csv": "label,image\nnut,a.jpg\nnut, b.jpg\nbolt,b.jpg"})
    assert labels_of(dataset) == {" a.jpg": ["nut"], " b.jpg": ["nut"], "b.jpg": ["bolt"]}

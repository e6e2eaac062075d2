"""CSV tables of class labels: read, and written back with changes."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from class_datasets import changed, folders, labels_of
from labelmend import InputError
from labelmend.data.groups import find_groups
from support import encoded, jpeg, lint_of, read, write

IMAGES = {f"images/{name}.jpg": jpeg(seed) for seed, name in enumerate("abcd")}
CLEAN = "image,label\nimages/a.jpg,cat\nimages/b.jpg,dog\nimages/c.jpg,\n"
LABELS = {"images/a.jpg": ["cat"], "images/b.jpg": ["dog"], "images/c.jpg": [], "images/d.jpg": []}


def sheet(root, text, **options):
    return read(root, IMAGES | {"labels.csv": text}, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "Labels of March,\n,\n" + CLEAN.replace("\n", "\n,\n"),
        CLEAN.replace("image,label", "File Name,LABEL"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("images/", "C:/elsewhere/"),
        CLEAN.replace("images/", "").replace(".jpg", ""),
        CLEAN.replace("c.jpg,", "c.jpg,NA") + CLEAN,
        ",image,label\n0,a.jpg,cat\n1,b.jpg,dog\n2,c.jpg",
        '"image","label"\n"a.jpg","cat"\n"b.jpg","dog"\n',
    ],
)
def test_a_table_as_people_save_it_reads_like_the_clean_one(tmp_path, text):
    dataset = sheet(tmp_path, text)
    assert (labels_of(dataset), dataset.lint) == (LABELS, [])
    assert [bool(sample.label_file) for sample in dataset.samples] == [True, True, False, False]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("cat", "café").encode("latin-1"), {}, "not UTF-8"),
        (CLEAN.replace("cat", '"cat'), {}, "line 2: a quotation mark is never closed"),
        ("image,label,Label\na.jpg,x,y", {}, "two columns are called label"),
        (
            "image,class,xmin\na.jpg,x,1",
            {},
            "xmin is part of a box whose other columns are missing",
        ),
        (CLEAN.replace("dog", "cat"), {}, "no labels of two classes"),
        (CLEAN, {"labels": "breed"}, "no column breed among image, label"),
        (CLEAN, {"score": "map"}, "--score does not apply to classes"),
    ],
)
def test_a_table_that_cannot_be_used_says_why(tmp_path, text, options, message):
    with pytest.raises(InputError, match=message):
        sheet(tmp_path, text, **options)


def test_bad_rows_are_lint_and_the_rest_is_read(tmp_path):
    dataset = sheet(tmp_path, CLEAN + "../x.jpg,cat\na.jpg,dog\nd.jpg,cat,dog\nc.jpg,Cat\n")
    assert sorted(lint_of(dataset)) == [
        ("conflicting_labels", "labels.csv", "line 6"),
        ("lookalike_class", "", ""),
        ("malformed_label", "labels.csv", "line 7"),
        ("orphan_label", "labels.csv", "line 5"),
    ]
    assert labels_of(dataset) == LABELS | {"images/c.jpg": ["Cat"]}


def test_a_number_in_two_spellings_is_probably_one_class(tmp_path):
    [finding] = sheet(tmp_path, "image,grade\na.jpg,1\nb.jpg,1.0\nc.jpg,10").lint
    assert finding.detail == "1.0 and 1 are probably one class"


def test_columns_are_heads_groups_splits_or_passed_over(tmp_path):
    text = """image,Date,light,sky,exposure,camera_id,split
        a.jpg,2020-01-01,day,clear,0.25,1,train
        b.jpg,2020-01-01,night,,0.5,2,train
        c.jpg,2020-01-02,day,rain,0.5,2,valid"""
    dataset = sheet(tmp_path, text, labels="light,sky")
    assert [*labels_of(dataset).values()][:2] == [["light: day", "sky: clear"], ["light: night"]]
    assert [sample.split for sample in dataset.samples] == ["train", "train", "val", "train"]
    assert find_groups(dataset.samples) == [0, 0, 1, 2]
    assert "exposure, camera_id" in dataset.notes[1]
    chosen = sheet(tmp_path, text, labels="Sky", group="camera_id")
    assert chosen.classes == ["clear", "rain"] and find_groups(chosen.samples) == [0, 1, 1, 2]


@pytest.mark.parametrize(
    ("header", "taken"),
    [
        ("label,warehouse,consent", "label"),
        ("Remarks,Class,site", "Class"),
        ("predicted_label,label,shipping_class", "label"),
        ("shape_label,site,colour_label", "shape_label, colour_label"),
        ("site,class_id,class_name", "class_name"),
        ("breed,checked_by,consent", "breed"),
    ],
)
def test_only_label_columns_are_taken_and_a_note_names_them(tmp_path, header, taken):
    dataset = sheet(tmp_path, f"image,{header}\na.jpg,x,x,x\nb.jpg,y,y,y\n")
    assert ", ".join(dataset.columns) == taken
    assert dataset.notes[0] == f"Columns taken for labels: {taken}."


@pytest.mark.parametrize("cells", [",\nb.jpg,,", "x,p\nb.jpg,y,q\nc.jpg,,"])
def test_select_takes_the_columns_that_a_pool_leaves_empty_but_mend_asks(tmp_path, cells):
    text = f"image,breed,site\na.jpg,{cells}"
    assert sheet(tmp_path, text, verb="select").columns == ["breed", "site"]
    with pytest.raises(InputError, match="name them with --labels"):
        sheet(tmp_path, text, verb="mend")


@pytest.mark.parametrize(
    "cells", ["x,p\nb.jpg,y,q", "0,p\nb.jpg,1,q", "0,\nb.jpg,1,", "x,p\nb.jpg,,q"]
)
def test_several_candidate_columns_are_not_guessed_between(tmp_path, cells):
    with pytest.raises(InputError, match="any of breed, site; name them with --labels"):
        sheet(tmp_path, f"image,breed,site\na.jpg,{cells}", verb="select")


def test_columns_of_zeros_and_ones_are_all_labels(tmp_path):
    assert sheet(tmp_path, "image,sea,sun\na.jpg,0,1\nb.jpg,1,0\nc.jpg,NA,").columns == [
        "sea",
        "sun",
    ]


def test_a_table_about_masks_does_not_replace_them(tmp_path):
    masks = {
        f"masks/{name}.png": encoded(Image.new("L", (40, 20), ord(name) % 2), "PNG")
        for name in "abcd"
    }
    assert (
        read(tmp_path, IMAGES | masks | {"facts.csv": "image,site\na.jpg,x\nb.jpg,y"}).task
        == "masks"
    )


def test_the_other_cells_of_a_changed_row_stay_byte_for_byte(tmp_path):
    text = (
        'image,code,label,consent,note\n a.jpg ,"007",{}, N/A ,"a ""b"", c\nd"\nb.jpg,1,dog,yes,\n'
    )
    rewritten = changed(
        tmp_path, sheet(tmp_path, text.format("cat")), ("images/a.jpg", "label", "dog")
    )
    assert rewritten.files == {"labels.csv": text.format("dog").encode()}


def test_a_label_that_was_escaped_for_spreadsheets_is_the_same_class(tmp_path):
    assert sheet(tmp_path, "image,label\na.jpg,+ve\nb.jpg,'+ve\nc.jpg,'-ve").classes == [
        "+ve",
        "-ve",
    ]


@pytest.mark.parametrize(
    ("spelling", "more", "expected"),
    [
        ("{}", {}, "d"),
        ("images/{}.jpg", {}, "images/d.jpg"),
        ("{}.jpg", {"other/d.jpg": jpeg(9)}, "images/d.jpg"),
    ],
)
def test_a_new_row_names_its_image_as_the_other_rows_do(tmp_path, spelling, more, expected):
    text = f"id,label\n{spelling.format('a')},cat\n{spelling.format('b')},dog\n"
    dataset = sheet(write(tmp_path, more), text)
    rewritten = changed(tmp_path, dataset, ("images/d.jpg", "label", "cat"))
    assert rewritten.files == {"labels.csv": f"{text}{expected},cat\n".encode()}


def test_a_name_is_one_class_in_either_unicode_form(tmp_path):
    joined, apart = "\u00e9crou", "e\u0301crou"
    text = f"image,tags\na.jpg,{joined}\nb.jpg,{joined}|vis\nc.jpg,{apart}|vis\n"
    dataset = sheet(tmp_path / "table", text)
    assert [head.tag for head in dataset.heads] == ["vis", joined]
    edit = ("images/c.jpg", f"tags: {joined}", f"no {joined}")
    assert changed(tmp_path / "table", dataset, edit).files["labels.csv"].endswith(b"c.jpg,vis\n")

    names = f"train/{joined}/1.jpg", f"train/{joined}/2.jpg", f"val/{apart}/3.jpg", "val/vis/4.jpg"
    dataset = folders(tmp_path / "folders", *names)
    assert dataset.classes == ["vis", joined]
    moved = changed(tmp_path / "folders", dataset, ("val/vis/4.jpg", "label", joined)).moved
    assert moved == {"val/vis/4.jpg": f"val/{apart}/4.jpg"}


def test_a_test_image_gets_no_row_in_the_training_table(tmp_path):
    dataset = read(tmp_path, IMAGES | {"train.csv": CLEAN, "test.csv": "image\nd.jpg\n"})
    rewritten = changed(tmp_path, dataset, ("images/d.jpg", "label", "cat"))
    assert (
        not rewritten.files
        and "no label file lists images of its split" in rewritten.refused[0].detail
    )


def test_tags_become_a_head_each_but_a_name_may_hold_a_comma(tmp_path):
    dataset = sheet(tmp_path, "image,findings\na.jpg,Mass|Edema\nb.jpg,Mass\nc.jpg,No Finding\n")
    expected = [["Edema", "Mass"], ["no Edema", "Mass"], ["no Edema", "no Mass"], []]
    assert [*labels_of(dataset).values()] == expected
    assert sum(map(dataset.count_labels, dataset.samples)) == 3
    rewritten = changed(
        tmp_path,
        dataset,
        ("images/a.jpg", "findings: Edema", "no Edema"),
        ("images/b.jpg", "findings: Mass", "no Mass"),
        ("images/c.jpg", "findings: Mass", "Mass"),
        ("images/c.jpg", "findings: Edema", "Edema"),
    )
    assert rewritten.files["labels.csv"].endswith(b"Mass\nb.jpg,No Finding\nc.jpg,Mass|Edema\n")
    names = 'image,label\na.jpg,"tench, Tinca"\nb.jpg,hot dog\n'
    assert sheet(tmp_path, names).classes == ["hot dog", "tench, Tinca"]
    assert len(sheet(tmp_path, names, tag_separator=" ").heads) == 4


def test_the_last_tag_stays_where_an_empty_cell_would_mean_unlabelled(tmp_path):
    dataset = sheet(tmp_path, "image,tags\na.jpg,sea;sun\nb.jpg,sea\n")
    rewritten = changed(tmp_path, dataset, ("images/b.jpg", "tags: sea", "no sea"))
    assert not rewritten.files and "would have no tag" in rewritten.refused[0].detail


def test_only_changed_rows_are_written_anew(tmp_path):
    head, kept = "\ufeffMine;\r\nImage;Label;note\r\n", ' a.jpg ;"cat";"two\nlines"\r\n\r\n'
    dataset = sheet(tmp_path, head + kept + "b.jpg;dog;=x\r\nc.jpg")
    rewritten = changed(tmp_path, dataset, *((f"images/{n}.jpg", "Label", "cat") for n in "bcd"))
    rows = "b.jpg;cat;=x\r\nc.jpg;cat;\r\nd.jpg;cat;\r\n"
    assert rewritten.files == {"labels.csv": (head + kept + rows).encode()}


@given(st.text(st.sampled_from("ab ,;\"'\n\r=é"), max_size=8).map(lambda text: f"x{text}y"))
def test_any_class_name_survives_being_written(tmp_path_factory, name):
    root = tmp_path_factory.mktemp("names")
    dataset = sheet(root, CLEAN)
    dataset.classes.append(name)  # A class that is new may not have a line break in its name.
    rewritten = changed(root, dataset, ("images/c.jpg", "label", name))
    again = sheet(root, rewritten.files["labels.csv"], tag_separator="none")
    assert labels_of(again) == LABELS | {"images/c.jpg": [name]}

import pytest
from hypothesis import given
from hypothesis import strategies as st

from labelmend import InputError
from labelmend.data.formats.parsing import MalformedError
from labelmend.data.formats.yolo.reader import parse_row
from support import MIDDLE, ROW, boxes_of, jpeg, lint_of, read

CAT = [("cat", MIDDLE)]


@pytest.mark.parametrize(
    ("image", "label", "names"),
    [
        ("images/train/a.jpg", "labels/train/a.txt", {"data.yaml": "names: [cat]"}),
        ("train/images/a.jpg", "train/labels/a.txt", {"data.yaml": "names:\n  0: cat"}),
        ("Images/a b é.JPG", "Labels/a b é.TXT", {"set.yml": "path: /gone\nnames: [cat]"}),
        ("a.jpg", "a.txt", {"classes.txt": "cat\n"}),
        ("a.jpg", "labels/a.txt", {"labels/classes.txt": "\ufeffcat \r\n\r\n"}),
        ("obj/a.v2.jpg", "obj/a.v2.txt", {"cfg/obj.names": "cat", "train.txt": "obj/a.v2.jpg"}),
    ],
)
def test_layouts(tmp_path, image, label, names):
    dataset = read(tmp_path, {image: jpeg(), label: ROW} | names)
    assert (dataset.format, boxes_of(dataset), dataset.lint) == ("yolo", {image: CAT}, [])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff0 0.5 0.5 0.5 0.5\r\n\r\n",
        "  0\t.5  5e-1 0.50 0.5 ",
        "0.0 0.5 0.5 0.5 0.5",
        "0 0.25 0.25 0.75 0.3 0.5 0.75",
    ],
)
def test_spellings_of_one_box(tmp_path, text):
    dataset = read(tmp_path, {"a.jpg": jpeg(), "a.txt": text, "classes.txt": "cat"})
    assert (boxes_of(dataset), dataset.lint) == ({"a.jpg": CAT}, [])


@pytest.mark.parametrize(
    ("row", "kind", "cause"),
    [
        ("0 0.5 0.5", "malformed_label", "expected 5 values"),
        ("0 0,5 0,5 0,5 0,5", "malformed_label", "'0,5' is not a number"),
        ("0 nan 0.5 0.5 0.5", "malformed_label", "not a number"),
        ("-1 0.5 0.5 0.5 0.5", "malformed_label", "not a class index"),
        ("0 20 10 8 8", "malformed_label", "pixels"),
        ("0 1.4 0.5 0.5 0.5", "malformed_label", "far outside"),
        ("0 0.5 0.5 0 0.5", "malformed_label", "no area"),
        ("0 0.5 0.5 0.5 0.5 0.9", "malformed_label", "--extra-columns"),
        ("1 0.5 0.5 0.5 0.5", "unknown_class", "start at 1"),
    ],
)
def test_a_bad_row_is_a_finding_and_the_rest_is_kept(tmp_path, row, kind, cause):
    files = {"a.jpg": jpeg(), "a.txt": f"{ROW}\n{row}", "b.jpg": jpeg(1), "b.txt": ROW}
    dataset = read(tmp_path, files | {"classes.txt": "cat"})
    assert lint_of(dataset) == [(kind, "a.txt", "line 3")]
    assert cause in dataset.lint[0].detail
    assert boxes_of(dataset) == {"a.jpg": CAT, "b.jpg": CAT}
    assert [sample.trainable for sample in dataset.samples] == [False, True]


def test_a_slight_overhang_is_clipped(tmp_path):
    dataset = read(tmp_path, {"a.jpg": jpeg(), "a.txt": "0 0.5 0.5 1.04 0.5"})
    assert (boxes_of(dataset), dataset.lint) == ({"a.jpg": [("0", (0, 0.25, 1, 0.75))]}, [])


def test_empty_is_background_and_absent_is_unlabelled(tmp_path):
    files = {"a.jpg": jpeg(), "a.txt": ROW, "b.jpg": jpeg(1), "b.txt": "", "c.jpg": jpeg(2)}
    assert [s.trainable for s in read(tmp_path, files).samples] == [True, True, False]


def test_an_orphan_is_reported_and_a_readme_is_not(tmp_path):
    files = {"a.jpg": jpeg(), "a.txt": ROW, "gone.txt": ROW, "README.txt": "A set of 2 cats"}
    assert lint_of(read(tmp_path, files)) == [("orphan_label", "gone.txt", "")]


def test_extra_columns(tmp_path):
    files = {"a.jpg": jpeg(), "a.txt": "0 0.5 0.5 0.5 0.5 0.1 0.9", "data.yaml": "names: [cat]"}
    assert boxes_of(read(tmp_path, files, extra_columns="keypoints")) == {"a.jpg": CAT}
    assert (
        boxes_of(read(tmp_path, {"data.yaml": "names: [cat]\nkpt_shape: [1, 2]"}))["a.jpg"] == CAT
    )
    scored = {"a.txt": "0 0.5 0.5 0.5 0.5 0.9"}
    assert boxes_of(read(tmp_path, scored, extra_columns="confidence")) == {"a.jpg": CAT}


def test_names_stay_text_and_download_is_not_run(tmp_path):
    config = f"names: [no, 1.10]\ndownload: open('{tmp_path}/ran', 'w')"
    assert read(tmp_path, {"a.jpg": jpeg(), "a.txt": ROW, "data.yaml": config}).classes == [
        "no",
        "1.10",
    ]
    assert not (tmp_path / "ran").exists()


def test_each_folder_keeps_its_own_class_order(tmp_path):
    files = {"x/a.jpg": jpeg(), "x/a.txt": ROW, "x/classes.txt": "cat\ndog"}
    files |= {"y/a.jpg": jpeg(1), "y/a.txt": ROW, "y/classes.txt": "dog\ncat"}
    assert boxes_of(read(tmp_path, files)) == {"x/a.jpg": CAT, "y/a.jpg": [("dog", MIDDLE)]}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"data.yaml": "names: [cat"}, "cannot read class names from data.yaml"),
        ({"classes.txt": "cat".encode("utf-16")}, "not UTF-8"),
        ({"a.yaml": "names: [cat]", "b.yaml": "names: [dog]"}, "name different classes"),
    ],
)
def test_unusable_class_names_stop_the_run(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, {"a.jpg": jpeg(), "a.txt": ROW} | names)


@given(st.text("0123456789.-e naif\t", max_size=40))
def test_any_row_is_a_box_or_a_named_fault(line):
    try:
        index, xyxy = parse_row(line, "auto")
    except MalformedError as error:
        assert str(error)
    else:
        assert index >= 0 and len(xyxy) == 4

"""Changes land in each format's own files, and all else stays as it was."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO

from labelmend import LabelmendError
from labelmend.core.dataset import Finding
from labelmend.core.settings import Settings
from labelmend.data.formats.source import Source
from labelmend.data.rewrite import rewrite
from labelmend.storage.stores import open_store
from support import MIDDLE, ROW, boxes_of, jpeg, read, write

CORNER = (0.0, 0.0, 0.5, 0.5)
POLYGON = "0 0.25 0.25 0.75 0.25 0.5 0.75\n"
NAMES = {"classes.txt": "cat\ndog"}
NOTE = {"image_id": 7, "category_id": 3, "bbox": [10, 5, 20, 10], "area": 1, "iscrowd": 0}
OBJECT = (
    "<object><name>{}</name><truncated>1</truncated>"
    "<bndbox><xmin>10</xmin><ymin>5</ymin><xmax>30</xmax><ymax>15</ymax></bndbox></object>"
)


def mend(root, files, *edits, **options):
    """An edit is an image, the index of a box or None, and the new name and box or None."""
    dataset = read(root, files, **options)
    samples, changes = {sample.image: sample for sample in dataset.samples}, []
    for image, index, name, xyxy in edits:
        change = Finding(image=image, kind="", proposed_label=name or "", proposed_xyxy=xyxy)
        if index is not None:
            box = samples[image].boxes[index]
            change.where, change.given_xyxy = box.where, box.xyxy
            change.given_label = dataset.classes[box.label]
        changes.append(change)
    settings = Settings(data=str(root), out="unused", **options)
    return rewrite(Source(open_store(str(root)), dataset.file_digests), dataset, settings, changes)


def coco(notes, file_name="a.jpg"):
    return {
        "info": {"year": 2020},
        "images": [{"id": 7, "file_name": file_name, "license": 1}],
        "categories": [{"id": 3, "name": "cat"}, {"id": 9, "name": "dog"}],
        "annotations": [NOTE | {"id": 50 + i} | note for i, note in enumerate(notes)],
    }


def voc(*names):
    objects = "".join(OBJECT.format(name) for name in names)
    return (
        f'<annotation verified="yes"><!-- note --><filename>a.jpg</filename>{objects}</annotation>'
    )


def test_yolo_keeps_other_rows_line_ends_and_the_byte_order_mark(tmp_path):
    rows = b"\xef\xbb\xbf0  .5 .5 .5 .5\r\n\r\n0 .5 .5 .5 .5\r\n0 .5 .5 .50 .5\r\n0\t.5 .5 .5 .5"
    edits = [("a.jpg", 1, None, None), ("a.jpg", 2, "dog", MIDDLE), ("a.jpg", None, "dog", CORNER)]
    assert mend(tmp_path, NAMES | {"a.jpg": jpeg(), "a.txt": rows}, *edits).files == {
        "a.txt": b"\xef\xbb\xbf0  .5 .5 .5 .5\r\n\r\n1 .5 .5 .50 .5\r\n0\t.5 .5 .5 .5\r\n"
        b"1 0.250000 0.250000 0.500000 0.500000\r\n"
    }


@pytest.mark.parametrize(
    ("rows", "edit", "outcome"),
    [
        (POLYGON, ("a.jpg", 0, "dog", MIDDLE), {"a.txt": b"1" + POLYGON[1:].encode()}),
        (POLYGON, ("a.jpg", 0, "cat", CORNER), "has a polygon"),
        (POLYGON, ("b.jpg", None, "cat", CORNER), "would not load among polygons"),
        (ROW + "oops", ("a.jpg", None, "cat", CORNER), "has lint"),
        (ROW, ("c.jpg", None, "cat", CORNER), "of another image"),
        (ROW, ("b.jpg", None, None, None), {"b.txt": b""}),
    ],
)
def test_what_would_lose_something_is_refused(tmp_path, rows, edit, outcome):
    images = {name: jpeg(i) for i, name in enumerate(("a.jpg", "b.jpg", "c.jpg", "c.png", "d.jpg"))}
    result = mend(
        tmp_path, NAMES | images | {"a.txt": rows, "d.txt": rows.removesuffix("oops")}, edit
    )
    if isinstance(outcome, dict):
        assert (result.files, result.refused) == (outcome, [])
    else:
        assert (result.files, result.made) == ({}, [])
        assert outcome in result.refused[0].detail


def test_one_file_of_plain_boxes_does_not_let_more_in_among_polygons(tmp_path):
    files = {f"{name}.jpg": jpeg(seed) for seed, name in enumerate("abcd")}
    files |= NAMES | {"a.txt": POLYGON, "b.txt": POLYGON, "c.txt": ROW}
    result = mend(tmp_path, files, ("d.jpg", None, "cat", CORNER))
    assert not result.files and "among polygons" in result.refused[0].detail


def test_coco_keeps_ids_and_attributes_and_loads(tmp_path):
    document = coco([{"attributes": {"x": 1}}, {}, {"category_id": 9, "own": "é"}], "img/a.jpg")
    files = {"img/a.jpg": jpeg(), "img/b.jpg": jpeg(1), "c.json": document}
    edits = [("img/a.jpg", 1, None, None), ("img/a.jpg", 2, "cat", CORNER)]
    write(tmp_path, mend(tmp_path, files, *edits, ("img/b.jpg", None, "dog", MIDDLE)).files)
    loaded = COCO(tmp_path / "c.json")
    assert loaded.dataset["info"] == document["info"]
    assert loaded.anns == {
        50: document["annotations"][0],
        52: NOTE | {"id": 52, "own": "é", "bbox": [0, 0, 20, 10], "area": 200},
        53: NOTE | {"id": 53, "image_id": 8, "category_id": 9, "area": 200},
    }
    assert loaded.imgs[8] == {"id": 8, "file_name": "img/b.jpg", "width": 40, "height": 20}


def test_a_coco_box_with_a_mask_is_not_moved(tmp_path):
    files = {"a.jpg": jpeg(), "c.json": coco([{"segmentation": [[10, 5, 30, 5, 20, 15]]}])}
    result = mend(tmp_path, files, ("a.jpg", 0, "cat", CORNER))
    assert not result.files and "a mask" in result.refused[0].detail


def test_voc_keeps_the_rest_of_the_tree_and_names_stay_text(tmp_path):
    files = {"JPEGImages/a.jpg": jpeg(), "JPEGImages/b.jpg": jpeg(1)}
    files["Annotations/a.xml"] = voc("cat", "cat", "&lt;b&gt;")
    edits = [(0, None, None), (1, "<b>", CORNER)]
    edits = [("JPEGImages/a.jpg", *edit) for edit in edits]
    written = mend(tmp_path, files, *edits, ("JPEGImages/b.jpg", None, "<b>", MIDDLE)).files
    text = written["Annotations/a.xml"].decode()
    assert 'verified="yes"><!-- note -->' in text and OBJECT.format("&lt;b&gt;") in text
    assert text.count("<truncated>1<") == 2
    assert ElementTree.fromstring(written["Annotations/b.xml"]).findtext("size/width") == "40"
    assert boxes_of(read(tmp_path, written)) == {
        "JPEGImages/a.jpg": [("<b>", CORNER), ("<b>", MIDDLE)],
        "JPEGImages/b.jpg": [("<b>", MIDDLE)],
    }


FIXES = st.tuples(st.sampled_from(["cat", "dog"]), st.sampled_from([MIDDLE, CORNER]))
LABELS = {
    "yolo": NAMES | {"a.txt": ROW * 2 + "1" + ROW[1:]},
    "coco": {"c.json": json.dumps(coco([{}, {}, {"category_id": 9}]))},
    "voc": {"a.xml": voc("cat", "cat", "dog")},
}


@given(
    st.sampled_from(list(LABELS)),
    st.dictionaries(st.integers(0, 1), FIXES | st.just((None, None))),
    st.lists(st.tuples(st.sampled_from(["a.jpg", "b.jpg"]), FIXES), max_size=3),
)
def test_any_changes_read_back_as_made(tmp_path_factory, format, altered, added):
    root = tmp_path_factory.mktemp("any")
    edits = [("a.jpg", index, *fix) for index, fix in altered.items()]
    edits += [(image, None, *fix) for image, fix in added]
    written = mend(root, LABELS[format] | {"a.jpg": jpeg(), "b.jpg": jpeg(1)}, *edits).files
    kept = [altered.get(i, (name, MIDDLE)) for i, name in enumerate(("cat", "cat", "dog"))]
    expected = {"a.jpg": [box for box in kept if box[0]], "b.jpg": []}
    for image, fix in added:
        expected[image].append(fix)
    result = read(root, written)
    assert (boxes_of(result), result.lint) == (expected, [])


def test_a_label_file_edited_during_the_run_stops_it(tmp_path):
    dataset = read(tmp_path, {"a.jpg": jpeg(), "a.txt": ROW})
    source = Source(open_store(str(write(tmp_path, {"a.txt": ROW * 2}))), dataset.file_digests)
    change = Finding(image="a.jpg", kind="spurious", where="line 1", given_xyxy=MIDDLE)
    with pytest.raises(LabelmendError, match="changed during the run"):
        rewrite(source, dataset, Settings(data="", out=""), [change])

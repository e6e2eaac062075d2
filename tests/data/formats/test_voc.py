import pytest

from support import MIDDLE, boxes_of, encoded, jpeg, lint_of, picture, read

CAT = [("cat", MIDDLE)]


def thing(name="cat", xmin="10.0", more=""):
    edges = f"<xmin>{xmin}</xmin><ymin>5</ymin><xmax>30</xmax><ymax>15</ymax>"
    return f"<object><name> {name} </name>{more}<bndbox>{edges}</bndbox></object>"


def voc(*things, filename="a.jpg", size=(40, 20)):
    return (
        f"<annotation><filename>{filename}</filename><path>/gone/{filename}</path>"
        f"<size><width>{size[0]}</width><height>{size[1]}</height></size>{''.join(things)}</annotation>"
    )


@pytest.mark.parametrize(
    ("file", "filename"), [("a.xml", "a.jpg"), ("a.xml", "old.png"), ("other.xml", "a.jpg")]
)
def test_the_image_is_found_by_filename_or_by_stem(tmp_path, file, filename):
    dataset = read(
        tmp_path,
        {
            "JPEGImages/a.jpg": jpeg(),
            "SegmentationClass/a.png": encoded(picture(), "PNG"),
            f"Annotations/{file}": voc(thing(), filename=filename, size=(0, 0)),
        },
    )
    assert (dataset.format, boxes_of(dataset), dataset.lint) == (
        "voc",
        {"JPEGImages/a.jpg": CAT},
        [],
    )


def test_a_stale_filename_does_not_take_another_image(tmp_path):
    files = {"a.jpg": jpeg(), "a.xml": voc(thing()), "b.jpg": jpeg(1), "b.xml": voc(thing("dog"))}
    assert boxes_of(read(tmp_path, files)) == {"a.jpg": CAT, "b.jpg": [("dog", MIDDLE)]}


def test_parts_are_no_objects_and_difficult_is_ignored(tmp_path):
    part = thing("head", "20").replace("object", "part")
    things = thing(more=part), thing(more="<difficult>1</difficult>")
    [sample] = read(tmp_path, {"a.jpg": jpeg(), "a.xml": voc(*things)}).samples
    assert [(box.xyxy, box.ignore) for box in sample.boxes] == [(MIDDLE, False), (MIDDLE, True)]


def test_faults_name_their_place(tmp_path):
    entity = '<!DOCTYPE a [<!ENTITY x "y">]><annotation>&x;</annotation>'
    files = {f"{name}.jpg": jpeg(seed) for seed, name in enumerate("abcd")}
    files |= {"a.xml": voc(thing(), size=(20, 40)), "b.xml": voc(thing(), thing(xmin="ten"))}
    dataset = read(tmp_path, files | {"c.xml": "<annotation>\n<object>", "d.xml": entity})
    assert lint_of(dataset) == [
        ("size_mismatch", "a.xml", ""),
        ("malformed_label", "b.xml", "object 2"),
        ("malformed_label", "c.xml", "line 2"),
        ("malformed_label", "d.xml", ""),
    ]
    assert "swapped" in dataset.lint[0].detail

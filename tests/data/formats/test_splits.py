import pytest

from labelmend import InputError
from support import ROW, jpeg, read

XML = "<annotation><object><name>a</name><bndbox>{}</bndbox></object></annotation>".format(
    "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
)


def yolo(*images):
    labels = {image.replace("images", "labels").replace("jpg", "txt"): ROW for image in images}
    return labels | {image: jpeg(seed) for seed, image in enumerate(images)}


def coco(image):
    note = {"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9]}
    images, categories = [{"id": 1, "file_name": image}], [{"id": 1, "name": "a"}]
    return {"images": images, "annotations": [note], "categories": categories}


def config(text):
    return {"data.yaml": f"names: [a]\n{text}"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (yolo("images/train2017/a.jpg", "images/val2017/b.jpg"), "train val"),
        (yolo("Test/images/a.jpg", "valid/images/b.jpg"), "test val"),
        (yolo("test_tubes/a.jpg", "val.jpg"), "train train"),
        (yolo("a/1.jpg", "b/2.jpg") | config("path: /old\ntrain: [a]\ntest: ../b"), "train test"),
        (yolo("a/1.jpg", "b/2.jpg") | config("path: C:\\x\\b\ntrain: ../a\nval: ."), "train val"),
        (yolo("val/1.jpg", "val/2.jpg") | config("train: val\nval: val"), "train train"),
        (yolo("1.jpg", "2.jpg") | config("val: l.txt") | {"l.txt": "./2.jpg"}, "train val"),
        (yolo("obj/1.jpg", "obj/2.jpg") | {"valid.txt": "data/obj/1.jpg\r\n"}, "val train"),
        (
            {"a.jpg": jpeg(), "b.jpg": jpeg(1), "instances_val2017.json": coco("a.jpg")},
            "val train",
        ),
        (
            {"JPEGImages/a.1.jpg": jpeg(), "JPEGImages/b.jpg": jpeg(1), "Annotations/b.xml": XML}
            | {"ImageSets/Main/test.txt": "a.1\n", "ImageSets/Segmentation/val.txt": "b\n"},
            "test train",
        ),
    ],
)
def test_splits_as_people_state_them(tmp_path, files, expected):
    assert " ".join(sample.split for sample in read(tmp_path, files).samples) == expected


def test_a_list_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path):
    with pytest.raises(InputError, match=r"val\.txt is unreadable: not UTF-8"):
        read(tmp_path, yolo("a.jpg") | {"val.txt": "a.jpg".encode("utf-16")})


def test_a_record_of_changes_that_cannot_be_read_is_lint(tmp_path):
    dataset = read(tmp_path, yolo("a.jpg") | {"changes.csv": "image;kind;confidence"})
    assert [finding.kind for finding in dataset.lint] == ["unreadable_changes"]

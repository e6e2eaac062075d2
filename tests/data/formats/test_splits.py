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


def table(header, first, second):
    text = f"image,label,{header}\na.jpg,x,{first}\nb.jpg,y,{second}\n"
    return {"a.jpg": jpeg(), "b.jpg": jpeg(1), "labels.csv": text}


def cvat(*subsets):
    box = '<box label="a" xtl="1" ytl="1" xbr="9" ybr="9"/>'
    images = (
        f'<image name="{name}.jpg" subset="{subset}" width="40" height="20">{box}</image>'
        for name, subset in zip("ab", subsets, strict=True)
    )
    return f"<annotations><version>1.1</version>{''.join(images)}</annotations>"


def layouts(name):
    """Return datasets with one image in `train` and one, `b.jpg`, in the split of this name."""
    flat = {"a.jpg": jpeg(), "b.jpg": jpeg(1)}
    rows = "image,label\n{}.jpg,{}\n".format
    return {
        "folders": yolo("images/train/a.jpg", f"images/{name}/b.jpg"),
        "class folders": {"train/x/a.jpg": jpeg(), f"{name}/y/b.jpg": jpeg(1)},
        "column": table("split", "train", name),
        "tables": flat | {"train.csv": rows("a", "x"), f"{name}.csv": rows("b", "y")},
        "table beside boxes": yolo(*flat) | {"s.csv": f"image,split\na.jpg,train\nb.jpg,{name}"},
        "lists": yolo(*flat) | {"train.txt": "a.jpg", f"{name}.txt": "b.jpg"},
        "yaml": yolo("p/a.jpg", "q/b.jpg") | config(f"train: p\n{name}: q"),
        "coco": flat | {"x_train.json": coco("a.jpg"), f"x_{name}.json": coco("b.jpg")},
        "voc": flat | {"xml/train/a.xml": XML, f"xml/{name}/b.xml": XML},
        "cvat": flat | {"annotations.xml": cvat("train", name)},
    }


@pytest.mark.parametrize("layout", layouts(""))
@pytest.mark.parametrize(
    ("name", "split"),
    [("dev", "val"), ("Hold-out", "test"), ("eval", "test"), ("val2017", "val"), ("gold", "test")],
)
def test_a_split_is_held_out_under_any_name(tmp_path, layout, name, split):
    dataset = read(tmp_path, layouts(name)[layout], verb="mend")
    by_name = {s.image[-5:]: (s.split, s.held_out) for s in dataset.samples}
    assert by_name == {"a.jpg": ("train", False), "b.jpg": (split, True)}
    assert any("unknown name" in n and name in n for n in dataset.notes) == (name == "gold")


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (yolo("dev/train/a.jpg", "dev/val/b.jpg"), "train val"),
        (yolo("train/a.jpg") | {"unsorted/b.jpg": jpeg(1)}, "train train"),
        (yolo("i/1.jpg", "i/v/2.jpg") | config("train: i\nval: i/v"), "train val"),
        (yolo("1.jpg", "2.jpg") | {"trainval.txt": "1\n2", "val.txt": "2.jpg 7"}, "train val"),
        (yolo("1.jpg", "2.jpg") | {"train.txt": "1", "all.txt": "1\n2"}, "train train"),
        (yolo("1.jpg", "2.jpg") | {"07_train.txt": "1", "07_test.txt": "2"}, "train test"),
        (yolo("1.jpg", "2.jpg") | {"eval_scores.csv": "image,iou\n1.jpg,1"}, "train train"),
        (yolo("a/1.jpg", "b/2.jpg") | {"d.yaml": "train: a\nval: b\nnc: 1"}, "train val"),
        (table("stage", "training", "holdout"), "train test"),
        (table("Usage", "Training", "PublicTest"), "train test"),
        (table("is_valid", "False", "True"), "train val"),
        (table("is_valid", "True", "True"), "train train"),
        (table("is_train", "1", "0"), "train test"),
        (table("set", "march", "march"), "train train"),
        (yolo("train/a.jpg", "val/b.jpg") | {"s.csv": "image,set\na,may\nb,may"}, "train val"),
        (table("split", "", "val"), "train val"),
        ({"a.jpg": jpeg(), "b.jpg": jpeg(1), "x.xml": cvat("default", "Test")}, "train test"),
        (
            {"invalid/a.jpg": jpeg(), "valid/b.jpg": jpeg(1)}
            | {"l.csv": "image,label\na.jpg,invalid\nb.jpg,valid"},
            "train train",
        ),
    ],
)
def test_names_that_could_mislead(tmp_path, files, expected):
    assert " ".join(sample.split for sample in read(tmp_path, files).samples) == expected


@pytest.mark.parametrize(("kind", "split"), [("wrong_class", "test"), ("pseudo_label", "train")])
def test_a_folder_keeps_its_role_after_it_was_mended(tmp_path, kind, split):
    files = yolo("train/a.jpg", "x/b.jpg")
    files["changes.csv"] = f"image,kind,confidence\nx/b.jpg,{kind},0.9\n"
    assert [sample.split for sample in read(tmp_path, files).samples] == ["train", split]


def test_an_image_that_two_label_files_list_is_held_out(tmp_path):
    both = coco("a.jpg")
    both["images"].append(both["images"][0] | {"id": 99, "file_name": "b.jpg"})
    files = {"a.jpg": jpeg(), "b.jpg": jpeg(1), "train.json": both, "val.json": coco("b.jpg")}
    assert [sample.split for sample in read(tmp_path, files).samples] == ["train", "val"]


def test_a_labelled_image_in_no_split_is_named(tmp_path):
    [note] = read(tmp_path, yolo("1.jpg", "2.jpg") | {"train.txt": "1.jpg"}).notes
    assert "in no split" in note and "2.jpg" in note


def test_with_only_splits_of_unknown_name_mend_stops_and_names_them(tmp_path):
    with pytest.raises(InputError, match=r"--held-out none.*unknown name.*A \(1\), B \(1\)"):
        read(tmp_path, table("split", "A", "B"), verb="mend")


def test_a_list_that_cannot_be_read_is_not_taken_for_an_empty_one(tmp_path):
    with pytest.raises(InputError, match=r"val\.txt is unreadable: not UTF-8"):
        read(tmp_path, yolo("a.jpg") | {"val.txt": "a.jpg".encode("utf-16")})


def test_a_record_of_changes_that_cannot_be_read_is_lint(tmp_path):
    dataset = read(tmp_path, yolo("a.jpg") | {"changes.csv": "image;kind;confidence"})
    assert [finding.kind for finding in dataset.lint] == ["unreadable_changes"]

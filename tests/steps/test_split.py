"""`split`, in every format. The copy is read again, and its files are looked at."""

import json
from collections import Counter

import pytest
import yaml
from PIL import Image

import box_formats
import labelmend
from labelmend import InputError
from support import ROW, encoded, jpeg, picture, read, snapshot, table, write

COUNT = 20
SCENE = {
    n: [box_formats.Thing(n, box_formats.CLASSES[n % 2], (2 + n / 2, 2, 20, 12))]
    for n in range(COUNT)
}
PHOTOS = {f"images/{n}.jpg": jpeg(n) for n in range(COUNT)}
CLASSES = {n: ("nut", "bolt")[n % 2] for n in range(COUNT)}


def mask(n):
    image = Image.new("L", (40, 20))
    image.paste(1, (0, 0, 10 + n, 20))
    return encoded(image, "PNG")


def rows(header, row, numbers=range(COUNT)):
    return "".join(f"{line}\n" for line in (*header, *map(row, numbers)))


def hugging_face_line(n):
    objects = {"bbox": [[1, 1, n + 5, 9], [2, 2, 5, 5]], "category": ["nut", "bolt"]}
    return json.dumps({"file_name": f"images/{n}.jpg", "objects": objects})


def voc_masks():
    photos = {f"JPEGImages/{n}.jpg": jpeg(n) for n in range(COUNT)}
    files = {f"SegmentationClass/{n}.png": mask(n) for n in range(COUNT)}
    return photos | files | {"ImageSets/Segmentation/trainval.txt": rows([], str)}


BOX_FORMATS = ("yolo", "coco", "voc", "cvat", "label_studio", "labelme", "kili")
DATASETS = {
    **{name: PHOTOS | getattr(box_formats, name)(SCENE, "boxes") for name in BOX_FORMATS},
    "darknet": PHOTOS
    | {f"images/{n}.txt": ROW for n in range(COUNT)}
    | {"train.txt": rows([], lambda n: f"images/{n}.jpg")},
    "csv": PHOTOS | {"labels.csv": rows(["image,label"], lambda n: f"{n}.jpg,{CLASSES[n]}")},
    "train.csv": PHOTOS | {"train.csv": rows(["id,label"], lambda n: f"{n},{CLASSES[n]}")},
    "no header": PHOTOS | {"labels.csv": rows([], lambda n: f"{n}.jpg,{CLASSES[n]}")},
    "csv boxes": PHOTOS
    | {
        "train.csv": rows(
            ["image,class,x1,y1,x2,y2"], lambda n: f"{n // 2}.jpg,nut,1,1,{n + 5},9", range(36)
        )
        + "18.jpg,nut,1,1,5,5\n19.jpg,nut,1,1,6,6"
    },
    "jsonl": PHOTOS | {"metadata.jsonl": rows([], hugging_face_line)},
    "dota": PHOTOS
    | {f"labelTxt/{n}.txt": f"1 1 {n + 9} 1 {n + 9} 9 1 9 nut 0" for n in range(COUNT)},
    "folders": {f"{CLASSES[n]}/{n}.jpg": jpeg(n) for n in range(COUNT)},
    "masks": PHOTOS | {f"masks/{n}.png": mask(n) for n in range(COUNT)},
    "voc masks": voc_masks(),
}
EXPECTED_FILES = {
    "yolo": ["val/images", "val/labels", "data.yaml"],
    "coco": ["all_train.json", "all_val.json", "all_test.json"],
    "voc": ["ImageSets/Main/val.txt", "Annotations/3.xml"],
    "cvat": ["all_val.xml"],
    "label_studio": ["export_val.json"],
    "labelme": ["images/val"],
    "kili": ["assets_val.json"],
    "darknet": ["val.txt", "test.txt", "images/3.txt"],
    "csv": ["labels.csv"],
    "train.csv": ["val.csv", "test.csv"],
    "no header": ["labels_val.csv"],
    "csv boxes": ["val.csv"],
    "jsonl": ["val/metadata.jsonl", "val/images"],
    "dota": ["val/images", "val/labelTxt"],
    "folders": ["val/nut", "test/bolt"],
    "masks": ["val/images", "val/masks"],
    "voc masks": ["ImageSets/Segmentation/val.txt", "ImageSets/Segmentation/trainval.txt"],
}


def contents(root):
    """Return each image's digest, labels and split."""
    dataset = read(root, verb="check")
    assert not [f for f in dataset.lint if f.kind not in ("split_leak", "conflicting_duplicate")]
    return {s.image: (s.digest, dataset.labels_of(s), s.split) for s in dataset.samples}


@pytest.mark.parametrize("name", DATASETS)
def test_every_format_is_split_and_then_repaired_with_its_labels_whole(tmp_path, name):
    before = snapshot(data := write(tmp_path / "data", DATASETS[name]))
    summary = labelmend.split(data, tmp_path / "first", val=0.3, test=0.2)
    assert summary.images_per_split == {"train": 10, "val": 6, "test": 4}
    first = tmp_path / "first/dataset"
    assert all((first / file).exists() for file in EXPECTED_FILES[name])
    given, written, listed = contents(data), contents(first), table(tmp_path / "first/splits.csv")
    assert written == {r["path"]: (*given[r["image"]][:2], r["split"]) for r in listed}
    assert snapshot(data) == before

    # One validation and one test image become near-duplicates of training images.
    paths = {
        split: [r["path"] for r in listed if r["split"] == split]
        for split in ("train", "val", "test")
    }
    leaks = paths["val"][0], paths["test"][0]
    for leak, original in zip(leaks, paths["train"], strict=False):
        Image.open(first / original).save(first / leak, quality=60)
    summary = labelmend.split(first, tmp_path / "second")
    assert summary.repaired and summary.moved_images == 2
    given, listed = contents(first), table(tmp_path / "second/splits.csv")
    assert contents(tmp_path / "second/dataset") == {
        r["path"]: (
            *given[r["image"]][:2],
            "train" if r["image"] in leaks else given[r["image"]][2],
        )
        for r in listed
    }
    assert all(r["path"] == r["image"] for r in listed if r["image"] not in leaks)
    assert "split_leak" not in labelmend.check(tmp_path / "second/dataset", tmp_path / "c").findings
    if name == "jsonl":
        lines = (tmp_path / "second/dataset/train/metadata.jsonl").read_text().splitlines()
        assert len(lines) == 12 and set(lines) < set(map(hugging_face_line, range(COUNT)))
    if name == "voc masks":
        lists = tmp_path / "second/dataset/ImageSets/Segmentation"
        assert len((lists / "trainval.txt").read_text().split()) == 17


def test_classes_are_stratified_groups_stay_whole_and_copies_are_dropped(tmp_path):
    labels = {n: "rare" if n < 10 else "common" for n in range(100)}
    files = {f"{n}.jpg": jpeg(n) for n in labels} | {"copy.jpg": jpeg(50), "other.jpg": jpeg(51)}
    lines = [f"{n}.jpg,{label},p{n if n < 40 else n // 3 * 3}" for n, label in labels.items()]
    lines += ["copy.jpg,common,", "other.jpg,rare,"]
    files["labels.csv"] = "\n".join(["image,label,patient", *lines])
    summary = labelmend.split(write(tmp_path / "data", files), tmp_path / "out", val=0.2, test=0.1)
    assert summary.classes["rare"]["val"] == 2 and summary.classes["rare"]["test"] == 1
    assert abs(summary.images_per_split["val"] - 20) <= 1
    written = table(tmp_path / "out/dataset/labels.csv")
    patients = [(row["patient"], row["split"]) for row in written if row["patient"]]
    assert len(set(patients)) == len(dict(patients))
    split_of = {row["image"]: row["split"] for row in written}
    assert "copy.jpg" not in split_of and not (tmp_path / "out/dataset/copy.jpg").exists()
    assert split_of["other.jpg"] == split_of["51.jpg"] and "labels differ: 1" in summary.notes[0]
    again = labelmend.split(tmp_path / "data", tmp_path / "out", val=0.2, test=0.1, seed=1)
    assert again.images_per_split and table(tmp_path / "out/dataset/labels.csv") != written


def test_a_repair_renames_a_namesake_and_gives_coco_records_free_ids(tmp_path):
    def document(categories, count):
        images = [{"id": n, "file_name": f"{n}.jpg"} for n in range(count)]
        box = {"category_id": categories.index("nut"), "bbox": [1, 1, 9, 9], "remark": "kept"}
        annotations = [{"id": n, "image_id": n} | box for n in range(count)]
        named = [{"id": n, "name": name} for n, name in enumerate(categories)]
        return {"images": images, "annotations": annotations, "categories": named}

    files = {f"train/{n}.jpg": jpeg(n) for n in range(4)}
    files |= {"valid/0.jpg": encoded(picture(2), quality=50), "valid/1.jpg": jpeg(3)}
    files |= {"valid/2.jpg": jpeg(9), "valid/_annotations.coco.json": document(["bolt", "nut"], 3)}
    files["train/_annotations.coco.json"] = document(["nut", "bolt"], 4)
    summary = labelmend.split(write(tmp_path / "data", files), tmp_path / "out")
    assert (summary.moved_images, summary.left_out_images) == (1, 1)
    train = json.loads((tmp_path / "out/dataset/train/_annotations.coco.json").read_text())
    assert train["images"][-1] == {"id": 4, "file_name": "0-2.jpg"}
    assert train["annotations"][-1] == train["annotations"][0] | {"id": 4, "image_id": 4}
    assert [path.name for path in (tmp_path / "out/dataset/valid").glob("*.jpg")] == ["2.jpg"]


def test_yolo_gets_a_data_yaml_and_a_pool_stays_out_of_the_held_out_splits(tmp_path):
    files = {f"images/train2017/{n}.jpg": jpeg(n) for n in range(COUNT)}
    files |= {f"labels/train2017/{n}.txt": ROW for n in range(COUNT)} | {"classes.txt": "nut"}
    files |= {f"unlabelled/u{n}.jpg": encoded(picture(n), quality=50) for n in range(COUNT + 5)}
    labelmend.split(write(tmp_path / "data", files), tmp_path / "out", val=0.25, test=0)
    config = yaml.safe_load((tmp_path / "out/dataset/data.yaml").read_text())
    assert config == {"train": "images/train2017", "val": "images/val2017", "names": {0: "nut"}}
    pool = [row for row in table(tmp_path / "out/splits.csv") if "unlabelled/" in row["image"]]
    assert Counter(row["split"] for row in pool) == {"train": COUNT, "": 5}


def test_what_cannot_be_split_is_refused_and_nothing_is_written(tmp_path):
    data = write(tmp_path / "data", DATASETS["folders"])
    for options, message in [
        ({"val": 0.6, "test": 0.5}, "must add up"),
        ({"group": "patient"}, "matches the path of no image"),
        ({"group": "jpg"}, "no image would be left in val.*the largest has 20"),
    ]:
        with pytest.raises(InputError, match=message):
            labelmend.split(data, tmp_path / "out", **options)
    files = {f"train/{CLASSES[n]}/{n}.jpg": jpeg(n) for n in range(6)}
    files |= {"extra/nut/a.jpg": encoded(picture(0), quality=50), "extra/bolt/b.jpg": jpeg(9)}
    with pytest.raises(InputError, match="cannot state the new splits: extra/nut/a"):
        labelmend.split(write(tmp_path / "odd", files), tmp_path / "out")
    files = DATASETS["darknet"] | {"test.txt": "Remember to take more photos."}
    with pytest.raises(InputError, match=r"test\.txt has the name of a file that split makes"):
        labelmend.split(write(tmp_path / "taken", files), tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_a_repair_changes_the_subset_and_the_folder_in_a_cvat_project(tmp_path):
    subsets = {n: "Train" if n < 3 else "Validation" for n in range(5)}
    files = {f"images/{subset}/{n}.jpg": jpeg(n) for n, subset in subsets.items()}
    files["images/Validation/3.jpg"] = encoded(picture(0), quality=50)
    image = '<image id="{0}" name="{0}.jpg" subset="{1}"><tag label="c{0}"/></image>'
    images = "".join(image.format(*pair) for pair in subsets.items())
    files["annotations.xml"] = f"<annotations>{images}</annotations>"
    labelmend.split(write(tmp_path / "data", files), tmp_path / "out")
    assert 'name="3.jpg" subset="Train"' in (tmp_path / "out/dataset/annotations.xml").read_text()
    assert (tmp_path / "out/dataset/images/Train/3.jpg").exists()

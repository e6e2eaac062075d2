"""Boxes as tools and converters leave them."""

import json

import numpy as np
import pytest

from class_datasets import changed, labels_of
from labelmend.core.dataset import Finding
from labelmend.data import mask_files
from labelmend.storage.stores import open_store
from round_trips import mend
from support import MIDDLE, boxes_of, encoded, jpeg, picture, read

IMAGES = {f"images/p{n}.jpg": jpeg(n) for n in range(2)}
BOXES = {"images/p0.jpg": [("nut", MIDDLE)], "images/p1.jpg": [("bolt", MIDDLE)]}
NAMES = dict(enumerate(["nut", "bolt"]))
REGION = {"x": 25, "y": 25, "width": 50, "height": 50}
VOC = (
    "<annotation><filename>p{}.jpg</filename><object><name>{}</name><bndbox><xmin>10</xmin>"
    "<ymin>5</ymin><xmax>30</xmax><ymax>15</ymax></bndbox></object></annotation>"
)


def result(kind, from_name, **value):
    return {"id": "a", "type": kind, "from_name": from_name, "to_name": "image", "value": value}


def task(n, *results):
    return {"data": {"image": f"s3://parts/p{n}.jpg"}, "annotations": [{"result": results}]}


def rename_first(root, dataset, name):
    sample = dataset.samples[0]
    [box] = sample.boxes
    given = {"where": box.where, "given_label": dataset.classes[box.label], "given_xyxy": box.xyxy}
    proposed = {"proposed_label": name, "proposed_xyxy": box.xyxy}
    fix = Finding(image=sample.image, kind="wrong_class", **given, **proposed)
    assert mend(root, dataset, [fix])[1] == []
    assert boxes_of(read(root))[sample.image] == [(name, box.xyxy)]


def test_label_studio_rectangles_are_named_by_their_choices(tmp_path):
    def region(name):
        return (
            result("rectangle", "box", **REGION),
            result("choices", "hidden", **REGION, choices=["no"]),
            result("choices", "kind", **REGION, choices=[name]),
        )

    export = json.dumps([task(n, *region(name)) for n, name in NAMES.items()])
    dataset = read(tmp_path, IMAGES | {"export.json": export})
    assert (boxes_of(dataset), dataset.lint) == (BOXES, [])
    rename_first(tmp_path, dataset, "bolt")


@pytest.mark.parametrize("extension", [".json", ""])
def test_label_studio_target_storage(tmp_path, extension):
    files = {
        f"done/{n}{extension}": {
            "task": {"data": task(n)["data"]},
            "result": [result("rectanglelabels", "label", **REGION, rectanglelabels=[name])],
        }
        for n, name in NAMES.items()
    }
    dataset = read(tmp_path, IMAGES | files)
    assert (boxes_of(dataset), dataset.lint) == (BOXES, [])
    rename_first(tmp_path, dataset, "bolt")
    assert json.loads((tmp_path / f"done/0{extension}").read_text()).keys() == {"task", "result"}


@pytest.mark.parametrize(
    "unknown",
    [
        result("bitmasklabels", "paint", imageDataURL="data:", bitmasklabels=["nut"]),
        result("hologram", "new", depth=3),
        result("rectangle", "box", **REGION),
        result("textarea", "caption", text=["a nut"]),
    ],
    ids=lambda unknown: unknown["type"],
)
def test_a_result_that_is_not_understood_is_never_background(tmp_path, unknown):
    dataset = read(tmp_path, IMAGES | {"x.json": json.dumps([task(0, unknown)])}, verb="check")
    assert [finding.kind for finding in dataset.lint] == ["malformed_label"]
    assert not dataset.samples[0].trainable


def test_a_taxonomy_holds_classes(tmp_path):
    tasks = [task(n, result("taxonomy", "part", taxonomy=[["metal", NAMES[n]]])) for n in NAMES]
    dataset = read(tmp_path, IMAGES | {"x.json": json.dumps(tasks)})
    assert [*labels_of(dataset).values()] == [["metal / nut"], ["metal / bolt"]]
    files = changed(tmp_path, dataset, ("images/p0.jpg", "part", "metal / bolt")).files
    first, second = (one["annotations"] for one in json.loads(files["x.json"]))
    assert first == second


def test_cvat_paints_in_the_order_of_z(tmp_path):
    nut = '<polygon label="nut" points="4,4;14,4;14,9;4,9" z_order="1"/>'
    tray = '<polygon label="tray" points="0,0;30,0;30,15;0,15" z_order="0"/>'
    export = f'<annotations><image name="p0.jpg">{nut}{tray}</image></annotations>'
    dataset = read(tmp_path, IMAGES | {"x.xml": export}, task="masks")
    mask = mask_files.load(open_store(str(tmp_path)), dataset.mask_encoding, dataset.samples[0])
    assert [dataset.classes[k] for k in mask[np.ix_([6], [6, 20])][0]] == ["nut", "tray"]


def test_a_region_to_ignore_is_no_class(tmp_path):
    shapes = [
        {"label": name, "points": [[x, 5], [x + 9, 5], [x + 9, 15]]}
        for name, x in (("nut", 1), ("__ignore__", 20))
    ]
    dataset = read(tmp_path, IMAGES | {"images/p0.json": {"imagePath": "p0.jpg", "shapes": shapes}})
    assert dataset.classes == ["nut"]
    assert [box.ignore for box in dataset.samples[0].boxes] == [False, True]


def coco(crowds, size=(40, 20)):
    boxes = [{"image_id": n, "category_id": n, "bbox": [10, 5, 20, 10]} for n in NAMES]
    images = [{"id": n, "file_name": f"p{n}.jpg"} for n in NAMES]
    return {
        "images": [image | {"width": size[0], "height": size[1]} for image in images],
        "categories": [{"id": n, "name": name} for n, name in NAMES.items()],
        "annotations": [box | {"iscrowd": crowd} for box, crowd in zip(boxes, crowds, strict=True)],
    }


def test_crowds_are_objects_only_if_there_is_nothing_else(tmp_path):
    dataset = read(tmp_path, IMAGES | {"x.json": coco([1, 1])})
    assert all(sample.objects for sample in dataset.samples) and "iscrowd" in dataset.notes[0]
    assert not read(tmp_path, {"x.json": coco([0, 1])}).samples[1].objects


def test_a_size_from_before_the_exif_rotation_is_a_finding(tmp_path):
    (exif := picture().getexif())[274] = 6
    turned = {name: encoded(picture(n, (20, 40)), exif=exif) for n, name in enumerate(IMAGES)}
    dataset = read(tmp_path, turned | {"result.json": coco([0, 0], size=(20, 40))})
    assert ["swapped" in finding.detail for finding in dataset.lint] == [True, True]


@pytest.mark.parametrize("ending", ["{}", "0.87 {}"])
def test_yolo_rows_may_end_in_a_track_id(tmp_path, ending):
    rows = {f"labels/p{n}.txt": f"{n} 0.5 0.5 0.5 0.5 {ending.format(n + 1)}" for n in NAMES}
    dataset = read(tmp_path, IMAGES | rows | {"classes.txt": "nut\nbolt"})
    assert (boxes_of(dataset), dataset.lint) == (BOXES, [])
    rename_first(tmp_path, dataset, "bolt")
    assert (tmp_path / "labels/p0.txt").read_text().endswith(ending.format(1))


def test_a_triangle_that_touches_the_edge_has_no_track_id(tmp_path):
    dataset = read(tmp_path, IMAGES | {"labels/p0.txt": "0 0.1 0.1 0.9 0.1 0.5 1"})
    assert dataset.samples[0].boxes[0].xyxy == (0.1, 0.1, 0.9, 1)


@pytest.mark.parametrize("encoding", ["GBK", "Shift_JIS", "Big5"])
def test_voc_files_are_read_in_the_encoding_that_they_declare(tmp_path, encoding):
    declaration = f'<?xml version="1.0" encoding="{encoding}"?>'
    files = {
        f"Annotations/p{n}.xml": (declaration + VOC.format(n, name)).encode(encoding)
        for n, name in enumerate("山水")
    }
    rename_first(tmp_path, read(tmp_path, IMAGES | files), "水")


@pytest.mark.parametrize(("folder", "images"), [("AnnotationsVisualization", 2), ("drawn", 4)])
def test_voc_boxes_belong_to_the_photos_and_not_to_their_previews(tmp_path, folder, images):
    files = {f"Annotations/p{n}.xml": VOC.format(n, name) for n, name in NAMES.items()}
    previews = {f"{folder}/p{n}.jpg": jpeg(5 + n) for n in NAMES}
    boxes = boxes_of(read(tmp_path, IMAGES | files | previews))
    assert len(boxes) == images and BOXES.items() <= boxes.items()

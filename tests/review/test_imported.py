"""`apply --from`: a tool's export of some images updates just those, in the dataset's format."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

import labelmend
from box_formats import PLAIN, RICHER, Thing, coco, cvat, kili, label_studio, labelme, voc, yolo
from labelmend.data.mask_edits import region_fixes
from reviews import CORNER, box_files, missing, publish, spurious, wrong_class
from support import MIDDLE, boxes_of, encoded, jpeg, read, table, write

SCENE = {
    n: [Thing(2 * n, "nut", (2, 2, 12, 12)), Thing(2 * n + 1, "écrou", (20, 4, 36, 16))]
    for n in range(3)
}
IMAGES = {f"images/{n}.jpg": jpeg(n) for n in SCENE}
TOOLS = ("label-studio", "cvat")


def exported(root, tool, top=0, edit=lambda labels: None):
    """Export the results, and return the file that the tool gives back after a person's edit."""
    labelmend.export(root / "out", root / "queue", to=tool, top=top)
    if tool == "cvat":
        tree = ElementTree.parse(root / "queue/annotations.xml")
        edit(tree.getroot())
        tree.write(root / "back.xml")
        return root / "back.xml"
    tasks = json.loads((root / "queue/tasks.json").read_text())
    tasks = [task | {"annotations": task.pop("predictions")} for task in tasks]
    edit(tasks)
    return write(root, {"back.json": json.dumps(tasks)}) / "back.json"


def apply(root, export, **options):
    return labelmend.apply(root / "data", root / "done", from_=export, **options)


@pytest.mark.parametrize("tool", [label_studio, cvat, labelme, kili])
@pytest.mark.parametrize("writer", [yolo, coco, voc])
def test_an_export_of_one_image_updates_only_that(tmp_path, writer, tool):
    given = boxes_of(read(tmp_path / "data", writer(SCENE, "boxes") | IMAGES))
    edited = {1: [Thing(0, "écrou", (2, 2, 12, 12)), Thing(1, "nut", (14, 14, 18, 18))]}
    summary = apply(tmp_path, write(tmp_path / "export", tool(edited, "boxes")))
    assert (summary.reviewed_images, summary.changed_images, summary.images_to_review) == (1, 1, 0)
    written = read(tmp_path / "done/dataset")
    assert written.format == writer.__name__
    changed = [("écrou", (0.05, 0.1, 0.3, 0.6)), ("nut", (0.35, 0.7, 0.45, 0.9))]
    assert boxes_of(written) == given | {"images/1.jpg": changed}


@pytest.mark.parametrize("tool", TOOLS)
@pytest.mark.parametrize(("writer", "kind"), [*PLAIN[:7], *RICHER])
def test_an_export_that_nobody_edits_changes_nothing(tmp_path, writer, kind, tool):
    options = {"extra_columns": "keypoints"} if (writer, kind) == (yolo, "keypoints") else {}
    publish(tmp_path, writer(SCENE, kind) | IMAGES, [], **options)
    summary = apply(tmp_path, exported(tmp_path, tool), **options)
    assert (summary.reviewed_images, summary.changes, summary.images_to_review) == (3, {}, 0)


@pytest.fixture
def outlined(tmp_path):
    """COCO polygons, with an object in two parts and a crowd in the first image."""
    document = json.loads(coco(SCENE, "polygons")["all.json"])
    parts = [[20, 4, 26, 4, 26, 16], [30, 4, 36, 4, 36, 16]]
    document["annotations"][1]["segmentation"] = parts
    crowd = {"id": 9, "image_id": 0, "category_id": 1, "bbox": [0, 15, 10, 5], "iscrowd": 1}
    crowd["segmentation"] = {"size": [20, 40], "counts": [15, 5, 780]}
    document["annotations"].append(crowd)
    publish(tmp_path, {"all.json": document} | IMAGES, [])
    return document["annotations"]


def test_fiftyone_gets_polygons_and_crowds(tmp_path, outlined):
    labelmend.export(tmp_path / "out", tmp_path / "queue", to="fiftyone", top=1)
    annotations = COCO(tmp_path / "queue/labels.json").anns.values()
    assert [(one["segmentation"], one["iscrowd"]) for one in annotations] == [
        (one["segmentation"], one["iscrowd"]) for one in outlined if one["image_id"] == 0
    ]


@pytest.mark.parametrize("tool", TOOLS)
def test_redrawn_polygons_are_written_and_the_rest_is_kept(tmp_path, outlined, tool):
    def edit(labels):
        if tool == "cvat":
            labels.findall("image/polygon")[2].set("points", "30,4;38,4;38,16;30,16")
            ElementTree.SubElement(labels[1], "polygon", label="nut", points="14,0;18,0;18,2")
            return
        nodes = labels[0]["annotations"][0]["result"]
        nodes[2]["value"]["points"] = [[75, 20], [95, 20], [95, 80], [75, 80]]
        value = {"polygonlabels": ["nut"], "points": [[35, 0], [45, 0], [45, 10]]}
        nodes.append(nodes[0] | {"id": "new", "value": value})

    assert apply(tmp_path, exported(tmp_path, tool, 1, edit)).changes == {"loose": 1, "missing": 1}
    *kept, new = COCO(tmp_path / "done/dataset/all.json").dataset["annotations"]
    parts = [[20, 4, 26, 4, 26, 16], [30, 4, 38, 4, 38, 16, 30, 16]]
    outlined[1] |= {"segmentation": parts, "bbox": [20, 4, 18, 12], "area": 36 + 96}
    assert kept == outlined
    assert (new["segmentation"], new["area"]) == ([[14, 0, 18, 0, 18, 2]], 4)
    if tool == "label-studio":
        config = (tmp_path / "queue/label_config.xml").read_text()
        assert '<PolygonLabels name="outline"' in config and "__ignore__" in config


@pytest.mark.parametrize("writer", [yolo, labelme])
def test_a_new_outline_within_the_same_box_is_written(tmp_path, writer):
    publish(tmp_path, writer(SCENE, "polygons") | IMAGES, [])

    def edit(labels):
        labels.find("image/polygon").set("points", "2,2;12,2;12,12;2,12")

    summary = apply(tmp_path, exported(tmp_path, "cvat", 1, edit))
    assert (summary.changed_images, summary.images_to_review) == (1, 0)
    if writer is yolo:
        row = (tmp_path / "done/dataset/labels/0.txt").read_text().splitlines()[0]
        assert [*map(float, row.split())] == [0, 0.05, 0.1, 0.3, 0.1, 0.3, 0.6, 0.05, 0.6]


def test_an_export_carries_the_proposals_that_it_describes(tmp_path):
    publish(tmp_path, box_files(4), [missing(0), missing(1, 0.3), spurious(2, 0.05)])
    apply(tmp_path, exported(tmp_path, "label-studio", top=3))
    reasons = [task["data"]["reason"] for task in json.loads((tmp_path / "back.json").read_text())]
    assert reasons == [
        "this bolt has no box",
        "possibly this bolt has no box",
        "no error is likely",
    ]
    both = [("nut", MIDDLE), ("bolt", CORNER)]
    assert [*boxes_of(read(tmp_path / "done/dataset")).values()] == [both, both, both[:1], both[:1]]


def test_entries_that_cannot_be_used_are_listed_and_delete_nothing(tmp_path):
    publish(tmp_path, box_files(3), [])

    def edit(tasks):
        tasks[0]["annotations"][0]["result"][0]["value"]["x"] = "left"
        tasks[1]["data"]["image"] = "absent.jpg"
        tasks[2]["annotations"][0] |= {"result": [], "was_cancelled": True}

    summary = apply(tmp_path, exported(tmp_path, "label-studio", edit=edit))
    assert summary.changes == {} and "match no image or are damaged: 1" in summary.notes[0]
    kinds = [row["kind"] for row in table(tmp_path / "done/review.csv")]
    assert kinds == ["orphan_label", "unusable_export"]


@pytest.mark.parametrize("tool", TOOLS)
def test_class_labels_and_tags_come_back_to_their_columns(tmp_path, tool):
    text = "image,label,tags,owner\n0.jpg,nut,rust,a\n1.jpg,bolt,rust|oil,b\n2.jpg,nut,oil,c\n"
    findings = [
        wrong_class("0.jpg", "nut", "bolt"),
        wrong_class("1.jpg", "oil", "no oil", 0.8, "tags: oil"),
    ]
    files = {f"{n}.jpg": jpeg(n) for n in range(3)} | {"labels.csv": text}
    publish(tmp_path, files, findings, labels="label,tags")
    apply(tmp_path, exported(tmp_path, tool, top=2), labels="label,tags")
    expected = text.replace("0.jpg,nut", "0.jpg,bolt").replace("rust|oil", "rust")
    assert (tmp_path / "done/dataset/labels.csv").read_text() == expected


@pytest.mark.parametrize("tool", TOOLS)
def test_masks_come_back_pixel_for_pixel(tmp_path, tool):
    given = np.zeros((20, 40), np.uint8)
    given[2:12, 2:12], given[10:, 25:], given[0] = 1, 2, 255
    files = IMAGES | {f"masks/{n}.png": encoded(Image.fromarray(given), "PNG") for n in SCENE}
    dataset = read(tmp_path / "data", files | {"classes.txt": "ground\nnut\nbolt\n"})
    fixed = given.copy()
    fixed[2:7, 2:12] = 2
    publish(tmp_path, {}, region_fixes(dataset.samples[1], given, fixed, dataset.classes))
    assert apply(tmp_path, exported(tmp_path, tool, top=2)).changed_images == 1
    written = [np.asarray(Image.open(tmp_path / f"done/dataset/masks/{n}.png")) for n in SCENE]
    assert np.array_equal(written, [given, fixed, given])

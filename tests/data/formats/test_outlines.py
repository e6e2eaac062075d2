"""Outlines and keypoints are read from each format, and written back as that format's own."""

import base64
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_masks
from pycocotools.coco import COCO

import box_formats
from box_formats import CLASSES, HEIGHT, WIDTH, Thing
from labelmend.core.dataset import Finding
from labelmend.core.polygons import hull, outline_iou, rasterise, trace, unpack
from labelmend.core.settings import Settings
from labelmend.data.formats.coco.segmentation import rings_of, segmentation_fields
from labelmend.data.formats.source import Source
from labelmend.data.rewrite import rewrite
from labelmend.storage.stores import open_store
from support import MIDDLE, boxes_of, encoded, jpeg, lint_of, read, write

NUT, OTHER, _ = CLASSES
IMAGES = {"images/0.jpg": jpeg(0)}
SCENE = {0: [Thing(1, NUT, (10, 5, 30, 15)), Thing(2, OTHER, (32, 2, 38, 18))]}
HOUSE = [[(0.25, 0.75), (0.25, 0.5), (0.5, 0.2), (0.75, 0.5), (0.75, 0.75)]]
TWO_PIECES = [[(0, 0), (0.2, 0), (0.2, 0.4), (0, 0.3)], [(0, 0.6), (0.2, 0.6), (0.1, 1), (0, 1)]]


def change(dataset, index=None, label=NUT, outline=(), xyxy=None):
    """Return a change to the box at an index, or one that adds an object."""
    fields = {"proposed_label": label, "proposed_xyxy": hull(outline) if outline else xyxy}
    if index is not None:
        box = dataset.samples[0].boxes[index]
        fields |= {"where": box.where, "given_label": dataset.classes[box.label]}
        fields["given_xyxy"] = box.xyxy
    return Finding(image="images/0.jpg", kind="any", proposed_outline=outline, **fields)


def changed(root, dataset, *changes):
    """Make changes in place, and return the dataset as it then reads, with any refusals."""
    settings = Settings(data=str(root), out="unused")
    result = rewrite(Source(open_store(str(root))), dataset, settings, list(changes))
    return read(write(root, result.files), task="boxes", verb="check"), result.refused


def coco_run_lengths(scene, kind):
    document = json.loads(box_formats.coco(scene, "polygons")["all.json"])
    for annotation in document["annotations"]:
        [code] = coco_masks.frPyObjects(annotation["segmentation"], HEIGHT, WIDTH)
        annotation["segmentation"] = code | {"counts": code["counts"].decode()}
    return {"all.json": document}


def labelme_masks(scene, kind):
    def shape(thing):
        x1, y1, x2, y2 = thing.xyxy
        mask = encoded(Image.fromarray(np.tri(y2 - y1, x2 - x1, dtype=bool)), "PNG")
        fields = {"points": [[x1, y1], [x2 - 1, y2 - 1]], "mask": base64.b64encode(mask).decode()}
        return {"label": thing.name, "shape_type": "mask"} | fields

    return {"images/0.json": {"imagePath": "0.jpg", "shapes": [*map(shape, scene[0])]}}


@pytest.mark.parametrize(
    ("write_format", "kind", "marker"),
    [
        (box_formats.coco, "polygons", '"segmentation": [['),
        (coco_run_lengths, "masks", '"counts": "'),
        (box_formats.yolo, "polygons", "\n"),
        (box_formats.cvat, "polygons", "<polygon "),
        (box_formats.cvat, "masks", "<mask "),
        (box_formats.label_studio, "polygons", '"type": "polygonlabels"'),
        (box_formats.labelme, "polygons", '"shape_type": "polygon"'),
        (box_formats.kili, "polygons", '"type": "polygon"'),
        (labelme_masks, "masks", '"shape_type": "mask"'),
    ],
)
def test_an_outline_is_redrawn_and_one_is_added_in_the_formats_own_way(
    tmp_path, write_format, kind, marker
):
    dataset = read(tmp_path, IMAGES | write_format(SCENE, kind), task="boxes")
    edits = change(dataset, 0, outline=HOUSE), change(dataset, outline=TWO_PIECES)
    after, refused = changed(tmp_path, dataset, *edits)
    [sample], least = after.samples, 0.85 if kind == "masks" else 0.95
    redrawn, untouched, added = sample.boxes
    assert not refused and not after.lint
    assert untouched.outline == dataset.samples[0].boxes[1].outline != ""
    assert outline_iou(unpack(redrawn.outline), HOUSE) > least
    assert outline_iou(unpack(added.outline), TWO_PIECES) > least
    assert (tmp_path / sample.label_file).read_text().count(marker) == 3
    if after.format == "coco":
        coco = COCO(tmp_path / "all.json")
        for annotation in coco.anns.values():
            if annotation["id"] != 2:
                assert coco.annToMask(annotation).sum() == pytest.approx(annotation["area"], 0.1)


@pytest.mark.parametrize("seed", range(4))
def test_run_length_codes_agree_with_pycocotools(seed):
    rng, (y, x) = np.random.default_rng(seed), np.mgrid[:300, :400]
    distance = np.hypot(x - rng.integers(400), y - rng.integers(300))
    mask = (distance < 120) & (distance > 40) | (x > 370) & (y > 270) | (x + y < 40 * seed)
    code = coco_masks.encode(np.asfortranarray(mask, np.uint8))
    code["counts"] = code["counts"].decode()
    rings = [ring / (400, 300) for ring in rings_of(code)]
    written = segmentation_fields(rings, 400, 300, like=code)["segmentation"]
    assert coco_masks.iou([written], [code], [0])[0, 0] > 0.97


def test_a_traced_mask_keeps_its_place_and_its_hole():
    y, x = np.mgrid[:32, :64]
    mask, window = np.abs(np.hypot(x - 40, y - 15) - 10) < 4, (10, 20, 74, 52)
    drawn = rasterise(trace(mask, window), window, (64, 32)) > 0.5
    assert not drawn[15, 40] and (drawn != mask).sum() < 0.05 * mask.sum()


@pytest.mark.parametrize(
    "segmentation",
    [
        [[1, 2, 3, 4, 5, 6, 7]],
        [[1, 2, 3, 4, 5, None]],
        "polygon",
        {"size": [20, 40], "counts": [5, 5]},
        {"size": [20, 40], "counts": [900, -100]},
        {"size": [10**9, 10**9], "counts": [0, 10**18]},
        {"size": [20, 40], "counts": "o" * 1000},
        {"counts": "abc"},
    ],
)
def test_an_unreadable_outline_is_lint_and_its_box_still_counts(tmp_path, segmentation):
    document = json.loads(box_formats.coco(SCENE, "polygons")["all.json"])
    document["annotations"][0]["segmentation"] = segmentation
    dataset = read(tmp_path, IMAGES | {"all.json": document})
    assert lint_of(dataset) == [("malformed_shape", "all.json", "annotations[0]")]
    assert dataset.samples[0].trainable and boxes_of(dataset)["images/0.jpg"][0] == (NUT, MIDDLE)


def test_polygons_of_four_corners_are_oriented_boxes_where_a_class_has_little_else(tmp_path):
    quad, triangle = "0.2 0.1 0.9 0.3 0.8 0.9 0.1 0.7", "0.1 0.1 0.9 0.1 0.5 0.9"
    rows = f"0 {quad}\n1 {quad}\n1 {triangle}\n1 {triangle}\n"
    dataset = read(tmp_path, IMAGES | {"labels/0.txt": rows})
    assert [box.is_outlined for box in dataset.samples[0].boxes] == [False, True, True, True]


def test_an_edited_outline_changes_the_digest_but_not_that_of_the_first_release(tmp_path):
    first, second = (
        read(tmp_path, IMAGES | {"labels/0.txt": f"0 0.1 0.1 0.9 0.1 {x} 0.9"}) for x in (0.4, 0.5)
    )
    assert first.digest() != second.digest()
    assert first.digest(with_shapes=False) == second.digest(with_shapes=False)


@pytest.mark.parametrize(
    "write_format",
    [box_formats.yolo, box_formats.coco, box_formats.label_studio, box_formats.labelme],
)
def test_keypoints_are_read_and_are_deleted_with_their_box(tmp_path, write_format):
    dataset = read(tmp_path, IMAGES | write_format(SCENE, "keypoints"))
    assert unpack(dataset.samples[0].boxes[0].keypoints)[0].tolist() == [[0.5, 0.5]]
    after, refused = changed(tmp_path, dataset, change(dataset, 0, label=""))
    remaining = write_format({0: SCENE[0][1:]}, "keypoints")[after.samples[0].label_file]
    assert not refused and (tmp_path / after.samples[0].label_file).read_text() == remaining


def test_a_box_is_not_deleted_from_under_a_point_that_nothing_ties_to_it(tmp_path):
    files = box_formats.labelme(SCENE, "keypoints")
    files["images/0.json"] = files["images/0.json"].replace("group_id", "number")
    dataset = read(tmp_path, IMAGES | files)
    _, [refused] = changed(tmp_path, dataset, change(dataset, 0, label=""))
    assert "keypoints" in refused.detail


def test_grouped_polygons_are_one_object(tmp_path):
    pieces = [[[4, 4], [10, 4], [10, 10]], [[20, 10], [24, 20], [16, 20]]]
    shapes = [{"label": NUT, "points": points, "group_id": 1} for points in pieces]
    shapes.append({"label": OTHER, "points": [[30, 2], [38, 2], [34, 9]]})

    def after(**edit):
        dataset = read(
            tmp_path, IMAGES | {"images/0.json": {"imagePath": "0.jpg", "shapes": shapes}}
        )
        assert boxes_of(dataset)["images/0.jpg"][0] == (NUT, (0.1, 0.2, 0.6, 1))
        changed(tmp_path, dataset, change(dataset, 0, **edit))
        written = json.loads((tmp_path / "images/0.json").read_text())["shapes"][:-1]
        return [(shape["label"], len(shape["points"])) for shape in written]

    assert after(label=OTHER, xyxy=(0.1, 0.2, 0.6, 1)) == [(OTHER, 3), (OTHER, 3)]
    assert after(outline=TWO_PIECES) == [(NUT, 4), (NUT, 4)]
    assert after(outline=HOUSE) == [(NUT, 5)]
    assert after(label="") == []


def test_a_yolo_file_of_plain_boxes_or_keypoints_gets_no_polygon(tmp_path):
    dataset = read(tmp_path / "a", IMAGES | box_formats.yolo(SCENE, "boxes"))
    _, [refused] = changed(tmp_path / "a", dataset, change(dataset, outline=TWO_PIECES))
    assert "would not load" in refused.detail
    dataset = read(tmp_path / "b", IMAGES | box_formats.yolo(SCENE, "keypoints"))
    _, [refused] = changed(tmp_path / "b", dataset, change(dataset, 0, outline=HOUSE))
    assert "keypoints" in refused.detail


def test_a_box_around_a_polygon_follows_it_and_no_half_of_such_a_pair_is_added(tmp_path):
    pair = '<box label="nut" xtl="10" ytl="5" xbr="30" ybr="15"/>'
    pair += '<polygon label="nut" points="10,5;30,5;30,15"/>'
    export = f'<annotations><image id="0" name="0.jpg">{pair}</image></annotations>'
    dataset = read(tmp_path, IMAGES | {"all.xml": export})
    _, [refused] = changed(tmp_path, dataset, change(dataset, outline=TWO_PIECES))
    assert "not just a polygon" in refused.detail
    after, _ = changed(tmp_path, dataset, change(dataset, 0, outline=HOUSE))
    [box] = after.samples[0].boxes
    assert box.xyxy == hull(HOUSE) and outline_iou(unpack(box.outline), HOUSE) > 0.99

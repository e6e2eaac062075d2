"""A change is written as a whole record of the dataset's kind, or it is refused with a cause."""

import json

import numpy as np

import box_formats
from box_formats import CLASSES, Thing
from labelmend.core.dataset import Finding
from labelmend.core.settings import Settings
from labelmend.data.formats.source import Source
from labelmend.data.formats.tools import rle
from labelmend.data.provenance import ACCEPTED
from labelmend.data.rewrite import rewrite
from labelmend.storage.stores import open_store
from support import MIDDLE, boxes_of, jpeg, lint_of, read

NUT, OTHER, _ = CLASSES
IMAGES = {f"images/{n}.jpg": jpeg(n) for n in range(3)}
FIRST = "images/0.jpg"
SCENE = {0: [Thing(1, NUT, (10, 5, 30, 15)), Thing(2, OTHER, (32, 2, 38, 18))]}
CORNER = (0.0, 0.0, 0.2, 0.2)


def add(name=NUT, image=FIRST):
    return Finding(image=image, kind="missing", proposed_label=name, proposed_xyxy=CORNER)


def alter(dataset, index=0, name=None, xyxy=None, detail=""):
    box = dataset.samples[0].boxes[index]
    given = dataset.classes[box.label]
    return Finding(
        image=FIRST,
        kind="altered",
        where=box.where,
        given_label=given,
        given_xyxy=box.xyxy,
        proposed_label=name or given,
        proposed_xyxy=xyxy or box.xyxy,
        detail=detail,
    )


def delete(dataset, index=0, detail=""):
    nothing = {"proposed_label": "", "proposed_xyxy": None}
    return alter(dataset, index, detail=detail).model_copy(update=nothing)


def rewritten(root, dataset, *changes):
    settings = Settings(data=str(root), out="unused")
    return rewrite(Source(open_store(str(root))), dataset, settings, list(changes))


def cause(result):
    assert not result.made and not result.files
    return result.refused[0].detail


def coco(kind="boxes", scene=SCENE, **fields):
    document = json.loads(box_formats.coco(scene, kind)["all.json"])
    for annotation in document["annotations"]:
        annotation |= fields
    return document


def cvat(*images, meta=""):
    elements = (
        f'<image id="{n}" name="{n}.jpg">{shapes}</image>' for n, shapes in enumerate(images)
    )
    return IMAGES | {"all.xml": f"<annotations>{meta}{''.join(elements)}</annotations>"}


CVAT_BOX = '<box label="nut" xtl="10" ytl="5" xbr="30" ybr="15"/>'


def test_only_changes_that_cannot_depend_on_a_refused_one_are_made(tmp_path):
    dataset = read(tmp_path, IMAGES | {"all.json": coco("polygons")})
    rename = alter(dataset, 1, NUT)
    result = rewritten(tmp_path, dataset, add(), delete(dataset), rename)
    assert ([c.where for c in result.made], len(result.refused)) == ([rename.where], 2)
    result = rewritten(tmp_path, dataset, add(), delete(dataset, detail=ACCEPTED), rename)
    assert (len(result.made), [change.kind for change in result.refused]) == (2, ["missing"])


def test_a_new_coco_annotation_has_the_fields_that_all_others_have(tmp_path):
    fields = {"ignore": 1, "attributes": {"occluded": True, "rotation": 0.0}, "segmentation": []}
    dataset = read(tmp_path, IMAGES | {"all.json": coco(**fields)})
    new = json.loads(rewritten(tmp_path, dataset, add()).files["all.json"])["annotations"][-1]
    assert new.items() >= {"ignore": 0, "segmentation": [], "iscrowd": 0, "area": 32}.items()
    assert new["attributes"] == {"occluded": False, "rotation": 0}
    dataset = read(tmp_path, {"all.json": coco(track_id=5)})
    assert "would lack track_id" in cause(rewritten(tmp_path, dataset, add()))


def test_a_coco_file_without_objects_follows_the_others(tmp_path):
    files = {"a.json": coco("polygons"), "b.json": coco(scene={1: []})}
    dataset = read(tmp_path, IMAGES | files)
    assert "polygon" in cause(rewritten(tmp_path, dataset, add(image="images/1.jpg")))


def test_an_image_gets_no_labels_while_a_file_that_may_label_it_is_broken(tmp_path):
    dataset = read(tmp_path, IMAGES | {"a.json": coco(), "b.json": json.dumps(coco())[:-9]})
    result = rewritten(tmp_path, dataset, add(image="images/1.jpg"))
    assert "b.json could not be read" in cause(result)
    assert rewritten(tmp_path, dataset, add()).made


def test_an_empty_labelme_file_holds_back_only_its_image(tmp_path):
    dataset = read(tmp_path, IMAGES | box_formats.labelme(SCENE, "boxes") | {"images/1.json": ""})
    assert lint_of(dataset) == [("malformed_label", "images/1.json", "")]
    result = rewritten(tmp_path, dataset, add(image="images/1.jpg"), add(image="images/2.jpg"))
    assert [change.image for change in result.made] == ["images/2.jpg"]


def test_coco_keypoint_files_follow_the_instances(tmp_path):
    people = coco("keypoints", {0: SCENE[0][:1]})
    people["categories"] = people["categories"][:1]
    dataset = read(
        tmp_path, IMAGES | {"instances_a.json": coco(), "person_keypoints_a.json": people}
    )
    files = rewritten(tmp_path, dataset, delete(dataset)).files
    assert [len(json.loads(files[name])["annotations"]) for name in sorted(files)] == [1, 0]
    for change in (add(), alter(dataset, xyxy=CORNER), alter(dataset, 1, NUT)):
        assert "keypoints" in cause(rewritten(tmp_path, dataset, change))


def test_json_keeps_its_indentation_and_line_ends(tmp_path):
    def text(document):
        return (json.dumps(document, indent=4, ensure_ascii=False) + "\n").replace("\n", "\r\n")

    dataset = read(tmp_path, IMAGES | {"all.json": text(coco())})
    files = rewritten(tmp_path, dataset, delete(dataset)).files
    assert files["all.json"].decode() == text(coco(scene={0: SCENE[0][1:]}))


def test_voc_boxes_stay_in_step_with_their_masks(tmp_path):
    files = box_formats.voc(SCENE, "boxes") | {"SegmentationObject/0.png": jpeg()}
    dataset = read(tmp_path, IMAGES | files)
    assert "has a mask" in cause(rewritten(tmp_path, dataset, delete(dataset)))


def test_an_object_that_is_painted_as_a_mask_is_labelled_once(tmp_path):
    mask = '<mask label="nut" rle="0, 200" left="10" top="5" width="20" height="10"/>'
    dataset = read(tmp_path, cvat(CVAT_BOX, mask, CVAT_BOX + mask))
    assert list(boxes_of(dataset).values()) == [[("nut", MIDDLE)]] * 3


def test_an_image_with_only_unsupported_shapes_is_not_background(tmp_path):
    dataset = read(tmp_path, cvat(CVAT_BOX, '<skeleton label="nut"/>', '<tag label="empty"/>'))
    assert [sample.trainable for sample in dataset.samples] == [True, False, True]
    assert lint_of(dataset) == [("malformed_label", "all.xml", "")]


def test_cvat_gets_no_box_of_a_label_that_is_declared_for_polygons(tmp_path):
    label = "<label><name>nut</name><type>polygon</type></label>"
    dataset = read(
        tmp_path, cvat(CVAT_BOX, meta=f"<meta><job><labels>{label}</labels></job></meta>")
    )
    assert "declares no label nut" in cause(rewritten(tmp_path, dataset, add()))


def test_label_studio_boxes_go_under_the_control_of_their_class(tmp_path):
    [task] = json.loads(box_formats.label_studio(SCENE, "boxes")["export.json"])
    task["annotations"][0]["result"][1]["from_name"] = "others"
    dataset = read(tmp_path, IMAGES | {"export.json": json.dumps([task])})
    files = rewritten(tmp_path, dataset, alter(dataset, 0, OTHER), add(NUT), add(OTHER)).files
    results = json.loads(files["export.json"])[0]["annotations"][0]["result"]
    assert [result["from_name"] for result in results] == ["others", "others", "things", "others"]
    assert len({result["id"] for result in results}) == 4


def test_a_label_studio_brush_hides_only_objects_of_a_boxed_class(tmp_path):
    [task] = json.loads(box_formats.label_studio(SCENE, "boxes")["export.json"])
    results = task["annotations"][0]["result"]
    for name in (NUT, "road"):
        value = {"rle": rle.brush_code(np.ones((20, 40), bool)), "brushlabels": [name]}
        results.append(results[0] | {"id": name, "type": "brushlabels", "value": value})
    dataset = read(tmp_path, IMAGES | {"export.json": json.dumps([task])})
    assert dataset.classes == [NUT, OTHER]
    assert [box.ignore for box in dataset.samples[0].boxes] == [False, False, True]


def test_kili_boxes_go_under_the_job_of_their_class_and_follow_its_rotation(tmp_path):
    [asset] = json.loads(box_formats.kili(SCENE, "boxes")["assets.json"])
    jobs = asset["latestLabel"]["jsonResponse"]
    jobs["OTHERS"] = {"annotations": [jobs["THINGS"]["annotations"].pop()]}
    jobs["ROTATION_JOB"] = {"rotation": 90}
    dataset = read(tmp_path, IMAGES | {"assets.json": json.dumps([asset])})
    assert boxes_of(dataset)[FIRST][1] == (OTHER, (0.1, 0.05, 0.9, 0.2))
    files = rewritten(tmp_path, dataset, alter(dataset, 0, OTHER, CORNER)).files
    jobs = json.loads(files["assets.json"])[0]["latestLabel"]["jsonResponse"]
    assert [len(jobs[name]["annotations"]) for name in ("THINGS", "OTHERS")] == [0, 2]
    assert boxes_of(read(tmp_path, files))[FIRST][1] == (OTHER, CORNER)


def test_a_tracked_yolo_box_moves_with_its_id_and_none_is_added(tmp_path):
    dataset = read(tmp_path, IMAGES | {"labels/0.txt": "0 0.5 0.5 0.5 0.5 7\n"})
    moved = alter(dataset, xyxy=CORNER)
    assert rewritten(tmp_path, dataset, moved).files["labels/0.txt"].endswith(b" 7\n")
    assert "track id" in cause(rewritten(tmp_path, dataset, add()))

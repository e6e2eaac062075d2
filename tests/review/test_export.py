"""Export a ranking or a selection for each labelling tool."""

import json
from xml.etree import ElementTree

import pytest
from pycocotools.coco import COCO

import labelmend
from support import (
    agree,
    boxes_of,
    jpeg,
    read,
    table,
    tiny_backbone,
    write,
)


def as_reviewed(tasks):
    """Return the tasks as Label Studio exports them once every prediction has been submitted."""
    return json.dumps([task | {"annotations": task["predictions"]} for task in json.loads(tasks)])


@pytest.mark.slow
def test_exports_hold_the_fixes_worst_first(drawn, audited, partly_labelled, tmp_path):
    worst = [row["image"] for row in table(audited[0] / "ranking.csv")][:4]
    truth = boxes_of(partly_labelled[1])
    for tool in ("label-studio", "cvat", "fiftyone"):
        labelmend.export(audited[0], tmp_path / tool, to=tool, top=4)
        write(tmp_path / tool, {image: (drawn[0] / image).read_bytes() for image in worst})
        if tool == "label-studio":
            tasks = (tmp_path / tool / "tasks.json").read_text()
            scores = [task["predictions"][0]["score"] for task in json.loads(tasks)]
            assert scores == sorted(set(scores))
            write(tmp_path / tool, {"tasks.json": as_reviewed(tasks)})
        exported = boxes_of(read(tmp_path / tool))
        assert all(agree(truth[image], exported[image]) for image in worst), tool
    assert (tmp_path / "cvat/files.txt").read_text().split() == worst
    assert all(
        "score" in annotation
        for annotation in COCO(tmp_path / "fiftyone/labels.json").anns.values()
    )


@pytest.mark.slow
def test_class_labels_are_exported_by_column(classified, classes_mended, tmp_path):
    labelmend.export(classes_mended[0], tmp_path, to="label-studio", top=3)
    for task in json.loads((tmp_path / "tasks.json").read_text()):
        true = classified[1][int(task["data"]["image"].partition("=")[2][:-4])]
        nodes = task["predictions"][0]["result"]
        choices = {node["from_name"]: node["value"]["choices"] for node in nodes}
        assert choices == {"shape": [true["shape"]], "marks": true["marks"].split("|")}
    assert (
        'name="marks" toName="image" choice="multiple"'
        in (tmp_path / "label_config.xml").read_text()
    )


@pytest.mark.parametrize("task", ["classes", "boxes"])
def test_an_export_of_a_pool_with_no_labels_takes_the_listed_classes(tmp_path, task):
    data = write(tmp_path / "data", {f"{n}.jpg": jpeg(n) for n in range(4)})
    labelmend.select(
        data, tmp_path / "round", budget=2, task=task, backbone=tiny_backbone(tmp_path)
    )
    with pytest.raises(labelmend.InputError, match=r"list them in a classes\.txt"):
        labelmend.export(tmp_path / "round", tmp_path / "queue", to="label-studio")
    write(data, {"classes.txt": "nut\nbolt\n"})
    labelmend.export(tmp_path / "round", tmp_path / "queue", to="label-studio")
    config = (tmp_path / "queue/label_config.xml").read_text()
    assert 'value="nut"' in config and 'value="bolt"' in config


def test_control_characters_and_line_ends_in_names_leave_exports_well_formed(tmp_path):
    files = {name: jpeg(n) for n, name in enumerate(["a\x01.jpg", "b\nc.jpg", "d.jpg"])}
    data = write(tmp_path / "data", files | {"classes.txt": "nu\x02t\nbolt\n"})
    labelmend.select(data, tmp_path / "round", budget=3, backbone=tiny_backbone(tmp_path))
    for tool, file in {"cvat": "annotations.xml", "label-studio": "label_config.xml"}.items():
        labelmend.export(tmp_path / "round", tmp_path / tool, to=tool)
        assert len(ElementTree.parse(tmp_path / tool / file).getroot())
    assert len((tmp_path / "cvat/files.txt").read_text().splitlines()) == 3

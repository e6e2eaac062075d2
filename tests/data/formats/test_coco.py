from types import SimpleNamespace

import pytest

from labelmend import InputError
from labelmend.data.formats import source as source_module
from labelmend.data.formats.source import Source, suffix
from support import MIDDLE, boxes_of, jpeg, lint_of, read


def note(**changes):
    return {"id": 1, "image_id": 1, "category_id": 7, "bbox": [10, 5, 20, 10]} | changes


def coco(*notes, file_name="a.jpg", categories=((7, "cat"),), images=()):
    return {
        "images": [{"id": 1, "file_name": file_name, "width": 40, "height": 20}, *images],
        "categories": [{"id": id, "name": name} for id, name in categories],
        "annotations": list(notes),
    }


@pytest.mark.parametrize(
    ("image", "file", "file_name"),
    [
        ("train/a.jpg", "train/_annotations.coco.json", "a.jpg"),
        ("images/train/a.jpg", "annotations/instances_train.json", "a.jpg"),
        ("train/a.jpg", "labels.json", "C:\\data\\train\\a.jpg"),
        ("train/A.JPG", "labels.json", "/mnt/gone/train/a.jpg"),
    ],
)
def test_images_are_found_despite_a_namesake(tmp_path, image, file, file_name):
    files = {image: jpeg(), "images/val/a.jpg": jpeg(1), file: coco(note(), file_name=file_name)}
    assert boxes_of(read(tmp_path, files)) == {image: [("cat", MIDDLE)], "images/val/a.jpg": []}


def test_splits_join_on_names_and_an_unused_parent_is_dropped(tmp_path):
    dataset = read(
        tmp_path,
        {
            "x/a.jpg": jpeg(),
            "x/l.json": coco(note(category_id=1), categories=[(0, "pets"), (1, "cat"), (2, "dog")]),
            "y/a.jpg": jpeg(1),
            "y/l.json": coco(note(category_id="0", image_id=1.0), categories=[(0, "dog")]),
        },
    )
    assert dataset.classes == ["cat", "dog"]
    assert boxes_of(dataset) == {"x/a.jpg": [("cat", MIDDLE)], "y/a.jpg": [("dog", MIDDLE)]}


def test_bad_annotations_are_findings_by_position(tmp_path):
    notes = note(), note(bbox=[1, 2]), note(category_id=9), note(image_id=5), note(image_id=2), 3
    document = coco(*notes, images=[{"id": 2, "file_name": "b.jpg"}])
    dataset = read(
        tmp_path, {"a.jpg": jpeg(), "b.jpg": jpeg(1), "l.json": document, "m.json": "{\n,"}
    )
    assert sorted(lint_of(dataset)) == [
        ("malformed_label", "l.json", "annotations[1]"),
        ("malformed_label", "m.json", "line 2"),
        ("orphan_label", "l.json", "annotations[3]"),
        ("orphan_label", "l.json", "annotations[5]"),
        ("unknown_class", "l.json", "annotations[2]"),
    ]
    assert [len(sample.boxes) for sample in dataset.samples] == [1, 1]


def test_a_crowd_is_no_object(tmp_path):
    [sample] = read(tmp_path, {"a.jpg": jpeg(), "l.json": coco(note(), note(iscrowd=1))}).samples
    assert (len(sample.boxes), len(sample.objects)) == (2, 1)


def test_an_ambiguous_image_id_stops_the_run(tmp_path):
    document = coco(note(), images=[{"id": 1, "file_name": "b.jpg"}])
    with pytest.raises(InputError, match=r"both a\.jpg and b\.jpg"):
        read(tmp_path, {"a.jpg": jpeg(), "b.jpg": jpeg(1), "l.json": document})


def test_a_path_outside_the_dataset_is_not_read(tmp_path):
    (tmp_path / "private.jpg").write_bytes(jpeg(1))
    document = coco(note(), images=[{"id": 2, "file_name": "../private.jpg"}])
    dataset = read(tmp_path / "data", {"a.jpg": jpeg(), "l.json": document})
    assert list(boxes_of(dataset)) == ["a.jpg"]
    assert lint_of(dataset) == [("orphan_label", "l.json", "")]


def test_a_second_file_is_reported_only_where_it_differs(tmp_path):
    files = {"a.jpg": jpeg(), "1.json": coco(note()), "2.json": coco(note())}
    files |= {"3.json": coco(note(bbox=[1, 1, 5, 5])), "0.json": coco({"caption": "a cat"})}
    dataset = read(tmp_path, files)
    assert boxes_of(dataset) == {"a.jpg": [("cat", MIDDLE)]}
    assert lint_of(dataset) == [("conflicting_labels", "3.json", "")]


def test_deep_nesting_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"l\.json: .* while decoding a JSON array"):
        read(tmp_path, {"a.jpg": jpeg(), "l.json": "[" * 200_000})


def test_a_list_of_images_beside_the_labels_is_not_background(tmp_path):
    index = coco(images=[{"id": 2, "file_name": "b.jpg"}])
    files = {"a.jpg": jpeg(), "b.jpg": jpeg(1), "image_info.json": index, "l.json": coco(note())}
    dataset = read(tmp_path, files)
    assert (boxes_of(dataset), dataset.lint) == ({"a.jpg": [("cat", MIDDLE)], "b.jpg": []}, [])
    assert [sample.label_file for sample in dataset.samples] == ["l.json", ""]


def test_a_rotated_box_is_read_as_its_hull(tmp_path):
    files = {"a.jpg": jpeg(), "l.json": coco(note(attributes={"rotation": 90.0}))}
    assert boxes_of(read(tmp_path, files)) == {"a.jpg": [("cat", (0.375, 0, 0.625, 1))]}


def test_finding_a_frame_does_not_visit_its_namesakes_in_other_videos(monkeypatch):
    frames = [f"set/video{n}/img1/000001.jpg" for n in range(500)]
    source = Source(SimpleNamespace(sizes=lambda: dict.fromkeys(frames, 1)))
    visited = []
    monkeypatch.setattr(source_module, "suffix", lambda path: visited.append(path) or suffix(path))
    for frame in frames:
        assert source.find_images(frame.replace("set", "C:/old"), "labels/all.json") == [frame]
    assert visited == frames

"""Audits by predictions that the user already has."""

import json
import shutil

import numpy as np
import pytest

import labelmend
from labelmend import InputError
from labelmend.tasks.boxes.coco_results import read_coco_results
from support import MIDDLE, ROW, jpeg, read, table, write

YOLO = {"x/007.jpg": jpeg(), "x/007.txt": "1" + ROW[1:], "classes.txt": "cat\ndog\nowl"}
RESULT = {"image_id": 7, "category_id": 1, "bbox": [10, 5, 20, 10], "score": 0.9}


def coco(ids):
    return {
        "images": [{"id": 0, "file_name": "a.jpg"}],
        "categories": [{"id": id, "name": name} for name, id in ids.items()],
        "annotations": [RESULT | {"image_id": 0, "category_id": ids["dog"]}],
    }


TWO_FILES = {"a/a.jpg": jpeg(), "a/c.json": coco({"dog": 4})}
TWO_FILES |= {"b/a.jpg": jpeg(1), "b/c.json": coco({"cat": 4, "dog": 5})}


def parse(root, files, *results):
    """Read the results against a dataset of these files, and return class names and boxes."""
    dataset = read(root, files)
    content = json.dumps([RESULT | result for result in results]).encode("utf-8-sig")
    by_image = read_coco_results(content, "p.json", dataset)
    return {
        image: [(dataset.classes[d.label], d.xyxy) for d in detections]
        for image, detections in by_image.items()
    }


@pytest.mark.parametrize(
    ("files", "result", "image"),
    [
        (YOLO, {}, "x/007.jpg"),
        (YOLO, {"image_id": "007", "category_id": 2}, "x/007.jpg"),
        (YOLO, {"image_id": "C:\\set\\x\\007.jpg", "category_id": "dog"}, "x/007.jpg"),
        (
            {"a.jpg": jpeg(), "c.json": coco({"dog": 4})},
            {"image_id": 0, "category_id": 4.0},
            "a.jpg",
        ),
        (TWO_FILES, {"image_id": 0, "file_name": "b/a.jpg", "category_id": 5}, "b/a.jpg"),
    ],
)
def test_ids_as_tools_write_them(tmp_path, files, result, image):
    assert parse(tmp_path, files, result) == {image: [("dog", MIDDLE)]}


@pytest.mark.parametrize(
    ("files", "results", "message"),
    [
        (YOLO, [], "holds no detection"),
        (YOLO, [{"score": 90}], r"\[0\]\[score\] is not COCO results"),
        (YOLO, [{"bbox": [0.1, 0.1, 0.5, 0.5]}], "look like fractions"),
        (YOLO, [{"image_id": 8}], "'8' names no readable image"),
        (YOLO, [{"category_id": 0}], "does not fit the dataset"),
        (YOLO, [{}, {"category_id": 9, "score": 0.1}], r"\[1\]: the dataset has no category 9"),
        (TWO_FILES, [{"image_id": 0}], "several images: add a file_name"),
    ],
)
def test_the_error_names_what_does_not_fit(tmp_path, files, results, message):
    with pytest.raises(InputError, match=message):
        parse(tmp_path, files, *results)


@pytest.mark.slow
def test_a_good_detector_finds_every_kind_and_an_uncovered_split_is_not_judged(
    drawn, partly_labelled, tmp_path
):
    data = shutil.copytree(partly_labelled[0], tmp_path / "data")
    rng, results = np.random.default_rng(0), []
    for sample in partly_labelled[1].samples[:64]:
        for box in sample.boxes:
            x1, y1, x2, y2 = sample.in_pixels(box.xyxy) + rng.normal(0, 2, 4)
            result = {"category_id": box.label, "bbox": [x1, y1, x2 - x1, y2 - y1]}
            results.append(result | {"image_id": sample.image, "score": rng.uniform(0.6, 1)})
        stray = [*rng.uniform(0, 180, 2), 50, 50]
        results.append(results[-1] | {"bbox": stray, "score": rng.uniform(0.01, 0.2)})
    write(tmp_path, {"p.json": json.dumps(results)})
    summary = labelmend.audit(data, tmp_path / "out", predictions=tmp_path / "p.json")
    assert (summary.counts.embedded_views, summary.counts.trained_models) == (0, 0)
    findings = [row for row in table(tmp_path / "out/findings.csv") if row["score"] and row["file"]]
    kinds = {row["image"]: row["kind"] for row in findings}
    assert kinds == drawn[1] | {"images/broken.jpg": "unreadable_image"}
    reasons = {row["image"]: row["reason"] for row in table(tmp_path / "out/ranking.csv")}
    assert all("no predictions" in reasons[i] for i in ("val/images/080.jpg", "images/070.jpg"))

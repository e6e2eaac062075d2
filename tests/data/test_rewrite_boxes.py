"""Mended boxes differ from the input only as changes.csv says, in every writable format."""

import importlib.util
import json
import os
import random
import subprocess
import sys
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import box_formats
from box_formats import CLASSES, HEIGHT, PLAIN, RICHER, WIDTH, Thing
from labelmend.core.dataset import Finding
from round_trips import (
    IMAGES,
    LABELLED,
    PHOTOS,
    SEEDS,
    appended_to,
    files_in,
    formats_of,
    mend,
    number_of,
    tree_of,
)
from support import read, require

EDGES = ("x1", "y1", "x2", "y2")
SLOTS = 4
"""An image is this many slots wide, and a slot holds at most one object."""


def draw_box(rng, slot):
    left = slot * WIDTH // SLOTS
    edges = (
        left + rng.randint(0, 2),
        rng.randint(0, 6),
        left + rng.randint(6, 9),
        rng.randint(12, 19),
    )
    return tuple(map(float, edges))


def fractions(xyxy):
    return tuple(edge / side for edge, side in zip(xyxy, (WIDTH, HEIGHT) * 2, strict=True))


def draw_scene(rng):
    """Return the things in each labelled image. The first image has every class."""
    ids, scene = count(1), {}
    for image in range(LABELLED):
        names = rng.choices(CLASSES, k=rng.randint(0, SLOTS - 1)) if image else CLASSES
        scene[image] = [Thing(next(ids), n, draw_box(rng, slot)) for slot, n in enumerate(names)]
    return scene


def draw_box_changes(rng, dataset):
    """Return changes of every kind. The first image keeps its boxes, so that no class vanishes."""
    changes = []
    for sample in dataset.samples[1:]:
        for box in sample.boxes:
            name, slot = dataset.classes[box.label], int(box.xyxy[0] * SLOTS)
            other = rng.choice([c for c in CLASSES if c != name])
            moved = fractions(np.add(draw_box(rng, slot), (0, 0, 0, 1)).tolist())
            kind, label, xyxy = rng.choice(
                [
                    ("spurious", "", None),
                    ("wrong_class", other, box.xyxy),
                    ("misplaced", name, moved),
                    ("wrong_class_misplaced", other, moved),
                    (None, None, None),
                ]
            )
            if kind and not (xyxy is moved and np.allclose(moved, box.xyxy)):
                given = {"where": box.where, "given_label": name, "given_xyxy": box.xyxy}
                proposed = {"proposed_label": label, "proposed_xyxy": xyxy}
                changes.append(Finding(image=sample.image, kind=kind, **given, **proposed))
        free_slots = rng.sample(range(len(sample.boxes), SLOTS), rng.randint(0, 1))
        for slot in free_slots:
            new = {"proposed_label": rng.choice(CLASSES)}
            new["proposed_xyxy"] = fractions(draw_box(rng, slot))
            changes.append(Finding(image=sample.image, kind="missing", **new))
        if not (sample.label_file or free_slots):
            changes.append(Finding(image=sample.image, kind="background"))
    return changes


def follow_rows(scene, rows):
    """Return the scene after the rows that alter or delete, and the things that the others add."""
    kept, added = {image: list(things) for image, things in scene.items()}, {}
    for row in rows:
        image = number_of(row["image"])
        given, proposed = (
            tuple(float(row[f"{side}_{edge}"]) for edge in EDGES) if row[f"{side}_x1"] else None
            for side in ("given", "proposed")
        )
        if not given:
            added.setdefault(image, [])
            added[image] += [Thing(0, row["proposed_label"], proposed)] if proposed else []
            continue
        [old] = [t for t in kept[image] if (t.name, t.xyxy) == (row["given_label"], given)]
        position = kept[image].index(old)
        new = [replace(old, name=row["proposed_label"], xyxy=proposed)] if proposed else []
        kept[image][position : position + 1] = new
    return kept, added


def mend_boxes(root, write_format, kind, seed):
    """Draw a dataset and mend it. Return its scene, its files before, and what `mend` returns."""
    rng = random.Random(seed)
    scene = draw_scene(rng)
    photos = {f"images/{n}.jpg": photo for n, photo in enumerate(PHOTOS)}
    dataset = read(root, photos | write_format(scene, kind), task="boxes")
    before = files_in(root)
    return scene, before, *mend(root, dataset, draw_box_changes(rng, dataset))


def name_of(value):
    return getattr(value, "__name__", value)


@pytest.mark.parametrize(("write_format", "kind"), PLAIN + RICHER, ids=name_of)
def test_boxes_change_only_as_listed_and_read_back(tmp_path, write_format, kind):
    kinds_made = set()
    for seed in SEEDS:
        root = tmp_path / str(seed)
        scene, before, rows, refused = mend_boxes(root, write_format, kind, seed)
        kept, added = follow_rows(scene, rows)
        after, expected = files_in(root), write_format(kept, kind)
        unchanged = write_format(scene, kind)
        for name, content in before.items():
            if name == "data.yaml":
                assert yaml.safe_load(after[name]) == yaml.safe_load(content)
            elif name.endswith(".jpg"):
                assert after[name] == content
            elif not appended_to(tree_of(name, expected[name]), tree_of(name, after[name])):
                assert after[name] == content or expected[name] != unchanged[name]
            else:
                assert added
        assert {number_of(name) for name in after.keys() - before.keys()} <= added.keys()

        again = read(root, task="boxes")
        assert again.lint == []
        for image, sample in enumerate(again.samples):
            things = kept.get(image, []) + added.get(image, [])
            boxes = [(again.classes[box.label], box.xyxy) for box in sample.boxes]
            assert sorted(boxes) == sorted((t.name, fractions(t.xyxy)) for t in things)
            assert bool(sample.label_file) == (image in kept or image in added)
        assert not (refused and (write_format, kind) in PLAIN)
        assert all(change.kind != "wrong_class" for change in refused)
        kinds_made |= {row["kind"] for row in rows}
    assert kinds_made >= {"wrong_class", "background"}
    assert (
        ("missing" in kinds_made) == ("misplaced" in kinds_made) == ((write_format, kind) in PLAIN)
    )


@pytest.mark.parametrize(
    ("kind", "iou_type"),
    [
        *((kind, "bbox") for kind in ("boxes", "twice", "rotated")),
        *((kind, "segm") for kind in ("polygons", "rectangles")),
        ("keypoints", "keypoints"),
    ],
)
def test_pycocotools_scores_a_mended_file_as_perfect_against_itself(tmp_path, kind, iou_type):
    for seed in SEEDS:
        mend_boxes(root := tmp_path / str(seed), box_formats.coco, kind, seed)
        for file in root.glob("*.json"):
            truth, detections = COCO(file), COCO(file)
            assert len(truth.anns) == len(truth.dataset["annotations"])
            for annotation in detections.anns.values():
                annotation["score"] = 1
            evaluation = COCOeval(truth, detections, iou_type)
            evaluation.params.kpt_oks_sigmas = np.array([0.1])
            evaluation.evaluate()
            evaluation.accumulate()
            evaluation.summarize()
            assert evaluation.stats[0] == pytest.approx(1)


ULTRALYTICS_LOADER = """
import json, sys
from ultralytics.data.dataset import YOLODataset

loaded = {}
for folder, task in json.loads(sys.argv[1]).items():
    data = {"names": dict(enumerate("abc")), "kpt_shape": [1, 3], "channels": 3}
    labels = YOLODataset(img_path=f"{folder}/images", data=data, task=task, augment=False).labels
    shapes = {"detect": "bboxes", "segment": "segments", "pose": "keypoints"}[task]
    loaded[folder] = [[label["cls"].ravel().tolist(), len(label[shapes])] for label in labels]
print(json.dumps(loaded))
"""


@pytest.mark.slow
def test_ultralytics_loads_every_mended_row(tmp_path):
    require(importlib.util.find_spec("ultralytics"), "ultralytics is not installed")
    tasks, expected = {}, {}
    for kind, task in {"boxes": "detect", "polygons": "segment", "keypoints": "pose"}.items():
        for seed in SEEDS:
            root = tmp_path / f"{kind}-{seed}"
            scene, _, rows, _ = mend_boxes(root, box_formats.yolo, kind, seed)
            kept, added = follow_rows(scene, rows)
            images = [kept.get(image, []) + added.get(image, []) for image in range(IMAGES)]
            tasks[str(root)] = task
            expected[str(root)] = [
                [[CLASSES.index(thing.name) for thing in things], len(things)] for things in images
            ]
    # Ultralytics changes global state when it is imported, so it gets a process of its own.
    environment = os.environ | {"YOLO_CONFIG_DIR": str(tmp_path), "YOLO_OFFLINE": "true"}
    command = [sys.executable, "-c", ULTRALYTICS_LOADER, json.dumps(tasks)]
    output = subprocess.check_output(command, env=environment, text=True)
    assert json.loads(output.splitlines()[-1]) == expected


def test_every_writable_format_is_covered():
    covered = {write_format.__name__.replace("_", "-") for write_format, _ in PLAIN}
    assert covered == formats_of("boxes")

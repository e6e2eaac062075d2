"""A mended dataset differs from its input only as changes.csv says, in every writable format.

Each test draws a dataset and changes from a seed. It then applies the rows of changes.csv to its
own model of the dataset, writes that model with its own code, and compares the files.
"""

import csv
import importlib.util
import io
import json
import os
import random
import re
import subprocess
import sys
from dataclasses import replace
from itertools import count
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import box_formats
from box_formats import CLASSES, HEIGHT, PLAIN, RICHER, WIDTH, Thing
from labelmend.core.dataset import Finding
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.formats.registry import FORMATS
from labelmend.data.formats.source import Source
from labelmend.data.rewrite import rewrite
from labelmend.report.tables import changes_csv
from labelmend.storage.stores import open_store
from support import encoded, jpeg, read, require, write

SEEDS = range(6)
LABELLED, IMAGES = 4, 6
PHOTOS = [jpeg(n) for n in range(IMAGES)]
EDGES = ("x1", "y1", "x2", "y2")
SLOTS = 4
"""An image is this many slots wide, and a slot holds at most one object."""


def mend(root, dataset, changes, **options):
    """Make the changes in place, and return the rows of changes.csv and the refused changes."""
    settings = Settings(data=str(root), out="unused", cache=f"{root}-cache", **options)

    def rewritten(wanted):
        return rewrite(Source(open_store(str(root))), dataset, settings, wanted)

    first = rewritten(changes)
    assert len(first.made) + len(first.refused) == len(changes)
    # The pipeline decides in one step, and writes what it decided in a later one.
    second = rewritten(first.made[::-1])
    assert not second.refused and second.files.keys() == first.files.keys()
    write(root, second.files)
    for old, new in second.moved.items():
        assert not (root / new).exists()
        write(root, {new: (root / old).read_bytes()})
        (root / old).unlink()
    table = changes_csv(dataset, second.made, [], second.moved)
    rows = csv.DictReader(io.StringIO(table))
    return [{k: cell.removeprefix("'") for k, cell in row.items()} for row in rows], first.refused


def files_in(root):
    paths = (path for path in root.rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in paths}


def number_of(image):
    return int(re.search(r"\d+", image)[0])


def tree_of(name, content):
    """Parse a label file into lists, dicts, numbers and text."""

    def value(text):
        return float(text) if re.fullmatch(r"[\d.]+", text) else text

    def element(node):
        attributes = {key: value(text) for key, text in node.attrib.items()}
        text, children = value((node.text or "").strip()), [*map(element, node)]
        return {"tag": node.tag, "attributes": attributes, "text": text, "children": children}

    text = content.decode() if isinstance(content, bytes) else content
    if name.endswith(".json"):
        return json.loads(text)
    if name.endswith(".xml"):
        return element(ElementTree.fromstring(text))
    return [[*map(value, line.split())] for line in text.splitlines()]


def appended_to(expected, actual):
    """Assert that two trees are equal but for records appended to lists, and return those."""
    if isinstance(expected, dict):
        assert actual.keys() == expected.keys()
        return [new for key in expected for new in appended_to(expected[key], actual[key])]
    if isinstance(expected, list):
        assert len(actual) >= len(expected)
        pairs = zip(expected, actual, strict=False)
        return [new for pair in pairs for new in appended_to(*pair)] + actual[len(expected) :]
    assert actual == (pytest.approx(expected, abs=1e-4) if type(expected) is float else expected)
    return []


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


def class_table(classes):
    rows = [[f"{n}.jpg", name, f"seen, {n}", "N/A"] for n, name in classes.items()]
    csv.writer(text := io.StringIO()).writerows([["image", "label", "remark", "consent"], *rows])
    return {"labels.csv": text.getvalue()}


def cvat_tags(classes):
    image = '<image id="{0}" name="{0}.jpg"><tag label="{1}" source="manual"/></image>'
    images = "".join(image.format(*pair) for pair in classes.items())
    return {"annotations.xml": f"<annotations>{images}</annotations>"}


def label_studio_choices(classes):
    def task(n, name):
        result = {"type": "choices", "from_name": "kind", "value": {"choices": [name]}}
        return {"data": {"image": f"{n}.jpg"}, "annotations": [{"result": [result], "id": n}]}

    return {"export.json": json.dumps([task(*pair) for pair in classes.items()])}


def labelme_flags(classes):
    def document(n, name):
        flags = {other: other == name for other in WHOLE_IMAGE_CLASSES}
        return json.dumps({"imagePath": f"{n}.jpg", "shapes": [], "flags": flags})

    return {f"{n}.json": document(n, name) for n, name in classes.items()}


def kili_categories(classes):
    def asset(n, name):
        answers = {"KIND": {"categories": [{"name": name}]}, "REMARK": {"text": "seen"}}
        return {"externalId": str(n), "latestLabel": {"jsonResponse": answers}}

    return {"assets.json": json.dumps([asset(*pair) for pair in classes.items()])}


WHOLE_IMAGE_CLASSES = ("nut", "écrou", "hex bolt")
CLASS_FORMATS = {
    "csv": class_table,
    "cvat": cvat_tags,
    "label-studio": label_studio_choices,
    "labelme": labelme_flags,
    "kili": kili_categories,
    "folders": None,
}


def class_files(format, classes):
    if format == "folders":
        return {f"{classes.get(n, 'unlabelled')}/{n}.jpg": photo for n, photo in enumerate(PHOTOS)}
    labels = {name: text.encode() for name, text in CLASS_FORMATS[format](classes).items()}
    return {f"{n}.jpg": photo for n, photo in enumerate(PHOTOS)} | labels


@pytest.mark.parametrize("format", CLASS_FORMATS)
def test_classes_change_only_as_listed_and_read_back(tmp_path, format):
    for seed in SEEDS:
        rng, root = random.Random(seed), tmp_path / str(seed)
        classes = dict(enumerate([*WHOLE_IMAGE_CLASSES, rng.choice(WHOLE_IMAGE_CLASSES)]))
        dataset = read(root, class_files(format, classes))
        changes = []
        changeable = [s for s in dataset.samples if number_of(s.image) > 1]  # two classes stay
        for sample in rng.sample(changeable, 3):
            given = classes.get(number_of(sample.image), "")
            proposed = rng.choice([name for name in WHOLE_IMAGE_CLASSES if name != given])
            labels = {"given_label": given, "proposed_label": proposed}
            changes.append(
                Finding(image=sample.image, kind="x", head=dataset.heads[0].name, **labels)
            )
        rows, refused = mend(root, dataset, changes)
        assert (dataset.format, len(rows), refused) == (format, 3, [])

        mended = classes | {number_of(row["image"]): row["proposed_label"] for row in rows}
        after, again = files_in(root), read(root, verb="check")
        assert {row["image"] for row in rows} <= after.keys()
        listed = mended if format == "folders" else {n: mended[n] for n in classes}
        for name, content in class_files(format, listed).items():
            if name.endswith((".json", ".xml")):
                appended = appended_to(tree_of(name, content), tree_of(name, after[name]))
                assert len(appended) <= len(mended) - len(classes)
            else:
                assert after[name].startswith(content)
        read_back = {
            number_of(sample.image): again.classes[label]
            for sample in again.samples
            for label in sample.labels
        }
        assert (read_back, again.lint) == (mended, [])


@pytest.mark.parametrize(("extension", "mode"), [("png", "L"), ("png", "P"), ("tiff", "L")])
def test_masks_change_only_as_listed_and_read_back(tmp_path, extension, mode):
    for seed in SEEDS:
        rng, root = np.random.default_rng(seed), tmp_path / str(seed)
        files = {f"images/{n}.jpg": photo for n, photo in enumerate(PHOTOS)}
        bands = (rng.permutation([0, 3, 7, 255]) for _ in range(LABELLED))
        masks = dict(enumerate(np.tile(b.repeat(WIDTH // 4), (HEIGHT, 1)) for b in bands))
        for n, mask in masks.items():
            image = Image.fromarray(mask.astype(np.uint8)).convert(mode)
            files[f"masks/{n}.{extension}"] = encoded(image, extension)
        dataset, before = read(root, files), files_in(root)
        predicted = rng.integers(0, 3, (IMAGES, HEIGHT, WIDTH), np.uint8)
        cache = open_store(f"{root}-cache")
        changes = [
            Finding(
                image=f"images/{n}.jpg",
                kind="completed",
                layers=[mask_files.write_layer(cache, predicted[n])],
            )
            for n in rng.choice(IMAGES, 3, replace=False)
        ]
        rows, refused = mend(root, dataset, changes)
        assert (len(rows), refused) == (3, [])

        after = files_in(root)
        changed = {name for name, content in after.items() if content != before.get(name)}
        assert changed == {row["file"] for row in rows}
        for row in rows:
            n = number_of(row["image"])
            given, guess = masks.get(n, 255), np.array([0, 3, 7])[predicted[n]]
            with Image.open(root / row["file"]) as written:
                assert written.mode == mode
                assert (np.asarray(written) == np.where(given == 255, guess, given)).all()
        assert read(root).lint == []


def test_every_writable_format_is_covered():
    covered = {
        "boxes": {write_format.__name__.replace("_", "-") for write_format, _ in PLAIN},
        "classes": set(CLASS_FORMATS),
    }
    for task, names in covered.items():
        assert names == {format.name for format in FORMATS.values() if task in format.tasks}

"""Mended class labels differ from the input only as changes.csv says, in every writable format."""

import csv
import io
import json
import random

import pytest

from labelmend.core.dataset import Finding
from round_trips import (
    PHOTOS,
    SEEDS,
    appended_to,
    files_in,
    formats_of,
    mend,
    number_of,
    tree_of,
)
from support import read


def class_table(classes):
    rows = [[f"{n}.jpg", name, f"seen, {n}", "N/A"] for n, name in classes.items()]
    csv.writer(text := io.StringIO()).writerows([["image", "label", "remark", "consent"], *rows])
    return {"labels.csv": text.getvalue()}


def json_lines(classes):
    records = ({"file_name": f"{n}.jpg", "label": name, "seen": n} for n, name in classes.items())
    return {"metadata.jsonl": "".join(json.dumps(record) + "\n" for record in records)}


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
    "jsonl": json_lines,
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


def test_every_writable_format_is_covered():
    assert set(CLASS_FORMATS) == formats_of("classes")

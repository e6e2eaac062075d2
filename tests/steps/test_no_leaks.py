"""No held-out image, nor a copy of one, reaches a learner or the training split of the copy."""

import io

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

import labelmend
from labelmend.core.hashing import digest
from labelmend.tasks.boxes.backends import BackboneHead
from labelmend.tasks.boxes.task import BoxTask
from labelmend.tasks.classes.classifier import Classifier
from labelmend.tasks.classes.task import ClassTask
from labelmend.tasks.masks.learner import MaskLearner
from labelmend.tasks.masks.task import MaskTask
from support import encoded, picture, read, table, tiny_backbone, write

SIDE = 64
DISGUISES = (
    lambda image: encoded(image, "PNG"),
    lambda image: encoded(image, "PNG", compress_level=1),
    lambda image: encoded(ImageOps.mirror(image), "PNG"),
    lambda image: encoded(ImageEnhance.Brightness(image).enhance(0.85), "PNG"),
    lambda image: encoded(Image.open(io.BytesIO(encoded(image, quality=70))), "PNG"),
)
FORMATS = ("yolo", "coco", "voc", "cvat", "csv", "folders", "masks")
CLASSES = ("nut", "bolt")


def draw_images(rng):
    """Return the name, bytes, split and class of each image, and the digests of forbidden ones.

    The class is None for an unlabelled image. Names begin with the image's group.
    """
    originals = [picture(seed, (SIDE, SIDE)) for seed in rng.integers(2**30, size=18)]
    contents = [encoded(image, "PNG") for image in originals]
    split = str(rng.choice(["val", "test", "dev", "holdout", "eval", "gold"]))
    rows = [(f"g{n}_a", contents[n], split, n % 2) for n in range(4)]
    for n, disguise in enumerate(DISGUISES):
        label, original = rng.choice([None, 0, 1]), rng.integers(4)
        rows.append((f"g{n + 20}_copy_{original}", disguise(originals[original]), "train", label))
    rows += [("g0_mate", contents[4], "train", None), ("g1_mate", contents[5], "train", None)]
    forbidden = {digest(content) for _, content, *_ in rows}
    rows += [(f"g{n}_a", contents[n], "train", n % 2 if n < 16 else None) for n in range(6, 18)]
    return [rows[n] for n in rng.permutation(len(rows))], forbidden


def lay_out(format, rows):
    """Return the files of a dataset. Each format states its splits in another way."""
    files = {f"images/{name}.png": content for name, content, *_ in rows}
    labelled = [(name, split, label) for name, _, split, label in rows if label is not None]
    splits = {split: [row for row in labelled if row[1] == split] for _, split, _ in labelled}
    if format == "folders":
        return {
            f"{'unlabelled' if label is None else f'{split}/{CLASSES[label]}'}/{name}.png": content
            for name, content, split, label in rows
        }
    if format == "yolo":
        files = {f"images/{split}/{name}.png": content for name, content, split, _ in rows}
        return files | {f"labels/{s}/{name}.txt": f"{k} .5 .5 .5 .5\n" for name, s, k in labelled}
    if format == "csv":
        for split, members in splits.items():
            lines = (f"{name}.png,{CLASSES[label]}\n" for name, _, label in members)
            files[f"{split}.csv"] = "image,label\n" + "".join(lines)
    elif format == "coco":
        for split, members in splits.items():
            files[f"instances_{split}.json"] = {
                "images": [{"id": n, "file_name": f"{m[0]}.png"} for n, m in enumerate(members)],
                "annotations": [
                    {"id": n, "image_id": n, "category_id": m[2], "bbox": [16, 16, 32, 32]}
                    for n, m in enumerate(members)
                ],
                "categories": [{"id": n, "name": name} for n, name in enumerate(CLASSES)],
            }
    elif format == "voc":
        box = "<bndbox><xmin>16</xmin><ymin>16</ymin><xmax>48</xmax><ymax>48</ymax></bndbox>"
        for name, _, label in labelled:
            element = f"<object><name>{CLASSES[label]}</name>{box}</object>"
            files[f"Annotations/{name}.xml"] = f"<annotation>{element}</annotation>"
        for split, members in splits.items():
            files[f"ImageSets/Main/{split}.txt"] = "\n".join(name for name, *_ in members)
    elif format == "cvat":
        images = (
            f'<image id="{n}" name="{name}.png" subset="{split}" width="{SIDE}" height="{SIDE}">'
            f'<box label="{CLASSES[label]}" xtl="16" ytl="16" xbr="48" ybr="48"/></image>'
            for n, (name, split, label) in enumerate(labelled)
        )
        files["a.xml"] = f"<annotations><version>1.1</version>{''.join(images)}</annotations>"
    else:
        mask = encoded(Image.fromarray(np.tri(SIDE, dtype=np.uint8)), "PNG")
        files |= {f"masks/{name}.png": mask for name, *_ in labelled}
        files["splits.csv"] = "image,split\n" + "".join(f"{n}.png,{s}\n" for n, s, _ in labelled)
    return files


@pytest.fixture
def trained_on(monkeypatch):
    """The digests of the images that any learner gets, as examples or as its unlabelled pool."""
    digests = set()

    def spy_on(train):
        def spied(self, samples, *rest):
            digests.update(sample.digest for sample in (*samples, *getattr(self, "pool", ())))
            return train(self, samples, *rest)

        return spied

    for learner in (BackboneHead, Classifier, MaskLearner):
        monkeypatch.setattr(learner, "train", spy_on(learner.train))
    monkeypatch.setattr("labelmend.tasks.boxes.train.STEPS", 2)
    monkeypatch.setattr("labelmend.tasks.masks.task.STEPS", 4)
    return digests


@pytest.fixture
def every_guess_is_sure(monkeypatch):
    """Have `mend` try to label every unlabelled image, however poor the tiny backbone's guess."""

    def boldly(propose):
        def proposed(*arguments):
            mending = propose(*arguments)
            guesses = [d for d in mending.for_review if d.kind in ("pseudo_label", "background")]
            mending.changes += guesses
            mending.for_review = [
                finding for finding in mending.for_review if finding not in guesses
            ]
            return mending

        return proposed

    for task in (BoxTask, ClassTask, MaskTask):
        monkeypatch.setattr(task, "propose", boldly(task.propose))


@pytest.mark.slow
@pytest.mark.usefixtures("every_guess_is_sure")
@pytest.mark.parametrize(("seed", "format"), list(enumerate(["yolo", "csv", "folders", "masks"])))
def test_mend_neither_trains_on_nor_labels_what_would_leak(tmp_path, trained_on, seed, format):
    rows, forbidden = draw_images(np.random.default_rng(seed))
    data, out = write(tmp_path / "data", lay_out(format, rows)), tmp_path / "out"
    options = {"group": r"g\d+_", "held_out": ("keep", "mend")[seed % 2]}
    summary = labelmend.mend(data, out, folds=2, backbone=tiny_backbone(tmp_path), **options)
    assert len(trained_on) >= 10 and trained_on.isdisjoint(forbidden)

    def labelled(root):
        return {(s.digest, s.split) for s in read(root).samples if s.label_file}

    before, after = labelled(data), labelled(out / "dataset")
    guessed = {digest(content) for name, content, *_ in rows if name in ("g16_a", "g17_a")}
    assert after == before | {(image, "train") for image in guessed}
    assert any(
        "g0_mate" in r["image"] and "group" in r["detail"] for r in table(out / "review.csv")
    )
    copied = {int(name.split("_")[2]) for name, *_, k in rows if "copy" in name and k is not None}
    assert sum(compared.images for compared in summary.mended.comparisons) == 4 - len(copied)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "format"), [(10, "coco"), (11, "folders"), (12, "masks")])
def test_select_neither_trains_on_nor_asks_for_what_would_leak(tmp_path, trained_on, seed, format):
    rows, forbidden = draw_images(np.random.default_rng(seed))
    data, out = write(tmp_path / "data", lay_out(format, rows)), tmp_path / "out"
    labelmend.select(data, out, budget=8, group=r"g\d+_", backbone=tiny_backbone(tmp_path))
    assert len(trained_on) >= 10 and trained_on.isdisjoint(forbidden)
    asked = {row["image"].rpartition("/")[2] for row in table(out / "to_label.csv")}
    assert asked == {"g16_a.png", "g17_a.png"}


@pytest.mark.parametrize("format", FORMATS)
def test_exactly_the_images_that_would_leak_are_held_out(tmp_path, format):
    for seed in range(100, 106):
        rows, forbidden = draw_images(np.random.default_rng(seed))
        dataset = read(tmp_path / str(seed), lay_out(format, rows), verb="mend", group=r"g\d+_")
        assert [s.held_out for s in dataset.samples] == [
            s.digest in forbidden for s in dataset.samples
        ]

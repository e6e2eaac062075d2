"""Whole runs of select on awkward datasets, with a tiny backbone."""

import pytest
from PIL import Image

import labelmend
from labelmend.tasks.classes.classifier import Classifier
from support import encoded, picture, table, tiny_backbone, write


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("backbone"))


def noise(count):
    return {f"{n}.png": encoded(picture(n), "PNG") for n in range(count)}


def labels_csv(labels):
    return {"labels.csv": "image,label\n" + "".join(f"{i},{cell}\n" for i, cell in labels.items())}


def listed(path):
    return [row["image"] for row in table(path)]


@pytest.mark.parametrize("task", ["boxes", "masks", "classes"])
def test_a_bare_folder_gets_a_first_round(tmp_path, backbone, task):
    data = write(tmp_path / "data", noise(8))
    summary = labelmend.select(data, tmp_path / "out", budget=3, task=task, backbone=backbone)
    assert (summary.task, summary.has_model) == (task, False)
    assert len(set(listed(tmp_path / "out/to_label.csv"))) == 3


@pytest.mark.slow
def test_each_remedy_for_imbalance_makes_the_common_class_less_likely(tmp_path, backbone):
    """The labels have nothing to do with the pictures, so only their frequencies count."""
    labels = ["common"] * 30 + ["middling"] * 8 + ["rare"] * 3
    files = noise(len(labels) + 40)
    data = write(tmp_path / "data", files | labels_csv(dict(zip(files, labels, strict=False))))
    common = {}
    for remedy in ("none", "weights", "undersample", "augment"):
        out, options = tmp_path / remedy, {"imbalance": remedy, "backbone": backbone}
        summary = labelmend.select(data, out, budget=0, max_error=0, **options)
        common[remedy] = next(c.predicted for c in summary.columns[0].classes if c.name == "common")
    without_remedy = common.pop("none")
    assert max(common.values()) < without_remedy - 3, common


def test_copied_auto_labels_that_look_like_formulas_are_not_peoples(tmp_path, backbone):
    files, truth = {}, {}
    for n in range(60):
        tint = Image.new("RGB", (40, 20), "red" if n % 2 else "blue")
        files[f"{n}.png"] = encoded(Image.blend(picture(n), tint, 0.7), "PNG")
        truth[f"{n}.png"] = "+ve" if n % 2 else "-ve"
    data, out = write(tmp_path / "data", files), tmp_path / "out"
    options = {"max_error": 0.4, "random_share": 0.6, "backbone": backbone}
    write(data, labels_csv(dict.fromkeys(files, "")))
    labelmend.select(data, out, budget=25, **options)
    labels = {image: truth[image] for image in listed(out / "to_label.csv")}
    write(data, labels_csv(labels))
    labelmend.select(data, out, budget=0, **options)
    copied = {row["image"]: row["label"] for row in table(out / "auto_labels.csv") if row["label"]}
    assert set(copied.values()) == {"'+ve", "'-ve"}

    write(data, labels_csv(labels | copied))
    assert labelmend.select(data, out, budget=0, **options).labelled_images == 25
    renamed = {i: "yes" if "+" in cell else "no" for i, cell in (labels | copied).items()}
    write(data, labels_csv(renamed))
    assert labelmend.select(data, out, budget=0, **options).labelled_images == 25


def test_held_out_images_and_their_copies_are_never_offered_or_trained_on(
    tmp_path, backbone, monkeypatch
):
    files = noise(40)
    rows = [f"{n}.png,{'ab'[n % 2] if n < 14 else ''},train" for n in range(6, 40)]
    rows += [f"{n}.png,{'ab'[n % 2] if n < 4 else ''},val" for n in range(6)]
    for n in range(6):
        files[f"copy{n}.png"], files[f"copy{n}.jpg"] = files[f"{n}.png"], encoded(picture(n))
        rows += [f"copy{n}.png,{'a' if n < 2 else ''},train", f"copy{n}.jpg,,train"]
    files["labels.csv"] = "\n".join(["image,label,split", *rows])
    data, out, seen = write(tmp_path / "data", files), tmp_path / "out", set()
    train = Classifier.train

    def watched(classifier, samples, *arguments):
        seen.update(sample.image for sample in [*samples, *classifier.pool])
        return train(classifier, samples, *arguments)

    monkeypatch.setattr(Classifier, "train", watched)
    labelmend.select(data, out, budget=10, backbone=backbone)
    assert seen == {f"{n}.png" for n in range(6, 40)}
    offered = listed(out / "to_label.csv") + listed(out / "auto_labels.csv")
    assert sorted(offered) == sorted(f"{n}.png" for n in range(14, 40))

"""Rounds of select on drawn images, through the real backbone."""

import json
import shutil
from pathlib import Path

import pytest
from PIL import Image

import labelmend
from labelmend.active import loss_prediction
from labelmend.storage.stores import open_store
from support import (
    ROOT,
    SHAPES,
    draw_shape,
    encoded,
    jpeg,
    picture,
    read,
    run,
    run_pipeline,
    table,
    upload,
    write,
)

pytestmark = pytest.mark.slow
IMAGES = 72
LOOSE = {"max_error": 0.25, "random_share": 0.6}


def truth(image):
    return SHAPES[int(image.split("/")[-1][:-4]) % 3]


def fill(data, labels):
    rows = (f"{n}.png,{labels.get(f'{n}.png', '')}\n" for n in range(IMAGES))
    write(data, {"labels.csv": "image,shape\n" + "".join(rows)})


def asked(out):
    return [row["image"] for row in table(out / "to_label.csv")]


@pytest.fixture(scope="module")
def begun(tmp_path_factory):
    """A pool whose first round has been answered, the answers, and that round's results."""
    root = tmp_path_factory.mktemp("rounds")
    data = write(root / "data", {f"{n}.png": draw_shape(n)[0] for n in range(IMAGES)})
    fill(data, {})
    first = labelmend.select(data, root / "out", budget=30, **LOOSE)
    fill(data, labels := {image: truth(image) for image in asked(root / "out")})
    return root, labels, first


@pytest.fixture
def pool(begun, tmp_path):
    shutil.copytree(begun[0], tmp_path, dirs_exist_ok=True)
    return tmp_path / "data", tmp_path / "out", dict(begun[1])


def test_with_no_labels_it_only_asks_and_says_what_is_needed(begun):
    root, labels, first = begun
    assert len(labels) == 30 and set(labels.values()) == set(SHAPES) and not first.has_model
    assert first.columns[0].more_needed == 18
    assert not any(row["shape"] for row in table(root / "out/auto_labels.csv"))


def test_the_next_round_asks_for_others_and_auto_labels_rightly(pool, tmp_path):
    data, out, labels = pool
    second = labelmend.select(data, out, budget=4, **LOOSE)
    assert second.round == 2 and len(set(asked(out)) - labels.keys()) == 4
    auto = {row["image"]: row["shape"] for row in table(out / "auto_labels.csv") if row["shape"]}
    assert len(auto) > 25 and all(truth(image) == label for image, label in auto.items())
    assert not auto.keys() & {*labels, *asked(out)}
    assert second.columns[0].estimated_accuracy > 0.85

    before = asked(out)
    again = labelmend.select(data, tmp_path / "elsewhere", budget=4, **LOOSE)
    assert (again.round, asked(tmp_path / "elsewhere")) == (2, before)

    fill(data, labels | auto)
    third = labelmend.select(data, out, budget=4, **LOOSE)
    assert (third.labelled_images, third.waiting) == (30, 4) and not {*asked(out)} & {*before}
    assert third.columns[0].sample < 4, "what the sample has of the easy images went with them"


def test_new_images_must_be_drawn_from_before_they_are_auto_labelled(pool):
    data, out, _ = pool
    write(data, {f"new/{n}.png": draw_shape(n)[0] for n in range(200, 212)})
    grown = labelmend.select(data, out, budget=6, max_error=0.25, random_share=1)
    auto = [row["image"] for row in table(out / "auto_labels.csv") if row["shape"]]
    assert auto and not any(image.startswith("new/") for image in auto)
    assert asked(out)[0].startswith("new/") and "joined the pool" in grown.columns[0].obstacles[0]


def test_labels_by_mend_are_not_taken_for_peoples(pool):
    data, out, labels = pool
    others = [f"{n}.png" for n in range(IMAGES) if f"{n}.png" not in labels][:9]
    fill(data, labels | dict.fromkeys(others, "ball"))
    write(data, {"changes.csv": "image,kind,confidence\n" + "".join(f"{i},x,1\n" for i in others)})
    done = labelmend.select(data, out, budget=0, **LOOSE)
    assert (done.labelled_images, done.columns[0].pool) == (30, IMAGES - 30 - 9)


@pytest.mark.parametrize(
    ("strategy", "reason"),
    [
        ("auto", "unsure, and like many others"),
        ("margin", "the model is unsure"),
        ("random", "random"),
    ],
)
def test_strategies_by_uncertainty_ask_for_the_image_between_two_classes(pool, strategy, reason):
    data, out, _ = pool
    shapes = [Image.open(data / f"{n}.png") for n in (0, 1)]
    write(data, {"blend.png": encoded(Image.blend(*shapes, 0.5), "PNG")})
    labelmend.select(data, out, budget=3, strategy=strategy, max_error=0)
    assert {row["reason"] for row in table(out / "to_label.csv")} == {reason}
    assert ("blend.png" in asked(out)) == (strategy != "random")


def test_the_loss_strategy_asks_for_the_highest_predicted_losses(pool, monkeypatch):
    data, out, labels = pool
    predict, losses = loss_prediction.predicted_losses, []

    def watched(*arguments):
        losses.append(predict(*arguments))
        return losses[-1]

    monkeypatch.setattr(loss_prediction, "predicted_losses", watched)
    labelmend.select(data, out, budget=3, strategy="loss", max_error=0)
    images = [sample.image for sample in read(data).samples]
    ranked = [images[row] for row in (-losses[0][:, 0]).argsort() if images[row] not in labels]
    assert asked(out) == ranked[:3]


def test_a_bare_folder_with_copies_and_an_earlier_model(tmp_path):
    files = {f"{n}.png": draw_shape(n)[0] for n in range(6)}
    files |= {
        f"copy/{n}.png": encoded(Image.open(write(tmp_path, files) / f"{n}.png"), quality=90)
        for n in range(6)
    }
    data, model = write(tmp_path / "data", files), ROOT / "tests/stored/classes-1/auto"
    done = labelmend.select(data, tmp_path / "out", budget=12, max_error=0, start_from=model)
    assert sorted(image[-5] for image in asked(tmp_path / "out")) == list("012345")
    labelmend.predict(tmp_path / "out", data, tmp_path / "found")
    assert all(
        truth(row["image"]) == row["label"] for row in table(tmp_path / "found/predictions.csv")
    )
    assert done.labelled_images == 0
    [tasks, _] = labelmend.export(tmp_path / "out", tmp_path / "queue", to="label-studio")
    for task in json.loads(Path(tasks).read_text()):
        [result] = task["predictions"][0]["result"]
        assert result["value"]["choices"] == [truth(task["data"]["image"].partition("=")[2])]


def test_the_command_line_takes_a_pool_with_one_class_so_far(tmp_path):
    files = {"a.jpg": jpeg(), "b.png": encoded(picture(1), "PNG"), "c.jpg": b""}
    write(tmp_path / "data", files | {"labels.csv": "image,label\na.jpg,cat\n"})
    done = run("select", tmp_path / "data", "--out", tmp_path / "out", "--budget", 2)
    assert "1 labelled by people" in done.stdout and asked(tmp_path / "out") == ["b.png"]
    assert "unreadable_image" in (tmp_path / "out/report.html").read_text()


def test_the_pipeline_asks_for_what_python_does(pool, bucket, kili, tmp_path):
    data, out, _ = pool
    upload(data, f"{bucket}/pool"), upload(out, f"{bucket}/out")
    done = labelmend.select(data, out, budget=4, max_error=0.25)
    places = {"data": f"{bucket}/pool", "out": f"{bucket}/out", "cache": done.settings.cache}
    kili.assets = {f"id{n}": f"{n}.png" for n in range(IMAGES)}
    places |= {"kili_project": "p", "options": {"kili_url": kili.url}}
    log, shown = run_pipeline("select", tmp_path, budget=4, max_error=0.25, shards=1, **places)
    for name in ("to_label.csv", "auto_labels.csv"):
        assert open_store(places["out"]).read(name) == (out / name).read_bytes()
    assert "Round 2" in shown["summary"] and kili.key not in log
    assert {kili.assets[asset] for asset in kili.priorities} == {*asked(out)}

"""Whatever was run before, a warm cache gives the results of an empty one."""

import random
import shutil
import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image, ImageDraw

import labelmend
from labelmend import steps
from labelmend.core.settings import Settings
from labelmend.models import features
from labelmend.models.precision import PRECISION, _has_gpu_driver
from labelmend.steps.files import Step
from labelmend.storage import keys
from labelmend.storage.stores import open_store
from labelmend.tasks.classes import training
from labelmend.tasks.classes.task import ClassTask
from support import encoded, picture, table, tiny_backbone, write

SIDE = 56
COLOURS = ("red", "lime", "blue")
FOLDERS = ("left", "middle", "right")


@dataclass
class Item:
    """An image of one square, whose true class is `number % 3`. `label` is None if unlabelled."""

    number: int
    name: str
    label: int | None

    @property
    def corners(self):
        left, top = 4 + self.number * 7 % 20, 4 + self.number * 11 % 20
        return left, top, left + 26, top + 26

    def image(self):
        image = picture(self.number, (SIDE, SIDE))
        ImageDraw.Draw(image).rectangle(self.corners, COLOURS[self.number % 3])
        return encoded(image, "PNG")


def class_files(items, names):
    rows = [f"{i.name}.png,{'' if i.label is None else names[i.label]}\n" for i in items]
    return {f"{i.name}.png": i.image() for i in items} | {
        "labels.csv": "image,label\n" + "".join(rows)
    }


def box_files(items, names):
    files = {f"images/{i.name}.png": i.image() for i in items}
    for item in items:
        if item.label is not None:
            left, top, right, bottom = np.array(item.corners) / SIDE
            box = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
            files[f"labels/{item.name}.txt"] = " ".join(map(str, [item.label, *box])) + "\n"
    return files | {"classes.txt": "\n".join(names)}


def mask_files(items, names):
    files = {f"images/{i.name}.png": i.image() for i in items}
    for item in items:
        if item.label is not None:
            mask = Image.new("L", (SIDE, SIDE))
            ImageDraw.Draw(mask).rectangle(item.corners, item.label + 1)
            files[f"masks/{item.name}.png"] = encoded(mask, "PNG")
    return files | {"classes.txt": "\n".join(["background", *names])}


FILES = {"classes": class_files, "boxes": box_files, "masks": mask_files}


def new_name(rng):
    return f"{rng.choice(FOLDERS)}/{''.join(rng.choices('abcdefghijklmnopqrstuvwxyz', k=6))}"


def rename(items, names, rng):
    """Rename the first image so that it sorts last, which shifts every other image's row."""
    first = min(items, key=lambda item: item.name)
    first.name = "right/zz" + new_name(rng).split("/")[1]


def move(items, names, rng):
    item = rng.choice(items)
    folder, stem = item.name.split("/")
    item.name = f"{rng.choice([other for other in FOLDERS if other != folder])}/{stem}"


def swap_names(items, names, rng):
    one, other = rng.sample(items, 2)
    one.name, other.name = other.name, one.name


def add(items, names, rng):
    number = max(item.number for item in items) + 1
    items.append(Item(number, new_name(rng), number % 3))


def add_unlabelled(items, names, rng):
    add(items, names, rng)
    items[-1].label = None


def add_copy(items, names, rng):
    original = rng.choice(items)
    items.append(Item(original.number, new_name(rng), original.label))


def delete(items, names, rng):
    items.remove(rng.choice(items))


def relabel(items, names, rng):
    item = rng.choice(items)
    item.label = rng.choice([label for label in (0, 1, 2, None) if label != item.label])


def rename_class(items, names, rng):
    names[names.index(min(names))] = f"z{rng.randrange(1000)}"


EDITS = (rename, move, swap_names, add, add_unlabelled, add_copy, delete, relabel, rename_class)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return tiny_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr("labelmend.tasks.boxes.train.STEPS", 4)
    monkeypatch.setattr("labelmend.tasks.boxes.plan.MIN_DECOYS", 8)
    monkeypatch.setattr("labelmend.tasks.boxes.predictions.CLOSE_VIEWS_PER_IMAGE", 1)
    monkeypatch.setattr("labelmend.tasks.masks.task.STEPS", 4)
    monkeypatch.setenv(PRECISION, "float32")


def first_items(rng, count=15):
    return [Item(number, new_name(rng), number % 3) for number in range(count)]


def draw(folder, task, items, names=COLOURS):
    shutil.rmtree(folder, ignore_errors=True)
    return write(folder, FILES[task](items, names))


def mend(data, out, cache, backbone):
    """Return the summary, and all results but those that hold times and the last run's figures."""
    shutil.rmtree(out, ignore_errors=True)
    summary = labelmend.mend(data, out, cache=cache, backbone=backbone, folds=2)
    store = open_store(str(out))
    names = store.sizes().keys() - {"summary.json", "report.html"}
    return summary, {name: store.read(name) for name in names}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "seed", "rounds"),
    [("classes", 0, 8), ("boxes", 2, 2), ("masks", 3, 2)],
)
def test_after_any_edits_a_warm_cache_gives_what_an_empty_one_gives(
    task, seed, rounds, backbone, tmp_path, monkeypatch
):
    rng, names = random.Random(seed), list(COLOURS)
    items, data, out = first_items(rng), tmp_path / "data", tmp_path / "out"
    mend(draw(data, task, items, names), out, tmp_path / "warm", backbone)
    # An edit that leaves some entries valid is the harder case, so a lone rename comes first.
    others = rng.sample(EDITS[1:], len(EDITS) - 1)
    for number, edits in enumerate([[rename], *(others[n::rounds] for n in range(rounds))]):
        for edit in edits:
            edit(items, names, rng)
        draw(data, task, items, names)
        warm_summary, warm = mend(data, out, tmp_path / "warm", backbone)
        with monkeypatch.context() as new_process:
            new_process.setattr(training._PoolSpace, "latest", None)
            cold_summary, cold = mend(data, out, tmp_path / f"cold-{number}", backbone)
        assert warm_summary.task == task
        assert warm_summary.counts.embedded_views < cold_summary.counts.embedded_views
        differing = {name for name in {*warm, *cold} if warm.get(name) != cold.get(name)}
        assert not differing, f"after {[edit.__name__ for edit in edits]}"


@pytest.fixture
def audit(backbone, tmp_path):
    """Audit a dataset of classes, always with the same cache. Returns the counts."""
    draw(tmp_path / "data", "classes", first_items(random.Random(0), 30))

    def run(**options):
        places = {"cache": tmp_path / "cache", "backbone": backbone}
        return labelmend.audit(
            tmp_path / "data", tmp_path / "out", folds=2, **places, **options
        ).counts

    return run


def test_another_precision_reuses_nothing_and_spoils_nothing(audit, monkeypatch):
    for precision, is_new in [("float32", True), ("bfloat16", True), ("float32", False)]:
        monkeypatch.setenv(PRECISION, precision)
        counts = audit()
        assert (counts.embedded_views, counts.trained_models) == ((30, 2) if is_new else (0, 0))


@pytest.fixture
def upgrade(monkeypatch, tmp_path):
    """Pretend that a new process starts with another version of a library or of a source file."""
    # An editable install is a tree of links, so a copy of the links would edit the checkout.
    source = shutil.copytree(keys.SOURCE, tmp_path / "source")
    versions, installed_version = {}, keys._installed_version

    def forget_digests():
        keys.code_digest.cache_clear()
        features.preprocessing_digest.cache_clear()

    def change(name):
        if name.endswith(".py"):
            (source / name).write_text((source / name).read_text() + "\nCHANGED = True\n")
        else:
            versions[name] = "99.0"
        forget_digests()

    monkeypatch.setattr(keys, "SOURCE", source)
    monkeypatch.setattr(
        keys, "_installed_version", lambda n: versions.get(n) or installed_version(n)
    )
    yield change
    forget_digests()


@pytest.mark.slow
def test_new_code_or_libraries_renew_just_what_they_bear_on(audit, upgrade):
    audit()
    preprocessing = ["models/views.py", "data/images.py", "models/network.py"]
    preprocessing += ["timm", "torch", "pillow", "onnxruntime"]
    for name in [*preprocessing, "tasks/classes/auto.py", "scipy"]:
        upgrade(name)
        counts = audit()
        assert counts.embedded_views == (30 if name in preprocessing else 0), name
        assert counts.trained_models == 2, name


def test_kept_class_models_judge_edited_labels_without_training(audit, tmp_path):
    items = first_items(random.Random(0), 30)
    audit()
    items[0].label = 1
    draw(tmp_path / "data", "classes", items)
    assert audit(keep_models=True).trained_models == 0
    assert table(tmp_path / "out/ranking.csv")[0]["image"] == f"{items[0].name}.png"

    rename(items, COLOURS, random.Random(1))
    draw(tmp_path / "data", "classes", items)
    assert audit(keep_models=True).trained_models == 0
    assert audit().trained_models >= 1  # the edited label is in one fold's training set

    # With other folds or other images, a kept model could judge an image that it was trained on.
    assert audit(keep_models=True, seed=1).trained_models == 2
    draw(tmp_path / "data", "classes", items[8:])
    assert audit(keep_models=True).trained_models == 2


def test_tasks_on_other_hardware_read_what_the_embedding_tasks_stored(
    backbone, tmp_path, monkeypatch, caplog
):
    data = draw(tmp_path / "data", "classes", first_items(random.Random(0)))
    places = {"data": data, "out": tmp_path / "out", "cache": tmp_path / "cache"}
    manifest, folds, model = (tmp_path / name for name in ("manifest", "folds", "model"))
    steps.ingest(
        Settings.parse(**places, backbone=backbone, effort="quick", folds=2, shards=2), manifest
    )
    receipts = [tmp_path / f"receipt-{shard}" for shard in range(2)]
    for shard, precision in enumerate(["bfloat16", "float32"]):
        monkeypatch.setenv(PRECISION, precision)
        steps.embed(manifest, shard, receipts[shard])
    steps.split_folds(manifest, receipts, folds)

    def train(fold):
        steps.train_fold(manifest, folds, fold, model)
        steps.predict(manifest, folds, fold, model, tmp_path / "predictions")
        (step := Step("test")).read(tmp_path / "predictions")
        return sum(cost.embedded for task, cost in step.costs.items() if "embed" not in task)

    assert train(0) == 0 and "embedded in" not in caplog.text
    [folder] = (tmp_path / "cache").glob("features/*/*-bfloat16-*")
    lost = len(list(folder.glob("??/*")))
    shutil.rmtree(folder)
    assert train(1) == lost > 0 and not folder.exists()
    assert "-bfloat16, but this task runs in" in caplog.text


@pytest.mark.slow
def test_a_rerun_that_needs_no_network_does_not_import_torch(backbone, tmp_path):
    if sys.platform != "linux" or _has_gpu_driver():
        pytest.skip("only torch can tell what this machine has")
    data = draw(tmp_path / "data", "classes", first_items(random.Random(0)))
    options = {"data": data, "out": tmp_path / "out", "backbone": backbone, "cache": tmp_path / "c"}
    options["effort"] = "quick"
    labelmend.audit(**options)
    given = {name: str(path) for name, path in options.items()}
    program = (
        f"import labelmend, sys; labelmend.audit(**{given!r}); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_no_model_is_cached_if_its_starting_weights_change_during_the_run(
    audit, tmp_path, monkeypatch
):
    digests = iter(["at ingest"])
    monkeypatch.setattr(ClassTask, "check_inputs", lambda task: next(digests, "later"))
    with pytest.raises(labelmend.LabelmendError, match="changed during the run"):
        audit()
    assert not (tmp_path / "cache/models").exists()

import os
import shutil

import pytest
import torch
from hypothesis import settings
from selenium import webdriver

import kfp_stand_in
import kili_stand_in
import labelmend
import servers
from labelmend.core.settings import Settings
from labelmend.steps.demo import draw_dataset
from labelmend.storage.stores import open_store
from support import draw_shape, read, require, snapshot, write

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SLOW_FIXTURES = ("audited", "mended", "classes_mended", "minio_server", "cluster", "browser")
TRAINED_ON = ("drawn", "classified")
"""The datasets that several files train on. One process then finds their models in its cache."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that have a slow fixture, and send each fixture's tests to one process."""
    for item in items:
        if any(name in item.fixturenames for name in SLOW_FIXTURES):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="PyTorch finds no CUDA device"))
        group = next((name for name in TRAINED_ON if name in item.fixturenames), item.path.stem)
        item.add_marker(pytest.mark.xdist_group(group))


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    """Tests use neither the developer's feature cache nor their S3 or cluster settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [
            name for name in os.environ if name.startswith(("AWS_", "KILI_", "KFP_", "KF_", "KUBE"))
        ]:
            patch.delenv(name)
        patch.setenv("LABELMEND_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def quick_by_default():
    """Second opinions take minutes, so only the tests that name an `effort` ask for them."""

    class QuickSettings:
        @staticmethod
        def parse(**options):
            return Settings.parse(**{"effort": "quick"} | options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("labelmend.api.labels.Settings", QuickSettings)
        yield


@pytest.fixture
def short_training(monkeypatch):
    """Train heads only briefly, for tests that need a model but not a good one."""
    monkeypatch.setattr("labelmend.tasks.boxes.train.STEPS", 24)
    monkeypatch.setattr("labelmend.tasks.classes.training.MIN_STORED_STEPS", 30)
    monkeypatch.setattr("labelmend.tasks.masks.task.STEPS", 48)


@pytest.fixture(scope="session")
def drawn(tmp_path_factory):
    """A dataset with planted errors, its key, and its files as they were before any audit."""
    data = tmp_path_factory.mktemp("drawn")
    planted = draw_dataset(open_store(str(data)), images=64, errors=6, seed=1)
    (data / "images/broken.jpg").write_bytes(b"no image")
    return data, planted, snapshot(data)


@pytest.fixture(scope="session")
def audited(drawn, tmp_path_factory):
    out = tmp_path_factory.mktemp("audited")
    return out, labelmend.audit(drawn[0], out=out, folds=3)


@pytest.fixture(scope="session")
def partly_labelled(drawn, tmp_path_factory):
    """The drawn dataset with a validation split and unlabelled images, and its true labels."""
    root = tmp_path_factory.mktemp("partly")
    for images, seed in ((84, 2), (64, 1)):  # the first 64 are then those of `drawn`
        draw_dataset(open_store(str(root / "truth")), images=images, errors=0, seed=seed)
    data = shutil.copytree(drawn[0], root / "data")
    for number in range(64, 84):
        folder = data / ("val" if number >= 72 else "")
        for file in (f"images/{number:03}.jpg", f"labels/{number:03}.txt")[: 1 + (number >= 72)]:
            write(folder, {file: (root / "truth" / file).read_bytes()})
    write(data, {"val/labels/083.txt": ""})
    config = f"path: {data}\ntrain: images\nval: val/images\nnames: [ball, crate, cone]\n"
    write(data, {"data.yaml": config})
    return data, read(root / "truth"), snapshot(data)


@pytest.fixture(scope="session")
def mended(partly_labelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("mended")
    return out, labelmend.mend(partly_labelled[0], out, folds=2)


@pytest.fixture(scope="session")
def classified(tmp_path_factory):
    """A table with a head and a column of tags: three labels wrong, and six rows empty."""
    truth = [
        {"image": f"{n}.png", "split": "val" if n >= 66 else "train"} | draw_shape(n)[1]
        for n in range(72)
    ]
    wrong = {0: {"shape": "cone"}, 1: {"shape": "ball"}, 2: {"marks": "night"}}
    wrong |= {number: {"shape": "", "marks": ""} for number in range(10, 16)}
    rows = [truth[0], *((row | wrong.get(n, {})).values() for n, row in enumerate(truth))]
    files = {f"{number}.png": draw_shape(number, specks=True)[0] for number in range(72)}
    files["labels.csv"] = "".join(",".join(row) + "\n" for row in rows)
    data = write(tmp_path_factory.mktemp("classified"), files)
    return data, truth, snapshot(data)


@pytest.fixture(scope="session")
def classes_mended(classified, tmp_path_factory):
    out = tmp_path_factory.mktemp("classes")
    return out, labelmend.mend(classified[0], out, labels="shape,marks")


@pytest.fixture(scope="session")
def minio_server(tmp_path_factory):
    with servers.minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with servers.kubernetes(tmp_path_factory.mktemp("kubernetes")) as server:
        yield server


@pytest.fixture
def pipelines_api(monkeypatch, tmp_path):
    with kfp_stand_in.serve() as api:
        monkeypatch.setenv("KFP_ENDPOINT", api.address)
        monkeypatch.setenv("HOME", str(tmp_path))  # where kfp keeps a context of its own
        yield api


@pytest.fixture
def kili(monkeypatch):
    with kili_stand_in.serve() as project:
        monkeypatch.setenv("KILI_API_KEY", project.key)
        yield project


@pytest.fixture
def bucket(minio_server, monkeypatch):
    """The address of a new bucket, with the environment set to reach it."""
    return minio_server.new_bucket(monkeypatch)


@pytest.fixture(scope="session")
def browser():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    require(program and driver, "chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1400,1000"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield chrome

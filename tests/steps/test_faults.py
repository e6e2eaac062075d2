"""Each fault ends in the right result, or in one line that names the cause."""

import errno
import json
import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import torch
from outage import minio_restarted_at_first_retry

import labelmend
import servers
from labelmend import steps
from labelmend.cli import main as cli
from labelmend.core.results import AuditResult
from labelmend.core.settings import Settings
from labelmend.models.backbone import find_backbone
from labelmend.models.device import GpuMemory
from labelmend.models.network import Network
from labelmend.models.training import fit
from labelmend.steps.files import Step
from labelmend.storage import pruning
from labelmend.storage.folder import Folder
from labelmend.storage.stores import open_store
from support import SHAPES, draw_shape, jpeg, snapshot, tiny_backbone, upload, write

TIMED = ("summary.json", "report.html")


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Return a function that mends a tiny dataset, that dataset, and the expected results."""
    root = tmp_path_factory.mktemp("faults")
    files = {f"{SHAPES[n % 3]}/{n}.png": draw_shape(n)[0] for n in range(15)}
    data, backbone = write(root / "data", files), tiny_backbone(root)

    def mend(place, data=data, out=None, cache=None):
        options = {"backbone": backbone, "folds": 2, "cache": cache or place / "cache"}
        labelmend.mend(data, out or place / "out", **options)
        return results(out or place / "out")

    return mend, data, mend(root)


def results(out):
    store = open_store(str(out))
    return {name: store.read(name) for name in store.sizes() if name not in TIMED}


def run_cli(monkeypatch, capsys, *arguments):
    """Run the command line, and return its exit status and its last message."""
    monkeypatch.setattr(sys, "argv", ["labelmend", *map(str, arguments)])
    with pytest.raises(SystemExit) as ended:
        cli.main()
    return ended.value.code, capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    "at", ["features/", "models/", "predictions/", "ranking.csv", "ball/", "summary.json"]
)
def test_stopped_at_any_write_it_resumes_to_the_same_result(job, tmp_path, monkeypatch, at):
    mend, _, expected = job
    shutil.copytree(job[1].parent / "out", tmp_path / "out")
    written = Folder.write_chunks

    def dying(self, name, chunks, size):
        if name.startswith(at):
            raise Killed
        written(self, name, chunks, size)

    shutil.rmtree(tmp_path / "out/dataset")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Folder, "write_chunks", dying)
        mend(tmp_path)
    publishing = at in ("ranking.csv", "ball/", "summary.json")
    assert (tmp_path / "out/summary.json").exists() != publishing
    assert mend(tmp_path) == expected


KILLED_AFTER_ONE_FEATURE = """
import os, signal
from labelmend.cli.main import main
from labelmend.storage.folder import Folder

def write_and_die(self, name, chunks, size, write=Folder.write_chunks):
    write(self, name, chunks, size)
    if name.startswith("features/"):
        os.kill(os.getpid(), signal.SIGKILL)

Folder.write_chunks = write_and_die
main()
"""


@pytest.mark.slow
def test_killed_outright_it_resumes_without_embedding_again(job, tmp_path):
    mend, data, expected = job
    options = ["--cache", tmp_path / "cache", "--backbone", data.parent / "test_vit.safetensors"]
    command = ["mend", data, "--out", tmp_path / "out", "--effort", "quick", *options]
    killed = subprocess.run([sys.executable, "-c", KILLED_AFTER_ONE_FEATURE, *command], check=False)
    assert killed.returncode == -signal.SIGKILL and mend(tmp_path) == expected
    assert json.loads((tmp_path / "out/summary.json").read_text())["counts"]["embedded_views"] < 15


@pytest.mark.parametrize("damage", [lambda c: c[: len(c) // 2], lambda c: c[:-9] + b"~" * 9])
def test_a_damaged_cache_gives_the_same_result(job, tmp_path, damage):
    mend, data, expected = job
    for path in shutil.copytree(data.parent / "cache", tmp_path / "cache").rglob("*"):
        if path.is_file():
            path.write_bytes(damage(path.read_bytes()))
    assert mend(tmp_path) == expected


def test_two_runs_share_a_cold_cache(job, tmp_path):
    mend, _, expected = job
    with ThreadPoolExecutor() as pool:
        assert (
            list(pool.map(lambda out: mend(tmp_path, out=tmp_path / out), "ab")) == [expected] * 2
        )


@pytest.mark.slow
def test_minio_is_stopped_and_restarted_during_a_run(job, tmp_path, monkeypatch):
    mend, data, expected = job
    with ExitStack() as first_server, ExitStack() as outage:
        server = first_server.enter_context(servers.minio(tmp_path))
        upload(data, f"{(bucket := server.new_bucket(monkeypatch))}/data")
        split_folds = steps.split_folds

        def stop_and_split_folds(*files):
            first_server.close()
            outage.enter_context(minio_restarted_at_first_retry(tmp_path, server.address))
            split_folds(*files)

        monkeypatch.setattr(steps, "split_folds", stop_and_split_folds)
        assert mend(tmp_path, f"{bucket}/data", f"{bucket}/out", f"{bucket}/cache") == expected


@pytest.mark.slow
def test_tasks_without_the_secret_need_no_store_even_for_a_zip(job, bucket, tmp_path, monkeypatch):
    shutil.make_archive(tmp_path / "zip/data", "zip", job[1])
    upload(tmp_path / "zip", bucket)
    places = {"data": f"{bucket}/data.zip", "out": f"{bucket}/out", "cache": f"{bucket}/cache"}
    settings = Settings(
        **places, effort="quick", folds=2, backbone=str(job[1].parent / "test_vit.safetensors")
    )
    manifest, receipt, folds, model = (tmp_path / name for name in "abcd")
    steps.ingest(settings, manifest)
    steps.embed(manifest, 0, receipt)
    steps.split_folds(manifest, [receipt], folds)
    for fold in range(2):
        steps.train_fold(manifest, folds, fold, model)
        steps.predict(manifest, folds, fold, model, tmp_path / f"predictions{fold}")

    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    steps.split_folds(manifest, [receipt], folds)
    for fold in range(2):
        steps.score(manifest, fold, tmp_path / f"predictions{fold}", tmp_path / f"scores{fold}")
    steps.merge_rankings(manifest, tmp_path.glob("scores*"), tmp_path / "result")
    assert len(Step("test").parse(tmp_path / "result", AuditResult).ranking) == 15


def test_a_full_disk_is_named_and_leaves_no_part(job, tmp_path, monkeypatch, capsys):
    def full(draft, target):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Path, "replace", full)
    status, line = run_cli(monkeypatch, capsys, "check", job[1], "--out", tmp_path)
    assert status == 1 and f"No space left on device: '{tmp_path}" in line
    assert not any(tmp_path.iterdir())


def test_a_fold_that_fails_is_named(job, tmp_path, monkeypatch):
    def failing(*arguments):
        raise torch.linalg.LinAlgError("it did not converge")

    monkeypatch.setattr("labelmend.tasks.classes.auto.fit", failing)
    with pytest.raises(labelmend.LabelmendError, match=r"^train fold 1 failed: .*did not converge"):
        job[0](tmp_path)
    assert not (tmp_path / "out").exists()


def test_weights_that_cannot_be_downloaded_are_named(job, tmp_path, monkeypatch, capsys):
    def unreachable(*arguments, **options):
        raise ConnectionError("no route to host")

    monkeypatch.setattr("timm.create_model", unreachable)
    message = run_cli(
        monkeypatch,
        capsys,
        "audit",
        job[1],
        "--out",
        tmp_path,
        "--backbone",
        "resnet18",
        "--effort",
        "quick",
    )
    assert message == (
        1,
        "labelmend: cannot load resnet18.a1_in1k from huggingface.co: no route to host",
    )


@pytest.mark.parametrize("room", [2, 0])
def test_when_gpu_memory_runs_out_the_batch_is_halved(job, monkeypatch, room):
    pixels, tokens, trained = torch.rand(8, 28, 28, 3) * 255, Network._tokens, []

    def short_of_memory(self, batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return tokens(self, batch)

    def train():
        network = Network(find_backbone(str(job[1].parent / "test_vit.safetensors")))
        network.unfreeze(1)
        fit({network: 1e-4}, lambda: {"loss": network(pixels)[..., 0].mean()}, 10, "train")
        trained.append(network.embed([pixels[0].byte()]))

    monkeypatch.setattr(GpuMemory, "pieces", 1)
    train()
    monkeypatch.setattr(Network, "_tokens", short_of_memory)
    if room:
        train()
        assert trained[1] == pytest.approx(trained[0], abs=0.02) and GpuMemory.pieces > 1
    else:
        with pytest.raises(labelmend.LabelmendError, match="too little memory"):
            train()


@pytest.mark.parametrize("name", ["report.html", "model/model.json"])
def test_other_files_in_out_are_never_replaced(job, tmp_path, name):
    before = snapshot(write(tmp_path / "out", {name: "mine", "notes.txt": "mine too"}))
    with pytest.raises(labelmend.InputError, match=f"{name} was not written by labelmend"):
        job[0](tmp_path)
    assert snapshot(tmp_path / "out") == before


def test_a_result_that_was_edited_is_kept_beside_the_new_one(job, tmp_path):
    mend, data, expected = job
    write(shutil.copytree(data.parent / "out", tmp_path / "out"), {"ranking.csv": "my notes"})
    [(name, content)] = mend(tmp_path).items() - expected.items()
    assert name.startswith("ranking.kept-") and content == b"my notes"


def test_files_past_a_limit_are_refused_under_a_memory_cap(tmp_path):
    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", 12_000, 12_000, 8, 6, 0, 0, 0))
    entities = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    files = {"a.jpg": jpeg(), "huge.png": b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT")}
    files |= {"a.xml": f'<!DOCTYPE a [<!ENTITY e0 "x">{entities}]><annotation>&e10;</annotation>'}
    files |= {"deep.json": "[" * 10**6, "large.jpg": b""}
    os.truncate(write(tmp_path / "data", files) / "large.jpg", 3 << 30)
    subprocess.run(
        [sys.executable, "-m", "labelmend", "check", tmp_path / "data", "--out", tmp_path / "out"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2),
        check=True,
    )
    message = (tmp_path / "out/findings.csv").read_text()
    assert all(cause in message for cause in ("80,000,000 pixels", "limit of 1024 MiB", "Entities"))


def test_pruning_takes_the_oldest_and_only_what_can_be_made_again(job, tmp_path, monkeypatch):
    mend, data, expected = job
    cache = write(
        shutil.copytree(data.parent / "cache", tmp_path / "cache"), {"models/mine.pt": "x"}
    )
    day = pruning.SECONDS_PER_DAY
    monkeypatch.setattr(pruning, "time", lambda: 100 * day)
    for path in cache.rglob("*"):
        written = (69 if path.parent.name == "models" else 71) * day
        os.utime(path, (written, written))
    whole, pruned = labelmend.cache(cache=cache), labelmend.cache(cache=cache, keep_days=30)
    assert whole.kept.keys() - pruned.kept.keys() == {"models", "embedded"}
    assert not labelmend.cache(cache=cache, keep_gb=0).kept
    assert {name.split("/")[0] for name in open_store(str(cache)).sizes()} == {"history", "models"}
    assert mend(tmp_path) == expected

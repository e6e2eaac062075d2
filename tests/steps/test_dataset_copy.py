"""`dataset/` is copied in bounded memory, resumes after a failure, and loses nobody's work."""

import os
import shutil
import tracemalloc
import zipfile

import pytest

from labelmend import InputError, LabelmendError
from labelmend.core.dataset import Dataset
from labelmend.core.settings import Settings
from labelmend.data.containers import open_data
from labelmend.data.formats.source import Source
from labelmend.data.rewrite import Rewritten
from labelmend.steps import mirror
from labelmend.storage.folder import Folder
from labelmend.storage.stores import open_store
from labelmend.storage.transfer import file_digest
from support import snapshot, write

FILES = {"a/1.txt": b"one", "a/2.txt": b"two", "b/3.txt": b"three", "z.txt": b""}
VIDEO_BYTES = 160 << 20
MEMORY_BOUND = 40 << 20


def copy(data, out, files=None, moved=None):
    source = Source(open_data(str(data)))
    settings = Settings(data=str(data), out=str(out))
    dataset = Dataset(task="classes", format="folders", classes=[], samples=[])
    mirror.require_replaceable(source.store, settings)
    mirror.write(source, dataset, Rewritten(files or {}, moved or {}), settings)


def contents(out):
    store = open_store(f"{out}/dataset")
    return {name: store.read(name) for name in store.sizes()}


@pytest.fixture
def data(tmp_path):
    return write(tmp_path / "data", FILES)


@pytest.fixture
def before_writing(monkeypatch):
    """Arrange for something to happen once, just before a file of the copy is written."""
    actions, write_chunks = {}, Folder.write_chunks

    def watched(self, name, chunks, size):
        actions.pop(name, lambda: None)()
        write_chunks(self, name, chunks, size)

    monkeypatch.setattr(Folder, "write_chunks", watched)
    monkeypatch.setattr(mirror, "prefetch", lambda function, items, _: map(function, items))
    return actions


def fail():
    raise OSError("the disk is full")


@pytest.fixture(params=["first mend", "second mend"])
def half_written(request, data, tmp_path, before_writing):
    out = tmp_path / "out"
    if request.param == "second mend":
        copy(data, out, {"a/1.txt": b"first fix", "b/3.txt": b"first fix", "old.txt": b"old"})
    before_writing["b/3.txt"] = fail
    with pytest.raises(OSError, match="full"):
        copy(data, out, {"a/1.txt": b"second fix"})
    assert contents(out)["a/1.txt"] == b"second fix"
    return out


def test_an_untouched_half_written_copy_is_resumed_even_with_other_fixes(data, half_written):
    copy(data, half_written, {"a/2.txt": b"third fix"})
    assert contents(half_written) == FILES | {"a/2.txt": b"third fix"}


@pytest.mark.parametrize("name", ["a/1.txt", "b/3.txt", "notes.txt", "notes.cache"])
def test_work_in_a_half_written_copy_is_never_lost(data, half_written, name):
    before = snapshot(write(half_written / "dataset", {name: "my work"}))
    with pytest.raises(InputError, match=f"{name} was added or edited"):
        copy(data, half_written)
    assert snapshot(half_written / "dataset") == before


def test_undoing_a_fix_by_hand_is_an_edit_too(data, tmp_path):
    copy(data, tmp_path / "out")
    copy(data, tmp_path / "out", {"a/1.txt": b"fix"})
    write(tmp_path / "out/dataset", {"a/1.txt": FILES["a/1.txt"]})
    with pytest.raises(InputError, match="added or edited"):
        copy(data, tmp_path / "out", {"a/1.txt": b"fix"})


def test_work_that_is_saved_during_the_copy_is_never_lost(data, tmp_path, before_writing):
    out = tmp_path / "out"
    copy(data, out)
    before_writing["a/1.txt"] = lambda: write(out / "dataset", {"notes.txt": "mine"})
    copy(data, out, {"a/1.txt": b"fix"})
    (out / "dataset/notes.txt").unlink()
    before_writing["a/1.txt"] = lambda: write(out / "dataset", {"b/3.txt": "mine"})
    with pytest.raises(InputError, match=r"3\.txt was added or edited"):
        copy(data, out, {"b/3.txt": b"fix"})
    assert contents(out)["b/3.txt"] == b"mine"


def test_a_link_back_to_the_dataset_is_never_written_through(data, tmp_path):
    copy(data, out := tmp_path / "out")
    shutil.rmtree(out / "dataset/a")
    (out / "dataset/a").symlink_to(data / "a")
    before = snapshot(data)
    with pytest.raises(InputError, match="dataset/a was added or edited"):
        copy(data, out, {"a/1.txt": b"fix"}, {"a/2.txt": "b/2.txt"})
    assert snapshot(data) == before


def test_only_label_caches_are_dropped_and_no_empty_folder_stays(data, tmp_path):
    copy(write(data, {"a.cache": "of labels", "notes.cache": "mine"}), out := tmp_path / "out")
    write(out / "dataset", {"b.cache": "of labels"})
    copy(data, out, moved={"b/3.txt": "a/3.txt"})
    assert set(contents(out)) == {"a/1.txt", "a/2.txt", "a/3.txt", "z.txt", "notes.cache"}
    assert not (out / "dataset/b").exists()


def test_a_file_that_changes_during_the_copy_is_not_written(data, tmp_path, before_writing):
    before_writing["a/2.txt"] = lambda: write(data, {"a/2.txt": "changed"})
    with pytest.raises(LabelmendError, match=r"2\.txt changed during the run"):
        copy(data, tmp_path / "out")
    assert [path.name for path in (tmp_path / "out/dataset/a").iterdir()] == ["1.txt"]


def test_a_run_that_another_overtakes_can_write_again(data, tmp_path, before_writing):
    out, ours = tmp_path / "out", dict.fromkeys(FILES, b"ours")
    before_writing["b/3.txt"] = lambda: copy(data, out, dict.fromkeys(FILES, b"theirs"))
    source, settings = Source(open_data(str(data))), Settings(data=str(data), out=str(out))
    dataset = Dataset(task="classes", format="folders", classes=[], samples=[])
    for _ in range(2):
        mirror.write(source, dataset, Rewritten(ours), settings)
    assert contents(out) == ours


@pytest.mark.slow
@pytest.mark.parametrize(
    "route", ["folder to folder", "zip to folder", "folder to bucket to folder"]
)
def test_a_large_file_is_hashed_and_copied_in_bounded_memory(route, data, tmp_path, request):
    os.truncate(write(data, {"video.mp4": "start"}) / "video.mp4", VIDEO_BYTES)
    expected, out = file_digest(open_store(str(data)), "video.mp4"), tmp_path / "out"
    places = [data, out]
    if "zip" in route:
        with zipfile.ZipFile(
            tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1
        ) as z:
            for name in [*FILES, "video.mp4"]:
                z.write(data / name, name)
        places = [tmp_path / "data.zip", out]
    bucket = request.getfixturevalue("bucket") if "bucket" in route else None
    tracemalloc.start()
    try:
        if bucket:
            copy(data, bucket)
            places = [f"{bucket}/dataset", out]
        copy(*places)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < MEMORY_BOUND
    assert file_digest(open_store(str(out)), "dataset/video.mp4") == expected
    assert (out / "dataset/z.txt").read_bytes() == b""
    (out / "dataset/video.mp4").unlink()

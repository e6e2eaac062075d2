"""`check`, and datasets that are no plain folder."""

import io
import subprocess
import sys
import zipfile

import pytest

import labelmend
from labelmend.data import containers
from labelmend.storage.stores import open_store
from support import ROW, encoded, jpeg, picture, snapshot, table, write

BIG = picture(5, (400, 300))
FILES = {
    **{f"train/{n}.jpg": jpeg(n) for n in range(5)},
    **{f"train/{n}.txt": ROW for n in range(5)},
    "train/0.txt": ROW * 2,
    "train/1.txt": ROW + "0 0.5\n",
    "train/big.jpg": encoded(BIG),
    "train/big.txt": ROW,
    "train/cut.jpg": encoded(BIG)[:2000],
    "val/small.png": encoded(BIG.resize((200, 150)), "PNG"),
    "val/small.txt": "1 0.5 0.5 0.5 0.5\n",
}
EXPECTED_FINDINGS = {
    ("duplicate", "train/0.jpg"),
    ("malformed_label", "train/1.jpg"),
    ("unreadable_image", "train/cut.jpg"),
    *(
        (kind, "val/small.png")
        for kind in ("split_leak", "conflicting_duplicate", "duplicate_image")
    ),
    ("blurred_image", "train/big.jpg"),
    ("blurred_image", "val/small.png"),
    ("rare_class", ""),
}


def findings_in(out):
    return {(row["kind"], row["image"]) for row in table(out / "findings.csv")}


def zipped(files):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file_content in files.items():
            archive.writestr(name, file_content)
    return content.getvalue()


def test_check_finds_all_that_needs_no_model_and_imports_no_torch(tmp_path):
    before = snapshot(data := write(tmp_path / "data", FILES))
    code = (
        "import sys, labelmend as l; print(l.check(*sys.argv[1:]).classes, 'torch' in sys.modules)"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code, data, tmp_path / "out"], text=True
    )
    assert printed == "{'0': {'train': 5}, '1': {'val': 1}} False\n"
    assert findings_in(tmp_path / "out") == EXPECTED_FINDINGS and snapshot(data) == before


@pytest.mark.slow
def test_a_zip_reads_like_its_folder_and_names_nothing_outside(tmp_path, bucket):
    stray_entries = dict.fromkeys(
        ["../x.jpg", "/x.jpg", "C:/x.jpg", "__MACOSX/train/._0.jpg", "empty/"], b""
    )
    content = zipped(
        {name.replace("val/", "val\\"): file_content for name, file_content in FILES.items()}
        | stray_entries
    )
    open_store(bucket).write("data.zip", content)
    for data in (write(tmp_path, {"data.zip": content}) / "data.zip", f"{bucket}/data.zip"):
        assert labelmend.check(data, tmp_path / "out").images == 7
        assert findings_in(tmp_path / "out") == EXPECTED_FINDINGS


def test_bad_zips_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "SMALL_ZIP_BYTES", 1000)
    write(tmp_path, {"cut.zip": zipped(FILES)[:500], "bomb.zip": zipped({"a.jpg": bytes(10**6)})})
    for name, message in {"cut.zip": "cut short", "bomb.zip": "expands over 200 times"}.items():
        with pytest.raises(labelmend.InputError, match=message):
            labelmend.check(tmp_path / name, tmp_path / "out")


def test_a_lone_export_takes_its_images_from_elsewhere_and_writes_nothing_there(tmp_path):
    rows = "image,label\nhttp://example.com/a.jpg,cat\nb.jpg,dog\n"
    write(
        tmp_path,
        {
            "x.csv": rows,
            "other.csv": "image,label\na.jpg,cow",
            "photos/a.jpg": jpeg(),
            "photos/b.jpg": jpeg(1),
        },
    )
    summary = labelmend.check(tmp_path / "x.csv", tmp_path / "out", images=tmp_path / "photos")
    assert (summary.images, list(summary.classes)) == (2, ["cat", "dog"])
    with pytest.raises(labelmend.InputError, match="inside the dataset"):
        labelmend.check(tmp_path / "x.csv", tmp_path / "photos/out", images=tmp_path / "photos")

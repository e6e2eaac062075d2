"""Images of other types, depths and names. None of them vanishes."""

import io
import struct
import zipfile
import zlib

import numpy as np
import pytest

import labelmend
from class_datasets import labels_of
from labelmend import InputError
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.images import ImageLoader
from labelmend.data.labels_only import read_labels_only
from labelmend.storage.stores import open_store
from support import ROW, encoded, jpeg, picture, read, run, write

FOLDERS = {"nut/1.jpg": jpeg(1), "bolt/2.jpg": jpeg(2)}
DICOM, HEIC = bytes(128) + b"DICM", b"\0\0\0\x18ftypheic"


@pytest.mark.parametrize(("name", "format"), [("3.jp2", "JPEG2000"), ("3.ppm", "PPM")])
def test_further_types_are_read(tmp_path, name, format):
    dataset = read(tmp_path, FOLDERS | {f"nut/{name}": encoded(picture(), format)})
    assert labels_of(dataset)[f"nut/{name}"] == ["nut"]


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("IMG_6.HEIC", HEIC, "HEIC"),
        ("renamed.jpg", HEIC, "HEIC"),
        ("scan.dcm", DICOM, "DICOM"),
        ("IM0001", DICOM, "DICOM"),
        ("brain.nii.gz", b"\x1f\x8b", "NIfTI"),
        ("download.php", jpeg(), "JPEG"),
    ],
)
def test_an_image_that_is_not_read_is_a_finding_that_names_its_type(tmp_path, name, content, named):
    [finding] = read(tmp_path, FOLDERS | {f"nut/{name}": content, "LICENSE": "MIT"}).lint
    assert (finding.kind, finding.image) == ("unreadable_image", f"nut/{name}")
    assert named in finding.detail


def test_originals_are_named_unless_they_have_been_converted(tmp_path):
    with pytest.raises(InputError, match="DICOM images are not read"):
        read(tmp_path, {"1.dcm": DICOM, "2.dcm": DICOM})
    dataset = read(tmp_path, FOLDERS | {"x.csv": "image,label\n1.dcm,a\n2.dcm,b"})
    assert (dataset.classes, dataset.lint) == (["a", "b"], [])


@pytest.mark.parametrize(
    ("format", "second_size", "findings"),
    [("TIFF", (40, 20), 1), ("GIF", (40, 20), 1), ("TIFF", (20, 10), 0)],
)
def test_further_pages_are_a_finding_and_smaller_copies_are_not(
    tmp_path, format, second_size, findings
):
    stack = encoded(picture(), format, save_all=True, append_images=[picture(1, second_size)])
    dataset = read(tmp_path, FOLDERS | {f"nut/3.{format}": stack})
    assert len(dataset.samples) == 3
    assert [format in finding.detail for finding in dataset.lint] == [True] * findings


def deep_png(pixels):
    """Return a colour PNG of 16 bits, which Pillow cannot write. Its rows use a filter."""

    def chunk(kind, content):
        checksum = struct.pack(">I", zlib.crc32(kind + content))
        return struct.pack(">I", len(content)) + kind + content + checksum

    height, width, channels = pixels.shape
    rows = np.diff(pixels.astype(">u2").view(np.uint8).reshape(height, -1), axis=0, prepend=0)
    header = struct.pack(">IIBBBBB", width, height, 16, 2 if channels == 3 else 6, 0, 0, 0)
    body = zlib.compress(b"".join(b"\2" + row.astype(np.uint8).tobytes() for row in rows))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")
    )


@pytest.mark.parametrize(("white", "has_alpha"), [(4095, False), (4095, True), (65535, False)])
def test_deep_colour_is_scaled_like_deep_grey(tmp_path, white, has_alpha):
    colours = np.asarray(picture())
    pixels = (colours * (white / 255)).round()
    if has_alpha:
        pixels = np.dstack([pixels, np.full(pixels.shape[:2], 65535)])
    dataset = read(tmp_path, {"a.png": deep_png(pixels)}, verb="check")
    loaded = ImageLoader(open_store(str(tmp_path)), dataset.deep_white).load(dataset.samples[0])
    assert dataset.deep_white == white and (np.asarray(loaded) == colours).all()


def test_a_zip_need_not_say_that_its_names_are_utf_8(tmp_path):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("AAAAAA/1.jpg", jpeg(1))
        archive.writestr("BBBBBB/2.jpg", jpeg(2))
    renamed = content.getvalue().replace(b"AAAAAA/", "écrou/".encode())
    write(tmp_path, {"parts.zip": renamed.replace(b"BBBBBB/", "ねじ/".encode())})
    assert [*labelmend.check(tmp_path / "parts.zip", tmp_path / "out").classes] == ["écrou", "ねじ"]


@pytest.mark.parametrize(
    "labels",
    [
        {"labels/pi\u00e8ce/\u00e9.txt": ROW},
        {"x.csv": "image,x1,y1,x2,y2\npi\u00e8ce/\u00e9.jpg,3,3,9,9"},
    ],
)
def test_names_match_in_either_unicode_form(tmp_path, labels):
    images = {"images/pie\u0300ce/e\u0301.jpg": jpeg(), "images/vis/e\u0301.jpg": jpeg(1)}
    dataset = read(tmp_path, images | labels)
    assert ([len(sample.boxes) for sample in dataset.samples], dataset.lint) == ([1, 0], [])


def test_names_outside_ascii_work_in_an_ascii_locale(tmp_path, monkeypatch):
    data = write(tmp_path / "data", {"écrou/é.jpg": jpeg(), "ねじ/2.jpg": jpeg(1)})
    for name, value in {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}.items():
        monkeypatch.setenv(name, value)
    done = run("check", data, "--out", tmp_path / "out")
    assert done.returncode == 0 and "Read 2 images with classes" in done.stderr, done.stderr
    assert "ねじ" in (tmp_path / "out/summary.json").read_text(encoding="utf-8")


@pytest.mark.parametrize("absent", ["absent.json", "absent"])
def test_labels_that_do_not_exist_are_refused_although_the_images_do(tmp_path, absent):
    images = write(tmp_path / "images", FOLDERS)
    with pytest.raises(InputError, match="does not exist"):
        labelmend.check(tmp_path / absent, tmp_path / "out", images=images)


def test_a_truncated_photo_does_not_stop_the_verbs_that_read_only_headers(tmp_path):
    stroke = np.full((20, 40), 255, np.uint8)
    stroke[5, 5:30], stroke[15, 5:30] = 0, 1
    write(tmp_path, {"images/a.jpg": jpeg()[:-60], "masks/a.png": mask_files.png(stroke)})
    _, dataset = read_labels_only(open_store(str(tmp_path)), Settings(data="", out=""))
    assert dataset.samples[0].scribbled

import numpy as np
import pytest
from PIL import Image

from labelmend import InputError, LabelmendError
from labelmend.data import images
from labelmend.data.images import ImageLoader
from labelmend.storage.stores import open_store
from support import ROOT, ROW, encoded, jpeg, lint_of, picture, read

GOOD = {"a.jpg": jpeg(), "a.txt": ROW}
REAL = ROOT.parent / "shared/data"


def pixels(root, dataset, index):
    image_loader = ImageLoader(open_store(str(root)), dataset.deep_white)
    return np.asarray(image_loader.load(dataset.samples[index]))


@pytest.mark.parametrize("content", [b"", b"<html>", jpeg()[:-40]])
def test_an_unreadable_image_is_listed_and_left_out(tmp_path, content):
    dataset = read(tmp_path, GOOD | {"b.jpg": content, "b.txt": ROW})
    assert [sample.image for sample in dataset.samples] == ["a.jpg"]
    assert lint_of(dataset) == [("unreadable_image", "b.jpg", "")]


def test_a_huge_image_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 1000)
    dataset = read(tmp_path, GOOD | {"b.png": encoded(picture(size=(50, 50)), "PNG")})
    assert dataset.lint[0].detail == "more than 1,000 pixels"


def test_content_counts_and_hidden_files_do_not(tmp_path):
    extra = {"b.jpg": encoded(picture(), "WEBP"), "._a.jpg": b"x", "__MACOSX/a.jpg": b"x"}
    dataset = read(tmp_path, GOOD | extra)
    assert ([sample.image for sample in dataset.samples], dataset.lint) == (["a.jpg", "b.jpg"], [])


def test_links_are_followed_but_not_in_loops(tmp_path):
    data = tmp_path / "data"
    read(tmp_path / "elsewhere", GOOD)
    data.mkdir()
    for name, target in {"set": tmp_path / "elsewhere", "loop": data, "b.jpg": "gone"}.items():
        (data / name).symlink_to(target)
    dataset = read(data)
    assert [sample.image for sample in dataset.samples] == ["set/a.jpg"]
    assert lint_of(dataset) == [("unreadable_image", "b.jpg", "")]


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    dataset = read(tmp_path, {"a.png": encoded(picture(), "PNG", exif=exif), "a.txt": ROW})
    assert (dataset.samples[0].width, dataset.samples[0].height) == (20, 40)
    assert (pixels(tmp_path, dataset, 0) == np.rot90(np.asarray(picture()), -1)).all()


def test_deep_images_share_one_scale(tmp_path):
    def flat(value):
        return encoded(Image.fromarray(np.full((8, 8), value, np.uint16)), "PNG")

    dataset = read(tmp_path, {"a.png": flat(4095), "a.txt": ROW, "b.png": flat(1024)})
    assert [pixels(tmp_path, dataset, i).max() for i in (0, 1)] == [255, 64]


def test_alpha_is_laid_on_white(tmp_path):
    dataset = read(tmp_path, {"a.png": encoded(Image.new("RGBA", (8, 8)), "PNG"), "a.txt": ROW})
    assert pixels(tmp_path, dataset, 0).min() == 255


def test_an_image_that_changes_is_never_taken_for_the_old_one(tmp_path):
    dataset = read(tmp_path, GOOD)
    (tmp_path / "a.jpg").write_bytes(jpeg(1))
    with pytest.raises(LabelmendError, match="changed during the run"):
        pixels(tmp_path, dataset, 0)


def test_the_digest_follows_labels_and_not_the_address(tmp_path):
    first = read(tmp_path / "x", GOOD).digest()
    assert read(tmp_path / "y", GOOD).digest() == first
    assert read(tmp_path / "y", {"a.txt": ROW * 2}).digest() != first


def test_classes_that_differ_in_case_are_reported(tmp_path):
    [finding] = read(tmp_path, GOOD | {"classes.txt": "Cat\ncat"}).lint
    assert (finding.kind, finding.detail) == (
        "lookalike_class",
        "cat and Cat are probably one class",
    )


def test_two_formats_need_a_choice(tmp_path):
    edges = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
    xml = f"<annotation><object><name>cat</name><bndbox>{edges}</bndbox></object></annotation>"
    with pytest.raises(InputError, match="yolo and voc labels; choose with --format"):
        read(tmp_path, GOOD | {"a.xml": xml})
    assert read(tmp_path, format="voc").classes == ["cat"]


@pytest.mark.skipif(not REAL.exists(), reason="the real datasets are not beside the checkout")
@pytest.mark.parametrize(
    ("folder", "format", "count"),
    [
        ("forklift", "yolo", 302),
        ("chess", "coco", 289),
        ("bccd", "voc", 364),
        ("exports/darknet", "yolo", 1),
        ("exports/roboflow-yolo", "yolo", 3),
        ("exports/roboflow-coco", "coco", 3),
        ("exports/roboflow-voc", "voc", 3),
        ("exports/coco", "coco", 2),
    ],
)
@pytest.mark.slow
def test_real_datasets(folder, format, count):
    dataset = read(REAL / folder)
    assert (dataset.format, sum(bool(s.label_file) for s in dataset.samples)) == (format, count)


def test_a_folder_that_holds_only_a_zip_names_it(tmp_path):
    with pytest.raises(InputError, match=r"if they lie in parts\.zip, give that file"):
        read(tmp_path, {"parts.zip": b"PK"})

"""Masks in the layouts and the states in which public datasets have them."""

import numpy as np
import pytest
from PIL import Image, ImageFilter

from labelmend import InputError
from labelmend.core.dataset import Finding
from labelmend.data import mask_files
from labelmend.storage.stores import open_store
from round_trips import files_in, mend
from support import encoded, jpeg, picture, read

OBJECT = np.zeros((20, 40), np.uint8)
OBJECT[3:14, 5:26] = 1
CORNER = np.zeros_like(OBJECT)
CORNER[16:, 30:] = 1
COLOURS = np.array([(0, 0, 0), (220, 40, 40), (40, 60, 220)], np.uint8)
LABELMAP = "nut:220,40,40::\nbackground:0,0,0::\nbolt:40,60,220::\n"
png = mask_files.png


def names_in(root, dataset, index=0):
    """Return the name of each pixel's class."""
    mask = mask_files.load(open_store(str(root)), dataset.mask_encoding, dataset.samples[index])
    return np.array([*dataset.classes, *[""] * 256])[mask]


def repaint(root, dataset, region, given, proposed, index=0):
    labels = {"given_label": given, "proposed_label": proposed}
    image, region = dataset.samples[index].image, mask_files.to_base64(region > 0)
    fix = Finding(image=image, kind="wrong_class", region=region, **labels)
    assert mend(root, dataset, [fix])[1] == []


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("leftImg8bit/train/ulm/ulm_{}_leftImg8bit", "gtFine/train/ulm/ulm_{}_gtFine_labelIds"),
        ("photos/{}", "truth/{}"),
        ("train/p{}", "trainannot/p{}"),
        ("stills/seq_f{}", "drawn/seq_f{}_L"),
        ("scans/{}_training", "1st_manual/{}_manual1"),
        ("tiles/{}_sat", "tiles/{}_map"),
        ("set/img_{}", "set/msk_{}"),
        ("images/image{}", "masks/mask{}"),
        ("case{}/scan", "case{}/outline"),
        ("video{}/rgb/0001", "video{}/parts/0001"),
    ],
)
def test_parallel_trees_under_any_names_are_read_and_extended(tmp_path, image, mask):
    files = {f"{image.format(n)}.jpg": jpeg(n) for n in range(4)}
    dataset = read(tmp_path, files | {f"{mask.format(n)}.png": png(OBJECT) for n in range(3)})
    expected = [f"{mask.format(n)}.png" for n in range(4)]
    assert [sample.label_file for sample in dataset.samples] == [*expected[:3], ""]
    repaint(tmp_path, dataset, np.ones_like(OBJECT), "", "1", index=3)
    assert [sample.label_file for sample in read(tmp_path).samples] == expected


def test_cityscapes_has_its_splits_and_its_masks_of_classes(tmp_path):
    files = {}
    for n, split in enumerate(["train", "train", "val"]):
        files[f"leftImg8bit/{split}/ulm/ulm_{n}_leftImg8bit.jpg"] = jpeg(n)
        kinds = {"labelIds": 7 + OBJECT, "color": COLOURS[OBJECT], "instanceIds": 9 * OBJECT}
        files |= {f"gtFine/{split}/ulm/ulm_{n}_gtFine_{k}.png": png(m) for k, m in kinds.items()}
    dataset = read(tmp_path, files)
    assert (dataset.classes, dataset.lint) == (["7", "8"], [])
    assert [sample.split for sample in dataset.samples] == ["train", "train", "val"]
    assert read(tmp_path, masks="_gtFine_instanceIds").classes == ["0", "9"]


def test_masks_of_another_size_are_findings_and_no_class(tmp_path):
    files = {"photos/1.jpg": jpeg(), "truth/1.png": png(OBJECT[::2, ::2])}
    assert [f.kind for f in read(tmp_path, files, verb="check").lint] == ["size_mismatch"]


def test_each_split_may_have_its_own_folder_of_masks(tmp_path):
    files = {f"{split}/1.jpg": jpeg(len(split)) for split in ("train", "val")}
    masks = {f"{split}_labels/1.png": png(OBJECT) for split in ("train", "val")}
    assert [sample.label_file for sample in read(tmp_path, files | masks).samples] == [*masks]


def test_class_folders_of_drawings_with_equal_names_are_no_masks(tmp_path):
    files = {f"{name}/{n}.png": png(OBJECT * (n + 9)) for name in ("nut", "bolt") for n in range(3)}
    assert read(tmp_path, files).format == "folders"


def test_a_class_called_face_mask_is_not_paired_by_its_numbers(tmp_path):
    on_white = Image.new("RGB", (40, 20), "white")
    on_white.paste(picture(size=(14, 14)))
    files = {"face_mask/shop_1.png": encoded(on_white, "PNG"), "helmet/site_1.jpg": jpeg()}
    assert read(tmp_path, files).classes == ["face_mask", "helmet"]


def test_a_mask_with_no_image_does_not_take_one_of_the_same_number(tmp_path):
    files = {f"images/p{n}.jpg": jpeg(n) for n in range(3)}
    files |= {f"masks/{name}.png": png(OBJECT) for name in ("p0", "p1", "gone2")}
    assert [finding.kind for finding in read(tmp_path, files).lint] == ["orphan_label"]


def blurred(pixels):
    return encoded(Image.fromarray(pixels).filter(ImageFilter.GaussianBlur(0.6)), "PNG")


@pytest.mark.parametrize(
    ("name", "content", "beside"),
    [
        ("a.png", blurred(255 * OBJECT), {}),
        ("a.jpg", encoded(Image.fromarray(255 * OBJECT)), {}),
        ("a.jpg", encoded(Image.fromarray(255 * OBJECT).convert("RGB"), quality=60), {}),
        ("a.png", blurred(255 * OBJECT), {"classes.txt": "background\nnut"}),
        ("a.png", blurred(COLOURS[OBJECT]), {"labelmap.txt": LABELMAP}),
    ],
    ids=["smoothed", "JPEG", "RGB JPEG", "named", "coloured"],
)
def test_blurred_masks_are_sharpened_and_written_back(tmp_path, name, content, beside):
    dataset = read(tmp_path, {"images/a.jpg": jpeg(), f"masks/{name}": content} | beside)
    thing = "nut" if beside else "object"
    assert (names_in(tmp_path, dataset) != np.where(OBJECT, thing, "background")).sum() <= 4
    assert "blurred edges" in dataset.notes[0] and not dataset.lint
    expected = np.where(CORNER, thing, names_in(tmp_path, dataset))
    repaint(tmp_path, dataset, CORNER, "background", thing)
    assert (names_in(tmp_path, read(tmp_path)) == expected).all()


def test_thin_strokes_and_close_values_are_not_taken_for_blur(tmp_path):
    strokes = np.full_like(OBJECT, 255)
    strokes[:4], strokes[6:18:2, 5:30] = 0, np.arange(1, 7)[:, None]
    assert len(read(tmp_path, {"a.jpg": jpeg(), "masks/a.png": png(strokes)}).classes) == 7
    files = {"a.jpg": jpeg(), "masks/a.jpg": encoded(Image.fromarray(3 * OBJECT))}
    [finding] = read(tmp_path / "lossy", files, verb="check").lint
    assert "JPEG blurs" in finding.detail


def test_a_palette_is_read_by_its_colours_and_gains_those_that_it_lacks(tmp_path):
    mask = Image.fromarray(OBJECT)
    mask.putpalette(COLOURS[:2].tobytes())
    files = {"a.jpg": jpeg(), "masks/a.png": encoded(mask, "PNG"), "labelmap.txt": LABELMAP}
    dataset, expected = read(tmp_path, files), np.where(OBJECT, "nut", "background")
    assert (names_in(tmp_path, dataset) == expected).all()
    repaint(tmp_path, dataset, CORNER, "background", "bolt")
    with Image.open(tmp_path / "masks/a.png") as written:
        assert written.mode == "P"
        assert (np.asarray(written.convert("RGB")) == COLOURS[OBJECT + 2 * CORNER]).all()


def test_label_mapping_names_the_values_and_is_followed_in_writing(tmp_path):
    config = "names: [road, kerb, wall]\nlabel_mapping: {0: ignore_label, 1: 0, 2: 1, 3: 2}"
    given = 1 + OBJECT - CORNER
    dataset = read(tmp_path, {"a.jpg": jpeg(), "masks/a.png": png(given), "data.yaml": config})
    assert (names_in(tmp_path, dataset) == np.array(["", "road", "kerb"])[given]).all()
    repaint(tmp_path, dataset, OBJECT, "kerb", "wall")
    assert (mask_files.pixels_of(files_in(tmp_path)["masks/a.png"]) == given + OBJECT).all()


@pytest.mark.parametrize(
    ("unlabelled", "black"), [("auto", "background"), ("none", "background"), ("0", "")]
)
def test_black_that_the_colour_map_lacks(tmp_path, unlabelled, black):
    files = {"a.jpg": jpeg(), "masks/a.png": png(COLOURS[OBJECT + 2 * CORNER])}
    files["labelmap.txt"] = "nut:220,40,40::\nbolt:40,60,220::"
    dataset = read(tmp_path, files, unlabelled=unlabelled)
    assert (
        names_in(tmp_path, dataset) == np.array([black, "nut", "bolt"])[OBJECT + 2 * CORNER]
    ).all()
    assert not dataset.lint and ("lacks black" in "".join(dataset.notes)) == bool(black)


@pytest.mark.parametrize(
    ("image", "first", "second"),
    [
        ("scans/a (1)", "scans/a (1)_mask", "scans/a (1)_mask_1"),
        ("images/a", "masks/a_mask1", "masks/a_mask2"),
        ("c7/images/c7", "c7/masks/0a1f", "c7/masks/9be2"),
    ],
)
def test_several_files_make_one_mask(tmp_path, image, first, second):
    masks = {f"{first}.png": png(255 * OBJECT), f"{second}.png": png(255 * CORNER)}
    dataset = read(tmp_path, {f"{image}.jpg": jpeg()} | masks)
    assert (len(dataset.samples), dataset.lint) == (1, [])
    assert ((names_in(tmp_path, dataset) == "object") == OBJECT + CORNER).all()
    repaint(tmp_path, dataset, CORNER, "object", "background")
    assert ((names_in(tmp_path, read(tmp_path)) == "object") == OBJECT).all()
    assert files_in(tmp_path)[f"{first}.png"] == masks[f"{first}.png"]


def test_two_kinds_of_mask_for_each_image_are_not_chosen_between(tmp_path):
    files = {f"images/p{n}.jpg": jpeg(n) for n in range(2)}
    files |= {f"masks/p{n}_{kind}.png": png(OBJECT) for n in range(2) for kind in ("disc", "cup")}
    with pytest.raises(InputError, match="masks in _cup and _disc; choose with --masks"):
        read(tmp_path, files)

"""Scribbles are completed. Objects on background, and masks with ignored regions, are not."""

import base64

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy import ndimage

from labelmend.core.dataset import UNLABELLED
from labelmend.data import mask_files
from labelmend.storage.stores import open_store
from support import encoded, read

SIZE = (200, 160)
NAMES = ["background", "disc", "pole"]
IMAGES = 4


def scene(number):
    """Return an image of a disc and a thin pole, and its full mask."""
    rng, mask = np.random.default_rng(number), Image.new("L", SIZE)
    ImageDraw.Draw(mask).circle((70 + number, 80), 45, 1)
    ImageDraw.Draw(mask).line([160 + number, 20, 165, 140], 2, 4)
    grey = np.array([40, 130, 230])[np.asarray(mask)] + rng.normal(0, 6, SIZE[::-1])
    return encoded(Image.fromarray(grey.clip(0, 255).astype(np.uint8)), "PNG"), np.array(mask)


def strokes(width):
    mask = Image.new("L", SIZE, UNLABELLED)
    ImageDraw.Draw(mask).line([50, 70, 75, 95, 95, 70], 1, width, "curve")
    ImageDraw.Draw(mask).line([15, 15, 135, 15, 135, 145], 0, width, "curve")
    return np.array(mask)


def clicks(_):
    mask = np.full(SIZE[::-1], UNLABELLED, np.uint8)
    mask[80, 70], mask[10, 10], mask[80, 164] = 1, 0, 2
    return mask


def ignoring(where):
    return lambda full: np.where(where(full), UNLABELLED, full).astype(np.uint8)


def read_masks(root, label, folder="masks"):
    files = {"classes.txt": "\n".join(NAMES)}
    for number in range(IMAGES):
        files[f"images/{number}.png"], full = scene(number)
        files[f"{folder}/{number}.png"] = mask_files.png(label(full))
    return read(root, files, verb="check")


@pytest.mark.parametrize(
    "label",
    [lambda _: strokes(1), lambda _: strokes(5), lambda _: strokes(15), clicks],
    ids=["pencil", "pen", "brush", "clicks"],
)
def test_strokes_and_clicks_are_scribbles(tmp_path, label):
    assert [sample.scribbled for sample in read_masks(tmp_path, label).samples] == [True] * IMAGES


GAPS = {
    "left 40%": lambda full: np.indices(full.shape)[1] < 80,
    "all but a strip": lambda full: np.indices(full.shape)[0] < 115,
    "the background": lambda full: full == 0,
    "all but a thin object": lambda full: full != 2,
    "wide outlines": lambda full: ndimage.morphological_gradient(full, 25) > 0,
    "scattered pixels": lambda full: np.random.default_rng(0).random(full.shape) < 0.6,
}


@pytest.mark.parametrize("ignored", GAPS)
def test_a_mask_that_ignores_much_is_not_scribbles(tmp_path, ignored):
    dataset = read_masks(tmp_path, ignoring(GAPS[ignored]), "annotations")
    assert not any(sample.scribbled for sample in dataset.samples)
    assert any("are not filled in" in note for note in dataset.notes)


def test_a_folder_called_scribbles_is_taken_at_its_word(tmp_path):
    dataset = read_masks(tmp_path, ignoring(GAPS["left 40%"]), "scribbles")
    assert all(sample.scribbled for sample in dataset.samples)


def brush(name, area):
    content = base64.b64encode(mask_files.png(area)).decode()
    corners = [[0, 0], [SIZE[0] - 1, SIZE[1] - 1]]
    return {"label": name, "shape_type": "mask", "points": corners, "mask": content}


def read_shapes(root, shapes_of, **options):
    """Return a LabelMe dataset, and its first image's mask with class names for values."""
    files = {}
    for number in range(IMAGES):
        files[f"{number}.png"], full = scene(number)
        size = {"imageWidth": SIZE[0], "imageHeight": SIZE[1]}
        files[f"{number}.json"] = {"imagePath": f"{number}.png", "shapes": shapes_of(full)} | size
    dataset = read(root, files, **options)
    mask = mask_files.load(open_store(str(root)), dataset.mask_encoding, dataset.samples[0])
    return dataset, np.array([*dataset.classes, *[""] * 256])[mask]


@pytest.mark.parametrize("labels", [(1, 2), (1,), (2,)], ids=["both", "broad", "thin"])
def test_instance_masks_are_objects_on_background(tmp_path, labels):
    dataset, names = read_shapes(
        tmp_path, lambda full: [brush(NAMES[k], full == k) for k in labels]
    )
    full = scene(0)[1]
    assert (names == np.array(NAMES)[np.where(np.isin(full, labels), full, 0)]).all()
    assert not any(sample.scribbled for sample in dataset.samples)


def brush_strokes(_):
    return [brush(NAMES[label], strokes(9) == label) for label in (0, 1)]


def test_brush_strokes_leave_the_rest_unlabelled(tmp_path):
    dataset, names = read_shapes(tmp_path, brush_strokes)
    assert ((names == "") == (strokes(9) == UNLABELLED)).all()
    assert all(sample.scribbled for sample in dataset.samples)


def test_with_no_unlabelled_value_the_rest_is_background(tmp_path):
    dataset, names = read_shapes(tmp_path, brush_strokes, unlabelled="none")
    assert (names == np.where(strokes(9) == 1, "disc", "background")).all()
    assert not any(sample.scribbled for sample in dataset.samples)


def test_a_region_marked_as_ignored_is_cleared_from_a_completed_mask(tmp_path):
    corners = [[170, 100], [199, 100], [199, 159], [170, 159]]
    ignore = {"label": "__ignore__", "shape_type": "polygon", "points": corners}
    dataset, names = read_shapes(tmp_path, lambda full: [*brush_strokes(full), ignore])
    assert dataset.classes == NAMES[:2] and dataset.samples[0].scribbled
    assert (names[100:, 170:] == "").all()
    mask_files.clear_ignored(completed := np.zeros(SIZE[::-1], np.uint8), dataset.samples[0])
    assert (completed[100:, 170:] == UNLABELLED).all() and (completed > 0).sum() == 60 * 30

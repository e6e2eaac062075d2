"""Masks as people store them, read and written back."""

import numpy as np
import pytest
from PIL import Image

from labelmend import InputError
from labelmend.core.dataset import Finding
from labelmend.core.settings import Settings
from labelmend.data import mask_files
from labelmend.data.formats.source import Source
from labelmend.data.rewrite import rewrite
from labelmend.storage.stores import open_store
from labelmend.tasks.masks.labels import mask_names
from support import encoded, jpeg, lint_of, read

INDICES = np.repeat([[0, 1, 2, 255]], 10, 1).repeat(20, 0).astype(np.uint8)
COLOURS = np.array([(0, 0, 0), (128, 0, 0), (0, 128, 0), *[(224, 224, 192)] * 253], np.uint8)
NAMES = {"classes.txt": "ground\ncat\ndog\n"}


def png(pixels, palette=None):
    image = Image.fromarray(pixels)
    if palette is not None:
        image.putpalette(palette.tobytes())
    return encoded(image, "PNG")


def loaded(root, dataset):
    return mask_files.load(open_store(str(root)), dataset.mask_encoding, dataset.samples[0])


LAYER = np.dstack([COLOURS[INDICES], (INDICES != 255) * np.uint8(255)])
KINDS = {
    "index": (png(INDICES), NAMES),
    "palette": (png(INDICES, COLOURS[::-1]), NAMES),
    "16 bits": (png(INDICES.astype(np.uint16)), NAMES),
    "grey RGB": (png(np.dstack([INDICES] * 3)), NAMES),
    "CVAT": (png(LAYER), {"labelmap.txt": "# label\nground:0,0,0::\ncat:128,0,0::\ndog:0,128,0::"}),
    "CamVid": (png(LAYER), {"label_colors.txt": "0 0 0\tground\r\n128 0 0 cat\r\n0 128 0 dog"}),
    "remarks": (png(LAYER), {"label_colors.txt": "0 0 0 ground\n128 0 0 cat\tnew\n0 128 0 dog"}),
    "floats": (
        png(LAYER),
        {"class_dict.csv": "name,r,g,b\nground,0,0,0\ncat,128.0,0.0,0.0\ndog,0,128,0"},
    ),
    "table": (png(LAYER), {"class_dict.csv": "Name;b;g;r\nground;0;0;0\ncat;0;0;128\ndog;0;128;0"}),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_file_is_read_and_completed_in_its_kind(tmp_path, kind):
    mask, beside = KINDS[kind]
    given = {"images/a.jpg": jpeg(), "images/b.jpg": jpeg(1), "masks/a.png": mask} | beside
    dataset = read(data := tmp_path / "data", given)
    assert (dataset.classes, dataset.lint) == (["ground", "cat", "dog"], [])
    assert (loaded(data, dataset) == INDICES).all()

    settings = Settings(data=str(data), out="out", cache=str(tmp_path / "cache"))
    layers = [mask_files.write_layer(open_store(settings.cache), np.full_like(INDICES, 1))]
    changes = [Finding(image=s.image, kind="completed", layers=layers) for s in dataset.samples]
    written = rewrite(Source(open_store(str(data))), dataset, settings, changes).files
    again = read(data, written)
    assert (loaded(data, again) == np.where(INDICES == 255, 1, INDICES)).all()
    assert again.samples[1].mask.pixels == {1: 800}
    assert mask_files.decode(written["masks/b.png"]).mode == mask_files.decode(mask).mode


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/val/a.jpg", "annotations/val/a.png"),
        ("train/img/a.JPG", "train/Masks/a.PNG"),
        ("benign/a (1).png", "benign/a (1)_mask.png"),
        ("labels_v2/images/a.jpg", "labels_v2/masks/a.png"),
        ("train_images/a.png", "train_masks/a.png"),
    ],
)
def test_layouts(tmp_path, image, mask):
    [sample] = read(tmp_path, {image: jpeg(), mask: png(INDICES)}).samples
    assert (sample.image, sample.label_file, sample.class_ids) == (image, mask, {0, 1, 2})


def test_voc_colours_need_no_map_and_boxes_come_first(tmp_path):
    given = {"JPEGImages/a.jpg": jpeg(), "SegmentationObject/a.png": png(INDICES)}
    dataset = read(tmp_path, given | {"SegmentationClass/a.png": png(COLOURS[INDICES])})
    assert dataset.classes[1] == "aeroplane" and (loaded(tmp_path, dataset) == INDICES).all()
    boxed = read(tmp_path, {"labels/a.txt": "0 .5 .5 .5 .5"})
    assert (boxed.task, len(boxed.samples)) == ("boxes", 1)
    assert read(tmp_path, task="masks").task == "masks"


@pytest.mark.parametrize(
    ("values", "options", "pixels"),
    [
        ([0, 255, 0, 0], {}, {"background": 600, "object": 200}),
        ([0, 1, 2, 0], {"unlabelled": 0}, {"1": 200, "2": 200}),
        ([0, 7, 255, 0], {"unlabelled": "none"}, {"0": 400, "7": 200, "255": 200}),
    ],
)
def test_what_unlabelled_is(tmp_path, values, options, pixels):
    mask = np.repeat([values], 10, 1).repeat(20, 0).astype(np.uint8)
    dataset = read(tmp_path, {"a.jpg": jpeg(), "masks/a.png": png(mask)}, **options)
    assert {dataset.classes[k]: n for k, n in dataset.samples[0].mask.pixels.items()} == pixels


def test_bad_masks_are_findings(tmp_path):
    masks = [png(INDICES), png(INDICES[:10]), b"", png(INDICES // 2 + 3), jpeg()]
    given = {f"masks/{n}.png": mask for n, mask in enumerate([*masks, png(INDICES)])}
    dataset = read(tmp_path, given | {f"images/{n}.jpg": jpeg(n) for n in range(5)} | NAMES)
    kinds = ["orphan_label", "size_mismatch", "malformed_label", "malformed_label", "unknown_class"]
    assert [kind for kind, *_ in lint_of(dataset)] == kinds
    assert [sample.trainable for sample in dataset.samples] == [True] + [False] * 4


def test_what_is_ambiguous_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"labelmap\.txt"):
        read(tmp_path, {"a.jpg": jpeg(), "masks/a.png": png(COLOURS[INDICES])})
    with pytest.raises(InputError, match="masks and scribbles; choose with --masks"):
        read(tmp_path, {"scribbles/a.png": png(INDICES)})
    assert [s.label_file for s in read(tmp_path, masks="scribbles").samples] == ["scribbles/a.png"]
    with pytest.raises(InputError, match="would both have the mask"):
        mask_names(["a.jpg", "A.png"])


def test_a_colour_with_no_name_is_refused(tmp_path):
    given = {"a.jpg": jpeg(), "masks/a.png": png(LAYER)}
    with pytest.raises(InputError, match="line 3 needs a name"):
        read(tmp_path, given | {"class_dict.csv": "name,r,g,b\nground,0,0,0\n,128,0,0"})


def test_photos_in_a_class_folder_called_mask_are_no_masks(tmp_path):
    dataset = read(tmp_path, {"mask/1.jpg": jpeg(), "bare/1.jpg": jpeg(1)})
    assert dataset.classes == ["bare", "mask"]

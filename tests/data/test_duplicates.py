"""Cropped copies, neighbouring frames, defects and foreign images."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from labelmend.core.dataset import Dataset, Sample
from labelmend.core.settings import Settings
from labelmend.data.appearance import defect_lint
from labelmend.data.folds import assign_folds
from labelmend.data.groups import duplicate_keys, mark_duplicates, shared_keys
from labelmend.data.held_out import eval_splits, mark_held_out
from labelmend.data.neighbours import LEAF_SIZE, TREES, nearest_neighbours
from labelmend.data.outliers import find_outliers
from labelmend.data.pairs import Pairs
from support import encoded, picture, sample

SIZE = (120, 90)


def photo(name, image):
    return sample(name, content=encoded(image, quality=70))


def marked(samples):
    dataset = Dataset(task="boxes", format="yolo", classes=["a"], samples=samples)
    mark_duplicates(dataset)
    return dataset


def test_a_large_search_finds_close_neighbours_once_each():
    rng = np.random.default_rng(0)
    references = rng.normal(size=(2 * LEAF_SIZE * TREES, 16)).astype("f")
    queries = references[:200] + rng.normal(0, 0.1, (200, 16)).astype("f")
    rows, distances = nearest_neighbours(queries, references, 3)
    assert rows[:, 0].tolist() == list(range(200))
    assert all(len(set(row)) == 3 for row in rows.tolist())
    true = np.linalg.norm(queries[:, None] - references[rows], axis=2)
    assert distances == pytest.approx(true, abs=1e-3)


def test_thinning_keeps_groups_connected_and_pairs_across_splits():
    first, second = np.triu_indices(6, 1)
    pairs = Pairs(first, second, (second - first).astype("f"))
    thinned = pairs.thinned(np.array([0, 0, 0, 0, 0, 1]))
    expected = {(row, row + 1) for row in range(5)} | {(row, 5) for row in range(5)}
    assert {pair[:2] for pair in thinned.tolist()} == expected


@pytest.mark.parametrize("corner", [(0, 0), (12, 0), (5, 7)])
def test_a_cropped_mirrored_copy_shares_a_fold_and_never_leaks(corner):
    left, top = corner
    copy = ImageOps.mirror(picture(0, SIZE).crop((left, top, left + 108, top + 81)))
    samples = [photo(f"{chr(97 + n)}.jpg", picture(n, SIZE)) for n in range(20)]
    dataset = marked([*samples, photo("copy.jpg", copy.resize((54, 40)))])
    assert shared_keys(duplicate_keys(dataset)) == [[0, 20]]
    settings = Settings(data="", out="", verb="mend")
    folds = assign_folds(dataset, settings)
    assert folds.fold[0] == folds.fold[20] and folds.group[0] == folds.group[20] == 1

    samples[0].split = samples[1].split = "val"
    mark_held_out(dataset, settings)
    assert [s.image for s in dataset.samples if s.held_out] == ["a.jpg", "b.jpg", "copy.jpg"]
    assert [s.image for s in eval_splits(dataset, settings)["val"]] == ["b.jpg"]


def test_slices_that_change_gradually_are_grouped_and_numbered_photos_are_not():
    rng = np.random.default_rng(0)
    cells, slices = rng.normal(size=(10, 10)), []
    for _ in range(30):
        cells = 0.85 * cells + 0.53 * rng.normal(size=cells.shape)
        grey = Image.fromarray((128 + 40 * cells).clip(0, 255).astype(np.uint8))
        slices.append(grey.resize(SIZE, Image.Resampling.BICUBIC))
    samples = [photo(f"scan_{n}.jpg", image) for n, image in enumerate(slices)]
    samples += [photo(f"photo_{n}.jpg", picture(n, SIZE)) for n in range(20)]
    grouped = [row for rows in shared_keys(duplicate_keys(marked(samples))) for row in rows]
    assert set(range(30)) <= set(grouped) and len(grouped) <= 32
    for name, frame in zip(rng.permutation(30), samples, strict=False):
        frame.image = f"scan_{name}.jpg"
    assert not marked(samples).similar_pairs


def test_defects_are_named_unless_most_images_share_them():
    sharp = picture(0, (6, 6)).resize(SIZE, Image.Resampling.NEAREST)
    night = Image.new("RGB", SIZE)
    night.paste("white", (10, 60, 16, 66))
    images = {
        "blank_image": Image.new("RGB", SIZE, "teal"),
        "dark_image": ImageEnhance.Brightness(sharp).enhance(0.1),
        "blurred_image": sharp.filter(ImageFilter.GaussianBlur(4)),
        "sharp": sharp,
        "night": night,
    }
    samples = [photo(name, image) for name, image in images.items()]
    assert [(f.image, f.kind) for f in defect_lint(samples)] == [(k, k) for k in list(images)[:3]]
    assert [f.kind for f in defect_lint(samples + samples[2:3] * 4)] == list(images)[:2]


def test_a_foreign_cluster_is_found_and_an_unusual_class_is_not():
    rng = np.random.default_rng(0)
    common, unusual, foreign = np.eye(3, 64) * 12
    centres = [common] * 288 + [unusual] * 6 + [foreign] * 6
    vectors = np.array(centres) + rng.normal(size=(300, 64))
    labels = [*(n % 2 for n in range(288)), *[2] * 6, *[0, 1] * 3]
    size = {"width": 1, "height": 1, "fingerprint": "", "label_file": "labels"}
    samples = [
        Sample(image=str(n), digest=str(n), labels=[c], **size) for n, c in enumerate(labels)
    ]
    assert {int(f.image) for f in find_outliers(samples, vectors)} == set(range(294, 300))
    assert not find_outliers(samples[-20:], vectors[-20:])

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageEnhance

from labelmend import InputError
from labelmend.core.dataset import Dataset
from labelmend.core.settings import Settings
from labelmend.data.folds import assign_folds, require_splittable
from labelmend.data.groups import find_groups, mark_duplicates
from support import encoded, picture, sample


def arguments(samples, **options):
    dataset = Dataset(task="boxes", format="yolo", classes=list("abc"), samples=samples)
    return dataset, Settings(data="data", out="out", **options)


def many(count, labels=lambda i: (0,)):
    return [sample(f"{i}.jpg", i, labels(i)) for i in range(count)]


def test_duplicates_are_grouped_and_others_are_not():
    original = picture(100, (200, 150))
    duplicates = [
        original,
        original.resize((100, 75)),
        ImageEnhance.Brightness(original).enhance(0.8),
        original.transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    ]
    samples = [
        sample(f"t{i}.jpg", content=encoded(t, quality=60)) for i, t in enumerate(duplicates)
    ]
    samples += [sample("x/a_jpg.rf.01ab.jpg", 101), sample("y/a_jpg.rf.02cd.jpg", 102), *many(50)]
    dataset, _ = arguments(samples)
    mark_duplicates(dataset)
    groups = find_groups(samples, "", dataset.similar_pairs)
    assert len(set(groups[:4])) == len(set(groups[4:6])) == 1
    assert len(set(groups)) == 52


@given(st.integers(0, 1000), st.integers(2, 5))
def test_groups_stay_whole_and_no_fold_is_empty(seed, count):
    videos = np.random.default_rng(seed).integers(0, 12, 40)
    samples = [sample(f"video{video}_{i}.jpg", i) for i, video in enumerate(videos)]
    folds = assign_folds(*arguments(samples, group=r"video\d+", seed=seed, folds=count))
    assert len(set(zip(videos, folds.fold, strict=True))) == len(set(videos))
    assert set(folds.fold) == set(range(count))


@pytest.mark.parametrize("seed", range(5))
def test_a_rare_class_is_spread_evenly(seed):
    samples = many(80, lambda i: (1,) if i < 4 else (0, 2) if i < 12 else (0,))
    folds = assign_folds(*arguments(samples, seed=seed)).fold
    assert sorted(folds[:4]) == [0, 1, 2, 3]
    assert set(folds[4:12]) == {0, 1, 2, 3}
    assert max(Counter(folds).values()) <= 25


def test_folds_follow_the_seed_and_not_a_few_label_edits():
    before = assign_folds(*arguments(many(100))).fold
    assert (
        assign_folds(*arguments(many(100, lambda i: () if i < 3 else (0,) * (1 + i % 2)))).fold
        == before
    )
    assert assign_folds(*arguments(many(100), seed=1)).fold != before


@pytest.mark.parametrize("strays", [0, 3])
def test_one_camera_is_cut_into_runs_of_frames(strays):
    frames = [sample(f"cam_{i}.jpg", i) for i in range(20 - strays)]
    frames += [sample(f"other_{i}.jpg", 50 + i) for i in range(strays)]
    folds = assign_folds(*arguments(frames, group="cam"))
    assert folds.contiguous
    assert folds.fold == [i // 5 for i in range(20)]


def test_impossible_splits_are_refused():
    with pytest.raises(InputError, match="4 different labelled images; found 3"):
        require_splittable(*arguments([*many(3), sample("copy.jpg", 0)]))
    with pytest.raises(InputError, match="matches the path of no image"):
        require_splittable(*arguments(many(8), group="video"))


def test_small_groups_stay_whole_beside_one_that_is_cut_into_runs():
    frames = [sample(f"cam_{i}.jpg", i) for i in range(30)]
    pair = [sample("a_pair.jpg", 40), sample("z_pair.jpg", 41)]
    folds = assign_folds(*arguments([*frames, *pair], group="cam|pair"))
    assert folds.contiguous and folds.fold[-1] == folds.fold[-2]

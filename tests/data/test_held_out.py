import numpy as np
import pytest
from PIL import ImageDraw

from labelmend import InputError
from labelmend.core.dataset import Dataset
from labelmend.core.settings import Settings
from labelmend.data.held_out import eval_splits, mark_held_out
from support import encoded, jpeg, picture, read, sample


def marked(train, val, **options):
    for image in val:
        image.split = "val"
    dataset = Dataset(task="boxes", format="yolo", classes=["a"], samples=[*train, *val])
    settings = Settings(**{"data": "data", "out": "out", "verb": "mend"} | options)
    mark_held_out(dataset, settings)
    compared = eval_splits(dataset, settings).get("val", [])
    return dataset, [s.image for s in train if s.held_out], [s.image for s in compared]


def photos(prefix, seeds):
    return [sample(f"{prefix}{seed}.jpg", seed) for seed in seeds]


def frame(number, quality=95):
    """Return one scene with a small object at a random place."""
    image = picture(7, (320, 320))
    x, y = np.random.default_rng(number).integers(0, 310, 2).tolist()
    ImageDraw.Draw(image).rectangle([x, y, x + 4, y + 4], "white")
    return sample(f"frame{number}_{quality}.jpg", content=encoded(image, quality=quality))


def test_the_comparison_leaves_out_relatives_of_labelled_training_images():
    val = [*photos("v", range(4)), sample("x_jpg.rf.01.jpg", 4)]
    near = sample("near.jpg", content=encoded(picture(0), quality=60))
    mate, unlabelled = sample("mate.jpg", 20), sample("unlabelled.jpg", 2)
    mate.group = val[1].group = "patient 1"
    unlabelled_mate = sample("unlabelled_mate.jpg", 22)
    unlabelled_mate.group = val[3].group = "patient 2"
    unlabelled.label_file = unlabelled_mate.label_file = ""
    train = [
        near,
        mate,
        unlabelled,
        unlabelled_mate,
        sample("x_jpg.rf.02.jpg", 21),
        *photos("t", range(30, 40)),
    ]
    dataset, withheld, compared = marked(train, val)
    assert withheld == ["near.jpg", "unlabelled.jpg", "unlabelled_mate.jpg", "x_jpg.rf.02.jpg"]
    assert compared == ["v2.jpg", "v3.jpg"]
    assert "near-duplicates: 3, in the same group: 1" in dataset.notes[0]
    assert "leaves out 3 of the 5" in dataset.notes[1]


@pytest.mark.parametrize("options", [{"held_out": "none"}, {"verb": "audit"}])
def test_nothing_is_held_out_where_every_split_is_trained_on(options):
    dataset, _, compared = marked(photos("t", range(4)), photos("v", range(3, 6)), **options)
    assert not compared and not any(image.held_out for image in dataset.samples)


def test_many_copies_of_one_image_do_not_hide_their_original():
    copies = [sample(f"c{q}.jpg", content=encoded(picture(0), quality=q)) for q in range(40, 74)]
    _, withheld, _ = marked([*copies, *photos("t", range(10, 20))], photos("v", range(3)))
    assert withheld == [copy.image for copy in copies]


def test_with_a_fixed_camera_copies_are_withheld_and_the_other_frames_train():
    copies = [frame(100, quality=80), frame(101)]
    train, val = [*copies, *map(frame, range(40))], [frame(n) for n in range(100, 110)]
    dataset, withheld, compared = marked(train, val)
    assert withheld[:2] == [copy.image for copy in copies] and len(withheld) <= 6
    assert not {"frame100_95.jpg", "frame101_95.jpg"} & {*compared} and len(compared) < 5
    assert "fixed camera" in dataset.notes[0]


def test_a_run_stops_if_nearly_all_training_images_would_leak():
    with pytest.raises(InputError, match=r"8 of the 8 .*near-duplicates: 8.*--held-out none"):
        marked(photos("t", range(8)), photos("v", range(8)))


def test_a_group_that_is_labelled_on_both_sides_is_trained_on_but_not_compared_on():
    train, val = photos("day1_", range(8)), photos("day1_", [10]) + photos("day2_", [11])
    train[0].label_file = ""
    _, withheld, compared = marked(train, val, group=r"day\d")
    assert not withheld and compared == ["day2_11.jpg"]


def test_an_unreadable_validation_table_keeps_unlabelled_images_out_of_training(tmp_path):
    files = {f"{number}.jpg": jpeg(number) for number in range(6)}
    files["train.csv"] = "image,label\n0.jpg,nut\n1.jpg,nut\n2.jpg,bolt\n3.jpg,bolt\n"
    files["val.csv"] = "image,label,label\n4.jpg,nut,nut\n5.jpg,bolt,bolt\n"
    dataset = read(tmp_path, files, verb="mend")
    assert [image.image for image in dataset.samples if image.held_out] == ["4.jpg", "5.jpg"]
    assert not any(image.held_out for image in read(tmp_path, verb="mend", held_out="none").samples)
    with pytest.raises(InputError, match=r"val\.csv cannot be read"):
        read(tmp_path, verb="select")

"""Class folders: read, and written back with changes."""

import pytest

from class_datasets import changed, folders, labels_of
from labelmend import InputError
from support import ROW, encoded, jpeg, picture, read, write


def test_a_table_about_class_folders_does_not_replace_their_labels(tmp_path):
    rows = "cat/1.jpg,north\ndog/2.jpg,south\n"
    write(tmp_path, {"facts.csv": f"image,site\n{rows}dog/gone.jpg,south"})
    with pytest.raises(InputError, match="site or in the names of the images' folders"):
        folders(tmp_path, "cat/1.jpg", "dog/2.jpg")
    assert read(tmp_path, format="folders").classes == ["cat", "dog"]
    assert read(tmp_path, {"facts.csv": f"image,notes\n{rows}gone.jpg,x"}).classes == ["cat", "dog"]
    repeated = "image,animal\ncat/1.jpg,cat\ndog/2.jpg,dog"
    assert read(tmp_path, {"facts.csv": repeated}).columns == ["animal"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("set/cat/1.jpg", "set/dog/1-2.jpg"),
        ("cat/1", "dog/1-2"),
        ("D:\\photos\\cat\\1.jpg", "D:\\photos\\dog\\1-2.jpg"),
    ],
)
def test_lists_and_tables_follow_an_image_that_moves(tmp_path, old, new):
    texts = {"train.txt": "dog/1.jpg\r\n{}\r\n", "facts.csv": 'image,patient\n{}, "007"\n'}
    write(tmp_path, {name: text.format(old) for name, text in texts.items()})
    dataset = folders(tmp_path, "set/cat/1.jpg", "set/dog/1.jpg")
    rewritten = changed(tmp_path, dataset, ("set/cat/1.jpg", "label", "dog"))
    assert rewritten.files == {name: text.format(new).encode() for name, text in texts.items()}


def test_an_image_stays_if_a_list_also_states_its_class(tmp_path):
    write(tmp_path, {"train.txt": "cat/1.jpg 0\ndog/2.jpg 1\n"})
    dataset = folders(tmp_path, "cat/1.jpg", "dog/2.jpg")
    rewritten = changed(tmp_path, dataset, ("cat/1.jpg", "label", "dog"))
    assert not rewritten.moved and "train.txt" in rewritten.refused[0].detail


def test_an_image_is_not_moved_out_of_the_list_of_its_split(tmp_path):
    write(tmp_path, {"val.txt": "cat/1.jpg"})
    dataset = folders(tmp_path, "cat/1.jpg", "cat/2.jpg", "dog/1.jpg")
    assert not changed(tmp_path, dataset, ("cat/1.jpg", "label", "dog")).moved


@pytest.mark.parametrize(
    "layout",
    [
        {"cat/1.jpg": "cat train", "dog/x/1.jpg": "dog train", "loose.jpg": " train"},
        {"set/car/1.jpg": "car train", "set/test/1.jpg": "test train", "Unlabeled/1.jpg": " train"},
        {"train/cat/1.jpg": "cat train", "valid/test/1.jpg": "test val", "test/1.jpg": " test"},
        {"s_train/s_train/a/1.jpg": "a train", "s_test/s_test/b/1.jpg": "b test"},
        {"train/a/1.jpg": "a train", "dev/b/1.jpg": "b val", "other/b/1.jpg": "b test"},
        {"freight_train/x/1.jpg": "freight_train train", "car/1.jpg": "car train"},
        {
            "train/a/1.jpg": "a train",
            "train/b/1.jpg": "b train",
            "train/unlabelled/1.jpg": " train",
        },
    ],
)
def test_folders_give_classes_and_splits(tmp_path, layout):
    dataset = folders(tmp_path, *layout)
    described = {
        s.image: f"{''.join(labels_of(dataset)[s.image])} {s.split}" for s in dataset.samples
    }
    assert (dataset.format, described) == ("folders", layout)


def test_other_layouts_are_not_taken_for_class_folders(tmp_path):
    for number, names in enumerate([("train/1.jpg", "val/1.jpg"), ("images/1.jpg", "masks/1.png")]):
        with pytest.raises(InputError, match="found no"):
            folders(tmp_path / str(number), *names)
    cameras = {"left/1.jpg": jpeg(), "right/2.jpg": jpeg(1), "labels/3.txt": ROW}
    with pytest.raises(InputError, match=r"labels/3\.txt: no image"):
        read(tmp_path / "lost", cameras)
    boxes = {"left/1.txt": ROW, "facts.csv": "image,side\n1.jpg,left\n2.jpg,right"}
    assert read(tmp_path / "lost", boxes).format == "yolo"
    assert read(tmp_path / "lost", task="classes").classes == ["left", "right"]


def test_a_moved_image_never_takes_anothers_place(tmp_path):
    names = "train/cat/1.jpg", "train/dog/1.JPG", "val/cat/2.jpg", "unlabelled/1.jpg"
    dataset = folders(tmp_path, *names)
    moved = changed(
        tmp_path, dataset, *((n, "label", "dog") for n in names if "dog" not in n)
    ).moved
    assert moved == {
        "train/cat/1.jpg": "train/dog/1-2.jpg",
        "unlabelled/1.jpg": "train/dog/1-3.jpg",
        "val/cat/2.jpg": "val/dog/2.jpg",
    }


def test_copies_that_disagree_are_named_and_lookalikes_are_not(tmp_path):
    photo = picture(size=(256, 192))
    files = {
        "a/1.png": encoded(photo, "PNG"),
        "b/1.jpg": encoded(photo.resize((128, 96)), quality=95),
    }
    files["b/darker.png"] = encoded(photo.point(lambda value: value * 0.8), "PNG")
    assert {f.image: f.detail for f in read(tmp_path, files).lint} == {
        "a/1.png": "the same picture as b/1.jpg, which is b",
        "b/1.jpg": "the same picture as a/1.png, which is a",
    }

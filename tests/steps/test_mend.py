"""Whole mends with the real backbone, on drawn images."""

import shutil

import pytest

import labelmend
from labelmend import InputError
from labelmend.tasks.boxes.backends import BackboneHead
from support import ROW, agree, boxes_of, jpeg, read, run, snapshot, table, write

UNLABELLED = {f"images/{number:03}.jpg" for number in range(64, 72)}
WRONG_IN_VAL = "val/images/083.jpg"


def test_errors_are_repaired_and_all_else_is_copied_byte_for_byte(drawn, partly_labelled, mended):
    (data, truth, before), (out, summary) = partly_labelled, mended
    assert snapshot(data) == before
    changes = table(out / "changes.csv")
    assert {row["image"] for row in changes} == set(drawn[1]) | UNLABELLED
    assert (summary.mended.changed_images, summary.mended.pseudo_labelled_images) == (6, 8)
    true, now = boxes_of(truth), boxes_of(read(out / "dataset"))
    assert [
        row["image"] for row in changes if not agree(true[row["image"]], now[row["image"]])
    ] == []
    differing = {
        str(path.relative_to(data))
        for path, content in before.items()
        if content and (out / "dataset" / path.relative_to(data)).read_bytes() != content
    }
    assert differing - {row["file"] for row in changes} == {"data.yaml"}
    assert table(out / "dataset/changes.csv") == changes


def test_the_validation_split_is_ranked_and_compared_on_but_not_changed(mended):
    out, summary = mended
    assert WRONG_IN_VAL in {row["image"] for row in table(out / "findings.csv")}
    [cause, *_] = (r["detail"] for r in table(out / "review.csv") if r["image"] == WRONG_IN_VAL)
    assert "--held-out" in cause
    assert (out / "dataset/val/labels/083.txt").read_text() == ""
    [compared] = summary.mended.comparisons
    assert (compared.split, compared.images) == ("val", 12)
    assert compared.mended["map50"] > 0.85 and compared.given != compared.mended


def test_asked_to_mend_that_split_it_trains_nothing_anew(partly_labelled, mended, tmp_path):
    summary = labelmend.mend(partly_labelled[0], tmp_path, folds=2, held_out="mend")
    assert summary.counts.trained_models == 0
    now = boxes_of(read(tmp_path / "dataset"))[WRONG_IN_VAL]
    assert agree(boxes_of(partly_labelled[1])["images/083.jpg"], now)


def test_a_second_mend_knows_the_models_labels_and_never_trains_on_val(
    mended, tmp_path, monkeypatch
):
    splits, train = set(), BackboneHead.train

    def watched(self, samples, *rest):
        splits.update(sample.split for sample in samples)
        return train(self, samples, *rest)

    monkeypatch.setattr(BackboneHead, "train", watched)
    summary = labelmend.mend(mended[0] / "dataset", tmp_path, folds=2)
    assert splits == {"train"}
    assert (summary.counts.model_labelled_images, summary.mended.changed_images) == (14, 0)
    assert table(tmp_path / "dataset/changes.csv") == table(mended[0] / "changes.csv")


def test_a_rerun_replaces_its_own_copy_but_never_a_persons_work(partly_labelled, mended, tmp_path):
    data, out = partly_labelled[0], shutil.copytree(mended[0], tmp_path / "out")
    write(out, {"dataset/labels.cache": "left by Ultralytics"})
    done = run("mend", data, "--out", out, "--folds", 2, "--confidence", 1)
    assert "Images corrected: 0. Pseudo-labelled: 0." in done.stdout, done.stderr
    assert boxes_of(read(out / "dataset")) == boxes_of(read(data))
    assert not (out / "dataset/labels.cache").exists()

    before = snapshot(write(out, {"dataset/labels/000.txt": ROW}))
    with pytest.raises(InputError, match=r"labels/000\.txt was added or edited"):
        labelmend.mend(data, out, folds=2)
    with pytest.raises(InputError, match=r"inside the dataset|write over"):
        labelmend.mend(out / "dataset", out, folds=2)
    assert snapshot(out) == before


@pytest.mark.parametrize(
    ("folder", "extra", "message"),
    [("val", {}, "--held-out none"), ("train", {"changes.csv": "mine"}, "restore or rename it")],
)
def test_what_cannot_be_mended_is_said_at_once(tmp_path, folder, extra, message):
    files = {f"{folder}/{n}.jpg": jpeg(n) for n in range(4)}
    files |= {name.replace("jpg", "txt"): ROW for name in files}
    with pytest.raises(InputError, match=message):
        labelmend.mend(write(tmp_path / "data", files | extra), tmp_path / "out")


def test_select_proposes_boxes_to_start_from(partly_labelled, mended, tmp_path):
    labelmend.select(partly_labelled[0], tmp_path, budget=3)
    chosen = {row["image"] for row in table(tmp_path / "to_label.csv")}
    assert len(chosen) == 3 and chosen < {f"images/{number:03}.jpg" for number in range(64, 72)}
    assert {row["image"] for row in table(tmp_path / "proposed/predictions.csv")} == chosen

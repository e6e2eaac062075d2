"""Whole audits with the real backbone, on drawn images."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import labelmend
from labelmend.core.geometry import as_array, iou
from labelmend.steps.demo import draw_dataset
from labelmend.storage.stores import open_store
from support import ROW, boxes_of, jpeg, read, snapshot, table, write


def test_planted_errors_come_first_and_are_named(drawn, audited):
    (_, planted, _), (out, summary) = drawn, audited
    assert {row["image"] for row in table(out / "ranking.csv")[:6]} == set(planted)
    findings = table(out / "findings.csv")
    named = planted | {"images/broken.jpg": "unreadable_image"}
    assert sorted((row["image"], row["kind"]) for row in findings) == sorted(named.items())
    assert summary.estimated_errors == pytest.approx(6, abs=1.5)
    assert not summary.too_weak


def test_proposed_fixes_are_the_true_labels(audited, tmp_path):
    draw_dataset(open_store(str(tmp_path)), images=64, errors=0, seed=1)
    truth = boxes_of(read(tmp_path))
    proposals = [row for row in table(audited[0] / "findings.csv") if row["proposed_label"]]
    assert len(proposals) == 4
    for row in proposals:
        box = as_array([row[f"proposed_{edge}"] for edge in ("x1", "y1", "x2", "y2")])
        true = as_array(
            [xyxy for name, xyxy in truth[row["image"]] if name == row["proposed_label"]]
        )
        assert iou(box / (320, 240, 320, 240), true).max() > 0.7


def test_the_files_agree_and_the_dataset_is_untouched(drawn, audited):
    (data, _, before), (out, summary) = drawn, audited
    assert snapshot(data) == before
    assert {path.name for path in out.iterdir()} == {
        *("duplicates.csv", "embeddings.npz"),
        ".labelmend-results.json",
        "proposals.json",
        *("ranking.csv", "findings.csv", "summary.json", "report.html"),
    }
    rows = table(out / "ranking.csv")
    assert [int(row["rank"]) for row in rows] == list(range(1, 65))
    assert len({row["image"] for row in rows}) == summary.counts.images == 64
    for column in ("score", "errors_below"):
        values = [float(row[column]) for row in rows]
        assert values == sorted(values, reverse=True)
    assert json.loads((out / "summary.json").read_text()) == summary.model_dump(mode="json")
    assert set(summary.seconds) == {
        *("ingest", "embed", "split_folds", "train_fold"),
        *("predict", "score", "merge_rankings", "publish"),
    }


def test_score_map_ranks_by_map_and_neither_embeds_nor_trains_again(drawn, audited, tmp_path):
    summary = labelmend.audit(drawn[0], tmp_path, folds=3, score="map")
    assert (summary.counts.embedded_views, summary.counts.trained_models) == (0, 0)
    assert audited[1].counts.trained_models == 3
    assert (tmp_path / "findings.csv").read_text() == (audited[0] / "findings.csv").read_text()
    rows = table(tmp_path / "ranking.csv")
    stated = [float(row["reason"].removeprefix("mAP ")[:4]) for row in rows]
    assert stated == pytest.approx([1 - float(row["score"]) for row in rows], abs=0.006)
    assert stated == sorted(stated)
    assert len({row["image"] for row in rows[:12]} & set(drawn[1])) >= 4


def test_a_threshold_only_cuts_the_findings(drawn, audited, tmp_path):
    summary = labelmend.audit(drawn[0], tmp_path, folds=3, threshold=1)
    assert (summary.counts.trained_models, summary.counts.flagged_images) == (0, 0)
    assert table(tmp_path / "ranking.csv") == table(audited[0] / "ranking.csv")


def test_unlabelled_damaged_and_rare(drawn, audited, tmp_path):
    data = shutil.copytree(drawn[0], tmp_path / "data")
    clean = [f"{n:03}" for n in range(64) if f"images/{n:03}.jpg" not in drawn[1]]
    unlabelled, damaged, rare = clean[:3]
    (data / f"labels/{unlabelled}.txt").unlink()
    (data / f"labels/{damaged}.txt").write_text((data / f"labels/{damaged}.txt").read_text() + "?")
    (data / f"labels/{rare}.txt").write_text("3" + (data / f"labels/{rare}.txt").read_text()[1:])
    (data / "data.yaml").write_text("names: [ball, crate, cone, gem]")
    summary = labelmend.audit(data, tmp_path / "out", folds=3)

    rows = {row["image"][7:10]: row for row in table(tmp_path / "out/ranking.csv")}
    assert rows[unlabelled]["reason"].startswith("missing")
    assert rows[unlabelled]["reason"].endswith("unlabelled image")
    assert "some labels could not be read" in rows[damaged]["reason"]
    assert "cannot judge gem" in rows[rare]["reason"]
    assert float(rows[rare]["score"]) < 0.5
    assert [quality.judged for quality in summary.classes] == [True, True, True, False]
    assert summary.counts.embedded_views < 40


@pytest.mark.slow
def test_boxes_that_mean_nothing_give_a_weak_model_and_no_findings(tmp_path):
    rng = np.random.default_rng(0)
    for number in range(24):
        x, y = rng.uniform(0.2, 0.8, 2)
        write(
            tmp_path / "data", {f"{number}.jpg": jpeg(number), f"{number}.txt": f"0 {x} {y} .3 .3"}
        )
    summary = labelmend.audit(tmp_path / "data", tmp_path / "out", folds=2)
    assert summary.too_weak
    assert summary.counts.flagged_images <= 1


@pytest.mark.slow
def test_the_smallest_dataset_with_whole_image_and_sliver_boxes(tmp_path, short_training):
    files = {"a.jpg": jpeg(0), "a.txt": "0 .5 .5 1 1", "b.txt": ROW + "0 .5 .5 .00001 .9"}
    write(tmp_path / "data", files)
    Image.new("L", (1, 1)).save(tmp_path / "data/b.png")
    summary = labelmend.audit(tmp_path / "data", tmp_path / "out", folds=2)
    assert "too few labelled images" in summary.too_weak
    assert len(table(tmp_path / "out/ranking.csv")) == 2

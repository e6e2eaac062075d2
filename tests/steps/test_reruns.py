"""The gate, the comparison with the last run, and runs that meet."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import labelmend
from labelmend import GateError, LabelmendError
from labelmend.report.markdown import to_markdown
from labelmend.steps import files
from labelmend.steps.files import Step
from labelmend.storage.stores import open_store
from support import SHAPES, draw_shape, jpeg, run, table, tiny_backbone, write


@pytest.mark.slow
def test_the_gate_trips_after_the_results_are_written(drawn, audited, tmp_path):
    share = audited[1].wrong_share
    assert share == pytest.approx(6 / audited[1].counts.labels, rel=0.25)
    done = run("audit", drawn[0], "--out", tmp_path, "--folds", 3, "--fail-above", share / 2)
    assert done.returncode == 3 and "above the limit of" in done.stderr.splitlines()[-1]
    assert "Report: " in done.stdout and "Since the run of 20" in done.stdout
    assert table(tmp_path / "ranking.csv") == table(audited[0] / "ranking.csv")
    assert labelmend.audit(drawn[0], tmp_path, folds=3, fail_above=share).gate_failure == ""
    with pytest.raises(GateError) as raised:
        labelmend.audit(drawn[0], tmp_path, folds=3, fail_above=0)
    assert raised.value.summary.wrong_share == share
    assert "no image, label or flag has changed" in raised.value.summary.all_notes()[-1]


@pytest.mark.slow
def test_changed_data_at_the_same_address_is_judged_anew_and_told(drawn, audited, tmp_path):
    data = shutil.copytree(drawn[0], tmp_path / "data")
    first = labelmend.audit(data, tmp_path / "first", folds=3)
    assert first.since_last_run is None and first.counts.embedded_views == 0

    *_, emptied, replaced, removed = (row["image"] for row in table(audited[0] / "ranking.csv"))
    (data / emptied.replace("images", "labels")).with_suffix(".txt").write_text("")
    (data / replaced).write_bytes(jpeg())
    (data / removed).rename(data / "images/new.jpg")
    second = labelmend.audit(data, tmp_path / "second", folds=3, threshold=0.6)
    since = second.since_last_run
    assert (since.added, since.removed, since.replaced, since.relabelled) == (1, 1, 1, 1)
    assert since.changed_options == ["threshold"] and since.results == str(tmp_path / "first")
    assert since.newly_flagged >= 1 and since.estimated_errors == first.estimated_errors
    assert replaced in {row["image"] for row in table(tmp_path / "second/findings.csv")}
    assert second.counts.embedded_views < audited[1].counts.embedded_views / 4
    assert "1 relabelled" in (tmp_path / "second/report.html").read_text()


@pytest.mark.slow
def test_kept_models_find_a_new_error_and_never_judge_what_they_saw(drawn, audited, tmp_path):
    data = shutil.copytree(drawn[0], tmp_path / "data")
    edited = table(audited[0] / "ranking.csv")[-1]["image"]
    file = (data / edited.replace("images", "labels")).with_suffix(".txt")
    file.write_text(f"{file.read_text().strip()}\n{file.read_text()[0]} 0.06 0.06 0.1 0.1\n")
    summary = labelmend.audit(data, tmp_path / "out", folds=3, keep_models=True)
    assert summary.counts.trained_models == 0
    assert edited in {row["image"] for row in table(tmp_path / "out/findings.csv")}

    shapes = {f"{SHAPES[n % 3]}/{n}.png": draw_shape(n)[0] for n in range(15)}
    data, options = write(tmp_path / "shapes", shapes), {"backbone": tiny_backbone(tmp_path)}
    for seed, trained in ((0, 4), (0, 0), (1, 4)):  # another seed, other folds
        summary = labelmend.audit(data, tmp_path / "out", seed=seed, keep_models=True, **options)
        assert summary.counts.trained_models == trained


@pytest.mark.slow
def test_two_runs_at_once_leave_one_whole_result(drawn, audited, tmp_path):
    command = ["audit", drawn[0], "--out", tmp_path, "--folds", 3, "--score"]
    with ThreadPoolExecutor() as pool:
        ends = list(pool.map(lambda score: run(*command, score), ["tide", "map"]))
    assert [done.returncode for done in ends] == [0, 0]
    last = json.loads((tmp_path / "summary.json").read_text())["settings"]["score"]
    same = table(tmp_path / "ranking.csv") == table(audited[0] / "ranking.csv")
    assert same == (last == "tide") and len(open_store(str(tmp_path)).sizes()) == 7


def test_check_and_audit_replace_each_others_results_without_copies(tmp_path):
    shapes = {f"{SHAPES[n % 3]}/{n}.png": draw_shape(n)[0] for n in range(15)}
    data, out = write(tmp_path / "shapes", shapes), tmp_path / "out"
    for _ in range(2):
        labelmend.audit(data, out, backbone=tiny_backbone(tmp_path), folds=2)
        labelmend.check(data, out)
    assert not list(out.glob("*.kept-*"))


def test_a_lost_part_or_another_build_stops_the_run(tmp_path, monkeypatch):
    Step("score 0").write(tmp_path / "0", b"scores")
    with pytest.raises(LabelmendError, match="handed 1 of 2 parts"):
        Step("merge").gather([tmp_path / "0"] * 2, 2)
    with pytest.raises(LabelmendError, match="was not handed"):
        Step("merge").gather([tmp_path / "0", tmp_path / "1"], 2)
    monkeypatch.setattr(files, "code_digest", lambda: "another")
    with pytest.raises(LabelmendError, match="name the image by its digest"):
        Step("merge").read(tmp_path / "0")


@pytest.mark.slow
def test_users_text_stays_text_in_the_markdown(audited):
    summary = audited[1].model_copy(deep=True)
    summary.settings.data = "s3://a/<img src=x>![](b)\n# c"
    heading = to_markdown(summary).splitlines()[0]
    assert heading == r"## s3\://a/\<img src=x\>\!\[\](b) \# c"

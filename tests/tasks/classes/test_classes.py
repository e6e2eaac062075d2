"""Every verb on drawn images with class labels, through the real backbone."""

import pytest
from kfp import dsl
from safetensors.torch import load_file

import labelmend
from labelmend.cluster.in_pod import show_noise, show_summary
from support import (
    ROOT,
    SHAPES,
    draw_shape,
    read,
    run,
    snapshot,
    table,
    tiny_backbone,
    write,
)

STORED = ROOT / "tests/stored/classes-1"


@pytest.fixture(scope="module")
def new_images(tmp_path_factory):
    files = {f"{number}.png": draw_shape(number)[0] for number in range(200, 212)}
    return write(tmp_path_factory.mktemp("new"), files)


def answers(model, images, out, column):
    labelmend.predict(model, images, out, cache=out.parent / "cache")
    return {int(row["image"][:-4]): row[column] for row in table(out / "predictions.csv")}


def test_an_audit_finds_wrong_heads_and_wrong_tags(classified, classes_mended):
    out, summary = classes_mended
    ranking = [row["image"] for row in table(out / "ranking.csv")]
    assert set(ranking[:3]) == {"0.png", "1.png", "2.png"} and len(ranking) == 66
    flagged = {(r["image"], r["head"], r["proposed_label"]) for r in table(out / "findings.csv")}
    assert flagged == {
        ("0.png", "shape", "ball"),
        ("1.png", "shape", "crate"),
        ("2.png", "marks: night", "no night"),
    }
    assert [matrix.head for matrix in summary.noise] == ["shape", "marks: fence", "marks: night"]
    assert summary.noise[0].errors() == pytest.approx(2, abs=0.7)


@pytest.mark.slow
def test_a_dataset_larger_than_its_references_is_judged_alike(classified, tmp_path, monkeypatch):
    monkeypatch.setattr("labelmend.tasks.classes.training.MAX_REFERENCES", 50)
    monkeypatch.setattr("labelmend.tasks.classes.training.ROWS_AT_ONCE", 16)
    labelmend.audit(classified[0], tmp_path, seed=7, labels="shape,marks")
    ranking = [row["image"] for row in table(tmp_path / "ranking.csv")]
    assert set(ranking[:3]) == {"0.png", "1.png", "2.png"}


def test_mend_writes_the_true_table_and_leaves_the_source(classified, classes_mended):
    (data, truth, before), (out, summary) = classified, classes_mended
    assert table(out / "dataset/labels.csv") == truth
    assert (summary.mended.changed_images, summary.mended.pseudo_labelled_images) == (3, 6)
    [compared] = summary.mended.comparisons
    assert (compared.split, compared.images, compared.mended["accuracy"]) == ("val", 6, 1)
    assert snapshot(data) == before


def test_predict_answers_each_column(classes_mended, new_images, tmp_path):
    for column in ("shape", "marks"):
        predicted = answers(classes_mended[0], new_images, tmp_path / "out", column)
        assert predicted == {number: draw_shape(number)[1][column] for number in range(200, 212)}


@pytest.mark.parametrize("kind", ["auto", "adapter"])
@pytest.mark.slow
def test_models_of_format_1_still_open(new_images, tmp_path, kind):
    predicted = answers(STORED / kind, new_images, tmp_path / "out", "label")
    assert predicted == {number: SHAPES[number % 3] for number in range(200, 212)}


@pytest.fixture
def sorted_into_folders(tmp_path):
    files = {f"{SHAPES[n % 3]}/{n}.png": draw_shape(n, specks=True)[0] for n in range(1, 37)}
    files |= {
        "cone/3.png": draw_shape(0, specks=True)[0],
        "unlabelled/37.png": draw_shape(37, specks=True)[0],
    }
    return write(tmp_path / "data", files)


@pytest.mark.slow
def test_mend_moves_images_between_folders_and_later_runs_know(sorted_into_folders, tmp_path):
    assert run("mend", sorted_into_folders, "--out", tmp_path / "out").returncode == 0
    mended = tmp_path / "out/dataset"
    assert (mended / "ball/3-2.png").read_bytes() == draw_shape(0, specks=True)[0]
    assert {row["image"] for row in table(mended / "changes.csv")} == {
        "ball/3-2.png",
        "crate/37.png",
    }
    assert len(list(mended.rglob("*.png"))) == 38 and not (mended / "unlabelled").exists()
    again = labelmend.audit(mended, tmp_path / "again").counts
    assert (again.model_labelled_images, again.flagged_images, again.embedded_views) == (2, 0, 0)


@pytest.mark.parametrize("method", ["auto", "negative"])
@pytest.mark.slow
def test_a_method_tunes_the_backbone_itself(
    sorted_into_folders, new_images, tmp_path, method, short_training
):
    for path in sorted_into_folders.rglob("*.png"):
        if int(path.stem) > 15:
            path.unlink()
    options = {"method": method, "tune_blocks": 1, "epochs": 1, "folds": 2}
    labelmend.mend(
        sorted_into_folders, tmp_path / "out", backbone=str(tiny_backbone(tmp_path)), **options
    )
    weights = load_file(tmp_path / "out/model/weights.safetensors")
    assert any(".blocks.5." in name for name in weights)
    assert len(answers(tmp_path / "out", new_images, tmp_path / "found", "label")) == 12


def test_kubeflow_gets_the_noisiest_head_as_a_confusion_matrix(classes_mended, tmp_path):
    metrics, confusion = dsl.Metrics(), dsl.ClassificationMetrics()
    show_summary(classes_mended[1], dsl.Markdown(uri=str(tmp_path / "summary")), metrics)
    show_noise(classes_mended[1].noise, confusion)
    matrix = confusion.metadata["confusionMatrix"]
    assert [spec["displayName"] for spec in matrix["annotationSpecs"]] == sorted(SHAPES)
    assert matrix["rows"][0]["row"][1:] == [1, 0]  # a ball, labelled as a cone
    assert metrics.metadata["val_accuracy"] == 1


@pytest.mark.skipif(not (ROOT.parent / "shared/data/busi").exists(), reason="needs the BUSI images")
def test_the_ultrasound_that_is_filed_under_two_classes_is_named():
    lint = read(ROOT.parent / "shared/data/busi").lint
    assert {f.image for f in lint} == {"benign/benign (433).jpg", "malignant/malignant (145).jpg"}

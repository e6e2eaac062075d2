"""`find_label_errors`, and class probabilities as files, on labels whose errors are known."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.special import softmax

import labelmend
from labelmend import InputError, find_label_errors
from support import encoded, picture, table, tiny_backbone, write


def draw(rows=1500, classes=4, shift=None):
    """Return true classes, labels of which a fifth are wrong, and calibrated probabilities."""
    rng = np.random.default_rng(0)
    true = rng.integers(classes, size=rows)
    evidence = rng.normal(size=(rows, classes)) + 3.5 * np.eye(classes)[true]
    slips = (true + (shift or rng.integers(1, classes, rows))) % classes
    return true, np.where(rng.random(rows) < 0.2, slips, true), softmax(3.5 * evidence, 1)


def f1(flagged, wrong):
    return 2 * (flagged & wrong).sum() / (flagged.sum() + wrong.sum())


DISTORTIONS = {
    "calibrated": lambda p: p,
    "overconfident": lambda p: softmax(4 * np.log(p), 1).astype(np.float32),
    "underconfident": lambda p: softmax(np.log(p) / 4, 1),
    "float16": lambda p: p.astype(np.float16),
    "rounded": lambda p: p.round(3).tolist(),
}


@pytest.mark.parametrize("classes", [4, 40])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_errors_are_found_and_counted_whatever_the_models_confidence(classes, distortion):
    true, given, probabilities = draw(classes=classes)
    errors = find_label_errors(given, probabilities=DISTORTIONS[distortion](probabilities))
    assert f1(errors.flagged, given != true) > 0.88 and not errors.warning
    assert errors.scores.mean() == pytest.approx((given != true).mean(), abs=0.04)
    assert (errors.proposed == true).mean() > 0.94
    assert np.array_equal(errors.proposed != given, errors.flagged)
    assert errors.flagged[errors.ranking[: errors.flagged.sum()]].all()


@pytest.mark.parametrize("classes", [2, 40])
def test_right_labels_are_left_alone(classes):
    true, _, probabilities = draw(classes=classes)
    assert find_label_errors(true, probabilities=probabilities).flagged.mean() < 0.01


def test_mistakes_in_pairs_are_found_among_many_classes():
    true, given, probabilities = draw(3000, 30, shift=1)
    learned = 0.98 * probabilities + 0.02 * np.roll(probabilities, 1, 1)
    assert f1(find_label_errors(given, probabilities=learned).flagged, given != true) > 0.8


def test_embeddings_need_no_model_and_some_labels_may_be_missing():
    true, given, probabilities = draw(600)
    embeddings = np.log(probabilities) @ np.random.default_rng(0).normal(size=(4, 20))
    labels = np.array(["ant", "bee", "cricket", "dragonfly"], object)[given]
    labels[:3] = None, np.nan, ""
    errors = find_label_errors(labels.tolist(), embeddings=embeddings)
    assert f1(errors.flagged, given != true) > 0.88
    assert not errors.scores[:3].any() and errors.judged.tolist() == [False] * 3 + [True] * 597
    assert errors.proposed[0] is None and "dragonfly" in errors.proposed[errors.flagged]


def test_columns_may_be_named_and_a_class_may_have_no_label():
    _, given, probabilities = draw(400)
    names, with_unused = np.array([*"zyxw", "unused"]), np.pad(probabilities, ((0, 0), (0, 1)))
    by_number = find_label_errors(given, probabilities=with_unused)
    by_name = find_label_errors(names[given], probabilities=with_unused, classes=names)
    assert by_number.flagged.sum() > 50
    assert np.array_equal(by_name.proposed, names[by_number.proposed])
    with pytest.raises(InputError, match="4 classes and the probabilities 5 columns"):
        find_label_errors(names[given], probabilities=with_unused)


def test_columns_in_the_wrong_order_give_a_warning_and_no_flags(caplog):
    _, given, probabilities = draw(400)
    errors = find_label_errors(given, probabilities=np.roll(probabilities, 1, 1))
    assert "right order" in errors.warning and errors.warning in caplog.text
    assert not errors.flagged.any()


@pytest.mark.parametrize("rows", [2, 7])
@pytest.mark.parametrize("classes", [2, 30])
def test_a_handful_of_rows_gives_finite_scores(rows, classes):
    labels = np.arange(rows) % 2
    for arrays in ({"probabilities": np.eye(classes)[labels]}, {"embeddings": np.ones((rows, 1))}):
        assert find_label_errors(labels, **arrays).scores.max() < 0.5


@pytest.mark.parametrize(
    ("labels", "arrays", "message"),
    [
        ([0, 1], {}, "either probabilities= or embeddings="),
        ([0, 1], {"probabilities": [[1, 0], [np.nan, 1]]}, "row 1 of probabilities sums to nan"),
        ([0, 1], {"probabilities": [[2, -1], [0, 1]]}, "row 0 .* goes down to -1"),
        ([0, 1], {"probabilities": [[1, 0], [0.9, 0.9]]}, "row 1 .* sums to 1.8"),
        ([0, 1], {"probabilities": [0.1, 0.9]}, r"the shape \(2,\)"),
        ([0, 1], {"embeddings": [[0], [np.inf]]}, "row 1 of embeddings"),
        ([0, 1], {"embeddings": [["a"], ["b"]]}, "a matrix of numbers"),
        ([[0], [1]], {"embeddings": [[0], [1]]}, "one class for each row"),
        ([1, 1], {"embeddings": [[0], [1]]}, "at least two classes"),
        ([1, "a"], {"embeddings": [[0], [1]]}, "all numbers or all strings"),
        (["a", "b"], {"probabilities": np.eye(2), "classes": ["a", "c"]}, "'b' is not among"),
    ],
)
def test_unusable_arrays_are_refused(labels, arrays, message):
    with pytest.raises(InputError, match=message):
        find_label_errors(labels, **arrays)


def test_torch_is_not_imported():
    code = (
        "import sys, labelmend, numpy;"
        "labelmend.find_label_errors([0, 1] * 9, embeddings=numpy.eye(18));"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Class folders of which the first 120 images have a row of probabilities."""
    true, given, probabilities = draw(124, 3)
    paths = [f"{'abc'[label]}/{row}.png" for row, label in enumerate(given)]
    files = {path: encoded(picture(row), "PNG") for row, path in enumerate(paths)}
    return write(tmp_path_factory.mktemp("folders"), files), paths, given != true, probabilities


def test_an_audit_takes_probabilities_and_gives_them_back(folders, tmp_path):
    data, paths, wrong, probabilities = folders
    rows = [f"{b},{row}.png,{a},{c}\n" for row, (a, b, c) in enumerate(probabilities[:120])]
    write(tmp_path, {"mine.csv": "b,image,a,c\n" + "".join(rows)})
    labelmend.audit(data, tmp_path / "first", predictions=tmp_path / "mine.csv")
    ranking = {row["image"]: row for row in table(tmp_path / "first/ranking.csv")}
    scores = np.array([float(ranking[path]["score"]) for path in paths[:120]])
    assert f1(scores > 0.5, wrong[:120]) > 0.85
    assert all("has no row" in ranking[path]["reason"] for path in paths[120:])

    saved = np.load(file := tmp_path / "first/probabilities.npz")
    errors = find_label_errors(saved["labels"], probabilities=saved["probabilities"])
    expected = [float(ranking[image]["score"]) for image in saved["images"]]
    assert len(expected) == 120 and errors.scores == pytest.approx(expected, abs=0.01)
    labelmend.mend(data, tmp_path / "again", predictions=file, backbone=tiny_backbone(tmp_path))
    again = {row["image"]: float(row["score"]) for row in table(tmp_path / "again/ranking.csv")}
    assert [again[image] for image in saved["images"]] == pytest.approx(expected, abs=0.01)
    assert len(table(tmp_path / "again/changes.csv")) > 10


def test_a_run_saves_arrays_that_serve_for_every_head(classified, classes_mended, tmp_path):
    out, _ = classes_mended
    vectors, saved = (np.load(out / f"{name}.npz") for name in ("embeddings", "probabilities"))
    assert vectors["embeddings"].shape == (72, 384) and saved["labels"].shape == (66, 3)
    row_of = {image: row for row, image in enumerate(vectors["images"])}
    embeddings = vectors["embeddings"][[row_of[image] for image in saved["images"]]]
    is_shape = saved["heads"] == "shape"
    for arrays in (
        {"embeddings": embeddings},
        {"probabilities": saved["probabilities"][:, is_shape]},
    ):
        errors = find_label_errors(saved["labels"][:, 0], **arrays)
        assert set(saved["images"][errors.ranking[:2]]) == {"0.png", "1.png"}
    file = out / "probabilities.npz"
    labelmend.audit(classified[0], tmp_path, labels="shape,marks", predictions=file)
    first, again = ({row["image"] for row in table(f / "ranking.csv")[:3]} for f in (out, tmp_path))
    assert first == again


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.npz", "text", "must be a .npz file with"),
        ("p.json", "[]", "must be a .npz file with"),
        ("p.csv", "image,a,b\n0.png,1,0\n", "no column for the class 'c'"),
        ("p.csv", "image,a,b,c\nx.png,1,0,0\n", "'x.png' in .* names no readable image"),
        ("p.csv", "image,a,b,c\n0.png,1,0,0\n0.png,1,0,0\n", "several rows for"),
        ("p.csv", "image,a,b,c\n0.png,3,1,-2\n", "a row must sum to 1"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(folders, tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        labelmend.audit(
            folders[0], tmp_path / "out", predictions=write(tmp_path, {name: content}) / name
        )

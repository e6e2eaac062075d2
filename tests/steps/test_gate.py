"""What `--fail-above` counts, and when it refuses to pass."""

import pytest

import labelmend
from labelmend.core.results import AuditResult, ClassQuality, ImageScore
from labelmend.core.settings import Settings
from labelmend.data.folds import Folds
from labelmend.report.summary import summarise
from support import ROW, jpeg, read, tiny_backbone, write

FILES = {f"{n}.jpg": jpeg(n) for n in range(4)} | {f"{n}.txt": ROW for n in range(4)}


@pytest.mark.slow
def test_a_model_that_is_too_weak_cannot_pass_the_gate(tmp_path, short_training):
    data, options = write(tmp_path / "data", FILES), {"backbone": tiny_backbone(tmp_path)}
    assert labelmend.audit(data, tmp_path / "out", folds=2, **options).too_weak
    with pytest.raises(labelmend.GateError, match="too weak to judge"):
        labelmend.audit(data, tmp_path / "out", folds=2, fail_above=0.9, **options)


@pytest.mark.parametrize(
    ("scored", "failure"),
    [(4, ""), (2, "about 20.00% of the labels"), (1, "only 25% of the labels")],
)
def test_labels_that_cannot_be_judged_do_not_count_as_right(tmp_path, scored, failure):
    entry = ImageScore(image="0.jpg", score=0.4, reason="", expected_errors=0.4, findings=[])
    classes = [
        ClassQuality(name=str(known), labels=count, images=count, judged=known, figures={})
        for known, count in ((True, scored), (False, 4 - scored))
    ]
    summary = summarise(
        "boxes",
        Settings(data="data", out="out", fail_above=0.15),
        read(tmp_path, FILES),
        Folds(fold=[0, 1, 2, 3], groups=4),
        AuditResult(ranking=[entry], classes=classes, quality={}),
    )
    assert failure in summary.gate_failure and bool(failure) == bool(summary.gate_failure)
    assert ("cannot be estimated" in " ".join(summary.sentences())) == (scored == 1)


@pytest.mark.slow
def test_the_objects_in_unlabelled_images_are_no_errors(mended):
    summary = mended[1]
    assert summary.counts.unlabelled_images == 8
    assert summary.estimated_errors < 6 + 5  # six planted errors and one emptied label file

"""Which findings become changes."""

import pytest

from labelmend.core.dataset import Dataset, Finding
from labelmend.core.results import AuditResult, ImageScore
from labelmend.tasks.boxes.evidence import BoxEvidence, Evidence
from labelmend.tasks.boxes.mending import mended_samples, propose, suspected_boxes
from labelmend.tasks.boxes.plan import Query
from support import MIDDLE, sample

CORNER, EDGE = (0.0, 0.0, 0.2, 0.2), (0.8, 0.4, 1.0, 0.6)


def finding(kind, certainty, fix=None, score=None):
    given = {} if kind == "missing" else {"where": "line 1", "given_xyxy": MIDDLE}
    return Finding(
        image="a",
        kind=kind,
        score=score or certainty,
        certainty=certainty,
        proposed_label="cat" if fix else "",
        proposed_xyxy=fix,
        **given,
    )


def decide(findings, labelled=True, others=(), too_weak="", judged=True):
    suspect = sample("a", labels=(0,) * labelled)
    if not labelled:
        suspect.label_file = ""
    for box in suspect.boxes:
        box.where = "line 1"
    dataset = Dataset(task="boxes", format="yolo", classes=["cat"], samples=[suspect, *others])
    score = max((f.score for f in findings), default=0)
    entry = ImageScore(
        image="a", score=score, reason="", expected_errors=0, findings=findings, judged=judged
    )
    mending = propose(
        dataset, AuditResult(ranking=[entry], classes=[], quality={}, too_weak=too_weak), 0.7
    )
    result = mended_samples(dataset, mending)[0]
    kinds = ([f.kind for f in part] for part in (mending.changes, mending.for_review))
    return *kinds, result.trainable and [(box.xyxy, box.ignore) for box in result.boxes]


@pytest.mark.parametrize(
    ("findings", "expected"),
    [
        ([finding("misplaced", 0.9, CORNER)], (["misplaced"], [], [(CORNER, False)])),
        ([finding("spurious", 0.1)], ([], [], [(MIDDLE, False)])),
        (
            [finding("misplaced", 0.6, CORNER, score=0.99)],
            ([], ["misplaced"], [(MIDDLE, True), (CORNER, True)]),
        ),
        ([finding("misplaced", 0.9, CORNER), finding("duplicate", 0.8)], (["duplicate"], [], [])),
        (
            [finding("misplaced", 0.9, CORNER), finding("missing", 0.8, CORNER)],
            (["misplaced"], ["missing"], [(CORNER, False), (CORNER, True)]),
        ),
    ],
)
def test_sure_fixes_are_made_and_unsure_ones_are_not_trained_on(findings, expected):
    assert decide(findings) == expected


def test_a_weak_model_changes_nothing():
    assert decide([finding("spurious", 1.0)], too_weak="yes")[:2] == ([], ["spurious"])


def test_an_image_is_pseudo_labelled_whole_or_not_at_all():
    sure = finding("missing", 0.9, CORNER)
    made = decide([sure, finding("missing", 0.1, EDGE)], labelled=False)
    assert made == (["pseudo_label"], [], [(CORNER, False)])
    for probability in (0.4, 0.6):
        changes, for_review, boxes = decide(
            [sure, finding("missing", probability, EDGE)], labelled=False
        )
        assert not changes and for_review and boxes is False


def test_background_is_concluded_only_where_there_is_such_and_the_image_was_seen():
    empty = [sample("b", labels=())]
    assert decide([], labelled=False, others=empty) == (["background"], [], [])
    assert decide([], labelled=False) == ([], ["background"], False)
    assert decide([], labelled=False, others=empty, judged=False) == ([], ["background"], False)


def test_only_decoys_at_a_doubted_place_are_dropped():
    decoys = [
        BoxEvidence(
            query=Query(role="spurious", label=0, xyxy=xyxy),
            features=[],
            opinion_features=[],
            confidence=0,
            opinion_confidence=0,
            class_log_probabilities=[],
            opinion_xyxy=None,
            proposed_xyxy=xyxy,
        )
        for xyxy in (MIDDLE, CORNER, EDGE)
    ]
    evidence = Evidence(image="a", decoys=decoys)
    findings = [finding("misplaced", 0.3, CORNER), finding("missing", 0.1, EDGE)]
    entry = ImageScore(image="a", score=1, reason="", expected_errors=0, findings=findings)
    evidence.drop_decoys_at(suspected_boxes(entry))
    assert evidence.decoys == decoys[2:]

"""Apply decisions: from several files, to changed datasets, and to labels with several parts."""

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from labelmend.cli.main import app
from labelmend.core.dataset import Finding
from labelmend.core.results import Mending
from labelmend.review.apply import Review
from labelmend.review.decisions import DecisionsFile, FindingSnapshot, FixDecision
from labelmend.storage.stores import open_store
from support import MIDDLE, ROW, encoded, jpeg, read, table, tiny_backbone, write

LEFT, RIGHT = (0.0, 0.0, 0.3, 1.0), (0.6, 0.0, 1.0, 1.0)
BOXES = {"a.jpg": jpeg(), "a.txt": ROW, "new.jpg": jpeg(1), "classes.txt": "nut\nbolt\nwasher\n"}


def decide(dataset, decision, finding, source="a.json"):
    [sample] = [sample for sample in dataset.samples if sample.image == finding.image]
    subject = FindingSnapshot.of(finding, sample, dataset.classes)
    return FixDecision(decision=decision, source=source, **vars(subject))


def relabelling(label):
    boxes = {"given_xyxy": MIDDLE, "proposed_xyxy": MIDDLE, "where": "line 1"}
    return Finding(
        image="a.jpg", kind="wrong_class", given_label="nut", proposed_label=label, **boxes
    )


@pytest.mark.parametrize(
    ("second", "label", "source", "changed_to", "conflicts"),
    [
        ("accept", "bolt", "b.json", ["bolt"], 0),
        ("accept", "washer", "b.json", [], 1),
        ("reject", "bolt", "b.json", [], 1),
        ("accept", "washer", "a.json", ["washer"], 0),
    ],
)
def test_files_that_disagree_change_nothing(tmp_path, second, label, source, changed_to, conflicts):
    dataset = read(tmp_path, BOXES)
    decisions = [
        decide(dataset, "accept", relabelling("bolt")),
        decide(dataset, second, relabelling(label), source),
    ]
    review = Review(decisions, dataset)
    result = review.apply_to(Mending(changes=[relabelling("bolt")], for_review=[]))
    assert [change.proposed_label for change in result.changes] == changed_to
    assert len(list(review.conflicts())) == len(result.for_review) == conflicts
    assert review.file_for_copy([]) == b""


def test_a_given_file_overrules_the_rejection_that_the_dataset_carries(tmp_path):
    dataset = read(tmp_path, BOXES)
    decisions = [
        decide(dataset, "reject", relabelling("bolt"), source=""),
        decide(dataset, "accept", relabelling("bolt")),
    ]
    assert len(Review(decisions, dataset).apply_to(Mending(changes=[], for_review=[])).changes) == 1


@pytest.mark.slow
def test_the_command_line_merges_every_file_and_lists_the_conflicts(tmp_path, short_training):
    files = {f"{n}.jpg": jpeg(n) for n in range(4)} | {f"{n}.txt": ROW for n in range(4)}
    dataset = read(tmp_path / "data", files)

    def deletion(answer, number):
        box = {"given_label": "0", "given_xyxy": MIDDLE, "where": "line 1"}
        return decide(dataset, answer, Finding(image=f"{number}.jpg", kind="spurious", **box), "")

    first = DecisionsFile(decisions=[deletion("accept", 0), deletion("accept", 2)])
    second = DecisionsFile(decisions=[deletion("accept", 1), deletion("reject", 2)])
    write(tmp_path, {"a.json": first.model_dump_json(), "b.json": second.model_dump_json()})
    arguments = (
        *("mend", tmp_path / "data", "--out", tmp_path / "out", "--folds", 2),
        *("--decisions", tmp_path / "a.json", "--decisions", tmp_path / "b.json"),
        *("--backbone", tiny_backbone(tmp_path)),
    )
    done = CliRunner().invoke(app, list(map(str, arguments)))
    assert done.exit_code == 0, done.exception
    assert {row["image"] for row in table(tmp_path / "out/changes.csv")} == {"0.jpg", "1.jpg"}
    findings = table(tmp_path / "out/findings.csv")
    [conflict] = [row for row in findings if row["kind"] == "conflicting_decisions"]
    assert conflict["image"] == "2.jpg" and "b.json rejects" in conflict["detail"]


def new_boxes(tmp_path):
    proposals = [
        Finding(image="new.jpg", kind="pseudo_label", proposed_label=label, proposed_xyxy=xyxy)
        for label, xyxy in (("nut", LEFT), ("bolt", RIGHT))
    ]
    return read(tmp_path, BOXES), proposals


def new_tags(tmp_path):
    files = {f"{name}.jpg": jpeg(seed) for seed, name in enumerate(["a", "b", "new"])}
    dataset = read(tmp_path, files | {"labels.csv": "image,tags\na.jpg,nut|bolt\nb.jpg,nut\n"})
    proposals = [
        Finding(image="new.jpg", kind="pseudo_label", head=f"tags: {tag}", proposed_label=tag)
        for tag in ("nut", "bolt")
    ]
    return dataset, proposals


@pytest.mark.parametrize("unlabelled", [new_boxes, new_tags])
@pytest.mark.parametrize(
    ("answers", "model_is_sure", "written"),
    [
        (["accept"], False, []),
        (["accept"], True, ["bolt", "nut"]),
        (["reject"], True, []),
        (["accept", "accept"], False, ["bolt", "nut"]),
        (["accept", "reject"], False, ["nut"]),
    ],
)
def test_a_new_label_is_written_whole_or_not_at_all(
    tmp_path, unlabelled, answers, model_is_sure, written
):
    dataset, proposals = unlabelled(tmp_path)
    decisions = [decide(dataset, *pair) for pair in zip(answers, proposals, strict=False)]
    changes, for_review = (proposals, []) if model_is_sure else ([], proposals)
    result = Review(decisions, dataset).apply_to(Mending(changes=changes, for_review=for_review))
    assert sorted(change.proposed_label for change in result.changes) == written
    assert len(result.changes) + len(result.for_review) + answers.count("reject") == 2


def test_an_accepted_box_overrules_the_models_empty_image(tmp_path):
    dataset, [box, _] = new_boxes(tmp_path)
    proposed = Mending(changes=[], for_review=[Finding(image="new.jpg", kind="background")])
    result = Review([decide(dataset, "accept", box)], dataset).apply_to(proposed)
    assert [change.proposed_label for change in result.changes] == ["nut"] and not result.for_review


def test_a_decision_reaches_a_renamed_image_that_has_a_copy(tmp_path):
    accept = decide(read(tmp_path / "before", BOXES), "accept", relabelling("bolt"))
    files = {"classes.txt": BOXES["classes.txt"]}
    for name in ("moved", "z_copy"):
        files |= {f"{name}.jpg": jpeg(), f"{name}.txt": ROW}
    dataset = read(tmp_path / "after", files)

    def changed_images(*decisions):
        result = Review(list(decisions), dataset).apply_to(Mending(changes=[], for_review=[]))
        return {change.image for change in result.changes}

    assert changed_images(accept) == {"moved.jpg", "z_copy.jpg"}
    reject = decide(
        dataset, "reject", relabelling("bolt").model_copy(update={"image": "z_copy.jpg"})
    )
    assert changed_images(reject, accept) == {"moved.jpg"}


def test_a_decision_follows_its_label_and_lapses_with_it(tmp_path):
    dataset = read(tmp_path, {"a.jpg": jpeg(), "a.txt": ROW})
    fix = Finding(
        image="a.jpg", kind="spurious", where="line 1", given_label="0", given_xyxy=MIDDLE
    )
    accept = FixDecision(
        decision="accept", **vars(FindingSnapshot.of(fix, dataset.samples[0], ["0"]))
    )

    def changed_lines(labels, *decisions):
        review = Review(list(decisions), read(tmp_path, {"a.txt": labels}))
        return [
            change.where for change in review.apply_to(Mending(changes=[], for_review=[])).changes
        ]

    assert changed_lines("0 .1 .1 .1 .1\n" + ROW, accept) == ["line 2"]
    assert changed_lines("0 .5 .5 .4 .4\n", accept) == []
    assert changed_lines(ROW, accept, accept.model_copy(update={"decision": "reject"})) == []


def test_an_accepted_mask_is_the_one_that_the_reviewer_saw(tmp_path):
    strokes = np.full((20, 40), 255, np.uint8)
    strokes[2], strokes[10] = 0, 1
    files = {"images/a.jpg": jpeg(), "masks/a.png": encoded(Image.fromarray(strokes), "PNG")}
    dataset = read(tmp_path / "data", files)
    seen, redrawn = (
        Finding(image="images/a.jpg", kind="completed", layers=[f"layers/{n}.png" for n in names])
        for names in ("ab", "cd")
    )
    decision = decide(dataset, "accept", seen)
    cache = open_store(str(write(tmp_path / "cache", dict.fromkeys(seen.layers, b""))))

    def written_and_left():
        result = Review([decision], dataset).apply_to(
            Mending(changes=[redrawn], for_review=[]), cache
        )
        return [mask.layers for mask in result.changes], [mask.layers for mask in result.for_review]

    assert written_and_left() == ([seen.layers], [])
    assert Review([decision], dataset).notes() == []
    dataset.classes.reverse()
    assert written_and_left() == ([], [redrawn.layers])
    dataset.classes.reverse()
    cache.remove(seen.layers[0])
    assert written_and_left() == ([], [redrawn.layers])
    decision.finding = seen.model_copy(update={"layers": []})  # as release 0.1.0 saved it
    assert written_and_left() == ([redrawn.layers], [])


@pytest.mark.parametrize(
    ("edit", "lapsed"), [({}, False), ({"a.txt": "2" + ROW[1:]}, True), ({"a.jpg": jpeg(2)}, True)]
)
def test_a_note_counts_the_accepted_fixes_that_have_lapsed(tmp_path, edit, lapsed):
    accept = decide(read(tmp_path, BOXES), "accept", relabelling("bolt"))
    notes = Review([accept], read(tmp_path, edit)).notes()
    assert [note.endswith("since the review: 1.") for note in notes] == ([True] if lapsed else [])

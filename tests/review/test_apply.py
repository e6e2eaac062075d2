"""`apply` with decisions about whole images: every format, several reviewers, and bad input."""

import subprocess
import sys

import pytest
from PIL import Image
from typer.testing import CliRunner

import labelmend
from box_formats import CLASSES, HEIGHT, PLAIN, WIDTH, Thing
from class_datasets import labels_of
from labelmend.cli.main import app
from labelmend.core.results import Mending
from labelmend.core.settings import Settings
from labelmend.data.labels_only import read_labels_only
from labelmend.review import decisions, journal
from labelmend.review.apply import Review
from labelmend.review.journal import Journal
from labelmend.storage.stores import open_store
from reviews import CORNER, box_files, decision, missing, publish, saved, spurious
from support import MIDDLE, ROOT, boxes_of, encoded, jpeg, picture, read, snapshot, table, write

NUT, BOLT = ("nut", MIDDLE), ("bolt", CORNER)


def apply(root, *decided, **options):
    files = [saved(root / f"{n}.json", one) for n, one in enumerate(decided)]
    summary = labelmend.apply(root / "data", root / "out", decisions=files, **options)
    return summary, read(root / "out/dataset", verb="check")


@pytest.mark.parametrize(("writer", "kind"), PLAIN)
def test_edits_reach_every_format_and_are_not_raised_again(tmp_path, writer, kind):
    corners = [(2, 2, 10, 10), (12, 2, 20, 10), (22, 2, 30, 10)]
    scene = {
        n: [Thing(3 * n + i, CLASSES[i], xyxy) for i, xyxy in enumerate(corners)] for n in range(2)
    }
    files = writer(scene, kind) | {f"images/{n}.jpg": jpeg(n) for n in scene}
    dataset = read(tmp_path / "data", files)
    before, given = snapshot(tmp_path / "data"), sorted(boxes_of(dataset)["images/0.jpg"])
    (_, renamed), (moved, (x1, y1, x2, y2)), _ = given
    boxes = [
        ("nut", renamed),
        (moved, (x1, y1, x2 + 1 / WIDTH, y2 + 2 / HEIGHT)),
        ("nut", (0.5, 0.7, 0.6, 0.9)),
    ]
    summary, written = apply(tmp_path, decision(dataset, "images/0.jpg", boxes=boxes))
    assert summary.changes == {"wrong_class": 1, "loose": 1, "spurious": 1, "missing": 1}
    expected = [(name, pytest.approx(xyxy, abs=1e-4)) for name, xyxy in sorted(boxes)]
    assert sorted(boxes_of(written)["images/0.jpg"]) == expected
    assert boxes_of(written)["images/1.jpg"] == boxes_of(dataset)["images/1.jpg"]
    assert snapshot(tmp_path / "data") == before
    assert not any(sample.model_labelled for sample in written.samples)
    kept = decisions.parse((tmp_path / "out/dataset/decisions.json").read_bytes(), "")
    assert Review(kept, written).images.changes == {"images/0.jpg": []}


@pytest.mark.parametrize(
    ("second", "changed", "conflicts"),
    [
        ({"boxes": [NUT, ("bolt", (0.06, 0.05, 0.2, 0.21))]}, 1, 0),
        ({"verdict": "wrong"}, 1, 0),
        ({}, 0, 1),
        ({"boxes": [NUT, ("washer", CORNER)]}, 0, 1),
        ({"boxes": [BOLT]}, 0, 1),
    ],
)
def test_reviewers_who_disagree_change_nothing(tmp_path, second, changed, conflicts):
    dataset = read(tmp_path / "data", box_files(2))
    first = decision(dataset, "0.jpg", boxes=[NUT, BOLT])
    summary, written = apply(tmp_path, first, decision(dataset, "0.jpg", "bo", **second))
    assert (summary.changed_images, summary.conflicts) == (changed, conflicts)
    assert boxes_of(written)["0.jpg"] == [NUT, BOLT][: 1 + changed]
    assert ["by ann" in row["detail"] for row in table(tmp_path / "out/changes.csv")] == [
        True
    ] * changed
    for row in table(tmp_path / "out/review.csv"):
        assert row["kind"] == "conflicting_decisions"
        assert "ann in " in row["detail"] and "bo in " in row["detail"]


def test_within_one_file_a_reviewer_overrules_only_themselves(tmp_path):
    dataset = read(tmp_path, box_files(1))
    emptied = decision(dataset, "0.jpg", source="a.json", boxes=[])
    for reviewer, changes in ("ann", {"0.jpg": []}), ("bo", {}):
        fine = decision(dataset, "0.jpg", reviewer, source="a.json")
        assert Review([emptied, fine], dataset).images.changes == changes


def fix(dataset, verdict, finding):
    [sample] = [sample for sample in dataset.samples if sample.image == finding.image]
    subject = decisions.FindingSnapshot.of(finding, sample, dataset.classes)
    return decisions.FixDecision(decision=verdict, **vars(subject))


def test_single_fixes_are_applied_and_can_conflict_with_a_whole_image(tmp_path):
    dataset = read(tmp_path / "data", box_files(2) | {"2.jpg": jpeg(2)})
    fixes = [fix(dataset, "accept", missing(number)) for number in range(3)]
    summary, written = apply(tmp_path, *fixes, decision(dataset, "1.jpg"))
    assert boxes_of(written) == {"0.jpg": [NUT, BOLT], "1.jpg": [NUT], "2.jpg": []}
    assert (summary.conflicts, summary.images_to_review) == (1, 2)


def test_a_reviewed_image_overrules_the_model_and_lapses_with_its_labels(tmp_path):
    dataset = read(tmp_path, box_files(4))
    decided = [
        decision(dataset, "0.jpg", source="a"),
        decision(dataset, "1.jpg", source="a", boxes=[NUT, BOLT]),
        decision(dataset, "2.jpg", source="a", boxes=[("screw", MIDDLE)]),
    ]
    proposed = Mending(changes=[spurious(number) for number in range(4)], for_review=[])
    mending = Review(decided, dataset).apply_to(proposed)
    assert [(c.image, c.kind) for c in mending.changes] == [
        ("3.jpg", "spurious"),
        ("1.jpg", "missing"),
    ]
    assert [(one.image, one.kind) for one in mending.for_review] == [("2.jpg", "new_class")]
    review = Review(decided, read(tmp_path, {"1.txt": ""}))
    assert "1.jpg" not in review.images.changes and review.notes()[0].endswith("review: 1.")


def test_class_folders_take_a_new_class_but_no_path(tmp_path):
    files = {f"{name}/{n}.jpg": jpeg(n) for n, name in enumerate(["nut", "nut", "bolt"])}
    dataset = read(tmp_path / "data", files)
    _, written = apply(
        tmp_path,
        decision(dataset, "nut/0.jpg", cells={"label": ["washer"]}),
        decision(dataset, "nut/1.jpg", cells={"label": ["../../escaped"]}),
    )
    assert sorted(labels_of(written)) == ["bolt/2.jpg", "nut/1.jpg", "washer/0.jpg"]
    assert "cannot be the name of a folder" in table(tmp_path / "out/review.csv")[0]["detail"]


def test_a_class_is_matched_in_either_unicode_form_and_needs_a_plain_name(tmp_path):
    dataset = read(tmp_path / "data", box_files(2) | {"classes.txt": "nut\n\u00e9crou\n"})
    _, written = apply(
        tmp_path,
        decision(dataset, "0.jpg", boxes=[("e\u0301crou", MIDDLE)]),
        decision(dataset, "1.jpg", boxes=[("two\nlines", MIDDLE)]),
    )
    assert boxes_of(written) == {"0.jpg": [("\u00e9crou", MIDDLE)], "1.jpg": [NUT]}
    assert "control character" in table(tmp_path / "out/review.csv")[0]["detail"]


def test_a_copy_of_a_validation_image_gets_no_training_label(tmp_path):
    files = {f"train/{n}.jpg": jpeg(n) for n in range(8)} | {"val/7.jpg": jpeg(7)}
    files |= {
        f"{name}.txt": "0 .5 .5 .5 .5\n" for name in ("val/7", *(f"train/{n}" for n in range(6)))
    }
    dataset = read(tmp_path / "data", files | {"classes.txt": "nut\n"})
    decided = (decision(dataset, f"train/{n}.jpg", boxes=[NUT]) for n in (6, 7))
    _, written = apply(tmp_path, *decided)
    assert [boxes_of(written)[f"train/{n}.jpg"] for n in (6, 7)] == [[NUT], []]


def test_headers_tell_what_decoding_does(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    files = box_files(1) | {
        "bad.jpg": b"no image",
        "deep.png": encoded(picture().convert("I;16"), "PNG"),
    }
    files |= {
        f"turned.{kind}": encoded(picture(), kind, exif=exif) for kind in ("jpeg", "png", "webp")
    }
    decoded = read(tmp_path, files)
    _, quick = read_labels_only(open_store(str(tmp_path)), Settings(data="", out=""))
    assert quick.digest() == decoded.digest()
    assert [(s.width, s.height) for s in quick.samples] == [
        (s.width, s.height) for s in decoded.samples
    ]


def test_the_journal_holds_each_decision_once(tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "DECISIONS_PER_FILE", 2)
    dataset, store = read(tmp_path / "data", box_files(4)), open_store(str(tmp_path / "journal"))
    first = Journal(store)
    for number in range(3):
        first.save(decision(dataset, f"{number}.jpg"))
    second = Journal(store)
    first.save(decision(dataset, "3.jpg"))
    second.save(decision(dataset, "2.jpg", boxes=[]))
    second.withdraw("0.jpg", "ann")
    stored = [(one.image, one.decision) for one in Journal(store).decisions()]
    assert stored == [("1.jpg", "fine"), ("3.jpg", "fine"), ("2.jpg", "corrected")]
    assert len(store.sizes()) == 2


def test_decisions_of_format_2_still_open_and_apply(tmp_path):
    stored = ROOT / "tests/stored/decisions-2.json"
    assert decisions.serialise(decisions.parse(stored.read_bytes(), "")) == stored.read_bytes()
    data = ROOT / "tests/stored/results-1/boxes/data.zip"
    summary = labelmend.apply(data, tmp_path, decisions=stored)
    assert (summary.reviewed_images, summary.changes) == (3, {"missing": 1})


def test_it_takes_several_files_after_one_option_and_loads_no_torch(tmp_path):
    dataset = read(tmp_path / "data", box_files(2))
    files = [saved(tmp_path / f"{n}.json", decision(dataset, f"{n}.jpg", boxes=[])) for n in (0, 1)]
    code = "import sys; sys.modules['torch'] = None; from labelmend.cli.main import main; main()"
    arguments = ["apply", tmp_path / "data", "--decisions", *files, "--out", tmp_path / "out"]
    printed = subprocess.check_output([sys.executable, "-c", code, *arguments], text=True)
    assert printed.startswith("Images reviewed: 2. Changed: 2.")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "give either --decisions or --from"),
        ("--decisions a.json --from b.json", "give either --decisions or --from"),
        ("a.json", "needs --decisions"),
        ("--decisions absent.json", "there is no file"),
        ("--decisions out", "no decisions lie in out/decisions"),
        ("--decisions out/ranking.csv", "is damaged"),
        ("--decisions other.json", "is about an image of"),
        ("--from a.json", "is no export of Label Studio"),
        ("--from absent.json", "there is no file"),
        ("--decisions a.json --out out", "holds the results of another command"),
        ("--decisions a.json --out data/x", "inside the dataset"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, monkeypatch, options, message):
    publish(tmp_path, box_files(2), [])
    saved(tmp_path / "a.json", decision(read(tmp_path / "data"), "0.jpg"))
    other = read(write(tmp_path / "other", box_files(1) | {"0.jpg": jpeg(7)}))
    saved(tmp_path / "other.json", decision(other, "0.jpg"))
    monkeypatch.chdir(tmp_path)
    before = snapshot(tmp_path)
    done = CliRunner().invoke(app, ["apply", "data", "--out", "new", *options.split()])
    assert isinstance(done.exception, labelmend.InputError) and message in str(done.exception)
    assert snapshot(tmp_path) == before
